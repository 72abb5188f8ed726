//! The list of dashboards, and the pages that draw panels.

use serde::{Deserialize, Serialize};

use super::{Charts, Density, Frame, LogLine, RequestTable, SearchSummary};
use crate::{
    Actor, DashboardId, Found, PanelFields, PanelOrigin, PanelWidth, Problem, ProposalId,
    ReviewStatus, Time, TraceSummary,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DashboardList {
    pub now: Time,
    /// By title.
    pub boards: Vec<BoardRow>,
    /// Those that can still be restored.
    pub deleted: Vec<BoardRow>,
    pub waiting: Vec<WaitingProposal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoardRow {
    pub id: DashboardId,
    pub title: String,
    pub panels: usize,
    pub last_change: BoardChange,
}

/// The change that made one version of a board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoardChange {
    pub version: u32,
    pub time: Time,
    pub actor: Actor,
    pub summary: String,
    pub is_undone: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingProposal {
    pub href: String,
    pub text: String,
    pub proposed_by: Actor,
}

/// A board, a proposal's preview, or a view that is being added to a board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoardPage {
    pub title: String,
    pub frame: Frame,
    pub variables: Vec<ShownVariable>,
    pub panels: Vec<ShownPanel>,
    /// What the editor starts with, while it is open.
    pub editor: Option<PanelFields>,
    pub saved: Option<SavedBoard>,
    pub review: Option<BoardReview>,
    /// The boards to which a view can be added, each with its title.
    pub targets: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedBoard {
    pub id: DashboardId,
    pub version: u32,
    pub is_deleted: bool,
    /// Whether the address gives a variable another value than its default.
    pub has_other_values: bool,
    /// Newest first.
    pub history: Vec<BoardChange>,
    pub waiting: Vec<WaitingProposal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoardReview {
    pub id: ProposalId,
    pub proposed_by: Actor,
    pub reason: String,
    pub status: ReviewStatus,
    /// The board that it changes, or that it made.
    pub dashboard_id: Option<DashboardId>,
    /// How it was decided, or what has happened to its board since it was proposed.
    pub notice: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownVariable {
    pub name: String,
    /// The filter's key that it is a value of. A variable for the service has none.
    pub key: Option<String>,
    pub value: Option<String>,
    pub choices: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownPanel {
    /// In a proposal, the position of its row.
    pub id: u32,
    pub title: String,
    pub width: PanelWidth,
    /// Its query in words.
    pub caption: String,
    pub origin: Option<PanelOrigin>,
    /// Its view is the explorer's, with the board's range and variables.
    pub frame: Frame,
    /// `None` if it took too long for the page's first read.
    pub content: Option<Result<PanelContent, Problem>>,
    /// Says that nothing has a key of the filter or the grouping.
    pub notice: Option<String>,
    /// In a proposal, what the row does to the board, or what became of it.
    pub effect: Option<String>,
    /// In a proposal, why the row cannot be applied.
    pub conflict: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PanelContent {
    /// It has one chart.
    Series(Charts),
    Figure {
        value: String,
        note: String,
    },
    Requests(RequestTable),
    Density(Density),
    Groups(SearchSummary),
    Lines(Found<LogLine>),
    Traces(Found<TraceSummary>),
    /// Says why there is nothing to draw.
    Nothing(String),
}
