//! The SQL of hypotheses. A note is an event, and a hypothesis is a note with a row here.

use sitrep_model::format::clip;
use sitrep_model::{
    Actor, CheckResult, Clock, EventBody, Hypothesis, HypothesisStatus, IncidentId, NoteId, Result,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use crate::events::{NewEvent, append};

const CHALLENGES_SHOWN: u32 = 20;

fn hypothesis_from(row: SqliteRow) -> sqlx::Result<Hypothesis> {
    let results: Vec<CheckResult> = row.json("results")?;
    Ok(Hypothesis {
        id: NoteId::of_event(row.try_get("note")?),
        incident_id: row.value("incident_id")?,
        text: row.try_get("text")?,
        author: row.json("actor")?,
        status: HypothesisStatus::of(&results),
        since: row.value("since")?,
        results,
        challenges: row.json("challenges")?,
    })
}

fn judged_event(
    id: NoteId,
    text: &str,
    was: Option<HypothesisStatus>,
    results: &[CheckResult],
) -> EventBody {
    let status = HypothesisStatus::of(results);
    let deciding: Vec<String> = results
        .iter()
        .filter(|result| result.status() == status)
        .map(CheckResult::sentence)
        .collect();
    EventBody::HypothesisJudged {
        id,
        text: clip(text, 200),
        status,
        was,
        figures: deciding.join(" "),
    }
}

/// Reads a hypothesis, without its challenges.
pub(super) async fn find(db: impl SqliteExecutor<'_>, id: &NoteId) -> Result<Hypothesis> {
    sqlx::query(
        "SELECT note, hypotheses.incident_id AS incident_id, body ->> 'text' AS text, actor, since, results,
             '[]' AS challenges
         FROM hypotheses JOIN events ON seq = note WHERE note = ?",
    )
    .bind(id.seq())
    .try_map(hypothesis_from)
    .fetch_one(db)
    .await
    .map_err(store_error)
}

pub(super) async fn environment_of(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
) -> Result<Option<String>> {
    sqlx::query_scalar("SELECT environment FROM incidents WHERE id = ?")
        .bind(Sql(incident_id))
        .fetch_optional(db)
        .await
        .map_err(store_error)
}

/// Checks whether the hypothesis was refuted when it could last be tested.
pub(super) async fn was_last_refuted(db: impl SqliteExecutor<'_>, id: &NoteId) -> Result<bool> {
    let last: Option<bool> = sqlx::query_scalar(
        "SELECT body ->> 'standing' = 'refuted' FROM events
         WHERE incident_id = (SELECT incident_id FROM hypotheses WHERE note = ?1) AND seq > ?1
             AND body ->> 'type' = 'hypothesis_judged' AND body ->> 'id' = ?2 AND body ->> 'standing' != 'untestable'
         ORDER BY seq DESC LIMIT 1",
    )
    .bind(id.seq())
    .bind(Sql(id))
    .fetch_optional(db)
    .await
    .map_err(store_error)?;
    Ok(last == Some(true))
}

/// Makes the note with that id a hypothesis, with the results of its first test.
pub(super) async fn insert(
    tx: &mut Transaction,
    clock: Clock,
    incident_id: &IncidentId,
    id: &NoteId,
    text: &str,
    results: &[CheckResult],
) -> Result<()> {
    sqlx::query("INSERT INTO hypotheses VALUES (?, ?, ?, ?)")
        .bind(id.seq())
        .bind(Sql(incident_id))
        .bind(Sql(clock.data_time))
        .bind(Json(results))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    let body = judged_event(id.clone(), text, None, results);
    append(
        tx,
        clock,
        NewEvent {
            incident_id: Some(incident_id),
            actor: &Actor::Sitrep,
            body,
        },
    )
    .await?;
    Ok(())
}

/// Lists an incident's hypotheses, or those of all open incidents. A row that cannot be read is an error of its own.
pub(super) async fn list(
    db: impl SqliteExecutor<'_>,
    incident_id: Option<&IncidentId>,
) -> Result<Vec<Result<Hypothesis>>> {
    sqlx::query(
        "SELECT note, hypotheses.incident_id AS incident_id, body ->> 'text' AS text, actor, since, results,
             (SELECT json_group_array(json_object('author', json(actor), 'text', body ->> 'text') ORDER BY seq)
              FROM (SELECT * FROM events
                    WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1)
                      AND seq > note AND body ->> 'challenges' = 'note-' || note
                    ORDER BY seq DESC LIMIT ?2)) AS challenges
         FROM hypotheses JOIN events ON seq = note
         WHERE hypotheses.incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1)
             OR (?1 IS NULL AND hypotheses.incident_id IN open_incident_parts)
         ORDER BY note",
    )
    .bind(Sql(incident_id))
    .bind(CHALLENGES_SHOWN)
    .map(|row| hypothesis_from(row).map_err(store_error))
    .fetch_all(db)
    .await
    .map_err(store_error)
}

/// Stores new results, with an event if they change the status.
pub(super) async fn update_results(
    tx: &mut Transaction,
    clock: Clock,
    before: &Hypothesis,
    results: &[CheckResult],
) -> Result<()> {
    let has_changed = HypothesisStatus::of(results) != before.status;
    let since = if has_changed {
        clock.data_time
    } else {
        before.since
    };
    let updated =
        sqlx::query("UPDATE hypotheses SET since = ?, results = ? WHERE note = ? AND since = ?")
            .bind(Sql(since))
            .bind(Json(results))
            .bind(before.id.seq())
            .bind(Sql(before.since))
            .execute(&mut **tx)
            .await
            .map_err(store_error)?;
    if has_changed && updated.rows_affected() == 1 {
        let body = judged_event(
            before.id.clone(),
            &before.text,
            Some(before.status),
            results,
        );
        append(
            tx,
            clock,
            NewEvent {
                incident_id: Some(&before.incident_id),
                actor: &Actor::Sitrep,
                body,
            },
        )
        .await?;
    }
    Ok(())
}
