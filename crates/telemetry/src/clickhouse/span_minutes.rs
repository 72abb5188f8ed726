//! Remembers what a service's spans add up to in each minute, so that a brief does not read hours of them every time.
//!
//! Counting a minute's spans takes only the table's key. A minute is read again when that count changes, so spans that
//! arrive late are never missed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use serde::Deserialize;
use sitrep_model::{MINUTE, Result, ServiceId, Time, Window};

use super::client::ClickHouse;
use super::query::{Query, nanos, step_start};
use super::schema::Table;
use crate::endpoint::CachePolicy;
use crate::query::SeriesQuery;

const CACHE_BYTES: u64 = 16 << 20;
/// What an entry takes beside its bins.
const ENTRY_BYTES: usize = 400;
const KEPT_WHILE_UNUSED: Duration = Duration::from_secs(3_600);

/// The operations of one kind and one group in one step.
#[derive(Clone, Deserialize)]
pub struct StepRow {
    pub kind: u8,
    pub group: String,
    pub start: i64,
    pub errors: f64,
    /// The bins of Sitrep's own sketch, each with its count.
    pub bins: Vec<(u16, f64)>,
    pub has_keys: Vec<u8>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct MinuteKey {
    service: Vec<ServiceId>,
    version: Option<String>,
    start: Time,
}

#[derive(Clone)]
struct Minute {
    /// The spans of the minute before, of this one and of the next. A parent or a child changes what a span counts as.
    spans: [u64; 3],
    rows: Arc<[StepRow]>,
}

pub struct SpanMinutes(Cache<MinuteKey, Minute>);

impl Default for SpanMinutes {
    fn default() -> SpanMinutes {
        let weight = |_: &MinuteKey, minute: &Minute| {
            let bins = minute.rows.iter().map(|row| size_of_val(&*row.bins));
            (ENTRY_BYTES + bins.sum::<usize>()) as u32
        };
        let cache = Cache::builder().weigher(weight).max_capacity(CACHE_BYTES);
        SpanMinutes(cache.time_to_idle(KEPT_WHILE_UNUSED).build())
    }
}

async fn count_spans(source: &ClickHouse, query: SeriesQuery<'_>) -> Result<BTreeMap<i64, u64>> {
    let schema = source.schema()?;
    let traces = schema.table(Table::Traces)?;
    let sql = format!(
        "SELECT {} AS began, count() FROM {} WHERE {} AND {} GROUP BY began",
        step_start(&nanos("Timestamp")),
        traces.name(),
        traces.may_be_sent_by(query.service),
        traces.within("window"),
    );
    let window = query.window.widened(MINUTE);
    let statement = Query::for_series(SeriesQuery { window, ..query }, MINUTE).with_sql(sql);
    let rows: Vec<(i64, u64)> = source.rows(statement, CachePolicy::Short).await?;
    Ok(rows.into_iter().collect())
}

impl SpanMinutes {
    /// Returns the rows of a window of whole minutes. `statement` gives the query for the part that is not known.
    pub async fn read(
        &self,
        source: &ClickHouse,
        query: SeriesQuery<'_>,
        statement: impl Fn(Window) -> Result<Query>,
    ) -> Result<Vec<StepRow>> {
        let counts = count_spans(source, query).await?;
        let spans_around = |start: Time| {
            [start - MINUTE, start, start + MINUTE]
                .map(|minute| counts.get(&minute.nanos()).copied().unwrap_or(0))
        };
        let key = |start: Time| MinuteKey {
            service: query.service.to_vec(),
            version: query.version.map(str::to_owned),
            start,
        };
        let starts = counts.keys().map(|start| Time::from_nanos(*start));
        let starts: Vec<Time> = starts.filter(|it| query.window.contains(*it)).collect();
        let mut rows = Vec::new();
        let mut unknown: Option<Window> = None;
        for start in &starts {
            match self.0.get(&key(*start)).await {
                Some(known) if known.spans == spans_around(*start) => {
                    rows.extend_from_slice(&known.rows)
                }
                _ => {
                    let minute = Window::ending(*start + MINUTE, MINUTE);
                    unknown = Some(unknown.map_or(minute, |it| it.union(minute)));
                }
            }
        }
        let Some(unknown) = unknown else {
            return Ok(rows);
        };

        // With the count in the request, no reply from before that count is reused for it.
        let statement = statement(unknown)?.bind("spans", counts.values().sum::<u64>());
        let read: Vec<StepRow> = source.rows(statement, CachePolicy::Short).await?;
        for start in starts.into_iter().filter(|it| unknown.contains(*it)) {
            let own = read.iter().filter(|row| row.start == start.nanos());
            let minute = Minute {
                spans: spans_around(start),
                rows: own.cloned().collect(),
            };
            self.0.insert(key(start), minute).await;
        }
        rows.retain(|row| !unknown.contains(Time::from_nanos(row.start)));
        rows.extend(read);
        Ok(rows)
    }
}
