//! The report's page.

use serde::{Deserialize, Serialize};

use crate::{
    Attachment, Block, ChangeSet, Difference, EvidenceId, Incident, Interpretation, Milestone,
    ReportEntry, Sheet, Table, Time, View,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub now: Time,
    pub view: View,
    pub incident: Incident,
    pub is_synthetic: bool,
    pub blocks: Vec<ShownBlock>,
    /// The text of the block that is being edited, with short references for its links.
    pub editable_text: String,
    /// Whether someone has changed or removed that block since the editor was opened.
    pub has_conflict: bool,
    pub timeline: Vec<Milestone>,
    /// Newest first.
    pub entries: Vec<ReportEntry>,
    /// The change sets that wait, oldest first.
    pub proposals: Vec<Proposal>,
    pub attachments: Vec<Attachment>,
    /// The Parquet files of the settings. Only the Data pane has them.
    pub files: Vec<Sheet>,
    pub views: Vec<Sheet>,
    pub query: Option<QueryResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownBlock {
    pub block: Block,
    /// Its text, as sanitised HTML.
    pub html: String,
    /// Why it may be out of date.
    pub outdated: Option<String>,
    /// Whether Sitrep can write or compute it anew.
    pub can_update: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub set: ChangeSet,
    /// How to show each row of `set`, in the same order.
    pub shown: Vec<ProposedRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProposedRow {
    pub differences: Vec<(Difference, String)>,
    /// Whether so much changes that `differences` is the whole text before, and the whole text after.
    pub is_rewrite: bool,
    /// How many of its links to evidence the block would lose.
    pub lost_links: usize,
    pub conflicts: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryResult {
    pub evidence_id: EvidenceId,
    pub sql: String,
    pub table: Table,
    pub caveat: Option<String>,
}

/// The reply to an upload, and to reading its file again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Previewed {
    /// The id with which to attach it.
    pub table: i64,
    pub preview: Sheet,
    pub last_rows: Vec<Vec<serde_json::Value>>,
    #[serde(flatten)]
    pub interpretation: Interpretation,
}

impl From<Attachment> for Previewed {
    fn from(staged: Attachment) -> Previewed {
        Previewed {
            table: staged.id,
            preview: staged.preview,
            last_rows: staged.last_rows,
            interpretation: staged.interpretation.unwrap_or_default(),
        }
    }
}
