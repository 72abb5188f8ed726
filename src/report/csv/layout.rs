//! Finds the table in a file: its delimiter, its header and the names of its columns, and where its rows end.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use sitrep_model::format::{clip, count};

use super::units::is_unit;
use super::values::{is_missing, is_value};

/// How many rows at the top of a file are searched for its delimiter and its header.
pub const SAMPLED_ROWS: usize = 100;
/// A later delimiter wins a tie. The comma is first because it also occurs in decimals.
const DELIMITERS: [u8; 4] = *b",|\t;";
const MAX_IDENTIFIER_CHARS: usize = 60;

pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    /// Returns the text in a column, which is empty if the row is too short.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn filled_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| is_value(cell))
    }
}

/// Splits text into rows, and leaves out the empty ones.
pub fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // A record's position is that of the empty lines before it.
    let line_at = move |position: &csv::Position| {
        let rest = &text.as_bytes()[position.byte() as usize..];
        position.line() + rest.iter().take_while(|byte| **byte == b'\n').count() as u64
    };
    reader
        .into_records()
        .map_while(Result::ok)
        .map(move |record| Row {
            line: record.position().map_or(0, line_at),
            cells: record.iter().map(clean_cell).collect(),
        })
        .filter(|row| row.filled_cells() > 0)
}

fn clean_cell(cell: &str) -> String {
    let cell = cell.trim();
    // Excel writes ="007" to keep leading zeros.
    let unwrapped = cell
        .strip_prefix("=\"")
        .and_then(|rest| rest.strip_suffix('"'));
    unwrapped.unwrap_or(cell).replace("\r\n", "\n")
}

/// Picks the delimiter that splits the most rows into the same number of cells, or a comma if none splits any row.
pub fn detect_delimiter(text: &str) -> u8 {
    let score = |delimiter: u8| {
        let mut rows_by_width = BTreeMap::new();
        for row in rows(text, delimiter).take(SAMPLED_ROWS) {
            *rows_by_width.entry(row.cells.len()).or_insert(0) += 1;
        }
        rows_by_width
            .into_iter()
            .filter(|(width, _)| *width > 1)
            .map(|(width, rows)| (rows, width))
            .max()
    };
    let scored = DELIMITERS
        .into_iter()
        .filter_map(|delimiter| Some((delimiter, score(delimiter)?)));
    scored
        .max_by_key(|(_, score)| *score)
        .map_or(b',', |(delimiter, _)| delimiter)
}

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
        notes.push(format!(
            "Skipped {} above the header.",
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

/// Says that a row was left out, and as what.
pub fn skipped(row: &Row, what: &str) -> String {
    let text = clip(row.cells.join(" ").trim(), 60);
    format!("Skipped line {}, as {what}: {text}", row.line)
}

/// Removes a first row that only gives the units of the values below it.
pub fn drop_units(rows: &mut Vec<Row>, notes: &mut Vec<String>) {
    let [first, second, ..] = &rows[..] else {
        return;
    };
    let filled = (0..first.cells.len()).filter(|column| !is_missing(first.cell(*column)));
    let filled = Vec::from_iter(filled);
    let has_unit = |column: &usize| is_unit(first.cell(*column)) && is_value(second.cell(*column));
    if !filled.is_empty() && filled.iter().all(has_unit) {
        notes.push(skipped(&rows.remove(0), "a row of units"));
    }
}

/// Removes remarks, a closing code fence and a row that is called only "Total" from the end of `rows`.
pub fn drop_footer(rows: &mut Vec<Row>, header: &Row, notes: &mut Vec<String>) {
    while let [above @ .., last] = &rows[..] {
        if is_remark(last, header) && continues_names(last, above) {
            notes.push(format!(
                "Line {} has only {:?}, and was kept as a row.",
                last.line,
                clip(last.cell(0), 60)
            ));
            return;
        }
        if !is_remark(last, header) && !is_closing(last) {
            return;
        }
        notes.push(skipped(last, "a footer"));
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
    let label = row
        .cells
        .iter()
        .find(|cell| !cell.is_empty())
        .map(|cell| identifier(cell));
    let is_total = matches!(
        label.as_deref(),
        Some("total" | "totals" | "grand_total" | "sum")
    );
    is_total || row.cell(0) == "```"
}

/// Turns text into a name that SQL needs no quotes for: lower case, with `_` between words.
pub fn identifier(text: &str) -> String {
    let lower = text.to_lowercase();
    let words: Vec<&str> = lower
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let name: String = words.join("_").chars().take(MAX_IDENTIFIER_CHARS).collect();
    if name.starts_with(char::is_numeric) {
        format!("_{name}")
    } else {
        name
    }
}

/// Gives each heading a distinct identifier. An empty heading is named by its position, and a repeated one is numbered.
pub fn column_names<'a>(headings: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names = IndexSet::new();
    for (index, heading) in headings.enumerate() {
        let mut base = identifier(heading);
        if base.is_empty() {
            base = format!("column_{}", index + 1);
        }
        let mut name = base.clone();
        let mut number = 1;
        while !names.insert(name) {
            number += 1;
            name = format!("{base}_{number}");
        }
    }
    names.into_iter().collect()
}
