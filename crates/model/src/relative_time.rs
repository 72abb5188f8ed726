//! Times that are given as `now` or `now-15m`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{DAY, HOUR, MINUTE, SECOND, Time, TimeDelta};

const UNITS: [(char, TimeDelta); 4] = [('d', DAY), ('h', HOUR), ('m', MINUTE), ('s', SECOND)];

/// A time as a caller gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum GivenTime {
    At(Time),
    /// So long before now.
    Ago(TimeDelta),
}

impl GivenTime {
    pub const NOW: GivenTime = GivenTime::Ago(TimeDelta::ZERO);

    pub fn resolve(self, now: Time) -> Time {
        match self {
            GivenTime::At(time) => time,
            GivenTime::Ago(length) => now - length,
        }
    }
}

impl From<Time> for GivenTime {
    fn from(time: Time) -> GivenTime {
        GivenTime::At(time)
    }
}

/// A longer length is cut to this, which reaches before any data and can be written again.
const LONGEST: TimeDelta = TimeDelta::hours(100 * 365 * 24);

/// Reads a length such as `15m`.
pub fn parse_length(text: &str) -> Option<TimeDelta> {
    UNITS.into_iter().find_map(|(letter, unit)| {
        let count: u32 = text.strip_suffix(letter)?.parse().ok()?;
        let nanos = unit.nanos().saturating_mul(count.into());
        Some(TimeDelta::from_nanos(nanos).min(LONGEST))
    })
}

/// Writes a length in the largest unit of which it is a whole number.
pub fn write_length(length: TimeDelta) -> String {
    let is_whole = |(_, unit): &(char, TimeDelta)| length % *unit == TimeDelta::ZERO;
    let (letter, unit) = UNITS.into_iter().find(is_whole).unwrap_or(('s', SECOND));
    format!("{}{letter}", length / unit)
}

impl FromStr for GivenTime {
    type Err = String;

    fn from_str(text: &str) -> Result<GivenTime, String> {
        let Some(offset) = text.trim().strip_prefix("now") else {
            let time = text
                .parse()
                .map_err(|cause| format!("{cause}, nor now-15m"));
            return time.map(GivenTime::At);
        };
        if offset.is_empty() {
            return Ok(GivenTime::NOW);
        }
        let length = offset.trim_start().strip_prefix('-').map(str::trim_start);
        let length = length.and_then(parse_length).map(GivenTime::Ago);
        length.ok_or_else(|| {
            format!("{text:?} is not now less a whole number of s, m, h or d, such as now-15m")
        })
    }
}

impl fmt::Display for GivenTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            GivenTime::At(time) => time.fmt(f),
            GivenTime::NOW => f.write_str("now"),
            GivenTime::Ago(length) => write!(f, "now-{}", write_length(length)),
        }
    }
}

impl TryFrom<String> for GivenTime {
    type Error = String;
    fn try_from(text: String) -> Result<GivenTime, String> {
        text.parse()
    }
}

impl From<GivenTime> for String {
    fn from(time: GivenTime) -> String {
        time.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_time_counts_back_from_now() {
        let now: Time = "2026-03-12T14:15:00Z".parse().unwrap();
        for (text, time) in [
            ("now", "2026-03-12T14:15:00Z"),
            ("now-90s", "2026-03-12T14:13:30Z"),
            ("now - 15m", "2026-03-12T14:00:00Z"),
            ("now-2h", "2026-03-12T12:15:00Z"),
            ("now-1d", "2026-03-11T14:15:00Z"),
            ("now-4000000000d", "1970-01-01T00:00:00Z"),
            ("2026-03-12T15:00:00+01:00", "2026-03-12T14:00:00Z"),
        ] {
            let given: GivenTime = text.parse().unwrap();
            assert_eq!(given.resolve(now).to_string(), time);
        }
        for text in ["now-15", "now+5m", "now-1.5h", "now-1M", "nowish", "15m"] {
            assert!(text.parse::<GivenTime>().unwrap_err().contains("now-15m"));
        }
    }
}
