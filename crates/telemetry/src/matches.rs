//! What a search finds: a page of rows, and counts of all its matches.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use sitrep_model::{Found, Group, OTHER_VALUES, Time, TimeDelta};

/// The most values that are counted apart. Any that come after those are counted together.
pub(crate) const MAX_VALUES: usize = 200_000;

/// A row's place in a search's order, in which the highest comes first. Other rows that arrive do not change it, but a trace
/// moves if a late span makes it longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// What the rows are sorted by, in nanoseconds.
    pub rank: i64,
    /// What sets apart the rows of one rank. Its meaning is up to the source.
    pub tie: u128,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub total: usize,
    /// The failed traces, or the logs of level error and above. In a group, the traces in which a span with its value failed.
    pub errors: usize,
}

impl Tally {
    pub fn one(is_error: bool) -> Tally {
        Tally {
            total: 1,
            errors: is_error.into(),
        }
    }

    pub fn add(&mut self, other: Tally) {
        self.total += other.total;
        self.errors += other.errors;
    }
}

/// The matches, counted by their value of one key.
#[derive(Clone, Debug, Default)]
pub struct GroupCounts(HashMap<String, Tally>);

impl GroupCounts {
    pub(crate) fn add(&mut self, value: &str, tally: Tally) {
        if let Some(known) = self.0.get_mut(value) {
            return known.add(tally);
        }
        let has_room = self.0.len() < MAX_VALUES;
        let value = if has_room { value } else { OTHER_VALUES };
        self.0.entry(value.to_owned()).or_default().add(tally);
    }

    pub(crate) fn merge(&mut self, other: GroupCounts) {
        for (value, tally) in other.0 {
            self.add(&value, tally);
        }
    }

    /// Counts the distinct values, but for the empty one. Past the most that are counted apart, there are more.
    pub fn values(&self) -> usize {
        let values = self.0.keys();
        values
            .filter(|it| !matches!(it.as_str(), "" | OTHER_VALUES))
            .count()
    }

    /// Lists `limit` groups, largest first, and after them one that adds up the rest. They are the largest, but that up
    /// to half make room for those that have a tenth or more of all errors.
    pub fn largest(&self, limit: usize) -> Vec<Group> {
        let mut all: Vec<(&String, &Tally)> = self.0.iter().collect();
        let by_size =
            |(value, tally): &(&String, &Tally)| (*value == OTHER_VALUES, Reverse(tally.total));
        let sort = |groups: &mut [(&String, &Tally)]| {
            groups.sort_unstable_by(|a, b| by_size(a).cmp(&by_size(b)).then(a.0.cmp(b.0)));
        };
        sort(&mut all);
        let errors: usize = all.iter().map(|(_, tally)| tally.errors).sum();
        let mut failing = all.clone();
        failing.retain(|(value, tally)| {
            *value != OTHER_VALUES && tally.errors > 0 && 10 * tally.errors >= errors
        });
        failing.sort_by_key(|(_, tally)| Reverse(tally.errors));
        failing.truncate(limit / 2);
        all.sort_by_key(|group| failing.iter().all(|(value, _)| *value != group.0));
        let shown = limit.min(all.len());
        sort(&mut all[..shown]);
        let group = |value: &str, Tally { total, errors }| Group {
            value: value.to_owned(),
            total,
            errors,
        };
        let mut groups = Vec::new();
        let mut rest = Tally::default();
        for (value, tally) in all {
            if groups.len() < limit && value != OTHER_VALUES {
                groups.push(group(value, *tally));
            } else {
                rest.add(*tally);
            }
        }
        if rest.total > 0 {
            groups.push(group(OTHER_VALUES, rest));
        }
        groups
    }
}

/// The matches, counted by the start of their step and by a band: a log's level, or a trace's [`duration_band`].
pub type Histogram = BTreeMap<(Time, u8), Tally>;

/// Returns the band of a duration. Band 0 starts at a microsecond, and every second band doubles that.
pub fn duration_band(duration: TimeDelta) -> u8 {
    let micros = (duration.nanos() as f64 / 1e3).max(1.0);
    (2.0 * micros.log2()) as u8
}

/// Returns the shortest duration of a band in milliseconds.
pub fn band_start_ms(band: u8) -> f64 {
    (f64::from(band) / 2.0).exp2() / 1e3
}

#[derive(Clone, Debug)]
pub struct Matches<T> {
    /// All matches in the window, also those of other pages.
    pub total: usize,
    pub items: Vec<T>,
    /// The position of each item.
    pub positions: Vec<Position>,
    /// Whether there are matches after the last item.
    pub has_more: bool,
    /// Whether the search stopped at its limit of work, so that all counts are lower bounds.
    pub partial: bool,
    /// Empty unless the query groups.
    pub groups: GroupCounts,
    /// Empty unless the query has a step for it.
    pub histogram: Histogram,
}

impl<T> Default for Matches<T> {
    fn default() -> Matches<T> {
        Matches {
            total: 0,
            items: Vec::new(),
            positions: Vec::new(),
            has_more: false,
            partial: false,
            groups: GroupCounts::default(),
            histogram: Histogram::new(),
        }
    }
}

impl<T> Matches<T> {
    pub(crate) fn push(&mut self, position: Position, item: T) {
        self.positions.push(position);
        self.items.push(item);
    }

    /// Keeps the first `limit` items.
    pub(crate) fn cut_to(mut self, limit: usize) -> Matches<T> {
        self.has_more = self.items.len() > limit;
        self.items.truncate(limit);
        self.positions.truncate(limit);
        self
    }

    pub fn into_found(self) -> Found<T> {
        Found {
            total: self.total,
            items: self.items,
            partial: self.partial,
        }
    }
}
