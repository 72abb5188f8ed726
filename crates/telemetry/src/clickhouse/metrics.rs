//! Computes a service's metrics over time from the tables of metric points.

use std::collections::BTreeSet;

use sitrep_model::Result;
use sitrep_model::format::count;
use sitrep_otlp::conventions::{
    DURATION_METRICS, DurationMetric, Naming, OperationKind, millis_per_unit, split_metric,
};

use super::catalogue::{self, CatalogueEntry, ValueSource};
use super::client::ClickHouse;
use super::points::{self, Points};
use super::schema::Table;
use super::{NAME, counts, gauges};
use crate::description::{Ingested, split_by_default};
use crate::grouped::Computed;
use crate::query::{Quantity, SeriesQuery};
use crate::series_builder::{SeriesBuilder, Statistic};
use crate::source::Measured;

/// Measures these kinds of operation from the service's histograms of durations.
pub async fn measure(
    source: &ClickHouse,
    query: SeriesQuery<'_>,
    kinds: &[OperationKind],
) -> Result<Vec<Measured>> {
    let schema = source.schema()?;
    let entries = catalogue::read(source, query.service).await?;
    let histograms_of = |convention: &DurationMetric| -> Vec<&CatalogueEntry> {
        let named = entries.iter().filter(|it| it.name == convention.name);
        named.filter(|it| it.statistic == Statistic::P95).collect()
    };
    let mut parts = Vec::new();
    for convention in &DURATION_METRICS {
        let kind = convention.kind;
        if !kinds.contains(&kind) {
            continue;
        }
        let replaces = |other: &&DurationMetric| {
            other.naming == Naming::Current && other.is_other_name_of(convention)
        };
        let successors = DURATION_METRICS.iter().filter(replaces);
        let successors: Vec<_> = successors.flat_map(histograms_of).collect();
        let mut steps = SeriesBuilder::new(NAME, query.window, query.now);
        let mut keys_found = BTreeSet::new();
        for metric in histograms_of(convention) {
            let table = schema.table(metric.table)?;
            let points = Points {
                table,
                selection: source.compile(table, query.selection),
                query,
                metric,
                left_out: kind.points_left_out(),
            };
            keys_found.extend(points::keys_found(source, &points).await?);
            let needs_a_key = query.selection.tests.iter().any(|test| !test.holds(""));
            if keys_found.is_empty() && needs_a_key {
                continue;
            }
            let scale = millis_per_unit(&metric.unit).or(millis_per_unit(convention.unit));
            let scale = scale.unwrap_or(1.0);
            counts::add(source, &points, &successors, scale, &mut steps).await?;
        }
        parts.push(Measured {
            kind,
            metric_names: vec![convention.name.to_owned()],
            is_fallback: convention.naming == Naming::Library,
            steps,
            keys_found,
        });
    }
    Ok(parts)
}

pub async fn ingested(source: &ClickHouse, query: SeriesQuery<'_>, name: &str) -> Result<Computed> {
    let schema = source.schema()?;
    let mut builder = SeriesBuilder::new(NAME, query.window, query.now);
    let mut named = catalogue::read(source, query.service).await?;
    named.retain(|entry| entry.name == name);
    if query.quantity == Quantity::HistogramSum {
        let has_sum = |table| schema.table(table).is_ok_and(|it| it.has("Sum"));
        named.retain(|entry| entry.statistic == Statistic::P95 && has_sum(entry.table));
        for entry in &mut named {
            entry.value_source = ValueSource::Column("Sum");
        }
    }
    let Some(newest) = named.last() else {
        return Ok(Computed::empty(builder));
    };
    // A name can change its type or unit between releases. Mixing the two would be nonsense, so the newest counts.
    let is_alike =
        |it: &&CatalogueEntry| it.statistic == newest.statistic && it.unit == newest.unit;
    let split = split_metric(name);
    let is_counted = matches!(newest.statistic, Statistic::PerMinute | Statistic::P95);
    let mut streams = 0;
    for metric in Vec::from_iter(named.iter().filter(is_alike)) {
        let table = schema.table(metric.table)?;
        let mut selection = source.compile(table, query.selection);
        if !is_counted && query.selection.group_by.is_some() {
            // Levels cannot be added up afterwards, so values that are masked alike must be one group from the start.
            selection.group = source.text_search.shown(&selection.group);
        }
        let points = Points {
            table,
            selection,
            query,
            metric,
            left_out: split_by_default(name, query.selection).map(|split| &split.unused),
        };
        streams += if is_counted {
            counts::add(source, &points, &[], 1.0, &mut builder).await?
        } else {
            let part_keys = split.map(|split| split.part_keys);
            gauges::add(source, &points, part_keys, &mut builder).await?
        };
    }
    let statistic = if !is_counted && split.is_some_and(|split| split.takes_highest) {
        Statistic::Max
    } else {
        newest.statistic
    };
    let is_count =
        (newest.table, newest.value_source) == (Table::Summary, ValueSource::Column("Count"));
    let metric = Ingested {
        name,
        unit: if is_count { "" } else { &newest.unit },
        statistic,
        subject: &count(streams, "stream"),
        selection: query.selection,
    };
    Ok(metric.described(builder))
}
