//! The evidence for a rule or an objective: its figures, its line against its bound, and its tables.

use leptos::prelude::*;
use sitrep_model::alerting::{BoundChart, KeyFigure, TrackRecord};
use sitrep_model::{Time, Window};

use crate::state::zone;
use crate::ui::{Card, Scale, grid, health_class, percent, status_tables, time_axis};

/// In percent of the width, so that a firing of minutes shows among weeks.
const NARROWEST_BAND: f64 = 0.3;

fn chart(chart: &BoundChart) -> AnyView {
    let values = chart.points.iter().map(|(_, value)| *value);
    let scale = Scale::new(chart.axis, values.chain([chart.bound]), chart.unit == "By");
    let band = |firing: &Window| {
        let left = scale.x(firing.from);
        let width = (scale.x(firing.to) - left).max(NARROWEST_BAND);
        view! { <rect class="firing" height="100%" x=percent(left) width=percent(width) /> }
    };
    let opening = |time: &Time| {
        let x = percent(scale.x(*time));
        view! {
            <g class="opened">
                <line x1=x.clone() x2=x y2="100%" />
            </g>
        }
    };
    let key = |class: &'static str, label: String| view! { <span class=class>{label}</span> };
    let mut keys = vec![
        key("key line", chart.caption.clone()),
        key("key bound", chart.bound_label.clone()),
    ];
    if !chart.firings.is_empty() {
        keys.push(key("key firing", "Firing".to_owned()));
    }
    if !chart.incidents.is_empty() {
        keys.push(key("key opened", "An incident opens".to_owned()));
    }
    let y = percent(scale.y(chart.bound));
    view! {
        <div class="plot">
            <svg role="img" aria-label=chart.caption.clone()>
                {chart.firings.iter().map(band).collect_view()}
                {grid(scale, &chart.unit)}
                {time_axis(scale, chart.axis, &zone())}
                {chart.incidents.iter().map(opening).collect_view()}
                <line class="bound" x2="100%" y1=y.clone() y2=y />
                <svg viewBox="0 0 100 100" preserveAspectRatio="none">
                    <path class="line" d=scale.line(&chart.points, chart.step) />
                </svg>
            </svg>
        </div>
        <p class="legend padded">{keys}</p>
    }
    .into_any()
}

fn figure(figure: KeyFigure) -> AnyView {
    let state = figure.status.map(health_class).unwrap_or_default();
    view! {
        <div class=format!("figure {state}")>
            <span class="muted">{figure.label}</span>
            <strong>{figure.value}</strong>
            <span class="muted">{figure.detail}</span>
        </div>
    }
    .into_any()
}

pub fn track_record(record: TrackRecord) -> AnyView {
    let source = view! { <a href=record.source.link>{record.source.text}</a> };
    view! {
        <Card heading=record.heading aside=source.into_any()>
            {record.warning.map(|text| view! { <p class="notice">{text}</p> })}
            <div class="figures">{record.figures.into_iter().map(figure).collect_view()}</div>
            {record.chart.as_ref().map(chart)}
        </Card>
        {status_tables(record.tables, record.now)}
    }
    .into_any()
}
