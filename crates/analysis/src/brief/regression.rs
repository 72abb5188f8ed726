//! Tests whether spans fail more often or take longer than in the baseline, and measures the harm.

use std::collections::BTreeSet;

use sitrep_model::{Share, Span, Time, TimeDelta};

use super::context::Context;
use super::finding::slowness;
use crate::health::NOTICEABLE_MS;
use crate::profile::Sampled;
use crate::stats::{SIGNIFICANT, median, quantile, surprise};

/// How much timers, garbage collection and noisy neighbours move a span.
const JITTER_NANOS: f64 = TimeDelta::milliseconds(10).nanos() as f64;
/// The share of a typical request's duration that a slowdown must add.
const MIN_ADDED_SHARE: f64 = 0.5;
/// The share of spans that must be slow. Fewer are a tail, which the percentiles report if it matters.
const MIN_SLOW_SHARE: f64 = 0.05;
const MIN_RATE_INCREASE: f64 = 0.01;
/// One pause slows every span that is under way, so those that start within this time are one piece of evidence.
const PAUSE: TimeDelta = TimeDelta::seconds(5);
const MIN_PAUSES: usize = 3;
const RECOVERY_TIME: TimeDelta = TimeDelta::seconds(90);
const MIN_MISSING_SPANS: f64 = 8.0;

/// Returns whether the bad share has at least doubled, by a significant amount.
pub fn fails_more(during: Share, before: Share) -> bool {
    surprise(during, before) >= SIGNIFICANT
        && during.rate() >= (2.0 * before.rate()).max(before.rate() + MIN_RATE_INCREASE)
}

/// Returns the share of users' requests that these failures cost, beyond those that the baseline had too.
pub fn failure_harm<'a>(
    context: &Context,
    failed: impl Iterator<Item = &'a Sampled<'a>>,
    during: Share,
    before: Share,
) -> f64 {
    let felt: f64 = failed.map(|it| it.failure_felt).sum();
    (felt * (1.0 - before.rate() / during.rate()) / context.during.traces as f64).min(1.0)
}

/// Returns when bad spans stopped, if the sample's last minutes have almost none of the many that they would have had.
pub fn ended_at(context: &Context, bad: impl Iterator<Item = Time>) -> Option<Time> {
    let starts = &context.during.starts;
    let recent_from = *starts.last()? - RECOVERY_TIME;
    let earlier = starts.partition_point(|start| *start < recent_from);
    let (recent, before): (Vec<Time>, Vec<Time>) = bad.partition(|start| *start >= recent_from);
    let expected = before.len() as f64 * (starts.len() - earlier) as f64 / earlier.max(1) as f64;
    let has_ended =
        expected >= MIN_MISSING_SPANS && (recent.len() as f64) < expected / MIN_MISSING_SPANS;
    before.into_iter().max().filter(|_| has_ended)
}

/// Returns when bad spans became common: the start of the run to the sample's end in which they exceed their share
/// by most. `outcomes` has each span's start, and whether it is bad.
pub fn began_at(mut outcomes: Vec<(Time, bool)>, during: Share, before: Share) -> Option<Time> {
    let halfway = f64::midpoint(during.rate(), before.rate());
    outcomes.sort();
    let mut excess = 0.0;
    let mut best = None;
    for (start, is_bad) in outcomes.into_iter().rev() {
        excess += f64::from(is_bad) - halfway;
        if is_bad && best.is_none_or(|(highest, _)| excess > highest) {
            best = Some((excess, start));
        }
    }
    best.map(|(_, start)| start)
}

/// A time that was measured on a span, such as its duration or its self time.
#[derive(Clone, Copy)]
pub struct Timing<'a> {
    pub time: TimeDelta,
    pub sampled: Sampled<'a>,
}

pub struct Slowdown<'a> {
    pub slow: Share,
    /// The median of the slow timings.
    pub slow_median: TimeDelta,
    /// The median of all timings in the baseline.
    pub baseline_median: TimeDelta,
    pub example: &'a Span,
    /// The share of users' requests that it harms.
    pub harm: f64,
    pub ended_at: Option<Time>,
}

/// Finds a significant rise in the share of timings far above the baseline's, by enough to slow the requests of `service`.
pub fn slowdown<'a>(
    context: &Context,
    service: &str,
    mut during: Vec<Timing<'a>>,
    before: &[TimeDelta],
) -> Option<Slowdown<'a>> {
    let usual = TimeDelta::from_nanos(median(before.iter().map(nanos))? as i64);
    let bar = noticeable_bar(context, service, before)?;
    let slow = slow_share(during.iter().map(|timing| timing.time), before, bar)?;
    during.retain(|timing| timing.time > bar);
    during.sort_by_key(|timing| (timing.time, timing.sampled.span.id));
    let middle = *during.get(during.len() / 2)?;
    // With no symptom in any metric, it has to be more than a hiccup that nobody notices.
    let pauses = BTreeSet::from_iter(during.iter().map(|it| it.sampled.span.start.floor(PAUSE)));
    let stands_alone =
        (middle.time - usual).as_millis_f64() >= NOTICEABLE_MS && pauses.len() >= MIN_PAUSES;
    if !stands_alone && context.symptoms_of(service).next().is_none() {
        return None;
    }
    let harm = |Timing { time, sampled }: &Timing| {
        let added = (*time - usual).as_millis_f64();
        sampled.delay_felt * slowness(added, sampled.trace_duration.as_millis_f64())
    };
    Some(Slowdown {
        slow,
        slow_median: middle.time,
        baseline_median: usual,
        example: middle.sampled.span,
        ended_at: ended_at(context, during.iter().map(|it| it.sampled.span.start)),
        harm: during.iter().map(harm).sum::<f64>() / context.during.traces as f64,
    })
}

fn nanos(time: &TimeDelta) -> f64 {
    time.nanos() as f64
}

/// Returns the time from which a span is slow by its own standards.
fn unusual_bar(before: &[TimeDelta]) -> Option<TimeDelta> {
    let p95 = quantile(before.iter().map(nanos), 0.95)?;
    Some(TimeDelta::from_nanos(
        (2.0 * p95).max(p95 + JITTER_NANOS) as i64
    ))
}

/// Returns the time from which a span also slows the requests that pass through `service`.
fn noticeable_bar(context: &Context, service: &str, before: &[TimeDelta]) -> Option<TimeDelta> {
    let traces = &context.before.services.get(service)?.trace_durations;
    let noticeable =
        median(before.iter().map(nanos))? + MIN_ADDED_SHARE * median(traces.iter().copied())?;
    Some(unusual_bar(before)?.max(TimeDelta::from_nanos(noticeable as i64)))
}

/// Returns the share of times above `bar`, if that is significantly more than in the baseline.
fn slow_share(
    during: impl Iterator<Item = TimeDelta>,
    before: &[TimeDelta],
    bar: TimeDelta,
) -> Option<Share> {
    let [mut slow, mut slow_before] = [Share::default(); 2];
    during.for_each(|time| slow.count(time > bar));
    before
        .iter()
        .for_each(|time| slow_before.count(*time > bar));
    (slow.rate() >= MIN_SLOW_SHARE && fails_more(slow, slow_before)).then_some(slow)
}

pub fn failed_share(spans: &[&Span]) -> Share {
    Share {
        bad: spans.iter().filter(|span| span.failed).count(),
        of: spans.len(),
    }
}

fn is_worse(
    during: &[&Span],
    before: &[&Span],
    bar: impl Fn(&[TimeDelta]) -> Option<TimeDelta>,
) -> bool {
    let durations = Vec::from_iter(before.iter().map(|span| span.duration));
    let is_slower =
        |bar| slow_share(during.iter().map(|span| span.duration), &durations, bar).is_some();
    fails_more(failed_share(during), failed_share(before)) || bar(&durations).is_some_and(is_slower)
}

/// Returns whether these calls from `service` fail more often, or take noticeably longer, than in the baseline.
pub fn has_worsened(context: &Context, service: &str, during: &[&Span], before: &[&Span]) -> bool {
    is_worse(during, before, |durations| {
        noticeable_bar(context, service, durations)
    })
}

/// Returns whether these calls got worse at all, even if by too little to slow a request.
pub fn is_affected(during: &[&Span], before: &[&Span]) -> bool {
    is_worse(during, before, unusual_bar)
}
