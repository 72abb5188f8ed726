//! The Traces and Logs tabs.

use sitrep_model::page::{Density, Frame, SearchSummary, TabContent};
use sitrep_model::{
    Environment, Found, HOUR, Log, NANOSECOND, Result, Signal, Tab, Time, TimeDelta, View, Window,
};
use sitrep_telemetry::{Histogram, LogQuery, Matches, Position, Selection, TraceQuery};

use super::density::{self, heat_map, log_volume};
use super::filter_bar::unknown_key_notice;
use super::log_lines::log_line;
use super::trace::open_trace;
use crate::sitrep::Sitrep;
use crate::telemetry::{Cursor, Search};

const GROUPS_SHOWN: usize = 12;

/// A tab's content, and what it has to say of the filter.
pub type Noted = (TabContent, Option<String>);

fn search_of(frame: &Frame) -> Search<'_> {
    Search {
        view: &frame.view,
        service: frame.service.as_deref(),
    }
}

/// Returns where the page before ended. A cursor of another search or window was left over by a link, and is ignored.
fn page_start(search: Search, window: Window) -> Option<Position> {
    let cursor = search.read_cursor(search.view.cursor.as_ref()?).ok()?;
    (cursor.window == window).then_some(cursor.position)
}

/// Returns the part of the window that a chart of the search shows.
fn charted(frame: &Frame) -> Window {
    let window = frame.window;
    match frame.stored.filter(|stored| stored.overlaps(window)) {
        Some(stored) if window.length() > 2 * stored.length().max(HOUR) => Window {
            from: window.from.max(stored.from),
            to: window.to.min(stored.to),
        },
        _ => window,
    }
}

fn summary<T>(
    frame: &Frame,
    window: Window,
    found: &Matches<T>,
    draw: fn(&Histogram, Window, TimeDelta) -> Density,
) -> SearchSummary {
    let search = search_of(frame);
    let was_live = frame.view.tab == Tab::Logs && frame.view.window.is_none();
    let next_page = found
        .positions
        .last()
        .filter(|_| found.has_more)
        .map(|last| {
            let position = *last;
            let next = View {
                cursor: Some(search.write_cursor(Cursor { window, position })),
                window: (window != Window::ALL).then_some(window),
                paused: frame.view.paused || was_live && window != Window::ALL,
                evidence: None,
                line: None,
                ..frame.view.clone()
            };
            next.href()
        });
    let groups = frame
        .view
        .limit
        .unwrap_or(GROUPS_SHOWN)
        .clamp(1, View::MAX_LIMIT);
    let axis = charted(frame);
    let draw = || draw(&found.histogram, axis, density::step_for(axis));
    SearchSummary {
        groups: found.groups.largest(groups),
        distinct_values: found.groups.values(),
        density: (!found.histogram.is_empty()).then(draw),
        next_page,
    }
}

async fn notice<T: Sync>(
    sitrep: &Sitrep,
    environment: &Environment,
    frame: &Frame,
    signal: Signal,
    selection: &Selection,
    found: &Matches<T>,
) -> Result<Option<String>> {
    let values = found.groups.largest(2).into_iter().map(|it| it.value);
    let outcome = (found.total > 0, values.collect());
    unknown_key_notice(sitrep, environment, frame, signal, selection, outcome).await
}

pub async fn traces(
    sitrep: &Sitrep,
    environment: &Environment,
    frame: &Frame,
    limit: usize,
) -> Result<Noted> {
    let view = &frame.view;
    let open = match view.trace {
        Some(id) => Some(Box::new(
            open_trace(sitrep, frame.now, environment, id, view).await?,
        )),
        None => None,
    };
    let search = search_of(frame);
    let query = TraceQuery {
        limit,
        after: page_start(search, frame.window),
        histogram_step: open.is_none().then(|| density::step_for(charted(frame))),
        ..search.traces(frame.window)?
    };
    let selection = query.selection.clone();
    let found = sitrep.telemetry.search_traces(environment, query).await?;
    let notice = notice(
        sitrep,
        environment,
        frame,
        Signal::Traces,
        &selection,
        &found,
    )
    .await?;
    let content = TabContent::Traces {
        summary: summary(frame, frame.window, &found, heat_map),
        found: found.into_found(),
        open,
    };
    Ok((content, notice))
}

/// Finds the lines just before and just after a time, newest first.
async fn lines_around(
    sitrep: &Sitrep,
    environment: &Environment,
    query: LogQuery,
    time: Time,
) -> Result<Matches<Log>> {
    let edge = time + NANOSECOND;
    let part = |window, oldest_first, limit| {
        let query = LogQuery {
            window,
            oldest_first,
            limit,
            ..query.clone()
        };
        sitrep.telemetry.search_logs(environment, query)
    };
    let half = query.limit.div_ceil(2);
    // With a coarse clock many lines have the same time, and the chosen one can be any of them.
    let (before, same, mut after) = tokio::try_join!(
        part(Window::ending(time, HOUR), false, half),
        part(Window::ending(edge, NANOSECOND), false, View::MAX_LIMIT / 2),
        part(Window::ending(edge + HOUR, HOUR), true, half)
    )?;
    after.items.reverse();
    after.positions.reverse();
    for older in [same, before] {
        after.items.extend(older.items);
        after.positions.extend(older.positions);
        after.total += older.total;
    }
    after.has_more = false;
    Ok(after)
}

pub async fn logs(
    sitrep: &Sitrep,
    environment: &Environment,
    frame: &Frame,
    limit: usize,
) -> Result<Noted> {
    let view = &frame.view;
    // A trace's logs are wanted wherever they fall, unless someone chose a window.
    let window = match view.trace {
        Some(_) => view.window.unwrap_or(Window::ALL),
        None => frame.window,
    };
    let search = search_of(frame);
    let mut query = LogQuery {
        limit,
        ..search.logs(window)?
    };
    let selection = query.selection.clone();
    if view.group {
        let briefs = &sitrep.briefs;
        let patterns = briefs.log_patterns(frame.now, environment, query, view.baseline);
        let mut patterns = patterns.await?;
        patterns.items.truncate(2 * limit);
        let outcome = (patterns.total > 0, Vec::new());
        let filter = &selection.grouped_by(None);
        let notice = unknown_key_notice(sitrep, environment, frame, Signal::Logs, filter, outcome);
        return Ok((TabContent::Patterns(patterns), notice.await?));
    }
    let found = match view.around {
        Some(time) => lines_around(sitrep, environment, query, time).await?,
        None => {
            query.after = page_start(search, window);
            query.histogram_step = view
                .trace
                .is_none()
                .then(|| density::step_for(charted(frame)));
            sitrep.telemetry.search_logs(environment, query).await?
        }
    };
    let notice = notice(sitrep, environment, frame, Signal::Logs, &selection, &found).await?;
    let lines = found.items.iter().zip(&found.positions);
    let content = TabContent::Logs {
        summary: summary(frame, window, &found, log_volume),
        found: Found {
            total: found.total,
            items: lines.map(|(log, it)| log_line(log, *it, view)).collect(),
            partial: found.partial,
        },
    };
    Ok((content, notice))
}
