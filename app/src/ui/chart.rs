//! Charts as SVG: axes, the baseline, deployments, the selected window, a shared cursor and drag to select.

use leptos::ev::PointerEvent;
use leptos::prelude::*;
use sitrep_model::page::{Chart, Charts, GroupLine};
use sitrep_model::{
    ChangeKind, DAY, Deployment, MINUTE, Point, Time, TimeDelta, Window, Zone, format, ratio,
};
use wasm_bindgen::JsCast;
use web_sys::Element;

use super::memo;
use super::scale::{Scale, percent};
use crate::state::zone;

/// Closer than this, in percent of the width, two deployments' labels would overlap.
const LABEL_ROOM: f64 = 14.0;
/// A drag that is shorter, in percent of the width, is a click that slipped.
const SHORTEST_DRAG: f64 = 1.0;

/// The time under the pointer, and where a drag began. The charts of a page share one.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    time: RwSignal<Option<Time>>,
    drag_start: RwSignal<Option<Time>>,
}

impl Cursor {
    /// Returns what a line has at the cursor, while there is a cursor.
    pub fn value_in(self, points: &[Point], step: TimeDelta) -> Option<Option<f64>> {
        Some(value_at(points, step, self.time.get()?))
    }

    /// Lets a plot that is no [`MetricChart`] move the cursor.
    pub fn point_at(self, time: Option<Time>) {
        self.time.set(time);
    }

    pub fn line(self, scale: Scale) -> Option<AnyView> {
        let x = percent(scale.x(self.time.get()?));
        Some(view! { <line class="cursor" x1=x.clone() x2=x y2="100%" /> }.into_any())
    }

    fn dragged(self) -> Option<Window> {
        let start = self.drag_start.get()?;
        let end = self.time.get()?;
        Some(Window {
            from: start.min(end),
            to: start.max(end),
        })
    }
}

fn value_at(points: &[Point], step: TimeDelta, time: Time) -> Option<f64> {
    points
        .iter()
        .find(|(start, _)| *start <= time && time < *start + step)
        .map(|point| point.1)
}

/// Returns the chart's figure over the window, or at the cursor.
fn figures(chart: &Chart, window: Window, cursor: Option<Time>) -> AnyView {
    let series = &chart.series;
    let unit = &series.unit;
    let (when, value, baseline) = match cursor {
        Some(time) => (
            format!("at {}", zone().near(time, window.to)),
            value_at(&series.points, series.step, time),
            value_at(&chart.overlay, series.step, time),
        ),
        None => ("over the window".to_owned(), chart.selected, chart.baseline),
    };
    let last = series.points.last();
    let last = last.filter(|(time, _)| cursor.is_none() && window.contains(*time));
    let latest = match (last, series.ended_at()) {
        (Some(_), Some(end)) => Some(format!("no data after {}", zone().near(end, window.to))),
        (Some((time, value)), None) => {
            let is_provisional = series.provisional_from.is_some_and(|from| from <= *time);
            let note = if is_provisional { " (provisional)" } else { "" };
            Some(format!("latest {}{note}", format::value(*value, unit)))
        }
        (None, _) => None,
    };
    let mut context = when;
    if let Some(baseline) = baseline {
        context += &format!(", baseline {}", format::value(baseline, unit));
    }
    if let Some(ratio) = ratio(value, baseline) {
        context += &format!(" · {}", format::multiple(ratio));
    }
    view! {
        <strong>{format::value_or_none(value, unit)}</strong>
        <span class="muted">{context}</span>
        <span class="latest">{latest}</span>
    }
    .into_any()
}

pub fn line_class(line: &GroupLine) -> String {
    match line.colour {
        Some(colour) => format!("line colour-{colour}"),
        None => "line rest".to_owned(),
    }
}

/// Lists the lines to draw, each with its class. The one that matters most is last, and so on top.
fn lines(chart: &Chart) -> Vec<(String, &[Point])> {
    if chart.groups.is_empty() {
        return vec![
            ("baseline".to_owned(), &chart.overlay),
            ("line".to_owned(), &chart.series.points),
        ];
    }
    let groups = chart.groups.iter().rev();
    groups.map(|it| (line_class(it), &*it.points)).collect()
}

/// Returns all of a chart that the pointer does not change.
fn drawing(chart: &Chart, group: &Charts, scale: Scale) -> AnyView {
    let series = &chart.series;
    let has_data = !series.points.is_empty() || !chart.overlay.is_empty();
    let opened_at = group
        .incident_opened_at
        .filter(|time| group.axis.contains(*time));
    let opened = opened_at.map(|time| {
        let x = percent(scale.x(time));
        view! {
            <g class="opened">
                <line x1=x.clone() x2=x y2="100%" />
            </g>
        }
    });
    let path = |(class, points): (String, &[Point])| {
        view! { <path class=class d=scale.line(points, series.step) /> }
    };
    view! {
        <g>
            {has_data.then(|| grid(scale, &series.unit))} {time_axis(scale, group.axis, &zone())}
            {opened} {markers(scale, group)} <svg viewBox="0 0 100 100" preserveAspectRatio="none">
                {lines(chart).into_iter().map(path).collect_view()}
            </svg>
        </g>
    }
    .into_any()
}

/// One metric of a service. `children` are its caption's link and controls.
#[component]
pub fn MetricChart(
    chart: Memo<Chart>,
    group: Memo<Charts>,
    #[prop(into)] window: Signal<Window>,
    #[prop(into)] is_focused: Signal<bool>,
    cursor: Cursor,
    /// Gets the window that the person dragged across.
    on_select: Callback<Window>,
    legend: AnyView,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    let scale = Memo::new(move |_| {
        let chart = chart.read();
        let points = lines(&chart).into_iter().flat_map(|(_, points)| points);
        let in_bytes = chart.series.unit == "By";
        Scale::new(group.read().axis, points.map(|point| point.1), in_bytes)
    });
    let description = move || {
        let chart = chart.read();
        format!(
            "{} of {}: {} in the selected window",
            chart.metric.label(),
            group.read().service,
            format::value_or_none(chart.selected, &chart.series.unit)
        )
    };
    let is_empty = memo(chart, |chart| {
        chart.series.points.is_empty() && chart.overlay.is_empty()
    });

    let time_under = move |event: &PointerEvent| {
        let plot: Element = event.current_target()?.unchecked_into();
        let bounds = plot.get_bounding_client_rect();
        let fraction = (f64::from(event.client_x()) - bounds.left()) / bounds.width();
        Some(scale.get_untracked().time_at(fraction))
    };
    let begin_drag = move |event: PointerEvent| {
        if let Some(plot) = event.current_target()
            && event.button() == 0
        {
            let plot: Element = plot.unchecked_into();
            let _ = plot.set_pointer_capture(event.pointer_id());
            cursor.drag_start.set(time_under(&event));
        }
    };
    let end_drag = move |_| {
        let scale = scale.get_untracked();
        if let Some(dragged) = untrack(|| cursor.dragged())
            && scale.x(dragged.to) - scale.x(dragged.from) > SHORTEST_DRAG
        {
            on_select.run(dragged.aligned(MINUTE));
        }
        cursor.drag_start.set(None);
    };
    let shade = move || {
        let shaded = cursor.dragged().unwrap_or(window.get());
        let left = scale.get().x(shaded.from);
        let width = scale.get().x(shaded.to) - left;
        view! { <rect class="window" height="100%" x=percent(left) width=percent(width) /> }
    };
    let cursor_line = move || cursor.line(scale.get());
    view! {
        <figure class="chart card" class:focused=move || is_focused.get()>
            <figcaption>
                {children.map(|children| children())}
                <p>{move || figures(&chart.read(), window.get(), cursor.time.get())}</p>
            </figcaption>
            <div
                class="plot"
                on:pointerdown=begin_drag
                on:pointermove=move |event| cursor.time.set(time_under(&event))
                on:pointerup=end_drag
                on:pointercancel=move |_| cursor.drag_start.set(None)
                on:pointerleave=move |_| cursor.time.set(None)
            >
                <svg role="img" aria-label=description>
                    {shade}
                    {move || drawing(&chart.read(), &group.read(), scale.get())}
                    {cursor_line}
                </svg>
                {move || is_empty.get().then(|| view! { <p class="no-data">"No data"</p> })}
            </div>
            {legend}
        </figure>
    }
}

pub fn grid(scale: Scale, unit: &str) -> AnyView {
    // The caption has the whole unit. The axis has room for a short one.
    let unit = match unit {
        "%" | "ms" | "s" | "By" => unit,
        _ => "",
    };
    let rule = |value: f64| {
        let y = percent(scale.y(value));
        view! {
            <g class="rule">
                <line x2="100%" y1=y.clone() y2=y.clone() />
                <text x="-8" y=y dy="4">
                    {format::value(value, unit)}
                </text>
            </g>
        }
    };
    scale.value_ticks().map(rule).collect_view().into_any()
}

pub fn time_axis(scale: Scale, axis: Window, zone: &Zone) -> AnyView {
    let label = |time: Time| {
        let mut text = zone.clock(time);
        if axis.length() > DAY / 2 && text == "00:00" {
            text = zone.day(time);
        }
        view! {
            <g class="tick">
                <text x=percent(scale.x(time)) y="100%" dy="17">
                    {text}
                </text>
            </g>
        }
    };
    let ticks = scale.time_ticks(zone.offset(axis.to));
    ticks.map(label).collect_view().into_any()
}

/// Marks the changes. Of two close ones the service's own keeps its label, or else a deployment, or else the newer.
fn markers(scale: Scale, group: &Charts) -> AnyView {
    let mut changes = Vec::from_iter(&group.deployments);
    changes.sort_by_key(|it| {
        (
            it.release.service != group.service,
            it.kind != ChangeKind::Deploy,
        )
    });
    let mut labelled: Vec<f64> = Vec::new();
    let marker = |Deployment { kind, release, .. }: &Deployment| {
        let at = scale.x(release.time);
        let mut name = match kind {
            ChangeKind::Deploy => format::clip(&release.version, 12),
            ChangeKind::Flag | ChangeKind::Config => kind.name().to_owned(),
        };
        if release.service != group.service {
            name = format!("{} {name}", format::clip(&release.service, 16));
        }
        let has_room = labelled.iter().all(|other| (other - at).abs() > LABEL_ROOM);
        if has_room {
            labelled.push(at);
        }
        let x = percent(at);
        // A long label at the right edge would leave the chart.
        let class = format!(
            "marker {}{}",
            kind.name(),
            if at > 80.0 { " late" } else { "" }
        );
        view! {
            <g class=class>
                <line x1=x.clone() x2=x.clone() y1="-3" y2="100%" />
                <text x=x y="-7">
                    {has_room.then_some(name)}
                </text>
            </g>
        }
    };
    changes.into_iter().map(marker).collect_view().into_any()
}

/// A percentage over a window. It stays flat below a level that would matter.
#[component]
pub fn Sparkline(points: Vec<Point>, axis: Window) -> impl IntoView {
    let scale = Scale::new(axis, points.iter().map(|point| point.1).chain([5.0]), false);
    view! {
        <svg class="sparkline" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
            <path class="line" d=scale.line(&points, MINUTE) />
        </svg>
    }
}
