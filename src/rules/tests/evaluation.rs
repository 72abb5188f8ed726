//! Threshold rules, on a clock that the tests turn.

use serde_json::{Value, json};
use sitrep_model::{MINUTE, SECOND, Severity};

use crate::rules::{Rule, RuleRecord, RuleVerdict};
use crate::sitrep::Sitrep;
use crate::testing::*;

pub fn try_rule(fields: Value) -> Result<Rule, String> {
    let usual = json!({ "service": "api", "metric": "error_rate", "above": 20, "for": "3m" });
    serde_json::from_value(with(usual, fields)).map_err(|error| error.to_string())
}

/// A request in each minute from noon: `x` fails, `.` succeeds, and a space is a minute without any.
pub async fn with_minutes(minutes: &str) -> Fixture {
    let live = Fixture::empty().await;
    let requests = minutes
        .chars()
        .zip(0..)
        .filter(|(mark, _)| *mark != ' ')
        .map(|(mark, minute)| {
            let request = span(minute + 1, 1, 0, minute as i64 * 60_000, 5);
            if mark == 'x' {
                failed(request)
            } else {
                request
            }
        });
    live.send(spans("api", requests)).await;
    live
}

/// Once `minute` is over.
async fn evaluate(sitrep: &Sitrep, rules: &[Rule], minute: i64) -> Vec<RuleVerdict> {
    let now = NOON + (minute + 1) * MINUTE + 20 * SECOND;
    let clock = sitrep.clock().at(now);
    let records = Vec::from_iter(rules.iter().cloned().map(RuleRecord::configured));
    sitrep.rules.evaluate_these(clock, &records).await.unwrap()
}

/// `F` for each minute after which the rule's alert fires.
async fn firing(minutes: &str) -> String {
    let (live, rules) = (with_minutes(minutes).await, [try_rule(json!({})).unwrap()]);
    let mut marks = String::new();
    for minute in 0..minutes.len() {
        evaluate(&live.sitrep, &rules, minute as i64).await;
        marks.push(
            if live.call("get_incident", json!({})).await["alerts_firing"] == 1 {
                'F'
            } else {
                '-'
            },
        );
    }
    assert!(live.sitrep.incidents.list_referenced().await.unwrap().len() <= 1);
    marks
}

#[tokio::test]
async fn a_rule_fires_after_its_whole_duration_and_resolves_on_a_good_minute() {
    assert_eq!(firing(".xx.xxxx.xxx").await, "------FF---F");
}

#[tokio::test]
async fn no_data_is_neither_firing_nor_recovered() {
    assert_eq!(firing("xx xx     ").await, "----------");
    assert_eq!(firing("xxx      x.").await, "--FFFFFFFF-");
    let live = with_minutes("xxx").await;
    let rules = [
        json!({}),
        json!({ "service": "apj" }),
        json!({ "metric": "none" }),
    ]
    .map(|it| try_rule(it).unwrap());
    let verdicts = evaluate(&live.sitrep, &rules, 30).await;
    assert!(
        verdicts
            .iter()
            .all(|verdict| matches!(verdict, RuleVerdict::NoData(_))),
        "{verdicts:?}"
    );
    assert_eq!(live.sitrep.incidents.list_referenced().await.unwrap(), []);
}

#[tokio::test]
async fn a_restart_repeats_nothing_and_a_removed_rule_ends_its_alert() {
    let live = with_minutes("......").await;
    let quiet = json!({ "metric": "request_rate", "above": null, "below": 5, "severity": "SEV-1", "title": "Quiet" });
    let rules = [
        try_rule(json!({ "service": "absent" })).unwrap(),
        try_rule(quiet).unwrap(),
    ];
    assert_eq!(
        evaluate(&live.sitrep, &rules, 2).await[1],
        RuleVerdict::Breached
    );
    live.sitrep.close().await;

    let again = open(live.folder.path(), None).await;
    assert_eq!(evaluate(&again, &rules, 4).await[1], RuleVerdict::Breached);
    let incidents = again.incidents.list_referenced().await.unwrap();
    assert_eq!(
        (
            incidents.len(),
            incidents[0].severity,
            incidents[0].opened_at
        ),
        (1, Severity::Sev1, NOON)
    );
    let alerts = again.alerts.of_incident(&"quiet".into(), 9).await.unwrap();
    assert_eq!((alerts.total, alerts.firing), (1, 1));
    assert_eq!(
        alerts.items[0].name,
        "Request rate of api below 5/min for 3 min"
    );
    evaluate(&again, &[], 5).await;
    assert_eq!(
        again
            .alerts
            .of_incident(&"quiet".into(), 9)
            .await
            .unwrap()
            .firing,
        0
    );
}

#[test]
fn a_rule_that_cannot_work_says_why() {
    let cases = [
        (
            json!({ "below": 1 }),
            "error_rate of api: give either above or below",
        ),
        (json!({ "above": null }), "either above or below"),
        (json!({ "above": 100 }), "never fire"),
        (json!({ "above": null, "below": 0 }), "never fire"),
        (json!({ "for": "90s" }), "whole minutes"),
        (json!({ "for": "6h" }), "whole minutes"),
        (json!({ "for": "soon" }), "duration"),
        (json!({ "service": " " }), "needs a service"),
        (json!({ "severity": "high" }), "SEV-1"),
        (json!({ "title": "" }), "a title has"),
        (json!({ "abov": 1 }), "abov"),
    ];
    for (fields, mentions) in cases {
        let message = try_rule(fields).unwrap_err();
        assert!(message.contains(mentions), "{message}");
    }
}

#[tokio::test]
async fn a_minute_that_a_pod_has_yet_to_report_does_not_end_an_alert() {
    let live = Fixture::empty().await;
    let export = async |pod: &str, status: &str, second: i64| {
        let point = json!({
            "startTimeUnixNano": at(-9_000_000), "timeUnixNano": at(second * 1000), "count": 9_000 + second,
            "bucketCounts": [9_000 + second], "attributes": attributes(&[("http.response.status_code", status)]),
        });
        let histogram = json!({ "aggregationTemporality": 2, "dataPoints": [point] });
        let metric = json!({ "name": "http.server.request.duration", "histogram": histogram });
        live.send(metrics(&format!("api@{pod}"), [metric])).await;
    };
    // The failing pod's export for the fifth minute is still on its way.
    for minute in 0..6 {
        export("sound", "200", minute * 60 + 5).await;
        if minute < 5 {
            export("failing", "500", minute * 60 + 1).await;
        }
    }
    let rules = [try_rule(json!({})).unwrap()];
    assert_eq!(
        evaluate(&live.sitrep, &rules, 3).await,
        [RuleVerdict::Breached]
    );
    assert_eq!(
        evaluate(&live.sitrep, &rules, 4).await,
        [RuleVerdict::Breached]
    );
}

#[tokio::test]
async fn failures_that_arrive_two_minutes_late_fire_a_rule_and_keep_it_firing() {
    let live = Fixture::empty().await;
    let rules = [try_rule(json!({})).unwrap()];
    let mut marks = String::new();
    for minute in 0..16 {
        let request = |id: i64, minute: i64| span(id as u64, 1, 0, minute * 60_000, 5);
        live.send(spans("api", [request(minute + 1, minute)])).await;
        if (2..10).contains(&minute) {
            let timed_out = failed(request(minute + 100, minute - 2));
            live.send(spans("api", [timed_out])).await;
        }
        let is_breached = evaluate(&live.sitrep, &rules, minute).await == [RuleVerdict::Breached];
        marks.push(if is_breached { 'F' } else { '-' });
    }
    assert_eq!(marks, "----FFFFFFFFF---");
}

#[tokio::test]
async fn a_service_that_falls_silent_breaches_a_rule_on_its_traffic() {
    let live = with_minutes("....").await;
    let rules =
        [try_rule(json!({ "metric": "request_rate", "above": null, "below": 0.5 })).unwrap()];
    let mut verdicts = Vec::new();
    for minute in 3..7 {
        verdicts.extend(evaluate(&live.sitrep, &rules, minute).await);
    }
    use RuleVerdict::*;
    assert_eq!(verdicts, [Within, Within, Pending, Breached]);
}

#[tokio::test]
async fn the_time_in_which_sitrep_was_down_is_no_silence() {
    let live = with_minutes("....").await;
    let rules =
        [try_rule(json!({ "metric": "request_rate", "above": null, "below": 0.5 })).unwrap()];
    let is_breached =
        async |minute| evaluate(&live.sitrep, &rules, minute).await == [RuleVerdict::Breached];
    assert!(!is_breached(14).await);
    live.send(spans("api", [span(99, 1, 0, 15 * 60_000 + 5_000, 5)]))
        .await;
    assert!(!is_breached(14).await);
    assert!(!is_breached(15).await);
}

#[tokio::test]
async fn a_rule_with_a_filter_sees_one_failing_route_among_many_requests() {
    let live = Fixture::empty().await;
    let request = |number: u64| {
        let route = if number.is_multiple_of(10) {
            "/pay"
        } else {
            "/"
        };
        let fields = json!({ "attributes": attributes(&[("http.route", route)]) });
        let request = with(span(number + 1, 1, 0, number as i64 * 1_000, 5), fields);
        if route == "/pay" {
            failed(request)
        } else {
            request
        }
    };
    live.send(spans("api", (0..180).map(request))).await;
    let rules =
        [json!({}), json!({ "filter": "http.route=\"/pay\"" })].map(|it| try_rule(it).unwrap());
    let verdicts = evaluate(&live.sitrep, &rules, 2).await;
    assert_ne!(verdicts[0], RuleVerdict::Breached);
    assert_eq!(verdicts[1], RuleVerdict::Breached);
    let invalid = try_rule(json!({ "filter": "http.route=~\"(\"" }));
    assert!(invalid.err().unwrap().contains("regular expression"));
}

#[tokio::test]
async fn a_misspelt_key_is_no_silence_but_a_route_without_requests_is() {
    let live = with_minutes("..........").await;
    let rules = ["nmae=pay", "name=pay"].map(|filter| {
        let quiet =
            json!({ "metric": "request_rate", "above": null, "below": 0.5, "filter": filter });
        try_rule(quiet).unwrap()
    });
    evaluate(&live.sitrep, &rules, 1).await;
    let verdicts = evaluate(&live.sitrep, &rules, 9).await;
    assert!(
        matches!(verdicts[0], RuleVerdict::NoData(_)),
        "{verdicts:?}"
    );
    assert_eq!(verdicts[1], RuleVerdict::Breached);
}
