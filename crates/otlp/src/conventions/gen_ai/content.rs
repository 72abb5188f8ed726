//! Where prompts, completions and the data of tool calls are recorded.

/// The attribute that names an event where its record has no field for that.
pub const EVENT_NAME_KEY: &str = "event.name";

/// The events, as log records or on spans, whose body and other attributes are content.
pub const CONTENT_EVENTS: [&str; 11] = [
    "gen_ai.system.message",
    "gen_ai.developer.message",
    "gen_ai.user.message",
    "gen_ai.assistant.message",
    "gen_ai.tool.message",
    "gen_ai.function.message",
    "gen_ai.choice",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
    "gen_ai.content.completion.chunk",
    "gen_ai.client.inference.operation.details",
];

/// Lists what follows a namespace in the keys of content. Each also stands for the keys below it.
fn content_keys_in(namespace: &str) -> &'static [&'static str] {
    match namespace {
        "gen_ai" => &[
            "input",
            "output.messages",
            "system_instructions",
            "prompt",
            "completion",
            "content",
            "choice",
            "event.content",
            "system.message",
            "user.message",
            "assistant.message",
            "tool.message",
            "tool.call.arguments",
            "tool.call.result",
            "tool.arguments",
            "tool.input",
            "tool.output",
            "tool.definitions",
            "task.input",
            "task.output",
            "request.messages",
            "response.text",
            "retrieval.query.text",
            "retrieval.documents",
            "memory.query.text",
            "memory.records",
            "evaluation.explanation",
        ],
        // OpenLLMetry and OpenInference.
        "llm" => &[
            "prompts",
            "completions",
            "choices",
            "input_messages",
            "output_messages",
            "prompt_template.template",
            "prompt_template.variables",
            "function_call",
            "invocation_parameters",
            "request.functions",
            "tools",
        ],
        "traceloop" => &[
            "entity.input",
            "entity.output",
            "prompt.template",
            "prompt.template_variables",
        ],
        "input" | "output" => &["value"],
        "embedding" => &["embeddings"],
        "retrieval" => &["documents"],
        "reranker" => &["query", "input_documents", "output_documents"],
        "tool" => &["parameters"],
        "tool_call" => &["function.arguments"],
        // Vercel's AI SDK.
        "ai" => &[
            "prompt",
            "response.text",
            "response.reasoning",
            "response.object",
            "response.toolCalls",
            "toolCall.args",
            "toolCall.result",
            "value",
            "values",
            "embedding",
            "embeddings",
        ],
        // Google's Agent Development Kit.
        "gcp" => &[
            "vertex.agent.llm_request",
            "vertex.agent.llm_response",
            "vertex.agent.tool_call_args",
            "vertex.agent.tool_response",
            "vertex.agent.data",
        ],
        "pydantic_ai" => &["all_messages"],
        "langfuse" => &[
            "observation.input",
            "observation.output",
            "trace.input",
            "trace.output",
        ],
        "lmnr" => &["span.input", "span.output"],
        "mlflow" => &["spanInputs", "spanOutputs"],
        _ => &[],
    }
}

/// Checks whether an attribute holds content.
pub fn is_content_key(key: &str) -> bool {
    let Some((namespace, rest)) = key.split_once('.') else {
        return false;
    };
    let covers = |known: &&str| {
        let below = rest.strip_prefix(known);
        below.is_some_and(|below| below.is_empty() || below.starts_with('.'))
    };
    content_keys_in(namespace).iter().any(covers)
        && !matches!(key, "gen_ai.prompt.name" | "gen_ai.prompt.version")
        && !key.ends_with(".finish_reason")
}

/// Checks whether an attribute holds content on a record that also has a key of the conventions. Pydantic AI and Logfire
/// use these names, which on any other record mean something else.
pub fn is_content_key_of_call(key: &str) -> bool {
    matches!(
        key,
        "all_messages_events"
            | "events"
            | "final_result"
            | "model_request_parameters"
            | "request_data"
            | "response_data"
            | "tool_arguments"
            | "tool_response"
    )
}

/// Checks whether an attribute of one of [`CONTENT_EVENTS`] only describes the call. Libraries put the message under
/// keys of their own, such as `content`, so any other is taken for content.
pub fn describes_event(key: &str) -> bool {
    let is_of_conventions = key.starts_with("gen_ai.") || key.starts_with("server.");
    let is_plain = matches!(
        key,
        EVENT_NAME_KEY | "error.type" | "finish_reason" | "index" | "role"
    );
    is_plain || is_of_conventions && !is_content_key(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_resembles_a_key_of_content_stays() {
        for key in [
            "gen_ai.usage.prompt_tokens",
            "gen_ai.prompt.name",
            "gen_ai.completion.0.finish_reason",
            "gen_ai.output.type",
            "gen_ai.tool.name",
            "gen_ai.system",
            "llm.token_count.prompt",
            "input.values_read",
            "prompt",
        ] {
            assert!(!is_content_key(key), "{key}");
        }
    }
}
