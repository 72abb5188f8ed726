//! Runs one query on a database of its own, in memory.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Instant;

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use serde_json::Value;
use sitrep_model::format::clip;
use sitrep_model::{Result, Sheet, Table};

use super::errors::{QueryError, explain};
use super::load::{create_table, load_file, load_sheet, misleading_text};
use super::protocol::{Job, Output, TIME_LIMIT, words_in};
use super::sums;
use crate::parquet::{ParquetFile, RangeSource};

pub const MEMORY_MIB: usize = 256;
pub const MAX_COLUMNS: usize = 40;
const MAX_VALUE_BYTES: i32 = 1 << 20;
const MAX_CELL: usize = 300;
const ROWS_COUNTED: usize = 1_000_000;

/// Gives the bytes of a job's files.
pub trait Files {
    /// Returns the source of the file at that position in the job.
    fn source(&mut self, file: usize) -> &mut dyn RangeSource;
}

fn only_reads(context: &AuthContext) -> Authorization {
    match context.action {
        AuthAction::Function {
            function_name: "load_extension" | "fts3_tokenizer",
        } => Authorization::Deny,
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => Authorization::Allow,
        _ => Authorization::Deny,
    }
}

fn cell(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        // Twelve digits, so that a sum of prices does not end in 0000001.
        ValueRef::Real(number) => format!("{number:.11e}").parse().unwrap_or(number).into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            clip(&String::from_utf8_lossy(bytes), MAX_CELL).into()
        }
    }
}

fn open_database() -> rusqlite::Result<Connection> {
    let mut db = Connection::open_in_memory()?;
    db.execute_batch(&format!(
        "PRAGMA hard_heap_limit = {}; PRAGMA temp_store = MEMORY",
        MEMORY_MIB << 20
    ))?;
    // The first use of these functions declares a table, which the authorizer would refuse.
    db.execute_batch("SELECT 1 FROM json_each('[]'), json_tree('[]')")?;
    sums::register(&db)?;
    db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    // The server kills a slow worker. This limit is for when the server has itself been killed.
    let started = Instant::now();
    db.progress_handler(10_000, Some(move || started.elapsed() > TIME_LIMIT))?;
    Ok(db)
}

/// The columns that a query reads.
struct ColumnsRead {
    /// Each column's table and name.
    reported: BTreeSet<(String, String)>,
    sql: String,
}

impl ColumnsRead {
    /// Compiles the query, which fails unless it only reads.
    fn of(db: &mut Connection, sql: &str) -> rusqlite::Result<ColumnsRead> {
        let (sender, receiver) = mpsc::channel();
        db.authorizer(Some(move |context: AuthContext| {
            if let AuthAction::Read {
                table_name,
                column_name,
            } = context.action
            {
                let _ = sender.send((table_name.to_owned(), column_name.to_owned()));
            }
            only_reads(&context)
        }))?;
        db.prepare(sql)?;
        db.authorizer(None::<fn(AuthContext) -> Authorization>)?;
        Ok(ColumnsRead {
            reported: receiver.try_iter().collect(),
            sql: sql.to_owned(),
        })
    }

    /// Returns their positions in this table.
    fn positions_in(&self, sheet: &Sheet) -> Vec<usize> {
        // SQLite does not report the columns on which USING or NATURAL joins.
        let words = words_in(&self.sql);
        let is_read = |column: &String| {
            self.reported
                .contains(&(sheet.name.clone(), column.clone()))
                || words.contains("using") && words.contains(column)
                || words.contains("natural")
        };
        let columns = &sheet.table.columns;
        (0..columns.len())
            .filter(|position| is_read(&columns[*position]))
            .collect()
    }
}

fn select(db: &mut Connection, sql: &str, limit: usize) -> rusqlite::Result<Table> {
    db.execute_batch("PRAGMA query_only = ON")?;
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    db.authorizer(Some(|context: AuthContext| only_reads(&context)))?;
    let mut statement = db.prepare(sql)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(rusqlite::Error::InvalidQuery);
    }
    let columns: Vec<String> = statement
        .column_names()
        .map(|name| clip(name, 60))
        .collect();
    if columns.len() > MAX_COLUMNS {
        return Err(rusqlite::Error::InvalidColumnIndex(columns.len()));
    }
    let mut table = Table {
        columns,
        ..Table::default()
    };
    let mut rows = statement.query([])?;
    while table.total < ROWS_COUNTED
        && let Some(row) = rows.next()?
    {
        table.total += 1;
        if table.rows.len() < limit {
            table.rows.push(
                (0..table.columns.len())
                    .map(|column| row.get_ref(column).map(cell))
                    .collect::<Result<_, _>>()?,
            );
        }
    }
    Ok(table)
}

fn load_and_select(
    job: &mut Job,
    opened: &[ParquetFile],
    files: &mut dyn Files,
) -> Result<Output, QueryError> {
    let mut db = open_database()?;
    let schemas = Vec::from_iter(opened.iter().map(|file| file.schema().clone()));
    for sheet in job.sheets.iter().chain(&schemas) {
        create_table(&db, sheet)?;
    }
    let read = ColumnsRead::of(&mut db, &job.sql)?;
    let mut caveats = Vec::new();
    for sheet in std::mem::take(&mut job.sheets) {
        for position in read.positions_in(&sheet) {
            let noted = sheet
                .caveats
                .iter()
                .filter(|(column, _)| *column == sheet.table.columns[position]);
            caveats.extend(noted.map(|(_, text)| text.clone()));
            caveats.extend(misleading_text(&sheet, position));
        }
        load_sheet(&db, sheet)?;
    }
    for (position, file) in opened.iter().enumerate() {
        let name = &file.schema().name;
        if !words_in(&job.sql).contains(name) {
            continue;
        }
        let wanted = read.positions_in(file.schema());
        load_file(&db, file, files.source(position), wanted, job.window)?;
        let [from, to] =
            [job.window.from, job.window.to].map(|it| it.utc().format("%Y-%m-%d %H:%M"));
        caveats.push(format!("{name} has only its rows from {from} to {to} UTC."));
    }
    Ok(Output {
        table: select(&mut db, &job.sql, job.limit)?,
        caveats,
        schemas,
    })
}

/// Runs a job in this process, whose SQLite is from then on held to the sandbox's cap on memory.
pub fn run(mut job: Job, files: &mut dyn Files) -> Result<Output> {
    let mut opened = Vec::new();
    for (position, spec) in job.files.iter().enumerate() {
        opened.push(ParquetFile::open(spec.clone(), files.source(position))?);
    }
    let schemas = job
        .sheets
        .iter()
        .chain(opened.iter().map(ParquetFile::schema));
    let signatures = Vec::from_iter(schemas.map(Sheet::signature));
    load_and_select(&mut job, &opened, files).map_err(|error| match error {
        QueryError::Sqlite(error) => explain(error, &job.table_names, &signatures),
        QueryError::Other(problem) => problem,
    })
}
