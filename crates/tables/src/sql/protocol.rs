//! What the server and the worker send each other. Each message is a line of JSON.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sitrep_model::{Result, Sheet, Table, Window};

use crate::parquet::FileSpec;

pub const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub sheets: Vec<Sheet>,
    pub files: Vec<FileSpec>,
    /// The rows of the files that the query sees.
    pub window: Window,
    /// The names of all tables, for a query that names another.
    pub table_names: Vec<String>,
    pub sql: String,
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    pub table: Table,
    /// What could make the result mislead.
    pub caveats: Vec<String>,
    /// The columns of each of the job's files.
    pub schemas: Vec<Sheet>,
}

#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    /// Asks for parts of the job's file at that position. The server sends their bytes, with nothing between them.
    Fetch {
        file: usize,
        ranges: Vec<Range<u64>>,
    },
    Done(Result<Output>),
}

/// Returns the words of a query in lower case, among which are the names of all tables that it reads.
pub fn words_in(sql: &str) -> HashSet<String> {
    sql.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .map(str::to_lowercase)
        .collect()
}
