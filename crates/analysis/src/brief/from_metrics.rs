//! Findings from metrics and logs: saturated resources, bad metrics that no trace explains, and new errors.

use sitrep_model::format::{self, clip};
use sitrep_model::{Claim, Level, MINUTE, Metric, Pattern, Trend};

use super::context::Context;
use super::finding::{Finding, FindingKind, SlowPart};
use super::gauge::{Gauge, Resource, Saturation};
use super::observed::Shifted;
use super::symptoms;
use crate::patterns::is_notable;

/// The traced requests needed in each period for traces to clear a service.
const MIN_TRACED_REQUESTS: usize = 20;
/// The lines that an error pattern needs for its full weight, as every busy service logs a few odd errors.
const MIN_ERROR_LINES: usize = 5;
/// The share of its service's lines that an error pattern needs for its full weight.
const MIN_ERROR_SHARE: f64 = 0.002;

pub fn findings(context: &Context) -> Vec<Finding> {
    let observed = context.observed;
    let saturated = observed
        .gauges
        .iter()
        .filter_map(|gauge| saturation(context, gauge));
    let bad_metrics = observed
        .shifts
        .iter()
        .filter_map(|shifted| bad_metric(context, shifted));
    let error_logs = observed
        .patterns
        .items
        .iter()
        .filter_map(|pattern| error_log(context, pattern));
    saturated.chain(bad_metrics).chain(error_logs).collect()
}

/// Reports a saturated resource, unless another of the service's gauges explains or contradicts it.
fn saturation(context: &Context, gauge: &Gauge) -> Option<Finding> {
    let observed = context.observed;
    let Gauge {
        service,
        name,
        unit,
        resource,
        ..
    } = gauge;
    let Saturation { shift, weight } = gauge.saturation.as_ref()?;
    let mut weight = *weight;
    let siblings = || {
        observed
            .gauges
            .iter()
            .filter(|other| other.service == *service && other.is_reported)
    };
    match resource {
        Resource::TimeOfCallees => return None,
        Resource::Time
            if siblings().any(|other| {
                other.resource == Resource::TimeOfCallees && other.saturation.is_some()
            }) =>
        {
            return None;
        }
        // Traces tell waiting from working, which this metric cannot.
        Resource::Time if context.during.traces > 0 => weight = 1.0,
        // Where the limit is known, use that is far below it is no saturation.
        _ if unit != "%"
            && siblings().any(|other| other.resource == *resource && other.unit == "%") =>
        {
            return None;
        }
        _ => {}
    }
    // A rise that passed without harm, such as a runtime's warm-up, counts for little.
    let did_harm = |end| {
        observed
            .shifts
            .iter()
            .any(|shifted| (shift.since - 2 * MINUTE..end).contains(&shifted.shift.since))
    };
    if shift.until.is_some_and(|end| !did_harm(end)) {
        weight = 1.0;
    }
    let text = symptoms::describe_rise(context, &format!("{name} of {service}"), unit, shift);
    let claim = Claim {
        text,
        link: observed
            .links
            .metric(service, &Metric::Ingested(name.clone())),
    };
    let kind = if *resource == Resource::Time {
        FindingKind::BadMetrics
    } else {
        FindingKind::Saturated(*resource)
    };
    Some(Finding {
        service: service.clone(),
        kind,
        weight,
        claim,
        impact: None,
        slow_part: None,
    })
}

/// Reports a rise in errors or latency. These propagate from callee to caller, so by themselves they make a suspect
/// only of the last service in that chain, and latency only if there are too few traces to say.
fn bad_metric(context: &Context, shifted: &Shifted) -> Option<Finding> {
    let service = shifted.service.as_str();
    let is_also_affected = |callee: &&str| {
        context
            .degradations(callee)
            .any(|other| other.metric == shifted.metric)
            || context.silent_since(callee).is_some()
    };
    let traced_requests = context
        .during
        .requests(service)
        .len()
        .min(context.before.requests(service).len());
    let weight = match shifted.metric {
        Metric::RequestRate => return None,
        Metric::DbLatency => 4.0,
        _ if context.downstream(service).iter().any(is_also_affected) => return None,
        Metric::P95Latency if traced_requests >= MIN_TRACED_REQUESTS => 1.5,
        Metric::ErrorRate => 3.5,
        _ => 3.0,
    };
    // Without the service's traces its callees are unknown, and so is the end of the chain.
    let is_only_one = context
        .observed
        .shifts
        .iter()
        .all(|other| other.service == service || other.metric != shifted.metric);
    let weight = if context.is_traced(service) || is_only_one {
        weight
    } else {
        1.0
    };
    Some(Finding {
        service: service.to_owned(),
        kind: FindingKind::BadMetrics,
        weight,
        claim: symptoms::claim(context, shifted),
        impact: None,
        slow_part: (shifted.metric == Metric::DbLatency).then_some(SlowPart::Database),
    })
}

/// Reports an error that a service did not log before, or logs far more often.
fn error_log(context: &Context, pattern: &Pattern) -> Option<Finding> {
    let has_risen = matches!(pattern.trend, Trend::New | Trend::Surging) && is_notable(pattern);
    if pattern.level < Level::Error || !has_risen {
        return None;
    }
    let Pattern {
        service,
        template,
        count,
        baseline_count,
        ..
    } = pattern;
    let patterns = &context.observed.patterns;
    let about = if patterns.estimated { "about " } else { "" };
    let times = format!("{about}{}", format::count(*count, "time"));
    let template = clip(template, 120);
    let text = match baseline_count {
        0 => format!("{service} logged a new error {times}: \"{template}\"."),
        before => {
            format!("{service} logged an error {times} ({before} in the baseline): \"{template}\".")
        }
    };
    let lines: usize = patterns
        .items
        .iter()
        .filter(|other| other.service == *service)
        .map(|other| other.count)
        .sum();
    let is_common = *count >= MIN_ERROR_LINES && *count as f64 >= MIN_ERROR_SHARE * lines as f64;
    Some(Finding {
        service: service.clone(),
        kind: FindingKind::ErrorLogs,
        weight: if is_common {
            (pattern.surprise + 0.5).min(5.0)
        } else {
            1.5
        },
        claim: Claim {
            text,
            link: context.observed.links.logs(service, pattern.query()),
        },
        impact: None,
        slow_part: None,
    })
}
