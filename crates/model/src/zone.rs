//! A viewer's time zone as plain data, so that the server and the browser write times alike without a tz database.

mod sentence;
#[cfg(test)]
mod tests;

use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};
use serde::{Deserialize, Serialize};

use crate::format::MONTHS;
use crate::{Time, TimeDelta, Window};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Zone {
    /// The IANA name, or "UTC".
    pub name: String,
    /// Oldest first. The first also covers all earlier times. A zone without any is UTC.
    pub periods: Vec<ZonePeriod>,
}

/// A stretch of time with one offset from UTC. It lasts until the next one begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZonePeriod {
    pub from: Time,
    pub offset_seconds: i32,
    pub abbreviation: String,
}

impl Default for Zone {
    fn default() -> Zone {
        Zone::utc()
    }
}

impl Zone {
    pub fn utc() -> Zone {
        Zone {
            name: "UTC".to_owned(),
            periods: Vec::new(),
        }
    }

    /// Checks whether every time reads as it does in UTC, label included. London in winter does not.
    pub fn is_utc(&self) -> bool {
        self.periods
            .iter()
            .all(|period| period.offset_seconds == 0 && period.abbreviation == "UTC")
    }

    fn period(&self, time: Time) -> Option<&ZonePeriod> {
        let begun = self.periods.partition_point(|period| period.from <= time);
        self.periods.get(begun.saturating_sub(1))
    }

    fn offset_seconds(&self, time: Time) -> i64 {
        self.period(time)
            .map_or(0, |period| period.offset_seconds.into())
    }

    /// Returns how far the zone's clocks are ahead of UTC.
    pub fn offset(&self, time: Time) -> TimeDelta {
        TimeDelta::seconds(self.offset_seconds(time))
    }

    /// Returns what the zone's clocks show, to the second. That can lie outside the range of `Time`.
    fn local(&self, time: Time) -> NaiveDateTime {
        let seconds = time.utc().timestamp() + self.offset_seconds(time);
        DateTime::from_timestamp(seconds, 0)
            .unwrap_or_default()
            .naive_utc()
    }

    /// Names the zone at a time, such as `CET`, or `UTC+5:45` where it has no abbreviation in letters.
    pub fn label(&self, time: Time) -> String {
        let Some(period) = self.period(time) else {
            return "UTC".to_owned();
        };
        if period.abbreviation.starts_with(char::is_alphabetic) {
            return period.abbreviation.clone();
        }
        let sign = if period.offset_seconds < 0 { '-' } else { '+' };
        let minutes = period.offset_seconds.unsigned_abs() / 60;
        match (minutes / 60, minutes % 60) {
            (0, 0) => "UTC".to_owned(),
            (hours, 0) => format!("UTC{sign}{hours}"),
            (hours, minutes) => format!("UTC{sign}{hours}:{minutes:02}"),
        }
    }

    /// Formats the time of day, such as `14:32`.
    pub fn clock(&self, time: Time) -> String {
        let local = self.local(time);
        format!("{:02}:{:02}", local.hour(), local.minute())
    }

    /// Formats the time of day with milliseconds, such as `14:32:07.125`.
    pub fn clock_millis(&self, time: Time) -> String {
        let millis = time.utc().timestamp_subsec_millis();
        format!("{}.{millis:03}", self.near_seconds(time, time))
    }

    /// Formats the day and month, such as `12 Mar`.
    pub fn day(&self, time: Time) -> String {
        let local = self.local(time);
        format!("{} {}", local.day(), MONTHS[local.month0() as usize])
    }

    pub fn same_day(&self, a: Time, b: Time) -> bool {
        self.local(a).date() == self.local(b).date()
    }

    /// Formats the time of day, with as much of the date as differs from `reference`.
    pub fn near(&self, time: Time, reference: Time) -> String {
        let year = self.local(time).year();
        if self.same_day(time, reference) {
            self.clock(time)
        } else if year == self.local(reference).year() {
            format!("{} {}", self.day(time), self.clock(time))
        } else {
            format!("{} {year} {}", self.day(time), self.clock(time))
        }
    }

    pub fn near_seconds(&self, time: Time, reference: Time) -> String {
        let second = self.local(time).second();
        format!("{}:{second:02}", self.near(time, reference))
    }

    /// Formats a time with its label, such as `14:32 CET`.
    pub fn at(&self, time: Time, reference: Time) -> String {
        format!("{} {}", self.near(time, reference), self.label(time))
    }

    /// Formats a window, such as `14:15–14:32 CET`, or `01:30 CET–03:30 CEST` if the clocks changed in it.
    pub fn window(&self, window: Window, now: Time) -> String {
        let start = if self.label(window.from) == self.label(window.to) {
            self.near(window.from, now)
        } else {
            self.at(window.from, now)
        };
        format!("{start}–{}", self.at(window.to, window.from))
    }

    /// Formats a time as the value of a `datetime-local` field.
    pub fn field(&self, time: Time) -> String {
        format!("{}T{}", self.local(time).date(), self.clock(time))
    }

    /// Reads the value of a `datetime-local` field in this zone, or an RFC 3339 time with an offset. Of a time that
    /// occurs twice it takes the earlier. One that the clocks skipped moves forward by as much as they skipped.
    pub fn parse_field(&self, text: &str) -> Result<Time, String> {
        let with = |suffix: &str| DateTime::parse_from_rfc3339(&format!("{text}{suffix}"));
        let Ok(local) = with(":00Z").or_else(|_| with("Z")) else {
            return text
                .parse()
                .map_err(|_| format!("{text:?} is not a date and time, such as 2026-03-12T14:15"));
        };
        let with_offset = |offset_seconds: i32| {
            let seconds = local.timestamp() - i64::from(offset_seconds);
            let fraction = TimeDelta::from_nanos(local.timestamp_subsec_nanos().into());
            if seconds < 0 {
                return Time::MIN;
            }
            Time::MIN + TimeDelta::seconds(seconds) + fraction
        };
        let mut time = with_offset(self.periods.first().map_or(0, |first| first.offset_seconds));
        for period in self.periods.iter().skip(1) {
            let in_period = with_offset(period.offset_seconds);
            // The reading so far stands if it comes before this period, or if the clocks skipped it.
            if time < period.from || in_period < period.from {
                break;
            }
            time = in_period;
        }
        Ok(time)
    }
}
