//! Findings from the gauges of CPU, memory and other resources.

use sitrep_model::{Claim, MINUTE, Metric};

use super::context::Context;
use super::explanations::name_of_instance;
use super::finding::{Finding, FindingKind, Strength};
use super::gauge::{Gauge, Resource};
use super::symptoms;

pub fn findings(context: &Context) -> Vec<Finding> {
    let gauges = context.observed.gauges.iter();
    gauges.filter_map(|gauge| finding(context, gauge)).collect()
}

/// Reports a rise in the use of a resource, unless another of the service's gauges explains or contradicts it.
fn finding(context: &Context, gauge: &Gauge) -> Option<Finding> {
    let observed = context.observed;
    let Gauge {
        service,
        name,
        unit,
        resource,
        ..
    } = gauge;
    let rise = gauge.rise.as_ref()?;
    let shift = &rise.shift;
    let mut siblings = observed
        .gauges
        .iter()
        .filter(|other| other.service == *service && other.is_reported);
    let has_symptom = |since| context.symptoms_of(service).any(|it| it.shift.end > since);
    let kind = match resource {
        Resource::TimeOfCallees => return None,
        Resource::Time
            if siblings
                .clone()
                .any(|it| it.resource == Resource::TimeOfCallees && it.rise.is_some()) =>
        {
            return None;
        }
        Resource::Time => FindingKind::BadMetrics,
        _ if gauge.is_of_limit => FindingKind::AtLimit(*resource),
        // Where the limit is known, use that is far below it is no shortage.
        _ if siblings.any(|it| it.resource == *resource && it.is_of_limit) => return None,
        _ => FindingKind::Growth(*resource),
    };
    // A rise that passed without harm, such as a runtime's warm-up, makes no suspect.
    let came_with_trouble = |end| {
        observed
            .shifts
            .iter()
            .any(|it| (shift.since - 2 * MINUTE..end).contains(&it.shift.since))
    };
    let lasted = shift.end - shift.since.max(observed.episode.window.from);
    let is_harmless = shift.until.is_some_and(|end| {
        !came_with_trouble(end) && lasted < observed.episode.window.length() / 2
    });
    let serves_requests = context.reporting().any(|(name, _)| name == service);
    let is_sign = match kind {
        _ if is_harmless => false,
        // Traces tell waiting from working, which this metric cannot.
        FindingKind::BadMetrics => context.during.traces == 0,
        FindingKind::Growth(Resource::Capacity) => false,
        // Bursts are throttled all the time. It matters where requests are slower for it, and then they show the harm.
        FindingKind::AtLimit(Resource::Throttling) => !serves_requests,
        FindingKind::Growth(_) => has_symptom(shift.since) || !serves_requests,
        _ => true,
    };
    let instance = rise
        .instance
        .as_ref()
        .map(|id| name_of_instance(context, service, id));
    let subject = match &instance {
        Some(instance) => format!(
            "{} of {service}'s instance {instance} ({name})",
            resource.label()
        ),
        None => format!("{name} of {service}"),
    };
    let text = symptoms::describe_rise(context, &subject, unit, shift);
    let link = observed
        .links
        .metric(service, &Metric::Ingested(name.clone()));
    let strength = if is_sign {
        Strength::Sign(shift.value / shift.normal.max(shift.value / 1000.0))
    } else {
        Strength::Supporting
    };
    Some(Finding {
        instance,
        ..Finding::new(service, kind, strength, Claim { text, link })
    })
}
