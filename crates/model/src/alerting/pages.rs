//! What the pages of alerts, rules and objectives are drawn from. The server words all of it.

use serde::{Deserialize, Serialize};

use super::{Indicator, RuleDefinition, RuleStatus, SloTarget};
use crate::page::StatusTable;
use crate::{Actor, Claim, HealthStatus, Point, RuleId, SloId, Time, TimeDelta, Window};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertsPage {
    pub now: Time,
    pub choices: ServiceChoices,
    /// Proposals, what fires, rules and objectives. A table without rows is left out.
    pub tables: Vec<StatusTable>,
    pub is_firing: bool,
    pub has_rules: bool,
    pub silences: Vec<SilenceRow>,
    /// What the form for a new silence starts with, while it is open.
    pub silencing: Option<SilenceScope>,
}

/// The services that a form offers, in one environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceChoices {
    pub environment: Option<String>,
    /// As in [`crate::page::Fleet::environments`].
    pub environments: Vec<(String, String)>,
    pub services: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SilenceScope {
    pub service: Option<String>,
    pub alert: Option<String>,
    /// The form's heading.
    pub title: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SilenceRow {
    pub id: String,
    pub scope: String,
    pub detail: String,
    pub until: Time,
}

/// A line against a bound, with the periods in which something fired and the starts of incidents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoundChart {
    pub caption: String,
    pub unit: String,
    pub axis: Window,
    pub step: TimeDelta,
    pub points: Vec<Point>,
    pub bound: f64,
    pub bound_label: String,
    pub firings: Vec<Window>,
    pub incidents: Vec<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyFigure {
    pub label: String,
    pub value: String,
    pub detail: String,
    pub status: Option<HealthStatus>,
}

/// The evidence on a rule's or an objective's page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackRecord {
    pub now: Time,
    pub heading: String,
    /// Opens the metric in the workspace.
    pub source: Claim,
    pub warning: Option<String>,
    pub figures: Vec<KeyFigure>,
    pub chart: Option<BoundChart>,
    pub tables: Vec<StatusTable>,
}

/// A backtest, or why there is none, with the metrics that the rule's service has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RulePreview {
    pub record: Result<TrackRecord, crate::Problem>,
    /// Each one's name and label.
    pub metrics: Vec<(String, String)>,
    pub unit: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RulePage {
    pub now: Time,
    pub title: String,
    /// `None` for a new rule.
    pub id: Option<RuleId>,
    pub status: Option<RuleStatus>,
    /// `None` for a new rule and for one of the settings file, which cannot be edited.
    pub revision: Option<u32>,
    pub state: Option<(HealthStatus, String)>,
    /// Who saved it and what else there is to know, in sentences.
    pub history: String,
    pub proposed_by: Option<(Actor, String)>,
    /// The view with the form that silences it.
    pub silence_link: Option<String>,
    pub definition: RuleDefinition,
    pub choices: ServiceChoices,
    pub preview: RulePreview,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SloPage {
    pub title: String,
    /// `None` for a new one.
    pub saved: Option<SavedSlo>,
    pub indicator: Indicator,
    pub target: SloTarget,
    pub choices: ServiceChoices,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedSlo {
    pub id: SloId,
    pub revision: u32,
    pub statement: String,
    pub silence_link: String,
    pub record: TrackRecord,
}
