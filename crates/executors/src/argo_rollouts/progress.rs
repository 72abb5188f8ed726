//! Judges an abort or an undo by the Rollout's status.

use serde_json::Value;

use super::history::{CURRENT_HASH, History, is_abort, without_empty_metadata};
use crate::executor::Progress;
use crate::kubernetes::mask::Secrets;
use crate::kubernetes::object::text;
use crate::kubernetes::patch::{TEMPLATE, value_in};

const NOT_OBSERVED: &str = "The Argo Rollouts controller has not acted yet.";

pub fn of(history: &History, patch: &str) -> Progress {
    if is_abort(patch) {
        of_abort(history, patch)
    } else {
        of_undo(history, patch)
    }
}

fn elsewhere(history: &History) -> Progress {
    Progress::Elsewhere(format!(
        "It is set to run {} ({}).",
        history.version(),
        history.label()
    ))
}

/// An aborted Rollout stays Degraded, so its pods and its traffic have to say when the abort has finished.
fn of_abort(history: &History, patch: &str) -> Progress {
    let status = &history.rollout["status"];
    if !history.is_aborted() || status["currentPodHash"] != value_in(patch, "test", CURRENT_HASH) {
        return elsewhere(history);
    }
    if status["abortedAt"].is_null() {
        return Progress::RollingOut(NOT_OBSERVED.to_owned());
    }
    let pods = |replica_set: Option<&Value>, field: &str| {
        replica_set
            .and_then(|set| set["status"][field].as_u64())
            .unwrap_or(0)
    };
    let desired = history.rollout["spec"]["replicas"].as_u64().unwrap_or(1);
    let available = pods(history.stable(), "availableReplicas");
    // Behind a router, the new pods stay up for a while without traffic.
    let is_drained = pods(history.current(), "replicas") == 0
        || status["canary"]["weights"]["canary"]["weight"] == 0
        || status["blueGreen"]["activeSelector"] == status["stableRS"];
    let summary = format!("The update is aborted: {available} of {desired} stable pods available");
    if !is_drained {
        Progress::RollingOut(format!("{summary}, and the new pods still get traffic."))
    } else if available < desired {
        Progress::RollingOut(format!("{summary}."))
    } else {
        Progress::Done(format!("{summary}."))
    }
}

fn of_undo(history: &History, patch: &str) -> Progress {
    let template = without_empty_metadata(history.workload["spec"]["template"].clone());
    if template != value_in(patch, "replace", TEMPLATE) {
        return elsewhere(history);
    }
    if !history.is_observed() {
        return Progress::RollingOut(NOT_OBSERVED.to_owned());
    }
    let status = &history.rollout["status"];
    let phase = status["phase"].as_str().unwrap_or("Progressing");
    let message = Secrets::of([&template]).quote(text(&status["message"]));
    let mut summary = format!("{} is {phase}", history.label());
    if !message.is_empty() {
        summary = format!("{summary}: {message}");
    }
    // Degraded alone is not final, as it can be the bad update's missed deadline.
    if history.is_aborted() || message.starts_with("InvalidSpec") {
        Progress::Stuck(format!("{summary}."))
    } else if phase == "Healthy" && !history.is_updating() {
        Progress::Done(format!("{summary}."))
    } else {
        Progress::RollingOut(format!("{summary}."))
    }
}
