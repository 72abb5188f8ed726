//! The results of comparing: log patterns, outliers, two traces, and the service map.

use serde::{Deserialize, Serialize};

use crate::{
    Level, MILLISECOND, SpanId, Time, TimeDelta, TraceId, TraceSummary, VARIABLE, Window, format,
};

/// How a log pattern's count compares with the baseline. The most significant sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    New,
    Surging,
    Gone,
    Steady,
    /// Nothing was logged in the baseline, so there is nothing to compare with.
    Unknown,
}

impl Trend {
    pub fn name(self) -> &'static str {
        match self {
            Trend::New => "new",
            Trend::Surging => "surging",
            Trend::Gone => "gone",
            Trend::Steady => "steady",
            Trend::Unknown => "unknown",
        }
    }
}

/// Log lines that differ only in their values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    pub service: String,
    pub level: Level,
    pub template: String,
    pub count: usize,
    pub baseline_count: usize,
    pub trend: Trend,
    /// The time of the pattern's first line in the window.
    pub first_seen: Option<Time>,
    /// How unlikely it is that the trend is chance, in powers of ten.
    pub surprise: f64,
}

impl Pattern {
    /// Returns text that finds the pattern's lines in a search: the longest fixed part of its template.
    pub fn query(&self) -> String {
        let runs = self
            .template
            .split(VARIABLE)
            .flat_map(|run| run.split('…'))
            .map(str::trim);
        runs.max_by_key(|run| run.len())
            .unwrap_or_default()
            .chars()
            .take(80)
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patterns {
    pub baseline: Window,
    /// The number of lines in the window.
    pub total: usize,
    /// Whether the counts are scaled up from a sample.
    pub estimated: bool,
    pub items: Vec<Pattern>,
}

/// A number of bad items out of a total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub bad: usize,
    pub of: usize,
}

impl Share {
    pub fn count(&mut self, is_bad: bool) {
        self.bad += usize::from(is_bad);
        self.of += 1;
    }

    pub fn rate(self) -> f64 {
        self.bad as f64 / self.of.max(1) as f64
    }

    /// Formats the rate, such as `15.1%`.
    pub fn percent(self) -> String {
        format::value(100.0 * self.rate(), "%")
    }
}

impl std::ops::Add for Share {
    type Output = Share;
    fn add(self, other: Share) -> Share {
        Share {
            bad: self.bad + other.bad,
            of: self.of + other.of,
        }
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} of {}", self.bad, self.of)
    }
}

/// An attribute value whose requests fail or are slow more often than the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlier {
    pub key: String,
    pub value: String,
    pub with: Share,
    pub without: Share,
    /// Whether the requests without this value were served at a different time. Anything else that changed at that time
    /// would then look the same.
    pub only_before_and_after: bool,
    /// The worst request that has this value.
    pub example: TraceId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outliers {
    pub service: String,
    /// The sampled requests in the window. A request is bad if it failed or took longer than `slow_above`.
    pub requests: Share,
    pub slow_above: TimeDelta,
    /// The baseline whose requests were counted as well, because nothing stood out within the window alone.
    pub with_baseline: Option<Window>,
    pub items: Vec<Outlier>,
}

/// One trace beside another, with spans matched by their place in the tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceComparison {
    pub other: TraceSummary,
    pub rows: Vec<ComparedSpans>,
}

/// The spans in each trace that share a service, a name and a place in the tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComparedSpans {
    pub depth: usize,
    pub service: String,
    pub name: String,
    pub here: Option<SpanTotals>,
    pub other: Option<SpanTotals>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanTotals {
    pub first: SpanId,
    pub count: usize,
    pub self_time: TimeDelta,
    pub failed: bool,
}

impl ComparedSpans {
    /// Returns how much more self time the spans took in this trace than in the other.
    pub fn added(&self) -> TimeDelta {
        let self_time =
            |totals: Option<SpanTotals>| totals.map_or(TimeDelta::ZERO, |totals| totals.self_time);
        self_time(self.here) - self_time(self.other)
    }

    /// Describes how the spans differ between the traces, if they clearly do.
    pub fn difference(&self) -> Option<String> {
        match (self.here, self.other) {
            (None, _) => Some("missing".to_owned()),
            (Some(here), None) => Some(
                if here.failed {
                    "extra, failed"
                } else {
                    "extra"
                }
                .to_owned(),
            ),
            (Some(here), Some(other)) if here.failed && !other.failed => Some("failed".to_owned()),
            (Some(here), Some(other)) if here.count != other.count => {
                Some(format!("{} calls, was {}", here.count, other.count))
            }
            (Some(_), Some(other)) => (self.added() > (other.self_time * 2).max(50 * MILLISECOND))
                .then(|| "slower".to_owned()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceMap {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub traces_sampled: usize,
}

/// A node's part in an incident. The most significant sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MapRole {
    Causes,
    /// The node is unhealthy, and so is something that it calls.
    Inherits,
    /// The node is unhealthy, for no known reason.
    Troubled,
    /// The node has stopped sending telemetry.
    Silent,
    Fine,
    /// The node has no baseline to be compared with.
    Unjudged,
}

impl MapRole {
    pub fn label(self) -> &'static str {
        match self {
            MapRole::Causes => "Source",
            MapRole::Inherits => "Affected",
            MapRole::Troubled => "Degraded",
            MapRole::Silent => "Not reporting",
            MapRole::Fine => "No change",
            MapRole::Unjudged => "No baseline",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub is_database: bool,
    pub role: MapRole,
}

/// The sampled calls from one node to another in the window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub calls: usize,
    pub failed: usize,
    pub p95_ms: Option<f64>,
    /// Whether the calls fail more often or take longer than in the baseline.
    pub troubled: bool,
}
