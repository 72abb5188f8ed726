//! Panels that are proposed for a dashboard, and their SQL.

use serde::{Deserialize, Serialize};
use sitrep_model::{
    Actor, Board, DashboardId, Panel, PanelFields, Person, Place, Problem, ProposalId, Result,
    ReviewStatus, RowOutcome, Variables, View,
};
use sitrep_sqlite::{Transaction, store_error};
use sqlx::SqliteExecutor;
use sqlx::types::Json;

use super::store::Stored;

const REVIEWED_KEPT: u32 = 200;

/// A proposal as it arrives.
pub struct Draft {
    pub title: String,
    pub reason: String,
    pub dashboard_id: Option<DashboardId>,
    pub defaults: Variables,
    pub rows: Vec<DraftRow>,
}

pub struct DraftRow {
    pub reason: String,
    /// The panel to replace or remove.
    pub panel_id: Option<u32>,
    /// `None` removes the panel.
    pub fields: Option<PanelFields>,
}

/// A panel to add, replace or remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProposedRow {
    /// The panel that it replaces or removes, as the proposer saw it.
    pub before: Option<Panel>,
    /// The new panel, or the one to remove. Its origin has the row's reason.
    pub panel: Panel,
    pub removes: bool,
    pub outcome: Option<RowOutcome>,
}

impl ProposedRow {
    /// Says why the row cannot be applied to the board as it is now.
    pub fn conflict(&self, board: &Board) -> Option<&'static str> {
        let Some(before) = &self.before else {
            let is_there = board.panels.iter().any(|it| it.shows_same(&self.panel));
            return is_there.then_some("The dashboard already has this panel");
        };
        match board.panel(before.id) {
            None => Some("Its panel has been removed since"),
            Some(now) if now.shows_same(before) && now.title == before.title => None,
            Some(_) => Some("Its panel has been changed since"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub id: ProposalId,
    pub proposed_by: Actor,
    pub title: String,
    pub reason: String,
    /// The environment in which it was checked, unless that is the default.
    pub environment: Option<String>,
    /// The board that it changes, or once approved the one that it made.
    pub dashboard_id: Option<DashboardId>,
    /// The version that it was proposed for. A proposal of a new board has none.
    pub base_version: Option<u32>,
    pub defaults: Variables,
    pub rows: Vec<ProposedRow>,
    pub status: ReviewStatus,
    pub reviewer: Option<Person>,
    pub note: Option<String>,
    /// The version that applied it, or that last undid or redid that.
    pub version: Option<u32>,
    pub is_undone: bool,
}

impl Proposal {
    pub fn view(&self) -> View {
        View {
            environment: self.environment.clone(),
            ..View::at(Place::DashboardProposal(self.id.clone()))
        }
    }
}

pub(super) async fn get(db: impl SqliteExecutor<'_>, id: &ProposalId) -> Result<Proposal> {
    let found: Option<Json<Proposal>> =
        sqlx::query_scalar("SELECT proposal FROM dashboard_proposals WHERE id = ?")
            .bind(id.as_str())
            .fetch_optional(db)
            .await
            .map_err(store_error)?;
    found.map(|it| it.0).ok_or_else(|| {
        let hint = "The Dashboards page lists those that wait.";
        Problem::not_found(format!("There is no proposal {id:?}"), hint)
    })
}

/// Lists the proposals that wait, oldest first.
pub(super) async fn pending(db: impl SqliteExecutor<'_>) -> Result<Vec<Proposal>> {
    let all: Vec<Json<Proposal>> = sqlx::query_scalar(
        "SELECT proposal FROM dashboard_proposals WHERE proposal ->> 'status' = 'pending' ORDER BY number",
    )
    .fetch_all(db)
    .await
    .map_err(store_error)?;
    Ok(all.into_iter().map(|it| it.0).collect())
}

/// Lists someone's proposals, newest first.
pub(super) async fn made_by(
    db: impl SqliteExecutor<'_>,
    actor: &Actor,
    limit: u32,
) -> Result<Vec<Proposal>> {
    let all: Vec<Json<Proposal>> = sqlx::query_scalar(
        "SELECT proposal FROM dashboard_proposals WHERE proposal -> 'proposed_by' = json(?)
         ORDER BY number DESC LIMIT ?",
    )
    .bind(Json(actor))
    .bind(limit)
    .fetch_all(db)
    .await
    .map_err(store_error)?;
    Ok(all.into_iter().map(|it| it.0).collect())
}

pub(super) async fn save(tx: &mut Transaction, proposal: &Proposal) -> Result<()> {
    sqlx::query(
        "INSERT INTO dashboard_proposals (id, proposal) VALUES (?, ?)
         ON CONFLICT (id) DO UPDATE SET proposal = excluded.proposal",
    )
    .bind(proposal.id.as_str())
    .bind(Json(proposal))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    sqlx::query(
        "DELETE FROM dashboard_proposals WHERE number IN (SELECT number FROM dashboard_proposals
         WHERE proposal ->> 'status' != 'pending' ORDER BY number DESC LIMIT -1 OFFSET ?)",
    )
    .bind(REVIEWED_KEPT)
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(())
}

/// Notes in a proposal that `undone`, a version that applied it or took it back, has been undone by `latest`.
pub(super) async fn note_undo(tx: &mut Transaction, latest: &Stored, undone: u32) -> Result<()> {
    let found: Option<Json<Proposal>> = sqlx::query_scalar(
        "SELECT proposal FROM dashboard_proposals WHERE proposal ->> 'dashboard_id' = ? AND proposal ->> 'version' = ?",
    )
    .bind(latest.id.as_str())
    .bind(undone)
    .fetch_optional(&mut **tx)
    .await
    .map_err(store_error)?;
    let Some(Json(mut proposal)) = found else {
        return Ok(());
    };
    proposal.is_undone = !proposal.is_undone;
    proposal.version = Some(latest.version);
    save(tx, &proposal).await
}
