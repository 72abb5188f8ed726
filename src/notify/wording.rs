//! What a notice says of each event that is worth one.

use sitrep_model::format::{capitalised, clip, clock};
use sitrep_model::{
    Actor, AlertList, AlertingService, Approval, ApprovalId, ApprovalStatus, Event, EventBody,
    ForecastVerdict, Incident, RecoveryState, RiskKind, StepState, in_environment,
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
        EventBody::RecoveryJudged { approval_id, .. }
        | EventBody::SyncChanged { approval_id, .. }
        | EventBody::VersionReturned { approval_id, .. }
        | EventBody::StepChanged { approval_id, .. } => Some((approval_id, None)),
        _ => None,
    }
}

/// Returns the kind of notice that the event can have. It reads nothing, as most events have none.
pub(super) fn kind_of(event: &Event) -> Option<NoticeKind> {
    use ApprovalStatus::{
        Approved, Executed, Expired, Failed, Pending, Rejected, Stopped, Unknown,
    };
    match (&event.body, request_of(event)) {
        (EventBody::AlertsMoved { .. }, _) if event.actor != Actor::Sitrep => {
            Some(NoticeKind::Update)
        }
        (EventBody::StepChanged { state, .. }, _) => {
            (*state == StepState::ByHand).then_some(NoticeKind::Decision)
        }
        (
            EventBody::IncidentOpened
            | EventBody::AlertFired { .. }
            | EventBody::AlertResolved { .. }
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
        (EventBody::IncidentResolved | EventBody::VersionReturned { .. }, _) => {
            Some(NoticeKind::Recovery)
        }
        (EventBody::SyncChanged { .. }, _) => Some(NoticeKind::Decision),
        (EventBody::RecoveryJudged { state, .. }, _) => {
            (*state != RecoveryState::Verifying).then_some(NoticeKind::Recovery)
        }
        (_, Some((_, Some(Pending)))) => Some(NoticeKind::Approval),
        // A call that only reads needs nobody's decision.
        (EventBody::ActionChanged(action), _) if !action.call.is_change => None,
        (
            _,
            Some((_, Some(Approved | Executed | Rejected | Expired | Failed | Stopped | Unknown))),
        ) => Some(NoticeKind::Decision),
        _ => None,
    }
}

pub(super) fn audience_of(event: &Event) -> Audience {
    match event.body {
        EventBody::AlertFired { .. } => Audience::Newcomers,
        EventBody::AlertsMoved { .. } if event.actor == Actor::Sitrep => Audience::Newcomers,
        EventBody::AlertResolved { .. } => Audience::Threads,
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
    let firing = services.iter().filter(|service| service.is_firing);
    let names = firing.map(|service| service.name.as_str());
    let others = Vec::from_iter(names.filter(|name| *name != incident.service));
    let (named, rest) = others.split_at(others.len().min(SERVICES_NAMED));
    match (named.join(", "), rest.len()) {
        (names, _) if names.is_empty() => {}
        (names, 0) => text += &format!("\nAlso alerting: {names}."),
        (names, more) => text += &format!("\nAlso alerting: {names} and {more} more."),
    }
    text
}

/// Says how an incident stands, and since when.
pub(super) fn standing(incident: &Incident, alerts: &AlertList) -> String {
    let opened = clock(incident.opened_at);
    let mut text = format!("{}. Opened at {opened} UTC", incident.status_label());
    text.extend(
        incident
            .ended_at
            .map(|end| format!(", ended at {} UTC", clock(end))),
    );
    text += ".";
    text.extend(
        incident
            .commander
            .as_ref()
            .map(|it| format!(" Commander: {}.", it.name)),
    );
    if incident.is_resolved() {
        return text;
    }
    if alerts.total > 0 && alerts.firing == 0 {
        text += " Its alerts have ended.";
    } else if let Some(name) = alerts
        .items
        .iter()
        .find_map(|it| it.acknowledged_by.as_ref())
    {
        text += &format!(" Acknowledged by {name}.");
    }
    text
}

/// Says how far a request has come.
pub(super) fn progress(approval: &Approval) -> String {
    let is_by_hand = approval
        .steps()
        .iter()
        .any(|step| step.state == StepState::ByHand);
    let state = match (approval.status(), approval.recovery()) {
        _ if !approval.returns().is_empty() => "Undone".to_owned(),
        (ApprovalStatus::Pending, _) => "Waiting for approval".to_owned(),
        (ApprovalStatus::Executing, _) if is_by_hand => "To be run by hand".to_owned(),
        (ApprovalStatus::Executed, Some(recovery)) => recovery.state.label().to_owned(),
        (status, _) => capitalised(status.name()),
    };
    let sync = if approval.paused_steps().is_empty() {
        ""
    } else {
        " Sync is paused."
    };
    format!("{state}: {}.{sync}", approval.noun_phrase())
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

/// Gives the forecast and the gravest warning of a request that waits, each sentence after a space.
fn outlook_of(approval: &Approval) -> String {
    let mut text = String::new();
    if let Some(plan) = approval.plan() {
        if let Some(forecast) = plan
            .forecast()
            .filter(|it| it.verdict != ForecastVerdict::Unknown)
        {
            text += &format!(" Forecast: {}.", forecast.verdict.label().to_lowercase());
        }
        let risks = Vec::from_iter(plan.risks().filter(|it| it.kind != RiskKind::Unknown));
        if let Some(gravest) = risks.iter().min_by_key(|risk| risk.kind) {
            text += &format!(" Risk 1 of {}: {}", risks.len(), gravest.text);
        }
        if plan.steps.iter().any(|step| step.pause.is_some()) {
            text += " Sync stays paused until a person resumes it.";
        }
    }
    let resume = approval.action().and_then(|call| call.resumes.as_ref());
    for warning in resume.iter().flat_map(|resume| &resume.warnings) {
        text += &format!(" {warning}");
    }
    text
}

/// Returns `None` for a request that no longer waits.
pub(super) fn of_request(event: &Event, kind: NoticeKind, approval: &Approval) -> Option<String> {
    let arguments = approval
        .action()
        .filter(|call| call.resumes.is_none())
        .map(|call| format!(" with {}", clip(&call.arguments, 500)));
    let arguments = arguments.unwrap_or_default();
    match (&event.body, kind) {
        (
            EventBody::RecoveryJudged {
                after, state, why, ..
            },
            _,
        ) => Some(format!("{} after {after}. {why}", state.label())),
        (EventBody::VersionReturned { text, .. }, _) => Some(text.clone()),
        (EventBody::StepChanged { rollback, .. }, _) => Some(format!(
            "Someone has to roll back {rollback} by hand. The request has the command."
        )),
        (_, NoticeKind::Decision) => Some(format!("{}{arguments}.", attributed(event))),
        _ if approval.status() == ApprovalStatus::Pending => Some(format!(
            "Waiting for approval: {}.{} {} says: {}",
            approval.verb_phrase(),
            outlook_of(approval),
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
