//! Samples whole traces from all over a window. They are chosen by a hash of their ids.

use foldhash::HashSet;
use serde::Deserialize;

use super::client::ClickHouse;
use super::logs;
use super::query::{Query, nanos, window_between};
use super::schema::Table;
use super::span_rows::{self, SpansRead};
use super::span_rules::{IS_ROOT, is_kind};
use crate::directory::Directory;
use crate::endpoint::{CachePolicy, ReplyTooLarge};
use crate::query::SampleQuery;
use crate::sampling::{self, MAX_OVERSHOOT, SLICE_MARGIN};
use sitrep_model::{ErrorCode, Log, Result, Sample};
use sitrep_otlp::conventions::PROBE;

/// When spans with very large attributes do not fit in one reply, the sample is retried this many
/// times smaller.
const RETRY_DIVISOR: usize = 8;

pub async fn take(
    source: &ClickHouse,
    directory: &Directory,
    query: SampleQuery,
) -> Result<Sample> {
    match of_size(source, directory, &query, query.spans).await {
        Err(problem) if ReplyTooLarge::caused(&problem) => {
            of_size(source, directory, &query, query.spans / RETRY_DIVISOR).await
        }
        sample => sample,
    }
}

async fn of_size(
    source: &ClickHouse,
    directory: &Directory,
    query: &SampleQuery,
    wanted_spans: usize,
) -> Result<Sample> {
    let schema = source.schema()?;
    let traces = schema.table(Table::Traces)?;
    let start = nanos("Timestamp");
    let name = traces.name();
    let extent = format!(
        "SELECT count(), min({start}), max({start}) FROM {name} WHERE {}",
        traces.within("window")
    );
    let extent = source
        .rows(
            Query::new(extent).window("window", query.window),
            CachePolicy::Short,
        )
        .await?
        .pop();
    let (stored, first, last): (f64, i64, i64) = extent.unwrap_or_default();
    let slices = sampling::slices(query.window, window_between(first, last), stored);

    let favoured = query
        .favoured
        .as_deref()
        .map_or(&[][..], |name| directory.ids_of(name));
    let mut bound = Query::default()
        .service(favoured)
        .environment(&directory.environment);
    for (number, slice) in slices.iter().enumerate() {
        bound = bound
            .window(&format!("slice{number}"), *slice)
            .window(&format!("near{number}"), slice.widened(SLICE_MARGIN));
    }
    let any = |one: &dyn Fn(usize) -> String| {
        format!(
            "({})",
            (0..slices.len()).map(one).collect::<Vec<_>>().join(" OR ")
        )
    };
    let near = any(&|number| traces.within(&format!("near{number}")));
    let begins_inside = any(&|number| {
        format!("began >= {{slice{number}_from:Int64}} AND began < {{slice{number}_to:Int64}}")
    });
    let candidates = format!(
        "SELECT cityHash64(TraceId) AS hash, count() AS size, min({start}) AS began, max({is_favoured}) AS favoured
         FROM {name} WHERE {near} AND TraceId != '' GROUP BY hash
         HAVING {begins_inside} AND max({in_environment}) AND NOT max({IS_ROOT} AND NOT {is_consumer} AND {is_probe})",
        is_consumer = is_kind(&["Consumer"]),
        is_probe = if query.with_probes { "0".to_owned() } else { traces.meets(&PROBE) },
        is_favoured = traces.sent_by(favoured),
        in_environment = traces.in_environment(&directory.environment),
    );
    let near_logs = schema
        .table(Table::Logs)
        .ok()
        .map(|logs| (logs, any(&|number| logs.within(&format!("near{number}")))));
    let lowest = |condition: &str| {
        format!(
            "arraySlice(arraySort(groupArrayIf(hash, {condition})), 1, {})",
            wanted_spans.max(2)
        )
    };
    let summary = bound.with_sql(format!(
        "SELECT count(), sum(size), countIf(favoured), {}, {} FROM ({candidates})",
        lowest("favoured"),
        lowest("NOT favoured"),
    ));
    let summary: Option<Candidates> = source.rows(summary, CachePolicy::Short).await?.pop();
    let hashes = summary
        .map(|it| it.choose(wanted_spans))
        .unwrap_or_default();
    if hashes.is_empty() {
        return Ok(Sample {
            spans: Vec::new(),
            logs: query.with_logs.then(Vec::new),
        });
    }
    // The list is too long for the address, where bound parameters go.
    let chosen = format!("cityHash64(TraceId) IN {hashes:?}");
    let limit = MAX_OVERSHOOT * wanted_spans;
    let SpansRead {
        mut spans,
        is_truncated,
    } = span_rows::read(
        source,
        directory,
        traces,
        bound.clone(),
        &format!("{near} AND {chosen}"),
        limit,
    )
    .await?;
    if is_truncated {
        // A part of a trace would read as a request that skipped the rest.
        let truncated = spans.iter().map(|span| span.trace_id).max();
        spans.retain(|span| Some(span.trace_id) != truncated);
    }

    let (table, near) = match near_logs {
        Some(found) if query.with_logs => found,
        _ => return Ok(Sample { spans, logs: None }),
    };
    let filter = format!("{near} AND {chosen}");
    let newest = format!("({start}, 0)");
    let read = logs::read(source, directory, table, bound, &filter, &newest, limit + 1);
    let mut logs: Option<Vec<Log>> = match read.await {
        Err(problem) if problem.code == ErrorCode::TooLarge => None,
        Ok(rows) if rows.len() > limit => None,
        rows => Some(rows?.into_iter().map(|(_, log)| log).collect()),
    };
    let ids: HashSet<_> = spans.iter().map(|span| Some(span.trace_id)).collect();
    if let Some(logs) = &mut logs {
        logs.retain(|log| ids.contains(&log.trace_id));
    }
    Ok(Sample { spans, logs })
}

/// The traces that a sample is chosen from.
#[derive(Deserialize)]
struct Candidates {
    traces: f64,
    spans: f64,
    favoured_traces: f64,
    /// The lowest hashes of the favoured traces, and of the others.
    favoured: Vec<u64>,
    others: Vec<u64>,
}

impl Candidates {
    /// Returns the hashes of traces that have about so many spans together.
    fn choose(self, wanted_spans: usize) -> Vec<u64> {
        let wanted = (wanted_spans as f64 * self.traces / self.spans).max(2.0);
        let shares = Shares::new(wanted, self.traces, self.favoured_traces);
        let within = |mut hashes: Vec<u64>, share: f64| {
            hashes.retain(|hash| *hash as f64 <= share * u64::MAX as f64);
            hashes
        };
        [
            within(self.favoured, shares.favoured),
            within(self.others, shares.others),
        ]
        .concat()
    }
}

/// The probability with which a trace is chosen.
struct Shares {
    favoured: f64,
    others: f64,
}

impl Shares {
    /// Reserves half of the `wanted` traces for the favoured ones, if there are enough of them.
    fn new(wanted: f64, all: f64, favoured: f64) -> Shares {
        let reserved = favoured.min(wanted / 2.0);
        let others = if all > reserved {
            ((wanted - reserved) / (all - reserved)).min(1.0)
        } else {
            1.0
        };
        let favoured = if favoured > 0.0 {
            (reserved + others * (favoured - reserved)) / favoured
        } else {
            others
        };
        Shares { favoured, others }
    }
}
