//! The SQL of incident memories. A deleted memory keeps its row without a signature, so that it is not made again.

use sitrep_model::{
    Attempt, Correction, Incident, IncidentId, IncidentMemory, Result, Signature, Time,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::SqliteExecutor;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;

use crate::incidents::incident_from;

const MAX_RECALLED: u32 = 2_000;

pub(super) struct NewMemory {
    pub signature: Signature,
    pub attempts: Vec<Attempt>,
    /// No attempt can still get a verdict.
    pub is_settled: bool,
}

fn memory_from(row: SqliteRow) -> sqlx::Result<IncidentMemory> {
    Ok(IncidentMemory {
        signature: row.json("signature")?,
        attempts: row.json("attempts")?,
        correction: row.optional_json("correction")?,
        incident: incident_from(row)?,
    })
}

pub(super) async fn list(
    db: impl SqliteExecutor<'_>,
    incident_id: Option<&IncidentId>,
) -> Result<Vec<IncidentMemory>> {
    sqlx::query(
        "SELECT * FROM memories JOIN incidents ON id = incident_id
         WHERE resolved AND merged_into IS NULL AND signature IS NOT NULL AND (?1 IS NULL OR id = ?1)
         ORDER BY opened_at DESC LIMIT ?2",
    )
    .bind(Sql(incident_id))
    .bind(MAX_RECALLED)
    .try_map(memory_from)
    .fetch_all(db)
    .await
    .map_err(store_error)
}

/// Lists resolved incidents that have no memory of this resolution, or an unsettled one from `written_by` or earlier.
pub(super) async fn due(db: impl SqliteExecutor<'_>, written_by: Time) -> Result<Vec<Incident>> {
    sqlx::query(
        "SELECT incidents.* FROM incidents LEFT JOIN memories ON id = incident_id
         WHERE resolved AND merged_into IS NULL AND (incident_id IS NULL
             OR signature IS NOT NULL AND (as_of != ended_at OR NOT settled AND kept_at <= ?))
         ORDER BY ended_at DESC LIMIT 10",
    )
    .bind(Sql(written_by))
    .try_map(incident_from)
    .fetch_all(db)
    .await
    .map_err(store_error)
}

/// Stores a memory. A person's correction or deletion stays.
pub(super) async fn upsert(
    tx: &mut Transaction,
    now: Time,
    incident: &Incident,
    memory: NewMemory,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO memories VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL)
         ON CONFLICT DO UPDATE SET as_of = ?2, kept_at = ?3, settled = ?4, signature = ?5, attempts = ?6
         WHERE signature IS NOT NULL",
    )
    .bind(Sql(&incident.id))
    .bind(Sql(incident.ended_at))
    .bind(Sql(now))
    .bind(memory.is_settled)
    .bind(Json(memory.signature))
    .bind(Json(memory.attempts))
    .execute(&mut **tx).await.map_err(store_error)?;
    Ok(())
}

/// Stores a correction, or with none deletes the memory. Returns whether there was a memory.
pub(super) async fn correct(
    tx: &mut Transaction,
    incident_id: &IncidentId,
    correction: Option<&Correction>,
) -> Result<bool> {
    let updated = sqlx::query(
        "UPDATE memories SET correction = ?1, signature = iif(?1 IS NULL, NULL, signature),
             attempts = iif(?1 IS NULL, NULL, attempts)
         WHERE incident_id = ?2 AND signature IS NOT NULL",
    )
    .bind(correction.map(Json))
    .bind(Sql(incident_id))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(updated.rows_affected() > 0)
}
