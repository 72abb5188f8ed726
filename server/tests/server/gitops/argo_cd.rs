//! The `argo_cd` executor, with the test in the place of the application controller.

use std::assert_matches;

use serde_json::{Value, json};
use sitrep_executors::{Progress, SendOutcome, SyncStatus};
use sitrep_model::Approval;

use super::fixture::*;
use crate::cluster::Cluster;
use crate::conformance::*;
use crate::kubernetes::SECRET;
use crate::support::now;

const APPLICATION: &str = "application shop";

/// Returns the commit that has `version`, which starts with it in hex.
pub fn commit(version: &str) -> String {
    format!("{:0<40}", hex::encode(version))
}

fn source(version: &str) -> Value {
    let parameters =
        json!([{ "name": "image.tag", "value": version }, { "name": "password", "value": SECRET }]);
    let helm = json!({ "parameters": parameters, "values": format!("token: {SECRET}") });
    json!({ "repoURL": "https://git.test/shop", "path": "chart", "targetRevision": "main", "helm": helm })
}

pub struct ArgoCd<'a>(pub &'a Cluster);

impl ArgoCd<'_> {
    pub fn create(cluster: &Cluster, sync_policy: Value) -> ArgoCd<'_> {
        let resources = json!([{ "kind": "Deployment", "name": SERVICE }, { "kind": "StatefulSet", "name": "cart" }, { "kind": "Service", "name": "web" }]);
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": { "name": "shop" },
            "spec": { "syncPolicy": sync_policy }, "status": { "resources": resources, "history": [] },
        });
        cluster.kubectl("create -f -", &application.to_string());
        ArgoCd(cluster)
    }

    pub fn table(&self) -> Value {
        json!({ "namespace": self.0.namespace, "application": "shop" })
    }

    pub fn get(&self) -> Value {
        self.0.get(APPLICATION)
    }

    /// Changes Git, without a sync.
    pub fn push(&self, version: &str) {
        let status = json!({ "sync": { "revision": commit(version) } });
        self.0.merge(
            APPLICATION,
            json!({ "spec": { "source": source(version) }, "status": status }),
        );
    }

    pub fn release(&self, version: &str) {
        self.push(version);
        self.complete(
            json!({ "sync": { "revision": commit(version), "source": source(version) } }),
        );
    }

    /// Carries out the requested operation. Returns whether there was one.
    pub fn reconcile(&self) -> bool {
        let operation = self.get()["operation"].take();
        let is_requested = operation.is_object();
        if is_requested {
            self.complete(operation);
        }
        is_requested
    }

    fn complete(&self, operation: Value) {
        let mut history = self.get()["status"]["history"].as_array().unwrap().clone();
        let mut entry = json!({ "id": history.len(), "deployedAt": now() });
        for field in ["revision", "revisions", "source", "sources"] {
            if let Some(value) = operation["sync"].get(field) {
                entry[field] = value.clone();
            }
        }
        history.push(entry.clone());
        let state = json!({ "operation": operation, "phase": "Succeeded", "syncResult": entry, "finishedAt": now() });
        self.0
            .merge(APPLICATION, json!({ "status": { "operationState": null } }));
        let status = json!({ "history": history, "operationState": state, "reconciledAt": now(), "health": { "status": "Healthy" } });
        self.0
            .merge(APPLICATION, json!({ "operation": null, "status": status }));
    }

    /// Returns the image tag of the last sync.
    pub fn synced(&self) -> String {
        let synced = self.get()["status"]["operationState"]["syncResult"].take();
        let version = synced["source"]["helm"]["parameters"][0]["value"]
            .as_str()
            .unwrap();
        assert_eq!(
            (&synced["source"], &synced["revision"]),
            (&source(version), &json!(commit(version)))
        );
        version.to_owned()
    }
}

impl System for ArgoCd<'_> {
    const KEEPS_HISTORY: bool = true;

    async fn deploy(&self, version: &str) {
        self.release(version);
    }

    async fn running(&self) -> String {
        self.synced()
    }

    async fn help_along(&self, _: &Gate, _: &Approval) {
        self.reconcile();
    }
}

#[tokio::test]
async fn it_conforms_and_resumes_only_what_was_seen() {
    let fixture = Fixture::new("argo-conforms", &["sitrep-argo-cd"]);
    let policy = json!({ "automated": { "prune": true, "selfHeal": true }, "syncOptions": ["ServerSideApply=true"] });
    let argo = ArgoCd::create(&fixture.system, policy.clone());
    let service = fixture.service("argo_cd", argo.table());
    let (_gate, done) = conform(&argo, service.clone()).await;
    assert_masked(&done, "https://git.test/shop");
    assert_says(
        &done.steps()[0].command.live.warnings[0],
        "including StatefulSet cart. ",
    );
    let application = argo.get();
    assert!(application["spec"]["syncPolicy"]["automated"].is_null());
    let synced = &application["status"]["operationState"]["operation"]["sync"];
    assert_eq!(synced["syncOptions"], policy["syncOptions"]);

    let early = sync_command(&service).await;
    assert_says(&early.warnings[0], "still has 7634000 with image tag v4");
    assert!(fixture.system.accepts(APPLICATION, &early.payload));
    argo.push("v5");
    assert!(!fixture.system.accepts(APPLICATION, &early.payload));
    assert_overtaken(send_sync(&service, &early).await);
    assert_says(
        &sync_command(&service).await.warnings[0],
        "Resuming deploys 7635000",
    );
    toggle_sync(&service).await;
    let resumed = argo.get();
    assert_eq!(resumed["spec"]["syncPolicy"], policy);
    assert!(resumed["metadata"]["annotations"].is_null());

    fixture.system.merge(
        APPLICATION,
        json!({ "spec": { "syncPolicy": { "automated": { "enabled": false } } } }),
    );
    assert_eq!(sync_status(&service).await, SyncStatus::Off);
}

#[tokio::test]
async fn the_api_server_refuses_a_rollback_of_several_sources_after_any_concurrent_change() {
    let fixture = Fixture::new("argo-guards", &["sitrep-argo-cd"]);
    let cluster = &fixture.system;
    let argo = ArgoCd::create(cluster, json!({ "automated": {} }));
    let service = fixture.service("argo_cd", argo.table());
    let sync_to = |chart: &str| {
        let sources = json!([{ "repoURL": "https://charts.test", "chart": "shop", "targetRevision": chart }, { "repoURL": "https://git.test/values", "ref": "values" }]);
        json!({ "sync": { "sources": sources, "revisions": [chart, commit("v1")] } })
    };
    argo.complete(sync_to("1.0.0"));
    argo.complete(sync_to("2.0.0"));
    let command = draft(&service, "1.0.0+7631000").await.unwrap();
    let is_accepted = || cluster.accepts(APPLICATION, &command.payload);
    let send = async || service.executor.send("key", &command).await;

    assert!(!is_accepted(), "automated sync is on");
    assert_overtaken(send().await);
    toggle_sync(&service).await;
    assert!(is_accepted());

    cluster.merge(APPLICATION, json!({ "operation": sync_to("3.0.0") }));
    assert!(!is_accepted(), "another sync is requested");
    assert_overtaken(send().await);
    assert_says(
        &draft(&service, "1.0.0+7631000").await.unwrap_err(),
        "under way",
    );
    argo.reconcile();
    assert!(!is_accepted(), "another sync is recorded");

    let command = draft(&service, "1.0.0+7631000").await.unwrap();
    assert_matches!(progress(&service, &command).await, Progress::Elsewhere(_));
    let sent = service.executor.send("key", &command).await;
    assert_matches!(sent, SendOutcome::Begun(_));
    assert_matches!(progress(&service, &command).await, Progress::RollingOut(_));
    let mut expected = sync_to("1.0.0")["sync"].take();
    expected["syncStrategy"] = json!({ "apply": {} });
    assert_eq!(argo.get()["operation"]["sync"], expected);
    argo.reconcile();
    assert_matches!(progress(&service, &command).await, Progress::Done(_));

    toggle_sync(&service).await;
    assert_eq!(argo.get()["spec"]["syncPolicy"], json!({ "automated": {} }));
}

#[tokio::test]
async fn a_parent_that_would_end_the_pause_refuses_the_rollback() {
    let fixture = Fixture::new("argo-parents", &["sitrep-argo-cd"]);
    let cluster = &fixture.system;
    let argo = ArgoCd::create(cluster, json!({ "automated": {} }));
    let service = fixture.service("argo_cd", argo.table());
    argo.release("v1");
    argo.release("v2");

    cluster.kubectl("label application shop app.kubernetes.io/instance=root", "");
    draft(&service, "v1").await.unwrap();
    let root = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": { "name": "root" },
        "spec": { "syncPolicy": { "automated": { "selfHeal": true } } }, "status": { "resources": [{ "kind": "Application", "name": "shop" }] },
    });
    cluster.kubectl("create -f -", &root.to_string());
    assert_says(
        &draft(&service, "v1").await.unwrap_err(),
        "/root heals itself",
    );

    let set = json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": { "name": "all" }, "spec": {} });
    cluster.kubectl("create -f -", &set.to_string());
    let uid = cluster.get("applicationset all")["metadata"]["uid"].take();
    let owner =
        json!({ "apiVersion": set["apiVersion"], "kind": set["kind"], "name": "all", "uid": uid });
    cluster.merge(
        APPLICATION,
        json!({ "metadata": { "labels": null, "ownerReferences": [owner] } }),
    );
    assert_says(
        &draft(&service, "v1").await.unwrap_err(),
        "ignoreApplicationDifferences",
    );
    let rules = json!([{ "jsonPointers": ["/spec/syncPolicy"] }]);
    cluster.merge(
        "applicationset all",
        json!({ "spec": { "ignoreApplicationDifferences": rules } }),
    );
    let warnings = draft(&service, "v1").await.unwrap().live.warnings;
    assert_says(&warnings[1], "preservedFields");
}
