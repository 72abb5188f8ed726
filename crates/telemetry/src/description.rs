//! Says in words how the series of an ingested metric was computed.

use sitrep_otlp::conventions::{SplitMetric, split_metric, unit_from_name};

use crate::grouped::Computed;
use crate::selection::Selection;
use crate::series_builder::{SeriesBuilder, Statistic};

/// Returns how a metric's states or pools add up, unless the selection itself tells them apart.
pub fn split_by_default(name: &str, selection: &Selection) -> Option<&'static SplitMetric> {
    split_metric(name).filter(|split| !selection.mentions(split.part_keys))
}

/// A metric as a source has read it.
pub struct Ingested<'a> {
    pub name: &'a str,
    /// The unit in which it was sent.
    pub unit: &'a str,
    pub statistic: Statistic,
    /// What it was computed from.
    pub subject: &'a str,
    pub selection: &'a Selection,
}

impl Ingested<'_> {
    pub fn described(self, steps: SeriesBuilder) -> Computed {
        let wording = match self.statistic {
            Statistic::PerMinute => "the increase a minute of",
            Statistic::Mean => "the mean of",
            Statistic::Sum => "the total of",
            Statistic::Max => "the highest value reported by",
            _ => "the p95 of",
        };
        let mut basis = format!("{wording} {}", self.subject);
        if split_by_default(self.name, self.selection).is_some() {
            basis += ", adding up the states or pools that are in use";
        }
        let mut unit = match self.unit {
            "" => unit_from_name(self.name).to_owned(),
            sent => sent.to_owned(),
        };
        if self.statistic == Statistic::PerMinute {
            unit += "/min";
        }
        Computed::new(steps, self.statistic, &unit, basis)
    }
}
