//! Each story has a recent deployment that is innocent. Its tellings differ in names, sizes and timing.

use serde_json::{Value, json};
use sitrep_model::ScenarioId;

use crate::demo::scenarios::{Cast, Scenario};
use crate::mode::Mode;
use crate::startup::Settings;
use crate::testing::desk::Desk;
use crate::testing::*;

/// What the brief's first suspect must be, what the investigator must conclude, and a challenge with the start of its answer.
struct Truth {
    suspect: Value,
    conclusion: String,
    challenge: (&'static str, &'static str),
}

async fn play(story: ScenarioId, truth: impl Fn(Cast) -> Truth) {
    // More are tried on request. In 9, the usual few errors happen to be missing from the baseline.
    let seeds = std::env::var("SCENARIO_SEEDS").map_or(vec![0, 1, 2, 9], |count| {
        (0..count.parse().unwrap()).collect()
    });
    for seed in seeds {
        let scenario = Scenario { id: story, seed };
        let demo = Fixture::with_settings(Settings::for_mode(Mode::Demo(Some(scenario)))).await;
        let Truth {
            suspect,
            conclusion,
            challenge,
        } = truth(Cast::of(scenario));
        let incident = demo.call("get_incident", json!({})).await;
        let (brief, first) = (&incident["brief"], &incident["brief"]["suspects"][0]);
        let mut cause = first["cause"].clone();
        cause.as_object_mut().map(|cause| cause.remove("id"));
        assert_eq!(
            json!([brief["verdict"], first["service"], cause]),
            suspect,
            "seed {seed}: {brief:#}"
        );

        let desk = Desk::new(&demo, incident["incident_id"].as_str().unwrap(), None);
        assert_eq!(desk.investigate().await, None, "seed {seed}");
        let (concluded, answer) = (desk.last_words().await, desk.ask(challenge.0).await);
        assert!(concluded.contains(&conclusion), "seed {seed}: {concluded}");
        assert!(answer.starts_with(challenge.1), "seed {seed}: {answer}");
    }
}

#[tokio::test]
async fn a_dependency_that_is_down_is_blamed_though_it_sends_nothing() {
    play(ScenarioId::DependencyOutage, |cast| Truth {
        suspect: json!(["suspect_found", cast.payments, { "kind": "unreachable" }]),
        conclusion: format!("an outage of {}", cast.payments),
        challenge: ("Could a dependency be down?", "Likely"),
    })
    .await;
}

#[tokio::test]
async fn a_surge_is_blamed_and_not_the_deployment_of_the_service_that_buckles() {
    play(ScenarioId::TrafficSpike, |cast| Truth {
        suspect: json!(["suspect_found", cast.stock, { "kind": "traffic" }]),
        conclusion: format!("traffic surge. Scale up {}", cast.stock),
        challenge: ("Was it the deploy?", "Unlikely"),
    })
    .await;
}

#[tokio::test]
async fn one_zone_is_blamed_while_the_new_version_does_well_in_the_others() {
    play(ScenarioId::BadZone, |cast| Truth {
        suspect: json!(["suspect_found", cast.api, { "kind": "location", "key": "cloud.availability_zone", "value": cast.bad_zone }]),
        conclusion: cast.bad_zone.to_owned(),
        challenge: ("Is it only one zone?", "Likely"),
    })
    .await;
}

#[tokio::test]
async fn the_change_that_came_with_the_trouble_is_blamed_and_not_the_deployment_before_it() {
    play(ScenarioId::ConfigChange, |cast| Truth {
        suspect: json!(["suspect_found", cast.api, { "kind": "config" }]),
        conclusion: format!("that change to {}", cast.api),
        challenge: ("Is it only one zone?", "Unlikely"),
    })
    .await;
}

#[tokio::test]
async fn a_change_of_model_that_nobody_reported_is_blamed_and_not_the_deployment_before_it() {
    play(ScenarioId::ModelChange, |cast| Truth {
        suspect: json!(["suspect_found", cast.api, { "kind": "config" }]),
        conclusion: format!("Switch {} back to synthetic-chat-1", cast.api),
        challenge: ("Is it only one zone?", "Unlikely"),
    })
    .await;
}

#[tokio::test]
async fn missing_telemetry_is_neither_an_outage_nor_health() {
    play(ScenarioId::TelemetryGap, |_| Truth {
        suspect: json!(["inconclusive", null, null]),
        conclusion: "The telemetry does not show the cause".to_owned(),
        challenge: ("Could a dependency be down?", "I cannot tell"),
    })
    .await;
}

#[tokio::test]
async fn a_failed_rollout_is_tested_by_the_calls_to_it_and_ends_with_its_rollback() {
    let scenario = Scenario::from(ScenarioId::FailedRollout);
    let demo = Fixture::with_settings(Settings::for_mode(Mode::Demo(Some(scenario)))).await;
    let incident = demo.call("get_incident", json!({})).await;
    let desk = Desk::new(&demo, incident["incident_id"].as_str().unwrap(), None);
    for (question, answer) in [
        (
            "Why are the pods not starting?",
            "new pods cannot pull image",
        ),
        ("Is payment-service up?", "payment-service is down"),
        (
            "When did payment-service go down?",
            "no requests since 14:08 UTC",
        ),
        (
            "Why is frontend failing?",
            "Likely cause: payment-service's new pods",
        ),
        ("Is frontend slow?", "no rise in frontend's latency"),
        ("Which services are affected?", "frontend, payment-service"),
        ("Should we roll back?", "calls for that rollback"),
        (
            "Should we roll back checkout?",
            "does not call for that rollback",
        ),
    ] {
        let given = desk.ask(question).await;
        assert!(given.contains(answer), "{question} {given}");
    }
    let request = desk.investigate().await.unwrap();
    assert_eq!(
        request.plan().unwrap().summary(),
        "payment-service from v1.8 to v1.7"
    );
    assert!(
        request
            .reason
            .contains("0 of payment-service's 2 pods are ready"),
        "{}",
        request.reason
    );
    let status = async || {
        let stated = demo.call("get_incident", json!({})).await["hypotheses"].take();
        let is_of_the_cause = |it: &&Value| {
            it["text"] == "Calls from checkout-api to payment-service are still failing."
        };
        stated
            .as_array()
            .unwrap()
            .iter()
            .find(is_of_the_cause)
            .unwrap()["status"]
            .clone()
    };
    assert_eq!(status().await, "supported");

    demo.approve(&request.id).await;
    demo.play_aftermath().await;
    demo.sitrep.hypotheses.test_all(demo.clock()).await.unwrap();
    assert_eq!(status().await, "refuted");
    let service = demo
        .call("get_service", json!({ "service": "payment-service" }))
        .await;
    assert_eq!(
        (&service["version"], &service["kubernetes"]["ready"]),
        (&json!("v1.7"), &json!(2)),
        "{service}"
    );
}
