//! Keeps watching after a rollback, for the return of the version that it removed.

use sitrep_model::{
    Approval, Clock, DAY, DeploymentState, PlanStep, RecoveryState, Result, Service, StepState,
    Time,
};

use super::service::Gate;
use crate::telemetry::tolerate_source_error;

const DAYS_WATCHED: i64 = 14;

impl Gate {
    /// Checks whether the deploy system, or else Sitrep's record, has the version that a step removed as the live one.
    async fn is_deployed_again(&self, service: &Service, removed: &str) -> Result<bool> {
        let targets = &self.deps.targets;
        let runs_it = |state: Result<DeploymentState>| state.is_ok_and(|it| it.version == removed);
        match targets.last_inspected(service) {
            // The last inspection may be from before the rollback, so it only prompts a new one.
            Some(last) => Ok(runs_it(last) && runs_it(targets.current_state(service).await)),
            None if targets.keeps_history(service) => Ok(false),
            // The rollback was itself recorded as a deployment, so a newer one came after it.
            None => {
                let history = self.deps.recoveries.changes.history(service).await?;
                Ok(history
                    .first()
                    .is_some_and(|live| live.release.version == removed))
            }
        }
    }

    /// Returns when the version last reported, even if only beside the target.
    async fn last_seen(&self, service: &Service, version: &str) -> Result<Option<Time>> {
        let versions = self.deps.telemetry.sources().versions(&service.ids).await;
        let versions = tolerate_source_error(versions)?.unwrap_or_default();
        let seen = versions.iter().find(|seen| seen.version == version);
        Ok(seen.map(|seen| seen.last_seen))
    }

    /// Returns a time at which the version that a step removed ran again, if it has.
    async fn returned_at(
        &self,
        now: Time,
        approval: &Approval,
        step: &PlanStep,
    ) -> Result<Option<Time>> {
        let rollback = &step.command.rollback;
        let recovery = approval.recovery();
        let state = recovery.map(|recovery| recovery.state);
        // Two revisions of one version have one name. A version whose removal cured nothing is not the bad one.
        if rollback.keeps_version() || state == Some(RecoveryState::NotRecovered) {
            return Ok(None);
        }
        let service = self.deps.targets.service_of(rollback).await?;
        let removed = &rollback.from_version;
        // Until recovery is verified, the old instances may still be draining.
        if let Some(recovery) = recovery.filter(|it| it.state == RecoveryState::Recovered)
            && let Some(seen) = self.last_seen(&service, removed).await?
            && seen > recovery.checked_at
        {
            return Ok(Some(seen.min(now)));
        }
        let is_back = self.is_deployed_again(&service, removed).await?;
        Ok(is_back.then_some(now))
    }

    async fn look_for_returns(&self, clock: Clock) -> Result<()> {
        let since = clock.wall_time - DAYS_WATCHED * DAY;
        for approval in self.deps.approvals.rolled_back_since(since).await? {
            for (index, step) in approval.steps().iter().enumerate() {
                if step.state != StepState::Done || step.returned_at.is_some() {
                    continue;
                }
                if let Some(time) = self.returned_at(clock.data_time, &approval, step).await? {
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
