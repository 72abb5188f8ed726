//! A report is stored as its history. Each entry holds the blocks that it changed, and a version has the latest
//! content of each block up to that entry.

use std::collections::HashSet;

use sitrep_model::{
    Actor, Block, Clock, Content, EventBody, IncidentId, Person, Problem, ReportEntry, Result,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::service::Reports;
use crate::events::{NewEvent, append};

const MAX_BLOCKS: usize = 200;
/// The ids below this one are reserved for the draft's blocks.
const FIRST_FREE_ID: u32 = 11;
pub(super) const LATEST: u32 = u32::MAX;

pub(super) struct BlockChange {
    /// `None` adds a block.
    pub id: Option<u32>,
    /// `None` removes the block.
    pub content: Option<Content>,
}

pub(super) struct NewEntry<'a> {
    pub author: &'a Actor,
    pub reviewer: Option<&'a Person>,
    pub summary: String,
    pub undoes: Option<u32>,
    pub changes: Vec<BlockChange>,
    /// The ids of the blocks in a new order.
    pub order: Option<Vec<u32>>,
    /// The newest event that the author can have known of, if that is not the newest of all.
    pub known_seq: Option<i64>,
}

impl<'a> NewEntry<'a> {
    pub fn new(author: &'a Actor, summary: String, changes: Vec<BlockChange>) -> NewEntry<'a> {
        NewEntry {
            author,
            reviewer: None,
            summary,
            undoes: None,
            changes,
            order: None,
            known_seq: None,
        }
    }
}

fn block_from(row: SqliteRow) -> sqlx::Result<Block> {
    Ok(Block {
        id: row.try_get("id")?,
        version: row.try_get("version")?,
        content: row.json("content")?,
        author: row.json("author")?,
        reviewer: row.optional_json("reviewer")?,
    })
}

fn entry_from(row: SqliteRow) -> sqlx::Result<ReportEntry> {
    Ok(ReportEntry {
        number: row.try_get("number")?,
        time: row.value("time")?,
        author: row.json("author")?,
        reviewer: row.optional_json("reviewer")?,
        summary: row.try_get("summary")?,
        undoes: row.try_get("undoes")?,
        is_undone: false,
    })
}

/// Reads the blocks of a version. A block's author is whoever first gave it this content, so an undo brings back the
/// author with the text. An action item that Sitrep has closed keeps the author that it had while it waited.
pub(super) async fn blocks(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
    version: u32,
) -> Result<Vec<Block>> {
    let mut blocks = sqlx::query(
        "SELECT block AS id, entry AS version, content, author, reviewer
         FROM (SELECT block, max(entry) AS entry, content FROM report_changes
               WHERE incident_id = ?1 AND entry <= ?2 GROUP BY block) AS latest
         JOIN report_entries ON incident_id = ?1 AND number =
             (SELECT min(entry) FROM report_changes
              WHERE incident_id = ?1 AND block = latest.block AND (content = latest.content
                  OR latest.content -> 'closed_by' NOTNULL AND content ->> 'closes_on_fix'
                  AND json_remove(content, '$.done', '$.closes_on_fix') = json_remove(latest.content, '$.done', '$.closed_by')))
         ORDER BY (SELECT key FROM json_each(
                      (SELECT block_order FROM report_entries WHERE incident_id = ?1 AND number <= ?2 AND block_order NOTNULL
                       ORDER BY number DESC LIMIT 1)) WHERE value = latest.block) NULLS LAST, block",
    )
    .bind(Sql(incident_id))
    .bind(version)
    .try_map(block_from)
    .fetch_all(db)
    .await
    .map_err(store_error)?;
    blocks.sort_by_key(|block| block.content.section);
    Ok(blocks)
}

pub(super) async fn entries(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
) -> Result<Vec<ReportEntry>> {
    let mut entries =
        sqlx::query("SELECT * FROM report_entries WHERE incident_id = ? ORDER BY number DESC")
            .bind(Sql(incident_id))
            .try_map(entry_from)
            .fetch_all(db)
            .await
            .map_err(store_error)?;
    let mut undone = HashSet::new();
    for entry in &mut entries {
        entry.is_undone = undone.contains(&entry.number);
        if !entry.is_undone {
            undone.extend(entry.undoes);
        }
    }
    Ok(entries)
}

pub(super) async fn announce(
    tx: &mut Transaction,
    clock: Clock,
    incident_id: &IncidentId,
    actor: &Actor,
    text: String,
) -> Result<()> {
    append(
        tx,
        clock,
        NewEvent {
            incident_id: Some(incident_id),
            actor,
            body: EventBody::ReportChanged { text },
        },
    )
    .await?;
    Ok(())
}

/// Adds an entry, and returns the new version.
pub(super) async fn insert_entry(
    tx: &mut Transaction,
    clock: Clock,
    incident_id: &IncidentId,
    entry: NewEntry<'_>,
) -> Result<u32> {
    let number: u32 = sqlx::query_scalar(
        "INSERT INTO report_entries SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3, ?4, ?5, ?6,
             coalesce(?7, (SELECT max(seq) FROM events), 0), ?8
         FROM report_entries WHERE incident_id = ?1 RETURNING number",
    )
    .bind(Sql(incident_id))
    .bind(Sql(clock.data_time))
    .bind(Json(entry.author))
    .bind(entry.reviewer.map(Json))
    .bind(&entry.summary)
    .bind(entry.undoes)
    .bind(entry.known_seq)
    .bind(entry.order.map(Json))
    .fetch_one(&mut **tx)
    .await
    .map_err(store_error)?;
    let adds_blocks = entry.changes.iter().any(|change| change.id.is_none());
    for change in entry.changes {
        sqlx::query(
            "INSERT INTO report_changes SELECT ?1, coalesce(?2, max(coalesce(max(block), 0) + 1, ?5)), ?3, ?4
             FROM report_changes WHERE incident_id = ?1",
        )
        .bind(Sql(incident_id))
        .bind(change.id)
        .bind(number)
        .bind(change.content.map(Json))
        .bind(FIRST_FREE_ID)
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    }
    if adds_blocks && blocks(&mut **tx, incident_id, number).await?.len() > MAX_BLOCKS {
        return Err(Problem::conflict(
            format!("A report has at most {MAX_BLOCKS} blocks"),
            "Remove some first.",
        ));
    }
    Ok(number)
}

/// Adds an entry with its event, and returns the new version.
pub(super) async fn add_entry(
    tx: &mut Transaction,
    clock: Clock,
    incident_id: &IncidentId,
    entry: NewEntry<'_>,
) -> Result<u32> {
    let author = entry.author;
    let reviewed = entry
        .reviewer
        .map(|person| format!(", reviewed by {}", person.name));
    let text = format!("{}{}", entry.summary, reviewed.unwrap_or_default());
    let number = insert_entry(tx, clock, incident_id, entry).await?;
    announce(tx, clock, incident_id, author, text).await?;
    Ok(number)
}

pub(super) fn content_of(blocks: &[Block], id: u32) -> Option<Content> {
    blocks
        .iter()
        .find(|block| block.id == id)
        .map(|block| block.content.clone())
}

impl Reports {
    /// Returns the blocks of a version, or of the latest, in the order of the page.
    pub async fn blocks(
        &self,
        incident_id: &IncidentId,
        version: Option<u32>,
    ) -> Result<Vec<Block>> {
        blocks(self.db.reader(), incident_id, version.unwrap_or(LATEST)).await
    }

    /// Lists the report's history, newest first.
    pub async fn entries(&self, incident_id: &IncidentId) -> Result<Vec<ReportEntry>> {
        entries(self.db.reader(), incident_id).await
    }

    /// Checks whether that incident's report has been opened, or with none, any incident's.
    pub async fn exists(&self, incident_id: Option<&IncidentId>) -> Result<bool> {
        sqlx::query_scalar(
            "SELECT EXISTS (SELECT 1 FROM report_entries WHERE ?1 IS NULL OR incident_id = ?1)",
        )
        .bind(Sql(incident_id))
        .fetch_one(self.db.reader())
        .await
        .map_err(store_error)
    }
}
