//! Finds work that a service no longer does. An early return or a swallowed exception fails no span, and shows only so.

use std::collections::BTreeMap;

use sitrep_model::format::clip;
use sitrep_model::{Claim, Share, Span};

use super::context::Context;
use super::finding::{Finding, FindingKind, Strength};
use crate::profile::Step;
use crate::stats::{SIGNIFICANT, surprise};

/// A step that this share of spans took is unconditional, and not a branch.
const UNCONDITIONAL_SHARE: f64 = 0.98;
const USUAL_SHARE: f64 = 0.75;

/// How many of a service's spans skipped one step.
struct Skips<'a> {
    before: Share,
    during: Share,
    /// A span of the operation that skips the step most often.
    example: &'a Span,
    /// How often the operation of `example` skips the step.
    example_count: usize,
}

pub fn findings(context: &Context) -> Vec<Finding> {
    let mut skips_by_step: BTreeMap<(&str, &Step), Skips> = BTreeMap::new();
    for (key @ (service, _), baseline) in &context.before.operations {
        let Some(operation) = context.during.operations.get(key) else {
            continue;
        };
        // A failed request stops early, which is an effect of the failure and no finding of its own.
        let failed = operation.failed;
        for (step, taken_before) in baseline
            .steps
            .iter()
            .filter(|(step, _)| is_observable(context, service, step))
        {
            let taken = operation.steps.get(step).map_or(0, |taken| taken.count);
            let skipped = (operation.spans.len() - taken).saturating_sub(failed);
            let example = operation.span_without(step);
            let skips = skips_by_step.entry((service, step)).or_insert(Skips {
                before: Share::default(),
                during: Share::default(),
                example,
                example_count: skipped,
            });
            skips.before = skips.before
                + Share {
                    bad: baseline.spans.len() - taken_before.count,
                    of: baseline.spans.len(),
                };
            skips.during = skips.during
                + Share {
                    bad: skipped,
                    of: operation.spans.len(),
                };
            if skipped >= skips.example_count {
                skips.example = example;
                skips.example_count = skipped;
            }
        }
    }
    skips_by_step
        .into_iter()
        .filter_map(|((service, step), skips)| finding(context, service, step, skips))
        .collect()
}

fn finding(context: &Context, service: &str, step: &Step, skips: Skips) -> Option<Finding> {
    let Skips {
        before,
        during,
        example,
        ..
    } = skips;
    let taken = 1.0 - during.rate();
    let taken_before = 1.0 - before.rate();
    // A branch can be taken less because users ask for other things, so it needs far stronger evidence.
    let is_branch = taken_before < USUAL_SHARE;
    let (max_taken, min_surprise) = match taken_before {
        UNCONDITIONAL_SHARE.. => (0.9, SIGNIFICANT),
        USUAL_SHARE.. => (taken_before / 2.0, SIGNIFICANT),
        _ => (taken_before / 4.0, 2.0 * SIGNIFICANT),
    };
    let surprise = surprise(during, before);
    if taken > max_taken || surprise < min_surprise {
        return None;
    }
    let skipped = match step {
        Step::Runs(name) => format!("the step {}", clip(name, 60)),
        Step::Calls(callee) => format!("its call to {callee}"),
        Step::Logs(key) => format!(
            "the log line \"{}\"",
            clip(&context.before.statements[key], 120)
        ),
    };
    let text = format!(
        "{service} skips {skipped} in {} of {} sampled spans (was {}), such as {}.",
        during.percent(),
        during.of,
        before.percent(),
        clip(&example.name, 60),
    );
    let claim = Claim::new(text, context.observed.links.span(example));
    // Nothing shows what the user got, so a request that skips its work counts as a failed one.
    let skipping = (taken_before - taken) * during.of as f64;
    let strength = if is_branch {
        Strength::Sign(surprise)
    } else {
        Strength::Harm((skipping / context.during.traces as f64).min(1.0))
    };
    Some(Finding {
        impact: Some(format!(
            "a usual step is skipped in {} of sampled spans (was {})",
            during.percent(),
            before.percent()
        )),
        ..Finding::new(service, FindingKind::SkippedSteps, strength, claim)
    })
}

/// Returns whether the telemetry that would show the step still arrives. Lost telemetry is not skipped work.
fn is_observable(context: &Context, service: &str, step: &Step) -> bool {
    match step {
        Step::Runs(_) => true,
        Step::Calls(callee) => context.silent_since(callee).is_none(),
        Step::Logs(_) => context.during.services[service].has_logs,
    }
}
