//! Read-only connections for queries that decode as they read, and so run on a thread of their own.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, OpenFlags};
use sitrep_model::{Problem, Result};
use sitrep_sqlite::{BUSY_TIMEOUT, rusqlite_error};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::catalogue_cache::CatalogueCache;
use super::scanner::Scanner;
use super::writer::Transaction;

const CONNECTIONS: u32 = 4;

pub struct Snapshots {
    permits: Arc<Semaphore>,
    connections: Arc<Connections>,
}

pub struct Connections {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    pub catalogues: CatalogueCache,
}

pub fn open_read_only(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .map_err(rusqlite_error)?;
    connection
        .busy_timeout(BUSY_TIMEOUT)
        .map_err(rusqlite_error)?;
    Ok(connection)
}

impl Connections {
    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on one snapshot of the store. Blocks its thread.
    pub fn with_snapshot<T>(&self, work: impl FnOnce(Transaction) -> Result<T>) -> Result<T> {
        let reused = self.idle().pop();
        let mut connection = reused.map_or_else(|| open_read_only(&self.path), Ok)?;
        let snapshot = connection.transaction().map_err(rusqlite_error)?;
        let outcome = work(Transaction::on(&snapshot));
        drop(snapshot);
        self.idle().push(connection);
        outcome
    }
}

impl Snapshots {
    pub fn of(path: &Path) -> Snapshots {
        Snapshots {
            permits: Arc::new(Semaphore::new(CONNECTIONS as usize)),
            connections: Arc::new(Connections {
                path: path.to_owned(),
                idle: Mutex::default(),
                catalogues: CatalogueCache::default(),
            }),
        }
    }

    /// Runs `work` on one snapshot of the store.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.scan(|scanner| work(scanner.tx)).await
    }

    /// Does the same for work that may take several cores.
    pub async fn scan<T: Send + 'static>(
        &self,
        work: impl FnOnce(Scanner) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.permits.clone().acquire_owned().await;
        let permit = permit.map_err(|_| Problem::unavailable("The store is closed"))?;
        let connections = self.connections.clone();
        let read = move || {
            let _permit = permit;
            let connections = &*connections;
            connections.with_snapshot(|tx| work(Scanner { tx, connections }))
        };
        spawn_blocking(read).await.map_err(Problem::internal)?
    }

    /// Waits for the reads that are under way, and closes every connection.
    pub async fn close(&self) {
        let _all = self.permits.acquire_many(CONNECTIONS).await;
        self.permits.close();
        self.connections.idle().clear();
    }
}
