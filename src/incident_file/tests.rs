//! What an incident file leaves behind.

use std::sync::Arc;

use serde_json::{Value, json};
use sitrep_model::{Actor, Incident, IncidentStatus, MINUTE, Severity, Window};
use sitrep_telemetry::LogQuery;
use tempfile::TempDir;

use super::extract;
use crate::mode::Mode;
use crate::sitrep::Sitrep;
use crate::startup::Settings;
use crate::storage::STORE_FILES;
use crate::testing::*;

/// Milliseconds after noon. The incident opens at 12:30, so its file begins at 08:25.
const EDGE: i64 = -215 * 60_000;

async fn exported(live: &Fixture, incident: &str) -> Fixture {
    let folder = TempDir::new().unwrap();
    let manifest = extract(&live.sitrep, live.clock(), &incident.into(), folder.path())
        .await
        .unwrap();
    let settings = Settings::for_mode(Mode::IncidentFile(manifest));
    Fixture {
        sitrep: Arc::new(Sitrep::open(folder.path(), settings).await.unwrap()),
        folder,
    }
}

/// Returns every byte of the stores, free pages included, as text.
async fn stored_text(file: Fixture) -> String {
    file.sitrep.close().await;
    let bytes = STORE_FILES.map(|name| std::fs::read(file.folder.path().join(name)).unwrap());
    String::from_utf8_lossy_owned(bytes.concat())
}

async fn with_incident() -> Fixture {
    let live = Fixture::empty().await;
    let incident = Incident {
        id: "outage".into(),
        environment: None,
        title: "Outage".to_owned(),
        severity: Severity::Sev2,
        service: "api".to_owned(),
        opened_at: NOON + 30 * MINUTE,
        ended_at: None,
        status: IncidentStatus::Open,
        commander: None,
        merged_into: None,
    };
    live.sitrep
        .incidents
        .open(live.clock(), &Actor::Sitrep, incident)
        .await
        .unwrap();
    live
}

#[tokio::test]
async fn a_file_has_the_changes_of_its_own_environment_alone() {
    let live = with_incident().await;
    for (environment, diff) in [("", "+kept"), ("staging", "+elsewhere")] {
        let report = json!({ "service": "api", "kind": "deploy", "version": "v1", "environment": environment, "diff": diff });
        live.sitrep
            .changes
            .report(
                live.clock(),
                &agent(),
                serde_json::from_value(report).unwrap(),
            )
            .await
            .unwrap();
    }
    let file = exported(&live, "outage").await;
    assert_eq!(
        file.call("get_deployments", json!({ "deployment_id": "dep-1" }))
            .await["diff"],
        "+kept"
    );
    assert!(!stored_text(file).await.contains("+elsewhere"));
}

#[tokio::test]
async fn a_file_has_the_telemetry_of_its_own_environment_alone() {
    let live = with_incident().await;
    let gauge = json!({ "name": "load", "gauge": { "dataPoints": [{ "timeUnixNano": at(0), "asInt": 1 }] } });
    let all = [
        ("resourceSpans", spans("api", [span(1, 1, 0, 0, 10)])),
        ("resourceLogs", logs("api", [log(0, "Up")])),
        ("resourceMetrics", metrics("api", [gauge])),
    ];
    for (signal, mut document) in all {
        let stated = [
            ("service.name", "api"),
            ("deployment.environment.name", "staging-7"),
        ];
        let resource = json!({ "resource": { "attributes": attributes(&stated) } });
        let staging = with(document[signal][0].clone(), resource);
        document[signal].as_array_mut().unwrap().push(staging);
        live.send(document).await;
    }
    let file = exported(&live, "outage").await;
    let since_noon = json!({ "from": NOON });
    assert_eq!(
        file.call("search_traces", since_noon.clone()).await["total"],
        1
    );
    assert_eq!(file.call("search_logs", since_noon).await["total"], 1);
    assert!(!stored_text(file).await.contains("staging-7"));
}

#[tokio::test]
async fn spans_and_logs_that_only_share_a_block_with_the_window_stay_behind() {
    let live = with_incident().await;
    let other = with(
        span(2, 1, 0, EDGE - 2_000, 10),
        json!({ "name": "unrelated-span" }),
    );
    let crossing = [
        span(1, 1, 0, EDGE - 1_000, 3_000),
        span(1, 2, 1, EDGE + 1_000, 10),
    ];
    live.send(spans(
        "api",
        crossing.into_iter().chain([other, span(3, 1, 0, 0, 10)]),
    ))
    .await;
    live.send(logs(
        "api",
        [log(EDGE - 1, "Too early"), log(EDGE, "First kept")],
    ))
    .await;
    live.send(logs("unrelated-service", [log(EDGE - 1, "Too early")]))
        .await;
    // Enough payloads to be merged into sealed blocks, whose traces are found through the index.
    for number in 0..256 {
        live.send(spans("api", [span(100 + number, 1, 0, 0, 10)]))
            .await;
    }
    live.sitrep.storage.compact().await.unwrap();

    let file = exported(&live, "outage").await;
    let sources = file.sitrep.telemetry.sources();
    let directory = &directory(&file.sitrep).await;
    let every_log = LogQuery {
        limit: 10,
        ..LogQuery::all_in(Window::ALL)
    };
    let found = sources.search_logs(directory, every_log).await.unwrap();
    assert_eq!(
        (found.total, found.items[0].message.as_str()),
        (1, "First kept")
    );
    for (trace, span_count) in [(1, 2), (2, 0), (3, 1), (100, 1)] {
        let kept = sources
            .trace(directory, trace_id(trace).parse().unwrap())
            .await
            .unwrap();
        assert_eq!(kept.len(), span_count, "trace {trace}");
    }
    assert!(!stored_text(file).await.contains("unrelated-"));
}

#[tokio::test]
async fn metrics_outside_the_window_stay_behind_and_a_rate_is_whole_up_to_its_edge() {
    let live = with_incident().await;
    let point = |ms: i64, value: f64| json!({ "startTimeUnixNano": at(EDGE - 3_600_000), "timeUnixNano": at(EDGE + ms), "asDouble": value });
    let gauge =
        |name: &str, points: Vec<Value>| json!({ "name": name, "gauge": { "dataPoints": points } });
    let counts = [
        point(-150_000, 0.0),
        point(-90_000, 600.0),
        point(-30_000, 660.0),
        point(30_000, 720.0),
        point(90_000, 780.0),
    ];
    let jobs = json!({ "name": "jobs", "sum": { "aggregationTemporality": 2, "isMonotonic": true, "dataPoints": counts } });
    let load = gauge("load", vec![point(-1_000, 9.0), point(1_000, 1.0)]);
    live.send(metrics("api", [jobs, load])).await;
    live.send(metrics(
        "api@v0",
        [gauge("unrelated-metric", vec![point(-1_000, 1.0)])],
    ))
    .await;

    let file = exported(&live, "outage").await;
    for (metric, highest) in [("load", 1.0), ("jobs", 60.0)] {
        let arguments = json!({ "service": "api", "metric": metric, "from": "2025-01-01T08:00:00Z", "to": "2025-01-01T08:26:00Z" });
        let result = file.call("query_metrics", arguments).await;
        assert_eq!(result["stats"]["max"], highest, "{result}");
        assert_eq!(result["stats"]["last"], highest, "{result}");
    }
    assert!(!stored_text(file).await.contains("unrelated-"));
}

#[tokio::test]
async fn cited_evidence_comes_without_the_result_that_it_was_stored_against() {
    let live = with_incident().await;
    live.send(logs(
        "api",
        [
            log(-172_800_000, "unrelated-line"),
            log(3_000_000, "Cited line"),
        ],
    ))
    .await;
    let search = |from: &str, to: &str| live.call("search_logs", json!({ "from": from, "to": to }));
    let first = search("2024-12-30T11:00:00Z", "2024-12-30T13:00:00Z").await;
    let second = search("2025-01-01T12:00:00Z", "2025-01-01T13:00:00Z").await;
    assert_eq!((&first["total"], &second["total"]), (&json!(1), &json!(1)));
    live.tamper("UPDATE events SET incident_id = NULL WHERE body ->> 'type' = 'tool_called'")
        .await;
    let id = second["evidence_id"].as_str().unwrap();
    live.call(
        "add_incident_note",
        json!({ "text": "Seen", "evidence_ids": [id] }),
    )
    .await;

    let file = exported(&live, "outage").await;
    let evidence = file.sitrep.events.evidence(&id.into()).await.unwrap();
    assert_eq!(evidence.result["logs"], second["logs"]);
    assert!(!stored_text(file).await.contains("unrelated-"));
}

#[tokio::test]
async fn a_kubernetes_plan_is_written_without_its_literal_values() {
    let demo = Fixture::demo().await;
    let id = demo.propose("checkout-api", "v2.30").await;
    let container =
        json!({ "name": "api", "env": [{ "name": "DATABASE_URL", "value": "hunter2-literal" }] });
    let patch = json!([{ "op": "replace", "path": "/spec/template", "value": { "spec": { "containers": [container] } } }]);
    demo.tamper(&format!(
        "UPDATE approvals SET plan = json_set(plan, '$.steps[0].order.executor', 'kubernetes', '$.steps[0].order.payload', '{patch}',
             '$.targets[0].detail', 'kubectl set env DATABASE_URL=hunter2-literal')"
    ))
    .await;

    let file = exported(&demo, INCIDENT).await;
    let copied = file.sitrep.approvals.get(&id).await.unwrap();
    assert!(copied.steps()[0].command.payload.contains("DATABASE_URL"));
    assert!(!stored_text(file).await.contains("hunter2-literal"));
}
