//! The report's timeline: the onset and the decisions. The audit log has the rest.

use sitrep_model::format::clip;
use sitrep_model::{
    Actor, ApprovalStatus, Event, EventBody, IncidentId, Milestone, RecoveryState, Result,
};

use super::service::Reports;

pub(super) const MAX_EVENTS: u32 = 1_000;

fn is_decision_or_outcome(status: ApprovalStatus) -> bool {
    use ApprovalStatus::{Approved, Executed, Failed, Rejected, Stopped, Unknown};
    matches!(
        status,
        Approved | Rejected | Executed | Failed | Stopped | Unknown
    )
}

pub(super) fn is_milestone(event: &Event) -> bool {
    match &event.body {
        EventBody::IncidentOpened
        | EventBody::IncidentResolved
        | EventBody::IncidentReopened
        | EventBody::IncidentEdited { .. }
        | EventBody::SeverityRaised { .. } => true,
        EventBody::ApprovalChanged { status, .. } => is_decision_or_outcome(*status),
        EventBody::ActionChanged(action) => {
            action.call.is_change && is_decision_or_outcome(action.status)
        }
        EventBody::RecoveryJudged { state, .. } => *state != RecoveryState::Verifying,
        EventBody::RemediationChanged { .. } => matches!(event.actor, Actor::Person(_)),
        _ => false,
    }
}

fn milestone_of(event: &Event) -> Option<Milestone> {
    let sentence = clip(&event.sentence(), 300);
    let text = match &event.actor {
        Actor::Person(person) => format!("{}: {sentence}", person.name),
        _ => sentence,
    };
    Some(Milestone {
        time: event.time,
        text,
        link: event.link()?,
    })
}

/// `drafted` has the lines that come from telemetry. Of the alerts only the first is listed, in place of the opening
/// that it caused.
pub(super) fn timeline(drafted: &[Milestone], events: &[Event]) -> Vec<Milestone> {
    let is_alert = |event: &&Event| matches!(event.body, EventBody::AlertFired { .. });
    let first_alert = events.iter().find(is_alert).map(|event| event.seq);
    let is_listed = |event: &&Event| match event.body {
        EventBody::AlertFired { .. } => Some(event.seq) == first_alert,
        EventBody::IncidentOpened => {
            first_alert.is_none() || matches!(event.actor, Actor::Person(_))
        }
        _ => is_milestone(event),
    };
    let mut milestones = drafted.to_vec();
    milestones.extend(events.iter().filter(is_listed).filter_map(milestone_of));
    milestones.sort_by_key(|milestone| milestone.time);
    milestones
}

impl Reports {
    /// Reads the incident's events, oldest first.
    pub(super) async fn timeline_events(&self, incident_id: &IncidentId) -> Result<Vec<Event>> {
        let mut events = self.deps.events.timeline(incident_id, MAX_EVENTS).await?;
        // A person can date an incident back, but found out only when they declared it. The demo's clock is not real.
        for event in &mut events {
            let is_declared =
                event.body == EventBody::IncidentOpened && matches!(event.actor, Actor::Person(_));
            if is_declared && !self.deps.telemetry.is_synthetic() {
                event.time = event.recorded_at;
            }
        }
        Ok(events)
    }
}
