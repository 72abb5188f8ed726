//! What the gate needs from a deploy system.

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use sitrep_model::{DeploymentState, Rollback, RollbackCommand, SyncCommand, TimeDelta};

use crate::error::ExecutorError;

/// A deploy system that can roll a service back.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Returns the name that the approver sees, that is stored with the request, and that `[gate.executors]` uses.
    fn name(&self) -> &str;

    /// Returns all of the settings that decide where a command goes. They can hold a secret, so only their hash is
    /// stored.
    fn address(&self) -> String {
        String::new()
    }

    /// Returns whether it changes a real system. If it does not, a click is enough to approve by default.
    fn is_real(&self) -> bool {
        true
    }

    /// Returns how long a rollout may take when the service's settings do not say.
    fn default_rollout_timeout(&self) -> TimeDelta {
        TimeDelta::minutes(10)
    }

    /// Whether the deploy system has its own history of versions, which `inspect` returns.
    fn keeps_history(&self) -> bool {
        false
    }

    /// Asks the deploy system what the service runs. With `None`, the gate uses Sitrep's own record of deployments.
    async fn inspect(&self, _service: &str) -> Result<Option<DeploymentState>, ExecutorError> {
        Ok(None)
    }

    /// Drafts the command for a rollback, and changes nothing. `rollback.to_version` is one of `live`'s targets.
    async fn prepare(
        &self,
        rollback: &Rollback,
        live: &DeploymentState,
    ) -> Result<PreparedCommand, ExecutorError>;

    /// Sends an approved command. The gate calls it at most once for each `key`. An executor that implements `inspect`
    /// must write nothing if the service has been deployed since the command was drafted.
    async fn send(&self, key: &str, command: &RollbackCommand) -> SendOutcome;

    /// Asks how far a command's rollout has got, or returns `None` if the system cannot say. The gate also calls it when
    /// it does not know whether the command arrived.
    async fn progress(
        &self,
        _command: &RollbackCommand,
    ) -> Result<Option<Progress>, ExecutorError> {
        Ok(None)
    }

    /// Returns the control of the GitOps controller that would undo a rollback, if the executor has one.
    fn sync(&self) -> Option<&dyn SyncControl> {
        None
    }
}

/// Pauses and resumes the sync of a GitOps controller. Neither changes the id that [`Executor::inspect`] gives.
#[async_trait]
pub trait SyncControl: Send + Sync {
    /// Asks how sync stands, and drafts the write that would change that. It changes nothing.
    async fn status(&self) -> Result<SyncStatus, ExecutorError>;

    /// Sends an approved pause or resume. The gate calls it at most once for each. It gives `Overtaken`, and writes
    /// nothing, if what the payload tests has changed.
    async fn send(&self, payload: &str) -> SendOutcome;
}

#[derive(Clone, Debug, PartialEq)]
pub enum SyncStatus {
    /// The controller would undo a rollback.
    Running { pause: SyncCommand },
    /// Sitrep paused it.
    Paused { resume: SyncCommand },
    /// Someone else turned it off, so Sitrep has nothing to pause or resume.
    Off,
}

/// An executor's table under `[services.NAME]`. `allowlist.rs` lists the types that implement it.
pub trait ExecutorSettings: Clone + DeserializeOwned {
    /// The executor's [`Executor::name`].
    const NAME: &str;

    /// Checks the settings and builds the executor, without contacting the deploy system.
    fn build(&self) -> Result<Arc<dyn Executor>, String>;
}

/// What an executor would send, for a person to approve.
#[derive(Clone, Debug, PartialEq)]
pub struct PreparedCommand {
    /// Where the payload goes, in words and without secrets.
    pub destination: String,
    /// The exact text to send.
    pub payload: String,
}

/// The result of sending a command. Each string is a sentence for the people on call.
#[derive(Clone, Debug, PartialEq)]
pub enum SendOutcome {
    /// The rollback is complete.
    Done(String),
    /// The command was accepted, and the rollout is under way.
    Begun(String),
    /// Nothing was sent: a person runs the payload.
    ByHand,
    /// Someone else deployed first, and nothing was written.
    Overtaken(String),
    /// The command was certainly not applied.
    Refused(String),
    /// The command may or may not have arrived.
    Unanswered(String),
}

impl SendOutcome {
    /// Classifies a request that got no response. Only a failure to connect proves that it did not arrive.
    pub(crate) fn from_request_error(recipient: &str, error: reqwest::Error) -> SendOutcome {
        if error.is_connect() {
            SendOutcome::Refused(format!(
                "Could not connect to {recipient}: {}.",
                sitrep_http::cause(error)
            ))
        } else {
            SendOutcome::Unanswered(format!(
                "{recipient} did not answer: {}.",
                sitrep_http::cause(error)
            ))
        }
    }
}

impl From<ExecutorError> for SendOutcome {
    /// Refuses a command because of an error that came before any write.
    fn from(error: ExecutorError) -> SendOutcome {
        SendOutcome::Refused(error.to_string())
    }
}

/// The state of a rollout. Each string is a sentence for the people on call.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Done(String),
    RollingOut(String),
    Stuck(String),
    /// The system is set to run something other than the command's target.
    Elsewhere(String),
}

/// Hashes text to 32 hex digits: the first half of its SHA-256.
pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// Describes the deployment that has happened since `command` was drafted, or returns `None` if there has been none.
pub fn moved(command: &RollbackCommand, current: &DeploymentState) -> Option<String> {
    let drafted = &command.live;
    if current.id == drafted.id {
        return None;
    }
    Some(format!(
        "{} was deployed again: it ran {} ({}), and now runs {} ({}).",
        command.rollback.service, drafted.version, drafted.label, current.version, current.label
    ))
}

/// Gives `Overtaken` if there has been a deployment since `command` was drafted.
pub(crate) fn ensure_not_moved(
    command: &RollbackCommand,
    current: &DeploymentState,
) -> Result<(), SendOutcome> {
    match moved(command, current) {
        Some(change) => Err(SendOutcome::Overtaken(change)),
        None => Ok(()),
    }
}
