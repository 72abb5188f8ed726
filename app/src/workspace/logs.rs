//! The Logs tab: its filters, and its lines.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::{Frame, TabContent};
use sitrep_model::{Level, MINUTE, PanelKind, Tab, TimeDelta, View};

use super::evidence::SaveButton;
use super::listing::{Grouping, Summary, paged_listing, paused, tally};
use super::log_row::{column_heads, log_row};
use super::narrowing::icon_link;
use super::patterns::patterns;
use crate::dashboards::Offers;
use crate::state::zone;
use crate::ui::{FilterForm, Icon, Select, memo};

const LIVE_TAIL: TimeDelta = TimeDelta::minutes(15);

#[component]
pub fn LogsTab(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let has_lines = memo(content, |it| matches!(it, TabContent::Logs { .. }));
    let grouped = move || match &*content.read() {
        TabContent::Patterns(found) => Some(patterns(found.clone(), &frame.read())),
        _ => None,
    };
    view! {
        <Filters frame />
        <Summary content frame />
        <Show when=move || has_lines.get()>
            <Lines content frame />
        </Show>
        {grouped}
    }
}

/// Returns the link that pauses the tail, resumes it or starts it.
fn tail_control(frame: &Frame) -> Option<AnyView> {
    let view = &frame.view;
    if view.around.is_some() {
        let label = "Show the whole window".to_owned();
        return Some(icon_link(Icon::Close, label, &view.refined()));
    }
    if view.trace.is_some() {
        return None;
    }
    let mut live = view.with_window(None);
    let (state, label, target) = if view.paused {
        live.last = view.last;
        (Some(("status", "Paused")), "Resume", live)
    } else if view.window.is_none() && frame.window.to > frame.now - MINUTE {
        (
            Some(("health healthy live", "Live")),
            "Pause",
            paused(frame),
        )
    } else {
        live.last = Some(LIVE_TAIL);
        (None, "Live tail", live)
    };
    let control = view! {
        {state.map(|(class, text)| view! { <span class=class>{text}</span> })}
        <span class="status held">"Held while a line is open"</span>
        <a class="chip" href=target.href() data-noscroll>
            {label}
        </a>
    };
    Some(control.into_any())
}

#[component]
fn Lines(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let arguments = memo(frame, |frame| {
        let view = &frame.view;
        json!({
            "service": frame.service,
            "query": view.query,
            "filter": view.filter.text(),
            "group_by": view.group_by,
            "level": view.level,
            "trace_id": view.trace,
            "from": view.window.map(|window| window.from),
            "to": view.window.map(|window| window.to),
        })
    });
    let heading = move || {
        let frame = frame.read();
        match (&*content.read(), frame.view.around) {
            (_, Some(time)) => {
                let when = zone().near_seconds(time, frame.now);
                format!("The lines around {when}, newest first")
            }
            (TabContent::Logs { found, .. }, None) => {
                format!("{}, newest first", tally(found, "line"))
            }
            _ => String::new(),
        }
    };
    let rows = move || {
        let TabContent::Logs { found, summary } = &*content.read() else {
            return None;
        };
        let frame = frame.read();
        let rows = found.items.iter().map(|line| log_row(line, &frame));
        Some(paged_listing(
            rows.collect(),
            summary,
            &frame.view,
            "No log lines match",
        ))
    };
    view! {
        <section class="card">
            <header>
                <h2>{heading}</h2>
                <div class="aside">
                    {move || tail_control(&frame.read())}
                    {move || zone().label(frame.read().window.to)}
                    {Offers::search_link(PanelKind::Logs)}
                    <SaveButton tool="search_logs" arguments />
                </div>
            </header>
            {move || column_heads(&frame.read())}
            {rows}
        </section>
    }
}

#[component]
fn Filters(frame: Memo<Frame>) -> impl IntoView {
    let mut options = vec![(String::new(), "Any level".to_owned())];
    for level in Level::STATED.map(Level::name) {
        options.push((level.to_owned(), format!("{level} and above")));
    }
    let chosen = memo(frame, |frame| Some(frame.view.level?.name().to_owned()));
    let keep = memo(frame, |frame| View {
        query: None,
        level: None,
        trace: frame.view.trace,
        group: frame.view.group,
        ..frame.view.switched_to(Tab::Logs)
    });
    let of_trace = move || {
        let mut view = frame.read().view.clone();
        let id = view.trace.take()?;
        view.evidence = None;
        view.cursor = None;
        Some(view! {
            <a
                class="chip"
                aria-current="true"
                href=view.href()
                title="Show the logs of every trace"
            >
                {format!("trace {}", id.short())}
                {Icon::Close.view()}
            </a>
        })
    };
    view! {
        <FilterForm keep class="filters">
            <Grouping frame labels=["Lines", "Patterns"] />
            <input
                class="grow"
                type="search"
                name="query"
                maxlength="200"
                aria-label="Search the logs"
                placeholder="Text in the message or an attribute"
                value=move || frame.read().view.query.clone()
            />
            {of_trace}
            <Select name="level" label="Level" options chosen />
            <button class="button">"Search"</button>
        </FilterForm>
    }
}
