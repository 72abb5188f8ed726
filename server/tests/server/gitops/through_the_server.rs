//! A rollback under Argo CD through the real binary, which is killed between pausing sync and rolling back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri, header};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::argo_cd::ArgoCd;
use super::fixture::*;
use crate::conformance::SERVICE;
use crate::kubernetes::{SECRET, configured_binary};
use crate::running::{Running, eventually};
use crate::support::*;

/// The one answer that the proxy keeps back.
#[derive(Clone, Copy, PartialEq)]
enum Hold {
    Nothing,
    /// Sitrep has stored its intent, and does not learn that the pause arrived.
    ThePause,
    /// Sitrep has stored the pause.
    TheReadAfterThePause,
}

#[derive(Default)]
struct Seen {
    patches: Mutex<Vec<String>>,
    has_held: AtomicBool,
}

/// Starts a proxy in front of the API server, and returns its URL.
async fn start_proxy(fixture: &Fixture, hold: Hold, seen: Arc<Seen>) -> String {
    let (api_server, client) = fixture.shop.api_client();
    let token = fixture.token.clone();
    let forward = async move |method: Method, uri: Uri, mut headers: HeaderMap, body: Bytes| {
        let is_patch = method == Method::PATCH;
        let is_after_pause = seen.patches.lock().unwrap().len() == 1;
        if is_patch {
            let patch = String::from_utf8(body.to_vec()).unwrap();
            seen.patches.lock().unwrap().push(patch);
        }
        headers.remove(header::HOST);
        let request = client.request(method, format!("{api_server}{uri}"));
        let request = request.headers(headers).bearer_auth(&token).body(body);
        let response = request.send().await.unwrap();
        let is_held = match hold {
            Hold::Nothing => false,
            Hold::ThePause => is_patch,
            Hold::TheReadAfterThePause => is_after_pause,
        };
        if is_held && !seen.has_held.load(Ordering::SeqCst) {
            seen.has_held.store(true, Ordering::SeqCst);
            std::future::pending::<()>().await;
        }
        (response.status(), response.bytes().await.unwrap())
    };
    serve_on_loopback(Router::new().fallback(forward)).await
}

fn folder_with_settings(fixture: &Fixture, proxy: &str) -> TempDir {
    let kubeconfig = json!({
        "current-context": "test", "contexts": [{ "name": "test", "context": { "cluster": "test" } }],
        "clusters": [{ "name": "test", "cluster": { "server": proxy } }],
    });
    let settings = format!(
        "[services.checkout]\nargo_cd = {{ namespace = '{}', application = 'shop', kubeconfig = 'kubeconfig' }}",
        fixture.system.namespace
    );
    folder_with(&[
        ("sitrep.toml", &settings),
        ("kubeconfig", &kubeconfig.to_string()),
    ])
}

fn pause_roll_back_and_resume(name: &str, hold: Hold) {
    let fixture = Fixture::new(name, &["sitrep-argo-cd"]);
    let policy = json!({ "automated": { "selfHeal": true } });
    let argo = ArgoCd::create(&fixture.system, policy.clone());
    argo.release("v1");
    argo.release("v2");
    let runtime = Runtime::new().unwrap();
    let seen = Arc::new(Seen::default());
    let proxy = runtime.block_on(start_proxy(&fixture, hold, seen.clone()));
    let folder = folder_with_settings(&fixture, &proxy);
    let checked = outcome_of(configured_binary(folder.path()).arg("check")).unwrap();
    assert_says(
        &checked,
        "It runs v2 (Argo CD history id 1), with 1 earlier version",
    );

    let start = || Running::start_with(configured_binary(folder.path()), folder.path());
    let mut server = start();
    server.ask(
        "POST /api/incidents",
        json!({ "title": "Errors", "service": SERVICE, "severity": "SEV-2" }),
    );
    let proposed = server.tool(
        "propose_rollback",
        json!({ "service": SERVICE, "to_version": "v1", "reason": "Why" }),
    );
    let id = proposed["approval_id"]
        .as_str()
        .unwrap_or_else(|| panic!("{proposed}"));
    assert_eq!(argo.get()["spec"]["syncPolicy"], policy);
    let printed = sitrep(folder.path(), &format!("approve {id}")).unwrap();
    assert_says(&printed, "sitrep/paused-sync");
    assert!(!printed.contains(SECRET), "{printed}");

    if hold != Hold::Nothing {
        eventually("the proxy holds an answer", || {
            seen.has_held.load(Ordering::SeqCst)
        });
        server.signal("KILL");
        let application = argo.get();
        assert!(application["spec"]["syncPolicy"].is_null() && application["operation"].is_null());
        server = start();
    }
    eventually("Argo CD is asked to sync", || argo.reconcile());
    let rollback = || server.tool("get_incident", json!({}))["approval"].take();
    eventually("the rollback has ended", || {
        rollback()["status"] != "executing"
    });
    let resource = format!("the Argo CD Application {name}-system/shop");
    let ended = rollback();
    assert_eq!(ended["status"], "executed", "{ended}");
    assert_eq!(ended["paused_sync"], json!([resource]));
    assert_eq!(argo.synced(), "v1");
    let audit = server.ask("GET /api/audit?format=csv", Value::Null).text;
    assert_eq!(
        audit
            .matches(&format!("Paused the sync of {resource}"))
            .count(),
        1,
        "{audit}"
    );

    let filed = server
        .ask(&format!("POST /api/approvals/{id}/resume-sync"), json!({}))
        .json();
    let resume = filed["approval_id"]
        .as_str()
        .unwrap_or_else(|| panic!("{filed}"));
    assert!(argo.get()["spec"]["syncPolicy"].is_null());
    let printed = sitrep(folder.path(), &format!("approve {resume}")).unwrap();
    assert_says(&printed, "still has 7632000");
    eventually("the record shows no pause", || {
        rollback()["paused_sync"].is_null()
    });
    assert_eq!(argo.get()["spec"]["syncPolicy"], policy);

    let patches = seen.patches.lock().unwrap();
    let is_rollback: Vec<bool> = patches.iter().map(|it| it.contains("/operation")).collect();
    assert_eq!(is_rollback, [false, true, false], "{patches:?}");
}

#[test]
fn sync_is_paused_for_the_rollback_and_resumed_through_the_gate() {
    pause_roll_back_and_resume("served", Hold::Nothing);
}

#[test]
fn a_crash_before_the_pause_is_answered_repeats_nothing() {
    pause_roll_back_and_resume("crash-in-pause", Hold::ThePause);
}

#[test]
fn a_crash_between_the_pause_and_the_rollback_repeats_nothing() {
    pause_roll_back_and_resume("crash-after-pause", Hold::TheReadAfterThePause);
}
