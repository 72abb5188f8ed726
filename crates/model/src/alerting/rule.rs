use serde::{Deserialize, Serialize};

use crate::{Actor, Comparator, Filter, IncidentId, Metric, RuleId, Severity, Time};

/// A threshold rule as it is written. It is part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleDefinition {
    pub service: String,
    /// Without one, the rule is of the default environment.
    pub environment: Option<String>,
    pub metric: Metric,
    #[serde(default)]
    pub filter: Filter,
    pub op: Comparator,
    pub value: f64,
    /// How long the metric has to stay past the value.
    pub for_minutes: u32,
    pub severity: Severity,
    pub title: Option<String>,
    pub runbook: Option<String>,
}

/// Trims a field of a form. An empty one counts as left out.
pub fn filled(field: Option<String>) -> Option<String> {
    let text = field?.trim().to_owned();
    (!text.is_empty()).then_some(text)
}

impl RuleDefinition {
    /// Beyond this a series no longer has a point for each minute.
    pub const MAX_MINUTES: u32 = 300;

    /// Trims what was typed, and leaves out the empty fields.
    pub fn tidied(self) -> RuleDefinition {
        RuleDefinition {
            service: self.service.trim().to_owned(),
            metric: self.metric.name().trim().to_owned().into(),
            environment: filled(self.environment),
            title: filled(self.title),
            runbook: filled(self.runbook),
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleStatus {
    /// It waits for a person, and is not evaluated.
    Proposed,
    Active,
    Paused,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleProposal {
    pub by: Actor,
    pub reason: String,
    /// What its backtest found when it was filed.
    pub backtest: String,
    /// The rule before any person edited it.
    pub as_proposed: RuleDefinition,
    /// The incident after which Sitrep suggested it.
    pub incident_id: Option<IncidentId>,
    /// What the person who rejected it wrote.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuleChange {
    /// Goes up with each change, so that an edit cannot replace one that its author has not seen.
    pub revision: u32,
    pub by: Actor,
    pub time: Time,
}

/// What a person does to a rule without editing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleAction {
    Accept,
    Reject,
    Pause,
    Resume,
    Remove,
}

/// What has become of a proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProposalOutcome {
    Pending,
    Accepted,
    Rejected,
}

/// The result of `propose_alert_rule`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RuleProposalResult {
    pub proposal_id: RuleId,
    pub status: ProposalOutcome,
    pub link: String,
    /// The rule in words, with any edits of the person who accepted it.
    pub rule: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    pub backtest: super::BacktestResult,
    pub next: String,
}
