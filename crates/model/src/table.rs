//! Rows and columns: a file that a person attached, a view of the telemetry, or a query's result.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Actor, Interpretation, format};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnKind {
    Integer,
    Number,
    Boolean,
    Date,
    Time,
    Text,
}

impl ColumnKind {
    pub fn is_numeric(self) -> bool {
        matches!(
            self,
            ColumnKind::Integer | ColumnKind::Number | ColumnKind::Boolean
        )
    }

    pub fn name(self) -> &'static str {
        match self {
            ColumnKind::Integer => "integer",
            ColumnKind::Number => "number",
            ColumnKind::Boolean => "boolean",
            ColumnKind::Date => "date",
            ColumnKind::Time => "time",
            ColumnKind::Text => "text",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// The total number of rows. `rows` may hold only the first of them.
    pub total: usize,
}

impl Table {
    /// Reads the table as a bar chart. The first column gives the labels, and the next column that is all numbers gives
    /// the values and the returned name.
    pub fn bars(&self) -> Option<(&str, Vec<(String, f64)>)> {
        let bars = |column: usize| {
            let bar =
                |row: &Vec<Value>| Some((cell_text(row.first()?), row.get(column)?.as_f64()?));
            self.rows
                .iter()
                .map(bar)
                .collect::<Option<Vec<_>>>()
                .filter(|bars| !bars.is_empty())
        };
        (1..self.columns.len())
            .find_map(|column| Some((self.columns[column].as_str(), bars(column)?)))
    }
}

/// The last word of a heading whose numbers are names, and so take no separators.
const NAMING_WORDS: [&str; 9] = [
    "id", "no", "number", "code", "zip", "year", "port", "version", "status",
];
const ABBREVIATIONS: [&str; 10] = [
    "id", "eur", "usd", "gbp", "chf", "jpy", "utc", "sku", "url", "http",
];

/// Writes a column's name for a reader, such as "Lost EUR" for `lost_eur`. An expression stays as it is.
pub fn heading(name: &str) -> String {
    if !name.chars().all(|it| it.is_alphanumeric() || it == '_') {
        return name.to_owned();
    }
    let word = |word: &str| match word {
        "ms" => "(ms)".to_owned(),
        _ if ABBREVIATIONS.contains(&word) => word.to_uppercase(),
        _ => word.to_owned(),
    };
    format::capitalised(Vec::from_iter(name.split('_').map(word)).join(" ").trim())
}

impl Table {
    /// Writes the cells for a reader. A column's numbers get separators, and all the same decimals.
    pub fn formatted_rows(&self) -> Vec<Vec<String>> {
        let decimals = Vec::from_iter((0..self.columns.len()).map(|it| self.decimals_of(it)));
        let text = |(cell, decimals): (&Value, &Option<usize>)| match (cell.as_f64(), decimals) {
            // Beyond this a float has lost digits.
            (Some(number), Some(decimals)) if number.abs() < 1e15 => {
                format::grouped(number, *decimals)
            }
            _ => cell_text(cell),
        };
        let row = |row: &Vec<Value>| row.iter().zip(&decimals).map(text).collect();
        self.rows.iter().map(row).collect()
    }

    /// Returns how many decimals a column needs: none for whole numbers, and else two, or as many as show two digits
    /// of its smallest number. Returns `None` for whole numbers that are names.
    fn decimals_of(&self, column: usize) -> Option<usize> {
        let numbers = || self.rows.iter().filter_map(|row| row.get(column)?.as_f64());
        if numbers().all(|number| number.fract() == 0.0) {
            let last_word = self.columns[column].rsplit('_').next().unwrap_or_default();
            return (!NAMING_WORDS.contains(&last_word)).then_some(0);
        }
        let smallest = numbers()
            .map(f64::abs)
            .filter(|it| *it > 0.0)
            .fold(1.0, f64::min);
        Some((1.0 - smallest.log10().floor()).clamp(2.0, 9.0) as usize)
    }
}

/// Formats a cell as text, which is empty for a missing value.
pub fn cell_text(cell: &Value) -> String {
    if cell.is_null() {
        String::new()
    } else {
        crate::schema_form::plain(cell)
    }
}

/// A table that SQL can read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sheet {
    pub name: String,
    pub kinds: Vec<ColumnKind>,
    pub table: Table,
    /// What was skipped or assumed when the file was read.
    pub notes: Vec<String>,
    /// A column's name, and what a query that reads it should be told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<(String, String)>,
}

impl Sheet {
    pub fn empty(name: &str) -> Sheet {
        Sheet {
            name: name.to_owned(),
            kinds: Vec::new(),
            table: Table::default(),
            notes: Vec::new(),
            caveats: Vec::new(),
        }
    }

    /// Describes the table's columns, such as "orders(id integer, amount number)".
    pub fn signature(&self) -> String {
        let columns = self
            .table
            .columns
            .iter()
            .zip(&self.kinds)
            .map(|(name, kind)| format!("{name} {}", kind.name()));
        format!("{}({})", self.name, columns.collect::<Vec<_>>().join(", "))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub id: i64,
    /// The table, with only its first few rows.
    pub preview: Sheet,
    /// The table's last few rows, unless they are among the first.
    pub last_rows: Vec<Vec<Value>>,
    /// How its file was read, for as long as a person can change that.
    pub interpretation: Option<Interpretation>,
    pub added_by: Actor,
    /// Whether a person has confirmed the preview. Until then, SQL cannot read the table.
    pub is_attached: bool,
}
