//! The handle on `workspace.db`, which holds everything but telemetry. Each feature keeps its own SQL, and no code
//! outside the features gets this handle.

use std::path::Path;

use sitrep_model::Result;
use sitrep_sqlite::{Database, Transaction, store_error};
use sqlx::SqlitePool;
use tokio::sync::watch;

const MIGRATIONS: &[(&str, &str)] = &[
    (
        "initial",
        include_str!("../migrations/workspace/0001_initial.sql"),
    ),
    (
        "evidence",
        include_str!("../migrations/workspace/0002_evidence.sql"),
    ),
    (
        "environments",
        include_str!("../migrations/workspace/0003_environments.sql"),
    ),
    (
        "report drafts",
        include_str!("../migrations/workspace/0004_report_drafts.sql"),
    ),
    (
        "notice threads",
        include_str!("../migrations/workspace/0005_notice_threads.sql"),
    ),
    (
        "alert groups",
        include_str!("../migrations/workspace/0006_alert_groups.sql"),
    ),
    (
        "commits",
        include_str!("../migrations/workspace/0007_commits.sql"),
    ),
    (
        "signatures",
        include_str!("../migrations/workspace/0008_signatures.sql"),
    ),
    (
        "alerting",
        include_str!("../migrations/workspace/0009_alerting.sql"),
    ),
    (
        "dashboards",
        include_str!("../migrations/workspace/0010_dashboards.sql"),
    ),
];

#[derive(Clone)]
pub struct WorkspaceDb {
    db: Database,
    committed: watch::Sender<()>,
}

impl WorkspaceDb {
    pub async fn open(path: &Path) -> Result<WorkspaceDb> {
        Ok(WorkspaceDb {
            db: Database::open(path, MIGRATIONS).await?,
            committed: watch::Sender::new(()),
        })
    }

    pub async fn is_outdated(path: &Path) -> bool {
        Database::is_outdated(path, MIGRATIONS).await
    }

    pub fn reader(&self) -> &SqlitePool {
        self.db.reader()
    }

    pub async fn write(&self) -> Result<Transaction> {
        self.db.write().await
    }

    /// Commits, and wakes whoever follows the event log.
    pub async fn commit(&self, tx: Transaction) -> Result<()> {
        self.commit_without_events(tx).await?;
        self.wake_subscribers();
        Ok(())
    }

    /// Commits a transaction that added nothing to the event log.
    pub async fn commit_without_events(&self, tx: Transaction) -> Result<()> {
        tx.commit().await.map_err(store_error)
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.committed.subscribe()
    }

    pub fn wake_subscribers(&self) {
        self.committed.send_replace(());
    }

    pub async fn close(&self) {
        self.db.close().await;
    }
}

/// Returns the next id with that prefix, such as `apr-3`.
pub async fn next_id(tx: &mut Transaction, prefix: &str) -> Result<String> {
    sqlx::query_scalar("INSERT INTO counters VALUES (?, 1) ON CONFLICT DO UPDATE SET last = last + 1 RETURNING kind || '-' || last")
        .bind(prefix).fetch_one(&mut **tx).await.map_err(store_error)
}
