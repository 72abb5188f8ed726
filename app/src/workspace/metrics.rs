//! The Metrics tab, and the charts that the Overview shares with it.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::{Chart, ChartSet, Charts, Frame, TabContent};
use sitrep_model::{ChangeKind, Metric, Tab, View, Window, format};

use super::evidence::SaveButton;
use super::groups;
use super::outliers::outliers;
use super::tables::request_tables;
use crate::dashboards::Offers;
use crate::state::{Navigator, zone};
use crate::ui::{Card, Cursor, MetricChart, Rows, WhenSome, memo};

#[component]
pub fn MetricsTab(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let set = move || match &*content.read() {
        TabContent::Metrics { charts, .. } => charts.clone(),
        _ => None,
    };
    let tables = move || match &*content.read() {
        TabContent::Metrics { tables, .. } => {
            Some(request_tables(tables.clone(), frame.read().now))
        }
        _ => None,
    };
    let sent = move || match &*content.read() {
        TabContent::Metrics { charts, .. } => ingested(charts.as_ref()?, &frame.read()),
        _ => None,
    };
    view! {
        <WhenSome value=set let:set>
            <ChartGrid set frame />
        </WhenSome>
        {tables}
        {sent}
    }
}

/// Returns the Metrics tab's view. The Overview's charts are never filtered, and so neither are its links.
fn on_metrics_tab(frame: &Frame) -> View {
    match frame.view.tab {
        Tab::Metrics => frame.view.refined(),
        _ => frame.view.linked_to(Tab::Metrics),
    }
}

fn metric_chip(metric: Metric, mut view: View) -> AnyView {
    let label = metric.label().to_owned();
    let is_shown = view.metric.as_ref() == Some(&metric);
    view.metric = (!is_shown).then_some(metric);
    view! {
        <a class="chip" href=view.href() aria-current=is_shown.then_some("true")>
            {label}
        </a>
    }
    .into_any()
}

/// Lists the metrics that the one service shown sends.
fn ingested(set: &ChartSet, frame: &Frame) -> Option<AnyView> {
    let [charts] = set.services.as_slice() else {
        return None;
    };
    let link = |name: &String| {
        let view = View {
            service: Some(charts.service.clone()),
            ..on_metrics_tab(frame)
        };
        metric_chip(Metric::Ingested(name.clone()), view)
    };
    let links: Vec<_> = charts.ingested_names.iter().map(link).collect();
    (!links.is_empty()).then(|| {
        view! {
            <Card heading=format!("Metrics that {} sends", charts.service)>
                <p class="padded tags">{links}</p>
            </Card>
        }
        .into_any()
    })
}

fn legend(set: &ChartSet, frame: &Frame) -> Option<AnyView> {
    let first = set.services.first()?;
    let mut changes = set.services.iter().flat_map(|charts| &charts.deployments);
    let has_adjustments = changes.any(|change| change.kind != ChangeKind::Deploy);
    let baseline = match frame.view.baseline {
        Some(_) => format!("Baseline {}", zone().window(first.baseline, frame.now)),
        None => "A day earlier".to_owned(),
    };
    let is_dependency = frame.view.place.is_of_dependencies();
    let line = match &frame.service {
        _ if is_dependency => "Calls to it".to_owned(),
        Some(service) => service.clone(),
        None => "Each service".to_owned(),
    };
    let is_grouped = first.charts.iter().any(|chart| !chart.groups.is_empty());
    let percentiles = (frame.view.tab == Tab::Metrics && !is_dependency).then(|| {
        let chips = [Metric::P50Latency, Metric::P99Latency]
            .map(|metric| metric_chip(metric, on_metrics_tab(frame)));
        view! { <span class="tags percentiles">{Vec::from(chips)}</span> }
    });
    let legend = view! {
        <p class="legend">
            <span class="key line" hidden=is_grouped>
                {line}
            </span>
            <span class="key baseline" hidden=is_grouped>
                {baseline}
            </span>
            <span class="key marker" hidden=is_dependency>
                "Deployment"
            </span>
            {has_adjustments
                .then(|| view! { <span class="key adjustment">"Flag or configuration"</span> })}
            {first.incident_opened_at.map(|_| view! { <span class="key opened">"Opened"</span> })}
            <span class="key window">"Window"</span>
            <span>{format!("Times in {}", zone().label(first.axis.to))}</span>
            {percentiles}
        </p>
    };
    Some(legend.into_any())
}

fn footnote(set: &ChartSet, frame: &Frame) -> String {
    let charts = set.services.iter().flat_map(|service| &service.charts);
    let mut bases: Vec<&str> = charts
        .filter(|chart| !chart.series.points.is_empty())
        .map(|chart| chart.series.basis.as_str())
        .collect();
    bases.sort_unstable();
    bases.dedup();
    let mut sentences = Vec::new();
    if set.omitted > 0 {
        let more = format::count(set.omitted, "more service");
        sentences.push(format!(
            "Least healthy first. Choose a service above to see any of {more}."
        ));
    }
    if !bases.is_empty() {
        sentences.push(format!("From {}.", bases.join("; ")));
    }
    if !frame.view.place.is_of_dependencies() && set.services.iter().all(|it| it.outliers.is_none())
    {
        sentences.push("Drag across a chart to see what its failing requests share.".to_owned());
    }
    sentences.join(" ")
}

#[component]
pub fn ChartGrid(set: Memo<ChartSet>, frame: Memo<Frame>) -> impl IntoView {
    let cursor = Cursor::default();
    let found = move || {
        let found = set.read().services.first()?.outliers.clone()?;
        Some(outliers(found, &frame.read()))
    };
    view! {
        {move || legend(&set.read(), &frame.read())}
        <Rows each=move || set.get().services key=|charts| charts.service.clone() let:group>
            <ServiceCharts group frame cursor />
        </Rows>
        <p class="footnote">{move || footnote(&set.read(), &frame.read())}</p>
        {found}
    }
}

fn shows_several_services(frame: &Frame) -> bool {
    frame.service.is_none() && !frame.view.place.is_of_dependencies()
}

/// Returns the view of a tab that is narrowed to the charts' service.
fn narrowed(frame: &Frame, group: &Charts, mut view: View) -> View {
    if shows_several_services(frame) {
        view.service = Some(group.service.clone());
    }
    view
}

#[component]
fn ServiceCharts(group: Memo<Charts>, frame: Memo<Frame>, cursor: Cursor) -> impl IntoView {
    let navigator = Navigator::get();
    let on_select = Callback::new(move |window: Window| {
        let frame = frame.get_untracked();
        let selected = View {
            group: !frame.view.place.is_of_dependencies(),
            ..frame.view.with_window(Some(window))
        };
        navigator.go(narrowed(&frame, &group.get_untracked(), selected).href());
    });
    let name = move || {
        let frame = frame.read();
        let group = group.read();
        let own = narrowed(&frame, &group, on_metrics_tab(&frame));
        shows_several_services(&frame).then(|| {
            view! {
                <h2 class="charted">
                    <a href=own.href()>{group.service.clone()}</a>
                </h2>
            }
        })
    };
    view! {
        {name}
        <div class="charts">
            <Rows
                each=move || group.read().charts.clone()
                key=|chart| chart.metric.name().to_owned()
                let:chart
            >
                <ChartCard chart group frame cursor on_select />
            </Rows>
        </div>
    }
}

#[component]
fn ChartCard(
    chart: Memo<Chart>,
    group: Memo<Charts>,
    frame: Memo<Frame>,
    cursor: Cursor,
    on_select: Callback<Window>,
) -> impl IntoView {
    let metric = move || chart.read().metric.clone();
    let is_focused = Signal::derive(move || {
        let frame = frame.read();
        frame.view.metric == Some(metric()) && !frame.view.group && frame.service.is_some()
    });
    let href = move || {
        let frame = frame.read();
        let mut view = narrowed(&frame, &group.read(), on_metrics_tab(&frame));
        view.metric = Some(metric());
        view.href()
    };
    let basis = move || {
        let series = &chart.read().series;
        let text = format!("From {}, in {}", series.basis, series.source);
        (!series.points.is_empty()).then_some(text)
    };
    let search = memo(frame, on_metrics_tab);
    let is_grouped = memo(chart, |chart| !chart.groups.is_empty());
    let arguments = Signal::derive(move || {
        let search = search.read();
        let mut arguments = json!({
            "service": group.read().service,
            "metric": metric(),
            "filter": search.filter.text(),
        });
        if is_grouped.get() {
            arguments["group_by"] = json!(search.group_by);
        } else if let Some(baseline) = search.baseline {
            arguments["baseline_from"] = json!(baseline.from);
            arguments["baseline_to"] = json!(baseline.to);
        }
        arguments
    });
    let save = move || {
        let tool = match is_grouped.get() {
            true => "query_metrics",
            false => "compare_periods",
        };
        view! { <SaveButton tool arguments /> }
    };
    let query = Signal::derive(move || View {
        tab: Tab::Metrics,
        service: Some(group.read().service.clone()),
        metric: Some(metric()),
        filter: search.read().filter.clone(),
        group_by: search.read().group_by.clone(),
        ..View::default()
    });
    let label = chart.read_untracked().metric.label().to_owned();
    // The tools ask about services, so a dependency's chart has no call to save or to focus.
    let caption = if frame.read_untracked().view.place.is_of_dependencies() {
        view! { <h2>{label}</h2> }.into_any()
    } else {
        view! {
            <a href=href title=basis>
                {label}
            </a>
            <div class="chart-actions">
                {Offers::get().map(|offers| offers.chart_links(query))} {save}
            </div>
        }
        .into_any()
    };
    let legend = move || groups::legend(&chart.read(), &search.read(), cursor);
    let window = Signal::derive(move || frame.read().window);
    view! {
        <MetricChart chart group window is_focused cursor on_select legend=legend.into_any()>
            {caption}
        </MetricChart>
    }
}
