//! The same telemetry goes to Sitrep's own store and to ClickHouse, in each of the exporter's shapes, and the answers must agree.

use prost::Message;
use serde_json::{Value, json};
use sitrep_model::{Actor, DAY, HOUR, MINUTE, Window};
use sitrep_otlp::Masks;
use sitrep_otlp::wire::Export;
use sitrep_telemetry::{LogQuery, SampleQuery, SourceSettings};

use super::metrics::{huge_metrics, huge_stats};
use crate::demo::scenarios::{FROZEN_AT, Scenario};
use crate::startup::Settings;
use crate::testing::engines::*;
use crate::testing::*;

/// The demo's last hour and a half, and the incident's minutes a day earlier.
pub fn story() -> Vec<Export> {
    let releases = Vec::from_iter(
        Scenario::default()
            .changes()
            .into_iter()
            .map(|(_, release)| release),
    );
    let windows = [
        Window::ending(FROZEN_AT - DAY, 20 * MINUTE),
        Window::ending(FROZEN_AT, 90 * MINUTE),
    ];
    windows
        .map(|window| Scenario::default().telemetry(window, &releases, &[]))
        .to_vec()
}

pub async fn open_the_incident(reader: &Reader) {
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
}

/// Numbers may differ by that share. `source` is left to the caller, and each source has its own cursors.
pub fn differences(path: &str, actual: &Value, expected: &Value, share: f64) -> Vec<String> {
    let inner = |key: &dyn std::fmt::Display, actual, expected| {
        differences(&format!("{path}.{key}"), actual, expected, share)
    };
    match (actual, expected) {
        (Value::Object(ours), Value::Object(theirs)) if ours.keys().eq(theirs.keys()) => ours
            .iter()
            .filter(|(key, _)| !matches!(key.as_str(), "source" | "next_cursor"))
            .flat_map(|(key, value)| inner(key, value, &theirs[key]))
            .collect(),
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => ours
            .iter()
            .enumerate()
            .flat_map(|(place, value)| inner(&place, value, &theirs[place]))
            .collect(),
        _ => {
            let is_close = actual
                .as_f64()
                .zip(expected.as_f64())
                .is_some_and(|(a, b)| (a - b).abs() <= share * b.abs());
            Vec::from_iter(
                (actual != expected && !is_close)
                    .then(|| format!("{path}: {actual} against {expected}")),
            )
        }
    }
}

async fn assert_agree(
    other: &Reader,
    own: &Reader,
    calls: impl IntoIterator<Item = (&str, Value)>,
) {
    let mut found = Vec::new();
    for (tool, arguments) in calls {
        let (actual, expected) = (
            other.call(tool, arguments.clone()).await,
            own.call(tool, arguments.clone()).await,
        );
        assert_eq!(
            (&expected["isError"], &actual["source"]),
            (&Value::Null, &json!("clickhouse")),
            "{expected} {actual}"
        );
        found.extend(differences(
            &format!("{tool} {arguments} "),
            &actual,
            &expected,
            0.001,
        ));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[tokio::test]
async fn every_read_tool_and_the_brief_answer_the_same_from_clickhouse() {
    let (engine, mut whole) = (Engine::clickhouse("--year 2024"), Export::default());
    // In one piece, so that both number the deployments in the same order.
    story()
        .iter()
        .for_each(|export| whole.merge(&*export.encode_to_vec()).unwrap());
    engine.store(whole.clone()).await;
    let own = Reader::holding(&[whole], json!({}), FROZEN_AT).await;
    let other = Reader::of(json!({ "clickhouse": engine.as_reader() }), FROZEN_AT).await;
    assert_eq!(other.troubles(), "");
    open_the_incident(&own).await;
    open_the_incident(&other).await;

    // The engine runs one query at a time, so on a busy machine the brief takes longer than one call waits.
    for _ in 0..10 {
        own.call("get_incident", json!({})).await;
        if other.call("get_incident", json!({})).await["brief"]["unavailable"] != true {
            break;
        }
    }

    let (service, slowest) = ("checkout-api", own.sitrep.telemetry.sources());
    let window = Window::ending(FROZEN_AT, 17 * MINUTE);
    let failed = slowest
        .sample(
            &directory(&own.sitrep).await,
            SampleQuery {
                window,
                favoured: None,
                spans: 500,
                with_logs: false,
                with_probes: false,
            },
        )
        .await
        .unwrap();
    let trace_id = failed
        .spans
        .iter()
        .find(|span| span.failed)
        .unwrap()
        .trace_id;
    let metrics = [
        "error_rate",
        "p95_latency",
        "db_latency",
        "request_rate",
        "db.client.connection.count",
    ];
    let calls = [
        ("get_investigation_context", json!({})),
        ("get_incident", json!({})),
        ("get_service", json!({ "service": service })),
        (
            "compare_periods",
            json!({ "service": service, "metric": "error_rate" }),
        ),
        (
            "query_metrics",
            json!({ "service": "frontend", "metric": "p95_latency", "from": "2026-03-11T00:00:00Z" }),
        ),
        (
            "search_logs",
            json!({ "query": "TIMEOUT", "level": "error" }),
        ),
        ("search_logs", json!({ "trace_id": trace_id })),
        ("search_logs", json!({ "service": service, "group": true })),
        (
            "search_traces",
            json!({ "service": "payment-service", "min_duration_ms": 300 }),
        ),
        (
            "search_traces",
            json!({ "service": service, "status": "error", "group": true }),
        ),
        (
            "get_trace",
            json!({ "trace_id": trace_id, "compare_to": "typical" }),
        ),
        ("get_deployments", json!({ "service": service })),
    ];
    let charts = metrics.map(|metric| {
        (
            "query_metrics",
            json!({ "service": service, "metric": metric, "from": "2026-03-12T13:30:00Z" }),
        )
    });
    assert_agree(&other, &own, calls.into_iter().chain(charts)).await;
    assert_eq!(
        other.call("get_incident", json!({})).await["brief"]["suspects"][0]["service"],
        service
    );

    let query = SampleQuery {
        window,
        favoured: Some("user-service".into()),
        spans: 300,
        with_logs: true,
        with_probes: false,
    };
    let sample = other
        .sitrep
        .telemetry
        .sources()
        .sample(&directory(&other.sitrep).await, query)
        .await
        .unwrap();
    assert!(
        (150..600).contains(&sample.spans.len()) && !sample.logs.unwrap().is_empty(),
        "{}",
        sample.spans.len()
    );
    for id in sample.spans.iter().step_by(40).map(|span| span.trace_id) {
        let whole = own
            .sitrep
            .telemetry
            .sources()
            .trace(&directory(&own.sitrep).await, id)
            .await
            .unwrap();
        assert_eq!(
            sample
                .spans
                .iter()
                .filter(|span| span.trace_id == id)
                .count(),
            whole.len()
        );
    }
}

const AWKWARD: &str = "o'neil\\ {service:String}\t\"%_";

/// Times are in seconds after noon.
fn point(start: i64, time: i64, fields: Value) -> Value {
    with(
        json!({ "startTimeUnixNano": at(start * 1000), "timeUnixNano": at(time * 1000) }),
        fields,
    )
}

fn odd_metrics() -> Vec<Value> {
    let number = |start, time, value: f64| point(start, time, json!({ "asDouble": value }));
    let sum = |name: &str, temporality: u8, monotonic: bool, points: Vec<Value>| json!({ "name": name, "sum": { "aggregationTemporality": temporality, "isMonotonic": monotonic, "dataPoints": points } });
    let buckets = |time, status: &str, counts: [u64; 3]| {
        let fields = json!({ "count": counts.iter().sum::<u64>(), "bucketCounts": counts, "explicitBounds": [100, 300] });
        point(
            -9_000,
            time,
            with(
                fields,
                json!({ "attributes": attributes(&[("http.status_code", status)]) }),
            ),
        )
    };
    let exponential = |time, scale: i32, offset: i32, counts: &[u64]| {
        let fields = json!({ "scale": scale, "zeroCount": 1, "positive": { "offset": offset, "bucketCounts": counts } });
        point(
            0,
            time,
            with(fields, json!({ "count": counts.iter().sum::<u64>() + 1 })),
        )
    };
    let summary = |time, count: u64, p99: f64| {
        let quantiles =
            json!([{ "quantile": 0.5, "value": 1 }, { "quantile": 0.99, "value": p99 }]);
        point(
            0,
            time,
            json!({ "count": count, "sum": 2 * count, "quantileValues": quantiles }),
        )
    };
    let requests = [
        buckets(60, "200", [900, 90, 0]),
        buckets(120, "200", [990, 100, 0]),
        buckets(180, "200", [1_000, 150, 9]),
        buckets(180, "503", [0, 0, 30]),
        buckets(180, "404", [11, 0, 0]),
    ];
    let sent = [
        sum(
            "jobs",
            2,
            true,
            vec![
                number(-9_000, 60, 5e3),
                number(-9_000, 120, 5_010.0),
                number(180, 240, 7.0),
                number(180, 300, 3.0),
            ],
        ),
        sum(
            "mails",
            1,
            true,
            vec![number(30, 90, 60.0), number(90, 150, 120.0)],
        ),
        sum(
            "pool",
            2,
            false,
            vec![number(0, 10, 4.0), number(0, 50, 6.0), number(0, 70, 1.0)],
        ),
        json!({ "name": "load", "gauge": { "dataPoints": [number(0, 10, 0.5), with(number(0, 70, 0.0), json!({ "flags": 1 }))] } }),
        json!({ "name": "http.server.duration", "unit": "ms", "histogram": { "aggregationTemporality": 2, "dataPoints": requests } }),
        json!({ "name": "size", "unit": "By", "exponentialHistogram": {
            "aggregationTemporality": 2, "dataPoints": [exponential(60, 2, 5, &[10, 0, 30, 5]), exponential(120, 1, 2, &[10, 40, 5, 50])],
        } }),
        json!({ "name": "pause", "unit": "s", "summary": { "dataPoints": [summary(60, 10, 4.0), summary(120, 30, 9.0)] } }),
    ];
    vec![
        metrics("api@v1", sent.clone()),
        metrics("api@v2", sent[2..4].to_vec()),
    ]
}

fn odd_spans_and_logs() -> Vec<Value> {
    let served = |span| with(span, json!({ "kind": 2 }));
    let secret = attributes(&[
        ("db.system", "postgresql"),
        ("db.password", "hunter2-secret"),
        ("db.statement", "SELECT 1"),
    ]);
    let exception = json!([{ "timeUnixNano": at(1_020), "name": "exception", "attributes": attributes(&[("exception.message", "Boom")]) }]);
    let line = |ms, message: &str, fields| with(log(ms, message), fields);
    vec![
        spans(
            "web@v1",
            (1..=40)
                .map(|trace| served(span(trace, 1, 0, trace as i64 * 5_000, trace as i64 * 10))),
        ),
        spans(
            "web@v2",
            [
                failed(served(span(41, 1, 0, 200_000, 900))),
                served(span(42, 1, 0, -3_000, 9_000)),
                served(span(43, 1, 0, 9_000, -5)),
            ],
        ),
        spans(
            AWKWARD,
            [
                with(
                    failed(served(span(1, 2, 1, 5_002, 70))),
                    json!({ "events": exception }),
                ),
                with(
                    span(1, 3, 2, 5_010, 40),
                    json!({ "kind": 3, "attributes": secret }),
                ),
                served(span(42, 2, 1, 1_000, 20)),
                served(span(44, 2, 9, 7_000, 30)),
            ],
        ),
        logs(
            AWKWARD,
            [
                line(
                    1,
                    "Ошибка: 100% of 'it'\tfailed\\",
                    json!({ "severityNumber": 18, "traceId": trace_id(1) }),
                ),
                line(
                    2,
                    "12:00:00 [main] WARN cart.go:17 slow for order 1",
                    json!({}),
                ),
                line(
                    3,
                    "12:00:01 [main] WARN cart.go:17 slow for order 22",
                    json!({}),
                ),
                line(
                    4,
                    "12:00:01 [main] WARN cart.go:90 slow for order 3",
                    json!({}),
                ),
                line(
                    5,
                    "level=error Authorization: Bearer abc.DEF-123456",
                    json!({}),
                ),
                line(6, "an error in prose is no level", json!({})),
                line(7, "stated in words", json!({ "severityText": "Critical" })),
            ],
        ),
    ]
}

async fn odd_telemetry_agrees(shape: &str) {
    let documents = odd_metrics().into_iter().chain(odd_spans_and_logs());
    let exports = Vec::from_iter(
        documents.map(|document| serde_json::from_value::<Export>(document).unwrap()),
    );
    let engine = Engine::clickhouse(shape);
    for export in &exports {
        engine.store(export.clone()).await;
    }
    let own = Reader::holding(&exports, json!({}), NOON + HOUR).await;
    let other = Reader::of(json!({ "clickhouse": engine.as_reader() }), NOON + HOUR).await;
    assert_eq!(other.troubles(), "");

    let chart = |service: &str, metric: &str| {
        (
            "query_metrics",
            json!({ "service": service, "metric": metric }),
        )
    };
    let standard = ["error_rate", "p95_latency", "db_latency", "request_rate"];
    let ingested = [
        "jobs",
        "mails",
        "pool",
        "load",
        "size",
        "pause",
        "pause.p50",
        "pause.count",
        "pause.sum",
    ];
    let charts = ["api", "web", AWKWARD]
        .into_iter()
        .flat_map(|service| standard.map(|metric| chart(service, metric)));
    let texts = ["оШИБКА", "100%", "'it'\tfailed\\", "_", "{text:String}"]
        .map(|text| ("search_logs", json!({ "query": text })));
    let check = json!({ "service": "web", "version": "v2", "metric": "error_rate", "op": "above", "value": 1, "last_seconds": 3_600 });
    let calls = [
        ("get_service", json!({ "service": "api" })),
        ("search_traces", json!({ "limit": 50 })),
        (
            "search_traces",
            json!({ "service": AWKWARD, "status": "ok" }),
        ),
        ("get_trace", json!({ "trace_id": trace_id(1) })),
        ("search_logs", json!({ "service": AWKWARD })),
        ("search_logs", json!({ "level": "error" })),
        ("search_logs", json!({ "group": true })),
    ];
    assert_agree(
        &other,
        &own,
        charts
            .chain(ingested.map(|metric| chart("api", metric)))
            .chain(texts)
            .chain(calls),
    )
    .await;

    let check = serde_json::from_value::<sitrep_model::Check>(check).unwrap();
    assert_eq!(
        other
            .sitrep
            .hypotheses
            .check_once(NOON + HOUR, check.clone())
            .await,
        own.sitrep.hypotheses.check_once(NOON + HOUR, check).await
    );
    let id = trace_id(1).parse().unwrap();
    let whole = format!(
        "{:?}",
        other
            .sitrep
            .telemetry
            .sources()
            .trace(&directory(&other.sitrep).await, id)
            .await
            .unwrap()
    );
    assert!(
        whole.contains("[masked]") && !whole.contains("hunter2") && whole.contains("Boom"),
        "{whole}"
    );
}

#[tokio::test]
async fn odd_telemetry_agrees_on_the_tables_of_2023() {
    odd_telemetry_agrees("--year 2023").await;
}

#[tokio::test]
async fn odd_telemetry_agrees_on_the_tables_of_2024() {
    odd_telemetry_agrees("--year 2024").await;
}

#[tokio::test]
async fn odd_telemetry_agrees_on_the_tables_of_2026() {
    odd_telemetry_agrees("--year 2026").await;
}

#[tokio::test]
async fn odd_telemetry_agrees_on_json_columns() {
    odd_telemetry_agrees("--year 2026 --json").await;
}

#[tokio::test]
async fn huge_points_give_finite_figures_from_clickhouse() {
    let engine = Engine::clickhouse("--year 2026");
    for document in huge_metrics() {
        engine
            .store(serde_json::from_value(document).unwrap())
            .await;
    }
    let other = Reader::of(json!({ "clickhouse": engine.as_reader() }), NOON + HOUR).await;
    for (metric, stats) in huge_stats() {
        let arguments = json!({ "service": "api", "metric": metric });
        let result = other.call("query_metrics", arguments).await;
        let found = differences(metric, &result["stats"], &stats, 1e-9);
        assert!(found.is_empty(), "{found:?}");
    }
}

#[tokio::test]
async fn a_search_on_clickhouse_matches_only_what_its_result_shows() {
    let lines = [
        "login failed password=Hunter22 for ann",
        "Hunter22 is also the name of a host",
        "refresh token: expired, with Bearer Zx9.Qw8-77 sent",
        "secret: -----BEGIN PRIVATE KEY-----MIIEvQ-----END",
        "dial postgres://app:Pa55word@db:5432 token=Pa55word",
        "оплата карта-сорок2 принята",
        "discard-1234 is no card, but card-5678 is",
    ];
    let engine = Engine::clickhouse("--year 2026");
    let sent = logs("api", (0..).zip(lines).map(|(ms, line)| log(ms, line)));
    engine.store(serde_json::from_value(sent).unwrap()).await;
    let masks = Masks::new(&[r"\bкарта-\w+".to_owned(), r"\bcard-\d+".to_owned()]).unwrap();
    let settings: SourceSettings =
        serde_json::from_value(json!({ "clickhouse": engine.as_reader() })).unwrap();
    let reader = Fixture::with_settings(Settings {
        sources: settings.connect(&masks).unwrap(),
        ..Settings::default()
    })
    .await;
    reader
        .sitrep
        .ingest
        .poll_sources(NOON + HOUR)
        .await
        .unwrap();

    let sources = reader.sitrep.telemetry.sources();
    let directory = &directory(&reader.sitrep).await;
    for (text, matches) in [
        ("password=H", 0),
        ("hunter22", 1),
        ("22 for ann", 0),
        ("for ann", 1),
        ("token: expired", 1),
        ("Zx9", 0),
        ("MIIE", 0),
        ("pa55", 0),
        ("@db:5432", 1),
        ("сорок", 0),
        ("ПРИНЯТА", 1),
        ("1234", 1),
        ("5678", 0),
        ("password=[masked] for", 1),
        ("[masked]", 6),
    ] {
        let query = LogQuery {
            text: Some(text.to_owned()),
            limit: 10,
            ..LogQuery::all_in(Window::ending(NOON + HOUR, HOUR))
        };
        let found = sources.search_logs(directory, query.clone()).await.unwrap();
        let counts = sources.count_logs(directory, query).await.unwrap();
        let counted: usize = counts.shapes.values().map(|(count, _)| count).sum();
        assert_eq!(
            [found.total, found.items.len(), counted],
            [matches; 3],
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_minute_that_clickhouse_has_answered_for_is_read_again_once_late_spans_arrive() {
    let engine = Engine::clickhouse("--year 2026");
    let request = |trace: u64, minute: i64| span(trace, 1, 0, minute * 60_000, 5);
    let export = |sent: Vec<Value>| serde_json::from_value(spans("api", sent)).unwrap();
    engine
        .store(export(
            (0..10).map(|it| request(it + 1, it as i64)).collect(),
        ))
        .await;
    let reader = Reader::of(json!({ "clickhouse": engine.as_reader() }), NOON + HOUR).await;
    // Each window is another, so that no reply is reused.
    let rates = async |minutes: i64| {
        let asked = json!({ "service": "api", "metric": "request_rate", "from": NOON, "to": NOON + minutes * MINUTE });
        column(
            &reader.call("query_metrics", asked).await["sample"],
            "value",
        )
    };
    assert_eq!(rates(6).await, json!(vec![1.0; 6]));
    engine
        .store(export(vec![request(20, 2), request(21, 2)]))
        .await;
    assert_eq!(
        rates(8).await,
        json!([1.0, 1.0, 3.0, 1.0, 1.0, 1.0, 1.0, 1.0])
    );
    assert_eq!(rates(3).await, json!([1.0, 1.0, 3.0]));
}
