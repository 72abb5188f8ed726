//! The contract of the twelve tools.

use serde_json::{Value, json};
use sitrep_model::page::TabContent;
use sitrep_model::{EventBody, Rights, View};

use crate::testing::*;
use crate::tools::{Caller, descriptors, dispatch};

/// Each tool's name, required arguments and optional arguments.
const CONTRACT: [(&str, &str, &str); 12] = [
    ("get_investigation_context", "", ""),
    ("get_incident", "", "incident_id from to"),
    ("get_service", "service", "from to"),
    ("query_metrics", "service metric", "filter group_by from to"),
    (
        "search_logs",
        "",
        "service query level trace_id filter group_by from to limit cursor group",
    ),
    (
        "search_traces",
        "",
        "service status min_duration_ms max_duration_ms filter group_by sort from to limit cursor group",
    ),
    ("get_trace", "trace_id", "compare_to span_id"),
    ("get_deployments", "", "service deployment_id limit"),
    (
        "compare_periods",
        "service metric",
        "filter from to baseline_from baseline_to",
    ),
    (
        "propose_rollback",
        "service to_version reason",
        "evidence_ids scope wait_seconds",
    ),
    ("rollback_deployment", "approval_id", ""),
    (
        "add_incident_note",
        "text",
        "evidence_ids checks challenges incident_id",
    ),
];

fn size(value: &Value) -> usize {
    value.to_string().chars().count()
}

fn in_page(url: &str) -> Caller {
    Caller {
        page: Some(View::parse(url).unwrap()),
        ..caller(agent())
    }
}

#[test]
fn descriptors_keep_to_the_contract_and_its_budgets() {
    let all = json!(descriptors(Rights::AGENT));
    assert!(size(&all) <= 18_000, "{}", size(&all));
    assert_eq!(column(&all, "name"), json!(CONTRACT.map(|tool| tool.0)));
    for (index, (name, required, optional)) in CONTRACT.into_iter().enumerate() {
        let (tool, schema) = (&all[index], &all[index]["inputSchema"]);
        let description = tool["description"].as_str().unwrap();
        assert!(name.len() <= 30 && description.len() <= 500);
        assert!(
            CONTRACT
                .iter()
                .all(|other| other.0 == name || !description.contains(other.0)),
            "{name} speaks of another tool"
        );
        assert_eq!(tool["annotations"]["readOnlyHint"], index < 9, "{name}");
        assert_eq!(
            tool["annotations"]["consequentialHint"],
            name == "rollback_deployment"
        );
        assert_eq!(
            tool["annotations"]["untrustedContentHint"],
            name != "add_incident_note"
        );

        assert_eq!(
            (&schema["type"], &schema["additionalProperties"]),
            (&json!("object"), &json!(false))
        );
        assert_eq!(
            schema.get("required").unwrap_or(&json!([])),
            &Value::from_iter(required.split_whitespace())
        );
        let environment = if name == "rollback_deployment" {
            ""
        } else {
            "environment"
        };
        let properties = schema["properties"].as_object().unwrap();
        assert_eq!(
            Vec::from_iter(properties.keys()),
            Vec::from_iter(format!("{required} {optional} {environment}").split_whitespace())
        );
        for (key, property) in properties {
            assert!(property["type"].is_string(), "{name}.{key}: {property}");
            assert!(
                (1..=150).contains(&property["description"].as_str().unwrap().len()),
                "{name}.{key}"
            );
        }
        for keyword in ["\"$ref\"", "\"$defs\"", "\"format\"", "\"anyOf\"", "null]"] {
            assert!(
                !schema.to_string().contains(keyword),
                "{name} has {keyword}"
            );
        }
    }
}

#[tokio::test]
async fn default_results_are_small_and_say_where_they_come_from() {
    let demo = Fixture::demo().await;
    let trace_id = demo.call("search_traces", json!({})).await["traces"][0]["trace_id"].take();
    let approval_id = demo.propose("payment-service", "v1.19").await;
    demo.approve(&approval_id).await;
    let known = json!({
        "service": "checkout-api", "metric": "error_rate", "trace_id": trace_id, "to_version": "v2.30", "reason": "Why",
        "approval_id": approval_id, "text": "A note",
    });
    let mut sizes = Vec::new();
    for (index, (name, required, _)) in CONTRACT.into_iter().enumerate() {
        let result = demo
            .call(
                name,
                required
                    .split_whitespace()
                    .map(|key| (key, known[key].clone()))
                    .collect(),
            )
            .await;
        assert_eq!(
            (&result["source"], result.get("isError")),
            (&json!("synthetic"), None),
            "{result}"
        );
        demo.page(&View::parse(result["focus"].as_str().unwrap()).unwrap())
            .await
            .unwrap();
        if (1..9).contains(&index) {
            assert!(
                result["window"]["from"].is_string()
                    && result["truncated"].is_boolean()
                    && result["evidence_id"].is_string(),
                "{result}"
            );
        }
        sizes.push(size(&result));
    }
    sizes.sort();
    assert!(sizes[11] <= 4_000 && sizes[6] <= 1_500, "{sizes:?}");
}

#[tokio::test]
async fn results_stay_in_budget_whatever_the_telemetry_holds() {
    let live = Fixture::empty().await;
    let long = "\u{1}\"é".repeat(5_000);
    live.send(logs("api", (0..30).map(|ms| log(ms, &long))))
        .await;
    let noisy = json!({ "name": long, "status": { "code": 2, "message": long } });
    live.send(spans(
        "api",
        (1..30).map(|id| with(span(1, id, id - 1, 0, 9), noisy.clone())),
    ))
    .await;
    for (tool, arguments) in [
        ("search_logs", json!({})),
        ("get_trace", json!({ "trace_id": trace_id(1) })),
    ] {
        let result = live.call(tool, arguments).await;
        assert!(
            size(&result) <= 4_000 && result["truncated"] == true,
            "{}",
            size(&result)
        );
    }
}

#[tokio::test]
async fn bad_calls_are_explained_and_recorded() {
    let demo = Fixture::demo().await;
    let metric = |more| {
        with(
            json!({ "service": "checkout-api", "metric": "error_rate" }),
            more,
        )
    };
    let rollback = |more| {
        with(
            json!({ "service": "checkout-api", "to_version": "v2.30", "reason": "Why" }),
            more,
        )
    };
    let cases = [
        (
            "query_metrics",
            json!({}),
            "INVALID_ARGUMENTS",
            "missing field `service`",
        ),
        (
            "query_metrics",
            json!([1]),
            "INVALID_ARGUMENTS",
            "not a JSON object",
        ),
        (
            "query_metrics",
            metric(json!({ "service": 5 })),
            "INVALID_ARGUMENTS",
            "service: invalid type",
        ),
        (
            "query_metrics",
            metric(json!({ "since": "1h" })),
            "INVALID_ARGUMENTS",
            "query_metrics(service, metric, filter?, group_by?, from?, to?, environment?)",
        ),
        (
            "query_metrics",
            metric(json!({ "from": "14:15" })),
            "INVALID_ARGUMENTS",
            "RFC 3339",
        ),
        (
            "query_metrics",
            metric(json!({ "from": "2026-03-12T14:00:00Z", "to": "2026-03-12T13:00:00Z" })),
            "INVALID_ARGUMENTS",
            "empty",
        ),
        (
            "query_metrics",
            metric(json!({ "service": "checkout" })),
            "NOT_FOUND",
            "Services: checkout-api",
        ),
        (
            "query_metrics",
            metric(json!({ "metric": "cpu" })),
            "NOT_FOUND",
            "db.client.connection.count",
        ),
        (
            "search_logs",
            json!({ "level": "loud" }),
            "INVALID_ARGUMENTS",
            "warn, error",
        ),
        (
            "search_logs",
            json!({ "limit": 0 }),
            "INVALID_ARGUMENTS",
            "from 1 to 100",
        ),
        (
            "search_traces",
            json!({ "status": "failed" }),
            "INVALID_ARGUMENTS",
            "`ok` or `error`",
        ),
        (
            "get_trace",
            json!({ "trace_id": "abc" }),
            "INVALID_ARGUMENTS",
            "32 hex digits",
        ),
        (
            "get_trace",
            json!({ "trace_id": trace_id(9) }),
            "NOT_FOUND",
            "sampled",
        ),
        (
            "get_incident",
            json!({ "incident_id": "other" }),
            "NOT_FOUND",
            INCIDENT,
        ),
        (
            "get_deployments",
            json!({ "deployment_id": "dep-999" }),
            "NOT_FOUND",
            "dep-999",
        ),
        (
            "propose_rollback",
            rollback(json!({ "to_version": "v9" })),
            "NOT_FOUND",
            "Earlier versions: v2.30, v2.29",
        ),
        (
            "propose_rollback",
            rollback(json!({ "to_version": "v2.31" })),
            "INVALID_ARGUMENTS",
            "already runs",
        ),
        (
            "propose_rollback",
            rollback(json!({ "evidence_ids": ["ev-77"] })),
            "NOT_FOUND",
            "ev-77",
        ),
        (
            "propose_rollback",
            rollback(json!({ "approved": true })),
            "INVALID_ARGUMENTS",
            "unknown field `approved`",
        ),
        (
            "rollback_deployment",
            json!({ "approval_id": "apr-1" }),
            "NOT_FOUND",
            "apr-1",
        ),
        (
            "add_incident_note",
            json!({ "text": "  " }),
            "INVALID_ARGUMENTS",
            "blank",
        ),
        (
            "add_incident_note",
            json!({ "text": "x".repeat(70_000) }),
            "INVALID_ARGUMENTS",
            "64 KiB",
        ),
        ("approve", json!({}), "NOT_FOUND", "There is no tool"),
    ];
    for (tool, arguments, code, mentions) in &cases {
        assert_refused(&demo.call(tool, arguments.clone()).await, code, mentions);
    }
    let cut_off = dispatch(
        &demo.sitrep,
        demo.clock(),
        caller(agent()),
        "get_service",
        "{\"serv".into(),
    )
    .await;
    assert_refused(&cut_off, "INVALID_ARGUMENTS", "not a JSON object");

    let activity = demo
        .sitrep
        .events
        .activity(Some(&INCIDENT.into()), 100)
        .await
        .unwrap();
    assert_eq!(activity.len(), cases.len() + 1);
    assert!(
        activity.iter().all(
            |event| matches!(&event.body, EventBody::ToolCalled(call) if call.outcome.is_err())
        )
    );
}

#[tokio::test]
async fn a_window_without_data_is_empty_and_names_the_dates() {
    let demo = Fixture::demo().await;
    let window = json!({ "service": "checkout-api", "from": "2020-01-01T00:00:00Z", "to": "2020-01-02T00:00:00+01:00" });
    let of_metric = with(window.clone(), json!({ "metric": "error_rate" }));
    let cases = [
        ("query_metrics", &of_metric, "stats", Value::Null),
        ("compare_periods", &of_metric, "ratio", Value::Null),
        ("search_logs", &window, "total", json!(0)),
        ("search_traces", &window, "total", json!(0)),
    ];
    for (tool, arguments, field, nothing) in cases {
        let result = demo.call(tool, arguments.clone()).await;
        assert_eq!(result.get(field), Some(&nothing), "{result}");
        assert!(
            result["hint"]
                .as_str()
                .unwrap()
                .contains("to 2026-03-12T14:32:01Z"),
            "{result}"
        );
    }
    assert_eq!(demo.stats("frontend", "db_latency").await, Value::Null);
    let all_time = with(
        of_metric,
        json!({ "from": "0001-01-01T00:00:00Z", "to": "9999-01-01T00:00:00Z" }),
    );
    assert_near(
        &demo.call("query_metrics", all_time).await["stats"]["last"],
        18.4,
        0.2,
    );
}

#[tokio::test]
async fn a_call_takes_its_incident_and_window_from_the_page() {
    let demo = Fixture::demo().await;
    let older = in_page("/incidents/inventory-lookup-errors?tab=logs&level=error");
    let context = demo
        .call_as(older.clone(), "get_investigation_context", json!({}))
        .await;
    assert_eq!(
        (&context["service"], &context["tab"], &context["selection"]),
        (
            &json!("inventory-service"),
            &json!("logs"),
            &json!({ "level": "error" })
        )
    );
    assert_eq!(
        context["range"],
        json!({ "from": "2026-03-11T09:15:00Z", "to": "2026-03-11T09:48:00Z" })
    );
    assert_eq!(
        demo.call_as(older, "get_incident", json!({})).await["status"],
        "resolved"
    );
    assert_eq!(
        demo.call("get_incident", json!({ "incident_id": null }))
            .await["chosen"],
        "as the most severe open incident"
    );

    let calm = in_page(&format!(
        "/incidents/{INCIDENT}?from=2026-03-12T13:00:00Z&to=2026-03-12T13:30:00Z"
    ));
    let result = demo
        .call_as(
            calm,
            "query_metrics",
            json!({ "service": "checkout-api", "metric": "error_rate", "from": "" }),
        )
        .await;
    assert_near(&result["stats"]["max"], 0.8, 0.02);
}

#[tokio::test]
async fn evidence_keeps_its_window_and_its_result_while_the_page_follows_the_clock() {
    let demo = Fixture::demo().await;
    let result = demo
        .call(
            "compare_periods",
            json!({ "service": "checkout-api", "metric": "error_rate" }),
        )
        .await;
    assert_eq!(
        result["focus"],
        format!("/incidents/{INCIDENT}?tab=metrics&metric=error_rate")
    );
    demo.approve(&demo.propose("checkout-api", "v2.30").await)
        .await;
    demo.play_aftermath().await;

    let evidence = demo
        .sitrep
        .events
        .evidence(&result["evidence_id"].as_str().unwrap().into())
        .await
        .unwrap();
    assert_eq!(evidence.result["ratio"], result["ratio"]);
    assert_eq!(
        json!(View::parse(&evidence.citation.link).unwrap().window),
        result["window"]
    );
}

#[tokio::test]
async fn of_a_trace_of_50_000_spans_the_failing_and_the_slow_are_within_reach() {
    let live = Fixture::empty().await;
    // A root, 499 batches, and items under each. One item is slow, and 250 fail.
    let one = |id: u64| match id {
        1 => span(1, 1, 0, 0, 50_002),
        2..=500 => span(1, id, 1, id as i64, 2),
        31_007 => span(1, id, 2 + id % 499, 0, 49_900),
        _ if id > 49_750 => failed(span(1, id, 2 + id % 499, id as i64, 1)),
        _ => span(1, id, 2 + id % 499, id as i64, 1),
    };
    live.send(spans("api", (1..=50_000).map(one))).await;
    let result = live
        .call("get_trace", json!({ "trace_id": trace_id(1) }))
        .await;
    assert!(size(&result) <= 4_000, "{}", size(&result));
    assert_eq!(
        json!([
            result["span_count"],
            result["failed_span_count"],
            result["truncated"]
        ]),
        json!([50_000, 250, true])
    );
    assert!(
        column(&result["spans"], "name")
            .as_array()
            .unwrap()
            .contains(&json!("span-31007"))
    );

    let rows = async |query: &str| {
        let view = View::parse(&format!(
            "/explore?tab=traces&trace={}&{query}",
            trace_id(1)
        ))
        .unwrap();
        let page = live.page(&view).await.unwrap();
        let Ok(TabContent::Traces {
            open: Some(open), ..
        }) = page.content
        else {
            panic!()
        };
        open.trace
            .spans
            .into_iter()
            .map(|placed| placed.span)
            .collect::<Vec<_>>()
    };
    let highlights = rows("").await;
    assert!(
        highlights.iter().any(|span| span.failed)
            && highlights.iter().any(|span| span.name == "span-31007")
    );
    assert!(highlights[1..].iter().all(|span| {
        highlights
            .iter()
            .any(|above| Some(above.id) == span.parent_id)
    }));
    let last_failures = rows("spans=failed&skip=200").await;
    assert!(last_failures.len() == 50 && last_failures.iter().all(|span| span.failed));
    let in_place = rows(&format!("spans=all&span={:016x}", 40_000)).await;
    assert_eq!(
        (in_place.len(), in_place[5].name.as_str()),
        (200, "span-40000")
    );
}
