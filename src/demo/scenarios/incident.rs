//! The incidents that a scenario starts with.

use serde_json::{Map, Value};
use sitrep_model::{Alert, AlertSource, Incident, IncidentId, IncidentStatus, Severity, Time};

/// The error rate at which the scenarios' alerts fire.
pub const ALERTS_ABOVE_PERCENT: f64 = 5.0;

/// An incident with its alert, and what happened to it before the demo starts.
pub struct ScenarioIncident {
    pub incident: Incident,
    pub alert: Alert,
    /// The time, name and arguments of an action that was run during the incident.
    pub tried: Option<(Time, String, Map<String, Value>)>,
    /// The time at which the incident was resolved, and the closing note.
    pub resolution: Option<(Time, String)>,
}

impl ScenarioIncident {
    pub(super) fn new(
        id: IncidentId,
        title: &str,
        severity: Severity,
        service: &str,
        opened_at: Time,
        alert_summary: &str,
    ) -> ScenarioIncident {
        let alert = Alert {
            environment: None,
            source: AlertSource::Alertmanager,
            identity: id.to_string(),
            name: title.to_owned(),
            service: service.to_owned(),
            severity,
            summary: Some(alert_summary.to_owned()),
            description: None,
            value: None,
            labels: vec![("service".to_owned(), service.to_owned())],
            link: None,
            runbook: None,
            owner: None,
            acknowledged_by: None,
            started_at: opened_at,
            resolved_at: None,
        };
        let incident = Incident {
            environment: None,
            id,
            title: title.to_owned(),
            severity,
            service: service.to_owned(),
            opened_at,
            ended_at: None,
            status: IncidentStatus::Open,
            commander: None,
            merged_into: None,
        };
        ScenarioIncident {
            incident,
            alert,
            tried: None,
            resolution: None,
        }
    }

    /// Records that `action` was run on the incident's service.
    pub(super) fn tried(self, time: Time, action: &str) -> ScenarioIncident {
        let mut arguments = Map::new();
        arguments.insert("service".to_owned(), self.incident.service.as_str().into());
        ScenarioIncident {
            tried: Some((time, action.to_owned(), arguments)),
            ..self
        }
    }

    pub(super) fn resolved(self, time: Time, note: &str) -> ScenarioIncident {
        ScenarioIncident {
            resolution: Some((time, note.to_owned())),
            ..self
        }
    }
}
