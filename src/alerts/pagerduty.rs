//! PagerDuty's v3 webhooks. Each incident there is one alert here.

use serde::Deserialize;
use serde_json::Value;
use sitrep_model::format::clip;
use sitrep_model::{
    Actor, Alert, AlertSource, Clock, EventBody, IncidentId, Problem, Result, Time,
};
use sitrep_sqlite::{Sql, store_error};

use super::service::{Alerts, Received};
use super::settings::AlertSettings;
use super::webhooks::{MAX_LINE, MAX_NAME, is_web_link};
use crate::events::{NewEvent, append};
use crate::incidents::resolve_if_quiet;

#[derive(Deserialize)]
struct Message {
    event: WebhookEvent,
}

#[derive(Deserialize)]
struct WebhookEvent {
    event_type: String,
    occurred_at: Time,
    agent: Option<Reference>,
    /// Its shape depends on the event's type.
    data: Value,
}

#[derive(Deserialize)]
struct Reference {
    summary: Option<String>,
}

#[derive(Deserialize)]
struct PagedIncident {
    id: String,
    title: String,
    status: String,
    created_at: Time,
    html_url: Option<String>,
    urgency: Option<String>,
    priority: Option<Reference>,
    service: Option<Reference>,
    teams: Option<Vec<Reference>>,
}

fn name_of(reference: Option<&Reference>) -> Option<String> {
    let name = reference?.summary.as_deref()?.trim();
    (!name.is_empty()).then(|| clip(name, MAX_NAME))
}

/// What PagerDuty says of one of its incidents.
#[derive(Debug)]
pub struct Page {
    alert: Alert,
    step: Step,
}

#[derive(Debug)]
enum Step {
    AcknowledgedBy(String),
    /// Nobody has it in hand, also if someone had.
    Triggered,
    Other,
}

/// Returns `None` for an event that is not about an incident's state, such as a note or a test.
pub fn decode(body: &[u8], settings: &AlertSettings, now: Time) -> Result<Option<Page>> {
    let unreadable = |cause: serde_json::Error| {
        Problem::invalid(
            format!("The body is not a webhook message of PagerDuty: {cause}"),
            "Use a generic webhook (v3).",
        )
    };
    let Message { event } = serde_json::from_slice(body).map_err(unreadable)?;
    if event.data["type"] != "incident" {
        return Ok(None);
    }
    let paged = PagedIncident::deserialize(&event.data).map_err(unreadable)?;
    let service = name_of(paged.service.as_ref()).unwrap_or(settings.default_service.clone());
    let priority = name_of(paged.priority.as_ref());
    let mut words = priority.iter().chain(&paged.urgency);
    let severity = words.find_map(|word| settings.severity_named(word));
    let labels = [
        ("priority", priority),
        ("urgency", paged.urgency.map(|it| clip(&it, MAX_NAME))),
    ];
    let is_reopened = event.event_type == "incident.reopened";
    let alert = Alert {
        source: AlertSource::PagerDuty,
        identity: clip(&paged.id, MAX_NAME),
        name: clip(&paged.title, MAX_LINE),
        service: settings.services.get(&service).cloned().unwrap_or(service),
        environment: None,
        severity: severity.unwrap_or(settings.default_severity),
        summary: Some(clip(paged.title.trim(), MAX_LINE)).filter(|title| !title.is_empty()),
        description: None,
        value: None,
        labels: labels
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect(),
        link: paged.html_url.filter(|url| is_web_link(url)),
        runbook: None,
        owner: name_of(paged.teams.iter().flatten().next()),
        acknowledged_by: None,
        started_at: if is_reopened {
            event.occurred_at
        } else {
            paged.created_at
        },
        resolved_at: (paged.status == "resolved").then(|| event.occurred_at.min(now)),
    };
    let step = match (event.event_type.as_str(), paged.status.as_str()) {
        ("incident.acknowledged", _) => {
            Step::AcknowledgedBy(name_of(event.agent.as_ref()).unwrap_or("Someone".to_owned()))
        }
        // PagerDuty can send the first event again after a later one.
        ("incident.triggered", _) => Step::Other,
        (_, "triggered") => Step::Triggered,
        _ => Step::Other,
    };
    Ok(Some(Page { alert, step }))
}

impl Alerts {
    /// Stores a page. Its resolution also resolves the incident, unless another alert fires there or a request waits.
    pub async fn receive_page(&self, clock: Clock, Page { alert, step }: Page) -> Result<Received> {
        let received = self.receive(clock, std::slice::from_ref(&alert)).await?;
        let id = received.incidents.first();
        match step {
            Step::AcknowledgedBy(name) => {
                self.set_acknowledgement(clock, id, &alert, Some(name))
                    .await?
            }
            Step::Triggered => self.set_acknowledgement(clock, id, &alert, None).await?,
            Step::Other => {}
        }
        if let (Some(id), Some(ended)) = (id, alert.resolved_at) {
            let mut tx = self.db.write().await?;
            resolve_if_quiet(
                &mut tx,
                clock,
                &Actor::agent(alert.source.label()),
                id,
                ended,
            )
            .await?;
            self.db.commit(tx).await?;
        }
        Ok(received)
    }

    async fn set_acknowledgement(
        &self,
        clock: Clock,
        incident_id: Option<&IncidentId>,
        alert: &Alert,
        by: Option<String>,
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        let updated = sqlx::query(
            "UPDATE alerts SET acknowledged_by = ?1
             WHERE source = ?2 AND identity = ?3 AND resolved_at IS NULL AND acknowledged_by IS NOT ?1",
        )
        .bind(&by)
        .bind(Sql(alert.source))
        .bind(&alert.identity)
        .execute(&mut *tx)
        .await
        .map_err(store_error)?;
        if let Some(by) = by.filter(|_| updated.rows_affected() > 0) {
            let summary = alert.headline().to_owned();
            let event = NewEvent {
                incident_id,
                actor: &Actor::Sitrep,
                body: EventBody::AlertAcknowledged { summary, by },
            };
            append(&mut tx, clock, event).await?;
        }
        self.db.commit(tx).await
    }
}
