//! A rule that has been checked, and what it says of a series.

use std::ops::Deref;

use serde::Deserialize;
use sitrep_model::alerting::RuleDefinition;
use sitrep_model::{
    Alert, AlertSource, Comparator, Environment, Incident, MINUTE, Metric, Point, Problem, RuleId,
    Time, TimeDelta, format, in_environment,
};
use sitrep_telemetry::Selection;

use super::settings::RuleSettings;
use crate::alerts::webhooks::is_web_link;
use crate::checks::Subject;
use crate::environments::Environments;
use crate::fingerprint::fingerprint;

const MAX_RUNBOOK: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "RuleSettings")]
pub struct Rule(RuleDefinition);

impl Deref for Rule {
    type Target = RuleDefinition;

    fn deref(&self) -> &RuleDefinition {
        &self.0
    }
}

impl TryFrom<RuleSettings> for Rule {
    type Error = String;

    fn try_from(settings: RuleSettings) -> Result<Rule, String> {
        let name = format!("the rule on {} of {}", settings.metric, settings.service);
        let rule = settings.into_definition().and_then(Rule::checked);
        rule.map_err(|why| format!("{name}: {why}"))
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

fn fault_in(rule: &RuleDefinition) -> Option<String> {
    let is_blank = |text: &str| text.trim().is_empty();
    let is_bad_title = |title: &str| is_blank(title) || title.chars().count() > Incident::MAX_TITLE;
    let is_bad_link = |url: &str| !is_web_link(url) || url.len() > MAX_RUNBOOK;
    let is_above = rule.op == Comparator::Above;
    let fault = if is_blank(&rule.service) || is_blank(rule.metric.name()) {
        "a rule needs a service and a metric".to_owned()
    } else if rule.environment.as_deref().is_some_and(is_blank) {
        "its environment cannot be empty".to_owned()
    } else if let Err(problem) = Selection::new(&rule.filter, None) {
        problem.message
    } else if !rule.value.is_finite() {
        "its bound must be a finite number".to_owned()
    } else if rule.metric == Metric::ErrorRate && is_above && rule.value >= 100.0 {
        "it can never fire, as error_rate is a percentage".to_owned()
    } else if rule.metric.is_derived() && !is_above && rule.value <= 0.0 {
        "it can never fire, as this metric is never below zero".to_owned()
    } else if !(1..=RuleDefinition::MAX_MINUTES).contains(&rule.for_minutes) {
        format!(
            "its duration is 1 to {} minutes",
            RuleDefinition::MAX_MINUTES
        )
    } else if rule.title.as_deref().is_some_and(is_bad_title) {
        format!("a title has 1 to {} characters", Incident::MAX_TITLE)
    } else if rule.runbook.as_deref().is_some_and(is_bad_link) {
        format!(
            "a runbook starts with https:// or http://, and has at most {MAX_RUNBOOK} characters"
        )
    } else {
        return None;
    };
    Some(fault)
}

impl Rule {
    fn checked(definition: RuleDefinition) -> Result<Rule, String> {
        fault_in(&definition).map_or(Ok(Rule(definition)), Err)
    }

    pub fn new(definition: RuleDefinition) -> Result<Rule, Problem> {
        Rule::checked(definition).map_err(|why| {
            Problem::invalid(format!("That rule cannot work: {why}"), "Correct that.")
        })
    }

    /// Takes a rule that was checked when it was stored.
    pub(super) fn stored(definition: RuleDefinition) -> Rule {
        Rule(definition)
    }

    pub fn definition(&self) -> &RuleDefinition {
        &self.0
    }

    pub(super) fn duration(&self) -> TimeDelta {
        MINUTE * i64::from(self.for_minutes)
    }

    pub(super) fn subject<'a>(&'a self, environment: &'a Environment) -> Subject<'a> {
        Subject {
            environment,
            service: &self.service,
            version: None,
            metric: &self.metric,
            filter: &self.filter,
        }
    }

    /// States the condition.
    pub fn name(&self) -> String {
        self.condition(self.metric.unit())
    }

    pub fn headline(&self) -> String {
        self.title.clone().unwrap_or_else(|| self.name())
    }

    fn condition(&self, unit: &str) -> String {
        let side = self.op.word();
        let bound = format::value(self.value, unit);
        format!(
            "{} of {}{}{} {side} {bound} for {}",
            self.metric.label(),
            self.service,
            in_environment(self.environment.as_deref()),
            self.filter.clause(),
            format::duration(self.duration())
        )
    }

    /// Returns the key of its alerts, which is the same for every rule with this condition.
    pub fn identity(&self) -> String {
        let condition = (
            &self.service,
            &self.metric,
            self.op == Comparator::Above,
            self.value,
            self.duration(),
        );
        match &self.environment {
            environment if !self.filter.is_empty() => {
                fingerprint(&(condition, environment, &self.filter))
            }
            Some(environment) => fingerprint(&(condition, environment)),
            None => fingerprint(&condition),
        }
    }

    /// Checks whether it has this condition, under any name of the environment.
    pub(super) fn is_like(&self, other: &RuleDefinition, environments: &Environments) -> bool {
        let renamed = Rule(RuleDefinition {
            environment: self.environment.clone(),
            ..other.clone()
        });
        renamed.identity() == self.identity()
            && environments.is_same(self.environment.as_deref(), other.environment.as_deref())
    }

    /// Checks whether a minute without any request is past the bound. Other metrics have no value then.
    pub(super) fn is_breached_by_silence(&self) -> bool {
        self.metric == Metric::RequestRate && self.op == Comparator::Below
    }

    pub(super) fn is_past_bound(&self, value: f64) -> bool {
        self.op.holds(value, self.value)
    }

    /// Judges `points`, which are one a minute and oldest first, up to `newest`.
    pub(super) fn verdict_on(&self, points: &[Point], newest: Point) -> RuleVerdict {
        let (newest_time, newest_value) = newest;
        let minutes_past = points
            .iter()
            .filter(|(time, value)| {
                (TimeDelta::ZERO..self.duration()).contains(&(newest_time - *time))
                    && self.is_past_bound(*value)
            })
            .count();
        if minutes_past == self.for_minutes as usize {
            RuleVerdict::Breached
        } else if self.is_past_bound(newest_value) {
            RuleVerdict::Pending
        } else {
            RuleVerdict::Within
        }
    }

    /// Returns the alert for a breach that began at `started_at`, and has `value` in its newest minute.
    pub(super) fn alert(&self, id: &RuleId, started_at: Time, value: f64, unit: &str) -> Alert {
        let labels = [
            ("service", self.service.as_str()),
            ("metric", self.metric.name()),
            ("rule", id.as_str()),
        ];
        Alert {
            source: AlertSource::Rule,
            identity: self.identity(),
            name: self.condition(unit),
            service: self.service.clone(),
            environment: self.environment.clone(),
            severity: self.severity,
            summary: Some(self.title.clone().unwrap_or_else(|| self.condition(unit))),
            description: None,
            value: Some(format!("{} when it fired", format::value(value, unit))),
            labels: labels
                .map(|(key, text)| (key.to_owned(), text.to_owned()))
                .to_vec(),
            link: None,
            runbook: self.runbook.clone(),
            owner: None,
            acknowledged_by: None,
            started_at,
            resolved_at: None,
        }
    }
}
