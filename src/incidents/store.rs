//! The SQL of incidents. Alerts use some of it inside their own transactions.

use sitrep_model::{
    Actor, Clock, Environment, EventBody, Incident, IncidentId, Result, Severity, Time,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use crate::environments::register;
use crate::events::{NewEvent, append};

/// Open incidents come first, by severity, and then the newest. It takes a limit, of which -1 is none.
pub(super) const IN_ORDER: &str = "SELECT * FROM incidents ORDER BY resolved, iif(resolved, 0, severity), opened_at DESC, id LIMIT ?";

pub(crate) fn incident_from(row: SqliteRow) -> sqlx::Result<Incident> {
    Ok(Incident {
        id: row.value("id")?,
        title: row.try_get("title")?,
        severity: row.value("severity")?,
        service: row.try_get("service")?,
        environment: Some(row.try_get::<String, _>("environment")?).filter(|name| !name.is_empty()),
        opened_at: row.value("opened_at")?,
        ended_at: row.optional("ended_at")?,
        status: row.value("status")?,
        commander: row.optional_json("commander")?,
        merged_into: row.optional("merged_into")?,
    })
}

pub(super) async fn list(db: impl SqliteExecutor<'_>, limit: Option<u32>) -> Result<Vec<Incident>> {
    let query = sqlx::query(IN_ORDER).bind(limit.map_or(-1, i64::from));
    let rows = query.try_map(incident_from).fetch_all(db);
    rows.await.map_err(store_error)
}

pub(super) async fn list_open(db: impl SqliteExecutor<'_>) -> Result<Vec<Incident>> {
    let query = sqlx::query(
        "SELECT * FROM incidents WHERE NOT resolved ORDER BY severity, opened_at DESC, id",
    );
    let rows = query.try_map(incident_from).fetch_all(db);
    rows.await.map_err(store_error)
}

pub(crate) async fn find(db: impl SqliteExecutor<'_>, id: &IncidentId) -> Result<Option<Incident>> {
    sqlx::query("SELECT * FROM incidents WHERE id = ?")
        .bind(Sql(id))
        .try_map(incident_from)
        .fetch_optional(db)
        .await
        .map_err(store_error)
}

/// Opens an incident, with a number after its id if that is taken. The event has the incident's own opening time.
pub(crate) async fn insert_incident(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    mut incident: Incident,
) -> Result<Incident> {
    let wanted = incident.id.clone();
    let environment = register(tx, incident.environment.as_deref()).await?;
    incident.environment = Some(environment.clone()).filter(|name| !name.is_empty());
    // An id has no character that GLOB reads. Counting saves trying each number when one alert has opened many.
    let numbered: i64 =
        sqlx::query_scalar("SELECT count(*) FROM incidents WHERE id GLOB ? || '-[0-9]*'")
            .bind(Sql(&wanted))
            .fetch_one(&mut **tx)
            .await
            .map_err(store_error)?;
    for number in numbered + 2.. {
        let inserted = sqlx::query(
            "INSERT OR IGNORE INTO incidents (id, title, severity, service, opened_at, ended_at, status, declared_end, environment)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?6, ?8)",
        )
        .bind(Sql(&incident.id))
        .bind(&incident.title)
        .bind(Sql(incident.severity))
        .bind(&incident.service)
        .bind(Sql(incident.opened_at))
        .bind(Sql(incident.ended_at))
        .bind(Sql(incident.status))
        .bind(&environment)
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
        if inserted.rows_affected() == 1 {
            break;
        }
        incident.id = format!("{wanted}-{number}").into();
    }
    let event = NewEvent {
        incident_id: Some(&incident.id),
        actor,
        body: EventBody::IncidentOpened,
    };
    append(tx, clock.at(incident.opened_at), event).await?;
    Ok(incident)
}

/// Stores the severity, status and commander. Resolving ends the incident `now`, unless it was declared with an end.
pub(super) async fn update(
    tx: &mut Transaction,
    now: Time,
    incident: &Incident,
) -> Result<Incident> {
    sqlx::query(
        "UPDATE incidents SET severity = ?1, status = ?2, commander = ?3,
             ended_at = coalesce(declared_end, iif(?2 = 'resolved', coalesce(ended_at, ?4), NULL))
         WHERE id = ?5 RETURNING *",
    )
    .bind(Sql(incident.severity))
    .bind(Sql(incident.status))
    .bind(incident.commander.as_ref().map(Json))
    .bind(Sql(now))
    .bind(Sql(&incident.id))
    .try_map(incident_from)
    .fetch_one(&mut **tx)
    .await
    .map_err(store_error)
}

/// Finds the incident that a service's next alert joins: its own, or else one in which it alerts, or else one that its own was
/// merged into. Of several it is the most severe. One that was declared on a past window does not go on, and is not joined.
pub(crate) async fn find_ongoing(
    tx: &mut Transaction,
    environment: &Environment,
    service: &str,
) -> Result<Option<Incident>> {
    sqlx::query(
        "WITH claims AS (
             SELECT coalesce(merged_into, id) AS whole, iif(merged_into IS NULL, 1, 3) AS rank FROM incidents WHERE service = ?1
             UNION ALL
             SELECT coalesce(merged_into, id), 2 FROM alerts JOIN incidents ON id = incident_id
             WHERE alerts.service = ?1 AND resolved_at IS NULL)
         SELECT incidents.* FROM claims JOIN incidents ON id = whole
         WHERE environment IN (SELECT value FROM json_each(?2)) AND NOT resolved AND ended_at IS NULL
         ORDER BY rank, severity, opened_at DESC LIMIT 1",
    )
    .bind(service).bind(Json(&environment.stored_as))
    .try_map(incident_from)
    .fetch_optional(&mut **tx)
    .await
    .map_err(store_error)
}

/// Raises the incident's severity to `to`, and never lowers it.
pub(crate) async fn raise_severity(
    tx: &mut Transaction,
    clock: Clock,
    incident: &Incident,
    to: Severity,
) -> Result<()> {
    if to >= incident.severity {
        return Ok(());
    }
    sqlx::query("UPDATE incidents SET severity = ? WHERE id = ?")
        .bind(Sql(to))
        .bind(Sql(&incident.id))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    let body = EventBody::SeverityRaised {
        from: incident.severity,
        to,
    };
    append(
        tx,
        clock,
        NewEvent {
            incident_id: Some(&incident.id),
            actor: &Actor::Sitrep,
            body,
        },
    )
    .await?;
    Ok(())
}

/// Resolves an incident for an alert that ended at `ended`, unless an alert fires in it, a request of it is open, or a person
/// has reopened it since.
pub(crate) async fn resolve_if_quiet(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    id: &IncidentId,
    ended: Time,
) -> Result<()> {
    let updated = sqlx::query(
        "WITH parts AS (SELECT part FROM incident_parts WHERE whole = ?1)
         UPDATE incidents SET status = 'resolved', ended_at = coalesce(ended_at, ?2)
         WHERE id = ?1 AND NOT resolved
           AND NOT EXISTS (SELECT 1 FROM alerts WHERE incident_id IN parts AND resolved_at IS NULL)
           AND NOT EXISTS (SELECT 1 FROM approvals WHERE incident_id IN parts AND status IN ('pending', 'stale', 'approved', 'executing'))
           AND NOT EXISTS (SELECT 1 FROM events WHERE incident_id = ?1 AND time >= ?3 AND body ->> 'type' = 'incident_reopened')",
    )
    .bind(Sql(id))
    .bind(Sql(clock.data_time))
    .bind(Sql(ended))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    if updated.rows_affected() > 0 {
        let event = NewEvent {
            incident_id: Some(id),
            actor,
            body: EventBody::IncidentResolved,
        };
        append(tx, clock, event).await?;
    }
    Ok(())
}
