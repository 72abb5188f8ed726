use serde::{Deserialize, Serialize};

use crate::{DAY, Filter, SloId, TimeDelta, format, in_environment};

/// Which requests an objective counts, and which of them are bad. It is part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Indicator {
    pub service: String,
    pub environment: Option<String>,
    pub filter: Filter,
    /// A request that takes longer is bad. Without it, one that fails is.
    pub latency_ms: Option<f64>,
}

/// The part of an objective that can be edited. It is part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SloTarget {
    pub title: Option<String>,
    /// The share of good requests, in percent.
    pub objective: f64,
    pub period_days: u32,
    /// Whether its burn rate fires alerts.
    pub alerts: bool,
}

impl SloTarget {
    pub const USUAL_DAYS: u32 = 30;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slo {
    pub id: SloId,
    pub indicator: Indicator,
    pub target: SloTarget,
    pub revision: u32,
    /// Whether the telemetry that was stored when it was created has all been counted.
    pub is_backfilled: bool,
}

impl Slo {
    pub fn period(&self) -> TimeDelta {
        DAY * i64::from(self.target.period_days)
    }

    /// Returns the share of requests that may be bad, from 0 to 1.
    pub fn allowed_share(&self) -> f64 {
        (100.0 - self.target.objective) / 100.0
    }

    pub fn name(&self) -> String {
        if let Some(title) = &self.target.title {
            return title.clone();
        }
        let kind = match self.indicator.latency_ms {
            Some(_) => "Latency",
            None => "Availability",
        };
        format!("{kind} of {}", self.subject())
    }

    fn subject(&self) -> String {
        let Indicator {
            service,
            environment,
            filter,
            ..
        } = &self.indicator;
        let place = in_environment(environment.as_deref());
        format!("{service}{place}{}", filter.clause())
    }

    /// States the objective in a sentence without its full stop.
    pub fn statement(&self) -> String {
        let outcome = match self.indicator.latency_ms {
            Some(bound) => format!("take at most {}", format::value(bound, "ms")),
            None => "succeed".to_owned(),
        };
        format!(
            "{}% of the requests to {} should {outcome}, over {} days",
            self.target.objective,
            self.subject(),
            self.target.period_days
        )
    }
}

/// How much of an objective's error budget was spent during an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetSpend {
    pub slo_id: SloId,
    pub spent_percent: f64,
    /// What was left at the incident's end, or is now. It is negative once the budget is overspent.
    pub left_percent: f64,
    pub text: String,
}
