//! Claims a step for sending. The intent is stored before the outside call.

use sitrep_model::format::count;
use sitrep_model::{
    ActionCall, Actor, Approval, ApprovalId, ApprovalStatus, Change, Clock, ErrorCode, PlanStep,
    Problem, Result,
};

use super::requests::{ApprovalStore, Write};
use super::rows::{calls_sent_today, newer_deployment, with_status};
use super::write::Author;
use crate::environments::{Environments, stored};
use crate::gate::revalidation::Revalidated;
use crate::gate::state::{self, Finding, Position, StepReport};

/// The right to send one step, once. Only [`ApprovalStore::claim`] makes one.
pub struct Claim {
    request: Approval,
    position: Position,
}

impl Claim {
    /// Returns the request with its exact payloads, as it was stored with the intent.
    pub fn request(&self) -> &Approval {
        &self.request
    }

    pub fn position(&self) -> Position {
        self.position
    }
}

pub fn budget_spent(server: &str, budget: u32) -> Problem {
    let message = format!(
        "The daily budget of {server}, {}, is spent",
        count(budget as usize, "call")
    );
    Problem::new(
        ErrorCode::BudgetSpent,
        message,
        "It starts again at 00:00 UTC.",
    )
}

/// Checks whether any of the others changes one of the request's services, in the same environment.
pub fn shares_a_service(
    environments: &Environments,
    others: &[Approval],
    approval: &Approval,
) -> bool {
    let Some(plan) = approval.plan() else {
        return false;
    };
    others
        .iter()
        .filter(|other| environments.is_same(other.environment(), approval.environment()))
        .flat_map(Approval::steps)
        .any(|step| plan.step(&step.command.rollback.service).is_some())
}

/// Returns what becomes of the request, if the store itself shows that its next step must not be sent.
async fn held_back(
    write: &mut Write,
    clock: Clock,
    request: &Approval,
    position: Position,
    daily_budget: u32,
) -> Result<Option<Approval>> {
    let db = &mut *write.tx;
    let environments = stored(&mut *db).await?;
    match &request.change {
        Change::ToolCall(ActionCall {
            resumes: Some(resume),
            ..
        }) => {
            let running = with_status(db, ApprovalStatus::Executing).await?;
            let needs_pause = |step: &PlanStep| {
                step.pause
                    .as_ref()
                    .is_some_and(|pause| pause.resource == resume.resource)
            };
            if !running.iter().flat_map(Approval::steps).any(needs_pause) {
                return Ok(None);
            }
            let report = StepReport::not_sent("A rollback is running that sync would undo");
            Ok(Some(state::end_step(
                request.clone(),
                position,
                report,
                clock,
            )))
        }
        Change::ToolCall(call) => {
            if calls_sent_today(db, clock.wall_time, &call.server).await? < daily_budget {
                return Ok(None);
            }
            let report =
                StepReport::not_sent(&budget_spent(&call.server, daily_budget).to_string());
            Ok(Some(state::end_step(
                request.clone(),
                position,
                report,
                clock,
            )))
        }
        Change::Rollback(_) if request.status() == ApprovalStatus::Approved => {
            let running = with_status(db, ApprovalStatus::Executing).await?;
            Ok(shares_a_service(&environments, &running, request).then(|| request.clone()))
        }
        Change::Rollback(plan) => {
            let newer =
                newer_deployment(db, &environments, &plan.steps[position.step].command).await?;
            Ok(newer.map(|newer| {
                state::refuse(
                    request.clone(),
                    Finding::deployment(newer.description),
                    clock,
                )
            }))
        }
    }
}

impl ApprovalStore {
    /// Claims the step that was revalidated. Returns `None` if the request has moved on, has lapsed, shares a service
    /// with one that runs, or is a call beyond its server's `daily_budget`.
    pub async fn claim(
        &self,
        clock: Clock,
        id: &ApprovalId,
        revalidated: Revalidated,
        daily_budget: u32,
    ) -> Result<Option<Claim>> {
        let _priority = self.priority.acquire();
        let sitrep = Author::of(&Actor::Sitrep);
        let mut write = self.write(clock).await?;
        write.close_lapsed().await?;
        let before = write.exact(id).await?;
        let mut claim = None;
        if let Some(position) = Position::of(&before)
            && let Some(begun) = state::begin_step(before.clone(), revalidated, clock)
        {
            if let Some(held) =
                held_back(&mut write, clock, &before, position, daily_budget).await?
            {
                write.save(&sitrep, &before, &held).await?;
            } else {
                write.save(&sitrep, &before, &begun).await?;
                claim = Position::of(&begun).map(|position| Claim {
                    request: begun,
                    position,
                });
            }
        }
        self.commit(write).await?;
        Ok(claim)
    }
}
