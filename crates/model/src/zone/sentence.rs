//! Finds the UTC times in a sentence that the server wrote, and writes them in a viewer's zone.

use chrono::{Datelike, NaiveDate};

use super::Zone;
use crate::format::MONTHS;
use crate::{Time, TimeDelta, Window};

/// A time as `format::near` or `format::near_seconds` writes it.
struct Written {
    time: Time,
    has_seconds: bool,
}

/// The text that is still to be read. A read that fails leaves it anywhere, so an attempt works on a copy.
#[derive(Clone, Copy)]
struct Reader<'a> {
    rest: &'a str,
}

impl Reader<'_> {
    fn literal(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(text)?;
        Some(())
    }

    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<u32> {
        let length = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        if length < min_digits || length > max_digits {
            return None;
        }
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        digits.parse().ok()
    }

    /// Reads `11 Mar ` or `11 Mar 2025 `, and returns the year, month and day.
    fn date(&mut self, default_year: i32) -> Option<(i32, u32, u32)> {
        let day = self.number(1, 2)?;
        self.literal(" ")?;
        let index = MONTHS.iter().position(|name| self.rest.starts_with(name))?;
        self.literal(MONTHS[index])?;
        self.literal(" ")?;
        let mut year = default_year;
        let mut attempt = *self;
        if let Some(written) = attempt.number(4, 4) {
            attempt.literal(" ")?;
            *self = attempt;
            year = written as i32;
        }
        Some((year, index as u32 + 1, day))
    }

    /// Reads a time. What it leaves out of its date is that of `reference` in UTC.
    fn time(&mut self, reference: Time) -> Option<Written> {
        let mut date = reference.utc().date_naive();
        let mut attempt = *self;
        if let Some((year, month, day)) = attempt.date(date.year()) {
            *self = attempt;
            date = NaiveDate::from_ymd_opt(year, month, day)?;
        }
        let hour = self.number(2, 2)?;
        self.literal(":")?;
        let minute = self.number(2, 2)?;
        let has_seconds = self.literal(":").is_some();
        let second = if has_seconds { self.number(2, 2)? } else { 0 };
        let written = date.and_hms_opt(hour, minute, second)?.and_utc();
        let time = Time::MIN + TimeDelta::seconds(written.timestamp());
        if time.utc() != written {
            return None;
        }
        Some(Written { time, has_seconds })
    }

    /// Reads ` UTC`, unless it begins something longer, such as `UTC+2`.
    fn label(&mut self) -> Option<()> {
        self.literal(" UTC")?;
        let has_offset = self
            .rest
            .strip_prefix(['+', '-'])
            .is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_digit()));
        if has_offset
            || self
                .rest
                .starts_with(|next: char| next.is_ascii_alphanumeric())
        {
            return None;
        }
        Some(())
    }
}

/// Checks whether a time that follows `before` would be the tail of something else, such as a range, an identifier
/// or a date in another form. Rewriting the tail alone would make the whole false.
fn is_tail(before: &str) -> bool {
    let ends_in_digit = |text: &str| text.ends_with(|last: char| last.is_ascii_digit());
    if before.ends_with(|last: char| last.is_ascii_alphanumeric()) {
        return true;
    }
    if let Some(before) = before.strip_suffix([':', '.', '-', '–', '/']) {
        return ends_in_digit(before);
    }
    let Some(before) = before.strip_suffix(' ') else {
        return false;
    };
    let mut words = before.rsplit(' ');
    let last = words.next().unwrap_or_default();
    if !ends_in_digit(last) {
        return MONTHS.contains(&last);
    }
    let is_numeric_date = last.matches(['-', '/']).count() == 2;
    is_numeric_date || words.next().is_some_and(|word| MONTHS.contains(&word))
}

impl Zone {
    /// Rewrites the times that `format::near` or `format::near_seconds` wrote before " UTC", and the windows that
    /// `format::window` wrote. A time without a date is on the UTC day of `reference`. All other text stays as it is.
    pub fn localise(&self, text: &str, reference: Time) -> String {
        if self.is_utc() {
            return text.to_owned();
        }
        let mut localised = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            let before = &text[..text.len() - rest.len()];
            let mut reader = Reader { rest };
            if next.is_ascii_digit()
                && !is_tail(before)
                && let Some(rewritten) = self.rewrite(&mut reader, reference)
            {
                localised.push_str(&rewritten);
                rest = reader.rest;
            } else {
                localised.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        localised
    }

    /// Reads one time or window with its label, and writes it in this zone.
    fn rewrite(&self, reader: &mut Reader, reference: Time) -> Option<String> {
        let start = reader.time(reference)?;
        if reader.literal("–").is_some() {
            let end = reader.time(start.time)?;
            reader.label()?;
            if start.has_seconds || end.has_seconds {
                return None;
            }
            let window = Window {
                from: start.time,
                to: end.time,
            };
            return Some(self.window(window, reference));
        }
        reader.label()?;
        if start.has_seconds {
            let time = self.near_seconds(start.time, reference);
            return Some(format!("{time} {}", self.label(start.time)));
        }
        Some(self.at(start.time, reference))
    }
}
