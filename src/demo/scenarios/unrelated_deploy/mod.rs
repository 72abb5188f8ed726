//! Seven scenarios in which a deployment comes shortly before the fault, and has nothing to do with it.

pub mod assistant;
pub mod cluster;
mod parameters;
mod requests;

pub use parameters::Parameters;

use sitrep_model::{
    ActionCall, ChangeKind, Incident, MINUTE, Origin, Release, ScenarioId, Severity, Time, Window,
};
use sitrep_otlp::wire::Export;

use super::calendar::{at, minutes};
use super::cast::Cast;
use super::incident::ScenarioIncident;
use super::otlp::{OtlpWriter, releases_until};

/// Returns the changes that precede the demo, oldest first.
pub fn changes(parameters: &Parameters) -> Vec<(ChangeKind, Release)> {
    let Cast {
        web,
        api,
        payments,
        stock,
        users,
        ..
    } = parameters.cast;
    let release = |service: &str, version: &str, time, message: &str, diff: Option<&str>| Release {
        service: service.to_owned(),
        version: version.to_owned(),
        time,
        message: message.to_owned(),
        author: Some(format!(
            "{}-team",
            service.split('-').next().unwrap_or(service)
        )),
        diff: diff.map(str::to_owned),
        origin: Origin::Reported,
    };
    let first = |(service, days_ago)| {
        release(
            service,
            "v1.7",
            at(days_ago, 10, 15),
            "Update dependencies",
            None,
        )
    };
    let mut releases = [(web, 6), (api, 5), (payments, 4), (stock, 3), (users, 2)]
        .map(first)
        .to_vec();
    // The deployment goes to the service where the fault shows or starts, which makes it the obvious suspect.
    let deployed = if parameters.id == ScenarioId::TrafficSpike {
        stock
    } else {
        api
    };
    let diff = "--- a/src/messages.rs\n+++ b/src/messages.rs\n@@ -1 +1 @@\n-\"Item not found\"\n+\"We could not find that item\"\n";
    releases.push(release(
        deployed,
        "v1.8",
        parameters.deployed_at,
        "Reword an error message",
        Some(diff),
    ));
    let mut changes: Vec<_> = releases
        .into_iter()
        .map(|release| (ChangeKind::Deploy, release))
        .collect();
    if parameters.id == ScenarioId::ConfigChange {
        let diff = "--- a/config/database.yaml\n+++ b/config/database.yaml\n@@ -1 +1 @@\n-pool_size: 50\n+pool_size: 5\n";
        changes.push((
            ChangeKind::Config,
            release(
                api,
                "pool_size",
                parameters.fault_at,
                "Shrink the connection pool",
                Some(diff),
            ),
        ));
    }
    changes
}

pub fn incident(parameters: &Parameters) -> ScenarioIncident {
    let api = parameters.cast.api;
    let (title, alert) = match parameters.id {
        ScenarioId::TelemetryGap => (
            format!("{api} has no traffic"),
            format!("{api} served no requests for 5 minutes"),
        ),
        _ => (
            format!("{api} is failing"),
            format!("{api} error rate above 5% for 5 minutes"),
        ),
    };
    ScenarioIncident::new(
        Incident::id_from(&title),
        &title,
        Severity::Sev1,
        api,
        parameters.fault_at + 6 * MINUTE,
        &alert,
    )
}

fn is_fixed_by(parameters: &Parameters, call: &ActionCall) -> bool {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let at_least = |name: &str, minimum: f64| {
        arguments[name]
            .as_f64()
            .is_some_and(|number| number >= minimum)
    };
    let Cast {
        api,
        payments,
        stock,
        bad_zone,
        ..
    } = parameters.cast;
    match (parameters.id, call.tool.as_str()) {
        (ScenarioId::DependencyOutage, "restart_service") => arguments["service"] == payments,
        (ScenarioId::TrafficSpike, "scale_service") => {
            arguments["service"] == stock && at_least("replicas", 8.0)
        }
        (ScenarioId::BadZone, "drain_zone") => arguments["zone"] == bad_zone,
        (ScenarioId::ConfigChange, "set_config") => {
            arguments["service"] == api
                && arguments["key"] == "pool_size"
                && at_least("value", 20.0)
        }
        (ScenarioId::ModelChange, "set_config") => {
            arguments["service"] == api
                && arguments["key"] == "model_version"
                && arguments["value"] == 1
        }
        (ScenarioId::TelemetryGap, "restart_collector") => arguments["service"] == api,
        _ => false,
    }
}

pub fn is_rolled_back(parameters: &Parameters, releases: &[Release], time: Time) -> bool {
    let live = releases_until(releases, parameters.cast.payments, time).next();
    parameters.id == ScenarioId::FailedRollout
        && live.is_some_and(|it| it.origin == Origin::Rollback)
}

/// Generates all that the services send in `window`. A rollback ends only the failed rollout, and any other fault
/// takes the right one of `calls`.
pub fn telemetry(
    parameters: &Parameters,
    window: Window,
    releases: &[Release],
    calls: &[(Time, ActionCall)],
) -> Export {
    let mut writer = OtlpWriter::new(releases);
    for minute in minutes(window) {
        let is_fixed = calls
            .iter()
            .any(|(time, call)| *time <= minute && is_fixed_by(parameters, call))
            || is_rolled_back(parameters, releases, minute);
        requests::write(&mut writer, parameters, minute, is_fixed);
        if parameters.id == ScenarioId::ModelChange {
            assistant::write(&mut writer, parameters, minute, is_fixed);
        }
    }
    writer.finish()
}
