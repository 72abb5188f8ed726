//! Filters, groups and pages, as an agent meets them in the tools.

use serde_json::{Value, json};
use sitrep_model::{HOUR, MINUTE, View};

use crate::testing::*;

const CHECKOUT: &str = "checkout-api";

fn of_checkout(arguments: Value) -> Value {
    with(json!({ "service": CHECKOUT }), arguments)
}

fn in_the_first_hour(arguments: Value) -> Value {
    with(json!({ "from": NOON, "to": NOON + HOUR }), arguments)
}

#[tokio::test]
async fn the_demos_errors_are_on_one_route_and_on_every_pod() {
    let demo = Fixture::demo().await;
    let by = async |key: &str| {
        let asked = json!({ "metric": "error_rate", "group_by": key, "from": "now-2m" });
        demo.call("query_metrics", of_checkout(asked)).await
    };
    let routes = by("http.route").await;
    assert_eq!(
        column(&routes["groups"], "value"),
        json!(["/api/checkout", "/api/cart"])
    );
    assert_eq!(routes["groups"][1]["stats"]["mean"], 0.0);
    assert_near(&routes["stats"]["mean"], 18.4, 0.1);
    let focus = View::parse(routes["focus"].as_str().unwrap()).unwrap();
    assert_eq!(
        (focus.group_by.as_deref(), focus.last),
        (Some("http.route"), Some(2 * MINUTE))
    );

    let pods = by("k8s.pod.name").await;
    assert_eq!(pods["groups"].as_array().unwrap().len(), 3);
    assert_near(&pods["groups"][2]["stats"]["mean"], 18.4, 0.2);
    assert!(!pods["computed_from"].as_str().unwrap().contains("spans"));

    let tiers = by("customer.tier").await;
    let basis = tiers["computed_from"].as_str().unwrap();
    assert!(
        basis.contains("spans") && basis.contains("customer.tier"),
        "{basis}"
    );
}

#[tokio::test]
async fn a_mistake_is_located_and_an_unknown_key_gets_the_nearest() {
    let demo = Fixture::demo().await;
    for (filter, mentions) in [
        ("http.route=/a, b", "character 17"),
        ("a=\"open", "character"),
        ("a>many", "number"),
        ("a=~\"(\"", "regular expression"),
    ] {
        let result = demo
            .call("search_traces", json!({ "filter": filter }))
            .await;
        assert_refused(&result, "INVALID_ARGUMENTS", mentions);
    }
    for (tool, arguments, meant) in [
        (
            "search_traces",
            json!({ "filter": "http.rout=\"/x\"" }),
            "http.route",
        ),
        (
            "search_logs",
            json!({ "filter": "customer_id!=x" }),
            "customer.id",
        ),
        (
            "query_metrics",
            json!({ "metric": "p99_latency", "group_by": "pod" }),
            "k8s.pod.name",
        ),
    ] {
        let result = demo.call(tool, of_checkout(arguments)).await;
        let hint = result["hint"].as_str().unwrap_or_default();
        assert!(hint.contains(&format!("Did you mean {meant}?")), "{result}");
    }
    let absent = demo
        .call("search_traces", json!({ "filter": "http.route=\"/x\"" }))
        .await;
    assert!(
        absent["hint"]
            .as_str()
            .unwrap()
            .starts_with("Nothing matched")
    );
}

#[tokio::test]
async fn a_page_that_is_cut_to_its_budget_goes_on_where_it_was_cut() {
    let live = Fixture::empty().await;
    let line = |number: i64| log(number / 3, &format!("{number:03} {}", "long ".repeat(80)));
    live.send(logs("api", (0..150).map(line))).await;
    let mut arguments = in_the_first_hour(json!({}));
    let mut numbers = Vec::new();
    loop {
        let page = live.call("search_logs", arguments.clone()).await;
        let rows = page["logs"].as_array().unwrap();
        assert!((1..10).contains(&rows.len()), "{page}");
        numbers.extend(rows.iter().map(|row| {
            row["message"].as_str().unwrap()[..3]
                .parse::<i64>()
                .unwrap()
        }));
        if page["next_cursor"].is_null() {
            break;
        }
        arguments["cursor"] = page["next_cursor"].clone();
    }
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..150));

    let other = live
        .call("search_logs", with(arguments, json!({ "query": "long" })))
        .await;
    assert_refused(&other, "INVALID_ARGUMENTS", "cursor");
}

#[tokio::test]
async fn a_service_names_its_parts_and_a_span_opens_in_full() {
    let demo = Fixture::demo().await;
    let service = demo
        .call("get_service", of_checkout(json!({ "from": "now-5m" })))
        .await;
    assert_eq!(
        column(&service["endpoints"], "name"),
        json!(["POST /api/checkout", "GET /api/cart"])
    );
    assert_eq!(
        column(&service["instances"], "version"),
        json!(["v2.31", "v2.31", "v2.31"])
    );
    assert_eq!(service["filter_keys"]["requests"][0], "http.route");

    let found = demo
        .call("search_traces", of_checkout(json!({ "status": "error" })))
        .await;
    let id = &found["traces"][0]["trace_id"];
    let trace = demo.call("get_trace", json!({ "trace_id": id })).await;
    let rows = trace["spans"].as_array().unwrap();
    let request = rows
        .iter()
        .find(|it| it["name"] == "POST /api/checkout")
        .unwrap();
    assert_eq!(request["attributes"]["http.response.status_code"], "500");
    assert_eq!(request["attributes"]["service.version"], "v2.31");
    let one = demo
        .call(
            "get_trace",
            json!({ "trace_id": id, "span_id": request["span_id"] }),
        )
        .await;
    assert!(
        one["span"]["attributes"]["customer.id"].is_string(),
        "{one}"
    );
    let absent = json!({ "trace_id": id, "span_id": "00000000000000aa" });
    assert_refused(
        &demo.call("get_trace", absent).await,
        "NOT_FOUND",
        "no span",
    );
}

#[tokio::test]
async fn a_brief_is_of_the_window_that_is_asked_for() {
    let demo = Fixture::demo().await;
    let calm = json!({ "from": "2026-03-12T13:10:00Z", "to": "2026-03-12T13:40:00Z" });
    let before = demo.call("get_incident", calm.clone()).await;
    assert_eq!(before["window"], calm);
    assert!(
        !before["brief"]["summary"]
            .as_str()
            .unwrap()
            .contains("v2.31"),
        "{before}"
    );
    let during = demo
        .call("get_incident", json!({ "from": "now-10m" }))
        .await;
    assert!(
        during["brief"]["summary"]
            .as_str()
            .unwrap()
            .contains("v2.31"),
        "{during}"
    );
}

#[tokio::test]
async fn a_check_measures_only_what_its_filter_selects() {
    let demo = Fixture::demo().await;
    for (route, status) in [("/api/checkout", "supported"), ("/api/cart", "refuted")] {
        let filter = format!("http.route={route}");
        let check = of_checkout(
            json!({ "metric": "error_rate", "filter": filter, "op": "above", "value": 5, "last_seconds": 300 }),
        );
        let note = json!({ "text": route, "checks": [check] });
        assert!(demo.call("add_incident_note", note).await["isError"].is_null());
        let incident = demo.call("get_incident", json!({})).await;
        assert_eq!(incident["hypotheses"][0]["status"], status, "{incident}");
    }
}

#[tokio::test]
async fn a_masked_value_cannot_be_found_by_a_filter() {
    let live = Fixture::empty().await;
    let secret = json!({ "attributes": attributes(&[("password", "hunter2-secret")]) });
    live.send(logs("api", [with(log(0, "Signed in"), secret.clone())]))
        .await;
    live.send(spans("api", [with(span(1, 1, 0, 0, 5), secret)]))
        .await;
    for tool in ["search_logs", "search_traces"] {
        let guess = in_the_first_hour(json!({ "filter": "password=~\"hunter.*\"" }));
        assert_eq!(live.call(tool, guess).await["total"], 0);
        let groups = live
            .call(tool, in_the_first_hour(json!({ "group_by": "password" })))
            .await;
        assert!(
            groups["total"] == 1 && !groups.to_string().contains("hunter"),
            "{groups}"
        );
    }
}

#[tokio::test]
async fn groups_keep_the_route_that_fails_and_do_not_blame_one_that_it_calls() {
    let live = Fixture::empty().await;
    let served = |trace: u64, id: u64, route: &str| {
        let fields = json!({ "kind": 2, "attributes": attributes(&[("http.route", route)]) });
        with(span(trace, id, id - 1, 0, 5), fields)
    };
    let healthy = (1..=300).map(|trace| served(trace, 1, &format!("/{}", trace % 15)));
    let failing =
        (301..=306).flat_map(|trace| [failed(served(trace, 1, "/pay")), served(trace, 2, "/1")]);
    live.send(spans("api", healthy.chain(failing))).await;
    let by_route = in_the_first_hour(json!({ "group_by": "http.route" }));
    let all = live.call("search_traces", by_route.clone()).await;
    assert_eq!(
        all["groups"][0],
        json!({ "value": "/1", "total": 26, "errors": 0 })
    );
    assert_eq!(
        all["groups"][9],
        json!({ "value": "/pay", "total": 6, "errors": 6 })
    );
    assert_eq!(all["distinct_values"], 16);
    let failures = live
        .call(
            "search_traces",
            with(by_route, json!({ "status": "error" })),
        )
        .await;
    assert_eq!(column(&failures["groups"], "value"), json!(["/pay"]));
}

#[tokio::test]
async fn a_check_with_a_misspelt_key_or_too_long_to_store_is_refused() {
    let demo = Fixture::demo().await;
    let long = format!("http.route=~\"{}\"", "\\d".repeat(700));
    for (filter, mentions) in [
        ("http.rout!=\"/x\"", "Did you mean http.route?"),
        (&long, "2000 characters"),
    ] {
        let check = json!({ "metric": "error_rate", "filter": filter, "op": "above", "value": 5, "last_seconds": 300 });
        let note = json!({ "text": "Elsewhere", "checks": [of_checkout(check)] });
        assert_refused(
            &demo.call("add_incident_note", note).await,
            "INVALID_ARGUMENTS",
            mentions,
        );
    }
}

#[tokio::test]
async fn a_minute_whose_spans_are_missing_has_no_rate_and_a_histogram_without_the_key_still_counts()
{
    let live = Fixture::empty().await;
    let minute = |minute: i64| json!({ "startTimeUnixNano": at(minute * 60_000), "timeUnixNano": at((minute + 1) * 60_000), "count": 10 });
    let requests = json!({ "name": "http.server.request.duration", "unit": "s",
        "histogram": { "aggregationTemporality": 1, "dataPoints": Value::from_iter((0..10).map(minute)) } });
    live.send(metrics("api", [requests])).await;
    let rate = async |filter: &str| {
        let asked = json!({ "service": "api", "metric": "request_rate", "filter": filter });
        live.call("query_metrics", in_the_first_hour(asked)).await
    };
    assert_eq!(rate("error.type!=timeout").await["stats"]["mean"], 10.0);

    let fields = json!({ "kind": 2, "attributes": attributes(&[("user", "a"), ("http.request.method", "GET")]) });
    let request = |minute: u64| {
        with(
            span(minute + 1, 1, 0, minute as i64 * 60_000, 5),
            fields.clone(),
        )
    };
    live.send(spans("api", (0..3).map(request))).await;
    let of_user = rate("user=a").await;
    assert_eq!(
        (&of_user["minutes_with_data"], &of_user["stats"]["min"]),
        (&json!(3), &json!(1.0)),
        "{of_user}"
    );
}
