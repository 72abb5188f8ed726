//! Chooses the minutes that a rule judges: only those that every sender has reported, and for traffic also the silent ones.

use sitrep_model::{MINUTE, Point, Series, Time, TimeDelta, Window, format};

use super::rule::Rule;
use crate::checks::settled_until;

/// Metrics are exported once a minute by default. A longer silence than this counts as no data.
const LONGEST_SILENCE: TimeDelta = TimeDelta::minutes(2);
/// How long a rule waits for a sender that exports rarely.
const LONGEST_WAIT: TimeDelta = TimeDelta::minutes(25);

/// Returns the window to read for a rule.
pub(super) fn window(now: Time, rule: &Rule) -> Window {
    Window::ending(
        settled_until(now),
        rule.duration() + LONGEST_SILENCE + LONGEST_WAIT,
    )
}

/// When this process first evaluated a rule, and the time of its service's newest record then.
#[derive(Clone, Copy)]
struct FirstLook {
    at: Time,
    newest_record: Option<Time>,
}

/// Tells a service's silence from the time in which Sitrep itself was down.
#[derive(Default)]
pub(super) struct Uptime(Option<FirstLook>);

/// What is known of the minutes in which a service sent nothing.
#[derive(Clone, Copy)]
pub(super) struct Listening {
    /// Sitrep has been up since then.
    since: Time,
    /// Whether the service has had its chance to report since then.
    has_waited: bool,
    first_record: Time,
}

impl Uptime {
    /// `dates` are those of the service's telemetry. Returns `None` unless silence breaches the rule.
    pub fn listening(
        &mut self,
        now: Time,
        rule: &Rule,
        dates: Option<Window>,
    ) -> Option<Listening> {
        if !rule.is_breached_by_silence() {
            return None;
        }
        let newest_record = dates.map(|dates| dates.to);
        // While the service reports, a filter without any figure may only have a misspelt key.
        let reports = newest_record.is_some_and(|newest| now - newest < LONGEST_SILENCE);
        if reports && !rule.filter.is_empty() {
            return None;
        }
        let first = *self.0.get_or_insert(FirstLook {
            at: now,
            newest_record,
        });
        Some(Listening {
            since: first.at,
            has_waited: now - first.at >= LONGEST_SILENCE || first.newest_record != newest_record,
            first_record: dates?.from,
        })
    }
}

/// Removes the provisional minutes and adds the silent ones as zeros. Returns the newest minute, or why there is none.
/// `is_resuming` says that the service has served requests after the series' window.
pub(super) fn settle(
    series: &mut Series,
    listening: Option<Listening>,
    is_resuming: bool,
) -> Result<Point, String> {
    let end = series.provisional_from.unwrap_or(series.window.to);
    series.points.retain(|(minute, _)| *minute < end);
    let reported_until = series.points.last().map(|(minute, _)| *minute + MINUTE);
    let has_stopped = reported_until.is_none_or(|until| end - until >= LONGEST_SILENCE);
    if let Some(listening) = listening {
        let mut minute = series.window.from.max(listening.first_record.ceil(MINUTE));
        let mut silent = Vec::new();
        while minute < end {
            let counts = if Some(minute) < reported_until {
                let position = series.points.binary_search_by_key(&minute, |point| point.0);
                minute >= listening.since && position.is_err()
            } else {
                has_stopped && listening.has_waited && !is_resuming
            };
            if counts {
                silent.push((minute, 0.0));
            }
            minute = minute + MINUTE;
        }
        series.points.extend(silent);
        series.points.sort_by_key(|(minute, _)| *minute);
    }
    let Some(&newest) = series.points.last() else {
        let length = format::duration(series.window.length());
        return Err(format!("Nothing has reported it in the last {length}"));
    };
    let until = newest.0 + MINUTE;
    if end - until > LONGEST_SILENCE {
        let since = format::near(until, end);
        return Err(format!("Nothing has reported it since {since} UTC"));
    }
    Ok(newest)
}
