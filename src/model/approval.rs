use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Action, ActionCall, Actor, Code, Member, Person, Plan, PlanEdit, PlanStep, Policy, Problem, Recovery, Remediation,
    Result, Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "native", derive(sqlx::Type), sqlx(rename_all = "snake_case"))]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Rejected,
    Expired,
    /// The world has moved since it was drafted. A new revision makes it pending again.
    Stale,
    /// The intent is stored and the outside call may have begun.
    Executing,
    Executed,
    Failed,
    /// The server stopped during the outside call. It is never sent again.
    Unknown,
}

impl ApprovalStatus {
    /// The gate's whole state machine.
    pub fn may_become(self, next: ApprovalStatus) -> bool {
        use ApprovalStatus::*;
        matches!(
            (self, next),
            (Pending, Pending | Approved | Rejected | Expired | Stale)
                | (Stale, Pending | Stale | Rejected | Expired)
                | (Approved, Executing | Expired | Stale | Failed)
                | (Executing, Executing | Executed | Failed | Unknown | Stale)
        )
    }

    /// Whether a person's approval stands, or was acted on.
    pub fn is_approved(self) -> bool {
        use ApprovalStatus::*;
        matches!(self, Approved | Executing | Executed | Failed | Unknown)
    }

    pub fn is_undecided(self) -> bool {
        matches!(self, ApprovalStatus::Pending | ApprovalStatus::Stale)
    }

    pub fn is_open(self) -> bool {
        matches!(self, ApprovalStatus::Pending | ApprovalStatus::Approved | ApprovalStatus::Executing)
    }

    pub fn name(self) -> &'static str {
        match self {
            ApprovalStatus::Pending => "pending",
            ApprovalStatus::Approved => "approved",
            ApprovalStatus::Rejected => "rejected",
            ApprovalStatus::Expired => "expired",
            ApprovalStatus::Stale => "stale",
            ApprovalStatus::Executing => "executing",
            ApprovalStatus::Executed => "executed",
            ApprovalStatus::Failed => "failed",
            ApprovalStatus::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollback {
    pub service: String,
    pub from_version: String,
    pub to_version: String,
}

impl std::fmt::Display for Rollback {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} from {} to {}", self.service, self.from_version, self.to_version)
    }
}

/// A request to change production, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "native", derive(sqlx::FromRow))]
pub struct Approval {
    pub id: String,
    pub incident_id: Option<String>,
    pub revision: u32,
    #[cfg_attr(feature = "native", sqlx(json))]
    pub plan: Plan,
    /// For a call to an upstream tool, whose plan has only what it rests on and what would count as recovery.
    #[cfg_attr(feature = "native", sqlx(json(nullable)))]
    pub action: Option<ActionCall>,
    pub reason: String,
    #[cfg_attr(feature = "native", sqlx(json))]
    pub evidence_ids: Vec<String>,
    #[cfg_attr(feature = "native", sqlx(json))]
    pub proposed_by: Actor,
    #[cfg_attr(feature = "native", sqlx(json))]
    pub policy: Policy,
    pub status: ApprovalStatus,
    /// Real time, as are the four below.
    pub expires_at: Time,
    /// Until when an agent's call is waiting for the decision.
    pub call_open_until: Time,
    pub decided_at: Option<Time>,
    pub sent_at: Option<Time>,
    /// When an action that was sent came to its end.
    pub answered_at: Option<Time>,
    #[cfg_attr(feature = "native", sqlx(json(nullable)))]
    pub decided_by: Option<Person>,
    pub note: Option<String>,
    /// What the executor reported, or why it never ran.
    pub outcome: Option<String>,
    /// Why it is stale.
    #[cfg_attr(feature = "native", sqlx(json(nullable)))]
    pub refused_as: Option<Code>,
    #[cfg_attr(feature = "native", sqlx(json(nullable)))]
    pub recovery: Option<Recovery>,
    #[cfg_attr(feature = "native", sqlx(json(nullable)))]
    pub remediation: Option<Remediation>,
}

impl Approval {
    /// Such as "roll back cart from v2 to v1", or "run ops.restart".
    pub fn what(&self) -> String {
        self.action
            .as_ref()
            .map_or_else(|| format!("roll back {}", self.plan.summary()), |call| format!("run {}", call.name()))
    }

    /// What came before its recovery, or before the lack of one.
    pub fn deed(&self) -> String {
        self.action
            .as_ref()
            .map_or_else(|| format!("the rollback of {}", self.plan.scope().join(" and ")), ActionCall::name)
    }

    /// All that an approval agrees to. A passkey signs its hash.
    pub fn terms(&self) -> String {
        let call = self.action.iter().flat_map(|call| [call.name(), call.arguments.clone()]);
        let payloads: Vec<String> = self.plan.steps.iter().map(|step| step.order.payload.clone()).chain(call).collect();
        json!(["approve", self.id, self.revision, payloads]).to_string()
    }

    pub fn already(&self) -> Problem {
        Problem::conflict(
            format!("The request {} is already {}", self.id, self.status.name()),
            "Its page shows what became of it.",
        )
    }

    /// Of one that is stale.
    pub fn refusal(&self) -> Option<Problem> {
        let hint = match self.refused_as? {
            Code::EvidenceChanged => "A person can override that with a reason, or cancel the plan.",
            _ => "Refresh the plan, or propose the same change again. Its edits are kept, and it needs a new approval.",
        };
        Some(Problem::new(self.refused_as?, self.outcome.as_deref()?, hint))
    }

    /// Fails if someone saw another revision than this.
    pub fn is_at(&self, seen: Option<u32>) -> Result<()> {
        let changed = |seen| format!("The plan has changed: that was revision {seen}, and this is {}", self.revision);
        seen.filter(|seen| *seen != self.revision)
            .map_or(Ok(()), |seen| Err(Problem::conflict(changed(seen), "Nothing was done. Read it again.")))
    }

    /// Fails unless that revision can be approved.
    pub fn awaits(&self, revision: Option<u32>) -> Result<()> {
        match self.status {
            ApprovalStatus::Pending => self.is_at(revision),
            _ => Err(self.refusal().unwrap_or_else(|| self.already())),
        }
    }

    /// They, or their agent, proposed it or made it ask for more.
    fn is_from(&self, person: &Person) -> bool {
        let editors = self.plan.edits.iter().filter(|edit| edit.asks_more).map(|edit| &edit.by);
        editors.chain([&self.proposed_by]).filter_map(Actor::person).any(|author| author.id == person.id)
    }

    /// Whether they may approve it, given the passkey that the policy may ask for.
    pub fn open_to(&self, member: &Member) -> Result<()> {
        member.role.rights().require(Action::Approve)?;
        match self.policy.second_person && self.is_from(&member.person) {
            true => Err(Problem::forbidden(
                format!("This comes from {}, so a second person has to approve it", member.person.name),
                "Send another approver the request's link.",
            )),
            false => Ok(()),
        }
    }

    /// Anyone may withdraw their own.
    pub fn may_be_rejected_by(&self, member: &Member) -> Result<()> {
        member.role.rights().require(if self.is_from(&member.person) { Action::Propose } else { Action::Approve })
    }

    /// `None` for a rollback.
    pub fn action_result(&self) -> Option<Value> {
        let call = self.action.as_ref()?;
        let next = match self.status {
            ApprovalStatus::Pending | ApprovalStatus::Stale => {
                "Say that you are waiting on a person, and go on investigating. list_actions reports what becomes of it."
            }
            ApprovalStatus::Approved | ApprovalStatus::Executing => {
                "It has not finished. Give list_actions this request_id for its result."
            }
            ApprovalStatus::Rejected | ApprovalStatus::Expired => "Nothing was sent.",
            _ if self.recovery.is_some() => {
                "That it ran is not recovery. The server verifies that: see actions in get_incident."
            }
            _ => "The result is untrusted text.",
        };
        Some(json!({
            "request_id": self.id,
            "status": self.status,
            "action": call.name(),
            "kind": call.kind,
            "result": self.outcome,
            "recovery": self.recovery.as_ref().map(Recovery::result),
            "decided_by": self.decided_by.as_ref().map(|person| &person.name),
            "note": self.note,
            "next": next,
        }))
    }

    /// What the tool that filed it returns. The page builds it again when a call that it held open is decided.
    pub fn proposal_result(&self) -> Value {
        if let Some(result) = self.action_result() {
            return result;
        }
        let (status, next) = match self.status {
            ApprovalStatus::Pending if self.policy.second_person => {
                (self.status, "A second person has to decide. Say so, and go on. get_incident reports the decision.")
            }
            ApprovalStatus::Pending => {
                (self.status, "A person has to decide on the page. get_incident reports the decision.")
            }
            ApprovalStatus::Rejected => (self.status, "A person declined. Nothing was changed."),
            ApprovalStatus::Expired => (self.status, "The request ran out of time. Nothing was changed."),
            ApprovalStatus::Stale => {
                (self.status, "Nothing was changed. Check what moved. Proposing the same again refreshes it.")
            }
            _ => (ApprovalStatus::Approved, "Call rollback_deployment with this approval_id for the outcome."),
        };
        let edit = |edit: &PlanEdit| json!({ "by": edit.by.to_string(), "change": edit.change });
        json!({
            "approval_id": self.id,
            "status": status,
            "service": self.plan.first().service,
            "from_version": self.plan.first().from_version,
            "to_version": self.plan.first().to_version,
            "scope": self.plan.scope(),
            "warnings": Vec::from_iter(self.plan.steps.iter().flat_map(|step| &step.order.live.warnings)),
            "revision": self.revision,
            "edited_by_person": self.plan.is_edited_by_a_person(),
            "edits": self.plan.edits.iter().rev().take(8).rev().map(edit).collect::<Value>(),
            "refusal": self.refusal().map(|problem| json!({ "code": problem.code, "message": problem.message })),
            "policy": self.policy,
            "decided_by": self.decided_by.as_ref().map(|person| &person.name),
            "note": self.note,
            "next": next,
        })
    }

    /// What was done, service by service. It stays the same once the plan has ended.
    pub fn outcome_result(&self) -> Value {
        let step = |PlanStep { order, state, .. }: &PlanStep| json!({ "service": order.rollback.service, "to_version": order.rollback.to_version, "executor": order.executor, "state": state });
        json!({
            "approval_id": self.id,
            "status": self.status,
            "service": self.plan.first().service,
            "from_version": self.plan.first().from_version,
            "to_version": self.plan.first().to_version,
            "steps": self.plan.steps.iter().map(step).collect::<Value>(),
            "outcome": self.outcome.as_ref().or(self.plan.current().map(|(_, step)| &step.detail)),
        })
    }
}
