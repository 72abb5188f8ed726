//! The SQL of boards and their versions.

use sitrep_model::page::{BoardChange, BoardRow};
use sitrep_model::{Actor, Board, Clock, DashboardId, EventBody, Place, Problem, Result};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::edits::ensure_within_limits;
use crate::events::{NewEvent, append};
use crate::workspace_db::next_id;

const MAX_BOARDS: u32 = 200;
/// How many changes can be undone. One more version is kept, for the oldest to go back to.
const CHANGES_KEPT: u32 = 50;
const DELETED_KEPT: u32 = 20;

/// A dashboard's latest version.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub id: DashboardId,
    pub version: u32,
    pub board: Board,
}

impl Stored {
    /// Takes an id for a board that has no version yet.
    pub(super) async fn unsaved(tx: &mut Transaction, board: Board) -> Result<Stored> {
        Ok(Stored {
            id: next_id(tx, "board").await?.into(),
            version: 0,
            board,
        })
    }

    pub(super) fn ensure_not_deleted(&self) -> Result<()> {
        if self.board.is_deleted {
            return Err(Problem::conflict(
                format!("“{}” has been deleted", self.board.title),
                "A person can restore it on the Dashboards page.",
            ));
        }
        Ok(())
    }
}

pub(super) async fn find(db: impl SqliteExecutor<'_>, id: &DashboardId) -> Result<Option<Stored>> {
    let row: Option<(u32, Json<Board>)> = sqlx::query_as(
        "SELECT version, board FROM dashboard_versions WHERE dashboard_id = ? ORDER BY version DESC LIMIT 1",
    )
    .bind(id.as_str())
    .fetch_optional(db)
    .await
    .map_err(store_error)?;
    Ok(row.map(|(version, Json(board))| Stored {
        id: id.clone(),
        version,
        board,
    }))
}

pub(super) async fn get(db: impl SqliteExecutor<'_>, id: &DashboardId) -> Result<Stored> {
    find(db, id).await?.ok_or_else(|| {
        let message = format!("There is no dashboard {id:?}");
        Problem::not_found(message, "The Dashboards page lists them.")
    })
}

pub(super) async fn version(
    db: impl SqliteExecutor<'_>,
    id: &DashboardId,
    version: u32,
) -> Result<Option<Board>> {
    let board: Option<Json<Board>> = sqlx::query_scalar(
        "SELECT board FROM dashboard_versions WHERE dashboard_id = ? AND version = ?",
    )
    .bind(id.as_str())
    .bind(version)
    .fetch_optional(db)
    .await
    .map_err(store_error)?;
    Ok(board.map(|board| board.0))
}

fn change_from(row: &SqliteRow) -> sqlx::Result<BoardChange> {
    Ok(BoardChange {
        version: row.try_get("version")?,
        time: row.value("time")?,
        actor: row.json("actor")?,
        summary: row.try_get("summary")?,
        is_undone: row.try_get("is_undone")?,
    })
}

/// Lists the changes that can be undone, newest first.
pub(super) async fn history(
    db: impl SqliteExecutor<'_>,
    id: &DashboardId,
) -> Result<Vec<BoardChange>> {
    sqlx::query(
        "SELECT version, time, actor, summary, is_undone FROM dashboard_versions
         WHERE dashboard_id = ? ORDER BY version DESC LIMIT ?",
    )
    .bind(id.as_str())
    .bind(CHANGES_KEPT)
    .try_map(|row| change_from(&row))
    .fetch_all(db)
    .await
    .map_err(store_error)
}

pub(super) async fn list(db: impl SqliteExecutor<'_>, deleted: bool) -> Result<Vec<BoardRow>> {
    sqlx::query(
        "SELECT id, title, panels, d.version, time, actor, summary, is_undone
         FROM dashboards d JOIN dashboard_versions v ON dashboard_id = id AND v.version = d.version
         WHERE is_deleted = ? ORDER BY title COLLATE NOCASE, id",
    )
    .bind(deleted)
    .try_map(|row: SqliteRow| {
        Ok(BoardRow {
            id: row.try_get::<String, _>("id")?.into(),
            title: row.try_get("title")?,
            panels: row.try_get::<u32, _>("panels")? as usize,
            last_change: change_from(&row)?,
        })
    })
    .fetch_all(db)
    .await
    .map_err(store_error)
}

pub(super) async fn mark_undone(
    tx: &mut Transaction,
    id: &DashboardId,
    version: u32,
) -> Result<()> {
    sqlx::query(
        "UPDATE dashboard_versions SET is_undone = 1 WHERE dashboard_id = ? AND version = ?",
    )
    .bind(id.as_str())
    .bind(version)
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(())
}

pub(super) async fn announce(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    text: String,
    place: Place,
) -> Result<()> {
    let link = place.path();
    let event = NewEvent {
        incident_id: None,
        actor,
        body: EventBody::DashboardChanged { text, link },
    };
    append(tx, clock, event).await?;
    Ok(())
}

/// Writes the rows of a version, and drops those that are no longer kept. Returns how many boards there then are.
async fn write_rows(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    stored: &Stored,
    summary: &str,
) -> sqlx::Result<u32> {
    let Stored { id, version, board } = stored;
    sqlx::query("INSERT INTO dashboard_versions VALUES (?, ?, ?, ?, ?, 0, ?)")
        .bind(id.as_str())
        .bind(version)
        .bind(Sql(clock.data_time))
        .bind(Json(actor))
        .bind(summary)
        .bind(Json(board))
        .execute(&mut **tx)
        .await?;
    sqlx::query("INSERT OR REPLACE INTO dashboards VALUES (NULL, ?, ?, ?, ?, ?)")
        .bind(id.as_str())
        .bind(version)
        .bind(&board.title)
        .bind(board.panels.len() as u32)
        .bind(board.is_deleted)
        .execute(&mut **tx)
        .await?;
    let expired: Vec<String> = sqlx::query_scalar(
        "DELETE FROM dashboards WHERE number IN
         (SELECT number FROM dashboards WHERE is_deleted ORDER BY number DESC LIMIT -1 OFFSET ?) RETURNING id",
    )
    .bind(DELETED_KEPT)
    .fetch_all(&mut **tx)
    .await?;
    sqlx::query(
        "DELETE FROM dashboard_versions
         WHERE dashboard_id = ? AND version < ? OR dashboard_id IN (SELECT value FROM json_each(?))",
    )
    .bind(id.as_str())
    .bind(version.saturating_sub(CHANGES_KEPT))
    .bind(Json(expired))
    .execute(&mut **tx)
    .await?;
    sqlx::query_scalar("SELECT count(*) FROM dashboards WHERE NOT is_deleted")
        .fetch_one(&mut **tx)
        .await
}

/// Saves the board as its next version, with an event.
pub(super) async fn save(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    stored: &mut Stored,
    summary: &str,
) -> Result<()> {
    ensure_within_limits(&stored.board)?;
    stored.version += 1;
    let written = write_rows(tx, clock, actor, stored, summary).await;
    if written.map_err(store_error)? > MAX_BOARDS {
        let message = format!("There are already {MAX_BOARDS} dashboards");
        return Err(Problem::conflict(message, "Delete one first."));
    }
    let text = format!("Dashboard “{}”: {summary}", stored.board.title);
    announce(tx, clock, actor, text, Place::Dashboard(stored.id.clone())).await
}
