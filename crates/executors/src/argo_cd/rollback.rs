//! Rolls a whole Application back, by asking its controller to sync to an entry of its history.

use async_trait::async_trait;
use sitrep_model::{DeploymentState, Rollback, RollbackCommand};

use super::history::{History, OPERATION};
use super::{ArgoCdSettings, mask, progress};
use crate::error::ExecutorError;
use crate::executor::{
    Executor, ExecutorSettings, PreparedCommand, Progress, SendOutcome, ensure_not_moved,
};
use crate::kubernetes::api::{KubeApi, PatchRequest};
use crate::kubernetes::object::ObjectRef;
use crate::kubernetes::patch::value_in;

const BUSY: &str =
    "A sync of the Application is under way. Wait for it, or end it with argocd app terminate-op.";

pub struct ApplicationRollback {
    pub api: KubeApi,
    pub application: ObjectRef,
}

impl ApplicationRollback {
    async fn history(&self, service: &str) -> Result<History, ExecutorError> {
        let application = self.api.get(&self.application).await?;
        History::new(application, service).ok_or_else(|| {
            ExecutorError::new(format!("The {} has never been synced", self.application))
        })
    }

    /// Checks all that the patch tests, to name what would make the server refuse it.
    async fn check_preconditions(&self, command: &RollbackCommand) -> Result<(), SendOutcome> {
        let history = self.history(&command.rollback.service).await?;
        ensure_not_moved(command, &history.state())?;
        if history.has_operation() {
            return Err(SendOutcome::Overtaken(BUSY.to_owned()));
        }
        if history.has_other_policy_than(&command.payload) {
            let change = "The Application's sync policy has changed since the plan was drafted.";
            return Err(SendOutcome::Overtaken(change.to_owned()));
        }
        Ok(())
    }
}

#[async_trait]
impl Executor for ApplicationRollback {
    fn name(&self) -> &str {
        ArgoCdSettings::NAME
    }

    fn keeps_history(&self) -> bool {
        true
    }

    async fn inspect(&self, service: &str) -> Result<Option<DeploymentState>, ExecutorError> {
        Ok(Some(self.history(service).await?.state()))
    }

    async fn prepare(
        &self,
        rollback: &Rollback,
        live: &DeploymentState,
    ) -> Result<PreparedCommand, ExecutorError> {
        let history = self.history(&rollback.service).await?;
        if history.has_operation() {
            return Err(ExecutorError::new(BUSY));
        }
        if history.state().id != live.id {
            return Err(ExecutorError::deployed_meanwhile());
        }
        let payload = history
            .patch_to(&rollback.to_version)
            .ok_or_else(ExecutorError::deployed_meanwhile)?;
        let application = self.api.cluster.describe(&self.application);
        Ok(PreparedCommand {
            destination: format!("{application}, as a JSON patch"),
            payload,
        })
    }

    async fn send(&self, _key: &str, command: &RollbackCommand) -> SendOutcome {
        if let Err(outcome) = self.check_preconditions(command).await {
            return outcome;
        }
        let patch = PatchRequest {
            secrets: mask::secrets_of(&value_in(&command.payload, "add", OPERATION)),
            ..PatchRequest::new(&self.application, &command.payload)
        };
        match self
            .api
            .patch(patch, self.check_preconditions(command))
            .await
        {
            Ok(()) => SendOutcome::Begun("Argo CD is asked to sync.".to_owned()),
            Err(outcome) => outcome,
        }
    }

    async fn progress(&self, command: &RollbackCommand) -> Result<Option<Progress>, ExecutorError> {
        let application = self.api.get(&self.application).await?;
        let operation = value_in(&command.payload, "add", OPERATION);
        Ok(Some(progress::of(&application, &operation)))
    }
}
