//! The brief and the analyses behind it.

use serde_json::{Value, json};
use sitrep_model::{
    Blame, Brief, Cause, Conclusion, Environment, HOUR, MINUTE, MapRole, Time, View, Window,
};

use crate::testing::*;

const LAST_QUARTER: Window = Window {
    from: Time::from_nanos(NOON.nanos() + 45 * MINUTE.nanos()),
    to: Time::from_nanos(NOON.nanos() + HOUR.nanos()),
};

/// One request through `web`, `api` and `db`.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub version: &'static str,
    pub fails: bool,
    pub network_ms: i64,
    pub skips_db: bool,
}

pub(super) const FINE: Request = Request {
    version: "1",
    fails: false,
    network_ms: 2,
    skips_db: false,
};

/// Six requests a minute for an hour. `shape` gets the minute and the request's number.
pub(super) async fn hour_of(shape: impl Fn(i64, u64) -> Request) -> Fixture {
    let live = Fixture::empty().await;
    let mut sent: std::collections::BTreeMap<String, Vec<Value>> = Default::default();
    for trace in 1..=360 {
        let start = (trace as i64 - 1) * 10_000;
        let Request {
            version,
            fails,
            network_ms,
            skips_db,
        } = shape(start / 60_000, trace);
        let mut add = |service: &str, id, kind: u8, start, ms, may_fail| {
            let span = with(span(trace, id, id - 1, start, ms), json!({ "kind": kind }));
            sent.entry(service.to_owned())
                .or_default()
                .push(if fails && may_fail {
                    failed(span)
                } else {
                    span
                });
        };
        let api = format!("api@{version}");
        add("web", 1, 2, start, 40 + network_ms, true);
        add("web", 2, 3, start + 2, 30 + network_ms, true);
        add(&api, 3, 2, start + 3, 30, true);
        if !skips_db {
            add(&api, 4, 3, start + 5, 20, false);
            add("db", 5, 2, start + 6, 18, false);
        }
    }
    for (service, its_spans) in sent {
        live.send(spans(&service, its_spans)).await;
    }
    live
}

pub(super) async fn explain(live: &Fixture) -> Brief {
    live.sitrep
        .briefs
        .explain(NOON + 2 * HOUR, &Environment::unnamed(), LAST_QUARTER)
        .await
        .unwrap()
}

fn roles(brief: &Brief) -> Vec<(&str, MapRole)> {
    brief
        .map
        .nodes
        .iter()
        .map(|node| (node.name.as_str(), node.role))
        .collect()
}

#[tokio::test]
async fn it_says_when_there_is_no_data_no_change_or_nothing_to_compare_with() {
    assert_eq!(
        explain(&Fixture::empty().await).await.verdict,
        Conclusion::NoData
    );
    let calm = hour_of(|minute, trace| Request {
        version: if minute < 44 { "1" } else { "2" },
        fails: trace % 50 == 0,
        ..FINE
    })
    .await;
    let brief = explain(&calm).await;
    assert_eq!(
        (brief.verdict, brief.suspects.len(), brief.changes.len()),
        (Conclusion::NoChange, 0, 0),
        "{brief:#?}"
    );
    let from_the_start = calm
        .sitrep
        .briefs
        .explain(
            NOON + 2 * HOUR,
            &Environment::unnamed(),
            Window {
                from: NOON,
                to: NOON + 5 * MINUTE,
            },
        )
        .await
        .unwrap();
    assert_eq!(from_the_start.verdict, Conclusion::Inconclusive);
}

#[tokio::test]
async fn time_lost_between_two_services_is_charged_to_the_callee() {
    let brief = explain(
        &hour_of(|minute, _| Request {
            network_ms: if minute < 47 { 2 } else { 500 },
            ..FINE
        })
        .await,
    )
    .await;
    assert_eq!(
        (brief.summary.text.as_str(), brief.suspects.len()),
        ("api is slow to respond.", 1)
    );
    assert_eq!(
        roles(&brief),
        [
            ("api", MapRole::Causes),
            ("db", MapRole::Fine),
            ("web", MapRole::Inherits)
        ]
    );
    assert_eq!(
        (brief.symptoms[0].service.as_str(), brief.symptoms[0].since),
        ("web", NOON + 47 * MINUTE)
    );
}

#[tokio::test]
async fn work_that_is_skipped_shows_though_nothing_fails() {
    let brief = explain(
        &hour_of(|minute, trace| Request {
            skips_db: minute >= 45 && trace % 6 != 0,
            ..FINE
        })
        .await,
    )
    .await;
    assert_eq!(
        brief.suspects[0].evidence[0].text,
        "api skips its call to db in 83.3% of 90 sampled spans (was 0%), such as span-3."
    );
    assert!(
        brief.suspects[0].against[0]
            .text
            .contains("users may not be affected")
    );
}

#[tokio::test]
async fn versions_that_serve_side_by_side_decide_whatever_the_timing() {
    let canary = |minute, trace, from| {
        if minute >= from && trace % 2 == 0 {
            "2"
        } else {
            "1"
        }
    };
    let guilty = hour_of(|minute, trace| {
        let version = canary(minute, trace, 10);
        Request {
            version,
            fails: minute >= 45 && version == "2",
            ..FINE
        }
    });
    let brief = explain(&guilty.await).await;
    assert!(
        matches!(brief.suspects[0].cause, Cause::Deploy { .. })
            && brief.changes[0]
                .reason
                .text
                .contains("compared with 0% on 1 at the same time"),
        "{brief:#?}"
    );

    let innocent = hour_of(|minute, trace| Request {
        version: canary(minute, trace, 45),
        fails: minute >= 45 && trace % 3 == 0,
        ..FINE
    });
    let brief = explain(&innocent.await).await;
    assert_eq!(
        (&brief.suspects[0].cause, brief.changes[0].blame),
        (&Cause::Service, Blame::Unlikely)
    );
}

#[tokio::test]
async fn a_deployment_is_weighed_by_how_long_it_ran_well() {
    for (deployed, blame) in [
        (45, Blame::Likely),
        (35, Blame::Unclear),
        (15, Blame::Unlikely),
        (50, Blame::Unlikely),
    ] {
        let live = hour_of(|minute, _| Request {
            version: if minute < deployed { "1" } else { "2" },
            fails: minute >= 46,
            ..FINE
        })
        .await;
        assert_eq!(
            explain(&live).await.changes[0].blame,
            blame,
            "deployed at {deployed}"
        );
    }
}

#[tokio::test]
async fn a_service_that_is_short_of_cpu_is_found_without_traces() {
    let live = Fixture::empty().await;
    for (service, busy) in [("earlier", 10..20), ("now", 46..60)] {
        let point = |minute: i64| json!({ "timeUnixNano": at(minute * 60_000), "asDouble": if busy.contains(&minute) { 0.95 } else { 0.1 } });
        let gauge = json!({ "dataPoints": (0..60).map(point).collect::<Value>() });
        live.send(metrics(
            service,
            [json!({ "name": "container.cpu.utilization", "unit": "1", "gauge": gauge })],
        ))
        .await;
    }
    let brief = explain(&live).await;
    assert_eq!(brief.suspects.len(), 1);
    assert_eq!(
        brief.suspects[0].evidence[0].text,
        "container.cpu.utilization of now is 95% (was 10%), since 12:46 UTC."
    );
    assert!(brief.unchecked[0].text.contains("no traces"));
}

#[tokio::test]
async fn the_demos_brief_tells_its_story_and_every_sentence_opens_a_page() {
    let demo = Fixture::demo().await;
    let now = demo.clock().data_time;
    let brief = demo
        .sitrep
        .briefs
        .of(
            now,
            &demo
                .sitrep
                .incidents
                .subject(now, &View::default())
                .await
                .unwrap(),
        )
        .await
        .unwrap();
    assert_eq!(
        brief.summary.text,
        "checkout-api's database queries are slow. Likely cause: deployment v2.31 at 13:45 UTC."
    );
    let own = brief
        .symptoms
        .iter()
        .filter(|it| it.service == "checkout-api");
    assert_eq!(
        Vec::from_iter(own.map(|it| it.metric.name())),
        ["db_latency", "p95_latency", "error_rate"]
    );
    assert_eq!(brief.symptoms[0].since.to_string(), "2026-03-12T13:45:00Z");
    for expected in [
        ("checkout-api", MapRole::Causes),
        ("frontend", MapRole::Inherits),
        ("payment-service", MapRole::Fine),
    ] {
        assert!(roles(&brief).contains(&expected), "{:?}", roles(&brief));
    }
    assert_eq!(
        Vec::from_iter(brief.changes.iter().map(|it| it.blame)),
        [Blame::Likely, Blame::Unlikely, Blame::Unlikely]
    );

    let suspects = brief
        .suspects
        .iter()
        .flat_map(|it| it.evidence.iter().chain(&it.against));
    let others = brief
        .symptoms
        .iter()
        .map(|it| &it.claim)
        .chain(brief.changes.iter().map(|it| &it.reason))
        .chain(&brief.unchecked);
    let lead = [&brief.lead.impact, &brief.lead.cause, &brief.lead.next_step];
    for claim in suspects.chain(others).chain(lead) {
        let page = demo.page(&View::parse(&claim.link).unwrap()).await.unwrap();
        assert!(page.content.is_ok(), "{claim:?}");
    }
    let result = demo.call("get_incident", json!({})).await;
    assert_eq!(
        (
            &result["truncated"],
            &result["brief"]["suspects"][0]["cause"]["kind"]
        ),
        (&json!(false), &json!("deploy")),
        "{result}"
    );
}

#[tokio::test]
async fn log_patterns_are_new_surging_or_gone_and_more_traffic_is_none_of_those() {
    let live = Fixture::empty().await;
    let mut lines = Vec::new();
    for tick in 0..600 {
        let (ms, is_late) = (tick * 6_000, tick >= 450);
        let name = ["ada", "bo", "cy", "dee", "eve"][tick as usize % 5];
        lines.extend(
            (0..if is_late { 4 } else { 1 })
                .map(|copy| log(ms + copy, &format!("user {name} opened cart {tick}"))),
        );
        lines.extend((tick < 500).then(|| log(ms, "worker polled")));
        lines.extend((!is_late).then(|| log(ms, "cache refreshed")));
        lines.extend(
            (is_late || tick % 40 == 0)
                .then(|| log(ms, &format!("WARN retrying after {tick}.5 ms"))),
        );
        lines.extend(
            (is_late && tick % 10 == 0)
                .then(|| log(ms, &format!("ERROR dial 10.0.0.{}:5432 refused", tick % 7))),
        );
    }
    live.send(logs("api", lines)).await;
    let window = json!({ "group": true, "from": LAST_QUARTER.from, "to": LAST_QUARTER.to });
    let found = live.call("search_logs", window.clone()).await;
    let rows = found["patterns"].as_array().unwrap().iter().map(|it| {
        json!([
            it["trend"],
            it["template"],
            it["count"],
            it["baseline_count"]
        ])
    });
    let expected = json!([
        ["new", "ERROR dial <*> refused", 15, 0],
        ["surging", "WARN retrying after <*> ms", 150, 12],
        ["gone", "worker polled", 50, 450],
        ["gone", "cache refreshed", 0, 450],
        ["steady", "user <*> opened cart <*>", 600, 450],
    ]);
    assert_eq!(
        (rows.collect::<Value>(), &found["total"]),
        (expected, &json!(815))
    );
    let errors = live
        .call("search_logs", with(window, json!({ "level": "error" })))
        .await;
    assert_eq!(column(&errors["patterns"], "trend"), json!(["new"]));
}

#[tokio::test]
async fn outliers_name_the_customer_who_suffers_and_none_who_was_merely_unlucky() {
    let live = Fixture::empty().await;
    let request = |trace: u64| {
        let (customer, status) = (
            format!("c{}", trace % 40),
            if trace % 40 == 7 { "500" } else { "200" },
        );
        let pairs = attributes(&[
            ("customer", &customer),
            ("http.response.status_code", status),
            ("request.id", &trace.to_string()),
        ]);
        let span = with(
            span(trace, 1, 0, trace as i64 * 4_000, 20),
            json!({ "attributes": pairs }),
        );
        if trace % 40 == 7 || trace.is_multiple_of(97) {
            failed(span)
        } else {
            span
        }
    };
    live.send(spans("api", (1..=800).map(request))).await;
    let found = live
        .call("search_traces", json!({ "service": "api", "group": true }))
        .await["outliers"]["values"]
        .take();
    assert_eq!(
        (column(&found, "key"), column(&found, "value")),
        (json!(["customer"]), json!(["c7"]))
    );
    assert_eq!(
        (&found[0]["with"], &found[0]["without"]),
        (
            &json!({ "bad": 20, "of": 20 }),
            &json!({ "bad": 8, "of": 780 })
        )
    );
}

#[tokio::test]
async fn the_critical_path_leaves_out_work_that_ran_beside_something_slower() {
    let live = Fixture::empty().await;
    let server = |span| with(span, json!({ "kind": 2 }));
    live.send(spans(
        "api",
        [
            span(1, 1, 0, 0, 100),
            span(1, 2, 1, 10, 80),
            span(1, 3, 1, 10, 70),
            span(1, 4, 2, 20, 50),
        ]
        .map(server),
    ))
    .await;
    let path = live
        .call("get_trace", json!({ "trace_id": trace_id(1) }))
        .await["critical_path"]
        .take();
    assert_eq!(
        (column(&path, "name"), column(&path, "ms")),
        (
            json!(["span-4", "span-2", "span-1"]),
            json!([50.0, 30.0, 20.0])
        )
    );
}

#[tokio::test]
async fn a_failed_trace_is_held_against_one_from_before_the_trouble() {
    let demo = Fixture::demo().await;
    let worst = demo
        .call("search_traces", json!({ "status": "error" }))
        .await["traces"][0]["trace_id"]
        .take();
    let compared = demo
        .call(
            "get_trace",
            json!({ "trace_id": worst, "compare_to": "typical" }),
        )
        .await["comparison"]
        .take();
    assert!(
        compared["status"] == "ok" && compared["time"].as_str().unwrap() < "2026-03-12T13:45",
        "{compared}"
    );
    let row = |name: &str| {
        compared["spans"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["name"] == name)
            .unwrap()
    };
    assert_eq!(
        (&row("db.query")["own_ms"], &row("db.query")["difference"]),
        (&json!(3476.0), &json!("failed"))
    );
    assert_eq!(row("POST /charges")["difference"], "missing");

    let by_id = demo
        .call(
            "get_trace",
            json!({ "trace_id": worst, "compare_to": compared["trace_id"] }),
        )
        .await;
    assert_eq!(by_id["comparison"], compared);
    assert_refused(
        &demo
            .call(
                "get_trace",
                json!({ "trace_id": worst, "compare_to": "best" }),
            )
            .await,
        "INVALID_ARGUMENTS",
        "typical",
    );
}

#[tokio::test]
async fn faults_that_have_ended_do_not_crowd_out_the_one_that_goes_on() {
    let live = Fixture::empty().await;
    for service in 0..8u64 {
        let request = |number: u64| {
            let minute = number / 30;
            let fails = match service {
                0 => minute >= 54 && number.is_multiple_of(3),
                _ => (46..51).contains(&minute),
            };
            let request = span(
                service * 10_000 + number + 1,
                1,
                0,
                number as i64 * 2_000,
                5,
            );
            if fails { failed(request) } else { request }
        };
        live.send(spans(
            &format!("service-{service}"),
            (0..1_800).map(request),
        ))
        .await;
    }
    let declaration = crate::incidents::Declaration {
        title: "Errors".into(),
        service: "service-1".into(),
        environment: None,
        severity: sitrep_model::Severity::Sev2,
        from: Some(LAST_QUARTER.from),
        to: Some(LAST_QUARTER.to),
    };
    let incidents = &live.sitrep.incidents;
    incidents
        .declare(live.clock(), &person(), declaration)
        .await
        .unwrap();
    let told = live.call("get_incident", json!(LAST_QUARTER)).await["brief"].take();
    assert_eq!(told["symptoms"][0]["service"], "service-0", "{told}");
    assert!(told["suspects"].to_string().contains("service-0"), "{told}");
}
