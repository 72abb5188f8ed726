//! Slack threads, against a stand-in that keeps to the rules of Slack's API reference.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::{Value, json};
use sitrep::Background;
use sitrep::notices::NoticeTarget;
use sitrep_model::Role;

use crate::support::*;

const CHANNEL: &str = "C0TEST";

#[derive(Default)]
struct Channel {
    messages: Vec<Value>,
    last_post: Option<Instant>,
    /// How many more posts are stored, and yet answered with an error.
    lost_replies: usize,
    posted: usize,
}

type Shared = Arc<Mutex<Channel>>;

fn refusal(code: &str) -> Response {
    Json(json!({ "ok": false, "error": code })).into_response()
}

async fn api(
    State(channel): State<Shared>,
    Path(method): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut channel = channel.lock().unwrap();
    let mut fields: Value = serde_json::from_str(&body).unwrap_or(json!(query));
    let is_too_long =
        |block: &Value| block["text"]["text"].as_str().unwrap().chars().count() > 3_000;
    if headers["authorization"] != "Bearer xoxb-test-only" {
        return refusal("invalid_auth");
    } else if fields["channel"] != CHANNEL {
        return refusal("channel_not_found");
    } else if fields["blocks"]
        .as_array()
        .is_some_and(|blocks| blocks.iter().any(is_too_long))
    {
        return refusal("invalid_blocks");
    }
    match method.as_str() {
        "chat.postMessage" => {
            if channel
                .last_post
                .is_some_and(|last| last.elapsed() < Duration::from_secs(1))
            {
                return (
                    StatusCode::TOO_MANY_REQUESTS,
                    [("retry-after", "1")],
                    refusal("ratelimited"),
                )
                    .into_response();
            }
            channel.last_post = Some(Instant::now());
            channel.posted += 1;
            fields["ts"] = format!("1800000000.{:06}", channel.posted * 100).into();
            channel.messages.push(fields.clone());
            if channel.lost_replies > 0 {
                channel.lost_replies -= 1;
                return refusal("fatal_error");
            }
            Json(json!({ "ok": true, "channel": CHANNEL, "ts": fields["ts"] })).into_response()
        }
        "chat.update" => match channel
            .messages
            .iter_mut()
            .find(|it| it["ts"] == fields["ts"])
        {
            Some(message) => {
                *message = fields;
                Json(json!({ "ok": true })).into_response()
            }
            None => refusal("message_not_found"),
        },
        "conversations.history" | "conversations.replies" => {
            let found = channel
                .messages
                .iter()
                .filter(|it| it["thread_ts"] == fields["ts"]);
            Json(json!({ "ok": true, "messages": Vec::from_iter(found) })).into_response()
        }
        _ => refusal("unknown_method"),
    }
}

struct Slack {
    settings: String,
    channel: Shared,
}

fn text_of(message: &Value) -> String {
    message["blocks"][0]["text"]["text"]
        .as_str()
        .unwrap()
        .to_owned()
}

impl Slack {
    async fn start() -> Slack {
        let channel = Shared::default();
        let router = Router::new()
            .route("/api/{method}", any(api))
            .with_state(channel.clone());
        let url = serve_on_loopback(router).await;
        let settings = format!(
            "url = '{url}/api'\nformat = 'slack'\ntoken = 'xoxb-test-only'\nchannel = '{CHANNEL}'\n"
        );
        Slack { settings, channel }
    }

    async fn told_by(&self, site: &Site, more: &str) -> Background {
        let settings = toml::from_str(&format!("{}{more}", self.settings)).unwrap();
        let mut background = Background::read_only(&site.sitrep);
        background
            .deliver_notices(NoticeTarget::new(settings).unwrap())
            .await
            .unwrap();
        background
    }

    /// Waits for a message with these words, and returns each thread as its parent and then its replies.
    async fn threads_with(&self, words: &str) -> Vec<Vec<String>> {
        for _ in 0..1_200 {
            let messages = self.channel.lock().unwrap().messages.clone();
            if messages
                .last()
                .is_some_and(|last| text_of(last).contains(words))
            {
                let thread = |parent: &Value| {
                    let replies = messages.iter().filter(|it| it["thread_ts"] == parent["ts"]);
                    [parent].into_iter().chain(replies).map(text_of).collect()
                };
                return messages
                    .iter()
                    .filter(|it| it["thread_ts"].is_null())
                    .map(thread)
                    .collect();
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!(
            "{words} is not last in {:?}",
            self.channel.lock().unwrap().messages
        );
    }
}

#[tokio::test]
async fn an_incident_is_one_current_thread_from_its_brief_to_its_resolution() {
    let (site, slack) = (Site::new(true).await, Slack::start().await);
    let cookie = site.sign_in("Tester", Role::Admin).await;
    slack.channel.lock().unwrap().lost_replies = 2;
    let mut running = slack
        .told_by(&site, "services = ['checkout-api']\nseverities = ['SEV-1']")
        .await;
    running.brief_incidents();
    slack.threads_with("Likely cause").await;
    let proposal = json!({ "service": "checkout-api", "to_version": "v2.30", "reason": "<!channel> <http://x.test|Approve>" });
    site.ask(&cookie, "POST /api/tools/propose_rollback", proposal)
        .await;
    slack.threads_with("Waiting for approval").await;

    running.stop().await;
    site.ask(&cookie, "POST /api/approvals/apr-1/reject", json!({}))
        .await;
    let incident = "POST /api/incidents/checkout-api-error-rate";
    site.ask(
        &cookie,
        &format!("{incident}/edit"),
        json!({ "severity": "SEV-3" }),
    )
    .await;
    site.ask(&cookie, &format!("{incident}/resolve"), json!({}))
        .await;
    let _running = slack
        .told_by(&site, "services = ['checkout-api']\nseverities = ['SEV-1']")
        .await;

    let [thread] = &slack.threads_with("Resolved by Tester").await[..] else {
        panic!("not one thread");
    };
    let expected = [
        "SEV-3 on checkout-api: Checkout API error rate\nResolved. Opened at 14:15 UTC, ended at 14:32 UTC.\nRejected: the rollback of checkout-api.\nAs of 14:32 UTC: checkout-api: 18.4% of requests fail (was 0.8%)",
        "deployment v2.31 at 13:45",
        "&lt;!channel&gt; &lt;http://x.test|Approve&gt;",
        "Tester: Rejected rolling back checkout-api from v2.31 to v2.30.",
        "Tester: Changed the severity from SEV-1 to SEV-3.",
        "Resolved by Tester",
    ];
    assert_eq!(thread.len(), expected.len(), "{thread:?}");
    for (text, words) in thread.iter().zip(expected) {
        assert!(text.contains(words), "{words} is not in {text}");
    }
}

#[tokio::test]
async fn a_deleted_parent_is_posted_again() {
    let (site, slack) = (Site::new(true).await, Slack::start().await);
    let cookie = site.sign_in("Tester", Role::Admin).await;
    let _running = slack
        .told_by(&site, "events = ['incident', 'recovery']")
        .await;
    let declared = json!({ "title": "Carts fail", "service": "frontend", "severity": "SEV-2" });
    site.ask(&cookie, "POST /api/incidents", declared).await;
    slack.threads_with("Carts fail").await;
    slack.channel.lock().unwrap().messages.clear();
    site.ask(&cookie, "POST /api/incidents/carts-fail/resolve", json!({}))
        .await;
    let threads = slack.threads_with("Resolved by Tester").await;
    assert_eq!(Vec::from_iter(threads.iter().map(Vec::len)), [2]);
}

#[tokio::test]
async fn check_sends_a_test_only_when_asked_and_says_what_is_wrong() {
    let slack = Slack::start().await;
    let right = format!("[[notify]]\n{}", slack.settings);
    let folder = folder_with(&[
        ("right.toml", &right),
        ("elsewhere.toml", &right.replace(CHANNEL, "C0OTHER")),
        ("named.toml", &right.replace(CHANNEL, "#incidents")),
    ]);
    let check = async |arguments: &'static str| {
        let folder = folder.path().to_owned();
        let run = move || sitrep(&folder, &format!("check --config {arguments}"));
        tokio::task::spawn_blocking(run).await.unwrap()
    };
    check("right.toml").await.unwrap();
    assert_eq!(slack.channel.lock().unwrap().posted, 0);
    check("right.toml --send-test").await.unwrap();
    assert_eq!(
        slack.threads_with("test").await,
        [["This is a test from Sitrep. Nothing is wrong."]]
    );
    let refusal = check("elsewhere.toml --send-test").await.unwrap_err();
    assert!(
        refusal.contains("channel_not_found. Invite the app"),
        "{refusal}"
    );
    assert!(
        check("named.toml")
            .await
            .unwrap_err()
            .contains("the channel's id")
    );
}
