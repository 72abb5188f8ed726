//! Applies transitions. Each reads its request under the write lock, so that none can undo another.

use sitrep_model::{
    Actor, Approval, ApprovalId, ApprovalMethod, ApprovalStatus, Change, Clock, Person, PlanStep,
    Policy, Problem, Result, StaleCause, Time,
};
use sitrep_sqlite::{Sql, Transaction, store_error};
use sqlx::SqliteConnection;

use super::rows::{self, exact_from, masked, newer_deployment};
use super::write::{Author, insert, log_status, update};
use crate::access::find_member;
use crate::environments::stored;
use crate::gate::state::{self, Finding, NewRequest, Position, Proof, Revision, StepReport};
use crate::priority::ApprovalPriority;
use crate::workspace_db::{WorkspaceDb, next_id};

const MAX_UNDECIDED: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Approve { revision: u32, proof: Proof },
    Reject,
}

/// A request that has not begun and no longer may.
struct Lapsed {
    before: Approval,
    after: Approval,
}

async fn find_lapsed(db: &mut SqliteConnection, clock: Clock) -> Result<Vec<Lapsed>> {
    let open =
        sqlx::query("SELECT * FROM approvals WHERE status IN ('pending', 'approved', 'stale')")
            .try_map(exact_from)
            .fetch_all(&mut *db)
            .await
            .map_err(store_error)?;
    let mut lapsed = Vec::new();
    if open.is_empty() {
        return Ok(lapsed);
    }
    let environments = stored(&mut *db).await?;
    for before in open {
        if let Some(after) = state::expire(&before, clock) {
            lapsed.push(Lapsed { before, after });
        } else if before.state.stale_cause() != Some(StaleCause::Deployment) {
            let mut deployments = Vec::new();
            for step in before.steps() {
                let newer = newer_deployment(&mut *db, &environments, &step.command).await?;
                deployments.extend(newer.map(|newer| newer.description));
            }
            if !deployments.is_empty() {
                let after = state::refuse(
                    before.clone(),
                    Finding::deployment(deployments.join(" ")),
                    clock,
                );
                lapsed.push(Lapsed { before, after });
            }
        }
    }
    Ok(lapsed)
}

/// A transaction on requests, which logs their changes once it has committed.
pub(super) struct Write {
    pub tx: Transaction,
    clock: Clock,
    changed: Vec<(Approval, Actor)>,
}

impl Write {
    /// Expires the requests that have run out of time, and makes stale those whose service was deployed again.
    pub async fn close_lapsed(&mut self) -> Result<()> {
        for Lapsed { before, after } in find_lapsed(&mut self.tx, self.clock).await? {
            self.save(&Author::of(&Actor::Sitrep), &before, &after)
                .await?;
        }
        Ok(())
    }

    pub async fn exact(&mut self, id: &ApprovalId) -> Result<Approval> {
        rows::find_exact(&mut *self.tx, id).await
    }

    pub async fn save(
        &mut self,
        author: &Author,
        before: &Approval,
        after: &Approval,
    ) -> Result<()> {
        if after == before {
            return Ok(());
        }
        update(&mut self.tx, self.clock, author, before, after).await?;
        if author.method.is_some()
            || after.revision != before.revision
            || after.status() != before.status()
        {
            self.changed.push((after.clone(), author.actor.clone()));
        }
        Ok(())
    }
}

/// Every request that its methods return is masked, except by [`ApprovalStore::exact`] and in a claim.
pub struct ApprovalStore {
    pub(super) db: WorkspaceDb,
    pub(super) priority: ApprovalPriority,
}

impl ApprovalStore {
    pub fn new(db: WorkspaceDb, priority: ApprovalPriority) -> ApprovalStore {
        ApprovalStore { db, priority }
    }

    pub(super) async fn write(&self, clock: Clock) -> Result<Write> {
        Ok(Write {
            tx: self.db.write().await?,
            clock,
            changed: Vec::new(),
        })
    }

    pub(super) async fn commit(&self, write: Write) -> Result<()> {
        self.db.commit(write.tx).await?;
        for (approval, actor) in &write.changed {
            log_status(approval, actor);
        }
        Ok(())
    }

    /// Applies one transition, in a transaction of its own.
    async fn apply(
        &self,
        clock: Clock,
        actor: &Actor,
        id: &ApprovalId,
        transition: impl FnOnce(Approval) -> Result<Approval>,
    ) -> Result<Approval> {
        let mut write = self.write(clock).await?;
        let before = write.exact(id).await?;
        let after = transition(before.clone())?;
        write.save(&Author::of(actor), &before, &after).await?;
        // Read back before the commit, so that a request which could not be read again is never stored.
        let stored = write.exact(id).await?;
        self.commit(write).await?;
        Ok(masked(stored))
    }

    /// Reads a request with its exact payloads, which can hold secrets.
    pub async fn exact(&self, id: &ApprovalId) -> Result<Approval> {
        rows::find_exact(self.db.reader(), id).await
    }

    /// Expires the requests that have run out of time, and makes stale those whose service was deployed again.
    pub async fn close_lapsed(&self, clock: Clock) -> Result<()> {
        let mut reader = self.db.reader().acquire().await.map_err(store_error)?;
        if find_lapsed(&mut reader, clock).await?.is_empty() {
            return Ok(());
        }
        drop(reader);
        let mut write = self.write(clock).await?;
        write.close_lapsed().await?;
        self.commit(write).await
    }

    /// Files a request. Returns `None` if the same change is open already, as when two ask for it at once.
    pub async fn file(&self, clock: Clock, request: NewRequest) -> Result<Option<Approval>> {
        let mut write = self.write(clock).await?;
        let tx = &mut write.tx;
        let environment = stored(&mut **tx)
            .await?
            .of(request.conditions.environment.as_deref());
        let (id_prefix, same) = match &request.change {
            Change::Rollback(plan) => (
                "apr",
                rows::open_rollback(&mut **tx, &environment, &plan.service, &plan.to_version)
                    .await?,
            ),
            Change::ToolCall(call) => ("act", rows::same_call(&mut **tx, call).await?),
        };
        if same.is_some_and(|same| same.status().is_open() || same.status().is_undecided()) {
            return Ok(None);
        }
        let approval = state::file(next_id(tx, id_prefix).await?.into(), request, clock);
        if approval.status().is_undecided()
            && rows::undecided(&mut **tx).await?.len() >= MAX_UNDECIDED
        {
            return Err(Problem::conflict(
                format!("{MAX_UNDECIDED} requests are already waiting for a person"),
                "Propose again once some are decided.",
            ));
        }
        insert(tx, clock, &approval).await?;
        // Read back before the commit, so that a request which could not be read again is never stored.
        let stored = write.exact(&approval.id).await?;
        self.commit(write).await?;
        log_status(&stored, &stored.proposed_by);
        Ok(Some(masked(stored)))
    }

    /// Stores the revision that follows `seen`. Returns `None` if the request has changed since it was read.
    pub async fn revise(
        &self,
        clock: Clock,
        by: &Actor,
        seen: &Approval,
        revision: Revision,
    ) -> Result<Option<Approval>> {
        let mut is_current = false;
        let transition = |request: Approval| {
            is_current = request.revision == seen.revision && request.state == seen.state;
            if is_current {
                state::revise(request, by, revision)
            } else {
                Ok(request)
            }
        };
        let revised = self.apply(clock, by, &seen.id, transition).await?;
        Ok(is_current.then_some(revised))
    }

    pub async fn override_evidence(
        &self,
        clock: Clock,
        person: &Person,
        id: &ApprovalId,
        seen: Option<u32>,
        reason: &str,
    ) -> Result<Approval> {
        let transition = |request| state::override_evidence(request, person, seen, reason);
        self.apply(clock, &Actor::Person(person.clone()), id, transition)
            .await
    }

    /// Refuses a request for what was found of it as `seen`. If it has moved on since, the finding is dropped.
    pub async fn refuse(
        &self,
        clock: Clock,
        seen: &Approval,
        finding: Finding,
    ) -> Result<Approval> {
        let transition = |request: Approval| {
            let is_current =
                request.revision == seen.revision && Position::of(&request) == Position::of(seen);
            Ok(if is_current {
                state::refuse(request, finding, clock)
            } else {
                request
            })
        };
        self.apply(clock, &Actor::Sitrep, &seen.id, transition)
            .await
    }

    /// Stores what became of a step, the deployment that it made, and the request's end if this is it.
    pub async fn end_step(
        &self,
        clock: Clock,
        actor: &Actor,
        id: &ApprovalId,
        position: Position,
        report: StepReport,
    ) -> Result<Approval> {
        let _priority = self.priority.acquire();
        let transition = |request| Ok(state::end_step(request, position, report, clock));
        self.apply(clock, actor, id, transition).await
    }

    /// Stores what was seen of a step after it ran. Nothing that `note` changes moves the request on.
    pub async fn note_on_step(
        &self,
        clock: Clock,
        id: &ApprovalId,
        index: usize,
        note: impl FnOnce(&mut PlanStep),
    ) -> Result<()> {
        let transition = |mut request: Approval| {
            if let Change::Rollback(plan) = &mut request.change
                && let Some(step) = plan.steps.get_mut(index)
            {
                note(step);
            }
            Ok(request)
        };
        self.apply(clock, &Actor::Sitrep, id, transition)
            .await
            .map(drop)
    }

    /// Adds what `policy` asks for to the request's own policy.
    pub async fn tighten(&self, clock: Clock, id: &ApprovalId, policy: Policy) -> Result<()> {
        let transition = |request: Approval| {
            Ok(Approval {
                policy: request.policy.and(policy),
                ..request
            })
        };
        self.apply(clock, &Actor::Sitrep, id, transition)
            .await
            .map(drop)
    }

    /// Stores a decision. The person's role, the revision and the policy are checked in the transaction that decides.
    pub async fn decide(
        &self,
        clock: Clock,
        person: &Person,
        id: &ApprovalId,
        choice: Choice,
        note: Option<String>,
    ) -> Result<Approval> {
        let _priority = self.priority.acquire();
        let mut write = self.write(clock).await?;
        write.close_lapsed().await?;
        let before = write.exact(id).await?;
        let member = find_member(&mut *write.tx, person.id).await?;
        let (after, method) = match choice {
            Choice::Reject => (
                state::reject(before.clone(), &member, note, clock)?,
                ApprovalMethod::Click,
            ),
            Choice::Approve { revision, proof } => (
                state::approve(before.clone(), &member, revision, note, clock)?,
                state::approval_method(&before, person, &proof)?,
            ),
        };
        let author = Author {
            actor: Actor::Person(person.clone()),
            method: Some(method),
        };
        write.save(&author, &before, &after).await?;
        self.commit(write).await?;
        Ok(masked(after))
    }

    /// Notes that an agent's call waits on the request, so that an approval leaves it time to ask for the outcome.
    pub async fn hold_call(&self, id: &ApprovalId, until: Time) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query("UPDATE approvals SET call_open_until = max(call_open_until, ?) WHERE id = ? AND status = ?")
            .bind(Sql(until))
            .bind(Sql(id))
            .bind(Sql(ApprovalStatus::Pending))
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        self.db.commit(tx).await
    }

    pub async fn release_call(&self, id: &ApprovalId) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query("UPDATE approvals SET call_open_until = 0 WHERE id = ?")
            .bind(Sql(id))
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        self.db.commit(tx).await
    }
}
