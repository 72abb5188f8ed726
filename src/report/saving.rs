//! Stores what a person does to a block: an edit, a move, or saying that it still holds. Each takes a [`Person`], so
//! that no agent's path can reach it.

use sitrep_model::{Actor, Block, Clock, Content, IncidentId, Person, Problem, Result};
use sitrep_sqlite::{Sql, store_error};
use sqlx::SqliteExecutor;

use super::history::{BlockChange, LATEST, NewEntry, add_entry, blocks};
use super::service::Reports;

/// A block as an editor saw it. One that had been removed has version 0.
#[derive(Clone, Copy, Debug)]
pub struct SeenBlock {
    pub id: u32,
    pub version: u32,
}

impl SeenBlock {
    /// Checks whether an edit of it would lose nobody's words: the block is as it was seen, or only the draft has moved
    /// on. `earlier` are the blocks of the version that was seen.
    pub(super) fn can_replace(self, current: Option<&Block>, earlier: &[Block]) -> bool {
        let was_drafted = earlier.iter().any(|it| it.id == self.id && it.is_drafted());
        self.version == current.map_or(0, |block| block.version)
            || was_drafted && current.is_some_and(Block::is_drafted)
    }
}

pub(super) fn no_such_block() -> Problem {
    Problem::not_found(
        "There is no such block",
        "It may have been removed already.",
    )
}

fn conflict(current: Option<&Block>) -> Problem {
    let message = match current {
        Some(current) => format!("{} has changed this block", current.author),
        None => "Someone has removed this block".to_owned(),
    };
    Problem::conflict(
        message,
        "Yours was not saved, and is still in the editor. Read theirs, then merge or replace it.",
    )
}

/// Returns the newest event that the author of a version knew of.
pub(super) async fn known_at(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
    version: u32,
) -> Result<Option<i64>> {
    sqlx::query_scalar(
        "SELECT max(known_seq) FROM report_entries WHERE incident_id = ? AND number = ?",
    )
    .bind(Sql(incident_id))
    .bind(version)
    .fetch_one(db)
    .await
    .map_err(store_error)
}

impl Reports {
    /// Stores a person's edit, unless the block has changed since they saw it, and returns the new version.
    pub(super) async fn store_edit(
        &self,
        clock: Clock,
        person: &Person,
        incident_id: &IncidentId,
        seen: Option<SeenBlock>,
        content: Option<Content>,
    ) -> Result<u32> {
        let mut tx = self.db.write().await?;
        let latest = blocks(&mut *tx, incident_id, LATEST).await?;
        let current = seen.and_then(|seen| latest.into_iter().find(|block| block.id == seen.id));
        if let Some(current) = &current
            && Some(&current.content) == content.as_ref()
        {
            return Ok(current.version);
        }
        let mut known_seq = None;
        if let Some(seen) = seen
            && seen.version != current.as_ref().map_or(0, |current| current.version)
        {
            let earlier = blocks(&mut *tx, incident_id, seen.version).await?;
            if !seen.can_replace(current.as_ref(), &earlier) {
                return Err(conflict(current.as_ref()));
            }
            // The draft moved on under the editor, so the edit is of the earlier time.
            known_seq = known_at(&mut *tx, incident_id, seen.version).await?;
        }
        // A new title or annotation does not make a chart's or a table's data any newer.
        if let (Some(current), Some(content)) = (&current, &content)
            && content.shows_the_same_data(&current.content)
        {
            known_seq = known_seq.or(known_at(&mut *tx, incident_id, current.version).await?);
        }
        let summary = match (&current, &content) {
            (None, Some(content)) => format!("Added to the report's {}", content.section.label()),
            (Some(_), Some(content)) => format!("Edited the report's {}", content.section.label()),
            (Some(current), None) => format!(
                "Removed from the report's {}",
                current.content.section.label()
            ),
            (None, None) => return Err(no_such_block()),
        };
        // A block that was removed meanwhile comes back as a new one.
        let changes = vec![BlockChange {
            id: current.map(|current| current.id),
            content,
        }];
        let author = Actor::Person(person.clone());
        let entry = NewEntry {
            known_seq,
            ..NewEntry::new(&author, summary, changes)
        };
        let version = add_entry(&mut tx, clock, incident_id, entry).await?;
        self.db.commit(tx).await?;
        Ok(version)
    }

    /// Records that a block which was flagged as out of date still holds, and returns the new version.
    pub async fn confirm(
        &self,
        clock: Clock,
        person: &Person,
        incident_id: &IncidentId,
        seen: SeenBlock,
    ) -> Result<u32> {
        let mut tx = self.db.write().await?;
        let latest = blocks(&mut *tx, incident_id, LATEST).await?;
        let block = latest
            .into_iter()
            .find(|it| it.id == seen.id)
            .ok_or_else(no_such_block)?;
        if block.version != seen.version {
            return Err(Problem::conflict(
                format!("{} has changed this block", block.author),
                "Read it again.",
            ));
        }
        let author = Actor::Person(person.clone());
        let summary = format!(
            "Confirmed a block of the report's {}",
            block.content.section.label()
        );
        let changes = vec![BlockChange {
            id: Some(block.id),
            content: Some(block.content),
        }];
        let version = add_entry(
            &mut tx,
            clock,
            incident_id,
            NewEntry::new(&author, summary, changes),
        )
        .await?;
        self.db.commit(tx).await?;
        Ok(version)
    }

    /// Swaps a block with the one above or below it in its section, and returns the new version.
    pub async fn move_block(
        &self,
        clock: Clock,
        person: &Person,
        incident_id: &IncidentId,
        id: u32,
        up: bool,
    ) -> Result<u32> {
        let mut tx = self.db.write().await?;
        let mut latest = blocks(&mut *tx, incident_id, LATEST).await?;
        let from = latest
            .iter()
            .position(|it| it.id == id)
            .ok_or_else(no_such_block)?;
        let section = latest[from].content.section;
        let to = if up {
            from.checked_sub(1)
        } else {
            Some(from + 1)
        };
        let is_in_section = |to: &usize| {
            latest
                .get(*to)
                .is_some_and(|it| it.content.section == section)
        };
        let Some(to) = to.filter(is_in_section) else {
            return Err(Problem::conflict(
                "The block is at the edge of its section",
                "To put it in another section, edit it.",
            ));
        };
        latest.swap(from, to);
        let author = Actor::Person(person.clone());
        let summary = format!("Moved a block of the report's {}", section.label());
        let entry = NewEntry {
            order: Some(latest.iter().map(|block| block.id).collect()),
            ..NewEntry::new(&author, summary, Vec::new())
        };
        let version = add_entry(&mut tx, clock, incident_id, entry).await?;
        self.db.commit(tx).await?;
        Ok(version)
    }
}
