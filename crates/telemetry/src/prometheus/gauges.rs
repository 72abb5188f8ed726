//! Adds gauges, up-down counters and the quantiles of summaries to a series.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use sitrep_model::{MINUTE, Result, Time, TimeDelta};
use sitrep_otlp::conventions::split_metric;

use super::client::{LabelledSeries, Prometheus};
use super::discovery::Catalogue;
use super::exports::{Exports, Sender};
use super::identity::Labels;
use super::promql::{SeriesSet, duration, translated};
use super::selection::labels_of;
use crate::query::SeriesQuery;
use crate::series_builder::{LOOKBACK, SeriesBuilder, Statistic};
use crate::total::Total;

pub struct Gauge<'a> {
    pub name: &'a str,
    /// The series that count.
    pub kept: SeriesSet,
    pub statistic: Statistic,
}

/// One sender's value in one step.
struct Level {
    value: f64,
    /// The number of series that it is the mean of.
    series: f64,
    /// Equal for the senders that are parts of the same wholes, such as two states of the same cores.
    wholes: usize,
}

impl Gauge<'_> {
    /// Returns the aggregation that combines the metric's series.
    fn aggregation(&self) -> &'static str {
        match self.statistic {
            Statistic::Max => "max",
            Statistic::Sum => "sum",
            _ => "avg",
        }
    }

    /// Lists the labels in which the parts of a whole differ.
    fn part_labels(&self) -> BTreeSet<String> {
        let keys = split_metric(self.name).map_or(&[][..], |split| split.part_keys);
        keys.iter().map(|key| translated(key)).collect()
    }

    /// Returns PromQL for each series' value in the step before the evaluation. The parts of a whole are added up, but
    /// for those that the `selected` labels tell apart.
    fn values(&self, exports: &Exports, selected: &BTreeSet<String>) -> String {
        let function = match self.statistic {
            Statistic::Max => "max",
            _ => "avg",
        };
        let step = duration(exports.range.step);
        let series = SeriesSet::named(self.name).and(&exports.selector);
        // A sample at the very end of a step belongs to the next.
        let values = series
            .and(&self.kept)
            .each(|selector| format!("{function}_over_time({selector}[{step}] offset 1ms)"));
        // The comparison drops NaN, which a summary reports while it has no observations.
        let values = format!("({values} > -Inf)");
        let parts = Vec::from_iter(self.part_labels().difference(selected).cloned());
        if parts.is_empty() {
            return values;
        }
        format!("(sum without ({}) {values})", parts.join(", "))
    }
}

/// Returns the time up to which a sender's value of the step before `at` holds: its next export, or when that was due.
fn held_until(sender: &Sender, at: Time, next: Option<Time>, step: TimeDelta) -> Time {
    let Some((last, interval)) = sender.export_before(at) else {
        return at;
    };
    let next_export = next.and_then(|next| sender.export_before(next));
    let gap = next_export
        .map(|(time, _)| time - last)
        .filter(|gap| *gap <= LOOKBACK);
    let interval = interval.or(gap).unwrap_or_default();
    match next.zip(gap) {
        // An export that is a little late leaves no hole.
        Some((next, gap)) if gap <= interval + interval / 2 => next - step,
        _ => at + ((last + interval).max(at) - at) / step * step,
    }
}

pub async fn add(
    source: &Prometheus,
    query: SeriesQuery<'_>,
    catalogue: &Catalogue,
    gauge: &Gauge<'_>,
    builder: &mut SeriesBuilder,
) -> Result<()> {
    let step = builder.step;
    let selected = labels_of(query.selection);
    let parts = gauge.part_labels();
    let mut all_wholes: IndexSet<Labels> = IndexSet::new();
    let aggregation = gauge.aggregation();
    let mut steps: BTreeMap<(String, Time), Vec<Level>> = BTreeMap::new();
    for selector in catalogue.names.get(gauge.name).into_iter().flatten() {
        let exports = Exports::read(source, query, catalogue, (gauge.name, selector), step).await?;
        let values = gauge.values(&exports, &selected);
        let by = &exports.by;
        let [levels, counts] = [aggregation, "count"].map(|it| format!("{it} by ({by}) {values}"));
        let (levels, counts) = tokio::try_join!(
            source.query_range(&levels, exports.range),
            source.query_range(&counts, exports.range)
        )?;
        let counts: BTreeMap<_, BTreeMap<Time, f64>> = counts
            .into_iter()
            .map(|it| (it.labels, it.points.into_iter().collect()))
            .collect();
        for LabelledSeries { labels, points } in levels {
            let Some(sender) = exports.senders.get(&labels) else {
                continue;
            };
            let mut shared = labels.clone();
            shared.retain(|name, _| !parts.contains(name));
            let (wholes, _) = all_wholes.insert_full(shared);
            let last = sender.last_export(step);
            let is_reporting = last.is_some_and(|(last, gap)| builder.is_reporting(last, gap));
            for (index, (at, value)) in points.iter().copied().enumerate() {
                let next = points.get(index + 1).map(|(next, _)| *next);
                // In a long step, a replica and the one that replaced it would both be added.
                let was_replaced = next.is_none() && !is_reporting && step > MINUTE;
                let Some(wanted) = sender.wanted_at(at) else {
                    continue;
                };
                if was_replaced && aggregation == "sum" {
                    continue;
                }
                let series = counts.get(&labels).and_then(|counts| counts.get(&at));
                let series = series.copied().unwrap_or(1.0);
                let until = held_until(sender, at, next, step).min(query.now.ceil(MINUTE));
                let mut start = at - step;
                while start < until {
                    if query.window.contains(start) {
                        let levels = steps
                            .entry((wanted.group.clone(), builder.start_of(start)))
                            .or_default();
                        levels.push(Level {
                            value,
                            series,
                            wholes,
                        });
                    }
                    start = start + step;
                }
            }
            if let Some((last, interval)) =
                last.filter(|(last, _)| sender.wanted_at(*last).is_some())
            {
                builder.note_last_level(last, interval);
            }
        }
    }
    for ((group, start), levels) in steps {
        let values = levels.iter().map(|level| level.value);
        let highest = values.clone().reduce(f64::max);
        let mut by_wholes: BTreeMap<usize, f64> = BTreeMap::new();
        for level in &levels {
            let series = by_wholes.entry(level.wholes).or_default();
            *series = series.max(level.series);
        }
        let all_series: f64 = by_wholes.values().sum();
        let aggregate = builder.in_group(&group, start);
        aggregate.count = 1.0;
        aggregate.highest = highest;
        aggregate.level = match aggregation {
            "max" => Total::of(highest),
            "sum" => Total::of(values),
            _ => Total::of(levels.iter().map(|it| it.value * (it.series / all_series))),
        };
    }
    Ok(())
}
