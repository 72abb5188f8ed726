//! A Deployment and its ReplicaSets, read as kubectl reads them. They stay JSON, so that a patch loses no field that a
//! newer Kubernetes has added.

use serde_json::{Map, Value, json};
use sitrep_model::DeploymentState;

use super::object::{fingerprint, is_controlled_by, metadata_entries};
use super::patch::{GuardedPatch, TEMPLATE, value_in};
use super::revisions::{Revision, revision_number, revisions, targets, version_of};
use crate::executor::Progress;

const REVISION: &str = "deployment.kubernetes.io/revision";
/// The annotations that a rollback leaves as they are. It takes all others from the target's ReplicaSet.
const KEPT_ANNOTATIONS: [&str; 6] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    REVISION,
    "deployment.kubernetes.io/revision-history",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deprecated.deployment.rollback.to",
];
const CONFIG_SYNC_PREFIX: &str = "configmanagement.gke.io/";

pub struct History {
    pub deployment: Value,
    /// The version that the Deployment is set to run.
    version: String,
    /// The revisions that can be rolled back to, newest first.
    earlier: Vec<Revision>,
}

impl History {
    pub fn new(deployment: Value, mut replica_sets: Vec<Value>) -> History {
        let live_template = pod_template(&deployment);
        replica_sets
            .retain(|set| is_controlled_by(set, &deployment) && pod_template(set) != live_template);
        let live_version = version_of(&deployment);
        let earlier = revisions(replica_sets, REVISION, &live_version);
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
        DeploymentState {
            version: self.version.clone(),
            id: self.fingerprint(),
            label: revision_label(&self.deployment),
            targets: targets(&self.earlier, &self.deployment),
            warnings: self.config_sync_warning().into_iter().collect(),
        }
    }

    /// Builds the JSON patch that kubectl would send, after `test` operations that make the server refuse it if the
    /// Deployment has changed. Returns `None` if `version` is not a target.
    pub fn patch_to(&self, version: &str) -> Option<String> {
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
        let mut patch = GuardedPatch::of(&self.deployment);
        patch.test_unchanged(TEMPLATE);
        patch.replace(TEMPLATE, pod_template(target));
        patch.replace("/metadata/annotations", Value::Object(annotations));
        Some(patch.into_payload())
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
        fingerprint(json!([
            self.deployment["metadata"]["uid"],
            pod_template(&self.deployment),
            self.kept_annotations()
        ]))
    }

    fn config_sync_warning(&self) -> Option<String> {
        let is_managed = metadata_entries(&self.deployment, "labels")
            .chain(metadata_entries(&self.deployment, "annotations"))
            .any(|(key, _)| key.starts_with(CONFIG_SYNC_PREFIX));
        let warning = "Config Sync manages this Deployment, and will undo the rollback when it next syncs. \
                       Suspend that, or revert in Git too.";
        is_managed.then(|| warning.to_owned())
    }
}

/// Judges the rollout of `patch` as `kubectl rollout status` does. `replica_sets` are needed only if the Deployment
/// has a [`deadline_message`].
pub fn progress(deployment: &Value, replica_sets: &[Value], patch: &str) -> Progress {
    let label = revision_label(deployment);
    if pod_template(deployment) != value_in(patch, "replace", TEMPLATE) {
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

fn revision_label(deployment: &Value) -> String {
    format!(
        "Kubernetes revision {}",
        revision_number(deployment, REVISION)
    )
}

/// Returns an object's pod template, without the label that the controller adds to a ReplicaSet's copy.
fn pod_template(object: &Value) -> Value {
    let mut template = object["spec"]["template"].clone();
    if let Some(labels) = template["metadata"]["labels"].as_object_mut() {
        labels.shift_remove("pod-template-hash");
    }
    template
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::kubernetes::revisions::CHANGE_CAUSE;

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
        assert_matches!(after_timeout_of("shop-v10"), Progress::RollingOut(_));
        assert_matches!(after_timeout_of("shop-v1"), Progress::Stuck(_));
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
