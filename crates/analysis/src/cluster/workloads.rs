//! Finds what is wrong with one workload, from its pods and its controller.

use sitrep_model::{ClusterObject, StatusCondition, SuspectKind, Time, TimeDelta, Window};

use super::advice;
use super::fault::{Fault, Severity, quoted};
use super::inventory::{App, Inventory};
use super::pods::{PodCheck, PodFault, SLOW_STARTING_TIME, Trouble};

/// A fault that begins later than this after a rollout is not described as the rollout's.
const ROLLOUT_TIME: TimeDelta = TimeDelta::minutes(15);

/// A workload's fault, before it is known whether others have the same cause.
pub(super) struct OwnFault {
    pub fault: Fault,
    pub trouble: Trouble,
    pub namespace: String,
    /// The node of the pods that have it, if they have one.
    pub node: Option<String>,
    pub is_stateful: bool,
}

/// Who has a fault.
pub(super) struct Subject<'a> {
    pub service: &'a str,
    /// Such as `catalog's new pods`.
    pub pods: String,
    /// Whether `pods` is one pod.
    pub is_one: bool,
}

/// Returns the workload's faults: one for each node that has a faulty pod, as the node may be the cause.
pub(super) fn faults(inventory: &Inventory, app: &App, window: Window) -> Vec<OwnFault> {
    let mut faulty: Vec<(&ClusterObject, Option<String>, PodFault)> = Vec::new();
    for (object, pod) in app.pods.iter().copied() {
        let check = PodCheck {
            inventory,
            object,
            pod,
            window,
        };
        faulty.extend(check.fault().map(|it| (object, pod.node.clone(), it)));
    }
    // While the old pods still serve, a new one may take its time.
    let is_short = app.ready() < app.desired();
    faulty.retain(|(_, _, fault)| {
        let may_pass = matches!(fault.trouble, Trouble::NotReady | Trouble::Unschedulable);
        let is_young = inventory.cluster.as_of - fault.since < SLOW_STARTING_TIME;
        fault.has_passed || is_short || !(may_pass && is_young)
    });
    if faulty.iter().any(|(_, _, fault)| !fault.has_passed) {
        faulty.retain(|(_, _, fault)| !fault.has_passed);
    }
    faulty.sort_by_key(|(_, _, fault)| (fault.trouble.clone(), fault.since));
    let objects = Vec::from_iter(faulty.iter().map(|(object, ..)| *object));
    let mut found: Vec<OwnFault> = Vec::new();
    for (_, node, fault) in &faulty {
        if found.iter().all(|other| other.node != *node) {
            found.push(describe(app, &objects, node.clone(), fault));
        }
    }
    found.extend(of_controller(inventory, app).map(|fault| describe(app, &[], None, &fault)));
    found
}

/// Finds a fault that leaves a workload without pods to look at.
fn of_controller(inventory: &Inventory, app: &App) -> Option<PodFault> {
    let (object, workload) = app.workload?;
    if workload.desired == 0 {
        return scaled_to_zero(inventory, app, object);
    }
    let (creator, wanted) = app.replica_sets.first().copied().or(app.workload)?;
    let is_own = |pod: &ClusterObject| pod.owner.as_ref().is_some_and(|it| it.uid == creator.uid);
    let made = app.live_pods().filter(|(pod, _)| is_own(pod)).count() as u32;
    if made.max(wanted.ready) >= wanted.desired {
        return None;
    }
    let condition = StatusCondition::find(&workload.conditions, "ReplicaFailure");
    let condition = condition.filter(|it| it.holds());
    // A first try or two can fail while the service account is still being made.
    let event = inventory.warning(creator, |event| event.reason == "FailedCreate");
    let event = event.filter(|event| condition.is_some() || event.count >= 5);
    let stated = condition.map(|it| &it.message).filter(|it| !it.is_empty());
    let message = stated.or(event.map(|it| &it.message))?;
    let since = condition
        .and_then(|it| it.since)
        .or(event.map(|it| it.first));
    Some(not_created(message, since.unwrap_or(creator.created)))
}

pub(super) fn not_created(message: &str, since: Time) -> PodFault {
    let reason = message
        .split_once("is forbidden: ")
        .map_or(message, |it| it.1);
    let is_quota = message.contains("exceeded quota") || message.contains("failed quota");
    PodFault {
        trouble: if is_quota {
            Trouble::OverQuota
        } else {
            Trouble::NotCreated
        },
        detail: quoted("The API server says", reason),
        since,
        has_passed: false,
    }
}

fn scaled_to_zero(inventory: &Inventory, app: &App, object: &ClusterObject) -> Option<PodFault> {
    // A DaemonSet that fits no node, what an autoscaler has parked, and the idle half of a blue-green pair are meant to be so.
    let has_twin = |other: &App| other.service == app.service && other.desired() > 0;
    if app.kind == "DaemonSet"
        || inventory.cluster.is_autoscaled(object)
        || inventory.apps.iter().any(has_twin)
        || super::routing::is_served_by_others(inventory, app)
    {
        return None;
    }
    let scaled = inventory.events_of(object).first().map(|event| event.last);
    Some(PodFault {
        trouble: Trouble::ZeroReplicas,
        detail: String::new(),
        since: scaled.unwrap_or(object.created),
        has_passed: false,
    })
}

/// Returns when the rollout began whose pods are the only ones with the fault.
fn rollout_of(app: &App, faulty: &[&ClusterObject], fault: &PodFault) -> Option<Time> {
    let [(newest, _), _, ..] = app.replica_sets[..] else {
        return None;
    };
    let is_new = |pod: &&ClusterObject| pod.owner.as_ref().is_some_and(|it| it.uid == newest.uid);
    let follows = fault.since - newest.created < ROLLOUT_TIME;
    let is_of_pods = !matches!(fault.trouble, Trouble::ZeroReplicas | Trouble::Evicted);
    (is_of_pods && follows && faulty.iter().all(is_new)).then_some(newest.created)
}

fn describe(
    app: &App,
    faulty: &[&ClusterObject],
    node: Option<String>,
    fault: &PodFault,
) -> OwnFault {
    let service = app.service.as_str();
    let rollout = rollout_of(app, faulty, fault);
    let total = app.live_pods().count();
    let is_some = rollout.is_none() && !faulty.is_empty() && faulty.len() < total;
    let pods = match faulty {
        _ if rollout.is_some() => format!("{service}'s new pods"),
        [only] if is_some => format!("{service}'s pod {}", only.name),
        _ if is_some => format!("{} of {service}'s {total} pods", faulty.len()),
        _ => format!("{service}'s pods"),
    };
    let subject = Subject {
        service,
        pods,
        is_one: is_some && faulty.len() == 1,
    };
    let mut described = subject.fault(fault);
    described.rollout = rollout;
    if !fault.has_passed && app.ready() == 0 {
        described.severity = Severity::Outage;
    }
    if app.desired() > 0 {
        let ready = format!(
            "{} of {} wanted pods are ready.",
            app.ready(),
            app.desired()
        );
        described.detail = format!("{ready} {}", described.detail)
            .trim_end()
            .to_owned();
    }
    OwnFault {
        fault: described,
        trouble: fault.trouble.clone(),
        namespace: app.namespace.to_owned(),
        node,
        is_stateful: app.kind == "StatefulSet",
    }
}

impl Subject<'_> {
    /// Says what is wrong, and what to do about it.
    pub fn fault(&self, fault: &PodFault) -> Fault {
        let Subject { service, pods, .. } = self;
        let (are, were, s) = if self.is_one {
            ("is", "was", "s")
        } else {
            ("are", "were", "")
        };
        let are = if fault.has_passed { were } else { are };
        let (headline, next_step) = match &fault.trouble {
            Trouble::ImagePull(image) => (
                format!("{pods} cannot pull image {image}"),
                advice::for_image_pull(&fault.detail).to_owned(),
            ),
            Trouble::OutOfMemory(limit) => (
                match limit {
                    Some(limit) => format!("{pods} {are} OOM-killed at a memory limit of {limit}"),
                    None => format!("{pods} {are} OOM-killed"),
                },
                format!("Raise {service}'s memory limit, or find what uses the memory."),
            ),
            Trouble::KilledByProbe => (
                format!("{pods} {are} restarted for a failing probe"),
                format!("Check the port, protocol and timeout of {service}'s probes."),
            ),
            Trouble::CannotStart => (
                format!("{pods} cannot start"),
                format!("Check the volumes, Secrets and ConfigMaps that {service}'s pods need."),
            ),
            Trouble::CrashLoop => (
                if fault.has_passed {
                    format!("{pods} restarted")
                } else {
                    format!("{pods} {are} in a crash loop")
                },
                format!("Read what {service} logged before it last exited."),
            ),
            Trouble::UnboundClaim(claim) => (
                format!("{pods} wait{s} for the volume claim {claim}, which is not bound"),
                format!("Check {claim}'s storage class, size and access mode against the volumes."),
            ),
            Trouble::MissingClaim(claim) => (
                format!("{pods} wait{s} for the volume claim {claim}, which does not exist"),
                format!("Create the claim {claim}."),
            ),
            Trouble::Unschedulable
                if let Some((obstacle, step)) = advice::for_scheduling(&fault.detail) =>
            {
                (
                    format!("{pods} cannot be scheduled on any node ({obstacle})"),
                    step.to_owned(),
                )
            }
            Trouble::Unschedulable => (
                format!("{pods} cannot be scheduled on any node"),
                format!("Compare {service}'s requests, selectors and tolerations with the nodes."),
            ),
            Trouble::Ignored => (
                format!("{pods} wait{s} for a node, and the scheduler has not answered"),
                "Check that the scheduler is running.".to_owned(),
            ),
            Trouble::OverQuota | Trouble::NotCreated => (
                format!("{pods} cannot be created"),
                format!("Fix what the API server refuses in {service}'s pod template."),
            ),
            Trouble::ZeroReplicas => (
                format!("{service} is scaled to zero replicas"),
                format!("Scale {service} up again."),
            ),
            Trouble::Evicted => (
                format!("{pods} {were} evicted"),
                format!("Check the memory and disk of {service}'s nodes."),
            ),
            Trouble::NotReady => (
                format!("{pods} {are} not ready"),
                format!(
                    "Check the port and protocol of {service}'s readiness probe, and what it depends on."
                ),
            ),
        };
        Fault {
            kind: SuspectKind::Service,
            name: (*service).to_owned(),
            headline,
            detail: fault.detail.clone(),
            next_step,
            since: fault.since,
            rollout: None,
            is_of_routing: false,
            severity: if fault.has_passed {
                Severity::Passed
            } else {
                Severity::Degraded
            },
            affected: Vec::new(),
        }
    }
}
