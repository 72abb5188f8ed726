//! Every call, note and decision, in the order of the log.

use leptos::prelude::*;
use serde_json::{Map, Value};
use sitrep_model::page::Investigation;
use sitrep_model::{Actor, ApprovalStatus, Event, EventBody, Time, ToolCall, Zone, format};

use crate::state::{Live, Times};
use crate::ui::{Empty, Icon, action_detail, actor_icon, citations, hypothesis_badge, time};

/// An event, with the heading of its run if it starts one. A run is one actor's events in one minute.
#[derive(Clone, PartialEq)]
struct Entry {
    key: String,
    seq: i64,
    heading: Option<String>,
}

fn is_listed(event: &Event) -> bool {
    // The call that filed a request already says so.
    match &event.body {
        EventBody::ApprovalChanged { status, .. } => *status != ApprovalStatus::Pending,
        EventBody::ActionChanged(action) => !matches!(
            action.status,
            ApprovalStatus::Pending | ApprovalStatus::Executing
        ),
        _ => true,
    }
}

fn entries(events: &[Event], now: Time, zone: &Zone) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut run = None;
    for event in events.iter().filter(|event| is_listed(event)) {
        let when = zone.at(event.time, now);
        // A hypothesis's first test stands under its note.
        let is_first_test = matches!(event.body, EventBody::HypothesisJudged { was: None, .. });
        let this_run = Some((&event.actor, when.clone()));
        let starts_run = !is_first_test && run != this_run;
        if starts_run {
            run = this_run;
        }
        let heading = starts_run.then_some(when);
        entries.push(Entry {
            key: format!("{} {} {heading:?}", event.seq, zone.name),
            seq: event.seq,
            heading,
        });
    }
    entries
}

#[component]
pub fn Activity(investigation: Memo<Investigation>) -> impl IntoView {
    let zone = Times::get().shown;
    let drafts = Live::get().drafts;
    let nothing = move || {
        let read = investigation.read();
        let hint = match (&read.incident, &read.model) {
            _ if read.activity.iter().any(is_listed) => return None,
            (None, _) => "",
            (_, None) => {
                "Ask your browser's agent, or press Investigate for the built-in, rule-based one. "
            }
            (_, Some(_)) => "Ask your browser's agent, or press Investigate for the model. ",
        };
        Some(view! {
            <Empty heading="Nothing yet">
                {hint} "Each tool call shows here as it happens, with a link to its evidence."
            </Empty>
        })
    };
    let each = move || {
        let read = investigation.read();
        entries(&read.activity, read.now, &zone.read())
    };
    let row = move |entry: Entry| {
        let read = investigation.read_untracked();
        let event = read.activity.iter().find(|event| event.seq == entry.seq)?;
        Some(row(event.clone(), entry.heading, &zone.read_untracked()))
    };
    let draft = move || {
        let drafts = drafts.read();
        let read = investigation.read();
        let incident = read.incident.as_ref()?;
        let (_, text) = drafts.iter().find(|(id, _)| *id == incident.id)?;
        let name = format!("Model {}", read.model.as_ref()?);
        // Read out once it is whole, and not at every word.
        Some(view! {
            <li aria-hidden="true">
                <p class="who agent">{Icon::Agent.view()}<strong>{name}</strong></p>
                <p class="said draft prose">{text.clone()}</p>
            </li>
        })
    };
    view! {
        <div class="feed">
            {nothing} <ol aria-label="Activity" aria-live="polite">
                // Keyed, as a screen reader must not hear the old entries again when a new one moves them.
                <For each key=|entry| entry.key.clone() children=row />
                {draft}
            </ol>
        </div>
    }
}

fn row(event: Event, heading: Option<String>, zone: &Zone) -> AnyView {
    let actor = &event.actor;
    let class = match actor {
        Actor::Agent { .. } => "who agent",
        _ => "who",
    };
    let who = heading.map(|when| {
        view! {
            <p class=class title=actor.to_string()>
                {actor_icon(actor).view()}
                <strong>{actor.name().to_owned()}</strong>
                <span class="muted">{actor.qualifier()}</span>
                {time(event.time, when)}
            </p>
        }
    });
    view! { <li>{who}{body_of(event, zone)}</li> }.into_any()
}

fn body_of(event: Event, zone: &Zone) -> AnyView {
    let at = event.time;
    let local = |text: &str| zone.localise(text, at);
    let sentence = local(&event.sentence());
    match event.body {
        EventBody::ToolCalled(mut call) => {
            if let Ok(finding) = &mut call.outcome {
                finding.summary = local(&finding.summary);
            }
            tool_call(*call)
        }
        EventBody::Said { text, evidence } => view! {
            <p class="said">
                <span class="prose">{local(&text)}</span>
                {citations(evidence)}
            </p>
        }
        .into_any(),
        EventBody::NoteAdded { text, evidence, .. } => view! {
            <p class="note">
                <span class="prose">{text}</span>
                {citations(evidence)}
            </p>
        }
        .into_any(),
        EventBody::HypothesisJudged {
            text,
            status,
            was,
            figures,
            ..
        } => {
            let flipped = was.map(|was| format!("Was {}: {text} ", was.label().to_lowercase()));
            view! { <p class="judged">{hypothesis_badge(status)}{flipped}{figures}</p> }.into_any()
        }
        EventBody::ApprovalChanged { status, detail, .. } => {
            let detail = detail.map(|text| view! { <span class="muted prose">{text}</span> });
            view! {
                <p class=format!(
                    "decision {}",
                    status.name(),
                )>{Icon::Shield.view()}<span>{sentence}{detail}</span></p>
            }
            .into_any()
        }
        EventBody::ActionChanged(action) => {
            let class = format!("decision {}", action.status.name());
            view! { <p class=class>{Icon::Tool.view()}<span>{sentence}{action_detail(*action)}</span></p> }.into_any()
        }
        EventBody::StepChanged { detail, .. } | EventBody::RecoveryJudged { why: detail, .. } => {
            view! {
                <p class="decision">
                    {Icon::Shield.view()}
                    <span>{sentence}<span class="muted prose">{detail}</span></span>
                </p>
            }
            .into_any()
        }
        EventBody::SyncChanged { .. } | EventBody::VersionReturned { .. } => {
            view! { <p class="decision">{Icon::Shield.view()}<span>{sentence}</span></p> }
                .into_any()
        }
        // Any other kind that `EventKind::listing` puts in the activity.
        _ => view! { <p class="said prose">{sentence}</p> }.into_any(),
    }
}

fn tool_call(call: ToolCall) -> AnyView {
    let ToolCall {
        tool,
        arguments,
        duration_ms,
        outcome,
        ..
    } = call;
    let arguments = match serde_json::from_str::<Map<String, Value>>(&arguments) {
        Ok(given) => {
            let given = given.iter().filter(|(_, value)| !value.is_null());
            let pair = |(key, value): (&String, &Value)| {
                format!(
                    "{key}={}",
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned)
                )
            };
            given.map(pair).collect::<Vec<_>>().join(" ")
        }
        Err(_) => arguments,
    };
    let head = view! {
        <span class="call-head">
            <code>{tool}</code>
            <span class="muted">{format::value(duration_ms, "ms")}</span>
        </span>
        <span class="arguments" title=arguments.clone()>
            {arguments.clone()}
        </span>
    };
    match outcome {
        Ok(finding) => {
            let (href, id) = finding
                .evidence
                .map_or((finding.focus, None), |cited| (cited.link, Some(cited.id)));
            let id = id.map(|id| view! { <span class="citation">{id.to_string()}</span> });
            view! {
                <a class="call" href=href>
                    {head}
                    <span class="outcome">{finding.summary}{id}</span>
                </a>
            }
            .into_any()
        }
        Err(problem) => {
            let code = problem.code.name();
            view! {
                <div class="call failed" title=problem.hint>
                    {head}
                    <span class="outcome">
                        <code>{code}</code>
                        " "
                        {problem.message}
                    </span>
                </div>
            }
            .into_any()
        }
    }
}
