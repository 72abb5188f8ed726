//! Detects when a metric left its normal level.

use std::ops::Range;

use sitrep_model::{MINUTE, Metric, Point, Series, Share, Time, TimeDelta, Window};

use crate::stats::{SIGNIFICANT, median, surprise};

/// The points needed to establish a normal level.
const MIN_BASELINE_POINTS: usize = 5;
/// The raised points needed for a shift, as a single one can be one slow request.
const MIN_RAISED_POINTS: usize = 2;
/// The requests needed for a p95 to be more than the slowest of them.
const MIN_REQUESTS: f64 = 20.0;
/// A rise in traffic that takes more steps than this to get halfway is the daily cycle, not a surge.
const MAX_SURGE_STEPS: usize = 5;
/// A larger count of requests is scaled down to this, so that sums of counts cannot overflow.
const MAX_REQUESTS: f64 = 1e12;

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
    fn above(self, normal: f64) -> f64 {
        (normal * self.factor).max(normal + self.min_increase)
    }
}

/// A period in which a metric was above its normal level.
#[derive(Clone, Debug, PartialEq)]
pub struct Shift {
    /// The first abnormal step. On a slope this is well before the metric reaches its threshold.
    pub since: Time,
    /// When the metric returned to normal, if it has.
    pub until: Option<Time>,
    /// The end of the last normal step. It is before `since` if there is a gap between the two, and absent if the
    /// metric was raised from its first point on.
    pub normal_until: Option<Time>,
    pub normal: f64,
    pub value: f64,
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

    /// Returns whether there is a baseline to compare the window with.
    pub fn can_be_judged(&self, window: Window) -> bool {
        self.before(window.from).len() >= MIN_BASELINE_POINTS || self.day_earlier.is_some()
    }
}

/// Finds a rise in one of the standard metrics. `traffic` is the request rate, which gives each point its weight.
pub fn shift(
    metric: &Metric,
    history: &History,
    traffic: &Series,
    window: Window,
) -> Option<Shift> {
    if *metric == Metric::RequestRate {
        return surge(history, window);
    }
    let threshold = Threshold::of(metric);
    let shift = rise(history, window, threshold)
        .or_else(|| rise_over_day_earlier(history, window, threshold))?;
    if *metric == Metric::ErrorRate {
        return confirm_errors(shift, &history.series, traffic, window);
    }
    let requests = error_share(raised_points(&history.series.points, &shift), traffic).of;
    // A worker can use a database without serving requests.
    (requests as f64 >= MIN_REQUESTS || traffic.points.is_empty()).then_some(shift)
}

fn raised_points<'a>(points: &'a [Point], shift: &Shift) -> &'a [Point] {
    let from_onset = &points[points.partition_point(|(time, _)| *time < shift.since)..];
    &from_onset[..from_onset.partition_point(|(time, _)| shift.until.is_none_or(|end| *time < end))]
}

/// Converts points of an error rate, in percent, to counts of failed requests and of all requests.
fn error_share(points: &[Point], traffic: &Series) -> Share {
    let minutes_per_step = traffic.step.ratio(MINUTE);
    let mut failed = 0.0;
    let mut total: f64 = 0.0;
    for (time, percent) in points {
        let index = traffic
            .points
            .binary_search_by_key(time, |(start, _)| *start);
        let requests = index.map_or(0.0, |index| traffic.points[index].1 * minutes_per_step);
        failed += requests * percent / 100.0;
        total += requests;
    }
    let scale = (MAX_REQUESTS / total.max(1.0)).min(1.0);
    Share {
        bad: (failed.min(total) * scale).round() as usize,
        of: (total * scale).round() as usize,
    }
}

/// Keeps a rise in the error rate only if it is significant for the traffic, and trims stray errors from its ends.
fn confirm_errors(
    shift: Shift,
    errors: &Series,
    traffic: &Series,
    window: Window,
) -> Option<Shift> {
    let Series { points, step, .. } = errors;
    let raised = raised_points(points, &shift);
    let during = error_share(raised, traffic);
    // At low traffic most minutes have no error, so their median says too little of the rate.
    let before = match shift.normal_until {
        Some(_) => error_share(
            &points[..points.partition_point(|(time, _)| *time < shift.since)],
            traffic,
        ),
        None => Share {
            bad: (shift.normal / 100.0 * during.of as f64) as usize,
            of: during.of,
        },
    };

    let level = median(values(raised))?;
    let is_outage = |point: &&Point| {
        point.1 >= level / 2.0 || surprise(error_share(&[**point], traffic), before) >= SIGNIFICANT
    };
    let outage: Vec<Time> = raised
        .iter()
        .filter(is_outage)
        .map(|(time, _)| *time)
        .collect();
    let since = *outage.first()?;
    let end = *outage.last()? + *step;
    let steps_in_window = outage
        .iter()
        .filter(|time| **time + *step > window.from)
        .count();
    let until = (points.iter().filter(|(time, _)| *time >= end).count() >= 2).then_some(end);
    let normal_until = shift
        .normal_until
        .map(|end| if since > shift.since { since } else { end });
    let normal = if shift.normal == 0.0 {
        100.0 * before.rate()
    } else {
        shift.normal
    };
    let is_significant = surprise(during, before) >= SIGNIFICANT
        && 100.0 * during.rate() >= Threshold::of(&Metric::ErrorRate).above(100.0 * before.rate());
    (is_significant && steps_in_window >= MIN_RAISED_POINTS).then_some(Shift {
        since,
        until,
        normal_until,
        normal,
        ..shift
    })
}

fn values(points: &[Point]) -> impl Iterator<Item = f64> {
    points.iter().map(|(_, value)| *value)
}

/// Finds a rise over the hours before the window, unless the metric was about as high a day earlier.
pub(crate) fn rise(history: &History, window: Window, threshold: Threshold) -> Option<Shift> {
    let before = history.before(window.from);
    if before.len() < MIN_BASELINE_POINTS {
        return None;
    }
    let normal = median(values(before))?;
    let deviation = median(values(before).map(|value| (value - normal).abs()))?;
    let shift = rise_from(&history.series, normal, deviation, window, threshold)?;
    history
        .day_earlier
        .is_none_or(|usual| shift.value >= usual * threshold.factor.sqrt())
        .then_some(shift)
}

/// Finds a rise over the previous day's level where the recent hours are no baseline: the service was idle, or the
/// trouble began so long ago that it looks normal.
fn rise_over_day_earlier(history: &History, window: Window, threshold: Threshold) -> Option<Shift> {
    let usual = history.day_earlier?;
    let recent = history.before(window.from);
    let lacks_baseline = recent.len() < MIN_BASELINE_POINTS
        || median(values(recent)) >= Some(threshold.above(usual));
    if !lacks_baseline {
        return None;
    }
    rise_from(&history.series, usual, 0.0, window, threshold)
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
    (is_sudden && first >= 2 * MIN_BASELINE_POINTS && shift.normal_until == Some(shift.since))
        .then_some(shift)
}

/// Finds a rise from a known normal level. `deviation` is the median absolute deviation from that level.
fn rise_from(
    series: &Series,
    normal: f64,
    deviation: f64,
    window: Window,
    threshold: Threshold,
) -> Option<Shift> {
    let Series { points, step, .. } = series;
    let noise_ceiling = normal
        + (5.0 * deviation)
            .max(0.15 * normal)
            .max(0.1 * threshold.min_increase);
    let mut run = longest_run(points, *step, window, |value| value > noise_ceiling)?;
    run.end -= settled_tail(&points[run.clone()], threshold.above(normal));
    let raised: Vec<f64> = points[run.clone()]
        .iter()
        .filter(|(time, _)| *time + *step > window.from)
        .map(|(_, value)| *value)
        .collect();
    let count = raised.len();
    let value = median(raised)?;
    (count >= MIN_RAISED_POINTS && value >= threshold.above(normal)).then(|| Shift {
        since: points[run.start].0,
        // Recovery takes two normal steps, as one may be a lull.
        until: points.get(run.end + 1).map(|_| points[run.end].0),
        normal_until: run.start.checked_sub(1).map(|last| points[last].0 + *step),
        normal,
        value,
    })
}

/// Counts the points at the end of a run at which the metric has recovered, though to a little above its old level.
fn settled_tail(run: &[Point], threshold: f64) -> usize {
    let is_high = |points: &[Point]| values(points).all(|value| value >= threshold);
    let Some(last_high) = run.windows(MIN_RAISED_POINTS).rposition(is_high) else {
        return 0;
    };
    let tail = &run[last_high + MIN_RAISED_POINTS..];
    if tail.len() >= 2 && median(values(tail)) < Some(threshold) {
        tail.len()
    } else {
        0
    }
}

/// Finds the run that ends in the window and in which raised points most outnumber the others. So one normal minute
/// does not end an outage, one bad minute an hour earlier does not date it, and missing minutes count for neither side.
fn longest_run(
    points: &[Point],
    step: TimeDelta,
    window: Window,
    is_raised: impl Fn(f64) -> bool,
) -> Option<Range<usize>> {
    let mut start = 0;
    let mut score = 0;
    let mut best_score = 0;
    let mut best = None;
    for (index, (time, value)) in points.iter().enumerate() {
        score += if is_raised(*value) { 1 } else { -1 };
        if score <= 0 {
            start = index + 1;
            score = 0;
        } else if is_raised(*value) && *time + step > window.from && score >= best_score {
            best_score = score;
            best = Some(start..index + 1);
        }
    }
    best
}

/// Returns when a service stopped reporting requests, if its traffic was too steady and too high for that to be a lull.
pub fn silent_since(traffic: &History, window: Window, now: Time) -> Option<Time> {
    let Series { points, step, .. } = &traffic.series;
    let served: Vec<&Point> = points.iter().filter(|(_, rate)| *rate > 0.0).collect();
    let first = served.first()?.0;
    let end = served.last()?.0 + *step;
    // The newest step may not have arrived yet.
    let quiet_steps = (window.to.min(now - *step) - end) / *step;
    let is_steady = served.len() >= MIN_BASELINE_POINTS
        && 10 * served.len() as i64 >= 9 * ((end - first) / *step);
    let expected = median(served.iter().map(|(_, rate)| *rate))? * quiet_steps as f64;
    (is_steady && quiet_steps >= 2 && expected >= MIN_REQUESTS).then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Window = Window {
        from: at_minute(100),
        to: at_minute(115),
    };

    const fn at_minute(minute: i64) -> Time {
        Time::from_nanos(TimeDelta::minutes(minute).nanos())
    }

    fn series(value: impl Fn(i64) -> Option<f64>) -> Series {
        let points = (0..115)
            .filter_map(|minute| Some((at_minute(minute), value(minute)?)))
            .collect();
        Series {
            source: String::new(),
            unit: String::new(),
            basis: String::new(),
            window: WINDOW,
            step: MINUTE,
            points,
            overall: None,
            provisional_from: None,
        }
    }

    /// Returns the minute at which the shift began.
    fn onset(
        metric: Metric,
        requests: f64,
        day_earlier: Option<f64>,
        value: impl Fn(i64) -> Option<f64>,
    ) -> Option<i64> {
        let history = History {
            series: series(value),
            day_earlier,
        };
        shift(&metric, &history, &series(|_| Some(requests)), WINDOW)
            .map(|shift| shift.since.nanos() / MINUTE.nanos())
    }

    #[test]
    fn a_rise_is_dated_from_its_start_through_lulls_gaps_and_earlier_spikes() {
        let latency = |minute| match minute {
            40..=42 => Some(900.0),
            91..=95 => None,
            104 => Some(100.0),
            85.. => Some(100.0 + 30.0 * (minute - 84) as f64),
            _ => Some(100.0 + (minute % 3) as f64),
        };
        assert_eq!(onset(Metric::P95Latency, 50.0, None, latency), Some(85));
    }

    #[test]
    fn an_outage_has_ended_when_the_signal_settles_a_little_above_its_old_level() {
        let minute = |time: Time| time.nanos() / MINUTE.nanos();
        for (end, noisy) in [(104, 0), (112, 0), (104, 114)] {
            let errors = |now| match now {
                ..100 => Some(0.8),
                _ if now < end => Some(18.0),
                _ => Some(if now == noisy { 2.0 } else { 1.1 }),
            };
            let history = History {
                series: series(errors),
                day_earlier: None,
            };
            let found = shift(
                &Metric::ErrorRate,
                &history,
                &series(|_| Some(24_000.0)),
                WINDOW,
            )
            .unwrap();
            assert_eq!(
                (minute(found.since), found.until.map(minute), found.value),
                (100, Some(end), 18.0)
            );
        }
    }

    #[test]
    fn what_happens_every_day_or_comes_on_slowly_is_no_change() {
        let nightly = |minute| Some(if minute >= 98 { 500.0 } else { 100.0 });
        assert_eq!(onset(Metric::P95Latency, 50.0, Some(480.0), nightly), None);
        assert_eq!(
            onset(Metric::RequestRate, 50.0, Some(100.0), nightly),
            Some(98)
        );
        let morning = |minute: i64| Some(100.0 + 12.0 * (minute - 65).max(0) as f64);
        assert_eq!(onset(Metric::RequestRate, 50.0, None, morning), None);
    }

    #[test]
    fn two_failed_requests_are_no_outage_and_a_thousand_are() {
        let errors = |minute| {
            Some(if matches!(minute, 10 | 30 | 50 | 70 | 105 | 106) {
                50.0
            } else {
                0.0
            })
        };
        assert_eq!(onset(Metric::ErrorRate, 2.0, None, errors), None);
        assert_eq!(onset(Metric::ErrorRate, 1_000.0, None, errors), Some(105));
    }

    #[test]
    fn stray_errors_neither_start_an_outage_early_nor_keep_it_going() {
        let errors = |end: i64| {
            move |minute| match minute {
                88 | 89 | 101 | 102 => Some(if minute < end && minute > 90 {
                    30.0
                } else {
                    5.0
                }),
                _ => Some(if (90..end).contains(&minute) {
                    30.0
                } else {
                    0.0
                }),
            }
        };
        assert_eq!(onset(Metric::ErrorRate, 20.0, None, errors(115)), Some(90));
        assert_eq!(onset(Metric::ErrorRate, 20.0, None, errors(100)), None);
    }

    #[test]
    fn trouble_as_old_as_the_history_shows_against_the_day_before() {
        assert_eq!(
            onset(Metric::ErrorRate, 100.0, Some(0.5), |_| Some(20.0)),
            Some(0)
        );
        assert_eq!(onset(Metric::ErrorRate, 100.0, None, |_| Some(20.0)), None);
    }

    #[test]
    fn silence_counts_only_where_requests_were_to_be_expected() {
        let since = |rate: f64| {
            let traffic = History {
                series: series(|minute| (minute < 105).then_some(rate)),
                day_earlier: None,
            };
            silent_since(&traffic, WINDOW, WINDOW.to)
        };
        assert_eq!((since(30.0), since(1.0)), (Some(at_minute(105)), None));
    }
}
