//! Parses one cell as a number, a date or a time.

use std::borrow::Cow;
use std::sync::LazyLock;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use regex::Regex;
use serde_json::Value;
use sitrep_model::{DateOrder, Decimal};

use super::units::split_unit;

const MISSING: [&str; 9] = ["", "null", "n/a", "na", "#n/a", "nan", "none", "-", "\\n"];
/// The first day of 1970, as a spreadsheet counts days.
const UNIX_EPOCH_AS_SERIAL: f64 = 25_569.0;
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
/// The abbreviations that mean one offset, in hours. `CST`, `IST` and `BST` each mean several.
const ZONES: [(&str, i32); 25] = [
    ("Z", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("MEZ", 1),
    ("CEST", 2),
    ("MESZ", 2),
    ("EET", 2),
    ("EEST", 3),
    ("SGT", 8),
    ("HKT", 8),
    ("JST", 9),
    ("KST", 9),
    ("AEST", 10),
    ("AEDT", 11),
    ("NZDT", 13),
    ("EDT", -4),
    ("EST", -5),
    ("CDT", -5),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
];

/// An unsigned number with a decimal point, whose digits may be grouped by commas, spaces or apostrophes.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"^(0|[1-9][0-9]*|[1-9][0-9]{0,2}(,[0-9]{2,3})*,[0-9]{3}|[1-9][0-9]{0,2}([ '][0-9]{3})+)?(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?$",
    )
    .expect("a valid pattern")
});

static DATE_TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)^(?<date>.+?)(?:,? (?:at )?|T)",
        r"(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,]\d+)?)?",
        r"\s*(?<meridiem>[ap]m)?\s*(?:(?:UTC|GMT)?(?<offset>[-+]\d\d?(?::?\d\d)?)|(?<zone>Z|UTC|MES?Z|(?-i:[A-Z]{1,3}T)|GMT))?$",
    ))
    .expect("a valid pattern")
});

/// A date and time as a cell states it. A date alone is its midnight.
#[derive(Clone, Copy, PartialEq)]
pub struct Timestamp {
    pub local: NaiveDateTime,
    pub offset: Option<FixedOffset>,
    /// Whether it names a zone that does not settle the offset.
    pub has_unclear_zone: bool,
}

impl Timestamp {
    /// Returns whether it is a midnight in UTC or in no stated zone.
    pub fn is_date_only(self) -> bool {
        self.local.time() == NaiveTime::MIN
            && self
                .offset
                .is_none_or(|offset| offset.local_minus_utc() == 0)
    }

    /// Converts to UTC by the stated offset, or else by `default_offset`.
    pub fn to_utc(self, default_offset: Option<FixedOffset>) -> NaiveDateTime {
        let seconds = self
            .offset
            .or(default_offset)
            .map_or(0, |offset| offset.local_minus_utc());
        self.local - TimeDelta::seconds(seconds.into())
    }
}

/// Returns whether a cell is empty, or is one of the usual words for a missing value.
pub fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Returns whether a cell is a number or a date under any convention.
pub fn is_value(text: &str) -> bool {
    Decimal::ALL
        .into_iter()
        .any(|decimal| parse_number(text, decimal).is_some())
        || DateOrder::ALL
            .into_iter()
            .any(|order| parse_timestamp(text, order).is_some())
}

/// Gives the ASCII form of full-width characters, and of the minus signs, spaces and apostrophes of typesetting.
fn in_ascii(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let plain = |letter: char| match letter {
        '−' | '–' => '-',
        '\u{a0}' | '\u{202f}' | '\u{3000}' => ' ',
        '’' => '\'',
        '￥' => '¥',
        '！'..='～' => char::from((letter as u32 - '！' as u32) as u8 + b'!'),
        other => other,
    };
    text.chars().map(plain).collect()
}

/// A number's parts. The unit can stand inside or outside of the sign.
struct Amount<'a> {
    unit: Option<&'a str>,
    is_negative: bool,
    unsigned: &'a str,
}

impl<'a> Amount<'a> {
    fn of(text: &'a str) -> Amount<'a> {
        let (outer_unit, signed) = split_unit(text);
        let bracketed = signed.strip_circumfix('(', ')');
        let negated = bracketed
            .or(signed.strip_prefix('-'))
            .or(signed.strip_suffix('-'));
        let (unit, unsigned) = match (outer_unit, negated) {
            // The accounting format writes zero as a dash.
            (Some(_), Some("")) => {
                return Amount {
                    unit: outer_unit,
                    is_negative: false,
                    unsigned: "0",
                };
            }
            (None, Some(rest)) => split_unit(rest),
            (_, rest) => (outer_unit, rest.unwrap_or(signed).trim()),
        };
        Amount {
            unit,
            is_negative: negated.is_some(),
            unsigned,
        }
    }
}

/// Returns the currency or the percent sign of a number.
pub fn unit_of(text: &str) -> Option<String> {
    Amount::of(&in_ascii(text)).unit.map(str::to_owned)
}

/// Parses a number that may have a unit and grouped digits. A negative one has a minus sign at either end, or is in
/// brackets.
pub fn parse_number(text: &str, decimal: Decimal) -> Option<Value> {
    let text = in_ascii(text);
    let Amount {
        is_negative,
        unsigned,
        ..
    } = Amount::of(&text);
    let digits = match decimal {
        Decimal::Point => unsigned.to_owned(),
        Decimal::Comma => unsigned.chars().map(swap_point_and_comma).collect(),
    };
    if !NUMBER.is_match(&digits) {
        return None;
    }
    let sign = if is_negative { "-" } else { "" };
    let plain = format!("{sign}{}", digits.replace([',', ' ', '\''], ""));
    if plain.contains(['.', 'e', 'E']) {
        serde_json::Number::from_f64(plain.parse().ok()?).map(Value::from)
    } else {
        // An integer that is too long for an i64 is an id, which a float would round.
        plain.parse::<i64>().ok().map(Value::from)
    }
}

fn swap_point_and_comma(letter: char) -> char {
    match letter {
        ',' => '.',
        '.' => ',',
        other => other,
    }
}

pub fn parse_timestamp(text: &str, order: DateOrder) -> Option<Timestamp> {
    let text = &*in_ascii(text);
    // Most cells have no colon, and looking for one is much faster than the pattern.
    let parts = if text.contains(':') {
        DATE_TIME.captures(text)
    } else {
        None
    };
    let Some(parts) = parts else {
        return Some(Timestamp {
            local: parse_date(text, order)?.and_time(NaiveTime::MIN),
            offset: None,
            has_unclear_zone: false,
        });
    };
    let number = |name: &str| {
        parts
            .name(name)
            .and_then(|digits| digits.as_str().parse::<u32>().ok())
            .unwrap_or(0)
    };
    let hour = match parts.name("meridiem") {
        Some(meridiem) if meridiem.as_str().eq_ignore_ascii_case("pm") => number("hour") % 12 + 12,
        Some(_) => number("hour") % 12,
        None => number("hour"),
    };
    let zone = parts.name("zone");
    let offset = match parts.name("offset") {
        Some(offset) => Some(parse_offset(offset.as_str())?),
        None => zone.and_then(|name| offset_of_zone(name.as_str())),
    };
    let local =
        parse_date(&parts["date"], order)?.and_hms_opt(hour, number("minute"), number("second"))?;
    Some(Timestamp {
        local,
        offset,
        has_unclear_zone: zone.is_some() && offset.is_none(),
    })
}

/// Parses `+2`, `+02`, `+5:30`, `+0200` or `+02:00`.
fn parse_offset(offset: &str) -> Option<FixedOffset> {
    let (sign, digits) = offset.split_at(1);
    let digits = digits.replace(':', "");
    let minutes = if digits.len() <= 2 { "00" } else { "" };
    format!("{sign}{:0>4}", digits + minutes).parse().ok()
}

fn offset_of_zone(name: &str) -> Option<FixedOffset> {
    let (_, hours) = ZONES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    FixedOffset::east_opt(hours * 3600)
}

fn parse_date(text: &str, order: DateOrder) -> Option<NaiveDate> {
    let mut parts: Vec<&str> = text
        .split([' ', ',', '.', '/', '-'])
        .filter(|part| !part.is_empty())
        .collect();
    let starts_with_weekday = parts.len() == 4 && parts[0].chars().all(char::is_alphabetic);
    if starts_with_weekday {
        parts.remove(0);
    }
    let [first, second, third] = parts[..] else {
        return None;
    };
    // 1.2.10 is a version, and 10 20 30 is three numbers.
    let is_version = text.contains('.') && third.len() == 2 && first.len() + second.len() < 4;
    let is_list = text.contains([' ', ',']);
    let (year, month, day) = match (month_number(first), month_number(second)) {
        (Some(month), _) => (third, month, second),
        (_, Some(month)) if first.len() == 4 && first.parse::<u32>().is_ok() => {
            (first, month, third)
        }
        (_, Some(month)) => (third, month, first),
        _ if is_version || is_list => return None,
        _ if first.len() == 4 => (first, second.parse().ok()?, third),
        _ if order == DateOrder::DayFirst => (third, second.parse().ok()?, first),
        _ => (third, first.parse().ok()?, second),
    };
    // The day may be an ordinal, such as 3rd.
    let day = day.trim_end_matches(char::is_alphabetic).parse().ok()?;
    NaiveDate::from_ymd_opt(parse_year(year)?, month, day)
}

/// Returns the number, from 1, of the month that `word` names.
fn month_number(word: &str) -> Option<u32> {
    if word.len() > "september".len() {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let index = MONTHS.iter().position(|month| word.starts_with(month))?;
    Some(index as u32 + 1)
}

fn parse_year(text: &str) -> Option<i32> {
    let year = text.parse().ok()?;
    match text.len() {
        2 if year < 69 => Some(year + 2000),
        2 => Some(year + 1900),
        4 if (1800..2200).contains(&year) => Some(year),
        _ => None,
    }
}

/// Reads a number as a time: the days since 1899 that a spreadsheet saves where a cell has lost its format, or Unix
/// time in seconds or milliseconds.
pub fn timestamp_of_number(number: f64) -> Option<Timestamp> {
    let (unix_seconds, offset) = match number {
        20_000.0..80_000.0 => (((number - UNIX_EPOCH_AS_SERIAL) * 86_400.0).round(), None),
        1e8..1e10 => (number, FixedOffset::east_opt(0)),
        1e11..1e13 => (number / 1000.0, FixedOffset::east_opt(0)),
        _ => return None,
    };
    Some(Timestamp {
        local: DateTime::from_timestamp(unix_seconds as i64, 0)?.naive_utc(),
        offset,
        has_unclear_zone: false,
    })
}
