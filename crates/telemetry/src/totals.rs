//! Counts and distributions by group, in a form that the caller can add up further.

use sitrep_model::Time;

use crate::series_builder::{Aggregate, SeriesBuilder};

#[derive(Clone, Default)]
pub struct Totals(Aggregate);

impl Totals {
    /// Returns the number of events, or the sum that the query's [`crate::Quantity`] asked for.
    pub fn count(&self) -> f64 {
        self.0.count
    }

    /// Counts the failed spans. It is zero for a metric.
    pub fn errors(&self) -> f64 {
        self.0.errors
    }

    /// Returns the p95: in milliseconds for spans, and in its own unit for a histogram.
    pub fn p95(&self) -> Option<f64> {
        self.0.quantile(0.95).filter(|value| value.is_finite())
    }

    pub fn merge(&mut self, other: &Totals) {
        self.0.merge(&other.0);
    }
}

pub struct GroupTotals {
    pub value: String,
    /// Each step that has data, with its start.
    pub steps: Vec<(Time, Totals)>,
}

impl GroupTotals {
    pub(crate) fn all_of(builder: SeriesBuilder) -> impl Iterator<Item = GroupTotals> {
        builder.into_groups().into_iter().map(|(value, steps)| {
            let steps = steps.into_iter().map(|(start, it)| (start, Totals(it)));
            GroupTotals {
                value,
                steps: steps.collect(),
            }
        })
    }
}
