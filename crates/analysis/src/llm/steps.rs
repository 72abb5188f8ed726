//! The model calls, tool calls and agents' runs of one trace.

use std::collections::HashSet;

use sitrep_model::format::clip_middle;
use sitrep_model::{LlmRole, LlmStep, LlmTrace, Span, SpanId, Trace};
use sitrep_otlp::conventions::gen_ai::{
    ModelCall, ModelFailure, agent_name, is_cut_off, tool_name,
};

const NAME_CHARACTERS: usize = 60;

/// Finds the model spans around another model span, as a framework's is around its client library's. The inner one
/// counts, as it is what the provider saw.
pub(crate) fn repeated_calls(trace: &Trace) -> HashSet<SpanId> {
    let mut repeated = HashSet::new();
    let mut open: Vec<(usize, SpanId)> = Vec::new();
    for placed in &trace.spans {
        while open.pop_if(|(depth, _)| *depth >= placed.depth).is_some() {}
        if ModelCall::of(&placed.span).is_some() {
            repeated.extend(open.last().map(|(_, id)| *id));
            open.push((placed.depth, placed.span.id));
        } else if tool_name(&placed.span).is_some() || agent_name(&placed.span).is_some() {
            // What a tool asks of a model is another call, also where the tool runs within the first one's span.
            open.clear();
        }
    }
    repeated
}

fn step(span: &Span) -> Option<LlmStep> {
    let named = |role, name| LlmStep {
        span_id: span.id,
        role,
        name: clip_middle(name, NAME_CHARACTERS),
        input_tokens: None,
        output_tokens: None,
        cached_tokens: None,
        finish_reason: None,
        cut_off: false,
        rate_limited: false,
    };
    if let Some(name) = tool_name(span) {
        return Some(named(LlmRole::Tool, name));
    }
    if let Some(name) = agent_name(span) {
        return Some(named(LlmRole::Agent, name));
    }
    let call = ModelCall::of(span)?;
    Some(LlmStep {
        input_tokens: call.input_tokens,
        output_tokens: call.output_tokens,
        cached_tokens: call.cached_tokens,
        finish_reason: call
            .finish_reason
            .map(|it| clip_middle(it, NAME_CHARACTERS)),
        cut_off: call.finish_reason.is_some_and(is_cut_off),
        rate_limited: call.failure == Some(ModelFailure::RateLimited),
        ..named(LlmRole::Model, call.response_model.unwrap_or(call.model))
    })
}

/// Lists a trace's steps with their totals, or returns `None` if it has none.
pub fn summarise(trace: &Trace) -> Option<LlmTrace> {
    let repeated = repeated_calls(trace);
    let spans = trace.spans.iter().map(|placed| &placed.span);
    let counted = spans.filter(|span| !repeated.contains(&span.id));
    let steps = Vec::from_iter(counted.filter_map(step));
    if steps.is_empty() {
        return None;
    }
    let count = |role| steps.iter().filter(|step| step.role == role).count();
    let sum = |tokens: fn(&LlmStep) -> Option<u64>| {
        steps.iter().filter_map(tokens).reduce(u64::saturating_add)
    };
    Some(LlmTrace {
        model_calls: count(LlmRole::Model),
        tool_calls: count(LlmRole::Tool),
        input_tokens: sum(|step| step.input_tokens),
        output_tokens: sum(|step| step.output_tokens),
        cached_tokens: sum(|step| step.cached_tokens),
        replies_cut_off: steps.iter().filter(|step| step.cut_off).count(),
        steps,
    })
}
