//! The brief and the similar past incidents, as `get_incident` shortens them.

use serde::{Deserialize, Serialize};

use crate::{Blame, Conclusion, DeploymentId, Metric, Suspect, Tally, Time, Window};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BriefSummary {
    pub verdict: Conclusion,
    /// The brief could not be computed, so its empty lists prove nothing. The summary says why.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unavailable: bool,
    pub lead: LeadSummary,
    pub summary: String,
    /// Those that go on come first, so that a cut drops those that have ended.
    pub symptoms: Vec<SymptomRow>,
    /// The likeliest first.
    pub suspects: Vec<Suspect>,
    pub changes: Vec<WeighedChangeRow>,
    pub unchecked: Vec<String>,
    pub baseline: Window,
}

/// A brief's lead without its links, which the suspects' evidence repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeadSummary {
    pub impact: String,
    pub cause: String,
    pub next_step: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SymptomRow {
    pub service: String,
    pub metric: Metric,
    pub value: f64,
    pub normal: f64,
    pub since: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeighedChangeRow {
    pub id: DeploymentId,
    pub service: String,
    pub blame: Blame,
    /// `None` for a likely change, whose reason is its suspect's first piece of evidence.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SimilarIncidents {
    pub total: usize,
    pub incidents: Vec<SimilarIncidentRow>,
    pub tried: Vec<Tally>,
    pub caution: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SimilarIncidentRow {
    pub link: String,
    pub alike: String,
    pub unlike: String,
    /// What a person wrote when they corrected the record of the incident.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}
