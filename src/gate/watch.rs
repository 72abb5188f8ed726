//! Keeps watching after a rollback, for the return of the version that it removed.

use sitrep_model::{Clock, DAY, PlanStep, Result, StepState, Time};

use super::service::Gate;

const DAYS_WATCHED: i64 = 14;

impl Gate {
    /// Returns when the version that a step removed came back, if it runs now.
    async fn returned_at(&self, now: Time, step: &PlanStep) -> Result<Option<Time>> {
        let rollback = &step.command.rollback;
        // Two revisions of one version cannot be told apart by name.
        if rollback.to_version.split('@').next() == Some(rollback.from_version.as_str()) {
            return Ok(None);
        }
        let targets = &self.deps.targets;
        let service = targets.service_of(rollback).await?;
        let history = self.deps.recoveries.changes.history(&service).await?;
        // The rollback was itself recorded as a deployment, so this one came after it.
        if let Some(live) = history.first()
            && live.release.version == rollback.from_version
        {
            return Ok(Some(live.release.time));
        }
        // The last inspection may be from before the rollback, so it only prompts a new one.
        let may_be_back = targets
            .last_inspected(&service)
            .is_some_and(|state| state.is_ok_and(|state| state.version == rollback.from_version));
        if !may_be_back {
            return Ok(None);
        }
        let live = targets.current_state(&service).await;
        let is_back = live.is_ok_and(|live| live.version == rollback.from_version);
        Ok(is_back.then_some(now))
    }

    async fn look_for_returns(&self, clock: Clock) -> Result<()> {
        let since = clock.wall_time - DAYS_WATCHED * DAY;
        for approval in self.deps.approvals.rolled_back_since(since).await? {
            for (index, step) in approval.steps().iter().enumerate() {
                if step.state != StepState::Done || step.returned_at.is_some() {
                    continue;
                }
                if let Some(time) = self.returned_at(clock.data_time, step).await? {
                    let note = |step: &mut PlanStep| step.returned_at = Some(time);
                    self.store
                        .note_on_step(clock, &approval.id, index, note)
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Records which paused syncs run again, and which versions have come back. Neither waits for the other.
    pub async fn watch_rollbacks(&self, clock: Clock) -> Result<()> {
        let (returns, syncs) = tokio::join!(
            self.look_for_returns(clock),
            self.follow_paused_syncs(clock)
        );
        returns.and(syncs)
    }
}
