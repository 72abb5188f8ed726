//! Finds the table in a file: its header, and where its rows start and end.

use sitrep_model::format::{clip, count};

use super::findings::Findings;
use super::grid::{Row, SAMPLED_ROWS};
use super::totals::{is_called_statistic, is_called_total};
use super::units::is_unit;
use super::values::{is_missing, is_value};

/// Removes the header and all rows above it, and returns the header, or `None` if there are no rows. The header is the
/// first row that fills most of the columns.
pub fn take_header(rows: &mut Vec<Row>, notes: &mut Vec<String>) -> Option<Row> {
    let width = rows
        .iter()
        .take(SAMPLED_ROWS)
        .map(Row::filled_cells)
        .max()?;
    let first_full = rows.iter().position(|row| row.filled_cells() == width)?;
    // The header may lack a heading, as for the index that pandas writes, so a row of words above can be the one.
    let half = if rows[first_full].has_values() {
        width / 2
    } else {
        width.div_ceil(2)
    };
    let partial = rows[..first_full]
        .iter()
        .position(|row| row.filled_cells() > half.max(1) && !row.has_values());
    let index = partial.unwrap_or(first_full);
    if index > 0 {
        let words = Vec::from_iter(
            rows[index - 1]
                .cells
                .iter()
                .filter(|cell| !cell.is_empty())
                .cloned(),
        );
        let nearest = clip(&words.join(", "), 80);
        notes.push(format!(
            "Skipped {} above the header: {nearest}",
            count(index, "line")
        ));
    }
    rows.drain(..=index).next_back()
}

/// Returns a header's first number or date, which shows that the row is data. Years alone do not count, as they head
/// the columns of a pivot table.
pub fn value_in_header(header: &Row) -> Option<&str> {
    let is_year = |cell: &&str| {
        cell.len() == 4
            && cell
                .parse::<u16>()
                .is_ok_and(|year| (1990..2100).contains(&year))
    };
    let values: Vec<&str> = header
        .cells
        .iter()
        .map(String::as_str)
        .filter(|cell| is_value(cell))
        .collect();
    if values.iter().all(is_year) {
        None
    } else {
        values.first().copied()
    }
}

/// Removes a first row that only gives the units of the values below it.
pub fn drop_units(rows: &mut Vec<Row>, findings: &mut Findings) {
    let [first, second, ..] = &rows[..] else {
        return;
    };
    let filled = (0..first.cells.len()).filter(|column| !is_missing(first.cell(*column)));
    let filled = Vec::from_iter(filled);
    let has_unit = |column: &usize| is_unit(first.cell(*column)) && is_value(second.cell(*column));
    if !filled.is_empty() && filled.iter().all(has_unit) && findings.skips(first, "a row of units")
    {
        rows.remove(0);
    }
}

/// Removes remarks, a closing code fence and a row that is called only "Total" or "Average" from the end of `rows`.
pub fn drop_footer(rows: &mut Vec<Row>, header: &Row, findings: &mut Findings) {
    while let [above @ .., last] = &rows[..] {
        let is_skipped = if is_remark(last, header) && continues_names(last, above) {
            !findings.keeps(last, &format!("has only {:?}", clip(last.cell(0), 60)))
        } else if is_remark(last, header) || is_closing(last) {
            findings.skips(last, "a footer")
        } else {
            false
        };
        if !is_skipped {
            return;
        }
        rows.pop();
    }
}

fn is_remark(row: &Row, header: &Row) -> bool {
    let first = row.cell(0);
    header.filled_cells() > 2 && row.filled_cells() == 1 && first.contains(' ') && !is_value(first)
}

/// Checks whether a row's only cell can be one more of the names in the first column: it follows them without an empty
/// line, and is not much longer.
fn continues_names(row: &Row, above: &[Row]) -> bool {
    let Some(previous) = above.last() else {
        return false;
    };
    let words = |row: &Row| row.cell(0).split_whitespace().count();
    let breaks: usize = previous
        .cells
        .iter()
        .map(|cell| cell.matches('\n').count())
        .sum();
    row.line == previous.line + breaks as u64 + 1
        && !is_closing(previous)
        && !is_value(previous.cell(0))
        && above
            .iter()
            .rev()
            .take(SAMPLED_ROWS)
            .any(|other| words(row) <= words(other) + 1)
}

fn is_closing(row: &Row) -> bool {
    is_called_total(row) || is_called_statistic(row) || row.cell(0) == "```"
}
