//! Splits a text file into cells.

use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8};
use sitrep_model::{Problem, Result};

use super::findings::Findings;
use super::grid::{Grid, Row, SAMPLED_ROWS};

/// A later delimiter wins a tie. The comma is first because it also occurs in decimals.
const DELIMITERS: [u8; 4] = *b",|\t;";

pub fn grid(bytes: &[u8], findings: &mut Findings) -> Result<Grid> {
    let text = decode(bytes, findings)?;
    let delimiter = detect_delimiter(&text);
    let mut grid = Grid::default();
    grid.is_comma_separated = delimiter == b',';
    for row in rows(&text, delimiter) {
        grid.push(row)?;
    }
    Ok(grid)
}

/// Decodes a file as its byte order mark says, or else in the chosen encoding, and makes every line end in `\n`.
fn decode(bytes: &[u8], findings: &mut Findings) -> Result<String> {
    let encoding = match &findings.choices.encoding {
        Some(label) => Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Problem::invalid(
                format!("encoding cannot be {label:?}"),
                "Name one such as windows-1252 or shift_jis.",
            )
        })?,
        None => UTF_8,
    };
    let (text, encoding, has_errors) = encoding.decode(bytes);
    if has_errors || text.contains('\0') {
        findings.questions.push(format!(
            "This is not text in {}. Choose its encoding",
            encoding.name()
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

/// Splits text into rows, and leaves out the empty ones.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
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
    let unwrapped = cell.strip_circumfix("=\"", '"');
    unwrapped.unwrap_or(cell).replace("\r\n", "\n")
}

/// Picks the delimiter that splits the most rows into the same number of cells, or a comma if none splits any row.
fn detect_delimiter(text: &str) -> u8 {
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
