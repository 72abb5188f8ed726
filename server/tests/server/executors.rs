//! The lab's processes, a stand-in for Cloudflare, a webhook's receiver and a person, each held to the same suite.

use std::assert_matches;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sitrep::lab::Processes;
use sitrep_executors::{CallOutcome, ManagedService, UpstreamSettings};
use sitrep_model::{Approval, ApprovalStatus, StepState};

use crate::conformance::*;
use crate::support::*;

struct Lab(Arc<Processes>, Mutex<String>);

impl System for Lab {
    const KEEPS_HISTORY: bool = true;

    async fn deploy(&self, version: &str) {
        *self.1.lock().unwrap() = self.0.deploy(SERVICE, version).await.unwrap().to_string();
    }

    async fn running(&self) -> String {
        let url = format!("http://{}/cart", self.1.lock().unwrap());
        let reply = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .get(url)
            .send()
            .await
            .unwrap();
        let version = sitrep_executors::Executor::inspect(&*self.0, SERVICE)
            .await
            .unwrap()
            .unwrap()
            .version;
        assert_eq!(reply.status() == 200, version == "v1");
        version
    }
}

#[tokio::test]
async fn the_lab_conforms() {
    let processes = Arc::new(Processes::new(
        BINARY.into(),
        serve_on_loopback(Router::new()).await,
    ));
    processes.deploy("payment", "v1").await.unwrap();
    conform(
        &Lab(processes.clone(), Mutex::default()),
        ManagedService::new(processes.clone()),
    )
    .await;
    processes.stop().await;
}

/// Written from Cloudflare's API reference. The real service was not tried.
#[derive(Clone, Default)]
struct Cloudflare(Arc<Mutex<Worker>>);

#[derive(Default)]
struct Worker {
    /// Newest first, as are the versions.
    deployments: Vec<Value>,
    versions: Vec<Value>,
    posted: Vec<String>,
    /// For the next POST: the status, and whether it is applied all the same.
    trouble: Option<(u16, bool)>,
}

impl Worker {
    fn release(&mut self, versions: Value) -> Value {
        let id = format!("deployment-{}", self.deployments.len() + 1);
        self.deployments.insert(0, json!({ "id": id, "created_on": "2025-01-01T12:00:00Z", "source": "api", "strategy": "percentage", "versions": versions }));
        self.deployments[0].clone()
    }
}

fn wrapped(headers: &HeaderMap, result: Value) -> (StatusCode, Json<Value>) {
    match headers["authorization"] == "Bearer test-only" {
        true => (
            StatusCode::OK,
            Json(json!({ "success": true, "errors": [], "messages": [], "result": result })),
        ),
        false => failure(403, 10000, "Authentication error"),
    }
}

type Paging = Query<HashMap<String, usize>>;

/// Gives at most 30 items, so that a client cannot take a short page for the last.
fn page_of(items: &[Value], Query(paging): &Paging) -> Value {
    let size = paging["per_page"].min(30);
    let page = items.chunks(size).nth(paging["page"] - 1);
    json!(page.unwrap_or_default())
}

fn failure(status: u16, code: u32, message: &str) -> (StatusCode, Json<Value>) {
    let body = json!({ "success": false, "errors": [{ "code": code, "message": message }], "messages": [], "result": null });
    (StatusCode::from_u16(status).unwrap(), Json(body))
}

impl Cloudflare {
    async fn start(&self) -> String {
        let deployments =
            async |State(it): State<Cloudflare>, paging: Paging, headers: HeaderMap| {
                let page = page_of(&it.0.lock().unwrap().deployments, &paging);
                wrapped(&headers, json!({ "deployments": page }))
            };
        let versions = async |State(it): State<Cloudflare>, paging: Paging, headers: HeaderMap| {
            let page = page_of(&it.0.lock().unwrap().versions, &paging);
            wrapped(&headers, page)
        };
        let create = async |State(it): State<Cloudflare>, headers: HeaderMap, body: String| {
            let (mut worker, asked): (_, Value) =
                (it.0.lock().unwrap(), serde_json::from_str(&body).unwrap());
            worker.posted.push(body);
            assert!(
                asked["strategy"] == "percentage"
                    && asked["annotations"]["workers/message"]
                        .as_str()
                        .unwrap()
                        .len()
                        <= 100
            );
            assert!(
                worker
                    .versions
                    .iter()
                    .any(|version| version["id"] == asked["versions"][0]["version_id"])
            );
            let trouble = worker.trouble.take();
            let made = trouble
                .is_none_or(|(_, applied)| applied)
                .then(|| worker.release(asked["versions"].clone()));
            trouble.map_or_else(
                || wrapped(&headers, json!(made)),
                |(status, _)| failure(status, 10220, "Secrets have changed"),
            )
        };
        let routes = Router::new()
            .route("/scripts/shop/deployments", get(deployments).post(create))
            .route("/workers/shop/versions", get(versions));
        serve_on_loopback(
            Router::new()
                .nest("/client/v4/accounts/account/workers", routes)
                .with_state(self.clone()),
        )
        .await
    }
}

impl System for Cloudflare {
    const KEEPS_HISTORY: bool = true;

    async fn deploy(&self, version: &str) {
        let (mut worker, id) = (self.0.lock().unwrap(), format!("{version}-0000-0000"));
        let number = worker.versions.len() + 1;
        worker.versions.insert(
            0,
            json!({ "id": id, "number": number, "annotations": { "workers/tag": version } }),
        );
        worker.release(json!([{ "version_id": id, "percentage": 100 }]));
    }

    async fn running(&self) -> String {
        self.0.lock().unwrap().deployments[0]["versions"][0]["version_id"]
            .as_str()
            .unwrap()[..2]
            .to_owned()
    }
}

#[tokio::test]
async fn cloudflare_conforms_and_a_lost_answer_is_looked_up() {
    let cloudflare = Cloudflare::default();
    let api = format!("{}/client/v4", cloudflare.start().await);
    let settings = |token| {
        managed(
            json!({ "cloudflare": { "account_id": "account", "script": "shop", "token": token, "api": api } }),
        )
    };
    let (gate, done) = conform(&cloudflare, settings("test-only")).await;
    assert_eq!(
        cloudflare.0.lock().unwrap().posted,
        [done.steps()[0].command.payload.clone()]
    );
    assert_eq!(
        done.state.outcome().unwrap(),
        "Cloudflare deployment deployment-5 replaced deployment-4."
    );
    assert!(
        settings("wrong")
            .executor
            .inspect(SERVICE)
            .await
            .unwrap_err()
            .to_string()
            .contains("Authentication error")
    );

    let cases = [
        ((400, false), StepState::Refused, "never forces"),
        ((504, false), StepState::Unknown, "not be sent again"),
        ((303, false), StepState::Unknown, "not be sent again"),
        ((504, true), StepState::Done, "had arrived"),
    ];
    for (trouble, state, told) in cases {
        cloudflare.0.lock().unwrap().trouble = Some(trouble);
        let step = gate.begin("v2").await.steps()[0].clone();
        assert!(
            step.state == state && step.detail.contains(told),
            "{step:?}"
        );
    }
    assert_eq!(cloudflare.0.lock().unwrap().posted.len(), 5);

    let split = json!([{ "version_id": "v3-0000-0000", "percentage": 10 }, { "version_id": "v2-0000-0000", "percentage": 90 }]);
    cloudflare.0.lock().unwrap().release(split);
    let live = gate
        .sitrep
        .targets
        .current_state(
            &gate
                .sitrep
                .telemetry
                .recorded_service(None, SERVICE)
                .await
                .unwrap(),
        )
        .await
        .unwrap();
    assert_eq!(
        (live.version.as_str(), live.targets[0].version.as_str()),
        ("v3+v2", "v2")
    );
    assert!(live.warnings[0].contains("gradual"));
}

#[tokio::test]
async fn cloudflare_offers_its_hundred_newest_versions_from_every_page() {
    let cloudflare = Cloudflare::default();
    let api = format!("{}/client/v4", cloudflare.start().await);
    for number in 1..=130 {
        cloudflare.deploy(&format!("v{number}")).await;
    }
    let service = managed(
        json!({ "cloudflare": { "account_id": "account", "script": "shop", "token": "test-only", "api": api } }),
    );
    let expected: Vec<String> = (31..130).rev().map(|number| format!("v{number}")).collect();
    for order in ["newest first", "oldest first"] {
        let live = service.executor.inspect(SERVICE).await.unwrap().unwrap();
        let offered: Vec<String> = live
            .targets
            .into_iter()
            .map(|target| target.version)
            .collect();
        assert_eq!(live.version, "v130", "{order}");
        assert_eq!(offered, expected, "{order}");
        cloudflare.0.lock().unwrap().versions.reverse();
    }
}

/// What runs, behind a webhook or a person.
#[derive(Clone, Default)]
struct Elsewhere(Arc<Mutex<String>>);

impl System for Elsewhere {
    const KEEPS_HISTORY: bool = false;

    async fn deploy(&self, version: &str) {
        *self.0.lock().unwrap() = version.to_owned();
    }

    async fn running(&self) -> String {
        self.0.lock().unwrap().clone()
    }

    async fn help_along(&self, gate: &Gate, approval: &Approval) {
        let step = &approval.steps()[0];
        if step.state == StepState::ByHand {
            self.deploy(step.command.payload.strip_prefix("ship checkout ").unwrap())
                .await;
            gate.sitrep
                .gate
                .confirm_rollout(
                    gate.sitrep.clock(),
                    &gate.member.person,
                    &approval.id,
                    SERVICE,
                    true,
                )
                .await
                .unwrap();
        } else {
            gate.report(&self.running().await).await;
        }
    }
}

#[tokio::test]
async fn by_hand_conforms() {
    conform(
        &Elsewhere::default(),
        managed(json!({ "by_hand": { "command": "ship {service} {to_version}" } })),
    )
    .await;
}

#[tokio::test]
async fn a_webhook_conforms_is_signed_and_each_answer_is_taken_for_what_it_is() {
    let (system, status) = (Elsewhere::default(), Arc::new(Mutex::new(202)));
    let (running, answer) = (system.clone(), status.clone());
    let receive = async move |headers: HeaderMap, body: String| {
        let [key, seconds, signature] = [
            "idempotency-key",
            "x-sitrep-timestamp",
            "x-sitrep-signature",
        ]
        .map(|name| headers[name].to_str().unwrap());
        let expected = Hmac::<sha2::Sha256>::new_from_slice(b"test-only")
            .unwrap()
            .chain_update(format!("{key}.{seconds}.{body}"));
        expected
            .verify_slice(&hex::decode(signature.strip_prefix("sha256=").unwrap()).unwrap())
            .unwrap();
        running
            .deploy(
                serde_json::from_str::<Value>(&body).unwrap()["to_version"]
                    .as_str()
                    .unwrap(),
            )
            .await;
        let status = *answer.lock().unwrap();
        if status == 0 {
            std::future::pending::<()>().await;
        }
        (
            StatusCode::from_u16(status).unwrap(),
            [("location", "/T0KEN")],
        )
    };
    let url = format!(
        "{}/T0KEN",
        serve_on_loopback(Router::new().route("/T0KEN", post(receive))).await
    );
    let (gate, _) = conform(
        &system,
        managed(json!({ "webhook": { "url": url, "secret": "test-only", "timeout": "5s" } })),
    )
    .await;

    use ApprovalStatus::*;
    for (answer, outcome) in [
        (403, Failed),
        (302, Unknown),
        (303, Unknown),
        (307, Unknown),
        (502, Unknown),
        (0, Unknown),
        (409, Stale),
        (200, Executed),
    ] {
        *status.lock().unwrap() = answer;
        let ended = gate.begin("v2").await;
        assert!(
            ended.status() == outcome && !json!(ended).to_string().contains("T0KEN"),
            "{answer}: {ended:?}"
        );
    }
}

#[tokio::test]
async fn an_upstream_that_redirects_a_call_gets_it_once_and_its_outcome_is_unknown() {
    let calls = Arc::new(Mutex::new(0));
    let counted = calls.clone();
    let answer = async move |Json(message): Json<Value>| {
        let result = match message["method"].as_str().unwrap() {
            "initialize" => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "operations", "version": "1" },
            }),
            "tools/list" => {
                json!({ "tools": [{ "name": "restart", "inputSchema": { "type": "object" } }] })
            }
            "tools/call" => {
                *counted.lock().unwrap() += 1;
                return (StatusCode::TEMPORARY_REDIRECT, [("location", "/")]).into_response();
            }
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result })).into_response()
    };
    let url = serve_on_loopback(Router::new().route("/", post(answer))).await;
    let settings = json!({ "kind": "operations", "url": url, "skip_discover": true });
    let upstream = serde_json::from_value::<UpstreamSettings>(settings)
        .unwrap()
        .build("operations")
        .unwrap();
    let connection = upstream.connect().await.unwrap();
    let outcome = connection.call("restart", serde_json::Map::new()).await;
    assert_matches!(outcome, CallOutcome::Unanswered(_));
    assert_eq!(*calls.lock().unwrap(), 1);
}
