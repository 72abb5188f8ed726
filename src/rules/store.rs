//! The SQL of rules.

use sitrep_model::alerting::{RuleChange, RuleProposal, RuleStatus};
use sitrep_model::{Actor, Clock, Result, RuleId};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::rule::Rule;
use super::service::RuleRecord;
use crate::alerts::log_alerting;
use crate::environments::register;
use crate::workspace_db::next_id;

/// So many rejected proposals are remembered, so that they are not proposed again.
const REJECTED_KEPT: u32 = 200;

fn record_from(row: SqliteRow) -> sqlx::Result<RuleRecord> {
    Ok(RuleRecord {
        id: row.value("id")?,
        rule: Rule::stored(row.json("definition")?),
        status: row.value("status")?,
        change: Some(RuleChange {
            revision: row.try_get("revision")?,
            by: row.json("changed_by")?,
            time: row.value("changed_at")?,
        }),
        proposal: row.optional_json("proposal")?,
    })
}

/// Lists the stored rules, oldest first.
pub(super) async fn list(db: impl SqliteExecutor<'_>) -> Result<Vec<RuleRecord>> {
    let query = sqlx::query("SELECT * FROM rules ORDER BY rowid");
    let rows = query.try_map(record_from).fetch_all(db);
    rows.await.map_err(store_error)
}

/// A rule as it is to be stored.
pub(super) struct Saving<'a> {
    /// `None` for a new one.
    pub id: Option<&'a RuleId>,
    pub rule: &'a Rule,
    pub status: RuleStatus,
    pub proposal: Option<&'a RuleProposal>,
    /// What was done, for the log, such as "Accepted".
    pub verb: &'a str,
}

/// Stores a rule with its event.
pub(super) async fn save(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    saving: Saving<'_>,
) -> Result<RuleRecord> {
    let id = match saving.id {
        Some(id) => id.clone(),
        None => next_id(tx, "rule").await?.into(),
    };
    let mut definition = saving.rule.definition().clone();
    let environment = register(tx, definition.environment.as_deref()).await?;
    definition.environment = Some(environment).filter(|name| !name.is_empty());
    let record = sqlx::query(
        "INSERT INTO rules VALUES (?1, ?2, ?3, 1, ?4, ?5, ?6)
         ON CONFLICT DO UPDATE SET definition = ?2, status = ?3, revision = revision + 1, changed_by = ?4, changed_at = ?5,
                                   proposal = ?6
         RETURNING *",
    )
    .bind(Sql(&id))
    .bind(Json(definition))
    .bind(Sql(saving.status))
    .bind(Json(actor))
    .bind(Sql(clock.data_time))
    .bind(saving.proposal.map(Json))
    .try_map(record_from)
    .fetch_one(&mut **tx)
    .await
    .map_err(store_error)?;
    sqlx::query(
        "DELETE FROM rules WHERE id IN (SELECT id FROM rules WHERE status = 'rejected' ORDER BY changed_at DESC LIMIT -1 OFFSET ?)",
    )
    .bind(REJECTED_KEPT)
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    log(tx, clock, actor, &record, saving.verb).await?;
    Ok(record)
}

pub(super) async fn remove(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    record: &RuleRecord,
) -> Result<()> {
    sqlx::query("DELETE FROM rules WHERE id = ?")
        .bind(Sql(&record.id))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    log(tx, clock, actor, record, "Removed").await
}

async fn log(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    record: &RuleRecord,
    verb: &str,
) -> Result<()> {
    let text = format!("{verb} {}: {}", record.id, record.rule.name());
    let incident_id = record
        .proposal
        .as_ref()
        .and_then(|it| it.incident_id.as_ref());
    log_alerting(tx, clock, actor, incident_id, text).await
}
