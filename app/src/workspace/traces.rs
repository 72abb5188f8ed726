//! The Traces tab: its filters, the list, and the trace that is open.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::{Frame, TabContent};
use sitrep_model::{Tab, TimeDelta, TraceOrder, TraceStatus, TraceSummary, View, format};

use super::evidence::SaveButton;
use super::listing::{Grouping, Summary, paged_listing, tally};
use super::outliers::outliers;
use super::waterfall::waterfall;
use crate::dashboards::Offers;
use crate::state::zone;
use crate::ui::{FilterForm, Select, memo, options, time};

#[component]
pub fn TracesTab(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let open = memo(content, |content| match content {
        TabContent::Traces { open, .. } => open.clone(),
        _ => None,
    });
    // An open trace depends on the time only for its date, so it is not drawn again each time the clock moves.
    let address = memo(frame, |frame| frame.view.clone());
    let trace = move || {
        // Read and not only tracked, as a memo that nobody reads never runs.
        drop(address.read());
        Some(waterfall(*open.get()?, &frame.read_untracked()))
    };
    let has_list = memo(content, |it| matches!(it, TabContent::Traces { .. }));
    let grouped = move || match &*content.read() {
        TabContent::Outliers(found) => Some(view! {
            <p class="filters">
                <Grouping frame labels=GROUPINGS />
            </p>
            {outliers(found.clone(), &frame.read())}
        }),
        _ => None,
    };
    view! {
        {trace}
        <Show when=move || has_list.get()>
            <Filters frame />
            <Summary content frame />
            <List content frame />
        </Show>
        {grouped}
    }
}

const GROUPINGS: [&str; 2] = ["List", "Outliers"];

#[component]
fn List(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let arguments = memo(frame, |frame| {
        let view = &frame.view;
        json!({
            "service": frame.service,
            "status": view.status,
            "filter": view.filter.text(),
            "group_by": view.group_by,
            "sort": view.sort,
            "min_duration_ms": view.min_duration_ms,
            "max_duration_ms": view.max_duration_ms,
        })
    });
    let heading = move || {
        let TabContent::Traces { found, .. } = &*content.read() else {
            return None;
        };
        let order = frame.read().view.sort.name();
        Some(format!("{}, {order} first", tally(found, "trace")))
    };
    let rows = move || {
        let TabContent::Traces { found, summary, .. } = &*content.read() else {
            return None;
        };
        let frame = frame.read();
        Some(paged_listing(
            trace_rows(&found.items, &frame),
            summary,
            &frame.view,
            "No traces match",
        ))
    };
    view! {
        <section class="card" tabindex="-1">
            <header>
                <h2>{heading}</h2>
                <div class="aside">
                    {move || zone().label(frame.read().window.to)} {Offers::traces_link()}
                    <SaveButton tool="search_traces" arguments />
                </div>
            </header>
            {rows}
        </section>
    }
}

pub fn trace_rows(traces: &[TraceSummary], frame: &Frame) -> Vec<(String, AnyView)> {
    let durations = traces.iter().map(|it| it.duration);
    let slowest = durations.max().unwrap_or(TimeDelta::ZERO);
    traces.iter().map(|it| row(it, slowest, frame)).collect()
}

fn row(trace: &TraceSummary, slowest: TimeDelta, frame: &Frame) -> (String, AnyView) {
    let href = frame.view.with_trace(Some(trace.trace_id)).href();
    let is_open = frame.view.trace == Some(trace.trace_id);
    let (name, via) = match &trace.operation {
        Some(operation) if frame.service.as_ref() != Some(&trace.service) => {
            (operation.clone(), format!("via {}", trace.service))
        }
        _ => (trace.name.clone(), trace.service.clone()),
    };
    let share = trace.duration.nanos() as f64 / slowest.nanos().max(1) as f64;
    let width = format!("{:.1}%", 100.0 * share);
    let status = trace.status.name();
    let start = zone().near_seconds(trace.start, frame.window.to);
    let duration = format::latency(trace.duration);
    let key = format!("{href} {is_open} {status} {name} {start} {width} {duration}");
    let row = view! {
        <a class=format!("row trace {status}") href=href aria-current=is_open.then_some("true")>
            <span class=format!("level {status}")>{status}</span>
            <span class="name">
                <strong>{name}</strong>
                <span class="muted">{via}</span>
            </span>
            <code class="muted">{trace.trace_id.short()}</code>
            {time(trace.start, start)}
            <svg class="bar" aria-hidden="true">
                <rect width=width height="100%" rx="2" />
            </svg>
            <span class="number">{duration}</span>
        </a>
    };
    (key, row.into_any())
}

#[component]
fn Filters(frame: Memo<Frame>) -> impl IntoView {
    let orders = options([
        (TraceOrder::Slowest.name(), "Slowest first"),
        (TraceOrder::Newest.name(), "Newest first"),
    ]);
    let order = memo(frame, |frame| Some(frame.view.sort.name().to_owned()));
    let options = options([
        ("", "Any status"),
        (TraceStatus::Error.name(), "Failed"),
        (TraceStatus::Ok.name(), "Succeeded"),
    ]);
    let chosen = memo(frame, |frame| Some(frame.view.status?.name().to_owned()));
    let keep = memo(frame, |frame| View {
        status: None,
        min_duration_ms: None,
        max_duration_ms: None,
        sort: TraceOrder::default(),
        ..frame.view.switched_to(Tab::Traces)
    });
    let least = memo(frame, |frame| frame.view.min_duration_ms);
    let most = memo(frame, |frame| frame.view.max_duration_ms);
    let duration =
        |name: &'static str, label: &'static str, hint: &'static str, ms: Memo<Option<f64>>| {
            view! {
                <input
                    type="number"
                    name=name
                    min="0"
                    step="any"
                    aria-label=label
                    placeholder=hint
                    value=move || ms.get()
                />
            }
        };
    view! {
        <FilterForm keep class="filters">
            <Grouping frame labels=GROUPINGS />
            <Select name="status" label="Status" options chosen />
            <Select name="sort" label="Order" options=orders chosen=order />
            {duration("min_duration_ms", "Least duration in ms", "At least, ms", least)}
            {duration("max_duration_ms", "Greatest duration in ms", "At most, ms", most)}
            <input
                class="grow"
                name="trace"
                aria-label="Trace id"
                placeholder="A whole trace id"
                autocomplete="off"
            />
            <button class="button">"Search"</button>
        </FilterForm>
    }
}
