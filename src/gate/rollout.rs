//! Finds out what became of a step that was sent. Nothing here changes production.

use sitrep_executors::{Executor, ExecutorError, Progress, SyncControl, SyncStatus};
use sitrep_model::{
    Actor, Approval, ApprovalId, Clock, PauseState, Person, PlanStep, Problem, Result, StepState,
    TimeDelta, format,
};

use super::channel::{NEVER_SENT_AGAIN, executor_gone};
use super::service::Gate;
use super::state::{Position, StepReport};

const CUT_OFF: &str = "Sitrep was cut off while sending it.";

async fn ask_progress(
    executor: &dyn Executor,
    step: &PlanStep,
) -> Result<Option<Progress>, ExecutorError> {
    let progress = executor.progress(&step.command).await;
    let service = &step.command.rollback.service;
    tracing::debug!(target: "outbound", executor = executor.name(), service, ok = progress.is_ok(), "asked for a rollout's progress");
    progress
}

/// Finds out whether a pause that got no answer has arrived. If it has, the rollback goes on.
pub(super) async fn look_up_pause(sync: &dyn SyncControl, cause: &str) -> StepReport {
    if let Ok(SyncStatus::Paused { .. }) = sync.status().await {
        return StepReport::sync_stopped(PauseState::Paused);
    }
    let detail = format!(
        "{cause} The pause of sync has not been seen to arrive, and will not be sent again. \
         The rollback itself was not sent."
    );
    StepReport {
        pause: Some(PauseState::Unknown),
        ..StepReport::new(StepState::Unknown, detail)
    }
}

impl Gate {
    /// Reports on a step that is rolling out, or that was cut off by a crash or a full disk while it was being sent.
    pub(super) async fn follow_step(
        &self,
        clock: Clock,
        approval: &Approval,
        position: Position,
    ) -> Result<StepReport> {
        let Some(step) = approval.steps().get(position.step) else {
            // A tool call cannot be looked up.
            return Ok(StepReport::new(
                StepState::Unknown,
                format!("{CUT_OFF} {NEVER_SENT_AGAIN}"),
            ));
        };
        match self.deps.targets.executor_of(&step.command).await? {
            None => Ok(StepReport::new(StepState::Unknown, executor_gone(step))),
            Some(executor) if step.state == StepState::Pausing => Ok(match executor.sync() {
                Some(sync) => look_up_pause(sync, CUT_OFF).await,
                None => StepReport::new(StepState::Unknown, executor_gone(step)),
            }),
            Some(executor) if step.state == StepState::Sending => {
                self.look_up(executor, step, CUT_OFF).await
            }
            Some(executor) => self.poll_rollout(clock, executor, step).await,
        }
    }

    pub(super) async fn rollout_timeout(&self, step: &PlanStep) -> Result<TimeDelta> {
        let targets = &self.deps.targets;
        let service = targets.service_of(&step.command.rollback).await?;
        Ok(targets
            .managed(&service)
            .map_or(TimeDelta::ZERO, |managed| managed.rollout_timeout))
    }

    /// Works out a rollout's progress from what pipelines and telemetry have reported, for an executor that cannot say.
    async fn reported_progress(&self, step: &PlanStep) -> Result<Option<Progress>> {
        let target = &step.command.rollback.to_version;
        Ok(
            match self.deps.approvals.newer_deployment(&step.command).await? {
                Some(newer) if newer.version == *target => {
                    Some(Progress::Done(format!("{target} is reported live.")))
                }
                Some(newer) => Some(Progress::Elsewhere(newer.description)),
                None => None,
            },
        )
    }

    /// Finds out whether a command that got no answer has arrived.
    pub(super) async fn look_up(
        &self,
        executor: &dyn Executor,
        step: &PlanStep,
        cause: &str,
    ) -> Result<StepReport> {
        let progress = match ask_progress(executor, step).await {
            Ok(None) => self.reported_progress(step).await?,
            Ok(progress) => progress,
            Err(_) => None,
        };
        let arrived = |state, detail: String| {
            StepReport::new(state, format!("{cause} It had arrived. {detail}"))
        };
        // A command that has not arrived yet still may.
        let unknown = |seen: &str| {
            StepReport::new(
                StepState::Unknown,
                format!("{cause} {seen}Check the service by hand: it will not be sent again."),
            )
        };
        Ok(match progress {
            Some(Progress::Done(detail)) => arrived(StepState::Done, detail),
            Some(Progress::RollingOut(detail)) => arrived(StepState::RollingOut, detail),
            Some(Progress::Stuck(detail)) => arrived(StepState::Stuck, detail),
            Some(Progress::Elsewhere(detail)) => unknown(&format!("{detail} ")),
            None => unknown(""),
        })
    }

    async fn poll_rollout(
        &self,
        clock: Clock,
        executor: &dyn Executor,
        step: &PlanStep,
    ) -> Result<StepReport> {
        let (progress, has_answered) = match ask_progress(executor, step).await {
            Ok(None) => (self.reported_progress(step).await?, false),
            Ok(progress) => (progress, true),
            Err(cause) => (Some(Progress::RollingOut(cause.to_string())), false),
        };
        let timeout = self.rollout_timeout(step).await?;
        let is_overdue = clock.wall_time - step.sent_at.unwrap_or_default() > timeout;
        let waited = format::duration(timeout);
        Ok(match progress {
            Some(Progress::Done(detail)) => StepReport::new(StepState::Done, detail),
            Some(Progress::Stuck(detail)) => StepReport::new(StepState::Stuck, detail),
            Some(Progress::Elsewhere(detail)) => StepReport::new(
                StepState::Overtaken,
                format!("It was replaced before it finished. {detail}"),
            ),
            _ if is_overdue && !has_answered => StepReport::new(
                StepState::Unknown,
                format!("Nothing has said how it ended, in {waited}. Check the service by hand."),
            ),
            Some(Progress::RollingOut(detail)) if is_overdue => StepReport::new(
                StepState::Stuck,
                format!("It has not finished in {waited}. {detail}"),
            ),
            Some(Progress::RollingOut(detail)) => StepReport::new(step.state, detail),
            None => StepReport {
                needs_manual_confirmation: true,
                ..StepReport::new(step.state, &step.detail)
            },
        })
    }

    /// Records how a rollout that Sitrep cannot see ended, as a person says. The data still decides whether it helped.
    pub async fn confirm_rollout(
        &self,
        clock: Clock,
        person: &Person,
        id: &ApprovalId,
        service: &str,
        is_done: bool,
    ) -> Result<Approval> {
        let approval = self.deps.approvals.get(id).await?;
        let waits_for_a_person = |position: &Position| {
            approval.steps().get(position.step).is_some_and(|step| {
                step.state.is_under_way()
                    && step.needs_manual_confirmation
                    && step.command.rollback.service == service
            })
        };
        let position = Position::of(&approval)
            .filter(waits_for_a_person)
            .ok_or_else(|| {
                Problem::conflict(
                    format!("Nothing waits for word of {service}"),
                    "The request's page shows how it stands.",
                )
            })?;
        let name = &person.name;
        let report = if is_done {
            StepReport::new(
                StepState::Done,
                format!("{name} says that it has finished."),
            )
        } else {
            StepReport::new(
                StepState::Refused,
                format!("{name} says that it failed, or was not run."),
            )
        };
        self.store
            .end_step(clock, &Actor::Person(person.clone()), id, position, report)
            .await
    }
}
