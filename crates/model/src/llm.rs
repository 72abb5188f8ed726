//! Calls to language models.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{SpanId, Window};

/// What a service's calls to models came to in a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LlmUsage {
    /// The window asked for, widened to whole minutes.
    pub window: Window,
    /// Those with the most failures first, and then the busiest.
    pub models: Vec<ModelUsage>,
    pub models_total: usize,
    /// The cost of the rows that have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Set if the settings have any prices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// What the figures are computed from.
    pub computed_from: String,
    /// Which figures are incomplete or absent, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

/// The calls of one operation to one model. A figure that the telemetry lacks is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelUsage {
    /// The model that was asked for. It is empty if the telemetry does not say.
    pub model: String,
    pub operation: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider: String,
    pub calls: Option<u64>,
    pub errors: Option<u64>,
    pub p95_ms: Option<f64>,
    pub first_chunk_p95_ms: Option<f64>,
    /// It includes the cached tokens.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    /// The share of replies that ended at their token limit, among those that say why they ended.
    pub cut_off_percent: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The address of its traces.
    pub link: String,
}

/// What a span does in the work of a model or an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LlmRole {
    Model,
    Tool,
    Agent,
}

/// A model call, a tool call or an agent's run in a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LlmStep {
    pub span_id: SpanId,
    pub role: LlmRole,
    /// The model that answered or else the one asked for, or the tool, or the agent.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    /// The reply ended at its token limit, which no status reports.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rate_limited: bool,
}

/// A trace's model calls and tool calls. A call that several spans describe counts once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LlmTrace {
    pub model_calls: usize,
    pub tool_calls: usize,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub replies_cut_off: usize,
    /// In the trace's order.
    pub steps: Vec<LlmStep>,
}

/// One model taking the place of another. It is recorded as a configuration change, with this as its `version`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ModelChange<'a> {
    pub from: &'a str,
    pub to: &'a str,
}

impl<'a> ModelChange<'a> {
    pub fn parse(version: &'a str) -> Option<ModelChange<'a>> {
        let (from, to) = version.strip_prefix("model ")?.split_once(" → ")?;
        Some(ModelChange { from, to })
    }
}

impl fmt::Display for ModelChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "model {} → {}", self.from, self.to)
    }
}
