//! Stores a batch: any thread encodes it, and the one writer commits it.

use std::sync::atomic::Ordering;

use rusqlite::params;
use tokio::sync::OwnedMutexGuard;

use super::log_columns::{LogBlock, LogRow};
use super::metrics::{self, compaction, streams};
use super::span_columns::{SpanBlock, SpanRow};
use super::store::SqliteStore;
use super::writer::Transaction;
use super::{blocks, merge, service_versions, span_rollups};
use crate::source::VersionSeen;
use sitrep_model::{Batch, Rejected, Result, Time};

/// The backlog at which intake waits for merging, which would otherwise never catch up under a
/// flood.
const MAX_BACKLOG: usize = 6 * merge::MERGE_WEIGHT;
/// Chunks are merged without waiting for their turn at this many points. A chunk itself weighs as much as some points.
const MAX_CHUNK_BACKLOG: usize = 1_000_000;
const CHUNK_WEIGHT: usize = 20;

/// The outcome of storing a batch.
pub struct Written {
    /// False if the same payload was stored before.
    pub is_new: bool,
    /// The numbers of spans and logs that had not been stored with another payload.
    pub new_spans: usize,
    pub new_logs: usize,
    /// The services and versions that the batch has records of.
    pub versions: Vec<VersionSeen>,
}

impl SqliteStore {
    /// Starts merging early under a flood, and waits for it when the backlog is too long. Await it
    /// before each [`SqliteStore::write`].
    pub async fn apply_backpressure(&self) -> Result<()> {
        if self.0.chunk_backlog.load(Ordering::Relaxed) > MAX_CHUNK_BACKLOG {
            self.compact_metrics().await?;
        }
        let backlog = self.0.backlog.load(Ordering::Relaxed);
        if backlog > MAX_BACKLOG {
            return self.compact().await;
        }
        if backlog > 2 * merge::MERGE_WEIGHT
            && let Ok(guard) = self.0.merge_lock.clone().try_lock_owned()
        {
            let store = self.clone();
            // A failure is logged where it happens, and reaches senders once the backlog is too long.
            tokio::spawn(async move { store.merge_all(guard).await });
        }
        Ok(())
    }

    /// Stores the batch in one transaction, except for the records that a limit leaves out. Blocks
    /// its thread.
    pub fn write(
        &self,
        mut batch: Batch,
        arrival: Time,
        rejected: &mut Rejected,
    ) -> Result<Written> {
        self.0.limiter.apply(&mut batch, rejected);
        let versions = service_versions::in_batch(&batch, arrival);
        if versions.is_empty() {
            return Ok(Written {
                is_new: true,
                new_spans: 0,
                new_logs: 0,
                versions,
            });
        }
        self.0.disk.ensure_room()?;
        let mut claim = self.0.recent_records.claim(&mut batch);
        let span_rows: Vec<SpanRow> = batch.spans.iter().map(SpanRow::from).collect();
        let mut blocks = blocks::encode::<SpanBlock>(&span_rows);
        blocks.extend(blocks::encode::<LogBlock>(
            &batch.logs.iter().map(LogRow::from).collect::<Vec<_>>(),
        ));
        let traits = span_rows.iter().map(|row| row.record.traits);
        let rollups = span_rollups::of_spans(batch.spans.iter().zip(traits));
        let metrics = streams::hash_streams(batch.metrics);

        let is_new = self.0.writer.transaction(|tx| {
            if tx.execute(
                "INSERT OR IGNORE INTO batches VALUES (?, ?)",
                params![batch.fingerprint, arrival.nanos()],
            )? == 0
            {
                return Ok(false);
            }
            for seen in &versions {
                service_versions::add(tx, seen, arrival)?;
            }
            for block in &blocks {
                self.0.backlog.fetch_add(
                    merge::weight(block.records, block.raw_bytes),
                    Ordering::Relaxed,
                );
                blocks::insert(tx, block, false, arrival)?;
            }
            claim.insert(tx, arrival)?;
            span_rollups::add(tx, rollups, arrival)?;
            let chunks = metrics::intake::insert(tx, &metrics, arrival, rejected)?;
            let points: usize = metrics.iter().map(|hashed| hashed.streams.len()).sum();
            let weight = points + CHUNK_WEIGHT * chunks;
            self.0.chunk_backlog.fetch_add(weight, Ordering::Relaxed);
            Ok(true)
        })?;
        claim.stored = is_new;
        Ok(Written {
            is_new,
            new_spans: batch.spans.len(),
            new_logs: batch.logs.len(),
            versions,
        })
    }

    /// Returns once all that has been written would survive a power cut. Blocks its thread.
    pub fn sync(&self) -> Result<()> {
        self.0.writer.sync()
    }

    /// Merges small blocks for as long as there are enough of them, and computes the stale rollups again.
    pub async fn compact(&self) -> Result<()> {
        self.merge_all(self.0.merge_lock.clone().lock_owned().await)
            .await?;
        self.repeat_while_room(metrics::rollups::repair_next).await
    }

    /// Merges the chunks of metric points that are there now. The less often it runs, the less it has to rewrite.
    pub async fn compact_metrics(&self) -> Result<()> {
        self.0.chunk_backlog.store(0, Ordering::Relaxed);
        let newest = |tx: Transaction| tx.row("SELECT coalesce(max(id), 0) FROM chunks", []);
        let (last_id,): (i64,) = self.0.snapshots.read(newest).await?;
        self.repeat_while_room(move |tx| compaction::merge_next(tx, last_id))
            .await
    }

    /// Runs a step until it returns false, each time in a transaction of its own, so that intake can write in between.
    async fn repeat_while_room(
        &self,
        step: impl Fn(Transaction) -> Result<bool> + Copy + Send + 'static,
    ) -> Result<()> {
        while self.0.disk.ensure_room().is_ok()
            && self
                .with_writer(move |writer| writer.transaction(step))
                .await?
        {}
        Ok(())
    }

    async fn merge_all(&self, _guard: OwnedMutexGuard<()>) -> Result<()> {
        while self.0.disk.ensure_room().is_ok() {
            let merges = [
                merge::merge::<SpanBlock>(self).await?,
                merge::merge::<LogBlock>(self).await?,
            ];
            let merged = merge::MERGE_WEIGHT * merges.into_iter().filter(|merged| *merged).count();
            if merged == 0 {
                break;
            }
            self.0
                .backlog
                .update(Ordering::Relaxed, Ordering::Relaxed, |backlog| {
                    backlog.saturating_sub(merged)
                });
        }
        self.0.backlog.store(0, Ordering::Relaxed);
        Ok(())
    }
}
