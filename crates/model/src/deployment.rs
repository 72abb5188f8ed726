use serde::{Deserialize, Serialize};

use crate::{DeploymentId, ModelChange, Time};

/// How Sitrep learned of a deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A sender reported the deployment, with its message and diff.
    Reported,
    /// Inferred from `service.version`.
    Telemetry,
    /// Sitrep made the deployment itself, as an approved rollback.
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Deploy,
    Flag,
    Config,
}

impl ChangeKind {
    pub const ALL: [ChangeKind; 3] = [ChangeKind::Deploy, ChangeKind::Flag, ChangeKind::Config];

    pub fn name(self) -> &'static str {
        match self {
            ChangeKind::Deploy => "deploy",
            ChangeKind::Flag => "flag",
            ChangeKind::Config => "config",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            ChangeKind::Deploy => "Deployment",
            ChangeKind::Flag => "Flag flip",
            ChangeKind::Config => "Configuration change",
        }
    }
}

/// A version going live, before it has an id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub service: String,
    pub version: String,
    pub time: Time,
    pub message: String,
    pub author: Option<String>,
    pub diff: Option<String>,
    pub origin: Origin,
}

/// A deployment, or in a list of all changes also a flag flip or a configuration change. Those two are never live and
/// replace nothing, and their `version` is only the sender's name for the change, which may be empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub id: DeploymentId,
    pub kind: ChangeKind,
    pub release: Release,
    /// The version that this one replaced.
    pub previous_version: Option<String>,
    /// Whether this is the service's newest deployment.
    pub live: bool,
}

impl Deployment {
    /// Returns the two models, if this is a change of model.
    pub fn model_change(&self) -> Option<ModelChange<'_>> {
        ModelChange::parse(&self.release.version).filter(|_| self.kind == ChangeKind::Config)
    }
}
