//! Describes what is broken, since when and how badly.

use sitrep_model::format::value;
use sitrep_model::{Claim, MINUTE, Symptom, Time};

use super::context::Context;
use super::observed::Shifted;
use crate::onset::Shift;

const MAX_SYMPTOMS: usize = 8;

/// Describes a rise in a standard metric, with a link to its chart.
pub fn claim(
    context: &Context,
    Shifted {
        service,
        metric,
        shift,
    }: &Shifted,
) -> Claim {
    Claim {
        text: describe_rise(
            context,
            &format!("{} of {service}", metric.label()),
            metric.unit(),
            shift,
        ),
        link: context.observed.links.metric(service, metric),
    }
}

/// Writes a sentence that gives the size and the period of a rise in `subject`.
pub fn describe_rise(context: &Context, subject: &str, unit: &str, shift: &Shift) -> String {
    let verb = if shift.until.is_some() { "was" } else { "is" };
    format!(
        "{subject} {verb} {} {}, {}.",
        value(shift.value, unit),
        describe_normal(shift, unit),
        describe_period(context, shift, shift.until)
    )
}

/// Gives the level before a rise, such as `(was 0.8%)`.
pub fn describe_normal(shift: &Shift, unit: &str) -> String {
    let word = if shift.until.is_some() {
        "normally"
    } else {
        "was"
    };
    format!("({word} {})", value(shift.normal, unit))
}

/// Gives the period from the start of a rise to `until`, such as `since 13:45 UTC`.
pub fn describe_period(context: &Context, shift: &Shift, until: Option<Time>) -> String {
    let since = context.format_time(shift.since);
    let start = match shift.normal_until {
        None => format!("before {since}"),
        Some(last_normal) if shift.since - last_normal > 2 * MINUTE => {
            format!(
                "some time between {} and {since}",
                context.format_time(last_normal)
            )
        }
        Some(_) => since,
    };
    match until {
        Some(end) => format!("from {start} until {}", context.format_time(end)),
        None => format!("since {start}"),
    }
}

/// Lists the symptoms in the order in which they began. Those of the incident's own service are never left out.
/// `earlier` are those of the window's earlier episodes.
pub fn describe(context: &Context, earlier: &[Shifted]) -> Vec<Symptom> {
    let observed = context.observed;
    // A surge at the edge reaches every service behind it, so only the outermost one is listed.
    let is_inherited_surge = |shifted: &Shifted| {
        shifted.is_surge()
            && observed.shifts.iter().any(|other| {
                other.is_surge() && context.depends_on(&other.service, &shifted.service)
            })
    };
    let mut shifts: Vec<&Shifted> = observed
        .shifts
        .iter()
        .filter(|shifted| !is_inherited_surge(shifted))
        .chain(earlier)
        .collect();
    shifts.sort_by_key(|shifted| {
        (
            shifted.shift.until.is_some(),
            observed.focus.as_ref() != Some(&shifted.service),
            shifted.shift.since,
        )
    });
    shifts.truncate(MAX_SYMPTOMS);
    shifts.sort_by_key(|shifted| (shifted.shift.since, !shifted.is_surge()));
    let symptom = |shifted: &Shifted| Symptom {
        service: shifted.service.clone(),
        metric: shifted.metric.clone(),
        unit: shifted.metric.unit().to_owned(),
        since: shifted.shift.since,
        until: shifted.shift.until,
        value: shifted.shift.value,
        normal: shifted.shift.normal,
        claim: claim(context, shifted),
    };
    shifts.into_iter().map(symptom).collect()
}
