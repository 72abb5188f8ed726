//! The ledger's filters and exports.

use serde_json::{Value, json};
use sitrep_model::{Actor, Role, TokenRole};

use crate::support::*;

async fn exported(site: &Site, cookie: &str, filters: &str) -> Vec<Value> {
    let text = site
        .send(
            &format!("GET /api/audit?{filters}"),
            &[("cookie", cookie)],
            "",
        )
        .await
        .text;
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn refusals_of_every_kind_are_recorded_once_with_their_caller() {
    let site = Site::new(false).await;
    let (viewer, responder) = (
        site.sign_in("Viewer", Role::Viewer).await,
        site.sign_in("Responder", Role::Responder).await,
    );
    let agent = site.bearer(TokenRole::Agent).await;
    site.ask(&viewer, "POST /api/approvals/apr-1/approve", json!({}))
        .await;
    site.ask(
        &viewer,
        "POST /ui/incidents/message",
        json!({ "text": "Hello" }),
    )
    .await;
    site.ask(&responder, "POST /api/incidents", json!({ "title": 7 }))
        .await;
    site.ask(
        &responder,
        "POST /api/incidents/any/investigator/dance",
        json!({}),
    )
    .await;
    site.send(
        "POST /api/tools/get_service",
        &[("authorization", &agent)],
        "{\"serv",
    )
    .await;
    site.send(
        "POST /api/approvals/apr-1/approve",
        &[("authorization", &agent)],
        "",
    )
    .await;
    site.send("GET /login?token=sitrep_link_mistyped", &[], "")
        .await;
    site.send("GET /incidents", &[], "").await;

    let refused = exported(&site, &viewer, "topic=refused").await;
    let told = |event: &Value| {
        let (actor, body) = (&event["actor"], &event["body"]);
        let code = body["problem"]["code"]
            .as_str()
            .or(body["outcome"]["Err"]["code"].as_str());
        format!(
            "{} {}",
            actor["name"]
                .as_str()
                .or(actor["address"].as_str())
                .unwrap(),
            code.unwrap()
        )
    };
    let expected = [
        "Viewer FORBIDDEN",
        "Viewer FORBIDDEN",
        "Responder INVALID_ARGUMENTS",
        "Responder INVALID_ARGUMENTS",
        "Tester INVALID_ARGUMENTS",
        "Tester FORBIDDEN",
        "127.0.0.1 UNAUTHENTICATED",
    ];
    assert_eq!(Vec::from_iter(refused.iter().rev().map(told)), expected);
    assert!(!json!(refused).to_string().contains("mistyped"));
    assert_eq!(
        exported(&site, &viewer, "topic=refused&actor=VIEW&query=add+notes")
            .await
            .len(),
        1
    );
    assert_eq!(
        exported(&site, &viewer, "from=2020-01-01T00:00&to=2020-01-02T00:00")
            .await
            .len(),
        0
    );
}

#[tokio::test]
async fn an_export_holds_the_whole_ledger_and_no_cell_is_a_formula() {
    let site = Site::new(false).await;
    let cookie = site.sign_in("=cmd()", Role::Viewer).await;
    for number in 0..1_200 {
        let text = format!("@SUM(1,\"{number}\")\n<b>Größe</b>");
        let incident_id = ["even", "odd"][number % 2].into();
        site.sitrep
            .events
            .record_message(
                site.sitrep.clock(),
                &Actor::agent("+Agent"),
                &incident_id,
                text,
                Vec::new(),
            )
            .await
            .unwrap();
    }
    let all = exported(&site, &cookie, "").await;
    let last = site.sitrep.events.last_seq().await.unwrap();
    assert_eq!(
        Vec::from_iter(all.iter().rev().map(|event| event["seq"].as_i64().unwrap())),
        Vec::from_iter(1..=last)
    );
    assert_eq!(
        exported(&site, &cookie, "incident=odd&query=GR%C3%96%C3%9FE")
            .await
            .len(),
        600
    );

    let csv = site
        .send("GET /api/audit?format=csv", &[("cookie", &cookie)], "")
        .await
        .text;
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        (rows.len(), &rows[0][8]),
        (all.len(), "'@SUM(1,\"1199\")\n<b>Größe</b>")
    );
    assert!(
        rows.iter()
            .flatten()
            .all(|cell| !cell.starts_with(['=', '+', '-', '@']))
    );

    let page = site
        .send("GET /audit?incident=even", &[("cookie", &cookie)], "")
        .await
        .text;
    assert!(page.contains("Older entries") && !page.contains("<b>Größe"));
}

#[tokio::test]
async fn a_request_is_found_by_its_id_and_its_incident_with_its_outcome() {
    let site = Site::new(true).await;
    let cookie = site.sign_in("Viewer", Role::Viewer).await;
    let proposal = json!({ "service": "checkout-api", "to_version": "v2.30", "reason": "Why" });
    let proposed = site
        .send(
            "POST /api/tools/propose_rollback",
            &[],
            proposal.to_string(),
        )
        .await
        .json();
    let id = proposed["approval_id"].as_str().unwrap();
    site.ask(
        &cookie,
        &format!("POST /api/approvals/{id}/approve"),
        json!({}),
    )
    .await;
    let incident = site
        .sitrep
        .incidents
        .get(&"checkout-api-error-rate".into())
        .await
        .unwrap();

    let by_id = format!("query={id}&incident={}", incident.id);
    let found = exported(&site, &cookie, &by_id).await;
    let told: Vec<Value> = found
        .iter()
        .map(|row| {
            json!([
                row["request"],
                row["incident_id"],
                row["incident_title"],
                row["outcome"]
            ])
        })
        .collect();
    let expected = ["FORBIDDEN", "ok", "pending"]
        .map(|outcome| json!([id, incident.id, incident.title, outcome]));
    assert_eq!(told, expected);
    assert_eq!(found[1]["body"]["tool"], "propose_rollback");

    let by_title = format!("query={}", incident.title.replace(' ', "+"));
    assert!(
        exported(&site, &cookie, &by_title)
            .await
            .contains(&found[2])
    );

    let csv = site
        .send(
            &format!("GET /api/audit?format=csv&{by_id}"),
            &[("cookie", &cookie)],
            "",
        )
        .await
        .text;
    let row = csv::Reader::from_reader(csv.as_bytes())
        .into_records()
        .last()
        .unwrap()
        .unwrap();
    assert_eq!(
        [&row[5], &row[7], &row[10], &row[11]],
        [incident.id.as_str(), "pending", id, incident.title.as_str()]
    );
    let page = site
        .send("GET /audit", &[("cookie", &cookie)], "")
        .await
        .text;
    assert!(page.contains(&format!("{id} · pending · {}", incident.title)));
}

#[tokio::test]
async fn the_call_that_files_an_action_carries_its_request() {
    let site = Site::new(true).await;
    let cookie = site.sign_in("Viewer", Role::Viewer).await;
    assert!(site.sitrep.upstreams.refresh_all(site.sitrep.clock()).await);
    let call = json!({ "action": "ops.restart_service", "arguments": { "service": "checkout-api" }, "reason": "Why" });
    let filed = site
        .send("POST /api/tools/run_action", &[], call.to_string())
        .await
        .json();
    let id = filed["request_id"].as_str().unwrap();

    let calls = exported(&site, &cookie, &format!("topic=calls&query={id}")).await;
    assert_eq!(calls.len(), 1);
    assert_eq!(calls[0]["body"]["tool"], "run_action");
    assert_eq!(calls[0]["request"], id);
}

#[tokio::test]
async fn from_and_to_each_work_alone() {
    let site = Site::new(false).await;
    let cookie = site.sign_in("Viewer", Role::Viewer).await;
    let all = exported(&site, &cookie, "").await.len();
    assert!(all > 0);
    for (filter, count) in [
        ("from=2020-01-01T00:00&to=", all),
        ("from=2200-01-01T00:00", 0),
        ("to=2200-01-01T00:00", all),
        ("from=&to=2020-01-01T00:00", 0),
    ] {
        assert_eq!(
            exported(&site, &cookie, filter).await.len(),
            count,
            "{filter}"
        );
        let page = site
            .send(&format!("GET /audit?{filter}"), &[("cookie", &cookie)], "")
            .await;
        assert_eq!(page.status, 200, "{filter}");
    }
}
