//! One piece of evidence against a service.

use sitrep_model::Claim;

use super::gauge::Resource;

/// Evidence that trouble starts in a service.
pub struct Finding {
    pub service: String,
    pub kind: FindingKind,
    /// The strength of the evidence, used only for ranking. 2.5 makes a suspect, and 10 is the strongest.
    pub weight: f64,
    pub claim: Claim,
    /// The effect on requests as a short clause, such as `12% of sampled calls to it fail (was 0%)`. `None` if the
    /// finding is not about requests.
    pub impact: Option<String>,
    /// What is slow, if that is not the service's own work. It changes the wording and never the ranking.
    pub slow_part: Option<SlowPart>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SlowPart {
    Database,
    OutgoingCalls,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FindingKind {
    /// Failures start in the service's spans.
    Failing,
    /// Calls to the service fail at the caller.
    Unreachable,
    /// The self time of the service's spans rose.
    Slow,
    /// Calls lose time between the caller and the callee.
    SlowToReach,
    Saturated(Resource),
    SkippedSteps,
    ErrorLogs,
    /// The service's metrics are bad, and no trace says where that comes from.
    BadMetrics,
}

impl FindingKind {
    /// Returns whether a callee's trouble can cause this in its caller, which then skips steps, logs errors, holds
    /// connections and spends CPU on retries.
    pub fn can_be_inherited(self) -> bool {
        matches!(
            self,
            FindingKind::SkippedSteps
                | FindingKind::ErrorLogs
                | FindingKind::BadMetrics
                | FindingKind::Saturated(Resource::Capacity | Resource::Cpu)
        )
    }
}

impl Finding {
    /// Says what is wrong with the service, as a clause that starts with its name. `is_over` gives the past tense.
    pub fn headline(&self, is_over: bool) -> String {
        let service = &self.service;
        if let Some(part) = self.slow_part {
            let calls = match part {
                SlowPart::Database => "database queries",
                SlowPart::OutgoingCalls => "outgoing calls",
            };
            let verb = if is_over { "were" } else { "are" };
            return format!("{service}'s {calls} {verb} slow");
        }
        let state = match self.kind {
            FindingKind::Failing => "failing requests",
            FindingKind::Unreachable => "not responding",
            FindingKind::Slow => "slow",
            FindingKind::SlowToReach => "slow to respond",
            FindingKind::Saturated(Resource::Cpu) => "using far more CPU",
            FindingKind::Saturated(Resource::Memory) => "using far more memory",
            FindingKind::Saturated(_) => "filling up a pool or queue",
            FindingKind::SkippedSteps => "skipping some of its usual work",
            FindingKind::ErrorLogs => "logging more errors",
            FindingKind::BadMetrics => "degraded",
        };
        let verb = if is_over { "was" } else { "is" };
        format!("{service} {verb} {state}")
    }
}
