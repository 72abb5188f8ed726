//! Detects when a metric left its normal level.

mod errors;
mod runs;
#[cfg(test)]
mod tests;

use sitrep_model::{MINUTE, Metric, Point, Series, Time, TimeDelta, Window};

use crate::stats::median;
use runs::{Normal, Run};

/// The points that establish a normal level. A service with fewer before the window lends it the first of the window's.
const BASELINE_POINTS: usize = 5;
/// The fewest that will do. Five minutes of history give no more, as the first export comes after a minute.
const MIN_BASELINE_POINTS: usize = 3;
/// A shorter history than this can consist mostly of the outage.
const SHORT_HISTORY_POINTS: usize = 30;
/// The raised points needed for a shift, as a single one can be one slow request.
const MIN_RAISED_POINTS: usize = 2;
/// A rise that has lasted more points than this is no spike, whatever came before it.
const MAX_SPIKE_POINTS: usize = 5;
/// How far back a metric's own spikes are looked for.
const SPIKE_MEMORY: TimeDelta = TimeDelta::minutes(30);
/// The requests needed for a p95 to be more than the slowest of them.
const MIN_REQUESTS: f64 = 20.0;
/// A rise in traffic that takes more steps than this to get halfway is the daily cycle, not a surge.
const MAX_SURGE_STEPS: usize = 5;

/// How far a metric must rise to count: to `factor` times its normal level, and by at least `min_increase`.
#[derive(Clone, Copy)]
pub(crate) struct Threshold {
    pub factor: f64,
    pub min_increase: f64,
}

impl Threshold {
    fn of(metric: &Metric) -> Threshold {
        let min_increase = match metric {
            Metric::ErrorRate => 1.0,
            Metric::P50Latency | Metric::P95Latency | Metric::P99Latency | Metric::DbLatency => {
                25.0
            }
            Metric::RequestRate => 10.0,
            Metric::Ingested(_) => 0.0,
        };
        Threshold {
            factor: 2.0,
            min_increase,
        }
    }

    /// Returns the lowest value that counts as a rise from `normal`.
    pub fn above(self, normal: f64) -> f64 {
        (normal * self.factor).max(normal + self.min_increase)
    }
}

/// A period in which a metric was above its normal level.
#[derive(Clone, Debug, PartialEq)]
pub struct Shift {
    /// The first abnormal step. On a slope this is well before the metric reaches its threshold.
    pub since: Time,
    /// The end of the last abnormal step.
    pub end: Time,
    /// When the metric returned to normal, if it has.
    pub until: Option<Time>,
    /// The end of the last normal step. It is before `since` if there is a gap between the two, and absent if the
    /// metric was raised from its first point on.
    pub normal_until: Option<Time>,
    pub normal: f64,
    pub value: f64,
}

impl Shift {
    /// Checks whether the shift is the window's: it lasts into it by more than the minute that they may share.
    pub fn reaches(&self, window: Window) -> bool {
        let margin = if self.until.is_some() {
            MINUTE
        } else {
            TimeDelta::ZERO
        };
        self.end > window.from + margin
    }
}

/// A metric from some hours before a window to its end, and over the same window a day earlier.
pub struct History {
    pub series: Series,
    pub day_earlier: Option<f64>,
}

impl History {
    /// Returns the points whose step has ended by `time`.
    pub fn before(&self, time: Time) -> &[Point] {
        let Series { points, step, .. } = &self.series;
        &points[..points.partition_point(|(start, _)| *start + *step <= time)]
    }

    /// Returns the points whose step overlaps the window.
    pub fn within(&self, window: Window) -> &[Point] {
        let rest = &self.series.points[self.before(window.from).len()..];
        &rest[..rest.partition_point(|(start, _)| *start < window.to)]
    }

    /// Returns whether there is a baseline to compare the window with.
    pub fn can_be_judged(&self, window: Window) -> bool {
        self.before(window.from).len() >= MIN_BASELINE_POINTS || self.day_earlier.is_some()
    }

    /// Returns the points that give the normal level.
    fn reference(&self, window: Window) -> Option<&[Point]> {
        let points = &self.series.points;
        let before = self.before(window.from).len();
        let lent = BASELINE_POINTS.min(points.len().saturating_sub(MIN_RAISED_POINTS));
        let count = before.max(lent);
        let is_enough = before >= MIN_BASELINE_POINTS || count > MIN_BASELINE_POINTS;
        is_enough.then(|| &points[..count])
    }

    fn normal(&self, window: Window, threshold: Threshold) -> Option<Normal> {
        let reference = self.reference(window)?;
        let whole = Normal::of(reference, threshold)?;
        let first = Normal::of(
            &reference[..BASELINE_POINTS.min(reference.len())],
            threshold,
        )?;
        // One clean step up is an outage. A metric that goes up and down has no better level than its median.
        let mut since_first_high =
            values(&self.series.points).skip_while(|value| *value < first.high);
        let is_mostly_bad = reference.len() < SHORT_HISTORY_POINTS
            && whole.level >= first.high
            && since_first_high.all(|value| value >= first.level.midpoint(whole.level));
        Some(if is_mostly_bad { first } else { whole })
    }

    /// Returns the normal level of a standard metric.
    pub(crate) fn normal_level(&self, metric: &Metric, window: Window) -> Option<f64> {
        let normal = self.normal(window, Threshold::of(metric));
        normal.map(|it| it.level).or(self.day_earlier)
    }
}

/// Finds the rises in one of the standard metrics, the earliest first, also those that ended before the window.
/// `traffic` is the request rate, which gives each point its weight.
pub fn shifts(metric: &Metric, history: &History, traffic: &Series, window: Window) -> Vec<Shift> {
    if *metric == Metric::RequestRate {
        return Vec::from_iter(surge(history, window));
    }
    let threshold = Threshold::of(metric);
    let series = &history.series;
    let find = |normal: Normal| {
        if *metric == Metric::ErrorRate {
            return errors::outages(series, traffic, normal, window);
        }
        let mut found = beyond_spikes(series, normal, window);
        // A worker can use a database without serving requests.
        found.retain(|shift| {
            let raised = runs::raised_points(&series.points, shift);
            errors::share(raised, traffic).of as f64 >= MIN_REQUESTS || traffic.points.is_empty()
        });
        found
    };
    let mut found = history.normal(window, threshold).map_or(Vec::new(), find);
    found.retain(|shift| is_news(history, shift, threshold));
    if found.iter().all(|shift| !shift.reaches(window))
        && let Some(normal) = day_earlier_normal(history, window, threshold)
    {
        return find(normal);
    }
    found
}

/// Finds the latest rise that reaches into the window.
pub(crate) fn rise(history: &History, window: Window, threshold: Threshold) -> Option<Shift> {
    let normal = history.normal(window, threshold)?;
    let mut found = beyond_spikes(&history.series, normal, window);
    found.retain(|shift| shift.reaches(window) && is_news(history, shift, threshold));
    found.pop()
}

/// A rise is no news if the metric was about as high a day earlier, or if it is a new process warming up.
fn is_news(history: &History, shift: &Shift, threshold: Threshold) -> bool {
    let is_daily = |usual: f64| shift.value < usual * threshold.factor.sqrt();
    shift.normal_until.is_some() && !history.day_earlier.is_some_and(is_daily)
}

/// Returns the previous day's level where the recent hours are no baseline: the service was idle, or the trouble began
/// so long ago that it looks normal.
fn day_earlier_normal(history: &History, window: Window, threshold: Threshold) -> Option<Normal> {
    let normal = Normal::new(history.day_earlier?, 0.0, threshold);
    let recent = history.before(window.from);
    let lacks_baseline =
        recent.len() < BASELINE_POINTS || median(values(recent)) >= Some(normal.high);
    lacks_baseline.then_some(normal)
}

fn values(points: &[Point]) -> impl Iterator<Item = f64> {
    points.iter().map(|(_, value)| *value)
}

/// Finds the rises that are more than the spikes which the metric has anyway.
fn beyond_spikes(series: &Series, normal: Normal, window: Window) -> Vec<Shift> {
    let runs = runs::find(&series.points, normal, |_, _| true);
    let mut found = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let is_as_large = |earlier: &Run| {
            earlier.high <= MIN_RAISED_POINTS
                && series.points[run.range.start].0 - series.points[earlier.range.start].0
                    < SPIKE_MEMORY
                && 1.5 * earlier.excess >= run.excess
        };
        let is_spike = run.high <= MAX_SPIKE_POINTS && runs[..index].iter().any(is_as_large);
        if run.high >= MIN_RAISED_POINTS && !is_spike {
            found.extend(run.shift(series, normal, window));
        }
    }
    found
}

/// Finds a sudden rise in the request rate.
fn surge(history: &History, window: Window) -> Option<Shift> {
    let shift = rise(history, window, Threshold::of(&Metric::RequestRate))?;
    let points = &history.series.points;
    let first = points.partition_point(|(time, _)| *time < shift.since);
    let is_sudden = values(&points[first..])
        .take(MAX_SURGE_STEPS)
        .any(|value| value >= shift.normal.midpoint(shift.value));
    // Traffic that comes back after a gap, or whose first minutes were only partly recorded, is no surge.
    (is_sudden && first >= BASELINE_POINTS && shift.normal_until == Some(shift.since))
        .then_some(shift)
}

/// Returns when a service stopped reporting requests, if its traffic was too steady and too high for that to be a lull.
pub fn silent_since(traffic: &History, window: Window, now: Time) -> Option<Time> {
    let Series { points, step, .. } = &traffic.series;
    let served: Vec<&Point> = points.iter().filter(|(_, rate)| *rate > 0.0).collect();
    let first = served.first()?.0;
    let end = served.last()?.0 + *step;
    // The newest step may not have arrived yet.
    let quiet_steps = (window.to.min(now - *step) - end) / *step;
    let is_steady =
        served.len() >= BASELINE_POINTS && 10 * served.len() as i64 >= 9 * ((end - first) / *step);
    let expected = median(served.iter().map(|(_, rate)| *rate))? * quiet_steps as f64;
    (is_steady && quiet_steps >= 2 && expected >= MIN_REQUESTS).then_some(end)
}
