use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::format::capitalised;
use crate::{
    ActionCall, Actor, ApprovalId, ApprovalMethod, ApprovalStatus, DeploymentId, EvidenceId,
    HypothesisStatus, IncidentId, NoteId, Problem, RecoveryState, Rollback, Severity, StepState,
    Time, Topic,
};

/// One entry of the ordered log that the timeline, the activity and live updates all read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub seq: i64,
    pub time: Time,
    /// The wall time of the event. `time` is data time, which the demo freezes.
    pub recorded_at: Time,
    pub incident_id: Option<IncidentId>,
    pub actor: Actor,
    pub body: EventBody,
}

/// What happened. A new variant also needs a line in [`EventKind::listing`] and a sentence in [`Event::sentence`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum_discriminants(
    name(EventKind),
    derive(Serialize, strum::EnumIter),
    serde(rename_all = "snake_case")
)]
pub enum EventBody {
    AlertFired {
        summary: String,
    },
    AlertResolved {
        summary: String,
    },
    /// An alert joined an incident whose alerts had all ended.
    FiringAgain {
        summary: String,
    },
    AlertAcknowledged {
        summary: String,
        by: String,
    },
    IncidentOpened,
    /// This incident became a part of another.
    IncidentMerged {
        into: IncidentId,
        title: String,
        reason: Option<String>,
    },
    /// Alerts came from the incident `other`, or went to it.
    AlertsMoved {
        other: IncidentId,
        text: String,
    },
    /// A more severe alert joined the incident.
    SeverityRaised {
        from: Severity,
        to: Severity,
    },
    IncidentResolved,
    IncidentReopened,
    /// A person changed the incident's severity, status or commander.
    IncidentEdited {
        field: String,
        from: String,
        to: String,
    },
    /// Sitrep computed the brief by itself, and its conclusion was new.
    BriefConcluded {
        /// Names the suspect and its cause, to compare the next brief with.
        conclusion: String,
        text: String,
        /// As the release that wrote them gave them.
        suspects: Value,
    },
    ToolCalled(Box<ToolCall>),
    NoteAdded {
        text: String,
        evidence: Vec<Citation>,
        /// The hypothesis that the note disputes.
        challenges: Option<NoteId>,
    },
    /// A hypothesis was tested for the first time, or its status changed from `was`.
    HypothesisJudged {
        id: NoteId,
        text: String,
        #[serde(rename = "standing")]
        status: HypothesisStatus,
        was: Option<HypothesisStatus>,
        figures: String,
    },
    ApprovalChanged {
        approval_id: ApprovalId,
        /// The summary of the plan at that time.
        summary: String,
        status: ApprovalStatus,
        detail: Option<String>,
        /// How a person confirmed a decision.
        #[serde(rename = "means")]
        method: Option<ApprovalMethod>,
    },
    ActionChanged(Box<ActionEvent>),
    PlanRevised {
        approval_id: ApprovalId,
        revision: u32,
        changes: Vec<String>,
    },
    StepChanged {
        approval_id: ApprovalId,
        rollback: Rollback,
        state: StepState,
        detail: String,
    },
    RecoveryJudged {
        approval_id: ApprovalId,
        /// The change after which recovery was checked, such as "the rollback of cart".
        after: String,
        state: RecoveryState,
        why: String,
    },
    RemediationChanged {
        approval_id: ApprovalId,
        text: String,
    },
    /// A GitOps controller's sync was paused for a rollback, or runs again.
    SyncChanged {
        approval_id: ApprovalId,
        resource: String,
        is_paused: bool,
    },
    /// A version that was rolled back runs again.
    VersionReturned {
        approval_id: ApprovalId,
        text: String,
    },
    /// The incident's signature was derived or edited, or a later version was judged by it.
    SignatureChanged {
        text: String,
    },
    /// An alert rule, an objective or a silence was proposed, saved or removed.
    AlertingChanged {
        text: String,
    },
    /// A dashboard changed, or a proposal for one was filed or rejected. `link` is the path of its page.
    DashboardChanged {
        text: String,
        link: String,
    },
    /// The report changed: an entry, a change set or an attached table.
    ReportChanged {
        text: String,
    },
    /// A person corrected or deleted what is remembered of the incident.
    MemoryChanged {
        text: String,
    },
    /// A message to or from the built-in investigator.
    Said {
        text: String,
        evidence: Vec<Citation>,
    },
    /// A deploy, flag flip or configuration change was reported.
    ChangeRecorded {
        id: DeploymentId,
    },
    /// A sign-in, or a change to people, links, tokens, passkeys or upstream tools.
    AccessChanged {
        text: String,
    },
    /// A request other than a tool call was refused.
    Refused {
        route: String,
        problem: Problem,
    },
    /// An outgoing webhook could not be delivered.
    NoticeFailed {
        target: String,
        cause: String,
    },
    DemoReset,
}

/// Where the events of one kind are listed.
#[derive(Clone, Copy, Debug)]
pub struct EventListing {
    /// The audit page's filter that finds them.
    pub topic: Topic,
    pub in_activity: bool,
    pub in_timeline: bool,
}

impl EventKind {
    pub fn all() -> impl Iterator<Item = EventKind> {
        <EventKind as strum::IntoEnumIterator>::iter()
    }

    /// Checks whether such an event is about one incident's own state, and so says nothing of one that it was merged into.
    pub fn is_of_own_state(self) -> bool {
        use EventKind::*;
        matches!(
            self,
            IncidentOpened
                | IncidentMerged
                | AlertsMoved
                | SeverityRaised
                | IncidentResolved
                | IncidentReopened
                | IncidentEdited
                | BriefConcluded
        )
    }

    pub fn listing(self) -> EventListing {
        use EventKind::*;
        let audit_only = |topic| EventListing {
            topic,
            in_activity: false,
            in_timeline: false,
        };
        let activity = |topic| EventListing {
            in_activity: true,
            ..audit_only(topic)
        };
        let timeline = |topic| EventListing {
            in_timeline: true,
            ..audit_only(topic)
        };
        let everywhere = |topic| EventListing {
            in_activity: true,
            ..timeline(topic)
        };
        match self {
            ToolCalled => activity(Topic::Calls),
            ApprovalChanged | ActionChanged | PlanRevised | RecoveryJudged | RemediationChanged
            | SyncChanged | VersionReturned => everywhere(Topic::Approvals),
            StepChanged => activity(Topic::Approvals),
            NoteAdded | HypothesisJudged => everywhere(Topic::Notes),
            Said | ReportChanged | DashboardChanged | SignatureChanged => activity(Topic::Notes),
            MemoryChanged => timeline(Topic::Notes),
            AlertFired | AlertResolved | SeverityRaised | IncidentOpened | IncidentResolved
            | IncidentReopened | AlertAcknowledged | IncidentMerged | AlertsMoved => {
                timeline(Topic::Incidents)
            }
            BriefConcluded | AlertingChanged => activity(Topic::Incidents),
            IncidentEdited => everywhere(Topic::Incidents),
            FiringAgain | ChangeRecorded | NoticeFailed | DemoReset => audit_only(Topic::Incidents),
            AccessChanged | Refused => audit_only(Topic::Access),
        }
    }
}

/// A change in the state of a call to an upstream tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionEvent {
    pub approval_id: ApprovalId,
    pub call: ActionCall,
    pub asked_by: Actor,
    pub status: ApprovalStatus,
    /// The reason, the reply or the result.
    pub detail: Option<String>,
    #[serde(rename = "means")]
    pub method: Option<ApprovalMethod>,
}

impl ActionEvent {
    pub fn sentence(&self) -> String {
        if self.call.resumes.is_some() {
            let request = self.call.verb_phrase();
            return match self.status {
                ApprovalStatus::Pending => format!("Asked to {request}"),
                ApprovalStatus::Approved | ApprovalStatus::Rejected => {
                    let how = self.method.map_or("", ApprovalMethod::phrase);
                    format!(
                        "{} the request to {request}{how}",
                        capitalised(self.status.name())
                    )
                }
                status => format!("The request to {request}: {}", status.name()),
            };
        }
        let name = self.call.name();
        let by = &self.asked_by;
        match self.status {
            ApprovalStatus::Pending => format!("Requested approval to run {name}"),
            ApprovalStatus::Approved => format!(
                "Approved {name} for {by}{}",
                self.method.map_or("", ApprovalMethod::phrase)
            ),
            ApprovalStatus::Rejected => format!("Rejected {name} for {by}"),
            ApprovalStatus::Expired => format!("The request from {by} to run {name} expired"),
            ApprovalStatus::Stale => format!("The request from {by} to run {name} is out of date"),
            ApprovalStatus::Executing => format!("Running {name} for {by}"),
            ApprovalStatus::Executed => format!("Ran {name} for {by}"),
            ApprovalStatus::Failed => format!("{name} failed for {by}"),
            ApprovalStatus::Stopped => format!("Stopped {name} for {by}"),
            ApprovalStatus::Unknown => format!("The outcome of {name} for {by} is unknown"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool: String,
    /// The arguments as received, truncated if long. They are not always JSON, as malformed calls are recorded too.
    pub arguments: String,
    pub duration_ms: f64,
    pub outcome: Result<Finding, Problem>,
    /// The browser tab that should show the result, when the server made the call on that tab's behalf.
    pub moves_tab: Option<String>,
    /// The request at the gate that the call filed or added to, even if the call then failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<ApprovalId>,
}

/// What a successful call found, and where to see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub summary: String,
    pub focus: String,
    pub evidence: Option<Citation>,
}

/// A reference to a piece of evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Citation {
    pub id: EvidenceId,
    pub summary: String,
    /// The URL of the view that shows the evidence, with a fixed window.
    pub link: String,
}

/// A query's result as it was when it ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub citation: Citation,
    pub time: Time,
    pub actor: Actor,
    pub tool: String,
    pub result: Value,
}
