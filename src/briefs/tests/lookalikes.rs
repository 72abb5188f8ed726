//! Trouble that follows a deployment closely, and that another explanation fits as well or better.

use serde_json::{Value, json};
use sitrep_model::{Blame, Brief, Cause, Conclusion, Environment, HOUR, MINUTE, Window};

use crate::testing::*;

const BROKEN_FROM: i64 = 48;

/// Six ticks a minute for an hour. `tick` gets a trace's number, its start and whether things are broken yet, and gives
/// spans with their services. `api` goes from version 1 to 2 at `deployed`.
async fn brief_of(
    deployed: i64,
    tick: impl Fn(u64, i64, bool) -> Vec<(&'static str, Value)>,
) -> Brief {
    let live = Fixture::empty().await;
    let mut sent: std::collections::BTreeMap<String, Vec<Value>> = Default::default();
    for number in 0..360 {
        let (start, minute) = (number * 10_000, number / 6);
        for (service, span) in tick(number as u64 * 10 + 1, start, minute >= BROKEN_FROM) {
            let version = if service == "api" && minute >= deployed {
                2
            } else {
                1
            };
            sent.entry(format!("{service}@{version}"))
                .or_default()
                .push(span);
        }
    }
    for (service, its_spans) in sent {
        live.send(spans(&service, its_spans)).await;
    }
    live.sitrep
        .briefs
        .explain(
            NOON + 2 * HOUR,
            &Environment::unnamed(),
            Window {
                from: NOON + 45 * MINUTE,
                to: NOON + HOUR,
            },
        )
        .await
        .unwrap()
}

fn step(
    trace: u64,
    (id, parent): (u64, u64),
    start: i64,
    kind: u8,
    fails: bool,
    pairs: &[(&str, &str)],
) -> Value {
    let span = with(
        span(
            trace,
            id,
            parent,
            start + parent as i64,
            20 - 2 * parent as i64,
        ),
        json!({ "kind": kind, "attributes": attributes(pairs) }),
    );
    if fails { failed(span) } else { span }
}

fn server(trace: u64, ids: (u64, u64), start: i64, fails: bool) -> Value {
    step(trace, ids, start, 2, fails, &[])
}

#[tokio::test]
async fn a_callee_that_falls_silent_or_a_shared_database_leaves_the_deployment_unclear() {
    let without_client_spans = |trace, start, broken: bool| {
        let callee = (!broken).then(|| ("ledger", server(trace, (2, 1), start, false)));
        [("api", server(trace, (1, 0), start, broken))]
            .into_iter()
            .chain(callee)
            .collect()
    };
    let on_one_database = |trace, start, broken| {
        let query = |trace| {
            step(
                trace,
                (2, 1),
                start,
                3,
                broken,
                &[("db.system", "mysql"), ("db.name", "shop")],
            )
        };
        let request = |(service, trace)| {
            [
                (service, server(trace, (1, 0), start, broken)),
                (service, query(trace)),
            ]
        };
        [("api", trace), ("jobs", trace + 1)]
            .into_iter()
            .flat_map(request)
            .collect()
    };
    for (brief, doubt) in [
        (brief_of(46, without_client_spans).await, "ledger"),
        (brief_of(46, on_one_database).await, "shop (mysql)"),
    ] {
        assert!(
            brief.changes[0].blame == Blame::Unclear
                && brief.changes[0].reason.text.contains(doubt),
            "{brief:#?}"
        );
        assert_eq!(
            brief.lead.next_step.text,
            format!("Check the health of {doubt}.")
        );
    }
}

#[tokio::test]
async fn a_deployment_just_after_the_onset_is_not_blamed() {
    let brief = brief_of(BROKEN_FROM + 1, |trace, start, broken| {
        vec![("api", server(trace, (1, 0), start, broken))]
    })
    .await;
    assert_eq!(brief.changes[0].blame, Blame::Unclear);
}

#[tokio::test]
async fn retries_are_no_surge_and_a_new_pod_is_no_bad_place() {
    let retried = |trace, start, broken: bool| {
        let pod = [("k8s.pod.name", if broken { "new" } else { "old" })];
        let tries = (2..if broken { 6 } else { 3 })
            .map(|id| ("api", step(trace, (id, 1), start, 2, broken, &pod)));
        tries
            .chain([("web", server(trace, (1, 0), start, broken))])
            .collect()
    };
    let brief = brief_of(BROKEN_FROM, retried).await;
    assert!(
        matches!(brief.suspects[0].cause, Cause::Deploy { .. }),
        "{brief:#?}"
    );
}

#[tokio::test]
async fn a_refused_call_is_the_callers_doing_and_no_trouble_if_it_is_handled() {
    for (is_handled, expected) in [(false, Some("api")), (true, None)] {
        let refused = |trace, start, broken: bool| {
            let code = [("rpc.grpc.status_code", if broken { "3" } else { "0" })];
            let (request, call) = (
                server(trace, (1, 0), start, broken && !is_handled),
                step(trace, (2, 1), start, 3, broken, &code),
            );
            vec![
                ("api", request),
                ("api", call),
                ("ledger", server(trace, (3, 2), start, false)),
            ]
        };
        assert_eq!(
            brief_of(0, refused)
                .await
                .suspects
                .first()
                .map(|it| it.service.as_str()),
            expected
        );
    }
}

#[tokio::test]
async fn a_service_without_a_past_is_named_as_unchecked() {
    let newcomer = |trace, start, broken: bool| {
        let new = broken.then(|| ("new", server(trace + 1, (1, 0), start, true)));
        new.into_iter()
            .chain([("api", server(trace, (1, 0), start, false))])
            .collect()
    };
    let brief = brief_of(0, newcomer).await;
    assert_eq!(brief.unchecked[0].text, "No baseline yet for new.");
    assert_eq!(brief.verdict, Conclusion::Inconclusive);
    assert_eq!(
        brief.lead.impact.text,
        "new: 100% of 72 sampled requests fail, with no baseline to compare with."
    );
}

#[tokio::test]
async fn a_median_that_moves_between_a_fast_and_a_slow_endpoint_is_no_symptom_unless_one_slows() {
    for fast_one_slows in [false, true] {
        let brief = brief_of(0, |trace, start, is_broken| {
            let slow_requests = if is_broken && !fast_one_slows { 5 } else { 4 };
            let fast_ms = if is_broken && fast_one_slows { 700 } else { 80 };
            let request = |number: u64| {
                let (route, ms) = if number < slow_requests { ("/ask", 1400) } else { ("/cart", fast_ms) };
                let fields = json!({ "kind": 2, "name": route, "attributes": attributes(&[("http.route", route)]) });
                ("api", with(span(trace + number, 1, 0, start, ms), fields))
            };
            (0..9).map(request).collect()
        })
        .await;
        assert_eq!(
            !brief.symptoms.is_empty(),
            fast_one_slows,
            "{:?}",
            brief.symptoms
        );
    }
}
