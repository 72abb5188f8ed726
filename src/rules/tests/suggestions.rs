//! The rule that Sitrep suggests after an incident.

use serde_json::json;
use sitrep_model::alerting::RuleStatus;
use sitrep_model::{Actor, Metric};

use super::support::*;
use crate::rules::RuleRecord;
use crate::testing::*;

/// Twenty requests a minute for 150 minutes. Half fail from minute 100 to 130, and in the minutes of `blips`.
async fn with_outage(blips: &[i64]) -> Fixture {
    let live = Fixture::empty().await;
    let request = |number: i64| {
        let minute = number / 20;
        let request = span(number as u64 + 1, 1, 0, number * 3_000, 5);
        let is_bad = (100..130).contains(&minute) || blips.contains(&minute);
        if is_bad && number % 2 == 0 {
            failed(request)
        } else {
            request
        }
    };
    live.send(spans("api", (0..3000).map(request))).await;
    live
}

async fn suggestions(live: &Fixture) -> Vec<RuleRecord> {
    let rules = &live.sitrep.rules;
    while rules.suggest_next(after(150)).await.unwrap() {}
    let mut records = rules.list().await.unwrap();
    records.retain(|record| record.status == RuleStatus::Proposed);
    records
}

#[tokio::test]
async fn a_declared_incident_gets_the_rule_that_catches_it_and_not_an_earlier_blip() {
    let live = with_outage(&[20, 21, 22]).await;
    let incident = declare(&live, 125, 110, 135).await;
    let found = suggestions(&live).await;
    let [
        RuleRecord {
            rule,
            proposal: Some(proposal),
            ..
        },
    ] = found.as_slice()
    else {
        panic!("{found:?}");
    };
    assert_eq!(
        (&rule.metric, rule.value, rule.for_minutes),
        (&Metric::ErrorRate, 20.0, 5)
    );
    assert_eq!(
        (&proposal.by, &proposal.incident_id),
        (&Actor::Sitrep, &Some(incident.id))
    );
    assert!(
        proposal
            .reason
            .contains("20 min sooner than its declaration"),
        "{}",
        proposal.reason
    );
    assert_eq!(suggestions(&live).await.len(), 1);
}

#[tokio::test]
async fn an_incident_gets_a_suggestion_only_if_its_alert_was_late() {
    for (for_minutes, expected) in [(5, 0), (20, 1)] {
        let live = with_outage(&[]).await;
        create(&live, json!({ "for_minutes": for_minutes })).await;
        live.sitrep
            .rules
            .evaluate(after(100 + for_minutes))
            .await
            .unwrap();
        let incident = live.sitrep.incidents.list().await.unwrap().remove(0);
        assert_eq!(suggestions(&live).await, [], "it has not ended");
        resolve(&live, 135, &incident).await;
        assert_eq!(suggestions(&live).await.len(), expected, "{for_minutes}");
    }
}

#[tokio::test]
async fn nothing_is_suggested_where_no_metric_moved_or_a_rule_now_covers_it() {
    let live = with_outage(&[]).await;
    declare(&live, 60, 40, 55).await;
    declare(&live, 125, 110, 135).await;
    create(&live, json!({ "value": 10 })).await;
    assert_eq!(suggestions(&live).await, []);
}
