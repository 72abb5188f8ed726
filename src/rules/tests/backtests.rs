//! A backtest against the live evaluation, and against incidents.

use proptest::prelude::*;
use serde_json::{Value, json};
use sitrep_model::alerting::Firing;
use sitrep_model::{AlertSource, MINUTE, Time};

use super::evaluation::with_minutes;
use super::support::*;
use crate::rules::{Freshness, Rule, backtest_summary, catch_phrase};
use crate::testing::*;

/// What a service does for a few minutes.
#[derive(Clone, Debug)]
struct Phase {
    minutes: usize,
    requests: u64,
    failing: u64,
    latency_ms: i64,
    route: &'static str,
}

fn phases() -> impl Strategy<Value = Vec<Phase>> {
    let route = prop_oneof![Just("/pay"), Just("/")];
    let phase = (
        1..7usize,
        0..4u64,
        0..3u64,
        prop_oneof![Just(20), Just(900)],
        route,
    );
    let phase = phase.prop_map(|(minutes, requests, failing, latency_ms, route)| Phase {
        minutes,
        requests,
        failing,
        latency_ms,
        route,
    });
    prop::collection::vec(phase, 8..14)
}

/// When an episode began, when it fired, and when it resolved.
type Episode = (Time, Time, Option<Time>);

fn histograms_of(phase: &Phase, minute: i64) -> Value {
    let point = |status: &str, count: u64| {
        let buckets = if phase.latency_ms > 100 {
            [0, count, 0]
        } else {
            [count, 0, 0]
        };
        json!({
            "startTimeUnixNano": at(minute * 60_000), "timeUnixNano": at((minute + 1) * 60_000),
            "count": count, "bucketCounts": buckets, "explicitBounds": [0.1, 1.0],
            "attributes": attributes(&[("http.route", phase.route), ("http.response.status_code", status)]),
        })
    };
    let failing = phase.failing.min(phase.requests);
    let points = [
        point("500", failing),
        point("200", phase.requests - failing),
    ];
    let histogram = json!({ "aggregationTemporality": 1, "dataPoints": points });
    metrics(
        "api",
        [json!({ "name": "http.server.request.duration", "unit": "s", "histogram": histogram })],
    )
}

fn spans_of(phase: &Phase, minute: i64) -> Value {
    let request = |number: u64| {
        let id = minute as u64 * 10 + number + 1;
        let request = span(id, 1, 0, minute * 60_000 + 40_000, phase.latency_ms);
        let request = with(
            request,
            json!({ "attributes": attributes(&[("http.route", phase.route)]) }),
        );
        if number < phase.failing {
            failed(request)
        } else {
            request
        }
    };
    spans("api", (0..phase.requests).map(request))
}

/// Returns each rule's episodes twice: as the live evaluation stored them while the data arrived, and by a backtest.
async fn live_and_backtested(
    phases: &[Phase],
    for_minutes: u32,
    requests_of: fn(&Phase, i64) -> Value,
) -> [Vec<Vec<Episode>>; 2] {
    let live = Fixture::empty().await;
    let calm = Phase {
        minutes: 1,
        requests: 3,
        failing: 0,
        latency_ms: 20,
        route: "/pay",
    };
    live.send(requests_of(&calm, 0)).await;
    let pay = "http.route=\"/pay\"";
    let mut records = Vec::new();
    for fields in [
        json!({}),
        json!({ "value": 50, "filter": pay }),
        json!({ "metric": "p95_latency", "value": 500 }),
        json!({ "metric": "request_rate", "value": 2 }),
        json!({ "metric": "request_rate", "op": "below", "value": 2 }),
        json!({ "metric": "request_rate", "op": "below", "value": 1, "filter": pay }),
    ] {
        records.push(create(&live, with(fields, json!({ "for_minutes": for_minutes }))).await);
    }
    let rules = &live.sitrep.rules;
    let mut stored: Vec<Vec<Episode>> = vec![Vec::new(); records.len()];
    let mut evaluate = async |minute: i64| {
        rules.evaluate(after(minute)).await.unwrap();
        for (record, known) in records.iter().zip(&mut stored) {
            let identity = record.rule.identity();
            let alerts = live
                .sitrep
                .alerts
                .episodes_of(AlertSource::Rule, &identity, Time::MIN);
            for (number, alert) in alerts.await.unwrap().iter().enumerate() {
                match known.get_mut(number) {
                    Some(episode) => episode.2 = alert.resolved_at,
                    None => known.push((alert.started_at, NOON + minute * MINUTE, None)),
                }
            }
        }
    };
    let mut minute = 1;
    evaluate(minute).await;
    for phase in phases.iter().chain([&calm]) {
        for _ in 0..phase.minutes {
            live.send(requests_of(phase, minute)).await;
            minute += 1;
            evaluate(minute).await;
        }
    }
    let mut backtested = Vec::new();
    for record in &records {
        let backtest = rules.backtest(after(minute).data_time, &record.rule, Freshness::Current);
        let episode = |it: Firing| (it.from, it.fired_at, (!it.ongoing).then_some(it.to));
        backtested.push(
            backtest
                .await
                .unwrap()
                .firings
                .into_iter()
                .map(episode)
                .collect(),
        );
    }
    [stored, backtested]
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 20, ..seeded(10) })]

    #[test]
    fn a_backtest_finds_the_episodes_that_the_live_evaluation_stored(phases in phases(), for_minutes in 1..5u32, has_histograms: bool) {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let requests_of = if has_histograms { histograms_of } else { spans_of };
        let [stored, backtested] = runtime.block_on(live_and_backtested(&phases, for_minutes, requests_of));
        prop_assert!(stored.iter().any(|episodes| !episodes.is_empty()));
        prop_assert_eq!(stored, backtested);
    }
}

#[tokio::test]
async fn a_backtest_over_days_has_every_minute_also_where_its_parts_meet() {
    // It is read in parts of six hours, from the end.
    let mut minutes = vec!['.'; 3000];
    for start in [100, 3000 - 362, 3000 - 721] {
        minutes[start..start + 3].fill('x');
    }
    minutes[1500..1502].fill('x');
    let live = with_minutes(&String::from_iter(minutes)).await;
    let rule = Rule::new(definition(json!({}))).unwrap();
    let backtest = live
        .sitrep
        .rules
        .backtest(after(3000).data_time, &rule, Freshness::Current);
    let backtest = backtest.await.unwrap();
    let starts = Vec::from_iter(backtest.firings.iter().map(|it| (it.from - NOON) / MINUTE));
    assert_eq!(
        (starts, backtest.points.len()),
        (vec![100, 2279, 2638], 3000)
    );
    assert_eq!(
        backtest_summary(&backtest),
        "In 2 d 2 h of data it would have fired 3 times, and 3 times with no incident."
    );
}

#[tokio::test]
async fn a_backtest_says_which_incidents_it_catches_and_how_much_sooner() {
    let calm = |minutes| ".".repeat(minutes);
    let live = with_minutes(&format!(
        "{}xxxx{}{}{}",
        calm(10),
        calm(46),
        "x".repeat(20),
        calm(100)
    ))
    .await;
    let caught = declare(&live, 75, 70, 90).await;
    let missed = declare(&live, 170, 150, 160).await;
    let rule = Rule::new(definition(json!({}))).unwrap();
    let backtest = live
        .sitrep
        .rules
        .backtest(after(180).data_time, &rule, Freshness::Current);
    let backtest = backtest.await.unwrap();
    let of_firings = Vec::from_iter(backtest.firings.iter().map(|it| it.incident_id.clone()));
    assert_eq!(of_firings, [None, Some(caught.id.clone())]);
    let outcomes = Vec::from_iter(
        backtest
            .incidents
            .iter()
            .map(|it| (it.id.clone(), catch_phrase(it))),
    );
    assert_eq!(
        outcomes,
        [
            (caught.id, "12 min sooner than its declaration".to_owned()),
            (missed.id, "missed".to_owned())
        ]
    );
}

#[tokio::test]
async fn a_rule_on_a_misspelt_key_is_untested_and_not_quiet() {
    let live = with_minutes("xxxxxxxx").await;
    let arguments = json!({
        "service": "api", "metric": "error_rate", "op": "above", "value": 20, "for_minutes": 3, "reason": "Test",
        "filter": "nmae=pay",
    });
    let result = live.call("propose_alert_rule", arguments).await;
    assert!(
        result["backtest"]["summary"]
            .as_str()
            .unwrap()
            .contains("untested"),
        "{result}"
    );
    assert!(
        result["hint"].as_str().unwrap().contains("nmae"),
        "{result}"
    );
}

#[tokio::test]
async fn neither_a_rule_that_always_fires_nor_a_forgotten_incident_flatters_a_backtest() {
    let live = with_minutes(&format!("{}xxxx{}", ".".repeat(1100), ".".repeat(96))).await;
    declare(&live, 305, 300, 1199).await;
    let rules = &live.sitrep.rules;
    let now = after(1200).data_time;
    for (fields, warning) in [
        (
            json!({ "metric": "p95_latency", "value": 1 }),
            Some("This rule would be firing for most of the time."),
        ),
        (json!({}), None),
    ] {
        let rule = Rule::new(definition(fields)).unwrap();
        let backtest = rules
            .backtest(now, &rule, Freshness::Current)
            .await
            .unwrap();
        assert_eq!(
            (
                backtest.firings_without_incident(),
                backtest.incidents[0].caught_at
            ),
            (1, None)
        );
        assert_eq!(
            rules
                .caveat(now, &rule, &backtest)
                .await
                .unwrap()
                .as_deref(),
            warning
        );
    }
}

#[tokio::test]
async fn an_incident_that_only_the_rule_itself_opened_is_marked_as_unconfirmed() {
    let live = with_minutes("..xxxx..........").await;
    let rule = create(&live, json!({})).await.rule;
    let rules = &live.sitrep.rules;
    rules.evaluate(after(5)).await.unwrap();
    resolve(&live, 8, &live.sitrep.incidents.list().await.unwrap()[0]).await;
    let other = Rule::new(definition(json!({ "metric": "p95_latency" }))).unwrap();
    for (rule, expected) in [(rule, true), (other, false)] {
        let backtest = rules
            .backtest(after(16).data_time, &rule, Freshness::Current)
            .await;
        assert_eq!(backtest.unwrap().incidents[0].is_unconfirmed, expected);
    }
}
