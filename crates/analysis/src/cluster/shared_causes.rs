//! Traces the faults of workloads to what they have in common: a node, the scheduler, a quota or a data store.

use std::collections::BTreeSet;

use sitrep_model::format::{clip, count};
use sitrep_model::{ClusterNode, ClusterObject, MINUTE, ObjectState, QuotaLimit, SuspectKind};

use super::fault::{Fault, Severity, quoted};
use super::inventory::Inventory;
use super::pods::Trouble;
use super::workloads::OwnFault;

/// So many workloads do not start to crash at once for reasons of their own.
const MIN_CRASHING_TOGETHER: usize = 3;

/// Returns the shared faults, and then each service's first own fault that none of them explains.
pub(super) fn trace(inventory: &Inventory, mut own: Vec<OwnFault>) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (object, node) in inventory.nodes() {
        faults.extend(node_fault(inventory, object, node, &mut own));
    }
    faults.extend(scheduler_fault(inventory, &mut own));
    let namespaces = BTreeSet::from_iter(own.iter().map(|it| it.namespace.clone()));
    for namespace in &namespaces {
        faults.extend(quota_fault(inventory, namespace, &mut own));
        faults.extend(data_store_fault(namespace, &mut own));
    }
    for OwnFault { fault, .. } in own {
        if faults.iter().all(|known| known.name != fault.name) {
            faults.push(fault);
        }
    }
    faults
}

fn take(own: &mut Vec<OwnFault>, is_explained: impl Fn(&OwnFault) -> bool) -> Vec<Fault> {
    let taken = own.extract_if(.., |it| is_explained(it));
    taken.map(|it| it.fault).collect()
}

/// Fills in what a shared fault takes from those that it explains: their services, their start and their severity.
fn explaining(explained: &[Fault], mut fault: Fault) -> Fault {
    let names = explained.iter().map(|it| it.name.clone());
    let names = BTreeSet::from_iter(names.chain(fault.affected));
    fault.affected = names.into_iter().collect();
    for other in explained {
        fault.severity = fault.severity.min(other.severity);
    }
    if !fault.affected.is_empty() {
        let names = clip(&fault.affected.join(", "), 120);
        fault.detail = format!("It affects {names}. {}", fault.detail);
        fault.detail.truncate(fault.detail.trim_end().len());
    }
    fault
}

fn node_fault(
    inventory: &Inventory,
    object: &ClusterObject,
    node: &ClusterNode,
    own: &mut Vec<OwnFault>,
) -> Option<Fault> {
    let name = &object.name;
    let is_bad = |condition: &&sitrep_model::StatusCondition| match condition.name.as_str() {
        "Ready" => !condition.holds(),
        "MemoryPressure" | "DiskPressure" | "PIDPressure" | "NetworkUnavailable" => {
            condition.holds()
        }
        _ => false,
    };
    let bad = node.conditions.iter().filter(is_bad);
    let condition = bad.min_by_key(|condition| condition.name != "Ready")?;
    let since = condition.since.unwrap_or(object.created);
    let is_down = condition.name == "Ready";
    // Nodes are not ready for a moment as they join and leave.
    if object.is_deleting
        || since - object.created < MINUTE && inventory.cluster.as_of - since < 5 * MINUTE
    {
        return None;
    }
    let explained = take(own, |it| {
        let needs_the_node = matches!(
            it.trouble,
            Trouble::Evicted | Trouble::CannotStart | Trouble::NotReady
        );
        it.node.as_ref() == Some(name) && (needs_the_node || is_down && it.fault.since >= since)
    });
    let mut hosted = Vec::new();
    for app in inventory.apps.iter().filter(|app| app.kind != "DaemonSet") {
        if is_down
            && app
                .pods
                .iter()
                .any(|(_, pod)| pod.node.as_ref() == Some(name))
        {
            hosted.push(app);
        }
    }
    if explained.is_empty() && hosted.is_empty() && (node.is_cordoned || !is_down) {
        return None;
    }
    let state = match condition.name.as_str() {
        "Ready" => "is not ready".to_owned(),
        other => format!("reports {other}"),
    };
    let fault = Fault {
        kind: SuspectKind::Node,
        name: name.clone(),
        headline: format!("Node {name} {state}"),
        detail: quoted("Its condition says", &condition.message),
        next_step: format!(
            "Move the pods off {name}, and check its kubelet and container runtime."
        ),
        since,
        rollout: None,
        is_of_routing: false,
        severity: if hosted.iter().any(|app| app.ready() == 0) {
            Severity::Outage
        } else {
            Severity::Degraded
        },
        affected: hosted.iter().map(|app| app.service.clone()).collect(),
    };
    Some(explaining(&explained, fault))
}

/// A scheduler that runs says why it cannot place a pod. One that says nothing is down, on the control plane's node.
fn scheduler_fault(inventory: &Inventory, own: &mut Vec<OwnFault>) -> Option<Fault> {
    let mut control_plane = inventory.nodes().filter(|(_, node)| node.is_control_plane);
    let (node, _) = control_plane.next()?;
    // With several, the objects do not say which of them should be scheduling.
    if control_plane.next().is_some() {
        return None;
    }
    let explained = take(own, |it| it.trouble == Trouble::Ignored);
    let name = &node.name;
    let fault = Fault {
        kind: SuspectKind::Node,
        name: name.clone(),
        headline: format!("The scheduler on node {name} seems to be down"),
        detail: "New pods wait for a node, and the scheduler has given no reason.".to_owned(),
        next_step: format!("Check that kube-scheduler is running on {name}."),
        since: explained.iter().map(|it| it.since).min()?,
        rollout: None,
        is_of_routing: false,
        severity: Severity::Degraded,
        affected: Vec::new(),
    };
    Some(explaining(&explained, fault))
}

/// Lists the limits of a namespace's quotas, each with its quota.
pub(super) fn quota_limits<'a>(
    inventory: &Inventory<'a>,
    namespace: &str,
) -> Vec<(&'a ClusterObject, &'a QuotaLimit)> {
    let mut limits = Vec::new();
    for object in inventory.in_namespace(namespace) {
        if let ObjectState::Quota(own) = &object.state {
            limits.extend(own.iter().map(|limit| (object, limit)));
        }
    }
    limits
}

pub(super) fn describe_quota(quota: &ClusterObject, limit: &QuotaLimit) -> String {
    format!(
        "The quota {} limits {} to {}, with {} in use.",
        quota.name, limit.resource, limit.hard, limit.used
    )
}

fn quota_fault(inventory: &Inventory, namespace: &str, own: &mut Vec<OwnFault>) -> Option<Fault> {
    let mut explained = take(own, |it| {
        it.namespace == namespace && it.trouble == Trouble::OverQuota
    });
    let mut headline = format!("A quota of namespace {namespace} stops pods from being created");
    let mut detail = explained.first().map(|it| it.detail.clone());
    if explained.is_empty() {
        // A claim that a quota refuses leaves no object and no event.
        let limits = quota_limits(inventory, namespace);
        let (quota, limit) = limits.into_iter().find(|(_, limit)| {
            limit.resource.ends_with("requests.storage")
                || limit.resource.ends_with("persistentvolumeclaims")
        })?;
        explained = take(own, |it| {
            it.namespace == namespace && matches!(it.trouble, Trouble::MissingClaim(_))
        });
        headline =
            format!("The storage quota of namespace {namespace} may have refused a volume claim");
        detail = Some(format!(
            "{}. {}",
            explained.first()?.headline,
            describe_quota(quota, limit)
        ));
    }
    let fault = Fault {
        kind: SuspectKind::Namespace,
        name: namespace.to_owned(),
        headline,
        detail: detail?,
        next_step: format!("Raise the quota of {namespace}, or free some of it."),
        since: explained.iter().map(|it| it.since).min()?,
        rollout: None,
        is_of_routing: false,
        severity: Severity::Degraded,
        affected: Vec::new(),
    };
    Some(explaining(&explained, fault))
}

/// Many workloads that crash at once share a dependency. If one StatefulSet is unwell at that time, it is that one.
fn data_store_fault(namespace: &str, own: &mut Vec<OwnFault>) -> Option<Fault> {
    let is_store = |it: &OwnFault| {
        let has_only_restarted =
            it.trouble == Trouble::CrashLoop && it.fault.severity == Severity::Passed;
        it.namespace == namespace && it.is_stateful && !has_only_restarted
    };
    let mut stores = own.iter().filter(|it| is_store(it));
    let store = stores.next()?.fault.clone();
    if stores.any(|other| other.fault.name != store.name) {
        return None;
    }
    let is_client = |it: &OwnFault| {
        it.namespace == namespace
            && !it.is_stateful
            && matches!(it.trouble, Trouble::CrashLoop | Trouble::NotReady)
            && it.fault.severity != Severity::Passed
            && (it.fault.since - store.since).abs() < 10 * MINUTE
    };
    let clients = BTreeSet::from_iter(
        own.iter()
            .filter(|it| is_client(it))
            .map(|it| &it.fault.name),
    );
    let crashing = clients.len();
    if crashing < MIN_CRASHING_TOGETHER {
        return None;
    }
    let explained = take(own, is_client);
    let fault = Fault {
        headline: format!(
            "{}, and {} failed at the same time",
            store.headline,
            count(crashing, "other workload")
        ),
        ..store
    };
    Some(explaining(&explained, fault))
}
