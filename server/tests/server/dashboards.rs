//! Dashboards over HTTP.

use serde_json::{Value, json};
use sitrep_model::{Role, TokenRole};

use crate::support::*;

#[tokio::test]
async fn an_agent_proposes_and_only_a_person_approves() {
    let site = Site::new(false).await;
    let bearer = site.bearer(TokenRole::Agent).await;
    let agent = [("authorization", bearer.as_str()), JSON, ("origin", ORIGIN)];
    let panel = json!({ "title": "<b>Errors</b>", "level": "error", "reason": "<i>Why</i>" });
    let proposal = json!({ "title": "Shop", "reason": "To watch", "panels": [panel] });
    let proposed = site.send(
        "POST /api/tools/propose_dashboard",
        &agent,
        proposal.to_string(),
    );
    let link = format!("{ORIGIN}/dashboards/proposals/proposal-1");
    assert_eq!(proposed.await.json()["link"], link);

    let review = "POST /api/dashboard-proposals/proposal-1/review";
    let approval = json!({ "approve": true, "keep": [0] });
    assert_eq!(
        site.send(review, &agent, approval.to_string()).await.status,
        403
    );
    let viewer = site.sign_in("Viewer", Role::Viewer).await;
    assert_eq!(
        site.ask(&viewer, review, approval.clone()).await.status,
        403
    );
    let responder = site.sign_in("Responder", Role::Responder).await;
    let approved = site.ask(&responder, review, approval).await;
    assert_eq!(approved.json()["next"], "/dashboards/board-1");

    let listed = site.send("GET /api/dashboards", &agent, "").await.json();
    assert_eq!(
        listed["dashboards"],
        json!([{ "id": "board-1", "title": "Shop", "panels": 1, "version": 1 }])
    );
    for path in ["/dashboards/board-1", "/dashboards/proposals/proposal-1"] {
        let page = site
            .send(&format!("GET {path}"), &[("cookie", &viewer)], "")
            .await;
        assert!(page.text.contains("&lt;b&gt;Errors") && !page.text.contains("<b>Errors"));
    }
}

#[tokio::test]
async fn forms_work_without_scripts_and_an_export_can_be_imported() {
    let site = Site::new(false).await;
    let cookie = site.sign_in("Responder", Role::Responder).await;
    let person = [("cookie", cookie.as_str()), ("origin", ORIGIN)];
    let form = [
        person[0],
        person[1],
        ("accept", "text/html"),
        ("content-type", "application/x-www-form-urlencoded"),
        (
            "referer",
            "http://localhost:3000/dashboards/add?tab=logs&last=6h",
        ),
    ];
    let fields = "id=&new_title=Shop&fields[signal]=logs&fields[level]=warn&fields[metric]=unused&fields[status]=&fields[min_duration_ms]=";
    let added = site.send("POST /ui/dashboards/panel", &form, fields).await;
    assert_eq!(added.status, 303, "{}", added.text);
    assert_eq!(added.header("location"), "/dashboards/board-1?last=6h");

    let import = "POST /api/dashboards/import";
    let file = site.send("GET /api/dashboards/board-1", &person, "").await;
    assert_eq!(file.json()["panels"][0]["level"], "warn");
    assert_eq!(
        site.send(import, &person, file.text.clone()).await.json()["id"],
        "board-2"
    );
    let copy = site.send("GET /api/dashboards/board-2", &person, "").await;
    assert_eq!(copy.text, file.text);

    let refused: Value = site.send(import, &person, " ".repeat(2 << 20)).await.json();
    assert_eq!(refused["error"]["code"], "TOO_LARGE");
}
