//! Lengths of time in flags and form fields.

use humantime_serde::re::humantime;
use sitrep_model::TimeDelta;

/// Parses a length such as `90m` or `7d`.
pub fn parse_duration(text: &str) -> Result<TimeDelta, String> {
    humantime::parse_duration(text)
        .map(TimeDelta::from)
        .map_err(|cause| format!("{text:?} is not a length of time: {cause}"))
}
