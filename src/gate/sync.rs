//! Drafts the pause of a GitOps controller's sync, files the request that resumes it, and follows how it stands.

use sitrep_executors::{Executor, ExecutorError, SyncControl, SyncStatus, digest};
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
            // Sitrep's mark stays on a resource that a person resumed, and may since have suspended for their own reasons.
            SyncStatus::Paused { resume } if self.has_paused(&resume.resource).await? => {
                Some(SyncPause {
                    resource: resume.resource,
                    payload: None,
                    state: PauseState::FoundPaused,
                })
            }
            SyncStatus::Paused { .. } | SyncStatus::Off => None,
        };
        Ok(())
    }

    async fn has_paused(&self, resource: &str) -> Result<bool> {
        let paused = self.deps.approvals.with_paused_sync().await?;
        Ok(paused
            .iter()
            .any(|it| it.paused_syncs().contains_key(resource)))
    }

    /// Asks how the sync that a step paused stands, and returns the executor that answered. It is `None` if the
    /// settings no longer lead to that resource.
    async fn status_of(&self, step: &PlanStep) -> Result<Option<(&dyn Executor, SyncStatus)>> {
        let service = self.deps.targets.service_of(&step.command.rollback).await?;
        let Ok(managed) = self.deps.targets.managed(&service) else {
            return Ok(None);
        };
        let (Some(sync), Some(pause)) = (managed.executor.sync(), &step.pause) else {
            return Ok(None);
        };
        let status = sync.status().await;
        let status = status.map_err(|cause| unreadable(&service.name, cause))?;
        let is_same = match &status {
            SyncStatus::Running { pause: command } | SyncStatus::Paused { resume: command } => {
                command.resource == pause.resource
            }
            SyncStatus::Off => true,
        };
        Ok(is_same.then_some((&*managed.executor, status)))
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
        let Some((executor, status)) = self.status_of(step).await? else {
            return Err(Problem::conflict(
                format!(
                    "The settings of {} no longer name what was paused",
                    rollback.service
                ),
                "Resume it with your GitOps tool, or put the settings back.",
            ));
        };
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
                paused_for: id.clone(),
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
                let status = match self.status_of(step).await {
                    Ok(Some((_, status))) => status,
                    Err(problem) if problem.code == ErrorCode::Internal => return Err(problem),
                    Ok(None) | Err(_) => continue,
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
