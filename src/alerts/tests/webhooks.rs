//! Webhook messages into episodes and incidents.

use std::assert_matches;
use std::time::Duration;

use serde_json::{Value, json};
use sitrep_model::{
    Actor, Alert, AlertSource, ErrorCode, EventBody, Incident, IncidentStatus, MINUTE, NANOSECOND,
    Place, SECOND, Severity, Tab, View,
};

use crate::alerts::webhooks::{MAX_ALERTS, decode};
use crate::alerts::{AlertSettings, Received};
use crate::incidents::Declaration;
use crate::incidents::IncidentEdit;
use crate::investigator::{Assignment, Investigator};
use crate::testing::*;

/// As Alertmanager writes an alert that has fired since `minute`.
pub(super) fn firing(labels: Value, minute: i64) -> Value {
    json!({
        "status": "firing", "labels": with(json!({ "alertname": "Errors", "service": "api" }), labels), "annotations": {},
        "startsAt": NOON + minute * MINUTE, "endsAt": "0001-01-01T00:00:00Z", "generatorURL": "",
    })
}

fn fired(minute: i64) -> Value {
    firing(json!({}), minute)
}

pub(super) fn ended(alert: Value, minute: i64) -> Value {
    with(
        alert,
        json!({ "status": "resolved", "endsAt": NOON + minute * MINUTE }),
    )
}

fn message(alerts: impl IntoIterator<Item = Value>) -> Vec<u8> {
    json!({ "version": "4", "status": "firing", "truncatedAlerts": 0, "alerts": Value::from_iter(alerts) })
        .to_string()
        .into_bytes()
}

fn read_with(settings: &AlertSettings, alert: Value) -> Alert {
    decode(
        AlertSource::Grafana,
        &message([alert]),
        settings,
        NOON + 60 * MINUTE,
    )
    .unwrap()
    .alerts
    .remove(0)
}

fn read(alert: Value) -> Alert {
    read_with(&AlertSettings::default(), alert)
}

pub(super) async fn post(live: &Fixture, alerts: impl IntoIterator<Item = Value>) -> Received {
    let decoded = decode(
        AlertSource::Alertmanager,
        &message(alerts),
        &AlertSettings::default(),
        live.clock().data_time,
    );
    live.sitrep
        .alerts
        .receive(live.clock(), &decoded.unwrap().alerts)
        .await
        .unwrap()
}

async fn incidents(live: &Fixture) -> Vec<Incident> {
    live.sitrep.incidents.list_referenced().await.unwrap()
}

async fn only_incident(live: &Fixture) -> Incident {
    let mut all = incidents(live).await;
    assert_eq!(all.len(), 1, "{all:?}");
    all.remove(0)
}

async fn statuses(live: &Fixture) -> Value {
    column(
        &live
            .call(
                "get_incident",
                json!({ "incident_id": only_incident(live).await.id }),
            )
            .await["alerts"],
        "status",
    )
}

async fn timeline(live: &Fixture) -> Value {
    let events = live
        .sitrep
        .events
        .timeline(&only_incident(live).await.id, 100)
        .await
        .unwrap();
    events
        .iter()
        .map(|event| json!(event.body)["type"].take())
        .collect()
}

async fn resolve(live: &Fixture) {
    let id = incidents(live).await.remove(0).id;
    live.sitrep
        .incidents
        .edit(
            live.clock(),
            &Actor::Person(person()),
            &id,
            IncidentEdit::Status(IncidentStatus::Resolved),
            None,
        )
        .await
        .unwrap();
}

#[tokio::test]
async fn an_alert_opens_one_incident_however_often_it_comes_and_its_end_leaves_that_open() {
    let live = Fixture::empty().await;
    let alert = firing(json!({ "severity": "critical" }), 10);
    assert_eq!(post(&live, [alert.clone(), alert.clone()]).await.fired, 1);
    assert_eq!(post(&live, [alert.clone()]).await.repeated, 1);
    let Incident {
        id,
        severity,
        service,
        opened_at,
        ..
    } = only_incident(&live).await;
    assert_eq!(
        (id.as_str(), severity, service.as_str()),
        ("errors-on-api", Severity::Sev1, "api")
    );
    assert_eq!(
        (opened_at, statuses(&live).await),
        (NOON + 10 * MINUTE, json!(["firing"]))
    );

    for resolved in [1, 0] {
        assert_eq!(
            post(&live, [ended(alert.clone(), 20)]).await.resolved,
            resolved
        );
    }
    assert_eq!(
        (
            statuses(&live).await,
            only_incident(&live).await.is_resolved()
        ),
        (json!(["resolved"]), false)
    );
    assert_eq!(
        timeline(&live).await,
        json!(["incident_opened", "alert_fired", "alert_resolved"])
    );
}

#[tokio::test]
async fn alerts_of_one_name_are_told_apart_by_their_labels_and_each_has_its_own_status() {
    let live = Fixture::empty().await;
    let long = "x".repeat(1_000);
    let [a, b, c] = ["a", "b", "c"].map(|pod| firing(json!({ "pod": format!("{long}{pod}") }), 10));
    assert_eq!(post(&live, [a.clone(), b.clone(), c]).await.fired, 3);
    // The third is absent, as from a message that was truncated, and still fires.
    post(&live, [ended(a, 12), b]).await;
    assert_eq!(
        statuses(&live).await,
        json!(["firing", "firing", "resolved"])
    );
    post(&live, [firing(json!({ "service": "db" }), 10)]).await;
    assert_eq!(incidents(&live).await.len(), 2);
}

#[tokio::test]
async fn a_late_resend_reopens_nothing_but_a_new_episode_does() {
    for end_was_heard in [true, false] {
        let live = Fixture::empty().await;
        post(&live, [fired(10)]).await;
        if end_was_heard {
            post(&live, [ended(fired(10), 20)]).await;
            post(&live, [fired(10), fired(9), fired(11)]).await;
            assert_eq!(statuses(&live).await, json!(["resolved"]));
        }
        resolve(&live).await;
        assert_eq!(post(&live, [fired(10)]).await.repeated, 1);
        assert!(only_incident(&live).await.is_resolved());

        post(&live, [fired(30)]).await;
        post(&live, [ended(fired(10), 20), fired(10)]).await;
        let second = live.call("get_incident", json!({})).await;
        assert_eq!(
            (&second["incident_id"], &second["alerts_firing"]),
            (&json!("errors-on-api-2"), &json!(1))
        );
        assert_eq!(
            live.sitrep
                .alerts
                .of_incident(&"errors-on-api".into(), 9)
                .await
                .unwrap()
                .firing,
            0
        );
    }
}

#[tokio::test]
async fn an_end_that_overtakes_its_firing_opens_nothing() {
    let live = Fixture::empty().await;
    post(&live, [ended(fired(10), 20)]).await;
    post(&live, [fired(10)]).await;
    assert_eq!(incidents(&live).await, []);
}

#[tokio::test]
async fn peers_that_date_an_episode_differently_leave_nothing_firing() {
    let live = Fixture::empty().await;
    let from_peer = with(
        fired(10),
        json!({ "startsAt": NOON + 10 * MINUTE + 15 * SECOND }),
    );
    post(
        &live,
        [
            fired(10),
            from_peer.clone(),
            ended(fired(10), 20),
            from_peer,
        ],
    )
    .await;
    assert_eq!(statuses(&live).await, json!(["resolved", "resolved"]));
}

#[tokio::test]
async fn a_wrong_or_missing_clock_hides_no_later_outage() {
    let live = Fixture::empty().await;
    post(&live, [fired(1_000_000), fired(1_000_000)]).await;
    assert_eq!(
        (only_incident(&live).await.opened_at, statuses(&live).await),
        (live.clock().data_time, json!(["firing"]))
    );
    assert_eq!(post(&live, [fired(30)]).await.fired, 1);

    let undated = json!({ "labels": { "alertname": "Templated", "service": "api" } });
    let over = with(undated.clone(), json!({ "status": "resolved" }));
    let received = post(
        &live,
        [
            undated.clone(),
            undated.clone(),
            over.clone(),
            over,
            undated,
        ],
    )
    .await;
    assert_eq!(
        (received.fired, received.resolved, received.repeated),
        (2, 1, 2)
    );
}

#[tokio::test]
async fn a_resolved_alert_keeps_what_it_said_while_it_fired() {
    let live = Fixture::empty().await;
    let saying = |value: &str| {
        with(
            fired(10),
            json!({ "valueString": value, "annotations": { "summary": value } }),
        )
    };
    post(&live, [saying("7%"), saying("9%"), ended(saying(""), 20)]).await;
    let alert = live.call("get_incident", json!({})).await["alerts"][0].take();
    assert_eq!(
        json!([alert["status"], alert["value"], alert["summary"]]),
        json!(["resolved", "9%", "9%"])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_that_race_open_one_incident() {
    let live = Fixture::empty().await;
    // A second connection to the same files, so that more than the process's own queue is tried.
    let other = open(live.folder.path(), None).await;
    let racing = (0..24).map(|number| {
        let (sitrep, at) = (
            if number % 2 == 0 {
                live.sitrep.clone()
            } else {
                other.clone()
            },
            live.clock(),
        );
        let alert = read(firing(json!({ "pod": number / 3 }), 10));
        tokio::spawn(async move { sitrep.alerts.receive(at, &[alert]).await.unwrap().fired })
    });
    assert_eq!(
        futures::future::try_join_all(racing)
            .await
            .unwrap()
            .iter()
            .sum::<usize>(),
        8
    );
    assert_eq!(
        live.sitrep
            .alerts
            .of_incident(&only_incident(&live).await.id, 1)
            .await
            .unwrap()
            .total,
        8
    );
}

#[tokio::test]
async fn an_alert_joins_a_declared_incident_and_only_ever_raises_its_severity() {
    let live = Fixture::empty().await;
    live.send(logs("api", [log(0, "Up")])).await;
    let declared = Declaration {
        title: "Slow".into(),
        environment: None,
        service: "api".into(),
        severity: Severity::Sev2,
        from: None,
        to: None,
    };
    live.sitrep
        .incidents
        .declare(live.clock(), &person(), declared)
        .await
        .unwrap();
    for (word, expected) in [
        ("info", Severity::Sev2),
        ("page", Severity::Sev1),
        ("warning", Severity::Sev1),
    ] {
        post(&live, [firing(json!({ "severity": word }), 10)]).await;
        assert_eq!(only_incident(&live).await.severity, expected);
    }
    let expected = [
        "incident_opened",
        "alert_fired",
        "severity_raised",
        "alert_fired",
        "alert_fired",
    ];
    assert_eq!(timeline(&live).await, json!(expected));
}

#[test]
fn labels_name_the_service_and_severity_by_default_and_by_settings() {
    let own: AlertSettings = serde_json::from_value(json!({
        "service_labels": ["team"], "services": { "pay": "payments" }, "default_service": "platform",
        "severities": { "warning": "SEV-3" }, "default_severity": "SEV-1",
    }))
    .unwrap();
    let usual = AlertSettings::default();
    let cases = [
        (
            &usual,
            json!({ "job": "scraper", "service": "api", "severity": "CRITICAL" }),
            "api",
            Severity::Sev1,
        ),
        (
            &usual,
            json!({ "job": "scraper", "service": "", "priority": "P3" }),
            "scraper",
            Severity::Sev3,
        ),
        (
            &usual,
            json!({ "instance": "a", "severity": "odd" }),
            "unassigned",
            Severity::Sev2,
        ),
        (
            &own,
            json!({ "team": "pay", "severity": "warning" }),
            "payments",
            Severity::Sev3,
        ),
        (
            &own,
            json!({ "service": "api", "severity": "error" }),
            "platform",
            Severity::Sev2,
        ),
        (&own, json!({ "team": "web" }), "web", Severity::Sev1),
    ];
    for (settings, labels, service, severity) in cases {
        let alert = read_with(settings, json!({ "labels": labels }));
        assert_eq!(
            (alert.service.as_str(), alert.severity),
            (service, severity),
            "{labels}"
        );
    }
}

#[test]
fn times_come_with_any_fraction_or_offset_and_only_web_links_are_kept() {
    for (text, nanos) in [
        ("12:00:00Z", 0),
        ("12:00:00.632Z", 632_000_000),
        ("14:00:00.000000007+02:00", 7),
    ] {
        let alert = read(with(
            fired(0),
            json!({ "startsAt": format!("2025-01-01T{text}"), "values": null }),
        ));
        assert_eq!(
            (alert.started_at, alert.resolved_at),
            (NOON + nanos * NANOSECOND, None)
        );
    }
    assert_eq!(
        read(with(fired(0), json!({ "status": "resolved" }))).resolved_at,
        Some(NOON + 60 * MINUTE)
    );
    for (url, kept) in [
        ("https://a.test/g?x=1", true),
        ("", false),
        ("javascript:alert(1)", false),
        ("//a", false),
    ] {
        assert_eq!(
            read(with(fired(0), json!({ "generatorURL": url })))
                .link
                .is_some(),
            kept,
            "{url}"
        );
    }
}

#[test]
fn what_speaks_of_the_monitoring_is_ignored_and_what_is_unreadable_is_named() {
    let named = |name: &str| firing(json!({ "alertname": name, "instance": "Grafana" }), 0);
    let alerts = [
        "TestAlert",
        "DatasourceNoData",
        "DatasourceError",
        "Watchdog",
        "Real",
    ]
    .map(named);
    let odd = [
        json!({ "startsAt": "soon" }),
        json!({ "status": "pending" }),
    ]
    .map(|fields| with(fired(0), fields));
    let read = |body: &[u8]| decode(AlertSource::Grafana, body, &AlertSettings::default(), NOON);
    let mixed = read(&message(alerts.into_iter().chain(odd))).unwrap();
    assert_eq!(
        (mixed.ignored, mixed.alerts.len(), mixed.unreadable.len()),
        (4, 1, 2)
    );
    assert!(
        mixed.unreadable[0].starts_with("alerts[5]: \"soon\""),
        "{:?}",
        mixed.unreadable
    );

    assert!(
        read(br#"{"title": "Templated"}"#)
            .unwrap_err()
            .message
            .contains("missing field `alerts`")
    );
    assert!(
        read(br#"{"alerts": [{"labels": 7}]}"#)
            .unwrap_err()
            .message
            .contains("alerts[0].labels")
    );
    assert_eq!(
        read(&message(vec![json!({}); MAX_ALERTS + 1]))
            .unwrap_err()
            .code,
        ErrorCode::TooLarge
    );
}

#[tokio::test]
async fn a_storm_of_long_alerts_stays_within_the_budget_and_out_of_the_timeline() {
    let live = Fixture::empty().await;
    let long = "\u{1}\"é".repeat(400);
    let noisy = |number: usize| {
        let labels = (0..if number < 6 { 60 } else { 1 })
            .map(|key| (format!("{key}{long}"), format!("{number}{long}")));
        let texts =
            json!({ "annotations": { "summary": long, "description": long }, "valueString": long });
        with(firing(labels.collect(), 10), texts)
    };
    assert_eq!(post(&live, (0..450).map(noisy)).await.fired, 450);
    let result = live.call("get_incident", json!({})).await;
    assert!(result.to_string().chars().count() <= 4_000, "{result}");
    assert_eq!(
        json!([
            result["alerts_firing"],
            result["truncated"],
            result["alerts"][0]["name"]
        ]),
        json!([450, true, "Errors"])
    );
    assert_eq!(timeline(&live).await.as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn an_incident_on_a_service_without_telemetry_works_everywhere() {
    let live = Fixture::empty().await;
    post(&live, [fired(10)]).await;
    let id = only_incident(&live).await.id;
    let now = live.clock().data_time;
    crate::pages::home(&live.sitrep, now, &View::default())
        .await
        .unwrap();
    crate::pages::services(&live.sitrep, now, &View::default())
        .await
        .unwrap();
    crate::pages::incidents(&live.sitrep, now, &View::default())
        .await
        .unwrap();
    for place in [
        Place::Incident(id.clone()),
        Place::Service("api".into()),
        Place::Explore,
    ] {
        for tab in Tab::ALL {
            let page = live
                .page(&View::at(place.clone()).on_tab(tab))
                .await
                .unwrap();
            assert!(page.content.is_ok(), "{page:?}");
        }
    }
    let (service, metric) = (
        json!({ "service": "api" }),
        json!({ "service": "api", "metric": "error_rate" }),
    );
    let calls = ["get_service", "search_logs", "search_traces"].map(|tool| (tool, service.clone()));
    let more = [
        ("query_metrics", metric.clone()),
        ("compare_periods", metric),
        ("get_incident", json!({})),
    ];
    for (tool, arguments) in calls.into_iter().chain(more) {
        let result = live.call(tool, arguments).await;
        assert!(
            result["hint"]
                .as_str()
                .is_some_and(|hint| hint.contains("No telemetry has arrived from api")),
            "{result}"
        );
    }
    assert_eq!(live.call("get_deployments", service).await["total"], 0);
    assert_eq!(
        live.call("get_investigation_context", json!({})).await["services"],
        json!(["api"])
    );
    assert!(
        live.call("add_incident_note", json!({ "text": "Looking" }))
            .await["note_id"]
            .is_string()
    );

    let investigator = Investigator::new(live.sitrep.clone(), Duration::ZERO, None);
    investigator
        .start(Assignment {
            person: person(),
            incident_id: id.clone(),
            tab: None,
        })
        .await
        .unwrap();
    while investigator.is_working_on(&id) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let last = live
        .sitrep
        .events
        .activity(Some(&id), 1)
        .await
        .unwrap()
        .remove(0)
        .body;
    assert_matches!(&last, EventBody::Said { text, .. } if text.starts_with("The telemetry does not show the cause"));
}

#[tokio::test]
async fn the_demos_alert_resolves_only_when_the_service_recovers() {
    for (service, version, firing) in [
        ("payment-service", "v1.19", 1),
        ("checkout-api", "v2.30", 0),
    ] {
        let demo = Fixture::demo().await;
        demo.approve(&demo.propose(service, version).await).await;
        demo.play_aftermath().await;
        assert_eq!(
            demo.call("get_incident", json!({})).await["alerts_firing"],
            firing
        );
    }
}
