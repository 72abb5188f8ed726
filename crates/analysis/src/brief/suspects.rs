//! Turns a candidate into a suspect: its cause, and the evidence for and against it.

use sitrep_model::{Cause, Claim, MINUTE, Outlier, Suspect, Time, WeighedChange};

use super::candidates::Candidate;
use super::context::Context;
use super::finding::FindingKind;
use super::observed::Shifted;
use super::{changes, symptoms};
use crate::outliers::place_name;

const MAX_EVIDENCE: usize = 4;

pub fn explain(context: &Context, candidate: &Candidate, changes: &[WeighedChange]) -> Suspect {
    let recovered_at = recovered_at(context, &candidate.service);
    let Diagnosis {
        cause,
        mut summary,
        reason,
    } = diagnose(context, candidate, changes, recovered_at.is_some());
    if let Some(end) = recovered_at {
        summary += &format!(" {}.", describe_recovery(context, &candidate.service, end));
    }
    let findings = candidate
        .findings
        .iter()
        .map(|finding| finding.claim.clone());
    let mut evidence: Vec<Claim> = reason
        .into_iter()
        .chain(findings)
        .take(MAX_EVIDENCE)
        .collect();
    if let Some(outlier) = candidate.outliers.first() {
        let claim = candidate.outlier_claim(context, outlier);
        if evidence.iter().all(|listed| listed.link != claim.link) {
            evidence.push(claim);
        }
    }
    Suspect {
        service: candidate.service.clone(),
        cause,
        summary,
        evidence,
        against: counter_evidence(context, candidate),
    }
}

struct Diagnosis {
    cause: Cause,
    summary: String,
    /// The evidence for this cause in particular.
    reason: Option<Claim>,
}

/// Picks the cause: a likely change, or else a location, or else a surge in traffic, or else the service itself.
fn diagnose(
    context: &Context,
    candidate: &Candidate,
    changes: &[WeighedChange],
    is_over: bool,
) -> Diagnosis {
    let finding = &candidate.findings[0];
    let headline = finding.headline(is_over);
    if let Some(WeighedChange { change, reason, .. }) = candidate.likely_change(changes) {
        Diagnosis {
            cause: Cause::of(change),
            summary: format!(
                "{headline}. Likely cause: {}.",
                changes::name_with_time(context, change)
            ),
            reason: Some(reason.clone()),
        }
    } else if let Some(location @ Outlier { key, value, .. }) = candidate.location() {
        Diagnosis {
            cause: Cause::Location {
                key: key.clone(),
                value: value.clone(),
            },
            summary: format!(
                "{headline}. Likely cause: a fault in {}.",
                place_name(key, value)
            ),
            reason: Some(candidate.outlier_claim(context, location)),
        }
    } else if let Some(surge) = candidate.surge {
        Diagnosis {
            cause: Cause::Traffic,
            summary: format!("{headline}. Likely cause: a traffic surge."),
            reason: Some(symptoms::claim(context, surge)),
        }
    } else {
        let cause = if finding.kind == FindingKind::Unreachable {
            Cause::Unreachable
        } else {
            Cause::Service
        };
        Diagnosis {
            cause,
            summary: format!("{headline}."),
            reason: None,
        }
    }
}

fn counter_evidence(context: &Context, candidate: &Candidate) -> Vec<Claim> {
    let observed = context.observed;
    let service = &candidate.service;
    let mut against: Vec<Claim> = candidate
        .alternative
        .iter()
        .map(|alternative| &alternative.claim)
        .chain(&candidate.against)
        .cloned()
        .collect();
    let has_baseline = observed
        .reporting
        .iter()
        .any(|(name, has_baseline)| name == service && *has_baseline);
    if has_baseline && observed.shifts.iter().all(Shifted::is_surge) {
        let text =
            "No service's error rate or p95 rose significantly, so users may not be affected."
                .to_owned();
        against.push(Claim {
            text,
            link: observed.links.charts(Some(service)),
        });
    }
    let earliest = observed
        .shifts
        .iter()
        .filter(|shifted| shifted.is_dated_degradation())
        .min_by_key(|shifted| shifted.shift.since);
    if let Some(earliest) = earliest
        && candidate
            .onset
            .is_some_and(|onset| onset - earliest.shift.since > 5 * MINUTE)
    {
        let Claim { text, link } = symptoms::claim(context, earliest);
        against.push(Claim {
            text: format!("Another symptom came first. {text}"),
            link,
        });
    }
    against
}

/// Returns when the last of a service's degradations ended, if all of them have.
pub fn recovered_at(context: &Context, service: &str) -> Option<Time> {
    // A service that is down has no metrics of its own, so its callers' stand in.
    let uses_callers = context.degradations(service).next().is_none();
    let is_relevant = |shifted: &&Shifted| {
        !shifted.is_surge()
            && (shifted.service == service
                || uses_callers && context.depends_on(&shifted.service, service))
    };
    let ends: Option<Vec<Time>> = context
        .observed
        .shifts
        .iter()
        .filter(is_relevant)
        .map(|shifted| shifted.shift.until)
        .collect();
    ends?.into_iter().max()
}

/// Says that a service recovered at `end`, or its callers if it has no symptoms of its own.
pub fn describe_recovery(context: &Context, service: &str, end: Time) -> String {
    let time = context.format_time(end);
    match context.degradations(service).next() {
        Some(_) => format!("{service} recovered at {time}"),
        None => format!("{service}'s callers recovered at {time}"),
    }
}
