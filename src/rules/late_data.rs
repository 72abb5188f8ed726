//! Keeps a rule from trusting minutes whose failures are still on their way.
//!
//! A span is sent when it ends and counts for the minute in which it began, so requests that time out arrive later than
//! those that succeed. So does everything from a pod whose clock is behind. No source says that such data is missing.

use std::collections::BTreeSet;

use sitrep_model::{Point, Time, TimeDelta};

use super::rule::Rule;

/// How long the newer minutes are distrusted, after late data has put one past the bound.
const DISTRUST: TimeDelta = TimeDelta::minutes(5);

/// The recent minutes that were within a rule's bound when it first read them.
#[derive(Default)]
pub(super) struct LateData(BTreeSet<Time>);

impl LateData {
    /// Returns the minute to judge. That is `newest`, unless late data has lately overturned an earlier one: then it is
    /// the last minute that is past the bound.
    pub fn minute_to_judge(&mut self, rule: &Rule, points: &[Point], newest: Point) -> Point {
        let seemed_within = &mut self.0;
        seemed_within.retain(|minute| newest.0 - *minute <= DISTRUST);
        if !rule.is_past_bound(newest.1) {
            seemed_within.insert(newest.0);
        }
        let mut past_bound = points
            .iter()
            .filter(|(_, value)| rule.is_past_bound(*value));
        let is_overturned = past_bound
            .clone()
            .any(|(minute, _)| seemed_within.contains(minute));
        match past_bound.next_back() {
            Some(last) if is_overturned => *last,
            _ => newest,
        }
    }
}
