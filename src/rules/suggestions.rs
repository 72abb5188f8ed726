//! After an incident that a person had to declare, or that was noticed late, finds the rule that would have caught it.

use sitrep_model::alerting::{Backtest, RuleDefinition, RuleStatus, TestedIncident};
use sitrep_model::format::clip;
use sitrep_model::{
    Actor, Clock, Comparator, ErrorCode, Filter, Incident, IncidentId, MINUTE, Metric, Place,
    Problem, Result, Symptom, Time, TimeDelta, View,
};
use sitrep_sqlite::{Sql, store_error};
use tokio::task::spawn_blocking;

use super::history::Freshness;
use super::rule::Rule;
use super::service::{RuleRecord, Rules};
use super::thresholds::bounds_between;
use super::wording::{backtest_summary, catch_phrase};
use crate::incidents::{Subject, incident_from};

/// An alert that a rule would have beaten by less was not late.
const LATE: TimeDelta = TimeDelta::minutes(5);
/// A suggested rule fires with no incident at most once in this time.
const ONE_FALSE_ALARM_IN: TimeDelta = TimeDelta::days(7);
/// An incident in which nothing has happened for longer gets no suggestion.
const RECENT: TimeDelta = TimeDelta::days(7);
/// Without this much data before the incident, a rule has no calm to be tested on.
const LEAST_CALM: TimeDelta = TimeDelta::minutes(5);
/// In minutes, in the order in which they are preferred.
const DURATIONS: [u32; 4] = [3, 5, 10, 2];
const SYMPTOMS_TRIED: usize = 4;

struct Candidate {
    rule: Rule,
    false_alarms: usize,
    tested: TestedIncident,
    summary: String,
}

/// Returns how the rule does in the incident, if that is better than how the incident was noticed.
fn improvement(backtest: &Backtest, id: &IncidentId) -> Option<TestedIncident> {
    let tested = backtest.incidents.iter().find(|it| it.id == *id)?;
    let first = backtest
        .firings
        .iter()
        .find(|it| it.incident_id.as_ref() == Some(id) && it.to > tested.opened_at)?;
    let minutes_before = backtest
        .points
        .partition_point(|(minute, _)| *minute < first.from);
    let has_calm = MINUTE * minutes_before as i64 >= LEAST_CALM;
    let is_better = tested.was_declared || tested.sooner_by() >= Some(LATE);
    (has_calm && is_better).then(|| tested.clone())
}

fn rules_for(incident: &Incident, symptom: &Symptom) -> Vec<Rule> {
    let op = if symptom.value > symptom.normal {
        Comparator::Above
    } else {
        Comparator::Below
    };
    let mut rules = Vec::new();
    for for_minutes in DURATIONS {
        for value in bounds_between(&symptom.metric, symptom.normal, symptom.value) {
            rules.extend(Rule::new(RuleDefinition {
                service: symptom.service.clone(),
                environment: incident.environment.clone(),
                metric: symptom.metric.clone(),
                filter: Filter::NONE,
                op,
                value,
                for_minutes,
                severity: incident.severity,
                title: None,
                runbook: None,
            }));
        }
    }
    rules
}

impl Rules {
    /// Finds the rule on one symptom with the fewest false alarms.
    async fn best_on(
        &self,
        now: Time,
        incident: &Incident,
        symptom: &Symptom,
    ) -> Result<Option<Candidate>> {
        let rules = rules_for(incident, symptom);
        let Some(first) = rules.first() else {
            return Ok(None);
        };
        let (history, past) = self.past_of(now, first, Freshness::Current).await?;
        let id = incident.id.clone();
        let tested_on = MINUTE * history.series.points.len() as i64;
        let candidate = move |rule: Rule| {
            let backtest = history.backtest(&rule, &past);
            Some(Candidate {
                tested: improvement(&backtest, &id)?,
                false_alarms: backtest.firings_without_incident(),
                summary: backtest_summary(&backtest),
                rule,
            })
        };
        let search = move || {
            let candidates = rules.into_iter().filter_map(candidate);
            let best = candidates.min_by_key(|it| it.false_alarms);
            best.filter(|it| it.false_alarms as i64 <= tested_on / ONE_FALSE_ALARM_IN)
        };
        spawn_blocking(search).await.map_err(Problem::internal)
    }

    /// Checks whether a rule that exists or waits would have fired about as soon.
    async fn is_covered(&self, now: Time, candidate: &Candidate) -> Result<bool> {
        let environments = self.deps.telemetry.environments().await?;
        for RuleRecord { rule, status, .. } in self.list().await? {
            let own = &candidate.rule;
            let is_rival = (&rule.service, &rule.metric) == (&own.service, &own.metric)
                && environments.is_same(rule.environment.as_deref(), own.environment.as_deref());
            if !is_rival || !matches!(status, RuleStatus::Active | RuleStatus::Proposed) {
                continue;
            }
            let backtest = self.backtest(now, &rule, Freshness::Recent).await?;
            let tested = backtest
                .incidents
                .iter()
                .find(|it| it.id == candidate.tested.id);
            if let Some(caught_at) = tested.and_then(|it| it.caught_at)
                && Some(caught_at - LATE) < candidate.tested.caught_at
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn suggest_for(&self, clock: Clock, incident: &Incident) -> Result<()> {
        let now = clock.data_time;
        let telemetry = &self.deps.telemetry;
        let environment = telemetry
            .environment_of(incident.environment.as_deref())
            .await?;
        let incident = &Incident {
            environment: environment.name_in_url(),
            ..incident.clone()
        };
        let view = View::at(Place::Incident(incident.id.clone()));
        let subject = Subject::of_incident(now, view, environment, incident.clone());
        let brief = self.deps.briefs.of(now, &subject).await?;
        let mut symptoms = brief.symptoms_of(incident);
        symptoms.retain(|symptom| symptom.metric.is_derived());
        // People are paged for what users see, before anything that may only be its cause.
        symptoms.sort_by_key(|it| {
            let is_indirect = matches!(it.metric, Metric::DbLatency | Metric::RequestRate);
            (it.service != incident.service, is_indirect, it.since)
        });
        for symptom in symptoms.iter().take(SYMPTOMS_TRIED) {
            let Some(best) = self.best_on(now, incident, symptom).await? else {
                continue;
            };
            if self.is_covered(now, &best).await? {
                return Ok(());
            }
            let title = clip(&incident.title, 80);
            let reason = format!(
                "This rule would have caught “{title}” {}.",
                catch_phrase(&best.tested)
            );
            let id = Some(incident.id.clone());
            self.propose(clock, &Actor::Sitrep, &best.rule, reason, best.summary, id)
                .await?;
            break;
        }
        Ok(())
    }

    /// Suggests nothing for the incidents that have ended so far, so that a demo starts with nothing waiting.
    pub(crate) async fn skip_ended_incidents(&self) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query(
            "INSERT OR IGNORE INTO rule_searches SELECT id FROM incidents WHERE ended_at NOTNULL",
        )
        .execute(&mut *tx)
        .await
        .map_err(store_error)?;
        self.db.commit_without_events(tx).await
    }

    /// Looks for a rule for one incident that has ended, and returns whether there was such an incident.
    pub async fn suggest_next(&self, clock: Clock) -> Result<bool> {
        // Each incident is tried once, so that waits until all sources answer.
        if !self.deps.telemetry.sources().problems().is_empty() {
            return Ok(false);
        }
        let due = sqlx::query(
            "SELECT * FROM incidents
             WHERE ended_at NOTNULL AND merged_into IS NULL AND id NOT IN (SELECT incident_id FROM rule_searches)
               AND (SELECT recorded_at FROM events WHERE incident_id = incidents.id ORDER BY seq DESC LIMIT 1) > ?
             ORDER BY ended_at DESC LIMIT 1",
        );
        let due = due
            .bind(Sql(clock.wall_time - RECENT))
            .try_map(incident_from);
        let Some(incident) = due
            .fetch_optional(self.db.reader())
            .await
            .map_err(store_error)?
        else {
            return Ok(false);
        };
        match self.suggest_for(clock, &incident).await {
            Err(problem) if problem.retryable => return Err(problem),
            Err(problem) if problem.code != ErrorCode::NotFound => {
                tracing::warn!(%problem, incident = %incident.id, "no rule was suggested");
            }
            _ => {}
        }
        let mut tx = self.db.write().await?;
        sqlx::query("INSERT OR IGNORE INTO rule_searches VALUES (?)")
            .bind(Sql(&incident.id))
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        self.db.commit_without_events(tx).await?;
        Ok(true)
    }
}
