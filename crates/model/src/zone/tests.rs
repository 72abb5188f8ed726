use super::*;
use crate::{HOUR, MINUTE, format};

fn time(text: &str) -> Time {
    Time::from_field(text).unwrap()
}

fn window(from: &str, to: &str) -> Window {
    Window {
        from: time(from),
        to: time(to),
    }
}

fn period(from: &str, offset_minutes: i32, abbreviation: &str) -> ZonePeriod {
    ZonePeriod {
        from: time(from),
        offset_seconds: offset_minutes * 60,
        abbreviation: abbreviation.to_owned(),
    }
}

fn zone(periods: Vec<ZonePeriod>) -> Zone {
    Zone {
        name: "Test/Zone".to_owned(),
        periods,
    }
}

fn fixed(offset_minutes: i32, abbreviation: &str) -> Zone {
    zone(vec![period(
        "2020-01-01T00:00",
        offset_minutes,
        abbreviation,
    )])
}

fn berlin() -> Zone {
    zone(vec![
        period("2025-10-26T01:00", 60, "CET"),
        period("2026-03-29T01:00", 120, "CEST"),
        period("2026-10-25T01:00", 60, "CET"),
    ])
}

#[test]
fn utc_agrees_with_the_format_module() {
    let utc = Zone::default();
    assert!(utc.is_utc() && fixed(0, "UTC").is_utc());
    assert!(!fixed(0, "GMT").is_utc());
    let now = time("2026-03-12T14:32:07.125");
    for at in [now, time("2026-03-11T23:59"), Time::MIN, Time::MAX] {
        assert_eq!(utc.clock_millis(at), format::clock_millis(at));
        assert_eq!(utc.near_seconds(at, now), format::near_seconds(at, now));
        assert_eq!(utc.field(at), format::field(at));
        let range = Window::ending(at, HOUR);
        assert_eq!(utc.window(range, now), format::window(range, now));
    }
    assert_eq!(utc.localise("12 Mar 13:45 UTC", now), "12 Mar 13:45 UTC");
}

#[test]
fn the_offset_and_the_label_change_with_the_clocks() {
    let zone = berlin();
    let now = time("2026-03-29T12:00");
    assert_eq!(zone.at(time("2026-03-29T00:59"), now), "01:59 CET");
    assert_eq!(zone.at(time("2026-03-29T01:00"), now), "03:00 CEST");
    assert_eq!(zone.offset(now), HOUR * 2);
    assert_eq!(zone.offset(Time::MIN), HOUR);
    let across = window("2026-03-29T00:30", "2026-03-29T01:30");
    assert_eq!(zone.window(across, now), "01:30 CET–03:30 CEST");
    let earlier = window("2026-03-12T13:15", "2026-03-12T13:32");
    assert_eq!(zone.window(earlier, now), "12 Mar 14:15–14:32 CET");
}

#[test]
fn a_field_takes_the_earlier_of_two_times_and_moves_out_of_a_gap() {
    let cases = [
        ("2020-01-01T12:00", "2020-01-01T11:00"),
        ("2026-03-29T01:59:59", "2026-03-29T00:59:59"),
        ("2026-03-29T02:30", "2026-03-29T01:30"),
        ("2026-03-29T03:00", "2026-03-29T01:00"),
        ("2026-10-25T02:30", "2026-10-25T00:30"),
        ("2026-10-25T03:00", "2026-10-25T02:00"),
        ("2026-07-01T12:00:00.250", "2026-07-01T10:00:00.250"),
        ("2026-07-01T12:00:00-03:00", "2026-07-01T15:00"),
        ("2026-07-01T12:00:00Z", "2026-07-01T12:00"),
    ];
    for (field, utc) in cases {
        assert_eq!(berlin().parse_field(field), Ok(time(utc)), "{field}");
    }
    for field in ["", "12:00", "2026-02-30T12:00", "昨日"] {
        assert!(berlin().parse_field(field).is_err(), "{field}");
    }
}

#[test]
fn a_numeric_abbreviation_reads_as_an_offset() {
    let now = time("2026-03-12T14:32");
    let cases = [
        (fixed(345, "+0545"), "20:17 UTC+5:45"),
        (fixed(330, "IST"), "20:02 IST"),
        (fixed(-180, "-03"), "11:32 UTC-3"),
        (fixed(-570, "-0930"), "05:02 UTC-9:30"),
        (fixed(0, "+00"), "14:32 UTC"),
    ];
    for (zone, expected) in cases {
        assert_eq!(zone.at(now, now), expected);
        assert_eq!(zone.parse_field(&zone.field(now)), Ok(now));
    }
}

#[test]
fn days_and_years_are_those_of_the_zone() {
    let east = fixed(14 * 60, "+14");
    let west = fixed(-11 * 60, "SST");
    let now = time("2026-12-31T10:30");
    assert_eq!(east.field(now), "2027-01-01T00:30");
    assert_eq!(west.field(now), "2026-12-30T23:30");
    assert!(!east.same_day(now, now - HOUR));
    assert!(west.same_day(now, now - HOUR * 20));
    assert_eq!(east.localise("09:30 UTC", now), "31 Dec 2026 23:30 UTC+14");
    assert_eq!(
        west.localise("10:15–11:15 UTC", now),
        "23:15–31 Dec 00:15 SST"
    );

    // Samoa skipped 30 December 2011.
    let samoa = zone(vec![
        period("2011-09-24T14:00", -600, "-10"),
        period("2011-12-30T10:00", 840, "+14"),
    ]);
    let skipped = samoa.parse_field("2011-12-30T12:00").unwrap();
    assert_eq!(samoa.field(skipped), "2011-12-31T12:00");
}

#[test]
fn the_ends_of_the_time_range_are_written_and_read() {
    let west = fixed(-300, "EST");
    let east = fixed(540, "JST");
    assert_eq!(west.field(Time::MIN), "1969-12-31T19:00");
    assert_eq!(east.field(Time::MAX), "2262-04-12T08:47");
    assert_eq!(west.parse_field("1969-12-31T19:01"), Ok(Time::MIN + MINUTE));
    assert_eq!(
        east.parse_field("2262-04-12T08:47"),
        Ok(Time::MAX.floor(MINUTE))
    );
    for zone in [west, east, berlin()] {
        assert_eq!(zone.parse_field("0001-01-01T00:00"), Ok(Time::MIN));
        assert_eq!(zone.parse_field("9999-12-31T23:59"), Ok(Time::MAX));
        assert_eq!(zone.localise("23:59 UTC", Time::MAX), "23:59 UTC");
        let all = format::window(Window::ALL, Time::MIN);
        assert_eq!(
            zone.localise(&all, Time::MIN),
            zone.window(Window::ALL, Time::MIN)
        );
    }
}

#[test]
fn the_times_in_a_sentence_are_rewritten() {
    let now = time("2026-03-12T14:32");
    let cases = [
        (
            "Deployed v2.31 at 13:45 UTC.",
            "Deployed v2.31 at 14:45 CET.",
        ),
        ("(13:45:07 UTC)", "(14:45:07 CET)"),
        ("11 Mar 13:45 UTC", "11 Mar 14:45 CET"),
        ("11 Mar 2025 13:45 UTC", "11 Mar 2025 14:45 CET"),
        ("cart, 13:45–14:32 UTC", "cart, 14:45–15:32 CET"),
        ("11 Mar 23:50–12 Mar 00:10 UTC", "00:50–01:10 CET"),
        ("10 Mar 13:45–14:32 UTC", "10 Mar 14:45–15:32 CET"),
        ("29 Mar 00:30–01:30 UTC", "29 Mar 01:30 CET–03:30 CEST"),
        ("23:30 UTC and 09:00 UTC", "13 Mar 00:30 CET and 10:00 CET"),
        ("障害は13:45 UTCから 🔥 é", "障害は14:45 CETから 🔥 é"),
    ];
    for (text, expected) in cases {
        assert_eq!(berlin().localise(text, now), expected);
    }
}

#[test]
fn other_text_is_left_as_it_is() {
    let now = time("2026-03-12T14:32");
    for text in [
        "",
        "at 13:45",
        "13:45–14:32",
        "25:45 UTC",
        "113:45 UTC",
        "1:13:45 UTC",
        "13:45 UTC+2",
        "13:45 UTCX",
        "13:45:07.125 UTC",
        "13:45-14:32 UTC",
        "13:45:07–14:32:09 UTC",
        "31 Feb 13:45 UTC",
        "11 Mar 1969 13:45 UTC",
        "Mar 11 13:45 UTC",
        "2026-03-11 13:45:07 UTC",
        "2026-03-11T13:45:07 UTC",
        "１３:４５ UTC – 1日",
    ] {
        assert_eq!(berlin().localise(text, now), text);
    }
}
