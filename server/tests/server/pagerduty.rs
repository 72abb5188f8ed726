//! PagerDuty's webhooks, and notes against a stand-in that keeps to the rules of its API reference.

use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::{Value, json};
use sitrep_model::{MINUTE, Time};

use crate::running::{Running, eventually, request};
use crate::support::*;

const FROM: &str = "on-call@example.test";

#[derive(Default)]
struct Account {
    /// Each note, with the id of its incident.
    notes: Vec<(String, Value)>,
    posts: usize,
}

/// Limits the first note, and loses the reply to the second.
async fn api(
    State(account): State<Arc<Mutex<Account>>>,
    Path(path): Path<String>,
    method: Method,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut account = account.lock().unwrap();
    let refusal = |status: u16, code: u16| {
        (
            StatusCode::from_u16(status).unwrap(),
            Json(json!({ "error": { "code": code } })),
        )
    };
    if headers["authorization"] != "Token token=test-only" {
        return refusal(401, 2006).into_response();
    }
    match (method.as_str(), &Vec::from_iter(path.split('/'))[..]) {
        ("GET", ["users"]) => Json(json!({ "users": [{ "email": FROM }] })).into_response(),
        ("GET", ["incidents", id, "notes"]) => {
            let notes = account
                .notes
                .iter()
                .filter(|(incident, _)| incident == id)
                .map(|(_, note)| note);
            Json(json!({ "notes": Vec::from_iter(notes) })).into_response()
        }
        ("POST", ["incidents", _, "notes"]) if headers["from"] != FROM => {
            refusal(400, 1027).into_response()
        }
        ("POST", ["incidents", id, "notes"]) => {
            account.posts += 1;
            if account.posts == 1 {
                return ([("ratelimit-reset", "1")], refusal(429, 2020)).into_response();
            }
            let mut body: Value = serde_json::from_str(&body).unwrap();
            account.notes.push((id.to_string(), body["note"].take()));
            if account.posts == 2 {
                StatusCode::BAD_GATEWAY
            } else {
                StatusCode::CREATED
            }
            .into_response()
        }
        _ => refusal(404, 2100).into_response(),
    }
}

fn event(id: &str, kind: &str, status: &str, priority: Option<&str>, created_at: Time) -> String {
    let data = json!({
        "id": id, "type": "incident", "status": status, "created_at": created_at, "title": "Carts fail", "urgency": "high",
        "html_url": format!("https://pagerduty.test/incidents/{id}"), "service": { "id": "PS1", "summary": "API" },
        "priority": priority.map(|name| json!({ "summary": name })), "teams": [{ "summary": "Payments" }],
    });
    let agent = (kind == "acknowledged").then(|| json!({ "summary": "Tester" }));
    json!({ "event": { "id": "e1", "event_type": format!("incident.{kind}"), "occurred_at": now(), "agent": agent, "data": data } }).to_string()
}

fn deliver(server: &Running, secret: &str, body: &str) -> u16 {
    let signatures = format!(
        "v1={}, v1={}",
        signature("replaced", body),
        signature(secret, body)
    );
    let headers = [JSON, ("x-pagerduty-signature", &signatures)];
    request(
        "POST",
        &format!("{}/api/alerts/pagerduty", server.url),
        &headers,
        body.as_bytes(),
    )
    .unwrap()
    .status
}

#[test]
fn a_page_opens_acknowledges_and_resolves_an_incident_and_gets_its_brief_once() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let account = Arc::new(Mutex::new(Account::default()));
    let url = runtime.block_on(serve_on_loopback(
        Router::new()
            .route("/{*path}", any(api))
            .with_state(account.clone()),
    ));
    let settings = format!(
        "[alerts]\npagerduty_secret = 'one, two'\n[[notify]]\nformat = 'pagerduty'\nurl = '{url}'\ntoken = 'test-only'\nfrom = '{FROM}'"
    );
    let (server, folder) = Running::configured(&settings);
    server.send_log("Started");
    let began = now() - MINUTE;
    let page = |id: &str, kind: &str, status: &str, priority| {
        deliver(&server, "two", &event(id, kind, status, priority, began))
    };
    let incident = || server.tool("get_incident", json!({ "incident_id": "carts-fail" }));

    assert_eq!(
        deliver(
            &server,
            "guessed",
            &event("P1", "triggered", "triggered", None, began)
        ),
        401
    );
    let ping = json!({ "event": { "event_type": "pagey.ping", "occurred_at": now(), "data": { "type": "ping" } } });
    assert_eq!(deliver(&server, "one", &ping.to_string()), 200);
    assert_eq!(
        server.ask("GET /api/incidents", Value::Null).json()["total"],
        0
    );
    for (kind, status) in [
        ("triggered", "triggered"),
        ("acknowledged", "acknowledged"),
        ("acknowledged", "acknowledged"),
        ("triggered", "triggered"),
    ] {
        assert_eq!(page("P1", kind, status, None), 200);
    }
    let opened = incident();
    assert_eq!(
        json!([
            opened["service"],
            opened["severity"],
            opened["owner"],
            opened["alerts_total"],
            opened["alerts"][0]["acknowledged_by"]
        ]),
        json!(["api", "SEV-2", "Payments", 1, "Tester"])
    );
    page("P1", "priority_updated", "acknowledged", Some("P1"));
    assert_eq!(incident()["severity"], "SEV-1");

    // The second page comes after the brief.
    eventually("the first page has its note", || {
        account.lock().unwrap().notes.len() == 1
    });
    page("P2", "triggered", "triggered", None);
    eventually("the second has its note", || {
        account.lock().unwrap().notes.last().unwrap().0 == "P2"
    });
    let notes = account.lock().unwrap().notes.clone();
    assert_eq!(Vec::from_iter(notes.iter().map(|(id, _)| id)), ["P1", "P2"]);
    let content = notes[0].1["content"].as_str().unwrap();
    assert!(
        content.contains("Sitrep cannot tell the cause.")
            && content.ends_with("/incidents/carts-fail"),
        "{content}"
    );

    page("P1", "resolved", "resolved", None);
    assert_eq!(incident()["status"], "open");
    page("P2", "resolved", "resolved", None);
    assert_eq!(incident()["status"], "resolved");
    page("P1", "triggered", "triggered", None);
    assert_eq!(
        server.ask("GET /api/incidents", Value::Null).json()["total"],
        1
    );

    assert!(sitrep(folder.path(), "check --config sitrep.toml --send-test").is_ok());
    std::fs::write(
        folder.path().join("other.toml"),
        settings.replace(FROM, "nobody@example.test"),
    )
    .unwrap();
    assert!(
        sitrep(folder.path(), "check --config other.toml --send-test")
            .unwrap_err()
            .contains("has no user")
    );
}

#[test]
fn without_a_secret_a_signed_route_takes_nothing() {
    let (server, _folder) = Running::configured("");
    assert_eq!(
        deliver(
            &server,
            "",
            &event("P1", "triggered", "triggered", None, now())
        ),
        401
    );
    let signed = format!("sha256={}", signature("", "{}"));
    let reply = request(
        "POST",
        &format!("{}/api/changes/github", server.url),
        &[JSON, ("x-hub-signature-256", &signed)],
        b"{}",
    );
    assert_eq!(reply.unwrap().status, 401);
}
