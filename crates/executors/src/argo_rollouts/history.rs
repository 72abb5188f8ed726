//! A Rollout and its ReplicaSets, and the patches that abort or undo an update.

use serde_json::{Value, json};
use sitrep_model::DeploymentState;

use crate::kubernetes::object::{annotation, fingerprint, is_controlled_by, items, label, text};
use crate::kubernetes::patch::{GuardedPatch, TEMPLATE, value_in};
use crate::kubernetes::revisions::{Revision, revision_number, revisions, targets, version_of};

const REVISION: &str = "rollout.argoproj.io/revision";
const HASH_LABEL: &str = "rollouts-pod-template-hash";
/// Lists the labels and annotations that mark a ReplicaSet's pods as canary or stable for the time being.
const EPHEMERAL_METADATA: &str = "rollout.argoproj.io/ephemeral-metadata";
const ABORT: &str = "/status/abort";
pub const CURRENT_HASH: &str = "/status/currentPodHash";

pub fn is_abort(payload: &str) -> bool {
    value_in(payload, "add", ABORT) == true
}

pub struct History {
    pub rollout: Value,
    /// The object that holds the pod template: the Rollout itself, or the Deployment that it refers to.
    pub workload: Value,
    replica_sets: Vec<Value>,
}

impl History {
    pub fn new(rollout: Value, workload: Value, mut replica_sets: Vec<Value>) -> History {
        replica_sets.retain(|set| is_controlled_by(set, &rollout));
        History {
            rollout,
            workload,
            replica_sets,
        }
    }

    /// Returns the ReplicaSet that was last promoted.
    pub fn stable(&self) -> Option<&Value> {
        self.replica_sets.iter().find(|set| self.is_stable(set))
    }

    /// Returns the ReplicaSet of the template in the spec.
    pub fn current(&self) -> Option<&Value> {
        self.replica_sets.iter().find(|set| self.is_current(set))
    }

    pub fn is_updating(&self) -> bool {
        self.stable().is_some_and(|stable| !self.is_current(stable))
    }

    pub fn is_aborted(&self) -> bool {
        self.rollout["status"]["abort"] == true && self.is_updating()
    }

    /// Checks whether the status describes the present spec. A Rollout's status has its generations as text.
    pub fn is_observed(&self) -> bool {
        let has_seen = |object: &Value, field: &str| {
            let observed: Option<u64> = text(&self.rollout["status"][field]).parse().ok();
            observed == object["metadata"]["generation"].as_u64()
        };
        has_seen(&self.rollout, "observedGeneration")
            && (self.holds_template() || has_seen(&self.workload, "workloadObservedGeneration"))
    }

    /// Names the version that the Rollout is set to run. After an abort, that is not the one in its spec.
    pub fn version(&self) -> String {
        match self.stable() {
            Some(stable) if self.is_aborted() => version_of(stable),
            _ => version_of(&self.workload),
        }
    }

    pub fn label(&self) -> String {
        let aborted = if self.is_aborted() { ", aborted" } else { "" };
        format!(
            "Rollout revision {}{aborted}",
            revision_number(&self.rollout, REVISION)
        )
    }

    pub fn state(&self) -> DeploymentState {
        let earlier = self.earlier();
        // A promotion or an abort changes which patch is right, so each counts as a deployment.
        let id = fingerprint(json!([
            self.rollout["metadata"]["uid"],
            self.workload["metadata"]["uid"],
            self.workload["spec"]["template"],
            self.rollout["status"]["stableRS"],
            self.is_aborted(),
        ]));
        let warnings = [self.abort_warning(&earlier), self.steps_warning(&earlier)];
        DeploymentState {
            version: self.version(),
            id,
            label: self.label(),
            targets: targets(&earlier, &self.workload),
            warnings: warnings.into_iter().flatten().collect(),
        }
    }

    /// Builds an abort if `version` is the stable one, and otherwise an undo. Returns `None` if it is not a target.
    pub fn patch_to(&self, version: &str) -> Option<String> {
        let target = self
            .earlier()
            .into_iter()
            .find(|it| it.version == version)?;
        if self.is_stable(&target.replica_set) {
            return Some(self.abort_patch());
        }
        let mut patch = GuardedPatch::of(&self.workload);
        patch.test_unchanged(TEMPLATE);
        patch.replace(TEMPLATE, original_template(&target.replica_set));
        Some(patch.into_payload())
    }

    fn abort_patch(&self) -> String {
        let mut patch = GuardedPatch::of(&self.rollout);
        if self.holds_template() {
            patch.test_unchanged(TEMPLATE);
        }
        patch.test_unchanged(CURRENT_HASH);
        patch.test_unchanged("/status/stableRS");
        patch.add(ABORT, json!(true));
        patch.into_payload()
    }

    fn holds_template(&self) -> bool {
        self.workload["metadata"]["uid"] == self.rollout["metadata"]["uid"]
    }

    /// A ReplicaSet's template has defaults that the Rollout's lacks, so only its hash identifies it.
    fn is_current(&self, replica_set: &Value) -> bool {
        self.has_hash_in(replica_set, "currentPodHash")
    }

    fn is_stable(&self, replica_set: &Value) -> bool {
        self.has_hash_in(replica_set, "stableRS")
    }

    fn has_hash_in(&self, replica_set: &Value, field: &str) -> bool {
        label(replica_set, HASH_LABEL).is_some_and(|hash| self.rollout["status"][field] == hash)
    }

    /// Returns the revisions that can be rolled back to. During an update, the stable one is first.
    fn earlier(&self) -> Vec<Revision> {
        let is_live =
            |set: &Value| self.is_current(set) || (self.is_aborted() && self.is_stable(set));
        let mut replica_sets = self.replica_sets.clone();
        replica_sets.retain(|set| !is_live(set));
        let mut earlier = revisions(replica_sets, REVISION, &self.version());
        earlier.sort_by_key(|revision| !self.is_stable(&revision.replica_set));
        earlier
    }

    fn abort_warning(&self, earlier: &[Revision]) -> Option<String> {
        let stable = earlier.iter().find(|it| self.is_stable(&it.replica_set))?;
        Some(format!(
            "Going back to {} aborts the update. The spec keeps {}, and the Rollout is Degraded until that changes.",
            stable.version,
            self.version()
        ))
    }

    fn steps_warning(&self, earlier: &[Revision]) -> Option<String> {
        let strategy = &self.rollout["spec"]["strategy"];
        let blue_green = &strategy["blueGreen"];
        let delay = if !items(&strategy["canary"]["steps"]).is_empty() {
            "runs the canary steps again"
        } else if blue_green["autoPromotionEnabled"] == false
            || blue_green["prePromotionAnalysis"].is_object()
        {
            "waits for promotion again"
        } else {
            return None;
        };
        let mut delayed = Vec::new();
        for Revision {
            version,
            replica_set,
            ..
        } in earlier
        {
            let is_still_up =
                blue_green.is_object() && replica_set["spec"]["replicas"].as_u64() > Some(0);
            if !self.is_stable(replica_set) && !is_still_up && !self.is_in_window(replica_set) {
                delayed.push(version.as_str());
            }
        }
        if delayed.is_empty() {
            return None;
        }
        Some(format!(
            "Going back to {} {delay}. To skip that, then run kubectl argo rollouts promote {} --full.",
            delayed.join(" or "),
            text(&self.rollout["metadata"]["name"])
        ))
    }

    /// Checks whether `rollbackWindow` covers a ReplicaSet. The controller counts by age, not by revision.
    fn is_in_window(&self, replica_set: &Value) -> bool {
        fn created(set: &Value) -> &str {
            text(&set["metadata"]["creationTimestamp"])
        }
        let window = self.rollout["spec"]["rollbackWindow"]["revisions"].as_u64();
        let (Some(window), Some(stable)) = (window, self.stable()) else {
            return false;
        };
        let between = self
            .replica_sets
            .iter()
            .filter(|set| created(replica_set) < created(set) && created(set) < created(stable));
        created(replica_set) < created(stable) && (between.count() as u64) < window
    }
}

/// Returns a ReplicaSet's pod template, without what the controller added to it.
fn original_template(replica_set: &Value) -> Value {
    let mut template = replica_set["spec"]["template"].clone();
    let ephemeral = annotation(replica_set, EPHEMERAL_METADATA).unwrap_or_default();
    let ephemeral: Value = serde_json::from_str(ephemeral).unwrap_or_default();
    if let Some(metadata) = template["metadata"].as_object_mut() {
        for (field, entries) in metadata.iter_mut() {
            if let Some(entries) = entries.as_object_mut() {
                entries.retain(|key, _| key != HASH_LABEL && ephemeral[field].get(key).is_none());
            }
        }
    }
    without_empty_metadata(template)
}

/// Drops the metadata that the API server adds to or prunes from a template, so that two can be compared.
pub fn without_empty_metadata(mut template: Value) -> Value {
    if let Some(metadata) = template["metadata"].as_object_mut() {
        metadata.retain(|_, field| !field.is_null() && *field != json!({}));
    }
    template
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replica_set(number: u64) -> Value {
        let hash = format!("h{number}");
        let labels = json!({ "app": "shop", HASH_LABEL: hash, "role": "canary" });
        let annotations = json!({ REVISION: number.to_string(), EPHEMERAL_METADATA: r#"{"labels":{"role":"canary"}}"# });
        let metadata = json!({
            "labels": labels, "annotations": annotations, "creationTimestamp": format!("2026-03-0{number}T00:00:00Z"),
            "ownerReferences": [{ "uid": "u", "controller": true }],
        });
        let pod = json!({ "containers": [{ "image": format!("shop:v{number}") }] });
        let template =
            json!({ "metadata": { "labels": labels, "creationTimestamp": null }, "spec": pod });
        json!({ "metadata": metadata, "spec": { "template": template } })
    }

    fn history(mut spec: Value) -> History {
        spec["template"] = original_template(&replica_set(4));
        let status = json!({ "stableRS": "h4", "currentPodHash": "h4" });
        let rollout =
            json!({ "metadata": { "uid": "u", "name": "shop" }, "spec": spec, "status": status });
        History::new(rollout.clone(), rollout, (1..=4).map(replica_set).collect())
    }

    #[test]
    fn the_warning_names_only_the_targets_outside_the_rollback_window() {
        let warnings = |revisions: u64| {
            let strategy = json!({ "canary": { "steps": [{ "pause": {} }] } });
            let spec =
                json!({ "strategy": strategy, "rollbackWindow": { "revisions": revisions } });
            history(spec).state().warnings
        };
        assert!(warnings(1)[0].starts_with("Going back to v2 or v1 runs the canary steps again"));
        assert!(warnings(3).is_empty());
    }

    #[test]
    fn an_undo_leaves_out_what_the_controller_added() {
        let patch = history(json!({})).patch_to("v2").unwrap();
        assert_eq!(
            value_in(&patch, "replace", TEMPLATE)["metadata"],
            json!({ "labels": { "app": "shop" } })
        );
    }
}
