//! Merges small blocks into sealed ones, which keep a trace's spans together and are in the trace
//! index.

use super::blocks::{self, Layout, StoredBlock};
use super::store::SqliteStore;
use super::trace_index;
use super::writer::{Writer, json};
use sitrep_model::{Result, Time};
use sitrep_sqlite::{Sql, store_error};

// Small blocks are merged once they reach any of these three limits.
const MERGE_BLOCKS: usize = 256;
const MERGE_RECORDS: usize = 65_536;
const MERGE_BYTES: usize = 16 << 20;

/// The total [`weight`] of the blocks that make one merge.
pub const MERGE_WEIGHT: usize = 1 << 24;

/// Returns how much a small block adds towards the next merge.
pub fn weight(records: usize, raw_bytes: usize) -> usize {
    (MERGE_WEIGHT / MERGE_BLOCKS)
        .max(records * (MERGE_WEIGHT / MERGE_RECORDS))
        .max(raw_bytes * (MERGE_WEIGHT / MERGE_BYTES))
}

/// Merges the small blocks that came first, if there are enough. Returns whether there were.
pub async fn merge<L: Layout>(store: &SqliteStore) -> Result<bool> {
    let db = &store.0.db;
    let mut candidates: Vec<(i64, i64, i64, Sql<Time>)> = sqlx::query_as(
        "SELECT id, records, raw_bytes, arrived_at FROM blocks INDEXED BY unsealed_blocks
         WHERE signal = ? AND sealed = 0 ORDER BY id LIMIT ?",
    )
    .bind(L::SIGNAL)
    .bind(MERGE_BLOCKS as i64)
    .fetch_all(db.reader())
    .await
    .map_err(store_error)?;
    let mut total = 0;
    let last = candidates.iter().position(|(_, records, raw_bytes, _)| {
        total += weight(*records as usize, *raw_bytes as usize);
        total >= MERGE_WEIGHT
    });
    let Some(last) = last else { return Ok(false) };
    candidates.truncate(last + 1);
    let ids = json(&candidates.iter().map(|(id, ..)| *id).collect::<Vec<_>>());
    let newest_arrival = candidates
        .iter()
        .map(|(.., Sql(arrival))| *arrival)
        .max()
        .unwrap_or_default();

    let stored: Vec<StoredBlock> = sqlx::query_as(
        "SELECT trace_ids, outline, data FROM blocks WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id",
    )
    .bind(&ids)
    .fetch_all(db.reader())
    .await
    .map_err(store_error)?;
    let replace = move |writer: &Writer| {
        let small: Vec<L> = stored
            .into_iter()
            .map(|block| L::unpack(&block))
            .collect::<Result<_>>()?;
        let merged = blocks::encode::<L>(&small.iter().flat_map(L::rows).collect::<Vec<_>>());
        let entries = trace_index::Entries::of_blocks(&merged);
        writer.transaction(|tx| {
            let (left,): (i64,) = tx.row(
                "SELECT count(*) FROM blocks WHERE id IN (SELECT value FROM json_each(?))",
                [&ids],
            )?;
            // Retention or another process took some of them first.
            if left < candidates.len() as i64 {
                return Ok(());
            }
            tx.execute(
                "DELETE FROM blocks WHERE id IN (SELECT value FROM json_each(?))",
                [&ids],
            )?;
            let mut first_block = None;
            for block in &merged {
                first_block.get_or_insert(blocks::insert(tx, block, true, newest_arrival)?);
            }
            trace_index::add(
                tx,
                L::SIGNAL,
                entries,
                first_block.unwrap_or_default(),
                newest_arrival,
            )
        })
    };
    store.with_writer(replace).await.map(|()| true)
}
