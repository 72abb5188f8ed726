//! Adds counters and histograms to a series: each stream's increases, shared among the steps.
//!
//! The rules are those of `sqlite::metrics::counts`, written as window functions.

use super::catalogue::CatalogueEntry;
use super::client::ClickHouse;
use super::points::{self, Points};
use super::query::nanos;
use super::schema::{Table, TableSchema};
use super::shared_runs;
use crate::distribution::BucketCounts;
use crate::endpoint::CachePolicy;
use crate::series_builder::{LOOKBACK, SeriesBuilder};
use crate::sqlite::{FASTEST_AFTER_RESTART, FORKED_WITHIN};
use serde::Deserialize;
use sitrep_model::{Bucket, Result, Time};
use sitrep_otlp::Masks;
use sitrep_otlp::conventions::FAILURE;

// A bucket is its side, its index and its count. The sides -1, 0 and 1 are an exponential histogram's.
pub const EXPLICIT: i8 = 2;
/// The side of an entry that is not a bucket, but the point's whole count.
const TOTAL: i8 = 3;
/// The side of an entry for the sum of the values past the last bound.
const OVERFLOW_SUM: i8 = 4;

/// Selects `scale`, `bounds`, `buckets`, `lowest`, `highest` and `total`. The exporter writes 0 for an extreme or a sum
/// that was not recorded.
fn bucket_columns(table: &TableSchema) -> String {
    let side = |side: i8, counts: &str, first: &str| {
        format!(
            "arrayMap((tally, place) -> (toInt8({side}), toInt64({first}) + place - 1, toFloat64(tally)), {counts}, arrayEnumerate({counts}))"
        )
    };
    let extremes = "if(Max != 0, Min, -inf) AS lowest, if(Max != 0, Max, inf) AS highest";
    let total = if table.has("Sum") {
        "if(Sum != 0 OR Count = 0, Sum, nan)"
    } else {
        "nan"
    };
    match table.table {
        Table::Histogram => format!(
            "0 AS scale, ExplicitBounds AS bounds, {} AS buckets, {extremes}, {total} AS total",
            side(EXPLICIT, "BucketCounts", "1")
        ),
        Table::ExponentialHistogram => format!(
            "Scale AS scale, emptyArrayFloat64() AS bounds, arrayConcat({}, {}, {}) AS buckets, {extremes}, nan AS total",
            side(-1, "NegativeBucketCounts", "NegativeOffset"),
            side(0, "[ZeroCount]", "0"),
            side(1, "PositiveBucketCounts", "PositiveOffset"),
        ),
        _ => format!(
            "0 AS scale, emptyArrayFloat64() AS bounds, {} AS buckets, -inf AS lowest, inf AS highest, nan AS total",
            side(0, "emptyArrayUInt64()", "0")
        ),
    }
}

/// Returns the condition that a point's resource exported one of the `successors` within a second of it.
fn is_superseded(
    source: &ClickHouse,
    points: &Points,
    successors: &[&CatalogueEntry],
) -> Result<String> {
    const TENTH: i64 = 100_000_000;
    let schema = source.schema()?;
    let mut selects = Vec::new();
    for (index, successor) in successors.iter().enumerate() {
        let table = schema.table(successor.table)?;
        selects.push(format!(
            "SELECT DISTINCT {} AS exporter, intDiv({}, {TENTH}) AS tenth FROM {} WHERE {} AND MetricName = {{successor{index}:String}} AND {}",
            table.attributes_hash("ResourceAttributes"),
            nanos("TimeUnix"),
            table.name(),
            table.counts_for(points.query),
            table.within("near"),
        ));
    }
    if selects.is_empty() {
        return Ok("0".to_owned());
    }
    Ok(format!(
        "((process, intDiv(time, {TENTH})) GLOBAL IN (SELECT exporter, tenth + arrayJoin(range(21)) - 10 FROM ({})))",
        selects.join(" UNION ALL ")
    ))
}

/// Returns the statement that turns the subquery `points` into a [`StepRow`] for each group and step.
///
/// ClickHouse analyses an alias anew wherever its own level uses it, so many small levels are planned faster than a few.
fn steps_sql(points: &str) -> String {
    let lookback = LOOKBACK.nanos();
    let forked_within = FORKED_WITHIN.nanos();
    let neighbours = format!(
        "SELECT *, lagInFrame((time, value, scale, bounds, buckets, highest, total)) OVER run AS before,
                max(time) OVER (PARTITION BY sender, start ORDER BY time RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS exported,
                uniqExactIf(stream, is_selected) OVER () AS streams
         FROM ({points}) WINDOW run AS (PARTITION BY stream, start ORDER BY time)"
    );
    let intervals = format!(
        "SELECT *, time - before.1 <= {lookback} AS follows, if(exported > 0, exported, start) AS zero_at,
                cumulative AND follows AND value >= before.2 AND scale <= before.3 AND bounds = before.4 AS goes_on,
                multiIf(NOT cumulative, if(start > 0 AND start < time, start, time - 1), follows, before.1,
                        start > 0 AND time - zero_at BETWEEN 1 AND {lookback}, zero_at, time) AS since
         FROM ({neighbours})"
    );
    let differences = format!(
        "SELECT label, failed, scale, bounds, time, since, streams, lowest, highest,
                cumulative AND follows AND start > 0 AND (time - before.1 <= {forked_within} OR (value < before.2
                    AND value * (before.1 - start) > {FASTEST_AFTER_RESTART} * before.2 * (time - before.1))) AS is_shared,
                greatest(since, time - {lookback}, {{window_from:Int64}}) AS inside_from, least(time, {{window_to:Int64}}) AS inside_to,
                NOT goes_on OR highest != before.6 AS highest_is_new, toInt64(length(bounds) + 1) AS open,
                buckets[open].1 = {EXPLICIT} AND buckets[open].3 > if(goes_on, before.5[open].3, 0) AS overflows,
                value - if(goes_on, before.2, 0) AS gained, total - if(goes_on, before.7, 0) AS added,
                arrayConcat(buckets, arrayMap(
                    old -> (old.1, if(abs(old.1) = 1, toInt64(floor(old.2 / exp2(before.3 - scale))), old.2), -old.3),
                    arrayFilter(old -> goes_on, before.5))) AS changes
         FROM ({intervals}) WHERE inside_from < inside_to AND is_selected AND NOT superseded"
    );
    // As in `BucketCounts`, the values up to the last bound are taken for the middles of their buckets.
    let increases = format!(
        "SELECT *, arrayConcat([(toInt8({TOTAL}), toInt64(0), gained), (toInt8({OVERFLOW_SUM}), open, if(overflows, added - arraySum(
                    change -> if(change.2 = open, 0, change.3 * (if(change.2 = 1, least(bounds[1], 0), bounds[change.2 - 1]) + bounds[change.2]) / 2),
                    changes), 0))], changes) AS gains
         FROM ({differences})"
    );
    let shares = format!(
        "SELECT {{window_from:Int64}} + nth_step * {{step:Int64}} AS began, label, failed, streams, is_shared,
                gain.1 = {OVERFLOW_SUM} AS is_sum, if(is_sum, {EXPLICIT}, gain.1) AS side,
                gain.3 * ((least(inside_to, began + {{step:Int64}}) - greatest(inside_from, began)) / (time - since)) AS share,
                [exp2(gain.2 * exp2(-scale)), exp2((gain.2 + 1) * exp2(-scale))] AS edges,
                multiIf(side = {EXPLICIT}, if(gain.2 = 1, -inf, bounds[gain.2 - 1]), side = 1, edges[1], side = -1, -edges[2], 0) AS low,
                multiIf(side = {EXPLICIT}, if(gain.2 > length(bounds), inf, bounds[gain.2]), side = 1, edges[2], side = -1, -edges[1], 0) AS high,
                lowest, if(isFinite(high) OR isFinite(added) OR (highest_is_new AND isFinite(highest)), highest, low) AS reached
         FROM ({increases})
         ARRAY JOIN range(toUInt32(intDiv(inside_from - {{window_from:Int64}}, {{step:Int64}})),
                          toUInt32(intDiv(inside_to - 1 - {{window_from:Int64}}, {{step:Int64}}) + 1)) AS nth_step
         ARRAY JOIN arrayFilter(bucket -> bucket.1 = {TOTAL} OR bucket.3 != 0, gains) AS gain"
    );
    format!(
        "SELECT label, began, sumIf(weight, side = {TOTAL}), sumIf(failures, side = {TOTAL}),
                groupArrayIf([low, high, least_value, greatest_value, weight, sum_of_values], side != {TOTAL} AND weight > 1e-6),
                max(all_streams), max(any_shared)
         FROM (SELECT label, began, side, low, high, sumIf(share, NOT is_sum) AS weight, sumIf(share, failed) AS failures,
                      sumIf(share, is_sum) AS sum_of_values, min(lowest) AS least_value, max(reached) AS greatest_value,
                      max(streams) AS all_streams, max(toUInt8(is_shared)) AS any_shared
               FROM ({shares}) GROUP BY label, began, side, low, high)
         GROUP BY label, began"
    )
}

#[derive(Deserialize)]
struct StepRow {
    group: String,
    start: i64,
    /// Like `errors`, it is null if the sum overflowed.
    count: Option<f64>,
    errors: Option<f64>,
    buckets: Vec<BucketRow>,
    streams: usize,
    /// Whether several workers write one run, in which case the other figures are wrong.
    is_shared: u8,
}

impl StepRow {
    fn add_to(&self, builder: &mut SeriesBuilder, masks: &Masks, scale: f64) {
        let group = masks.apply(self.group.clone());
        let aggregate = builder.in_group(&group, Time::from_nanos(self.start));
        aggregate.count += self.count.unwrap_or(f64::INFINITY);
        aggregate.errors += self.errors.unwrap_or(f64::INFINITY);
        for bucket in &self.buckets {
            aggregate.values.add_histogram(&bucket.into(), scale, 1.0);
        }
    }
}

/// JSON has no infinity, so an open end is null, as is whatever was not recorded.
#[derive(Deserialize)]
struct BucketRow {
    low: Option<f64>,
    high: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    count: Option<f64>,
    /// It only has a meaning past the last bound.
    sum: Option<f64>,
}

impl From<&BucketRow> for BucketCounts {
    fn from(row: &BucketRow) -> BucketCounts {
        BucketCounts {
            buckets: vec![Bucket {
                low: row.low.unwrap_or(f64::NEG_INFINITY),
                high: row.high.unwrap_or(f64::INFINITY),
                count: row.count.unwrap_or_default(),
            }],
            min: row.min,
            max: row.max,
            sum: row.sum,
        }
    }
}

/// Adds the metric, with its buckets' values multiplied by `scale`. Returns how many streams it has. A point is left out
/// if one of the `successors` counts the same operations.
pub async fn add(
    source: &ClickHouse,
    points: &Points<'_>,
    successors: &[&CatalogueEntry],
    scale: f64,
    builder: &mut SeriesBuilder,
) -> Result<usize> {
    let table = points.table;
    let cumulative = table.is_cumulative();
    let mut selected = points.select(&format!(
        ", {cumulative} AS cumulative, {} AS failed, {} AS superseded, {}",
        table.meets(&FAILURE),
        is_superseded(source, points, successors)?,
        bucket_columns(table)
    ));
    for (index, successor) in successors.iter().enumerate() {
        selected = selected.bind(&format!("successor{index}"), &successor.stored_name);
    }
    let statement = selected.with_sql(steps_sql(&selected.sql));
    let worker = format!("if({cumulative}, start, 0)");
    let is_delta = format!("NOT {cumulative}");
    let (rows, last_exports) = tokio::try_join!(
        source.rows::<StepRow>(statement, CachePolicy::Short),
        points::last_exports(source, points, &worker, &is_delta)
    )?;
    if rows.iter().any(|row| row.is_shared == 1) {
        shared_runs::add(source, table.table, &selected, scale, builder).await?;
    } else {
        rows.iter()
            .for_each(|row| row.add_to(builder, &source.masks, scale));
    }
    for (last, interval) in last_exports {
        builder.note_last_point(last, interval);
    }
    Ok(rows.first().map_or(0, |row| row.streams))
}
