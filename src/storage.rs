//! Maintenance of the two stores: compaction, retention, disk space and copies.

use std::path::{Path, PathBuf};

use sitrep_model::{Problem, Result, ScenarioId, Time};
use sitrep_sqlite::{Sql, store_error};
use sitrep_telemetry::{Retention, SqliteStore};

use crate::events::expire_evidence;
use crate::workspace_db::WorkspaceDb;

pub(crate) const WORKSPACE_FILE: &str = "workspace.db";
pub(crate) const TELEMETRY_FILE: &str = "telemetry.db";
/// The files that hold everything in a data folder.
pub const STORE_FILES: [&str; 2] = [WORKSPACE_FILE, TELEMETRY_FILE];

/// Checks whether opening the folder's stores would convert them to a newer format.
pub async fn needs_upgrade(folder: &Path) -> bool {
    WorkspaceDb::is_outdated(&folder.join(WORKSPACE_FILE)).await
        || SqliteStore::is_outdated(&folder.join(TELEMETRY_FILE)).await
}

#[derive(Clone, Debug)]
pub struct DiskUsage {
    pub telemetry_bytes: u64,
    pub free_bytes: Option<u64>,
    /// Why intake is refused, if it is.
    pub full: Option<Problem>,
}

/// Where a demo was left.
#[derive(Clone, Copy)]
pub(crate) struct SavedDemo {
    pub data_time: Time,
    pub scenario: ScenarioId,
}

pub fn holds_stores(folder: &Path) -> bool {
    STORE_FILES.iter().any(|file| folder.join(file).exists())
}

/// Checks whether `path` is one of the folder's stores, or one of the files that SQLite keeps beside them.
pub fn is_store_file(folder: &Path, path: &Path) -> bool {
    let (Ok(folder), Ok(path)) = (folder.canonicalize(), path.canonicalize()) else {
        return false;
    };
    let names = STORE_FILES
        .iter()
        .flat_map(|file| ["", "-wal", "-shm"].map(|suffix| format!("{file}{suffix}")));
    names
        .map(|name| folder.join(name))
        .any(|store| store == path)
}

/// Makes a consistent copy of each store in another folder, while a server goes on writing.
pub async fn copy_stores(from: &Path, to: &Path) -> Result<()> {
    // The workspace goes first, so that the telemetry which it cites is in the copy.
    for file in STORE_FILES {
        sitrep_sqlite::copy(&from.join(file), &to.join(file)).await?;
    }
    Ok(())
}

/// Reads every page of both stores, and fails if one is damaged.
pub async fn verify_stores(folder: &Path) -> Result<()> {
    for file in STORE_FILES {
        sitrep_sqlite::verify(&folder.join(file)).await?;
    }
    Ok(())
}

pub struct Storage {
    folder: PathBuf,
    db: WorkspaceDb,
    store: SqliteStore,
}

impl Storage {
    pub(crate) fn new(folder: &Path, db: WorkspaceDb, store: SqliteStore) -> Storage {
        Storage {
            folder: folder.to_owned(),
            db,
            store,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub async fn compact(&self) -> Result<()> {
        self.store.compact().await
    }

    pub async fn compact_metrics(&self) -> Result<()> {
        self.store.compact_metrics().await
    }

    /// Deletes old telemetry, and old evidence that nothing cites. Incidents and the event log never expire.
    pub async fn enforce_retention(&self, wall_time: Time, retention: Retention) -> Result<()> {
        let telemetry = self.store.enforce(retention, wall_time).await;
        let evidence = expire_evidence(&self.db, wall_time - retention.max_age).await;
        telemetry.and(evidence)
    }

    /// Fails if the disk is too full for telemetry.
    pub fn ensure_room(&self) -> Result<()> {
        self.store.disk().ensure_room()
    }

    pub fn maintain_disk_reserve(&self) -> Result<()> {
        self.store
            .disk()
            .maintain_reserve()
            .map_err(|cause| Problem::unavailable(&cause).with_source(cause))
    }

    pub async fn usage(&self) -> Result<DiskUsage> {
        let telemetry_bytes = self.store.used_bytes().await?;
        let disk = self.store.disk();
        Ok(DiskUsage {
            telemetry_bytes,
            free_bytes: disk.free_bytes(),
            full: disk.ensure_room().err(),
        })
    }

    /// Returns `None` until a demo has been written in full.
    pub(crate) async fn saved_demo(&self) -> Result<Option<SavedDemo>> {
        let row: Option<(Sql<Time>, String)> =
            sqlx::query_as("SELECT now, scenario FROM demo_clock")
                .fetch_optional(self.db.reader())
                .await
                .map_err(store_error)?;
        Ok(row.and_then(|(Sql(data_time), name)| {
            Some(SavedDemo {
                data_time,
                scenario: ScenarioId::named(&name)?,
            })
        }))
    }

    pub(crate) async fn save_demo(&self, demo: SavedDemo) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query("INSERT OR REPLACE INTO demo_clock VALUES (1, ?, ?)")
            .bind(Sql(demo.data_time))
            .bind(demo.scenario.name())
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        self.db.commit_without_events(tx).await
    }

    /// Empties both stores, for the demo and the lab. People and credentials stay, so that browsers stay signed in.
    pub(crate) async fn erase(&self) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query(
            "DELETE FROM incidents; DELETE FROM events; DELETE FROM evidence; DELETE FROM releases;
             DELETE FROM adjustments; DELETE FROM reports; DELETE FROM alerts; DELETE FROM approvals;
             DELETE FROM hypotheses; DELETE FROM memories; DELETE FROM upstream_tools;
             DELETE FROM report_entries; DELETE FROM report_changes; DELETE FROM report_drafts; DELETE FROM notice_threads; DELETE FROM change_sets;
             DELETE FROM deployed_commits; DELETE FROM commit_ranges; DELETE FROM signatures; DELETE FROM signature_verdicts;
             DELETE FROM attachments; DELETE FROM diffs; DELETE FROM environments; DELETE FROM known_services; DELETE FROM unplaced_releases;
             DELETE FROM unplaced_incidents;
             DELETE FROM rules; DELETE FROM rule_searches; DELETE FROM silences; DELETE FROM slos; DELETE FROM slo_counts;
             DELETE FROM dashboards; DELETE FROM dashboard_versions; DELETE FROM dashboard_proposals;
             DELETE FROM demo_clock; DELETE FROM evidence_bases;
             DELETE FROM evidence_expiry;",
        ).execute(&mut *tx).await.map_err(store_error)?;
        self.db.commit_without_events(tx).await?;
        self.store.clear().await
    }

    pub(crate) async fn close(&self) {
        self.db.close().await;
        self.store.close().await;
    }
}
