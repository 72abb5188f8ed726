//! What became of an approved plan: each service's step, before and after, and the way on.

use leptos::html;
use leptos::prelude::*;
use sitrep_model::{
    Approval, ApprovalId, ApprovalStatus, CheckResult, HypothesisStatus, Permission, Place, Plan,
    PlanStep, ProbeAnswer, Probed, Recovery, RecoveryState, StepState, Tab, Zone, format,
};

use super::forecast::{expected_for, in_hindsight};
use super::functions::{ConfirmRollout, RejectRequest};
use super::remedy::Remedies;
use super::sync::PausedSyncs;
use crate::browser::{bring_into_view, focus, pointer};
use crate::state::{Requests, Times, session};
use crate::ui::{Confirm, Copyable, Form, FormAction, Hidden, Icon, Rows, memo};

/// Returns what became of an approved request in a few words, and the class that colours them.
pub fn verdict(approval: &Approval) -> (&'static str, &'static str) {
    let by_hand = approval
        .plan()
        .and_then(Plan::current)
        .is_some_and(|(_, step)| step.state == StepState::ByHand);
    let is_resume = approval.action().is_some_and(|call| call.resumes.is_some());
    let is_outdated = approval
        .recovery()
        .is_some_and(|recovery| recovery.since_then.is_some());
    match (
        approval.status(),
        approval.recovery().map(|recovery| recovery.state),
    ) {
        _ if !approval.returns().is_empty() => ("The bad version came back", "critical"),
        _ if is_outdated => ("Changed since it recovered", "degraded"),
        (ApprovalStatus::Executed, Some(state @ RecoveryState::Recovered)) => {
            (state.label(), "good")
        }
        (ApprovalStatus::Executed, Some(state @ RecoveryState::NotRecovered)) => {
            (state.label(), "critical")
        }
        (ApprovalStatus::Executed, Some(state @ RecoveryState::Unverified)) => {
            (state.label(), "degraded")
        }
        (ApprovalStatus::Executed, None) if is_resume => ("Sync runs again", "good"),
        (ApprovalStatus::Failed, _) if is_resume => ("Sync was not resumed", "critical"),
        (ApprovalStatus::Executed, None) => ("It ran", "good"),
        (ApprovalStatus::Executed, _) => (RecoveryState::Verifying.label(), "working"),
        (ApprovalStatus::Failed, _) if approval.action().is_some() => {
            ("The action failed", "critical")
        }
        (ApprovalStatus::Failed, _) => ("The rollback failed", "critical"),
        (ApprovalStatus::Unknown, _) => ("The outcome is unknown", "critical"),
        (ApprovalStatus::Stopped, _) if approval.was_stopped_by_a_person() => {
            ("Stopped", "degraded")
        }
        (ApprovalStatus::Stopped, _) => ("Stopped, as the evidence changed", "degraded"),
        _ if approval.was_stopped_by_a_person() => ("Stopping after this step", "degraded"),
        (ApprovalStatus::Approved, _) => ("Approved, and about to run", "working"),
        _ if by_hand => ("Waiting for a person", "degraded"),
        _ if approval.action().is_some() => ("Running", "working"),
        _ => ("Rolling back", "working"),
    }
}

#[component]
fn Step(id: ApprovalId, step: Memo<PlanStep>) -> impl IntoView {
    let confirm = FormAction::<ConfirmRollout>::new();
    let command = step.get_untracked().command;
    let state = memo(step, |step| step.state);
    let service = command.rollback.service.clone();
    let by_hand = move || {
        let text = command.payload.clone();
        (state.get() == StepState::ByHand).then(|| {
            view! {
                <div class="commands">
                    <Copyable text />
                </div>
            }
        })
    };
    let awaits_word = move || step.read().needs_manual_confirmation && state.get().is_under_way();
    let confirmation = move || {
        let id = id.to_string();
        let service = service.clone();
        let question = format!("failed-{id}-{service}");
        let settling = pointer::settling(|| {});
        view! {
            <Form action=confirm class="filters" needs=Permission::Propose>
                <Hidden name="id" value=id />
                <Hidden name="service" value=service />
                <button
                    class="button"
                    name="done"
                    value="true"
                    aria-disabled=move || settling.get()
                >
                    "It has finished"
                </button>
                <button type="button" class="button" popovertarget=question.clone()>
                    "It failed"
                </button>
                <Confirm
                    id=question
                    question="Mark this step as failed?"
                    consequence="The plan ends here, and its later steps are not sent."
                >
                    <button class="button danger" name="done" value="false">
                        "Mark it as failed"
                    </button>
                </Confirm>
            </Form>
        }
    };
    view! {
        <li>
            <p>
                <span class="tag" class:failed=move || state.get().has_failed()>
                    {move || state.get().label()}
                </span>
                " "
                {command.rollback.to_string()}
            </p>
            <p class="muted">{move || step.get().detail}</p>
            {by_hand}
            <Show when=awaits_word>{confirmation()}</Show>
        </li>
    }
}

fn cell(text: String, is_good: Option<bool>, below: Option<AnyView>) -> AnyView {
    let mark = is_good.map(|good| {
        if good {
            (Icon::Check, "meets it")
        } else {
            (Icon::Close, "fails it")
        }
    });
    let (icon, title) = mark.map(|(icon, title)| (icon.view(), title)).unzip();
    view! {
        <td class="number" class:critical=is_good == Some(false) title=title>
            {text}
            {icon}
            {below}
        </td>
    }
    .into_any()
}

fn side_by_side(approval: &Approval, recovery: Recovery, zone: &Zone) -> AnyView {
    let Recovery {
        before,
        after,
        probes,
        settled,
        checked_at,
        ..
    } = recovery;
    let when = if settled {
        format!("After, {}", zone.at(checked_at, checked_at))
    } else {
        "After".to_owned()
    };
    let figure = |result: Option<&CheckResult>, below: Option<AnyView>| match result {
        Some(result) => {
            let is_good = Some(result.status())
                .filter(|it| *it != HypothesisStatus::Untestable)
                .map(|it| it == HypothesisStatus::Supported);
            cell(
                format::value_or_none(result.measured.clone().ok(), &result.unit),
                is_good,
                below,
            )
        }
        None => cell("…".to_owned(), None, below),
    };
    let answer = |answer: Option<ProbeAnswer>| {
        answer.map_or(cell("…".to_owned(), None, None), |it| {
            cell(format::clip(&it.text, 24), Some(it.ok), None)
        })
    };
    let check = |(index, was): (usize, &CheckResult)| {
        view! {
            <tr>
                <th scope="row">{was.subject()}" "<span class="muted">{was.bound()}</span></th>
                {figure(Some(was), None)}
                {figure(after.get(index), expected_for(approval, was))}
            </tr>
        }
    };
    let probe = |Probed {
                     request,
                     before,
                     after,
                     ..
                 }: Probed| {
        view! {
            <tr>
                <th scope="row">
                    <code>{request}</code>
                </th>
                {answer(Some(before))}
                {answer(after)}
            </tr>
        }
    };
    view! {
        <table aria-label="Before and after">
            <thead>
                <tr>
                    <th scope="col">"Check"</th>
                    <th scope="col" class="number">
                        "Before"
                    </th>
                    <th scope="col" class="number">
                        {when}
                    </th>
                </tr>
            </thead>
            <tbody>
                {probes.into_iter().map(probe).collect_view()}
                {before.iter().enumerate().map(check).collect_view()}
            </tbody>
        </table>
    }
    .into_any()
}

/// Links to the deployments of the service whose bad version came back, from which a rollback is proposed.
fn roll_back_again(approval: &Approval) -> Option<AnyView> {
    let step = approval
        .steps()
        .iter()
        .find(|it| it.returned_at.is_some())?;
    let rollback = &step.command.rollback;
    let incident = approval.incident_id.clone().map(Place::Incident);
    let view = sitrep_model::View {
        tab: Tab::Deployments,
        service: Some(rollback.service.clone()),
        environment: rollback.environment.clone().filter(|_| incident.is_none()),
        ..sitrep_model::View::at(incident.unwrap_or(Place::Explore))
    };
    let link = view! {
        <p class="way-on">
            <a class="button" href=view.href()>
                "Roll back again…"
            </a>
        </p>
    };
    Some(link.into_any())
}

fn may_stop(approval: &Approval) -> bool {
    let me = session().member.clone();
    approval.can_be_stopped() && me.is_some_and(|me| approval.ensure_may_reject(&me).is_ok())
}

/// Lets a person keep what has not been sent from being sent.
#[component]
fn StopForm(id: ApprovalId, action: FormAction<RejectRequest>) -> impl IntoView {
    let settling = pointer::settling(|| {});
    view! {
        <Form action class="filters stop" draft=format!("stop {id}")>
            <Hidden name="id" value=id.to_string() />
            <input
                class="grow"
                name="note"
                maxlength="1000"
                aria-label="Reason to stop"
                placeholder="Why? (optional)"
                autocomplete="off"
            />
            <button class="button" aria-disabled=move || settling.get()>
                {Icon::Stop.view()}
                "Stop before the next step"
            </button>
        </Form>
    }
}

/// What became of an approved request. It takes the focus if the person has just approved it.
#[component]
pub fn Outcome(approval: Memo<Approval>) -> impl IntoView {
    let id = StoredValue::new(approval.read_untracked().id.clone());
    let zone = Times::get().shown;
    let stop = FormAction::<RejectRequest>::new();
    let node_ref = NodeRef::<html::Section>::new();
    let approved = Requests::get().approved;
    Effect::new(move || {
        if let Some(section) = node_ref.get()
            && approved.get() == Some(id.get_value())
        {
            focus::move_to(&section);
            bring_into_view(&section);
        }
    });
    let recovery = memo(approval, |approval| {
        // Once the bad version is back, the figures of the recovery would read as good news.
        let holds = approval.status() == ApprovalStatus::Executed && approval.returns().is_empty();
        approval.recovery().filter(|_| holds).cloned()
    });
    let why = move || {
        let returns = approval.read().returns();
        if !returns.is_empty() {
            let seen = approval
                .read()
                .steps()
                .iter()
                .find_map(|it| it.returned_at)?;
            return Some(zone.read().localise(&returns.join(" "), seen));
        }
        if approval.read().status() == ApprovalStatus::Stopped {
            return Some("Recovery is not verified after a stop.".to_owned());
        }
        let recovery = recovery.get()?;
        let text = recovery.explanation();
        Some(zone.read().localise(&text, recovery.checked_at))
    };
    let call = move || {
        let approval = approval.read();
        let call = approval.action()?;
        let name = call
            .resumes
            .is_none()
            .then(|| view! { <code>{call.name()}</code> });
        let result = approval.state.outcome().map(str::to_owned);
        Some(view! {
            <li>
                <p>{name}</p>
                <p class="prose">{result}</p>
            </li>
        })
    };
    view! {
        <section
            class=move || format!("recovery {}", verdict(&approval.read()).1)
            aria-label="Recovery"
            tabindex="-1"
            node_ref=node_ref
        >
            <header>
                <h2>
                    <span role="status">{move || verdict(&approval.read()).0}</span>
                </h2>
                <a href=Place::Approval(id.get_value()).path()>{id.get_value().to_string()}</a>
                <p>{why}</p>
            </header>
            <PausedSyncs approval />
            <Show
                when=move || approval.read().returns().is_empty()
                fallback=move || roll_back_again(&approval.read_untracked())
            >
                <Remedies approval />
            </Show>
            {move || Some(side_by_side(&approval.read(), recovery.get()?, &zone.read()))}
            {move || recovery.read().as_ref().and_then(|_| in_hindsight(&approval.read()))}
            <ul aria-label="Steps">
                {call}
                <Rows
                    each=move || approval.read().steps().to_vec()
                    key=|step| step.command.rollback.to_string()
                    let:step
                >
                    <Step id=id.get_value() step />
                </Rows>
            </ul>
            <Show when=move || may_stop(&approval.read())>
                <StopForm id=id.get_value() action=stop />
            </Show>
        </section>
    }
}
