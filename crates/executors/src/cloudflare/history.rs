//! A Worker's deployments and versions as Cloudflare's API lists them, and the rollback targets among them.

use serde::Deserialize;
use serde_json::Value;
use sitrep_model::{DeploymentState, Target};

const SHORT_ID_CHARS: usize = 8;

#[derive(Deserialize)]
pub struct Deployment {
    pub id: String,
    #[serde(default)]
    created_on: String,
    #[serde(default)]
    annotations: Value,
    versions: Vec<TrafficShare>,
}

#[derive(Deserialize)]
struct TrafficShare {
    version_id: String,
    percentage: f64,
}

impl Deployment {
    /// Returns the id of the version that gets all of the traffic, or `None` for a gradual deployment.
    pub fn sole_version_id(&self) -> Option<&str> {
        self.versions
            .iter()
            .find(|share| share.percentage == 100.0)
            .map(|share| share.version_id.as_str())
    }

    fn describe(&self) -> String {
        let message = self.annotations["workers/message"]
            .as_str()
            .unwrap_or_default();
        format!("Deployment {}, {} {message}", self.id, self.created_on)
            .trim_end()
            .to_owned()
    }
}

#[derive(Deserialize)]
pub struct Version {
    id: String,
    /// Counts a Worker's versions from one.
    pub number: u64,
    #[serde(default)]
    annotations: Value,
}

impl Version {
    fn tag(&self) -> Option<&str> {
        self.annotations["workers/tag"].as_str()
    }
}

pub struct History {
    pub state: DeploymentState,
    /// Cloudflare's id for each of `state.targets`, in the same order.
    target_ids: Vec<String>,
}

impl History {
    /// Reads `deployments`, which are newest first. Returns `None` if there are none.
    pub fn new(deployments: &[Deployment], deployable: &[Version]) -> Option<History> {
        let (current, earlier) = deployments.split_first()?;
        let mut targets = Vec::new();
        let mut target_ids = Vec::new();
        for deployment in earlier {
            let Some(id) = deployment.sole_version_id() else {
                continue;
            };
            let is_seen =
                current.sole_version_id() == Some(id) || target_ids.iter().any(|seen| seen == id);
            if !is_seen && deployable.iter().any(|version| version.id == id) {
                targets.push(Target {
                    last_run: None,
                    version: version_name(id, deployable),
                    detail: deployment.describe(),
                });
                target_ids.push(id.to_owned());
            }
        }

        let mut warnings = Vec::new();
        if current.sole_version_id().is_none() {
            warnings.push("A gradual deployment is live. This ends its split.".to_owned());
        }
        warnings.push("Data in KV, R2, D1 and Durable Objects stays as it is.".to_owned());

        let live_names: Vec<String> = current
            .versions
            .iter()
            .map(|share| version_name(&share.version_id, deployable))
            .collect();
        let state = DeploymentState {
            version: live_names.join("+"),
            id: current.id.clone(),
            label: format!("Cloudflare deployment {}", current.id),
            targets,
            warnings,
        };
        Some(History { state, target_ids })
    }

    /// Returns Cloudflare's id for the target that is named `version`.
    pub fn target_id(&self, version: &str) -> Option<&str> {
        let position = self
            .state
            .targets
            .iter()
            .position(|target| target.version == version)?;
        Some(&self.target_ids[position])
    }
}

/// Names a version by its tag if no other version has that tag, and otherwise by the start of its id.
fn version_name(id: &str, versions: &[Version]) -> String {
    let is_unique = |tag: &str| {
        versions
            .iter()
            .filter(|version| version.tag() == Some(tag))
            .count()
            == 1
    };
    match versions
        .iter()
        .find(|version| version.id == id)
        .and_then(Version::tag)
    {
        Some(tag) if !tag.is_empty() && is_unique(tag) => tag.to_owned(),
        _ => id.chars().take(SHORT_ID_CHARS).collect(),
    }
}
