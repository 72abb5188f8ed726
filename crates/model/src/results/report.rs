//! The results of `get_report`, `propose_report_edits` and `query_data`.

use serde::{Deserialize, Serialize};

use crate::{ChangeSet, ChangeSetId, IncidentId, ReviewStatus, RowOutcome, Section, Table};

/// The result of `get_report`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ReportResult {
    Overview(ReportOverview),
    /// The block that `block_id` named.
    Block {
        version: Option<u32>,
        blocks: Vec<BlockRow>,
    },
    /// The change set that `change_set_id` named.
    ChangeSet(ChangeSetRow),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportOverview {
    pub incident_id: IncidentId,
    pub version: Option<u32>,
    pub blocks: Vec<BlockRow>,
    pub change_sets: Vec<ChangeSetRow>,
    /// The signature of each table that SQL can read.
    pub tables: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockRow {
    pub block_id: u32,
    pub section: Section,
    pub text: String,
    /// The title of the block's chart or table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shows: Option<String>,
    /// Present if the block was read whole.
    #[serde(flatten)]
    pub detail: Option<BlockDetail>,
    #[serde(flatten)]
    pub action_item: Option<ActionItemState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockDetail {
    pub annotations: Vec<String>,
    pub sql: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionItemState {
    pub owner: String,
    pub done: bool,
}

/// What became of a change set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeSetRow {
    pub change_set_id: ChangeSetId,
    pub status: ReviewStatus,
    pub rows: Vec<Option<RowOutcome>>,
    pub reviewed_by: Option<String>,
    pub note: Option<String>,
    pub landed_as_version: Option<u32>,
    /// Absent from the result that proposes the change set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone: Option<bool>,
}

impl From<&ChangeSet> for ChangeSetRow {
    fn from(set: &ChangeSet) -> ChangeSetRow {
        ChangeSetRow {
            change_set_id: set.id.clone(),
            status: set.status,
            rows: set.rows.iter().map(|row| row.outcome).collect(),
            reviewed_by: set.reviewer.as_ref().map(|person| person.name.clone()),
            note: set.note.clone(),
            landed_as_version: set.entry,
            undone: None,
        }
    }
}

/// The result of `propose_report_edits`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportEditsResult {
    #[serde(flatten)]
    pub change_set: ChangeSetRow,
    /// The URL of the report.
    pub link: String,
    pub next: String,
}

/// The result of `query_data`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlResult {
    #[serde(flatten)]
    pub table: Table,
    pub sql: String,
    /// Says what could make the result mislead, such as a view that holds only a part of its data.
    pub caveat: Option<String>,
}
