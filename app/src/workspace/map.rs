//! The service map: callers on the left, what they call on the right.

use leptos::ev::MouseEvent;
use leptos::prelude::*;
use sitrep_model::page::{Frame, MapDrawing, PlacedNode};
use sitrep_model::{Edge, MapRole, Place, ServiceMap, Tab, View, format};

use crate::state::Navigator;
use crate::ui::Empty;

const NAME_FITS: usize = 21;
const WORSE_CALLS_LISTED: usize = 6;

fn class_of(role: MapRole) -> &'static str {
    match role {
        MapRole::Causes => "node critical",
        MapRole::Inherits | MapRole::Troubled => "node degraded",
        MapRole::Silent => "node silent",
        MapRole::Fine | MapRole::Unjudged => "node",
    }
}

fn describe(edge: &Edge) -> String {
    format!(
        "{} to {}: {} of {} sampled calls failed, p95 {}",
        edge.from,
        edge.to,
        edge.failed,
        edge.calls,
        format::value_or_none(edge.p95_ms, "ms")
    )
}

fn node(placed: &PlacedNode, frame: &Frame) -> AnyView {
    let PlacedNode { ref node, x, y } = *placed;
    let name = &node.name;
    let mut state = node.role.label().to_owned();
    let mut short = name.as_str();
    // A database's system moves to the second line.
    if node.is_database {
        let parts = name.strip_suffix(')').and_then(|it| it.rsplit_once(" ("));
        let system;
        (short, system) = parts.unwrap_or((name, "database"));
        state = format!("{}, {}", format::clip(system, 10), state.to_lowercase());
    }
    // For voice control, a link's name starts with the very words that it shows.
    let shown = format::clip(short, NAME_FITS);
    let label = if shown == *name {
        format!("{name}: {state}")
    } else {
        format!("{shown}: {state} ({name})")
    };
    let shape = view! {
        <rect
            x=x
            y=y
            width=PlacedNode::WIDTH
            height=PlacedNode::HEIGHT
            rx=if node.is_database { 16 } else { 6 }
        />
        <text x=x + 12 y=y + 18>
            {format!("{shown} ")}
        </text>
        <text x=x + 12 y=y + 33 class="state">
            {state}
        </text>
    }
    .into_any();
    let class = class_of(node.role);
    if !node.is_database && !frame.services.contains(name) {
        return view! {
            <g class=class role="img" aria-label=label>
                {shape}
            </g>
        }
        .into_any();
    }
    let target = if node.is_database {
        View {
            environment: frame.view.environment.clone(),
            window: Some(frame.window),
            ..View::at(Place::Dependency(name.clone()))
        }
    } else {
        View {
            service: Some(name.clone()),
            ..frame.view.linked_to(Tab::Metrics)
        }
    };
    let href = target.href();
    let navigator = Navigator::get();
    // The router takes over only HTML links, and loading a new document would drop the agent's open calls.
    let open = move |click: MouseEvent| {
        if !(click.ctrl_key() || click.meta_key() || click.shift_key() || click.alt_key()) {
            click.prevent_default();
            navigator.go(target.href());
        }
    };
    leptos::svg::a()
        .attr("href", href)
        .attr("class", class)
        .attr("aria-label", label)
        .on(leptos::ev::click, open)
        .child(shape)
        .into_any()
}

fn draw(drawing: &MapDrawing, frame: &Frame) -> AnyView {
    let paths = drawing.paths.iter().map(|(edge, path)| {
        view! {
            <path
                class="link"
                class:troubled=edge.troubled
                class:quiet=edge.calls == 0
                d=path.clone()
                role="img"
                aria-label=describe(edge)
            />
        }
    });
    let troubled = drawing.paths.iter().filter(|(edge, _)| edge.troubled);
    let worse = troubled.map(|(edge, _)| view! { <li>{describe(edge)}</li> });
    view! {
        <div class="drawing">
            <svg
                width=drawing.width
                height=drawing.height
                viewBox=format!("0 0 {} {}", drawing.width, drawing.height)
            >
                {paths.collect_view()}
                {drawing.nodes.iter().map(|placed| node(placed, frame)).collect_view()}
            </svg>
        </div>
        <ul class="worse" aria-label="Calls that have got worse">
            {worse.take(WORSE_CALLS_LISTED).collect_view()}
        </ul>
    }
    .into_any()
}

pub fn map(map: &ServiceMap, drawing: &MapDrawing, frame: &Frame) -> AnyView {
    let nodes = &drawing.nodes;
    let body = if nodes.is_empty() {
        view! { <Empty heading="No traces in this window">"The map is drawn from traces."</Empty> }
            .into_any()
    } else {
        draw(drawing, frame)
    };
    let all = map.nodes.len();
    let cut = (all > nodes.len()).then(|| format!("{} of {all} nodes. ", nodes.len()));
    view! {
        <section class="card map" aria-label="Service map">
            <header>
                <h2>"Service map"</h2>
                <div class="aside">
                    {cut}{format!("From {}", format::count(map.traces_sampled, "sampled trace"))}
                </div>
            </header>
            {body}
        </section>
    }
    .into_any()
}
