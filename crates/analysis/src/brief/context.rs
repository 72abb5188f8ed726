//! The data that every part of a brief reads, and the questions that they share.

use sitrep_model::format::near;
use sitrep_model::{Claim, Time};

use super::observed::{Observed, Shifted};
use crate::profile::Profile;

pub struct Context<'a> {
    pub observed: &'a Observed,
    /// The profile of the window's traces.
    pub during: Profile<'a>,
    /// The profile of the baseline's traces.
    pub before: Profile<'a>,
}

impl Context<'_> {
    /// Formats a time for a sentence of the brief.
    pub fn format_time(&self, time: Time) -> String {
        format!("{} UTC", near(time, self.observed.window.to))
    }

    /// Links a statement to the charts of the incident's service, or else of all services.
    pub fn overview(&self, text: impl Into<String>) -> Claim {
        let Observed { links, focus, .. } = self.observed;
        Claim::new(text, links.charts(focus.as_deref()))
    }

    pub fn silent_since(&self, service: &str) -> Option<Time> {
        self.observed
            .silent
            .iter()
            .find(|(name, _)| name == service)
            .map(|(_, since)| *since)
    }

    /// Lists the services that serve requests in the window and have no earlier ones to compare with.
    pub fn new_services(&self) -> impl Iterator<Item = &str> {
        let without_baseline = self
            .observed
            .reporting
            .iter()
            .filter(|(_, has_baseline)| !has_baseline);
        without_baseline
            .map(|(name, _)| name.as_str())
            .filter(|name| self.before.requests(name).is_empty())
    }

    pub fn is_traced(&self, service: &str) -> bool {
        self.during.services.contains_key(service) || self.before.services.contains_key(service)
    }

    /// Lists the rises in a service's errors and latency.
    pub fn degradations<'s>(&'s self, service: &'s str) -> impl Iterator<Item = &'s Shifted> {
        self.observed
            .shifts
            .iter()
            .filter(move |shifted| shifted.service == service && !shifted.is_surge())
    }

    /// Lists everything that the service calls, directly or not, in the window or the baseline.
    pub fn downstream(&self, service: &str) -> Vec<&str> {
        let mut reached: Vec<&str> = Vec::new();
        let mut caller = service;
        let mut visited = 0;
        loop {
            for (from, to) in self.during.calls.keys().chain(self.before.calls.keys()) {
                if *from == caller && *to != service && !reached.contains(to) {
                    reached.push(to);
                }
            }
            let Some(next) = reached.get(visited) else {
                return reached;
            };
            caller = next;
            visited += 1;
        }
    }

    /// Returns whether `caller` calls `callee`, directly or not.
    pub fn depends_on(&self, caller: &str, callee: &str) -> bool {
        self.downstream(caller).contains(&callee)
    }
}
