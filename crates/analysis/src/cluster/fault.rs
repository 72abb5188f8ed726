//! A fault that the state of a cluster shows.

use std::cmp::Reverse;

use sitrep_model::format::{clip_middle, near};
use sitrep_model::{SuspectKind, Time};

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: SuspectKind,
    /// The service, node or namespace at fault.
    pub name: String,
    /// What is wrong, as a clause that starts with its subject.
    pub headline: String,
    /// What Kubernetes says of it, as whole sentences. It may be empty.
    pub detail: String,
    pub next_step: String,
    pub since: Time,
    /// When the rollout began, if only its pods have the fault.
    pub rollout: Option<Time>,
    pub severity: Severity,
    /// Whether the pods run, and only the way to them looks broken. Requests that arrive disprove that.
    pub is_of_routing: bool,
    /// The other services whose trouble it explains.
    pub affected: Vec<String>,
}

/// How much a fault takes away. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// No pod can serve.
    Outage,
    /// Some pods cannot serve.
    Degraded,
    /// The pods serve again. It is evidence only beside a symptom.
    Passed,
}

impl Fault {
    /// Says what is wrong and since when, as in `catalog's new pods cannot pull image X, since the rollout at 14:02 UTC`.
    pub fn with_start(&self, now: Time) -> String {
        let headline = &self.headline;
        let time = near(self.rollout.unwrap_or(self.since), now);
        match self.rollout {
            _ if self.severity == Severity::Passed => {
                format!("{headline} at {} UTC", near(self.since, now))
            }
            Some(_) => format!("{headline}, since the rollout at {time} UTC"),
            None => format!("{headline}, since {time} UTC"),
        }
    }

    pub fn is_about(&self, service: &str) -> bool {
        self.name == service || self.affected.iter().any(|name| name == service)
    }

    pub(super) fn rank(&self) -> (Severity, Reverse<usize>, Time) {
        (self.severity, Reverse(self.affected.len()), self.since)
    }
}

/// Quotes a message of Kubernetes as a sentence, or gives nothing for an empty one.
pub(super) fn quoted(opening: &str, message: &str) -> String {
    // The scheduler goes on about preemption, which is rarely the point.
    let message = message.split(" preemption:").next().unwrap_or_default();
    let message = message.trim_start_matches("(combined from similar events): ");
    // A probe of the wrong protocol quotes the bytes that it got.
    let message = message.split(" \"\\x").next().unwrap_or_default();
    if message.is_empty() {
        return String::new();
    }
    let message = clip_middle(message.trim_end_matches('.'), 220);
    format!("{opening}: \"{message}\".")
}
