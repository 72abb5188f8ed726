//! The handle to the store, and the state that its clones share.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use sitrep_model::{Problem, Result, ServiceId};
use sitrep_sqlite::{Database, Disk, store_error};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::cardinality::CardinalityLimiter;
use super::deduplication::RecentRecords;
use super::snapshots::Snapshots;
use super::writer::Writer;
use super::{service_versions, upgrade};
use crate::directory::ServiceSeen;
use crate::source::VersionSeen;

const MIGRATIONS: &[(&str, &str)] = &[
    (
        "initial",
        include_str!("../../../../migrations/telemetry/0001_initial.sql"),
    ),
    (
        "environments and series",
        include_str!("../../../../migrations/telemetry/0002_environments_and_series.sql"),
    ),
    (
        "cluster",
        include_str!("../../../../migrations/telemetry/0003_cluster.sql"),
    ),
];

/// Sitrep's own store of telemetry. Clones share one open file.
#[derive(Clone)]
pub struct SqliteStore(pub(super) Arc<Shared>);

pub(super) struct Shared {
    /// Runs the migrations, and after that only reads.
    pub db: Database,
    pub writer: Writer,
    pub disk: Disk,
    pub limiter: CardinalityLimiter,
    pub snapshots: Snapshots,
    pub recent_records: Arc<RecentRecords>,
    /// The weight of the small blocks written since merging last caught up.
    pub backlog: AtomicUsize,
    /// The weight of the chunks written since they were last merged.
    pub chunk_backlog: AtomicUsize,
    pub merge_lock: Arc<Mutex<()>>,
}

impl SqliteStore {
    pub async fn is_outdated(path: &Path) -> bool {
        Database::is_outdated(path, MIGRATIONS).await
    }

    pub async fn open(path: &Path) -> Result<SqliteStore> {
        let db = Database::open(path, MIGRATIONS).await?;
        let snapshots = Snapshots::of(path);
        let recent_records = snapshots.read(RecentRecords::load).await?;
        let store = SqliteStore(Arc::new(Shared {
            db,
            writer: Writer::open(path)?,
            disk: Disk::under(path.parent().unwrap_or(path)),
            limiter: CardinalityLimiter::default(),
            snapshots,
            recent_records: Arc::new(recent_records),
            backlog: AtomicUsize::new(0),
            chunk_backlog: AtomicUsize::new(0),
            merge_lock: Arc::default(),
        }));
        if store.0.snapshots.read(upgrade::is_pending).await? {
            store.with_writer(upgrade::run).await?;
        }
        store.0.limiter.reload(&store.0.db).await?;
        Ok(store)
    }

    pub async fn close(&self) {
        self.0.snapshots.close().await;
        let store = self.clone();
        if let Err(error) = spawn_blocking(move || store.0.writer.close()).await {
            tracing::error!(%error, "the telemetry writer did not close");
        }
        self.0.db.close().await;
    }

    pub fn disk(&self) -> &Disk {
        &self.0.disk
    }

    /// Returns a number that grows whenever any process stores a record.
    pub async fn revision(&self) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT coalesce(sum(seq), 0) FROM sqlite_sequence");
        query
            .fetch_one(self.0.db.reader())
            .await
            .map_err(store_error)
    }

    /// Lists the stored services of every environment.
    pub async fn services(&self) -> Result<Vec<ServiceSeen>> {
        service_versions::services(&self.0.db).await
    }

    /// Lists a service's newest versions, once for each of its ids.
    pub async fn versions(&self, service: &[ServiceId]) -> Result<Vec<VersionSeen>> {
        service_versions::versions(&self.0.db, service).await
    }

    /// Deletes all telemetry.
    pub async fn clear(&self) -> Result<()> {
        const CLEAR: &str = "
            DELETE FROM batches; DELETE FROM sightings; DELETE FROM arrivals; DELETE FROM blocks; DELETE FROM shelves;
            DELETE FROM trace_blocks; DELETE FROM span_rollups; DELETE FROM senders; DELETE FROM streams; DELETE FROM chunks;
            DELETE FROM metric_rollups; DELETE FROM sender_states; DELETE FROM recent_records;
            DELETE FROM cluster_objects; DELETE FROM cluster_sightings";
        self.with_writer(|writer| writer.transaction(|tx| tx.execute_each(CLEAR, &[])))
            .await?;
        self.0.recent_records.clear();
        self.0.limiter.reload(&self.0.db).await
    }

    /// Runs `work` with the writer, on a thread that may block.
    pub(super) async fn with_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        spawn_blocking(move || work(&store.0.writer))
            .await
            .map_err(Problem::internal)?
    }
}
