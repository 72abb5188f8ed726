//! The parts of a block that spans and logs have in common.

use std::collections::BTreeSet;

use rusqlite::params;

use super::codec;
use super::writer::{Transaction, json};
use sitrep_model::{Result, Time, TimeDelta, TraceId};
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row};

const BLOCK_BYTES: usize = 2 << 20;

/// How one signal's records are laid out in a block.
pub trait Layout: Sized + 'static {
    /// A record that borrows its text, from a batch or from another block.
    type Row<'a>;
    const SIGNAL: &'static str;
    /// The most records in a block. More compress better, and fewer are quicker to open for one
    /// trace.
    const BLOCK_RECORDS: usize;

    fn unpack(stored: &StoredBlock) -> Result<Self>;
    fn rows(&self) -> impl Iterator<Item = Self::Row<'_>>;
    fn stats<'a>(row: &Self::Row<'a>) -> RecordStats<'a>;
    /// Puts rows in the order in which they are stored.
    fn sort(rows: &mut [&Self::Row<'_>]);
    fn pack(rows: &[&Self::Row<'_>]) -> EncodedBlock;
}

/// What a record adds to its block's index entry.
pub struct RecordStats<'a> {
    pub time: Time,
    pub duration: TimeDelta,
    pub error: bool,
    pub service: &'a str,
    /// The approximate size of the record's text.
    pub bytes: usize,
}

pub struct EncodedBlock {
    pub trace_ids: Vec<TraceId>,
    /// The summary of a block of spans, which is all that a search without a filter reads.
    pub outline: Vec<u8>,
    pub data: Vec<u8>,
    /// The size of the data before compression.
    pub raw_bytes: usize,
}

pub struct NewBlock {
    signal: &'static str,
    min_time: Time,
    max_time: Time,
    pub records: usize,
    pub raw_bytes: usize,
    errors: usize,
    services: BTreeSet<String>,
    pub packed: EncodedBlock,
}

/// A block as it is read. A part that was not asked for is empty.
#[derive(Default)]
pub struct StoredBlock {
    /// The ids of the block's traces. They are uncompressed, sixteen bytes each, so that SQLite
    /// itself can search them.
    pub trace_ids: Vec<u8>,
    pub outline: Vec<u8>,
    pub data: Vec<u8>,
}

impl FromRow<'_, SqliteRow> for StoredBlock {
    fn from_row(row: &SqliteRow) -> sqlx::Result<StoredBlock> {
        Ok(StoredBlock {
            trace_ids: row.try_get("trace_ids")?,
            outline: row.try_get("outline")?,
            data: row.try_get("data")?,
        })
    }
}

impl StoredBlock {
    /// Reads all of a block but its outline.
    pub fn read(tx: Transaction, id: i64) -> Result<StoredBlock> {
        Ok(StoredBlock {
            trace_ids: tx.whole_blob("blocks", "trace_ids", id)?,
            outline: Vec::new(),
            data: tx.whole_blob("blocks", "data", id)?,
        })
    }

    pub fn trace_ids(&self) -> Result<Vec<TraceId>> {
        let ids: Option<_> = self
            .trace_ids
            .chunks(size_of::<TraceId>())
            .map(TraceId::from_bytes)
            .collect();
        ids.ok_or_else(|| codec::damaged("an invalid trace id"))
    }
}

/// Sorts rows and encodes them as blocks.
pub fn encode<L: Layout>(rows: &[L::Row<'_>]) -> Vec<NewBlock> {
    let mut rows: Vec<_> = rows.iter().collect();
    L::sort(&mut rows);
    let mut remaining = rows.as_slice();
    let mut blocks = Vec::new();
    while !remaining.is_empty() {
        let block = encode_first::<L>(remaining);
        remaining = &remaining[block.records..];
        blocks.push(block);
    }
    blocks
}

/// Encodes as many of the first rows as fit in one block.
fn encode_first<L: Layout>(rows: &[&L::Row<'_>]) -> NewBlock {
    let mut min_time = Time::MAX;
    let mut max_time = Time::MIN;
    let mut services = foldhash::HashSet::default();
    let mut records = 0;
    let mut bytes = 0;
    let mut errors = 0;
    while records < rows.len().min(L::BLOCK_RECORDS) && bytes < BLOCK_BYTES {
        let stats = L::stats(rows[records]);
        min_time = min_time.min(stats.time);
        max_time = max_time.max(stats.time + stats.duration);
        records += 1;
        bytes += stats.bytes;
        errors += usize::from(stats.error);
        services.insert(stats.service);
    }
    let packed = L::pack(&rows[..records]);
    let raw_bytes = bytes.max(packed.raw_bytes);
    let services = services.into_iter().map(str::to_owned).collect();
    NewBlock {
        signal: L::SIGNAL,
        min_time,
        max_time,
        records,
        raw_bytes,
        errors,
        services,
        packed,
    }
}

/// Inserts a block, and returns its id.
pub fn insert(tx: Transaction, block: &NewBlock, sealed: bool, arrival: Time) -> Result<i64> {
    let NewBlock {
        signal,
        min_time,
        max_time,
        services,
        packed,
        ..
    } = block;
    let [records, raw_bytes, errors] =
        [block.records, block.raw_bytes, block.errors].map(|count| count as i64);
    let trace_ids: Vec<u8> = packed.trace_ids.iter().flat_map(|id| id.bytes()).collect();
    let EncodedBlock { outline, data, .. } = packed;
    tx.execute(
        "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            signal,
            sealed,
            min_time.nanos(),
            max_time.nanos(),
            arrival.nanos(),
            records,
            raw_bytes,
            errors,
            json(services),
            trace_ids,
            outline,
            data
        ],
    )?;
    Ok(tx.last_id())
}
