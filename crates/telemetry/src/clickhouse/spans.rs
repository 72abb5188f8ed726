//! Searches for traces, and reads one trace.

use serde::Deserialize;
use sitrep_model::{
    Result, SECOND, Span, Time, TimeDelta, TraceId, TraceOrder, TraceStatus, TraceSummary, Window,
};

use super::client::ClickHouse;
use super::identity::IdentityRow;
use super::query::{Query, nanos, window_between};
use super::schema::{Table, TableSchema};
use super::span_rows;
use super::span_rules::{self, HAS_ERROR_STATUS, IS_ROOT, LENGTH, is_kind};
use crate::directory::Directory;
use crate::endpoint::CachePolicy;
use crate::matches::{GroupCounts, Histogram, Matches, Position, Tally};
use crate::query::{MAX_TRACE_SPANS, TRACE_MARGIN, TraceQuery};

// The fields of these rows are in the order of their queries' columns.
#[derive(Deserialize)]
struct MatchRow {
    trace_id: TraceId,
    rank: i64,
    total_matches: usize,
    /// Whether it comes after the cursor.
    is_due: u8,
}

#[derive(Deserialize)]
struct SummaryRow {
    trace_id: TraceId,
    start: i64,
    duration: TimeDelta,
    failed: u8,
    /// The service and the name of the root span, or else of the earliest.
    lead: (IdentityRow, String),
    operation: String,
}

/// Returns the columns `began` and `took` of a group of spans, by the rules of [`crate::trace_extent::TraceExtent`].
/// They need the column `failed`.
fn extent_columns() -> String {
    let start = nanos("Timestamp");
    let end = format!("{start} + {LENGTH}");
    let is_callee = format!("{} AND NOT {IS_ROOT}", is_kind(&["Server"]));
    let is_callee_or_consumer = format!("{} AND NOT {IS_ROOT}", is_kind(&["Server", "Consumer"]));
    let is_caller = format!("{} OR {IS_ROOT}", is_kind(&["Client"]));
    let never = i64::MAX;
    format!(
        "min(if({IS_ROOT}, {start}, {never})) AS root_start, max({end}) AS ended, max({LENGTH}) AS longest,
         maxIf({end}, {is_callee}) AS callee_end,
         if(root_start < {never} AND min(if({is_callee_or_consumer}, {start}, {never})) < root_start, root_start, min({start})) AS began,
         if(root_start < {never} AND callee_end = ended AND callee_end - maxIf({end}, {is_caller}) > if(failed, longest, 0),
            longest, greatest(longest, ended - began)) AS took"
    )
}

/// One search, on its way to SQL.
struct Search<'a> {
    source: &'a ClickHouse,
    directory: &'a Directory,
    traces: &'a TableSchema,
    query: &'a TraceQuery,
    bound: Query,
    is_of_service: String,
    /// The condition for a span that matches the filter, and SQL for its group.
    is_selected: String,
    group: String,
}

impl Search<'_> {
    /// Selects each matching trace's `id`, `failed`, `began`, `took`, and then `extra_columns`.
    fn matching(&self, failed: &str, extra_columns: &str) -> String {
        let Search { traces, query, .. } = *self;
        let name = traces.name();
        let near = traces.within("near");
        let mut takes_part = "1".to_owned();
        if query.service.is_some() || !query.selection.tests.is_empty() {
            takes_part = format!(
                "cityHash64(TraceId) GLOBAL IN (SELECT cityHash64(TraceId) FROM {name} WHERE {near} AND {})",
                self.is_selected
            );
        }
        // A trace is in an environment if any of its spans is. With a service, only that one's resources are read.
        let in_environment = match query.service {
            Some(_) => "1".to_owned(),
            None => format!(
                "max({})",
                traces.in_environment(&self.directory.environment)
            ),
        };
        let status = match query.status {
            Some(TraceStatus::Error) => "AND failed",
            Some(TraceStatus::Ok) => "AND NOT failed",
            None => "",
        };
        format!(
            "SELECT toFixedString(left(unhex(TraceId), 16), 16) AS id, max({failed}) AS failed, {extent} {extra_columns}
             FROM {name} WHERE {near} AND TraceId != '' AND {takes_part} GROUP BY id
             HAVING began >= {{window_from:Int64}} AND began < {{window_to:Int64}}
                AND took >= {{least:Int64}} AND took < {{most:Int64}} AND {in_environment} {status}",
            extent = extent_columns(),
        )
    }

    /// Finds the page's traces and the number of all from as few columns as possible.
    async fn rank(&self) -> Result<Vec<MatchRow>> {
        let query = self.query;
        // A failure that only attributes state is slow to find, and without a filter it hardly changes a trace's rank.
        let failed = match query.status {
            Some(_) => span_rules::failed(self.traces),
            None => HAS_ERROR_STATUS.to_owned(),
        };
        let rank = match query.order {
            TraceOrder::Slowest => "took",
            TraceOrder::Newest => "began",
        };
        let sql = format!(
            "SELECT lower(hex(id)) AS trace, {rank}, count() OVER (),
                    toUInt8({rank} < {{rank:Int64}} OR ({rank} = {{rank:Int64}} AND trace > {{after:String}})) AS is_due
             FROM ({}) ORDER BY is_due DESC, {rank} DESC, id LIMIT {{limit:UInt64}}",
            self.matching(&failed, "")
        );
        let statement = (self.bound.with_sql(sql))
            .bind("rank", query.after.map_or(i64::MAX, |after| after.rank))
            .bind(
                "after",
                format!("{:032x}", query.after.map_or(0, |it| !it.tie)),
            )
            .bind("limit", query.limit.max(1));
        self.source.rows(statement, CachePolicy::Short).await
    }

    async fn summaries(&self, listed: &[MatchRow]) -> Result<Vec<SummaryRow>> {
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let traces = self.traces;
        let sql = format!(
            "SELECT TraceId, began, took, failed, lead, operation FROM (
                 SELECT TraceId, max({failed}) AS failed, {extent}, argMinIf(SpanName, Timestamp, {is_of_service}) AS operation,
                        argMin(({identity}, SpanName), (NOT {IS_ROOT}, Timestamp)) AS lead
                 FROM {name} WHERE {near} AND TraceId IN {{ids:Array(String)}} GROUP BY TraceId)",
            failed = span_rules::failed(traces),
            extent = extent_columns(),
            is_of_service = self.is_of_service,
            identity = traces.identity(),
            name = traces.name(),
            near = traces.within("near"),
        );
        let quoted = Vec::from_iter(listed.iter().map(|row| format!("'{}'", row.trace_id)));
        let ids = format!("[{}]", quoted.join(","));
        let statement = self.bound.with_sql(sql).bind("ids", ids);
        self.source.rows(statement, CachePolicy::Short).await
    }

    async fn groups(&self) -> Result<GroupCounts> {
        if self.query.selection.group_by.is_none() {
            return Ok(GroupCounts::default());
        }
        let Search {
            group, is_selected, ..
        } = self;
        let failed = span_rules::failed(self.traces);
        let has_label = format!("{is_selected} AND {group} != ''");
        let labels = format!(
            ", groupUniqArrayIf({group}, {has_label}) AS labels, groupUniqArrayIf({group}, {has_label} AND {failed}) AS failing"
        );
        let is_for_failures = u8::from(self.query.status == Some(TraceStatus::Error));
        let sql = format!(
            "SELECT arrayJoin(multiIf(empty(labels), [''], {is_for_failures} AND notEmpty(failing), failing, labels)) AS label,
                    if(empty(labels), failed, has(failing, label)) AS is_error FROM ({})",
            self.matching(&failed, &labels)
        );
        self.source.count_groups(self.bound.with_sql(sql)).await
    }

    /// Its bands are those of [`crate::matches::duration_band`].
    async fn histogram(&self) -> Result<Histogram> {
        let Some(step) = self.query.histogram_step else {
            return Ok(Histogram::new());
        };
        let sql = format!(
            "SELECT began - began % {{step:Int64}} AS start, toUInt8(2 * log2(greatest(took / 1e3, 1))) AS band, count(), countIf(failed)
             FROM ({}) GROUP BY start, band",
            self.matching(&span_rules::failed(self.traces), "")
        );
        let statement = self.bound.with_sql(sql).bind("step", step.nanos());
        let rows: Vec<(i64, u8, usize, usize)> =
            self.source.rows(statement, CachePolicy::Short).await?;
        let cell = |(start, band, total, errors)| {
            ((Time::from_nanos(start), band), Tally { total, errors })
        };
        Ok(rows.into_iter().map(cell).collect())
    }
}

pub async fn search(
    source: &ClickHouse,
    directory: &Directory,
    query: TraceQuery,
) -> Result<Matches<TraceSummary>> {
    let schema = source.schema()?;
    let traces = schema.table(Table::Traces)?;
    let ids = query.service.as_deref().map(|name| directory.ids_of(name));
    let is_of_service = traces.sent_by(ids.unwrap_or_default());
    let selection = source.compile(traces, &query.selection);
    let search = Search {
        source,
        directory,
        traces,
        query: &query,
        bound: (selection.parameters)
            .window("window", query.window)
            .window("near", query.window.widened(TRACE_MARGIN))
            .service(ids.unwrap_or_default())
            .environment(&directory.environment)
            .bind("least", query.durations().start.nanos())
            .bind("most", query.durations().end.nanos()),
        is_selected: match ids {
            Some(_) => format!("{is_of_service} AND {}", selection.condition),
            None => selection.condition,
        },
        is_of_service,
        group: selection.group,
    };
    let (mut listed, groups, histogram) =
        tokio::try_join!(search.rank(), search.groups(), search.histogram())?;
    let mut matches = Matches {
        total: listed.first().map_or(0, |row| row.total_matches),
        groups,
        histogram,
        ..Matches::default()
    };
    listed.retain(|row| row.is_due == 1);
    listed.truncate(query.limit);
    let summaries = search.summaries(&listed).await?;
    for MatchRow { trace_id, rank, .. } in listed {
        let Some(row) = summaries.iter().find(|row| row.trace_id == trace_id) else {
            continue;
        };
        let (service, name) = row.lead.clone();
        let tie = !u128::from_be_bytes(trace_id.bytes());
        let summary = TraceSummary {
            trace_id,
            service: directory.name_of(&service.into()),
            name: source.masks.apply(name),
            operation: ids.map(|_| source.masks.apply(row.operation.clone())),
            start: Time::from_nanos(row.start),
            duration: row.duration,
            status: TraceStatus::of(row.failed == 1),
        };
        matches.push(Position { rank, tie }, summary);
    }
    Ok(matches)
}

pub async fn of_trace(
    source: &ClickHouse,
    directory: &Directory,
    id: TraceId,
) -> Result<Vec<Span>> {
    let schema = source.schema()?;
    let bound = Query::default().bind("id", id);
    let mut bounds = None;
    if let Ok(ids) = schema.table(Table::TraceIds) {
        let first = nanos("min(Start)");
        let last = nanos("max(End)");
        let sql = format!(
            "SELECT {first}, {last} FROM {} WHERE TraceId = {{id:String}} HAVING count() > 0",
            ids.name()
        );
        bounds = source
            .rows::<(i64, i64)>(bound.with_sql(sql), CachePolicy::Never)
            .await?
            .pop();
    }
    // The table of ids has whole seconds, and may lack traces from before it was made.
    let window = bounds.map_or(Window::ALL, |(first, last)| {
        window_between(first, last).widened(SECOND)
    });
    let traces = schema.table(Table::Traces)?;
    let filter = format!("TraceId = {{id:String}} AND {}", traces.within("window"));
    Ok(span_rows::read(
        source,
        directory,
        traces,
        bound.window("window", window),
        &filter,
        MAX_TRACE_SPANS,
    )
    .await?
    .spans)
}
