//! The results of `search_traces` and `get_trace`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Exception, Group, LlmTrace, Share, SpanId, SpanKind, Time, TraceId, TraceStatus, Window,
};

/// The result of `search_traces`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceSearchResult {
    pub total: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    /// How many values of the key there are among all matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distinct_values: Option<usize>,
    pub traces: Vec<TraceRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outliers: Option<OutlierSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceRow {
    pub trace_id: TraceId,
    pub duration_ms: f64,
    pub status: TraceStatus,
    pub service: String,
    pub name: String,
    pub time: Time,
}

/// The attribute values that set a service's failing or slow requests apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlierSummary {
    pub requests: Share,
    pub slow_above_ms: f64,
    /// The baseline whose requests were counted too, because nothing stood out within the window.
    pub counted_with_baseline: Option<Window>,
    pub values: Vec<OutlierRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlierRow {
    pub key: String,
    pub value: String,
    pub with: Share,
    pub without: Share,
    pub only_before_and_after: bool,
    /// The worst request with this value.
    pub trace_id: TraceId,
}

/// The result of `get_trace`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceResult {
    pub trace_id: TraceId,
    pub status: TraceStatus,
    pub duration_ms: f64,
    pub span_count: usize,
    pub failed_span_count: usize,
    /// The span that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<FullSpan>,
    pub bottleneck: Option<Bottleneck>,
    pub critical_path: Vec<CriticalPathRow>,
    pub spans: Vec<SpanRow>,
    /// Present if the trace has model calls or tool calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub llm: Option<LlmTrace>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<TraceExceptionRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<ComparedTrace>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bottleneck {
    pub name: String,
    pub service: String,
    #[serde(rename = "own_ms")]
    pub self_time_ms: f64,
    pub percent_of_trace: f64,
    pub database: Option<String>,
    pub statement: Option<String>,
}

/// A span, with the part of its self time that the trace waited for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CriticalPathRow {
    pub name: String,
    pub service: String,
    pub ms: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanRow {
    pub span_id: SpanId,
    pub name: String,
    pub service: String,
    pub duration_ms: f64,
    #[serde(rename = "own_ms")]
    pub self_time_ms: f64,
    pub depth: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The span names a parent that the trace does not have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub orphan: bool,
    /// Its status code, route, instance and version, as far as it has them.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub attributes: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FullSpan {
    pub span_id: SpanId,
    pub parent_id: Option<SpanId>,
    pub name: String,
    pub service: String,
    pub kind: SpanKind,
    pub time: Time,
    pub duration_ms: f64,
    pub failed: bool,
    pub status_message: String,
    pub attributes: Map<String, Value>,
    pub resource: Map<String, Value>,
    pub events: Vec<EventRow>,
    pub links: Vec<LinkRow>,
    pub children: Vec<SpanId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventRow {
    pub time: Time,
    pub name: String,
    pub attributes: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkRow {
    pub trace_id: TraceId,
    pub span_id: SpanId,
}

/// An exception that a span of the trace recorded, or that was logged during it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceExceptionRow {
    pub service: String,
    /// The span's name. A log record need not name a span.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<String>,
    #[serde(flatten)]
    pub exception: Exception,
}

/// The trace that another was compared with, and the spans in which the two differ most.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComparedTrace {
    pub trace_id: TraceId,
    pub time: Time,
    pub status: TraceStatus,
    pub duration_ms: f64,
    pub spans: Vec<ComparedSpanRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComparedSpanRow {
    pub name: String,
    pub service: String,
    #[serde(rename = "own_ms")]
    pub self_time_ms: Option<f64>,
    #[serde(rename = "other_own_ms")]
    pub other_self_time_ms: Option<f64>,
    pub difference: Option<String>,
}
