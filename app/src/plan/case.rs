//! What a plan says: the change, its evidence, what it reverts, and what would count as success.

use leptos::prelude::*;
use sitrep_model::page::Request;
use sitrep_model::{
    ActionCall, Actor, Approval, ApprovalState, Citation, CitedHypothesis, CodeChange, Conditions,
    Deployment, EvidenceChange, Permission, Plan, PlanEdit, PlanStep, RollbackCommand, format,
};

use super::forecast::{outlooks, risks};
use super::scope::Scope;
use crate::state::barred_from;
use crate::ui::{WhenSome, byline, code_change, diff, hypothesis_badge, memo};

const COMMITS_SHOWN: usize = 4;

#[component]
fn Part(heading: &'static str, children: Children) -> impl IntoView {
    view! {
        <section>
            <h3>{heading}</h3>
            <div>{children()}</div>
        </section>
    }
}

#[component]
pub fn Case(request: Memo<Request>, is_editable: bool) -> impl IntoView {
    let approval = memo(request, |request| request.approval.clone());
    let evidence = memo(request, |request| request.evidence.clone());
    let is_editable = is_editable && barred_from(Permission::Propose).is_none();
    let first = approval.get_untracked();
    let plan = move || approval.read().plan().cloned();
    let needs_evidence = first
        .action()
        .is_none_or(|call| call.needs_approval && call.resumes.is_none());
    view! {
        <div class="case" tabindex="0">
            <Part heading=if first.action().is_some_and(|call| call.resumes.is_none()) {
                "Payload"
            } else {
                "Change"
            }>
                {move || approval.read().action().map(call_payload)} <WhenSome value=plan let:plan>
                    <Scope plan is_editable />
                </WhenSome> {move || edits(&approval.read())}
                {move || approval.read().plan().map(warnings)}
            </Part>
            <Show when=move || approval.read().plan().and_then(Plan::forecast).is_some()>
                <Part heading="Will it help?">{move || approval.read().plan().map(outlooks)}</Part>
                <Part heading="What may break">{move || approval.read().plan().map(risks)}</Part>
            </Show>
            <Part heading="Why">
                <p class="prose">{move || approval.read().reason.clone()}</p>
                <p class="muted">{format!("Proposed by {}", first.proposed_by)}</p>
            </Part>
            <Show when=move || needs_evidence>
                <Part heading="Evidence">{move || grounds(&approval.read(), evidence.get())}</Part>
            </Show>
            <Show when=move || approval.read().plan().is_some()>
                <Part heading="Changes to be reverted">{move || reverted(&request.read())}</Part>
            </Show>
            <Show when=move || !approval.read().conditions.criteria.is_empty() || plan().is_some()>
                <Part heading="Recovered if">{move || criteria(&approval.read().conditions)}</Part>
            </Show>
            <Show when=move || approval.read().plan().is_some()>
                <Part heading="Payload">
                    <details class="payload">
                        <summary>"What will be sent"</summary>
                        {move || approval.read().steps().iter().map(payload).collect_view()}
                    </details>
                </Part>
            </Show>
        </div>
    }
}

fn commands(approval: &Approval) -> impl Iterator<Item = RollbackCommand> {
    approval.steps().iter().map(|step| step.command.clone())
}

fn call_payload(call: &ActionCall) -> AnyView {
    let Some(resume) = &call.resumes else {
        let kind = call.kind.label().to_lowercase();
        let to = format!("{} on the server {} ({kind})", call.tool, call.server);
        return sent_once(&to, &call.arguments);
    };
    let warnings = notices(resume.warnings.iter());
    view! {
        {warnings}
        <details class="payload">
            <summary>"What will be sent"</summary>
            {sent_once(&resume.resource, &call.arguments)}
        </details>
    }
    .into_any()
}

fn sent_once(destination: &str, payload: &str) -> AnyView {
    view! {
        <p class="muted">{format!("Once, to {destination}:")}</p>
        <pre tabindex="0">{payload.to_owned()}</pre>
    }
    .into_any()
}

fn warnings(plan: &Plan) -> AnyView {
    notices(plan.steps.iter().flat_map(|it| &it.command.live.warnings))
}

fn notices<'a>(texts: impl Iterator<Item = &'a String>) -> AnyView {
    texts
        .map(|text| view! { <p class="notice">{text.clone()}</p> })
        .collect_view()
        .into_any()
}

fn reverted(request: &Request) -> AnyView {
    commands(&request.approval)
        .map(|command| undone(command, &request.undoes))
        .collect_view()
        .into_any()
}

fn edits(approval: &Approval) -> Option<AnyView> {
    let edit = |PlanEdit { by, change, .. }: PlanEdit| {
        let by = if matches!(by, Actor::Person(_)) {
            by.to_string().into_any()
        } else {
            byline(&by)
        };
        view! { <li>{change}<span class="muted">" · "{by}</span></li> }
    };
    let mark = if approval.is_edited_by_a_person() {
        "Edited by a person"
    } else {
        "Revised"
    };
    let list = approval.edits.iter().cloned().map(edit).collect_view();
    (!approval.edits.is_empty()).then(|| {
        view! {
            <div class="edits">
                <span class="tag">{mark}</span>
                <ul aria-label="Edits">{list}</ul>
            </div>
        }
        .into_any()
    })
}

fn undone(command: RollbackCommand, undoes: &[(Deployment, CodeChange)]) -> AnyView {
    let deployment = |(Deployment { release, .. }, code): (Deployment, CodeChange)| {
        let summary = view! {
            <code>{release.version}</code>
            " "
            {release.message}
        };
        let change = match release.diff {
            Some(text) => view! {
                <details>
                    <summary>{summary}</summary>
                    {diff(&text)}
                </details>
            }
            .into_any(),
            None => view! { <p>{summary}</p> }.into_any(),
        };
        (change, code_change(&code, COMMITS_SHOWN))
    };
    let own = undoes
        .iter()
        .filter(|(it, _)| it.release.service == command.rollback.service)
        .cloned()
        .map(deployment)
        .collect_view();
    let live = format!(
        "Live when drafted: {} {}, {}",
        command.rollback.service, command.live.version, command.live.label
    );
    view! {
        {own}
        <p class="muted">{live}</p>
    }
    .into_any()
}

/// Shows a cited hypothesis as the gate last found it.
fn cited_hypothesis(approval: &Approval, cited: &CitedHypothesis) -> AnyView {
    let status_in = |changes: &[EvidenceChange]| {
        changes.iter().rev().find_map(|change| match change {
            EvidenceChange::Hypothesis { id, status } if *id == cited.id => Some(*status),
            _ => None,
        })
    };
    let refused = match &approval.state {
        ApprovalState::Stale { changes, .. } => status_in(changes),
        _ => None,
    };
    let was = cited.status.label().to_lowercase();
    let (status, remark) = match (refused, status_in(&approval.conditions.overridden)) {
        (Some(status), _) => (status, format!(" ({was} when cited)")),
        (None, Some(status)) => (status, format!(" ({was} when cited; overridden)")),
        (None, None) => (cited.status, String::new()),
    };
    view! {
        <li>
            <p>
                {hypothesis_badge(status)}
                <span>{cited.text.clone()}<span class="muted">{remark}</span></span>
            </p>
        </li>
    }
    .into_any()
}

fn grounds(approval: &Approval, evidence: Vec<Citation>) -> AnyView {
    let hypotheses = &approval.conditions.hypotheses;
    if hypotheses.is_empty() && evidence.is_empty() {
        return view! { <p class="notice">"It cites no evidence."</p> }.into_any();
    }
    let item = |cited: Citation| {
        view! {
            <li>
                <a href=cited.link>
                    <span class="citation">{cited.id.to_string()}</span>
                    <span>{cited.summary}</span>
                </a>
            </li>
        }
    };
    view! {
        <ul class="cited" aria-label="Hypotheses cited">
            {hypotheses.iter().map(|cited| cited_hypothesis(approval, cited)).collect_view()}
        </ul>
        <ul class="cited" aria-label="Evidence">
            {evidence.into_iter().map(item).collect_view()}
        </ul>
    }
    .into_any()
}

fn criteria(conditions: &Conditions) -> AnyView {
    let check = |result: &sitrep_model::CheckResult| {
        let now = format::value_or_none(result.measured.clone().ok(), &result.unit);
        view! {
            <li>
                {format!("{} is {} ", result.subject(), result.bound())}
                <span class="muted">{format!("(was {now})")}</span>
            </li>
        }
    };
    let probe = |request: &String| {
        view! {
            <li>
                <code>{request.clone()}</code>
                " succeeds"
            </li>
        }
    };
    view! {
        <ul class="criteria">
            {conditions.criteria.iter().map(check).collect_view()}
            {conditions.probes.iter().map(probe).collect_view()}
        </ul>
        <p class="muted">
            {format!(
                "For {}, on data from after the change.",
                format::duration(conditions.soak_time),
            )}
        </p>
    }
    .into_any()
}

fn payload(step: &PlanStep) -> AnyView {
    let command = &step.command;
    let pause = step.pause.as_ref().and_then(|pause| {
        let destination = format!("{}, to pause its sync", pause.resource);
        Some(sent_once(&destination, pause.payload.as_ref()?))
    });
    let destination = format!("{} ({} executor)", command.destination, command.executor);
    (pause, sent_once(&destination, &command.payload)).into_any()
}
