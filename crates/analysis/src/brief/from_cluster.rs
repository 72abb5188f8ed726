//! Findings from the state of Kubernetes.

use sitrep_model::{Claim, HOUR, SuspectKind, TimeDelta};

use super::context::Context;
use super::finding::{Finding, FindingKind, Strength};
use crate::cluster::{self, Fault, Inventory, Severity};

/// A fault that began this long before the window is one that the cluster lives with, unless it has a symptom.
const CHRONIC: TimeDelta = TimeDelta::hours(3);
/// A cluster that was last seen this long before the window says nothing of it.
const STALE: TimeDelta = HOUR;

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
    let begun = faults.into_iter().filter(|fault| fault.since < window.to);
    begun.enumerate().map(finding).collect()
}
