//! The `argo_rollouts` executor, with the test in the place of the Rollout's controller.

use std::assert_matches;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;
use sitrep_executors::{Progress, SendOutcome, SyncStatus};
use sitrep_model::Approval;

use super::argo_cd::ArgoCd;
use super::fixture::*;
use crate::cluster::{Cluster, image_tag};
use crate::conformance::*;
use crate::running::eventually;
use crate::support::now;

const ROLLOUT: &str = "rollout checkout";
const STATUS: &str = "rollout checkout --subresource=status";
const HASH: &str = "rollouts-pod-template-hash";

struct Rollouts<'a> {
    cluster: &'a Cluster,
    /// The object that holds the pod template.
    workload: &'static str,
    last_revision: AtomicU64,
}

impl<'a> Rollouts<'a> {
    fn create(cluster: &'a Cluster, workload: &'static str) -> Rollouts<'a> {
        let mut spec = deployment("v1")["spec"].take();
        if workload != ROLLOUT {
            let mut referenced = deployment("v1");
            referenced["spec"]["replicas"] = json!(0);
            cluster.kubectl("create -f -", &referenced.to_string());
            spec = json!({ "workloadRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": SERVICE } });
        }
        spec["strategy"] = json!({ "canary": { "steps": [{ "setWeight": 20 }, { "pause": {} }] } });
        let rollout = json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": { "name": SERVICE }, "spec": spec });
        cluster.kubectl("create -f -", &rollout.to_string());
        Rollouts {
            cluster,
            workload,
            last_revision: AtomicU64::new(0),
        }
    }

    fn set_template(&self, version: &str) {
        self.cluster.merge(
            self.workload,
            json!({ "spec": { "template": pod_template(version) } }),
        );
    }

    /// Gives the template its ReplicaSet, and stops at the first pause. A version serves as its own hash.
    fn start_update(&self) -> String {
        let rollout = self.cluster.get(ROLLOUT);
        let workload = self.cluster.get(self.workload);
        let hash = image_tag(&workload);
        let revision = self.last_revision.fetch_add(1, Ordering::Relaxed) + 1;
        let mut template = workload["spec"]["template"].clone();
        template["metadata"]["labels"][HASH] = json!(hash);
        let labels = &template["metadata"]["labels"];
        let owner = json!({ "apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": SERVICE, "uid": rollout["metadata"]["uid"], "controller": true });
        let annotations = json!({ "rollout.argoproj.io/revision": revision.to_string() });
        let replica_set = json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet",
            "metadata": { "name": format!("checkout-{hash}"), "labels": labels, "annotations": annotations, "ownerReferences": [owner] },
            "spec": { "replicas": 1, "selector": { "matchLabels": labels }, "template": template },
        });
        self.cluster.kubectl(
            "apply --server-side --force-conflicts -f -",
            &replica_set.to_string(),
        );
        let status = json!({
            "currentPodHash": hash, "phase": "Paused", "abort": null, "abortedAt": null,
            "observedGeneration": rollout["metadata"]["generation"].to_string(),
            "workloadObservedGeneration": workload["metadata"]["generation"].to_string(),
        });
        self.cluster.merge(STATUS, json!({ "status": status }));
        hash
    }

    fn complete_update(&self) {
        let hash = self.start_update();
        self.cluster.merge(
            STATUS,
            json!({ "status": { "stableRS": hash, "phase": "Healthy" } }),
        );
    }
}

impl System for Rollouts<'_> {
    const KEEPS_HISTORY: bool = true;

    async fn deploy(&self, version: &str) {
        self.set_template(version);
        self.complete_update();
    }

    async fn running(&self) -> String {
        let stable = self.cluster.get(ROLLOUT)["status"]["stableRS"].take();
        stable.as_str().unwrap().to_owned()
    }

    async fn help_along(&self, _: &Gate, _: &Approval) {
        self.complete_update();
    }
}

#[tokio::test]
async fn it_conforms_through_a_workload_reference_which_the_plain_executor_refuses() {
    let fixture = Fixture::new(
        "rollouts-reference",
        &["sitrep-argo-rollouts", "sitrep-rollback"],
    );
    let rollouts = Rollouts::create(&fixture.shop, "deployment checkout");
    let service = fixture.service("argo_rollouts", fixture.workload("rollout"));
    let (_gate, done) = conform(&rollouts, service).await;
    assert_masked(&done, "registry.test/shop:v1");
    assert_says(
        &done.steps()[0].command.live.warnings[0],
        "v3 or v2 or v1 runs the canary steps again",
    );
    assert!(fixture.shop.get(ROLLOUT)["spec"]["template"].is_null());

    let plain = fixture.service("kubernetes", fixture.workload("deployment"));
    assert_says(
        &draft(&plain, "v2").await.unwrap_err(),
        "Use the executor argo_rollouts",
    );
}

#[tokio::test]
async fn under_argo_cd_it_conforms_only_with_sync_paused() {
    let fixture = Fixture::new("rollouts-argo", &["sitrep-argo-rollouts", "sitrep-argo-cd"]);
    let rollouts = Rollouts::create(&fixture.shop, ROLLOUT);
    let tracking_id = format!(
        "shop:argoproj.io/Rollout:{}/checkout",
        fixture.shop.namespace
    );
    fixture.shop.kubectl(
        &format!("annotate {ROLLOUT} argocd.argoproj.io/tracking-id={tracking_id}"),
        "",
    );
    let mut table = ArgoCd::create(&fixture.system, json!({ "automated": {} })).table();
    table["argo_rollouts"] = fixture.workload("rollout");
    let service = fixture.service("argo_cd", table);
    let (_gate, done) = conform(&rollouts, service.clone()).await;
    assert_masked(&done, "registry.test/shop:v1");
    assert_matches!(sync_status(&service).await, SyncStatus::Paused { .. });
    let labels = fixture.shop.get(ROLLOUT)["spec"]["template"]["metadata"]["labels"].take();
    assert_eq!(labels, json!({ "app": "shop" }));

    fixture
        .system
        .merge("application shop", json!({ "operation": { "sync": {} } }));
    let warnings = draft(&service, "v2").await.unwrap().live.warnings;
    assert_says(warnings.last().unwrap(), "a pause does not stop it");

    let alone = fixture.service("argo_rollouts", fixture.workload("rollout"));
    assert_says(
        &draft(&alone, "v2").await.unwrap_err(),
        "Use the executor argo_cd",
    );
}

#[tokio::test]
async fn going_back_to_the_stable_version_aborts_the_update_unless_it_was_promoted() {
    let fixture = Fixture::new("rollouts-abort", &["sitrep-argo-rollouts"]);
    let cluster = &fixture.shop;
    let rollouts = Rollouts::create(cluster, ROLLOUT);
    let service = fixture.service("argo_rollouts", fixture.workload("rollout"));
    rollouts.complete_update();
    rollouts.set_template("v2");
    assert_says(&draft(&service, "v1").await.unwrap_err(), "has not seen");
    rollouts.start_update();
    let late = draft(&service, "v1").await.unwrap();
    assert!(cluster.accepts(STATUS, &late.payload));
    rollouts.complete_update();
    assert!(!cluster.accepts(STATUS, &late.payload));
    assert_overtaken(service.executor.send("key", &late).await);

    rollouts.set_template("v3");
    rollouts.start_update();
    let abort = draft(&service, "v2").await.unwrap();
    assert_says(
        &abort.live.warnings[0],
        "Going back to v2 aborts the update",
    );
    assert_says(
        &abort.live.warnings[1],
        "Going back to v1 runs the canary steps again",
    );
    assert_matches!(progress(&service, &abort).await, Progress::Elsewhere(_));
    let sent = service.executor.send("key", &abort).await;
    assert_matches!(sent, SendOutcome::Begun(_));
    let rollout = cluster.get(ROLLOUT);
    assert_eq!(rollout["status"]["abort"], true);
    assert_eq!(image_tag(&rollout), "v3");

    cluster.merge(
        STATUS,
        json!({ "status": { "abortedAt": now(), "phase": "Degraded" } }),
    );
    let count = |name: &str, field: &str| {
        cluster.get(&format!("replicaset {name}"))["status"][field].take()
    };
    eventually("both versions are up", || {
        cluster.ready_pods();
        count("checkout-v2", "availableReplicas") == 1 && count("checkout-v3", "replicas") == 1
    });
    assert_matches!(progress(&service, &abort).await, Progress::RollingOut(_));
    cluster.kubectl("scale replicaset checkout-v3 --replicas=0", "");
    eventually("the canary is gone", || {
        count("checkout-v3", "replicas") == 0
    });
    assert_matches!(progress(&service, &abort).await, Progress::Done(_));
    let state = service.executor.inspect(SERVICE).await.unwrap().unwrap();
    assert_eq!((state.version.as_str(), state.targets.len()), ("v2", 1));
}
