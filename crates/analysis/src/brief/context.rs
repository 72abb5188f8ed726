//! The data that every part of a brief reads, and the questions that they share.

use sitrep_model::format::near;
use sitrep_model::{Claim, Time};

use super::from_logs::{self, Complaint};
use super::observed::{Observed, Shifted};
use crate::call_graph::CallGraph;
use crate::profile::Profile;

pub struct Context<'a> {
    pub observed: &'a Observed,
    /// The profile of the episode's traces.
    pub during: Profile<'a>,
    /// The profile of the baseline's traces.
    pub before: Profile<'a>,
    /// The new log lines in which one service names another.
    pub complaints: Vec<Complaint<'a>>,
    pub graph: CallGraph,
}

impl<'a> Context<'a> {
    pub fn new(observed: &'a Observed, during: Profile<'a>, before: Profile<'a>) -> Context<'a> {
        let complaints = from_logs::complaints(observed);
        let profiles = [&during, &before].into_iter();
        let traced = profiles.flat_map(|it| it.calls.keys().chain(it.queries.keys()));
        let traced = traced.map(|(caller, callee)| (*caller, callee.as_str()));
        let measured = observed.edges.iter().map(|(a, b)| (a.as_str(), b.as_str()));
        let logged = complaints
            .iter()
            .map(|it| (it.pattern.service.as_str(), it.about));
        Context {
            graph: CallGraph::of(traced.chain(measured).chain(logged)),
            observed,
            during,
            before,
            complaints,
        }
    }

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

    /// Lists the services with request metrics in the episode, each with whether those have a baseline.
    pub fn reporting(&self) -> impl Iterator<Item = (&'a str, bool)> + use<'a> {
        let episode = self.observed.episode.window;
        self.observed.vitals.iter().filter_map(move |vitals| {
            let has_traffic = vitals
                .traffic
                .within(episode)
                .iter()
                .any(|(_, rate)| *rate > 0.0);
            has_traffic.then(|| {
                (
                    vitals.service.as_str(),
                    vitals.traffic.can_be_judged(episode),
                )
            })
        })
    }

    /// Lists the services that serve requests in the episode and have no earlier ones to compare with.
    pub fn new_services(&self) -> impl Iterator<Item = &str> {
        let without_baseline = self.reporting().filter(|(_, has_baseline)| !has_baseline);
        without_baseline
            .map(|(name, _)| name)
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

    /// Lists the rises in the errors and latency of a service and of all that depend on it.
    pub fn symptoms_of<'s>(&'s self, service: &'s str) -> impl Iterator<Item = &'s Shifted> {
        self.observed.shifts.iter().filter(move |shifted| {
            !shifted.is_surge()
                && (shifted.service == service || self.depends_on(&shifted.service, service))
        })
    }

    /// Returns when a service's own metrics changed, or else those of a service that calls it.
    pub fn onset(&self, service: &str) -> Option<Time> {
        let dated = || {
            self.symptoms_of(service)
                .filter(|it| it.is_dated_degradation())
        };
        let own = dated()
            .filter(|it| it.service == service)
            .map(|it| it.shift.since);
        own.chain(self.silent_since(service))
            .min()
            .or_else(|| dated().map(|it| it.shift.since).min())
    }

    /// Returns when the last of a service's degradations ended, if all of them have.
    pub fn recovered_at(&self, service: &str) -> Option<Time> {
        // A service that is down has no metrics of its own, so its callers' stand in.
        let uses_callers = self.degradations(service).next().is_none();
        let symptoms = self
            .symptoms_of(service)
            .filter(|it| uses_callers || it.service == service);
        let ends: Option<Vec<Time>> = symptoms.map(|it| it.shift.until).collect();
        ends?.into_iter().max()
    }

    /// Returns whether `caller` calls `callee`, directly or not.
    pub fn depends_on(&self, caller: &str, callee: &str) -> bool {
        self.graph.depends_on(caller, callee)
    }
}
