//! Combines the analyses of a window and of its baseline into a brief.

mod backends;
mod candidates;
mod changes;
mod context;
mod episode;
mod explanations;
mod finding;
mod from_cluster;
mod from_gauges;
mod from_logs;
mod from_metrics;
mod from_models;
mod from_traces;
mod gaps;
mod gauge;
mod impact;
mod lead;
mod links;
mod map;
mod observed;
mod providers;
mod ranking;
mod regression;
mod skipped_steps;
mod suspects;
mod symptoms;
mod verdict;

use std::mem;

use sitrep_model::Brief;

use crate::profile::{Profile, Routes, Traces};
use context::Context;
pub use episode::Episode;
pub use gauge::{Gauge, Resource};
use lead::Ranking;
pub use links::Links;
pub use observed::{Observed, Shifted, Vitals};

/// Computes the brief: its lead, symptoms, ranked suspects, weighed changes and the service map.
pub fn write(mut observed: Observed) -> Brief {
    let during = Traces::from(mem::take(&mut observed.during));
    let before = Traces::from(mem::take(&mut observed.before));
    let routes = Routes::learn([&during, &before]);
    let earlier_shifts = observed.take_earlier_shifts();
    let context = Context::new(
        &observed,
        Profile::of(&during, &routes),
        Profile::of(&before, &routes),
    );

    let mut findings = from_traces::findings(&context);
    findings.extend(from_models::findings(&context));
    providers::attribute(&context, &mut findings);
    findings.extend(from_metrics::findings(&context, &findings));
    findings.extend(skipped_steps::findings(&context));
    findings.extend(from_gauges::findings(&context));
    findings.extend(from_logs::findings(&context));
    findings.extend(from_cluster::findings(&context));
    let candidates = ranking::rank(&context, findings);
    let symptoms = symptoms::describe(&context, &earlier_shifts);
    let unchecked = gaps::describe(&context);
    let is_degraded = observed.shifts.iter().any(|shifted| !shifted.is_surge());
    let has_trouble = is_degraded || !candidates.is_empty() || !observed.silent.is_empty();
    let changes = if has_trouble {
        changes::weigh(&context, &candidates)
    } else {
        Vec::new()
    };
    let suspects: Vec<_> = candidates
        .iter()
        .map(|candidate| suspects::explain(&context, candidate, &changes))
        .collect();
    let verdict = verdict::decide(&context, &suspects, is_degraded);
    let ranking = Ranking {
        candidates: &candidates,
        suspects: &suspects,
        changes: &changes,
    };
    Brief {
        verdict: verdict.conclusion(),
        lead: lead::write(&context, &verdict, &ranking),
        summary: verdict.summary(&context),
        lost_telemetry: gaps::lost_telemetry(&context, &verdict),
        window: observed.window,
        episode: observed.episode.window,
        baseline: observed.episode.baseline,
        symptoms,
        suspects,
        changes,
        unchecked,
        map: map::build(&context, &candidates),
    }
}
