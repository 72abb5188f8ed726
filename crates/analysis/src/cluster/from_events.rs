//! Finds faults where only events are known. With no state to confirm it, a warning must have recurred until just now.

use std::collections::HashSet;

use sitrep_model::{ClusterEvent, Labels, Window};

use super::fault::quoted;
use super::inventory::{Inventory, service_name, workload_name};
use super::pods::{EVENT_INTERVAL, MIN_PROBE_FAILURES, PodFault, Trouble, pull_failure};
use super::workloads::{OwnFault, Subject, not_created};

/// The normal events that end a pod's trouble, or the pod.
const ENDINGS: [&str; 3] = ["Killing", "Scheduled", "SuccessfulCreate"];
const MIN_DURATION: sitrep_model::TimeDelta = sitrep_model::MINUTE;

pub(super) fn faults(inventory: &Inventory, window: Window) -> Vec<OwnFault> {
    let objects = inventory.cluster.objects.iter();
    let states = objects.filter(|it| it.kind != "Event");
    let with_state = HashSet::<&str>::from_iter(states.map(|it| it.namespace.as_str()));
    let mut found = Vec::new();
    for (namespace, event) in inventory.events() {
        let is_recurring = event.is_warning
            && event.count >= MIN_PROBE_FAILURES
            && event.last - event.first >= MIN_DURATION
            && window.to - event.last < EVENT_INTERVAL;
        if !is_recurring || with_state.contains(namespace) {
            continue;
        }
        let has_ended = inventory
            .events_about(&event.about.uid)
            .iter()
            .any(|later| {
                later.about == event.about
                    && later.last > event.last
                    && ENDINGS.contains(&later.reason.as_str())
            });
        let Some(fault) = fault_in(event).filter(|_| !has_ended) else {
            continue;
        };
        let workload = workload_name(&event.about.kind, &event.about.name);
        let known = &inventory.cluster.services;
        let service = service_name(namespace, workload, None, &Labels::new(), known);
        let subject = Subject {
            service: &service,
            pods: format!("{service}'s pods"),
            is_one: false,
        };
        found.push(OwnFault {
            fault: subject.fault(&fault),
            trouble: fault.trouble,
            namespace: namespace.to_owned(),
            node: None,
            is_stateful: false,
        });
    }
    found.sort_by(|a, b| a.trouble.cmp(&b.trouble));
    found
}

fn fault_in(event: &ClusterEvent) -> Option<PodFault> {
    let message = event.message.as_str();
    let mut detail = quoted("Its last event", message);
    let trouble = match event.reason.as_str() {
        "FailedCreate" => return Some(not_created(message, event.first)),
        _ if event.about.kind != "Pod" => return None,
        "Failed" if message.starts_with("Failed to pull image") => {
            detail = pull_failure(message);
            Trouble::ImagePull(message.split('"').nth(1)?.to_owned())
        }
        "BackOff" => Trouble::CrashLoop,
        "FailedScheduling" => Trouble::Unschedulable,
        "FailedMount" | "FailedCreatePodSandBox" => Trouble::CannotStart,
        "Unhealthy" if message.starts_with("Liveness") => Trouble::KilledByProbe,
        "Unhealthy" if message.starts_with("Readiness") => Trouble::NotReady,
        _ => return None,
    };
    Some(PodFault {
        trouble,
        detail,
        since: event.first,
        has_passed: false,
    })
}
