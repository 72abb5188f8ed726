//! Sets a check's threshold and the requests that it needs, and tests figures against both.

use sitrep_model::{CheckFigures, CheckKind, CheckSubject, FixVerdict, SignatureCheck};

use crate::health::{NOTICEABLE_MS, may_be_chance};

/// Even a fault that hit every request takes this many to rule out, as they differ in ways that telemetry does not show.
const MIN_REQUESTS: usize = 20;
/// The chance that a version which is as bad as the incident stays under the threshold.
const MISS_CHANCE: f64 = 0.001;
/// A calm period without a failure still counts as having this percentage, as every service fails now and then.
const USUAL_ERROR_PERCENT: f64 = 0.1;
/// The same for one exception or one log line, which is far rarer.
const USUAL_MATCH_PERCENT: f64 = 0.001;
/// The share of requests that lie above the p95.
const TAIL: f64 = 0.05;
/// The share of slow requests that is assumed of an incident whose median was not slow. Percentiles do not give it.
const ASSUMED_SLOW_SHARE: f64 = 0.15;
/// Fewer slow requests than this may be a cold start.
const MIN_SLOW_REQUESTS: f64 = 5.0;

/// What a check's figures say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Fires,
    Quiet,
    TooFewRequests,
    /// The figure is over the threshold, with so few requests behind it that this may be chance.
    MayBeChance,
    /// Too many requests failed, and so may never have reached what the check is about.
    TooFewSucceeded,
    /// The service used to log, and this version's logs are missing.
    NoLogs,
}

impl Outcome {
    pub fn verdict(self) -> FixVerdict {
        match self {
            Outcome::Fires => FixVerdict::Back,
            Outcome::Quiet => FixVerdict::Fixed,
            _ => FixVerdict::NotExercised,
        }
    }
}

/// Whether a check tells the incident from the calm before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Holds,
    MissesIncident,
    FiresWhenCalm,
    /// No request of the incident matches, or its telemetry is gone.
    Unmeasured,
}

/// Returns the figure that is as many times the calm's as the incident's is of it.
fn threshold_between(kind: CheckKind, incident: f64, calm: f64) -> f64 {
    let middle = |usual: f64| (incident.max(calm) * calm.max(usual)).sqrt();
    let threshold = match kind {
        CheckKind::Latency => middle(0.0).max(calm + NOTICEABLE_MS / 2.0),
        CheckKind::Errors => middle(USUAL_ERROR_PERCENT).max(USUAL_ERROR_PERCENT),
        _ => middle(USUAL_MATCH_PERCENT).max(USUAL_MATCH_PERCENT),
    };
    // People read it, so it has two significant digits.
    format!("{threshold:.1e}").parse().unwrap_or(threshold)
}

/// Returns the requests after which a `faulty` share would almost surely have shown above `allowed`, by Chernoff's bound.
fn requests_to_tell(allowed: f64, faulty: f64) -> usize {
    let term = |share: f64, of: f64| {
        if share > 0.0 {
            share * (share / of).ln()
        } else {
            0.0
        }
    };
    let divergence = term(allowed, faulty) + term(1.0 - allowed, 1.0 - faulty);
    let requests = (-MISS_CHANCE.ln() / divergence).ceil() as usize;
    requests.max(MIN_REQUESTS)
}

fn has_slow_median(figures: &CheckFigures, threshold: f64) -> bool {
    figures.median_ms.is_some_and(|median| median > threshold)
}

fn requests_needed(kind: CheckKind, threshold: f64, incident: &CheckFigures) -> usize {
    if kind == CheckKind::Latency {
        let is_mostly_slow = has_slow_median(incident, threshold);
        return requests_to_tell(
            TAIL,
            if is_mostly_slow {
                0.5
            } else {
                ASSUMED_SLOW_SHARE
            },
        );
    }
    // A person's check may have no incident above its threshold, and then has to tell twice the threshold from it.
    let faulty = if incident.value > threshold {
        incident.value
    } else {
        2.0 * threshold
    };
    requests_to_tell(threshold / 100.0, faulty.min(100.0) / 100.0)
}

/// Makes a check from its figures. A `chosen` threshold is positive, and under 100 if it is a percentage.
pub fn calibrate(
    subject: CheckSubject,
    incident: CheckFigures,
    calm: CheckFigures,
    chosen: Option<f64>,
) -> SignatureCheck {
    let kind = subject.kind;
    let threshold = chosen.unwrap_or_else(|| threshold_between(kind, incident.value, calm.value));
    SignatureCheck {
        subject,
        threshold,
        is_threshold_chosen: chosen.is_some(),
        requests_needed: requests_needed(kind, threshold, &incident),
        incident,
        calm,
    }
}

fn is_beyond_chance(check: &SignatureCheck, figures: &CheckFigures) -> bool {
    if check.subject.kind != CheckKind::Latency {
        return !may_be_chance(figures.share(), check.threshold);
    }
    let is_mostly_slow = has_slow_median(figures, check.threshold);
    let slow_share = if is_mostly_slow { 0.5 } else { TAIL };
    figures.requests as f64 * slow_share >= MIN_SLOW_REQUESTS
}

pub fn judge(check: &SignatureCheck, figures: &CheckFigures) -> Outcome {
    if figures.value > check.threshold {
        return if is_beyond_chance(check, figures) {
            Outcome::Fires
        } else {
            Outcome::MayBeChance
        };
    }
    if figures.requests < check.requests_needed {
        return Outcome::TooFewRequests;
    }
    let succeeded = figures.requests.saturating_sub(figures.failed);
    if check.subject.kind != CheckKind::Errors && succeeded < check.requests_needed {
        return Outcome::TooFewSucceeded;
    }
    if check.calm.has_logs && !figures.has_logs {
        return Outcome::NoLogs;
    }
    Outcome::Quiet
}

pub fn fit(check: &SignatureCheck) -> Fit {
    if check.incident.requests == 0 {
        Fit::Unmeasured
    } else if judge(check, &check.incident) != Outcome::Fires {
        Fit::MissesIncident
    } else if check.calm.value > check.threshold {
        Fit::FiresWhenCalm
    } else {
        Fit::Holds
    }
}

/// Combines what each check says, in their order. One that fires decides, and "fixed" takes all of them.
pub fn verdict(checks: &[SignatureCheck], verdicts: &[FixVerdict]) -> FixVerdict {
    // Checks that the incident itself would pass prove nothing.
    let can_tell = checks.iter().any(|it| fit(it) != Fit::MissesIncident);
    if verdicts.contains(&FixVerdict::Back) {
        FixVerdict::Back
    } else if can_tell && !verdicts.contains(&FixVerdict::NotExercised) {
        FixVerdict::Fixed
    } else {
        FixVerdict::NotExercised
    }
}
