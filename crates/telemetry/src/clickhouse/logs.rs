//! Searches logs, and counts them by their shape.

use std::cmp::Reverse;

use serde::Deserialize;
use sitrep_otlp::conventions::gen_ai::{CONTENT_EVENTS, EVENT_NAME_KEY};
use tokio::task::spawn_blocking;

use super::attributes::{self, RawAttributes, ResourceRows};
use super::client::ClickHouse;
use super::identity::IdentityRow;
use super::levels::level;
use super::query::{Query, literals, nanos, window_between};
use super::schema::{Table, TableSchema};
use crate::directory::Directory;
use crate::endpoint::CachePolicy;
use crate::matches::{GroupCounts, Histogram, Matches, Position, Tally};
use crate::query::LogQuery;
use sitrep_model::{Level, Log, LogCounts, Problem, Result, SECOND, ShapeKey, Time, Window, shape};

/// A key that is equal only for lines of the same [`shape`]: the first line without its words that
/// hold a digit, and its call site.
const ROUGH_SHAPE: &str = r"(replaceRegexpAll(extract(left(trimLeft(message), 400), '^[^\\n]*'), '[\\w-]*\\d[\\w-]*', '0'),
                             extract(left(message, 400), '\\.[A-Za-z_]\\w*[#:]\\d{1,5}'))";

/// The matches are counted in so many parts of the window, which shows where a page ends.
const PARTS: i64 = 2_000;

/// Returns SQL for a log's message. An event that carries a prompt or a completion has only its name.
fn message(source: &ClickHouse, logs: &TableSchema) -> String {
    let (name, whole) = if logs.has("EventName") {
        ("EventName".to_owned(), "if(Body = '', EventName, Body)")
    } else {
        (logs.attribute("LogAttributes", &[EVENT_NAME_KEY]), "Body")
    };
    if source.masks.keeps_llm_content() {
        return whole.to_owned();
    }
    let events = literals(&CONTENT_EVENTS);
    format!("if(has({events}, {name}), {name}, {whole})")
}

/// Paging goes no further than this through lines that are the same in every column.
const MAX_EQUAL_LINES: u64 = 100_000;

/// A `WHERE` condition, and the parameters that it uses.
struct LogCondition {
    bound: Query,
    condition: String,
    /// SQL for a row's group.
    group: String,
}

fn filter_for(
    source: &ClickHouse,
    directory: &Directory,
    logs: &TableSchema,
    query: &LogQuery,
) -> LogCondition {
    let ids = query.service.as_deref().map(|name| directory.ids_of(name));
    let text = query.text.as_deref().unwrap_or_default();
    let selection = source.compile(logs, &query.selection);
    let bound = (selection.parameters)
        .window("window", query.window)
        .service(ids.unwrap_or_default())
        .environment(&directory.environment)
        .bind("text", text)
        .bind("least", query.level.unwrap_or(Level::Unset) as u8)
        .bind(
            "id",
            query.trace_id.map(|id| id.to_string()).unwrap_or_default(),
        );
    let mut conditions = vec![logs.within("window"), selection.condition];
    match ids {
        Some(ids) => conditions.push(logs.sent_by(ids)),
        None if query.trace_id.is_none() => {
            conditions.push(logs.in_environment(&directory.environment))
        }
        None => {}
    }
    if query.text.is_some() {
        conditions.push(
            source
                .text_search
                .condition(logs, &message(source, logs), text),
        );
    }
    if query.level.is_some() {
        conditions.push(format!("{} >= {{least:UInt8}}", level(logs)));
    }
    if query.trace_id.is_some() {
        conditions.push("TraceId = {id:String}".to_owned());
    }
    LogCondition {
        bound,
        condition: conditions.join(" AND "),
        group: selection.group,
    }
}

/// Returns the number of matches, and the part of the window that holds the page.
async fn locate_page(
    source: &ClickHouse,
    logs: &TableSchema,
    filter: &LogCondition,
    query: &LogQuery,
) -> Result<(usize, Window)> {
    let step = (query.window.length() / PARTS).max(SECOND);
    let sql = format!(
        "SELECT {time} - {time} % {{step:Int64}} AS start, count() FROM {} WHERE {} GROUP BY start ORDER BY start DESC",
        logs.name(),
        filter.condition,
        time = nanos("Timestamp"),
    );
    let statement = filter.bound.with_sql(sql).bind("step", step.nanos());
    let mut parts: Vec<(i64, usize)> = source.rows(statement, CachePolicy::Never).await?;
    if query.oldest_first {
        parts.reverse();
    }
    let cursor = query
        .after
        .map(|it| Time::from_nanos(it.rank.saturating_abs()));
    let mut page = Window::NONE;
    let mut rows = 0;
    for (start, count) in &parts {
        let part = Window::ending(Time::from_nanos(*start) + step, step);
        let is_past = |time: Time| match query.oldest_first {
            true => part.to <= time,
            false => time < part.from,
        };
        if rows >= query.limit || cursor.is_some_and(is_past) {
            continue;
        }
        page = if page == Window::NONE {
            part
        } else {
            page.union(part)
        };
        // Those of the cursor's own part may all be on earlier pages.
        if !cursor.is_some_and(|time| part.contains(time)) {
            rows += count;
        }
    }
    Ok((parts.iter().map(|(_, count)| count).sum(), page))
}

/// Reads a page. Logs of one time are told apart by a hash of all else, and equal ones by their number.
async fn read_page(
    source: &ClickHouse,
    directory: &Directory,
    logs: &TableSchema,
    filter: &LogCondition,
    query: &LogQuery,
) -> Result<Matches<Log>> {
    let (total, page) = locate_page(source, logs, filter, query).await?;
    let mut matches = Matches {
        total,
        ..Matches::default()
    };
    if page == Window::NONE {
        return Ok(matches);
    }
    let sign = if query.oldest_first { "-" } else { "" };
    let place = format!(
        "({sign}{}, cityHash64(Body, SeverityNumber, TraceId, SpanId, {}, {}))",
        nanos("Timestamp"),
        logs.attributes_hash("LogAttributes"),
        logs.attributes_hash("ResourceAttributes")
    );
    let after = query.after.unwrap_or(Position {
        rank: i64::MAX,
        tie: u128::MAX,
    });
    let condition = format!(
        "{} AND {} AND {place} <= ({{rank:Int64}}, {{hash:UInt64}})",
        filter.condition,
        logs.within("page")
    );
    let bound = (filter.bound.clone())
        .window("page", page)
        .bind("rank", after.rank)
        .bind("hash", (after.tie >> 64) as u64);
    let equal_shown = (!(after.tie as u64)).min(MAX_EQUAL_LINES) as usize;
    let limit = query.limit.saturating_add(equal_shown).saturating_add(1);
    let rows = read(source, directory, logs, bound, &condition, &place, limit).await?;
    let mut number = 0;
    let mut previous = None;
    for (place @ (rank, hash), log) in rows {
        number = if previous == Some(place) {
            number + 1
        } else {
            0
        };
        previous = Some(place);
        let tie = u128::from(hash) << 64 | u128::from(u64::MAX - number);
        let position = Position { rank, tie };
        if position < after && matches.items.len() < query.limit {
            matches.push(position, log);
        }
    }
    Ok(matches)
}

pub async fn search(
    source: &ClickHouse,
    directory: &Directory,
    query: LogQuery,
) -> Result<Matches<Log>> {
    let schema = source.schema()?;
    let logs = schema.table(Table::Logs)?;
    let filter = &filter_for(source, directory, logs, &query);
    let rows = format!("{} WHERE {}", logs.name(), filter.condition);
    let level = level(logs);
    let groups = async {
        if query.selection.group_by.is_none() {
            return Ok(GroupCounts::default());
        }
        let sql = format!(
            "SELECT {} AS label, {level} >= {} AS is_error FROM {rows}",
            filter.group,
            Level::Error as u8
        );
        source.count_groups(filter.bound.with_sql(sql)).await
    };
    let histogram = async {
        let Some(step) = query.histogram_step else {
            return Ok(Histogram::new());
        };
        let sql = format!(
            "SELECT {time} - {time} % {{step:Int64}} AS start, {level} AS band, count() FROM {rows} GROUP BY start, band",
            time = nanos("Timestamp"),
        );
        let statement = filter.bound.with_sql(sql).bind("step", step.nanos());
        let cells: Vec<(i64, u8, usize)> = source.rows(statement, CachePolicy::Short).await?;
        let cell = |(start, band, total)| {
            let errors = if band >= Level::Error as u8 { total } else { 0 };
            ((Time::from_nanos(start), band), Tally { total, errors })
        };
        Ok(cells.into_iter().map(cell).collect())
    };
    let page = read_page(source, directory, logs, filter, &query);
    let (page, groups, histogram) = tokio::try_join!(page, groups, histogram)?;
    Ok(Matches {
        groups,
        histogram,
        ..page
    })
}

#[derive(Deserialize)]
struct LogRow {
    place: (i64, u64),
    time: i64,
    level: u8,
    message: String,
    trace_id: String,
    span_id: String,
    attributes: RawAttributes,
}

fn level_from_index(index: u8) -> Level {
    Level::STATED
        .into_iter()
        .find(|level| *level as u8 == index)
        .unwrap_or(Level::Unset)
}

/// Reads up to `limit` logs that match the filter. `place` is SQL for two numbers, of which the highest come first.
pub async fn read(
    source: &ClickHouse,
    directory: &Directory,
    logs: &TableSchema,
    bound: Query,
    filter: &str,
    place: &str,
    limit: usize,
) -> Result<Vec<((i64, u64), Log)>> {
    let sql = format!(
        "SELECT sender, any(ResourceAttributes), groupArray(line) FROM (
             SELECT {identity} AS sender, ResourceAttributes, ({place}, {time}, {level}, {message}, TraceId, SpanId, LogAttributes) AS line
             FROM {name} WHERE {filter} ORDER BY {place} DESC LIMIT {{limit:UInt64}})
         GROUP BY sender, {process}",
        identity = logs.identity(),
        time = nanos("Timestamp"),
        level = level(logs),
        message = message(source, logs),
        name = logs.name(),
        process = logs.attributes_hash("ResourceAttributes"),
    );
    let groups: Vec<ResourceRows<LogRow>> = source
        .rows(bound.with_sql(sql).bind("limit", limit), CachePolicy::Never)
        .await?;
    let masks = source.masks.clone();
    let directory = directory.clone();
    let convert = move || {
        let mut logs = Vec::new();
        for ResourceRows {
            service,
            resource,
            rows,
        } in groups
        {
            let resource = attributes::resource(service, resource, &directory, &masks);
            for row in rows {
                let own = attributes::event_attributes(&row.message, row.attributes, &masks);
                let name = attributes::emptied_event(&own, &masks).map(str::to_owned);
                let log = Log {
                    time: Time::from_nanos(row.time),
                    level: level_from_index(row.level),
                    resource: resource.clone(),
                    message: name.unwrap_or_else(|| masks.apply(row.message)),
                    trace_id: row.trace_id.parse().ok(),
                    span_id: row.span_id.parse().ok(),
                    attributes: own,
                };
                logs.push((row.place, log));
            }
        }
        logs.sort_by_key(|(place, _)| Reverse(*place));
        logs
    };
    spawn_blocking(convert).await.map_err(Problem::internal)
}

/// Counts logs by their shape. Past a limit of work, the counts are scaled up from lines that a
/// hash picks.
pub async fn count(
    source: &ClickHouse,
    directory: &Directory,
    query: LogQuery,
) -> Result<LogCounts> {
    let schema = source.schema()?;
    let logs = schema.table(Table::Logs)?;
    let LogCondition {
        bound,
        condition: filter,
        ..
    } = filter_for(source, directory, logs, &query);
    let name = logs.name();
    let level = level(logs);
    let error = Level::Error as u8;
    let totals = format!(
        "SELECT countIf({level} >= {error}) AS errors, count() - errors FROM {name} WHERE {filter}"
    );
    let totals: [usize; 2] = source
        .rows(bound.with_sql(totals), CachePolicy::Short)
        .await?
        .pop()
        .unwrap_or_default();
    let scales = totals.map(|lines| lines / LogCounts::LINES_SHAPED + 1);

    let sql = format!(
        "SELECT sender, severity, if(place <= {most}, toNullable(example), NULL) AS shown, sum(lines), min(first), max(last) FROM (
             SELECT sender, severity, min(left(message, 2000)) AS example, count() AS lines, min(time) AS first, max(time) AS last,
                    row_number() OVER (ORDER BY count() DESC) AS place
             FROM (SELECT {identity} AS sender, {level} AS severity, {message} AS message, {time} AS time FROM {name} WHERE {filter}
                   AND cityHash64(time, SpanId) % if(severity >= {error}, {{of_errors:UInt64}}, {{of_others:UInt64}}) = 0)
             GROUP BY sender, severity, {ROUGH_SHAPE})
         GROUP BY sender, severity, shown",
        identity = logs.identity(),
        most = LogCounts::MAX_SHAPES,
        message = message(source, logs),
        time = nanos("Timestamp"),
    );
    let statement = bound
        .with_sql(sql)
        .bind("of_errors", scales[0])
        .bind("of_others", scales[1]);
    let rows: Vec<(IdentityRow, u8, Option<String>, usize, i64, i64)> =
        source.rows(statement, CachePolicy::Short).await?;
    let mut counts = LogCounts {
        scales,
        ..LogCounts::none_in(query.window)
    };
    for (service, level, example, lines, first, last) in rows {
        let shape = example.map_or(LogCounts::OTHER_SHAPES.to_owned(), |line| {
            shape(&source.masks.apply(line)).text
        });
        let level = level_from_index(level);
        let window = window_between(first, last);
        let lines = lines * counts.scale(level);
        let (count, seen) = counts
            .shapes
            .entry(ShapeKey {
                service: directory.name_of(&service.into()),
                level,
                shape,
            })
            .or_insert((0, window));
        *count += lines;
        *seen = seen.union(window);
    }
    Ok(counts)
}
