//! Finds work that a service no longer does. An early return or a swallowed exception fails no span, and shows only so.

use std::collections::BTreeMap;

use sitrep_model::format::clip;
use sitrep_model::{Claim, Share, Span};

use super::context::Context;
use super::finding::{Finding, FindingKind};
use crate::profile::Step;
use crate::stats::{SIGNIFICANT, surprise};

/// A step that this share of spans took is unconditional, and not a branch.
const UNCONDITIONAL_SHARE: f64 = 0.98;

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
        let failed = operation
            .spans
            .iter()
            .filter(|placed| placed.span.failed)
            .count();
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
    let (max_taken, min_surprise, max_weight) = match taken_before {
        UNCONDITIONAL_SHARE.. => (0.9, SIGNIFICANT, 7.0),
        0.75.. => (taken_before / 2.0, SIGNIFICANT, 7.0),
        _ => (taken_before / 4.0, 2.0 * SIGNIFICANT, 4.0),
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
    Some(Finding {
        service: service.to_owned(),
        kind: FindingKind::SkippedSteps,
        weight: (surprise - min_surprise + SIGNIFICANT).min(max_weight),
        claim: Claim {
            text,
            link: context.observed.links.span(example),
        },
        impact: Some(format!(
            "a usual step is skipped in {} of sampled spans (was {})",
            during.percent(),
            before.percent()
        )),
        slow_part: None,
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
