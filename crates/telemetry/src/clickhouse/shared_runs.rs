//! Adds up counts whose workers share a start time, as they do when they are forked after their SDK has started.
//!
//! Only their values tell such workers apart, point by point, which SQL cannot do. So the points are read, and followed
//! by the own store's code.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use sitrep_model::{Bounds, Histogram, Measurement, Result, StreamKind, Time};

use super::client::ClickHouse;
use super::counts::EXPLICIT;
use super::query::Query;
use super::schema::Table;
use crate::endpoint::CachePolicy;
use crate::series_builder::SeriesBuilder;
use crate::sqlite::{Counter, Interval, SenderState};

/// More points than this do not fit in a reply anyway.
const MAX_POINTS: usize = 1_000_000;

#[derive(Deserialize)]
struct PointRow {
    sender: u64,
    stream: u64,
    is_selected: u8,
    group: String,
    cumulative: u8,
    failed: u8,
    superseded: u8,
    start: i64,
    time: i64,
    value: f64,
    scale: i32,
    /// A figure that is not finite is null, here and below.
    bounds: Vec<Option<f64>>,
    /// The side, the index and the count of each.
    buckets: Vec<(i8, i32, f64)>,
    min: Option<f64>,
    max: Option<f64>,
    sum: Option<f64>,
}

impl PointRow {
    fn histogram(&self, table: Table) -> Option<Histogram> {
        let of_side = |side: i8| self.buckets.iter().filter(move |it| it.0 == side);
        let offset = |side| of_side(side).next().map_or(0, |(_, index, _)| *index);
        let count = |(_, _, count): &(i8, i32, f64)| *count as u64;
        let (bounds, counts) = match table {
            Table::Histogram => {
                let edges = self.bounds.iter().map(|it| it.unwrap_or(f64::INFINITY));
                let counts = self.buckets.iter().map(count).collect();
                (Bounds::Explicit(edges.collect()), counts)
            }
            Table::ExponentialHistogram => {
                let bounds = Bounds::Exponential {
                    scale: self.scale,
                    zero_threshold: 0.0,
                    negatives: of_side(-1).count() as u32,
                    negative_offset: offset(-1),
                    positive_offset: offset(1),
                };
                let ascending = of_side(-1).rev().chain(of_side(0)).chain(of_side(1));
                (bounds, ascending.map(count).collect())
            }
            _ => return None,
        };
        Some(Histogram {
            bounds,
            counts,
            sum: self.sum,
            min: self.min,
            max: self.max,
        })
    }

    fn measurement(&self, table: Table) -> Measurement {
        Measurement {
            start: Time::from_nanos(self.start),
            time: Time::from_nanos(self.time),
            value: self.value,
            histogram: self.histogram(table),
        }
    }

    fn counter(&self) -> Counter {
        Counter {
            stream: self.stream as i64,
            kind: if self.cumulative == 1 {
                StreamKind::Cumulative
            } else {
                StreamKind::Delta
            },
            metric: None,
        }
    }
}

/// Adds the points that [`super::counts`] selects, with their buckets' values multiplied by `scale`.
pub async fn add(
    source: &ClickHouse,
    table: Table,
    points: &Query,
    scale: f64,
    builder: &mut SeriesBuilder,
) -> Result<()> {
    let sql = format!(
        "SELECT sender, stream, toUInt8(is_selected), label, toUInt8(cumulative), toUInt8(failed), toUInt8(superseded), start, time, value, scale, bounds,
                buckets, lowest, highest, total
         FROM ({}) WHERE length(buckets) = 0 OR buckets[1].1 != {EXPLICIT} OR length(buckets) = length(bounds) + 1
         ORDER BY stream, time, start, value LIMIT {MAX_POINTS}",
        points.sql
    );
    let rows: Vec<PointRow> = source
        .rows(points.with_sql(sql), CachePolicy::Short)
        .await?;
    if rows.len() >= MAX_POINTS {
        return Err(source
            .endpoint
            .too_large("has too many points of forked workers"));
    }
    let mut senders: BTreeMap<u64, SenderState> = BTreeMap::new();
    for row in &rows {
        let interval = Interval {
            start: Time::from_nanos(row.start),
            time: Time::from_nanos(row.time),
        };
        let state = senders.entry(row.sender).or_default();
        state.note_export(row.counter(), interval);
    }
    for stream in rows.chunk_by(|a, b| a.stream == b.stream) {
        let first = &stream[0];
        if first.is_selected == 0 {
            continue;
        }
        let group = source.masks.apply(first.group.clone());
        let superseded = stream.iter().filter(|row| row.superseded == 1);
        let superseded: BTreeSet<i64> = superseded.map(|row| row.time).collect();
        let points = stream.iter().map(|row| row.measurement(table));
        let state = senders.entry(first.sender).or_default();
        state.advance(first.counter(), points, |increase| {
            if superseded.contains(&increase.time.nanos()) {
                return;
            }
            increase.spread(builder.window, builder.step, |start, share| {
                let aggregate = builder.in_group(&group, start);
                aggregate.count += increase.value * share;
                if first.failed == 1 {
                    aggregate.errors += increase.value * share;
                }
                if let Some(buckets) = &increase.buckets {
                    aggregate.values.add_histogram(buckets, scale, share);
                }
            });
        });
    }
    Ok(())
}
