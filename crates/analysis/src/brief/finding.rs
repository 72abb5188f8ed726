//! One piece of evidence against a suspect, and how much of the trouble it explains.

use sitrep_model::{Claim, SuspectKind, Time};

use super::gauge::Resource;
use crate::cluster::Fault;
use crate::health::NOTICEABLE_MS;

/// Evidence that trouble starts in a service, or in whatever else `suspect` says.
pub struct Finding {
    pub service: String,
    pub suspect: SuspectKind,
    pub kind: FindingKind,
    pub strength: Strength,
    pub claim: Claim,
    /// The effect on requests as a short clause, such as `12% of sampled calls to it fail (was 0%)`. `None` if the
    /// finding is not about requests.
    pub impact: Option<String>,
    /// When the bad spans began, for trouble that may move no metric.
    pub began_at: Option<Time>,
    /// Whether the suspect is a provider of models.
    pub is_provider: bool,
    /// When the bad spans stopped, if they have.
    pub ended_at: Option<Time>,
    /// What is slow, if that is not the service's own work. It changes the wording and never the ranking.
    pub slow_part: Option<SlowPart>,
    /// The one instance that it is about, if the service's others are fine.
    pub instance: Option<String>,
    /// What the cluster's state shows, for a finding that comes from there.
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strength {
    /// The share of users' requests that it harms. A failed request counts whole, and a slow one by its [`slowness`].
    Harm(f64),
    /// It makes a suspect, though its harm cannot be measured. The number orders signs of one kind.
    Sign(f64),
    /// It adds to the case against a suspect, and makes none by itself.
    Supporting,
}

/// Returns what a slow request counts for, from 0 to 1: the share of its time that was added, less where nobody notices.
pub fn slowness(added_ms: f64, total_ms: f64) -> f64 {
    let share = added_ms / (total_ms.max(added_ms) + NOTICEABLE_MS);
    if share.is_finite() {
        share.max(0.0)
    } else {
        1.0
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SlowPart {
    Database,
    OutgoingCalls,
    ModelCalls,
}

/// The kinds of finding. The more directly one shows a fault, the earlier it sorts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    Kubernetes,
    /// Its requests make far more model calls than before.
    AgentLoop,
    /// Its models' replies end at their token limit.
    RepliesCutOff,
    /// Model calls are refused for their rate.
    RateLimited,
    /// Failures start in the suspect's spans.
    Failing,
    /// Calls to the suspect fail at the caller.
    Unreachable,
    /// The self time of the suspect's spans rose.
    Slow,
    /// Calls lose time between the caller and the callee.
    SlowToReach,
    /// Other services log that they cannot reach it.
    NamedInLogs,
    /// It logs that it crashed, or could not start.
    CrashLogs,
    /// It uses nearly all that it is allowed of a resource.
    AtLimit(Resource),
    SkippedSteps,
    /// Its metrics are bad, and no trace says where that comes from.
    BadMetrics,
    /// It uses far more of a resource than before, and no limit is known.
    Growth(Resource),
    ErrorLogs,
    LogsStopped,
    LastSeen,
}

impl FindingKind {
    /// Returns whether a callee's trouble can cause this in its caller, which then skips steps, logs errors, holds
    /// connections, queues its own callers and spends CPU on retries.
    pub fn can_be_inherited(self) -> bool {
        use FindingKind::*;
        matches!(
            self,
            SlowToReach
                | NamedInLogs
                | CrashLogs
                | SkippedSteps
                | Growth(_)
                | ErrorLogs
                | LogsStopped
        )
    }

    /// Returns whether this says why the requests of a service that calls models fail or are slow.
    pub fn is_of_models(self) -> bool {
        use FindingKind::*;
        matches!(self, AgentLoop | RepliesCutOff | RateLimited)
    }

    /// Returns whether this shows a fault even where no request is seen to suffer.
    pub fn is_direct(self) -> bool {
        use FindingKind::*;
        matches!(self, Kubernetes | NamedInLogs | CrashLogs | AtLimit(_))
    }
}

impl Finding {
    pub fn new(service: &str, kind: FindingKind, strength: Strength, claim: Claim) -> Finding {
        Finding {
            service: service.to_owned(),
            suspect: SuspectKind::Service,
            kind,
            strength,
            claim,
            impact: None,
            began_at: None,
            is_provider: false,
            ended_at: None,
            slow_part: None,
            instance: None,
            fault: None,
        }
    }

    pub fn harm(&self) -> f64 {
        match self.strength {
            Strength::Harm(harm) => harm,
            _ => 0.0,
        }
    }

    /// Says what is wrong with the suspect, as a clause that starts with it. `is_over` gives the past tense.
    pub fn headline(&self, is_over: bool) -> String {
        if let Some(fault) = &self.fault {
            return fault.headline.clone();
        }
        let service = &self.service;
        if let Some(part) = self.slow_part {
            let calls = match part {
                SlowPart::Database => "database queries",
                SlowPart::OutgoingCalls => "outgoing calls",
                SlowPart::ModelCalls => "model calls",
            };
            let verb = if is_over { "were" } else { "are" };
            return format!("{service}'s {calls} {verb} slow");
        }
        let subject = match (self.suspect, &self.instance) {
            (SuspectKind::Database, _) => format!("The database {service}"),
            (SuspectKind::Queue, _) => format!("The queue {service}"),
            (SuspectKind::External, _) if self.is_provider => {
                format!("The model provider {service}")
            }
            (SuspectKind::External, _) => format!("The outside host {service}"),
            (_, Some(instance)) => format!("{service}'s instance {instance}"),
            _ => service.clone(),
        };
        let state = match self.kind {
            FindingKind::Failing => "failing requests",
            FindingKind::AgentLoop => "looping over model and tool calls",
            FindingKind::RepliesCutOff => "getting model replies that are cut off",
            FindingKind::RateLimited if self.suspect == SuspectKind::External => {
                "rate limiting calls"
            }
            FindingKind::RateLimited => "rate limited by its model provider",
            FindingKind::Unreachable | FindingKind::NamedInLogs | FindingKind::LastSeen => {
                "not responding"
            }
            FindingKind::Slow => "slow",
            FindingKind::SlowToReach => "slow to respond",
            FindingKind::CrashLogs => "crashing",
            FindingKind::AtLimit(Resource::Throttling) => "throttled by its CPU limit",
            FindingKind::AtLimit(Resource::Restarts) => "restarting",
            FindingKind::AtLimit(Resource::Cpu) => "near its CPU limit",
            FindingKind::AtLimit(_) => "near its memory limit",
            FindingKind::Growth(Resource::Cpu) => "using far more CPU",
            FindingKind::Growth(Resource::Memory) => "using far more memory",
            FindingKind::Growth(_) => "filling up a pool or queue",
            FindingKind::SkippedSteps => "skipping some of its usual work",
            FindingKind::ErrorLogs => "logging more errors",
            FindingKind::LogsStopped => "no longer logging",
            FindingKind::BadMetrics | FindingKind::Kubernetes => "degraded",
        };
        let verb = if is_over { "was" } else { "is" };
        format!("{subject} {verb} {state}")
    }
}
