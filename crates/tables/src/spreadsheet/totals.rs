//! Finds the rows that only add up other rows. Left in, they would double every sum.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use sitrep_model::Decimal;

use super::findings::Findings;
use super::grid::Row;
use super::values::{is_value, parse_number};

/// A word for a total, as spreadsheets write it in several languages.
static TOTAL_WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)\b((sub)?tota(ls?|le|al)|sum|summe|somme|gesamt\w*|ergebnis|итого)\b|合計|总计",
    )
    .expect("a valid pattern")
});
/// A label that is nothing but the name of another figure over all rows. "Max" could be a person.
static STATISTIC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)^(average|avg|mean|median|minimum|maximum|count|durchschnitt|mittelwert|moyenne):?$",
    )
    .expect("a valid pattern")
});
/// With fewer rows above it, a row without a label can equal their sum by chance.
const MIN_ROWS_FOR_NOTE: usize = 3;
/// Each row is rounded to the cent for show, and the total is of the exact amounts.
const ROUNDING: f64 = 0.005;
const MAX_ROUNDING: f64 = 0.1;

/// One column's sum, read with one decimal separator.
struct Sum {
    column: usize,
    decimal: Decimal,
    of_all: Tally,
    /// Of the rows since the last subtotal.
    of_group: Tally,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    amount: f64,
    rows: usize,
}

impl Tally {
    fn add(&mut self, amount: f64) {
        self.amount += amount;
        self.rows += 1;
    }

    fn is(self, stated: f64) -> bool {
        let slack = (ROUNDING * self.rows as f64).min(MAX_ROUNDING) + 1e-12 * stated.abs();
        stated != 0.0 && (self.amount - stated).abs() <= slack
    }
}

impl Sum {
    fn amount_in(&self, row: &Row) -> Option<f64> {
        parse_number(row.cell(self.column), self.decimal)?.as_f64()
    }

    fn add(&mut self, row: &Row) {
        if let Some(amount) = self.amount_in(row) {
            self.of_all.add(amount);
            self.of_group.add(amount);
        }
    }

    /// Returns how many rows this row's cell adds up, if it is their sum.
    fn rows_added_by(&self, row: &Row) -> Option<usize> {
        let stated = self.amount_in(row)?;
        let mut tallies = [self.of_all, self.of_group].into_iter();
        Some(tallies.find(|tally| tally.is(stated))?.rows)
    }
}

/// Starts a sum for each column in which one of these rows has a number.
fn sums_for<'a>(candidates: impl Iterator<Item = &'a Row>) -> Vec<Sum> {
    let mut columns = BTreeSet::new();
    for row in candidates {
        let is_number = |column: &usize| {
            let mut decimals = Decimal::ALL.into_iter();
            decimals.any(|decimal| parse_number(row.cell(*column), decimal).is_some())
        };
        let new = (0..row.cells.len()).filter(|column| !columns.contains(column));
        let new = Vec::from_iter(new.filter(is_number));
        columns.extend(new);
    }
    let sums = |column| {
        Decimal::ALL.map(|decimal| Sum {
            column,
            decimal,
            of_all: Tally::default(),
            of_group: Tally::default(),
        })
    };
    columns.into_iter().flat_map(sums).collect()
}

/// Finds the first column that a row leaves empty and all of the others fill.
fn first_gap(row: &Row, others: &[Row]) -> Option<usize> {
    let width = others.first().map_or(0, |first| first.cells.len());
    let is_filled = |column| others.iter().all(|other| !other.cell(column).is_empty());
    (0..width).find(|column| row.cell(*column).is_empty() && is_filled(*column))
}

/// Checks whether a row starts with an id or a date, where a total has a label or nothing.
fn starts_like_data(row: &Row, others: &[Row]) -> bool {
    let has_labels = |other: &Row| {
        other
            .cells
            .iter()
            .any(|cell| !cell.is_empty() && !is_value(cell))
    };
    let is_keyed = others
        .last()
        .is_some_and(|it| is_value(it.cell(0)) && has_labels(it));
    is_keyed && is_value(row.cell(0)) && row.cells.iter().skip(1).any(|cell| !cell.is_empty())
}

/// Checks whether a row's label says nothing but that it is a total.
pub fn is_called_total(row: &Row) -> bool {
    let Some(label) = row.cells.iter().find(|cell| !cell.is_empty()) else {
        return false;
    };
    let rest = TOTAL_WORD.replace(label, "").to_lowercase();
    TOTAL_WORD.is_match(label) && matches!(rest.trim_matches([' ', ':', '*']), "" | "grand")
}

/// Checks whether a row's label says that it is an average or the like.
pub fn is_called_statistic(row: &Row) -> bool {
    let label = row.cells.iter().find(|cell| !cell.is_empty());
    label.is_some_and(|label| STATISTIC.is_match(label))
}

/// Checks whether the first row adds up the rows below it that are no totals themselves.
fn starts_with_total(rows: &[Row], labelled: &[bool]) -> bool {
    if labelled.first() != Some(&true) {
        return false;
    }
    let mut sums = sums_for(rows.iter().take(1));
    for (row, _) in rows
        .iter()
        .zip(labelled)
        .filter(|(_, is_labelled)| !**is_labelled)
    {
        sums.iter_mut().for_each(|sum| sum.add(row));
    }
    sums.iter()
        .any(|sum| sum.rows_added_by(&rows[0]).is_some_and(|rows| rows > 1))
}

/// Checks whether a row lacks a label where the others have one: before its last number, or altogether.
fn lacks_label(row: &Row, others: &[Row]) -> bool {
    let has_words = row
        .cells
        .iter()
        .any(|cell| !cell.is_empty() && !is_value(cell));
    let last_value = row
        .cells
        .iter()
        .rposition(|cell| is_value(cell))
        .unwrap_or(0);
    first_gap(row, others).is_some_and(|gap| gap < last_value || !has_words)
}

/// Removes each row that is the sum of rows above it, and that is labelled as a total or is the last and has a gap.
pub fn drop_totals(rows: Vec<Row>, findings: &mut Findings) -> Vec<Row> {
    let is_labelled = |row: &Row| row.cells.iter().any(|cell| TOTAL_WORD.is_match(cell));
    let labelled = Vec::from_iter(rows.iter().map(is_labelled));
    // Remarks can follow a total.
    let last = rows.iter().rposition(Row::has_values).unwrap_or(0);
    let length = rows.len();
    let candidates = rows.iter().enumerate();
    let candidates = candidates.filter(|(index, _)| labelled[*index] || *index == last);
    let mut sums = sums_for(candidates.map(|(_, row)| row));

    let mut kept = Vec::new();
    let mut has_ended = false;
    let starts_with_total = starts_with_total(&rows, &labelled);
    for (index, row) in rows.into_iter().enumerate() {
        let is_last = index == last;
        let mut added = None;
        if labelled[index] || is_last {
            // The ids 1, 2 and 3 add up too.
            let skipped_columns = usize::from(starts_like_data(&row, &kept));
            let amounts = sums.iter().filter(|sum| sum.column >= skipped_columns);
            added = amounts.filter_map(|sum| sum.rows_added_by(&row)).max();
        }
        let is_total = match added {
            // A group of one row has a subtotal too, but two rows that are alike are no total.
            Some(rows) if labelled[index] => rows > 1 || !labelled[index - 1],
            Some(rows) => rows > 1 && lacks_label(&row, &kept) && !starts_like_data(&row, &kept),
            None => index == 0 && starts_with_total,
        };
        let is_skipped = if index >= last && findings.has_settled(&row) {
            false
        } else if is_total {
            findings.skips(&row, "a total")
        } else if has_ended {
            findings.skips(&row, "a footer")
        } else if added.is_some_and(|rows| is_last && rows >= MIN_ROWS_FOR_NOTE) {
            !findings.keeps(&row, "equals the sum of the lines above it")
        } else if labelled[index]
            && (is_called_total(&row) || is_last && !labelled[..index].contains(&true))
        {
            let why = "is named like a total but is not the sum of the other lines";
            !findings.keeps(&row, why)
        } else if index + 1 == length
            && kept.len() >= MIN_ROWS_FOR_NOTE
            && first_gap(&row, &kept).is_some()
        {
            !findings.keeps(&row, "leaves a cell empty that all other lines fill")
        } else {
            false
        };
        has_ended |= is_last && is_total;
        if is_skipped {
            sums.iter_mut()
                .for_each(|sum| sum.of_group = Tally::default());
            continue;
        }
        sums.iter_mut().for_each(|sum| sum.add(&row));
        kept.push(row);
    }
    kept
}
