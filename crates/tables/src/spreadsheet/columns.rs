//! Gives each column a type. Unless a person has chosen one, a column has a type only if every cell parses as that
//! type, and in only one way.

use chrono::FixedOffset;
use indexmap::IndexSet;
use serde_json::Value;
use sitrep_model::format::{clip, count};
use sitrep_model::{Choices, ColumnKind, DateOrder, Decimal, Problem};

use super::findings::Findings;
use super::values::{
    Timestamp, is_missing, is_value, parse_number, parse_timestamp, timestamp_of_number, unit_of,
};

/// How many cells decide whether a text column looks like a column of values.
const SAMPLED_CELLS: usize = 50;

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub line: u64,
    pub text: &'a str,
}

/// A column as the file has it.
pub struct Column<'a> {
    pub name: &'a str,
    pub cells: Vec<Cell<'a>>,
    /// Whether a workbook stores numbers in it, which are written with a decimal point whatever the other cells use.
    pub has_stored_numbers: bool,
}

pub struct TypedColumn {
    pub kind: ColumnKind,
    pub values: Vec<Value>,
}

/// A cell that has a different value under each of two conventions.
struct Ambiguity<'a> {
    cell: Cell<'a>,
    /// The two conventions, in words.
    choices: &'static str,
}

/// A column's values in order, with `None` for each missing one.
type Parsed<T> = Vec<Option<T>>;

/// How the file writes its dates and numbers, as far as that is known.
#[derive(Clone, Copy)]
pub struct Conventions {
    dates: Option<DateOrder>,
    decimal: Option<Decimal>,
    offset: Option<FixedOffset>,
    is_comma_separated: bool,
}

impl Conventions {
    /// Completes a person's choices from the file itself. A file writes all of its dates in one way, and all of its
    /// numbers, so any column can settle them for the others.
    pub fn of(
        choices: &Choices,
        columns: &[Column],
        is_comma_separated: bool,
    ) -> Result<Conventions, Problem> {
        let parse_offset = |text: &String| {
            text.parse().map_err(|_| {
                Problem::invalid(
                    format!("offset cannot be {text:?}"),
                    "Write it like +01:00.",
                )
            })
        };
        let typed_in = Vec::from_iter(columns.iter().filter(|it| !it.has_stored_numbers));
        Ok(Conventions {
            dates: choices
                .dates
                .or_else(|| required_convention(&typed_in, DateOrder::ALL, parse_timestamp)),
            decimal: choices
                .decimal
                .or_else(|| required_convention(&typed_in, Decimal::ALL, parse_number)),
            offset: choices.offset.as_ref().map(parse_offset).transpose()?,
            is_comma_separated,
        })
    }
}

/// Returns the convention that some column requires, unless another column requires the other one.
fn required_convention<C: Copy, T>(
    columns: &[&Column],
    conventions: [C; 2],
    parse: fn(&str, C) -> Option<T>,
) -> Option<C> {
    let fits: Vec<[bool; 2]> = columns
        .iter()
        .map(|column| {
            conventions.map(|convention| column.parse_all(|text| parse(text, convention)).is_some())
        })
        .collect();
    match (fits.contains(&[true, false]), fits.contains(&[false, true])) {
        (true, false) => Some(conventions[0]),
        (false, true) => Some(conventions[1]),
        _ => None,
    }
}

impl<'a> Column<'a> {
    /// Converts the cells to the chosen type, or else to the first that fits them all. An ambiguous column stays text,
    /// and becomes a question.
    pub fn convert(&self, conventions: Conventions, findings: &mut Findings) -> TypedColumn {
        let converted = match findings.choices.kind_of(self.name) {
            Some(kind) => self.force_type(kind, conventions, findings),
            None => self.infer_type(conventions, findings),
        };
        converted.unwrap_or_else(|Ambiguity { cell, choices }| {
            findings.questions.push(format!(
                "{:?}, in {} on line {}, can be read with {choices}",
                cell.text, self.name, cell.line
            ));
            self.text_column()
        })
    }

    fn infer_type(
        &self,
        conventions: Conventions,
        findings: &mut Findings,
    ) -> Result<TypedColumn, Ambiguity<'a>> {
        if self.present_cells().next().is_none() || self.holds_versions() {
            return Ok(self.text_column());
        }
        if let Some(flags) = self.parse_all(parse_flag) {
            return Ok(typed(ColumnKind::Boolean, &flags, |flag| u8::from(*flag)));
        }
        if let Some(numbers) = self.numbers(conventions, parse_number)? {
            let units = self.units();
            if units.len() > 1 {
                let units = units.join(" and ");
                findings
                    .notes
                    .push(format!("{} is text, as it mixes {units}.", self.name));
                return Ok(self.text_column());
            }
            if units.is_empty() && self.may_be_serial_dates(&numbers) {
                findings.notes.push(format!(
                    "{} is a number. If it is a spreadsheet's date, set its type to time.",
                    self.name
                ));
            }
            return Ok(self.number_column(&numbers, findings));
        }
        if let Some(timestamps) = self.timestamps(conventions, parse_timestamp)? {
            return Ok(self.time_column(&timestamps, conventions.offset, findings));
        }
        // SQL cannot add up text, so say why a column that is mostly values stays text.
        if self.is_mostly_values() {
            let reason = match self.present_cells().find(|cell| !is_value(cell.text)) {
                Some(cell) => format!("line {} has {:?}", cell.line, clip(cell.text, 40)),
                None => "its values are written in more than one way".to_owned(),
            };
            findings
                .notes
                .push(format!("{} is text, as {reason}.", self.name));
        }
        Ok(self.text_column())
    }

    /// Converts the cells that are of this type, and leaves the others empty.
    fn force_type(
        &self,
        kind: ColumnKind,
        conventions: Conventions,
        findings: &mut Findings,
    ) -> Result<TypedColumn, Ambiguity<'a>> {
        let converted = match kind {
            ColumnKind::Text => Some(self.text_column()),
            ColumnKind::Boolean => {
                let fitting =
                    self.only(|text| parse_flag(text).is_some(), "true or false", findings);
                let flags = fitting.parse_all(parse_flag);
                flags.map(|flags| typed(kind, &flags, |flag| u8::from(*flag)))
            }
            ColumnKind::Integer | ColumnKind::Number => {
                let fits = |text: &str| fits_either(Decimal::ALL, text, parse_any_number);
                let fitting = self.only(fits, "a number", findings);
                let numbers = fitting.numbers(conventions, parse_any_number)?;
                numbers.map(|numbers| fitting.number_column(&numbers, findings))
            }
            ColumnKind::Date | ColumnKind::Time => {
                let fits = |text: &str| fits_either(DateOrder::ALL, text, parse_any_time);
                let fitting = self.only(fits, "a time", findings);
                let times = fitting.timestamps(conventions, parse_any_time)?;
                times.map(|times| fitting.time_column(&times, conventions.offset, findings))
            }
        };
        Ok(converted.unwrap_or_else(|| {
            findings.notes.push(format!(
                "{} is text, as its values are written in more than one way.",
                self.name
            ));
            self.text_column()
        }))
    }

    /// Returns the column without the cells that are not `what`, and notes them.
    fn only(&self, fits: impl Fn(&str) -> bool, what: &str, findings: &mut Findings) -> Column<'a> {
        let mut cells = self.cells.clone();
        let mut emptied = Vec::new();
        for cell in &mut cells {
            if !is_missing(cell.text) && !fits(cell.text) {
                emptied.push(*cell);
                cell.text = "";
            }
        }
        if let Some(first) = emptied.first() {
            findings.warn(
                self.name,
                format!(
                    "Left {} of {} empty. The first is {:?} on line {}, which is not {what}.",
                    count(emptied.len(), "cell"),
                    self.name,
                    clip(first.text, 40),
                    first.line
                ),
            );
        }
        Column { cells, ..*self }
    }

    fn numbers(
        &self,
        conventions: Conventions,
        parse: fn(&str, Decimal) -> Option<Value>,
    ) -> Result<Option<Parsed<Value>>, Ambiguity<'a>> {
        if self.has_stored_numbers {
            return Ok(self.parse_all(|text| parse(text, Decimal::Point)));
        }
        let decimal = conventions.decimal.or(self.default_decimal(conventions));
        self.parse_unambiguously(Decimal::ALL, decimal, parse)
            .map_err(|cell| Ambiguity {
                cell,
                choices: "a decimal point or a decimal comma",
            })
    }

    fn timestamps(
        &self,
        conventions: Conventions,
        parse: fn(&str, DateOrder) -> Option<Timestamp>,
    ) -> Result<Option<Parsed<Timestamp>>, Ambiguity<'a>> {
        let order = conventions.dates.or(self.default_date_order());
        let timestamps = self
            .parse_unambiguously(DateOrder::ALL, order, parse)
            .map_err(|cell| Ambiguity {
                cell,
                choices: "the day or the month first",
            })?;
        let is_unclear = |time: &Option<Timestamp>| time.is_some_and(|it| it.has_unclear_zone);
        if let Some(index) = timestamps.iter().flatten().position(is_unclear)
            && conventions.offset.is_none()
        {
            return Err(Ambiguity {
                cell: self.cells[index],
                choices: "more than one offset from UTC",
            });
        }
        Ok(timestamps)
    }

    fn units(&self) -> Vec<String> {
        let units = self.present_cells().filter_map(|cell| unit_of(cell.text));
        IndexSet::<String>::from_iter(units).into_iter().collect()
    }

    fn present_cells(&self) -> impl Iterator<Item = &Cell<'a>> {
        self.cells.iter().filter(|cell| !is_missing(cell.text))
    }

    /// As numbers, the versions 2.3 and 2.30 would be one.
    fn holds_versions(&self) -> bool {
        let last_word = self.name.rsplit('_').next().unwrap_or_default();
        let is_dotted = |cell: &Cell| cell.text.contains('.');
        let is_date = |cell: &Cell| parse_timestamp(cell.text, DateOrder::DayFirst).is_some();
        matches!(last_word, "version" | "ver" | "release" | "build")
            && self.present_cells().any(is_dotted)
            && (last_word == "version" || !self.present_cells().all(is_date))
    }

    fn is_mostly_values(&self) -> bool {
        let sample = || self.present_cells().take(SAMPLED_CELLS);
        2 * sample().filter(|cell| is_value(cell.text)).count() > sample().count()
    }

    /// Assumes decimal points in a comma-separated file, if the column has no comma.
    fn default_decimal(&self, conventions: Conventions) -> Option<Decimal> {
        (conventions.is_comma_separated && self.cells.iter().all(|cell| !cell.text.contains(',')))
            .then_some(Decimal::Point)
    }

    /// Assumes that dates with dots have the day first, since nobody writes 03.12.2026 for a day in March.
    fn default_date_order(&self) -> Option<DateOrder> {
        let is_dotted = |cell: &Cell| {
            cell.text
                .split(' ')
                .next()
                .is_some_and(|date| date.contains('.'))
        };
        self.present_cells()
            .all(is_dotted)
            .then_some(DateOrder::DayFirst)
    }

    /// Parses every cell that is not missing. Returns `None` if any fails.
    fn parse_all<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Option<Parsed<T>> {
        self.cells
            .iter()
            .map(|cell| {
                if is_missing(cell.text) {
                    Some(None)
                } else {
                    parse(cell.text).map(Some)
                }
            })
            .collect()
    }

    /// Parses the column under whichever of two conventions works. If both do, `preferred` decides. Without a
    /// preference, it fails with the first cell on which they disagree.
    fn parse_unambiguously<C: Copy + PartialEq, T: PartialEq>(
        &self,
        conventions: [C; 2],
        preferred: Option<C>,
        parse: fn(&str, C) -> Option<T>,
    ) -> Result<Option<Parsed<T>>, Cell<'a>> {
        let [first, second] =
            conventions.map(|convention| self.parse_all(|text| parse(text, convention)));
        if preferred.is_none()
            && let Some(first) = &first
            && let Some(second) = &second
            && let Some(index) = first
                .iter()
                .zip(second)
                .position(|(one, other)| one != other)
        {
            return Err(self.cells[index]);
        }
        Ok(if preferred == Some(conventions[1]) {
            second.or(first)
        } else {
            first.or(second)
        })
    }

    fn text_column(&self) -> TypedColumn {
        let value = |cell: &Cell| {
            if cell.text.is_empty() {
                Value::Null
            } else {
                cell.text.into()
            }
        };
        TypedColumn {
            kind: ColumnKind::Text,
            values: self.cells.iter().map(value).collect(),
        }
    }

    fn number_column(&self, numbers: &[Option<Value>], findings: &mut Findings) -> TypedColumn {
        match &self.units()[..] {
            [] => {}
            [unit] => findings.notes.push(format!("{} is in {unit}.", self.name)),
            units => findings.warn(
                self.name,
                format!(
                    "{} mixes {}, and nothing was converted.",
                    self.name,
                    units.join(" and ")
                ),
            ),
        }
        if numbers
            .iter()
            .flatten()
            .all(|number| as_integer(number).is_some())
        {
            typed(ColumnKind::Integer, numbers, as_integer)
        } else {
            typed(ColumnKind::Number, numbers, Value::as_f64)
        }
    }

    /// Returns whether the numbers look like a spreadsheet's dates. It counts days from 1899, and saves that count
    /// where a cell has lost its format.
    fn may_be_serial_dates(&self, numbers: &[Option<Value>]) -> bool {
        let has_date_name = self
            .name
            .split('_')
            .any(|word| matches!(word, "date" | "day" | "time" | "at"));
        let is_serial_date = |days: f64| {
            (40_000.0..55_000.0).contains(&days) && (has_date_name || days.fract() != 0.0)
        };
        numbers
            .iter()
            .flatten()
            .all(|number| number.as_f64().is_some_and(is_serial_date))
    }

    fn time_column(
        &self,
        timestamps: &[Option<Timestamp>],
        offset: Option<FixedOffset>,
        findings: &mut Findings,
    ) -> TypedColumn {
        if timestamps
            .iter()
            .flatten()
            .all(|timestamp| timestamp.is_date_only())
        {
            return typed(ColumnKind::Date, timestamps, |timestamp| {
                timestamp.local.date().to_string()
            });
        }
        if timestamps
            .iter()
            .flatten()
            .any(|timestamp| timestamp.offset.is_none())
        {
            let offset = offset.map(|it| it.to_string()).unwrap_or_default();
            findings.notes.push(format!(
                "{} gives no zone, and was read as UTC{offset}.",
                self.name
            ));
        }
        typed(ColumnKind::Time, timestamps, |timestamp| {
            timestamp.to_utc(offset).to_string()
        })
    }
}

fn parse_flag(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

/// Parses also what is otherwise taken for an id: digits with leading zeros, or too many of them for an integer.
fn parse_any_number(text: &str, decimal: Decimal) -> Option<Value> {
    let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
    let number = text.parse::<f64>().ok().filter(|_| is_digits);
    parse_number(text, decimal).or(number.map(Value::from))
}

/// Parses also a number that counts days or seconds.
fn parse_any_time(text: &str, order: DateOrder) -> Option<Timestamp> {
    parse_timestamp(text, order)
        .or_else(|| timestamp_of_number(text.replace(',', ".").parse().ok()?))
}

fn fits_either<C, T>(conventions: [C; 2], text: &str, parse: fn(&str, C) -> Option<T>) -> bool {
    let mut conventions = conventions.into_iter();
    conventions.any(|convention| parse(text, convention).is_some())
}

/// Converts each parsed value to JSON. A missing one becomes null.
fn typed<T, V: Into<Value>>(
    kind: ColumnKind,
    parsed: &[Option<T>],
    convert: impl Fn(&T) -> V,
) -> TypedColumn {
    TypedColumn {
        kind,
        values: parsed
            .iter()
            .map(|value| value.as_ref().map(&convert).into())
            .collect(),
    }
}

/// Returns a number as an integer, if it is one or is a float that holds one exactly.
fn as_integer(number: &Value) -> Option<i64> {
    if let Some(integer) = number.as_i64() {
        return Some(integer);
    }
    let float = number.as_f64()?;
    (float.fract() == 0.0 && float.abs() < 1e15).then_some(float as i64)
}
