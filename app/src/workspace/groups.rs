//! The values of the key that a tab is grouped by: the counts of a search, and the legend of a chart.

use leptos::prelude::*;
use sitrep_model::page::{Chart, GroupLine, SearchSummary};
use sitrep_model::{Group, OTHER_VALUES, Operator, PanelKind, Tab, View, format};

use super::narrowing::{can_narrow, exclusion, value_label};
use crate::dashboards::Offers;
use crate::ui::{Card, Cursor, line_class, page_links};

/// Returns the value as a link that filters by it, and the link that excludes it.
fn links(search: &View, key: &str, value: &str) -> (AnyView, Option<AnyView>) {
    let label = value_label(value);
    if !can_narrow(value) {
        return (
            view! { <span class="value">{label}</span> }.into_any(),
            None,
        );
    }
    let href = search.narrowed_to(key, Operator::Equal, value).href();
    let title = format!("Filter by {key} {label}");
    let only = view! {
        <a class="value" href=href title=title>
            {label}
        </a>
    };
    (only.into_any(), Some(exclusion(search, key, value)))
}

pub fn group_rows(summary: &SearchSummary, search: &View) -> Option<AnyView> {
    let groups = &summary.groups;
    let key = search.group_by.as_ref()?;
    let largest = groups.iter().map(|group| group.total).max()?;
    let trouble = match search.tab {
        Tab::Logs => "at error",
        _ => "failed",
    };
    let row = |group: &Group| {
        let (value, exclude) = links(search, key, &group.value);
        let width = |count: usize| format!("{:.1}%", 100.0 * count as f64 / largest.max(1) as f64);
        let errors = (group.errors > 0)
            .then(|| format!("{} {trouble}", format::number(group.errors as f64)));
        view! {
            <li class="row group">
                {value} <svg class="bar" aria-hidden="true">
                    <rect width=width(group.total) height="100%" rx="2" />
                    <rect class="errors" width=width(group.errors) height="100%" rx="2" />
                </svg> <span class="number errors">{errors}</span>
                <strong class="number">{format::number(group.total as f64)}</strong>
                <span class="exclusion">{exclude}</span>
            </li>
        }
    };
    let rows = groups.iter().map(row).collect_view();
    Some(view! { <ul class="groups">{rows}</ul> }.into_any())
}

pub fn counts(summary: &SearchSummary, search: &View) -> Option<AnyView> {
    let groups = &summary.groups;
    let key = search.group_by.as_ref()?;
    let rows = group_rows(summary, search)?;
    let aside = Offers::search_link(PanelKind::Table).into_any();
    let mut longer = search.clone();
    longer.limit = Some((groups.len() * 5).min(View::MAX_LIMIT));
    let has_more =
        groups.len() < View::MAX_LIMIT && groups.iter().any(|it| it.value == OTHER_VALUES);
    let more = page_links(Vec::from_iter(
        has_more.then(|| ("Show more values", longer.href())),
    ));
    let card = view! {
        <Card
            heading=format!("By {key}")
            remark=format::count(summary.distinct_values, "value")
            aside
        >
            {rows}
            {more}
        </Card>
    };
    Some(card.into_any())
}

/// Names a grouped chart's lines, each with its figure over the window or at the cursor.
pub fn legend(chart: &Chart, search: &View, cursor: Cursor) -> Option<AnyView> {
    let key = search.group_by.as_ref()?;
    let row = |line: &GroupLine| {
        let (value, exclude) = links(search, key, &line.value);
        let class = line_class(line);
        let (line, step, unit) = (line.clone(), chart.series.step, chart.series.unit.clone());
        let figure = move || {
            let figure = cursor.value_in(&line.points, step).unwrap_or(line.selected);
            format::value_or_none(figure, &unit)
        };
        view! {
            <li class=class>
                {value} <span class="number">{figure}</span>
                <span class="exclusion">{exclude}</span>
            </li>
        }
    };
    let rows = chart.groups.iter().map(row).collect_view();
    let label = format!("{} by {key}", chart.metric.label());
    let legend = view! {
        <ul class="lines" aria-label=label>
            {rows}
        </ul>
    };
    (!chart.groups.is_empty()).then(|| legend.into_any())
}
