//! Findings from the state of Kubernetes.

use sitrep_model::{Claim, HOUR, SuspectKind, TimeDelta, Window};

use super::context::Context;
use super::finding::{Finding, FindingKind, Strength};
use super::observed::Vitals;
use crate::cluster::{self, Fault, Inventory, Severity};

/// A fault that began this long before the window is one that the cluster lives with, unless it has a symptom.
const CHRONIC: TimeDelta = TimeDelta::hours(3);
/// A cluster that was last seen this long before the window says nothing of it.
const STALE: TimeDelta = HOUR;
/// Open connections can bring requests for this long after a Service has stopped leading to a pod.
const DRAIN_TIME: TimeDelta = TimeDelta::minutes(2);

pub fn findings(context: &Context) -> Vec<Finding> {
    let observed = context.observed;
    let window = observed.window;
    let Some(cluster) = observed
        .cluster
        .as_ref()
        .filter(|it| window.from - it.as_of < STALE)
    else {
        return Vec::new();
    };
    let faults = cluster::diagnose(&Inventory::of(cluster), window);
    let count = faults.len();
    let finding = |(rank, fault): (usize, Fault)| {
        let names = || fault.affected.iter().chain([&fault.name]);
        let is_asked_about = names().any(|name| observed.focus.as_ref() == Some(name));
        let has_symptom = names().any(|name| context.symptoms_of(name).next().is_some());
        let is_sign = match fault.severity {
            Severity::Passed => false,
            Severity::Outage if is_asked_about || has_symptom => true,
            _ => window.from - fault.since < CHRONIC,
        };
        let text = format!("{}. {}", fault.with_start(window.to), fault.detail);
        let service = (fault.kind == SuspectKind::Service).then_some(fault.name.as_str());
        let claim = Claim::new(text.trim_end(), observed.links.infrastructure(service));
        let strength = if is_sign {
            Strength::Sign((count - rank) as f64)
        } else {
            Strength::Supporting
        };
        Finding {
            suspect: fault.kind,
            fault: Some(fault.clone()),
            ..Finding::new(&fault.name, FindingKind::Kubernetes, strength, claim)
        }
    };
    let holds = |fault: &Fault| fault.since < window.to && !is_disproved(context, fault);
    let standing = faults.into_iter().filter(holds);
    standing.enumerate().map(finding).collect()
}

/// Checks whether a service that nothing seems to lead to gets requests all the same, as on a port that it does not declare.
fn is_disproved(context: &Context, fault: &Fault) -> bool {
    let episode = context.observed.episode.window;
    let after = Window {
        from: episode.from.max(fault.since + DRAIN_TIME),
        to: episode.to,
    };
    let mut vitals = context.observed.vitals.iter();
    let own = vitals.find(|it| it.service == fault.name);
    let has_requests = |own: &Vitals| {
        own.traffic
            .within(after)
            .iter()
            .any(|(_, rate)| *rate > 0.0)
    };
    fault.is_of_routing && after.from < after.to && own.is_some_and(has_requests)
}
