//! Measures operations from the spans themselves, for the filters and groups that the rollups cannot answer.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use sitrep_model::{ErrorCode, OTHER_VALUES, Problem, Result, Time, TimeDelta, decimal};
use sitrep_otlp::conventions::{Key, OperationKind};

use super::StoredQuery;
use super::block_scan::Values;
use super::blocks::Layout;
use super::columns::StringColumn;
use super::records::Template;
use super::scanner::{self, ListedBlock, Scanner};
use super::span_columns::{DURATIONS, SpanBlock, SpanTraits};
use super::span_rollups::Rollup;
use crate::matches::MAX_VALUES;
use crate::query::{MAX_SPAN_GROUPS, Quantity, step_for};
use crate::series_builder::Statistic;
use crate::source::Measured;

const MAX_SPANS_SCANNED: usize = 250_000_000;

/// What one thread has measured.
#[derive(Default)]
struct Measurements {
    /// Each value, with how much it adds to the statistic.
    groups: IndexMap<String, f64, RandomState>,
    /// By the group's position, the kind and the step. It is not kept up once there are too many groups.
    cells: HashMap<(u32, OperationKind, Time), Rollup>,
    /// Each kind with the position of each of the selection's keys that one of its spans has.
    keys_found: BTreeSet<(OperationKind, usize)>,
}

struct SpanScan<'a> {
    query: &'a StoredQuery,
    kinds: &'a [OperationKind],
    /// The values that get a group of their own, if not all do.
    kept: Option<IndexSet<String>>,
}

impl SpanScan<'_> {
    fn kind_of(&self, traits: SpanTraits) -> Option<OperationKind> {
        if self.query.all_spans {
            return (!traits.is_idle_wait).then_some(OperationKind::OtherRequest);
        }
        traits.operation.filter(|kind| self.kinds.contains(kind))
    }

    fn group(&self, found: &mut Measurements, value: &str) -> u32 {
        let is_kept = self.kept.as_ref().is_none_or(|kept| kept.contains(value));
        let value = if is_kept { value } else { OTHER_VALUES };
        let position = found.groups.get_index_of(value).unwrap_or_else(|| {
            let has_room = found.groups.len() < MAX_VALUES;
            let entry = found
                .groups
                .entry(if has_room { value } else { OTHER_VALUES }.to_owned());
            let position = entry.index();
            entry.or_default();
            position
        });
        position as u32
    }

    fn add_block(
        &self,
        found: &mut Measurements,
        scanner: Scanner,
        block: &ListedBlock,
    ) -> Result<()> {
        let query = self.query;
        let scan = block.scan::<SpanTraits>(scanner)?;
        let catalogue = &scan.catalogue;
        let is_wanted = |resource| {
            let key = catalogue.service_key(resource);
            query.services.iter().any(|it| it == key) && query.wants(catalogue.version(resource))
        };
        let kind_of = |template: &Template<SpanTraits>| self.kind_of(template.traits);
        let wanted = scan.templates_where(is_wanted, |it| kind_of(it).is_some());
        let rows = scan.select(&wanted, query.window, &query.selection.tests)?;
        if rows.is_empty() {
            return Ok(());
        }
        let values = match &query.selection.group_by {
            Some(key) => scan.values(key, &rows)?,
            None => Values {
                texts: StringColumn::from_iter([""]),
                codes: vec![0; rows.len()],
            },
        };
        let step = step_for(query.window);
        let step_of = |time: Time| time - (time.max(query.window.from) - query.window.from) % step;
        let first_step = step_of(catalogue.first_time);
        let mut times = None;
        if first_step != step_of(catalogue.last_time) {
            times = Some(scan.times()?);
        }
        let mut durations = None;
        if query.statistic.is_percentile() {
            durations = Some(scan.sections.integers(DURATIONS, catalogue.rows)?);
        }

        let mut numbers = None;
        if let Quantity::AttributeSum(keys) | Quantity::AttributeSeconds(keys) = query.quantity {
            numbers = Some(scan.values(&Key::first_of(keys), &rows)?);
        }
        let number_at = |position: usize| {
            let numbers = numbers.as_ref()?;
            let number = decimal(numbers.texts.get(numbers.codes[position]))?;
            (number.is_finite() && number >= 0.0).then_some(number)
        };

        let templates = scan.template_of_rows()?;
        let kinds: Vec<Option<OperationKind>> = catalogue.templates.iter().map(kind_of).collect();
        let mut groups: Vec<Option<u32>> = vec![None; values.texts.len()];
        for (position, (row, code)) in rows.iter().zip(&values.codes).enumerate() {
            let row = *row as usize;
            let template = templates[row] as usize;
            let Some(kind) = kinds[template] else {
                continue;
            };
            let group = *groups[*code as usize]
                .get_or_insert_with(|| self.group(found, values.texts.get(*code)));
            let traits = catalogue.templates[template].traits;
            let mut weight = traits.weight();
            let mut duration = durations.as_ref().map(|it| it.get(row) as i64);
            match query.quantity {
                Quantity::AttributeSum(_) => weight *= number_at(position).unwrap_or(0.0),
                Quantity::AttributeSeconds(_) => {
                    duration = Some((number_at(position).unwrap_or(0.0) * 1e9) as i64);
                }
                Quantity::Usual | Quantity::HistogramSum => {}
            }
            found.groups[group as usize] += match query.statistic {
                Statistic::ErrorRate if !traits.failed => 0.0,
                _ => weight * duration.unwrap_or(1) as f64,
            };
            if found.groups.len() <= MAX_SPAN_GROUPS + 1 {
                let start = times.map_or(first_step, |times| step_of(times.get(row)));
                let cell = found.cells.entry((group, kind, start)).or_default();
                cell.add(weight, traits.failed, duration.map(TimeDelta::from_nanos));
            }
        }

        let kind_of_row = |row: &u32| kinds[templates[*row as usize] as usize];
        let kinds_met: BTreeSet<OperationKind> = (kinds.iter().zip(&wanted))
            .filter_map(|(kind, is_wanted)| kind.filter(|_| *is_wanted))
            .collect();
        for (position, key) in query.selection.keys().enumerate() {
            let is_known = |kind: &OperationKind| found.keys_found.contains(&(*kind, position));
            if kinds_met.iter().all(is_known) {
                continue;
            }
            let mut read = None;
            if position < query.selection.tests.len() {
                read = Some(scan.values(key, &rows)?);
            }
            let values = read.as_ref().unwrap_or(&values);
            let mut last = None;
            for (row, code) in rows.iter().zip(&values.codes) {
                let kind = kind_of_row(row);
                if kind != last && !values.texts.get(*code).is_empty() {
                    found.keys_found.extend(kind.map(|kind| (kind, position)));
                    last = kind;
                }
            }
        }
        Ok(())
    }
}

/// Returns the values that add most to the statistic, if there are too many to keep them all.
fn heaviest(threads: &[Measurements]) -> Option<IndexSet<String>> {
    let mut weights: IndexMap<&String, f64> = IndexMap::new();
    for (value, weight) in threads.iter().flat_map(|found| &found.groups) {
        *weights.entry(value).or_default() += weight;
    }
    if weights.len() <= MAX_SPAN_GROUPS {
        return None;
    }
    weights.sort_by(|a, a_weight, b, b_weight| b_weight.total_cmp(a_weight).then(a.cmp(b)));
    Some(weights.into_keys().take(MAX_SPAN_GROUPS).cloned().collect())
}

pub fn measure(
    scanner: Scanner,
    query: &StoredQuery,
    kinds: &[OperationKind],
) -> Result<Vec<Measured>> {
    let services = Some(query.services.as_slice());
    let mut blocks = scanner::list(scanner.tx, SpanBlock::SIGNAL, query.window, services)?;
    if scanner::limit_to(&mut blocks, MAX_SPANS_SCANNED) {
        return Err(Problem::new(
            ErrorCode::TooLarge,
            "That window has too many spans to filter or group",
            "Ask for a shorter window.",
        ));
    }
    let run = |kept| {
        let scan = SpanScan { query, kinds, kept };
        scanner.scan(&blocks, |found, scanner, block| {
            scan.add_block(found, scanner, block)
        })
    };
    let mut threads = run(None)?;
    if let Some(kept) = heaviest(&threads) {
        threads = run(Some(kept))?;
    }

    let keys: Vec<&String> = query.selection.keys().map(|key| &key.name).collect();
    let mut by_kind: BTreeMap<OperationKind, Measured> = BTreeMap::new();
    for found in threads {
        let values: Vec<&String> = found.groups.keys().collect();
        for ((group, kind, start), rollup) in &found.cells {
            let new = || Measured::of_spans(*kind, query.builder());
            let steps = &mut by_kind.entry(*kind).or_insert_with(new).steps;
            rollup.add_to(steps.in_group(values[*group as usize], *start), true);
        }
        for (kind, position) in found.keys_found {
            if let Some(measured) = by_kind.get_mut(&kind) {
                measured.keys_found.insert(keys[position].clone());
            }
        }
    }
    Ok(by_kind.into_values().collect())
}
