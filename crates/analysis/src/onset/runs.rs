//! Cuts a series into the runs in which it is above its normal level.

use std::ops::Range;

use sitrep_model::{Point, Series, TimeDelta, Window};

use super::{MIN_RAISED_POINTS, Shift, Threshold, values};
use crate::stats::median;

/// Recovery takes this many normal steps, as one may be a lull.
const RECOVERY_POINTS: usize = 2;
/// After a long outage it takes up to this many to tell a new outage from the old one going on.
const MAX_LULL_POINTS: usize = 5;
const STOPPED_AFTER: TimeDelta = TimeDelta::minutes(5);

/// A metric's normal level, and the two bars above it.
#[derive(Clone, Copy)]
pub(super) struct Normal {
    pub level: f64,
    /// A value above this is more than noise, and can date a rise.
    raised: f64,
    /// A value from this on makes a rise count.
    pub high: f64,
}

impl Normal {
    pub fn of(points: &[Point], threshold: Threshold) -> Option<Normal> {
        let level = median(values(points))?;
        let deviation = median(values(points).map(|value| (value - level).abs()))?;
        Some(Normal::new(level, deviation, threshold))
    }

    /// `deviation` is the median absolute deviation from `level`.
    pub fn new(level: f64, deviation: f64, threshold: Threshold) -> Normal {
        let noise = (5.0 * deviation)
            .max(0.15 * level)
            .max(0.1 * threshold.min_increase);
        Normal {
            level,
            raised: level + noise,
            high: threshold.above(level),
        }
    }

    fn is_high(self, value: f64) -> bool {
        value >= self.high && value > self.raised
    }
}

pub(super) struct Run {
    /// Its indexes among the series' points.
    pub range: Range<usize>,
    /// How many of its points are high.
    pub high: usize,
    /// The sum of what those are above the normal level.
    pub excess: f64,
}

impl Run {
    fn new(points: &[Point], mut range: Range<usize>, normal: Normal) -> Run {
        range.end -= settled_tail(&points[range.clone()], normal);
        let high = || values(&points[range.clone()]).filter(|value| normal.is_high(*value));
        Run {
            high: high().count(),
            excess: high().map(|value| value - normal.level).sum(),
            range,
        }
    }

    /// Returns the run as a shift, if it is mostly high. Of a run that reaches into the window, that part counts.
    pub fn shift(&self, series: &Series, normal: Normal, window: Window) -> Option<Shift> {
        let Series { points, step, .. } = series;
        let Range { start, end } = self.range;
        let own = &points[start..end];
        let in_window = &own[own.partition_point(|(time, _)| *time + *step <= window.from)..];
        let value = median(values(if in_window.len() < MIN_RAISED_POINTS {
            own
        } else {
            in_window
        }))?;
        // No second normal point will follow the last of a series that has long stopped.
        let has_stopped = points
            .last()
            .is_some_and(|(last, _)| window.to - *last > STOPPED_AFTER + *step);
        let needed = if has_stopped { 1 } else { RECOVERY_POINTS };
        (value >= normal.high).then(|| Shift {
            since: points[start].0,
            end: points[end - 1].0 + *step,
            until: points.get(end + needed - 1).map(|_| points[end].0),
            normal_until: start.checked_sub(1).map(|last| points[last].0 + *step),
            normal: normal.level,
            value,
        })
    }
}

pub(super) fn raised_points<'a>(points: &'a [Point], shift: &Shift) -> &'a [Point] {
    let from_onset = &points[points.partition_point(|(time, _)| *time < shift.since)..];
    &from_onset[..from_onset.partition_point(|(time, _)| *time < shift.end)]
}

/// Finds the runs that have a high point, the earliest first. `is_recovery` gets a run's level and a lull after it, and
/// says whether the lull is more than chance.
pub(super) fn find(
    points: &[Point],
    normal: Normal,
    is_recovery: impl Fn(f64, &[Point]) -> bool,
) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut next = 0;
    while let Some(stretch) = next_stretch(points, next, normal) {
        next = stretch.end;
        let mut start = stretch.start;
        let mut high: Vec<usize> = Vec::new();
        for index in stretch
            .clone()
            .filter(|index| normal.is_high(points[*index].1))
        {
            if let Some(last) = high.last() {
                let lull = &points[last + 1..index];
                let is_long =
                    lull.len() >= (high.len() / 4).clamp(RECOVERY_POINTS, MAX_LULL_POINTS);
                let has_recovered = |level: f64| {
                    median(values(lull)) < Some(normal.level + (level - normal.level) / 4.0)
                        && is_recovery(level, lull)
                };
                if is_long && median(high.iter().map(|it| points[*it].1)).is_some_and(has_recovered)
                {
                    runs.push(Run::new(points, start..last + 1, normal));
                    high.clear();
                    start = index;
                }
            }
            high.push(index);
        }
        if !high.is_empty() {
            runs.push(Run::new(points, start..stretch.end, normal));
        }
    }
    runs
}

/// Finds the next stretch in which raised points most outnumber the others. So one normal minute does not end an
/// outage, one bad minute an hour earlier does not date it, and missing minutes count for neither side.
fn next_stretch(points: &[Point], from: usize, normal: Normal) -> Option<Range<usize>> {
    let is_raised = |index: &usize| points[*index].1 > normal.raised;
    let start = (from..points.len()).find(is_raised)?;
    let mut score = 0;
    let mut best_score = 0;
    let mut end = start;
    for index in start..points.len() {
        score += if is_raised(&index) { 1 } else { -1 };
        if score <= 0 {
            break;
        }
        if score >= best_score {
            best_score = score;
            end = index + 1;
        }
    }
    Some(start..end)
}

/// Counts the points at the end of a run at which the metric has recovered, though to a little above its old level.
fn settled_tail(run: &[Point], normal: Normal) -> usize {
    let is_high = |points: &[Point]| values(points).all(|value| value >= normal.high);
    let Some(last_high) = run.windows(MIN_RAISED_POINTS).rposition(is_high) else {
        return 0;
    };
    let tail = &run[last_high + MIN_RAISED_POINTS..];
    if tail.len() >= RECOVERY_POINTS && median(values(tail)) < Some(normal.high) {
        tail.len()
    } else {
        0
    }
}
