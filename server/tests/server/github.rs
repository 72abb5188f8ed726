//! GitHub's webhook, and commits from a stand-in that keeps to the rules of its API reference.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use sitrep_model::{MINUTE, SECOND, Time};

use crate::running::{Running, eventually, request};
use crate::support::*;

/// The repository's history, oldest first: each commit's hash, tag, message and file.
const HISTORY: [[&str; 4]; 3] = [
    ["aaaaaaa1", "v1.0", "Begin", "README.md"],
    [
        "bbbbbbb2",
        "",
        "Read the coupon\n\nWith a body.",
        "services/api/coupons.py",
    ],
    ["ccccccc3", "v1.1", "Reword the manual", "docs/manual.md"],
];

fn position(revision: &str) -> Option<usize> {
    HISTORY
        .iter()
        .position(|[sha, tag, ..]| sha.starts_with(revision) || *tag == revision)
}

fn file([.., path]: &[&str; 4]) -> Value {
    json!({ "filename": path, "status": "modified", "patch": "@@ -1 +1 @@\n-old\n+password = \"Kw4xT9pv2Lq\"" })
}

async fn api(Path((name, path)): Path<(String, String)>, headers: HeaderMap) -> Response {
    let reset = (now() + MINUTE).utc().timestamp().to_string();
    if !headers.contains_key("user-agent") || name == "limited" {
        return (
            StatusCode::FORBIDDEN,
            [
                ("x-ratelimit-remaining", "0"),
                ("x-ratelimit-reset", &reset),
            ],
        )
            .into_response();
    }
    let found = match &Vec::from_iter(path.split('/'))[..] {
        _ if headers["authorization"] != "Bearer test-only" => None,
        ["compare", pair] => pair.split_once("...").and_then(|(base, head)| position(base).zip(position(head))).map(|(base, head)| {
            let between = HISTORY.get(base + 1..=head).unwrap_or_default();
            let commit = |[sha, _, message, _]: &[&str; 4]| json!({ "sha": sha, "commit": { "message": message, "author": { "name": "Tester" } }, "parents": [{}] });
            json!({
                "status": if head < base { "behind" } else { "ahead" }, "total_commits": between.len(),
                "commits": Vec::from_iter(between.iter().map(commit)), "files": Vec::from_iter(between.iter().rev().map(file)),
            })
        }),
        ["commits"] => Some(json!([])),
        ["commits", sha] => position(sha).map(|index| json!({ "files": [file(&HISTORY[index])] })),
        ["commits", sha, "pulls"] => position(sha).map(|index| json!([{ "number": 10 + index, "title": "A change", "merged_at": "2026-01-01T00:00:00Z" }])),
        _ => None,
    };
    found.map_or(StatusCode::NOT_FOUND.into_response(), |body| {
        Json(body).into_response()
    })
}

struct Site {
    server: Running,
    folder: tempfile::TempDir,
    _runtime: tokio::runtime::Runtime,
}

fn start() -> Site {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let url = runtime.block_on(serve_on_loopback(
        Router::new().route("/api/v3/repos/shop/{name}/{*path}", get(api)),
    ));
    let (server, folder) = Running::configured(&format!(
        "[github]\nurl = '{url}'\ntoken = 'test-only'\nsecret = 'shared'\n\
         [services.api]\nrepository = '{url}/shop/api.git'\nby_hand = {{ command = 'undo' }}\n\
         [services.busy]\nrepository = '{url}/shop/limited'\nowner = 'Search'"
    ));
    Site {
        server,
        folder,
        _runtime: runtime,
    }
}

/// Requests from `from` to `to`. Each fails with one of the exceptions in turn, or succeeds where that is empty.
fn requests(version: &str, from: Time, to: Time, raising: &[&str]) -> Value {
    let text = |key: &str, value: &str| json!({ "key": key, "value": { "stringValue": value } });
    let span = |second: i64| {
        let start = from + second * SECOND;
        let mut span = json!({
            "traceId": format!("{:032x}", start.nanos()), "spanId": "1".repeat(16), "name": "POST /orders", "kind": 2,
            "startTimeUnixNano": start.nanos().to_string(), "endTimeUnixNano": (start.nanos() + 9_000_000).to_string(),
        });
        if let Some((class, file)) = raising[second as usize % raising.len()].split_once(' ') {
            let trace = format!(
                "Traceback (most recent call last):\n  File \"/app/{file}\", line {second}, in run\n{class}: no"
            );
            span["status"] = json!({ "code": 2 });
            span["events"] = json!([{ "name": "exception", "attributes": [text("exception.stacktrace", &trace)] }]);
        }
        span
    };
    let resource =
        json!({ "attributes": [text("service.name", "api"), text("service.version", version)] });
    json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [{ "spans": Vec::from_iter((0..(to - from) / SECOND).map(span)) }] }] })
}

impl Site {
    /// Sends a deployment's status as a form, which is GitHub's default.
    fn report(
        &self,
        secret: &str,
        repository: &str,
        state: &str,
        [sha, git_ref]: [&str; 2],
        time: Time,
    ) -> Reply {
        let message = json!({
            "action": "created", "deployment_status": { "state": state, "created_at": time, "environment": "production" },
            "deployment": { "sha": sha, "ref": git_ref, "task": "deploy", "payload": {}, "environment": "production", "creator": { "login": "tester" } },
            "repository": { "name": repository, "full_name": format!("Shop/{repository}") },
        });
        let body = serde_urlencoded::to_string([("payload", message.to_string())]).unwrap();
        let signed = format!("sha256={}", signature(secret, &body));
        let headers = [
            ("x-github-event", "deployment_status"),
            ("x-hub-signature-256", &signed),
        ];
        request(
            "POST",
            &format!("{}/api/changes/github", self.server.url),
            &headers,
            body.as_bytes(),
        )
        .unwrap()
    }

    fn versions(&self, service: &str) -> Value {
        let found = self
            .server
            .tool("get_deployments", json!({ "service": service }));
        found["deployments"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["version"].clone())
            .collect()
    }

    fn looked_up(&self, id: &str) -> Value {
        let read = || {
            self.server
                .tool("get_deployments", json!({ "deployment_id": id }))
        };
        eventually("its repository has been asked", || {
            read()["commits_total"].is_number() || read()["hint"].to_string().contains("GitHub")
        });
        read()
    }
}

#[test]
fn the_file_that_a_new_exception_names_leads_the_deployment_the_brief_and_the_plan() {
    let site = start();
    let deployed = now() - 8 * MINUTE;
    let mut usual = vec![""; 40];
    usual[0] = "TimeoutError api/coupons.py";
    site.server
        .send_traces(requests("1.0", deployed - 40 * MINUTE, deployed, &usual));
    let failures = [
        "TimeoutError api/coupons.py",
        "TimeoutError api/coupons.py",
        "KeyError api/coupons.py",
        "",
    ];
    site.server
        .send_traces(requests("1.1", deployed, now(), &failures));
    // This trace began in a caller before the deployment.
    let mut early = requests(
        "1.1",
        deployed + SECOND / 2,
        deployed + 2 * SECOND,
        &["KeyError api/coupons.py"],
    );
    let mut caller = early["resourceSpans"][0].clone();
    caller["resource"]["attributes"][0]["value"]["stringValue"] = "web".into();
    let root = &mut caller["scopeSpans"][0]["spans"][0];
    root["spanId"] = "2".repeat(16).into();
    root["startTimeUnixNano"] = (deployed - SECOND).nanos().to_string().into();
    early["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["parentSpanId"] = "2".repeat(16).into();
    early["resourceSpans"].as_array_mut().unwrap().push(caller);
    site.server.send_traces(early);

    let read = site.looked_up("dep-2");
    let claim = "The stack trace of a new KeyError names services/api/coupons.py, which commit bbbbbbb \"Read the coupon\" (#11) changed.";
    assert_eq!(
        (&read["named_files"], &read["commits_total"]),
        (&json!(claim), &json!(2)),
        "{read}"
    );
    assert_eq!(
        read["commits"][1],
        "commit ccccccc \"Reword the manual\" (#12), by Tester"
    );
    let diff = read["diff"].as_str().unwrap();
    assert!(
        diff.starts_with("diff --git a/services/api/coupons.py")
            && diff.contains("manual.md")
            && !diff.contains("Kw4x"),
        "{diff}"
    );

    site.server.ask(
        "POST /api/incidents",
        json!({ "title": "Orders fail", "service": "api", "severity": "SEV-1" }),
    );
    assert_eq!(
        site.server.tool("get_incident", json!({}))["brief"]["suspects"][0]["evidence"][0]["text"],
        claim
    );
    site.server.tool(
        "propose_rollback",
        json!({ "service": "api", "to_version": "1.0", "reason": "It fails" }),
    );
    let plan = site.server.ask("GET /approvals/apr-1", Value::Null).text;
    assert!(
        plan.contains("a new KeyError names services/api/coupons.py")
            && plan.contains("/shop/api/pull/11")
    );
}

#[test]
fn a_reported_deployment_goes_by_the_telemetrys_version_and_a_repeat_adds_nothing() {
    let site = start();
    let time = now();
    assert_eq!(
        site.report("guessed", "api", "success", ["aaaaaaa1", "main"], time)
            .status,
        401
    );
    site.server.send_traces(requests(
        "build-7",
        time - 50 * MINUTE,
        time - 49 * MINUTE,
        &[""],
    ));
    site.server.send_traces(requests(
        "build-8",
        time - 30 * MINUTE,
        time - 29 * MINUTE,
        &[""],
    ));
    let outcome = |state: &str, sha: &str, time: Time| {
        site.report("shared", "api", state, [sha, "main"], time)
            .json()["outcome"]
            .to_string()
    };
    assert!(outcome("success", "ccccccc3", time - 29 * MINUTE).contains("Recorded as dep-2"));
    assert!(outcome("failure", "bbbbbbb2", time).contains("Ignored"));
    assert!(outcome("success", "aaaaaaa1", time).contains("Kept for the next version"));
    site.server
        .send_traces(requests("build-9", time - 5 * SECOND, time, &[""]));
    let read = || {
        site.server
            .tool("get_deployments", json!({ "deployment_id": "dep-3" }))
    };
    eventually("the commits are read", || read()["commits_total"] == 2);
    assert!(
        site.server
            .ask("GET /services/api?tab=deployments", Value::Null)
            .text
            .contains("It goes back, and takes out 2 commits")
    );
    assert!(outcome("success", "aaaaaaa1", time).contains("Recorded as dep-3"));
    assert_eq!(
        site.versions("api"),
        json!(["build-9", "build-8", "build-7"])
    );

    for (commit, age) in [
        (["aaaaaaa1", "v1.0"], 20),
        (["bbbbbbb2", "main"], 0),
        (["bbbbbbb2", "main"], 0),
    ] {
        assert_eq!(
            site.report("shared", "limited", "success", commit, time - age * MINUTE)
                .status,
            200
        );
    }
    assert_eq!(site.versions("busy"), json!(["bbbbbbb", "v1.0"]));
    assert!(
        site.looked_up("dep-5")["hint"]
            .to_string()
            .contains("its rate limit was reached. Sitrep will try again")
    );
    assert_eq!(
        site.server
            .tool("get_service", json!({ "service": "busy" }))["owner"],
        "Search"
    );
    let refusal = sitrep(site.folder.path(), "check --config sitrep.toml").unwrap_err();
    assert!(
        refusal.contains("services.busy: cannot read shop/limited"),
        "{refusal}"
    );
}

#[test]
fn a_commit_is_not_taken_for_a_version_that_names_another() {
    let site = start();
    let time = now();
    for (version, age) in [("main-aaaaaaa", 30), ("main-bbbbbbb", 5)] {
        let from = time - age * MINUTE;
        site.server
            .send_traces(requests(version, from, from + MINUTE, &[""]));
    }
    let outcome = |sha| {
        site.report("shared", "api", "success", [sha, "main"], time)
            .json()["outcome"]
            .to_string()
    };
    assert!(outcome("ccccccc3").contains("Kept for the next version"));
    assert!(outcome("bbbbbbb2").contains("Recorded as dep-2"));
}
