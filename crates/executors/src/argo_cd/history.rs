//! What an Application runs and ran before, and the patch that takes it back.

use serde_json::{Value, json};
use sitrep_model::{DeploymentState, FIELD_MANAGER, Target, Time, Window};

use super::revision::Revision;
use super::sync::{SYNC_POLICY, paused_policy};
use crate::kubernetes::object::{fingerprint, items, text};
use crate::kubernetes::patch::{GuardedPatch, value_in};
use crate::versions::VersionNames;

pub const OPERATION: &str = "/operation";
pub const OPERATION_STATE: &str = "/status/operationState";
/// The API server counts a negative index from the end. Testing the whole history would repeat every source.
pub const NEWEST_ID: &str = "/status/history/-1/id";
const WORKLOAD_KINDS: [&str; 5] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Rollout",
    "CronJob",
];
const MAX_NAMED_WORKLOADS: usize = 10;

pub struct History {
    application: Value,
    version: String,
    /// The entries that can be rolled back to, newest first.
    earlier: Vec<Entry>,
    service: String,
}

struct Entry {
    id: u64,
    revision: Revision,
    target: Target,
}

/// Returns what a sync applied without reaching the history, which has only whole syncs that succeeded.
fn unrecorded_sync(application: &Value) -> Option<Revision> {
    let state = &application["status"]["operationState"];
    let attempt = Revision::of(&state["syncResult"]);
    if state["operation"]["sync"]["dryRun"] == true || !attempt.is_complete() {
        return None;
    }
    // A sync of chosen resources, such as one ConfigMap, deploys no version unless a workload is among them.
    let chosen = items(&state["operation"]["sync"]["resources"]);
    let is_workload = |resource: &Value| WORKLOAD_KINDS.contains(&text(&resource["kind"]));
    if !chosen.is_empty() && !chosen.iter().any(is_workload) {
        return None;
    }
    let recorded = entries(application).last().map(Revision::of);
    let is_recorded = recorded.is_some_and(|recorded| recorded.label() == attempt.label());
    (!is_recorded).then_some(attempt)
}

/// Returns what was last applied, or `None` if the Application has never been synced.
pub fn live_revision(application: &Value) -> Option<Revision> {
    unrecorded_sync(application).or_else(|| entries(application).last().map(Revision::of))
}

/// Returns the history, oldest first.
pub fn entries(application: &Value) -> &[Value] {
    items(&application["status"]["history"])
}

pub fn time(value: &Value) -> Option<Time> {
    text(value).parse().ok()
}

impl History {
    /// Returns `None` if the Application has never been synced.
    pub fn new(application: Value, service: &str) -> Option<History> {
        let live = live_revision(&application)?;
        let version = live.version(service);
        let mut names = VersionNames::new(&version);
        let mut earlier: Vec<Entry> = Vec::new();
        let mut replaced_at = time(&application["status"]["operationState"]["startedAt"]);
        for entry in entries(&application).iter().rev() {
            let revision = Revision::of(entry);
            let deployed_at = time(&entry["deployedAt"]);
            let last_run = deployed_at
                .zip(replaced_at)
                .map(|(from, to)| Window { from, to });
            replaced_at = time(&entry["deployStartedAt"]).or(deployed_at);

            let is_seen = revision == live || earlier.iter().any(|it| it.revision == revision);
            if is_seen || !revision.is_complete() {
                continue;
            }
            let id = entry["id"].as_u64().unwrap_or(0);
            let target = Target {
                version: names.next(revision.version(service), id),
                detail: format!("History id {id}: {}", revision.label()),
                last_run: last_run.filter(|run| run.from < run.to),
            };
            earlier.push(Entry {
                id,
                revision,
                target,
            });
        }
        Some(History {
            application,
            version,
            earlier,
            service: service.to_owned(),
        })
    }

    pub fn has_operation(&self) -> bool {
        self.application["operation"].is_object()
    }

    /// Checks whether the sync policy differs from the one that `patch` tests.
    pub fn has_other_policy_than(&self, patch: &str) -> bool {
        self.application["spec"]["syncPolicy"] != value_in(patch, "test", SYNC_POLICY)
    }

    pub fn state(&self) -> DeploymentState {
        let label = match unrecorded_sync(&self.application) {
            Some(attempt) => format!("an incomplete Argo CD sync of {}", attempt.label()),
            None => format!("Argo CD history id {}", self.newest_id()),
        };
        DeploymentState {
            version: self.version.clone(),
            id: self.id(),
            label,
            targets: self.earlier.iter().map(|it| it.target.clone()).collect(),
            warnings: vec![self.scope_warning()],
        }
    }

    /// Builds the patch that requests the sync which Argo CD's own rollback requests. Its `test` operations hold once
    /// automated sync is paused. Returns `None` if `version` is not a target.
    pub fn patch_to(&self, version: &str) -> Option<String> {
        let entry = self
            .earlier
            .iter()
            .find(|it| it.target.version == version)?;
        let mut sync = entry.revision.sync_fields();
        sync["syncStrategy"] = json!({ "apply": {} });
        if let Some(options) = self.application["spec"]["syncPolicy"].get("syncOptions") {
            sync["syncOptions"] = options.clone();
        }
        // The reason also tells this operation from any other.
        let reason = format!("Rollback to history id {} ({})", entry.id, self.id());
        let operation = json!({
            "initiatedBy": { "username": FIELD_MANAGER },
            "info": [{ "name": "Reason", "value": reason }],
            "sync": sync,
        });

        let mut patch = GuardedPatch::of(&self.application);
        patch.test(NEWEST_ID, self.newest_id());
        patch.test(SYNC_POLICY, paused_policy(&self.application));
        patch.test(OPERATION, Value::Null);
        patch.add(OPERATION, operation);
        // The controller merges its report into this field, so the last operation's would show through.
        if self.application.pointer(OPERATION_STATE).is_some() {
            patch.remove(OPERATION_STATE);
        }
        Some(patch.into_payload())
    }

    fn newest_id(&self) -> Value {
        let newest = entries(&self.application).last();
        newest.map(|entry| entry["id"].clone()).unwrap_or_default()
    }

    fn id(&self) -> String {
        let attempt = unrecorded_sync(&self.application).map(|attempt| attempt.label());
        fingerprint(json!([
            self.application["metadata"]["uid"],
            self.newest_id(),
            attempt
        ]))
    }

    fn scope_warning(&self) -> String {
        let mut others = Vec::new();
        for resource in items(&self.application["status"]["resources"]) {
            let kind = text(&resource["kind"]);
            let name = text(&resource["name"]);
            if WORKLOAD_KINDS.contains(&kind) && name != self.service {
                others.push(format!("{kind} {name}"));
            }
        }
        if others.len() > MAX_NAMED_WORKLOADS {
            let unnamed = others.split_off(MAX_NAMED_WORKLOADS);
            others.push(format!("and {} more", unnamed.len()));
        }
        let including = if others.is_empty() {
            String::new()
        } else {
            format!(", including {}", others.join(", "))
        };
        format!(
            "The whole Application {} goes back{including}. Hooks do not run, and newer resources are not pruned.",
            text(&self.application["metadata"]["name"])
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(id: u64, version: &str) -> Value {
        json!({
            "id": id, "revision": version, "deployedAt": format!("2026-03-12T1{id}:00:00Z"),
            "source": { "repoURL": "https://charts.test", "chart": "cart", "targetRevision": version },
        })
    }

    fn state(status: Value) -> DeploymentState {
        let history = History::new(json!({ "status": status }), "cart");
        history.unwrap().state()
    }

    #[test]
    fn a_target_is_listed_once_with_its_last_run() {
        let versions = ["1.0", "2.0", "1.0", "3.0"];
        let history: Vec<Value> = (0..).zip(versions).map(|(id, it)| entry(id, it)).collect();
        let targets = state(json!({ "history": history })).targets;
        let names: Vec<&str> = targets.iter().map(|it| it.version.as_str()).collect();
        assert_eq!(names, ["1.0", "2.0"]);
        let last_run = Window {
            from: "2026-03-12T12:00:00Z".parse().unwrap(),
            to: "2026-03-12T13:00:00Z".parse().unwrap(),
        };
        assert_eq!(targets[0].last_run, Some(last_run));
    }

    #[test]
    fn after_a_failed_sync_the_newest_entry_is_a_target() {
        let mut status = json!({ "history": [entry(0, "1.0")] });
        let before = state(status.clone());
        status["operationState"] = json!({ "phase": "Failed", "syncResult": entry(1, "2.0") });
        let failed = state(status.clone());
        assert_eq!(failed.version, "2.0");
        assert_eq!(failed.targets[0].version, "1.0");
        assert_ne!(failed.id, before.id);

        for sync in [
            json!({ "dryRun": true }),
            json!({ "resources": [{ "kind": "ConfigMap" }] }),
        ] {
            status["operationState"]["operation"] = json!({ "sync": sync });
            assert_eq!(state(status.clone()), before);
        }
    }
}
