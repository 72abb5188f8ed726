//! The executor for Argo Rollouts: aborts an update that is under way, or else undoes to an earlier revision.

mod history;
mod progress;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use sitrep_model::{DeploymentState, Rollback, RollbackCommand};

use crate::error::ExecutorError;
use crate::executor::{
    Executor, ExecutorSettings, PreparedCommand, Progress, SendOutcome, ensure_not_moved,
};
use crate::kubernetes::api::{KubeApi, PatchRequest};
use crate::kubernetes::manager::Manager;
use crate::kubernetes::object::{DEPLOYMENT, ObjectRef, ROLLOUT, text};
use crate::kubernetes::parent::Parent;
use history::{History, is_abort};

const PAUSED: &str = "The Rollout is paused by hand. Set its spec.paused to false.";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgoRolloutsSettings {
    namespace: String,
    rollout: String,
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
}

impl ArgoRolloutsSettings {
    pub fn build_in(&self, parent: &Parent) -> Arc<dyn Executor> {
        Arc::new(ArgoRollouts {
            api: parent.api(parent.cluster_or(&self.kubeconfig, &self.context)),
            rollout: ROLLOUT.named(&self.namespace, &self.rollout),
            parent: parent.clone(),
        })
    }
}

impl ExecutorSettings for ArgoRolloutsSettings {
    const NAME: &str = "argo_rollouts";

    fn build(&self) -> Result<Arc<dyn Executor>, String> {
        Ok(self.build_in(&Parent::default()))
    }
}

struct ArgoRollouts {
    api: KubeApi,
    rollout: ObjectRef,
    parent: Parent,
}

impl ArgoRollouts {
    /// Names the object that holds the pod template: the Rollout, or the Deployment that it refers to.
    fn workload_of(&self, rollout: &Value) -> Result<ObjectRef, ExecutorError> {
        let reference = &rollout["spec"]["workloadRef"];
        match reference["kind"].as_str() {
            None => Ok(self.rollout.clone()),
            Some(kind) if kind == DEPLOYMENT.name => {
                Ok(DEPLOYMENT.named(&self.rollout.namespace, text(&reference["name"])))
            }
            Some(kind) => Err(ExecutorError::new(format!(
                "The Rollout's workloadRef is a {kind}, and Sitrep can only undo a Deployment"
            ))),
        }
    }

    async fn history(&self) -> Result<History, ExecutorError> {
        let rollout = self.api.get(&self.rollout).await?;
        let workload = match self.workload_of(&rollout)? {
            same if same == self.rollout => rollout.clone(),
            deployment => self.api.get(&deployment).await?,
        };
        // A Rollout without a selector takes its workload's.
        let has_selector = rollout["spec"]["selector"].is_object();
        let selecting = if has_selector { &rollout } else { &workload };
        let replica_sets = self.api.replica_sets(selecting).await?;
        Ok(History::new(rollout, workload, replica_sets))
    }

    /// Refuses an undo that would not hold. An abort leaves the spec alone, so nothing reverts it.
    fn check_undo(&self, history: &History) -> Result<(), ExecutorError> {
        let table = format!(
            "argo_rollouts = {{ namespace = {:?}, rollout = {:?} }}",
            self.rollout.namespace, self.rollout.name
        );
        self.parent
            .check_manager(Manager::of(&history.workload), ROLLOUT.name, &table)?;
        if history.rollout["spec"]["paused"] == true {
            return Err(ExecutorError::new(PAUSED));
        }
        Ok(())
    }

    /// Checks that `command` still applies, and names the object to send it to.
    async fn check_preconditions(
        &self,
        command: &RollbackCommand,
    ) -> Result<ObjectRef, SendOutcome> {
        let history = self.history().await?;
        ensure_not_moved(command, &history.state())?;
        if is_abort(&command.payload) {
            return Ok(self.rollout.clone());
        }
        self.check_undo(&history)?;
        Ok(self.workload_of(&history.rollout)?)
    }
}

#[async_trait]
impl Executor for ArgoRollouts {
    fn name(&self) -> &str {
        ArgoRolloutsSettings::NAME
    }

    fn address(&self) -> String {
        let cluster = &self.api.cluster;
        cluster.address_of(&self.rollout.namespace, &self.rollout.name)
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
        if !history.is_observed() {
            return Err(ExecutorError::new(
                "The Argo Rollouts controller has not seen the Rollout's last change yet",
            ));
        }
        if history.state().id != live.id {
            return Err(ExecutorError::deployed_meanwhile());
        }
        let payload = history
            .patch_to(&rollback.to_version)
            .ok_or_else(ExecutorError::deployed_meanwhile)?;
        let destination = if is_abort(&payload) {
            let rollout = self.api.cluster.describe(&self.rollout);
            format!("the status of {rollout}, as a JSON patch that aborts its update")
        } else {
            self.check_undo(&history)?;
            let workload = self.workload_of(&history.rollout)?;
            format!("{}, as a JSON patch", self.api.cluster.describe(workload))
        };
        Ok(PreparedCommand {
            destination,
            payload,
        })
    }

    async fn send(&self, _key: &str, command: &RollbackCommand) -> SendOutcome {
        let object = match self.check_preconditions(command).await {
            Ok(object) => object,
            Err(outcome) => return outcome,
        };
        let mut patch = PatchRequest::new(&object, &command.payload);
        if is_abort(&command.payload) {
            patch.subresource = Some("status");
        }
        match self
            .api
            .patch(patch, self.check_preconditions(command))
            .await
        {
            Ok(()) => SendOutcome::Begun(format!("The {} is patched.", object.kind.name)),
            Err(outcome) => outcome,
        }
    }

    async fn progress(&self, command: &RollbackCommand) -> Result<Option<Progress>, ExecutorError> {
        Ok(Some(progress::of(&self.history().await?, &command.payload)))
    }
}
