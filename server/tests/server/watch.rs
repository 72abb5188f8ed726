//! The watch of a cluster against a real API server, with the role from the manual.

use std::process::Command;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::running::{Running, eventually};
use crate::support::{BINARY, folder_with, outcome_of};

const MANUAL: &str = include_str!("../../../docs/kubernetes.md");
const PASSWORD: &str = "made-up-Zq81xT";

fn manifest(version: &str) -> String {
    let env = json!([
        { "name": "OTEL_SERVICE_NAME", "value": "catalog" },
        { "name": "PLAIN", "value": format!("{PASSWORD}-{version}") },
    ]);
    let container = json!({ "name": "app", "image": format!("registry.test/catalog:{version}"), "env": env, "args": [PASSWORD] });
    let labels = json!({ "app": "shop" });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "shop-catalog" },
        "spec": { "replicas": 2, "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": { "containers": [container] } } },
    })
    .to_string()
}

/// Does a kubelet's part for the pods that wait: it takes them, and fails to pull their image.
fn fail_to_pull(cluster: &Cluster) {
    let status = r#"{"status":{"containerStatuses":[{"name":"app","image":"","imageID":"","ready":false,"restartCount":0,"state":{"waiting":{"reason":"ImagePullBackOff"}}}]}}"#;
    let pending = cluster.kubectl(
        "get pods --field-selector status.phase=Pending,spec.nodeName= -o name",
        "",
    );
    for pod in pending.lines() {
        let name = pod.trim_start_matches("pod/");
        let binding = json!({ "apiVersion": "v1", "kind": "Binding", "metadata": { "name": name }, "target": { "kind": "Node", "name": "node-1" } });
        cluster.kubectl("create -f -", &binding.to_string());
        cluster.kubectl(
            &format!("patch {pod} --subresource=status --type=merge -p {status}"),
            "",
        );
    }
}

#[test]
fn a_failed_rollout_is_seen_explained_and_recorded_without_its_secrets() {
    let cluster = Cluster::start();
    cluster.kubectl("create namespace shop", "");
    let role = MANUAL.split("```yaml").nth(1).unwrap().split("```").next();
    cluster.kubectl("apply -f -", role.unwrap());
    for denied in [
        "get secrets",
        "list configmaps",
        "patch deployments",
        "delete pods",
    ] {
        let asked = format!("auth can-i {denied} --as system:serviceaccount:shop:sitrep");
        assert!(cluster.try_kubectl(&asked, "").is_err(), "{denied}");
    }
    let token = cluster.kubectl("create token sitrep", "");
    let kubeconfig = cluster.kubeconfig("watch", token.trim());
    let settings = format!(
        "[[kubernetes]]\nnamespaces = ['shop']\nkubeconfig = '{}'",
        kubeconfig.display()
    );
    let folder = folder_with(&[("sitrep.toml", &settings)]);
    let command = || {
        let mut command = Command::new(BINARY);
        command
            .args(["--config", "sitrep.toml"])
            .current_dir(folder.path());
        command
    };
    let checked = outcome_of(command().arg("check")).unwrap();
    assert!(
        checked.contains("will be watched") && !checked.contains("cannot list"),
        "{checked}"
    );

    cluster.kubectl("apply -f -", &manifest("v1"));
    let mut server = Running::start_with(command(), folder.path());
    let call = |tool: &str, arguments: Value| {
        server
            .ask(&format!("POST /api/tools/{tool}"), arguments)
            .json()
    };
    let catalog = || call("get_service", json!({ "service": "catalog" }));
    let explain = || -> Value {
        let printed =
            outcome_of(command().args(["explain", "--from", "now-10m", "--to", "now", "--json"]));
        serde_json::from_str(&printed.unwrap()).unwrap()
    };
    eventually("both pods are seen to be ready", || {
        cluster.ready_pods();
        catalog()["kubernetes"]["ready"] == 2
    });
    assert_eq!(explain()["verdict"], "no_change");

    cluster.kubectl("apply -f -", &manifest("v2"));
    eventually("the new pod is seen to fail", || {
        fail_to_pull(&cluster);
        catalog()["pods"][0]["status"] == "ImagePullBackOff"
    });
    let deployments =
        || call("get_deployments", json!({ "service": "catalog" }))["deployments"].take();
    eventually("the rollout is recorded", || {
        deployments()[0]["version"] == "v2"
    });
    let brief = explain();
    let cause = brief["lead"]["cause"]["text"].as_str().unwrap();
    assert!(
        cause.starts_with(
            "catalog's new pods cannot pull image registry.test/catalog:v2, since the rollout at"
        ),
        "{brief:#}"
    );
    assert_eq!(
        brief["lead"]["next_step"]["text"],
        "Roll back catalog to v1."
    );
    let diff = call(
        "get_deployments",
        json!({ "deployment_id": deployments()[0]["id"] }),
    )
    .to_string();
    for line in [
        "+containers[app].image: registry.test/catalog:v2",
        "+containers[app].env[PLAIN]: [masked, changed]",
    ] {
        assert!(diff.contains(line), "{diff}");
    }
    eventually("the controller's events are seen", || {
        catalog()["events"]
            .to_string()
            .contains("ScalingReplicaSet")
    });

    cluster.kubectl("rollout undo deployment/shop-catalog", "");
    eventually("the fault has gone", || explain()["verdict"] == "no_change");
    eventually("the undo is recorded", || {
        deployments()[0]["version"] == "v1"
    });
    cluster.kubectl("scale deployment/shop-catalog --replicas 0", "");
    eventually("the scaling is blamed", || {
        let suspect = explain()["suspects"].take()[0].clone();
        suspect["summary"]
            .to_string()
            .contains("catalog is scaled to zero replicas")
            && suspect["cause"]["kind"] == "config"
    });

    assert!(server.signal("TERM").success());
    for file in std::fs::read_dir(folder.path().join("sitrep-data")).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(PASSWORD));
    }
}
