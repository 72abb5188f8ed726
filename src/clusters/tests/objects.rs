//! Kubernetes objects for tests, as kubectl prints them. Times are in seconds after noon.

use serde_json::{Value, json};
use sitrep_model::{Brief, Environment, MINUTE, SECOND, Time, Window};

use crate::ingest::Stored;
use crate::testing::*;

/// When a snapshot is taken, unless a test says otherwise.
pub const NOW: i64 = 1_800;
pub const LONG_AGO: i64 = -86_400;

pub fn time(seconds: i64) -> Time {
    NOON + seconds * SECOND
}

pub fn object(kind: &str, name: &str, created: i64, rest: Value) -> Value {
    let metadata = json!({ "name": name, "namespace": "shop", "uid": format!("{kind}/{name}"), "creationTimestamp": time(created) });
    with(
        json!({ "apiVersion": "v1", "kind": kind, "metadata": metadata }),
        rest,
    )
}

fn owned_by(mut object: Value, kind: &str, name: &str) -> Value {
    object["metadata"]["ownerReferences"] = json!([{ "kind": kind, "name": name, "uid": format!("{kind}/{name}"), "controller": true }]);
    object
}

pub fn template(app: &str, version: &str) -> Value {
    let container = json!({
        "name": "app", "image": format!("shop/{app}:{version}"), "ports": [{ "containerPort": 8080, "name": "http" }],
        "resources": { "limits": { "cpu": "500m", "memory": "256Mi" } },
    });
    json!({ "metadata": { "labels": { "app": app } }, "spec": { "containers": [container] } })
}

pub fn deployment(app: &str, replicas: u32, created: i64) -> Value {
    object(
        "Deployment",
        app,
        created,
        json!({ "spec": { "replicas": replicas, "template": template(app, "v1") } }),
    )
}

pub fn replica_set(app: &str, revision: u32, replicas: u32, created: i64) -> Value {
    let spec = json!({ "replicas": replicas, "template": template(app, &format!("v{revision}")) });
    let mut set = object(
        "ReplicaSet",
        &format!("{app}-bcdfg{}", revision + 3),
        created,
        json!({ "spec": spec }),
    );
    set["metadata"]["annotations"] =
        json!({ "deployment.kubernetes.io/revision": revision.to_string() });
    owned_by(set, "Deployment", app)
}

/// A pod of the first revision on `node-1`, whose container has this status.
pub fn pod(app: &str, created: i64, container: Value) -> Value {
    let is_ready = container["ready"] == true;
    let mut pod = object(
        "Pod",
        &format!("{app}-bcdfg4-x2x2x"),
        created,
        json!({ "spec": template(app, "v1")["spec"] }),
    );
    pod["metadata"]["labels"] = json!({ "app": app });
    pod["spec"]["nodeName"] = json!("node-1");
    pod["status"] = json!({
        "phase": "Running",
        "conditions": [{ "type": "Ready", "status": if is_ready { "True" } else { "False" } }],
        "containerStatuses": [with(json!({ "name": "app" }), container)],
    });
    owned_by(pod, "ReplicaSet", &format!("{app}-bcdfg4"))
}

pub fn unscheduled(app: &str, created: i64) -> Value {
    let mut pod = pod(app, created, json!({}));
    pod["spec"]["nodeName"].take();
    pod["status"] = json!({ "phase": "Pending" });
    pod
}

pub fn ready() -> Value {
    json!({ "ready": true })
}

pub fn exited(reason: &str, code: i64, seconds: i64, restarts: u32, state: Value) -> Value {
    let last = json!({ "terminated": { "reason": reason, "exitCode": code, "finishedAt": time(seconds) } });
    json!({ "ready": state.get("running").is_some(), "restartCount": restarts, "lastState": last, "state": state })
}

pub fn waiting(reason: &str) -> Value {
    json!({ "waiting": { "reason": reason } })
}

/// A Deployment with its ReplicaSet and this pod.
pub fn app(name: &str, created: i64, pod: Value) -> Vec<Value> {
    vec![
        deployment(name, 1, created),
        replica_set(name, 1, 1, created),
        pod,
    ]
}

pub fn warning(
    about: &Value,
    reason: &str,
    message: &str,
    count: u32,
    [first, last]: [i64; 2],
) -> Value {
    let involved = json!({ "kind": about["kind"], "name": about["metadata"]["name"], "uid": about["metadata"]["uid"] });
    let rest = json!({
        "involvedObject": involved, "type": "Warning", "reason": reason, "message": message, "count": count,
        "firstTimestamp": time(first), "lastTimestamp": time(last),
    });
    object(
        "Event",
        &format!("{}.{reason}", about["metadata"]["name"].as_str().unwrap()),
        first,
        rest,
    )
}

/// Its heartbeat dates a snapshot.
pub fn node(name: &str, status: &str, now: i64) -> Value {
    let condition = json!({ "type": "Ready", "status": status, "lastHeartbeatTime": time(now), "lastTransitionTime": time(now - 120) });
    let mut node = object(
        "Node",
        name,
        LONG_AGO,
        json!({ "status": { "conditions": [condition], "allocatable": { "cpu": "2" } } }),
    );
    node["metadata"]["namespace"].take();
    node
}

pub fn list(items: impl IntoIterator<Item = Value>) -> String {
    format!(
        "{:#}",
        json!({ "apiVersion": "v1", "items": Value::from_iter(items), "kind": "List" })
    )
}

pub async fn import(live: &Fixture, text: impl Into<Vec<u8>>) -> Stored {
    let mut stored = Stored::default();
    let file = std::io::Cursor::new(text.into());
    let ingest = &live.sitrep.ingest;
    ingest
        .import(live.clock().wall_time, file, &mut stored)
        .await
        .unwrap();
    stored
}

pub async fn snapshot(live: &Fixture, now: i64, mut items: Vec<Value>) -> Stored {
    items.push(node("node-9", "True", now));
    import(live, list(items)).await
}

/// The brief of the ten minutes up to `now`.
pub async fn brief_at(live: &Fixture, now: i64) -> Brief {
    let window = Window::ending(time(now + 1), 10 * MINUTE);
    let briefs = &live.sitrep.briefs;
    briefs
        .explain(time(now + 1), &Environment::unnamed(), window)
        .await
        .unwrap()
}
