//! How an alert's labels give its service and its severity, and how its sender is trusted.

use std::collections::BTreeMap;

use serde::Deserialize;
use sitrep_http::Secret;
use sitrep_model::Severity;
use sitrep_model::format::clip;

use super::labels::Labels;
use super::text_map::TextMap;
use super::webhooks::MAX_NAME;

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
    /// The secret of a PagerDuty subscription, or of several with commas between. Without it, that route takes nothing.
    pub pagerduty_secret: Option<Secret>,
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
            pagerduty_secret: None,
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
        if let Some(Err(cause)) = self.pagerduty_secret.as_ref().map(Secret::reveal) {
            return Err(format!(
                "alerts.pagerduty_secret: {cause}. Set it, or leave it out"
            ));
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

    pub(super) fn service(&self, labels: &TextMap) -> String {
        let labels = Labels(|key: &str| labels.first_of(&[key]));
        let named = labels
            .subject(&self.service_labels)
            .unwrap_or(&self.default_service);
        let plain = labels.without_namespace(named);
        let renamed = self.services.get(named).or(self.services.get(plain));
        clip(renamed.map_or(plain, String::as_str), MAX_NAME)
    }

    pub(super) fn severity(&self, labels: &TextMap) -> Severity {
        let stated = labels.first_of(&self.severity_labels);
        stated
            .and_then(|word| self.severity_named(word))
            .unwrap_or(self.default_severity)
    }

    pub(super) fn severity_named(&self, word: &str) -> Option<Severity> {
        let own = self
            .severities
            .iter()
            .map(|(word, severity)| (word.as_str(), *severity));
        let usual = USUAL_SEVERITIES
            .iter()
            .flat_map(|(severity, words)| words.split(' ').map(|word| (word, *severity)));
        own.chain(usual)
            .find(|(known, _)| known.eq_ignore_ascii_case(word))
            .map(|(_, severity)| severity)
    }

    pub(super) fn ignores(&self, labels: &TextMap) -> bool {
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
