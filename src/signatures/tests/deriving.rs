//! Which checks an incident gives, and for how long they follow it.

use serde_json::{Value, json};
use sitrep_model::{ErrorCode, FixVerdict, ScenarioId};

use super::shop::*;
use crate::demo::scenarios::Cast;
use crate::mode::Mode;
use crate::startup::Settings;
use crate::testing::*;

#[tokio::test]
async fn failures_give_their_operation_cohort_exception_and_log_line() {
    let signature = stored(&incident().await, &id()).await;
    assert_eq!(
        titles(&signature),
        [
            format!("Errors on {YEN}"),
            format!("KeyError on {YEN}"),
            format!("Log “no exchange rate for order” for {YEN}"),
        ]
    );
    assert_eq!(signature.faulty_version.as_deref(), Some("v2"));
    for check in signature.checks {
        assert_eq!((check.incident.value, check.calm.value), (100.0, 0.0));
    }
}

#[tokio::test]
async fn slowness_gives_its_operation_and_cohort() {
    let slow = |version| Run {
        millis: 2_000,
        ..sound(version)
    };
    let live = incident_with(slow("v2")).await;
    assert_eq!(
        titles(&stored(&live, &id()).await),
        [format!("Slowness on {YEN}")]
    );
    serve(&live, slow("v3"), 30..35).await;
    serve(&live, faulty("v4"), 35..40).await;
    serve(&live, sound("v5"), 40..45).await;
    assert_eq!(verdict(&live, "v3").await, FixVerdict::Back);
    assert_eq!(verdict(&live, "v4").await, FixVerdict::NotExercised);
    assert_eq!(verdict(&live, "v5").await, FixVerdict::Fixed);
}

/// Sends only a histogram, with 50 requests a minute of each tier.
async fn report(
    live: &Fixture,
    version: &str,
    minutes: std::ops::Range<i64>,
    tiers: &[(&str, &str)],
) {
    let mut points: Vec<Value> = Vec::new();
    for minute in minutes {
        for (tier, status) in tiers {
            let pairs = [
                ("http.request.method", "POST"),
                ("http.route", "/pay"),
                ("customer.tier", tier),
                ("http.response.status_code", status),
            ];
            points.push(json!({
                "startTimeUnixNano": at(minute * 60_000), "timeUnixNano": at((minute + 1) * 60_000),
                "attributes": attributes(&pairs), "count": 50, "bucketCounts": [50, 0], "explicitBounds": [0.1],
            }));
        }
    }
    let histogram = json!({ "aggregationTemporality": 1, "dataPoints": points });
    let metric =
        json!({ "name": "http.server.request.duration", "unit": "s", "histogram": histogram });
    live.send(metrics(&format!("api@{version}"), [metric]))
        .await;
}

#[tokio::test]
async fn metrics_alone_are_enough() {
    let live = Fixture::empty().await;
    let well = [("free", "200"), ("business", "200")];
    report(&live, "v1", 0..20, &well).await;
    report(&live, "v2", 20..30, &[("free", "200"), ("business", "500")]).await;
    declare(&live, "Payments").await;
    report(&live, "v3", 30..35, &well[..1]).await;
    report(&live, "v4", 35..40, &well).await;
    assert_eq!(verdict(&live, "v2").await, FixVerdict::Back);
    assert_eq!(verdict(&live, "v3").await, FixVerdict::NotExercised);
    assert_eq!(verdict(&live, "v4").await, FixVerdict::Fixed);
    let expected = r#"Errors on POST /pay where customer.tier="business""#;
    assert_eq!(titles(&stored(&live, &id()).await), [expected]);
}

#[tokio::test]
async fn what_failed_all_along_is_no_signature() {
    let live = Fixture::empty().await;
    serve(&live, faulty("v1"), 0..30).await;
    declare(&live, "Payments").await;
    let problem = verify(&live, "v1", None).await.unwrap_err();
    assert_eq!(problem.code, ErrorCode::Conflict);
    assert!(problem.message.contains("has no signature"), "{problem}");
}

#[tokio::test]
async fn it_follows_the_incident_until_that_ends() {
    let live = incident().await;
    let requests = async || stored(&live, &id()).await.checks[0].incident.requests;
    assert_eq!(requests().await, 100);
    assert!(!follow(&live, 30).await);
    serve(&live, faulty("v2"), 30..33).await;
    assert!(follow(&live, 33).await);
    assert_eq!(requests().await, 130);
    resolve(&live, 33).await;
    assert!(follow(&live, 34).await);
    assert!(!follow(&live, 59).await);
}

#[tokio::test]
async fn an_attempt_that_fails_in_another_way_does_not_replace_the_fault() {
    let live = incident().await;
    let before = titles(&stored(&live, &id()).await);
    serve(&live, sound("v1"), 30..40).await;
    let slow = Run {
        millis: 5_000,
        ..sound("v3")
    };
    serve(&live, slow, 40..58).await;
    assert!(follow(&live, 58).await);
    assert_eq!(titles(&stored(&live, &id()).await), before);
}

#[tokio::test]
async fn it_outlives_retention() {
    let live = incident().await;
    expire_telemetry(&live).await;
    assert!(follow(&live, 40).await);
    serve(&live, faulty("v3"), 40..45).await;
    serve(&live, sound("v4"), 45..50).await;
    assert_eq!(verdict(&live, "v3").await, FixVerdict::Back);
    let fixed = verify(&live, "v4", None).await.unwrap();
    assert_eq!(fixed.verdict, FixVerdict::Fixed);
    assert_eq!(fixed.checks[0].incident_value, Some(100.0));
}

#[tokio::test]
async fn the_checks_are_of_the_service_where_the_fault_starts_unless_that_is_down() {
    let cast = Cast::of(ScenarioId::TrafficSpike.into());
    for (id, service) in [
        (ScenarioId::TrafficSpike, cast.stock),
        (ScenarioId::DependencyOutage, cast.api),
    ] {
        let demo = Fixture::with_settings(Settings::for_mode(Mode::Demo(Some(id.into())))).await;
        let incident = demo.sitrep.incidents.list_open().await.unwrap().remove(0);
        let signatures = &demo.sitrep.signatures;
        assert!(
            signatures
                .follow_next(demo.clock().data_time)
                .await
                .unwrap()
        );
        let signature = stored(&demo, &incident.id).await;
        assert_eq!(signature.service, service);
        assert!(!signature.checks.is_empty());
    }
}
