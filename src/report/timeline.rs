//! The report's timeline: the onset and the decisions. The audit log has the rest.

use sitrep_model::format::clip;
use sitrep_model::{
    Actor, ApprovalStatus, Deployment, Event, EventBody, Incident, IncidentId, Milestone, Origin,
    Place, RecoveryState, Result, Tab, Time, View,
};

use super::following::stored_draft;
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
        | EventBody::IncidentMerged { .. }
        | EventBody::AlertAcknowledged { .. }
        | EventBody::VersionReturned { .. }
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

/// Returns the address of a change in the incident's workspace.
pub(super) fn change_link(incident: &Incident, change: &Deployment) -> String {
    let view = View {
        service: Some(change.release.service.clone()),
        deployment: Some(change.id.clone()),
        ..View::at(Place::Incident(incident.id.clone())).on_tab(Tab::Deployments)
    };
    view.href()
}

fn milestone_of_change(incident: &Incident, change: &Deployment) -> Milestone {
    let release = &change.release;
    let text = format!(
        "{} of {} {}",
        change.kind.label(),
        release.service,
        release.version
    );
    Milestone {
        time: release.time,
        text: clip(&text, 300),
        link: change_link(incident, change),
    }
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
    /// Returns the timeline of a stored report. One that has no draft lists its service's changes in place of the onset.
    pub(super) async fn stored_timeline(
        &self,
        now: Time,
        incident: &Incident,
    ) -> Result<Vec<Milestone>> {
        let drafted = match stored_draft(self.db.reader(), &incident.id).await? {
            Some(stored) => stored.draft.milestones,
            None => {
                let mut changes = self.changes_around(now, incident).await?;
                changes.retain(|it| {
                    it.release.service == incident.service && it.release.origin != Origin::Rollback
                });
                changes
                    .iter()
                    .rev()
                    .map(|change| milestone_of_change(incident, change))
                    .collect()
            }
        };
        Ok(timeline(
            &drafted,
            &self.timeline_events(&incident.id).await?,
        ))
    }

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
