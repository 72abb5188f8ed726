//! The one connection that writes telemetry.
//!
//! It runs on its caller's thread. sqlx hands each statement to a thread of its own and back, and with the write lock
//! held those hand-overs cost more than the statements.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::blob::Blob;
use rusqlite::{CachedStatement, Connection, MAIN_DB, Params, Row, ToSql, TransactionBehavior};
use serde::Serialize;

use super::checkpoints::Checkpointer;
use super::group_commit::GroupCommit;
use sitrep_model::{Problem, Result};
use sitrep_sqlite::{BUSY_TIMEOUT, rusqlite_error};

/// The size at which the write-ahead log starts again, about 32 MB.
const WAL_PAGES: u32 = 8_000;
const STATEMENT_CACHE_SIZE: usize = 64;
/// The free pages that are not worth a vacuum, as merging frees pages and intake takes them again.
const FREE_PAGES_KEPT: i64 = 2_048;
const VACUUM_STEP_PAGES: i64 = 512;

/// The writing connection, until it is closed. Every method blocks its thread.
pub struct Writer {
    open: Mutex<Option<OpenWriter>>,
    commits: GroupCommit,
}

struct OpenWriter {
    connection: Connection,
    checkpointer: Checkpointer,
}

/// An open transaction. Its statements are compiled once.
#[derive(Clone, Copy)]
pub struct Transaction<'a>(&'a Connection);

impl Writer {
    /// Opens a file that already exists and has been migrated.
    pub fn open(path: &Path) -> Result<Writer> {
        let connect = || {
            let connection = Connection::open(path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection
                .pragma_update(None, "synchronous", "NORMAL")
                .map(|()| connection)
        };
        let connection = connect().map_err(rusqlite_error)?;
        connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE_SIZE);
        connection
            .pragma_update(None, "wal_autocheckpoint", WAL_PAGES)
            .map_err(rusqlite_error)?;
        let checkpointer = Checkpointer::start(connect().map_err(rusqlite_error)?)?;
        Ok(Writer {
            open: Mutex::new(Some(OpenWriter {
                connection,
                checkpointer,
            })),
            commits: GroupCommit::of(path),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Option<OpenWriter>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Commits all of `work`, or none if it fails. Holds the write lock throughout, so what it
    /// reads still holds when it writes.
    pub fn transaction<T>(&self, work: impl FnOnce(Transaction) -> Result<T>) -> Result<T> {
        let mut open = self.lock();
        let OpenWriter {
            connection,
            checkpointer,
        } = open
            .as_mut()
            .ok_or_else(|| Problem::unavailable("The store is closed"))?;
        let transaction = connection
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .map_err(rusqlite_error)?;
        let done = work(Transaction(&transaction))?;
        transaction.commit().map_err(rusqlite_error)?;
        checkpointer.note_commit();
        self.commits.note_commit();
        Ok(done)
    }

    /// Returns once every commit so far would survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.commits.sync()
    }

    /// Shrinks the file by the pages that deleting has left free, in steps between which intake can
    /// write.
    pub fn vacuum(&self) -> Result<()> {
        let counts =
            "SELECT freelist_count, page_count FROM pragma_freelist_count, pragma_page_count";
        let (free, all): (i64, i64) = self.transaction(|tx| tx.row(counts, []))?;
        if free > (all / 10).clamp(64, FREE_PAGES_KEPT) {
            for _ in 0..=free / VACUUM_STEP_PAGES {
                self.transaction(|tx| {
                    tx.0.pragma(None, "incremental_vacuum", VACUUM_STEP_PAGES, |_| Ok(()))
                        .map_err(rusqlite_error)
                })?;
            }
        }
        Ok(())
    }

    pub fn close(&self) {
        if let Some(OpenWriter { checkpointer, .. }) = self.lock().take() {
            checkpointer.stop();
        }
    }
}

impl<'a> Transaction<'a> {
    pub fn on(transaction: &'a rusqlite::Transaction) -> Transaction<'a> {
        Transaction(transaction)
    }

    fn prepare(self, statement: &str) -> Result<CachedStatement<'a>> {
        self.0.prepare_cached(statement).map_err(rusqlite_error)
    }

    /// Runs one statement, and returns how many rows changed.
    pub fn execute(self, statement: &str, values: impl Params) -> Result<usize> {
        self.prepare(statement)?
            .execute(values)
            .map_err(rusqlite_error)
    }

    /// Runs statements that are separated by semicolons. Each takes as many of the values as it has
    /// parameters.
    pub fn execute_each(self, statements: &str, values: &[&dyn ToSql]) -> Result<usize> {
        let execute = |statement: &str| {
            let mut statement = self.prepare(statement)?;
            let count = statement.parameter_count();
            statement.execute(&values[..count]).map_err(rusqlite_error)
        };
        statements.split(';').map(execute).sum()
    }

    pub fn rows<T: FromRow>(self, statement: &str, values: impl Params) -> Result<Vec<T>> {
        self.prepare(statement)?
            .query_map(values, |row| T::try_from(row))
            .and_then(Iterator::collect)
            .map_err(rusqlite_error)
    }

    /// Visits the rows one at a time, so that they never have to fit in memory together.
    pub fn for_each<T: FromRow>(
        self,
        statement: &str,
        values: impl Params,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.prepare(statement)?;
        let rows = statement.query_map(values, |row| T::try_from(row));
        for row in rows.map_err(rusqlite_error)? {
            visit(row.map_err(rusqlite_error)?)?;
        }
        Ok(())
    }

    pub fn row<T: FromRow>(self, statement: &str, values: impl Params) -> Result<T> {
        self.prepare(statement)?
            .query_one(values, |row| T::try_from(row))
            .map_err(rusqlite_error)
    }

    /// Opens a row's blob, of which any part can then be read without the rest.
    pub fn blob(self, table: &str, column: &str, id: i64) -> Result<Blob<'a>> {
        let opened = self.0.blob_open(MAIN_DB, table, column, id, true);
        opened.map_err(rusqlite_error)
    }

    pub fn whole_blob(self, table: &str, column: &str, id: i64) -> Result<Vec<u8>> {
        let blob = self.blob(table, column, id)?;
        let mut bytes = vec![0; blob.len()];
        blob.read_at_exact(&mut bytes, 0).map_err(rusqlite_error)?;
        Ok(bytes)
    }

    pub fn last_id(self) -> i64 {
        self.0.last_insert_rowid()
    }
}

/// A tuple of a row's columns.
pub trait FromRow: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error> {}

impl<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>> FromRow for T {}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only text for keys")
}
