//! Combines the analyses of a window and of its baseline into a brief.

mod candidates;
mod changes;
mod context;
mod finding;
mod from_metrics;
mod from_traces;
mod gaps;
mod gauge;
mod impact;
mod lead;
mod links;
mod map;
mod observed;
mod regression;
mod skipped_steps;
mod suspects;
mod symptoms;
mod verdict;

use std::mem;

use sitrep_model::{Brief, Metric};

use crate::profile::{Profile, Routes, Traces};
use context::Context;
pub use gauge::{Gauge, Resource};
use lead::Ranking;
pub use links::Links;
pub use observed::{Observed, Shifted, baseline};

/// Computes the brief: its lead, symptoms, ranked suspects, weighed changes and the service map.
pub fn write(mut observed: Observed) -> Brief {
    let during = Traces::from(mem::take(&mut observed.during));
    let before = Traces::from(mem::take(&mut observed.before));
    let routes = Routes::learn([&during, &before]);
    let context = Context {
        observed: &observed,
        during: Profile::of(&during, &routes),
        before: Profile::of(&before, &routes),
    };

    let mut findings = from_traces::findings(&context);
    findings.extend(skipped_steps::findings(&context));
    findings.extend(from_metrics::findings(&context));
    let candidates = candidates::rank(&context, findings);
    let symptoms = symptoms::describe(&context);
    let unchecked = gaps::describe(&context);
    let is_degraded = symptoms
        .iter()
        .any(|symptom| symptom.metric != Metric::RequestRate);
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
        window: observed.window,
        baseline: observed.baseline,
        symptoms,
        suspects,
        changes,
        unchecked,
        map: map::build(&context, &candidates),
    }
}
