//! How an incident went: who was affected and how badly, what was tried, and when it began and ended.

use std::collections::BTreeSet;

use sitrep_analysis::brief::Shifted;
use sitrep_model::{
    Actor, Approval, Attempt, Brief, Cause, Conclusion, Deployment, ENDPOINT_KEY, Event, EventBody,
    Incident, MINUTE, Metric, RecoveryState, Result, Service, Suspect, Time, TimeDelta, Window,
};
use sitrep_telemetry::{EVERYTHING, RequestFigures};

use super::service::Reports;
use crate::telemetry::tolerate_source_error;

/// The telemetry of this long after an incident's end still belongs to it, as it shows the recovery.
pub(super) const AFTERMATH: TimeDelta = TimeDelta::minutes(15);
const MAX_SERVICES: usize = 8;

/// A service's requests while more of them failed than is normal.
pub struct Failures {
    pub window: Window,
    pub requests: f64,
    pub failed: f64,
    /// The shares of failures in percent: the normal one, and that of the worst step.
    pub normal: f64,
    pub worst: f64,
    /// What the requests were counted from.
    pub basis: String,
}

/// A service's latency while it was raised, and its normal level, in ms.
pub struct Slowness {
    pub window: Window,
    pub metric: Metric,
    pub value: f64,
    pub normal: f64,
}

/// How one service was affected. It has failures, slowness or both.
pub struct Impact {
    pub service: String,
    /// From the start of the first to the end of the last.
    pub window: Window,
    pub is_over: bool,
    pub failures: Option<Failures>,
    pub slowness: Option<Slowness>,
}

impl Impact {
    fn failed(&self) -> f64 {
        self.failures.as_ref().map_or(0.0, |it| it.failed)
    }
}

pub enum Detection {
    Alert(Time),
    Declared(Time, Actor),
}

pub struct Course {
    pub incident: Incident,
    pub now: Time,
    /// The brief of how it began.
    pub brief: Brief,
    /// The incident's own service first, and then by failures.
    pub impacts: Vec<Impact>,
    /// Those of the first of `impacts` while it failed requests, with the most failures first.
    pub endpoints: Vec<RequestFigures>,
    pub attempts: Vec<Attempt>,
    pub approvals: Vec<Approval>,
    pub detection: Detection,
}

/// Returns the likeliest suspect that has to do with the incident's service.
fn suspect_in(brief: &Brief) -> Option<&Suspect> {
    if brief.verdict != Conclusion::SuspectFound {
        return None;
    }
    brief.suspects.iter().find(|suspect| !suspect.unrelated)
}

impl Course {
    pub fn suspect(&self) -> Option<&Suspect> {
        suspect_in(&self.brief)
    }

    pub fn blamed_change(&self) -> Option<&Deployment> {
        let (Cause::Deploy { id } | Cause::Flag { id } | Cause::Config { id }) =
            &self.suspect()?.cause
        else {
            return None;
        };
        let mut changes = self.brief.changes.iter().map(|weighed| &weighed.change);
        changes.find(|change| change.id == *id)
    }

    pub fn onset(&self) -> Option<Time> {
        Some(self.impacts.first()?.window.from)
    }

    /// Returns when the first of the affected services was back to normal.
    pub fn recovered_at(&self) -> Option<Time> {
        let impact = self.impacts.first()?;
        impact.is_over.then_some(impact.window.to)
    }

    /// Returns the attempt that recovery followed. One that came when all was well again gets no credit.
    pub fn mitigation(&self) -> Option<&Attempt> {
        let latest = self.recovered_at().map_or(Time::MAX, |time| time + MINUTE);
        let mut attempts = self.attempts.iter();
        attempts.rfind(|attempt| attempt.then == RecoveryState::Recovered && attempt.time < latest)
    }
}

/// Names the incident's service, its suspect, and the services with symptoms that depend on either. Whatever else is
/// wrong at the same time is another incident.
fn involved_services(incident: &Incident, brief: &Brief) -> Vec<String> {
    let suspect = suspect_in(brief).map(|suspect| suspect.service.as_str());
    let mut reached = BTreeSet::from_iter(suspect.into_iter().chain([incident.service.as_str()]));
    let edges = &brief.map.edges;
    while let Some(edge) = edges
        .iter()
        .find(|edge| reached.contains(edge.to.as_str()) && !reached.contains(edge.from.as_str()))
    {
        reached.insert(&edge.from);
    }
    reached.retain(|service| {
        *service == incident.service || brief.symptoms.iter().any(|it| it.service == *service)
    });
    reached.into_iter().map(str::to_owned).collect()
}

fn detection_of(incident: &Incident, events: &[Event]) -> Detection {
    let first = events.iter().find(|event| {
        matches!(
            event.body,
            EventBody::AlertFired { .. } | EventBody::IncidentOpened
        )
    });
    match first {
        Some(Event {
            actor: actor @ Actor::Person(_),
            time,
            ..
        }) => Detection::Declared(*time, actor.clone()),
        _ => Detection::Alert(incident.opened_at),
    }
}

/// Returns the time from the start of the first rise to the end of the last, without a minute that is not over yet.
fn span_of<'a>(now: Time, rises: impl Iterator<Item = &'a Shifted> + Clone) -> Option<Window> {
    let from = rises.clone().map(|rise| rise.shift.since).min()?;
    let end = rises.map(|rise| rise.shift.end).max()?;
    Some(Window {
        from,
        to: end.min(now.floor(MINUTE)).max(from + MINUTE),
    })
}

impl Reports {
    async fn failures(
        &self,
        now: Time,
        service: &Service,
        window: Window,
        normal: f64,
    ) -> Result<Failures> {
        let telemetry = &self.deps.telemetry;
        let traffic = telemetry
            .series(now, service, &Metric::RequestRate, window)
            .await?;
        let errors = telemetry
            .series(now, service, &Metric::ErrorRate, window)
            .await?;
        let minutes = |start: Time| traffic.step.min(window.to - start) / MINUTE;
        let counts = traffic
            .points
            .iter()
            .map(|(start, rate)| rate * minutes(*start) as f64);
        let requests: f64 = counts.sum();
        Ok(Failures {
            window,
            requests,
            failed: requests * errors.overall.unwrap_or(0.0) / 100.0,
            normal,
            worst: errors
                .points
                .iter()
                .map(|(_, share)| *share)
                .fold(0.0, f64::max),
            basis: errors.basis,
        })
    }

    /// Measures a service over the times in which its errors and its latency were raised.
    async fn impact(
        &self,
        now: Time,
        service: &Service,
        shifts: &[Shifted],
    ) -> Result<Option<Impact>> {
        let rises = || shifts.iter().filter(|it| it.service == service.name);
        let Some(window) = span_of(now, rises()) else {
            return Ok(None);
        };
        let of_metric = |metric: Metric| {
            let first = rises().find(|rise| rise.metric == metric)?;
            Some((
                first,
                span_of(now, rises().filter(|rise| rise.metric == metric))?,
            ))
        };
        let mut failures = None;
        if let Some((rise, window)) = of_metric(Metric::ErrorRate) {
            failures = Some(
                self.failures(now, service, window, rise.shift.normal)
                    .await?,
            );
        }
        let mut slowness = None;
        if let Some((rise, window)) =
            of_metric(Metric::P95Latency).or(of_metric(Metric::P50Latency))
        {
            let overall = self
                .deps
                .telemetry
                .overall(now, service, &rise.metric, window)
                .await?;
            slowness = Some(Slowness {
                window,
                metric: rise.metric.clone(),
                value: overall.unwrap_or(rise.shift.value),
                normal: rise.shift.normal,
            });
        }
        Ok(Some(Impact {
            service: service.name.clone(),
            window,
            is_over: rises().all(|rise| rise.shift.until.is_some()),
            failures,
            slowness,
        }))
    }

    async fn impacts(&self, now: Time, incident: &Incident, brief: &Brief) -> Result<Vec<Impact>> {
        let mut services = Vec::new();
        for name in involved_services(incident, brief) {
            let environment = incident.environment.as_deref();
            services.push(
                self.deps
                    .telemetry
                    .recorded_service(environment, &name)
                    .await?,
            );
        }
        let end = incident.ended_at.unwrap_or(now);
        let window = Window {
            from: brief.episode.from,
            to: (end + AFTERMATH).min(now),
        };
        let mut shifts = self.deps.briefs.shifts(now, &services, window).await?;
        // Users do not see database latency, and a surge is no harm by itself.
        shifts.retain(|it| {
            matches!(
                it.metric,
                Metric::ErrorRate | Metric::P95Latency | Metric::P50Latency
            ) && it.shift.since < end
                && it.shift.reaches(window)
        });
        let mut impacts = Vec::new();
        for service in &services {
            impacts.extend(self.impact(now, service, &shifts).await?);
        }
        impacts.sort_by(|a, b| {
            let is_other = |impact: &Impact| impact.service != incident.service;
            is_other(a)
                .cmp(&is_other(b))
                .then(b.failed().total_cmp(&a.failed()))
        });
        impacts.truncate(MAX_SERVICES);
        Ok(impacts)
    }

    async fn endpoints(
        &self,
        now: Time,
        incident: &Incident,
        impact: &Impact,
    ) -> Result<Vec<RequestFigures>> {
        let Some(failures) = &impact.failures else {
            return Ok(Vec::new());
        };
        let telemetry = &self.deps.telemetry;
        let service = telemetry
            .recorded_service(incident.environment.as_deref(), &impact.service)
            .await?;
        let by_endpoint = EVERYTHING.grouped_by(Some(ENDPOINT_KEY));
        let breakdown =
            telemetry.breakdown(now, &service.ids, &by_endpoint, false, failures.window);
        Ok(tolerate_source_error(breakdown.await)?.map_or_else(|_| Vec::new(), |it| it.rows))
    }

    pub(super) async fn course(
        &self,
        now: Time,
        incident: &Incident,
        events: &[Event],
    ) -> Result<Course> {
        let memories = &self.deps.memories;
        let brief = memories.onset_brief(now, incident).await?;
        let impacts = tolerate_source_error(self.impacts(now, incident, &brief).await)?;
        let impacts = impacts.unwrap_or_default();
        let endpoints = match impacts.first() {
            Some(impact) => self.endpoints(now, incident, impact).await?,
            None => Vec::new(),
        };
        let mut changed = vec![incident.service.clone()];
        changed.extend(suspect_in(&brief).map(|suspect| suspect.service.clone()));
        let attempts = tolerate_source_error(memories.attempts(now, incident, &changed).await)?;
        let mut course = Course {
            incident: incident.clone(),
            now,
            brief,
            impacts,
            endpoints,
            attempts: attempts.unwrap_or_default(),
            approvals: self.deps.approvals.attempts(&incident.id).await?,
            detection: detection_of(incident, events),
        };
        // The change that is to blame can fall inside an incident that was declared on a past window.
        if let Some(id) = course.blamed_change().map(|change| change.id.to_string()) {
            course.attempts.retain(|attempt| attempt.id != id);
        }
        Ok(course)
    }
}
