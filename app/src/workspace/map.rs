//! The service map: callers on the left, what they call on the right.

use leptos::ev::MouseEvent;
use leptos::prelude::*;
use sitrep_model::page::Frame;
use sitrep_model::{Edge, MapLayout, MapRole, Node, ServiceMap, Tab, format};

use crate::state::Navigator;
use crate::ui::Empty;

const NODES_DRAWN: usize = 24;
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

/// Keeps the nodes that matter most: the page's own service, those in trouble, and its neighbours.
fn nodes_to_draw(map: &ServiceMap, frame: &Frame) -> Vec<Node> {
    let is_own = |name: &String| frame.service.as_ref() == Some(name);
    let is_near = |node: &Node| {
        map.edges.iter().any(|edge| {
            is_own(&edge.from) && edge.to == node.name || is_own(&edge.to) && edge.from == node.name
        })
    };
    let mut nodes = map.nodes.clone();
    nodes.sort_by_cached_key(|node| {
        let trouble = node.role.min(MapRole::Fine);
        (!is_own(&node.name), trouble, !is_near(node))
    });
    nodes.truncate(NODES_DRAWN);
    // By name, so that the drawing stays the same when a node's role changes.
    nodes.sort_by(|a, b| (a.is_database, &a.name).cmp(&(b.is_database, &b.name)));
    nodes
}

fn node(node: &Node, (x, y): (i32, i32), frame: &Frame) -> AnyView {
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
            width=MapLayout::NODE_WIDTH
            height=MapLayout::NODE_HEIGHT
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
    if !frame.services.contains(name) {
        return view! {
            <g class=class role="img" aria-label=label>
                {shape}
            </g>
        }
        .into_any();
    }
    let mut metrics = frame.view.linked_to(Tab::Metrics);
    metrics.service = Some(name.clone());
    let href = metrics.href();
    let navigator = Navigator::get();
    // The router takes over only HTML links, and loading a new document would drop the agent's open calls.
    let open = move |click: MouseEvent| {
        if !(click.ctrl_key() || click.meta_key() || click.shift_key() || click.alt_key()) {
            click.prevent_default();
            navigator.go(metrics.href());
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

fn drawing(nodes: &[Node], edges: &[Edge], frame: &Frame) -> AnyView {
    let index = |name: &String| nodes.iter().position(|node| node.name == *name);
    let ends = |edge: &Edge| Some((index(&edge.from)?, index(&edge.to)?));
    let (edges, links): (Vec<&Edge>, Vec<_>) =
        edges.iter().filter_map(|it| Some((it, ends(it)?))).unzip();
    let layout = MapLayout::new(nodes.len(), &links);
    let mut paths: Vec<_> = edges.iter().zip(layout.paths).collect();
    // Those in trouble are drawn last, and so on top.
    paths.sort_by_key(|(edge, _)| edge.troubled);
    let paths = paths.into_iter().map(|(edge, path)| {
        view! {
            <path
                class="link"
                class:troubled=edge.troubled
                class:quiet=edge.calls == 0
                d=path
                role="img"
                aria-label=describe(edge)
            />
        }
    });
    let boxes = nodes.iter().zip(layout.corners);
    let troubled = edges.iter().filter(|edge| edge.troubled);
    let worse = troubled.map(|edge| view! { <li>{describe(edge)}</li> });
    view! {
        <div class="drawing">
            <svg
                width=layout.width
                height=layout.height
                viewBox=format!("0 0 {} {}", layout.width, layout.height)
            >
                {paths.collect_view()}
                {boxes.map(|(it, corner)| node(it, corner, frame)).collect_view()}
            </svg>
        </div>
        <ul class="worse" aria-label="Calls that have got worse">
            {worse.take(WORSE_CALLS_LISTED).collect_view()}
        </ul>
    }
    .into_any()
}

pub fn map(map: ServiceMap, frame: &Frame) -> AnyView {
    let nodes = nodes_to_draw(&map, frame);
    let body = if nodes.is_empty() {
        view! { <Empty heading="No traces in this window">"The map is drawn from traces."</Empty> }
            .into_any()
    } else {
        drawing(&nodes, &map.edges, frame)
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
