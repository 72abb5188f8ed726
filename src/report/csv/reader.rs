//! Reads a whole file within its limits, and words the errors.

use std::io::Read;

use sitrep_model::format::clip;
use sitrep_model::{ErrorCode, Problem, Result, Sheet, Table};

use super::columns::{Ambiguity, Cell, Column, infer_hints};
use super::hints::Hints;
use super::layout::{self, Row, SAMPLED_ROWS};
use super::totals::drop_totals;

pub const MAX_BYTES: usize = 10 << 20;
const MAX_ROWS: usize = 200_000;
const MAX_COLUMNS: usize = 100;
const MAX_CELLS: usize = 2_000_000;
/// Reading stops after this many cells, which include the empty ones that `MAX_CELLS` does not count.
const MAX_CELLS_READ: usize = 2 * MAX_CELLS;
const MAX_CELL_BYTES: usize = 32 << 10;

/// Reads a CSV file as the table `name`. The sheet's notes say what was skipped or assumed.
pub fn read(name: &str, bytes: &[u8], hints: Hints) -> Result<Sheet> {
    let text = decode(bytes)?;
    let delimiter = layout::detect_delimiter(&text);
    let mut cells_read = 0;
    let mut rows = Vec::new();
    for row in layout::rows(&text, delimiter).take(MAX_ROWS + SAMPLED_ROWS) {
        cells_read += row.cells.len();
        if cells_read > MAX_CELLS_READ {
            break;
        }
        rows.push(row);
    }

    let mut notes = Vec::new();
    let header = layout::take_header(&mut rows, &mut notes).ok_or_else(|| {
        unreadable(
            "This file is empty",
            "Choose a CSV file with a header and rows.",
        )
    })?;
    if let Some(value) = layout::value_in_header(&header) {
        let message = format!(
            "Line {} should name the columns, but has the value {:?}",
            header.line,
            clip(value, 40)
        );
        return Err(unreadable(message, "Add a header row."));
    }
    rows.retain(|row| row.cells != header.cells);
    layout::drop_units(&mut rows, &mut notes);
    layout::drop_footer(&mut rows, &header, &mut notes);
    let rows = drop_totals(rows, &mut notes);

    let used_columns: Vec<usize> = (0..header.cells.len())
        .filter(|&column| {
            !header.cell(column).is_empty() || rows.iter().any(|row| !row.cell(column).is_empty())
        })
        .take(MAX_COLUMNS + 1)
        .collect();
    if rows.len() > MAX_ROWS
        || used_columns.len() > MAX_COLUMNS
        || rows.len() * used_columns.len() > MAX_CELLS
        || cells_read > MAX_CELLS_READ
    {
        return Err(too_large(&format!(
            "{MAX_ROWS} rows, {MAX_COLUMNS} columns and {MAX_CELLS} cells"
        )));
    }
    for row in &rows {
        check_row(row, header.cells.len())?;
    }

    let names = layout::column_names(used_columns.iter().map(|&column| header.cell(column)));
    let columns: Vec<Column> = names
        .iter()
        .zip(used_columns)
        .map(|(name, column)| Column {
            name,
            cells: rows
                .iter()
                .map(|row| Cell {
                    line: row.line,
                    text: row.cell(column),
                })
                .collect(),
        })
        .collect();
    let hints = infer_hints(hints, &columns);
    let mut kinds = Vec::new();
    let mut typed_rows = vec![Vec::new(); rows.len()];
    for column in &columns {
        let typed = column
            .infer_type(hints, delimiter, &mut notes)
            .map_err(|ambiguity| ambiguous(column.name, &ambiguity))?;
        kinds.push(typed.kind);
        for (row, value) in typed_rows.iter_mut().zip(typed.values) {
            row.push(value);
        }
    }
    let table = Table {
        columns: names,
        total: typed_rows.len(),
        rows: typed_rows,
    };
    Ok(Sheet {
        name: name.to_owned(),
        kinds,
        table,
        notes,
    })
}

/// Decodes a file as UTF-8, or as its byte order mark says, and makes every line end in `\n`.
fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.len() > MAX_BYTES {
        return Err(too_large(&format!("{} MiB", MAX_BYTES >> 20)));
    }
    let mut text = String::new();
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(bytes)
        .read_to_string(&mut text);
    if decoded.is_err() || text.contains('\0') {
        return Err(unreadable(
            "This is not text in UTF-8",
            "Save it from the spreadsheet as \"CSV UTF-8\".",
        ));
    }
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Excel may name the delimiter on the first line. That line is only emptied, so that the others keep their numbers.
    if text
        .trim_start_matches('"')
        .to_ascii_lowercase()
        .starts_with("sep=")
    {
        text.replace_range(..text.find('\n').unwrap_or(text.len()), "");
    }
    Ok(text)
}

/// Fails if a row shows a quoting mistake: it has more cells than the header's `width`, or a cell that never ends.
fn check_row(row: &Row, width: usize) -> Result<()> {
    let Row { line, cells } = row;
    if cells.iter().skip(width).any(|cell| !cell.is_empty()) {
        let message = format!(
            "Line {line} has {} cells, and the header has {width}",
            cells.len()
        );
        return Err(unreadable(
            message,
            "Put quotes around a cell that holds the separator.",
        ));
    }
    let swallows_lines =
        cells.len() < width && cells.last().is_some_and(|cell| cell.contains('\n'));
    if swallows_lines || cells.iter().any(|cell| cell.len() > MAX_CELL_BYTES) {
        let message = format!("A cell that starts on line {line} runs on and on");
        return Err(unreadable(message, "Look for a quote that is not closed."));
    }
    Ok(())
}

fn unreadable(message: impl AsRef<str>, hint: &str) -> Problem {
    Problem::invalid(message, format!("{hint} Nothing was attached."))
}

fn ambiguous(column: &str, ambiguity: &Ambiguity) -> Problem {
    let Ambiguity { cell, choices } = ambiguity;
    let message = format!(
        "{:?}, in {column} on line {}, can be read with {choices}",
        cell.text, cell.line
    );
    unreadable(message, "Say which the file uses.")
}

fn too_large(limit: &str) -> Problem {
    Problem::new(
        ErrorCode::TooLarge,
        format!("A file has at most {limit}"),
        "Export only the incident's hours, or fewer columns.",
    )
}
