//! Decides when a rule fires and resolves. The live evaluation and the backtest both feed it, so that they cannot differ.

use sitrep_model::{MINUTE, Series, Time, Window};

use super::late_data::LateData;
use super::minutes::{self, Uptime};
use super::rule::{Rule, RuleVerdict};

/// What is stored of a rule's metric at one time.
pub(super) struct Reading {
    /// The series over [`minutes::window`].
    pub series: Series,
    /// The dates of the service's telemetry.
    pub dates: Option<Window>,
    /// Whether the service has served requests after the series' window.
    pub is_resuming: bool,
}

/// What becomes of a rule's alert.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transition {
    Fire { started_at: Time, value: f64 },
    Resolve { at: Time },
}

/// What one rule has learned from its earlier readings.
#[derive(Default)]
pub(super) struct Judge {
    uptime: Uptime,
    late_data: LateData,
}

impl Judge {
    pub fn judge(
        &mut self,
        now: Time,
        rule: &Rule,
        mut reading: Reading,
        is_firing: bool,
    ) -> (RuleVerdict, Option<Transition>) {
        let listening = self.uptime.listening(now, rule, reading.dates);
        let newest = match minutes::settle(&mut reading.series, listening, reading.is_resuming) {
            Ok(newest) => newest,
            Err(reason) => return (RuleVerdict::NoData(reason), None),
        };
        let points = &reading.series.points;
        let (minute, value) = self.late_data.minute_to_judge(rule, points, newest);
        let verdict = rule.verdict_on(points, (minute, value));
        let transition = match (&verdict, is_firing) {
            (RuleVerdict::Breached, false) => Some(Transition::Fire {
                started_at: minute + MINUTE - rule.duration(),
                value,
            }),
            (RuleVerdict::Within, true) => Some(Transition::Resolve { at: minute }),
            _ => None,
        };
        (verdict, transition)
    }
}
