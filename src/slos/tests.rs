use serde_json::{Value, json};
use sitrep_model::alerting::{Indicator, Slo, SloTarget};
use sitrep_model::{Clock, DAY, MINUTE, SECOND, Severity, Window};
use sitrep_telemetry::Retention;

use crate::incidents::Declaration;
use crate::testing::*;

fn after(minutes: i64) -> Clock {
    let now = NOON + minutes * MINUTE + 20 * SECOND;
    Clock {
        data_time: now,
        wall_time: now,
    }
}

/// A minute's histogram of one route and status, in buckets up to 100 ms, up to 250 ms, and above.
fn point(minute: i64, route: &str, status: &str, buckets: [u64; 3]) -> Value {
    json!({
        "startTimeUnixNano": at(minute * 60_000), "timeUnixNano": at((minute + 1) * 60_000),
        "count": buckets.iter().sum::<u64>(), "bucketCounts": buckets, "explicitBounds": [0.1, 0.25],
        "attributes": attributes(&[("http.route", route), ("http.response.status_code", status)]),
    })
}

/// Sends 1,000 requests to `/pay` in each minute, of which `failing` says how many fail.
async fn send(live: &Fixture, minutes: std::ops::Range<i64>, failing: impl Fn(i64) -> u64) {
    let mut points = Vec::new();
    for minute in minutes {
        let bad = failing(minute);
        points.push(point(minute, "/pay", "200", [1000 - bad, 0, 0]));
        points.push(point(minute, "/pay", "500", [bad, 0, 0]));
    }
    send_points(live, points).await;
}

async fn send_points(live: &Fixture, points: Vec<Value>) {
    let histogram = json!({ "aggregationTemporality": 1, "dataPoints": points });
    let metric =
        json!({ "name": "http.server.request.duration", "unit": "s", "histogram": histogram });
    let export = serde_json::from_value(metrics("api", [metric])).unwrap();
    live.sitrep
        .ingest
        .store(NOON + 30 * DAY, export)
        .await
        .unwrap();
}

fn target(objective: f64) -> SloTarget {
    SloTarget {
        title: None,
        objective,
        period_days: 30,
        alerts: true,
    }
}

/// Creates an objective of 99.9% at that minute, and counts what is stored.
async fn create(live: &Fixture, minute: i64, filter: &str, latency_ms: Option<f64>) -> Slo {
    let indicator = Indicator {
        service: "api".into(),
        environment: None,
        filter: filter.parse().unwrap(),
        latency_ms,
    };
    let slos = &live.sitrep.slos;
    let slo = slos
        .create(after(minute), &person(), indicator, target(99.9))
        .await
        .unwrap();
    while slos.sweep(after(minute).data_time).await.unwrap() {}
    slos.get(&slo.id).await.unwrap()
}

async fn totals(live: &Fixture, slo: &Slo) -> (f64, f64) {
    let counts = live.sitrep.slos.counts(&slo.id, Window::ALL).await.unwrap();
    (counts.total.round(), counts.bad.round())
}

/// The names of the alerts that fire once the objectives have been evaluated at that minute.
async fn firing(live: &Fixture, minute: i64) -> Vec<String> {
    live.sitrep.slos.evaluate(after(minute)).await.unwrap();
    let (firing, _) = live.sitrep.alerts.all_firing(9).await.unwrap();
    firing.into_iter().map(|it| it.alert.name).collect()
}

#[tokio::test]
async fn counts_are_summed_and_not_averaged_by_endpoint_and_by_latency() {
    let live = Fixture::empty().await;
    let points = vec![
        point(0, "/pay", "200", [900, 60, 40]),
        point(0, "/", "500", [0, 0, 500]),
        point(1, "/pay", "200", [5, 0, 0]),
        point(1, "/pay", "500", [0, 0, 5]),
    ];
    send_points(&live, points).await;
    let pay = "http.route=\"/pay\"";
    for (filter, latency_ms, expected) in [
        ("", None, (1510.0, 505.0)),
        (pay, None, (1010.0, 5.0)),
        (pay, Some(250.0), (1010.0, 45.0)),
        (pay, Some(100.0), (1010.0, 105.0)),
    ] {
        let slo = create(&live, 10, filter, latency_ms).await;
        assert_eq!(
            totals(&live, &slo).await,
            expected,
            "{filter} {latency_ms:?}"
        );
    }
}

#[tokio::test]
async fn spans_count_where_there_is_no_histogram() {
    let live = Fixture::empty().await;
    let request = |n: u64| span(n + 1, 1, 0, n as i64 * 1000, if n < 30 { 400 } else { 90 });
    live.send(spans("api", (0..200).map(request))).await;
    let slo = create(&live, 10, "", Some(300.0)).await;
    assert_eq!(totals(&live, &slo).await, (200.0, 30.0));
}

#[tokio::test]
async fn counts_outlive_the_telemetry_and_a_restart() {
    let live = Fixture::empty().await;
    send(&live, 0..800, |minute| u64::from(minute == 5) * 432).await;
    let slo = create(&live, 800, "", None).await;
    let budget = live
        .sitrep
        .slos
        .budget(after(800).data_time, &slo)
        .await
        .unwrap()
        .unwrap();
    // A thousand requests a minute for 30 days allow 43,200 failures.
    assert_near(&json!(budget.left_percent()), 99.0, 1e-6);

    let later = after(50 * 1440);
    let retention = Retention {
        max_age: 14 * DAY,
        max_bytes: u64::MAX,
    };
    live.sitrep
        .storage
        .enforce_retention(later.wall_time, retention)
        .await
        .unwrap();
    assert!(live.stats("api", "error_rate").await.is_null());
    let live = live.restarted(Default::default()).await;
    while live.sitrep.slos.sweep(later.data_time).await.unwrap() {}
    live.sitrep.slos.evaluate(later).await.unwrap();
    assert_eq!(totals(&live, &slo).await, (800_000.0, 432.0));
}

#[tokio::test]
async fn a_fast_burn_fires_once_both_windows_are_past_it_and_no_slow_burn_follows_it() {
    let live = Fixture::empty().await;
    send(&live, 0..1500, |_| 0).await;
    create(&live, 1500, "", None).await;
    // At 30% of requests, 2% of the budget has gone after 2.88 minutes.
    let mut marks = String::new();
    for minute in 1500..1560 {
        send(&live, minute..minute + 1, |minute| {
            if minute < 1520 { 300 } else { 0 }
        })
        .await;
        marks += match firing(&live, minute + 1).await.as_slice() {
            [] => "-",
            [name] if name == "Fast burn of slo-1" => "F",
            other => panic!("{other:?}"),
        };
    }
    assert_eq!(marks, format!("--{}{}", "F".repeat(47), "-".repeat(11)));
    let incidents = live.sitrep.incidents.list().await.unwrap();
    assert_eq!(
        (incidents.len(), incidents[0].severity),
        (1, Severity::Sev2)
    );
}

#[tokio::test]
async fn a_slow_burn_needs_its_whole_share_of_the_budget_and_ends_with_its_objective() {
    let live = Fixture::empty().await;
    // Four times the allowed failures spend a tenth of the budget in 18 hours.
    send(&live, 0..1070, |_| 4).await;
    let slo = create(&live, 1070, "", None).await;
    assert!(firing(&live, 1070).await.is_empty());
    send(&live, 1070..1090, |_| 4).await;
    assert_eq!(firing(&live, 1090).await, ["Slow burn of slo-1"]);
    assert_eq!(
        firing(&live, 1090 + 400).await.len(),
        1,
        "no data is no recovery"
    );
    live.sitrep
        .slos
        .remove(after(1490), &person(), &slo.id)
        .await
        .unwrap();
    assert!(firing(&live, 1491).await.is_empty());
}

#[tokio::test]
async fn one_failure_on_a_quiet_night_fires_nothing() {
    let live = Fixture::empty().await;
    live.send(spans(
        "api",
        [span(1, 1, 0, 0, 5), failed(span(2, 1, 0, 58 * 60_000, 5))],
    ))
    .await;
    create(&live, 60, "", None).await;
    assert!(firing(&live, 60).await.is_empty());
}

#[tokio::test]
async fn the_brief_and_the_postmortem_say_what_an_incident_spent() {
    let live = Fixture::empty().await;
    send(&live, 0..60, |minute| {
        if (40..50).contains(&minute) { 432 } else { 0 }
    })
    .await;
    create(&live, 61, "", None).await;
    let declaration = Declaration {
        title: "Outage".into(),
        service: "api".into(),
        environment: None,
        severity: Severity::Sev1,
        from: Some(NOON + 45 * MINUTE),
        to: Some(NOON + 55 * MINUTE),
    };
    let incident = live
        .sitrep
        .incidents
        .declare(live.clock(), &person(), declaration)
        .await
        .unwrap();
    let arguments = json!({ "incident_id": incident.id });
    let result = live.call("get_incident", arguments).await;
    // It counts from the first symptom, and not from the declared start.
    assert_eq!(
        result["error_budgets"][0]["spent_percent"], 10.0,
        "{result}"
    );
    let postmortem = live
        .sitrep
        .reports
        .postmortem(live.clock(), &incident.id, "")
        .await;
    let report = postmortem.unwrap().markdown();
    assert!(
        report.contains("Spent 10% of the 30-day budget"),
        "{report}"
    );
}

#[tokio::test]
async fn an_objective_that_cannot_work_says_why() {
    let live = Fixture::empty().await;
    send(&live, 0..2, |_| 0).await;
    let slo = create(&live, 5, "", None).await;
    let yearly = SloTarget {
        period_days: 365,
        ..target(99.0)
    };
    for (target, revision, mentions) in [
        (target(100.0), 1, "no budget"),
        (target(0.999), 1, "99.9 for three nines"),
        (yearly, 1, "7 to 90"),
        (target(99.0), 7, "meanwhile"),
    ] {
        let edited = live
            .sitrep
            .slos
            .edit(after(5), &person(), &slo.id, Some(revision), target)
            .await;
        assert!(
            edited.unwrap_err().to_string().contains(mentions),
            "{mentions}"
        );
    }
}

#[tokio::test]
async fn an_objective_that_is_created_after_an_outage_does_not_alert_for_it() {
    let live = Fixture::empty().await;
    send(&live, 0..400, |minute| {
        if (190..220).contains(&minute) { 200 } else { 0 }
    })
    .await;
    let slo = create(&live, 400, "", None).await;
    let burn = live
        .sitrep
        .slos
        .burn_rates(after(400).data_time, &slo)
        .await
        .unwrap();
    assert_eq!(burn[3].is_burning(), Some(true));
    assert!(firing(&live, 400).await.is_empty());
}

#[tokio::test]
async fn a_gap_in_the_data_does_not_shrink_an_estimated_budget() {
    let live = Fixture::empty().await;
    let later = 6 * 1440;
    send(&live, later..later + 20, |minute| {
        u64::from(minute == later) * 432
    })
    .await;
    let slo = create(&live, later + 300, "", None).await;
    let now = after(later + 300).data_time;
    let left = async || {
        json!(
            live.sitrep
                .slos
                .budget(now, &slo)
                .await
                .unwrap()
                .unwrap()
                .left_percent()
        )
    };
    assert_near(&left().await, 99.0, 1e-6);
    send(&live, 0..5, |_| 0).await;
    while live.sitrep.slos.sweep(now).await.unwrap() {}
    assert_eq!(totals(&live, &slo).await.0, 25_000.0);
    assert_near(&left().await, 99.0, 1e-6);
}
