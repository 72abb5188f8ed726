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
    let recovered_at = candidate.ended_at;
    let Diagnosis {
        cause,
        mut summary,
        reason,
    } = diagnose(context, candidate, changes, recovered_at.is_some());
    if let Some(end) = recovered_at {
        summary += &format!(" {}.", describe_recovery(context, &candidate.service, end));
    }
    let findings = candidate.findings.iter().map(|finding| &finding.claim);
    let instance = candidate.of_one_instance().map(|finding| &finding.claim);
    let main = findings
        .clone()
        .take(usize::from(reason.is_none() || candidate.fault().is_some()));
    let mut evidence: Vec<Claim> = Vec::new();
    for claim in main.chain(&reason).chain(instance).chain(findings) {
        if evidence.len() < MAX_EVIDENCE && !evidence.contains(claim) {
            evidence.push(claim.clone());
        }
    }
    if let Some(outlier) = candidate.outliers.first() {
        let claim = candidate.outlier_claim(context, outlier);
        if evidence.iter().all(|listed| listed.link != claim.link) {
            evidence.push(claim);
        }
    }
    Suspect {
        service: candidate.service.clone(),
        kind: candidate.kind,
        unrelated: candidate.is_unrelated,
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

/// Picks the cause: what the cluster shows, or else a likely change, or else a location, or else a surge in traffic, or else the service itself.
fn diagnose(
    context: &Context,
    candidate: &Candidate,
    changes: &[WeighedChange],
    is_over: bool,
) -> Diagnosis {
    let finding = &candidate.findings[0];
    let headline = finding.headline(is_over);
    let likely = candidate.likely_change(changes);
    if let Some(fault) = candidate.fault() {
        Diagnosis {
            cause: likely.map_or(Cause::Kubernetes, |weighed| Cause::of(&weighed.change)),
            summary: format!("{}.", fault.with_start(context.observed.window.to)),
            reason: likely.map(|weighed| weighed.reason.clone()),
        }
    } else if let Some(WeighedChange { change, reason, .. }) = likely {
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
            summary: match candidate.of_one_instance() {
                Some(instance) => {
                    format!("{headline}. Likely cause: {}.", instance.headline(is_over))
                }
                None => format!(
                    "{headline}. Likely cause: a fault in {}.",
                    place_name(key, value)
                ),
            },
            reason: Some(candidate.outlier_claim(context, location)),
        }
    } else if let Some(surge) = candidate.surge {
        Diagnosis {
            cause: Cause::Traffic,
            summary: format!("{headline}. Likely cause: a traffic surge."),
            reason: Some(symptoms::claim(context, surge)),
        }
    } else {
        let cause = if matches!(
            finding.kind,
            FindingKind::Unreachable | FindingKind::NamedInLogs
        ) {
            Cause::Unreachable
        } else {
            Cause::Service
        };
        Diagnosis {
            cause,
            summary: match candidate.of_one_instance() {
                Some(instance) => format!("{}.", instance.headline(is_over)),
                None => format!("{headline}."),
            },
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
    let has_baseline = context
        .reporting()
        .any(|reporting| reporting == (service, true));
    // The first minutes of failures show in traces before any metric can confirm them.
    let episode = observed.episode.window;
    let is_too_early = episode.to - episode.from < 3 * MINUTE
        && matches!(
            candidate.findings[0].kind,
            FindingKind::Failing | FindingKind::Unreachable
        );
    // A reply that is cut off reaches the user as a success, and a loop costs money even if nobody waits for it.
    let moves_no_metric = matches!(
        candidate.findings[0].kind,
        FindingKind::RepliesCutOff | FindingKind::AgentLoop
    );
    if has_baseline
        && !is_too_early
        && !moves_no_metric
        && observed.shifts.iter().all(Shifted::is_surge)
    {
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

/// Says that a service recovered at `end`, or its callers if it has no symptoms of its own.
pub fn describe_recovery(context: &Context, service: &str, end: Time) -> String {
    let time = context.format_time(end);
    let is_by_callers =
        context.degradations(service).next().is_none() && context.recovered_at(service).is_some();
    if is_by_callers {
        format!("{service}'s callers recovered at {time}")
    } else {
        format!("{service} recovered at {time}")
    }
}
