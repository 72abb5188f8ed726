//! The executor for Kubernetes: `kubectl rollout undo --to-revision`, guarded against a concurrent change. Its public
//! modules also serve the other executors that work on a cluster.

pub mod api;
pub mod client;
mod history;
pub mod manager;
pub mod mask;
pub mod object;
pub mod parent;
pub mod patch;
pub mod revisions;
mod watch;

pub use watch::{ClusterSettings, ClusterWatch, WatchEvent};

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use sitrep_model::{DeploymentState, Rollback, RollbackCommand};

use crate::error::ExecutorError;
use crate::executor::{
    Executor, ExecutorSettings, PreparedCommand, Progress, SendOutcome, ensure_not_moved,
};
use api::{KubeApi, PatchRequest, if_visible};
use history::History;
use manager::Manager;
use object::{DEPLOYMENT, ObjectRef, ROLLOUT, text};
use parent::Parent;

const PAUSED: &str = "The Deployment is paused. Resume it with kubectl rollout resume.";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KubernetesSettings {
    namespace: String,
    deployment: String,
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
}

impl KubernetesSettings {
    pub fn build_in(&self, parent: &Parent) -> Arc<dyn Executor> {
        Arc::new(Kubernetes {
            api: parent.api(parent.cluster_or(&self.kubeconfig, &self.context)),
            deployment: DEPLOYMENT.named(&self.namespace, &self.deployment),
            parent: parent.clone(),
        })
    }
}

impl ExecutorSettings for KubernetesSettings {
    const NAME: &str = "kubernetes";

    fn build(&self) -> Result<Arc<dyn Executor>, String> {
        Ok(self.build_in(&Parent::default()))
    }
}

struct Kubernetes {
    api: KubeApi,
    deployment: ObjectRef,
    parent: Parent,
}

impl Kubernetes {
    async fn history(&self) -> Result<History, ExecutorError> {
        let deployment = self.api.get(&self.deployment).await?;
        let replica_sets = self.api.replica_sets(&deployment).await?;
        Ok(History::new(deployment, replica_sets))
    }

    /// Refuses a Deployment that only holds the template of a Rollout, whose pods it does not run.
    async fn check_no_rollout(&self) -> Result<(), ExecutorError> {
        let ObjectRef {
            namespace, name, ..
        } = &self.deployment;
        let rollouts = if_visible(self.api.list(ROLLOUT, namespace).await)?;
        for rollout in rollouts.unwrap_or_default() {
            let reference = &rollout["spec"]["workloadRef"];
            if reference["kind"] == DEPLOYMENT.name && reference["name"] == *name {
                let rollout = text(&rollout["metadata"]["name"]);
                return Err(ExecutorError::new(format!(
                    "The Rollout {namespace}/{rollout} runs this Deployment's pods. \
                     Use the executor argo_rollouts = {{ namespace = {namespace:?}, rollout = {rollout:?} }}"
                )));
            }
        }
        Ok(())
    }

    /// Checks that the Deployment can be read, is not paused, and has not changed since `command` was drafted.
    async fn check_preconditions(&self, command: &RollbackCommand) -> Result<(), SendOutcome> {
        let history = self.history().await?;
        if history.is_paused() {
            return Err(SendOutcome::Refused(PAUSED.to_owned()));
        }
        ensure_not_moved(command, &history.state())
    }
}

#[async_trait]
impl Executor for Kubernetes {
    fn name(&self) -> &str {
        KubernetesSettings::NAME
    }

    fn address(&self) -> String {
        let cluster = &self.api.cluster;
        cluster.address_of(&self.deployment.namespace, &self.deployment.name)
    }

    fn keeps_history(&self) -> bool {
        true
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
        self.check_no_rollout().await?;
        let table = format!(
            "kubernetes = {{ namespace = {:?}, deployment = {:?} }}",
            self.deployment.namespace, self.deployment.name
        );
        self.parent
            .check_manager(Manager::of(&history.deployment), DEPLOYMENT.name, &table)?;
        if history.is_paused() {
            return Err(ExecutorError::new(PAUSED));
        }
        if history.state().id != live.id {
            return Err(ExecutorError::deployed_meanwhile());
        }
        let payload = history
            .patch_to(&rollback.to_version)
            .ok_or_else(ExecutorError::deployed_meanwhile)?;
        let deployment = self.api.cluster.describe(&self.deployment);
        Ok(PreparedCommand {
            destination: format!("{deployment}, as a JSON patch"),
            payload,
        })
    }

    async fn send(&self, _key: &str, command: &RollbackCommand) -> SendOutcome {
        if let Err(outcome) = self.check_preconditions(command).await {
            return outcome;
        }
        let patch = PatchRequest::new(&self.deployment, &command.payload);
        match self
            .api
            .patch(patch, self.check_preconditions(command))
            .await
        {
            Ok(()) => SendOutcome::Begun("The Deployment is patched.".to_owned()),
            Err(outcome) => outcome,
        }
    }

    async fn progress(&self, command: &RollbackCommand) -> Result<Option<Progress>, ExecutorError> {
        let deployment = self.api.get(&self.deployment).await?;
        let replica_sets = match history::deadline_message(&deployment) {
            Some(_) => self.api.replica_sets(&deployment).await?,
            None => Vec::new(),
        };
        let progress = history::progress(&deployment, &replica_sets, &command.payload);
        Ok(Some(progress))
    }
}
