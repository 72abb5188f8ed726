//! How a spreadsheet's file is read: what a person can choose, and what Sitrep has to ask.

use serde::{Deserialize, Serialize};

use crate::ColumnKind;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    pub const ALL: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];
}

/// The decimal separator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    pub const ALL: [Decimal; 2] = [Decimal::Point, Decimal::Comma];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnChoice {
    pub name: String,
    pub kind: Option<ColumnKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowChoice {
    pub line: u64,
    pub keep: Option<bool>,
}

/// A person's answers on how to read a file. Whatever is absent is left to the file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// A label of the Encoding Standard, such as `windows-1252`. The default is UTF-8.
    pub encoding: Option<String>,
    pub worksheet: Option<String>,
    pub dates: Option<DateOrder>,
    pub decimal: Option<Decimal>,
    /// The UTC offset of times that state none, such as `+01:00`. The default is UTC.
    pub offset: Option<String>,
    pub columns: Vec<ColumnChoice>,
    pub rows: Vec<RowChoice>,
}

impl Choices {
    pub fn kind_of(&self, column: &str) -> Option<ColumnKind> {
        self.columns.iter().find(|it| it.name == column)?.kind
    }

    pub fn keeps(&self, line: u64) -> Option<bool> {
        self.rows.iter().find(|it| it.line == line)?.keep
    }
}

/// A row that may be no data, such as a total or a remark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DoubtfulRow {
    pub line: u64,
    pub is_kept: bool,
    /// Says what became of the row, and why.
    pub note: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interpretation {
    pub choices: Choices,
    /// What a person has to settle before the table can be attached.
    pub questions: Vec<String>,
    pub doubtful_rows: Vec<DoubtfulRow>,
    /// A workbook's worksheets. A CSV file has none.
    pub worksheets: Vec<String>,
}
