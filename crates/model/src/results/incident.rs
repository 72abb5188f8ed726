//! The results of `get_investigation_context`, `get_incident` and `add_incident_note`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::actions::{ActionRequestRow, ActionRow};
use super::brief::{BriefSummary, SimilarIncidents};
use super::dashboards::{DashboardProposalRow, DashboardRow};
use super::rollback::RollbackSummary;
use super::service::HealthSummary;
use crate::{
    AlertSource, HypothesisStatus, IncidentId, IncidentStatus, NoteId, Severity, Tab, Time, Window,
};

/// The result of `get_investigation_context`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InvestigationContextResult {
    pub incident_id: Option<IncidentId>,
    pub service: Option<String>,
    pub now: Time,
    pub range: Window,
    pub tab: Tab,
    /// The page's URL parameters, without the tab and the window.
    pub selection: Map<String, Value>,
    pub approval: Option<RollbackSummary>,
    pub tools: Vec<String>,
    pub services: Vec<String>,
    /// All environments, the default first, where there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub environments: Vec<String>,
    /// The incident's services on which nobody has called a tool.
    pub unexamined: Vec<String>,
    /// The dates of the stored telemetry.
    pub stored: Option<Window>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actions: Option<Vec<ActionRow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actions_total: Option<usize>,
    /// Names the page, if it is not a workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<PageKind>,
    /// The page's own dashboard first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dashboards: Vec<DashboardRow>,
    /// The caller's latest proposals of dashboards, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dashboard_proposals: Vec<DashboardProposalRow>,
    /// Says where further tools are offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_tools: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PageKind {
    Report,
}

/// The result of `get_incident`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IncidentResult {
    pub incident_id: IncidentId,
    pub chosen: ChosenBy,
    pub title: String,
    pub severity: Severity,
    pub status: IncidentStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged_into: Option<IncidentId>,
    pub commander: Option<String>,
    pub service: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// What ties the alerts of other services to the incident.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grouped_because: Vec<String>,
    pub opened_at: Time,
    pub ended_at: Option<Time>,
    pub duration_minutes: i64,
    pub health: HealthSummary,
    /// The latest request to roll back.
    pub approval: Option<RollbackSummary>,
    pub brief: BriefSummary,
    /// The objectives of which it has spent most.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub error_budgets: Vec<crate::alerting::BudgetSpend>,
    /// Newest first.
    pub hypotheses: Vec<HypothesisRow>,
    pub alerts_total: usize,
    pub alerts_firing: usize,
    pub alerts: Vec<AlertRow>,
    /// Newest first.
    pub notes: Vec<NoteRow>,
    pub other_incidents: Vec<OtherIncidentRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similar: Option<SimilarIncidents>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<ActionRequestRow>,
}

/// How `get_incident` picked the incident.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChosenBy {
    #[serde(rename = "by its id")]
    Id,
    #[serde(rename = "as the page's incident")]
    Page,
    #[serde(rename = "as the most severe open incident")]
    Severity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HypothesisRow {
    pub note_id: NoteId,
    pub text: String,
    pub status: HypothesisStatus,
    /// The figure of each check.
    pub measured: Vec<Option<f64>>,
    /// The latest note that disputes the hypothesis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub challenge: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertRow {
    pub name: String,
    pub status: String,
    pub time: Time,
    pub resolved_at: Option<Time>,
    pub source: AlertSource,
    pub summary: String,
    /// All labels as one text, which can be cut to fit the budget. A map cannot.
    pub labels: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runbook: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledged_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoteRow {
    pub time: Time,
    pub by: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherIncidentRow {
    pub id: IncidentId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    pub status: IncidentStatus,
}

/// The result of `add_incident_note`. Only a hypothesis has a status and checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoteResult {
    pub note_id: NoteId,
    pub incident_id: IncidentId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<HypothesisStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<CheckRow>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRow {
    pub status: HypothesisStatus,
    pub measured: Option<f64>,
    pub unit: String,
    pub text: String,
}
