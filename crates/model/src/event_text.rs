//! Events as people read them: a sentence, its details and a link.

use crate::{ApprovalMethod, ApprovalStatus, Event, EventBody, EventKind, Place, Problem, Topic};

impl Event {
    pub fn problem(&self) -> Option<&Problem> {
        match &self.body {
            EventBody::ToolCalled(call) => call.outcome.as_ref().err(),
            EventBody::Refused { problem, .. } => Some(problem),
            _ => None,
        }
    }

    pub fn topic(&self) -> Topic {
        EventKind::from(&self.body).listing().topic
    }

    /// Describes what happened, without saying who did it.
    pub fn sentence(&self) -> String {
        match &self.body {
            EventBody::AlertFired { summary } => format!("Alert: {summary}"),
            EventBody::AlertResolved { summary } => format!("Alert resolved: {summary}"),
            EventBody::AlertAcknowledged { summary, by } => format!("{by} acknowledged: {summary}"),
            EventBody::IncidentMerged { title, reason, .. } => {
                let reason = reason.as_ref().map(|it| format!(". {it}"));
                format!("Merged into \"{title}\"{}", reason.unwrap_or_default())
            }
            EventBody::FiringAgain { summary } => format!("Firing again: {summary}"),
            EventBody::IncidentOpened => "Opened the incident".to_owned(),
            EventBody::SeverityRaised { to, .. } => {
                format!("The severity rose to {}", to.name())
            }
            EventBody::IncidentResolved => "Resolved the incident".to_owned(),
            EventBody::IncidentReopened => "Reopened the incident".to_owned(),
            EventBody::IncidentEdited { field, from, to } => {
                format!("Changed the {field} from {from} to {to}")
            }
            EventBody::ToolCalled(call) => match &call.outcome {
                Ok(finding) => format!("{}: {}", call.tool, finding.summary),
                Err(problem) => format!("{}: {}", call.tool, problem.message),
            },
            EventBody::NoteAdded { text, .. } => format!("Note: {text}"),
            EventBody::HypothesisJudged { text, status, .. } => {
                format!("{}: {text}", status.label())
            }
            EventBody::ApprovalChanged {
                summary: rollback,
                status,
                method,
                ..
            } => {
                let how = method.map_or("", ApprovalMethod::phrase);
                match status {
                    ApprovalStatus::Pending => format!("Proposed rolling back {rollback}"),
                    ApprovalStatus::Approved => format!("Approved rolling back {rollback}{how}"),
                    ApprovalStatus::Rejected => format!("Rejected rolling back {rollback}"),
                    ApprovalStatus::Expired => {
                        format!("The request to roll back {rollback} expired")
                    }
                    ApprovalStatus::Stale => {
                        format!("The request to roll back {rollback} is out of date")
                    }
                    ApprovalStatus::Executing => format!("Rolling back {rollback}"),
                    ApprovalStatus::Executed => format!("Rolled back {rollback}"),
                    ApprovalStatus::Failed => format!("Rolling back {rollback} failed"),
                    ApprovalStatus::Stopped => format!("Stopped rolling back {rollback}"),
                    ApprovalStatus::Unknown => {
                        format!("The outcome of rolling back {rollback} is unknown")
                    }
                }
            }
            EventBody::PlanRevised {
                revision, changes, ..
            } => format!("Revision {revision}: {}", changes.join(". ")),
            EventBody::StepChanged {
                rollback, state, ..
            } => format!("{}: {rollback}", state.label()),
            EventBody::ActionChanged(action) => action.sentence(),
            EventBody::RecoveryJudged { after, state, .. } => {
                format!("After {after}: {}", state.label().to_lowercase())
            }
            EventBody::SyncChanged {
                resource,
                is_paused: true,
                ..
            } => format!("Paused the sync of {resource}"),
            EventBody::SyncChanged { resource, .. } => format!("The sync of {resource} runs again"),
            EventBody::RemediationChanged { text, .. }
            | EventBody::VersionReturned { text, .. }
            | EventBody::SignatureChanged { text }
            | EventBody::AlertingChanged { text }
            | EventBody::DashboardChanged { text, .. }
            | EventBody::AlertsMoved { text, .. }
            | EventBody::Said { text, .. }
            | EventBody::BriefConcluded { text, .. }
            | EventBody::MemoryChanged { text }
            | EventBody::ReportChanged { text }
            | EventBody::AccessChanged { text } => text.clone(),
            EventBody::ChangeRecorded { id } => format!("Recorded change {id}"),
            EventBody::Refused { route, problem } => format!("{route}: {}", problem.message),
            EventBody::NoticeFailed { target, cause } => {
                format!("Could not notify {target}: {cause}")
            }
            EventBody::DemoReset => "Reset the demo".to_owned(),
        }
    }

    /// Returns the event's arguments, figures or reply, if it has any.
    pub fn detail(&self) -> Option<String> {
        match &self.body {
            EventBody::ToolCalled(call) if !matches!(call.arguments.as_str(), "" | "{}") => {
                Some(call.arguments.clone())
            }
            EventBody::HypothesisJudged { figures: text, .. }
            | EventBody::StepChanged { detail: text, .. }
            | EventBody::RecoveryJudged { why: text, .. } => Some(text.clone()),
            EventBody::ApprovalChanged { detail, .. } => detail.clone(),
            EventBody::ActionChanged(action) => Some(
                format!(
                    "{}\n{}",
                    action.call.arguments,
                    action.detail.as_deref().unwrap_or_default()
                )
                .trim_end()
                .to_owned(),
            ),
            _ => None,
        }
    }

    /// Returns the URL of the page that shows the event.
    pub fn link(&self) -> Option<String> {
        match &self.body {
            EventBody::ToolCalled(call) => {
                let finding = call.outcome.as_ref().ok()?;
                Some(
                    finding
                        .evidence
                        .as_ref()
                        .map_or(&finding.focus, |cited| &cited.link)
                        .clone(),
                )
            }
            EventBody::ApprovalChanged { approval_id, .. }
            | EventBody::PlanRevised { approval_id, .. }
            | EventBody::StepChanged { approval_id, .. }
            | EventBody::RecoveryJudged { approval_id, .. }
            | EventBody::SyncChanged { approval_id, .. }
            | EventBody::VersionReturned { approval_id, .. }
            | EventBody::RemediationChanged { approval_id, .. } => {
                Some(Place::Approval(approval_id.clone()).path())
            }
            EventBody::ActionChanged(action) => {
                Some(Place::Approval(action.approval_id.clone()).path())
            }
            EventBody::IncidentMerged { into: other, .. }
            | EventBody::AlertsMoved { other, .. } => Some(Place::Incident(other.clone()).path()),
            EventBody::DashboardChanged { link, .. } => Some(link.clone()),
            EventBody::ReportChanged { .. } => {
                self.incident_id.clone().map(|id| Place::Report(id).path())
            }
            _ => self
                .incident_id
                .clone()
                .map(|id| Place::Incident(id).path()),
        }
    }
}
