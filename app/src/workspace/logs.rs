//! The Logs tab: its filters, and its lines.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::{Frame, TabContent};
use sitrep_model::{Found, Level, Log, NANOSECOND, Tab, View};

use super::evidence::SaveButton;
use super::listing::{Grouping, listing, tally};
use super::patterns::patterns;
use crate::state::zone;
use crate::ui::{FilterForm, Icon, Select, WhenSome, attribute_list, memo, time};

#[component]
pub fn LogsTab(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let lines = move || match &*content.read() {
        TabContent::Logs(found) => Some(found.clone()),
        _ => None,
    };
    let grouped = move || match &*content.read() {
        TabContent::Patterns(found) => Some(patterns(found.clone(), &frame.read())),
        _ => None,
    };
    view! {
        <Filters frame />
        <WhenSome value=lines let:found>
            <Lines found frame />
        </WhenSome>
        {grouped}
    }
}

#[component]
fn Lines(found: Memo<Found<Log>>, frame: Memo<Frame>) -> impl IntoView {
    let arguments = memo(frame, |frame| {
        let view = &frame.view;
        json!({
            "service": frame.service,
            "query": view.query,
            "level": view.level,
            "trace_id": view.trace,
            "from": view.window.map(|window| window.from),
            "to": view.window.map(|window| window.to),
        })
    });
    let rows = move || {
        let found = found.read();
        let frame = frame.read();
        let rows = found.items.iter().map(|log| row(log, &frame)).collect();
        listing(rows, found.total, &frame.view, "No log lines match")
    };
    view! {
        <section class="card">
            <header>
                <h2>{move || format!("{}, newest first", tally(&found.read(), "line"))}</h2>
                <div class="aside">
                    {move || zone().label(frame.read().window.to)}
                    <SaveButton tool="search_logs" arguments />
                </div>
            </header>
            {rows}
        </section>
    }
}

fn row(log: &Log, frame: &Frame) -> (String, AnyView) {
    let zone = zone();
    let trace_href = log.trace_id.map(|id| {
        let mut view = frame.view.switched_to(Tab::Traces);
        view.trace = Some(id);
        view.span = log.span_id;
        view.href()
    });
    let when = if zone.same_day(log.time, frame.window.to - NANOSECOND) {
        zone.clock_millis(log.time)
    } else {
        zone.near_seconds(log.time, frame.window.to)
    };
    let service = frame
        .service
        .is_none()
        .then(|| log.resource.service.clone());
    let key = format!(
        "{} {when} {service:?} {trace_href:?} {}",
        log.time, log.message
    );
    let trace = log.trace_id.zip(trace_href).map(|(id, href)| {
        view! {
            <a class="trace-link" href=href aria-label=format!("Open trace {}", id.short())>
                {id.short()}
            </a>
        }
    });
    let attributes = log.attributes.iter().chain(&log.resource.attributes);
    let row = view! {
        <div class="log-row">
            <details class="log">
                <summary>
                    {time(log.time, when)}
                    <span class=format!("level {}", log.level.name())>{log.level.name()}</span>
                    {service.map(|name| view! { <span class="service">{name}</span> })}
                    <span class="message">{log.message.clone()}</span>
                </summary>
                {attribute_list(attributes.cloned().collect())}
            </details>
            {trace}
        </div>
    };
    (key, row.into_any())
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
                placeholder="Text in the message"
                value=move || frame.read().view.query.clone()
            />
            {of_trace}
            <Select name="level" label="Level" options chosen />
            <button class="button">"Search"</button>
        </FilterForm>
    }
}
