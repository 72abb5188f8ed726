//! The transitions that people and changed circumstances make: filing, revising, deciding and refusing.

use sitrep_model::{
    Actor, Approval, ApprovalId, ApprovalMethod, ApprovalState, Change, Clock, Conditions,
    Decision, ErrorCode, EvidenceChange, EvidenceId, IncidentId, MINUTE, Member, Person, PlanEdit,
    Policy, Problem, Result, StaleCause, StepState, StopCause, Time, TimeDelta,
};

use super::running::{Position, StepReport, end_step, stop};
use crate::access::Signature;

const TIME_TO_DECIDE: TimeDelta = TimeDelta::minutes(60);
/// An approval that could not run, as when the server was down, must not go off hours later.
const TIME_TO_RUN: TimeDelta = TimeDelta::minutes(10);
/// A call that needs no approval must not start after its caller has given up.
const TIME_TO_START: TimeDelta = MINUTE;
const MAX_REVISIONS: u32 = 50;

pub struct NewRequest {
    pub incident_id: Option<IncidentId>,
    pub change: Change,
    pub conditions: Conditions,
    pub reason: String,
    pub evidence_ids: Vec<EvidenceId>,
    pub proposed_by: Actor,
    pub policy: Policy,
}

/// One difference between a revision and the one before.
pub struct Edit {
    pub description: String,
    /// The revision asks for something new, which makes its author a proposer too.
    pub asks_more: bool,
    /// Its author chose another target or scope.
    pub changes_plan: bool,
}

impl Edit {
    pub fn new(description: impl Into<String>) -> Edit {
        Edit {
            description: description.into(),
            asks_more: false,
            changes_plan: false,
        }
    }

    pub fn asking_less(description: String) -> Edit {
        Edit {
            description,
            asks_more: false,
            changes_plan: true,
        }
    }

    pub fn asking_more(description: String) -> Edit {
        Edit {
            description,
            asks_more: true,
            changes_plan: true,
        }
    }
}

/// The next revision of a request.
pub struct Revision {
    /// The change as drafted anew. With `None`, the stored one stays.
    pub change: Option<Change>,
    pub incident_id: Option<IncidentId>,
    pub conditions: Conditions,
    pub reason: String,
    pub evidence_ids: Vec<EvidenceId>,
    pub policy: Policy,
    pub edits: Vec<Edit>,
    /// What keeps this revision stale too.
    pub finding: Option<Finding>,
}

impl Revision {
    /// Starts a revision that changes nothing.
    pub fn of(request: &Approval) -> Revision {
        Revision {
            change: None,
            incident_id: request.incident_id.clone(),
            conditions: request.conditions.clone(),
            reason: request.reason.clone(),
            evidence_ids: request.evidence_ids.clone(),
            policy: request.policy,
            edits: Vec::new(),
            finding: None,
        }
    }

    /// Takes conditions that were worked out anew. An override of a recovery was of the criteria that there were then.
    pub fn set_conditions(&mut self, mut conditions: Conditions) {
        if conditions.criteria != self.conditions.criteria {
            conditions
                .overridden
                .retain(|change| *change != EvidenceChange::Recovered);
        }
        self.conditions = conditions;
    }
}

/// Something that a request depends on, and that holds no more.
#[derive(Clone)]
pub struct Finding {
    pub cause: StaleCause,
    pub description: String,
    pub changes: Vec<EvidenceChange>,
}

impl Finding {
    pub fn deployment(description: String) -> Finding {
        Finding {
            cause: StaleCause::Deployment,
            description,
            changes: Vec::new(),
        }
    }

    fn into_state(self) -> ApprovalState {
        ApprovalState::Stale {
            cause: self.cause,
            detail: format!("{} Nothing was written.", self.description),
            changes: self.changes,
        }
    }
}

/// How a person shows that an approval is theirs.
#[derive(Clone, Debug, PartialEq)]
pub enum Proof {
    Click,
    Passkey(Signature),
    Terminal,
}

/// Makes the first revision of a request. A call that needs no approval is approved from the start.
pub fn file(id: ApprovalId, request: NewRequest, clock: Clock) -> Approval {
    let (state, lifetime) = match &request.change {
        Change::ToolCall(call) if !call.needs_approval => {
            (ApprovalState::Approved { decision: None }, TIME_TO_START)
        }
        _ => (ApprovalState::Pending, TIME_TO_DECIDE),
    };
    Approval {
        id,
        incident_id: request.incident_id,
        revision: 1,
        change: request.change,
        conditions: request.conditions,
        edits: Vec::new(),
        reason: request.reason,
        evidence_ids: request.evidence_ids,
        proposed_by: request.proposed_by,
        policy: request.policy,
        state,
        note: None,
        expires_at: clock.wall_time + lifetime,
        call_open_until: Time::MIN,
    }
}

/// Makes the next revision, which needs an approval of its own. Its policy is never weaker than the last.
pub fn revise(request: Approval, by: &Actor, revision: Revision) -> Result<Approval> {
    if !request.status().is_undecided() {
        return Err(request.status_conflict());
    }
    if request.revision >= MAX_REVISIONS {
        return Err(Problem::conflict(
            format!("A plan has at most {MAX_REVISIONS} revisions"),
            "Cancel it, and propose anew.",
        ));
    }
    let number = request.revision + 1;
    let mut edits = request.edits;
    edits.extend(revision.edits.into_iter().map(|edit| PlanEdit {
        revision: number,
        by: by.clone(),
        change: edit.description,
        asks_more: edit.asks_more,
        changes_plan: edit.changes_plan,
    }));
    Ok(Approval {
        revision: number,
        change: revision.change.unwrap_or(request.change),
        incident_id: revision.incident_id,
        conditions: revision.conditions,
        reason: revision.reason,
        evidence_ids: revision.evidence_ids,
        policy: request.policy.and(revision.policy),
        state: revision
            .finding
            .map_or(ApprovalState::Pending, Finding::into_state),
        edits,
        ..request
    })
}

/// Makes a revision that goes ahead in spite of the changes that refused the one that was seen, and of no others.
pub fn override_evidence(
    request: Approval,
    person: &Person,
    seen: Option<u32>,
    reason: &str,
) -> Result<Approval> {
    let changes = match &request.state {
        ApprovalState::Stale {
            cause: StaleCause::Evidence,
            changes,
            ..
        } => changes.clone(),
        ApprovalState::Stale { .. } | ApprovalState::Pending => {
            return Err(Problem::conflict(
                "This plan was not refused for its evidence",
                "A deployment cannot be overridden: refresh the plan.",
            ));
        }
        _ => return Err(request.status_conflict()),
    };
    request.ensure_seen(seen)?;
    let mut revision = Revision::of(&request);
    revision.conditions.overridden.extend(changes);
    revision.edits.push(Edit::new(format!(
        "Overrode the changed evidence: {reason}"
    )));
    revise(request, &Actor::Person(person.clone()), revision)
}

/// Checks the proof against the request's policy and its exact payloads.
pub fn approval_method(
    request: &Approval,
    person: &Person,
    proof: &Proof,
) -> Result<ApprovalMethod> {
    match proof {
        Proof::Terminal => Ok(ApprovalMethod::Terminal),
        Proof::Passkey(signature) if signature.covers(person, &request.terms()) => {
            Ok(ApprovalMethod::Passkey)
        }
        Proof::Click if !request.policy.passkey => Ok(ApprovalMethod::Click),
        _ => Err(Problem::new(
            ErrorCode::PasskeyRequired,
            "This takes a passkey",
            "Review it on its page, and approve there.",
        )),
    }
}

/// Approves the revision that was seen. It takes a [`Member`] and not an [`Actor`], so that no agent's path reaches it.
pub fn approve(
    request: Approval,
    member: &Member,
    seen: u32,
    note: Option<String>,
    clock: Clock,
) -> Result<Approval> {
    request.ensure_may_approve(member)?;
    request.ensure_pending()?;
    request.ensure_seen(Some(seen))?;
    let decision = Decision {
        by: member.person.clone(),
        at: clock.wall_time,
    };
    Ok(Approval {
        state: ApprovalState::Approved {
            decision: Some(decision),
        },
        note,
        expires_at: clock.wall_time + TIME_TO_RUN,
        ..request
    })
}

/// Rejects a request of which nothing was sent, or stops one that runs before its next step.
pub fn reject(
    request: Approval,
    member: &Member,
    note: Option<String>,
    clock: Clock,
) -> Result<Approval> {
    request.ensure_may_reject(member)?;
    match request.state {
        ApprovalState::Pending | ApprovalState::Stale { .. } | ApprovalState::Approved { .. } => {
            let state = ApprovalState::Rejected {
                decision: Decision {
                    by: member.person.clone(),
                    at: clock.wall_time,
                },
                stale_detail: request.state.outcome().map(str::to_owned),
            };
            Ok(Approval {
                state,
                note,
                ..request
            })
        }
        ApprovalState::Executing { .. } if request.can_be_stopped() => {
            let why = match &note {
                Some(note) => format!("Stopped by {}: {note}", member.person.name),
                None => format!("Stopped by {}.", member.person.name),
            };
            Ok(stop(request, StopCause::Person, &why))
        }
        ApprovalState::Executing { .. } => Err(Problem::conflict(
            format!("The request {} has nothing left to send", request.id),
            "What was sent cannot be called back. Its page shows how that stands.",
        )),
        _ => Err(request.status_conflict()),
    }
}

/// Expires a request that has not begun and has run out of time.
pub fn expire(request: &Approval, clock: Clock) -> Option<Approval> {
    let has_not_begun = matches!(
        request.state,
        ApprovalState::Pending | ApprovalState::Stale { .. } | ApprovalState::Approved { .. }
    );
    if !has_not_begun || request.expires_at > clock.wall_time {
        return None;
    }
    let decision = request.state.decision().cloned();
    Some(Approval {
        state: ApprovalState::Expired { decision },
        ..request.clone()
    })
}

/// Refuses what is left of a request. One that has not begun goes stale, and one that runs ends before its next step.
pub fn refuse(request: Approval, finding: Finding, clock: Clock) -> Approval {
    match (&request.state, finding.cause) {
        (ApprovalState::Pending | ApprovalState::Approved { .. }, _)
        | (
            ApprovalState::Stale {
                cause: StaleCause::Evidence,
                ..
            },
            StaleCause::Deployment,
        ) => go_stale(request, finding, clock),
        (ApprovalState::Executing { .. }, cause) => match (Position::of(&request), cause) {
            (Some(next), StaleCause::Deployment) if next.state == StepState::Waiting => {
                let report = StepReport::new(StepState::Overtaken, finding.description);
                end_step(request, next, report, clock)
            }
            (Some(next), StaleCause::Evidence) if next.state == StepState::Waiting => {
                stop(request, StopCause::Evidence, &finding.description)
            }
            _ => request,
        },
        // What a stale revision shows never changes, as that is what an override of it covers.
        _ => request,
    }
}

/// Makes a request stale. Any approval that it had is void, and there is time to decide again.
pub(super) fn go_stale(request: Approval, finding: Finding, clock: Clock) -> Approval {
    let expires_at = match request.state {
        ApprovalState::Pending => request.expires_at,
        _ => clock.wall_time + TIME_TO_DECIDE,
    };
    Approval {
        state: finding.into_state(),
        expires_at,
        ..request
    }
}
