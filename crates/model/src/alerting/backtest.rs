use serde::Serialize;

use crate::{IncidentId, MINUTE, Point, Time, TimeDelta, Window};

/// One time that a rule would have fired.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Firing {
    /// The first minute past the bound, from which its alert is dated.
    pub from: Time,
    /// When it resolves, or else the end of the backtest.
    pub to: Time,
    /// When the metric had been past the bound for long enough.
    pub fired_at: Time,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ongoing: bool,
    /// The incident during which it fired.
    pub incident_id: Option<IncidentId>,
}

/// An incident of the rule's service, and how the rule would have done.
#[derive(Clone, Debug, PartialEq)]
pub struct TestedIncident {
    pub id: IncidentId,
    pub title: String,
    pub opened_at: Time,
    pub was_declared: bool,
    /// Only rules on this same metric alerted in it, and no person did more than look at it and resolve it.
    pub is_unconfirmed: bool,
    /// When its first alert fired or a person declared it. `None` if that was only after its end.
    pub noticed_at: Option<Time>,
    /// When the rule would first have fired for it.
    pub caught_at: Option<Time>,
}

impl TestedIncident {
    /// Returns how much sooner the rule would have fired. It is negative if the rule is later.
    pub fn sooner_by(&self) -> Option<TimeDelta> {
        Some(self.noticed_at? - self.caught_at?)
    }
}

/// What a rule would have done on the stored data.
#[derive(Clone, Debug, PartialEq)]
pub struct Backtest {
    pub window: Window,
    /// Whether older data was left out, as reading it took too long or failed.
    pub is_cut: bool,
    pub unit: String,
    /// What the values are computed from, in words.
    pub basis: String,
    /// The metric, one point for each minute that has data.
    pub points: Vec<Point>,
    /// Oldest first.
    pub firings: Vec<Firing>,
    pub incidents: Vec<TestedIncident>,
}

impl Backtest {
    pub fn time_with_data(&self) -> TimeDelta {
        MINUTE * self.points.len() as i64
    }

    pub fn firing_time(&self) -> TimeDelta {
        let lengths = self.firings.iter().map(|it| it.to - it.from);
        lengths.fold(TimeDelta::ZERO, |sum, length| sum + length)
    }

    pub fn firings_without_incident(&self) -> usize {
        let unexplained = self.firings.iter().filter(|it| it.incident_id.is_none());
        unexplained.count()
    }
}

/// A backtest as a tool gives it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BacktestResult {
    pub summary: String,
    pub from: Time,
    pub to: Time,
    pub minutes_with_data: usize,
    pub firings_total: usize,
    pub firings_without_incident: usize,
    /// The latest ones, oldest first.
    pub firings: Vec<Firing>,
    pub incidents: Vec<TestedIncidentRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TestedIncidentRow {
    pub incident_id: IncidentId,
    pub caught: bool,
    /// Negative if the rule is later than the incident's first alert or its declaration.
    pub minutes_sooner: Option<i64>,
}
