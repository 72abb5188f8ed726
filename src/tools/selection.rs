//! What the tools that filter, group and page have in common.

use sitrep_model::format::clip_middle;
use sitrep_model::{Group, Metric, OTHER_VALUES, Result, Service, Signal, View, Window, format};
use sitrep_telemetry::{Matches, Position, Selection};

use super::answer::Paging;
use super::context::Context;
use crate::telemetry::{Cursor, KeyScope, Search};

pub const DEFAULT_GROUPS: usize = 10;
/// With groups, the rows are only examples.
pub const ROWS_BESIDE_GROUPS: usize = 3;
/// The longest value of a group that is returned whole, and so can be filtered on.
pub const VALUE_CHARACTERS: usize = 200;

impl Context {
    pub fn key_scope<'a>(
        &'a self,
        service: Option<&'a Service>,
        signal: Signal,
        window: Window,
    ) -> KeyScope<'a> {
        KeyScope {
            now: self.clock.data_time,
            environment: self.environment(),
            service,
            signal,
            metric: &Metric::RequestRate,
            window,
        }
    }

    /// Returns the hint for a search that names an unknown key, stopped early or found nothing.
    pub async fn search_hint<T: Sync>(
        &self,
        scope: KeyScope<'_>,
        selection: &Selection,
        found: &Matches<T>,
    ) -> Result<Option<String>> {
        if found.partial {
            let hint =
                "Only the newest part of the window was searched, so total is a lower bound.";
            return Ok(Some(hint.to_owned()));
        }
        let groups = found.groups.largest(2);
        let values = groups.iter().map(|group| group.value.as_str());
        let telemetry = &self.sitrep.telemetry;
        let hint = telemetry.unknown_key_hint(scope, selection, found.total > 0, values);
        let hint = hint.await?;
        if hint.is_some() {
            return Ok(hint);
        }
        if found.total > 0 {
            return Ok(exclusion_hint(selection).filter(|_| scope.signal == Signal::Traces));
        }
        let service = scope.service.map(|service| service.name.as_str());
        let otherwise = match selection.has_pattern() {
            true => {
                "Nothing matched. A pattern has to match the whole value, so write .* for any text."
            }
            false => "Nothing matched: try fewer filters or a wider window.",
        };
        let hint = self.empty_hint(service, scope.window, otherwise);
        hint.await.map(Some)
    }
}

/// Warns of a filter that any span without its keys passes, as then nearly every trace does.
fn exclusion_hint(selection: &Selection) -> Option<String> {
    let tests = &selection.tests;
    let key = &tests.iter().find(|test| test.is_negated)?.key.name;
    tests.iter().all(|test| test.holds("")).then(|| {
        format!("A span without {key} matches too, and one such span is enough. Add {key}!=\"\" to leave those out.")
    })
}

/// Moves the view and the window to the page that a cursor names. Returns where the page before ended.
pub fn turn_page(
    cursor: Option<String>,
    view: &mut View,
    service: Option<&str>,
    window: &mut Window,
) -> Result<Option<Position>> {
    let Some(text) = cursor else { return Ok(None) };
    let cursor = Search { view, service }.read_cursor(&text)?;
    *window = cursor.window;
    view.window = (cursor.window != Window::ALL).then_some(cursor.window);
    view.cursor = Some(text);
    Ok(Some(cursor.position))
}

pub fn paging<T>(list: &'static str, search: Search, window: Window, found: &Matches<T>) -> Paging {
    let cursor = |position: &Position| {
        let position = *position;
        search.write_cursor(Cursor { window, position })
    };
    Paging {
        list,
        cursors: found.positions.iter().map(cursor).collect(),
        has_more: found.has_more,
    }
}

/// Lists the largest groups, if the view asks for any.
pub fn groups<T>(view: &View, found: &Matches<T>, limit: Option<usize>) -> Option<Vec<Group>> {
    view.group_by.as_ref()?;
    let mut groups = found.groups.largest(limit.unwrap_or(DEFAULT_GROUPS));
    for group in &mut groups {
        group.value = clip_middle(&group.value, VALUE_CHARACTERS);
    }
    Some(groups)
}

/// Returns the end of a summary: the filter, and the largest group that has a value.
pub fn selection_summary(view: &View, groups: &Option<Vec<Group>>) -> String {
    let mut text = view.filter.clause();
    let mut named = groups.iter().flatten();
    let largest = named.find(|group| !matches!(group.value.as_str(), "" | OTHER_VALUES));
    if let (Some(key), Some(Group { value, total, .. })) = (&view.group_by, largest) {
        let value = format::clip_middle(value, 60);
        text += &format!(". By {key}, {value} has the most: {total}");
    }
    text
}
