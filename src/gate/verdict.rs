//! What the figures before and after a change say of recovery.

use sitrep_analysis::health::has_fallen;
use sitrep_model::{CheckResult, Conditions, HypothesisStatus, Recovery, RecoveryState, format};

use super::criteria::is_unread;

pub(super) struct Verdict {
    pub state: RecoveryState,
    pub why: String,
}

pub(super) fn unverified(why: impl Into<String>) -> Verdict {
    Verdict {
        state: RecoveryState::Unverified,
        why: why.into(),
    }
}

/// Checks whether a few failures after a change leave its recovery beyond doubt. If the error rate was the trouble, it
/// has to have clearly fallen.
fn is_excused(before: Option<&CheckResult>, after: &CheckResult) -> bool {
    let (Some(before), Some(failures)) = (before, after.chance_failures()) else {
        return false;
    };
    before.status() != HypothesisStatus::Refuted
        || before
            .failures
            .is_some_and(|before| has_fallen(before.share, failures))
}

/// Judges the figures after a change. `fell_silent` says that a service which had traffic had none just before it.
pub(super) fn judge(conditions: &Conditions, recovery: &Recovery, fell_silent: bool) -> Verdict {
    let (traffic, others): (Vec<&CheckResult>, Vec<&CheckResult>) = recovery
        .after
        .iter()
        .partition(|result| result.check.is_of_traffic());
    let first_with = |results: &[&CheckResult], status| {
        results
            .iter()
            .find(|result| result.status() == status)
            .map(|result| result.sentence())
    };
    let failed_probe = recovery.probes.iter().find_map(|probe| {
        let after = probe.after.as_ref().filter(|after| !after.ok)?;
        Some(format!("{} gives {}.", probe.request, after.text))
    });
    if let Some(why) = first_with(&others, HypothesisStatus::Refuted).or(failed_probe) {
        return Verdict {
            state: RecoveryState::NotRecovered,
            why,
        };
    }
    if let Some(unread) = recovery.after.iter().find(|result| is_unread(result)) {
        return unverified(unread.sentence());
    }
    if conditions.lacks_baseline {
        return unverified(
            "The usual figures could not be read when this was planned, so its checks prove too little.",
        );
    }
    if let Some(why) = first_with(&traffic, HypothesisStatus::Refuted)
        .or(first_with(&traffic, HypothesisStatus::Untestable))
    {
        return unverified(format!("No traffic is not recovery. {why}"));
    }
    let mut caveats = Vec::new();
    for (index, after) in recovery.after.iter().enumerate() {
        if after.status() != HypothesisStatus::Untestable {
            continue;
        }
        if !is_excused(recovery.before.get(index), after) {
            return unverified(after.sentence());
        }
        caveats.push(after.sentence());
    }
    let was_failing = fell_silent
        || HypothesisStatus::of(&recovery.before) == HypothesisStatus::Refuted
        || recovery.probes.iter().any(|probe| !probe.before.ok);
    if !was_failing {
        return unverified(
            "No check failed before the change, so they cannot show that it helped.",
        );
    }
    let every = if caveats.is_empty() {
        "Every"
    } else {
        "Every other"
    };
    let soak_time = format::duration(conditions.soak_time);
    let mut sentences = caveats;
    sentences.push(format!(
        "{every} check has held for {soak_time}, on data from after the change."
    ));
    let why = sentences.join(" ");
    Verdict {
        state: RecoveryState::Recovered,
        why,
    }
}
