//! Says what a backtest found.

use sitrep_model::TimeDelta;
use sitrep_model::alerting::{Backtest, TestedIncident};
use sitrep_model::format::duration;

/// The live evaluation is up to this much later than a backtest, as it waits for every sender.
const SAME_TIME: TimeDelta = TimeDelta::minutes(2);

pub(crate) fn times(number: usize) -> String {
    match number {
        0 => "never".to_owned(),
        1 => "once".to_owned(),
        _ => format!("{number} times"),
    }
}

/// Says how the rule would have done in an incident, such as "12 min sooner than its first alert".
pub(crate) fn catch_phrase(incident: &TestedIncident) -> String {
    let Some(caught_at) = incident.caught_at else {
        return "missed".to_owned();
    };
    let notice = if incident.was_declared {
        "its declaration"
    } else {
        "its first alert"
    };
    match incident.sooner_by() {
        Some(lead) if lead.abs() < SAME_TIME => format!("at about the time of {notice}"),
        Some(lead) if lead > TimeDelta::ZERO => format!("{} sooner than {notice}", duration(lead)),
        Some(lead) => format!("{} later than {notice}", duration(lead.abs())),
        None if caught_at > incident.opened_at => {
            format!(
                "{} after its start",
                duration(caught_at - incident.opened_at)
            )
        }
        None => "by the time of its start".to_owned(),
    }
}

pub(crate) fn backtest_summary(backtest: &Backtest) -> String {
    if backtest.points.is_empty() && backtest.firings.is_empty() {
        return "No stored data matches, so the rule is untested.".to_owned();
    }
    let length = duration(backtest.time_with_data());
    let mut text = match backtest.firings.len() {
        0 => format!("In {length} of data it would never have fired."),
        total => format!(
            "In {length} of data it would have fired {}, and {} with no incident.",
            times(total),
            times(backtest.firings_without_incident())
        ),
    };
    let caught = backtest
        .incidents
        .iter()
        .filter(|it| it.caught_at.is_some());
    text += &match backtest.incidents.as_slice() {
        [] => String::new(),
        [only] if only.caught_at.is_none() => " It misses the one incident.".to_owned(),
        [only] => format!(" It catches the one incident {}.", catch_phrase(only)),
        all => format!(" It catches {} of {} incidents.", caught.count(), all.len()),
    };
    text
}
