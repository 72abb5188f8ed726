//! Measures a service's operations from its spans.

use sitrep_model::{MINUTE, OTHER_VALUES, Result, Time};
use sitrep_otlp::conventions::OperationKind;

use super::NAME;
use super::client::ClickHouse;
use super::query::{Query, nanos, step_start};
use super::schema::Table;
use super::selection::keys_marked;
use super::span_minutes::StepRow;
use super::span_rules::{self, LENGTH};
use crate::endpoint::CachePolicy;
use crate::query::{MAX_SPAN_GROUPS, Quantity, SeriesQuery, TRACE_MARGIN, step_for};
use crate::series_builder::{SeriesBuilder, Statistic};
use crate::sketch::GROWTH;
use crate::source::Measured;
use crate::standard::definition;

/// Gives the groups of a subquery of bins that add least to the statistic one label.
fn with_few_groups(bins: &str, query: SeriesQuery, kinds: &[OperationKind]) -> String {
    let added = match definition(query.metric).1 {
        Statistic::ErrorRate => "errors".to_owned(),
        Statistic::PerMinute => "total".to_owned(),
        _ => format!("total * pow({GROWTH}, bin)"),
    };
    let kinds = Vec::from_iter(kinds.iter().map(|kind| *kind as u8));
    format!(
        "SELECT kind, began, bin, total, errors, has_keys,
                if(dense_rank() OVER (ORDER BY heft DESC, found) <= {MAX_SPAN_GROUPS}, found, '{OTHER_VALUES}') AS label
         FROM (SELECT * EXCEPT label, label AS found, sum({added}) OVER (PARTITION BY label) AS heft
               FROM ({bins}) WHERE has({kinds:?}, kind))"
    )
}

/// Every kind is read in the same query, so that the standard figures share its reply.
fn statement(source: &ClickHouse, query: SeriesQuery, kinds: &[OperationKind]) -> Result<Query> {
    let schema = source.schema()?;
    let traces = schema.table(Table::Traces)?;
    let relatives = format!(
        "{} AND {}",
        traces.may_be_sent_by(query.service),
        traces.within("near")
    );
    let selection = source.compile(traces, query.selection);
    let (operation, may_count) = if query.all_spans {
        (span_rules::any_work(traces), "1".to_owned())
    } else {
        let operation = span_rules::operation(traces, &relatives);
        (operation, span_rules::may_be_operation(traces))
    };
    let number_in = |keys| {
        let text = traces.attribute(traces.attributes_column(), keys);
        format!("greatest(ifNotFinite(toFloat64OrZero({text}), 0), 0)")
    };
    let mut weight = span_rules::adjusted_count(traces);
    let mut length = LENGTH.to_owned();
    match query.quantity {
        Quantity::AttributeSum(keys) => weight = format!("({weight}) * {}", number_in(keys)),
        Quantity::AttributeSeconds(keys) => {
            length = format!("least({}, 1e9) * 1e9", number_in(keys))
        }
        Quantity::Usual | Quantity::HistogramSum => {}
    }
    // The copies of a span that was inserted twice fall into the same group.
    let mut bins = format!(
        "SELECT kind, label, began, bin, sum(spans * weight) AS total, sumIf(spans * weight, failed) AS errors,
                maxForEach(marks) AS has_keys FROM (
             SELECT {operation} AS kind, {label} AS label, {step} AS began, {failed} AS failed, {weight} AS weight,
                    toUInt16(ceil(log(greatest({length}, 1)) / log({GROWTH}))) AS bin,
                    uniqExact(cityHash64(TraceId, SpanId)) AS spans, maxForEach({has_keys}) AS marks
             FROM {name} WHERE {counts_for} AND {within} AND {may_count} AND {is_selected}
             GROUP BY kind, label, began, failed, weight, bin)
         GROUP BY kind, label, began, bin",
        label = selection.group,
        has_keys = selection.has_keys,
        is_selected = selection.condition,
        step = step_start(&nanos("Timestamp")),
        failed = span_rules::failed(traces),
        name = traces.name(),
        counts_for = traces.counts_for(query),
        within = traces.within("window"),
    );
    if query.selection.group_by.is_some() {
        bins = with_few_groups(&bins, query, kinds);
    }
    let sql = format!(
        "SELECT kind, label, began, sum(errors), groupArray((bin, total)), maxForEach(has_keys) FROM ({bins})
         GROUP BY kind, label, began"
    );
    Ok(Query::for_series(query, step_for(query.window))
        .with_sql(sql)
        .and(&selection.parameters)
        .window("near", query.window.widened(TRACE_MARGIN)))
}

pub async fn measure(
    source: &ClickHouse,
    query: SeriesQuery<'_>,
    kinds: &[OperationKind],
) -> Result<Vec<Measured>> {
    let over = |window| statement(source, SeriesQuery { window, ..query }, kinds);
    let is_by_minute =
        step_for(query.window) == MINUTE && query.window.aligned(MINUTE) == query.window;
    let rows: Vec<StepRow> = if is_by_minute && query.selection.is_everything() && !query.all_spans
    {
        source.span_minutes.read(source, query, over).await?
    } else {
        source.rows(over(query.window)?, CachePolicy::Short).await?
    };
    let measured = |kind: &OperationKind| {
        let steps = SeriesBuilder::new(NAME, query.window, query.now);
        let mut measured = Measured::of_spans(*kind, steps);
        for row in rows.iter().filter(|row| row.kind == *kind as u8) {
            let group = source.masks.apply(row.group.clone());
            let aggregate = measured.steps.in_group(&group, Time::from_nanos(row.start));
            aggregate.errors += row.errors;
            for (bin, count) in row.bins.iter().copied() {
                aggregate.count += count;
                aggregate.durations.add_to_bin(bin, count);
            }
            let keys = keys_marked(query.selection, &row.has_keys);
            measured.keys_found.extend(keys);
        }
        measured
    };
    Ok(kinds.iter().map(measured).collect())
}
