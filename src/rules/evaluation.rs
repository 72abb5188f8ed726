//! Evaluates the rules as time goes by. A rule's only lasting state is its alert, so a restart changes nothing.

use futures::future::join_all;
use indexmap::IndexMap;
use sitrep_model::alerting::RuleStatus;
use sitrep_model::{Alert, AlertSource, Clock, MINUTE, Result, Time, Window, format};
use tokio::sync::Semaphore;

use super::judge::{Reading, Transition};
use super::minutes;
use super::rule::{Rule, RuleVerdict};
use super::service::{RuleRecord, Rules};

/// So that a rule with a slow query does not hold up the others.
const CONCURRENT_READS: usize = 4;

impl Rules {
    /// Fires and resolves the alerts of all active rules.
    pub async fn evaluate(&self, clock: Clock) -> Result<()> {
        let mut records = self.list().await?;
        records.retain(|record| record.status == RuleStatus::Active);
        self.evaluate_these(clock, &records).await.map(drop)
    }

    /// Returns a verdict for each distinct condition. One rule's error does not skip the others.
    pub(super) async fn evaluate_these(
        &self,
        clock: Clock,
        records: &[RuleRecord],
    ) -> Result<Vec<RuleVerdict>> {
        let mut by_identity: IndexMap<String, &RuleRecord> = IndexMap::new();
        for record in records {
            by_identity.entry(record.rule.identity()).or_insert(record);
        }
        self.evaluated()
            .retain(|identity, _| by_identity.contains_key(identity));
        let alerts = &self.deps.alerts;
        let firing = alerts.firing(AlertSource::Rule).await?;
        let orphans = firing
            .iter()
            .filter(|it| !by_identity.contains_key(&it.identity));
        let why = "its rule was changed, paused or removed";
        let withdrawn = alerts.withdraw(clock, orphans.collect(), why).await;
        let readers = Semaphore::new(CONCURRENT_READS);
        let mut evaluations = Vec::new();
        for (identity, record) in &by_identity {
            let alert = firing.iter().find(|alert| alert.identity == *identity);
            let readers = &readers;
            evaluations.push(async move {
                let _permit = readers.acquire().await;
                Box::pin(self.evaluate_one(clock, record, alert)).await
            });
        }
        let verdicts = join_all(evaluations).await;
        withdrawn?;
        verdicts.into_iter().collect()
    }

    /// Returns what the rule's metric says now, and fires nothing.
    pub async fn judge_rule(&self, now: Time, rule: &Rule) -> RuleVerdict {
        let reading = self.read(now, rule).await;
        self.judge(now, rule, reading, false).0
    }

    /// The error says why there is no data.
    async fn read(&self, now: Time, rule: &Rule) -> Result<Reading, String> {
        let environment = self
            .deps
            .telemetry
            .environment_of(rule.environment.as_deref())
            .await
            .map_err(|problem| problem.message)?;
        let subject = rule.subject(&environment);
        let read = async |window| {
            let series = self.evaluator.series(now, subject, window).await;
            series.map_err(|reason| format::capitalised(&reason.to_string()))
        };
        let dates = self.evaluator.dates(subject).await;
        let window = minutes::window(now, rule);
        let series = read(window).await?;
        let since_then = Window {
            from: window.to,
            to: now + MINUTE,
        };
        let is_resuming =
            rule.is_breached_by_silence() && read(since_then).await?.overall > Some(0.0);
        Ok(Reading {
            series,
            dates,
            is_resuming,
        })
    }

    fn judge(
        &self,
        now: Time,
        rule: &Rule,
        reading: Result<Reading, String>,
        is_firing: bool,
    ) -> (RuleVerdict, Option<Transition>) {
        let mut all = self.evaluated();
        let own = all.entry(rule.identity()).or_default();
        let (verdict, transition) = match reading {
            Ok(reading) => own.judge.judge(now, rule, reading, is_firing),
            Err(reason) => (RuleVerdict::NoData(reason), None),
        };
        // A misspelt name would otherwise just never fire.
        if let RuleVerdict::NoData(reason) = &verdict
            && own.verdict.as_ref() != Some(&verdict)
        {
            tracing::warn!(target: "background", rule = rule.name(), reason, "a rule has no data");
        }
        own.verdict = Some(verdict.clone());
        (verdict, transition)
    }

    async fn evaluate_one(
        &self,
        clock: Clock,
        RuleRecord { id, rule, .. }: &RuleRecord,
        firing: Option<&Alert>,
    ) -> Result<RuleVerdict> {
        let reading = self.read(clock.data_time, rule).await;
        let unit = reading.as_ref().map(|it| it.series.unit.clone());
        let unit = unit.unwrap_or_default();
        let (verdict, transition) = self.judge(clock.data_time, rule, reading, firing.is_some());
        let report = match transition {
            Some(Transition::Fire { started_at, value }) => {
                let identity = rule.identity();
                let earlier =
                    self.deps
                        .alerts
                        .episodes_of(AlertSource::Rule, &identity, started_at);
                // After a pause the breach can be older than the end of its last alert, and would pass for a resend.
                let last_end = earlier.await?.pop().and_then(|alert| alert.resolved_at);
                Some(rule.alert(id, last_end.unwrap_or(started_at), value, &unit))
            }
            Some(Transition::Resolve { at }) => firing.map(|alert| Alert {
                resolved_at: Some(at),
                ..alert.clone()
            }),
            None => None,
        };
        self.deps.alerts.receive(clock, report.as_slice()).await?;
        Ok(verdict)
    }
}
