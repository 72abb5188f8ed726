//! The tabs, and the service and window that they share.

use leptos::prelude::*;
use sitrep_model::page::Frame;
use sitrep_model::{ALL_SERVICES, DAY, HOUR, MINUTE, Place, Tab, TimeDelta, View, format};

use crate::state::zone;
use crate::ui::{FilterForm, Icon, Select, TimeField, environment_links, memo};

const PRESETS: [(&str, TimeDelta); 6] = [
    ("5 min", TimeDelta::minutes(5)),
    ("15 min", TimeDelta::minutes(15)),
    ("1 hour", HOUR),
    ("6 hours", TimeDelta::hours(6)),
    ("24 hours", DAY),
    ("7 days", TimeDelta::hours(7 * 24)),
];

#[component]
pub fn Toolbar(frame: Memo<Frame>) -> impl IntoView {
    let tab = move |tab: Tab| {
        view! {
            <a
                role="tab"
                data-noscroll
                aria-selected=move || (tab == frame.read().view.tab).to_string()
                href=move || frame.read().view.switched_to(tab).href()
            >
                {tab.label()}
            </a>
        }
    };
    let has_tabs = frame.read_untracked().view.place.has_tabs();
    let tabs = has_tabs.then(|| {
        view! {
            <div class="tabs" role="tablist" aria-label="Workspace">
                {Tab::ALL.map(tab).collect_view()}
            </div>
        }
    });
    view! {
        <div class="toolbar">
            {tabs} <div class="scope" tabindex="-1">
                {move || environment_links(&frame.read().environments)}
                {has_tabs.then(|| view! { <ServicePicker frame /> })}
                <WindowPicker frame />
            </div>
        </div>
    }
}

#[component]
fn ServicePicker(frame: Memo<Frame>) -> impl IntoView {
    let options = memo(frame, |frame| {
        let mut options = vec![(ALL_SERVICES.to_owned(), "All services".to_owned())];
        options.extend(frame.services.iter().map(|it| (it.clone(), it.clone())));
        options
    });
    let chosen = memo(frame, |frame| frame.service.clone());
    let keep = memo(frame, |frame| {
        let mut view = frame.view.clone();
        view.service = None;
        view.deployment = None;
        view.evidence = None;
        view.cursor = None;
        view.line = None;
        // Only the standard metrics exist for every service.
        view.metric.take_if(|metric| metric.unit().is_empty());
        view
    });
    view! {
        <FilterForm keep class="picker">
            <Select name="service" label="Service" options chosen />
        </FilterForm>
    }
}

/// Returns the length of a window that ends now and has all the stored telemetry.
fn whole_retention(frame: &Frame) -> Option<TimeDelta> {
    let length = frame.now - frame.stored?.from;
    let unit = if length > DAY { DAY } else { HOUR };
    (length > TimeDelta::ZERO).then(|| (length / unit + 1) * unit)
}

fn presets(frame: &Frame) -> AnyView {
    let link = |(label, length): (&'static str, TimeDelta)| {
        let mut rolling = frame.view.with_window(None);
        rolling.last = Some(length);
        let is_chosen = frame.view.window.is_none() && frame.view.last == Some(length);
        view! {
            <a class="button closes" class:chosen=is_chosen href=rolling.href()>
                {label}
            </a>
        }
    };
    let all = whole_retention(frame).map(|length| ("All stored", length));
    PRESETS
        .into_iter()
        .chain(all)
        .map(link)
        .collect_view()
        .into_any()
}

#[component]
pub fn WindowPicker(frame: Memo<Frame>) -> impl IntoView {
    let near = frame.read_untracked().window.to;
    let keep = memo(frame, |frame| View {
        baseline: None,
        ..frame.view.with_window(None)
    });
    let own = match frame.read_untracked().view.place {
        Place::Incident(_) => "Back to the incident's window",
        _ => "Back to the last hour",
    };
    let is_chosen = move || {
        let view = &frame.read().view;
        view.window.is_some() || view.last.is_some() || view.baseline.is_some()
    };
    let label = move || {
        let frame = frame.read();
        match (frame.view.window, frame.view.last) {
            (None, Some(length)) => format!("The last {}", format::duration(length)),
            _ => zone().window(frame.window, frame.now),
        }
    };
    let from = memo(frame, |frame| Some(frame.window.from));
    let to = memo(frame, |frame| Some(frame.window.to.ceil(MINUTE)));
    let baseline_from = memo(frame, |frame| Some(frame.view.baseline?.from));
    let baseline_to = memo(frame, |frame| Some(frame.view.baseline?.to));
    view! {
        <details class="menu">
            <summary class="button" class:chosen=is_chosen>
                {Icon::Clock.view()}
                {label}
            </summary>
            <FilterForm keep class="card fields padded" times_near=near>
                <div class="wide presets">
                    <span class="muted">"Follow the last"</span>
                    {move || presets(&frame.read())}
                </div>
                <TimeField name="from" label="From" value=from near />
                <TimeField name="to" label="To" value=to near />
                <TimeField name="baseline_from" label="Baseline from" value=baseline_from near />
                <TimeField name="baseline_to" label="Baseline to" value=baseline_to near />
                <p class="wide muted">
                    "An empty baseline is the same window a day earlier. You can also drag across a chart."
                </p>
                <div class="wide">
                    <button class="button primary">"Apply"</button>
                </div>
            </FilterForm>
        </details>
        <Show when=is_chosen>
            <a class="icon-button" href=move || keep.read().href() aria-label=own title=own>
                {Icon::Undo.view()}
            </a>
        </Show>
    }
}
