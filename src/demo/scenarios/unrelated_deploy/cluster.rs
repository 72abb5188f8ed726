//! The Kubernetes objects of the failed rollout, as an API server would give them.

use serde_json::{Value, json};
use sitrep_model::{HOUR, MINUTE, SECOND, Time};

use super::parameters::Parameters;
use crate::demo::scenarios::calendar::at;
use crate::demo::scenarios::cast::Cast;

const NAMESPACE: &str = "shop";
const REPLICAS: usize = 2;
pub const NODES: [&str; 3] = ["node-a", "node-b", "node-c"];
pub const CPU_LIMIT: f64 = 0.5;
const POD_SUFFIXES: [&str; REPLICAS] = ["k2x7p", "w9m4t"];

/// One revision of a service's Deployment.
struct Revision<'a> {
    service: &'a str,
    version: &'a str,
    number: u32,
    created: Time,
    replicas: usize,
}

fn metadata(kind: &str, name: &str, created: Time, owner: Option<(&str, &str)>) -> Value {
    let uid = |kind: &str, name: &str| format!("synthetic-{kind}-{name}");
    let owner = owner.map(|(kind, name)| json!({ "kind": kind, "name": name, "uid": uid(kind, name), "controller": true }));
    json!({
        "name": name,
        "namespace": if kind == "Node" { "" } else { NAMESPACE },
        "uid": uid(kind, name),
        "creationTimestamp": created,
        "ownerReferences": Vec::from_iter(owner),
    })
}

fn set_name(service: &str, version: &str) -> String {
    let hash = if version == "v1.7" {
        "6d9f7c5b84"
    } else {
        "7b4c8d6f59"
    };
    format!("{service}-{hash}")
}

/// Lists the names of the pods that run a version of a service.
pub fn pod_names(service: &str, version: &str) -> [String; REPLICAS] {
    POD_SUFFIXES.map(|suffix| format!("{}-{suffix}", set_name(service, version)))
}

impl Revision<'_> {
    fn image(&self) -> String {
        format!("registry.example/shop/{}:{}", self.service, self.version)
    }

    fn template(&self) -> Value {
        let container = json!({
            "name": "app",
            "image": self.image(),
            "ports": [{ "containerPort": 8080 }],
            "resources": { "limits": { "cpu": CPU_LIMIT.to_string(), "memory": "512Mi" } },
        });
        json!({ "metadata": { "labels": { "app": self.service } }, "spec": { "containers": [container] } })
    }

    /// Returns its ReplicaSet, its pods and their events. `failing_until` is set if its image does not exist.
    fn objects(&self, first_node: usize, failing_until: Option<Time>) -> Vec<Value> {
        let name = set_name(self.service, self.version);
        let ready = if failing_until.is_some() {
            0
        } else {
            self.replicas
        };
        let mut set = json!({
            "kind": "ReplicaSet",
            "metadata": metadata("ReplicaSet", &name, self.created, Some(("Deployment", self.service))),
            "spec": { "replicas": self.replicas, "template": self.template() },
            "status": { "readyReplicas": ready },
        });
        set["metadata"]["annotations"] =
            json!({ "deployment.kubernetes.io/revision": self.number.to_string() });
        let mut objects = vec![set];
        for (index, pod_name) in pod_names(self.service, self.version)
            .iter()
            .take(self.replicas)
            .enumerate()
        {
            let mut pod = self.template();
            pod["kind"] = json!("Pod");
            pod["metadata"] = metadata("Pod", pod_name, self.created, Some(("ReplicaSet", &name)));
            pod["metadata"]["labels"] = json!({ "app": self.service });
            pod["spec"]["nodeName"] = json!(NODES[(first_node + index) % NODES.len()]);
            let (phase, is_ready, state) = match failing_until {
                Some(_) => (
                    "Pending",
                    "False",
                    json!({ "waiting": { "reason": "ImagePullBackOff" } }),
                ),
                None => (
                    "Running",
                    "True",
                    json!({ "running": { "startedAt": self.created } }),
                ),
            };
            pod["status"] = json!({
                "phase": phase,
                "conditions": [{ "type": "Ready", "status": is_ready, "lastTransitionTime": self.created }],
                "containerStatuses": [{ "name": "app", "ready": failing_until.is_none(), "state": state }],
            });
            objects.extend(failing_until.map(|now| self.pull_failure(&pod["metadata"], now)));
            objects.push(pod);
        }
        objects
    }

    fn pull_failure(&self, pod: &Value, now: Time) -> Value {
        let image = self.image();
        let name = format!("{}.pull", pod["name"].as_str().unwrap_or_default());
        json!({
            "kind": "Event",
            "metadata": metadata("Event", &name, self.created, None),
            "involvedObject": { "kind": "Pod", "name": pod["name"], "uid": pod["uid"] },
            "type": "Warning",
            "reason": "Failed",
            "message": format!("Failed to pull image \"{image}\": failed to resolve reference \"{image}\": not found"),
            "count": 4 + (now - self.created) / (5 * MINUTE),
            "firstTimestamp": self.created + 2 * SECOND,
            "lastTimestamp": now - 40 * SECOND,
        })
    }
}

/// Returns the cluster's objects at `now`. The Deployments replace all their pods at once, as `Recreate` does.
pub fn objects(parameters: &Parameters, now: Time, is_rolled_back: bool) -> Vec<Value> {
    let Cast {
        web,
        api,
        payments,
        stock,
        users,
        ..
    } = parameters.cast;
    let built = at(9, 9, 0);
    let node = |name: &str| {
        json!({
            "kind": "Node",
            "metadata": metadata("Node", name, built - HOUR, None),
            "status": {
                "allocatable": { "cpu": "4", "memory": "16Gi" },
                "conditions": [{ "type": "Ready", "status": "True" }],
            },
        })
    };
    let mut objects = NODES.map(node).to_vec();
    for (index, service) in [web, api, payments, stock, users].into_iter().enumerate() {
        let revision = |version, number, created, is_live: bool| Revision {
            service,
            version,
            number,
            created,
            replicas: if is_live { REPLICAS } else { 0 },
        };
        let is_undone = service == payments && is_rolled_back;
        let rolled_out = [
            (api, parameters.deployed_at),
            (payments, parameters.fault_at),
        ];
        let rolled_out = rolled_out
            .into_iter()
            .find(|(name, time)| *name == service && *time <= now);
        let old = revision(
            "v1.7",
            if is_undone { 3 } else { 1 },
            built,
            rolled_out.is_none() || is_undone,
        );
        let new = rolled_out.map(|(_, time)| revision("v1.8", 2, time, !is_undone));
        let is_broken = service == payments && !is_undone;
        objects.extend(old.objects(index, None));
        objects.extend(
            new.iter()
                .flat_map(|it| it.objects(index, is_broken.then_some(now))),
        );
        let live = new.as_ref().filter(|_| !is_undone).unwrap_or(&old);
        objects.push(json!({
            "kind": "Deployment",
            "metadata": metadata("Deployment", service, built, None),
            "spec": { "replicas": REPLICAS, "template": live.template() },
        }));
    }
    objects
}
