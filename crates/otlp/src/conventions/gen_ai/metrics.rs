//! The metrics that measure model calls.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallFigure {
    Duration,
    FirstChunk,
    InputTokens,
    OutputTokens,
    CachedTokens,
}

#[derive(Clone, Copy, Debug)]
pub struct CallMetric {
    pub name: &'static str,
    /// Any other is a counter.
    pub is_histogram: bool,
    /// The values of `gen_ai.token.type` that count, if the metric holds several figures.
    pub token_types: &'static [&'static str],
}

const fn histogram(name: &'static str) -> CallMetric {
    CallMetric {
        name,
        is_histogram: true,
        token_types: &[],
    }
}

const fn counter(name: &'static str) -> CallMetric {
    CallMetric {
        is_histogram: false,
        ..histogram(name)
    }
}

const fn token_usage(token_types: &'static [&'static str]) -> CallMetric {
    CallMetric {
        token_types,
        ..histogram("gen_ai.client.token.usage")
    }
}

impl CallFigure {
    /// Lists the metrics that hold the figure, the current names first. A process may send the same calls under several.
    pub fn metrics(self) -> Vec<CallMetric> {
        match self {
            CallFigure::Duration => vec![
                histogram("gen_ai.client.inference.duration"),
                histogram("gen_ai.client.embeddings.duration"),
                histogram("gen_ai.client.operation.duration"),
            ],
            CallFigure::FirstChunk => vec![
                histogram("gen_ai.client.inference.time_to_first_chunk"),
                histogram("gen_ai.client.operation.time_to_first_chunk"),
                // OpenLLMetry's clients send the server's name.
                histogram("gen_ai.server.time_to_first_token"),
            ],
            CallFigure::InputTokens => vec![
                counter("gen_ai.client.inference.usage.input_tokens"),
                histogram("gen_ai.client.inference.operation.input_tokens"),
                histogram("gen_ai.client.embeddings.operation.input_tokens"),
                token_usage(&["input", "prompt"]),
            ],
            CallFigure::OutputTokens => vec![
                counter("gen_ai.client.inference.usage.output_tokens"),
                histogram("gen_ai.client.inference.operation.output_tokens"),
                token_usage(&["output", "completion"]),
            ],
            CallFigure::CachedTokens => vec![counter(
                "gen_ai.client.inference.usage.cache_read.input_tokens",
            )],
        }
    }
}

impl CallMetric {
    /// Checks whether a stored metric is this one. Prometheus spells it with underscores, and adds its unit or its type.
    pub fn is_stored_as(&self, stored: &str) -> bool {
        let stored = stored.replace('.', "_");
        let suffix = stored.strip_prefix(&self.name.replace('.', "_"));
        matches!(
            suffix,
            Some("" | "_seconds" | "_total" | "_token" | "_tokens")
        )
    }
}
