//! Copies tables into a query's database.

use rusqlite::types::Value as Sql;
use rusqlite::{Connection, Statement, params_from_iter};
use serde_json::Value;
use sitrep_model::format::clip;
use sitrep_model::{ColumnKind, Sheet, Window};

use super::errors::QueryError;
use crate::parquet::{ParquetFile, RangeSource};
use crate::spreadsheet::is_value;

/// How many cells decide whether a text column looks like a column of values.
const SAMPLED_CELLS: usize = 50;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn create_table(db: &Connection, sheet: &Sheet) -> rusqlite::Result<()> {
    let declare = |(name, kind): (&String, &ColumnKind)| {
        let affinity = match kind {
            ColumnKind::Integer | ColumnKind::Boolean => "INTEGER",
            ColumnKind::Number => "REAL",
            ColumnKind::Date | ColumnKind::Time | ColumnKind::Text => "TEXT",
        };
        format!("{} {affinity}", quoted(name))
    };
    let columns = Vec::from_iter(sheet.table.columns.iter().zip(&sheet.kinds).map(declare));
    let name = quoted(&sheet.name);
    db.execute_batch(&format!("CREATE TABLE {name} ({})", columns.join(", ")))
}

fn begin_insert<'a>(
    db: &'a Connection,
    sheet: &Sheet,
    positions: &[usize],
) -> rusqlite::Result<Statement<'a>> {
    let names = positions.iter().map(|it| quoted(&sheet.table.columns[*it]));
    db.execute_batch("BEGIN")?;
    db.prepare(&format!(
        "INSERT INTO {} ({}) VALUES ({})",
        quoted(&sheet.name),
        Vec::from_iter(names).join(", "),
        vec!["?"; positions.len()].join(", ")
    ))
}

pub fn load_sheet(db: &Connection, sheet: Sheet) -> rusqlite::Result<()> {
    let mut insert = begin_insert(db, &sheet, &Vec::from_iter(0..sheet.kinds.len()))?;
    let bound = |cell: Value| match cell {
        Value::String(text) => Sql::Text(text),
        Value::Bool(flag) => Sql::Integer(flag.into()),
        other => other
            .as_i64()
            .map(Sql::Integer)
            .or(other.as_f64().map(Sql::Real))
            .unwrap_or(Sql::Null),
    };
    for row in sheet.table.rows {
        insert.execute(params_from_iter(row.into_iter().map(bound)))?;
    }
    db.execute_batch("COMMIT")
}

/// Loads the window's rows, with the columns at the positions in `wanted`. The others stay null.
pub fn load_file(
    db: &Connection,
    file: &ParquetFile,
    source: &mut dyn RangeSource,
    mut wanted: Vec<usize>,
    window: Window,
) -> Result<(), QueryError> {
    if wanted.is_empty() {
        wanted.push(file.time_position());
    }
    let mut insert = begin_insert(db, file.schema(), &wanted)?;
    file.read(source, &wanted, window, |row| {
        insert.execute(params_from_iter(row))?;
        Ok::<(), QueryError>(())
    })?;
    Ok(db.execute_batch("COMMIT")?)
}

/// Warns of a text column that looks like numbers or times, since SQLite computes with text and says nothing.
pub fn misleading_text(sheet: &Sheet, column: usize) -> Option<String> {
    if sheet.kinds[column] != ColumnKind::Text {
        return None;
    }
    let texts = || {
        sheet
            .table
            .rows
            .iter()
            .filter_map(|row| row[column].as_str())
    };
    let sample = || texts().take(SAMPLED_CELLS);
    if 2 * sample().filter(|text| is_value(text)).count() <= sample().count() {
        return None;
    }
    let example = texts()
        .find(|text| !is_value(text))
        .or_else(|| texts().find(|text| text.parse::<f64>().is_err()))?;
    Some(format!(
        "{}.{} is text, such as {:?}, so arithmetic and comparisons on it can be wrong.",
        sheet.name,
        sheet.table.columns[column],
        clip(example, 40)
    ))
}
