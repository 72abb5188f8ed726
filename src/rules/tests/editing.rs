//! Proposals, and what people do to rules.

use serde_json::{Value, json};
use sitrep_model::alerting::{RuleAction, RuleStatus};
use sitrep_model::{ErrorCode, MINUTE, RuleId, View};

use super::evaluation::{try_rule, with_minutes};
use super::support::*;
use crate::startup::Settings;
use crate::testing::*;

async fn propose(live: &Fixture, fields: Value) -> Value {
    let usual = json!({
        "service": "api", "metric": "error_rate", "op": "above", "value": 20, "for_minutes": 3, "reason": "It failed",
    });
    live.call("propose_alert_rule", with(usual, fields)).await
}

async fn incidents_after(live: &Fixture, minute: i64) -> usize {
    live.sitrep.rules.evaluate(after(minute)).await.unwrap();
    live.sitrep.incidents.list().await.unwrap().len()
}

#[tokio::test]
async fn a_proposal_does_nothing_until_a_person_accepts_it_with_their_edits() {
    let live = with_minutes("..xxxxx").await;
    let result = propose(&live, json!({})).await;
    assert_eq!(result["status"], "pending", "{result}");
    assert_eq!(result["link"], "/alerts/rules/rule-1");
    let firing = &result["backtest"]["firings"][0];
    assert_eq!(
        (&firing["from"], &firing["fired_at"]),
        (&json!(NOON + 2 * MINUTE), &json!(NOON + 5 * MINUTE))
    );
    assert_eq!(incidents_after(&live, 7).await, 0);
    assert_eq!(propose(&live, json!({})).await["proposal_id"], "rule-1");

    let id = RuleId::from("rule-1");
    let edited = definition(json!({ "value": 50, "title": "Payments fail" }));
    live.sitrep
        .rules
        .save(after(7), &person(), Some(&id), Some(1), edited)
        .await
        .unwrap();
    assert_eq!(incidents_after(&live, 7).await, 1);
    let again = propose(&live, json!({})).await;
    assert_eq!(
        (&again["status"], &again["rule"]),
        (
            &json!("accepted"),
            &json!("Error rate of api above 50% for 3 min")
        )
    );
    assert_refused(
        &propose(&live, json!({ "value": 50 })).await,
        "CONFLICT",
        "rule-1",
    );
}

#[tokio::test]
async fn a_rejected_proposal_tells_the_agent_why_and_stays_rejected() {
    let live = with_minutes("..xxxxx").await;
    propose(&live, json!({})).await;
    let note = Some("Too noisy".to_owned());
    let rules = &live.sitrep.rules;
    rules
        .act(
            after(7),
            &person(),
            &"rule-1".into(),
            RuleAction::Reject,
            note,
        )
        .await
        .unwrap();
    let again = propose(&live, json!({})).await;
    assert_eq!(
        (&again["status"], &again["note"]),
        (&json!("rejected"), &json!("Too noisy"))
    );
    let resumed = rules
        .act(
            after(7),
            &person(),
            &"rule-1".into(),
            RuleAction::Resume,
            None,
        )
        .await;
    assert_eq!(resumed.unwrap_err().code, ErrorCode::Conflict);
    assert_eq!(incidents_after(&live, 7).await, 0);
}

#[tokio::test]
async fn a_proposal_that_cannot_work_is_refused_and_not_filed() {
    let live = with_minutes("...").await;
    for (fields, code, mentions) in [
        (json!({ "service": "apj" }), "NOT_FOUND", "api"),
        (json!({ "metric": "errors" }), "NOT_FOUND", "error_rate"),
        (json!({ "value": 100 }), "INVALID_ARGUMENTS", "never fire"),
        (json!({ "for_minutes": 301 }), "INVALID_ARGUMENTS", "300"),
        (
            json!({ "filter": "a=~'('" }),
            "INVALID_ARGUMENTS",
            "regular expression",
        ),
    ] {
        assert_refused(&propose(&live, fields).await, code, mentions);
    }
    assert_eq!(live.sitrep.rules.list().await.unwrap(), []);
}

#[tokio::test]
async fn pausing_a_rule_ends_its_alert_and_a_stale_edit_is_refused() {
    let live = with_minutes("xxxxxxxx").await;
    let id = create(&live, json!({})).await.id;
    let rules = &live.sitrep.rules;
    let firing = async |minute| {
        rules.evaluate(after(minute)).await.unwrap();
        live.sitrep.alerts.all_firing(9).await.unwrap().1
    };
    assert_eq!(firing(4).await, 1);
    rules
        .act(after(4), &person(), &id, RuleAction::Pause, None)
        .await
        .unwrap();
    assert_eq!(firing(5).await, 0);
    let stale = rules
        .save(
            after(5),
            &person(),
            Some(&id),
            Some(1),
            definition(json!({})),
        )
        .await;
    assert!(
        stale
            .unwrap_err()
            .message
            .contains("Tester changed this rule")
    );
    let edited = rules
        .save(
            after(5),
            &person(),
            Some(&id),
            Some(2),
            definition(json!({})),
        )
        .await;
    assert_eq!(edited.unwrap().status, RuleStatus::Paused);
    // Its breach began before its last alert was ended.
    rules
        .act(after(5), &person(), &id, RuleAction::Resume, None)
        .await
        .unwrap();
    assert_eq!(firing(6).await, 1);
}

#[tokio::test]
async fn a_rule_of_the_settings_is_listed_and_backtested_but_cannot_be_changed() {
    let settings = Settings {
        rules: vec![try_rule(json!({})).unwrap()],
        ..Settings::default()
    };
    let live = with_minutes("xxxx....").await.restarted(settings).await;
    let rules = &live.sitrep.rules;
    let id = rules.list().await.unwrap().remove(0).id;
    let view = View::parse(&format!("/alerts/rules/{id}")).unwrap();
    let page = crate::pages::rule(&live.sitrep, after(8).data_time, &view)
        .await
        .unwrap();
    assert_eq!(page.revision, None);
    assert_eq!(page.preview.record.unwrap().figures[0].value, "Once");
    let removed = rules
        .act(after(8), &person(), &id, RuleAction::Remove, None)
        .await;
    assert!(removed.unwrap_err().message.contains("settings file"));
    let twin = rules
        .save(after(8), &person(), None, None, definition(json!({})))
        .await;
    assert!(
        twin.unwrap_err()
            .message
            .contains("already has that condition")
    );
}

#[tokio::test]
async fn a_condition_is_the_same_under_any_name_of_its_environment() {
    let live = Fixture::empty().await;
    let mut export = spans("api", [span(1, 1, 0, 0, 5)]);
    let named = attributes(&[
        ("service.name", "api"),
        ("deployment.environment.name", "staging"),
    ]);
    export["resourceSpans"][0]["resource"]["attributes"] = named;
    live.send(export).await;
    assert_eq!(
        create(&live, json!({})).await.rule.environment.as_deref(),
        Some("staging")
    );
    assert_refused(&propose(&live, json!({})).await, "CONFLICT", "rule-1");
}
