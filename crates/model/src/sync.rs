//! Pausing the GitOps controller that would undo a rollback.

use serde::{Deserialize, Serialize};

use crate::ApprovalId;

/// One write that pauses or resumes a GitOps controller's sync. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyncCommand {
    /// What syncs, such as "the Argo CD Application argocd/shop".
    pub resource: String,
    /// The exact text to send.
    pub payload: String,
    /// What the approver should know.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseState {
    NotPaused,
    /// Someone else had turned sync off by the time of the rollback.
    NotNeeded,
    /// The pause got no answer, and may yet arrive.
    Unknown,
    Paused,
    /// An earlier step or rollback had paused it.
    FoundPaused,
    Resumed,
}

/// The pause that goes before a rollback, and how it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyncPause {
    pub resource: String,
    /// The exact text to send. There is none if an earlier rollback had paused sync when this one was drafted.
    pub payload: Option<String>,
    pub state: PauseState,
}

impl SyncPause {
    /// Checks whether the pause has yet to be sent.
    pub fn is_due(&self) -> bool {
        self.state == PauseState::NotPaused
    }

    /// Checks whether it is this step that paused sync, which has not been resumed since.
    pub fn was_made(&self) -> bool {
        self.state == PauseState::Paused
    }
}

/// What a request to resume sync is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyncResume {
    /// The rollback for which sync was paused.
    pub paused_for: ApprovalId,
    /// The service whose executor sends it.
    pub service: String,
    pub environment: Option<String>,
    pub resource: String,
    pub warnings: Vec<String>,
}
