//! Deletes the telemetry that arrived longest ago, in steps between which intake can write, and
//! shrinks the file.

use rusqlite::params;

use super::ARRIVAL_PERIOD;
use super::store::SqliteStore;
use super::writer::{Transaction, Writer};
use sitrep_model::{HOUR, NANOSECOND, Result, Time, TimeDelta};
use sitrep_sqlite::{Sql, store_error};

/// How much telemetry is kept. Age counts from arrival, so imported history stays.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub max_age: TimeDelta,
    pub max_bytes: u64,
}

/// Deletes some of the records that arrived before `?1`.
const DELETE_RECORDS: &str = "
    DELETE FROM blocks WHERE id IN (SELECT id FROM blocks WHERE arrived_at < ?1 ORDER BY arrived_at, id LIMIT 8);
    DELETE FROM chunks WHERE id IN (SELECT id FROM chunks WHERE arrived_at < ?1 ORDER BY arrived_at, id LIMIT 64)";

/// Deletes some of the rows that describe deleted records. `?1` is the earliest arrival that is
/// kept, and `?2` is its period.
const DELETE_METADATA: &str = "
    DELETE FROM span_rollups WHERE id IN (SELECT id FROM span_rollups WHERE first_arrival < ?1 AND arrived_at < ?1 LIMIT 512);
    DELETE FROM metric_rollups WHERE id IN (SELECT id FROM metric_rollups WHERE arrived_at < ?1 LIMIT 512);
    DELETE FROM recent_records WHERE id IN (SELECT id FROM recent_records ORDER BY id LIMIT 64) AND arrived_at < ?1;
    DELETE FROM batches WHERE fingerprint IN (SELECT fingerprint FROM batches WHERE arrived_at < ?1 LIMIT 512);
    DELETE FROM streams WHERE id IN (SELECT id FROM streams WHERE period < ?2 LIMIT 512);
    DELETE FROM trace_blocks WHERE shelf = (SELECT min(id) FROM shelves WHERE arrived_at < ?1);
    DELETE FROM shelves WHERE id = (SELECT min(id) FROM shelves WHERE arrived_at < ?1)";

/// Deletes some of the states that ended before `?1`. One that still holds stays for as long as its source is seen.
const DELETE_CLUSTER_STATES: &str = "
    DELETE FROM cluster_sightings WHERE arrived_at < ?1;
    DELETE FROM cluster_objects WHERE id IN (
        SELECT id FROM cluster_objects AS object WHERE arrived_at < ?1
        AND (valid_to < 9223372036854775807 OR NOT EXISTS (SELECT 1 FROM cluster_sightings WHERE source = object.source))
        LIMIT 512)";

const DELETE_ARRIVALS: &str = "DELETE FROM arrivals WHERE period < ?2";

/// Deletes the senders and versions that have no data left, and moves each `first_seen` up to the
/// data that is kept.
const DELETE_SENDERS: &str = "
    DELETE FROM senders WHERE id NOT IN (SELECT sender FROM streams);
    DELETE FROM sender_states WHERE arrived_at < ?1;
    DELETE FROM sightings WHERE period < ?2;
    UPDATE sightings SET first_seen = min(last_seen, max(sightings.first_seen, kept.first_seen))
    FROM (SELECT service, min(first_seen) AS first_seen FROM arrivals GROUP BY service) AS kept
    WHERE kept.service = sightings.service";

impl SqliteStore {
    /// Deletes what is too old, and then the oldest of the rest until the store is small enough.
    pub async fn enforce(&self, retention: Retention, wall_time: Time) -> Result<()> {
        self.delete_before(wall_time - retention.max_age).await?;
        while self.used_bytes().await? > retention.max_bytes {
            // Finds the arrival of the last row that one step deletes, or `Time::MAX` if fewer are left.
            // Chunks differ widely in size, so a step takes 256 KiB of them.
            let Sql(oldest): Sql<Time> = sqlx::query_scalar(
                "SELECT min(coalesce((SELECT arrived_at FROM blocks ORDER BY arrived_at LIMIT 1 OFFSET 7), ?1),
                            coalesce((SELECT min(arrived_at) FROM (
                                SELECT arrived_at, sum(size) OVER (ORDER BY arrived_at, id) AS bytes
                                FROM (SELECT id, arrived_at, max(length(data), 4096) AS size FROM chunks ORDER BY arrived_at LIMIT 64)) WHERE bytes >= 64 * 4096), ?1))",
            )
            .bind(Sql(Time::MAX))
            .fetch_one(self.0.db.reader())
            .await.map_err(store_error)?;
            let deleted = self.delete(DELETE_RECORDS, oldest + NANOSECOND).await?;
            let cutoff = wall_time.min(oldest + NANOSECOND);
            // The last hour's sightings keep the present state of a cluster.
            let cluster_cutoff = cutoff.min(wall_time - HOUR);
            while self.delete(DELETE_CLUSTER_STATES, cluster_cutoff).await? {}
            self.delete_metadata(cutoff).await?;
            if !deleted {
                break;
            }
        }
        self.with_writer(Writer::vacuum).await
    }

    async fn delete_before(&self, cutoff: Time) -> Result<()> {
        while self.delete(DELETE_RECORDS, cutoff).await? {}
        while self.delete(DELETE_CLUSTER_STATES, cutoff).await? {}
        self.delete_metadata(cutoff).await
    }

    async fn delete_metadata(&self, cutoff: Time) -> Result<()> {
        let Sql(kept_from): Sql<Time> = sqlx::query_scalar(
            "SELECT min(?1, coalesce((SELECT min(arrived_at) FROM blocks), ?1), coalesce((SELECT min(arrived_at) FROM chunks), ?1))",
        )
        .bind(Sql(cutoff))
        .fetch_one(self.0.db.reader())
        .await.map_err(store_error)?;
        while self.delete(DELETE_METADATA, kept_from).await? {}
        if self.delete(DELETE_ARRIVALS, kept_from).await? {
            self.delete(DELETE_SENDERS, kept_from).await?;
            self.0.limiter.reload(&self.0.db).await?;
        }
        Ok(())
    }

    /// Runs one step of deleting, and returns whether anything changed.
    async fn delete(&self, statements: &'static str, before: Time) -> Result<bool> {
        let delete = move |tx: Transaction| {
            tx.execute_each(
                statements,
                params![before.nanos(), before.floor(ARRIVAL_PERIOD).nanos()],
            )
        };
        Ok(self
            .with_writer(move |writer| writer.transaction(delete))
            .await?
            > 0)
    }

    /// Returns the size of `telemetry.db`, without its free pages.
    pub async fn used_bytes(&self) -> Result<u64> {
        let query = sqlx::query_scalar(
            "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
        );
        query
            .fetch_one(self.0.db.reader())
            .await
            .map_err(store_error)
    }
}
