//! The ReplicaSets of a Deployment or a Rollout, as versions to go back to.

use std::cmp::Reverse;

use serde_json::Value;
use sitrep_model::{Target, template_version};

use super::mask::Secrets;
use super::object::{annotation, text};
use crate::versions::VersionNames;

pub const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";

pub struct Revision {
    /// A name that no other revision has.
    pub version: String,
    number: u64,
    pub replica_set: Value,
}

/// Names the ReplicaSets that do not run `live_version`'s template, newest first. The annotation `key` numbers them.
pub fn revisions(mut replica_sets: Vec<Value>, key: &str, live_version: &str) -> Vec<Revision> {
    replica_sets.sort_by_key(|set| Reverse(revision_number(set, key)));
    let mut names = VersionNames::new(live_version);
    let mut revisions = Vec::new();
    for replica_set in replica_sets {
        let number = revision_number(&replica_set, key);
        revisions.push(Revision {
            version: names.next(version_of(&replica_set), number),
            number,
            replica_set,
        });
    }
    revisions
}

/// Describes the earlier revisions of `workload`, without the literal values of any.
pub fn targets(revisions: &[Revision], workload: &Value) -> Vec<Target> {
    // A change cause is copied to later revisions, so it can quote a value of any of them.
    let replica_sets = revisions.iter().map(|revision| &revision.replica_set);
    let secrets = Secrets::of(replica_sets.chain([workload]));
    let mut targets = Vec::new();
    for revision in revisions {
        let summary = match annotation(&revision.replica_set, CHANGE_CAUSE) {
            Some(change_cause) => secrets.mask_annotation(CHANGE_CAUSE, change_cause),
            None => first_image(&revision.replica_set).to_owned(),
        };
        targets.push(Target {
            version: revision.version.clone(),
            detail: format!("Revision {}: {summary}", revision.number),
            // A ReplicaSet is used again by a rollback, so its age does not say when it last ran.
            last_run: None,
        });
    }
    targets
}

pub fn revision_number(object: &Value, key: &str) -> u64 {
    annotation(object, key)
        .and_then(|number| number.parse().ok())
        .unwrap_or(0)
}

fn first_image(object: &Value) -> &str {
    text(&object["spec"]["template"]["spec"]["containers"][0]["image"])
}

/// Names the version that an object runs: its version label, or else the first image's tag or the start of its digest.
pub fn version_of(object: &Value) -> String {
    let labels = &object["spec"]["template"]["metadata"]["labels"];
    template_version(|key| labels[key].as_str(), first_image(object))
}
