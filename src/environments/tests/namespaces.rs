//! Services of one name in several namespaces.

use serde_json::{Value, json};
use sitrep_model::{ServiceId, View, Window};
use sitrep_telemetry::ServiceSeen;

use super::support::*;
use crate::environments::update_known_services;
use crate::testing::*;
use crate::workspace_db::WorkspaceDb;

async fn services(live: &Fixture) -> Value {
    live.call("get_investigation_context", json!({})).await["services"].take()
}

async fn serve_billing(live: &Fixture) {
    serve(live, "", "billing/api@v1", 0..10, false).await;
    serve(live, "", "billing/api@v2", 10..60, true).await;
}

#[tokio::test]
async fn when_a_name_becomes_shared_its_records_follow_their_namespace() {
    let (live, [billing]) = with_executors([("billing/api", None)]).await;
    deploy(
        &live,
        json!({ "service": "billing/api", "version": "v0", "time": "2024-12-31T00:00:00Z" }),
    )
    .await
    .unwrap();
    serve_billing(&live).await;
    assert_eq!(services(&live).await, json!(["api"]));
    let incident = fire(&live, json!({ "service": "billing/api" })).await;
    assert_eq!(incident.service, "api");
    let check = json!({ "service": "billing/api", "metric": "error_rate", "op": "above", "value": 20, "last_seconds": 600 });
    let note = live
        .call(
            "add_incident_note",
            json!({ "text": "It fails", "checks": [check] }),
        )
        .await;
    let proposal = propose(
        &live,
        json!({ "to_version": "v1", "evidence_ids": [note["note_id"]] }),
    )
    .await;

    serve(&live, "", "search/api@9", 30..60, false).await;
    assert_eq!(services(&live).await, json!(["billing/api", "search/api"]));
    assert_eq!(
        history(&live, "").await,
        [
            "search/api 9",
            "billing/api v2",
            "billing/api v1",
            "billing/api v0"
        ]
    );
    assert_eq!(live.stats("search/api", "error_rate").await["mean"], 0.0);
    for labels in [
        json!({ "job": "billing/api" }),
        json!({ "service": "api", "namespace": "billing" }),
    ] {
        assert_eq!(fire(&live, labels).await.id, incident.id);
    }
    assert_eq!(
        approve_and_run(&live, &proposal).await["service"],
        "billing/api"
    );
    assert_eq!(billing.sent(), ["billing/api from v2 to v1"]);
}

#[tokio::test]
async fn a_shared_name_alone_is_refused_and_loses_no_alert() {
    let (live, _) = with_executors([("api", None)]).await;
    serve_billing(&live).await;
    serve(&live, "", "search/api@9", 30..60, false).await;
    let both = "billing/api, search/api";
    assert_refused(
        &live.call("get_service", json!({ "service": "api" })).await,
        "INVALID_ARGUMENTS",
        both,
    );
    assert_refused(
        &deploy(&live, json!({ "version": "v3" }))
            .await
            .unwrap_err()
            .to_result(),
        "INVALID_ARGUMENTS",
        both,
    );
    assert_refused(
        &propose(
            &live,
            json!({ "service": "billing/api", "to_version": "v1" }),
        )
        .await,
        "NO_EXECUTOR",
        "several namespaces",
    );
    let incident = fire(&live, json!({ "service": "api" })).await;
    let page = live
        .page(&View::parse(&format!("/incidents/{}", incident.id)).unwrap())
        .await
        .unwrap();
    assert!(page.content.is_ok());
    assert!(
        live.call("get_incident", json!({})).await["hint"]
            .as_str()
            .unwrap()
            .contains(both)
    );
    assert_eq!(services(&live).await, json!(["billing/api", "search/api"]));
}

#[tokio::test]
async fn a_name_is_plain_again_once_the_other_namespace_is_known_to_be_gone() {
    let live = Fixture::empty().await;
    serve_billing(&live).await;
    serve(&live, "", "search/api@9", 30..60, false).await;
    let db = WorkspaceDb::open(&live.folder.path().join("workspace.db"))
        .await
        .unwrap();
    for (namespace, is_complete, expected) in [
        (
            "billing",
            false,
            ["search/api 9", "billing/api v2", "billing/api v1"],
        ),
        ("billing", true, ["search/api 9", "api v2", "api v1"]),
        (
            "search",
            true,
            ["api 9", "billing/api v2", "billing/api v1"],
        ),
    ] {
        let only = ServiceSeen {
            id: ServiceId {
                namespace: namespace.into(),
                ..ServiceId::named("api")
            },
            seen: Window::ALL,
            records: 1,
        };
        update_known_services(&db, &[only], is_complete)
            .await
            .unwrap();
        assert_eq!(history(&live, "").await, expected);
    }
}

#[tokio::test]
async fn a_dashboard_follows_its_service_when_the_name_becomes_shared() {
    let live = Fixture::empty().await;
    serve_billing(&live).await;
    let file = json!({
        "sitrep_dashboard": 1,
        "title": "api",
        "variables": { "service": "api", "caller": "api" },
        "panels": [
            { "service": "api", "metric": "error_rate" },
            { "service": "$service", "level": "warn", "filter": "peer=$caller" },
        ],
    });
    let dashboards = &live.sitrep.dashboards;
    let imported = dashboards
        .import(live.clock(), &person(), file.to_string().as_bytes())
        .await;
    serve(&live, "", "search/api@9", 30..60, false).await;
    let board = dashboards.get(&imported.unwrap().id).await.unwrap().board;
    assert_eq!(board.panels[0].view.service.as_deref(), Some("billing/api"));
    assert_eq!(board.defaults.get("service"), Some("billing/api"));
    assert_eq!(board.defaults.get("caller"), Some("api"));
}
