//! Decodes the webhook messages of Alertmanager and Grafana, which share one shape.

use serde::Deserialize;
use sitrep_model::format::clip;
use sitrep_model::{Alert, AlertSource, ErrorCode, Problem, Result, Time};

use super::settings::AlertSettings;
use super::text_map::TextMap;
use crate::environments::{ENVIRONMENT_LABELS, MAX_ENVIRONMENT_NAME};
use crate::fingerprint::fingerprint;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
pub const MAX_ALERTS: usize = 5_000;
const MAX_LABELS: usize = 50;
pub(super) const MAX_NAME: usize = 200;
pub(super) const MAX_LINE: usize = 300;
const MAX_DESCRIPTION: usize = 2_000;
const MAX_LINK: usize = 4_000;
const RUNBOOK_KEYS: [&str; 4] = ["runbook_url", "runbook", "playbook_url", "playbook"];
const OWNER_KEYS: [&str; 2] = ["team", "owner"];

#[derive(Deserialize)]
struct Message {
    status: Option<String>,
    alerts: Vec<WebhookAlert>,
}

/// Payloads can be templated, so any field may be missing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WebhookAlert {
    status: Option<String>,
    labels: Option<TextMap>,
    annotations: Option<TextMap>,
    starts_at: Option<String>,
    ends_at: Option<String>,
    #[serde(rename = "generatorURL")]
    generator_url: Option<String>,
    fingerprint: Option<String>,
    value_string: Option<String>,
}

#[derive(Debug, Default)]
pub struct Notification {
    pub alerts: Vec<Alert>,
    pub ignored: usize,
    /// Why each alert that could not be read was left out. The other alerts are kept.
    pub unreadable: Vec<String>,
}

pub fn decode(
    source: AlertSource,
    body: &[u8],
    settings: &AlertSettings,
    now: Time,
) -> Result<Notification> {
    let message: Message = serde_path_to_error::deserialize(
        &mut serde_json::Deserializer::from_slice(body),
    )
    .map_err(|cause| {
        let message = format!(
            "The body is not a webhook message of {}: {cause}",
            source.label()
        );
        Problem::invalid(
            message,
            "Send JSON with a list `alerts`, as the default payload has.",
        )
    })?;
    if message.alerts.len() > MAX_ALERTS {
        let text = format!(
            "The message has {} alerts, and the limit is {MAX_ALERTS}",
            message.alerts.len()
        );
        return Err(Problem::new(
            ErrorCode::TooLarge,
            text,
            "Group by more labels, or set max_alerts in the receiver.",
        ));
    }
    let mut notification = Notification::default();
    for (position, mut reported) in message.alerts.into_iter().enumerate() {
        // A firing message can hold resolved alerts, so its own status is only a last resort.
        reported.status = reported
            .status
            .or_else(|| message.status.as_deref().map(|status| clip(status, 20)));
        match read(source, reported, settings, now) {
            Ok(Some(alert)) => notification.alerts.push(alert),
            Ok(None) => notification.ignored += 1,
            Err(cause) => notification
                .unreadable
                .push(format!("alerts[{position}]: {cause}")),
        }
    }
    Ok(notification)
}

fn read(
    source: AlertSource,
    reported: WebhookAlert,
    settings: &AlertSettings,
    now: Time,
) -> Result<Option<Alert>, String> {
    let labels = reported.labels.unwrap_or_default();
    let annotations = reported.annotations.unwrap_or_default();
    if labels.0.is_empty() {
        return Err("it has no labels".to_owned());
    }
    if settings.ignores(&labels) {
        return Ok(None);
    }
    let started_at = time(reported.starts_at)?.unwrap_or(Time::MIN);
    let resolved_at = match reported.status.as_deref() {
        Some("firing") => None,
        Some("resolved") => Some(
            time(reported.ends_at)?
                .unwrap_or(now)
                .min(now)
                .max(started_at),
        ),
        other => {
            return Err(format!(
                "its status is {:?}, not firing or resolved",
                clip(other.unwrap_or(""), 20)
            ));
        }
    };
    let value = reported
        .value_string
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty());
    let runbook = annotations
        .first_of(&RUNBOOK_KEYS)
        .or(labels.first_of(&RUNBOOK_KEYS));
    let owner = labels
        .first_of(&OWNER_KEYS)
        .or(annotations.first_of(&OWNER_KEYS));
    Ok(Some(Alert {
        source,
        // Taken before anything is cut, so that alerts which differ late in a label stay apart.
        identity: fingerprint(&(&labels.0, &reported.fingerprint)),
        name: clip(labels.first_of(&["alertname"]).unwrap_or("Alert"), MAX_NAME),
        service: settings.service(&labels),
        environment: labels
            .first_of(&ENVIRONMENT_LABELS)
            .map(|name| clip(name, MAX_ENVIRONMENT_NAME)),
        severity: settings.severity(&labels),
        summary: annotations
            .first_of(&["summary", "title"])
            .map(|text| clip(text, MAX_LINE)),
        description: annotations
            .first_of(&["description", "message"])
            .map(|text| clip(text, MAX_DESCRIPTION)),
        value: value.map(|text| clip(text, MAX_LINE)),
        labels: labels
            .0
            .iter()
            .take(MAX_LABELS)
            .map(|(key, text)| (clip(key, MAX_NAME), clip(text, MAX_LINE)))
            .collect(),
        link: reported.generator_url.filter(|url| is_web_link(url)),
        runbook: runbook.filter(|url| is_web_link(url)).map(str::to_owned),
        owner: owner.map(|name| clip(name, MAX_NAME)),
        acknowledged_by: None,
        started_at,
        resolved_at,
    }))
}

/// Parses a time. Go writes an unset time as the year 1, which counts as absent.
fn time(text: Option<String>) -> Result<Option<Time>, String> {
    let given = text
        .filter(|text| !text.is_empty())
        .map(|text| clip(&text, 60).parse::<Time>())
        .transpose()?;
    Ok(given.filter(|time| *time > Time::MIN))
}

pub(crate) fn is_web_link(url: &str) -> bool {
    (url.starts_with("https://") || url.starts_with("http://")) && url.len() <= MAX_LINK
}
