//! Finds where the failure of each request in a trace starts. A request counts once, however many of its spans failed.

use std::collections::BTreeMap;

use sitrep_model::{Span, SpanKind, is_callers_fault};

use sitrep_otlp::conventions::gen_ai::{ModelCall, ModelFailure};

use super::tree::{Role, SpanNode};

/// A callee that worked for this share of a failed call's time was too slow, and not unreachable.
const TIMED_OUT_SHARE: f64 = 0.8;

/// What a failed span says about its request. A later variant is the better explanation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Own,
    Backend,
    /// A call failed in its callee, or on the way there.
    Callee,
}

fn model_failure(call: &Span) -> Option<ModelFailure> {
    ModelCall::of(call)?.failure
}

fn blames_caller(call: &Span) -> bool {
    match model_failure(call) {
        Some(failure) => failure == ModelFailure::Rejected,
        None => is_callers_fault(&call.attributes),
    }
}

/// Checks whether a call failed although its callee neither failed, nor rejected it, nor ran out of time.
pub fn is_lost(call: &Span, answers: &[&Span]) -> bool {
    let explains = |answer: &&Span| {
        answer.failed
            || answer.duration.ratio(call.duration) >= TIMED_OUT_SHARE && answer.end() >= call.end()
    };
    call.failed
        && !blames_caller(call)
        && model_failure(call) != Some(ModelFailure::RateLimited)
        && !answers.iter().any(explains)
}

/// Returns, for each request whose failure starts in its own service or in a backend, the index of the span that shows it.
/// `is_call` says whether the span at an index calls a known callee.
pub fn origins(nodes: &[SpanNode], is_call: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut by_request: BTreeMap<usize, (Origin, bool, usize)> = BTreeMap::new();
    for (index, node) in nodes.iter().enumerate() {
        let span = node.span();
        let has_failed_callee = node.children.iter().any(|child| {
            let child = &nodes[*child];
            // Nobody waits for a consumer.
            child.is_entry() && child.span().failed && child.span().kind != SpanKind::Consumer
        });
        let origin = match node.role {
            _ if has_failed_callee => Origin::Callee,
            Role::PartOfCall => continue,
            _ if !span.failed => continue,
            Role::Backend(_) => Origin::Backend,
            Role::Call(_) if is_call(index) && !blames_caller(span) => Origin::Callee,
            // A 404 that the caller handles does not fail the request.
            Role::Call(_) if is_call(index) && !nodes[node.request].span().failed => continue,
            _ => Origin::Own,
        };
        // Of several spans, the one with a message tells most, and then the innermost.
        let telling = (origin, span.failure().is_some(), index);
        let best = by_request.entry(node.request).or_insert(telling);
        *best = telling.max(*best);
    }
    let own = by_request
        .into_values()
        .filter(|(origin, ..)| *origin != Origin::Callee);
    own.map(|(.., index)| index).collect()
}
