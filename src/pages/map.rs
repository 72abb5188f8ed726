//! Chooses what the service map shows, and lays it out.

use sitrep_analysis::map_layout::MapLayout;
use sitrep_model::page::{MapDrawing, PlacedNode};
use sitrep_model::{MapRole, Node, ServiceMap};

const NODES_DRAWN: usize = 24;

/// Keeps the nodes that matter most: the page's own service, those in trouble, and its neighbours.
fn nodes_to_draw(map: &ServiceMap, service: Option<&String>) -> Vec<Node> {
    let is_own = |name: &String| service == Some(name);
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

pub fn drawing(map: &ServiceMap, service: Option<&String>) -> MapDrawing {
    let nodes = nodes_to_draw(map, service);
    let index = |name: &String| nodes.iter().position(|node| node.name == *name);
    let mut edges = Vec::new();
    let mut links = Vec::new();
    for edge in &map.edges {
        if let (Some(from), Some(to)) = (index(&edge.from), index(&edge.to)) {
            edges.push(edge.clone());
            links.push((from, to));
        }
    }
    let layout = MapLayout::new(nodes.len(), &links);
    let mut paths: Vec<_> = edges.into_iter().zip(layout.paths).collect();
    paths.sort_by_key(|(edge, _)| edge.troubled);
    let placed = |(node, (x, y))| PlacedNode { node, x, y };
    MapDrawing {
        width: layout.width,
        height: layout.height,
        nodes: nodes.into_iter().zip(layout.corners).map(placed).collect(),
        paths,
    }
}
