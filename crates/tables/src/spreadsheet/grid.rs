//! A file's cells as text, before any has a meaning, and the limits on them.

use std::collections::BTreeSet;

use sitrep_model::{ErrorCode, Problem};

use super::values::is_value;

pub const MAX_BYTES: usize = 10 << 20;
pub const MAX_ROWS: usize = 200_000;
pub const MAX_COLUMNS: usize = 100;
pub const MAX_CELLS: usize = 2_000_000;
/// How many rows at the top of a file are searched for its delimiter and its header.
pub const SAMPLED_ROWS: usize = 100;
/// Reading stops after this many cells, which include the empty ones that `MAX_CELLS` does not count.
const MAX_CELLS_READ: usize = 2 * MAX_CELLS;

pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    /// Returns the text in a column, which is empty if the row is too short.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn filled_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| is_value(cell))
    }
}

/// The rows that are not empty.
#[derive(Default)]
pub struct Grid {
    pub rows: Vec<Row>,
    pub is_comma_separated: bool,
    /// The columns in which a workbook stores numbers. Their text has a decimal point.
    pub stored_numbers: BTreeSet<usize>,
    cells_read: usize,
}

impl Grid {
    pub fn push(&mut self, row: Row) -> Result<(), Problem> {
        self.cells_read += row.cells.len();
        if self.cells_read > MAX_CELLS_READ || self.rows.len() >= MAX_ROWS + SAMPLED_ROWS {
            return Err(too_many_cells());
        }
        self.rows.push(row);
        Ok(())
    }
}

pub fn unreadable(message: impl AsRef<str>, hint: &str) -> Problem {
    Problem::invalid(message, format!("{hint} Nothing was attached."))
}

pub fn too_many_cells() -> Problem {
    too_large(&format!(
        "{MAX_ROWS} rows, {MAX_COLUMNS} columns and {MAX_CELLS} cells"
    ))
}

pub fn too_large(limit: &str) -> Problem {
    Problem::new(
        ErrorCode::TooLarge,
        format!("A file has at most {limit}"),
        "Export only the incident's hours, or fewer columns.",
    )
}
