//! Makes an event's notice, and stores how far each target has been told.

use std::sync::Arc;

use sitrep_model::{
    Actor, Clock, Environment, Event, EventBody, EventKind, Incident, IncidentId, Place, Result,
    format,
};
use sitrep_sqlite::store_error;

use super::notice::{Audience, Notice, NoticeKind};
use super::wording;
use crate::alerts::Alerts;
use crate::events::{EventLog, NewEvent, append};
use crate::gate::Approvals;
use crate::incidents::Incidents;
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

/// How many of an incident's alerts are searched for an acknowledgement.
const ALERTS_READ: usize = 50;

pub(crate) struct NotificationDependencies {
    pub origin: String,
    pub alerts: Arc<Alerts>,
    pub approvals: Arc<Approvals>,
    pub events: Arc<EventLog>,
    pub incidents: Arc<Incidents>,
    pub telemetry: Arc<Telemetry>,
}

pub struct Notifications {
    pub(super) db: WorkspaceDb,
    pub(super) deps: NotificationDependencies,
}

impl Notifications {
    pub(crate) fn new(db: WorkspaceDb, deps: NotificationDependencies) -> Notifications {
        Notifications { db, deps }
    }

    async fn environment_of(&self, incident: &Incident) -> Result<Environment> {
        let telemetry = &self.deps.telemetry;
        telemetry
            .environment_of(incident.environment.as_deref())
            .await
    }

    /// Returns the notice for an event, if it is still worth one.
    pub async fn notice(&self, event: &Event) -> Result<Option<Notice>> {
        let Some(kind) = wording::kind_of(event) else {
            return Ok(None);
        };
        let audience = wording::audience_of(event);
        let mut notice = Notice {
            id: event.seq,
            audience,
            ..Notice::new(kind, event.recorded_at)
        };
        if let Some(id) = &event.incident_id {
            let incident = match audience {
                Audience::Informed => self.deps.incidents.get_referenced(id).await?,
                _ => self.deps.incidents.whole_of(id).await?,
            };
            let is_superseded =
                incident.id != *id && EventKind::from(&event.body).is_of_own_state();
            if is_superseded || audience == Audience::Newcomers && incident.is_resolved() {
                return Ok(None);
            }
            self.describe_incident(&mut notice, event, &incident)
                .await?;
        }
        let Some((id, _)) = wording::request_of(event) else {
            return Ok(notice.incident_id.is_some().then_some(notice));
        };
        let approval = self.deps.approvals.get(id).await?;
        let Some(text) = wording::of_request(event, kind, &approval) else {
            return Ok(None);
        };
        if let Some(plan) = approval.plan() {
            notice.add_services(plan.scope());
            let environment = self
                .deps
                .telemetry
                .environment_of(approval.environment())
                .await?;
            notice.environment = Some(environment.label().to_owned());
        }
        notice.text = text;
        notice.link = self.link(&Place::Approval(approval.id));
        Ok(Some(notice))
    }

    async fn describe_incident(
        &self,
        notice: &mut Notice,
        event: &Event,
        incident: &Incident,
    ) -> Result<()> {
        let environment = self.environment_of(incident).await?;
        let owner = self
            .deps
            .alerts
            .owner_of(&environment, &incident.service)
            .await?;
        let services = self.deps.alerts.services_of(&incident.id).await?;
        notice.text = match notice.event {
            NoticeKind::Incident => {
                wording::headline(incident)
                    + &wording::extent(incident, owner.as_deref(), &services)
            }
            _ => wording::of_incident(event, incident),
        };
        let shown = incident.merged_into.as_ref().unwrap_or(&incident.id);
        notice.link = self.link(&Place::Incident(shown.clone()));
        notice.incident_id = Some(incident.id.clone());
        notice.severity = Some(incident.severity);
        notice.environment = Some(environment.label().to_owned());
        notice.runbook = self.deps.alerts.runbook_of(&incident.id).await?;
        notice.add_services([incident.service.clone()]);
        notice.add_services(services.into_iter().map(|service| service.name));
        notice.owner = owner;
        notice.is_urgent = matches!(
            event.body,
            EventBody::FiringAgain { .. } | EventBody::VersionReturned { .. }
        );
        if let EventBody::BriefConcluded { suspects, .. } = &event.body {
            notice.suspects = Some(suspects.clone());
        }
        Ok(())
    }

    pub(super) fn link(&self, place: &Place) -> String {
        format!("{}{}", self.deps.origin, place.path())
    }

    /// Returns the text of an incident's last recorded brief, after its time.
    pub async fn latest_brief(&self, incident_id: &IncidentId) -> Result<Option<String>> {
        let event = self.deps.events.latest_brief(incident_id).await?;
        Ok(event.map(|event| {
            format!(
                "As of {} UTC: {}",
                format::clock(event.time),
                event.sentence()
            )
        }))
    }

    /// Says how an incident stands now. Returns that text, and the incident's address.
    pub async fn overview(
        &self,
        incident_id: &IncidentId,
        with_brief: bool,
    ) -> Result<(String, String)> {
        let incident = &self.deps.incidents.get_referenced(incident_id).await?;
        let link = self.link(&Place::Incident(incident_id.clone()));
        if incident.merged_into.is_some() {
            let whole = self.deps.incidents.whole_of(incident_id).await?;
            return Ok((
                format!(
                    "{}\nMerged into \"{}\".",
                    wording::headline(incident),
                    whole.title
                ),
                link,
            ));
        }
        let alerts = self
            .deps
            .alerts
            .of_incident(incident_id, ALERTS_READ)
            .await?;
        let environment = self.environment_of(incident).await?;
        let owner = self
            .deps
            .alerts
            .owner_of(&environment, &incident.service)
            .await?;
        let mut text = format!(
            "{}\n{}{}",
            wording::headline(incident),
            wording::standing(incident, &alerts),
            wording::extent(incident, owner.as_deref(), &alerts.services)
        );
        if let Some(request) = self.deps.approvals.of_incident(incident_id).await?.last() {
            text += &format!("\n{}", wording::progress(request));
        }
        if with_brief && let Some(brief) = self.latest_brief(incident_id).await? {
            text += &format!("\n{brief}");
        }
        Ok((text, link))
    }

    /// Returns the number of the last event that `target` has been told of. A new target starts at the log's end.
    pub async fn cursor(&self, target: &str) -> Result<i64> {
        let mut tx = self.db.write().await?;
        let seq = sqlx::query_scalar(
            "INSERT INTO announced SELECT ?, coalesce(max(seq), 0) FROM events WHERE true
             ON CONFLICT DO UPDATE SET seq = seq RETURNING seq",
        )
        .bind(target)
        .fetch_one(&mut *tx)
        .await
        .map_err(store_error)?;
        self.db.commit_without_events(tx).await?;
        Ok(seq)
    }

    pub async fn advance_cursor(&self, target: &str, seq: i64) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query("UPDATE announced SET seq = ? WHERE target = ?")
            .bind(seq)
            .bind(target)
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        self.db.commit_without_events(tx).await
    }

    /// Records that the notice of `event` could not be delivered to `host`.
    pub async fn record_failure(
        &self,
        clock: Clock,
        event: &Event,
        host: &str,
        cause: String,
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        let body = EventBody::NoticeFailed {
            target: host.to_owned(),
            cause,
        };
        append(
            &mut tx,
            clock,
            NewEvent {
                incident_id: event.incident_id.as_ref(),
                actor: &Actor::Sitrep,
                body,
            },
        )
        .await?;
        self.db.commit(tx).await
    }
}
