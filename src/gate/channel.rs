//! The way to an outside system, and the only code that sends a change along it.

use std::time::Instant;

use sitrep_executors::{
    CallOutcome, Connection, Executor, SendOutcome, SyncControl, SyncStatus, digest,
};
use sitrep_model::{
    ActionCall, Approval, ApprovalId, Change, Clock, PauseState, PlanStep, Problem, Result,
    StepState, SyncPause, ToolAccess,
};

use super::rollout::look_up_pause;
use super::service::Gate;
use super::state::{Position, StepReport};
use super::store::claims::Claim;
use super::upstreams::fingerprint;

pub(super) const NEVER_SENT_AGAIN: &str =
    "Check by hand whether it ran: it will not be sent again.";

pub(super) enum Channel<'a> {
    Executor(&'a dyn Executor),
    Sync(&'a dyn SyncControl),
    Upstream {
        connection: Box<Connection<'a>>,
        daily_budget: u32,
    },
}

impl Channel<'_> {
    /// Returns how many calls the channel takes in a day. A deploy system has no limit.
    pub fn daily_budget(&self) -> u32 {
        match self {
            Channel::Executor(_) | Channel::Sync(_) => u32::MAX,
            Channel::Upstream { daily_budget, .. } => *daily_budget,
        }
    }

    pub async fn close(self) {
        if let Channel::Upstream { connection, .. } = self {
            connection.close().await;
        }
    }
}

pub(super) fn executor_gone(step: &PlanStep) -> String {
    format!(
        "The executor {} is no longer configured as it was for this plan.",
        step.command.executor
    )
}

async fn send_call(
    connection: &Connection<'_>,
    id: &ApprovalId,
    call: &ActionCall,
) -> Result<StepReport> {
    let arguments = serde_json::from_str(&call.arguments).map_err(Problem::internal)?;
    let started = Instant::now();
    let (outcome, report) = match connection.call(&call.tool, arguments).await {
        CallOutcome::Done(text) => ("done", StepReport::new(StepState::Done, text)),
        CallOutcome::Failed(text) => ("failed", StepReport::new(StepState::Refused, text)),
        CallOutcome::Unanswered(why) => {
            let detail = format!("{} did not answer: {why}. {NEVER_SENT_AGAIN}", call.server);
            ("unanswered", StepReport::new(StepState::Unknown, detail))
        }
    };
    let elapsed_ms = started.elapsed().as_millis();
    tracing::info!(target: "outbound", request = %id, action = call.name(), outcome, elapsed_ms, "called an upstream tool");
    Ok(report)
}

async fn send_pause(
    sync: &dyn SyncControl,
    id: &ApprovalId,
    step: &PlanStep,
) -> Result<StepReport> {
    let Some(SyncPause {
        resource,
        payload: Some(payload),
        ..
    }) = &step.pause
    else {
        return Err(Problem::internal(
            "a step with no pause was claimed for one",
        ));
    };
    // An earlier step may have paused the same resource.
    match sync.status().await {
        Ok(SyncStatus::Running { .. }) => {}
        Ok(SyncStatus::Paused { .. }) => {
            return Ok(StepReport::sync_stopped(PauseState::FoundPaused));
        }
        Ok(SyncStatus::Off) => return Ok(StepReport::sync_stopped(PauseState::NotNeeded)),
        Err(cause) => return Ok(StepReport::not_sent(&cause.to_string())),
    }
    let report = match sync.send(payload).await {
        SendOutcome::Done(_) | SendOutcome::Begun(_) => {
            StepReport::sync_stopped(PauseState::Paused)
        }
        SendOutcome::Overtaken(detail) => StepReport::new(StepState::Overtaken, detail),
        SendOutcome::Refused(detail) => StepReport::new(
            StepState::Refused,
            format!("Sync could not be paused. {detail}"),
        ),
        SendOutcome::Unanswered(cause) => look_up_pause(sync, &cause).await,
        SendOutcome::ByHand => return Err(Problem::internal("sync is never paused by hand")),
    };
    let is_paused = report.pause == Some(PauseState::Paused);
    tracing::info!(target: "outbound", request = %id, resource, is_paused, "sent a pause of sync");
    Ok(report)
}

async fn send_resume(sync: &dyn SyncControl, id: &ApprovalId, call: &ActionCall) -> StepReport {
    let report = match sync.send(&call.arguments).await {
        SendOutcome::Done(detail) | SendOutcome::Begun(detail) => {
            StepReport::new(StepState::Done, detail)
        }
        SendOutcome::Overtaken(detail) | SendOutcome::Refused(detail) => {
            StepReport::new(StepState::Refused, format!("{detail} Nothing was written."))
        }
        SendOutcome::Unanswered(cause) => {
            StepReport::new(StepState::Unknown, format!("{cause} {NEVER_SENT_AGAIN}"))
        }
        SendOutcome::ByHand => StepReport::not_sent("Sync is never resumed by hand"),
    };
    let is_resumed = report.state == StepState::Done;
    tracing::info!(target: "outbound", request = %id, is_resumed, "sent a resumption of sync");
    report
}

impl Gate {
    /// Opens the way for a step, if the settings still send it where it was approved to go. The error says why not.
    pub(super) async fn open_channel(
        &self,
        clock: Clock,
        approval: &Approval,
        position: Position,
    ) -> Result<Channel<'_>, String> {
        match &approval.change {
            Change::ToolCall(call) => match &call.resumes {
                Some(resume) => self.sync_to_resume(call, resume).await.map(Channel::Sync),
                None => self.connect_for(clock, call).await,
            },
            Change::Rollback(plan) => {
                let step = &plan.steps[position.step];
                let executor = self.deps.targets.executor_of(&step.command).await;
                let executor = executor.map_err(|problem| problem.message)?;
                let channel = if position.pauses_sync {
                    executor.and_then(Executor::sync).map(Channel::Sync)
                } else {
                    executor.map(Channel::Executor)
                };
                channel.ok_or_else(|| executor_gone(step))
            }
        }
    }

    /// Connects, if the settings still allow the call and the tool is still what was approved. The error says why not.
    async fn connect_for(&self, clock: Clock, call: &ActionCall) -> Result<Channel<'_>, String> {
        let is_allowed =
            |access: &ToolAccess| call.needs_approval || *access == ToolAccess::Allowed;
        let upstream = self
            .deps
            .upstreams
            .configured()
            .get(&call.server)
            .filter(|upstream| upstream.tools.get(&call.tool).is_some_and(is_allowed))
            .filter(|upstream| digest(&upstream.address()) == call.address_digest)
            .ok_or("The settings no longer allow it, or now name another server")?;
        let connection = self
            .deps
            .upstreams
            .connect(clock, &call.server, upstream)
            .await
            .map_err(|problem| problem.message)?;
        let refusal = match connection.tools.get(&call.tool).map(fingerprint) {
            Some(current) if current == call.fingerprint => {
                return Ok(Channel::Upstream {
                    connection: Box::new(connection),
                    daily_budget: upstream.daily_budget,
                });
            }
            Some(_) => "Its description or schema has changed",
            None => "Its server no longer lists it",
        };
        connection.close().await;
        Err(refusal.to_owned())
    }

    /// Sends the step that was claimed. The claim is used up, so that no step is sent twice.
    pub(super) async fn send(&self, channel: &Channel<'_>, claim: Claim) -> Result<StepReport> {
        let request = claim.request();
        let index = claim.position().step;
        match (channel, &request.change) {
            (Channel::Executor(executor), Change::Rollback(plan)) => {
                self.send_rollback(*executor, &request.id, index, &plan.steps[index])
                    .await
            }
            (Channel::Sync(sync), Change::Rollback(plan)) => {
                send_pause(*sync, &request.id, &plan.steps[index]).await
            }
            (Channel::Sync(sync), Change::ToolCall(call)) => {
                Ok(send_resume(*sync, &request.id, call).await)
            }
            (Channel::Upstream { connection, .. }, Change::ToolCall(call)) => {
                send_call(connection, &request.id, call).await
            }
            _ => Err(Problem::internal(
                "a claim was made for another kind of channel",
            )),
        }
    }

    async fn send_rollback(
        &self,
        executor: &dyn Executor,
        id: &ApprovalId,
        index: usize,
        step: &PlanStep,
    ) -> Result<StepReport> {
        let idempotency_key = format!("{id}-{}-{index}", step.sent_at.unwrap_or_default().nanos());
        let started = Instant::now();
        let outcome = executor.send(&idempotency_key, &step.command).await;
        let elapsed_ms = started.elapsed().as_millis();
        let report = match outcome {
            SendOutcome::Done(detail) => StepReport::new(StepState::Done, detail),
            SendOutcome::Begun(detail) => StepReport::new(StepState::RollingOut, detail),
            SendOutcome::ByHand => StepReport {
                needs_manual_confirmation: true,
                ..StepReport::new(StepState::ByHand, "")
            },
            SendOutcome::Overtaken(detail) => StepReport::new(StepState::Overtaken, detail),
            SendOutcome::Refused(detail) => StepReport::new(StepState::Refused, detail),
            SendOutcome::Unanswered(cause) => self.look_up(executor, step, &cause).await?,
        };
        tracing::info!(
            target: "outbound",
            request = %id,
            executor = executor.name(),
            rollback = step.command.rollback.to_string(),
            outcome = report.state.label(),
            elapsed_ms,
            "sent a rollback"
        );
        Ok(report)
    }
}
