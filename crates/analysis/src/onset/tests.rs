use super::*;

const WINDOW: Window = Window {
    from: at_minute(100),
    to: at_minute(115),
};

const fn at_minute(minute: i64) -> Time {
    Time::from_nanos(TimeDelta::minutes(minute).nanos())
}

fn series(value: impl Fn(i64) -> Option<f64>) -> Series {
    let points = (0..115)
        .filter_map(|minute| Some((at_minute(minute), value(minute)?)))
        .collect();
    Series {
        source: String::new(),
        unit: String::new(),
        basis: String::new(),
        window: WINDOW,
        step: MINUTE,
        points,
        overall: None,
        provisional_from: None,
    }
}

/// Returns the minute at which the shift began.
fn onset(
    metric: Metric,
    requests: f64,
    day_earlier: Option<f64>,
    value: impl Fn(i64) -> Option<f64>,
) -> Option<i64> {
    let history = History {
        series: series(value),
        day_earlier,
    };
    shifts(&metric, &history, &series(|_| Some(requests)), WINDOW)
        .pop()
        .filter(|shift| shift.reaches(WINDOW))
        .map(|shift| shift.since.nanos() / MINUTE.nanos())
}

#[test]
fn a_rise_is_dated_from_its_start_through_lulls_gaps_and_earlier_spikes() {
    let latency = |minute| match minute {
        40..=42 => Some(900.0),
        91..=95 => None,
        104 => Some(100.0),
        85.. => Some(100.0 + 30.0 * (minute - 84) as f64),
        _ => Some(100.0 + (minute % 3) as f64),
    };
    assert_eq!(onset(Metric::P95Latency, 50.0, None, latency), Some(85));
}

#[test]
fn an_outage_has_ended_when_the_signal_settles_a_little_above_its_old_level() {
    let minute = |time: Time| time.nanos() / MINUTE.nanos();
    for (end, noisy) in [(104, 0), (112, 0), (104, 114)] {
        let errors = |now| match now {
            ..100 => Some(0.8),
            _ if now < end => Some(18.0),
            _ => Some(if now == noisy { 2.0 } else { 1.1 }),
        };
        let history = History {
            series: series(errors),
            day_earlier: None,
        };
        let found = shifts(
            &Metric::ErrorRate,
            &history,
            &series(|_| Some(24_000.0)),
            WINDOW,
        )
        .pop()
        .unwrap();
        assert_eq!(
            (minute(found.since), found.until.map(minute), found.value),
            (100, Some(end), 18.0)
        );
    }
}

#[test]
fn what_happens_every_day_or_comes_on_slowly_is_no_change() {
    let nightly = |minute| Some(if minute >= 98 { 500.0 } else { 100.0 });
    assert_eq!(onset(Metric::P95Latency, 50.0, Some(480.0), nightly), None);
    assert_eq!(
        onset(Metric::RequestRate, 50.0, Some(100.0), nightly),
        Some(98)
    );
    let morning = |minute: i64| Some(100.0 + 12.0 * (minute - 65).max(0) as f64);
    assert_eq!(onset(Metric::RequestRate, 50.0, None, morning), None);
}

#[test]
fn two_failed_requests_are_no_outage_and_a_thousand_are() {
    let errors = |minute| {
        Some(if matches!(minute, 10 | 30 | 50 | 70 | 105 | 106) {
            50.0
        } else {
            0.0
        })
    };
    assert_eq!(onset(Metric::ErrorRate, 2.0, None, errors), None);
    assert_eq!(onset(Metric::ErrorRate, 1_000.0, None, errors), Some(105));
}

#[test]
fn stray_errors_neither_start_an_outage_early_nor_keep_it_going() {
    let errors = |end: i64| {
        move |minute| match minute {
            88 | 89 | 101 | 102 => Some(if minute < end && minute > 90 {
                30.0
            } else {
                5.0
            }),
            _ => Some(if (90..end).contains(&minute) {
                30.0
            } else {
                0.0
            }),
        }
    };
    assert_eq!(onset(Metric::ErrorRate, 20.0, None, errors(115)), Some(90));
    assert_eq!(onset(Metric::ErrorRate, 20.0, None, errors(100)), None);
}

#[test]
fn trouble_as_old_as_the_history_shows_against_the_day_before() {
    assert_eq!(
        onset(Metric::ErrorRate, 100.0, Some(0.5), |_| Some(20.0)),
        Some(0)
    );
    assert_eq!(onset(Metric::ErrorRate, 100.0, None, |_| Some(20.0)), None);
}

#[test]
fn silence_counts_only_where_requests_were_to_be_expected() {
    let since = |rate: f64| {
        let traffic = History {
            series: series(|minute| (minute < 105).then_some(rate)),
            day_earlier: None,
        };
        silent_since(&traffic, WINDOW, WINDOW.to)
    };
    assert_eq!((since(30.0), since(1.0)), (Some(at_minute(105)), None));
}
