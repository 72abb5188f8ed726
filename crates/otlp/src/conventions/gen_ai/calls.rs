//! What a span says of a model call, a tool call or an agent's run.

use std::sync::LazyLock;

use sitrep_model::{Attributes, HTTP_STATUS, Span, attribute, decimal};

use crate::conventions::condition::Condition;

// In each list the current name comes first. Names that start with `llm.` are OpenLLMetry's.
pub const OPERATION: &[&str] = &["gen_ai.operation.name", "llm.request.type"];
pub const PROVIDER: &[&str] = &["gen_ai.provider.name", "gen_ai.system"];
pub const REQUEST_MODEL: &str = "gen_ai.request.model";
pub const RESPONSE_MODEL: &str = "gen_ai.response.model";
pub const INPUT_TOKENS: &[&str] = &["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"];
pub const OUTPUT_TOKENS: &[&str] = &[
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
];
/// They are a part of the input tokens.
pub const CACHED_TOKENS: &[&str] = &[
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
];
pub const FINISH_REASONS: &[&str] = &[
    "gen_ai.response.finish_reasons",
    "gen_ai.completion.0.finish_reason",
];
pub const FIRST_CHUNK_SECONDS: &[&str] = &["gen_ai.response.time_to_first_chunk"];
const TOOL_NAME: &str = "gen_ai.tool.name";
const AGENT_NAMES: &[&str] = &["gen_ai.agent.name", "gen_ai.workflow.name"];

/// The operations in which a model itself works. An agent's span repeats the usage of these, and so is none of them.
const MODEL_OPERATIONS: [&str; 6] = [
    "chat",
    "generate_content",
    "text_completion",
    "embeddings",
    "completion",
    "embedding",
];
/// Each provider's word for a reply that reached its token limit.
const CUT_OFF_REASONS: [&str; 4] = ["length", "max_tokens", "max_output_tokens", "token_limit"];

/// `error.type` is a status code, a provider's code or an exception's class, sometimes with its module.
fn error_type(words: &str) -> Condition {
    Condition::matches(&["error.type"], &format!(".*({words}).*"))
}

static RATE_LIMITED: LazyLock<Condition> = LazyLock::new(|| {
    Condition::Any(vec![
        error_type(r"\b429\b|rate_?limit|throttl|resource_?exhausted|too_?many_?requests|quota"),
        Condition::matches(&HTTP_STATUS, "429"),
    ])
});
static REJECTED: LazyLock<Condition> = LazyLock::new(|| {
    Condition::Any(vec![
        error_type(
            r"\b4(0[0-4]|13|22)\b|bad_?request|invalid_?(request|argument)|validation|unprocessable|not_?found|authentication|permission|access_?denied|context_?(length|window)",
        ),
        Condition::matches(&HTTP_STATUS, "4(0[0-4]|13|22)"),
    ])
});
static UNANSWERED: LazyLock<Condition> =
    LazyLock::new(|| error_type("time_?out|timed_?out|connect|deadline"));

/// Why a model call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelFailure {
    RateLimited,
    /// The provider refused the request as it was sent, which is the caller's doing.
    Rejected,
    Unanswered,
    Other,
}

impl ModelFailure {
    pub fn of(attributes: &Attributes) -> ModelFailure {
        if RATE_LIMITED.holds(attributes) {
            ModelFailure::RateLimited
        } else if REJECTED.holds(attributes) {
            ModelFailure::Rejected
        } else if UNANSWERED.holds(attributes) {
            ModelFailure::Unanswered
        } else {
            ModelFailure::Other
        }
    }
}

/// Checks whether a record of this operation is about a model call. Early libraries state no operation.
pub fn is_model_operation(operation: &str) -> bool {
    operation.is_empty() || MODEL_OPERATIONS.contains(&operation)
}

/// Splits a list of finish reasons, which is stored as JSON, or a single one.
fn reasons(stored: &str) -> impl Iterator<Item = &str> {
    let is_separator = |letter: char| !letter.is_alphanumeric() && !"_-".contains(letter);
    stored.split(is_separator).filter(|word| !word.is_empty())
}

/// Checks whether any of these finish reasons says that a reply reached its token limit.
pub fn is_cut_off(finish_reasons: &str) -> bool {
    reasons(finish_reasons).any(|reason| {
        let mut known = CUT_OFF_REASONS.iter();
        known.any(|word| word.eq_ignore_ascii_case(reason))
    })
}

/// Returns why a reply ended. Of several choices, one that was cut off counts.
pub fn finish_reason(attributes: &Attributes) -> Option<&str> {
    let stored = attribute(attributes, FINISH_REASONS)?;
    let cut_off = reasons(stored).find(|reason| is_cut_off(reason));
    cut_off.or_else(|| reasons(stored).next())
}

fn stated<'a>(span: &'a Span, keys: &[&str]) -> Option<&'a str> {
    attribute(&span.attributes, keys).filter(|value| !value.is_empty())
}

#[derive(Clone, Copy, Debug)]
pub struct ModelCall<'a> {
    /// Empty if the span states none.
    pub operation: &'a str,
    pub provider: Option<&'a str>,
    /// The model that was asked for, or else the one that answered.
    pub model: &'a str,
    pub response_model: Option<&'a str>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub finish_reason: Option<&'a str>,
    pub failure: Option<ModelFailure>,
}

impl<'a> ModelCall<'a> {
    pub fn of(span: &'a Span) -> Option<ModelCall<'a>> {
        let response_model = stated(span, &[RESPONSE_MODEL]);
        let model = stated(span, &[REQUEST_MODEL]).or(response_model)?;
        let operation = stated(span, OPERATION).unwrap_or_default();
        let tokens = |keys| {
            let number = decimal(stated(span, keys)?)?;
            (number >= 0.0).then_some(number as u64)
        };
        is_model_operation(operation).then(|| ModelCall {
            operation,
            provider: stated(span, PROVIDER),
            model,
            response_model,
            input_tokens: tokens(INPUT_TOKENS),
            output_tokens: tokens(OUTPUT_TOKENS),
            cached_tokens: tokens(CACHED_TOKENS),
            finish_reason: finish_reason(&span.attributes),
            failure: span.failed.then(|| ModelFailure::of(&span.attributes)),
        })
    }

    /// Checks whether the call asked for this model, or was answered by it.
    pub fn is_to(&self, model: &str) -> bool {
        self.model == model || self.response_model == Some(model)
    }
}

/// Returns the tool that a span runs, if it runs one.
pub fn tool_name(span: &Span) -> Option<&str> {
    let name = stated(span, &[TOOL_NAME]);
    match stated(span, OPERATION) {
        Some("execute_tool") => name.or(Some(&span.name)),
        Some(_) => None,
        None => name,
    }
}

/// Returns the agent or the workflow that a span runs, if it runs one.
pub fn agent_name(span: &Span) -> Option<&str> {
    matches!(stated(span, OPERATION)?, "invoke_agent" | "invoke_workflow")
        .then(|| stated(span, AGENT_NAMES).unwrap_or(&span.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conventions::condition::attributes;

    #[test]
    fn a_failure_is_classified_in_each_librarys_spelling() {
        for (error_type, failure) in [
            ("RateLimitError", ModelFailure::RateLimited),
            ("<class 'openai.RateLimitError'>", ModelFailure::RateLimited),
            ("429", ModelFailure::RateLimited),
            ("ThrottlingException", ModelFailure::RateLimited),
            ("RESOURCE_EXHAUSTED", ModelFailure::RateLimited),
            ("BadRequestError", ModelFailure::Rejected),
            ("404", ModelFailure::Rejected),
            ("context_length_exceeded", ModelFailure::Rejected),
            ("APITimeoutError", ModelFailure::Unanswered),
            ("APIConnectionError", ModelFailure::Unanswered),
            ("InternalServerError", ModelFailure::Other),
            ("529", ModelFailure::Other),
        ] {
            let found = ModelFailure::of(&attributes(&[("error.type", error_type)]));
            assert_eq!(found, failure, "{error_type}");
        }
    }

    #[test]
    fn a_choice_that_was_cut_off_decides_the_finish_reason() {
        for (stored, reason, is_cut) in [
            (r#"["stop"]"#, Some("stop"), false),
            (r#"["stop","length"]"#, Some("length"), true),
            ("MAX_TOKENS", Some("MAX_TOKENS"), true),
            ("[]", None, false),
        ] {
            let pairs = attributes(&[(FINISH_REASONS[0], stored)]);
            assert_eq!(
                (finish_reason(&pairs), is_cut_off(stored)),
                (reason, is_cut)
            );
        }
    }
}
