//! Floods and oversized parts are capped and reported, and cost nothing else.

use serde_json::{Value, json};
use sitrep_model::MINUTE;
use sitrep_model::{ErrorCode, Rejected, Signal};
use sitrep_otlp::Encoding;

use crate::testing::*;

fn counted(reasons: &std::collections::BTreeMap<&str, usize>, about: &str) -> usize {
    reasons
        .iter()
        .filter(|(reason, _)| reason.contains(about))
        .map(|(_, count)| count)
        .sum()
}

#[tokio::test]
async fn a_flood_of_series_is_capped_while_known_ones_and_other_metrics_go_on() {
    let live = Fixture::empty().await;
    let gauge = |name: &str, ms, users: std::ops::Range<u32>| {
        let point = |user: u32| json!({ "timeUnixNano": at(ms), "asInt": ms, "attributes": attributes(&[("user", &user.to_string())]) });
        metrics(
            "api",
            [
                json!({ "name": name, "gauge": { "dataPoints": users.map(point).collect::<Value>() } }),
            ],
        )
    };
    let flood = live.send(gauge("flood", 1, 0..10_500)).await;
    assert_eq!(
        (flood.points, counted(&flood.rejected.left_out, "series")),
        (10_000, 500)
    );
    let next = live.send(gauge("flood", 60_000, 9_999..10_002)).await;
    assert_eq!((next.points, next.rejected.total()), (1, 2));
    assert_eq!(live.stats("api", "flood").await["last"], 60_000.0);
    assert_eq!(
        live.send(gauge("calm", 1, 0..5)).await.rejected,
        Rejected::default()
    );
}

#[tokio::test]
async fn in_a_flood_of_span_names_every_request_counts_under_its_own() {
    let live = Fixture::empty().await;
    let stored = live
        .send(spans("api", (1..=700).map(|id| span(id, id, 0, 0, 5))))
        .await;
    assert_eq!((stored.spans, stored.rejected), (700, Rejected::default()));
    for name in ["span-1", "span-700"] {
        let filter = format!("service.endpoint={name}");
        let asked =
            json!({ "service": "api", "metric": "request_rate", "filter": filter, "from": NOON });
        assert_eq!(
            live.call("query_metrics", with(asked, json!({ "to": NOON + MINUTE })))
                .await["stats"]["max"],
            1.0
        );
    }
    assert_eq!(live.stats("api", "request_rate").await["max"], 700.0);
    assert_eq!(
        live.call("get_trace", json!({ "trace_id": trace_id(700) }))
            .await["spans"][0]["name"],
        "span-700"
    );
}

#[tokio::test]
async fn a_flood_of_services_is_kept_under_one_name() {
    let live = Fixture::empty().await;
    let each =
        (0..1_010).map(|pod| logs(&format!("pod-{pod}"), [log(0, "Up")])["resourceLogs"][0].take());
    let stored = live
        .send(json!({ "resourceLogs": each.collect::<Value>() }))
        .await;
    assert_eq!(
        (stored.logs, counted(&stored.rejected.capped, "services")),
        (1_010, 10)
    );
    assert_eq!(
        live.call("search_logs", json!({ "service": "(other services)" }))
            .await["total"],
        10
    );
}

#[tokio::test]
async fn a_long_text_is_cut_between_letters_and_a_long_stack_trace_is_not() {
    let live = Fixture::empty().await;
    let (trace, endless) = (
        format!("{}root cause", "at f()\n".repeat(30_000)),
        format!("x{}end", "é".repeat(200_000)),
    );
    let stored = live
        .send(logs("api", [log(0, &trace), log(1, &endless)]))
        .await;
    assert_eq!(
        (stored.logs, counted(&stored.rejected.capped, "256 KiB")),
        (2, 1)
    );
    for (query, total) in [("root cause", 1), ("é…", 1), ("end", 0)] {
        assert_eq!(
            live.call("search_logs", json!({ "query": query })).await["total"],
            total,
            "{query}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_query_that_takes_too_long_is_given_up() {
    let problem = crate::telemetry::within_time_limit::<()>(std::future::pending())
        .await
        .unwrap_err();
    assert_refused(&problem.to_result(), "TOO_LARGE", "20 seconds");
}

#[tokio::test]
async fn a_request_that_is_stored_in_pieces_counts_once_and_not_at_all_if_its_end_is_malformed() {
    const LINES: usize = 220_000;
    let live = Fixture::empty().await;
    let receive = |last: &str| {
        let records = format!(
            "{}{last}",
            format!(r#"{{"timeUnixNano":"{}"}},"#, at(0)).repeat(LINES - 1)
        );
        let body =
            format!(r#"{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{records}]}}]}}]}}"#);
        live.sitrep
            .ingest
            .receive(NOON, Signal::Logs, Encoding::Json, body)
    };
    let refusal = receive(r#"{"timeUnixNano":"soon"}"#).await.unwrap_err();
    assert!(refusal.message.contains("timeUnixNano"), "{refusal}");
    assert_eq!(live.sitrep.ingest.totals().logs, 0);
    assert_eq!(receive("{}").await.unwrap().logs, LINES);
    assert_eq!(receive("{}").await.unwrap().repeated, LINES);
}

#[tokio::test]
async fn a_record_with_a_flood_of_attributes_is_stored_with_the_first_of_them() {
    let live = Fixture::empty().await;
    let pair =
        |n| json!({ "key": format!("key-{n}"), "value": { "stringValue": format!("<{n}>") } });
    let flood = json!({ "attributes": Value::from_iter((0..10_003).map(pair)) });
    let stored = live.send(logs("api", [with(log(0, "Wide"), flood)])).await;
    assert_eq!(counted(&stored.rejected.capped, "a record's 10000"), 3);
    for (query, total) in [("<9999>", 1), ("<10000>", 0)] {
        let found = live.call("search_logs", json!({ "query": query })).await;
        assert_eq!(found["total"], total);
    }
}

#[tokio::test]
async fn a_request_is_not_acknowledged_while_its_log_cannot_be_synced() {
    let live = Fixture::empty().await;
    live.send(spans("api", [span(1, 1, 0, 0, 5)])).await;
    let send = async || {
        let body = spans("api", [span(2, 1, 0, 0, 5)]).to_string();
        let ingest = &live.sitrep.ingest;
        ingest
            .receive(NOON, Signal::Traces, Encoding::Json, body)
            .await
    };
    // SQLite goes on writing through its open handle.
    let log = live.folder.path().join("telemetry.db-wal");
    let moved = live.folder.path().join("moved");
    std::fs::rename(&log, &moved).unwrap();
    for attempt in ["first", "repeat"] {
        let refused = send().await.expect_err(attempt);
        assert_eq!(refused.code, ErrorCode::Unavailable);
    }
    std::fs::rename(&moved, &log).unwrap();
    assert_eq!(send().await.unwrap().repeated, 1);
}
