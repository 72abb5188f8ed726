//! Searching the log, for the audit page and its download.

use std::collections::HashMap;

use sitrep_model::{ApprovalId, Event, IncidentId, Result, Topic, View, Window};
use sitrep_sqlite::{RowExt, Sql, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;

use super::store::EventLog;

const BATCH_SIZE: u32 = 500;

/// An event with its incident. One that was stored without an incident has that of the request or the route it names.
pub struct AuditRow {
    pub event: Event,
    pub incident_title: Option<String>,
}

/// The matches in one batch of the log.
pub struct AuditBatch {
    /// Newest first.
    pub rows: Vec<AuditRow>,
    /// The number to search on from, unless the batch reached the start of the log.
    pub next_before: Option<i64>,
}

fn contains(text: &str, wanted: &str) -> bool {
    text.to_lowercase().contains(&wanted.trim().to_lowercase())
}

fn has_text(row: &AuditRow, wanted: &str) -> bool {
    let event = &row.event;
    [event.sentence(), event.outcome()]
        .into_iter()
        .chain(event.detail())
        .chain(event.ids())
        .chain(row.incident_title.clone())
        .any(|part| contains(&part, wanted))
}

/// `parts` were merged into the incident that the view asks for.
fn matches(view: &View, parts: &[IncidentId], row: &AuditRow) -> bool {
    let event = &row.event;
    let filter = &view.audit;
    let has_topic = |topic| match topic {
        Topic::Refused => event.problem().is_some(),
        topic => event.topic() == topic,
    };
    filter.topic.is_none_or(has_topic)
        && (filter.incident.is_none()
            || filter.incident == event.incident_id
            || event
                .incident_id
                .as_ref()
                .is_some_and(|id| parts.contains(id)))
        && filter
            .actor
            .as_ref()
            .is_none_or(|actor| contains(&event.actor.to_string(), actor))
        && view.query.as_ref().is_none_or(|text| has_text(row, text))
}

impl EventLog {
    /// Applies the view's filters to the next batch of events before the number `before`.
    pub async fn search(&self, view: &View, before: i64) -> Result<AuditBatch> {
        let window = view.window.unwrap_or(Window::ALL);
        let events = self
            .before(before, view.audit.incident.as_ref(), window, BATCH_SIZE)
            .await?;
        let next_before = events.get(BATCH_SIZE as usize - 1).map(|last| last.seq);
        let mut rows = self.with_incidents(events).await?;
        let parts = sqlx::query("SELECT id AS part FROM incidents WHERE merged_into = ?")
            .bind(Sql(&view.audit.incident))
            .try_map(|row: SqliteRow| row.value("part"))
            .fetch_all(self.db.reader())
            .await
            .map_err(store_error)?;
        rows.retain(|row| matches(view, &parts, row));
        Ok(AuditBatch { rows, next_before })
    }

    async fn with_incidents(&self, events: Vec<Event>) -> Result<Vec<AuditRow>> {
        let requests: Vec<ApprovalId> = events.iter().filter_map(Event::request_id).collect();
        let of_request = self.incidents_of(&requests).await?;
        let incident_of = |event: &Event| {
            event
                .incident_id
                .clone()
                .or_else(|| of_request.get(&event.request_id()?).cloned())
                .or_else(|| event.refused_path_id("incidents").map(IncidentId::from))
        };
        let incidents: Vec<Option<IncidentId>> = events.iter().map(incident_of).collect();
        let titles = self.titles_of(&incidents).await?;
        let mut rows = Vec::new();
        for (mut event, incident) in events.into_iter().zip(incidents) {
            let incident_title = incident.as_ref().and_then(|id| titles.get(id)).cloned();
            // A refused path can name an incident that does not exist.
            if incident_title.is_some() {
                event.incident_id = incident;
            }
            rows.push(AuditRow {
                event,
                incident_title,
            });
        }
        Ok(rows)
    }

    async fn incidents_of(
        &self,
        requests: &[ApprovalId],
    ) -> Result<HashMap<ApprovalId, IncidentId>> {
        let rows: Vec<(Sql<ApprovalId>, Sql<IncidentId>)> = sqlx::query_as(
            "SELECT id, incident_id FROM approvals WHERE id IN (SELECT value FROM json_each(?)) AND incident_id NOTNULL",
        )
        .bind(Json(requests))
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        Ok(rows
            .into_iter()
            .map(|(Sql(request), Sql(incident))| (request, incident))
            .collect())
    }

    async fn titles_of(
        &self,
        incidents: &[Option<IncidentId>],
    ) -> Result<HashMap<IncidentId, String>> {
        let rows: Vec<(Sql<IncidentId>, String)> = sqlx::query_as(
            "SELECT id, title FROM incidents WHERE id IN (SELECT value FROM json_each(?))",
        )
        .bind(Json(incidents))
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        Ok(rows
            .into_iter()
            .map(|(Sql(id), title)| (id, title))
            .collect())
    }
}
