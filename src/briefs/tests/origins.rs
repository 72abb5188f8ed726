//! Whom the brief names: the episode that it analyses, where trouble starts, and what it takes for chance.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};
use sitrep_model::{
    Blame, Brief, Cause, Conclusion, Environment, HOUR, MINUTE, SuspectKind, Window,
};

use crate::testing::*;

/// What one request through `web`, `api` and Redis meets.
#[derive(Clone, Copy, Default)]
struct Request {
    /// It goes to a canary of `api`, which throws.
    meets_canary: bool,
    redis_ms: i64,
    api_ms: i64,
    is_refused: bool,
    provider_fails: bool,
}

/// Sends twenty requests a minute, with the spans of Node.js's stock instrumentation. They go to three pods in turn.
async fn shop(minutes: i64, shape: impl Fn(i64, u64) -> Request) -> Fixture {
    let live = Fixture::empty().await;
    let mut sent: BTreeMap<(&str, u64), Vec<Value>> = BTreeMap::new();
    for trace in 1..=minutes as u64 * 20 {
        let start = (trace as i64 - 1) * 3_000;
        let pod = trace % 3;
        let request = shape(start / 60_000, pod);
        let inner = request.redis_ms + request.api_ms;
        let fails = request.meets_canary || request.is_refused || request.provider_fails;
        let mut add = |service,
                       [id, parent]: [u64; 2],
                       kind: u8,
                       name: &str,
                       ms,
                       fails: bool,
                       pairs: &[(&str, &str)]| {
            let fields = json!({ "kind": kind, "name": name, "attributes": attributes(pairs) });
            let span = with(span(trace, id, parent, start + id as i64, ms), fields);
            let pod = if service == "web" { 0 } else { pod };
            sent.entry((service, pod))
                .or_default()
                .push(if fails { failed(span) } else { span });
        };
        add("web", [1, 0], 2, "GET /", 40 + inner, fails, &[]);
        add("web", [2, 1], 1, "middleware", 36 + inner, false, &[]);
        add(
            "web",
            [3, 2],
            3,
            "GET",
            32 + inner,
            fails,
            &[("server.address", "127.0.0.1"), ("server.port", "5001")],
        );
        if request.is_refused {
            add("web", [4, 3], 1, "tcp.connect", 1, true, &[]);
            continue;
        }
        let api = if request.meets_canary {
            "api@2"
        } else {
            "api@1"
        };
        add(api, [5, 3], 2, "GET /cart", 26 + inner, fails, &[]);
        add(
            api,
            [6, 5],
            3,
            "POST",
            2,
            request.provider_fails,
            &[("server.address", "pay.example")],
        );
        let command = ["HGET", "HSET"][trace as usize % 2];
        add(
            api,
            [9, 5],
            3,
            command,
            2 + request.redis_ms,
            false,
            &[("db.system", "redis")],
        );
    }
    for ((service, pod), own) in sent {
        live.send(on_pod(spans(service, own), "resourceSpans", pod))
            .await;
    }
    live
}

fn on_pod(mut document: Value, signal: &str, pod: u64) -> Value {
    let pairs = attributes(&[
        ("k8s.pod.name", &format!("pod-{pod}")),
        ("service.instance.id", &format!("uuid-{pod}")),
    ]);
    let resource = document[signal][0]["resource"]["attributes"]
        .as_array_mut()
        .unwrap();
    resource.extend(pairs.as_array().unwrap().clone());
    document
}

/// The brief of an incident's window: the last 15 minutes.
async fn brief_until(live: &Fixture, minute: i64) -> Brief {
    let window = Window::ending(NOON + minute * MINUTE, 15 * MINUTE);
    let briefs = &live.sitrep.briefs;
    briefs
        .explain(NOON + 2 * HOUR, &Environment::unnamed(), window)
        .await
        .unwrap()
}

fn names(brief: &Brief) -> Vec<(&str, SuspectKind)> {
    Vec::from_iter(
        brief
            .suspects
            .iter()
            .map(|it| (it.service.as_str(), it.kind)),
    )
}

#[tokio::test]
async fn each_fault_in_a_row_is_explained_by_itself_from_five_minutes_of_history() {
    let live = shop(26, |minute, pod| Request {
        meets_canary: (5..8).contains(&minute) && pod == 0,
        redis_ms: if (11..14).contains(&minute) { 600 } else { 0 },
        provider_fails: (17..19).contains(&minute) && pod != 0,
        is_refused: minute >= 23,
        ..Request::default()
    })
    .await;
    let canary = brief_until(&live, 8).await;
    assert_eq!(names(&canary), [("api", SuspectKind::Service)]);
    assert!(
        matches!(canary.suspects[0].cause, Cause::Deploy { .. }),
        "{canary:#?}"
    );
    let counted_once = "Errors originate in api in 33.3% of 60 sampled requests";
    assert!(
        canary.suspects[0]
            .evidence
            .iter()
            .any(|it| it.text.starts_with(counted_once)),
        "{canary:#?}"
    );

    let stall = brief_until(&live, 14).await;
    assert_eq!(names(&stall), [("redis", SuspectKind::Database)]);
    assert_eq!(
        [stall.baseline.from, stall.baseline.to, stall.episode.from],
        [8, 10, 11].map(|it| NOON + it * MINUTE)
    );
    assert!(
        stall.changes.iter().all(|it| it.blame == Blame::Unlikely),
        "{stall:#?}"
    );
    assert!(
        stall.symptoms[0].until.is_some() && stall.lead.impact.text.contains("p95"),
        "{stall:#?}"
    );

    assert_eq!(
        names(&brief_until(&live, 19).await),
        [("pay.example", SuspectKind::External)]
    );

    let crash = brief_until(&live, 26).await;
    assert_eq!(names(&crash), [("api", SuspectKind::Service)]);
    let evidence = Vec::from_iter(crash.suspects[0].evidence.iter().map(|it| it.text.as_str()));
    assert!(
        evidence.contains(&"api was last seen at 12:22 UTC.")
            && !evidence.concat().contains("skips"),
        "{evidence:?}"
    );
}

#[tokio::test]
async fn a_larger_fault_that_has_ended_does_not_outrank_the_one_that_followed_at_once() {
    let live = shop(20, |minute, pod| Request {
        redis_ms: if (11..17).contains(&minute) { 900 } else { 0 },
        api_ms: if minute >= 17 && pod == 0 { 400 } else { 0 },
        ..Request::default()
    })
    .await;
    let brief = brief_until(&live, 20).await;
    assert_eq!(
        names(&brief),
        [
            ("api", SuspectKind::Service),
            ("redis", SuspectKind::Database)
        ]
    );
    assert_eq!(
        brief.suspects[1].summary,
        "The database redis was slow. redis recovered at 12:16 UTC."
    );
}

#[tokio::test]
async fn a_hot_pod_is_named_with_its_cpu_and_a_dead_one_with_when_it_was_last_seen() {
    let is_hit = |minute, pod| minute >= 16 && pod == 2;
    let hot = shop(20, |minute, pod| Request {
        api_ms: if is_hit(minute, pod) { 300 } else { 0 },
        ..Request::default()
    })
    .await;
    for pod in 0..3 {
        let gauge = |name: &str, unit: &str, value: &dyn Fn(i64) -> f64| {
            let point = |minute: i64| json!({ "timeUnixNano": at(minute * 60_000), "asDouble": value(minute) });
            json!({ "name": name, "unit": unit, "gauge": { "dataPoints": Value::from_iter((0..20).map(point)) } })
        };
        let own = gauge("process.cpu.utilization", "1", &|minute| {
            if is_hit(minute, pod) { 0.5 } else { 0.02 }
        });
        let host = gauge("system.cpu.utilization", "1", &|minute| {
            if minute >= 16 { 0.9 } else { 0.1 }
        });
        let reserved = gauge("process.memory.virtual", "By", &|minute| {
            if minute >= 16 { 9e9 } else { 1e9 }
        });
        hot.send(on_pod(
            metrics("api@1", [own, host, reserved]),
            "resourceMetrics",
            pod,
        ))
        .await;
    }
    let brief = brief_until(&hot, 20).await;
    assert_eq!(
        brief.summary.text,
        "api is slow. Likely cause: api's instance pod-2 is using far more CPU."
    );
    let told = json!(brief.suspects).to_string();
    assert!(
        told.contains("is 50% (was 2%)")
            && !told.contains("system.cpu")
            && !told.contains("virtual"),
        "{told}"
    );

    let dead = shop(20, |minute, pod| Request {
        is_refused: is_hit(minute, pod),
        ..Request::default()
    })
    .await;
    let brief = brief_until(&dead, 20).await;
    assert_eq!(
        brief.summary.text,
        "api's instance pod-2 is not responding."
    );
    assert!(
        json!(brief.suspects)
            .to_string()
            .contains("pod-2 was last seen at 12:15 UTC"),
        "{brief:#?}"
    );
}

#[tokio::test]
async fn a_spike_like_the_earlier_ones_and_a_hiccup_are_chance() {
    let spiky = shop(40, |minute, _| Request {
        api_ms: if minute % 12 < 2 && minute > 2 { 60 } else { 0 },
        ..Request::default()
    })
    .await;
    assert_eq!(brief_until(&spiky, 38).await.suspects, []);
    let once = shop(20, |minute, _| Request {
        api_ms: if minute == 18 { 60 } else { 0 },
        ..Request::default()
    })
    .await;
    assert_eq!(brief_until(&once, 20).await.verdict, Conclusion::NoChange);
}

/// Sends a service's request histogram for twenty minutes. All requests of a minute take the same time.
async fn send_latency(live: &Fixture, service: &str, millis: impl Fn(i64) -> f64) {
    let point = |minute: i64| {
        let seconds = millis(minute) / 1_000.0;
        json!({
            "startTimeUnixNano": at(minute * 60_000), "timeUnixNano": at(minute * 60_000 + 60_000), "count": 100,
            "explicitBounds": [0.95 * seconds, 1.05 * seconds], "bucketCounts": [0, 100, 0],
        })
    };
    let histogram =
        json!({ "aggregationTemporality": 1, "dataPoints": Value::from_iter((0..20).map(point)) });
    live.send(metrics(
        service,
        [json!({ "name": "http.server.request.duration", "unit": "s", "histogram": histogram })],
    ))
    .await;
}

#[tokio::test]
async fn without_traces_a_callee_clears_its_caller_only_by_a_rise_of_its_size() {
    for (callee_ms, expected) in [(115.0, "api"), (9_000.0, "stock")] {
        let live = Fixture::empty().await;
        for (service, slow) in [("web", 9_600.0), ("api", 9_500.0), ("stock", callee_ms)] {
            send_latency(
                &live,
                service,
                |minute| if minute >= 16 { slow } else { 20.0 },
            )
            .await;
        }
        let counter = |name: &str, pairs: &[(&str, &str)]| {
            let point =
                json!({ "timeUnixNano": at(900_000), "asInt": 1, "attributes": attributes(pairs) });
            json!({ "name": name, "sum": { "aggregationTemporality": 1, "isMonotonic": true, "dataPoints": [point] } })
        };
        live.send(metrics(
            "collector",
            [counter(
                "traces_service_graph_request_total",
                &[("client", "web"), ("server", "api")],
            )],
        ))
        .await;
        live.send(metrics(
            "api",
            [counter(
                "http.client.request.duration",
                &[("server.address", "stock.shop.svc")],
            )],
        ))
        .await;
        assert_eq!(
            names(&brief_until(&live, 20).await),
            [(expected, SuspectKind::Service)]
        );
    }
}

#[tokio::test]
async fn logs_alone_name_the_service_that_others_cannot_reach_or_that_crashed_or_stopped() {
    type Lines<'a> = &'a [(&'a str, &'a str, Range<i64>)];
    let failing = ("web", "ERROR request failed with 500", 160..200);
    let cases: [(Lines, i64, Option<&str>); 5] = [
        (
            &[
                failing.clone(),
                ("api", "WARN no servers available for cart", 160..200),
            ],
            200,
            Some("cart is not responding."),
        ),
        (
            &[
                failing.clone(),
                ("cart", "ERROR listen: address already in use", 160..161),
            ],
            200,
            Some("cart is crashing."),
        ),
        (&[("api", "WARN the cart is empty", 160..200)], 200, None),
        (
            &[("api", "WARN payment declined", 160..200)],
            150,
            Some("cart is no longer logging."),
        ),
        (&[], 150, None),
    ];
    for (extra, cart_until, expected) in cases {
        let live = Fixture::empty().await;
        let usual = [
            ("web", "INFO served", 0..200),
            ("api", "INFO served", 0..200),
            ("cart", "INFO served", 0..cart_until),
        ];
        for (service, message, ticks) in usual.iter().chain(extra) {
            live.send(logs(
                service,
                ticks.clone().map(|tick| log(tick * 6_000, message)),
            ))
            .await;
        }
        let brief = brief_until(&live, 20).await;
        assert_eq!(
            Vec::from_iter(brief.suspects.iter().map(|it| it.summary.as_str())),
            Vec::from_iter(expected)
        );
    }
}

#[tokio::test]
async fn trouble_has_ended_if_the_last_minute_of_the_data_is_calm_and_is_no_baseline_for_what_follows()
 {
    let live = shop(13, |minute, _| Request {
        redis_ms: if (8..12).contains(&minute) { 600 } else { 0 },
        ..Request::default()
    })
    .await;
    let long_after = brief_until(&live, 22).await;
    assert_eq!(long_after.suspects[0].service, "redis");
    let impact = &long_after.lead.impact.text;
    assert!(impact.contains("until 12:12 UTC"), "{impact}");

    let live = shop(17, |minute, _| Request {
        redis_ms: if (8..12).contains(&minute) { 600 } else { 0 },
        ..Request::default()
    })
    .await;
    let [from, to] = [14, 17].map(|minute| NOON + minute * MINUTE);
    let briefs = &live.sitrep.briefs;
    let after = briefs
        .explain(to, &Environment::unnamed(), Window { from, to })
        .await
        .unwrap();
    assert_eq!(
        (after.baseline.from, after.baseline.to),
        (NOON, NOON + 7 * MINUTE)
    );
}

#[tokio::test]
async fn a_stall_that_mostly_holds_up_the_first_statement_is_the_databases() {
    let live = Fixture::empty().await;
    let mut sent = Vec::new();
    let mut of_worker = Vec::new();
    for trace in 1..=600 {
        let start = trace as i64 * 1_000;
        // From the eighth minute on, Redis pauses for the first four seconds of each ten.
        let wait = if start < 420_000 {
            0
        } else {
            (4_000 - start % 10_000).max(0)
        };
        let query = |id, name: &str, start, ms| {
            let fields = json!({ "kind": 3, "name": name, "attributes": attributes(&[("db.system", "redis")]) });
            with(span(trace, id, 1, start, ms), fields)
        };
        sent.push(with(
            span(trace, 1, 0, start, wait + 20),
            json!({ "kind": 2 }),
        ));
        sent.push(query(
            2,
            if trace % 70 == 1 { "HSET" } else { "HGET" },
            start + 1,
            wait + 2,
        ));
        sent.push(query(3, "HSET", start + wait + 5, 2));
        of_worker.push(query(4, "LPUSH", start + wait + 9, 2));
    }
    live.send(spans("api", sent)).await;
    live.send(spans("worker", of_worker)).await;
    assert_eq!(
        names(&brief_until(&live, 10).await),
        [("redis", SuspectKind::Database)]
    );
}
