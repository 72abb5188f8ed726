//! Finds past incidents that resemble the current one, and says why.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use sitrep_model::format::{clip, count};
use sitrep_model::{
    Brief, Cause, CauseKind, IncidentMemory, Pattern, Recall, RecoveryState, Signature, Similar,
    Symptom, Tally, Trend,
};

/// Bounds each list of a signature, and the list of tallies.
const MAX_LIST_LENGTH: usize = 8;
const MAX_SIMILAR: usize = 3;

fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    items
        .collect::<IndexSet<_>>()
        .into_iter()
        .take(MAX_LIST_LENGTH)
        .collect()
}

/// A change of model is recorded as a configuration change, but what cures other such changes does not cure it.
fn cause_kind(brief: &Brief, cause: &Cause) -> CauseKind {
    let mut changes = brief.changes.iter().map(|weighed| &weighed.change);
    if changes.any(|change| change.model_change().is_some() && Cause::of(change) == *cause) {
        CauseKind::Model
    } else {
        CauseKind::of(cause)
    }
}

/// Summarises an incident for matching. `service` is the incident's, and `is_silent` says that its telemetry had stopped.
pub fn signature(brief: &Brief, service: &str, is_silent: bool, patterns: &[Pattern]) -> Signature {
    let suspect = brief.suspects.first();
    let culprit = suspect.map_or(service, |suspect| &suspect.service);
    let unexplained = if is_silent {
        CauseKind::Silence
    } else {
        CauseKind::Unknown
    };
    let is_involved = |name: &str| name == service || name == culprit;
    let signal = |symptom: &Symptom| {
        let direction = if symptom.value > symptom.normal {
            "up"
        } else {
            "down"
        };
        format!("{} {direction}", symptom.metric.label().to_lowercase())
    };
    let signals = brief
        .symptoms
        .iter()
        .filter(|symptom| is_involved(&symptom.service))
        .map(signal);
    let affected = brief
        .symptoms
        .iter()
        .map(|symptom| symptom.service.as_str());
    let risen = patterns.iter().filter(|pattern| {
        matches!(pattern.trend, Trend::New | Trend::Surging) && is_involved(&pattern.service)
    });
    Signature {
        cause: suspect.map_or(unexplained, |suspect| cause_kind(brief, &suspect.cause)),
        culprit: culprit.to_owned(),
        services: distinct(
            [culprit, service]
                .into_iter()
                .chain(affected)
                .map(str::to_owned),
        ),
        signals: distinct(signals.chain(is_silent.then(|| "no telemetry".to_owned()))),
        patterns: distinct(risen.map(|pattern| clip(&pattern.template, 200))),
    }
}

/// What two lists have in common.
struct Overlap<'a> {
    common: Vec<&'a str>,
    /// The Jaccard index: the common items' share of all that either list has.
    share: f64,
}

fn overlap<'a>(ours: &'a [String], theirs: &[String]) -> Overlap<'a> {
    let common: Vec<&str> = ours
        .iter()
        .filter(|item| theirs.contains(item))
        .map(String::as_str)
        .collect();
    let share = common.len() as f64 / (ours.len() + theirs.len() - common.len()).max(1) as f64;
    Overlap { common, share }
}

struct Match {
    score: f64,
    similar: Similar,
}

/// Scores a past incident against a signature. Returns `None` if the two are not similar.
fn compare(ours: &Signature, memory: IncidentMemory) -> Option<Match> {
    let theirs = &memory.signature;
    let Overlap {
        common: signals,
        share: signal_share,
    } = overlap(&ours.signals, &theirs.signals);
    let Overlap {
        common: patterns,
        share: pattern_share,
    } = overlap(&ours.patterns, &theirs.patterns);
    let service_share = overlap(&ours.services, &theirs.services).share;
    let both_known = ours.cause != CauseKind::Unknown && theirs.cause != CauseKind::Unknown;
    let same_cause = both_known && ours.cause == theirs.cause;
    let same_culprit = ours.culprit == theirs.culprit;
    let logs_agree = pattern_share > 0.5 || ours.patterns.is_empty() && theirs.patterns.is_empty();
    // Nearly every incident has errors or latency. Without a cause to go by, all else has to agree.
    let is_similar = if both_known {
        same_cause && !signals.is_empty()
    } else {
        same_culprit && signal_share >= 0.5 && logs_agree
    };
    if !is_similar {
        return None;
    }
    let alike = [
        same_cause.then(|| format!("same cause: {}", ours.cause.phrase())),
        same_culprit.then(|| format!("both in {}", ours.culprit)),
        Some(signals.join(", ")),
        (!patterns.is_empty())
            .then(|| format!("{} in common", count(patterns.len(), "log pattern"))),
    ];
    let only_now: Vec<&str> = ours
        .signals
        .iter()
        .map(String::as_str)
        .filter(|signal| !signals.contains(signal))
        .collect();
    let unlike = [
        (!same_culprit).then(|| format!("that one was in {}", theirs.culprit)),
        (!only_now.is_empty()).then(|| format!("new this time: {}", only_now.join(", "))),
        (patterns.is_empty() && !logs_agree).then(|| "no log pattern in common".to_owned()),
    ];
    let score = 3.0 * f64::from(same_cause)
        + 2.0 * f64::from(same_culprit)
        + 3.0 * pattern_share
        + 2.0 * signal_share
        + service_share;
    let alike = alike.into_iter().flatten().collect();
    let unlike = unlike.into_iter().flatten().collect();
    Some(Match {
        score,
        similar: Similar {
            memory,
            alike,
            unlike,
        },
    })
}

/// Returns the most similar past incidents, and tallies what was tried in all similar ones. Ties keep the order of `memories`.
pub fn recall(ours: &Signature, memories: Vec<IncidentMemory>) -> Recall {
    let mut found: Vec<_> = memories
        .into_iter()
        .filter_map(|memory| compare(ours, memory.corrected()))
        .collect();
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut tallies: IndexMap<&str, Tally> = IndexMap::new();
    for attempt in found
        .iter()
        .flat_map(|matched| &matched.similar.memory.attempts)
    {
        let tally = tallies.entry(&attempt.kind).or_insert(Tally {
            kind: attempt.kind.clone(),
            ..Tally::default()
        });
        tally.tried += 1;
        tally.followed_by_recovery += usize::from(attempt.then == RecoveryState::Recovered);
        tally.no_recovery += usize::from(attempt.then == RecoveryState::NotRecovered);
    }
    let mut tallies: Vec<Tally> = tallies.into_values().collect();
    tallies.sort_by_key(|tally| Reverse((tally.followed_by_recovery, tally.tried)));
    tallies.truncate(MAX_LIST_LENGTH);
    Recall {
        total: found.len(),
        similar: found
            .into_iter()
            .take(MAX_SIMILAR)
            .map(|matched| matched.similar)
            .collect(),
        tallies,
    }
}
