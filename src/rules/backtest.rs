//! Replays the stored minutes through the judge that the live evaluation uses.

use std::sync::Arc;

use sitrep_model::alerting::{Backtest, Firing};
use sitrep_model::{MINUTE, Problem, Result, Series, Time, Window};
use sitrep_telemetry::Selection;
use tokio::task::spawn_blocking;

use super::history::{Freshness, History};
use super::incidents::{self, PastIncident};
use super::judge::{Judge, Reading, Transition};
use super::minutes;
use super::rule::Rule;
use super::service::Rules;
use crate::checks::SETTLING_TIME;
use crate::telemetry::KeyScope;

impl History {
    /// Returns what the live evaluation would have read at `now`, had every record arrived on time.
    fn reading_at(&self, now: Time, rule: &Rule) -> Reading {
        let window = minutes::window(now, rule);
        let points = &self.series.points;
        let start = points.partition_point(|(minute, _)| *minute < window.from);
        let end = points.partition_point(|(minute, _)| *minute < window.to);
        let reports = self.reported.partition_point(|minute| *minute < window.to);
        let last_point = points[..end].last().map(|(minute, _)| *minute);
        let last_report = self.reported[..reports].last().copied();
        // What is older than a history that was cut is unknown, and not silent.
        let first = self.dates.from.max(self.series.window.from);
        let dates = Window {
            from: first,
            to: last_point.max(last_report).map_or(first, |it| it + MINUTE),
        };
        Reading {
            series: Series {
                source: String::new(),
                unit: String::new(),
                basis: String::new(),
                window,
                step: MINUTE,
                points: points[start..end].to_vec(),
                overall: None,
                provisional_from: None,
            },
            dates: Some(dates),
            is_resuming: false,
        }
    }

    fn replay(&self, rule: &Rule) -> Vec<Firing> {
        let whole = self.series.window;
        let mut judge = Judge::default();
        let mut firings: Vec<Firing> = Vec::new();
        let mut end = whole.from + MINUTE;
        while end <= whole.to {
            let now = end + SETTLING_TIME;
            let open = firings.last_mut().filter(|firing| firing.ongoing);
            let reading = self.reading_at(now, rule);
            match (judge.judge(now, rule, reading, open.is_some()).1, open) {
                (Some(Transition::Fire { started_at, .. }), _) => firings.push(Firing {
                    from: started_at,
                    to: whole.to,
                    fired_at: end,
                    ongoing: true,
                    incident_id: None,
                }),
                (Some(Transition::Resolve { at }), Some(open)) => {
                    open.to = at;
                    open.ongoing = false;
                }
                _ => {}
            }
            end = end + MINUTE;
        }
        firings
    }

    pub(super) fn backtest(&self, rule: &Rule, past: &[PastIncident]) -> Backtest {
        let mut firings = self.replay(rule);
        Backtest {
            window: self.series.window,
            is_cut: self.is_cut,
            unit: self.series.unit.clone(),
            basis: self.series.basis.clone(),
            points: self.series.points.clone(),
            incidents: incidents::match_firings(&mut firings, past),
            firings,
        }
    }
}

impl Rules {
    /// Reads all that a backtest of the rule needs, whatever its bound and its duration.
    pub(super) async fn past_of(
        &self,
        now: Time,
        rule: &Rule,
        freshness: Freshness,
    ) -> Result<(Arc<History>, Vec<PastIncident>)> {
        let history = self.history(now, rule, freshness).await?;
        let telemetry = &self.deps.telemetry;
        let environment = telemetry
            .environment_of(rule.environment.as_deref())
            .await?;
        let window = history.series.window;
        let past = incidents::during(&self.db, now, &environment, rule, window).await?;
        Ok((history, past))
    }

    /// Says why a backtest tells less than it seems to, if it does.
    pub(crate) async fn caveat(
        &self,
        now: Time,
        rule: &Rule,
        backtest: &Backtest,
    ) -> Result<Option<String>> {
        let telemetry = &self.deps.telemetry;
        let service = telemetry
            .recorded_service(rule.environment.as_deref(), &rule.service)
            .await?;
        let scope = KeyScope::of_metric(now, &service, &rule.metric, backtest.window.to);
        let unconfirmed = backtest
            .incidents
            .iter()
            .filter(|it| it.is_unconfirmed)
            .count();
        let has_data = !backtest.points.is_empty();
        let selection = Selection::new(&rule.filter, None)?;
        let unknown_key =
            telemetry.unknown_key_hint(scope, &selection, has_data, std::iter::empty());
        Ok(match unknown_key.await? {
            Some(hint) => Some(hint),
            None if !has_data => {
                Some("Nothing stored has this metric and matches the filter.".to_owned())
            }
            None if backtest.firing_time() > backtest.window.length() / 2 => {
                Some("This rule would be firing for most of the time.".to_owned())
            }
            None if unconfirmed > 0 => Some(format!(
                "Of these incidents, {unconfirmed} had only an alert on this metric and nobody worked on them. They may have been false alarms."
            )),
            None if backtest.is_cut => {
                Some("Older data is left out, as it could not be read in time.".to_owned())
            }
            None => None,
        })
    }

    /// Finds when the rule would have fired on the stored data, and holds that against the incidents of that time.
    pub(crate) async fn backtest(
        &self,
        now: Time,
        rule: &Rule,
        freshness: Freshness,
    ) -> Result<Backtest> {
        let (history, past) = self.past_of(now, rule, freshness).await?;
        let rule = rule.clone();
        spawn_blocking(move || history.backtest(&rule, &past))
            .await
            .map_err(Problem::internal)
    }
}
