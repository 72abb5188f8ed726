//! An agent proposes, and a person reviews.

use sitrep_model::{ErrorCode, Rights};

use super::*;
use crate::dashboards::{Approval, Proposal};
use crate::tools::{Caller, monitoring_descriptors};

fn chart(metric: &str) -> Value {
    json!({ "title": metric, "service": "checkout-api", "metric": metric, "reason": "It matters" })
}

async fn propose(demo: &Fixture, fields: Value) -> Value {
    let base = json!({ "title": "Checkout", "reason": "For the next one", "panels": [chart("error_rate")] });
    demo.call("propose_dashboard", with(base, fields)).await
}

async fn approve(
    demo: &Fixture,
    proposed: &Value,
    keep: &[usize],
    titles: &[&str],
) -> Result<Proposal> {
    let approval = Approval {
        keep: keep.to_vec(),
        titles: titles.iter().map(|it| it.to_string()).collect(),
        title: None,
    };
    let id = proposed["proposal_id"].as_str().unwrap().into();
    let dashboards = &demo.sitrep.dashboards;
    dashboards
        .review(demo.clock(), &person(), &id, Some(approval), None)
        .await
}

async fn context(demo: &Fixture, url: &str) -> Value {
    let caller = Caller {
        page: Some(View::parse(url).unwrap()),
        ..caller(agent())
    };
    demo.call_as(caller, "get_investigation_context", json!({}))
        .await
}

#[tokio::test]
async fn a_proposal_changes_nothing_until_a_person_keeps_panels_and_can_be_undone() {
    let demo = Fixture::demo().await;
    let dashboards = &demo.sitrep.dashboards;
    let panels = json!({ "panels": (["error_rate", "p95_latency", "db_latency"].map(chart)) });
    let proposed = propose(&demo, panels.clone()).await;
    assert_eq!(proposed["status"], "pending", "{proposed}");
    assert_eq!(
        propose(&demo, panels).await["proposal_id"],
        proposed["proposal_id"]
    );
    assert!(dashboards.list().await.unwrap().is_empty());
    assert!(approve(&demo, &proposed, &[], &[]).await.is_err());

    let approved = approve(&demo, &proposed, &[0, 2], &["Errors", "", ""]).await;
    let id = approved.unwrap().dashboard_id.unwrap();
    assert_eq!(titles(&demo, &id).await, "Errors db_latency");
    let change = dashboards.history(&id).await.unwrap().remove(0);
    assert_eq!(
        (change.actor, &*change.summary),
        (agent(), "Proposed 3 panels, of which Tester kept 2")
    );
    let again = approve(&demo, &proposed, &[1], &[]).await;
    assert_eq!(again.unwrap_err().code, ErrorCode::Conflict);

    let url = format!("/dashboards/{id}?last=5m");
    let told = context(&demo, &url).await;
    assert_eq!(told["focus"], url);
    assert_eq!(
        column(&told["dashboards"][0]["panels"], "panel_id"),
        json!([1, 2])
    );
    assert_eq!(
        told["dashboard_proposals"],
        json!([{ "proposal_id": "proposal-1", "status": "approved", "dashboard_id": id, "outcomes": ["applied", "dropped", "applied"] }])
    );
    undo(&demo, &id, 1).await.unwrap();
    assert!(dashboards.list().await.unwrap().is_empty());
    assert_eq!(
        context(&demo, "/").await["dashboard_proposals"][0]["undone"],
        true
    );
    undo(&demo, &id, 2).await.unwrap();
    assert_eq!(titles(&demo, &id).await, "Errors db_latency");
    assert!(context(&demo, "/").await["dashboard_proposals"][0]["undone"].is_null());
}

#[tokio::test]
async fn a_row_whose_panel_changed_meanwhile_is_flagged_and_left_out() {
    let demo = Fixture::demo().await;
    let id = create(&demo, ["a", "b", "c"].map(titled).to_vec()).await;
    let rows = [
        with(chart("error_rate"), json!({ "panel_id": 1 })),
        json!({ "panel_id": 2, "remove": true, "reason": "Unused" }),
        chart("db_latency"),
    ];
    let proposed = propose(&demo, json!({ "dashboard_id": id, "panels": rows })).await;
    edit(&demo, &id, None, Edit::Replace(1, titled("mine")))
        .await
        .unwrap();

    let preview = page(&demo, proposed["focus"].as_str().unwrap()).await;
    assert!(
        preview
            .review
            .unwrap()
            .notice
            .unwrap()
            .contains("has changed")
    );
    let flagged = preview.panels.iter().map(|it| it.conflict.is_some());
    assert_eq!(Vec::from_iter(flagged), [true, false, false]);

    let deleted = edit(&demo, &id, None, Edit::Delete).await.unwrap();
    assert!(approve(&demo, &proposed, &[2], &[]).await.is_err());
    undo(&demo, &id, deleted.version).await.unwrap();

    let approved = approve(&demo, &proposed, &[0, 1, 2], &[]).await.unwrap();
    assert_eq!(titles(&demo, &id).await, "mine c db_latency");
    undo(&demo, &id, approved.version.unwrap()).await.unwrap();
    assert_eq!(titles(&demo, &id).await, "mine b c");
}

#[tokio::test]
async fn what_cannot_be_drawn_is_refused_with_a_hint() {
    let demo = Fixture::demo().await;
    let id = create(&demo, vec![titled("a")]).await;
    let one = |fields| json!({ "panels": [with(chart("error_rate"), fields)] });
    let variable = one(json!({ "service": "$service" }));
    let cases = [
        (
            one(json!({ "service": "chekout" })),
            "NOT_FOUND",
            "checkout-api",
        ),
        (
            one(json!({ "metric": "errors" })),
            "NOT_FOUND",
            "p95_latency",
        ),
        (
            one(json!({ "filter": "a=~\"(\"" })),
            "INVALID_ARGUMENTS",
            "panels[0]",
        ),
        (one(json!({ "panel_id": 7 })), "NOT_FOUND", "panel_id"),
        (variable.clone(), "INVALID_ARGUMENTS", "service=SERVICE"),
        (
            with(variable, json!({ "variables": ["service=none"] })),
            "NOT_FOUND",
            "checkout-api",
        ),
        (json!({ "panels": [] }), "INVALID_ARGUMENTS", "1 to 40"),
        (
            json!({ "dashboard_id": "board-9" }),
            "NOT_FOUND",
            id.as_str(),
        ),
    ];
    for (fields, code, mentions) in cases {
        assert_refused(&propose(&demo, fields).await, code, mentions);
    }
    assert!(
        demo.sitrep
            .dashboards
            .pending_proposals()
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
async fn only_the_pages_of_dashboards_and_alerts_offer_the_tool() {
    let demo = Fixture::demo().await;
    for (url, is_offered) in [
        ("/explore", false),
        ("/dashboards", true),
        ("/alerts/rules/new", true),
    ] {
        let told = context(&demo, url).await;
        let tools = told["tools"].as_array().unwrap();
        assert_eq!(
            tools.contains(&json!("propose_dashboard")),
            is_offered,
            "{url}"
        );
        assert_eq!(told["more_tools"].is_string(), !is_offered, "{url}");
    }
}

#[test]
fn the_descriptors_keep_to_the_budgets() {
    fn check(schema: &Value) {
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            assert!(property["type"].is_string(), "{key}: {property}");
            assert!(
                (1..=150).contains(&property["description"].as_str().unwrap().len()),
                "{key}"
            );
            check(&property["items"]);
        }
    }
    for tool in monitoring_descriptors(Rights::AGENT) {
        assert!(tool.name.len() <= 30 && tool.description.len() <= 500);
        check(&tool.input_schema);
        for keyword in ["$ref", "\"format\"", "anyOf", "oneOf", "null]"] {
            assert!(
                !tool.input_schema.to_string().contains(keyword),
                "{keyword}"
            );
        }
    }
}
