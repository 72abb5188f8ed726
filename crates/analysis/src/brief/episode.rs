//! Picks the part of a window to analyse, and the calm period to compare it with.

use sitrep_model::{DAY, HOUR, MINUTE, Metric, Time, TimeDelta, Window};

use super::finding::slowness;
use super::observed::Shifted;

/// One fault's symptoms begin within this time of each other.
const CASCADE_TIME: TimeDelta = TimeDelta::minutes(10);
/// A shorter calm between two episodes has too few requests to be a baseline.
const MIN_CALM: TimeDelta = TimeDelta::minutes(2);
/// A baseline of this length is enough, so the start of the window need not be a part of it.
const AMPLE_CALM: TimeDelta = TimeDelta::minutes(5);
/// Once all trouble has ended, an aftershock below this share of the main event is not what people ask about.
const AFTERSHOCK_SHARE: f64 = 0.2;

#[derive(Clone, Copy)]
pub struct Episode {
    /// From the onset of the window's latest trouble, or else the window's start, to the window's end.
    pub window: Window,
    pub baseline: Window,
}

/// A symptom, reduced to its times and its size.
struct Trouble<'a> {
    service: &'a str,
    since: Time,
    /// The last time that is known to be before it.
    calm_until: Time,
    /// [`Time::MAX`] while it goes on.
    end: Time,
    /// About how many minutes of all requests it cost.
    size: f64,
    is_surge: bool,
    is_in_window: bool,
}

impl<'a> Trouble<'a> {
    fn of(shifted: &'a Shifted, window: Window) -> Option<Trouble<'a>> {
        let shift = &shifted.shift;
        let harm = match shifted.metric {
            Metric::ErrorRate => (shift.value - shift.normal) / 100.0,
            _ => 0.1 * slowness(shift.value - shift.normal, shift.value),
        };
        Some(Trouble {
            service: &shifted.service,
            since: shift.since,
            // A fault can begin in the last seconds of a minute that still looks normal.
            calm_until: shift.normal_until?.min(shift.since - MINUTE),
            end: match shift.until {
                None if shift.reaches(window) => Time::MAX,
                _ => shift.end,
            },
            size: harm * (shift.end - shift.since).ratio(MINUTE),
            is_surge: shifted.is_surge(),
            is_in_window: shift.reaches(window),
        })
    }
}

impl Episode {
    /// `shifts` include those before the window. `data` is from the environment's first telemetry to its last.
    pub fn find(
        window: Window,
        focus: Option<&str>,
        shifts: &[Shifted],
        silent: &[(String, Time)],
        data: Window,
    ) -> Episode {
        let mut troubles = Vec::from_iter(shifts.iter().filter_map(|it| Trouble::of(it, window)));
        troubles.extend(silent.iter().map(|(service, since)| Trouble {
            service,
            since: *since,
            calm_until: *since - MINUTE,
            end: Time::MAX,
            size: 0.0,
            is_surge: false,
            is_in_window: true,
        }));
        let (spanning, current): (Vec<&Trouble>, Vec<&Trouble>) = {
            let chosen = current(&troubles, focus);
            chosen
                .iter()
                .partition(|it| spans_a_calm(it, &chosen, &troubles))
        };
        let Some(onset) = current.iter().map(|it| it.since).min() else {
            return Episode::without_onset(window, shifts, &troubles, data);
        };
        let is_involved =
            |service| Some(service) == focus || current.iter().any(|it| it.service == service);
        let earlier = troubles
            .iter()
            .filter(|it| it.end <= onset && is_involved(it.service));
        let calm_until = current.iter().chain(&spanning).map(|it| it.calm_until);
        let before = Window {
            from: data.from,
            to: calm_until.fold(onset, Time::min),
        };
        let mut calm = last_calm(before, earlier.collect(), MIN_CALM);
        // What moves no metric may have begun anywhere in the window.
        if window.from - calm.from >= AMPLE_CALM {
            calm.to = calm.to.min(window.from);
        }
        Episode {
            window: Window {
                from: window.from.max(onset),
                to: window.to,
            },
            baseline: last_hour_of(calm),
        }
    }

    fn without_onset(
        mut window: Window,
        shifts: &[Shifted],
        troubles: &[Trouble],
        data: Window,
    ) -> Episode {
        // All of the history that was read is bad.
        if shifts.iter().any(|it| it.shift.reaches(window)) {
            let baseline = window.earlier(DAY).widened(HOUR / 2);
            return Episode { window, baseline };
        }
        // A window that begins with the data lends its first minutes to the baseline.
        let lent_until = data.from + AMPLE_CALM;
        if window.from - data.from < MINUTE && window.to.min(data.to) - lent_until >= MIN_CALM {
            window.from = lent_until;
        }
        let before = Window {
            from: data.from,
            to: window.from,
        };
        let earlier = troubles.iter().filter(|it| it.end < Time::MAX);
        let calm = last_calm(before, earlier.collect(), AMPLE_CALM);
        // Where some service is always in trouble, the hour before is the best that there is.
        let is_usable = calm.to - calm.from >= MIN_CALM && window.from - calm.to <= HOUR;
        let baseline = last_hour_of(if is_usable { calm } else { before });
        Episode { window, baseline }
    }
}

/// Finds the last part of `period` that is `min_length` long and free of the `earlier` troubles, or else the part before them all.
fn last_calm(mut period: Window, mut earlier: Vec<&Trouble>, min_length: TimeDelta) -> Window {
    earlier.sort_by_key(|it| std::cmp::Reverse(it.end));
    for trouble in earlier {
        if period.to - trouble.end >= min_length {
            period.from = period.from.max(trouble.end);
            break;
        }
        period.to = period.to.min(trouble.calm_until);
    }
    period
}

/// Returns a whole hour for a period that has no length, as a baseline that is empty still needs times to show.
fn last_hour_of(period: Window) -> Window {
    let mut hour = Window::ending(period.to, HOUR);
    if period.from < period.to {
        hour.from = hour.from.max(period.from.floor(MINUTE));
    }
    hour
}

/// Checks whether a symptom runs through a time in which another service recovered and then got worse again. Two faults in
/// a row can merge in one service's figures, and the calm in the other's shows where the second begins.
fn spans_a_calm(trouble: &Trouble, current: &[&Trouble], all: &[Trouble]) -> bool {
    current.iter().any(|later| {
        let is_its_last = |earlier: &Trouble| {
            earlier.service == later.service
                && !earlier.is_surge
                && earlier.size >= AFTERSHOCK_SHARE * later.size
                && (earlier.since - trouble.since).abs() <= MIN_CALM
                && later.since - earlier.end >= MIN_CALM
        };
        later.since > trouble.since && later.end == Time::MAX && all.iter().any(is_its_last)
    })
}

/// Picks the symptoms of the trouble that goes on, or else of the last that ended.
fn current<'t>(troubles: &'t [Trouble<'t>], focus: Option<&str>) -> Vec<&'t Trouble<'t>> {
    let mut in_window = Vec::from_iter(troubles.iter().filter(|it| it.is_in_window));
    let all = in_window.clone();
    if in_window.iter().any(|it| !it.is_surge) {
        in_window.retain(|it| !it.is_surge);
    }
    let ongoing = |among: &[&'t Trouble<'t>]| {
        Vec::from_iter(among.iter().copied().filter(|it| it.end == Time::MAX))
    };
    let last = |among: &[&'t Trouble<'t>]| {
        let largest = among.iter().map(|it| it.size).fold(0.0, f64::max);
        let notable = among
            .iter()
            .copied()
            .filter(|it| it.size >= AFTERSHOCK_SHARE * largest);
        notable.max_by_key(|it| it.end)
    };
    let own = Vec::from_iter(
        in_window
            .iter()
            .copied()
            .filter(|it| Some(it.service) == focus),
    );
    let mut chosen = ongoing(&own);
    if chosen.is_empty() {
        chosen = ongoing(&in_window);
        // An incident's own trouble is always analysed, even when only another's goes on.
        chosen.extend(last(&own));
    }
    if chosen.is_empty() {
        chosen.extend(last(&in_window));
    }
    loop {
        let Some(onset) = chosen.iter().map(|it| it.since).min() else {
            return chosen;
        };
        // It led into the trouble if it began shortly before and overlaps it by more than a shared minute.
        let leads_in = |it: &&&Trouble| {
            it.since < onset && onset - it.since <= CASCADE_TIME && it.end > onset + MINUTE
        };
        match all.iter().find(leads_in) {
            Some(earlier) => chosen.push(earlier),
            None => {
                chosen.extend(all.iter().filter(|it| it.since >= onset));
                return chosen;
            }
        }
    }
}
