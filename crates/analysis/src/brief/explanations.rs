//! What, beside a change, might explain a service's trouble: one location, a surge in traffic, or a callee that went silent.

use std::collections::BTreeMap;

use sitrep_model::format::clip;
use sitrep_model::{Claim, MINUTE, Metric, Outlier, Span, Time, attribute};

use super::context::Context;
use super::finding::{Finding, FindingKind, Strength};
use super::observed::Shifted;
use crate::outliers;

/// The share of the bad requests that a location must have to be the cause.
const MIN_LOCATION_SHARE: f64 = 0.75;
/// What names an instance for people, the best first.
const INSTANCE_NAMES: [&str; 3] = ["k8s.pod.name", "service.instance.id", "host.name"];
/// The sampled requests that an instance needs for their end to mean anything.
const MIN_INSTANCE_REQUESTS: usize = 10;

/// A dependency that may be at fault in a candidate's place.
pub struct Alternative {
    pub dependency: String,
    pub claim: Claim,
}

/// Finds what sets the service's bad requests apart.
pub fn outliers(context: &Context, service: &str, onset: Option<Time>) -> Vec<Outlier> {
    let requests = context.during.requests(service);
    // The pods that a restart replaced look healthy only because they served before the onset.
    let since_onset: Vec<&Span> = requests
        .iter()
        .copied()
        .filter(|request| onset.is_none_or(|onset| request.start >= onset + MINUTE))
        .collect();
    let slow_above = outliers::slow_above(requests, context.before.requests(service));
    outliers::find(&since_onset, slow_above)
}

/// Returns the zone, host or pod that most of the bad requests have in common.
pub fn location(outliers: &[Outlier]) -> Option<&Outlier> {
    let outlier = outliers.first()?;
    let has_most = outlier.with.bad as f64
        >= MIN_LOCATION_SHARE * (outlier.with.bad + outlier.without.bad) as f64;
    (outliers::is_place(&outlier.key) && has_most).then_some(outlier)
}

/// Returns the service's surge in traffic, if it could be the cause. Traffic that rises after the onset, or with it
/// but not at the callers, is retries.
pub fn surge<'a>(context: &Context<'a>, service: &str, onset: Option<Time>) -> Option<&'a Shifted> {
    let surge_at = |name: &str| {
        context
            .observed
            .shifts
            .iter()
            .find(|shifted| shifted.service == name && shifted.is_surge())
    };
    let surge = surge_at(service)?;
    let Some(onset) = onset else {
        return Some(surge);
    };
    let mut callers = context
        .during
        .calls
        .keys()
        .filter(|(_, callee)| *callee == service)
        .peekable();
    let is_from_upstream =
        callers.peek().is_none() || callers.any(|(caller, _)| surge_at(caller).is_some());
    let came_first =
        surge.shift.since < onset || (surge.shift.since <= onset + MINUTE && is_from_upstream);
    (came_first && surge.shift.until.is_none_or(|end| end > onset)).then_some(surge)
}

/// Finds a callee that fell silent near the onset. Without client spans, a callee that is down looks the same as a
/// caller that fails before it calls.
pub fn silent_callee(context: &Context, service: &str, onset: Option<Time>) -> Option<Alternative> {
    context
        .before
        .calls
        .iter()
        .find_map(|((caller, callee), calls)| {
            if *caller != service || calls.iter().any(|call| call.wait.is_some()) {
                return None;
            }
            let since = context.silent_since(callee)?;
            if onset.is_some_and(|onset| (since - onset).abs() > 2 * MINUTE) {
                return None;
            }
            let text = format!(
                "{callee} may be down: {service} calls it, and it stopped reporting at {}.",
                context.format_time(since)
            );
            let link = context.observed.links.metric(callee, &Metric::RequestRate);
            Some(Alternative {
                dependency: callee.clone(),
                claim: Claim { text, link },
            })
        })
}

fn instance_name(request: &Span) -> Option<&str> {
    attribute(&request.resource.attributes, &INSTANCE_NAMES)
}

/// Returns the name that people know an instance by, given the id that its metrics carry.
pub fn name_of_instance(context: &Context, service: &str, id: &str) -> String {
    let mut requests = context.during.requests(service).iter();
    let own = requests.find(|it| it.resource.attributes.iter().any(|(_, value)| value == id));
    clip(own.and_then(|it| instance_name(it)).unwrap_or(id), 60)
}

/// Says when a service that does not respond was last seen, or the one instance of it that has gone while others serve.
pub fn last_seen(context: &Context, service: &str) -> Option<Finding> {
    let mut instances: BTreeMap<Option<&str>, (usize, Time)> = BTreeMap::new();
    for request in context
        .before
        .requests(service)
        .iter()
        .chain(context.during.requests(service))
    {
        let (count, last) = instances.entry(instance_name(request)).or_default();
        *count += 1;
        *last = request.end().max(*last);
    }
    let calls = context
        .during
        .calls
        .iter()
        .filter(|((_, callee), _)| callee == service);
    let lost = calls
        .flat_map(|(_, calls)| calls)
        .filter(|call| call.is_lost);
    let first_lost = lost.clone().map(|call| call.sampled.span.start).min()?;
    let last_lost = lost.map(|call| call.sampled.span.start).max()?;
    let has_gone = |last: Time| last_lost - last >= MINUTE / 2;
    let newest = instances.values().map(|(_, last)| *last).max()?;
    let (instance, last) = if has_gone(newest) {
        (None, newest)
    } else {
        // One that left long before the calls began to fail was replaced.
        let gone = instances.iter().filter(|(_, (count, last))| {
            *count >= MIN_INSTANCE_REQUESTS && has_gone(*last) && first_lost - *last < 2 * MINUTE
        });
        let (name, (_, last)) = gone.max_by_key(|(_, (_, last))| *last)?;
        (Some(clip((*name)?, 60)), *last)
    };
    // The time from the minute before the onset to the window is in neither sample.
    let onsets = context.observed.shifts.iter().map(|it| it.shift.since);
    let onset = onsets.fold(first_lost, Time::min);
    let last = last.max(context.silent_since(service).unwrap_or(onset) - MINUTE);
    let who = match &instance {
        Some(name) => format!("{service}'s instance {name}"),
        None => service.to_owned(),
    };
    let text = format!("{who} was last seen at {}.", context.format_time(last));
    let claim = Claim::new(
        text,
        context.observed.links.metric(service, &Metric::RequestRate),
    );
    Some(Finding {
        instance,
        ..Finding::new(service, FindingKind::LastSeen, Strength::Supporting, claim)
    })
}
