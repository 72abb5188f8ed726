//! The input of a brief.

use sitrep_model::{Claim, Deployment, Metric, Patterns, Sample, Time, Window};

use super::episode::Episode;
use super::gauge::Gauge;
use super::links::Links;
use crate::cluster::Cluster;
use crate::onset::{History, Shift};

/// Everything that a brief is computed from.
pub struct Observed {
    /// The window that was asked about.
    pub window: Window,
    pub episode: Episode,
    /// The service that the incident is on.
    pub focus: Option<String>,
    pub links: Links,
    /// The names of all services that reported lately.
    pub services: Vec<String>,
    pub vitals: Vec<Vitals>,
    /// The rises in the services' metrics, also those of earlier episodes.
    pub shifts: Vec<Shifted>,
    /// The services that stopped reporting requests, each with the time at which it stopped.
    pub silent: Vec<(String, Time)>,
    pub gauges: Vec<Gauge>,
    /// The callers and callees that metrics name.
    pub edges: Vec<(String, String)>,
    /// Traces sampled from the episode.
    pub during: Sample,
    /// Traces sampled from the baseline.
    pub before: Sample,
    pub patterns: Patterns,
    /// The services that stopped logging, each with the time of its last line.
    pub stopped_logging: Vec<(String, Time)>,
    pub cluster: Option<Cluster>,
    /// Recent changes, the newest first.
    pub changes: Vec<Deployment>,
    /// What had to be left out while the telemetry was gathered.
    pub skipped: Vec<Claim>,
    /// Why a whole kind of telemetry could not be read. If there is any such reason, missing data proves nothing.
    pub unanswered: Vec<Claim>,
}

/// A service's standard metrics.
pub struct Vitals {
    pub service: String,
    pub traffic: History,
    /// The error rate and the percentiles, each if it could be read.
    pub others: Vec<(Metric, History)>,
}

impl Vitals {
    pub(super) fn history(&self, metric: &Metric) -> Option<&History> {
        let found = self.others.iter().find(|(name, _)| name == metric);
        found.map(|(_, history)| history)
    }
}

/// A rise in one of a service's standard metrics.
pub struct Shifted {
    pub service: String,
    pub metric: Metric,
    pub shift: Shift,
}

impl Shifted {
    /// Returns whether this is a rise in traffic, which by itself is no degradation.
    pub(super) fn is_surge(&self) -> bool {
        self.metric == Metric::RequestRate
    }

    /// Returns whether this is a degradation that began within the history that was read.
    pub(super) fn is_dated_degradation(&self) -> bool {
        !self.is_surge() && self.shift.normal_until.is_some()
    }
}

impl Observed {
    /// Leaves the episode's shifts in `shifts`, the latest of each metric. Returns the window's others.
    pub(super) fn take_earlier_shifts(&mut self) -> Vec<Shifted> {
        let mut earlier = Vec::new();
        let mut current: Vec<Shifted> = Vec::new();
        self.shifts
            .sort_by_key(|it| std::cmp::Reverse(it.shift.since));
        for shifted in self.shifts.drain(..) {
            let is_same =
                |it: &Shifted| it.service == shifted.service && it.metric == shifted.metric;
            if shifted.shift.reaches(self.episode.window) && !current.iter().any(is_same) {
                current.push(shifted);
            } else if shifted.shift.reaches(self.window) && !shifted.is_surge() {
                earlier.push(shifted);
            }
        }
        let order = [
            Metric::DbLatency,
            Metric::P95Latency,
            Metric::P50Latency,
            Metric::ErrorRate,
        ];
        current.sort_by_key(|it| {
            (
                it.service.clone(),
                order.iter().position(|metric| *metric == it.metric),
            )
        });
        self.shifts = current;
        earlier
    }
}
