//! Decodes the webhook messages of Alertmanager and Grafana, which share one shape.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use sitrep_http::Secret;
use sitrep_model::format::clip;
use sitrep_model::{Alert, AlertSource, ErrorCode, Problem, Result, Severity, Time};

use super::labels::Labels;
use crate::environments::{ENVIRONMENT_LABELS, MAX_ENVIRONMENT_NAME};
use crate::fingerprint::fingerprint;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
pub const MAX_ALERTS: usize = 5_000;
const MAX_LABELS: usize = 50;
const MAX_NAME: usize = 200;
const MAX_LINE: usize = 300;
const MAX_DESCRIPTION: usize = 2_000;
const MAX_LINK: usize = 4_000;

const USUAL_SEVERITIES: [(Severity, &str); 3] = [
    (
        Severity::Sev1,
        "critical page fatal emergency p0 p1 sev1 sev-1",
    ),
    (
        Severity::Sev2,
        "error high major warning warn p2 sev2 sev-2",
    ),
    (
        Severity::Sev3,
        "info low minor medium notice ticket none p3 p4 p5 sev3 sev-3",
    ),
];

/// `[alerts]` in the configuration.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    /// The labels that can name an alert's service. The first that the alert has counts.
    pub service_labels: Vec<String>,
    /// From a label's value to the service's name in telemetry, where the two differ.
    pub services: BTreeMap<String, String>,
    pub default_service: String,
    pub severity_labels: Vec<String>,
    /// From a label's value to a severity. These are looked up before the usual words.
    pub severities: BTreeMap<String, Severity>,
    pub default_severity: Severity,
    /// Names of alerts that speak of the monitoring, not of a service.
    pub ignore: Vec<String>,
    /// The severities of the incidents on which the investigator starts by itself.
    pub investigate: Vec<Severity>,
    /// When set, Grafana's messages must be signed with it.
    pub grafana_secret: Option<Secret>,
    pub grafana_signature_header: Option<String>,
    pub grafana_timestamp_header: Option<String>,
}

impl Default for AlertSettings {
    fn default() -> AlertSettings {
        let words = |text: &str| text.split(' ').map(str::to_owned).collect();
        AlertSettings {
            service_labels: words(
                "service service_name service.name app application app_kubernetes_io_name job",
            ),
            services: BTreeMap::new(),
            default_service: "unassigned".to_owned(),
            severity_labels: words("severity priority"),
            severities: BTreeMap::new(),
            default_severity: Severity::Sev2,
            ignore: words("Watchdog DeadMansSwitch InfoInhibitor DatasourceNoData DatasourceError"),
            investigate: Vec::new(),
            grafana_secret: None,
            grafana_signature_header: None,
            grafana_timestamp_header: None,
        }
    }
}

impl AlertSettings {
    /// Checks what the types alone do not rule out.
    pub fn check(&self) -> Result<(), String> {
        if self
            .services
            .values()
            .chain([&self.default_service])
            .any(|name| name.trim().is_empty())
        {
            return Err(
                "alerts.default_service and the names in alerts.services cannot be empty"
                    .to_owned(),
            );
        }
        let names_a_header =
            self.grafana_signature_header.is_some() || self.grafana_timestamp_header.is_some();
        match self.grafana_secret.as_ref().map(Secret::reveal) {
            Some(Err(cause)) => Err(format!(
                "alerts.grafana_secret: {cause}. Set it, or leave it out"
            )),
            None if names_a_header => {
                Err("Grafana's signature headers need alerts.grafana_secret".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn service(&self, labels: &TextMap) -> String {
        let labels = Labels(|key: &str| labels.first_of(&[key]));
        let named = labels
            .subject(&self.service_labels)
            .unwrap_or(&self.default_service);
        let plain = labels.without_namespace(named);
        let renamed = self.services.get(named).or(self.services.get(plain));
        clip(renamed.map_or(plain, String::as_str), MAX_NAME)
    }

    fn severity(&self, labels: &TextMap) -> Severity {
        let Some(word) = labels.first_of(&self.severity_labels) else {
            return self.default_severity;
        };
        let own = self
            .severities
            .iter()
            .map(|(word, severity)| (word.as_str(), *severity));
        let usual = USUAL_SEVERITIES
            .iter()
            .flat_map(|(severity, words)| words.split(' ').map(|word| (word, *severity)));
        own.chain(usual)
            .find(|(known, _)| known.eq_ignore_ascii_case(word))
            .map_or(self.default_severity, |(_, severity)| severity)
    }

    fn ignores(&self, labels: &TextMap) -> bool {
        let name = labels.first_of(&["alertname"]);
        let from_test_button =
            name == Some("TestAlert") && labels.first_of(&["instance"]) == Some("Grafana");
        from_test_button
            || self
                .ignore
                .iter()
                .any(|ignored| Some(ignored.as_str()) == name)
    }
}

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

/// Labels or annotations. As in Prometheus, an empty one is an absent one.
#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<String, Value>")]
struct TextMap(BTreeMap<String, String>);

impl From<BTreeMap<String, Value>> for TextMap {
    fn from(given: BTreeMap<String, Value>) -> TextMap {
        let text = |(key, value): (String, Value)| match value {
            Value::Null => None,
            Value::String(text) => (!text.trim().is_empty()).then_some((key, text)),
            other => Some((key, other.to_string())),
        };
        TextMap(given.into_iter().filter_map(text).collect())
    }
}

impl TextMap {
    fn first_of(&self, keys: &[impl AsRef<str>]) -> Option<&str> {
        keys.iter()
            .find_map(|key| self.0.get(key.as_ref()))
            .map(|text| text.trim())
    }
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

fn is_web_link(url: &str) -> bool {
    (url.starts_with("https://") || url.starts_with("http://")) && url.len() <= MAX_LINK
}
