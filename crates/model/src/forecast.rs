//! What the telemetry says of a rollback before it is made: whether it will help, and what it may break.

use serde::{Deserialize, Serialize};

use crate::{Metric, Time};

/// In the order of how much hope each gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ForecastVerdict {
    LikelyToHelp,
    Unknown,
    UnlikelyToHelp,
}

impl ForecastVerdict {
    pub fn label(self) -> &'static str {
        match self {
            ForecastVerdict::LikelyToHelp => "Likely to help",
            ForecastVerdict::UnlikelyToHelp => "Unlikely to help",
            ForecastVerdict::Unknown => "Unknown",
        }
    }
}

/// The figure that a metric is expected to have after the rollback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    pub service: String,
    pub metric: Metric,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RiskKind {
    SchemaChanged,
    EndpointMissing,
    TopicMissing,
    DependencyGone,
    TargetWasFailing,
    TargetWasSlow,
    /// The stored telemetry cannot show what the rollback would break.
    Unknown,
}

/// Something that a rollback may break. It warns, and never blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Risk {
    pub kind: RiskKind,
    pub text: String,
    /// The address of the view that shows the evidence.
    pub link: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    pub made_at: Time,
    pub verdict: ForecastVerdict,
    pub text: String,
    /// The address of the view that shows the evidence.
    pub link: String,
    pub expected: Vec<Expectation>,
    pub risks: Vec<Risk>,
}
