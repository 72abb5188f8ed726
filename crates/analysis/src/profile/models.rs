//! The model calls in a sample, and the requests that made them.

use std::collections::BTreeMap;

use sitrep_model::Trace;
use sitrep_otlp::conventions::gen_ai::{
    ModelCall, ModelFailure, finish_reason, is_cut_off, tool_name,
};

use super::Sampled;
use super::traces::Traces;
use super::tree::{SpanNode, service};
use crate::llm::repeated_calls;

pub(crate) struct SampledCall<'a> {
    pub sampled: Sampled<'a>,
    pub call: ModelCall<'a>,
    /// The provider or the gateway, as the service map names it.
    pub callee: Option<String>,
    /// Whether it was refused for its rate, even if a retry within it then succeeded.
    pub is_rate_limited: bool,
    /// `None` if nothing says why the reply ended.
    pub is_cut_off: Option<bool>,
}

/// A request that called a model.
pub(crate) struct AgentRun<'a> {
    pub request: Sampled<'a>,
    /// The calls for a reply. Embeddings come in batches of any size, and are left out.
    pub model_calls: usize,
    pub calls_by_tool: BTreeMap<&'a str, usize>,
}

#[derive(Default)]
pub(crate) struct ModelUse<'a> {
    pub calls: Vec<SampledCall<'a>>,
    pub runs: Vec<AgentRun<'a>>,
}

/// Adds a trace to each service's use of models. `callees` has an item for each node.
pub(super) fn add_trace<'a>(
    by_service: &mut BTreeMap<&'a str, ModelUse<'a>>,
    (trace, sample): (&'a Trace, &'a Traces),
    nodes: &[SpanNode<'a>],
    callees: &[Option<String>],
    sampled: impl Fn(&SpanNode<'a>) -> Sampled<'a>,
) {
    let repeated = repeated_calls(trace);
    let mut runs: BTreeMap<usize, AgentRun> = BTreeMap::new();
    // A framework's span around the client's is the one that counts as the call to the provider.
    let mut outer_callee = None;
    for (node, callee) in nodes.iter().zip(callees) {
        let span = node.span();
        let new_run = || AgentRun {
            request: sampled(&nodes[node.request]),
            model_calls: 0,
            calls_by_tool: BTreeMap::new(),
        };
        if let Some(tool) = tool_name(span) {
            let run = runs.entry(node.request).or_insert_with(new_run);
            *run.calls_by_tool.entry(tool).or_default() += 1;
        }
        let Some(call) = ModelCall::of(span) else {
            continue;
        };
        if repeated.contains(&span.id) {
            outer_callee = callee.clone();
            continue;
        }
        if !call.operation.starts_with("embedding") {
            runs.entry(node.request).or_insert_with(new_run).model_calls += 1;
        }
        let was_refused = |child: &usize| {
            ModelFailure::of(&nodes[*child].span().attributes) == ModelFailure::RateLimited
        };
        let logs = sample.logs_of(span).iter();
        let logged_reason = || logs.rev().find_map(|log| finish_reason(&log.attributes));
        let own = by_service.entry(service(span)).or_default();
        own.calls.push(SampledCall {
            sampled: sampled(node),
            call,
            callee: callee.clone().or_else(|| outer_callee.clone()),
            is_rate_limited: call.failure == Some(ModelFailure::RateLimited)
                || node.children.iter().any(was_refused),
            is_cut_off: call.finish_reason.or_else(logged_reason).map(is_cut_off),
        });
    }
    for run in runs.into_values().filter(|run| run.model_calls > 0) {
        let own = by_service.entry(service(run.request.span)).or_default();
        own.runs.push(run);
    }
}
