//! The Helm chart, installed on a real API server. With no kubelet its pod does not start, so the binary runs beside it.

use std::process::Command;

use serde_json::json;

use crate::cluster::Cluster;
use crate::running::eventually;
use crate::support::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/helm/sitrep");

#[test]
fn the_chart_installs_a_restricted_pod_whose_role_only_reads_and_whose_settings_work() {
    let cluster = Cluster::start();
    cluster.helm(&format!("lint --strict {CHART}")).unwrap();
    cluster.kubectl("create namespace shop", "");
    cluster.kubectl(
        "label namespace shop pod-security.kubernetes.io/enforce=restricted",
        "",
    );
    cluster.helm(&format!("install sitrep {CHART}")).unwrap();
    eventually("the pod is admitted", || {
        cluster.try_kubectl("get pod sitrep-0", "").is_ok()
    });
    let may = |what: &str| {
        cluster
            .try_kubectl(
                &format!("auth can-i {what} --as system:serviceaccount:shop:sitrep"),
                "",
            )
            .is_ok()
    };
    assert!(may("watch pods --all-namespaces") && may("list nodes"));
    for denied in [
        "get secrets",
        "list configmaps",
        "patch deployments",
        "delete pods",
    ] {
        assert!(!may(denied), "{denied}");
    }

    let values = json!({
        "publicUrl": "https://sitrep.test", "ingress": { "enabled": true, "tlsSecretName": "tls" }, "watch": { "namespaces": ["shop"] },
        "settings": "default_environment = \"production\"\n[services.cart]\nowner = \"Payments\"",
    });
    let folder = folder_with(&[("values.json", &values.to_string())]);
    cluster
        .helm(&format!(
            "upgrade sitrep {CHART} --values {}/values.json",
            folder.path().display()
        ))
        .unwrap();
    eventually("the role is narrowed", || {
        may("watch pods") && !may("watch pods --all-namespaces")
    });
    assert_eq!(
        cluster.get("ingress sitrep")["spec"]["rules"][0]["host"],
        "sitrep.test"
    );

    // Outside a pod, the service account's token comes from a kubeconfig.
    let kubeconfig =
        cluster.kubeconfig("sitrep", cluster.kubectl("create token sitrep", "").trim());
    let settings = cluster.get("configmap sitrep")["data"]["sitrep.toml"].take();
    let file = folder.path().join("sitrep.toml");
    std::fs::write(
        &file,
        format!(
            "{}\nkubeconfig = '{}'",
            settings.as_str().unwrap(),
            kubeconfig.display()
        ),
    )
    .unwrap();
    let mut command = Command::new(BINARY);
    for variable in
        cluster.get("statefulset sitrep")["spec"]["template"]["spec"]["containers"][0]["env"]
            .as_array()
            .unwrap()
    {
        command.env(
            variable["name"].as_str().unwrap(),
            variable["value"].as_str().unwrap(),
        );
    }
    let checked = outcome_of(
        command
            .env("SITREP_CONFIG", file)
            .arg("check")
            .current_dir(folder.path()),
    )
    .unwrap();
    assert!(
        checked.contains("Pages: https://sitrep.test") && checked.contains("will be watched"),
        "{checked}"
    );

    cluster.helm("uninstall sitrep").unwrap();
    assert!(
        cluster
            .try_kubectl("get persistentvolumeclaim data-sitrep-0", "")
            .is_ok()
    );
}
