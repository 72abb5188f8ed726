//! An incident's milestones, with the changes of its service and of its suspects.

use leptos::prelude::*;
use sitrep_model::page::{Frame, Overview};
use sitrep_model::{
    Actor, ApprovalStatus, ChangeKind, Deployment, Event, EventBody, Incident, Origin,
    RecoveryState, Tab, Time,
};

use crate::state::zone;
use crate::ui::{
    Card, Icon, action_detail, byline, change_icon, citations, hypothesis_badge, time,
};

/// A storm would bury the decisions, and the list of alerts has them all.
const ALERTS_IN_A_ROW: usize = 3;

struct Entry {
    time: Time,
    icon: Icon,
    class: &'static str,
    text: AnyView,
}

pub fn timeline(overview: &Overview, incident: &Incident, frame: &Frame) -> AnyView {
    // A rollback is already there, as its request's last step.
    let changes = overview.timeline_changes.iter();
    let mut entries: Vec<Entry> = changes
        .filter(|change| change.release.origin != Origin::Rollback)
        .map(|change| change_entry(change, frame))
        .collect();
    let events = &overview.timeline;
    let opened_as = events.iter().find_map(earlier_severity);
    let opened_as = opened_as.unwrap_or(incident.severity.name());
    let is_same_alert_kind = |one: &Event, other: &Event| {
        matches!(
            (&one.body, &other.body),
            (EventBody::AlertFired { .. }, EventBody::AlertFired { .. })
                | (
                    EventBody::AlertResolved { .. },
                    EventBody::AlertResolved { .. }
                )
        )
    };
    for run in events.chunk_by(is_same_alert_kind) {
        let shown = if run.len() > ALERTS_IN_A_ROW + 1 {
            ALERTS_IN_A_ROW
        } else {
            run.len()
        };
        entries.extend(
            run[..shown]
                .iter()
                .filter_map(|it| event_entry(it, opened_as)),
        );
        if let Some(last) = run[shown..]
            .last()
            .and_then(|it| event_entry(it, opened_as))
        {
            let text = format!("And {} more entries like these", run.len() - shown).into_any();
            entries.push(Entry { text, ..last });
        }
    }
    entries.sort_by_key(|entry| entry.time);
    let zone = zone();
    let row = |entry: Entry| {
        view! {
            <li class=entry
                .class>
                {time(entry.time, zone.near(entry.time, incident.opened_at))} {entry.icon.view()}
                <p>{entry.text}</p>
            </li>
        }
    };
    let rows = entries.into_iter().map(row).collect_view();
    view! {
        <Card heading="Timeline" remark=zone.label(incident.opened_at)>
            <ol class="timeline">{rows}</ol>
        </Card>
    }
    .into_any()
}

/// Returns the severity that the event replaced, if it changed the severity.
fn earlier_severity(event: &Event) -> Option<&str> {
    match &event.body {
        EventBody::SeverityRaised { from, .. } => Some(from.name()),
        EventBody::IncidentEdited { field, from, .. } if field == "severity" => Some(from),
        _ => None,
    }
}

fn change_entry(change: &Deployment, frame: &Frame) -> Entry {
    let Deployment { kind, release, .. } = change;
    let mut view = frame.view.linked_to(Tab::Deployments);
    view.deployment = Some(change.id.clone());
    view.service = Some(release.service.clone());
    let (what, rest) = match kind {
        ChangeKind::Deploy => (release.service.as_str(), " deployed".to_owned()),
        ChangeKind::Flag | ChangeKind::Config => (kind.label(), format!(" on {}", release.service)),
    };
    let name = format!("{what} {}", release.version).trim_end().to_owned();
    let text = view! {
        <a href=view.href()>{name}</a>
        {format!("{rest}: {}", release.message)}
    };
    Entry {
        time: release.time,
        icon: change_icon(*kind),
        class: kind.name(),
        text: text.into_any(),
    }
}

/// Returns the event's sentence, after who did it unless that was Sitrep.
fn signed(event: &Event) -> AnyView {
    let sentence = zone().localise(&event.sentence(), event.time);
    match event.actor {
        Actor::Sitrep => sentence.into_any(),
        _ => (byline(&event.actor), " · ", sentence).into_any(),
    }
}

fn event_entry(event: &Event, opened_as: &str) -> Option<Entry> {
    let done_by = |what: &str| match &event.actor {
        Actor::Sitrep => what.to_owned().into_any(),
        actor => format!("{what} by {actor}").into_any(),
    };
    let (icon, class, text) = match &event.body {
        // A hypothesis's first test and the start of an execution are no milestones.
        EventBody::HypothesisJudged { was: None, .. }
        | EventBody::ApprovalChanged {
            status: ApprovalStatus::Executing,
            ..
        } => return None,
        EventBody::ActionChanged(action) => {
            let class = match action.status {
                ApprovalStatus::Executing => return None,
                ApprovalStatus::Failed | ApprovalStatus::Unknown => "trouble",
                _ => "",
            };
            let text = (signed(event), action_detail(*action.clone()));
            (Icon::Tool, class, text.into_any())
        }
        EventBody::AlertResolved { .. }
        | EventBody::RecoveryJudged {
            state: RecoveryState::Recovered,
            ..
        } => (Icon::Check, "good", signed(event)),
        EventBody::AlertFired { .. }
        | EventBody::SeverityRaised { .. }
        | EventBody::VersionReturned { .. }
        | EventBody::RecoveryJudged { .. } => (Icon::Alert, "trouble", signed(event)),
        EventBody::IncidentMerged { .. } | EventBody::AlertsMoved { .. } => {
            let link = view! {
                " "
                <a href=event.link()>"Open it"</a>
            };
            (Icon::Note, "", (signed(event), link).into_any())
        }
        EventBody::IncidentEdited { .. } | EventBody::AlertAcknowledged { .. } => {
            (Icon::Person, "", signed(event))
        }
        EventBody::IncidentOpened => (Icon::Clock, "", done_by(&format!("Opened as {opened_as}"))),
        EventBody::IncidentResolved => (Icon::Check, "good", done_by("Resolved")),
        EventBody::IncidentReopened => (Icon::Undo, "", done_by("Reopened")),
        EventBody::NoteAdded { text, evidence, .. } => {
            let note = view! {
                {byline(&event.actor)}
                " "
                <span class="prose">{text.clone()}</span>
                {citations(evidence.clone())}
            };
            (Icon::Note, "", note.into_any())
        }
        EventBody::HypothesisJudged {
            text,
            status,
            was: Some(was),
            figures,
            ..
        } => {
            let flip = view! {
                {hypothesis_badge(*status)}
                {format!(" Was {}: {text} ", was.label().to_lowercase())}
                <span class="muted">{figures.clone()}</span>
            };
            (Icon::Search, "", flip.into_any())
        }
        EventBody::ApprovalChanged { .. } => (Icon::Shield, "", signed(event)),
        // Any other kind that `EventKind::listing` puts in the timeline.
        _ => (Icon::Note, "", signed(event)),
    };
    Some(Entry {
        time: event.time,
        icon,
        class,
        text,
    })
}
