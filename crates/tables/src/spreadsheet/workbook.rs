//! Reads one worksheet of an .xlsx file as the cells that its CSV would have.

use std::io::{self, Cursor, Read};

use calamine::{DataRef, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Style, Xlsx};
use chrono::TimeDelta;
use sitrep_model::format::clip;
use sitrep_model::{Decimal, Problem, Result};
use zip::ZipArchive;

use super::findings::Findings;
use super::grid::{Grid, Row, too_large, unreadable};
use super::values::parse_number;

const MAX_UNPACKED_BYTES: u64 = 128 << 20;
/// Many cells can share one long text, so the unpacked size does not bound the cells' text.
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_COLUMN_INDEX: usize = 16_383;
/// How an .xls file starts, and also an .xlsx file that has a password.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";
const ZIP_FILE: &[u8] = b"PK\x03\x04";

pub struct Workbook<'a>(Xlsx<Cursor<&'a [u8]>>);

fn damaged(cause: impl std::error::Error) -> Problem {
    unreadable(
        format!("This is not a whole .xlsx file: {cause}"),
        "Save it again as .xlsx or as CSV.",
    )
}

fn too_much_text() -> Problem {
    too_large(&format!("{} MiB of text", MAX_TEXT_BYTES >> 20))
}

/// Unpacks the archive into nothing, because the sizes that it states can be false.
fn check_unpacked_size(bytes: &[u8]) -> Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut unpacked = 0;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let mut entry = entry.take(MAX_UNPACKED_BYTES - unpacked + 1);
        unpacked += io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        if unpacked > MAX_UNPACKED_BYTES {
            let limit = format!("{} MiB once unpacked", MAX_UNPACKED_BYTES >> 20);
            return Err(too_large(&limit));
        }
    }
    Ok(())
}

/// Writes a number with the 15 digits that a spreadsheet keeps. Of its format, it follows only what bears on the
/// meaning: a percent sign, and the zeros that pad a postcode or a version.
fn number_text(number: f64, format: &str) -> String {
    let rounded = |number: f64| format!("{number:.14e}").parse().unwrap_or(number);
    let is_percent = format.split(';').next().is_some_and(|positive| {
        let unpadded = positive.trim_end_matches(['_', ')', ' ']);
        unpadded.ends_with('%') && !unpadded.ends_with("\\%")
    });
    if is_percent {
        return format!("{}%", rounded(number * 100.0));
    }
    let plain = rounded(number).to_string();
    let is_zeros = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte == b'0');
    match format.split_once('.') {
        None if is_zeros(format) && number >= 0.0 => format!("{plain:0>0$}", format.len()),
        Some(("0", decimals)) if is_zeros(decimals) => {
            let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
            format!("{whole}.{fraction:0<0$}", decimals.len())
        }
        _ => plain,
    }
}

fn time_text(time: &ExcelDateTime) -> String {
    // A time is stored as a fraction of a day, which can fall just short of its second.
    let half_a_second = TimeDelta::milliseconds(500);
    if time.is_duration() || time.as_f64() < 1.0 {
        let seconds = (time.as_f64() * 86_400.0).round() as i64;
        return format!(
            "{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    let rounded = time
        .as_datetime()
        .and_then(|time| time.checked_add_signed(half_a_second));
    rounded.map_or_else(
        || time.as_f64().to_string(),
        |time| time.format("%Y-%m-%d %H:%M:%S").to_string(),
    )
}

fn cell_text(value: &DataRef, style: Option<&Style>) -> String {
    let format = style.and_then(|style| style.number_format.as_ref());
    match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number_text(*number, format.map_or("", |it| &it.format_code)),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.trim().to_owned()
        }
        DataRef::SharedString(text) => text.trim().to_owned(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::DateTime(time) => time_text(time),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

/// Gives each row of a merged cell its label, and returns whether there was one. A number is not repeated, as it would
/// be added up several times.
fn repeat_merged_labels(rows: &mut [Row], merged: &[Dimensions]) -> Result<bool> {
    let mut repeated = 0;
    for Dimensions { start, end } in merged {
        let Ok(first) = rows.binary_search_by_key(&(u64::from(start.0) + 1), |row| row.line) else {
            continue;
        };
        let column = start.1 as usize;
        let label = rows[first].cell(column).to_owned();
        if label.is_empty() || parse_number(&label, Decimal::Point).is_some() {
            continue;
        }
        let below = rows[first + 1..].iter_mut();
        for row in below.take_while(|row| row.line <= u64::from(end.0) + 1) {
            repeated += label.len();
            if repeated > MAX_TEXT_BYTES {
                return Err(too_much_text());
            }
            row.cells[column] = label.clone();
        }
    }
    Ok(repeated > 0)
}

impl<'a> Workbook<'a> {
    /// Opens a workbook. Returns `None` if the bytes are of another kind of file.
    pub fn open(bytes: &'a [u8]) -> Result<Option<Workbook<'a>>> {
        if bytes.starts_with(COMPOUND_FILE) {
            return Err(unreadable(
                "This is an .xls file, or a workbook with a password",
                "Save it as .xlsx without a password, or as CSV.",
            ));
        }
        if !bytes.starts_with(ZIP_FILE) {
            return Ok(None);
        }
        check_unpacked_size(bytes)?;
        let workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
        Ok(Some(Workbook(workbook)))
    }

    /// Lists the worksheets that Excel shows.
    pub fn worksheets(&self) -> Vec<String> {
        let sheets = self.0.sheets_metadata().iter();
        sheets
            .filter(|it| it.typ == SheetType::WorkSheet && it.visible == SheetVisible::Visible)
            .map(|it| it.name.clone())
            .collect()
    }

    /// Reads the chosen worksheet, or else the first.
    pub fn grid(&mut self, findings: &mut Findings) -> Result<Grid> {
        let worksheets = self.worksheets();
        let chosen = findings.choices.worksheet.as_ref().or(worksheets.first());
        let Some(name) = chosen.filter(|name| worksheets.contains(name)) else {
            let hint = format!("It has: {}.", clip(&worksheets.join(", "), 300));
            return Err(unreadable("The workbook has no such worksheet", &hint));
        };
        if worksheets.len() > 1 {
            findings.notes.push(format!(
                "This is the worksheet {name:?}, one of {}.",
                worksheets.len()
            ));
        }
        let mut grid = self.cells(name)?;
        let merged = self.0.merge_cells_by_sheet_name(name).map_err(damaged)?;
        if repeat_merged_labels(&mut grid.rows, &merged)? {
            let note = "A label that is merged over several rows is repeated in each.";
            findings.notes.push(note.to_owned());
        }
        if let Some(line) = self.first_uncomputed_formula(name)? {
            findings.notes.push(format!(
                "Line {line} has a formula whose result was never saved. Such cells are empty here. \
                 Open the file in a spreadsheet and save it again."
            ));
        }
        Ok(grid)
    }

    /// Reads cell by cell, because one cell in a far corner would make a whole range huge.
    fn cells(&mut self, worksheet: &str) -> Result<Grid> {
        let mut cells = self.0.worksheet_cells_reader(worksheet).map_err(damaged)?;
        let mut grid = Grid::default();
        let mut current: Option<Row> = None;
        let mut text_bytes = 0;
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
            let text = cell_text(cell.get_value(), cells.styles().get(style));
            if text.is_empty() {
                continue;
            }
            let line = u64::from(cell.get_position().0) + 1;
            let column = cell.get_position().1 as usize;
            text_bytes += text.len();
            if text_bytes > MAX_TEXT_BYTES || column > MAX_COLUMN_INDEX {
                return Err(too_much_text());
            }
            if matches!(cell.get_value(), DataRef::Float(_)) {
                grid.stored_numbers.insert(column);
            }
            if let Some(finished) = current.take_if(|row| row.line != line) {
                grid.push(finished)?;
            }
            let row = current.get_or_insert(Row {
                line,
                cells: Vec::new(),
            });
            row.cells
                .resize(row.cells.len().max(column + 1), String::new());
            row.cells[column] = text;
        }
        if let Some(last) = current {
            grid.push(last)?;
        }
        // A worksheet leaves out a row's empty cells, and a column can lack its heading.
        let width = grid.rows.iter().map(|row| row.cells.len()).max();
        let mut padded = Grid::default();
        padded.stored_numbers = grid.stored_numbers;
        for mut row in grid.rows {
            row.cells.resize(width.unwrap_or(0), String::new());
            padded.push(row)?;
        }
        Ok(padded)
    }

    /// Finds the first line with a formula that has no result, as programs that write workbooks leave them.
    fn first_uncomputed_formula(&mut self, worksheet: &str) -> Result<Option<u32>> {
        let mut cells = self.0.worksheet_cells_reader(worksheet).map_err(damaged)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                return Ok(Some(cell.pos.0 + 1));
            }
        }
        Ok(None)
    }
}
