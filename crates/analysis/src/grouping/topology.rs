//! What can tie two alerts together: who calls whom, what runs where, and what is suspected.

use std::collections::BTreeSet;

use sitrep_model::{Brief, MapRole, Sample, attribute};

use crate::call_graph::CallGraph;
use crate::cluster::{Cluster, Inventory};
use crate::profile::{Profile, Routes, Traces};

const NODE_KEYS: [&str; 2] = ["k8s.node.name", "host.name"];

/// The calls and the placements of one environment.
#[derive(Default)]
pub struct Layout {
    /// Callers with their callees.
    pub calls: BTreeSet<(String, String)>,
    /// Services with the nodes that they run on.
    pub placements: BTreeSet<(String, String)>,
}

impl Layout {
    pub fn of(sample: Sample, cluster: Option<&Cluster>) -> Layout {
        let mut layout = Layout::default();
        for span in sample.spans.iter().filter(|span| span.entry) {
            if let Some(node) = attribute(&span.resource.attributes, &NODE_KEYS) {
                layout
                    .placements
                    .insert((span.resource.service.clone(), node.to_owned()));
            }
        }
        for app in cluster.iter().flat_map(|it| Inventory::of(it).apps) {
            for node in app.pods.iter().filter_map(|(_, pod)| pod.node.clone()) {
                layout.placements.insert((app.service.clone(), node));
            }
        }
        let traces = Traces::from(sample);
        let profile = Profile::of(&traces, &Routes::learn([&traces]));
        for (caller, callee) in profile.calls.keys().chain(profile.queries.keys()) {
            layout.calls.insert(((*caller).to_owned(), callee.clone()));
        }
        layout
    }
}

#[derive(Default)]
pub struct Topology {
    pub(super) graph: CallGraph,
    pub(super) placements: BTreeSet<(String, String)>,
    /// The suspects that depend on no other suspect, likeliest first.
    pub(super) suspects: Vec<String>,
    /// The services whose figures and calls are as usual.
    pub(super) unaffected: BTreeSet<String>,
}

impl Topology {
    /// The brief adds its suspects, and the calls that only metrics or its baseline show.
    pub fn new(layout: &Layout, brief: Option<&Brief>) -> Topology {
        let edges = brief.map_or(&[][..], |brief| &brief.map.edges);
        let sampled = layout
            .calls
            .iter()
            .map(|(from, to)| (from.as_str(), to.as_str()));
        let mapped = edges
            .iter()
            .map(|edge| (edge.from.as_str(), edge.to.as_str()));
        let graph = CallGraph::of(sampled.chain(mapped));

        let suspects = brief.iter().flat_map(|brief| &brief.suspects);
        let names = Vec::from_iter(suspects.map(|suspect| suspect.service.clone()));
        let is_above_another = |name: &String| {
            names
                .iter()
                .any(|other| graph.depends_on(name, other) && !graph.depends_on(other, name))
        };
        let has_troubled_call =
            |name: &String| edges.iter().any(|edge| edge.troubled && edge.from == *name);
        let nodes = brief.iter().flat_map(|brief| &brief.map.nodes);
        let unaffected =
            nodes.filter(|node| node.role == MapRole::Fine && !has_troubled_call(&node.name));
        Topology {
            suspects: names
                .iter()
                .filter(|name| !is_above_another(name))
                .cloned()
                .collect(),
            unaffected: unaffected.map(|node| node.name.clone()).collect(),
            placements: layout.placements.clone(),
            graph,
        }
    }

    /// Counts what a service calls, directly or not. The service with the most is the nearest to the users.
    pub fn reach(&self, service: &str) -> usize {
        self.graph.downstream(service).count()
    }

    pub(super) fn nodes_of<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a str> {
        let from_first = self.placements.range((service.to_owned(), String::new())..);
        from_first
            .take_while(move |(name, _)| name == service)
            .map(|(_, node)| node.as_str())
    }

    /// Lists the suspects that could explain a service's trouble.
    pub(super) fn suspects_behind(&self, service: &str) -> Vec<&str> {
        let explains = |suspect: &&str| {
            *suspect == service
                || !self.unaffected.contains(service)
                    && (self.graph.depends_on(service, suspect)
                        || self.nodes_of(service).any(|node| node == *suspect))
        };
        self.suspects
            .iter()
            .map(String::as_str)
            .filter(explains)
            .collect()
    }
}
