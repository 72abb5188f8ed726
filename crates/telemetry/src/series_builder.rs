//! Builds a series from counts and distributions, which can be added up within each step.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::distribution::Distribution;
use crate::query::step_for;
use crate::sketch::Sketch;
use crate::total::Total;
use sitrep_model::{ErrorCode, MINUTE, Point, Problem, Result, Series, Time, TimeDelta, Window};

/// The longest time between two exports of a stream. Points further apart say nothing of the time between them.
pub const LOOKBACK: TimeDelta = TimeDelta::minutes(16);
/// A stream with a point this recent is still reporting. It is twice the SDKs' default export interval.
const REPORTING_WITHIN: TimeDelta = TimeDelta::minutes(2);

/// The most steps that all groups of a series may have together.
pub const MAX_CELLS: usize = 400_000;

/// The value that a series takes from each step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    ErrorRate,
    P50,
    P95,
    P99,
    PerMinute,
    Mean,
    Sum,
    Max,
}

impl Statistic {
    pub fn is_percentile(self) -> bool {
        matches!(self, Statistic::P50 | Statistic::P95 | Statistic::P99)
    }

    /// Checks whether it is of gauges and the like, and not of events that are counted.
    pub fn is_of_levels(self) -> bool {
        matches!(self, Statistic::Mean | Statistic::Sum | Statistic::Max)
    }
}

/// Fails if a grouping has grown to more than [`MAX_CELLS`].
pub fn ensure_few_cells(cells: usize) -> Result<()> {
    if cells <= MAX_CELLS {
        return Ok(());
    }
    Err(Problem::new(
        ErrorCode::TooLarge,
        "That key has too many values to group by over that window",
        "Add a filter, or ask for a shorter window.",
    ))
}

/// The data of one step, in a form that can be added up.
#[derive(Clone, Default)]
pub struct Aggregate {
    /// The number of events, or for a gauge the number of minutes that have a value.
    pub count: f64,
    pub errors: f64,
    /// The sum of a gauge's values, one for each minute.
    pub level: Total,
    pub highest: Option<f64>,
    /// The buckets of histograms.
    pub values: Distribution,
    /// The durations of spans.
    pub durations: Sketch,
}

impl Aggregate {
    pub fn merge(&mut self, other: &Aggregate) {
        self.count += other.count;
        self.errors += other.errors;
        self.level.merge(other.level);
        self.highest = max_of(self.highest, other.highest);
        self.values.merge(&other.values);
        self.durations.merge(&other.durations);
    }

    pub fn quantile(&self, q: f64) -> Option<f64> {
        if self.values.is_empty() {
            return self.durations.quantile(q);
        }
        let mut all = self.values.clone();
        for (millis, count) in self.durations.bins() {
            all.add_value(millis, count);
        }
        all.quantile(q)
    }

    fn slower_than(&self, bound_ms: f64) -> f64 {
        let spans = self
            .durations
            .bins()
            .filter(|(millis, _)| *millis > bound_ms);
        let slow = self.values.count_above(bound_ms) + spans.map(|(_, count)| count).sum::<f64>();
        slow.min(self.count)
    }

    fn value(&self, statistic: Statistic, length: TimeDelta) -> Option<f64> {
        match statistic {
            Statistic::ErrorRate => (self.count > 0.0).then(|| 100.0 * self.errors / self.count),
            Statistic::P50 => self.quantile(0.5),
            Statistic::P95 => self.quantile(0.95),
            Statistic::P99 => self.quantile(0.99),
            Statistic::PerMinute => Some(self.count / length.ratio(MINUTE)),
            Statistic::Mean | Statistic::Sum => Some(self.level.divided_by(self.count).value()),
            Statistic::Max => self.highest,
        }
    }
}

/// The requests of one step, and how many of them were bad.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepCounts {
    pub start: Time,
    pub total: f64,
    pub bad: f64,
}

#[derive(Clone)]
pub struct SeriesBuilder {
    pub source: &'static str,
    pub window: Window,
    pub step: TimeDelta,
    now: Time,
    /// The time up to which every stream has reported.
    pub complete_until: Time,
    /// The steps of each group, by its value. Without a grouping there is one, whose value is empty.
    groups: BTreeMap<String, BTreeMap<Time, Aggregate>>,
    /// The steps in which anything was reported. A rate is zero there for a group that has nothing.
    reported: BTreeSet<Time>,
}

impl SeriesBuilder {
    pub fn new(source: &'static str, window: Window, now: Time) -> SeriesBuilder {
        SeriesBuilder {
            source,
            window,
            step: step_for(window),
            now,
            complete_until: now,
            groups: BTreeMap::new(),
            reported: BTreeSet::new(),
        }
    }

    /// Returns the start of the step that contains `time`.
    pub fn start_of(&self, time: Time) -> Time {
        time - (time - self.window.from) % self.step
    }

    /// Returns a group's aggregate of the step that contains `time`.
    pub fn in_group(&mut self, group: &str, time: Time) -> &mut Aggregate {
        let start = self.start_of(time);
        self.reported.insert(start);
        let steps = self.groups.entry(group.to_owned()).or_default();
        steps.entry(start).or_default()
    }

    /// Notes that something was reported in the step that contains `time`, though nothing that counts.
    pub fn note_reported(&mut self, time: Time) {
        self.reported.insert(self.start_of(time));
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    pub fn into_groups(self) -> BTreeMap<String, BTreeMap<Time, Aggregate>> {
        self.groups
    }

    fn aggregates(&self) -> impl Iterator<Item = (&Time, &Aggregate)> {
        self.groups.values().flatten()
    }

    /// Returns the most steps that all groups can have together.
    pub fn cells(&self) -> usize {
        self.groups.len() * self.reported.len()
    }

    /// Checks whether no step has data. A step in which a counter stood still has data.
    pub fn is_empty(&self) -> bool {
        self.reported.is_empty()
    }

    /// Checks whether any step counts an event.
    pub fn has_events(&self) -> bool {
        self.aggregates().any(|(_, step)| step.count > 0.0)
    }

    /// Checks whether any step has buckets from which a percentile can be read.
    pub fn has_buckets(&self) -> bool {
        self.aggregates().any(|(_, step)| step.values.has_bounds())
    }

    /// Lists the start and the count of each step that has data, group after group.
    pub fn counts(&self) -> impl Iterator<Item = (Time, f64)> {
        self.aggregates().map(|(start, step)| (*start, step.count))
    }

    /// Counts a group's events in all steps.
    pub fn count_of(&self, group: &str) -> f64 {
        let steps = self.groups.get(group).into_iter().flatten();
        steps.map(|(_, step)| step.count).sum()
    }

    /// Keeps the steps whose start `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(Time) -> bool) {
        self.reported.retain(|start| keep(*start));
        self.groups.retain(|_, steps| {
            steps.retain(|start, _| keep(*start));
            !steps.is_empty()
        });
    }

    /// Adds the steps of a builder for the same window.
    pub fn merge(&mut self, other: SeriesBuilder) {
        for (group, steps) in other.groups {
            let known = self.groups.entry(group).or_default();
            if known.is_empty() {
                *known = steps;
                continue;
            }
            for (start, aggregate) in steps {
                known.entry(start).or_default().merge(&aggregate);
            }
        }
        self.reported.extend(other.reported);
        self.complete_until = self.complete_until.min(other.complete_until);
    }

    /// Takes the time of a count's last point, and the time between its exports, which is zero if unknown. If it is
    /// still reporting, later steps are incomplete.
    pub fn note_last_point(&mut self, last: Time, interval: TimeDelta) {
        if self.is_reporting(last, interval) {
            self.complete_until = self.complete_until.min(last);
        }
    }

    /// Does the same for a gauge, whose last value stands for its minute and until the next is due.
    pub fn note_last_level(&mut self, last: Time, interval: TimeDelta) {
        if self.is_reporting(last, interval) {
            let covered_until = (last + interval.max(MINUTE)).floor(MINUTE);
            self.complete_until = self.complete_until.min(covered_until);
        }
    }

    /// Checks whether a sender's next export is still to be expected.
    pub fn is_reporting(&self, last: Time, interval: TimeDelta) -> bool {
        self.now - last < REPORTING_WITHIN.max(interval + interval / 2)
    }

    /// Adds up some groups, step by step.
    fn steps_of(&self, groups: &[&str]) -> BTreeMap<Time, Cow<'_, Aggregate>> {
        let mut steps: BTreeMap<Time, Cow<Aggregate>> = BTreeMap::new();
        for (start, aggregate) in groups
            .iter()
            .filter_map(|it| self.groups.get(*it))
            .flatten()
        {
            steps
                .entry(*start)
                .and_modify(|known| known.to_mut().merge(aggregate))
                .or_insert(Cow::Borrowed(aggregate));
        }
        steps
    }

    /// Counts the requests of each step that all senders have reported. The bad ones are those that took longer than
    /// `bound_ms`, or without a bound those that failed.
    pub fn request_counts(&self, bound_ms: Option<f64>) -> Vec<StepCounts> {
        let mut counts = Vec::new();
        for (start, step) in self.steps_of(&Vec::from_iter(self.groups())) {
            if step.count > 0.0 && start + self.step <= self.complete_until {
                counts.push(StepCounts {
                    start,
                    total: step.count,
                    bad: bound_ms.map_or(step.errors, |bound| step.slower_than(bound)),
                });
            }
        }
        counts
    }

    /// Returns the series of some groups together, without its unit and its basis.
    pub fn series(&self, groups: &[&str], statistic: Statistic) -> Series {
        let SeriesBuilder { window, step, .. } = *self;
        let end_of = |start: Time| window.to.min(start + step);
        let complete_until = self.complete_until;
        let is_complete = |start: &Time| end_of(*start) <= complete_until;
        let provisional_from =
            (complete_until < window.to).then(|| self.start_of(complete_until.max(window.from)));
        let mut steps = self.steps_of(groups);
        if statistic == Statistic::PerMinute {
            for start in &self.reported {
                steps.entry(*start).or_default();
            }
        }
        let is_total = matches!(statistic, Statistic::PerMinute | Statistic::Sum);
        if is_total && steps.keys().any(is_complete) {
            // A total that lacks some of its senders would look like a fall.
            steps.retain(|start, _| is_complete(start));
        }

        let mut total = Aggregate::default();
        let mut length_with_data = TimeDelta::ZERO;
        let mut points: Vec<Point> = Vec::new();
        for (start, aggregate) in &steps {
            let length = end_of(*start) - *start;
            points.extend(
                aggregate
                    .value(statistic, length)
                    .map(|value| (*start, value)),
            );
            total.merge(aggregate);
            length_with_data += length;
        }
        let overall = if points.is_empty() {
            None
        } else if statistic == Statistic::PerMinute {
            let events = Total::of(steps.values().map(|aggregate| aggregate.count));
            Some(events.divided_by(length_with_data.ratio(MINUTE)).value())
        } else {
            total.value(statistic, length_with_data)
        };
        Series {
            source: self.source.to_owned(),
            unit: String::new(),
            basis: String::new(),
            window,
            step,
            points,
            overall,
            provisional_from,
        }
    }
}

pub fn max_of(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}
