//! Finds Services that do not lead to the pods that they are meant for.

use sitrep_model::{ClusterObject, ClusterService, Labels, ObjectState, SuspectKind, Time};

use super::fault::{Fault, Severity};
use super::inventory::{App, Inventory};
use super::shared_causes::{describe_quota, quota_limits};

fn services<'a>(
    inventory: &Inventory<'a>,
    namespace: &str,
) -> Vec<(&'a ClusterObject, &'a ClusterService)> {
    let service = |object: &'a ClusterObject| match &object.state {
        ObjectState::Service(service) if !service.selector.is_empty() => Some((object, service)),
        _ => None,
    };
    inventory
        .in_namespace(namespace)
        .filter_map(service)
        .collect()
}

fn selects(service: &ClusterService, app: &App) -> bool {
    let matches = |labels: &Labels| {
        let mut wanted = service.selector.iter();
        wanted.all(|(key, value)| labels.get(key) == Some(value))
    };
    app.template().is_some_and(|it| matches(&it.labels))
        || app.pods.iter().any(|(_, pod)| matches(&pod.labels))
}

/// Checks whether a Service that selects the app also selects one that is running.
pub(super) fn is_served_by_others(inventory: &Inventory, app: &App) -> bool {
    let neighbours = || {
        inventory
            .apps
            .iter()
            .filter(|it| it.namespace == app.namespace)
    };
    services(inventory, app.namespace)
        .iter()
        .any(|(_, service)| {
            selects(service, app) && neighbours().any(|it| it.ready() > 0 && selects(service, it))
        })
}

pub(super) fn faults(inventory: &Inventory) -> Vec<Fault> {
    let mut faults = Vec::new();
    for apps in inventory.apps.chunk_by(|a, b| a.namespace == b.namespace) {
        let services = services(inventory, apps[0].namespace);
        for (object, service) in &services {
            let selected = Vec::from_iter(apps.iter().filter(|app| selects(service, app)));
            faults.extend(match selected[..] {
                [] => no_endpoints(object, service, apps),
                [app] => wrong_port(object, service, app),
                _ => None,
            });
        }
        faults.extend(refused_service(inventory, apps, &services));
    }
    faults
}

fn outage(app: &App, object: &ClusterObject, headline: String, detail: String) -> Fault {
    // Either side of the mismatch may be the one that changed.
    let rolled_out = app.replica_sets.first().map(|(set, _)| set.created);
    let changed = object.changed.unwrap_or(object.created);
    Fault {
        kind: SuspectKind::Service,
        name: app.service.clone(),
        headline,
        detail,
        next_step: format!(
            "Make the Service {} match {}'s pods.",
            object.name, app.service
        ),
        since: changed.max(rolled_out.unwrap_or(Time::MIN)),
        rollout: None,
        is_of_routing: true,
        severity: Severity::Outage,
        affected: Vec::new(),
    }
}

/// A Service that selects nothing is a fault only if a running workload has its name. Others are left over, or wait for use.
fn no_endpoints(object: &ClusterObject, service: &ClusterService, apps: &[App]) -> Option<Fault> {
    let app = apps
        .iter()
        .find(|app| app.name == object.name && app.ready() > 0)?;
    let pairs = service
        .selector
        .iter()
        .map(|(key, value)| format!("{key}={value}"));
    let selector = Vec::from_iter(pairs).join(",");
    let headline = format!("The Service {} has no endpoints", object.name);
    let detail = format!(
        "Its selector {selector} matches no pod, although {} is running.",
        app.service
    );
    Some(outage(app, object, headline, detail))
}

/// A container need not declare its ports. So only a Service that misses all of those declared is taken to be wrong.
fn wrong_port(object: &ClusterObject, service: &ClusterService, app: &App) -> Option<Fault> {
    let own = &app.template()?.ports;
    let injected = app
        .pods
        .iter()
        .flat_map(|(_, pod)| &pod.containers)
        .flat_map(|it| &it.ports);
    let declared = Vec::from_iter(own.iter().chain(injected));
    let is_declared = |target: &String| {
        let mut ports = declared.iter();
        ports.any(|port| port.name == *target || port.number.to_string() == *target)
    };
    let target = service.target_ports.first()?;
    // A second Service, for metrics or a debugger, often has a port that nobody declared.
    let is_main = object.name == app.name || object.name == app.service;
    if own.is_empty() || !is_main || service.target_ports.iter().any(is_declared) {
        return None;
    }
    let numbers = Vec::from_iter(own.iter().map(|port| port.number.to_string()));
    let headline = format!(
        "The Service {} sends to port {target}, which its pods do not declare",
        object.name
    );
    let detail = format!(
        "{}'s containers declare {}.",
        app.service,
        numbers.join(", ")
    );
    Some(outage(app, object, headline, detail))
}

/// A Service that a quota refuses leaves no object and no event, only a server that nothing leads to.
fn refused_service(
    inventory: &Inventory,
    apps: &[App],
    services: &[(&ClusterObject, &ClusterService)],
) -> Option<Fault> {
    let namespace = apps.first()?.namespace;
    let limits = quota_limits(inventory, namespace);
    let (quota, limit) = limits.into_iter().find(|(_, limit)| {
        limit.resource.starts_with("services") && limit.is_used_up && limit.hard != "0"
    })?;
    let is_unreachable = |app: &&App| {
        app.template().is_some_and(|it| !it.ports.is_empty())
            && !services.iter().any(|(_, service)| selects(service, app))
    };
    let unreachable = Vec::from_iter(apps.iter().filter(is_unreachable));
    let created = unreachable
        .iter()
        .filter_map(|app| Some(app.workload?.0.created));
    let affected = Vec::from_iter(unreachable.iter().map(|app| app.service.clone()));
    Some(Fault {
        kind: SuspectKind::Namespace,
        name: namespace.to_owned(),
        headline: format!(
            "Namespace {namespace} has used up its quota of Services, and {} has none",
            affected.first()?
        ),
        detail: describe_quota(quota, limit),
        next_step: format!("Raise the quota of {namespace}, and create the missing Service."),
        since: created.max()?,
        rollout: None,
        is_of_routing: true,
        severity: Severity::Outage,
        affected,
    })
}
