//! The three lines that a brief opens with, and the times in its sentences.

use serde_json::{Value, json};
use sitrep_model::{Brief, Environment, HOUR, MINUTE, ScenarioId, Window};

use super::brief::{FINE, Request, explain, hour_of};
use crate::demo::scenarios::Scenario;
use crate::mode::Mode;
use crate::startup::Settings;
use crate::testing::desk::Desk;
use crate::testing::*;

fn lines(brief: &Brief) -> [&str; 3] {
    let lead = &brief.lead;
    [&lead.impact, &lead.cause, &lead.next_step].map(|claim| claim.text.as_str())
}

/// Returns whether a time of day in the text has no zone. The page would not convert it to the viewer's.
fn has_bare_time(text: &str) -> bool {
    let shape: String = text
        .chars()
        .map(|letter| if letter.is_ascii_digit() { '0' } else { letter })
        .collect();
    shape
        .replace("00:00–00:00 UTC", "")
        .replace("00:00:00 UTC", "")
        .replace("00:00 UTC", "")
        .contains("00:00")
}

/// Collects the sentences of a serialised brief.
fn sentences(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(sentences).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| match (key.as_str(), field) {
                ("text" | "summary", Value::String(text)) => vec![text.clone()],
                _ => sentences(field),
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn expected_lead(story: ScenarioId) -> [&'static str; 3] {
    match story {
        ScenarioId::Checkout => [
            "checkout-api: 18.4% of requests fail (was 0.8%) and p95 is 2.8 s (was 410 ms), since 13:51 UTC.",
            "Deployment v2.31 at 13:45 UTC: checkout-api's database queries are slow.",
            "Roll back checkout-api to v2.30.",
        ],
        ScenarioId::DependencyOutage => [
            "checkout-api: 60.3% of requests fail (was 0.5%), since 14:08 UTC.",
            "payment-service is not responding to its callers.",
            "Check that payment-service is running and reachable.",
        ],
        ScenarioId::TrafficSpike => [
            "checkout-api: 17.3% of requests fail (was 0.5%) and p95 is 687 ms (was 76.2 ms), since 14:08 UTC.",
            "A traffic surge on inventory-service: 93.2/min (was 23/min), since 14:08 UTC.",
            "Scale up inventory-service, or shed load.",
        ],
        ScenarioId::BadZone => [
            "checkout-api: 28.3% of requests fail (was 0.5%) and p95 is 1.02 s (was 76.2 ms), since 14:08 UTC.",
            "A fault in zone eu-west-1b, which has 96.5% of checkout-api's failed or slow requests.",
            "Shift checkout-api's traffic away from zone eu-west-1b.",
        ],
        ScenarioId::ConfigChange => [
            "checkout-api: 29.9% of requests fail (was 0.5%) and p95 is 2.04 s (was 76.2 ms), since 14:08 UTC.",
            "Configuration change \"pool_size\" at 14:08 UTC: checkout-api is failing requests.",
            "Revert configuration change \"pool_size\" on checkout-api.",
        ],
        ScenarioId::FailedRollout => [
            "checkout-api: 60.3% of requests fail (was 0.5%), since 14:08 UTC.",
            "payment-service's new pods cannot pull image registry.example/shop/payment-service:v1.8, since the rollout at 14:08 UTC.",
            "Roll back payment-service to v1.7.",
        ],
        ScenarioId::ModelChange => [
            "checkout-api: 18.8% of requests fail (was 0.5%), since 14:08 UTC.",
            "Change of model from synthetic-chat-1 to synthetic-chat-2 at 14:08 UTC: checkout-api is getting model replies that are cut off.",
            "Switch checkout-api back to synthetic-chat-1.",
        ],
        ScenarioId::TelemetryGap => [
            "Unknown: checkout-api has reported no requests since 14:08 UTC.",
            "Lost telemetry, not an outage: 99% of sampled calls to checkout-api still succeed.",
            "Check checkout-api's telemetry exporter and the Collector.",
        ],
    }
}

#[tokio::test]
async fn each_demo_leads_with_its_impact_cause_and_next_step_and_gives_every_time_in_utc() {
    assert!(has_bare_time("between 13:45 and 13:50 UTC") && !has_bare_time("13:45–13:50 UTC"));
    for id in ScenarioId::ALL {
        let demo = match id {
            ScenarioId::Checkout => Fixture::demo().await,
            _ => {
                let scenario = Scenario { id, seed: 0 };
                Fixture::with_settings(Settings::for_mode(Mode::Demo(Some(scenario)))).await
            }
        };
        let sitrep = &demo.sitrep;
        let now = demo.clock().data_time;
        let subject = sitrep
            .incidents
            .subject(now, &Default::default())
            .await
            .unwrap();
        let brief = sitrep.briefs.of(now, &subject).await.unwrap();
        assert_eq!(lines(&brief), expected_lead(id));
        if matches!(id, ScenarioId::FailedRollout | ScenarioId::DependencyOutage) {
            let last_seen = "payment-service was last seen at 14:07 UTC.".to_owned();
            assert!(sentences(&json!(brief)).contains(&last_seen), "{brief:#?}");
        }

        let result = demo.call("get_incident", json!({})).await;
        let [impact, cause, next_step] = expected_lead(id);
        assert_eq!(
            result["brief"]["lead"],
            json!({ "impact": impact, "cause": cause, "next_step": next_step })
        );
        assert_eq!(result["truncated"], false, "{result}");

        demo.call("get_deployments", json!({})).await;
        demo.call("get_investigation_context", json!({})).await;
        let incident_id = result["incident_id"].as_str().unwrap();
        Desk::new(&demo, incident_id, None).investigate().await;
        let events = sitrep
            .events
            .activity(Some(&incident_id.into()), 200)
            .await
            .unwrap();
        let mut texts = sentences(&json!(brief));
        texts.extend(events.iter().map(|event| event.sentence()));
        for text in texts {
            assert!(!has_bare_time(&text), "{text}");
        }
    }
}

#[tokio::test]
async fn an_onset_in_a_gap_gives_both_ends_in_utc() {
    let live = Fixture::empty().await;
    let request = |number: i64| {
        let span = span(number as u64 + 1, 1, 0, number * 6_000, 20);
        if number >= 500 { failed(span) } else { span }
    };
    live.send(spans("api", (0..460).chain(500..600).map(request)))
        .await;
    assert_eq!(
        explain(&live).await.lead.impact.text,
        "api: 100% of requests fail (was 0%), since some time between 12:46 UTC and 12:50 UTC."
    );
}

#[tokio::test]
async fn the_lead_claims_no_cause_without_data_a_baseline_or_a_change() {
    assert_eq!(
        lines(&explain(&Fixture::empty().await).await),
        [
            "Unknown: there is no telemetry in this window.",
            "Unknown without telemetry.",
            "Pick a window that has data, or check that your services export telemetry.",
        ]
    );
    let calm = hour_of(|_, _| FINE).await;
    assert_eq!(
        lines(&explain(&calm).await),
        [
            "No significant rise in error rate or latency.",
            "None found: nothing that was checked is significantly worse than the baseline.",
            "If you still see a problem, pick a window that starts when it began.",
        ]
    );
    let from_the_start = Window::ending(NOON + 5 * MINUTE, 5 * MINUTE);
    let briefs = &calm.sitrep.briefs;
    assert_eq!(
        lines(
            &briefs
                .explain(NOON + 2 * HOUR, &Environment::unnamed(), from_the_start)
                .await
                .unwrap()
        ),
        [
            "Unknown: there are too few earlier requests to compare with.",
            "Unknown without a baseline.",
            "Open the slowest and failed traces.",
        ]
    );
}

#[tokio::test]
async fn traces_give_the_impact_where_no_metric_rose() {
    let live = hour_of(|minute, trace| Request {
        skips_db: minute >= 45 && trace % 6 != 0,
        ..FINE
    })
    .await;
    assert_eq!(
        lines(&explain(&live).await),
        [
            "api: a usual step is skipped in 83.3% of sampled spans (was 0%); start time unknown.",
            "api is skipping some of its usual work; no recorded change explains it.",
            "Check api for an early return or a swallowed exception.",
        ]
    );
}

#[tokio::test]
async fn a_rollback_is_advised_only_for_a_likely_deployment_that_is_live_and_still_failing() {
    const INSPECT: &str = "Open a failed trace of api and read the error.";
    let cases = [
        (45..60, 46..60, "Roll back api to 1."),
        (35..60, 46..60, INSPECT),
        (15..60, 46..60, INSPECT),
        (50..60, 46..60, INSPECT),
        (
            45..55,
            46..60,
            "Check that api is healthy now: deployment 2 has since been replaced.",
        ),
        (
            45..60,
            46..52,
            "Watch for a recurrence: api recovered at 12:52 UTC.",
        ),
    ];
    for (deployed, failing, next_step) in cases {
        let live = hour_of(|minute, _| Request {
            version: if minute < deployed.start {
                "1"
            } else if minute < deployed.end {
                "2"
            } else {
                "3"
            },
            fails: failing.contains(&minute),
            ..FINE
        })
        .await;
        let lead = explain(&live).await.lead;
        assert_eq!(
            lead.next_step.text, next_step,
            "deployed in {deployed:?}: {lead:#?}"
        );
    }
}
