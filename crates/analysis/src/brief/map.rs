//! Builds the service map: who calls whom, and which services cause the trouble or only inherit it.

use std::collections::BTreeSet;

use sitrep_model::{Edge, MapRole, Node, ServiceMap, Span};

use super::candidates::Candidate;
use super::context::Context;
use super::regression::has_worsened;
use crate::stats::quantile;

/// Builds the map from both periods, so that an edge which has gone quiet is still shown.
pub fn build(context: &Context, candidates: &[Candidate]) -> ServiceMap {
    let Context { during, before, .. } = context;
    let mut edges = Vec::new();
    let call_keys: BTreeSet<_> = during.calls.keys().chain(before.calls.keys()).collect();
    for key @ (caller, callee) in call_keys {
        let [spans, baseline]: [Vec<&Span>; 2] = [during, before].map(|profile| {
            profile
                .calls
                .get(key)
                .into_iter()
                .flatten()
                .map(|call| call.sampled.span)
                .collect()
        });
        edges.push(edge(context, caller, callee, &spans, &baseline));
    }
    for (caller, callee) in &context.observed.edges {
        if edges
            .iter()
            .all(|it| it.from != *caller || it.to != *callee)
        {
            edges.push(edge(context, caller, callee, &[], &[]));
        }
    }
    let call_count = edges.len();
    let query_keys: BTreeSet<_> = during.queries.keys().chain(before.queries.keys()).collect();
    for key @ (service, database) in query_keys {
        let [spans, baseline] =
            [during, before].map(|profile| profile.queries.get(key).map_or(&[][..], Vec::as_slice));
        edges.push(edge(context, service, database, spans, baseline));
    }
    let (call_edges, query_edges) = edges.split_at(call_count);

    let callees = call_edges
        .iter()
        .flat_map(|edge| [edge.from.as_str(), &edge.to]);
    let services: BTreeSet<&str> = during
        .services
        .keys()
        .chain(before.services.keys())
        .copied()
        .chain(callees)
        .collect();
    let mut nodes = Vec::new();
    for service in services {
        let role = service_role(context, candidates, service, call_edges, query_edges);
        nodes.push(Node {
            name: service.to_owned(),
            is_database: false,
            role,
        });
    }
    let databases: BTreeSet<&str> = query_edges.iter().map(|edge| edge.to.as_str()).collect();
    for database in databases {
        nodes.push(Node {
            name: database.to_owned(),
            is_database: true,
            role: database_role(context, candidates, database, query_edges),
        });
    }
    ServiceMap {
        nodes,
        edges,
        traces_sampled: during.traces,
    }
}

fn edge(context: &Context, from: &str, to: &str, during: &[&Span], before: &[&Span]) -> Edge {
    Edge {
        from: from.to_owned(),
        to: to.to_owned(),
        calls: during.len(),
        failed: during.iter().filter(|span| span.failed).count(),
        p95_ms: quantile(
            during.iter().map(|span| span.duration.as_millis_f64()),
            0.95,
        ),
        troubled: has_worsened(context, from, during, before),
    }
}

fn service_role(
    context: &Context,
    candidates: &[Candidate],
    service: &str,
    call_edges: &[Edge],
    query_edges: &[Edge],
) -> MapRole {
    let is_suspect = |service: &str| {
        candidates
            .iter()
            .any(|candidate| candidate.service == service)
    };
    if is_suspect(service) {
        return MapRole::Causes;
    }
    if context.silent_since(service).is_some() {
        return MapRole::Silent;
    }
    let is_degraded = context.degradations(service).next().is_some()
        || call_edges
            .iter()
            .any(|edge| edge.troubled && (edge.from == service || edge.to == service));
    if is_degraded {
        let calls_suspect = context.graph.downstream(service).any(is_suspect);
        return if calls_suspect {
            MapRole::Inherits
        } else {
            MapRole::Troubled
        };
    }
    let is_called = call_edges
        .iter()
        .chain(query_edges)
        .any(|edge| edge.to == service);
    let has_baseline =
        context.before.services.contains_key(service) || (is_called && context.before.traces > 0);
    let has_metrics = context
        .reporting()
        .any(|reporting| reporting == (service, true));
    if has_metrics || has_baseline && context.during.traces > 0 {
        MapRole::Fine
    } else {
        MapRole::Unjudged
    }
}

fn database_role(
    context: &Context,
    candidates: &[Candidate],
    database: &str,
    query_edges: &[Edge],
) -> MapRole {
    if candidates.iter().any(|it| it.service == database) {
        MapRole::Causes
    } else if query_edges
        .iter()
        .any(|edge| edge.to == database && edge.troubled)
    {
        MapRole::Troubled
    } else if context.before.traces > 0 {
        MapRole::Fine
    } else {
        MapRole::Unjudged
    }
}
