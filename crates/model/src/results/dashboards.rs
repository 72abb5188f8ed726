//! The result of `propose_dashboard`, and what `get_investigation_context` says of dashboards.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{DashboardId, ProposalId, ReviewStatus, RowOutcome};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DashboardProposalResult {
    pub proposal_id: ProposalId,
    pub status: ReviewStatus,
    pub link: String,
    pub next: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DashboardRow {
    pub dashboard_id: DashboardId,
    pub title: String,
    /// Only of the board that the caller's page shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub panels: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DashboardProposalRow {
    pub proposal_id: ProposalId,
    pub status: ReviewStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dashboard_id: Option<DashboardId>,
    /// What became of each panel, in the order in which they were proposed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<RowOutcome>,
    /// The reviewer's reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Whether someone undid it after it was approved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undone: bool,
}
