//! Reads a pod, and joins each container's spec with its status.

use serde_json::Value;
use sitrep_model::{Container, ContainerPort, Exit, Pod, Waiting};

use super::fields::{
    conditions, count, items, labels, message, name, optional_name, resources, time,
};
use crate::masks::Masks;

pub fn read_pod(object: &Value, masks: &Masks) -> Pod {
    let spec = &object["spec"];
    let status = &object["status"];
    let mut containers = Vec::new();
    for (specs, statuses) in [
        ("containers", "containerStatuses"),
        ("initContainers", "initContainerStatuses"),
    ] {
        for container in items(&spec[specs]) {
            let own = items(&status[statuses])
                .iter()
                .find(|status| status["name"] == container["name"]);
            let is_init = specs == "initContainers" && container["restartPolicy"] != "Always";
            let status = own.unwrap_or(&Value::Null);
            containers.push(read_container(container, status, is_init, masks));
        }
    }
    let claims = items(&spec["volumes"])
        .iter()
        .filter_map(|volume| optional_name(&volume["persistentVolumeClaim"]["claimName"]));
    let scheduler = spec["schedulerName"].as_str();
    Pod {
        labels: labels(&object["metadata"]["labels"]),
        node: optional_name(&spec["nodeName"]),
        phase: name(&status["phase"]),
        reason: name(&status["reason"]),
        message: message(&status["message"], masks),
        conditions: conditions(status, masks),
        containers,
        claims: claims.collect(),
        is_held: !items(&spec["schedulingGates"]).is_empty()
            || scheduler.is_some_and(|name| name != "default-scheduler"),
    }
}

pub fn read_ports(container: &Value) -> Vec<ContainerPort> {
    let port = |port: &Value| {
        Some(ContainerPort {
            name: name(&port["name"]),
            number: count(&port["containerPort"])?,
        })
    };
    items(&container["ports"]).iter().filter_map(port).collect()
}

fn read_container(spec: &Value, status: &Value, is_init: bool, masks: &Masks) -> Container {
    let state = &status["state"];
    let exit = |ended: &Value| Exit {
        reason: name(&ended["reason"]),
        code: ended["exitCode"].as_i64().unwrap_or_default(),
        time: time(&ended["finishedAt"]),
    };
    let ended = state
        .get("terminated")
        .or(status["lastState"].get("terminated"));
    Container {
        name: name(&spec["name"]),
        image: name(&spec["image"]),
        is_init,
        ports: read_ports(spec),
        requests: resources(&spec["resources"]["requests"]),
        limits: resources(&spec["resources"]["limits"]),
        is_ready: status["ready"] == true,
        restarts: count(&status["restartCount"]).unwrap_or_default(),
        waiting: state.get("waiting").map(|waiting| Waiting {
            reason: name(&waiting["reason"]),
            message: message(&waiting["message"], masks),
        }),
        running_since: time(&state["running"]["startedAt"]),
        last_exit: ended.map(exit),
    }
}
