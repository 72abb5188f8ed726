//! Findings from request metrics, for trouble that no trace explains. Each symptom is followed down the call graph, and
//! a service is charged with the part that the rises in its callees are too small to account for.

use std::collections::BTreeMap;

use sitrep_model::{Claim, MINUTE, Metric, Window};

use super::context::Context;
use super::finding::{Finding, FindingKind, SlowPart, Strength, slowness};
use super::observed::{Shifted, Vitals};
use super::symptoms;
use crate::health::{NOTICEABLE_MS, is_slower};
use crate::onset::History;

/// The traced requests needed in each period for traces to clear a service.
const MIN_TRACED_REQUESTS: usize = 20;
/// Percentiles do not add up along a call, so a rise in the callees of a quarter of the caller's accounts for all of it.
const LATENCY_SLACK: f64 = 4.0;
/// The same for failures, and for a tail that is compared with a tail.
const SLACK: f64 = 2.0;
/// A callee with more traffic than its caller is taken to be called that much more often, up to this many times a request.
const MAX_CALLS_PER_REQUEST: f64 = 10.0;
/// A smaller share of a symptom is not followed any further.
const MIN_FOLLOWED_SHARE: f64 = 0.01;
/// A service that explains less of a symptom than this is not its source.
const MIN_CHARGED_SHARE: f64 = 0.1;
/// A call that takes less is not taken to have timed out.
const SHORTEST_TIMEOUT_MS: f64 = 1000.0;
/// Without a call graph, a service stands out if it rose this many times as much as any other.
const STANDS_OUT: f64 = 2.0;

/// How a service did during a symptom, against its normal level.
#[derive(Clone, Copy, Default)]
struct Excess {
    /// Its normal requests a minute.
    rate: f64,
    /// The added failures a minute. All the requests of a service that has gone silent count.
    failures: f64,
    /// Its requests a minute, if some have become slow enough for their callers to give up.
    timeouts: f64,
    /// Whether its latency rose by more than it does by itself.
    is_slow: bool,
    median_ms: f64,
    tail_ms: f64,
    /// The share of its own requests that the added latency harms.
    slowness: f64,
    /// Its median latency as a multiple of the normal one.
    growth: f64,
    /// The steps in which its median was noticeably slower.
    slow_steps: usize,
}

impl Excess {
    fn of(context: &Context, vitals: &Vitals, period: Window) -> Excess {
        let episode = context.observed.episode.window;
        let mean = |history: &History| {
            let points = history.within(period);
            let mean = points
                .iter()
                .map(|(_, value)| value / points.len() as f64)
                .sum::<f64>();
            (!points.is_empty()).then_some(mean)
        };
        let levels = |metric: Metric| {
            let history = vitals.history(&metric)?;
            let normal = history.normal_level(&metric, episode)?;
            Some((normal, (mean(history)? - normal).max(0.0)))
        };
        let usual_rate = vitals.traffic.normal_level(&Metric::RequestRate, episode);
        let rate = usual_rate.or(mean(&vitals.traffic)).unwrap_or_default();
        let (_, percent) = levels(Metric::ErrorRate).unwrap_or_default();
        let (median, median_ms) = levels(Metric::P50Latency).unwrap_or_default();
        let (tail, tail_ms) = levels(Metric::P95Latency).unwrap_or_default();
        let medians = vitals
            .history(&Metric::P50Latency)
            .map_or(&[][..], |it| it.within(period));
        let silent_since = context.silent_since(&vitals.service);
        let went_silent =
            silent_since.is_some_and(|since| (since - period.from).abs() <= 2 * MINUTE);
        // Half of the requests are at least as slow as the median, and a twentieth as slow as the p95.
        let slowness = f64::max(
            0.5 * slowness(median_ms, median + median_ms),
            0.05 * slowness(tail_ms, tail + tail_ms),
        );
        let slowdowns = context
            .degradations(&vitals.service)
            .filter(|it| is_felt(it) && !is_errors(it));
        let peak_tail = slowdowns.map(|it| it.shift.value).fold(0.0, f64::max);
        let is_slow = peak_tail > 0.0;
        Excess {
            rate,
            failures: if went_silent {
                rate
            } else {
                rate * percent / 100.0
            },
            timeouts: if is_slow && peak_tail >= SHORTEST_TIMEOUT_MS {
                rate
            } else {
                0.0
            },
            is_slow,
            median_ms,
            tail_ms,
            slowness,
            slow_steps: medians
                .iter()
                .filter(|(_, value)| is_slower(*value, median))
                .count(),
            growth: (median + median_ms) / median.max(1.0),
        }
    }
}

/// Follows one symptom down the call graph.
struct Flow<'a> {
    context: &'a Context<'a>,
    excess: BTreeMap<&'a str, Excess>,
    /// The share of the symptom that each service is charged with.
    charged: BTreeMap<&'a str, f64>,
}

impl<'a> Flow<'a> {
    fn follow(&mut self, service: &'a str, share: f64, is_errors: bool, path: &mut Vec<&'a str>) {
        let own = self.excess[service];
        path.push(service);
        let callees = self
            .context
            .graph
            .callees(service)
            .filter(|it| !path.contains(it));
        let callees =
            Vec::from_iter(callees.filter_map(|name| Some((name, *self.excess.get(name)?))));
        let accounted = accounted(own, &callees, is_errors).min(1.0);
        *self.charged.entry(service).or_default() += share * (1.0 - accounted);
        let part = |callee: &Excess| {
            if is_errors {
                callee.failures + callee.timeouts
            } else {
                callee.median_ms.midpoint(callee.tail_ms) * calls_per_request(own, *callee)
            }
        };
        let parts = Vec::from_iter(callees.iter().map(|(name, callee)| (*name, part(callee))));
        let total: f64 = parts.iter().map(|(_, part)| part).sum();
        for (callee, part) in parts {
            let passed = share * accounted * part / total;
            if passed >= MIN_FOLLOWED_SHARE {
                // Failures that are timeouts go on as the callee's latency.
                let Excess {
                    failures, timeouts, ..
                } = self.excess[callee];
                self.follow(callee, passed, is_errors && failures >= timeouts, path);
            }
        }
        path.pop();
    }
}

/// Returns how much of a service's rise those of its callees account for. It can be more than 1.
fn accounted(own: Excess, callees: &[(&str, Excess)], is_errors: bool) -> f64 {
    let ratio = |theirs: f64, ours: f64| if ours > 0.0 { theirs / ours } else { 0.0 };
    let callees = callees.iter().map(|(_, callee)| *callee);
    if is_errors {
        return SLACK
            * ratio(
                callees.map(|it| it.failures + it.timeouts).sum(),
                own.failures,
            );
    }
    let calls = |callee: Excess| calls_per_request(own, callee).max(1.0);
    // A caller that fans out waits for the slowest of its calls, so a callee's tail can become its median.
    if callees
        .clone()
        .any(|it| it.is_slow && SLACK * it.tail_ms >= own.tail_ms)
    {
        return 1.0;
    }
    // A rise in the median says what most requests wait for. One in the tail alone can come from a rare call.
    let part = |callee: Excess| {
        // A callee whose latency always swings that much gets no benefit of the doubt.
        let slack = if callee.is_slow { LATENCY_SLACK } else { 1.0 };
        slack
            * calls(callee)
            * if own.growth >= 2.0 {
                ratio(callee.median_ms, own.median_ms)
            } else {
                ratio(callee.tail_ms, own.tail_ms)
            }
    };
    callees.map(part).sum()
}

fn calls_per_request(caller: Excess, callee: Excess) -> f64 {
    (callee.rate / caller.rate.max(1e-9)).min(MAX_CALLS_PER_REQUEST)
}

fn is_errors(shifted: &Shifted) -> bool {
    shifted.metric == Metric::ErrorRate
}

fn is_felt(shifted: &Shifted) -> bool {
    matches!(
        shifted.metric,
        Metric::ErrorRate | Metric::P50Latency | Metric::P95Latency
    )
}

/// `traced` are the findings from traces, which say where trouble starts far better than metrics can.
pub fn findings(context: &Context, traced: &[Finding]) -> Vec<Finding> {
    let shifts = &context.observed.shifts;
    let mut harms: BTreeMap<&str, f64> = BTreeMap::new();
    for symptom in shifts
        .iter()
        .filter(|it| is_felt(it) && !is_explained(context, it, traced))
    {
        for (service, harm) in charge(context, symptom) {
            let known = harms.entry(service).or_default();
            *known = known.max(harm);
        }
    }
    let mut findings = Vec::new();
    for shifted in shifts.iter().filter(|it| !it.is_surge()) {
        let service = shifted.service.as_str();
        let harm = harms.get(service).copied();
        let is_of_database = shifted.metric == Metric::DbLatency;
        let has_faulty_backend = |it: &Finding| {
            it.suspect != sitrep_model::SuspectKind::Service
                && context.depends_on(service, &it.service)
        };
        let strength = match harm {
            _ if is_of_database && traced.iter().any(has_faulty_backend) => continue,
            _ if is_of_database && context.degradations(service).any(is_felt) => {
                Strength::Sign(shifted.shift.value)
            }
            _ if is_of_database => Strength::Supporting,
            Some(harm) if harm > 0.0 && is_noticed(context, shifted) => Strength::Harm(harm),
            _ => continue,
        };
        let claim = symptoms::claim(context, shifted);
        findings.push(Finding {
            slow_part: is_of_database.then_some(SlowPart::Database),
            ..Finding::new(service, FindingKind::BadMetrics, strength, claim)
        });
    }
    for (service, since) in &context.observed.silent {
        if let Some(harm) = harms.get(service.as_str()) {
            let text = format!(
                "{service} was last seen at {}, when its callers began to fail.",
                context.format_time(*since)
            );
            let claim = Claim::new(
                text,
                context.observed.links.metric(service, &Metric::RequestRate),
            );
            findings.push(Finding::new(
                service,
                FindingKind::Unreachable,
                Strength::Harm(*harm),
                claim,
            ));
        }
    }
    findings
}

/// A few milliseconds in a service deep down are nobody's trouble, unless they show further up or a lack of CPU confirms them.
fn is_noticed(context: &Context, shifted: &Shifted) -> bool {
    is_errors(shifted)
        || shifted.shift.value - shifted.shift.normal >= NOTICEABLE_MS
        || context
            .symptoms_of(&shifted.service)
            .any(|it| it.service != shifted.service)
        || context
            .observed
            .gauges
            .iter()
            .any(|it| it.service == shifted.service && it.is_short_of_cpu())
}

/// Checks whether users feel a symptom here: no caller of the service has the same.
fn is_outermost(context: &Context, shifted: &Shifted) -> bool {
    let service = &shifted.service;
    let is_above = |other: &Shifted| {
        is_felt(other)
            && is_errors(other) == is_errors(shifted)
            && other.service != *service
            && !context.depends_on(service, &other.service)
    };
    !context.symptoms_of(service).any(is_above)
}

/// Checks whether a slowdown further down is trouble by itself, whatever else its callers wait for: most of its requests
/// are noticeably slower, and it is no mere echo of a caller that is far slower still.
fn is_major(context: &Context, service: &str, excess: &BTreeMap<&str, Excess>) -> bool {
    let own = excess[service];
    let dwarfs_it = |(name, caller): (&&str, &Excess)| {
        let waited = own.median_ms * calls_per_request(*caller, own).max(1.0);
        context.graph.callees(name).any(|it| it == service)
            && caller.median_ms > 2.0 * LATENCY_SLACK * waited
    };
    own.slow_steps >= 2 && !excess.iter().any(dwarfs_it)
}

fn is_explained(context: &Context, symptom: &Shifted, traced: &[Finding]) -> bool {
    let service = symptom.service.as_str();
    let is_below = |it: &Finding| {
        it.harm() > 0.0 && (it.service == service || context.depends_on(service, &it.service))
    };
    let requests = [&context.during, &context.before].map(|it| it.requests(service).len());
    // Traces that show no slow part have cleared the service. Failures can be too rare for the sample.
    let is_cleared =
        !is_errors(symptom) && requests.iter().all(|count| *count >= MIN_TRACED_REQUESTS);
    is_cleared || traced.iter().any(is_below)
}

/// Divides the harm of a symptom among the services where it may start.
fn charge<'a>(context: &'a Context, symptom: &'a Shifted) -> Vec<(&'a str, f64)> {
    let period = Window {
        from: symptom.shift.since,
        to: symptom.shift.end,
    };
    let vitals = context.observed.vitals.iter();
    let excess = BTreeMap::from_iter(
        vitals.map(|it| (it.service.as_str(), Excess::of(context, it, period))),
    );
    let service = symptom.service.as_str();
    let Some(own) = excess.get(service).copied() else {
        return Vec::new();
    };
    if !is_outermost(context, symptom)
        && (is_errors(symptom) || !is_major(context, service, &excess))
    {
        return Vec::new();
    }
    let is_known = context.graph.contains(service) || context.is_traced(service);
    if !is_known && !stands_out(context, symptom, &excess) {
        return Vec::new();
    }
    let at_the_front = excess
        .iter()
        .filter(|(name, _)| !context.graph.has_caller(name));
    let user_rate = at_the_front.map(|(_, it)| it.rate).fold(0.0, f64::max);
    let reach = (own.rate / user_rate.max(1e-9)).min(1.0);
    let harm = reach
        * if is_errors(symptom) {
            own.failures / own.rate.max(1e-9)
        } else {
            own.slowness
        };
    let mut flow = Flow {
        context,
        excess,
        charged: BTreeMap::new(),
    };
    flow.follow(service, 1.0, is_errors(symptom), &mut Vec::new());
    let charged = flow
        .charged
        .into_iter()
        .filter(|(_, share)| *share >= MIN_CHARGED_SHARE);
    charged
        .map(|(service, share)| (service, share * harm))
        .collect()
}

/// Without a call graph the source is the service that rose the most, as its callers dilute the rise with their other work.
fn stands_out(context: &Context, symptom: &Shifted, excess: &BTreeMap<&str, Excess>) -> bool {
    let size = |shifted: &Shifted| match excess.get(shifted.service.as_str()) {
        _ if is_errors(shifted) => shifted.shift.value,
        Some(excess) => excess.growth,
        None => 0.0,
    };
    let mut rivals = context.observed.shifts.iter().filter(|it| {
        is_felt(it) && is_errors(it) == is_errors(symptom) && it.service != symptom.service
    });
    rivals.all(|rival| size(symptom) >= STANDS_OUT * size(rival))
}
