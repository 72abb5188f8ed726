//! Figures and times as people read them, so that pages and tool summaries agree.

use chrono::{Datelike, Timelike};

use crate::{DAY, HOUR, MINUTE, SECOND, Time, TimeDelta, Window};

/// A figure from this size up is written with an exponent, as it could have hundreds of digits.
const HUGE: f64 = 1e21;

pub(crate) const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

/// Truncates text to at most `limit` characters, and ends it with an ellipsis if any were dropped.
pub fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// Cuts text to at most `limit` characters by replacing its middle with an ellipsis. An error's cause is often at its end.
pub fn clip_middle(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let tail_length = limit.saturating_sub(1) / 2;
    let head = text.chars().take(limit / 2);
    let tail = text.chars().skip(length - tail_length);
    head.chain(['…']).chain(tail).collect()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Formats a number to three significant digits, without trailing zeros.
pub fn number(value: f64) -> String {
    let magnitude = if value == 0.0 {
        0.0
    } else {
        value.abs().log10().floor()
    };
    let text = format!("{value:.*}", (2.0 - magnitude).clamp(0.0, 9.0) as usize);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        text
    }
}

/// Formats a number in full, with a comma between thousands, such as `12,345.60`.
pub fn grouped(value: f64, decimals: usize) -> String {
    let mut text = format!("{value:.decimals$}");
    let first_digit = usize::from(text.starts_with('-'));
    let mut position = text.find('.').unwrap_or(text.len());
    while position > first_digit + 3 {
        position -= 3;
        text.insert(position, ',');
    }
    text
}

fn scaled(value: f64, base: f64, suffixes: [&str; 5]) -> String {
    let power = (1..5)
        .take_while(|power| value.abs() >= base.powi(*power))
        .count();
    format!(
        "{}{}",
        number(value / base.powi(power as i32)),
        suffixes[power]
    )
}

/// Formats a value with its unit. `unit` is spelled as in OpenTelemetry.
pub fn value(value: f64, unit: &str) -> String {
    if let Some(counted) = unit.strip_suffix("/min") {
        return format!("{}/min", self::value(value, counted));
    }
    if value.abs() >= HUGE {
        let unit = if unit == "1" { "" } else { unit };
        return format!("{value:.2e} {unit}").trim_end().to_owned();
    }
    match unit {
        "%" if value.abs() >= 0.1 => format!("{}%", number((value * 10.0).round() / 10.0)),
        "%" => format!("{}%", number((value * 1000.0).round() / 1000.0)),
        "s" => self::value(value * 1000.0, "ms"),
        "ms" if value.abs() >= 999.5 => format!("{} s", number(value / 1000.0)),
        "ms" if value != 0.0 && value.abs() < 0.01 => format!("{} µs", number(value * 1000.0)),
        "ms" => format!("{} ms", number(value)),
        "By" => scaled(value, 1024.0, [" B", " KiB", " MiB", " GiB", " TiB"]),
        _ => {
            let figure = scaled(value, 1000.0, ["", "k", "M", "G", "T"]);
            let unitless =
                matches!(unit, "" | "1") || (unit.starts_with('{') && unit.ends_with('}'));
            if unitless {
                figure
            } else {
                format!("{figure} {}", unit.replace(['{', '}'], ""))
            }
        }
    }
}

pub fn value_or_none(figure: Option<f64>, unit: &str) -> String {
    figure.map_or_else(|| "no data".to_owned(), |figure| value(figure, unit))
}

pub fn capitalised(text: &str) -> String {
    text.chars()
        .take(1)
        .flat_map(char::to_uppercase)
        .chain(text.chars().skip(1))
        .collect()
}

pub fn multiple(ratio: f64) -> String {
    if ratio.abs() >= HUGE {
        return format!("{ratio:.2e}×");
    }
    let precision = if ratio >= 10.0 {
        1.0
    } else if ratio >= 0.5 {
        10.0
    } else {
        100.0
    };
    format!("{}×", (ratio * precision).round() / precision)
}

pub fn latency(length: TimeDelta) -> String {
    value(length.as_millis_f64(), "ms")
}

pub fn duration(length: TimeDelta) -> String {
    let days = length / DAY;
    let hours = length % DAY / HOUR;
    let minutes = length % HOUR / MINUTE;
    match (days, hours, minutes) {
        (0, 0, 0) => format!("{} s", length.max(TimeDelta::ZERO) / SECOND),
        (0, 0, _) => format!("{minutes} min"),
        (0, _, 0) => format!("{hours} h"),
        (0, _, _) => format!("{hours} h {minutes} min"),
        (_, 0, _) => format!("{days} d"),
        _ => format!("{days} d {hours} h"),
    }
}

/// Formats the time of day, such as `14:32`.
pub fn clock(time: Time) -> String {
    format!("{:02}:{:02}", time.utc().hour(), time.utc().minute())
}

/// Formats the time of day with milliseconds, such as `14:32:07.125`.
pub fn clock_millis(time: Time) -> String {
    format!(
        "{}.{:03}",
        near_seconds(time, time),
        time.utc().timestamp_subsec_millis()
    )
}

/// Formats the day and month, such as `12 Mar`.
pub fn day(time: Time) -> String {
    format!(
        "{} {}",
        time.utc().day(),
        MONTHS[time.utc().month0() as usize]
    )
}

/// Formats the time of day, with as much of the date as differs from `reference`.
pub fn near(time: Time, reference: Time) -> String {
    if time.floor(DAY) == reference.floor(DAY) {
        clock(time)
    } else if time.utc().year() == reference.utc().year() {
        format!("{} {}", day(time), clock(time))
    } else {
        format!("{} {} {}", day(time), time.utc().year(), clock(time))
    }
}

pub fn near_seconds(time: Time, reference: Time) -> String {
    format!("{}:{:02}", near(time, reference), time.utc().second())
}

/// Formats a window, such as `14:15–14:32 UTC`.
pub fn window(window: Window, now: Time) -> String {
    format!(
        "{}–{} UTC",
        near(window.from, now),
        near(window.to, window.from)
    )
}

/// Formats a time as the value of a `datetime-local` field.
pub fn field(time: Time) -> String {
    format!("{}T{}", time.utc().date_naive(), clock(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_carry_their_units() {
        let cases = [
            (18.42, "%", "18.4%"),
            (0.004, "%", "0.004%"),
            (0.0, "%", "0%"),
            (2800.0, "ms", "2.8 s"),
            (999.7, "ms", "1 s"),
            (430.2, "ms", "430 ms"),
            (0.000328, "ms", "0.328 µs"),
            (0.25, "s", "250 ms"),
            (24_100.0, "/min", "24.1k/min"),
            (20_000.0, "{request}/min", "20k/min"),
            (3.0 * 1024.0 * 1024.0, "By", "3 MiB"),
            (12.5, "{request}/s", "12.5 request/s"),
            (-1500.0, "1", "-1.5k"),
        ];
        for (figure, unit, expected) in cases {
            assert_eq!(value(figure, unit), expected);
        }
    }

    #[test]
    fn clipping_counts_characters() {
        assert_eq!(clip("日本語のログ", 4), "日本語…");
        assert_eq!(clip("日本語の", 4), "日本語の");
        assert_eq!(clip_middle("日本語のログ", 4), "日本…グ");
        assert_eq!(clip_middle("日本語のログ", 5), "日本…ログ");
        assert_eq!(clip_middle("日本語の", 4), "日本語の");
    }
}
