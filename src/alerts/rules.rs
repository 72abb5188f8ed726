//! Threshold rules, for a team without Alertmanager. A rule's only state is its alert, so a restart changes nothing.

use std::time::Duration;

use serde::Deserialize;
use sitrep_model::{
    Alert, AlertSource, Comparator, Filter, Incident, MINUTE, Metric, Point, Series, Severity,
    TimeDelta, format, in_environment,
};
use sitrep_telemetry::Selection;

use super::webhooks::is_web_link;
use crate::fingerprint::fingerprint;

/// Beyond this a series no longer has a point for each minute.
const LONGEST_MINUTES: u64 = 300;

/// One of `[[rules]]` in the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RuleSettings")]
pub struct Rule {
    pub(super) service: String,
    pub(super) environment: Option<String>,
    pub(super) metric: Metric,
    pub(super) filter: Filter,
    /// How long the metric has to stay past the bound.
    pub(super) duration: TimeDelta,
    op: Comparator,
    bound: f64,
    severity: Severity,
    title: Option<String>,
    runbook: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleSettings {
    service: String,
    environment: Option<String>,
    metric: String,
    #[serde(default)]
    filter: Filter,
    above: Option<f64>,
    below: Option<f64>,
    #[serde(rename = "for", with = "humantime_serde")]
    duration: Duration,
    severity: Option<Severity>,
    title: Option<String>,
    runbook: Option<String>,
}

impl TryFrom<RuleSettings> for Rule {
    type Error = String;

    fn try_from(settings: RuleSettings) -> Result<Rule, String> {
        let RuleSettings {
            service,
            environment,
            metric: metric_name,
            filter,
            above,
            below,
            duration,
            severity,
            title,
            runbook,
        } = settings;
        if service.trim().is_empty() || metric_name.trim().is_empty() {
            return Err("a rule needs a service and a metric".to_owned());
        }
        let invalid = |why: &str| Err(format!("the rule on {metric_name} of {service}: {why}"));
        if environment
            .as_ref()
            .is_some_and(|name| name.trim().is_empty())
        {
            return invalid("its environment cannot be empty");
        }
        if let Err(problem) = Selection::new(&filter, None) {
            return invalid(&problem.message);
        }
        let bound = match (above, below) {
            (Some(bound), None) | (None, Some(bound)) => bound,
            _ => return invalid("give either above or below"),
        };
        if !bound.is_finite() {
            return invalid("its bound must be a finite number");
        }
        let metric = Metric::from(metric_name.clone());
        if metric == Metric::ErrorRate && above.is_some_and(|bound| bound >= 100.0) {
            return invalid("it can never fire, as error_rate is a percentage");
        }
        if metric.is_derived() && below.is_some_and(|bound| bound <= 0.0) {
            return invalid("it can never fire, as this metric is never below zero");
        }
        let minutes = duration.as_secs() / 60;
        if !(1..=LONGEST_MINUTES).contains(&minutes)
            || duration != Duration::from_secs(minutes * 60)
        {
            return invalid("`for` must be whole minutes from \"1m\" to \"5h\"");
        }
        if title
            .as_ref()
            .is_some_and(|title| !(1..=Incident::MAX_TITLE).contains(&title.trim().chars().count()))
        {
            return invalid(&format!(
                "a title has 1 to {} characters",
                Incident::MAX_TITLE
            ));
        }
        if runbook.as_deref().is_some_and(|url| !is_web_link(url)) {
            return invalid("a runbook must start with https:// or http://");
        }
        Ok(Rule {
            service,
            environment,
            metric,
            filter,
            duration: duration.into(),
            op: if above.is_some() {
                Comparator::Above
            } else {
                Comparator::Below
            },
            bound,
            severity: severity.unwrap_or(Severity::Sev2),
            title,
            runbook,
        })
    }
}

/// What a rule's metric says.
#[derive(Clone, Debug, PartialEq)]
pub enum RuleVerdict {
    /// The metric was past the bound in each minute of the rule's duration.
    Breached,
    /// The metric is past the bound, but has not been for long enough.
    Pending,
    Within,
    /// There is no figure, for this reason. It neither fires nor resolves anything.
    NoData(String),
}

impl Rule {
    pub fn name(&self) -> String {
        self.condition(self.metric.unit())
    }

    fn condition(&self, unit: &str) -> String {
        let side = self.op.word();
        let bound = format::value(self.bound, unit);
        format!(
            "{} of {}{}{} {side} {bound} for {}",
            self.metric.label(),
            self.service,
            in_environment(self.environment.as_deref()),
            self.filter.clause(),
            format::duration(self.duration)
        )
    }

    pub(super) fn identity(&self) -> String {
        let condition = (
            &self.service,
            &self.metric,
            self.op == Comparator::Above,
            self.bound,
            self.duration,
        );
        match &self.environment {
            environment if !self.filter.is_empty() => {
                fingerprint(&(condition, environment, &self.filter))
            }
            Some(environment) => fingerprint(&(condition, environment)),
            None => fingerprint(&condition),
        }
    }

    /// Checks whether a minute without any request is past the bound. Other metrics have no value then.
    pub(super) fn is_breached_by_silence(&self) -> bool {
        self.metric == Metric::RequestRate && self.op == Comparator::Below
    }

    pub(super) fn is_past_bound(&self, value: f64) -> bool {
        self.op.holds(value, self.bound)
    }

    /// Judges `points`, which are one a minute and oldest first, up to `newest`.
    pub(super) fn judge(&self, points: &[Point], newest: Point) -> RuleVerdict {
        let (newest_time, newest_value) = newest;
        let minutes_past = points
            .iter()
            .filter(|(time, value)| {
                (TimeDelta::ZERO..self.duration).contains(&(newest_time - *time))
                    && self.is_past_bound(*value)
            })
            .count();
        if minutes_past as i64 * MINUTE == self.duration {
            RuleVerdict::Breached
        } else if self.is_past_bound(newest_value) {
            RuleVerdict::Pending
        } else {
            RuleVerdict::Within
        }
    }

    pub(super) fn alert(&self, series: &Series, (minute, value): Point) -> Alert {
        let labels = [
            ("service", self.service.as_str()),
            ("metric", self.metric.name()),
        ];
        Alert {
            source: AlertSource::Rule,
            identity: self.identity(),
            name: self.condition(&series.unit),
            service: self.service.clone(),
            environment: self.environment.clone(),
            severity: self.severity,
            summary: Some(
                self.title
                    .clone()
                    .unwrap_or_else(|| self.condition(&series.unit)),
            ),
            description: None,
            value: Some(format!(
                "{} when it fired",
                format::value(value, &series.unit)
            )),
            labels: labels
                .map(|(key, text)| (key.to_owned(), text.to_owned()))
                .to_vec(),
            link: None,
            runbook: self.runbook.clone(),
            owner: None,
            acknowledged_by: None,
            started_at: minute + MINUTE - self.duration,
            resolved_at: None,
        }
    }
}
