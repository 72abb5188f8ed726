//! Measures a service's operations from its duration histograms: from their rollups, or with a selection from their points.

use std::cell::RefCell;
use std::collections::BTreeMap;

use foldhash::HashMap;
use rusqlite::params;
use sitrep_model::Result;
use sitrep_otlp::conventions::{DURATION_METRICS, Naming, OperationKind};

use super::counts::LastExport;
use super::increases::Increase;
use super::rollups::{self, DurationStream};
use super::streams::Stream;
use crate::series_builder::{LOOKBACK, ensure_few_cells};
use crate::source::Measured;
use crate::sqlite::writer::{Transaction, json};
use crate::sqlite::{StoredQuery, codec};

/// What has been measured, by the position in [`DURATION_METRICS`].
type ByMetric = BTreeMap<usize, Measured>;

fn part_for<'a>(parts: &'a mut ByMetric, query: &StoredQuery, metric: usize) -> &'a mut Measured {
    let convention = &DURATION_METRICS[metric];
    parts.entry(metric).or_insert_with(|| Measured {
        metric_names: vec![convention.name.to_owned()],
        is_fallback: convention.naming == Naming::Library,
        ..Measured::of_spans(convention.kind, query.builder())
    })
}

pub fn measure(
    tx: Transaction,
    query: &StoredQuery,
    kinds: &[OperationKind],
) -> Result<Vec<Measured>> {
    let mut parts = if query.selection.is_everything() {
        from_rollups(tx, query, kinds)?
    } else {
        from_points(tx, query, kinds)?
    };
    if !parts.is_empty() {
        note_last_exports(tx, query, &mut parts)?;
    }
    Ok(parts.into_values().collect())
}

fn from_rollups(tx: Transaction, query: &StoredQuery, kinds: &[OperationKind]) -> Result<ByMetric> {
    let mut parts = ByMetric::new();
    for service in &query.services {
        let versions = rollups::load(tx, service, query.window)?.0.into_iter();
        let wanted = versions.filter(|(version, _)| query.wants(version.as_deref()));
        for ((minute, metric), rollup) in wanted.flat_map(|(_, minutes)| minutes) {
            if !kinds.contains(&DURATION_METRICS[metric].kind) {
                continue;
            }
            let steps = &mut part_for(&mut parts, query, metric).steps;
            let aggregate = steps.in_group("", minute);
            aggregate.count += rollup.count;
            aggregate.errors += rollup.errors;
            if query.statistic.is_percentile() {
                aggregate.values.merge(&rollup.durations);
            }
        }
    }
    Ok(parts)
}

fn from_points(tx: Transaction, query: &StoredQuery, kinds: &[OperationKind]) -> Result<ByMetric> {
    let histograms = DURATION_METRICS
        .iter()
        .filter(|it| kinds.contains(&it.kind));
    let names: Vec<&str> = histograms.map(|it| it.name).collect();
    let parts = RefCell::new(ByMetric::new());
    let groups: RefCell<HashMap<i64, String>> = RefCell::default();
    let wants = |stream: &Stream, how: DurationStream| {
        if !query.wants(stream.version.as_deref()) {
            return Ok(false);
        }
        let mut parts = parts.borrow_mut();
        let part = part_for(&mut parts, query, how.metric);
        let fields = stream.fields();
        part.keys_found.extend(query.selection.keys_in(&fields));
        let Some(group) = query.selection.group_of(&fields) else {
            return Ok(false);
        };
        ensure_few_cells(part.steps.cells())?;
        groups.borrow_mut().insert(stream.id, group);
        Ok(true)
    };
    let add = |stream: &Stream, how: DurationStream, increase: Increase| {
        if increase.buckets.is_none() {
            return;
        }
        let mut parts = parts.borrow_mut();
        let steps = &mut part_for(&mut parts, query, how.metric).steps;
        let group = &groups.borrow()[&stream.id];
        increase.spread(steps.window, steps.step, |start, share| {
            how.add_to(steps.in_group(group, start), &increase, share);
        });
    };
    rollups::for_each_increase(tx, &query.services, query.window, &names, wants, add)?;
    Ok(parts.into_inner())
}

/// Marks the steps that a sender has yet to report.
fn note_last_exports(tx: Transaction, query: &StoredQuery, parts: &mut ByMetric) -> Result<()> {
    let rows: Vec<(Option<String>, Vec<u8>)> = tx.rows(
        "SELECT version, exports FROM sender_states JOIN senders ON senders.id = sender
         WHERE service IN (SELECT value FROM json_each(?)) AND last_time >= ? AND last_time < ?",
        params![
            json(&query.services),
            (query.now - 2 * LOOKBACK).nanos(),
            (query.window.to + LOOKBACK).nanos()
        ],
    )?;
    for (_, exports) in rows
        .iter()
        .filter(|(version, _)| query.wants(version.as_deref()))
    {
        for export in codec::from_bytes::<Vec<LastExport>>(exports)? {
            if let Some(measured) = export.metric.and_then(|metric| parts.get_mut(&metric)) {
                measured.steps.note_last_point(export.time, export.interval);
            }
        }
    }
    Ok(())
}
