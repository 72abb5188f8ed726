//! The `helm` executor, with the real binary.

use serde_json::{Value, json};
use sitrep_model::{Approval, StepState};
use tempfile::TempDir;

use super::fixture::*;
use crate::cluster::{Cluster, image_tag};
use crate::conformance::*;
use crate::kubernetes::{SECRET, configured_binary};
use crate::running::{Running, eventually};
use crate::support::{folder_with, outcome_of, sitrep};

/// The container is named after a value, so that Helm's errors quote one.
const TEMPLATE: &str = "apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  labels: {{- toYaml .Values.labels | nindent 4 }}
spec:
  selector: { matchLabels: { app: shop } }
  template:
    metadata: { labels: { app: shop } }
    spec:
      containers:
        - name: {{ .Values.password }}
          image: registry.test/shop:{{ .Values.image.tag }}
";

pub struct Releases<'a> {
    pub cluster: &'a Cluster,
    chart: TempDir,
}

impl Releases<'_> {
    pub fn new(cluster: &Cluster, labels: Value) -> Releases<'_> {
        let chart = folder_with(&[
            (
                "Chart.yaml",
                "{ apiVersion: v2, name: shop, version: 0.1.0 }",
            ),
            ("values.yaml", &json!({ "labels": labels }).to_string()),
            ("templates/deployment.yaml", TEMPLATE),
        ]);
        Releases { cluster, chart }
    }

    pub fn upgrade(&self, version: &str, flags: &str) -> Result<String, String> {
        let chart = self.chart.path().display();
        self.cluster.helm(&format!(
            "upgrade --install checkout {chart} --set image.tag={version},password={SECRET} {flags}"
        ))
    }
}

impl System for Releases<'_> {
    const KEEPS_HISTORY: bool = true;

    async fn deploy(&self, version: &str) {
        self.upgrade(version, "").unwrap();
    }

    async fn running(&self) -> String {
        image_tag(&self.cluster.get("deployment checkout"))
    }

    async fn help_along(&self, _: &Gate, _: &Approval) {
        self.cluster.ready_pods();
    }
}

#[tokio::test]
async fn it_conforms_and_the_next_upgrade_works() {
    let fixture = Fixture::new("helm-conforms", &["sitrep-helm"]);
    let releases = Releases::new(&fixture.shop, json!({ "app": "shop" }));
    let service = fixture.service("helm", fixture.workload("release"));
    let (_gate, done) = conform(&releases, service).await;
    assert_masked(
        &done,
        r#"["rollback","checkout","1","--namespace=helm-conforms","#,
    );
    assert_says(done.state.outcome().unwrap(), "Helm revision 5 is deployed");
    assert_eq!(
        fixture.shop.get("deployment checkout")["status"]["availableReplicas"],
        1
    );
    releases.upgrade("v5", "").unwrap();
    assert_eq!(releases.running().await, "v5");

    let plain = fixture.service("kubernetes", fixture.workload("deployment"));
    assert_says(
        &draft(&plain, "v1").await.unwrap_err(),
        r#"helm = { namespace = "helm-conforms", release = "checkout" }"#,
    );
}

#[tokio::test]
async fn a_pending_release_is_refused_and_a_failure_quotes_no_value() {
    let fixture = Fixture::new("helm-fails", &["sitrep-helm"]);
    let cluster = &fixture.shop;
    let releases = Releases::new(cluster, json!({ "app": "shop" }));
    let service = fixture.service("helm", fixture.workload("release"));
    releases.deploy("v1").await;
    releases.deploy("v2").await;

    // No pod is ready, so Helm is still waiting when `send` returns.
    let gate = Gate::new(service.clone()).await;
    let begun = gate.begin("v1").await;
    assert_eq!(begun.steps()[0].state, StepState::RollingOut, "{begun:?}");
    assert_says(
        &draft(&service, "v2").await.unwrap_err(),
        "revision 3 is pending-rollback",
    );
    gate.until_over(begun, async |_| cluster.ready_pods()).await;

    cluster.kubectl(
        "set image deployment/checkout *=registry.test/shop:by-hand",
        "",
    );
    let failed = gate.until_over(gate.begin("v2").await, async |_| {}).await;
    let step = &failed.steps()[0];
    assert_eq!(step.state, StepState::Stuck, "{failed:?}");
    assert_says(&step.detail, "conflict");
    assert_says(&step.detail, "[masked]");
    assert_masked(&failed, "rollback");
}

#[test]
fn helm_finishes_its_one_rollback_although_the_server_is_killed() {
    let fixture = Fixture::new("helm-crash", &["sitrep-helm"]);
    let cluster = &fixture.shop;
    let releases = Releases::new(cluster, json!({ "app": "shop" }));
    for version in ["v1", "v2"] {
        releases.upgrade(version, "").unwrap();
    }
    let settings = format!(
        "[services.checkout]\nhelm = {{ namespace = 'helm-crash', release = 'checkout', kubeconfig = '{}' }}",
        fixture.kubeconfig.display()
    );
    let folder = folder_with(&[("sitrep.toml", &settings)]);
    let checked = outcome_of(configured_binary(folder.path()).arg("check")).unwrap();
    assert_says(&checked, "It runs v2 (Helm revision 2)");

    let start = || Running::start_with(configured_binary(folder.path()), folder.path());
    let mut server = start();
    server.tool(
        "propose_rollback",
        json!({ "service": SERVICE, "to_version": "v1", "reason": "Why" }),
    );
    sitrep(folder.path(), "approve apr-1").unwrap();
    let history = || cluster.helm("history checkout").unwrap();
    eventually("Helm has begun", || history().contains("pending-rollback"));
    server.signal("KILL");

    let server = start();
    eventually("the rollback is recorded", || {
        cluster.ready_pods();
        server.tool("rollback_deployment", json!({ "approval_id": "apr-1" }))["status"]
            == "executed"
    });
    assert_eq!(history().matches("Rollback to 1").count(), 1);
}
