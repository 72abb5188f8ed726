//! Reading, making and changing boards. Only a person changes one.

use std::sync::Arc;

use sitrep_model::format::{clip, count};
use sitrep_model::page::{BoardChange, BoardRow};
use sitrep_model::{Actor, Board, Clock, DashboardId, Panel, Person, Problem, Result};

use super::edits::Edit;
use super::store::{self, Stored};
use super::{fields, file, proposal, undo};
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

/// An undo quotes the change that it undoes, which can be an undo in its turn.
const QUOTED_SUMMARY: usize = 200;

pub struct Dashboards {
    pub(super) db: WorkspaceDb,
    pub(super) telemetry: Arc<Telemetry>,
}

/// What a change led to.
#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    pub id: DashboardId,
    pub version: u32,
    pub summary: String,
}

impl Saved {
    fn of(stored: Stored, summary: String) -> Saved {
        Saved {
            id: stored.id,
            version: stored.version,
            summary,
        }
    }
}

impl Dashboards {
    pub(crate) fn new(db: WorkspaceDb, telemetry: Arc<Telemetry>) -> Dashboards {
        Dashboards { db, telemetry }
    }

    pub async fn list(&self) -> Result<Vec<BoardRow>> {
        store::list(self.db.reader(), false).await
    }

    pub async fn list_deleted(&self) -> Result<Vec<BoardRow>> {
        store::list(self.db.reader(), true).await
    }

    /// Returns a board, also one that is deleted and can still be restored.
    pub async fn find(&self, id: &DashboardId) -> Result<Option<Stored>> {
        store::find(self.db.reader(), id).await
    }

    pub async fn get(&self, id: &DashboardId) -> Result<Stored> {
        store::get(self.db.reader(), id).await
    }

    pub async fn history(&self, id: &DashboardId) -> Result<Vec<BoardChange>> {
        store::history(self.db.reader(), id).await
    }

    pub async fn export(&self, id: &DashboardId) -> Result<String> {
        Ok(file::write(&self.get(id).await?.board))
    }

    pub async fn create(
        &self,
        clock: Clock,
        person: &Person,
        title: &str,
        panels: Vec<Panel>,
    ) -> Result<Saved> {
        let mut board = Board {
            title: fields::title(title)?,
            ..Board::default()
        };
        panels.into_iter().for_each(|panel| board.add(panel));
        let summary = "Created the dashboard".to_owned();
        self.insert(clock, person, board, summary).await
    }

    /// Makes a new board of a file's. Its services and metrics need not exist yet.
    pub async fn import(&self, clock: Clock, person: &Person, bytes: &[u8]) -> Result<Saved> {
        let board = file::read(bytes)?;
        let summary = format!("Imported {}", count(board.panels.len(), "panel"));
        self.insert(clock, person, board, summary).await
    }

    async fn insert(
        &self,
        clock: Clock,
        person: &Person,
        board: Board,
        summary: String,
    ) -> Result<Saved> {
        let mut tx = self.db.write().await?;
        let mut stored = Stored::unsaved(&mut tx, board).await?;
        let actor = Actor::Person(person.clone());
        store::save(&mut tx, clock, &actor, &mut stored, &summary).await?;
        self.db.commit(tx).await?;
        Ok(Saved::of(stored, summary))
    }

    /// Applies an edit to the latest version. `seen` is the version that the person saw: the edit is refused if it
    /// would overwrite something that has changed since. Without it, the edit is of the latest.
    pub async fn edit(
        &self,
        clock: Clock,
        person: &Person,
        id: &DashboardId,
        seen: Option<u32>,
        edit: Edit,
    ) -> Result<Saved> {
        let mut tx = self.db.write().await?;
        let mut stored = store::get(&mut *tx, id).await?;
        stored.ensure_not_deleted()?;
        let before = stored.board.clone();
        let seen = store::version(&mut *tx, id, seen.unwrap_or(stored.version)).await?;
        let summary = edit.apply(&mut stored.board, seen.as_ref())?;
        if stored.board != before {
            let actor = Actor::Person(person.clone());
            store::save(&mut tx, clock, &actor, &mut stored, &summary).await?;
            self.db.commit(tx).await?;
        }
        Ok(Saved::of(stored, summary))
    }

    /// Undoes the change that made `version`, as a new version. Undoing a deletion restores the board.
    pub async fn undo(
        &self,
        clock: Clock,
        person: &Person,
        id: &DashboardId,
        version: u32,
    ) -> Result<Saved> {
        let mut tx = self.db.write().await?;
        let mut stored = store::get(&mut *tx, id).await?;
        if version != stored.version {
            stored.ensure_not_deleted()?;
        }
        let history = store::history(&mut *tx, id).await?;
        let change = history.into_iter().find(|it| it.version == version);
        let after = store::version(&mut *tx, id, version).await?;
        let (Some(change), Some(after)) = (change, after) else {
            let message = format!("Version {version} is not among those that are kept");
            return Err(Problem::not_found(message, "History lists them."));
        };
        let before = store::version(&mut *tx, id, version - 1).await?;
        let reverted = match change.is_undone {
            true => stored.board.clone(),
            false => undo::revert(before.as_ref(), &after, &stored.board)?,
        };
        if reverted == stored.board {
            let hint = "History shows what has happened since.";
            return Err(Problem::conflict("That has already been undone", hint));
        }
        let summary = match stored.board.is_deleted {
            true => "Restored the dashboard".to_owned(),
            false => format!("Undid: {}", clip(&change.summary, QUOTED_SUMMARY)),
        };
        stored.board = reverted;
        store::mark_undone(&mut tx, id, version).await?;
        let actor = Actor::Person(person.clone());
        store::save(&mut tx, clock, &actor, &mut stored, &summary).await?;
        proposal::note_undo(&mut tx, &stored, version).await?;
        self.db.commit(tx).await?;
        Ok(Saved::of(stored, summary))
    }
}
