//! A Deployment and its ReplicaSets, read as kubectl reads them. They stay JSON, so that a patch loses no field that a
//! newer Kubernetes has added.

use std::cmp::Reverse;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use sitrep_model::{DeploymentState, Target, template_version};

use super::mask::Secrets;
use crate::executor::Progress;

const REVISION: &str = "deployment.kubernetes.io/revision";
const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
/// The annotations that a rollback leaves as they are. It takes all others from the target's ReplicaSet.
const KEPT_ANNOTATIONS: [&str; 6] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    REVISION,
    "deployment.kubernetes.io/revision-history",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deprecated.deployment.rollback.to",
];
/// Prefixes of label and annotation keys, each with the GitOps tool that sets such keys.
const GITOPS_PREFIXES: [(&str, &str); 4] = [
    ("argocd.argoproj.io/", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/", "Flux"),
    ("helm.toolkit.fluxcd.io/", "Flux"),
    ("configmanagement.gke.io/", "Config Sync"),
];
/// The position of the operation that sets the pod template, in the patch that [`History::patch_to`] returns.
const TEMPLATE_OPERATION: usize = 2;

pub struct History {
    deployment: Value,
    /// The version that the Deployment is set to run.
    version: String,
    /// The revisions that can be rolled back to, newest first.
    earlier: Vec<Revision>,
}

struct Revision {
    /// A name that no other revision has.
    version: String,
    replica_set: Value,
}

impl Revision {
    fn target(&self, secrets: &Secrets) -> Target {
        let summary = match self.replica_set["metadata"]["annotations"][CHANGE_CAUSE].as_str() {
            Some(change_cause) => secrets.mask_annotation(CHANGE_CAUSE, change_cause),
            None => first_image(&self.replica_set).to_owned(),
        };
        Target {
            version: self.version.clone(),
            detail: format!("Revision {}: {summary}", revision_number(&self.replica_set)),
        }
    }
}

impl History {
    pub fn new(deployment: Value, mut replica_sets: Vec<Value>) -> History {
        let live_template = pod_template(&deployment);
        replica_sets
            .retain(|set| is_controlled_by(set, &deployment) && pod_template(set) != live_template);
        replica_sets.sort_by_key(|set| Reverse(revision_number(set)));

        let live_version = version_of(&deployment);
        let mut earlier: Vec<Revision> = Vec::new();
        for replica_set in replica_sets {
            let mut version = version_of(&replica_set);
            // Revisions that differ only in their settings have the same version.
            if version == live_version || earlier.iter().any(|newer| newer.version == version) {
                version = format!("{version}@{}", revision_number(&replica_set));
            }
            earlier.push(Revision {
                version,
                replica_set,
            });
        }
        History {
            deployment,
            version: live_version,
            earlier,
        }
    }

    pub fn is_paused(&self) -> bool {
        self.deployment["spec"]["paused"] == true
    }

    pub fn state(&self) -> DeploymentState {
        // A change cause is copied to later revisions, so it can quote a value of any of them.
        let replica_sets = self.earlier.iter().map(|revision| &revision.replica_set);
        let secrets = Secrets::of(replica_sets.chain([&self.deployment]));
        DeploymentState {
            version: self.version.clone(),
            id: self.fingerprint(),
            label: format!("Kubernetes revision {}", revision_number(&self.deployment)),
            targets: self
                .earlier
                .iter()
                .map(|revision| revision.target(&secrets))
                .collect(),
            warnings: self.gitops_warning().into_iter().collect(),
        }
    }

    /// Builds the JSON patch that kubectl would send, after `test` operations that make the server refuse it if the
    /// Deployment has changed. Returns `None` if `version` is not a target.
    pub fn patch_to(&self, version: &str) -> Option<Value> {
        let target = &self
            .earlier
            .iter()
            .find(|revision| revision.version == version)?
            .replica_set;
        let mut annotations = self.kept_annotations();
        for (key, value) in metadata_entries(target, "annotations") {
            if !KEPT_ANNOTATIONS.contains(&key.as_str()) {
                annotations.insert(key.clone(), value.clone());
            }
        }
        Some(json!([
            { "op": "test", "path": "/metadata/uid", "value": self.deployment["metadata"]["uid"] },
            { "op": "test", "path": "/spec/template", "value": self.deployment["spec"]["template"] },
            { "op": "replace", "path": "/spec/template", "value": pod_template(target) },
            { "op": "replace", "path": "/metadata/annotations", "value": annotations },
        ]))
    }

    fn kept_annotations(&self) -> Map<String, Value> {
        metadata_entries(&self.deployment, "annotations")
            .filter(|(key, _)| KEPT_ANNOTATIONS.contains(&key.as_str()))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// Hashes what a new rollout changes. `resourceVersion` and `generation` would not do: between them, they also
    /// change with every status update and every change of scale.
    fn fingerprint(&self) -> String {
        let mut state = json!([
            self.deployment["metadata"]["uid"],
            pod_template(&self.deployment),
            self.kept_annotations()
        ]);
        state.sort_all_objects();
        hex::encode(&Sha256::digest(state.to_string())[..12])
    }

    fn gitops_warning(&self) -> Option<String> {
        let has_key_with = |prefix: &str| {
            metadata_entries(&self.deployment, "labels")
                .chain(metadata_entries(&self.deployment, "annotations"))
                .any(|(key, _)| key.starts_with(prefix))
        };
        let (_, tool) = GITOPS_PREFIXES
            .iter()
            .find(|(prefix, _)| has_key_with(prefix))?;
        Some(format!(
            "{tool} manages this Deployment, and will undo the rollback when it next syncs. \
             Suspend that, or revert in Git too."
        ))
    }
}

/// Judges the rollout of `patch` as `kubectl rollout status` does. `replica_sets` are needed only if the Deployment
/// has a [`deadline_message`].
pub fn progress(deployment: &Value, replica_sets: &[Value], patch: &Value) -> Progress {
    let label = format!("Kubernetes revision {}", revision_number(deployment));
    if pod_template(deployment) != patch[TEMPLATE_OPERATION]["value"] {
        return Progress::Elsewhere(format!(
            "It is set to run {} ({label}).",
            version_of(deployment)
        ));
    }
    let status = &deployment["status"];
    let status_number = |field: &str| status[field].as_u64().unwrap_or(0);
    if status_number("observedGeneration")
        < deployment["metadata"]["generation"].as_u64().unwrap_or(0)
    {
        return Progress::RollingOut(
            "The Deployment is patched. Its controller has not acted yet.".to_owned(),
        );
    }

    let desired = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
    let updated = status_number("updatedReplicas");
    let total = status_number("replicas");
    let available = status_number("availableReplicas");
    let pods =
        format!("{label}: {updated} of {desired} pods updated, {available} of {total} available.");
    if updated == desired && total == desired && available == desired {
        Progress::Done(pods)
    } else if has_current_rollout_timed_out(deployment, replica_sets) {
        Progress::Stuck(format!("The rollout passed its progress deadline. {pods}"))
    } else {
        Progress::RollingOut(pods)
    }
}

/// Returns the message of the condition that says that a rollout passed its progress deadline.
pub fn deadline_message(deployment: &Value) -> Option<&str> {
    let condition = deployment["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|condition| condition["reason"] == "ProgressDeadlineExceeded")?;
    condition["message"].as_str()
}

/// The controller keeps the bad rollout's condition after a rollback, until it sees progress. The message names the
/// ReplicaSet that timed out, which tells the two apart without comparing the cluster's clock with Sitrep's.
fn has_current_rollout_timed_out(deployment: &Value, replica_sets: &[Value]) -> bool {
    let Some(message) = deadline_message(deployment) else {
        return false;
    };
    let template = pod_template(deployment);
    replica_sets
        .iter()
        .filter(|set| is_controlled_by(set, deployment) && pod_template(set) == template)
        .filter_map(|set| set["metadata"]["name"].as_str())
        .any(|name| message.contains(&format!("\"{name}\"")))
}

fn metadata_entries<'a>(
    object: &'a Value,
    field: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    object["metadata"][field].as_object().into_iter().flatten()
}

fn is_controlled_by(replica_set: &Value, deployment: &Value) -> bool {
    let mut owners = replica_set["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten();
    owners.any(|owner| owner["uid"] == deployment["metadata"]["uid"] && owner["controller"] == true)
}

fn revision_number(object: &Value) -> u64 {
    object["metadata"]["annotations"][REVISION]
        .as_str()
        .and_then(|number| number.parse().ok())
        .unwrap_or(0)
}

/// Returns an object's pod template, without the label that the controller adds to a ReplicaSet's copy.
fn pod_template(object: &Value) -> Value {
    let mut template = object["spec"]["template"].clone();
    if let Some(labels) = template["metadata"]["labels"].as_object_mut() {
        labels.shift_remove("pod-template-hash");
    }
    template
}

fn first_image(object: &Value) -> &str {
    object["spec"]["template"]["spec"]["containers"][0]["image"]
        .as_str()
        .unwrap_or_default()
}

/// Names the version that an object runs: its version label, or else the first image's tag or the start of its digest.
fn version_of(object: &Value) -> String {
    let labels = &object["spec"]["template"]["metadata"]["labels"];
    template_version(|key| labels[key].as_str(), first_image(object))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(version: &str) -> Value {
        let env = json!([{ "name": "TOKEN", "value": format!("secret-of-{version}") }]);
        let container = json!({ "name": "app", "image": format!("shop:{version}"), "env": env });
        json!({ "metadata": { "labels": { "app": "shop" } }, "spec": { "containers": [container] } })
    }

    fn deployment(version: &str) -> Value {
        json!({ "metadata": { "uid": "u" }, "spec": { "replicas": 2, "template": template(version) } })
    }

    fn replica_set(version: &str) -> Value {
        let owners = json!([{ "uid": "u", "controller": true }]);
        let metadata = json!({ "name": format!("shop-{version}"), "ownerReferences": owners });
        json!({ "metadata": metadata, "spec": { "template": template(version) } })
    }

    #[test]
    fn only_the_rollbacks_own_deadline_makes_it_stuck() {
        let replica_sets = vec![replica_set("v1"), replica_set("v10")];
        let patch = History::new(deployment("v10"), replica_sets.clone())
            .patch_to("v1")
            .unwrap();
        let after_timeout_of = |name: &str| {
            let message = format!("ReplicaSet \"{name}\" has timed out progressing.");
            let condition = json!({ "reason": "ProgressDeadlineExceeded", "message": message });
            let mut patched = deployment("v1");
            patched["status"] =
                json!({ "replicas": 3, "updatedReplicas": 2, "conditions": [condition] });
            progress(&patched, &replica_sets, &patch)
        };
        assert!(matches!(
            after_timeout_of("shop-v10"),
            Progress::RollingOut(_)
        ));
        assert!(matches!(after_timeout_of("shop-v1"), Progress::Stuck(_)));
    }

    #[test]
    fn a_targets_change_cause_shows_no_literal_value() {
        let detail = |change_cause: &str| {
            let mut target = replica_set("v1");
            target["metadata"]["annotations"] =
                json!({ REVISION: "1", CHANGE_CAUSE: change_cause });
            let mut state = History::new(deployment("v2"), vec![target]).state();
            state.targets.remove(0).detail
        };
        assert_eq!(detail("Ship v1"), "Revision 1: Ship v1");
        assert_eq!(
            detail("From secret-of-v1 to secret-of-v2"),
            "Revision 1: From [masked] to [masked]"
        );
        assert_eq!(
            detail("kubectl set env deployment/shop PIN=12 34 --record=true"),
            "Revision 1: kubectl set env deployment/shop PIN=[masked]"
        );
    }

    #[test]
    fn a_version_is_a_label_a_tag_or_a_digest_and_never_a_registrys_port() {
        let named = |labels: Value, image: &str| {
            version_of(
                &json!({ "spec": { "template": { "metadata": { "labels": labels }, "spec": { "containers": [{ "image": image }] } } } }),
            )
        };
        assert_eq!(
            named(json!({ "app.kubernetes.io/version": "1.4" }), "shop:abc"),
            "1.4"
        );
        assert_eq!(
            named(
                json!({}),
                "registry.test:5000/shop:v2@sha256:0123456789abcdef"
            ),
            "v2"
        );
        assert_eq!(
            named(json!({}), "registry.test:5000/shop@sha256:0123456789abcdef"),
            "0123456789ab"
        );
        assert_eq!(named(json!({}), "registry.test:5000/shop"), "latest");
    }
}
