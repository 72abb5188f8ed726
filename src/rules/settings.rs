//! A rule as `[[rules]]` in the settings file writes it.

use std::time::Duration;

use serde::Deserialize;
use sitrep_model::alerting::RuleDefinition;
use sitrep_model::{Comparator, Filter, Severity};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleSettings {
    pub service: String,
    environment: Option<String>,
    pub metric: String,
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

impl RuleSettings {
    pub fn into_definition(self) -> Result<RuleDefinition, String> {
        let (op, value) = match (self.above, self.below) {
            (Some(value), None) => (Comparator::Above, value),
            (None, Some(value)) => (Comparator::Below, value),
            _ => return Err("give either above or below".to_owned()),
        };
        let minutes = self.duration.as_secs() / 60;
        if !(1..=RuleDefinition::MAX_MINUTES.into()).contains(&minutes)
            || self.duration != Duration::from_secs(minutes * 60)
        {
            return Err("`for` must be whole minutes from \"1m\" to \"5h\"".to_owned());
        }
        Ok(RuleDefinition {
            service: self.service,
            environment: self.environment,
            metric: self.metric.into(),
            filter: self.filter,
            op,
            value,
            for_minutes: minutes as u32,
            severity: self.severity.unwrap_or(Severity::Sev2),
            title: self.title,
            runbook: self.runbook,
        })
    }
}
