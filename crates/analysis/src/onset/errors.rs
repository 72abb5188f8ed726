//! Finds the outages in an error rate, where each point counts for as much as the requests behind it.

use sitrep_model::{MINUTE, Metric, Point, Series, Share, Time, Window};

use super::runs::{self, Normal, raised_points};
use super::{MIN_RAISED_POINTS, Shift, Threshold, values};
use crate::stats::{SIGNIFICANT, median, surprise};

/// A larger count of requests is scaled down to this, so that sums of counts cannot overflow.
const MAX_REQUESTS: f64 = 1e12;
/// A lull ends an outage only if the outage would have had this many failures in it.
const MIN_MISSING_FAILURES: f64 = 10.0;
/// The surprise of one in a million.
const CERTAIN: f64 = 2.0 * SIGNIFICANT;
/// One minute alone is an outage if that is certain, and the error rate is this many points higher.
const SUDDEN_PERCENT: f64 = 20.0;

/// Converts points of an error rate, in percent, to counts of failed requests and of all requests.
pub(super) fn share(points: &[Point], traffic: &Series) -> Share {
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

pub(super) fn outages(
    errors: &Series,
    traffic: &Series,
    normal: Normal,
    window: Window,
) -> Vec<Shift> {
    let is_recovery = |percent: f64, lull: &[Point]| {
        share(lull, traffic).of as f64 * percent / 100.0 >= MIN_MISSING_FAILURES
    };
    let mut found = Vec::new();
    // Only what is beyond doubt is left out of the baseline. Leaving out each cluster of stray errors would make the next one stand out.
    let mut certain: Vec<Shift> = Vec::new();
    for run in runs::find(&errors.points, normal, is_recovery) {
        let shift = run.shift(errors, normal, window);
        if let Some((shift, surprise)) =
            shift.and_then(|shift| confirm(shift, errors, traffic, &certain))
        {
            certain.extend((surprise >= CERTAIN).then(|| shift.clone()));
            found.push(shift);
        }
    }
    // What is long over only matters as something to keep out of the baseline.
    found.retain(|shift| shift.reaches(window) || certain.contains(shift));
    found
}

/// Keeps a rise only if it is significant for the traffic, and trims stray errors from its ends. Also returns its surprise.
fn confirm(
    shift: Shift,
    errors: &Series,
    traffic: &Series,
    earlier: &[Shift],
) -> Option<(Shift, f64)> {
    let Series { points, step, .. } = errors;
    let raised = raised_points(points, &shift);
    let during = share(raised, traffic);
    let is_calm = |(time, _): &&Point| {
        *time < shift.since && !earlier.iter().any(|it| (it.since..it.end).contains(time))
    };
    // At low traffic most minutes have no error, so their median says too little of the rate.
    let before = match shift.normal_until {
        Some(_) => share(
            &Vec::from_iter(points.iter().filter(is_calm).copied()),
            traffic,
        ),
        None => Share {
            bad: (shift.normal / 100.0 * during.of as f64) as usize,
            of: during.of,
        },
    };

    let level = median(values(raised))?;
    let is_outage = |point: &&Point| {
        point.1 >= level / 2.0 || surprise(share(&[**point], traffic), before) >= SIGNIFICANT
    };
    let outage = Vec::<Time>::from_iter(raised.iter().filter(is_outage).map(|(time, _)| *time));
    let since = *outage.first()?;
    let end = *outage.last()? + *step;
    let until = (points.iter().filter(|(time, _)| *time >= end).count() >= 2).then_some(end);
    let normal_until = shift
        .normal_until
        .map(|end| if since > shift.since { since } else { end });
    let percent = 100.0 * during.rate();
    let usual = 100.0 * before.rate();
    let surprise = surprise(during, before);
    let is_significant = if outage.len() >= MIN_RAISED_POINTS {
        surprise >= SIGNIFICANT
    } else {
        surprise >= CERTAIN && percent >= usual + SUDDEN_PERCENT
    };
    let confirmed = Shift {
        since,
        end,
        until,
        normal_until,
        normal: if shift.normal == 0.0 {
            usual
        } else {
            shift.normal
        },
        ..shift
    };
    (is_significant && percent >= Threshold::of(&Metric::ErrorRate).above(usual))
        .then_some((confirmed, surprise))
}
