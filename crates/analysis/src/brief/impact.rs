//! Writes the first line of a brief: what is broken, how badly and since when.

use std::collections::BTreeSet;

use sitrep_model::format::{clip, count, value};
use sitrep_model::{Claim, Metric, Share};

use super::candidates::Candidate;
use super::context::Context;
use super::observed::Shifted;
use super::symptoms::{describe_normal, describe_period};
use super::verdict::{Verdict, relevant_new_service};
use crate::cluster::Severity;

const NO_RISE: &str = "No significant rise in error rate or latency.";
const UNREAD: &str = "Unknown: some telemetry could not be read.";

pub fn describe(context: &Context, verdict: &Verdict, suspect: Option<&Candidate>) -> Claim {
    if let Some(service) = most_affected(context, suspect) {
        return from_metrics(context, service);
    }
    if let Some(claim) = suspect.and_then(|suspect| from_traces(context, suspect)) {
        return claim;
    }
    let observed = context.observed;
    if let Some((service, since)) = observed.silent.first() {
        let since = context.format_time(*since);
        return Claim::new(
            format!("Unknown: {service} has reported no requests since {since}."),
            observed.links.metric(service, &Metric::RequestRate),
        );
    }
    if let Some(fault) = suspect
        .and_then(Candidate::fault)
        .filter(|it| it.severity == Severity::Outage)
    {
        let down = match &fault.affected[..] {
            [] => fault.name.clone(),
            affected => clip(&affected.join(", "), 120),
        };
        let state = if fault.affected.is_empty() && !fault.is_of_routing {
            "has no ready pods"
        } else {
            "may be unable to serve"
        };
        let text = format!(
            "Unknown, as no request shows it. {down} {state}, since {}.",
            context.format_time(fault.since)
        );
        return Claim::new(text, observed.links.infrastructure(None));
    }
    let has_baseline = context.reporting().any(|(_, has_baseline)| has_baseline);
    let has_requests = context.during.traces > 0 || context.reporting().next().is_some();
    match verdict {
        Verdict::SourceFailed(_) | Verdict::TooLittleRead(_) => context.overview(UNREAD),
        Verdict::NoData => context.overview("Unknown: there is no telemetry in this window."),
        Verdict::NoRequests(service) => context.overview(format!(
            "Unknown: {service} reported no requests in this window."
        )),
        Verdict::PartlyRead(_) => context
            .overview("No significant rise in error rate or latency in the data that was read."),
        Verdict::NoChange | Verdict::SuspectFound(_) if !has_requests => {
            context.overview("Unknown: no traces or metrics count the requests.")
        }
        Verdict::NoChange => context.overview(NO_RISE),
        Verdict::SuspectFound(_) if has_baseline => context.overview(NO_RISE),
        _ => without_baseline(context),
    }
}

/// Picks the degraded service to report on: the incident's, or else one that is still degraded, the suspect before the
/// others, and then the one with the most errors or the highest latency.
pub fn most_affected<'a>(context: &Context<'a>, suspect: Option<&Candidate>) -> Option<&'a str> {
    let observed = context.observed;
    let priority = |shifted: &Shifted| {
        (
            observed.focus.as_ref() == Some(&shifted.service),
            shifted.shift.until.is_none(),
            shifted.metric != Metric::DbLatency,
            suspect.is_some_and(|suspect| suspect.service == shifted.service),
            shifted.metric == Metric::ErrorRate,
        )
    };
    observed
        .shifts
        .iter()
        .filter(|shifted| !shifted.is_surge())
        .max_by(|a, b| {
            priority(a)
                .cmp(&priority(b))
                .then(a.shift.value.total_cmp(&b.shift.value))
        })
        .map(|shifted| shifted.service.as_str())
}

/// Gives the errors and the latency of a degraded service.
fn from_metrics(context: &Context, service: &str) -> Claim {
    let observed = context.observed;
    let mut rises: Vec<&Shifted> = context.degradations(service).collect();
    let is_ongoing = rises.iter().any(|rise| rise.shift.until.is_none());
    if is_ongoing {
        rises.retain(|rise| rise.shift.until.is_none());
    }
    // Users do not see database latency, so it is given only if there is nothing else.
    if rises.iter().any(|rise| rise.metric != Metric::DbLatency) {
        rises.retain(|rise| rise.metric != Metric::DbLatency);
    }
    rises.sort_by_key(|rise| rise.metric != Metric::ErrorRate);
    let figures: Vec<String> = rises.iter().map(|rise| describe_figure(rise)).collect();
    let link = observed.links.metric(service, &rises[0].metric);

    rises.sort_by_key(|rise| rise.shift.since);
    let until = rises.iter().filter_map(|rise| rise.shift.until).max();
    let period = describe_period(context, &rises[0].shift, until);

    // An incident names the service that matters. Without one, the number of services gives the extent.
    let others: BTreeSet<&str> = observed
        .shifts
        .iter()
        .filter(|other| !other.is_surge() && other.service != service)
        .map(|other| other.service.as_str())
        .collect();
    let extent = if observed.focus.is_some() || others.is_empty() {
        String::new()
    } else {
        format!("; {} affected", count(others.len(), "more service"))
    };
    let silence = context
        .silent_since(service)
        .map_or(String::new(), |since| {
            format!(
                " It has reported no requests since {}.",
                context.format_time(since)
            )
        });
    Claim::new(
        format!(
            "{service}: {}, {period}{extent}.{silence}",
            figures.join(" and ")
        ),
        link,
    )
}

fn describe_figure(Shifted { metric, shift, .. }: &Shifted) -> String {
    let figure = value(shift.value, metric.unit());
    let normal = describe_normal(shift, metric.unit());
    let is_over = shift.until.is_some();
    let verb = if is_over { "was" } else { "is" };
    match metric {
        Metric::ErrorRate if is_over => format!("{figure} of requests failed {normal}"),
        Metric::ErrorRate => format!("{figure} of requests fail {normal}"),
        Metric::P50Latency => format!("p50 {verb} {figure} {normal}"),
        Metric::P95Latency => format!("p95 {verb} {figure} {normal}"),
        other => format!("{} {verb} {figure} {normal}", other.label().to_lowercase()),
    }
}

/// Gives the suspect's strongest finding that is about requests. Traces can show what is too small or too recent to
/// move a service's metrics.
fn from_traces(context: &Context, suspect: &Candidate) -> Option<Claim> {
    let start = match suspect.onset {
        Some(onset) => format!(", since {}", context.format_time(onset)),
        None => "; start time unknown".to_owned(),
    };
    suspect.findings.iter().find_map(|finding| {
        let text = format!("{}: {}{start}.", suspect.service, finding.impact.as_ref()?);
        Some(Claim::new(text, &finding.claim.link))
    })
}

fn without_baseline(context: &Context) -> Claim {
    let failures = |service: &str| {
        let requests = context.during.requests(service);
        Share {
            bad: requests.iter().filter(|request| request.failed).count(),
            of: requests.len(),
        }
    };
    match relevant_new_service(context).map(|service| (service, failures(service))) {
        Some((service, failed)) if failed.bad > 0 => Claim::new(
            format!(
                "{service}: {} of {} sampled requests fail, with no baseline to compare with.",
                failed.percent(),
                failed.of
            ),
            context.observed.links.metric(service, &Metric::ErrorRate),
        ),
        _ if !context.observed.skipped.is_empty() => context.overview(UNREAD),
        _ => context.overview("Unknown: there are too few earlier requests to compare with."),
    }
}
