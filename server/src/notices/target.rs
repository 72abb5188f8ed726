//! One place that is told, and how a notice gets there.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use reqwest::{Client, Url};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sitrep_core::Sitrep;
use sitrep_core::notify::{Notice, NoticeKind, Route, Thread};
use sitrep_http::Secret;
use sitrep_model::{Result, Time};

use super::bodies;
use super::http::{DeliveryError, send};
use super::pagerduty::{self, PagerDuty};
use super::settings::{Format, NotifySettings};
use super::slack::{self, Slack};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) enum Transport {
    /// The function writes a notice's body.
    Webhook(fn(&Notice) -> Value, Client),
    SlackApp(Arc<Slack>),
    PagerDuty(Arc<PagerDuty>),
}

impl Transport {
    fn new(settings: &NotifySettings, url: &Url) -> anyhow::Result<Transport> {
        let client = sitrep_http::client_builder().timeout(TIMEOUT).build()?;
        let token = settings.token.as_ref().map(Secret::reveal).transpose();
        let token = token.map_err(|cause| anyhow!("notify.token: {cause}"))?;
        let body: fn(&Notice) -> Value = match (
            settings.format,
            token,
            settings.channel.clone(),
            settings.from.clone(),
        ) {
            (Format::Json, None, None, None) => |notice| json!(notice),
            (Format::Slack, None, None, None) => {
                |notice| bodies::slack(&notice.text, &notice.link, "sitrep")
            }
            (Format::Teams, None, None, None) => |notice| bodies::teams(&notice.text, &notice.link),
            (Format::Slack, Some(token), Some(channel), None) => {
                let slack = Slack::new(client, url.clone(), token, channel)
                    .map_err(|cause| anyhow!("notify.{cause}"))?;
                return Ok(Transport::SlackApp(Arc::new(slack)));
            }
            (Format::PagerDuty, Some(token), None, Some(from)) => {
                return Ok(Transport::PagerDuty(Arc::new(PagerDuty::new(
                    client,
                    url.clone(),
                    token,
                    from,
                ))));
            }
            _ => bail!(
                "notify: a token needs format = \"slack\" and a channel, or format = \"pagerduty\" and from"
            ),
        };
        Ok(Transport::Webhook(body, client))
    }
}

#[derive(Clone)]
pub struct NoticeTarget {
    url: Url,
    /// What it is, such as "Slack channel C0123456789".
    kind: String,
    pub(super) transport: Transport,
    pub(super) route: Route,
    /// Whether people read its notices as they come, so that a storm of them has to be summed up.
    pub(super) is_chat: bool,
    /// Names the target in the store, without its address.
    pub(super) key: String,
}

/// A target with other settings starts anew, at the end of the log.
fn key_of(url: &Url, channel: Option<&String>, route: &Route) -> String {
    let mut identity = format!("{url} {}", json!(route.events));
    let narrowing = [
        json!(channel),
        json!(route.services),
        json!(route.environments),
        json!(route.severities),
    ];
    if narrowing.iter().any(|part| !part.is_null()) {
        identity += &json!(narrowing).to_string();
    }
    hex::encode(Sha256::digest(identity))
}

impl NoticeTarget {
    pub fn new(settings: NotifySettings) -> anyhow::Result<NoticeTarget> {
        let address = match (&settings.url, &settings.token) {
            (Some(url), _) => url.clone(),
            (None, _) if settings.format == Format::PagerDuty => {
                Secret::Text(pagerduty::API.to_owned())
            }
            (None, Some(_)) => Secret::Text(slack::API.to_owned()),
            (None, None) => bail!("notify needs a url, or a Slack token and channel"),
        };
        let url = address.reveal().and_then(|url| sitrep_http::address(&url));
        let url = url.map_err(|cause| anyhow!("notify.url: {cause}"))?;
        let transport = Transport::new(&settings, &url)?;
        let route = settings.route();
        let kind = match (settings.format, &settings.channel) {
            (Format::Slack, Some(channel)) => format!("Slack channel {channel}"),
            (Format::Slack, None) => "Slack webhook".to_owned(),
            (Format::Teams, _) => "Teams".to_owned(),
            (Format::PagerDuty, _) => "PagerDuty".to_owned(),
            (Format::Json, _) => "webhook".to_owned(),
        };
        Ok(NoticeTarget {
            kind,
            key: key_of(&url, settings.channel.as_ref(), &route),
            url,
            transport,
            is_chat: matches!(settings.format, Format::Slack | Format::Teams),
            route,
        })
    }

    /// Returns the only part of the address that may be shown.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn wants_briefs(&self) -> bool {
        matches!(self.transport, Transport::PagerDuty(_))
            || self.route.wants_kind(NoticeKind::Brief)
    }

    async fn post_alone(&self, notice: &Notice) -> Result<(), DeliveryError> {
        match &self.transport {
            Transport::SlackApp(slack) => slack.post_alone(notice).await,
            Transport::PagerDuty(pagerduty) => pagerduty.check().await,
            Transport::Webhook(body, client) => {
                let request = client.post(self.url.clone()).json(&body(notice));
                send(&self.url, request).await.map(drop)
            }
        }
    }

    pub(super) async fn post(&self, sitrep: &Sitrep, notice: &Notice) -> Result<(), DeliveryError> {
        let notifications = &sitrep.notifications;
        match &self.transport {
            Transport::SlackApp(slack) => {
                slack
                    .post_in_thread(notifications, &self.key, &self.route, notice)
                    .await
            }
            Transport::PagerDuty(pagerduty) => {
                pagerduty.bring_up_to_date(sitrep, &self.key, notice).await
            }
            Transport::Webhook(..) => {
                self.post_alone(notice).await?;
                if let Some(id) = &notice.incident_id {
                    notifications
                        .save_thread(&self.key, id, &Thread::default(), Some(notice.time))
                        .await?;
                }
                Ok(())
            }
        }
    }

    /// Returns the number of the last event that was handled. For a new target, it stores the end of the log as that.
    pub(crate) async fn cursor(&self, sitrep: &Sitrep) -> Result<i64> {
        sitrep.notifications.cursor(&self.key).await
    }

    pub(crate) async fn save_cursor(&self, sitrep: &Sitrep, seq: i64) -> Result<()> {
        sitrep.notifications.advance_cursor(&self.key, seq).await
    }
}

/// Sends each target a test whatever its route, and does not try again. Returns a sentence on each.
pub async fn send_tests(
    targets: &[NoticeTarget],
    now: Time,
    origin: &str,
) -> Vec<Result<String, String>> {
    let notice = Notice::test(now, origin);
    let mut outcomes = Vec::new();
    for (target, number) in targets.iter().zip(1..) {
        let name = format!("Target {number} ({}, at {})", target.kind, target.host());
        outcomes.push(match target.post_alone(&notice).await {
            Ok(()) => Ok(format!("{name} took the test.")),
            Err(error) => Err(format!("{name} did not take the test: {}.", error.cause())),
        });
    }
    outcomes
}
