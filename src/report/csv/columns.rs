//! Infers each column's type. A column has a type only if every cell parses as that type, and in only one way.

use indexmap::IndexSet;
use serde_json::Value;
use sitrep_model::ColumnKind;
use sitrep_model::format::clip;

use super::hints::{DateOrder, Decimal, Hints};
use super::values::{Timestamp, is_missing, is_value, parse_number, parse_timestamp, unit_of};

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
}

pub struct TypedColumn {
    pub kind: ColumnKind,
    pub values: Vec<Value>,
}

/// A cell that has a different value under each of two conventions.
pub struct Ambiguity<'a> {
    pub cell: Cell<'a>,
    /// The two conventions, in words.
    pub choices: &'static str,
}

/// A column's values in order, with `None` for each missing one.
type Parsed<T> = Vec<Option<T>>;

/// Completes `hints` from the file itself. A file writes all of its dates in one way, and all of its numbers, so any
/// column can settle them for the others.
pub fn infer_hints(hints: Hints, columns: &[Column]) -> Hints {
    Hints {
        dates: hints
            .dates
            .or_else(|| required_convention(columns, DateOrder::ALL, parse_timestamp)),
        decimal: hints
            .decimal
            .or_else(|| required_convention(columns, Decimal::ALL, parse_number)),
        ..hints
    }
}

/// Returns the convention that some column requires, unless another column requires the other one.
fn required_convention<C: Copy, T>(
    columns: &[Column],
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
    /// Converts the cells to the first type that fits them all, and adds what it assumed to `notes`.
    pub fn infer_type(
        &self,
        hints: Hints,
        delimiter: u8,
        notes: &mut Vec<String>,
    ) -> Result<TypedColumn, Ambiguity<'a>> {
        if self.present_cells().next().is_none() || self.holds_versions() {
            return Ok(self.text_column());
        }
        if let Some(flags) = self.parse_all(|text| text.to_ascii_lowercase().parse::<bool>().ok()) {
            return Ok(typed(ColumnKind::Boolean, &flags, |flag| u8::from(*flag)));
        }

        let decimal = hints.decimal.or(self.default_decimal(delimiter));
        let numbers = self
            .parse_unambiguously(Decimal::ALL, decimal, parse_number)
            .map_err(|cell| Ambiguity {
                cell,
                choices: "a decimal point or a decimal comma",
            })?;
        let units: IndexSet<String> = match numbers {
            Some(_) => self
                .present_cells()
                .filter_map(|cell| unit_of(cell.text))
                .collect(),
            None => IndexSet::new(),
        };
        let mixes_units = units.len() > 1;
        if let Some(numbers) = numbers {
            if !mixes_units {
                return Ok(self.number_column(&numbers, units.first(), notes));
            }
            notes.push(format!(
                "{} is text, as it mixes {}.",
                self.name,
                Vec::from_iter(units).join(" and ")
            ));
        }

        let order = hints.dates.or(self.default_date_order());
        let timestamps = self
            .parse_unambiguously(DateOrder::ALL, order, parse_timestamp)
            .map_err(|cell| Ambiguity {
                cell,
                choices: "the day or the month first",
            })?;
        if let Some(timestamps) = timestamps {
            let is_unclear = |time: &Option<Timestamp>| time.is_some_and(|it| it.has_unclear_zone);
            if let Some(index) = timestamps.iter().position(is_unclear)
                && hints.offset.is_none()
            {
                return Err(Ambiguity {
                    cell: self.cells[index],
                    choices: "more than one offset from UTC",
                });
            }
            return Ok(self.time_column(&timestamps, hints, notes));
        }

        // A sum over text is silently wrong, so say why a column that is mostly values stays text.
        if !mixes_units && self.is_mostly_values() {
            let reason = match self.present_cells().find(|cell| !is_value(cell.text)) {
                Some(cell) => format!("line {} has {:?}", cell.line, clip(cell.text, 40)),
                None => "its values are written in more than one way".to_owned(),
            };
            notes.push(format!("{} is text, as {reason}.", self.name));
        }
        Ok(self.text_column())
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
    fn default_decimal(&self, delimiter: u8) -> Option<Decimal> {
        (delimiter == b',' && self.cells.iter().all(|cell| !cell.text.contains(',')))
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

    fn number_column(
        &self,
        numbers: &[Option<Value>],
        unit: Option<&String>,
        notes: &mut Vec<String>,
    ) -> TypedColumn {
        let name = self.name;
        if let Some(unit) = unit {
            notes.push(format!("{name} is in {unit}."));
        } else if self.may_be_serial_dates(numbers) {
            notes.push(format!("{name} is a number. If it is a spreadsheet's date, use datetime({name} + 2415018.5)."));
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
        hints: Hints,
        notes: &mut Vec<String>,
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
            let offset = hints
                .offset
                .map(|offset| offset.to_string())
                .unwrap_or_default();
            notes.push(format!(
                "{} gives no zone, and was read as UTC{offset}.",
                self.name
            ));
        }
        typed(ColumnKind::Time, timestamps, |timestamp| {
            timestamp.to_utc(hints.offset).to_string()
        })
    }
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
