use serde::{Deserialize, Serialize};

use crate::{Attributes, Severity, Time, attribute};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertSource {
    Alertmanager,
    Grafana,
    #[serde(rename = "pagerduty")]
    PagerDuty,
    /// One of Sitrep's own threshold rules.
    Rule,
    /// The burn rate of a service level objective.
    Slo,
}

impl AlertSource {
    pub fn label(self) -> &'static str {
        match self {
            AlertSource::Alertmanager => "Alertmanager",
            AlertSource::Grafana => "Grafana",
            AlertSource::PagerDuty => "PagerDuty",
            AlertSource::Rule => "Threshold rule",
            AlertSource::Slo => "SLO",
        }
    }

    /// Checks whether Sitrep itself evaluates such alerts.
    pub fn is_own(self) -> bool {
        matches!(self, AlertSource::Rule | AlertSource::Slo)
    }
}

/// One episode of an alert, from when it fired to when it resolved. Firing again later is another episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub source: AlertSource,
    /// A key that every episode of this alert shares.
    pub identity: String,
    pub name: String,
    pub service: String,
    /// The environment that its labels or its rule name. The page shows its incident's.
    #[serde(skip)]
    pub environment: Option<String>,
    pub severity: Severity,
    pub summary: Option<String>,
    pub description: Option<String>,
    /// The value when the alert last fired, as its sender wrote it.
    pub value: Option<String>,
    pub labels: Attributes,
    /// A link to the alert in its sender's interface. Always `http` or `https`.
    pub link: Option<String>,
    /// Always `http` or `https` too.
    pub runbook: Option<String>,
    /// The team that its labels name.
    pub owner: Option<String>,
    pub acknowledged_by: Option<String>,
    /// When the alert began to fire, or [`Time::MIN`] if the sender did not say.
    pub started_at: Time,
    pub resolved_at: Option<Time>,
}

impl Alert {
    pub fn status(&self) -> &'static str {
        if self.resolved_at.is_some() {
            "resolved"
        } else {
            "firing"
        }
    }

    /// Returns the id of the rule or the objective that fired it.
    pub fn fired_by(&self) -> Option<&str> {
        if !self.source.is_own() {
            return None;
        }
        attribute(&self.labels, &["rule", "slo"])
    }

    pub fn headline(&self) -> &str {
        self.summary.as_deref().unwrap_or(&self.name)
    }
}

/// The first few alerts of an incident, sorted with firing alerts first, then by severity, then newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AlertList {
    pub total: usize,
    pub firing: usize,
    pub items: Vec<Alert>,
    /// The services of all of its alerts, in the order in which they joined.
    pub services: Vec<AlertingService>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertingService {
    pub name: String,
    pub owner: Option<String>,
    /// What ties it to the incident. The incident's own service needs no reason.
    pub reason: Option<String>,
    pub is_firing: bool,
}
