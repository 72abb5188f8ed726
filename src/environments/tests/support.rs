//! Telemetry, alerts, changes and executors in several environments.

use std::sync::Arc;

use serde_json::{Value, json};
use sitrep_executors::{ManagedService, ServiceKey};
use sitrep_model::{AlertSource, Incident, MINUTE, Result};

use crate::alerts::AlertSettings;
use crate::alerts::webhooks::decode;
use crate::changes::Recorded;
use crate::startup::Settings;
use crate::testing::production::{Recorder, run};
use crate::testing::*;

/// Sends a request in each of these minutes after noon. `service` is `[namespace/]name@version`.
pub async fn serve(
    live: &Fixture,
    environment: &str,
    service: &str,
    minutes: std::ops::Range<i64>,
    fails: bool,
) {
    let (name, version) = service.split_once('@').unwrap();
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    let requests = minutes.map(|minute| {
        let request = span(
            trace_number(environment, service, minute),
            1,
            0,
            minute * 60_000,
            5,
        );
        if fails { failed(request) } else { request }
    });
    let mut document = spans(name, requests);
    document["resourceSpans"][0]["resource"]["attributes"] = attributes(&[
        ("service.name", name),
        ("service.version", version),
        ("service.namespace", namespace),
        ("deployment.environment.name", environment),
    ]);
    live.send(document).await;
}

pub fn trace_number(environment: &str, service: &str, minute: i64) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one((environment, service, minute))
}

/// Production went from v1 to v2, and is well. Staging went from v2 to v3, and fails.
pub async fn serve_both(live: &Fixture) {
    serve(live, "production", "api@v1", 0..10, false).await;
    serve(live, "production", "api@v2", 10..60, false).await;
    serve(live, "staging", "api@v2", 5..20, true).await;
    serve(live, "staging", "api@v3", 20..60, true).await;
}

/// Fires an alert, and returns the incident that it opens or joins.
pub async fn fire(live: &Fixture, labels: Value) -> Incident {
    let alert = json!({ "status": "firing", "labels": with(json!({ "alertname": "Errors" }), labels), "startsAt": NOON + 40 * MINUTE });
    let body = json!({ "alerts": [alert] }).to_string();
    let decoded = decode(
        AlertSource::Alertmanager,
        body.as_bytes(),
        &AlertSettings::default(),
        live.clock().data_time,
    )
    .unwrap();
    let received = live
        .sitrep
        .alerts
        .receive(live.clock(), &decoded.alerts)
        .await
        .unwrap();
    live.sitrep
        .incidents
        .get(received.incidents.first().unwrap())
        .await
        .unwrap()
}

pub async fn deploy(live: &Fixture, fields: Value) -> Result<Recorded> {
    let report =
        serde_json::from_value(with(json!({ "service": "api", "kind": "deploy" }), fields))
            .unwrap();
    live.sitrep
        .changes
        .report(live.clock(), &agent(), report)
        .await
}

/// Lists the deployments as `service version`, newest first.
pub async fn history(live: &Fixture, environment: &str) -> Vec<String> {
    let found = live
        .call("get_deployments", json!({ "environment": environment }))
        .await;
    let describe = |row: &Value| {
        format!(
            "{} {}",
            row["service"].as_str().unwrap(),
            row["version"].as_str().unwrap()
        )
    };
    found["deployments"]
        .as_array()
        .unwrap_or_else(|| panic!("{found}"))
        .iter()
        .map(describe)
        .collect()
}

/// Opens a Sitrep with an executor for each service and environment.
pub async fn with_executors<const N: usize>(
    keys: [(&str, Option<&str>); N],
) -> (Fixture, [Arc<Recorder>; N]) {
    let recorders = keys.map(|_| Arc::new(Recorder::default()));
    let mut settings = Settings::default();
    for ((name, environment), recorder) in keys.into_iter().zip(&recorders) {
        let key = ServiceKey {
            name: name.into(),
            environment: environment.map(Into::into),
        };
        settings
            .services
            .insert(key, ManagedService::new(recorder.clone()));
    }
    (Fixture::with_settings(settings).await, recorders)
}

pub async fn propose(live: &Fixture, fields: Value) -> Value {
    live.call(
        "propose_rollback",
        with(json!({ "service": "api", "reason": "Test" }), fields),
    )
    .await
}

pub async fn approve_and_run(live: &Fixture, proposal: &Value) -> Value {
    let id = proposal["approval_id"]
        .as_str()
        .unwrap_or_else(|| panic!("{proposal}"));
    live.approve(&id.into()).await;
    run(live, id).await
}
