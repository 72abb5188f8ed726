//! Namespaces for one test, on a control plane that the tests share while any of them runs.

use std::assert_matches;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};
use sitrep_executors::{ManagedService, Progress, SendOutcome, SyncStatus, mask_payload};
use sitrep_model::{Approval, Rollback, RollbackCommand, SyncCommand};

use crate::cluster::{Cluster, ControlPlane};
use crate::conformance::{SERVICE, managed};
use crate::kubernetes::SECRET;

const MANUALS: [&str; 2] = [
    include_str!("../../../../docs/executors.md"),
    include_str!("../../../../docs/gitops.md"),
];
/// The group, version, kind and plural of each custom resource.
const CUSTOM_RESOURCES: [[&str; 4]; 7] = [
    ["argoproj.io", "v1alpha1", "Application", "applications"],
    [
        "argoproj.io",
        "v1alpha1",
        "ApplicationSet",
        "applicationsets",
    ],
    ["argoproj.io", "v1alpha1", "Rollout", "rollouts"],
    [
        "kustomize.toolkit.fluxcd.io",
        "v1",
        "Kustomization",
        "kustomizations",
    ],
    [
        "helm.toolkit.fluxcd.io",
        "v2",
        "HelmRelease",
        "helmreleases",
    ],
    [
        "source.toolkit.fluxcd.io",
        "v1",
        "GitRepository",
        "gitrepositories",
    ],
    ["source.toolkit.fluxcd.io", "v1", "HelmChart", "helmcharts"],
];

static SHARED: Mutex<Weak<ControlPlane>> = Mutex::new(Weak::new());

fn definition([group, version, kind, plural]: [&str; 4]) -> Value {
    let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let mut version = json!({ "name": version, "served": true, "storage": true, "schema": schema });
    // An Application's status is written with the rest of it.
    if kind != "Application" {
        version["subresources"] = json!({ "status": {} });
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": { "name": format!("{plural}.{group}") },
        "spec": { "group": group, "scope": "Namespaced", "names": { "kind": kind, "plural": plural }, "versions": [version] },
    })
}

fn shared_control_plane() -> Arc<ControlPlane> {
    let mut shared = SHARED.lock().unwrap();
    if let Some(running) = shared.upgrade() {
        return running;
    }
    let cluster = Cluster::start();
    let list =
        json!({ "apiVersion": "v1", "kind": "List", "items": CUSTOM_RESOURCES.map(definition) });
    cluster.kubectl("create -f -", &list.to_string());
    cluster.kubectl("wait --for=condition=Established crd --all", "");
    *shared = Arc::downgrade(&cluster.control_plane);
    cluster.control_plane
}

fn documented_role(name: &str) -> &'static str {
    let blocks = MANUALS.iter().flat_map(|manual| manual.split("```"));
    let heading = format!("kind: Role\nmetadata: {{ name: {name},");
    let mut documents = blocks.flat_map(|block| block.trim_start_matches("yaml").split("---"));
    documents.find(|it| it.contains(&heading)).unwrap()
}

pub struct Fixture {
    /// Where the workloads run.
    pub shop: Cluster,
    /// Where the resources of Argo CD and Flux are.
    pub system: Cluster,
    pub token: String,
    pub kubeconfig: PathBuf,
}

impl Fixture {
    /// Gives Sitrep the manual's Roles of these names, and nothing else.
    pub fn new(name: &str, roles: &[&str]) -> Fixture {
        let control_plane = shared_control_plane();
        let [shop, system] = [name.to_owned(), format!("{name}-system")].map(|namespace| Cluster {
            control_plane: control_plane.clone(),
            namespace,
        });
        for cluster in [&shop, &system] {
            cluster.kubectl(&format!("create namespace {}", cluster.namespace), "");
        }
        shop.kubectl("create serviceaccount sitrep", "");
        for role in roles {
            let manifest = documented_role(role);
            let is_for_workloads = manifest.contains("namespace: shop");
            let cluster = if is_for_workloads { &shop } else { &system };
            let mut manifest = manifest.to_owned();
            for documented in ["shop", "argocd", "flux-system"] {
                manifest = manifest.replace(&format!(", namespace: {documented} }}"), " }");
            }
            cluster.kubectl("create -f -", &manifest);
            let binding =
                format!("create rolebinding {role} --role {role} --serviceaccount {name}:sitrep");
            cluster.kubectl(&binding, "");
        }
        let token = shop.kubectl("create token sitrep", "").trim().to_owned();
        Fixture {
            kubeconfig: shop.kubeconfig(name, &token),
            token,
            shop,
            system,
        }
    }

    /// Builds a service whose executor `name` has this table, and Sitrep's kubeconfig.
    pub fn service(&self, name: &str, mut table: Value) -> ManagedService {
        table["kubeconfig"] = json!(self.kubeconfig);
        managed(json!({ name: table }))
    }

    /// Returns the table that names checkout under `key`, such as "deployment".
    pub fn workload(&self, key: &str) -> Value {
        json!({ "namespace": self.shop.namespace, key: SERVICE })
    }
}

pub fn pod_template(version: &str) -> Value {
    let env = json!([{ "name": "DATABASE", "value": format!("{SECRET}-{version}") }]);
    let container =
        json!({ "name": "app", "image": format!("registry.test/shop:{version}"), "env": env });
    json!({ "metadata": { "labels": { "app": "shop" } }, "spec": { "containers": [container] } })
}

pub fn deployment(version: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": SERVICE },
        "spec": { "replicas": 1, "selector": { "matchLabels": { "app": "shop" } }, "template": pod_template(version) },
    })
}

/// Drafts a rollback without the gate. Returns the executor's refusal, if it has one.
pub async fn draft(service: &ManagedService, version: &str) -> Result<RollbackCommand, String> {
    let executor = &service.executor;
    let live = executor.inspect(SERVICE).await.unwrap().unwrap();
    let rollback = Rollback {
        service: SERVICE.to_owned(),
        environment: None,
        from_version: live.version.clone(),
        to_version: version.to_owned(),
    };
    let prepared = executor.prepare(&rollback, &live).await;
    let prepared = prepared.map_err(|error| error.to_string())?;
    Ok(RollbackCommand {
        rollback,
        executor: executor.name().to_owned(),
        destination: prepared.destination,
        address_digest: String::new(),
        payload: prepared.payload,
        live,
        deployment_id: None,
    })
}

pub async fn progress(service: &ManagedService, command: &RollbackCommand) -> Progress {
    service.executor.progress(command).await.unwrap().unwrap()
}

pub async fn sync_status(service: &ManagedService) -> SyncStatus {
    service.executor.sync().unwrap().status().await.unwrap()
}

/// Drafts the pause or the resumption, whichever is next.
pub async fn sync_command(service: &ManagedService) -> SyncCommand {
    match sync_status(service).await {
        SyncStatus::Running { pause: command } | SyncStatus::Paused { resume: command } => {
            assert!(!format!("{command:?}").contains(SECRET), "{command:?}");
            command
        }
        SyncStatus::Off => panic!("sync is off"),
    }
}

pub async fn send_sync(service: &ManagedService, command: &SyncCommand) -> SendOutcome {
    service
        .executor
        .sync()
        .unwrap()
        .send(&command.payload)
        .await
}

pub async fn toggle_sync(service: &ManagedService) {
    let outcome = send_sync(service, &sync_command(service).await).await;
    assert_matches!(outcome, SendOutcome::Done(_));
}

#[track_caller]
pub fn assert_overtaken(outcome: SendOutcome) {
    assert_matches!(outcome, SendOutcome::Overtaken(_));
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

/// Checks that a finished request shows no secret, and that its payload was masked in part and not withheld.
#[track_caller]
pub fn assert_masked(approval: &Approval, shown: &str) {
    assert!(!format!("{approval:?}").contains(SECRET), "{approval:?}");
    let command = &approval.steps()[0].command;
    assert_says(&command.payload, shown);
    assert_eq!(
        mask_payload(&command.executor, &command.payload),
        command.payload
    );
}
