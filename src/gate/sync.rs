//! Drafts the pause of a GitOps controller's sync, files the request that resumes it, and follows how it stands.

use sitrep_executors::{ExecutorError, SyncControl, SyncStatus, digest};
use sitrep_model::{
    ActionCall, Actor, Approval, ApprovalId, ApprovalStatus, Change, Clock, Conditions, ErrorCode,
    PauseState, PlanStep, Problem, Result, Service, SyncPause, SyncResume, TimeDelta, UpstreamKind,
};

use super::proposals::{ATTEMPTS, too_contended};
use super::service::Gate;
use super::state::NewRequest;

/// A pause that has not arrived by then never will.
const LATEST_ARRIVAL: TimeDelta = TimeDelta::minutes(15);

fn unreadable(service: &str, cause: ExecutorError) -> Problem {
    Problem::new(
        ErrorCode::Unavailable,
        format!("Cannot see how the sync of {service} stands. {cause}"),
        "Try again. `sitrep check` tests each executor.",
    )
    .with_source(cause)
}

fn nothing_paused(id: &ApprovalId) -> Problem {
    Problem::conflict(
        format!("No sync is paused for {id}"),
        "The request's page shows how it stands.",
    )
}

/// Returns the state that a pause is in, given what the controller's resource now says.
fn observed_state(stored: PauseState, status: &SyncStatus, is_recent: bool) -> PauseState {
    match (stored, status) {
        (PauseState::Unknown, SyncStatus::Paused { .. }) => PauseState::Paused,
        (_, SyncStatus::Paused { .. }) => stored,
        (PauseState::Unknown, _) if is_recent => PauseState::Unknown,
        (PauseState::Unknown, _) => PauseState::NotPaused,
        (_, SyncStatus::Running { .. }) => PauseState::Resumed,
        (_, SyncStatus::Off) => PauseState::NotNeeded,
    }
}

impl Gate {
    /// Adds to a step the pause that its executor needs, with what the approver should know of it.
    pub(super) async fn draft_pause(&self, service: &Service, step: &mut PlanStep) -> Result<()> {
        let Some(sync) = self.deps.targets.managed(service)?.executor.sync() else {
            return Ok(());
        };
        let status = sync.status().await;
        step.pause = match status.map_err(|cause| unreadable(&service.name, cause))? {
            SyncStatus::Running { pause } => {
                step.command.live.warnings.extend(pause.warnings);
                Some(SyncPause {
                    resource: pause.resource,
                    payload: Some(pause.payload),
                    state: PauseState::NotPaused,
                })
            }
            SyncStatus::Paused { resume } => Some(SyncPause {
                resource: resume.resource,
                payload: None,
                state: PauseState::FoundPaused,
            }),
            SyncStatus::Off => None,
        };
        Ok(())
    }

    pub(super) async fn resumed_service(&self, resume: &SyncResume) -> Result<Service> {
        self.deps
            .telemetry
            .recorded_service(resume.environment.as_deref(), &resume.service)
            .await
    }

    /// Returns where a resumption goes, if the settings still send it where it was approved to go.
    pub(super) async fn sync_to_resume(
        &self,
        call: &ActionCall,
        resume: &SyncResume,
    ) -> Result<&dyn SyncControl, String> {
        let service = self.resumed_service(resume).await;
        let managed = service.and_then(|service| self.deps.targets.managed(&service));
        let executor = &managed.map_err(|problem| problem.message)?.executor;
        let is_same =
            executor.name() == call.server && digest(&executor.address()) == call.address_digest;
        let sync = executor.sync().filter(|_| is_same);
        sync.ok_or_else(|| {
            format!(
                "The executor {} is no longer configured as it was",
                call.server
            )
        })
    }

    /// Drafts the call that resumes what a step paused.
    async fn draft_resume(&self, id: &ApprovalId, step: &PlanStep) -> Result<ActionCall> {
        let rollback = &step.command.rollback;
        let service = self.deps.targets.service_of(rollback).await?;
        let executor = &self.deps.targets.managed(&service)?.executor;
        let sync = executor.sync().ok_or_else(|| nothing_paused(id))?;
        let status = sync.status().await;
        let status = status.map_err(|cause| unreadable(&service.name, cause))?;
        let SyncStatus::Paused { resume } = status else {
            return Err(nothing_paused(id));
        };
        let address_digest = digest(&executor.address());
        Ok(ActionCall {
            server: executor.name().to_owned(),
            kind: UpstreamKind::Operations,
            tool: "resume_sync".to_owned(),
            arguments: resume.payload,
            fingerprint: address_digest.clone(),
            address_digest,
            needs_approval: true,
            is_change: true,
            resumes: Some(SyncResume {
                service: rollback.service.clone(),
                environment: rollback.environment.clone(),
                resource: resume.resource,
                warnings: resume.warnings,
            }),
        })
    }

    /// Files a request to resume the sync that a rollback paused, or returns the open one. Without `service` it is for
    /// the first that is paused.
    pub async fn request_resume(
        &self,
        clock: Clock,
        by: &Actor,
        id: &ApprovalId,
        service: Option<&str>,
    ) -> Result<Approval> {
        let rollback = self.deps.approvals.get(id).await?;
        if rollback.status() == ApprovalStatus::Executing {
            return Err(Problem::conflict(
                format!("The rollback {id} is still running"),
                "Resume sync once it has ended.",
            ));
        }
        let is_meant =
            |step: &&PlanStep| service.is_none_or(|name| name == step.command.rollback.service);
        let step = rollback.paused_steps().into_iter().find(is_meant);
        let call = self
            .draft_resume(id, step.ok_or_else(|| nothing_paused(id))?)
            .await?;
        for _ in 0..ATTEMPTS {
            self.store.close_lapsed(clock).await?;
            let known = self.deps.approvals.same_call(&call).await?;
            if let Some(open) = known.filter(|known| known.status().is_open()) {
                return Ok(open);
            }
            let change = Change::ToolCall(call.clone());
            let request = NewRequest {
                incident_id: rollback.incident_id.clone(),
                policy: self.policy_of(&change).await?,
                change,
                conditions: Conditions {
                    environment: rollback.conditions.environment.clone(),
                    ..Conditions::default()
                },
                reason: format!(
                    "Sync was paused for {} ({id}). Once it runs again, it deploys what Git has.",
                    rollback.noun_phrase()
                ),
                evidence_ids: Vec::new(),
                proposed_by: by.clone(),
            };
            if let Some(filed) = self.store.file(clock, request).await? {
                return Ok(filed);
            }
        }
        Err(too_contended())
    }

    /// Asks how each paused sync stands, as someone may have resumed it outside Sitrep. One that cannot be read keeps
    /// its state.
    pub(super) async fn follow_paused_syncs(&self, clock: Clock) -> Result<()> {
        for approval in self.deps.approvals.with_paused_sync().await? {
            let sent_at = approval.state.sent_at().unwrap_or_default();
            let is_recent = clock.wall_time - sent_at < LATEST_ARRIVAL;
            for (index, step) in approval.steps().iter().enumerate() {
                let Some(
                    stored @ (PauseState::Paused | PauseState::FoundPaused | PauseState::Unknown),
                ) = step.pause.as_ref().map(|pause| pause.state)
                else {
                    continue;
                };
                let executor = self.deps.targets.executor_of(&step.command).await?;
                let Some(sync) = executor.and_then(|executor| executor.sync()) else {
                    continue;
                };
                let Ok(status) = sync.status().await else {
                    continue;
                };
                let observed = observed_state(stored, &status, is_recent);
                if observed == stored {
                    continue;
                }
                let note = |step: &mut PlanStep| {
                    if let Some(pause) = &mut step.pause {
                        pause.state = observed;
                    }
                };
                self.store
                    .note_on_step(clock, &approval.id, index, note)
                    .await?;
            }
        }
        Ok(())
    }
}
