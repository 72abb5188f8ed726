//! Ranks services by the findings against them, and gathers what might explain each one's trouble.

use std::collections::BTreeMap;

use sitrep_model::format::clip;
use sitrep_model::{Blame, Claim, MINUTE, Metric, Outlier, Span, Time, WeighedChange};

use super::context::Context;
use super::finding::Finding;
use super::observed::Shifted;
use super::regression::has_worsened;
use crate::outliers;

/// The weight that makes a service a candidate.
const MIN_WEIGHT: f64 = 2.5;
const MAX_CANDIDATES: usize = 5;
/// Scales all findings but the strongest, as findings of one fault are not independent.
const SECONDARY_FACTOR: f64 = 0.3;
/// Scales evidence that a callee's trouble would explain, or that has no link to the incident's service.
const DISCOUNT_FACTOR: f64 = 0.3;
/// The share of the first candidate's weight below which another is noise.
const MIN_SHARE_OF_FIRST: f64 = 0.3;
/// The share of the bad requests that a location must have to be the cause.
const MIN_LOCATION_SHARE: f64 = 0.75;

/// A suspected service, before changes have been weighed.
pub struct Candidate<'a> {
    pub service: String,
    weight: f64,
    /// The strongest finding of each kind, the strongest first.
    pub findings: Vec<Finding>,
    /// The reasons for which its weight was reduced.
    pub against: Vec<Claim>,
    pub outliers: Vec<Outlier>,
    /// When its own metrics changed, or else those of a service that calls it.
    pub onset: Option<Time>,
    /// A fault in one of its dependencies that would produce the same evidence.
    pub alternative: Option<Alternative>,
    /// A rise in its traffic that came no later than the onset.
    pub surge: Option<&'a Shifted>,
}

/// A dependency that may be at fault in a candidate's place.
pub struct Alternative {
    pub dependency: String,
    pub claim: Claim,
}

impl<'a> Candidate<'a> {
    fn new(
        context: &Context<'a>,
        service: String,
        weight: f64,
        findings: Vec<Finding>,
        against: Vec<Claim>,
    ) -> Candidate<'a> {
        let onset = onset(context, &service);
        let surge = surge(context, &service, onset);
        let requests = context.during.requests(&service);
        // The pods that a restart replaced look healthy only because they served before the onset.
        let since_onset: Vec<&Span> = requests
            .iter()
            .copied()
            .filter(|request| onset.is_none_or(|onset| request.start >= onset + MINUTE))
            .collect();
        let outliers = outliers::find(
            &since_onset,
            outliers::slow_above(requests, context.before.requests(&service)),
        );
        let alternative =
            silent_callee(context, &service, onset).or_else(|| shared_database(context, &service));
        Candidate {
            service,
            weight,
            findings,
            against,
            outliers,
            onset,
            alternative,
            surge,
        }
    }

    /// Returns the zone, host or pod that most of the service's bad requests have in common.
    pub fn location(&self) -> Option<&Outlier> {
        let outlier = self.outliers.first()?;
        let has_most = outlier.with.bad as f64
            >= MIN_LOCATION_SHARE * (outlier.with.bad + outlier.without.bad) as f64;
        (outliers::is_place(&outlier.key) && has_most).then_some(outlier)
    }

    /// Returns the change to the service that is its likely cause.
    pub fn likely_change<'c>(&self, changes: &'c [WeighedChange]) -> Option<&'c WeighedChange> {
        changes.iter().find(|weighed| {
            weighed.blame == Blame::Likely && weighed.change.release.service == self.service
        })
    }

    /// Describes one of the service's outliers.
    pub fn outlier_claim(
        &self,
        context: &Context,
        Outlier {
            key,
            value,
            with,
            without,
            ..
        }: &Outlier,
    ) -> Claim {
        let text = format!(
            "{} of {}'s sampled requests with {key}={} fail or are slow, compared with {} of the rest.",
            with.percent(),
            self.service,
            clip(value, 60),
            without.percent()
        );
        Claim {
            text,
            link: context.observed.links.outliers(&self.service),
        }
    }
}

/// Adds up the weights of findings that are sorted strongest first.
fn total_weight(findings: &[Finding]) -> f64 {
    let Some((strongest, others)) = findings.split_first() else {
        return 0.0;
    };
    strongest.weight + SECONDARY_FACTOR * others.iter().map(|finding| finding.weight).sum::<f64>()
}

/// Turns findings into candidates, the likeliest first.
pub fn rank<'a>(context: &Context<'a>, mut findings: Vec<Finding>) -> Vec<Candidate<'a>> {
    let links = &context.observed.links;
    let strongest_first = |a: &Finding, b: &Finding| b.weight.total_cmp(&a.weight);
    findings.sort_by(strongest_first);
    let mut by_service: BTreeMap<String, Vec<Finding>> = BTreeMap::new();
    for finding in findings {
        let kept = by_service.entry(finding.service.clone()).or_default();
        if kept.iter().all(|other| other.kind != finding.kind) {
            kept.push(finding);
        }
    }
    let raw_weights: BTreeMap<String, f64> = by_service
        .iter()
        .map(|(service, findings)| (service.clone(), total_weight(findings)))
        .collect();
    let raw_weight = |service: &str| raw_weights.get(service).copied().unwrap_or_default();

    let mut candidates = Vec::new();
    for (service, mut findings) in by_service {
        let mut against = Vec::new();
        let worst_callee = context
            .downstream(&service)
            .into_iter()
            .max_by(|a, b| raw_weight(a).total_cmp(&raw_weight(b)));
        if let Some(callee) = worst_callee
            && raw_weight(callee) >= MIN_WEIGHT.max(0.6 * raw_weight(&service))
        {
            for finding in findings
                .iter_mut()
                .filter(|finding| finding.kind.can_be_inherited())
            {
                finding.weight *= DISCOUNT_FACTOR;
            }
            findings.sort_by(strongest_first);
            let text = format!("{service} depends on {callee}, which is also unhealthy.");
            against.push(Claim {
                text,
                link: links.charts(Some(callee)),
            });
        }
        let mut weight = total_weight(&findings);
        if let Some(focus) = context.observed.focus.as_deref()
            && is_unrelated(context, focus, &service)
        {
            weight *= DISCOUNT_FACTOR;
            let text = format!("No sampled trace connects {service} with {focus}.");
            against.push(Claim {
                text,
                link: links.traces(Some(focus), None),
            });
        }
        if weight >= MIN_WEIGHT {
            candidates.push(Candidate::new(context, service, weight, findings, against));
        }
    }
    candidates.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let cutoff = candidates
        .first()
        .map_or(0.0, |first| first.weight * MIN_SHARE_OF_FIRST);
    let kept = candidates.iter().take(MAX_CANDIDATES);
    let kept = kept.filter(|candidate| candidate.weight >= cutoff).count();
    // However large the faults that have ended, they do not crowd out the likeliest one that goes on.
    let goes_on = |candidate: &Candidate| {
        let mut shifts = context.degradations(&candidate.service);
        shifts.any(|shifted| shifted.shift.until.is_none())
    };
    let have_ended = |candidate: &Candidate| {
        context.degradations(&candidate.service).next().is_some() && !goes_on(candidate)
    };
    let left_out = candidates.split_off(kept);
    if candidates.iter().all(have_ended) {
        candidates.extend(left_out.into_iter().find(goes_on));
    }
    candidates
}

/// Returns whether both services are traced and neither depends on the other.
fn is_unrelated(context: &Context, focus: &str, service: &str) -> bool {
    service != focus
        && context.is_traced(focus)
        && context.is_traced(service)
        && !context.depends_on(focus, service)
        && !context.depends_on(service, focus)
}

fn onset(context: &Context, service: &str) -> Option<Time> {
    let dated = || {
        context
            .observed
            .shifts
            .iter()
            .filter(|shifted| shifted.is_dated_degradation())
    };
    let own = dated()
        .filter(|shifted| shifted.service == service)
        .map(|shifted| shifted.shift.since);
    let of_callers = dated()
        .filter(|shifted| context.depends_on(&shifted.service, service))
        .map(|shifted| shifted.shift.since);
    own.chain(context.silent_since(service))
        .min()
        .or_else(|| of_callers.min())
}

/// Returns the service's surge in traffic, if it could be the cause. Traffic that rises after the onset, or with it
/// but not at the callers, is retries.
fn surge<'a>(context: &Context<'a>, service: &str, onset: Option<Time>) -> Option<&'a Shifted> {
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
fn silent_callee(context: &Context, service: &str, onset: Option<Time>) -> Option<Alternative> {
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
                dependency: (*callee).to_owned(),
                claim: Claim { text, link },
            })
        })
}

/// Finds a database whose calls have worsened both from this service and from another.
fn shared_database(context: &Context, service: &str) -> Option<Alternative> {
    let is_worse = |edge @ (client, _): &&(&str, String)| {
        let before = context
            .before
            .queries
            .get(*edge)
            .map_or(&[][..], Vec::as_slice);
        has_worsened(context, client, &context.during.queries[*edge], before)
    };
    let edges = || context.during.queries.keys();
    edges().filter(|(client, _)| *client == service).filter(is_worse).find_map(|(_, database)| {
        let (other, _) = edges().filter(|(client, target)| *client != service && target == database).find(is_worse)?;
        let text = format!("The database {database} may be at fault: queries from both {service} and {other} got worse.");
        let link = context.observed.links.metric(other, &Metric::DbLatency);
        Some(Alternative { dependency: database.clone(), claim: Claim { text, link } })
    })
}
