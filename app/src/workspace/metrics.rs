//! The Metrics tab, and the charts that the Overview shares with it.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::{Chart, ChartSet, Charts, Frame, TabContent};
use sitrep_model::{ChangeKind, Metric, Tab, View, Window, format};

use super::evidence::SaveButton;
use super::outliers::outliers;
use crate::state::{Navigator, zone};
use crate::ui::{Card, Cursor, MetricChart, Rows, WhenSome};

#[component]
pub fn MetricsTab(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let set = move || match &*content.read() {
        TabContent::Metrics(set) => Some(set.clone()),
        _ => None,
    };
    view! {
        <WhenSome value=set let:set>
            <ChartGrid set frame />
            {move || ingested(&set.read(), &frame.read())}
        </WhenSome>
    }
}

/// Lists the metrics that the one service shown sends.
fn ingested(set: &ChartSet, frame: &Frame) -> Option<AnyView> {
    let [charts] = set.services.as_slice() else {
        return None;
    };
    let link = |name: &String| {
        let view = View {
            metric: Some(Metric::Ingested(name.clone())),
            service: Some(charts.service.clone()),
            ..frame.view.linked_to(Tab::Metrics)
        };
        let current = (frame.view.metric == view.metric).then_some("true");
        view! {
            <a class="chip" href=view.href() aria-current=current>
                {name.clone()}
            </a>
        }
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
    let line = frame.service.clone().unwrap_or("Each service".to_owned());
    let legend = view! {
        <p class="legend">
            <span class="key line">{line}</span>
            <span class="key baseline">{baseline}</span>
            <span class="key marker">"Deployment"</span>
            {has_adjustments
                .then(|| view! { <span class="key adjustment">"Flag or configuration"</span> })}
            {first.incident_opened_at.map(|_| view! { <span class="key opened">"Opened"</span> })}
            <span class="key window">"Window"</span>
            <span>{format!("Times in {}", zone().label(first.axis.to))}</span>
        </p>
    };
    Some(legend.into_any())
}

fn footnote(set: &ChartSet) -> String {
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
    if set.services.iter().all(|it| it.outliers.is_none()) {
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
        <p class="footnote">{move || footnote(&set.read())}</p>
        {found}
    }
}

/// Returns the view of a tab that is narrowed to the charts' service.
fn narrowed(frame: &Frame, group: &Charts, mut view: View) -> View {
    if frame.service.is_none() {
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
            window: Some(window),
            evidence: None,
            group: true,
            ..frame.view.clone()
        };
        navigator.go(narrowed(&frame, &group.get_untracked(), selected).href());
    });
    let name = move || {
        let frame = frame.read();
        let group = group.read();
        let own = narrowed(&frame, &group, frame.view.linked_to(Tab::Metrics));
        frame.service.is_none().then(|| {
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
        let mut view = narrowed(&frame, &group.read(), frame.view.linked_to(Tab::Metrics));
        view.metric = Some(metric());
        view.href()
    };
    let basis = move || {
        let series = &chart.read().series;
        let text = format!("From {}, in {}", series.basis, series.source);
        (!series.points.is_empty()).then_some(text)
    };
    let arguments = Signal::derive(move || {
        let baseline = frame.read().view.baseline;
        json!({
            "service": group.read().service,
            "metric": metric(),
            "baseline_from": baseline.map(|window| window.from),
            "baseline_to": baseline.map(|window| window.to),
        })
    });
    let window = Signal::derive(move || frame.read().window);
    view! {
        <MetricChart chart group window is_focused cursor on_select>
            <a href=href title=basis>
                {chart.read_untracked().metric.label().to_owned()}
            </a>
            <SaveButton tool="compare_periods" arguments />
        </MetricChart>
    }
}
