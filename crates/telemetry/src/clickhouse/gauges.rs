//! Adds gauges, up-down counters and quantiles to a series.
//!
//! The rules are those of `sqlite::metrics::levels`, written as window functions.

use serde::Deserialize;
use sitrep_model::{MINUTE, Result, Time};

use super::client::ClickHouse;
use super::points::{self, Points};
use super::query::step_start;
use super::schema::Table;
use crate::endpoint::CachePolicy;
use crate::series_builder::{LOOKBACK, SeriesBuilder, Statistic};
use crate::total::Total;

#[derive(Deserialize)]
struct StepRow {
    group: String,
    start: i64,
    minutes: f64,
    /// Divided by [`Total::SCALE`].
    level: f64,
    highest: f64,
    streams: usize,
}

/// Returns the statement that turns the subquery `points` into a [`StepRow`] for each group and step.
///
/// A run is one process's part of a stream. Forked workers differ in their `worker`, which is their start. A point that
/// has a start of its own, after the point before, goes on with that one's run. A run that ended before another
/// started was replaced by it.
fn steps_sql(points: &str, statistic: Statistic) -> String {
    let divisor = if statistic == Statistic::Mean {
        "uniqExact(whole)"
    } else {
        "1"
    };
    // Without `materialize`, ClickHouse divides only after the average, whose sum can overflow.
    format!(
        "WITH runs AS (
             SELECT label, stream, whole, worker, time, value, uniqExact(stream) OVER () AS streams,
                    if(count() OVER (PARTITION BY stream, worker) = 1
                       AND worker >= lagInFrame(time) OVER (PARTITION BY stream ORDER BY time), 0, worker) AS run
             FROM ({points}) WHERE is_selected),
         spaced AS (
             SELECT *, max(time) OVER in_run AS run_end, leadInFrame(time) OVER in_run AS next,
                    lagInFrame(time) OVER in_run AS before, lagInFrame(time, 2) OVER in_run AS earlier
             FROM runs WINDOW in_run AS (PARTITION BY stream, run ORDER BY time ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)),
         held AS (
             SELECT *, arrayFilter(gap -> gap BETWEEN 1 AND {lookback}, [time - before, before - earlier]) AS gaps,
                    next - time BETWEEN 1 AND {lookback} AS goes_on,
                    multiIf(notEmpty(gaps), arrayMin(gaps), goes_on, next - time, 0) AS spacing,
                    if(goes_on AND next - time <= 1.5 * spacing, next, least(time + spacing, {{now:Int64}})) AS until
             FROM spaced),
         minutes AS (
             SELECT label, stream, whole, (intDiv(time, {minute}) + ahead) * {minute} AS minute, avg(value / materialize({scale})) AS mean,
                    max(value) AS top, max(streams) AS all_streams, max(worker) AS started, max(run_end) AS ended,
                    max(max(worker)) OVER (PARTITION BY stream, minute) AS last_started
             FROM held ARRAY JOIN range(toUInt32(greatest(intDiv(until, {minute}) - intDiv(time, {minute}), 1))) AS ahead
             WHERE minute >= {{window_from:Int64}} AND minute < {{window_to:Int64}} GROUP BY label, stream, whole, run, minute)
         SELECT label, {step} AS began, count(), sum(level), max(highest), max(most_streams) FROM (
             SELECT label, minute, sum(mean) / {divisor} AS level, max(top) AS highest, max(all_streams) AS most_streams
             FROM minutes WHERE started = last_started OR ended > last_started GROUP BY label, minute)
         GROUP BY label, began",
        lookback = LOOKBACK.nanos(),
        minute = MINUTE.nanos(),
        scale = Total::SCALE,
        step = step_start("minute"),
    )
}

/// Adds the metric, and returns how many streams it has. Streams that differ only in `part_keys` are added up.
pub async fn add(
    source: &ClickHouse,
    points: &Points<'_>,
    part_keys: Option<&[&str]>,
    builder: &mut SeriesBuilder,
) -> Result<usize> {
    let table = points.table;
    let whole = part_keys.map_or("stream".to_owned(), |keys| {
        format!(
            "cityHash64(sender, {})",
            table.attributes_hash_without("Attributes", keys)
        )
    });
    let worker = if table.table == Table::Sum {
        "start"
    } else {
        "toInt64(0)"
    };
    let selected = points.select(&format!(", {whole} AS whole, {worker} AS worker"));
    let statement = selected
        .with_sql(steps_sql(&selected.sql, points.metric.statistic))
        .bind("now", points.query.now.ceil(MINUTE).nanos());
    let (rows, last_exports) = tokio::try_join!(
        source.rows::<StepRow>(statement, CachePolicy::Short),
        points::last_exports(source, points, worker, "0")
    )?;
    for row in &rows {
        let aggregate = builder.in_group(&row.group, Time::from_nanos(row.start));
        aggregate.count = row.minutes;
        aggregate.level = Total::from_scaled(row.level);
        aggregate.highest = Some(row.highest);
    }
    for (last, interval) in last_exports {
        builder.note_last_level(last, interval);
    }
    Ok(rows.first().map_or(0, |row| row.streams))
}
