//! What a notice says of each event that is worth one.

use sitrep_model::format::clip;
use sitrep_model::{
    Actor, AlertingService, Approval, ApprovalId, ApprovalStatus, Event, EventBody, Incident,
    RecoveryState, in_environment,
};

use super::notice::{Audience, NoticeKind};

const SERVICES_NAMED: usize = 5;

/// Returns the request that the event is about, and the status that the event gave it, if it gave one.
pub(super) fn request_of(event: &Event) -> Option<(&ApprovalId, Option<ApprovalStatus>)> {
    match &event.body {
        EventBody::ApprovalChanged {
            approval_id,
            status,
            ..
        } => Some((approval_id, Some(*status))),
        EventBody::ActionChanged(action) => Some((&action.approval_id, Some(action.status))),
        EventBody::RecoveryJudged { approval_id, .. } => Some((approval_id, None)),
        _ => None,
    }
}

/// Returns the kind of notice that the event can have. It reads nothing, as most events have none.
pub(super) fn kind_of(event: &Event) -> Option<NoticeKind> {
    use ApprovalStatus::{Approved, Expired, Failed, Pending, Rejected, Stopped, Unknown};
    match (&event.body, request_of(event)) {
        (
            EventBody::IncidentOpened
            | EventBody::AlertFired { .. }
            | EventBody::AlertsMoved { .. },
            _,
        ) => Some(NoticeKind::Incident),
        (EventBody::BriefConcluded { .. }, _) => Some(NoticeKind::Brief),
        (
            EventBody::SeverityRaised { .. }
            | EventBody::IncidentEdited { .. }
            | EventBody::IncidentMerged { .. }
            | EventBody::FiringAgain { .. }
            | EventBody::AlertAcknowledged { .. }
            | EventBody::IncidentReopened,
            _,
        ) => Some(NoticeKind::Update),
        (EventBody::IncidentResolved, _) => Some(NoticeKind::Recovery),
        (EventBody::RecoveryJudged { state, .. }, _) => {
            (*state != RecoveryState::Verifying).then_some(NoticeKind::Recovery)
        }
        (_, Some((_, Some(Pending)))) => Some(NoticeKind::Approval),
        // A call that only reads needs nobody's decision.
        (EventBody::ActionChanged(action), _) if !action.call.is_change => None,
        (_, Some((_, Some(Approved | Rejected | Expired | Failed | Stopped | Unknown)))) => {
            Some(NoticeKind::Decision)
        }
        _ => None,
    }
}

pub(super) fn audience_of(event: &Event) -> Audience {
    match event.body {
        EventBody::AlertFired { .. } | EventBody::AlertsMoved { .. } => Audience::Newcomers,
        EventBody::IncidentMerged { .. } => Audience::Informed,
        _ => Audience::All,
    }
}

/// Writes a line on the owner, and one on the other services that alert. Each starts with its line break.
pub(super) fn extent(
    incident: &Incident,
    owner: Option<&str>,
    services: &[AlertingService],
) -> String {
    let mut text = String::from_iter(owner.map(|owner| format!("\nOwner: {owner}.")));
    let names = services.iter().map(|service| service.name.as_str());
    let others = Vec::from_iter(names.filter(|name| *name != incident.service));
    let (named, rest) = others.split_at(others.len().min(SERVICES_NAMED));
    match (named.join(", "), rest.len()) {
        (names, _) if names.is_empty() => {}
        (names, 0) => text += &format!("\nAlso alerting: {names}."),
        (names, more) => text += &format!("\nAlso alerting: {names} and {more} more."),
    }
    text
}

pub(super) fn headline(incident: &Incident) -> String {
    let severity = incident.severity.name();
    format!("{severity} on {}: {}", incident.affected(), incident.title)
}

fn attributed(event: &Event) -> String {
    match &event.actor {
        Actor::Sitrep => event.sentence(),
        actor => format!("{actor}: {}", event.sentence()),
    }
}

/// Returns `None` for a request that no longer waits.
pub(super) fn of_request(event: &Event, kind: NoticeKind, approval: &Approval) -> Option<String> {
    let arguments = approval
        .action()
        .map(|call| format!(" with {}", clip(&call.arguments, 500)));
    let arguments = arguments.unwrap_or_default();
    match (&event.body, kind) {
        (
            EventBody::RecoveryJudged {
                after, state, why, ..
            },
            _,
        ) => Some(format!("{} after {after}. {why}", state.label())),
        (_, NoticeKind::Decision) => Some(format!("{}{arguments}.", attributed(event))),
        _ if approval.status() == ApprovalStatus::Pending => Some(format!(
            "Waiting for approval: {}. {} says: {}",
            approval.verb_phrase(),
            event.actor,
            clip(&approval.reason, 300)
        )),
        _ => None,
    }
}

pub(super) fn of_incident(event: &Event, incident: &Incident) -> String {
    match &event.body {
        EventBody::IncidentResolved => format!(
            "Resolved{} by {}: {}",
            in_environment(incident.environment.as_deref()),
            event.actor,
            incident.title
        ),
        EventBody::BriefConcluded { text, .. } => text.clone(),
        EventBody::AlertAcknowledged { .. } => event.sentence(),
        EventBody::IncidentMerged { .. } => {
            format!("{}\n{}", headline(incident), attributed(event))
        }
        _ => format!("{}. {}", attributed(event), headline(incident)),
    }
}
