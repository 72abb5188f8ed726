//! Adds up what one signal says into a row for each model and operation.

use std::collections::{BTreeMap, BTreeSet};

use sitrep_otlp::conventions::gen_ai::{CallGroup, is_cut_off};
use sitrep_telemetry::Totals;

use super::reading::{Cell, Readings};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowKey {
    /// The model that was asked for, as a call that fails has no other.
    pub model: String,
    pub operation: String,
}

/// A number of tokens for each model that answered, as those can differ in price.
#[derive(Clone, Default)]
pub struct TokenCounts(pub BTreeMap<String, f64>);

impl TokenCounts {
    pub fn total(&self) -> Option<f64> {
        self.0.values().copied().reduce(|sum, more| sum + more)
    }

    pub fn of(&self, model: &str) -> f64 {
        self.0.get(model).copied().unwrap_or(0.0)
    }

    fn add(&mut self, cell: &Cell) {
        let tokens = self.0.entry(cell.group.response_model.clone());
        *tokens.or_default() += cell.totals.count();
    }
}

#[derive(Clone, Default)]
pub struct Row {
    pub provider: String,
    /// Whether some record states the row's model as the one asked for.
    pub is_requested: bool,
    pub calls: Totals,
    pub errors: f64,
    pub first_chunk: Totals,
    pub input: TokenCounts,
    pub output: TokenCounts,
    pub cached: TokenCounts,
    pub calls_with_usage: f64,
    /// The replies that say why they ended, and those of them that were cut off.
    pub finished: f64,
    pub cut_off: f64,
}

impl Row {
    pub fn succeeded(&self) -> f64 {
        self.calls.count() - self.errors
    }

    fn add_calls(&mut self, Cell { group, totals }: &Cell) {
        self.calls.merge(totals);
        self.errors += if group.error_type.is_empty() {
            totals.errors()
        } else {
            totals.count()
        };
        if group.finish_reasons.contains(char::is_alphabetic) {
            self.finished += totals.count();
        }
        if is_cut_off(&group.finish_reasons) {
            self.cut_off += totals.count();
        }
    }
}

/// The model asked for behind each that answered. Some libraries' metrics name only the latter.
pub struct Aliases<'a>(BTreeMap<&'a str, BTreeSet<&'a str>>);

impl<'a> Aliases<'a> {
    pub fn learn(cells: impl Iterator<Item = &'a Cell>) -> Aliases<'a> {
        let mut aliases: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for Cell { group, .. } in cells {
            if !group.request_model.is_empty() && !group.response_model.is_empty() {
                let requested = aliases.entry(&group.response_model).or_default();
                requested.insert(&group.request_model);
            }
        }
        Aliases(aliases)
    }

    fn requested<'g>(&'g self, group: &'g CallGroup) -> Option<&'g str> {
        if !group.request_model.is_empty() {
            return Some(&group.request_model);
        }
        self.0.get(group.response_model.as_str())?.first().copied()
    }

    /// Checks whether a metric's row for one name may hold the calls that asked for this one.
    pub fn is_shared(&self, model: &str) -> bool {
        let mut several = self.0.values().filter(|requested| requested.len() > 1);
        several.any(|requested| requested.contains(model))
    }
}

pub fn rows(readings: &Readings, aliases: &Aliases) -> BTreeMap<RowKey, Row> {
    let mut rows: BTreeMap<RowKey, Row> = BTreeMap::new();
    let mut add = |cells: &[Cell], add_to: fn(&mut Row, &Cell)| {
        for cell @ Cell { group, .. } in cells {
            let requested = aliases.requested(group);
            let key = RowKey {
                model: requested.unwrap_or(&group.response_model).to_owned(),
                operation: group.operation.clone(),
            };
            let row = rows.entry(key).or_default();
            row.is_requested |= requested.is_some();
            if row.provider.is_empty() {
                row.provider.clone_from(&group.provider);
            }
            add_to(row, cell);
        }
    };
    add(&readings.calls, Row::add_calls);
    add(&readings.input, |row, cell| row.input.add(cell));
    add(&readings.output, |row, cell| row.output.add(cell));
    add(&readings.cached, |row, cell| row.cached.add(cell));
    add(&readings.first_chunk, |row, cell| {
        row.first_chunk.merge(&cell.totals);
    });
    add(&readings.calls_with_usage, |row, cell| {
        row.calls_with_usage += cell.totals.count();
    });
    rows
}
