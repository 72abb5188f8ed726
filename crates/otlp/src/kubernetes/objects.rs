//! Reads an object of any kind that Sitrep keeps.

use serde_json::Value;
use sitrep_model::{
    ClusterEvent, ClusterNode, ClusterObject, ClusterService, FIELD_MANAGER, FLUX_FIELD_MANAGER,
    ObjectState, QuotaLimit, Time, VolumeClaim, Workload,
};

use super::fields::{
    conditions, count, entries, items, labels, message, name, optional_name, quantity, reference,
    resources, time,
};
use super::pods::read_pod;
use super::template::read_template;
use crate::masks::Masks;

const REVISION: &str = "deployment.kubernetes.io/revision";
/// Other API groups use the same kinds for other things, as Knative does with `Service`.
const GROUPS: [&str; 4] = ["", "apps", "autoscaling", "events.k8s.io"];

/// Returns what Sitrep keeps of an object, or `None` for any other kind, such as a Secret or a ConfigMap.
pub fn read_object(object: &Value, masks: &Masks) -> Option<ClusterObject> {
    let kind = object["kind"].as_str()?;
    let version = object["apiVersion"].as_str().unwrap_or_default();
    if !GROUPS.contains(&version.rsplit_once('/').unwrap_or_default().0) {
        return None;
    }
    let metadata = &object["metadata"];
    let spec = &object["spec"];
    let status = &object["status"];
    let created = time(&metadata["creationTimestamp"]).unwrap_or_default();
    let state = match kind {
        "Pod" => ObjectState::Pod(read_pod(object, masks)),
        "Deployment" | "StatefulSet" | "DaemonSet" => {
            ObjectState::Workload(read_workload(object, masks))
        }
        "ReplicaSet" => ObjectState::ReplicaSet(read_workload(object, masks)),
        "Service" => ObjectState::Service(read_service(spec)),
        "Node" => ObjectState::Node(read_node(object, masks)),
        "PersistentVolumeClaim" => ObjectState::VolumeClaim(VolumeClaim {
            phase: name(&status["phase"]),
            storage_class: optional_name(&spec["storageClassName"]),
        }),
        "ResourceQuota" => ObjectState::Quota(read_quota(status)),
        "HorizontalPodAutoscaler" => ObjectState::Autoscaler(reference(&spec["scaleTargetRef"])),
        "Event" => ObjectState::Event(read_event(object, created, masks)),
        _ => return None,
    };
    let last_write = last_write(metadata).unwrap_or(&Value::Null);
    let owners = items(&metadata["ownerReferences"]);
    let controller = owners.iter().find(|owner| owner["controller"] == true);
    Some(ClusterObject {
        kind: kind.to_owned(),
        uid: optional_name(&metadata["uid"])?,
        namespace: name(&metadata["namespace"]),
        name: optional_name(&metadata["name"])?,
        created,
        changed: time(&last_write["time"]),
        is_changed_by_sitrep: [FIELD_MANAGER, FLUX_FIELD_MANAGER]
            .iter()
            .any(|name| last_write["manager"] == *name),
        owner: controller.or(owners.first()).map(reference),
        is_deleting: metadata["deletionTimestamp"].is_string(),
        state,
    })
}

/// Returns the last write to an object's spec. kubectl prints that only with `--show-managed-fields`.
fn last_write(metadata: &Value) -> Option<&Value> {
    let writes = items(&metadata["managedFields"]).iter();
    let of_spec = writes.filter(|write| write["fieldsV1"].get("f:spec").is_some());
    of_spec.max_by_key(|write| time(&write["time"]))
}

fn read_workload(object: &Value, masks: &Masks) -> Workload {
    let status = &object["status"];
    let (desired, ready) = match object["kind"].as_str() {
        Some("DaemonSet") => (&status["desiredNumberScheduled"], &status["numberReady"]),
        _ => (&object["spec"]["replicas"], &status["readyReplicas"]),
    };
    let revision = object["metadata"]["annotations"][REVISION].as_str();
    Workload {
        desired: count(desired).unwrap_or(1),
        ready: count(ready)
            .or(count(&status["availableReplicas"]))
            .unwrap_or_default(),
        revision: revision.and_then(|number| number.parse().ok()),
        conditions: conditions(status, masks),
        template: read_template(&object["spec"]["template"], masks),
    }
}

fn read_service(spec: &Value) -> ClusterService {
    let target = |port: &Value| {
        let target = port.get("targetPort").unwrap_or(&port["port"]);
        optional_name(target).or(count(target).map(|number| number.to_string()))
    };
    ClusterService {
        selector: labels(&spec["selector"]),
        target_ports: items(&spec["ports"]).iter().filter_map(target).collect(),
    }
}

fn read_node(object: &Value, masks: &Masks) -> ClusterNode {
    let labels = labels(&object["metadata"]["labels"]);
    let has_role = |role: &str| {
        labels.contains_key(&format!("node-role.kubernetes.io/{role}"))
            || labels
                .get("kubernetes.io/role")
                .is_some_and(|it| it == role)
    };
    ClusterNode {
        conditions: conditions(&object["status"], masks),
        is_cordoned: object["spec"]["unschedulable"] == true,
        is_control_plane: has_role("control-plane") || has_role("master"),
        allocatable: resources(&object["status"]["allocatable"]),
    }
}

fn read_quota(status: &Value) -> Vec<QuotaLimit> {
    let limit = |(resource, hard): (&String, &Value)| {
        let used = &status["used"][resource];
        QuotaLimit {
            resource: resource.clone(),
            hard: name(hard),
            used: name(used),
            is_used_up: quantity(used)
                .zip(quantity(hard))
                .is_some_and(|(used, hard)| used >= hard),
        }
    };
    entries(&status["hard"]).map(limit).collect()
}

/// Reads an event of either API, core/v1 or events.k8s.io/v1.
fn read_event(object: &Value, created: Time, masks: &Masks) -> ClusterEvent {
    let any = |keys: &[&str]| {
        let mut values = keys.iter().filter_map(|key| object.pointer(key));
        values
            .find(|value| !value.is_null())
            .unwrap_or(&Value::Null)
    };
    let first = any(&["/firstTimestamp", "/deprecatedFirstTimestamp", "/eventTime"]);
    let first = time(first).unwrap_or(created);
    let last = any(&[
        "/series/lastObservedTime",
        "/lastTimestamp",
        "/deprecatedLastTimestamp",
    ]);
    ClusterEvent {
        about: reference(any(&["/involvedObject", "/regarding"])),
        is_warning: object["type"] == "Warning",
        reason: name(&object["reason"]),
        message: message(any(&["/message", "/note"]), masks),
        count: count(any(&["/series/count", "/count", "/deprecatedCount"])).unwrap_or(1),
        first,
        last: time(last).unwrap_or(first),
    }
}
