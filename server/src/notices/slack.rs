//! Slack's Web API, with a bot token: one thread for each incident, whose parent message stays current.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::{Client, RequestBuilder, Url};
use serde_json::Value;
use sha2::{Digest, Sha256};
use sitrep_core::notify::{Audience, Notice, NoticeKind, Notifications, Route, Thread};
use sitrep_model::format::clip;
use sitrep_model::{IncidentId, MINUTE};
use tokio::time::{Instant, sleep_until};

use super::bodies;
use super::http::{DeliveryError, send};

pub const API: &str = "https://slack.com/api";
/// The errors of Slack's own, which come with the status 200.
const TRANSIENT_ERRORS: [&str; 5] = [
    "ratelimited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
];
const EDIT_INTERVAL: Duration = Duration::from_millis(1_500);
const DELETED: &str = "message_not_found";

pub struct Slack {
    client: Client,
    api: Url,
    token: String,
    channel: String,
    /// Whether a message may have been posted without Sitrep hearing of it, as before a restart or after a timeout.
    is_in_doubt: AtomicBool,
    last_edit: Mutex<Instant>,
}

/// Slack takes no idempotency key, so each message carries a mark by which it can be found.
fn marker(link: &str, id: i64) -> String {
    format!(
        "sitrep-{}",
        &hex::encode(Sha256::digest(format!("{link} {id}")))[..32]
    )
}

fn with_advice(code: &str) -> String {
    let advice = match code {
        "not_in_channel" | "channel_not_found" => {
            ". Invite the app to the channel, and check the channel's id"
        }
        "invalid_auth" | "token_revoked" | "account_inactive" => ". Check the bot token",
        "missing_scope" => ". Give the app the scopes of the manifest, and install it again",
        _ => "",
    };
    format!("Slack answered {}{advice}", clip(code, 60))
}

impl Slack {
    pub fn new(client: Client, api: Url, token: String, channel: String) -> Result<Slack, String> {
        let is_id = channel.len() > 1
            && channel
                .bytes()
                .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
        if !is_id {
            return Err(
                "channel must be the channel's id, such as C0123456789, which its details show"
                    .to_owned(),
            );
        }
        Ok(Slack {
            client,
            api,
            token,
            channel,
            is_in_doubt: AtomicBool::new(true),
            last_edit: Mutex::new(Instant::now()),
        })
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, DeliveryError> {
        let response = send(&self.api, request.bearer_auth(&self.token)).await?;
        let text = sitrep_http::text_of(response).await?;
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        match (reply["ok"].as_bool(), reply["error"].as_str()) {
            (Some(true), _) => Ok(reply),
            (_, Some(code)) if !TRANSIENT_ERRORS.contains(&code) => {
                Err(DeliveryError::Permanent(with_advice(code)))
            }
            (_, code) => Err(DeliveryError::transient(with_advice(
                code.unwrap_or("something else than its API's JSON"),
            ))),
        }
    }

    async fn write(&self, method: &str, mut message: Value) -> Result<Value, DeliveryError> {
        message["channel"] = self.channel.as_str().into();
        self.call(
            self.client
                .post(sitrep_http::joined(&self.api, &[method]))
                .json(&message),
        )
        .await
    }

    /// Looks for a marked message among those since the notice's time, in the channel or in a thread.
    async fn find(
        &self,
        notice: &Notice,
        marker: &str,
        parent: Option<&str>,
    ) -> Result<Option<String>, DeliveryError> {
        let method = match parent {
            Some(_) => "conversations.replies",
            None => "conversations.history",
        };
        // A little earlier, as Slack's clock and Sitrep's can differ.
        let oldest = (notice.time - 5 * MINUTE).utc().timestamp();
        let mut url = sitrep_http::joined(&self.api, &[method]);
        url.query_pairs_mut()
            .append_pair("channel", &self.channel)
            .append_pair("oldest", &oldest.to_string())
            .append_pair("limit", "200")
            .extend_pairs(parent.map(|ts| ("ts", ts)));
        let reply = match self.call(self.client.get(url)).await {
            // An app that may not read the channel cannot tell. A repeat is better than a lost notice.
            Err(DeliveryError::Permanent(_)) => return Ok(None),
            reply => reply?,
        };
        let mut messages = reply["messages"].as_array().into_iter().flatten();
        let found = messages.find(|message| message["blocks"][0]["block_id"] == marker);
        Ok(found.and_then(|message| Some(message["ts"].as_str()?.to_owned())))
    }

    /// Posts a message unless an earlier try did, and returns its `ts`.
    async fn post(
        &self,
        notice: &Notice,
        mut message: Value,
        parent: Option<&str>,
    ) -> Result<String, DeliveryError> {
        let marker = message["blocks"][0]["block_id"]
            .as_str()
            .unwrap_or_default();
        if self.is_in_doubt.swap(true, Ordering::Relaxed)
            && notice.event != NoticeKind::Test
            && let Some(ts) = self.find(notice, marker, parent).await?
        {
            return Ok(ts);
        }
        if let Some(parent) = parent {
            message["thread_ts"] = parent.into();
        }
        let posted = self.write("chat.postMessage", message).await;
        // A rate limit asks for a delay, and means that nothing was posted.
        let is_unknown = matches!(posted, Err(DeliveryError::Transient { delay: None, .. }));
        self.is_in_doubt.store(is_unknown, Ordering::Relaxed);
        Ok(posted?["ts"].as_str().unwrap_or_default().to_owned())
    }

    pub async fn post_alone(&self, notice: &Notice) -> Result<(), DeliveryError> {
        let message = bodies::slack(&notice.text, &notice.link, &marker(&notice.link, notice.id));
        self.post(notice, message, None).await.map(drop)
    }

    /// Posts the incident's parent message or brings it up to date, and returns its `ts`.
    async fn parent(
        &self,
        notifications: &Notifications,
        key: &str,
        route: &Route,
        incident_id: &IncidentId,
        notice: &Notice,
    ) -> Result<String, DeliveryError> {
        let (text, link) = notifications
            .overview(incident_id, route.wants_kind(NoticeKind::Brief))
            .await?;
        let message = bodies::slack(&text, &link, &marker(&link, 0));
        let mut thread = notifications.thread(key, incident_id).await?;
        if let Some(known) = &thread {
            if known.text == text {
                return Ok(known.message.clone());
            }
            *self
                .last_edit
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = Instant::now();
            let mut update = message.clone();
            update["ts"] = known.message.as_str().into();
            match self.write("chat.update", update).await {
                Err(DeliveryError::Permanent(cause)) if cause.contains(DELETED) => thread = None,
                // A workspace can forbid late edits. The replies still belong under that message.
                Ok(_) | Err(DeliveryError::Permanent(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let ts = match thread {
            Some(known) => known.message,
            None => self.post(notice, message, None).await?,
        };
        let thread = Thread {
            message: ts.clone(),
            text,
        };
        notifications
            .save_thread(key, incident_id, &thread, Some(notice.time))
            .await?;
        Ok(ts)
    }

    /// Brings the incident's parent message up to date, and adds the notice to its thread if the route wants it. `key` names
    /// this target in the store.
    pub async fn post_in_thread(
        &self,
        notifications: &Notifications,
        key: &str,
        route: &Route,
        notice: &Notice,
    ) -> Result<(), DeliveryError> {
        let Some(incident_id) = &notice.incident_id else {
            return self.post_alone(notice).await;
        };
        if matches!(notice.audience, Audience::Newcomers | Audience::Threads) {
            // In a storm each alert would edit the parent, and Slack allows about fifty edits a minute.
            let next_edit = *self
                .last_edit
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                + EDIT_INTERVAL;
            sleep_until(next_edit).await;
        }
        let parent = self
            .parent(notifications, key, route, incident_id, notice)
            .await?;
        if route.wants_kind(notice.event) && notice.event != NoticeKind::Incident {
            let mut message =
                bodies::slack(&notice.text, &notice.link, &marker(&notice.link, notice.id));
            message["reply_broadcast"] = notice.is_urgent.into();
            self.post(notice, message, Some(&parent)).await?;
        }
        Ok(())
    }
}
