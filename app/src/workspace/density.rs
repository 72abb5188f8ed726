//! The volume of logs and the heat map of traces. Dragging across either narrows the search.

use leptos::ev::PointerEvent;
use leptos::prelude::*;
use sitrep_model::page::{Density, DensityLayer, Frame};
use sitrep_model::{SECOND, View, Window};
use wasm_bindgen::JsCast;
use web_sys::Element;

use crate::state::{Navigator, zone};
use crate::ui::{Cursor, Scale, percent, time_axis};

/// A drag that is narrower, as a fraction of the plot, leaves the window as it is.
const LEAST_WIDTH: f64 = 0.01;
/// A hand that means to drag straight across wanders up and down by less than this.
const LEAST_HEIGHT: f64 = 0.08;

/// A point of the plot, as fractions of its width and its height.
type Spot = (f64, f64);

#[derive(Clone, Copy)]
struct Drag {
    start: Spot,
    end: Spot,
}

impl Drag {
    fn across(self) -> Option<(f64, f64)> {
        extent(self.start.0, self.end.0, LEAST_WIDTH)
    }

    fn down(self, density: &Density) -> Option<(f64, f64)> {
        extent(self.start.1, self.end.1, LEAST_HEIGHT).filter(|_| !density.edges_ms.is_empty())
    }
}

fn extent(start: f64, end: f64, least: f64) -> Option<(f64, f64)> {
    ((end - start).abs() >= least).then_some((start.min(end), start.max(end)))
}

fn scale_of(density: &Density) -> Scale {
    Scale::new(density.axis, std::iter::empty(), false)
}

fn narrowed(search: &View, density: &Density, drag: Drag) -> View {
    let mut view = search.refined();
    if let Some((left, right)) = drag.across() {
        let scale = scale_of(density);
        let window = Window {
            from: scale.time_at(left),
            to: scale.time_at(right),
        };
        view = view.with_window(Some(window.aligned(SECOND)));
    }
    if let Some((top, bottom)) = drag.down(density) {
        let rows = density.edges_ms.len() - 1;
        let first = (top * rows as f64).floor() as usize;
        let last = (bottom * rows as f64).ceil() as usize;
        // A drag to the plot's edge takes in all that lies beyond it.
        if first > 0 {
            view.max_duration_ms = density.edges_ms.get(first).copied();
        }
        if last < rows {
            view.min_duration_ms = density.edges_ms.get(last).copied();
        }
    }
    view
}

fn drawing(density: &Density) -> AnyView {
    let rule = |(y, label): &(f64, String)| {
        let y = percent(*y);
        view! {
            <g class="rule">
                <line x2="100%" y1=y.clone() y2=y.clone() />
                <text x="-8" y=y dy="4">
                    {label.clone()}
                </text>
            </g>
        }
    };
    let layer = |layer: &DensityLayer| {
        view! { <path class=format!("layer {}", layer.class) d=layer.path.clone() /> }
    };
    view! {
        <g>
            {density.ticks.iter().map(rule).collect_view()}
            {time_axis(scale_of(density), density.axis, &zone())}
            <svg viewBox="0 0 100 100" preserveAspectRatio="none">
                {density.layers.iter().map(layer).collect_view()}
            </svg>
        </g>
    }
    .into_any()
}

fn caption(density: &Density) -> AnyView {
    let labelled = density.layers.iter().filter(|it| !it.label.is_empty());
    let key = |layer: &DensityLayer| {
        view! { <span class=format!("key layer {}", layer.class)>{layer.label.clone()}</span> }
    };
    view! {
        <figcaption class="legend">
            <strong>{density.description.clone()}</strong>
            {labelled.map(key).collect_view()}
            <span class="hint">"Drag to narrow"</span>
        </figcaption>
    }
    .into_any()
}

fn spot_of(event: &PointerEvent) -> Option<Spot> {
    let plot: Element = event.current_target()?.unchecked_into();
    let bounds = plot.get_bounding_client_rect();
    let x = (f64::from(event.client_x()) - bounds.left()) / bounds.width();
    let y = (f64::from(event.client_y()) - bounds.top()) / bounds.height();
    Some((x.clamp(0.0, 1.0), y.clamp(0.0, 1.0)))
}

#[component]
pub fn DensityChart(
    density: Memo<Density>,
    frame: Memo<Frame>,
    /// The cursor that it shares with other charts.
    #[prop(optional)]
    cursor: Option<Cursor>,
    /// Gets the window that was dragged across, in place of a move to the narrowed search.
    #[prop(optional)]
    on_select: Option<Callback<Window>>,
) -> impl IntoView {
    let navigator = Navigator::get();
    let drag = RwSignal::new(None::<Drag>);
    let begin = move |event: PointerEvent| {
        if let Some(plot) = event.current_target()
            && event.button() == 0
        {
            let plot: Element = plot.unchecked_into();
            let _ = plot.set_pointer_capture(event.pointer_id());
            drag.set(spot_of(&event).map(|start| Drag { start, end: start }));
        }
    };
    let point_at = move |spot: Option<Spot>| {
        if let Some(cursor) = cursor {
            cursor.point_at(spot.map(|(x, _)| scale_of(&density.read_untracked()).time_at(x)));
        }
    };
    let extend = move |event: PointerEvent| {
        point_at(spot_of(&event));
        if let (Some(begun), Some(end)) = (drag.get_untracked(), spot_of(&event)) {
            drag.set(Some(Drag { end, ..begun }));
        }
    };
    let finish = move |_| {
        let density = density.get_untracked();
        if let Some(done) = drag.get_untracked()
            && done.across().or(done.down(&density)).is_some()
        {
            let view = narrowed(&frame.read_untracked().view, &density, done);
            match (on_select, done.across().and(view.window)) {
                (Some(on_select), Some(window)) => on_select.run(window),
                _ => navigator.go(view.href()),
            }
        }
        drag.set(None);
    };
    let shade = move || {
        let drag = drag.get()?;
        let (across, down) = (drag.across(), drag.down(&density.read()));
        across.or(down)?;
        let (left, right) = across.unwrap_or((0.0, 1.0));
        let (top, bottom) = down.unwrap_or((0.0, 1.0));
        let [x, y, width, height] =
            [left, top, right - left, bottom - top].map(|it| percent(100.0 * it));
        Some(view! { <rect class="dragged" x=x y=y width=width height=height /> })
    };
    let is_heat_map = !density.read_untracked().edges_ms.is_empty();
    let label = if is_heat_map {
        "Heat map of traces"
    } else {
        "Volume of logs"
    };
    view! {
        <figure class="density card" class:heat=is_heat_map>
            {move || caption(&density.read())}
            <div
                class="plot"
                on:pointerdown=begin
                on:pointermove=extend
                on:pointerup=finish
                on:pointerleave=move |_| point_at(None)
                on:pointercancel=move |_| drag.set(None)
            >
                <svg role="img" aria-label=label>
                    {move || drawing(&density.read())}
                    {shade}
                    {move || cursor?.line(scale_of(&density.read()))}
                </svg>
            </div>
        </figure>
    }
}
