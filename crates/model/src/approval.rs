//! A request to change production.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    ActionCall, Actor, ApprovalId, ApprovalState, ApprovalStatus, Conditions, ErrorCode,
    EvidenceId, ForecastVerdict, IncidentId, Member, Permission, Person, Plan, PlanEdit, PlanStep,
    Policy, Problem, Recovery, RecoveryState, Result, StaleCause, StepState, StopCause, Time,
    in_environment,
};

/// What a request would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Rollback(Plan),
    /// A call to a tool on an upstream MCP server.
    ToolCall(ActionCall),
}

/// A request to change production, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub incident_id: Option<IncidentId>,
    pub revision: u32,
    pub change: Change,
    pub conditions: Conditions,
    /// What each revision changed, oldest first.
    pub edits: Vec<PlanEdit>,
    pub reason: String,
    pub evidence_ids: Vec<EvidenceId>,
    pub proposed_by: Actor,
    pub policy: Policy,
    pub state: ApprovalState,
    /// What the person who approved or rejected it wrote.
    pub note: Option<String>,
    /// Wall time.
    pub expires_at: Time,
    /// The wall time until which an agent's call waits for the decision.
    pub call_open_until: Time,
}

impl Approval {
    pub fn status(&self) -> ApprovalStatus {
        self.state.status()
    }

    /// Returns the plan of a rollback.
    pub fn plan(&self) -> Option<&Plan> {
        match &self.change {
            Change::Rollback(plan) => Some(plan),
            Change::ToolCall(_) => None,
        }
    }

    /// Returns the call of a request to run an upstream tool.
    pub fn action(&self) -> Option<&ActionCall> {
        match &self.change {
            Change::Rollback(_) => None,
            Change::ToolCall(call) => Some(call),
        }
    }

    /// Returns the steps of a rollback. A tool call has none.
    pub fn steps(&self) -> &[PlanStep] {
        self.plan().map_or(&[], |plan| &plan.steps)
    }

    pub fn environment(&self) -> Option<&str> {
        self.conditions.environment.as_deref()
    }

    pub fn recovery(&self) -> Option<&Recovery> {
        self.state.recovery()
    }

    pub fn decided_by(&self) -> Option<&Person> {
        self.state.decision().map(|decision| &decision.by)
    }

    /// Lists the steps whose sync is paused. A plan of which nothing was sent has none.
    pub fn paused_steps(&self) -> Vec<&PlanStep> {
        if self.state.sent_at().is_none() {
            return Vec::new();
        }
        let steps = self.steps().iter();
        steps.filter(|step| step.paused_sync().is_some()).collect()
    }

    /// Names each resource whose sync is paused, with a service whose executor can resume it.
    pub fn paused_syncs(&self) -> BTreeMap<String, String> {
        let mut paused = BTreeMap::new();
        for step in self.paused_steps() {
            let resource = step.paused_sync().unwrap_or_default().to_owned();
            paused.insert(resource, step.command.rollback.service.clone());
        }
        paused
    }

    /// Says in a sentence each which of the versions that it rolled back have run again.
    pub fn returns(&self) -> Vec<String> {
        let steps = self.steps().iter();
        steps.filter_map(PlanStep::return_text).collect()
    }

    /// Says whether the forecast was met, once there is a verdict on recovery that can tell.
    pub fn is_forecast_met(&self) -> Option<bool> {
        let has_helped = match self.recovery()?.state {
            RecoveryState::Recovered => true,
            RecoveryState::NotRecovered => false,
            RecoveryState::Verifying | RecoveryState::Unverified => return None,
        };
        match self.plan()?.forecast()?.verdict {
            ForecastVerdict::LikelyToHelp => Some(has_helped),
            ForecastVerdict::UnlikelyToHelp => Some(!has_helped),
            ForecastVerdict::Unknown => None,
        }
    }

    /// Checks whether a person changed the target or the scope.
    pub fn is_edited_by_a_person(&self) -> bool {
        self.edits
            .iter()
            .any(|edit| edit.changes_plan && matches!(edit.by, Actor::Person(_)))
    }

    /// Checks whether a rollback has recovered and nobody has chosen a remedy yet. No agent need have proposed one.
    pub fn awaits_remedy(&self) -> bool {
        let has_recovered = self
            .recovery()
            .is_some_and(|recovery| recovery.state == RecoveryState::Recovered);
        let is_chosen = self
            .state
            .remediation()
            .is_some_and(|remediation| remediation.draft.is_some());
        self.plan().is_some()
            && self.status() == ApprovalStatus::Executed
            && has_recovered
            && !is_chosen
    }

    /// Checks whether the request is approved, and has something left that has not been sent.
    pub fn can_be_stopped(&self) -> bool {
        match self.state {
            ApprovalState::Approved { .. } => true,
            ApprovalState::Executing { .. } => {
                self.steps().iter().any(|step| step.state.is_unsent())
            }
            _ => false,
        }
    }

    /// Checks whether a person stopped the plan after its first step was sent. That step may still be under way.
    pub fn was_stopped_by_a_person(&self) -> bool {
        match self.state {
            ApprovalState::Executing { .. } => self.has_step(StepState::Skipped),
            ApprovalState::Stopped { cause, .. } => cause == StopCause::Person,
            _ => false,
        }
    }

    fn has_step(&self, state: StepState) -> bool {
        self.plan().is_some_and(|plan| plan.has_step(state))
    }

    /// Describes the change with a verb, such as "roll back cart from v2 to v1" or "run ops.restart".
    pub fn verb_phrase(&self) -> String {
        match &self.change {
            Change::Rollback(plan) => format!("roll back {}", plan.summary()),
            Change::ToolCall(call) => call.verb_phrase(),
        }
    }

    /// Describes the change with a noun, such as "the rollback of cart" or "ops.restart".
    pub fn noun_phrase(&self) -> String {
        match &self.change {
            Change::Rollback(plan) => format!(
                "the rollback of {}{}",
                plan.scope().join(" and "),
                in_environment(self.environment())
            ),
            Change::ToolCall(call) => call.name(),
        }
    }

    /// Returns all that an approval agrees to. A passkey signs the hash of this text.
    pub fn terms(&self) -> String {
        let payloads: Vec<String> = match &self.change {
            Change::Rollback(plan) => plan.steps.iter().flat_map(PlanStep::payloads).collect(),
            Change::ToolCall(call) => vec![call.name(), call.arguments.clone()],
        };
        json!(["approve", self.id, self.revision, payloads]).to_string()
    }

    /// Returns the error for an operation that the request's status does not allow.
    pub fn status_conflict(&self) -> Problem {
        Problem::conflict(
            format!(
                "The request {} is already {}",
                self.id,
                self.status().name()
            ),
            "Its page shows what became of it.",
        )
    }

    /// Returns the reason why the request is stale, if it is.
    pub fn refusal(&self) -> Option<Problem> {
        let ApprovalState::Stale { cause, detail, .. } = &self.state else {
            return None;
        };
        Some(match cause {
            StaleCause::Deployment => Problem::new(
                ErrorCode::PlanStale,
                detail,
                "Refresh the plan, or propose the same change again. Its edits are kept, and it needs a new approval.",
            ),
            StaleCause::Evidence => Problem::new(
                ErrorCode::EvidenceChanged,
                detail,
                "A person can override that with a reason, or cancel the plan.",
            ),
        })
    }

    /// Fails if the caller saw another revision than the current one.
    pub fn ensure_revision(&self, seen: Option<u32>) -> Result<()> {
        match seen {
            Some(seen) if seen != self.revision => Err(Problem::conflict(
                format!(
                    "The plan has changed: that was revision {seen}, and this is {}",
                    self.revision
                ),
                "Nothing was done. Read it again.",
            )),
            _ => Ok(()),
        }
    }

    /// Fails unless the caller saw the current revision. They have to name it once there is more than one.
    pub fn ensure_seen(&self, seen: Option<u32>) -> Result<()> {
        if seen.is_none() && self.revision > 1 {
            return Err(Problem::conflict(
                format!("The request {} has {} revisions", self.id, self.revision),
                "Nothing was done. Read it, and send the revision that you read.",
            ));
        }
        self.ensure_revision(seen)
    }

    /// Fails unless the request waits for approval.
    pub fn ensure_pending(&self) -> Result<()> {
        match self.state {
            ApprovalState::Pending => Ok(()),
            _ => Err(self.refusal().unwrap_or_else(|| self.status_conflict())),
        }
    }

    /// Checks whether the person or their agent proposed the request, or edited it to ask for more.
    fn is_from(&self, person: &Person) -> bool {
        let editors = self
            .edits
            .iter()
            .filter(|edit| edit.asks_more)
            .map(|edit| &edit.by);
        editors
            .chain([&self.proposed_by])
            .filter_map(Actor::person)
            .any(|author| author.id == person.id)
    }

    /// Fails unless the member may approve the request. The policy may also ask them for a passkey.
    pub fn ensure_may_approve(&self, member: &Member) -> Result<()> {
        member.role.rights().require(Permission::Approve)?;
        if self.policy.second_person && self.is_from(&member.person) {
            return Err(Problem::forbidden(
                format!(
                    "This comes from {}, so a second person has to approve it",
                    member.person.name
                ),
                "Send another approver the request's link.",
            ));
        }
        Ok(())
    }

    /// Fails unless the member may reject the request. Anyone who may propose can withdraw their own.
    pub fn ensure_may_reject(&self, member: &Member) -> Result<()> {
        let needed = if self.is_from(&member.person) {
            Permission::Propose
        } else {
            Permission::Approve
        };
        member.role.rights().require(needed)
    }
}
