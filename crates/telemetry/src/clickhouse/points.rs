//! The subquery that every query of metric points starts from.

use sitrep_model::{MINUTE, Result, Time, TimeDelta, Window};
use sitrep_otlp::conventions::Condition;

use super::catalogue::{CatalogueEntry, ValueSource};
use super::client::ClickHouse;
use super::query::{Query, nanos};
use super::schema::TableSchema;
use super::selection::{SelectionSql, keys_marked};
use crate::endpoint::CachePolicy;
use crate::query::{SeriesQuery, step_for};
use crate::series_builder::LOOKBACK;

/// The points of one metric that a query is about.
pub struct Points<'a> {
    pub table: &'a TableSchema,
    pub query: SeriesQuery<'a>,
    pub metric: &'a CatalogueEntry,
    pub left_out: Option<&'a Condition>,
    pub selection: SelectionSql,
}

impl Points<'_> {
    /// Selects the points in and near the window, each once. The columns are `process`, `sender`, `stream`, `start`,
    /// `time`, `value`, `is_selected`, `label`, and then `extra_columns`.
    pub fn select(&self, extra_columns: &str) -> Query {
        let Points {
            table,
            query,
            metric,
            ..
        } = *self;
        let (value, quantile) = match metric.value_source {
            ValueSource::Column(column) => (format!("toFloat64({column})"), 0.0),
            ValueSource::Quantile(at) => {
                let index = "indexOf(ValueAtQuantiles.Quantile, {quantile:Float64})";
                (
                    format!("if({index} > 0, ValueAtQuantiles.Value[{index}], nan)"),
                    at,
                )
            }
        };
        let sql = format!(
            "SELECT {resource} AS process, cityHash64(process, ScopeName) AS sender, cityHash64(sender, {attributes}) AS stream,
                    {start} AS start, {time} AS time, {value} AS value, {is_selected} AS is_selected, {label} AS label
                    {extra_columns}
             FROM {name} WHERE {counts_for} AND MetricName = {{metric:String}} AND MetricUnit = {{unit:String}} AND {near}
               AND bitAnd(Flags, 1) = 0 AND isFinite(value) AND NOT {left_out}
             LIMIT 1 BY stream, start, time, value",
            resource = table.attributes_hash("ResourceAttributes"),
            attributes = table.attributes_hash("Attributes"),
            start = nanos("StartTimeUnix"),
            time = nanos("TimeUnix"),
            is_selected = self.selection.condition,
            label = self.selection.group,
            name = table.name(),
            counts_for = table.counts_for(query),
            near = table.within("near"),
            left_out = self.left_out.map_or("0".to_owned(), |it| table.meets(it)),
        );
        Query::for_series(query, step_for(query.window))
            .with_sql(sql)
            .and(&self.selection.parameters)
            .window("near", query.window.widened(LOOKBACK))
            .bind("metric", &metric.stored_name)
            .bind("unit", &metric.unit)
            .bind("quantile", quantile)
    }
}

/// Lists the keys of the query's selection that any of the points has, selected or not.
pub async fn keys_found(source: &ClickHouse, points: &Points<'_>) -> Result<Vec<String>> {
    let selection = points.query.selection;
    if selection.is_everything() {
        return Ok(Vec::new());
    }
    let selected = points.select(&format!(", {} AS has_keys", points.selection.has_keys));
    let sql = format!("SELECT maxForEach(has_keys) FROM ({})", selected.sql);
    let marks: Vec<[Vec<u8>; 1]> = source
        .rows(selected.with_sql(sql), CachePolicy::Short)
        .await?;
    Ok(keys_marked(selection, &marks.concat().concat()).collect())
}

/// Lists when each process that may still be reporting last exported the metric, and the time since its export before.
/// `worker` is SQL for what tells apart the processes of one resource. `is_delta` is SQL too: a delta is not exported
/// while nothing happens, so its own start stands for the export before.
pub async fn last_exports(
    source: &ClickHouse,
    points: &Points<'_>,
    worker: &str,
    is_delta: &str,
) -> Result<Vec<(Time, TimeDelta)>> {
    let query = points.query;
    // Rounded, so that the same query a second later still hits the cache.
    let recent = Window {
        from: query.now.floor(MINUTE) - 2 * LOOKBACK,
        to: query.window.to + LOOKBACK,
    };
    if recent.to <= recent.from {
        return Ok(Vec::new());
    }
    let selected = points.select(&format!(", {worker} AS worker, {is_delta} AS is_delta"));
    // A process is followed by one that starts after its last export, as when each point has a start of its own.
    let sql = format!(
        "SELECT DISTINCT times[1], times[1] - times[2] FROM (
             SELECT arrayReverseSort(groupUniqArrayArray([time, if(is_delta AND start > 0 AND start < time, start, time)])) AS times,
                    worker, max(worker) OVER (PARTITION BY sender) AS last_started
             FROM ({}) GROUP BY sender, worker)
         WHERE worker = last_started OR times[1] > last_started",
        selected.sql
    );
    let statement = selected.with_sql(sql).window("near", recent);
    let rows: Vec<(i64, TimeDelta)> = source.rows(statement, CachePolicy::Short).await?;
    let export = |(last, gap): (i64, TimeDelta)| {
        let interval = if gap <= LOOKBACK {
            gap
        } else {
            TimeDelta::ZERO
        };
        (Time::from_nanos(last), interval)
    };
    Ok(rows.into_iter().map(export).collect())
}
