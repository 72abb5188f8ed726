//! Makes a typed table of a whole file.

use serde_json::Value;
use sitrep_model::format::clip;
use sitrep_model::{Choices, Interpretation, Problem, Result, Sheet, Table};

use super::columns::{Cell, Column, Conventions};
use super::findings::Findings;
use super::grid::{
    Grid, MAX_BYTES, MAX_CELLS, MAX_COLUMNS, MAX_ROWS, Row, too_large, too_many_cells, unreadable,
};
use super::totals::drop_totals;
use super::workbook::Workbook;
use super::{csv, layout};
use crate::names::column_names;

const MAX_CELL_BYTES: usize = 32 << 10;

/// Reads a CSV or .xlsx file as the table `name`. The sheet's notes say what was skipped or assumed. While the
/// interpretation has questions, the sheet is only fit to be looked at.
pub fn read(name: &str, bytes: &[u8], choices: Choices) -> Result<(Sheet, Interpretation)> {
    if bytes.len() > MAX_BYTES {
        return Err(too_large(&format!("{} MiB", MAX_BYTES >> 20)));
    }
    let mut findings = Findings::new(&choices);
    let (grid, worksheets) = match Workbook::open(bytes)? {
        Some(mut workbook) => (workbook.grid(&mut findings)?, workbook.worksheets()),
        None => (csv::grid(bytes, &mut findings)?, Vec::new()),
    };
    let mut sheet = Sheet::empty(name);
    match fill(&mut sheet, grid, &mut findings) {
        Ok(()) => {}
        // Another encoding or another worksheet may hold the table.
        Err(_) if !findings.questions.is_empty() => {}
        Err(problem) if worksheets.len() > 1 => {
            let question = format!("{}. Choose another worksheet", problem.message);
            findings.questions.push(question);
        }
        Err(problem) => return Err(problem),
    }
    let doubtful_rows = findings.take_doubtful_rows();
    sheet.notes = findings.notes;
    sheet.caveats = findings.caveats;
    let interpretation = Interpretation {
        questions: findings.questions,
        doubtful_rows,
        worksheets,
        choices,
    };
    Ok((sheet, interpretation))
}

/// Gives the sheet its columns and rows.
fn fill(sheet: &mut Sheet, grid: Grid, findings: &mut Findings) -> Result<()> {
    let mut rows = grid.rows;
    let header = take_header(&mut rows, findings)?;
    rows.retain(|row| row.cells != header.cells);
    layout::drop_units(&mut rows, findings);
    layout::drop_footer(&mut rows, &header, findings);
    let rows = drop_totals(rows, findings);

    let used_columns: Vec<usize> = (0..header.cells.len())
        .filter(|&column| {
            !header.cell(column).is_empty() || rows.iter().any(|row| !row.cell(column).is_empty())
        })
        .take(MAX_COLUMNS + 1)
        .collect();
    if rows.len() > MAX_ROWS
        || used_columns.len() > MAX_COLUMNS
        || rows.len() * used_columns.len() > MAX_CELLS
    {
        return Err(too_many_cells());
    }
    for row in &rows {
        check_row(row, header.cells.len())?;
    }

    let names = column_names(used_columns.iter().map(|&column| header.cell(column)));
    let cells_in = |column: usize| {
        rows.iter().map(move |row| Cell {
            line: row.line,
            text: row.cell(column),
        })
    };
    let columns: Vec<Column> = names
        .iter()
        .zip(used_columns)
        .map(|(name, column)| Column {
            name,
            cells: cells_in(column).collect(),
            has_stored_numbers: grid.stored_numbers.contains(&column),
        })
        .collect();
    let conventions = Conventions::of(findings.choices, &columns, grid.is_comma_separated)?;
    let mut typed_rows: Vec<Vec<Value>> = vec![Vec::new(); rows.len()];
    for column in &columns {
        let typed = column.convert(conventions, findings);
        sheet.kinds.push(typed.kind);
        for (row, value) in typed_rows.iter_mut().zip(typed.values) {
            row.push(value);
        }
    }
    sheet.table = Table {
        columns: names,
        total: typed_rows.len(),
        rows: typed_rows,
    };
    Ok(())
}

fn take_header(rows: &mut Vec<Row>, findings: &mut Findings) -> Result<Row> {
    let Some(header) = layout::take_header(rows, &mut findings.notes) else {
        return Err(unreadable(
            "This file is empty",
            "Choose a file with a header and rows.",
        ));
    };
    if let Some(value) = layout::value_in_header(&header) {
        let message = format!(
            "Line {} should name the columns, but has the value {:?}",
            header.line,
            clip(value, 40)
        );
        return Err(unreadable(message, "Add a header row."));
    }
    Ok(header)
}

/// Fails if a row shows a quoting mistake: it has more cells than the header's `width`, or a cell that never ends.
fn check_row(row: &Row, width: usize) -> Result<(), Problem> {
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
