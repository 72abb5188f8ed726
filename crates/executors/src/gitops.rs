//! Joins a GitOps controller, whose sync can be paused, to the executor that then rolls back.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use sitrep_model::{DeploymentState, Rollback, RollbackCommand, SyncCommand, TimeDelta};

use crate::error::ExecutorError;
use crate::executor::{Executor, PreparedCommand, Progress, SendOutcome, SyncControl, SyncStatus};
use crate::kubernetes::api::{ApiError, KubeApi, PatchRequest};
use crate::kubernetes::client::ClusterAddress;
use crate::kubernetes::object::{ObjectRef, annotation};
use crate::kubernetes::patch::GuardedPatch;

/// Marks a resource that Sitrep has paused. Its value is JSON, with what resuming needs to know.
pub const PAUSED_ANNOTATION: &str = "sitrep/paused-sync";

/// What differs between GitOps controllers. Each method takes the resource that syncs, as it was just read.
#[async_trait]
pub trait Controller: Send + Sync {
    /// The name of the executor.
    const EXECUTOR: &str;
    /// The name of the product.
    const PRODUCT: &str;

    fn is_syncing(&self, resource: &Value) -> bool;

    /// Adds the operations that pause sync to `patch`. Returns the value for [`PAUSED_ANNOTATION`].
    fn pause(&self, resource: &Value, patch: &mut GuardedPatch) -> Value;

    /// Adds the operations that resume sync to `patch`, and returns what the approver should know. Returns `None` if
    /// someone else has turned sync off since Sitrep wrote `note`.
    async fn resume(
        &self,
        api: &KubeApi,
        resource: &Value,
        note: &Value,
        patch: &mut GuardedPatch,
    ) -> Result<Option<String>, ExecutorError>;

    /// Looks for whatever would turn sync on again.
    async fn risks(&self, api: &KubeApi, resource: &Value) -> Result<Vec<Risk>, ExecutorError>;
}

/// A reason why a pause would not last. Each string says what to change.
#[derive(Debug, PartialEq)]
pub enum Risk {
    /// The pause would be undone within minutes, so the rollback is refused.
    Certain(String),
    Possible(String),
}

/// Warns that resuming would deploy the same `revision` again.
pub fn unchanged_warning(revision: &str) -> String {
    format!(
        "The source still has {revision}, which was rolled back. Resuming deploys it again, so fix or revert it first."
    )
}

/// Says that resuming would deploy something new.
pub fn changed_warning(revision: &str) -> String {
    format!("Resuming deploys {revision}. Sitrep cannot tell whether that has the fix.")
}

pub struct GitOps<C> {
    controller: C,
    api: KubeApi,
    resource: ObjectRef,
    workload: Arc<dyn Executor>,
}

impl<C: Controller> GitOps<C> {
    pub fn new(
        controller: C,
        cluster: ClusterAddress,
        resource: ObjectRef,
        workload: Arc<dyn Executor>,
    ) -> GitOps<C> {
        GitOps {
            controller,
            api: KubeApi::new(cluster),
            resource,
            workload,
        }
    }

    fn describe(&self) -> String {
        let resource = format!("{} {}", C::PRODUCT, self.resource);
        self.api.cluster.describe(resource)
    }

    async fn read(&self) -> Result<Value, ExecutorError> {
        Ok(self.api.get(&self.resource).await?)
    }

    async fn risks(&self) -> Result<Vec<Risk>, ExecutorError> {
        self.controller.risks(&self.api, &self.read().await?).await
    }

    fn command(&self, patch: GuardedPatch, warning: String) -> SyncCommand {
        SyncCommand {
            resource: self.describe(),
            payload: patch.into_payload(),
            warnings: vec![warning],
        }
    }

    /// Checks that `payload` is still the write that would be drafted. Returns what it does, as a past participle.
    async fn check_sync_command(&self, payload: &str) -> Result<&'static str, SendOutcome> {
        match self.status().await? {
            SyncStatus::Running { pause } if pause.payload == payload => Ok("paused"),
            SyncStatus::Paused { resume } if resume.payload == payload => Ok("resumed"),
            _ => Err(SendOutcome::Overtaken(format!(
                "Since this was drafted, {} or its source has changed.",
                self.describe()
            ))),
        }
    }
}

#[async_trait]
impl<C: Controller> SyncControl for GitOps<C> {
    async fn status(&self) -> Result<SyncStatus, ExecutorError> {
        let resource = match self.api.get(&self.resource).await {
            // What has been deleted syncs no more.
            Err(ApiError::NotFound(_)) => return Ok(SyncStatus::Off),
            read => read?,
        };
        let mut patch = GuardedPatch::of(&resource);
        if self.controller.is_syncing(&resource) {
            let note = self.controller.pause(&resource, &mut patch);
            patch.add_annotation(PAUSED_ANNOTATION, &note.to_string());
            let warning = format!(
                "Sync of {} is paused first. No commit is deployed for any of its workloads until a person resumes it.",
                self.describe()
            );
            let pause = self.command(patch, warning);
            return Ok(SyncStatus::Running { pause });
        }
        let Some(note) = annotation(&resource, PAUSED_ANNOTATION) else {
            return Ok(SyncStatus::Off);
        };
        let note: Value = serde_json::from_str(note).unwrap_or_default();
        let resumed = self
            .controller
            .resume(&self.api, &resource, &note, &mut patch);
        let Some(warning) = resumed.await? else {
            return Ok(SyncStatus::Off);
        };
        patch.remove_annotation(PAUSED_ANNOTATION);
        let resume = self.command(patch, warning);
        Ok(SyncStatus::Paused { resume })
    }

    async fn send(&self, payload: &str) -> SendOutcome {
        let change = match self.check_sync_command(payload).await {
            Ok(change) => change,
            Err(outcome) => return outcome,
        };
        let patch = PatchRequest::new(&self.resource, payload);
        match self
            .api
            .patch(patch, self.check_sync_command(payload))
            .await
        {
            Ok(()) => SendOutcome::Done(format!("Sync of {} is {change}.", self.describe())),
            Err(outcome) => outcome,
        }
    }
}

#[async_trait]
impl<C: Controller> Executor for GitOps<C> {
    fn name(&self) -> &str {
        C::EXECUTOR
    }

    fn address(&self) -> String {
        let resource = &self.resource;
        json!([
            resource.kind.name,
            self.api
                .cluster
                .address_of(&resource.namespace, &resource.name),
            self.workload.name(),
            self.workload.address()
        ])
        .to_string()
    }

    fn default_rollout_timeout(&self) -> TimeDelta {
        self.workload.default_rollout_timeout()
    }

    fn keeps_history(&self) -> bool {
        self.workload.keeps_history()
    }

    async fn inspect(&self, service: &str) -> Result<Option<DeploymentState>, ExecutorError> {
        let Some(mut state) = self.workload.inspect(service).await? else {
            return Ok(None);
        };
        for Risk::Certain(warning) | Risk::Possible(warning) in self.risks().await? {
            state.warnings.push(warning);
        }
        Ok(Some(state))
    }

    async fn prepare(
        &self,
        rollback: &Rollback,
        live: &DeploymentState,
    ) -> Result<PreparedCommand, ExecutorError> {
        for risk in self.risks().await? {
            if let Risk::Certain(reason) = risk {
                return Err(ExecutorError::new(reason));
            }
        }
        self.workload.prepare(rollback, live).await
    }

    async fn send(&self, key: &str, command: &RollbackCommand) -> SendOutcome {
        match self.read().await {
            Err(error) => error.into(),
            Ok(resource) if self.controller.is_syncing(&resource) => {
                SendOutcome::Overtaken(format!(
                    "Sync of {} is on, and would undo the rollback.",
                    self.describe()
                ))
            }
            Ok(_) => self.workload.send(key, command).await,
        }
    }

    async fn progress(&self, command: &RollbackCommand) -> Result<Option<Progress>, ExecutorError> {
        self.workload.progress(command).await
    }

    fn sync(&self) -> Option<&dyn SyncControl> {
        Some(self)
    }
}
