//! Finds the blocks that hold a trace. The index is split into segments of bounded size, which the
//! schema calls `shelves`.
//!
//! Only sealed blocks are indexed, which keeps intake to one row a batch and gives a trace about one entry instead of
//! one for each service that took part. A look-up searches the few unsealed blocks as well.

use foldhash::HashSet;
use rusqlite::params;

use super::blocks::NewBlock;
use super::scanner::{LISTED_COLUMNS, ListedBlock, ListedRow};
use super::writer::{Transaction, json};
use sitrep_model::{Result, Time, TraceId};

/// The entries at which a segment is full. Trace ids are random, so a merge rewrites most of a
/// segment, while a look-up searches every segment.
const SEGMENT_ENTRIES: i64 = 1 << 18;

/// Hashes a trace id. Readers check the whole id, so a collision only costs an extra read.
fn trace_key(id: &[u8]) -> i32 {
    xxhash_rust::xxh3::xxh3_64(id) as i32
}

/// The index entries of one merge, sorted and ready to bind. Each has a trace key in its high half,
/// and its block's index within the merge in its low half.
pub struct Entries {
    count: usize,
    json: String,
}

impl Entries {
    pub fn of_blocks(blocks: &[NewBlock]) -> Entries {
        Entries::of_traces(blocks.iter().map(|block| block.packed.trace_ids.as_slice()))
    }

    /// Takes the trace ids of each block.
    pub fn of_traces<'a>(blocks: impl IntoIterator<Item = &'a [TraceId]>) -> Entries {
        let mut entries = Vec::new();
        for (ids, index) in blocks.into_iter().zip(0..) {
            entries.extend(
                ids.iter()
                    .map(|id| i64::from(trace_key(&id.bytes())) << 32 | index),
            );
        }
        entries.sort_unstable();
        entries.dedup();
        Entries {
            count: entries.len(),
            json: json(&entries),
        }
    }
}

/// Indexes the blocks of one merge, which have consecutive ids from `first_block`.
pub fn add(
    tx: Transaction,
    signal: &str,
    entries: Entries,
    first_block: i64,
    arrival: Time,
) -> Result<()> {
    let (segment,): (i64,) = tx.row(
        "INSERT INTO shelves VALUES ((SELECT max(id) FROM shelves WHERE signal = ?1 AND entries < ?4), ?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET entries = entries + ?2, arrived_at = max(arrived_at, ?3) RETURNING id",
        params![signal, entries.count as i64, arrival.nanos(), SEGMENT_ENTRIES],
    )?;
    let insert = "INSERT INTO trace_blocks SELECT ?, value >> 32, ? + (value & 0xffffffff) FROM json_each(?)";
    tx.execute(insert, params![segment, first_block, entries.json])
        .map(drop)
}

/// Lists the blocks that may hold the trace.
pub fn blocks_of(tx: Transaction, signal: &str, id: TraceId) -> Result<Vec<ListedBlock>> {
    let rows: Vec<ListedRow> = tx.rows(
        &format!(
            "SELECT {LISTED_COLUMNS} FROM blocks WHERE id IN (
                 SELECT block FROM shelves CROSS JOIN trace_blocks
                 WHERE shelves.signal = ?1 AND shelf = shelves.id AND trace_key = ?2)
             UNION ALL
             SELECT {LISTED_COLUMNS} FROM blocks INDEXED BY unsealed_blocks
             WHERE signal = ?1 AND sealed = 0 AND instr(trace_ids, ?3)"
        ),
        params![signal, trace_key(&id.bytes()), id.bytes()],
    )?;
    Ok(rows.into_iter().map(ListedBlock::from).collect())
}

/// Lists the ids of the sealed blocks that may hold any of the traces.
pub fn sealed_blocks_of(
    tx: Transaction,
    signal: &str,
    traces: &HashSet<[u8; size_of::<TraceId>()]>,
) -> Result<HashSet<i64>> {
    let keys = Vec::from_iter(traces.iter().map(|id| trace_key(id)));
    let rows: Vec<(i64,)> = tx.rows(
        "SELECT block FROM shelves CROSS JOIN json_each(?2) AS wanted CROSS JOIN trace_blocks
         WHERE shelves.signal = ?1 AND shelf = shelves.id AND trace_key = wanted.value",
        params![signal, json(&keys)],
    )?;
    Ok(rows.into_iter().map(|(id,)| id).collect())
}
