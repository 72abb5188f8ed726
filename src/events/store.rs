//! Appending to the log, and reading it.

use sitrep_model::{
    Actor, Citation, Clock, Event, EventBody, EventKind, IncidentId, Problem, Result, Window,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use tokio::sync::watch;

use crate::workspace_db::WorkspaceDb;

/// An event before the log gives it a number and a time.
pub(crate) struct NewEvent<'a> {
    pub incident_id: Option<&'a IncidentId>,
    pub actor: &'a Actor,
    pub body: EventBody,
}

/// Adds an event in the caller's transaction, so that it commits with the change that it reports. Returns its number.
pub(crate) async fn append(tx: &mut Transaction, clock: Clock, event: NewEvent<'_>) -> Result<i64> {
    let inserted = sqlx::query(
        "INSERT INTO events (time, recorded_at, incident_id, actor, body) VALUES (?, ?, ?, ?, ?)",
    )
    .bind(Sql(clock.data_time))
    .bind(Sql(clock.wall_time))
    .bind(Sql(event.incident_id))
    .bind(Json(event.actor))
    .bind(Json(event.body))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(inserted.last_insert_rowid())
}

fn event_from(row: SqliteRow) -> sqlx::Result<Event> {
    let mut body: EventBody = row.json("body")?;
    // A call's summary is stored once, and is also that of its evidence.
    if let EventBody::ToolCalled(call) = &mut body
        && let Ok(finding) = &mut call.outcome
        && let Some(citation) = &mut finding.evidence
    {
        citation.summary.clone_from(&finding.summary);
    }
    Ok(Event {
        seq: row.try_get("seq")?,
        time: row.value("time")?,
        recorded_at: row.value("recorded_at")?,
        incident_id: row.optional("incident_id")?,
        actor: row.json("actor")?,
        body,
    })
}

pub struct EventLog {
    pub(super) db: WorkspaceDb,
}

impl EventLog {
    pub(crate) fn new(db: WorkspaceDb) -> EventLog {
        EventLog { db }
    }

    /// Returns a receiver that wakes after each commit that may have added to the log.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.db.subscribe()
    }

    /// Wakes the subscribers, for events that another process has written.
    pub fn wake_subscribers(&self) {
        self.db.wake_subscribers();
    }

    /// Adds an event that comes with no other change.
    pub(crate) async fn record(&self, clock: Clock, event: NewEvent<'_>) -> Result<()> {
        let mut tx = self.db.write().await?;
        append(&mut tx, clock, event).await?;
        self.db.commit(tx).await
    }

    /// Records that a request other than a tool call was turned away.
    pub async fn record_refusal(
        &self,
        clock: Clock,
        actor: &Actor,
        route: String,
        problem: Problem,
    ) -> Result<()> {
        self.record(
            clock,
            NewEvent {
                incident_id: None,
                actor,
                body: EventBody::Refused { route, problem },
            },
        )
        .await
    }

    /// Records a question to the built-in investigator, or what it says.
    pub async fn record_message(
        &self,
        clock: Clock,
        actor: &Actor,
        incident_id: &IncidentId,
        text: String,
        evidence: Vec<Citation>,
    ) -> Result<()> {
        self.record(
            clock,
            NewEvent {
                incident_id: Some(incident_id),
                actor,
                body: EventBody::Said { text, evidence },
            },
        )
        .await
    }

    pub async fn last_seq(&self) -> Result<i64> {
        sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM events")
            .fetch_one(self.db.reader())
            .await
            .map_err(store_error)
    }

    /// Returns the events after that number, oldest first.
    pub async fn after(&self, seq: i64, limit: u32) -> Result<Vec<Event>> {
        sqlx::query("SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?")
            .bind(seq)
            .bind(limit)
            .try_map(event_from)
            .fetch_all(self.db.reader())
            .await
            .map_err(store_error)
    }

    /// Returns the events before that number, newest first. `recorded` is in wall time. With an incident, it also
    /// returns the events without one that could belong to it: refusals, and calls that name a request.
    pub(super) async fn before(
        &self,
        seq: i64,
        incident_id: Option<&IncidentId>,
        recorded: Window,
        limit: u32,
    ) -> Result<Vec<Event>> {
        sqlx::query(
            "SELECT * FROM events
             WHERE seq < ?1 AND recorded_at >= ?3 AND recorded_at < ?4
               AND (?2 IS NULL OR incident_id = ?2 OR incident_id IN (SELECT part FROM incident_parts WHERE whole = ?2) OR incident_id IS NULL
                    AND (body ->> 'type' = 'refused' OR instr(body, 'approval_id') OR instr(body, 'request_id')))
             ORDER BY seq DESC LIMIT ?5",
        )
        .bind(seq)
        .bind(Sql(incident_id))
        .bind(Sql(recorded.from))
        .bind(Sql(recorded.to))
        .bind(limit)
        .try_map(event_from).fetch_all(self.db.reader()).await.map_err(store_error)
    }

    /// Returns the newest of what people and agents did on an incident, or outside any, oldest first.
    pub async fn activity(
        &self,
        incident_id: Option<&IncidentId>,
        limit: u32,
    ) -> Result<Vec<Event>> {
        let kinds = EventKind::all()
            .filter(|kind| kind.listing().in_activity)
            .collect();
        self.newest(incident_id, kinds, limit).await
    }

    /// Returns the newest of an incident's milestones and notes, oldest first.
    pub async fn timeline(&self, incident_id: &IncidentId, limit: u32) -> Result<Vec<Event>> {
        let kinds = EventKind::all()
            .filter(|kind| kind.listing().in_timeline)
            .collect();
        self.newest(Some(incident_id), kinds, limit).await
    }

    /// Returns the newest of an incident's notes, oldest first.
    pub async fn notes(&self, incident_id: &IncidentId, limit: u32) -> Result<Vec<Event>> {
        self.newest(Some(incident_id), vec![EventKind::NoteAdded], limit)
            .await
    }

    /// Returns the last brief that was recorded for an incident, unless the incident has been reopened since.
    pub(crate) async fn latest_brief(&self, incident_id: &IncidentId) -> Result<Option<Event>> {
        let kinds = vec![EventKind::BriefConcluded, EventKind::IncidentReopened];
        let last = self.newest(Some(incident_id), kinds, 1).await?.pop();
        Ok(last.filter(|event| event.body != EventBody::IncidentReopened))
    }

    async fn newest(
        &self,
        incident_id: Option<&IncidentId>,
        kinds: Vec<EventKind>,
        limit: u32,
    ) -> Result<Vec<Event>> {
        let shared = Vec::from_iter(kinds.iter().copied().filter(|kind| !kind.is_of_own_state()));
        // Two selections, as with one the index could not give the newest without reading all.
        sqlx::query(
            "WITH own AS (
                     SELECT * FROM events
                     WHERE incident_id IS ?1 AND body ->> 'type' IN (SELECT value FROM json_each(?2))
                     ORDER BY seq DESC LIMIT ?3),
                 merged AS (
                     SELECT * FROM events
                     WHERE incident_id IN (SELECT id FROM incidents WHERE merged_into = ?1)
                       AND body ->> 'type' IN (SELECT value FROM json_each(?4)))
             SELECT * FROM (SELECT * FROM own UNION ALL SELECT * FROM merged ORDER BY seq DESC LIMIT ?3) ORDER BY seq",
        )
        .bind(Sql(incident_id))
        .bind(Json(kinds))
        .bind(limit)
        .bind(Json(shared))
        .try_map(event_from)
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)
    }
}
