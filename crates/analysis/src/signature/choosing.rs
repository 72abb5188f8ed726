//! Picks the operations, exceptions and log lines that set an incident apart from the calm before it.

use sitrep_model::{CheckFigures, CheckKind, Level, OTHER_VALUES, Pattern, SignatureCheck, Trend};

use super::judging::{Fit, fit};
use crate::health::{CRITICAL_ERROR_PERCENT, is_slower, may_be_chance};
use crate::stats::{SIGNIFICANT, surprise};

/// A rate has to be this many times the other's, so that a threshold has room between them.
pub(super) const MIN_RATE_FACTOR: f64 = 3.0;
/// A percentile of fewer requests says little.
pub(super) const MIN_TIMED_REQUESTS: usize = 10;
const MAX_VALUES: usize = 2;
/// Every check has to be exercised, so a value with less than this share of the worst one's harm gets none.
const MIN_SHARE_OF_WORST: f64 = 0.2;
/// Likewise, an exception or a log line gets none if it needs this many times the requests that the other checks do.
const MAX_NEED_FACTOR: usize = 10;
const MAX_LOG_TEXTS: usize = 4;
/// Shorter text would be found in lines of all kinds.
const MIN_LOG_TEXT: usize = 10;

/// The requests that have one value of a key.
#[derive(Clone, Debug)]
pub struct Slice {
    pub value: String,
    pub figures: CheckFigures,
}

/// Checks whether the incident's figure is worse than the calm's by a wide margin, and by more than chance.
fn has_worsened(kind: CheckKind, incident: &CheckFigures, calm: &CheckFigures) -> bool {
    if kind == CheckKind::Latency {
        let are_enough = incident.requests.min(calm.requests) >= MIN_TIMED_REQUESTS;
        return are_enough && is_slower(incident.value, calm.value);
    }
    // Requests of a kind that is new with the incident have only the usual bound to be compared with.
    if calm.requests == 0 {
        return incident.value >= CRITICAL_ERROR_PERCENT
            && !may_be_chance(incident.share(), CRITICAL_ERROR_PERCENT);
    }
    incident.value >= MIN_RATE_FACTOR * calm.value
        && surprise(incident.share(), calm.share()) >= SIGNIFICANT
}

/// Lists the few values whose requests got worse, the most harmful first.
pub fn worsened(kind: CheckKind, incident: &[Slice], calm: &[Slice]) -> Vec<String> {
    let mut found = Vec::new();
    for Slice { value, figures } in incident {
        let before = calm.iter().find(|it| it.value == *value);
        let before = before.map(|it| it.figures).unwrap_or_default();
        let is_named = !value.is_empty() && value != OTHER_VALUES;
        if is_named && has_worsened(kind, figures, &before) {
            let harm = figures.requests as f64 * (figures.value - before.value);
            found.push((harm, value));
        }
    }
    found.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let worst = found.first().map_or(0.0, |(harm, _)| *harm);
    found.retain(|(harm, _)| *harm >= MIN_SHARE_OF_WORST * worst);
    found.truncate(MAX_VALUES);
    found.into_iter().map(|(_, value)| value.clone()).collect()
}

/// Lists text that finds the service's new or surging warnings and errors. Errors come first, and of those the new
/// ones, which name the fault where a surging one only says that a request failed.
pub fn log_texts(patterns: &[Pattern]) -> Vec<String> {
    let has_risen = |it: &&Pattern| matches!(it.trend, Trend::New | Trend::Surging);
    let mut risen = Vec::from_iter(patterns.iter().filter(has_risen));
    risen.retain(|it| it.level >= Level::Warn);
    risen.sort_by_key(|it| {
        std::cmp::Reverse((it.level >= Level::Error, it.trend == Trend::New, it.count))
    });
    let texts = risen.into_iter().map(Pattern::query);
    let long_enough = texts.filter(|text| text.len() >= MIN_LOG_TEXT);
    long_enough.take(MAX_LOG_TEXTS).collect()
}

/// Checks whether a derived check belongs in a signature that already has the `kept` ones.
pub fn is_worth_keeping(check: &SignatureCheck, kept: &[SignatureCheck]) -> bool {
    let kind = check.subject.kind;
    let is_detail = matches!(kind, CheckKind::Exception | CheckKind::Log);
    let most_needed = kept.iter().map(|it| it.requests_needed).max();
    let is_too_rare =
        most_needed.is_some_and(|most| check.requests_needed / MAX_NEED_FACTOR > most);
    fit(check) == Fit::Holds
        && has_worsened(kind, &check.incident, &check.calm)
        && !(is_detail && is_too_rare)
}
