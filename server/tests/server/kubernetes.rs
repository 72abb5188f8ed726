//! The Kubernetes executor against a real API server, with the Role from the manual.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use sitrep_model::{Approval, ApprovalStatus, Rollback, StepState};
use tempfile::TempDir;

use crate::cluster::{Cluster, image_tag};
use crate::conformance::*;
use crate::running::{Running, eventually};
use crate::support::{BINARY, folder_with, outcome_of, sitrep};

const MANUAL: &str = include_str!("../../../docs/executors.md");
/// Is given all that checkout is, and is rolled back by kubectl.
const TWIN: &str = "twin";

fn manifest(name: &str, version: &str) -> String {
    let container = json!({ "name": "app", "image": format!("registry.test/shop:{version}"), "env": [{ "name": format!("SINCE_{version}"), "value": "ü" }] });
    let annotations = json!({ "kubernetes.io/change-cause": format!("Ship {version}"), format!("added-in-{version}"): "yes" });
    // Both select the same pods, so that only ownership tells their ReplicaSets apart.
    let labels = json!({ "app": "shop" });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": name, "annotations": annotations },
        "spec": { "replicas": 2, "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": { "containers": [container] } } },
    })
    .to_string()
}

impl System for Cluster {
    const KEEPS_HISTORY: bool = true;

    async fn deploy(&self, version: &str) {
        for name in [SERVICE, TWIN] {
            self.kubectl("apply -f -", &manifest(name, version));
            eventually("it has a ReplicaSet", || {
                let is_it = |set: &Value| {
                    set["metadata"]["ownerReferences"][0]["name"] == name
                        && set.to_string().contains(&format!("shop:{version}"))
                };
                self.get("replicasets")["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(is_it)
            });
            self.settle(name);
        }
    }

    async fn running(&self) -> String {
        image_tag(&self.get("deployment checkout"))
    }

    async fn help_along(&self, _: &Gate, _: &Approval) {
        self.ready_pods();
    }
}

fn folder_with_settings(kubeconfig: &Path) -> TempDir {
    let settings = format!(
        "[services.checkout]\nkubernetes = {{ namespace = 'shop', deployment = 'checkout', kubeconfig = '{}' }}",
        kubeconfig.display()
    );
    folder_with(&[("sitrep.toml", &settings)])
}

pub fn configured_binary(folder: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command
        .args(["--config", "sitrep.toml"])
        .current_dir(folder);
    command
}

fn assert_proxy_variables_are_honoured(cluster: &Cluster, kubeconfig: &Path) {
    let folder = folder_with_settings(kubeconfig);
    let (proxy, requests) = cluster.start_proxy();
    for (no_proxy, is_proxied) in [("127.0.0.1", false), ("other.test", true)] {
        let mut check = configured_binary(folder.path());
        check
            .arg("check")
            .env("HTTPS_PROXY", &proxy)
            .env("NO_PROXY", no_proxy);
        let printed = outcome_of(&mut check).unwrap();
        assert!(printed.contains("It runs v1"), "{printed}");
        assert_eq!(requests.try_recv().is_ok(), is_proxied, "{no_proxy}");
    }
}

#[tokio::test]
async fn it_does_what_kubectl_does_with_least_privilege() {
    let cluster = Cluster::start();
    cluster.kubectl("create namespace shop", "");
    cluster.kubectl(
        "apply -f -",
        MANUAL
            .split("```yaml")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap(),
    );
    let kubeconfig =
        cluster.kubeconfig("sitrep", cluster.kubectl("create token sitrep", "").trim());
    let settings = |name| {
        managed(
            json!({ "kubernetes": { "namespace": "shop", "deployment": name, "kubeconfig": kubeconfig } }),
        )
    };
    let (gate, done) = conform(&cluster, settings(SERVICE)).await;
    assert!(
        done.state
            .outcome()
            .unwrap()
            .contains("revision 5: 2 of 2 pods updated, 2 of 2 available")
    );
    assert!(
        settings(TWIN)
            .executor
            .inspect(SERVICE)
            .await
            .unwrap_err()
            .to_string()
            .contains("403")
    );

    cluster.kubectl("rollout undo deployment/twin --to-revision=1", "");
    eventually("the twin has a new revision", || {
        cluster.get("deployment twin")["metadata"]["annotations"]["deployment.kubernetes.io/revision"]
            == "5"
    });
    let state = |name: &str| {
        let deployment = cluster.get(&format!("deployment {name}"));
        let history = cluster.kubectl(&format!("rollout history deployment/{name}"), "");
        json!([
            deployment["spec"],
            deployment["metadata"]["annotations"],
            history
        ])
        .to_string()
        .replace(name, "NAME")
    };
    assert_eq!(state(SERVICE), state(TWIN));

    assert_proxy_variables_are_honoured(&cluster, &kubeconfig);

    let executor = settings(SERVICE).executor;
    let live = executor.inspect(SERVICE).await.unwrap().unwrap();
    let rollback = Rollback {
        environment: None,
        service: SERVICE.to_owned(),
        from_version: "v1".to_owned(),
        to_version: "v3".to_owned(),
    };
    let patch = executor.prepare(&rollback, &live).await.unwrap().payload;
    assert!(cluster.accepts("deployment checkout", &patch));

    cluster.kubectl("rollout pause deployment/checkout", "");
    assert!(
        gate.propose("v2").await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("paused")
    );
    cluster.kubectl("rollout resume deployment/checkout", "");
    cluster.kubectl(
        "annotate deployment checkout configmanagement.gke.io/managed=enabled",
        "",
    );
    let id = gate.propose("v2").await["approval_id"]
        .as_str()
        .unwrap()
        .to_owned();
    cluster.kubectl(
        r#"patch deployment checkout -p {"spec":{"replicas":3,"progressDeadlineSeconds":2}}"#,
        "",
    );
    // A rollout that the controller meets together with a scaling keeps its old condition, and never times out.
    eventually("the controller has scaled it", || {
        cluster.get("deployment checkout")["status"]["updatedReplicas"] == 3
    });
    assert_eq!(gate.approve(&id).await, Ok(()), "scaling is no deployment");
    let stuck = gate.until_over(gate.execute(&id).await, async |_| {}).await;
    let step = &stuck.steps()[0];
    assert_eq!(
        (stuck.status(), step.state),
        (ApprovalStatus::Failed, StepState::Stuck),
        "{stuck:?}"
    );
    assert!(
        step.detail.contains("progress deadline")
            && step.command.live.warnings[0].starts_with("Config Sync manages")
    );

    // The server itself refuses a patch that was made for another template, however late that changed.
    assert!(!cluster.accepts("deployment checkout", &patch));
}

/// Starts every literal value in [`manifest_with_secrets`].
pub const SECRET: &str = "zebra-quartz";

fn manifest_with_secrets(version: &str) -> String {
    let variables = |place: &str| json!([{ "name": "DATABASE", "value": format!("{SECRET}-{place}-{version}") }]);
    let mut manifest: Value = serde_json::from_str(&manifest(SERVICE, version)).unwrap();
    manifest["metadata"]["annotations"]["kubernetes.io/change-cause"] = json!(format!(
        "kubectl set env deployment/checkout DATABASE={SECRET}-app-{version}"
    ));
    let pod = &mut manifest["spec"]["template"]["spec"];
    pod["initContainers"] = json!([{ "name": "migrate", "image": "registry.test/migrate:1", "env": variables("init") }]);
    let container = &mut pod["containers"][0];
    container["env"] = variables("app");
    container["args"] = json!([format!("--database={SECRET}-app-{version}")]);
    container["livenessProbe"] =
        json!({ "httpGet": { "port": 80, "httpHeaders": variables("probe") } });
    manifest.to_string()
}

/// Makes the API server refuse every change to a Deployment, with a message that quotes a literal value.
fn refuse_updates(cluster: &Cluster) {
    let api_version = "admissionregistration.k8s.io/v1";
    let rule = json!({ "apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"] });
    let message = "'Frozen with ' + object.spec.template.spec.containers[0].env[0].value";
    let policy = json!({
        "apiVersion": api_version, "kind": "ValidatingAdmissionPolicy", "metadata": { "name": "freeze" },
        "spec": { "matchConstraints": { "resourceRules": [rule] }, "validations": [{ "expression": "false", "messageExpression": message }] },
    });
    let binding = json!({
        "apiVersion": api_version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": { "name": "freeze" },
        "spec": { "policyName": "freeze", "validationActions": ["Deny"] },
    });
    for object in [policy, binding] {
        cluster.kubectl("apply -f -", &object.to_string());
    }
    eventually("the policy is in force", || {
        cluster
            .try_kubectl(
                "annotate deployment checkout tried=yes --dry-run=server",
                "",
            )
            .is_err_and(|refusal| refusal.contains(SECRET))
    });
}

#[test]
fn the_cluster_gets_the_literal_values_and_no_reader_does() {
    let cluster = Cluster::start();
    cluster.kubectl("create namespace shop", "");
    let deploy = |version: &str| {
        cluster.kubectl("apply -f -", &manifest_with_secrets(version));
        cluster.settle(SERVICE);
        cluster.get("deployment checkout")["spec"]["template"].take()
    };
    let first_template = deploy("v1");
    deploy("v2");

    let folder = folder_with_settings(&cluster.kubeconfig("sitrep", "test-only"));
    let server = Running::start_with(configured_binary(folder.path()), folder.path());
    let ask = |route: &str, body: Value| {
        let reply = server.ask(route, body);
        assert_eq!(reply.status, 200, "{route}: {}", reply.text);
        assert!(!reply.text.contains(SECRET), "{route}: {}", reply.text);
        reply
    };
    let tool =
        |name: &str, arguments: Value| ask(&format!("POST /api/tools/{name}"), arguments).json();
    ask(
        "POST /api/incidents",
        json!({ "title": "Errors", "service": SERVICE, "severity": "SEV-2" }),
    );
    let incidents = ask("GET /api/incidents", Value::Null).json();
    let incident = incidents["incidents"][0]["id"].as_str().unwrap();
    let read_everything = || {
        tool("get_incident", json!({}));
        tool("get_investigation_context", json!({}));
        tool("get_service", json!({ "service": SERVICE }));
        tool("get_deployments", json!({ "service": SERVICE }));
        for path in [
            "/approvals",
            "/services/checkout?tab=deployments",
            "/audit",
            "/api/audit?format=csv",
            "/api/audit?format=jsonl",
        ] {
            ask(&format!("GET {path}"), Value::Null);
        }
        ask(&format!("GET /incidents/{incident}"), Value::Null);
    };
    let propose_and_approve = |version: &str| {
        let proposed = tool(
            "propose_rollback",
            json!({ "service": SERVICE, "to_version": version, "reason": "Why" }),
        );
        let id = proposed["approval_id"]
            .as_str()
            .unwrap_or_else(|| panic!("{proposed}"));
        read_everything();
        let printed = sitrep(folder.path(), &format!("approve {id}")).unwrap();
        assert!(
            printed.contains("DATABASE")
                && printed.contains("[masked, changed]")
                && !printed.contains(SECRET),
            "{printed}"
        );
        json!({ "approval_id": id })
    };

    let approval = propose_and_approve("v1");
    eventually("it is rolled back", || {
        cluster.ready_pods();
        tool("rollback_deployment", approval.clone())["status"] == "executed"
    });
    assert_eq!(
        cluster.get("deployment checkout")["spec"]["template"],
        first_template
    );
    assert!(
        first_template
            .to_string()
            .contains(&format!("{SECRET}-init-v1"))
    );

    refuse_updates(&cluster);
    let approval = propose_and_approve("v2");
    eventually("the refusal is quoted", || {
        tool("rollback_deployment", approval.clone())
            .to_string()
            .contains("Frozen with [masked]")
    });
    read_everything();

    let export = |format: &str| {
        sitrep(
            folder.path(),
            &format!("export {incident} --format {format} --out exported.{format}"),
        )
        .unwrap();
        std::fs::read(folder.path().join(format!("exported.{format}"))).unwrap()
    };
    assert!(!String::from_utf8_lossy(&export("markdown")).contains(SECRET));
    let bundle = export("bundle");
    let header_end = bundle.iter().position(|byte| *byte == b'\n').unwrap();
    let archive = zstd::decode_all(&bundle[header_end + 1..]).unwrap();
    let archive = String::from_utf8_lossy(&archive);
    assert!(archive.contains("[masked, changed]") && !archive.contains(SECRET));
}
