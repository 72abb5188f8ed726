//! The SQL of signatures, and of the verdicts on versions.

use sitrep_model::{
    Actor, Claim, Clock, EventBody, FixVerdict, Incident, IncidentId, IncidentSignature, MINUTE,
    Result, Time, Verification,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use crate::events::{NewEvent, append};
use crate::incidents::incident_from;

const VERDICTS_KEPT: u32 = 20;

pub(super) struct StoredVerdict {
    pub environment: String,
    pub version: String,
    pub time: Time,
    pub verdict: FixVerdict,
    pub claim: Claim,
}

/// A later version that verified as fixed.
pub(crate) struct ProvenFix {
    pub environment: String,
    pub version: String,
    pub link: String,
}

pub(super) async fn find(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
) -> Result<Option<IncidentSignature>> {
    sqlx::query("SELECT signature FROM signatures WHERE incident_id = ? AND signature NOTNULL")
        .bind(Sql(incident_id))
        .try_map(|row: SqliteRow| row.json("signature"))
        .fetch_optional(db)
        .await
        .map_err(store_error)
}

/// Finds the incident whose signature is most in need of being derived. An ongoing one is due again after a minute, or
/// after a tenth of its age. One that has ended is due once more.
pub(super) async fn next_due(db: impl SqliteExecutor<'_>, now: Time) -> Result<Option<Incident>> {
    sqlx::query(
        "SELECT incidents.* FROM incidents LEFT JOIN signatures ON id = incident_id
         WHERE merged_into ISNULL AND (incident_id ISNULL OR as_of IS NOT ended_at
             OR ended_at ISNULL AND ?1 - tried_at >= max(?2, (?1 - opened_at) / 10)) AND signature ->> 'edited_by' ISNULL
         ORDER BY tried_at NULLS FIRST, resolved, opened_at DESC LIMIT 1",
    )
    .bind(Sql(now))
    .bind(MINUTE.nanos())
    .try_map(incident_from)
    .fetch_optional(db)
    .await
    .map_err(store_error)
}

/// Notes a try, and with a signature stores it. Nothing is stored for an incident that a reset has erased meanwhile.
pub(super) async fn save(
    tx: &mut Transaction,
    now: Time,
    incident: &Incident,
    signature: Option<&IncidentSignature>,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO signatures SELECT id, ?2, ?3, ?4 FROM incidents WHERE id = ?1 AND opened_at = ?5
         ON CONFLICT DO UPDATE SET tried_at = ?2, as_of = ?3, signature = coalesce(?4, signature)",
    )
    .bind(Sql(&incident.id))
    .bind(Sql(now))
    .bind(Sql(incident.ended_at))
    .bind(signature.map(Json))
    .bind(Sql(incident.opened_at))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(())
}

pub(super) async fn announce(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    incident_id: &IncidentId,
    text: String,
) -> Result<()> {
    let event = NewEvent {
        incident_id: Some(incident_id),
        actor,
        body: EventBody::SignatureChanged { text },
    };
    append(tx, clock, event).await.map(drop)
}

fn verdict_from(row: SqliteRow) -> sqlx::Result<StoredVerdict> {
    Ok(StoredVerdict {
        environment: row.try_get("environment")?,
        version: row.try_get("version")?,
        time: row.value("time")?,
        verdict: row.json("verdict")?,
        claim: row.json("claim")?,
    })
}

/// Lists an incident's verdicts, newest first.
pub(super) async fn verdicts(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
) -> Result<Vec<StoredVerdict>> {
    sqlx::query("SELECT * FROM signature_verdicts WHERE incident_id = ? ORDER BY number DESC")
        .bind(Sql(incident_id))
        .try_map(verdict_from)
        .fetch_all(db)
        .await
        .map_err(store_error)
}

pub(super) async fn save_verdict(
    tx: &mut Transaction,
    now: Time,
    verification: &Verification,
    is_later: bool,
) -> Result<()> {
    sqlx::query("INSERT OR REPLACE INTO signature_verdicts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")
        .bind(Sql(&verification.incident_id))
        .bind(&verification.environment)
        .bind(&verification.version)
        .bind(Sql(now))
        .bind(Json(verification.verdict))
        .bind(is_later)
        .bind(Json(&verification.claim))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    keep_verdicts(tx, &verification.incident_id, VERDICTS_KEPT).await
}

/// Deletes all of an incident's verdicts but the newest `count`.
pub(super) async fn keep_verdicts(
    tx: &mut Transaction,
    incident_id: &IncidentId,
    count: u32,
) -> Result<()> {
    sqlx::query(
        "DELETE FROM signature_verdicts WHERE number IN
             (SELECT number FROM signature_verdicts WHERE incident_id = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
    )
    .bind(Sql(incident_id))
    .bind(count)
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(())
}

/// Finds the incident's newest proven fix. A version that is back in any environment is none.
pub(super) async fn proven_fix(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
) -> Result<Option<ProvenFix>> {
    let fix_from = |row: SqliteRow| {
        Ok(ProvenFix {
            environment: row.try_get("environment")?,
            version: row.try_get("version")?,
            link: row.try_get("link")?,
        })
    };
    sqlx::query(
        "SELECT environment, version, claim ->> 'link' AS link FROM signature_verdicts AS own
         WHERE incident_id = ?3 AND verdict = ?1 AND is_later AND NOT EXISTS
             (SELECT 1 FROM signature_verdicts WHERE incident_id = ?3 AND version = own.version AND verdict = ?2)
         ORDER BY number DESC LIMIT 1",
    )
    .bind(Json(FixVerdict::Fixed))
    .bind(Json(FixVerdict::Back))
    .bind(Sql(incident_id))
    .try_map(fix_from)
    .fetch_optional(db)
    .await
    .map_err(store_error)
}
