//! Approving, rejecting and stopping. An approval takes the right person, the right proof, and a request that holds.

use sitrep_model::format::count;
use sitrep_model::{
    Actor, Approval, ApprovalId, Clock, Incident, IncidentId, IncidentStatus, Member, Person, Plan,
    Problem, Result, WaitingRequests,
};

use super::execution::RunningClock;
use super::revisions::PlanChange;
use super::service::Gate;
use super::state::Proof;
use super::store::requests::Choice;
use crate::access::{PasskeyInput, PasskeyStep, return_if_prompt};
use crate::incidents::IncidentEdit;

impl Gate {
    /// Returns the request if this member's approval lacks nothing but their proof. `seen` is what their form held.
    pub async fn ensure_approvable(
        &self,
        clock: Clock,
        member: &Member,
        id: &ApprovalId,
        seen: &PlanChange,
    ) -> Result<Approval> {
        self.store.close_lapsed(clock).await?;
        let approval = self.deps.approvals.get(id).await?;
        approval.ensure_may_approve(member)?;
        approval.ensure_pending()?;
        approval.ensure_seen(seen.revision)?;
        if seen.alters(approval.plan().unwrap_or(&Plan::default())) {
            return Err(Problem::conflict(
                "The form has changes that are not in the plan yet",
                "Update the plan, read it, then approve.",
            ));
        }
        let Some(finding) = self
            .find_change(RunningClock::new(clock), &approval, 0)
            .await?
        else {
            return Ok(approval);
        };
        let refused = self.store.refuse(clock, &approval, finding).await?;
        refused.ensure_revision(Some(approval.revision))?;
        Err(refused
            .refusal()
            .unwrap_or_else(|| refused.status_conflict()))
    }

    /// Approves from a page. It prompts for a passkey only if that is all that is missing.
    pub async fn approve(
        &self,
        clock: Clock,
        member: &Member,
        id: &ApprovalId,
        seen: &PlanChange,
        note: Option<String>,
        passkey: &PasskeyInput,
    ) -> Result<PasskeyStep<Approval>> {
        let approval = self.ensure_approvable(clock, member, id, seen).await?;
        let proof = if approval.policy.passkey {
            let exact = self.store.exact(id).await?;
            exact.ensure_revision(Some(approval.revision))?;
            let signed = self
                .deps
                .access
                .sign(clock.wall_time, &member.person, &exact.terms(), passkey)
                .await?;
            Proof::Passkey(return_if_prompt!(signed))
        } else {
            Proof::Click
        };
        let choice = Choice::Approve {
            revision: approval.revision,
            proof,
        };
        self.store
            .decide(clock, &member.person, id, choice, note)
            .await
            .map(PasskeyStep::Done)
    }

    /// Approves from the server's terminal, which stands in for a passkey.
    pub async fn approve_on_terminal(
        &self,
        clock: Clock,
        member: &Member,
        id: &ApprovalId,
        revision: u32,
    ) -> Result<Approval> {
        let seen = PlanChange {
            revision: Some(revision),
            ..PlanChange::default()
        };
        self.ensure_approvable(clock, member, id, &seen).await?;
        let choice = Choice::Approve {
            revision,
            proof: Proof::Terminal,
        };
        self.store
            .decide(clock, &member.person, id, choice, None)
            .await
    }

    /// Rejects a request of which nothing was sent, or stops one that runs before its next step.
    pub async fn reject(
        &self,
        clock: Clock,
        person: &Person,
        id: &ApprovalId,
        note: Option<String>,
    ) -> Result<Approval> {
        self.store
            .decide(clock, person, id, Choice::Reject, note)
            .await
    }

    /// Resolves an incident, and deals with its requests that have something left to send. `seen` is the status that the person saw.
    pub async fn resolve_incident(
        &self,
        clock: Clock,
        member: &Member,
        id: &IncidentId,
        seen: Option<&str>,
        choice: WaitingRequests,
    ) -> Result<Incident> {
        self.store.close_lapsed(clock).await?;
        let mut waiting = self.deps.approvals.waiting_in(id).await?;
        match choice {
            WaitingRequests::Keep => waiting.clear(),
            WaitingRequests::Ask if !waiting.is_empty() => {
                return Err(Problem::conflict(
                    format!(
                        "This incident has {} waiting",
                        count(waiting.len(), "request")
                    ),
                    "Press Resolve, and choose to reject or to keep what waits.",
                ));
            }
            WaitingRequests::Ask | WaitingRequests::Reject => {}
        }
        for request in &waiting {
            request.ensure_may_reject(member)?;
        }
        // The requests go first: if one was sent meanwhile, the person hears of it and the incident stays open.
        for request in &waiting {
            let note = Some("The incident was resolved.".to_owned());
            self.reject(clock, &member.person, &request.id, note)
                .await?;
        }
        let actor = Actor::Person(member.person.clone());
        let edit = IncidentEdit::Status(IncidentStatus::Resolved);
        self.deps
            .incidents
            .edit(clock, &actor, id, edit, seen)
            .await
    }

    /// Notes that no agent's call waits on the request any more, so that an approval runs at once.
    pub async fn release_call(&self, id: &ApprovalId) -> Result<()> {
        self.store.release_call(id).await
    }
}
