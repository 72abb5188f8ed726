//! What a waterfall says of model calls, tool calls and agents.

use std::collections::HashMap;

use sitrep_model::format::{count, grouped};
use sitrep_model::page::SpanLabel;
use sitrep_model::{LlmRole, LlmStep, LlmTrace, PlacedSpan};

/// Writes a count of tokens, such as `1,200 in (800 cached), 45 out`.
fn tokens(input: Option<u64>, cached: Option<u64>, output: Option<u64>) -> Option<String> {
    let number = |tokens: u64| grouped(tokens as f64, 0);
    let input = input.map(|input| match cached {
        Some(cached @ 1..) => format!("{} in ({} cached)", number(input), number(cached)),
        _ => format!("{} in", number(input)),
    });
    let output = output.map(|output| format!("{} out", number(output)));
    input
        .into_iter()
        .chain(output)
        .reduce(|a, b| format!("{a}, {b}"))
}

pub fn summary(trace: &LlmTrace) -> String {
    let mut parts = vec![
        count(trace.model_calls, "model call"),
        count(trace.tool_calls, "tool call"),
    ];
    let used = tokens(trace.input_tokens, trace.cached_tokens, trace.output_tokens);
    parts.extend(used.map(|used| format!("tokens: {used}")));
    if trace.replies_cut_off > 0 {
        parts.push(format!("{} cut off", trace.replies_cut_off));
    }
    parts.join(" · ")
}

fn label(step: &LlmStep, span_name: &str) -> SpanLabel {
    let kind = match step.role {
        LlmRole::Model => "model",
        LlmRole::Tool => "tool",
        LlmRole::Agent => "agent",
    };
    let mut parts = Vec::new();
    // A model's row needs the room for its tokens.
    if step.role != LlmRole::Model || !span_name.ends_with(&step.name) {
        parts.push(step.name.clone());
    }
    parts.extend(tokens(
        step.input_tokens,
        step.cached_tokens,
        step.output_tokens,
    ));
    parts.extend(step.finish_reason.clone());
    let warnings = [
        (step.cut_off, "cut off"),
        (step.rate_limited, "rate limited"),
    ];
    let warning = warnings.into_iter().find(|(applies, _)| *applies);
    SpanLabel {
        span_id: step.span_id,
        kind: kind.to_owned(),
        detail: parts.join(" · "),
        warning: warning.map(|(_, text)| text.to_owned()),
    }
}

pub fn of_rows(trace: &LlmTrace, rows: &[PlacedSpan]) -> Vec<SpanLabel> {
    let steps: HashMap<_, _> = trace.steps.iter().map(|it| (it.span_id, it)).collect();
    let labelled = |row: &PlacedSpan| Some(label(steps.get(&row.span.id)?, &row.span.name));
    rows.iter().filter_map(labelled).collect()
}
