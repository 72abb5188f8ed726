//! How an incident went: who was affected and how badly, what was tried, and when it began and ended.

use sitrep_model::alerting::BudgetSpend;
use sitrep_model::{
    Actor, Approval, ApprovalStatus, Attempt, Brief, Cause, Deployment, ENDPOINT_KEY, Event,
    EventBody, Incident, MINUTE, Metric, RecoveryState, Result, Suspect, Time, TimeDelta, Window,
};
use sitrep_telemetry::{EVERYTHING, RequestFigures};

use super::impact::Impact;
use super::service::Reports;
use crate::telemetry::tolerate_source_error;

/// The telemetry of this long after an incident's end still belongs to it, as it shows the recovery.
pub(super) const AFTERMATH: TimeDelta = TimeDelta::minutes(15);
const MAX_SERVICES: usize = 8;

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
    pub budgets: Vec<BudgetSpend>,
    /// Whether a source failed to give the impacts or the attempts.
    pub is_partial: bool,
}

impl Course {
    pub fn suspect(&self) -> Option<&Suspect> {
        self.brief.related_suspect()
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
        Some(self.impacts.first()?.periods.span().from)
    }

    /// Returns when the first of the affected services was back to normal.
    pub fn recovered_at(&self) -> Option<Time> {
        let impact = self.impacts.first()?;
        impact.is_over.then_some(impact.periods.span().to)
    }

    /// Returns the last attempt before the recovery, unless it was not carried out or was found not to have helped.
    pub fn mitigation(&self) -> Option<&Attempt> {
        let recovered_at = self.recovered_at();
        let was_carried_out = |attempt: &Attempt| {
            let approval = self
                .approvals
                .iter()
                .find(|it| it.id == attempt.id.as_str());
            approval.is_none_or(|it| it.status() == ApprovalStatus::Executed)
        };
        let came_first =
            |attempt: &Attempt| recovered_at.is_none_or(|time| attempt.time < time + MINUTE);
        self.attempts.iter().rfind(|attempt| match attempt.then {
            RecoveryState::Recovered => came_first(attempt),
            RecoveryState::Verifying | RecoveryState::Unverified => {
                recovered_at.is_some() && came_first(attempt) && was_carried_out(attempt)
            }
            RecoveryState::NotRecovered => false,
        })
    }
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

impl Reports {
    async fn impacts(&self, now: Time, incident: &Incident, brief: &Brief) -> Result<Vec<Impact>> {
        let mut services = Vec::new();
        for name in brief.involved_with(&incident.service) {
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
            from: brief.episode.from.min(incident.opened_at),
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
        // The calm between two periods would dilute the shares.
        let Some(failures) = impact
            .failures
            .as_ref()
            .filter(|it| it.periods.count() == 1)
        else {
            return Ok(Vec::new());
        };
        let telemetry = &self.deps.telemetry;
        let service = telemetry
            .recorded_service(incident.environment.as_deref(), &impact.service)
            .await?;
        let by_endpoint = EVERYTHING.grouped_by(Some(ENDPOINT_KEY));
        let breakdown = telemetry.breakdown(
            now,
            &service.ids,
            &by_endpoint,
            false,
            failures.periods.span(),
        );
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
        let lacks_impacts = impacts.is_err();
        let impacts = impacts.unwrap_or_default();
        let endpoints = match impacts.first() {
            Some(impact) => self.endpoints(now, incident, impact).await?,
            None => Vec::new(),
        };
        let mut changed = vec![incident.service.clone()];
        changed.extend(
            brief
                .related_suspect()
                .map(|suspect| suspect.service.clone()),
        );
        let attempts = tolerate_source_error(memories.attempts(now, incident, &changed).await)?;
        let budgets = self.deps.slos.spent_by(now, incident, Some(&brief)).await?;
        let mut course = Course {
            incident: incident.clone(),
            now,
            brief,
            impacts,
            endpoints,
            budgets,
            is_partial: lacks_impacts || attempts.is_err(),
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
