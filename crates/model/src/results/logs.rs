//! The result of `search_logs`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Exception, Group, Level, Time, TraceId, Trend, Window};

/// The result of `search_logs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogSearchResult {
    pub total: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    /// How many values of the key there are among all matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distinct_values: Option<usize>,
    /// Empty if the lines were grouped into patterns.
    pub logs: Vec<LogRow>,
    #[serde(flatten)]
    pub grouped: Option<LogPatterns>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogRow {
    pub time: Time,
    pub level: Level,
    pub service: String,
    pub message: String,
    pub trace_id: Option<TraceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<Exception>,
    /// Some of the record's own attributes.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub attributes: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogPatterns {
    pub patterns: Vec<PatternRow>,
    pub baseline: Window,
    /// The counts are scaled up from a sample.
    pub estimated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PatternRow {
    pub template: String,
    pub service: String,
    pub level: Level,
    pub count: usize,
    pub baseline_count: usize,
    pub trend: Trend,
    pub first_seen: Option<Time>,
    /// The commonest exceptions in the pattern's newest lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<Exception>,
}
