//! The result of `get_deployments`.

use serde::{Deserialize, Serialize};

use crate::{ChangeKind, DeploymentId, Target, Time};

/// The result of `get_deployments`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeploymentsResult {
    pub total: usize,
    pub deployments: Vec<DeploymentRow>,
    pub changes_total: usize,
    /// Flag flips and configuration changes.
    pub changes: Vec<OtherChangeRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executor: Option<ExecutorState>,
    /// Says which of one deployment's changed files a new exception's stack trace names. They lead its diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named_files: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commits_total: Option<usize>,
    /// One deployment's commits, each as its hash, its title, its author and its pull request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<String>,
    /// Absent from a list. For one deployment it is null if no diff was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Option<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeploymentRow {
    pub id: DeploymentId,
    pub service: String,
    pub version: String,
    pub previous_version: Option<String>,
    pub live: bool,
    pub time: Time,
    pub message: String,
    pub author: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherChangeRow {
    pub id: DeploymentId,
    pub kind: ChangeKind,
    pub service: String,
    pub version: Option<String>,
    pub time: Time,
    pub message: String,
    pub author: Option<String>,
}

/// What the service's deploy system reported when it was last asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExecutorState {
    /// The live version.
    pub live: String,
    /// What the deploy system calls the live deployment.
    #[serde(rename = "as")]
    pub label: String,
    pub can_go_back_to: Vec<Target>,
}
