//! Makes an event's notice, and stores how far each target has been told.

use std::sync::Arc;

use sitrep_model::{Actor, Clock, Event, EventBody, IncidentId, Place, Result, format};
use sitrep_sqlite::{Sql, store_error};

use super::notice::Notice;
use super::wording;
use crate::events::{EventLog, NewEvent, append};
use crate::gate::Approvals;
use crate::incidents::Incidents;
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

/// The message under which a target's notices of one incident are replies.
pub struct Thread {
    /// The target's own id for it.
    pub message: String,
    /// What it says now.
    pub text: String,
}

pub struct Notifications {
    db: WorkspaceDb,
    origin: String,
    approvals: Arc<Approvals>,
    events: Arc<EventLog>,
    incidents: Arc<Incidents>,
    telemetry: Arc<Telemetry>,
}

impl Notifications {
    pub(crate) fn new(
        db: WorkspaceDb,
        origin: &str,
        approvals: Arc<Approvals>,
        events: Arc<EventLog>,
        incidents: Arc<Incidents>,
        telemetry: Arc<Telemetry>,
    ) -> Notifications {
        Notifications {
            db,
            origin: origin.to_owned(),
            approvals,
            events,
            incidents,
            telemetry,
        }
    }

    /// Returns the notice for an event, if it is still worth one.
    pub async fn notice(&self, event: &Event) -> Result<Option<Notice>> {
        let Some(kind) = wording::kind_of(event) else {
            return Ok(None);
        };
        let incident = match &event.incident_id {
            Some(id) => Some(self.incidents.get_referenced(id).await?),
            None => None,
        };
        let mut services = Vec::from_iter(incident.iter().map(|it| it.service.clone()));
        let mut environment = incident.as_ref().map(|it| it.environment.clone());
        let (text, place) = match (wording::request_of(event), &incident) {
            (Some((id, _)), _) => {
                let approval = self.approvals.get(id).await?;
                if let Some(plan) = approval.plan() {
                    let mut others = plan.scope();
                    others.retain(|service| !services.contains(service));
                    services.extend(others);
                    environment = Some(approval.environment().map(str::to_owned));
                }
                let Some(text) = wording::of_request(event, kind, &approval) else {
                    return Ok(None);
                };
                (text, Place::Approval(approval.id))
            }
            (None, Some(incident)) => (
                wording::of_incident(event, incident),
                Place::Incident(incident.id.clone()),
            ),
            (None, None) => return Ok(None),
        };
        let environment = match environment {
            Some(name) => Some(self.telemetry.environment_of(name.as_deref()).await?),
            None => None,
        };
        let suspects = match &event.body {
            EventBody::BriefConcluded { suspects, .. } => Some(suspects.clone()),
            _ => None,
        };
        Ok(Some(Notice {
            id: event.seq,
            event: kind,
            time: event.recorded_at,
            text,
            link: self.link(&place),
            incident_id: event.incident_id.clone(),
            services,
            environment: environment.map(|it| it.label().to_owned()),
            severity: incident.map(|it| it.severity),
            suspects,
        }))
    }

    fn link(&self, place: &Place) -> String {
        format!("{}{}", self.origin, place.path())
    }

    /// Says how an incident stands now, with its latest brief. Returns that text, and the incident's address.
    pub async fn overview(&self, incident_id: &IncidentId) -> Result<(String, String)> {
        let incident = self.incidents.get_referenced(incident_id).await?;
        let opened = format::clock(incident.opened_at);
        let mut text = format!(
            "{}\n{}. Opened at {opened} UTC.",
            wording::headline(&incident),
            incident.status.label()
        );
        if let Some(commander) = &incident.commander {
            text += &format!(" Commander: {}.", commander.name);
        }
        if let Some(event) = self.events.latest_brief(incident_id).await?
            && let EventBody::BriefConcluded { text: brief, .. } = event.body
        {
            text += &format!("\nAs of {} UTC: {brief}", format::clock(event.time));
        }
        Ok((text, self.link(&Place::Incident(incident.id))))
    }

    pub async fn thread(&self, target: &str, incident_id: &IncidentId) -> Result<Option<Thread>> {
        let row = sqlx::query_as(
            "SELECT message, text FROM notice_threads WHERE target = ? AND incident_id = ?",
        )
        .bind(target)
        .bind(Sql(incident_id))
        .fetch_optional(self.db.reader())
        .await
        .map_err(store_error)?;
        Ok(row.map(|(message, text)| Thread { message, text }))
    }

    pub async fn save_thread(
        &self,
        target: &str,
        incident_id: &IncidentId,
        thread: &Thread,
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query("INSERT OR REPLACE INTO notice_threads VALUES (?, ?, ?, ?)")
            .bind(target)
            .bind(Sql(incident_id))
            .bind(&thread.message)
            .bind(&thread.text)
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        self.db.commit_without_events(tx).await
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
