//! The `flux` executor, with the test in the place of Flux's controllers.

use serde_json::{Value, json};
use sitrep_executors::SyncStatus;
use sitrep_model::Approval;

use super::fixture::*;
use super::helm_release::Releases;
use crate::cluster::image_tag;
use crate::conformance::*;

const APPLY: &str =
    "apply --server-side --force-conflicts --field-manager=kustomize-controller -f -";
const KUSTOMIZATION: &str = "kustomization shop";

fn owner_labels(fixture: &Fixture, controller: &str, name: &str) -> Value {
    json!({
        format!("{controller}.toolkit.fluxcd.io/name"): name,
        format!("{controller}.toolkit.fluxcd.io/namespace"): fixture.system.namespace,
    })
}

fn set_status(fixture: &Fixture, what: &str, status: Value) {
    fixture.system.merge(
        &format!("{what} --subresource=status"),
        json!({ "status": status }),
    );
}

fn create_source(fixture: &Fixture, kind: &str) {
    let source = json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": { "name": "shop" } });
    fixture.system.kubectl("create -f -", &source.to_string());
}

struct Kustomize<'a>(&'a Fixture);

impl Kustomize<'_> {
    /// Applies the Kustomization, as its parent does.
    fn apply_from_parent(&self, mut spec: Value) {
        spec["sourceRef"] = json!({ "kind": "GitRepository", "name": "shop" });
        let metadata =
            json!({ "name": "shop", "labels": owner_labels(self.0, "kustomize", "root") });
        let kustomization = json!({ "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec });
        self.0.system.kubectl(APPLY, &kustomization.to_string());
    }

    fn push(&self, version: &str) -> String {
        let revision = format!("main@sha1:{version}");
        set_status(
            self.0,
            "gitrepository shop",
            json!({ "artifact": { "revision": revision } }),
        );
        revision
    }
}

impl System for Kustomize<'_> {
    const KEEPS_HISTORY: bool = true;

    async fn deploy(&self, version: &str) {
        let revision = self.push(version);
        let mut deployment = deployment(version);
        deployment["metadata"]["labels"] = owner_labels(self.0, "kustomize", "shop");
        self.0.shop.kubectl(APPLY, &deployment.to_string());
        self.0.shop.settle(SERVICE);
        set_status(
            self.0,
            KUSTOMIZATION,
            json!({ "lastAttemptedRevision": revision }),
        );
    }

    async fn running(&self) -> String {
        image_tag(&self.0.shop.get("deployment checkout"))
    }

    async fn help_along(&self, _: &Gate, _: &Approval) {
        self.0.shop.ready_pods();
    }
}

#[tokio::test]
async fn a_kustomization_conforms_and_stays_suspended_under_its_parent() {
    let fixture = Fixture::new("flux-kustomize", &["sitrep-flux", "sitrep-rollback"]);
    let flux = Kustomize(&fixture);
    create_source(&fixture, "GitRepository");
    flux.apply_from_parent(json!({}));
    let spec = || fixture.system.get(KUSTOMIZATION)["spec"].take();
    let original = spec();
    let table = json!({ "namespace": fixture.system.namespace, "kustomization": "shop", "kubernetes": fixture.workload("deployment") });
    let service = fixture.service("flux", table);
    let (_gate, done) = conform(&flux, service.clone()).await;
    assert_masked(&done, "registry.test/shop:v1");
    flux.apply_from_parent(json!({}));
    assert_eq!(spec()["suspend"], true);
    let written = fixture
        .shop
        .get("deployment checkout --show-managed-fields");
    assert_says(
        &written["metadata"]["managedFields"].to_string(),
        "kubectl-sitrep",
    );

    let early = sync_command(&service).await;
    assert_says(&early.warnings[0], "still has main@sha1:v4");
    flux.push("v5");
    assert_overtaken(send_sync(&service, &early).await);
    assert_says(
        &sync_command(&service).await.warnings[0],
        "Resuming deploys main@sha1:v5",
    );
    toggle_sync(&service).await;
    assert_eq!(spec(), original);

    let command = draft(&service, "v2").await.unwrap();
    assert_overtaken(service.executor.send("key", &command).await);
    assert_eq!(flux.running().await, "v1");

    let plain = fixture.service("kubernetes", fixture.workload("deployment"));
    assert_says(
        &draft(&plain, "v2").await.unwrap_err(),
        r#"flux = { namespace = "flux-kustomize-system", kustomization = "shop", kubernetes = { namespace = "flux-kustomize", deployment = "checkout" } }"#,
    );

    let pause = sync_command(&service).await;
    assert!(fixture.system.accepts(KUSTOMIZATION, &pause.payload));
    flux.apply_from_parent(json!({ "suspend": false }));
    assert!(!fixture.system.accepts(KUSTOMIZATION, &pause.payload));
    assert_says(
        &draft(&service, "v2").await.unwrap_err(),
        "/root sets spec.suspend",
    );
    flux.apply_from_parent(json!({ "suspend": true }));
    assert_eq!(sync_status(&service).await, SyncStatus::Off);
}

struct HelmController<'a>(Releases<'a>);

impl System for HelmController<'_> {
    const KEEPS_HISTORY: bool = true;

    async fn deploy(&self, version: &str) {
        self.0.upgrade(version, "--force-conflicts").unwrap();
        // Flux applies under its own name, which the binary cannot.
        let manifest = self.0.cluster.helm("get manifest checkout").unwrap();
        self.0.cluster.kubectl(
            "apply --server-side --field-manager=helm-controller -f -",
            &manifest,
        );
    }

    async fn running(&self) -> String {
        self.0.running().await
    }

    async fn help_along(&self, gate: &Gate, approval: &Approval) {
        self.0.help_along(gate, approval).await;
    }
}

#[tokio::test]
async fn a_helm_release_conforms_and_the_helm_executor_alone_refuses_it() {
    let fixture = Fixture::new("flux-helm", &["sitrep-flux", "sitrep-helm"]);
    let system = &fixture.system;
    let release = json!({ "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": { "name": "shop" }, "spec": { "chart": {} } });
    system.kubectl("create -f -", &release.to_string());
    create_source(&fixture, "HelmChart");
    set_status(
        &fixture,
        "helmchart shop",
        json!({ "artifact": { "revision": "0.1.0" } }),
    );
    let status = json!({ "helmChart": format!("{}/shop", system.namespace), "lastAttemptedRevision": "0.1.0" });
    set_status(&fixture, "helmrelease shop", status);

    let flux = HelmController(Releases::new(
        &fixture.shop,
        owner_labels(&fixture, "helm", "shop"),
    ));
    let table = json!({ "namespace": system.namespace, "helm_release": "shop", "helm": fixture.workload("release") });
    let service = fixture.service("flux", table);
    let (_gate, done) = conform(&flux, service.clone()).await;
    assert_masked(&done, r#"["rollback","checkout","1","#);

    assert_says(&sync_command(&service).await.warnings[0], "still has 0.1.0");
    system.merge(
        "helmrelease shop",
        json!({ "spec": { "values": { "image": { "tag": "v5" } } } }),
    );
    assert_says(
        &sync_command(&service).await.warnings[0],
        "the HelmRelease's changed settings",
    );

    let alone = fixture.service("helm", fixture.workload("release"));
    assert_says(
        &draft(&alone, "v2").await.unwrap_err(),
        r#"helm_release = "shop", helm = {"#,
    );
}
