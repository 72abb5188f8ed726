//! Evaluating threshold rules.

use sitrep_model::{
    Alert, AlertSource, Clock, MINUTE, Point, Result, Series, Time, Window, format,
};

use super::minutes;
use super::rules::{Rule, RuleVerdict};
use super::service::Alerts;
use crate::checks::Subject;

impl Alerts {
    /// Fires and resolves the rules' alerts, and returns a verdict for each. `rules` are all that are configured. One
    /// rule's error does not skip the others.
    pub async fn evaluate_rules(&self, clock: Clock, rules: &[Rule]) -> Result<Vec<RuleVerdict>> {
        let firing = self.firing(AlertSource::Rule).await?;
        let identities: Vec<String> = rules.iter().map(Rule::identity).collect();
        // Nothing else would ever end the alert of a rule that was removed or edited.
        let orphans: Vec<Alert> = firing
            .iter()
            .filter(|alert| !identities.contains(&alert.identity))
            .map(|alert| Alert {
                summary: Some(format!(
                    "{} (its rule was changed or removed)",
                    alert.headline()
                )),
                resolved_at: Some(clock.data_time),
                ..alert.clone()
            })
            .collect();
        let withdrawn = self.receive(clock, &orphans).await;
        let mut verdicts = Vec::new();
        for (rule, identity) in rules.iter().zip(&identities) {
            let alert = firing.iter().find(|alert| alert.identity == *identity);
            verdicts.push(self.evaluate(clock, rule, alert).await);
        }
        withdrawn?;
        verdicts.into_iter().collect()
    }

    /// Returns what the rule's metric says now, and fires nothing.
    pub async fn judge_rule(&self, now: Time, rule: &Rule) -> RuleVerdict {
        match self.read(now, rule).await {
            Ok((series, newest)) => rule.judge(&series.points, newest),
            Err(reason) => RuleVerdict::NoData(reason),
        }
    }

    /// Reads the rule's series, and the minute to judge. The error says why there is no data.
    async fn read(&self, now: Time, rule: &Rule) -> Result<(Series, Point), String> {
        let environment = self
            .deps
            .telemetry
            .environment_of(rule.environment.as_deref())
            .await
            .map_err(|problem| problem.message)?;
        let subject = Subject {
            environment: &environment,
            service: &rule.service,
            version: None,
            metric: &rule.metric,
            filter: &rule.filter,
        };
        let read = async |window| {
            let series = self.evaluator.series(now, subject, window).await;
            series.map_err(|reason| format::capitalised(&reason.to_string()))
        };
        let dates = self.evaluator.dates(subject).await;
        let listening = self.silences.listening(now, rule, dates);
        let window = minutes::window(now, rule);
        let mut series = read(window).await?;
        let since_then = Window {
            from: window.to,
            to: now + MINUTE,
        };
        let is_resuming = listening.is_some() && read(since_then).await?.overall > Some(0.0);
        let newest = minutes::settle(&mut series, listening, is_resuming)?;
        let judged = self.late_data.minute_to_judge(rule, &series.points, newest);
        Ok((series, judged))
    }

    async fn evaluate(
        &self,
        clock: Clock,
        rule: &Rule,
        firing: Option<&Alert>,
    ) -> Result<RuleVerdict> {
        let (series, newest) = match self.read(clock.data_time, rule).await {
            Ok(reading) => reading,
            Err(reason) => return Ok(RuleVerdict::NoData(reason)),
        };
        let verdict = rule.judge(&series.points, newest);
        let report = match (&verdict, firing) {
            (RuleVerdict::Breached, None) => Some(rule.alert(&series, newest)),
            (RuleVerdict::Within, Some(alert)) => Some(Alert {
                resolved_at: Some(newest.0),
                ..alert.clone()
            }),
            _ => None,
        };
        self.receive(clock, report.as_slice()).await?;
        Ok(verdict)
    }
}
