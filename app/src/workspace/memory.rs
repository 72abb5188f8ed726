//! Earlier incidents that were like this one, and what is remembered of this one once it is resolved.

use leptos::prelude::*;
use sitrep_model::page::Frame;
use sitrep_model::{
    Attempt, CauseKind, Correction, IncidentMemory, Permission, Place, Recall, RecoveryState,
    Signature, Similar, Tally, format,
};

use super::functions::{CorrectMemory, DeleteMemory};
use crate::state::zone;
use crate::ui::{Card, ConfirmButton, Form, FormAction, Hidden, Icon, Select, WhenSome};

fn attempts(attempts: Vec<Attempt>) -> AnyView {
    let row = |Attempt {
                   what, then, link, ..
               }: Attempt| {
        let (class, icon) = match then {
            RecoveryState::Recovered => ("good", Icon::Check),
            RecoveryState::NotRecovered => ("muted", Icon::Close),
            _ => ("muted", Icon::Minus),
        };
        view! {
            <li>
                <span class=class>{icon.view()}{then.afterwards()}</span>
                <a href=link>{what}</a>
            </li>
        }
    };
    match attempts.is_empty() {
        true => {
            view! { <p class="muted">"No rollback, action or change was recorded."</p> }.into_any()
        }
        false => view! { <ul class="attempts">{attempts.into_iter().map(row).collect_view()}</ul> }
            .into_any(),
    }
}

fn remark(correction: Option<Correction>) -> Option<AnyView> {
    let Correction { by, note, .. } = correction?;
    Some(
        view! {
            <p class="prose">
                <span class="muted">{format!("Corrected by {}. ", by.name)}</span>
                {note}
            </p>
        }
        .into_any(),
    )
}

/// A part of the brief.
pub fn seen_before(recall: Recall, frame: &Frame) -> Option<AnyView> {
    let Recall {
        total,
        similar,
        tallies,
    } = recall;
    let incident = |Similar {
                        memory,
                        alike,
                        unlike,
                    }: Similar| {
        let unlike = (!unlike.is_empty()).then(|| format!(" Unlike: {}.", unlike.join("; ")));
        view! {
            <li>
                <p>
                    <a href=Place::Incident(memory.incident.id).path()>
                        <strong>{memory.incident.title}</strong>
                    </a>
                    <span class="muted">
                        {format!(
                            " {}. Alike: {}.",
                            zone().at(memory.incident.opened_at, frame.now),
                            alike.join("; "),
                        )}{unlike}
                    </span>
                </p>
                {remark(memory.correction)}
                {attempts(memory.attempts)}
            </li>
        }
    };
    let tally = |it: &Tally| {
        format!(
            "{}: recovery followed {} of {}.",
            it.kind,
            it.followed_by_recovery,
            format::count(it.tried, "time")
        )
    };
    let tallies = (total > 1)
        .then(|| view! { <p>{tallies.iter().map(tally).collect::<Vec<_>>().join(" ")}</p> });
    (total > 0).then(|| {
        view! {
            <section class="memory" aria-label="Seen before">
                <h3>{format!("Seen before: {}", format::count(total, "similar incident"))}</h3>
                {tallies}
                <ul>{similar.into_iter().map(incident).collect_view()}</ul>
                <p class="muted">{Recall::CAUTION}</p>
            </section>
        }
        .into_any()
    })
}

#[component]
fn CorrectionForm(
    memory: IncidentMemory,
    services: Vec<String>,
    action: FormAction<CorrectMemory>,
) -> impl IntoView {
    let Signature { cause, culprit, .. } = memory.clone().corrected().signature;
    let correction = memory.correction.map(|it| (it.note, it.left_out));
    let (note, left_out) = correction.unwrap_or_default();
    let causes = CauseKind::ALL
        .map(|kind| (kind.name(), kind.phrase().to_owned()))
        .to_vec();
    let mut names = services;
    if !names.contains(&culprit) {
        names.push(culprit.clone());
    }
    let services: Vec<_> = names.into_iter().map(|it| (it.clone(), it)).collect();
    let attempt = |(index, attempt): (usize, Attempt)| {
        view! {
            <label class="wide tick">
                <input
                    type="checkbox"
                    name=format!("left_out[{index}]")
                    checked=left_out.contains(&attempt.id)
                    value=attempt.id.clone()
                />
                {format!("Leave out: {}", attempt.what)}
            </label>
        }
    };
    let attempts = memory.attempts.into_iter().enumerate().map(attempt);
    let attempts = attempts.collect_view();
    let id = memory.incident.id.to_string();
    view! {
        <Form action class="fields" needs=Permission::Manage draft=format!("memory {id}")>
            <Hidden name="id" value=id.clone() />
            <label>
                "It came from"
                <Select
                    name="cause"
                    label="It came from"
                    options=causes
                    chosen=Some(cause.name())
                />
            </label>
            <label>
                "In"
                <Select
                    name="culprit"
                    label="In the service"
                    options=services
                    chosen=Some(culprit)
                />
            </label>
            <label class="wide">
                "Note for next time"
                <input name="note" maxlength="1000" value=note autocomplete="off" />
            </label>
            {attempts}
            <p class="wide">
                <button class="button primary">"Save the correction"</button>
            </p>
        </Form>
    }
}

fn summary(memory: IncidentMemory) -> AnyView {
    let memory = memory.corrected();
    let signature = memory.signature;
    let pair = |name: &'static str, text: String| {
        (!text.is_empty()).then(|| {
            view! {
                <dt>{name}</dt>
                <dd class="prose">{text}</dd>
            }
        })
    };
    let cause = format!("{}, in {}", signature.cause.phrase(), signature.culprit);
    view! {
        <dl class="pairs">
            {pair("Came from", cause)} {pair("Services", signature.services.join(", "))}
            {pair("Signals", signature.signals.join(", "))}
            {pair("Log patterns", signature.patterns.join("\n"))} <dt>"Tried"</dt>
            <dd>{attempts(memory.attempts)}</dd>
        </dl>
        {remark(memory.correction)}
    }
    .into_any()
}

#[component]
pub fn Remembered(memory: Memo<IncidentMemory>, frame: Memo<Frame>) -> impl IntoView {
    let correct = FormAction::<CorrectMemory>::new();
    let delete = FormAction::<DeleteMemory>::new();
    let delete = view! {
        <Form action=delete needs=Permission::Manage>
            <Hidden name="id" value=memory.read_untracked().incident.id.to_string() />
            <ConfirmButton
                id="delete-memory"
                verb="Delete"
                object="what is remembered"
                consequence="Later briefs will not mention this incident. The incident itself stays."
            />
        </Form>
    };
    view! {
        <Card heading="Remembered for next time" aside=delete.into_any()>
            <div class="memory">
                {move || summary(memory.get())} <details>
                    <summary>"Correct it"</summary>
                    <WhenSome
                        value=move || Some(memory.get())
                        key=|memory| format!("{:?}", memory.correction)
                        let:memory
                    >
                        <CorrectionForm
                            memory=memory.get_untracked()
                            services=frame.read_untracked().services.clone()
                            action=correct
                        />
                    </WhenSome>
                </details>
            </div>
        </Card>
    }
}
