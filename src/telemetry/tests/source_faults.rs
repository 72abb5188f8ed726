//! Sources that are set up wrongly, down or stuck.

use std::sync::Arc;

use serde_json::{Value, json};
use sitrep_model::page::TabContent;
use sitrep_model::{
    Actor, ApprovalStatus, Clock, ErrorCode, HOUR, HealthStatus, MINUTE, Place, RecoveryState, Tab,
    View,
};
use sitrep_otlp::wire::Export;

use crate::demo::Simulated;
use crate::demo::scenarios::{FROZEN_AT, Scenario};
use crate::pages;
use crate::startup::Settings;
use crate::testing::engines::*;
use crate::testing::*;

fn export(document: Value) -> Export {
    serde_json::from_value(document).unwrap()
}

#[test]
fn settings_that_cannot_work_say_why() {
    let (url, template) = (
        "http://127.0.0.1:1",
        |query: &str| json!({ "error_rate": query }),
    );
    let cases = [
        (
            json!({ "sources": { "logs": "clickhouse" } }),
            "there is no [clickhouse]",
        ),
        (
            json!({ "sources": { "traces": "prometheus" }, "prometheus": { "url": url } }),
            "holds only metrics",
        ),
        (
            json!({ "clickhouse": { "url": "tcp://127.0.0.1:9000" } }),
            "must start with https://",
        ),
        (
            json!({ "clickhouse": { "url": url, "password": "x" } }),
            "needs a user",
        ),
        (
            json!({ "prometheus": { "url": url, "service_label": "service.name" } }),
            "not the name of a label",
        ),
        (
            json!({ "prometheus": { "url": url, "queries": template("sum(x)") } }),
            "needs $service",
        ),
        (
            json!({ "prometheus": { "url": url, "queries": template("rate(x{a='$service'}[$__rate_interval])") } }),
            "only variables",
        ),
    ];
    for (settings, cause) in cases {
        let refusal = connect(settings).err().unwrap();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn a_wrong_credential_database_or_table_is_named_and_other_names_work() {
    let engine = Engine::clickhouse("--year 2024");
    engine
        .store(export(spans(
            "api",
            (1..=9).map(|trace| span(trace, 1, 0, 1_000, 20)),
        )))
        .await;
    for statement in [
        "CREATE DATABASE `all shards`",
        "CREATE TABLE `all shards`.`spans; --` AS otel.otel_traces ENGINE = Merge(otel, '^otel_traces$')",
        "CREATE TABLE otel.other (Timestamp DateTime64(9), Body String) ENGINE = Memory",
    ] {
        engine.post("/admin", statement).await;
    }
    let reader = async |changed: Value| {
        Reader::of(
            json!({ "clickhouse": with(engine.as_reader(), changed) }),
            NOON + HOUR,
        )
        .await
    };
    let cases = [
        (
            json!({ "password": "wrong" }),
            "refused the user or the password",
        ),
        (
            json!({ "database": "telemetry" }),
            "has no table telemetry.otel_traces",
        ),
        (
            json!({ "tables": { "logs": "other" } }),
            "it lacks TraceId, SpanId",
        ),
    ];
    for (changed, cause) in cases {
        let troubles = reader(changed).await.troubles();
        assert!(troubles.contains(cause), "{troubles}");
    }

    let renamed =
        reader(json!({ "database": "all shards", "tables": { "traces": "spans; --" } })).await;
    assert_eq!(renamed.call("search_traces", json!({})).await["total"], 9);
    assert_eq!(
        renamed
            .call("get_trace", json!({ "trace_id": trace_id(3) }))
            .await["span_count"],
        1
    );
    assert_eq!(
        renamed
            .call(
                "query_metrics",
                json!({ "service": "api", "metric": "request_rate" })
            )
            .await["stats"]["max"],
        9.0
    );
    assert_refused(
        &renamed.call("search_logs", json!({})).await,
        "UNSUPPORTED",
        "sources.logs",
    );
    assert_refused(
        &reader(json!({ "max_rows": 5 }))
            .await
            .call("search_traces", json!({}))
            .await,
        "TOO_LARGE",
        "more than 5 rows",
    );
}

#[tokio::test]
async fn a_limit_on_rows_neither_marks_clickhouse_down_nor_cuts_an_answer_short() {
    let engine = Engine::clickhouse("--year 2024");
    let recent = (1..=9).map(|trace| span(trace, 1, 0, 1_000, 20));
    engine.store(export(spans("api", recent))).await;
    for statement in [
        "INSERT INTO otel.otel_traces (Timestamp, ServiceName, TraceId)
         SELECT toDateTime('2024-12-01 12:00:00', 'UTC'), 'old', hex(sipHash128(number)) FROM numbers(100000)",
        // The table's first and last time can then only be had by reading it.
        "DELETE FROM otel.otel_traces WHERE TraceId = hex(sipHash128(toUInt64(5)))",
        "SET read_overflow_mode = 'break'",
    ] {
        engine.post("/admin", statement).await;
    }
    let settings = with(engine.as_reader(), json!({ "max_rows": 20_000 }));
    let reader = Reader::of(json!({ "clickhouse": settings }), NOON + HOUR).await;
    assert_eq!(reader.troubles(), "");
    assert_eq!(reader.call("search_traces", json!({})).await["total"], 9);
    let old = json!({ "from": "2024-12-01T11:00:00Z", "to": "2024-12-01T13:00:00Z" });
    assert_refused(
        &reader.call("search_traces", old).await,
        "TOO_LARGE",
        "20000 rows",
    );
}

#[tokio::test]
async fn a_store_that_prometheus_cannot_reach_is_reported() {
    // It accepts a connection and closes it.
    let store = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = store.local_addr().unwrap();
    tokio::spawn(async move { while store.accept().await.is_ok() {} });
    let settings = format!("remote_read: [{{ url: 'http://{address}', read_recent: true }}]");
    let mut samples = Samples::default();
    samples.set("target_info{job=\"api\"}".into(), NOON, 1.0);
    let engine = Engine::prometheus_with(samples, &settings).await;
    let reader = Reader::of(json!({ "prometheus": { "url": engine.url } }), NOON + HOUR).await;
    let troubles = reader.troubles();
    assert!(troubles.contains("only a part of the answer"), "{troubles}");
}

#[tokio::test]
async fn a_stuck_source_shows_as_such_while_the_rest_works_and_is_found_again() {
    let (engine, story) = (Engine::clickhouse("--year 2024"), super::sources::story());
    engine
        .store(Export {
            resource_metrics: Vec::new(),
            ..story[1].clone()
        })
        .await;
    let settings = json!({ "sources": { "logs": "sqlite" }, "clickhouse": with(engine.as_reader(), json!({ "timeout": "3s" })) });
    let reader = Reader::holding(
        &[Export {
            resource_logs: story[1].resource_logs.clone(),
            ..Export::default()
        }],
        settings,
        FROZEN_AT,
    )
    .await;
    let incident = Scenario::default()
        .incidents()
        .into_iter()
        .find(|story| story.incident.id == INCIDENT)
        .unwrap()
        .incident;
    reader
        .sitrep
        .incidents
        .open(reader.at, &Actor::Sitrep, incident)
        .await
        .unwrap();
    let workspace = async |tab| {
        let view = View::at(Place::Incident(INCIDENT.into())).on_tab(tab);
        pages::workspace(&reader.sitrep, reader.at, &view)
            .await
            .unwrap()
    };

    engine.signal("-STOP");
    let page = workspace(Tab::Overview).await;
    let TabContent::Overview(overview) = page.content.unwrap() else {
        panic!()
    };
    assert_eq!(
        (page.health.unwrap().status, page.frame.silent),
        (HealthStatus::Unanswered, false)
    );
    assert_eq!(
        overview.charts.unwrap_err().code,
        ErrorCode::SourceUnavailable
    );
    assert!(overview.error_logs.unwrap().total > 0 && !overview.timeline.is_empty());
    assert!(
        workspace(Tab::Logs).await.content.is_ok()
            && workspace(Tab::Deployments).await.content.is_ok()
    );
    assert!(reader.troubles().contains("ClickHouse did not answer"));

    let incident = reader.call("get_incident", json!({})).await;
    assert_eq!(incident["brief"]["verdict"], "inconclusive", "{incident}");
    assert!(
        incident["brief"]
            .to_string()
            .contains("ClickHouse did not answer")
            && !incident.to_string().contains("There are no traces")
    );
    let next_step = incident["brief"]["lead"]["next_step"].as_str().unwrap();
    assert!(
        next_step.starts_with("Check the telemetry source: ClickHouse did not answer"),
        "{next_step}"
    );
    let traces = reader.call("search_traces", json!({})).await;
    assert_refused(&traces, "SOURCE_UNAVAILABLE", "timed out");
    assert_eq!(traces["error"]["retryable"], true);

    let postmortem = reader
        .sitrep
        .reports
        .postmortem(reader.at, &INCIDENT.into(), "")
        .await
        .unwrap()
        .markdown();
    assert!(
        postmortem.contains("The evidence is incomplete")
            && !postmortem.contains("No significant rise"),
        "{postmortem}"
    );

    engine.signal("-CONT");
    for _ in 0..10 {
        reader.sitrep.ingest.poll_sources(FROZEN_AT).await.unwrap();
        if reader.call("search_traces", json!({})).await["total"].as_u64() > Some(0) {
            return;
        }
    }
    panic!("{}", reader.troubles());
}

#[tokio::test]
async fn a_rollback_goes_on_without_its_source_and_is_never_called_recovered() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let sources = connect(json!({ "prometheus": { "url": format!("http://{closed}") } })).unwrap();
    let live = Fixture::with_settings(Settings {
        sources,
        default_executor: Some(Arc::new(Simulated)),
        ..Settings::default()
    })
    .await;
    assert!(
        live.sitrep.telemetry.sources().problems()[0]
            .message
            .contains("still being read")
    );
    live.sitrep.ingest.poll_sources(NOON).await.unwrap();
    live.send(spans("api@v1", [span(1, 1, 0, 0, 5)])).await;
    live.send(spans("api@v2", [span(2, 1, 0, 600_000, 5)]))
        .await;

    let id = live.propose("api", "v1").await;
    live.approve(&id).await;
    live.sitrep.gate.reconcile(live.clock()).await.unwrap();
    let later = Clock {
        data_time: live.clock().data_time + 40 * MINUTE,
        ..live.clock()
    };
    live.sitrep.recoveries.verify_all(later).await.unwrap();
    let approval = live.sitrep.approvals.get(&id).await.unwrap();
    let recovery = approval.recovery().unwrap();
    assert_eq!(
        (approval.status(), approval.conditions.lacks_baseline),
        (ApprovalStatus::Executed, true)
    );
    assert_eq!(
        (recovery.state, recovery.settled),
        (RecoveryState::Unverified, false)
    );
    assert!(
        recovery.why.contains("Prometheus did not answer") && !recovery.why.contains("No traffic"),
        "{}",
        recovery.why
    );
}
