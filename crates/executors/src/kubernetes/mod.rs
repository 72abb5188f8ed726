//! The executor for Kubernetes: `kubectl rollout undo --to-revision`, guarded against a concurrent change.

mod api;
mod client;
mod history;
mod mask;
mod watch;

pub use api::KubernetesSettings;
pub use mask::mask_patch;
pub use watch::{ClusterSettings, ClusterWatch, WatchEvent};

use std::sync::Arc;

use async_trait::async_trait;
use sitrep_model::{DeploymentState, Rollback, RollbackCommand};

use crate::error::ExecutorError;
use crate::executor::{Executor, ExecutorSettings, PreparedCommand, Progress, SendOutcome, moved};
use api::{ApiError, DeploymentApi};
use history::History;

const PAUSED: &str = "The Deployment is paused. Resume it with kubectl rollout resume.";

impl ExecutorSettings for KubernetesSettings {
    const NAME: &str = "kubernetes";

    fn build(&self) -> Result<Arc<dyn Executor>, String> {
        Ok(Arc::new(Kubernetes {
            api: DeploymentApi::new(self.clone()),
        }))
    }
}

struct Kubernetes {
    api: DeploymentApi,
}

impl Kubernetes {
    async fn history(&self) -> Result<History, ExecutorError> {
        let deployment = self.api.get().await?;
        let replica_sets = self.api.replica_sets(&deployment).await?;
        Ok(History::new(deployment, replica_sets))
    }

    /// Checks that the Deployment can be read, is not paused, and has not changed since `command` was drafted.
    async fn check_preconditions(&self, command: &RollbackCommand) -> Result<(), SendOutcome> {
        let history = self
            .history()
            .await
            .map_err(|error| SendOutcome::Refused(error.to_string()))?;
        if history.is_paused() {
            return Err(SendOutcome::Refused(PAUSED.to_owned()));
        }
        match moved(command, &history.state()) {
            Some(change) => Err(SendOutcome::Overtaken(change)),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Executor for Kubernetes {
    fn name(&self) -> &str {
        KubernetesSettings::NAME
    }

    fn address(&self) -> String {
        let KubernetesSettings {
            namespace,
            deployment,
            kubeconfig,
            context,
        } = &self.api.settings;
        serde_json::json!([namespace, deployment, kubeconfig, context]).to_string()
    }

    async fn inspect(&self, _service: &str) -> Result<Option<DeploymentState>, ExecutorError> {
        Ok(Some(self.history().await?.state()))
    }

    async fn prepare(
        &self,
        rollback: &Rollback,
        live: &DeploymentState,
    ) -> Result<PreparedCommand, ExecutorError> {
        let history = self.history().await?;
        if history.is_paused() {
            return Err(ExecutorError::new(PAUSED));
        }
        if history.state().id != live.id {
            return Err(ExecutorError::deployed_meanwhile());
        }
        let patch = history
            .patch_to(&rollback.to_version)
            .ok_or_else(ExecutorError::deployed_meanwhile)?;
        let KubernetesSettings {
            namespace,
            deployment,
            context,
            ..
        } = &self.api.settings;
        let cluster = context
            .as_ref()
            .map(|context| format!(" in {context}"))
            .unwrap_or_default();
        let destination =
            format!("the Deployment {namespace}/{deployment}{cluster}, as a JSON patch");
        Ok(PreparedCommand {
            destination,
            payload: format!("{patch:#}"),
        })
    }

    async fn send(&self, _key: &str, command: &RollbackCommand) -> SendOutcome {
        if let Err(outcome) = self.check_preconditions(command).await {
            return outcome;
        }
        match self.api.patch(&command.payload).await {
            Ok(()) => SendOutcome::Begun("The Deployment is patched.".to_owned()),
            Err(ApiError::OutcomeUnknown(error)) => SendOutcome::Unanswered(error.to_string()),
            // The server reports a failed `test` operation like any other invalid patch, so look for the reason.
            Err(ApiError::NotApplied(error)) => match self.check_preconditions(command).await {
                Ok(()) => SendOutcome::Refused(error.to_string()),
                Err(outcome) => outcome,
            },
        }
    }

    async fn progress(&self, command: &RollbackCommand) -> Result<Option<Progress>, ExecutorError> {
        let patch = serde_json::from_str(&command.payload).unwrap_or_default();
        let deployment = self.api.get().await?;
        let replica_sets = match history::deadline_message(&deployment) {
            Some(_) => self.api.replica_sets(&deployment).await?,
            None => Vec::new(),
        };
        Ok(Some(history::progress(&deployment, &replica_sets, &patch)))
    }
}
