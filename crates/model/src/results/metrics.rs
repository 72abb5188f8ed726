//! The results of `query_metrics` and `compare_periods`.

use serde::{Deserialize, Serialize};

use crate::{Metric, Stats, Time, Window};

/// The result of `query_metrics`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricResult {
    pub service: String,
    pub metric: Metric,
    pub unit: String,
    /// `None` where there is no data.
    pub stats: Option<Stats>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<MetricGroup>>,
    pub sample: Vec<SamplePoint>,
    pub step_minutes: i64,
    pub minutes_with_data: i64,
    pub computed_from: Option<String>,
    /// The points from then on can still change, as some sender has yet to report them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provisional_from: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricGroup {
    pub value: String,
    pub stats: Option<Stats>,
    /// The requests or events behind the figures. A gauge has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SamplePoint {
    pub time: Time,
    pub value: f64,
}

/// The result of `compare_periods`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeriodComparison {
    pub service: String,
    pub metric: Metric,
    pub unit: String,
    pub current: Option<f64>,
    pub baseline: Option<f64>,
    /// `None` if either period has no data, or the baseline is zero.
    pub ratio: Option<f64>,
    pub baseline_window: Window,
    pub computed_from: Option<String>,
}
