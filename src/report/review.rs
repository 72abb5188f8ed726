//! Change sets: edits that are proposed for a report, and their review.

use sitrep_model::format::count;
use sitrep_model::{
    Actor, ChangeRow, ChangeSet, ChangeSetId, Clock, IncidentId, Person, Problem, Result,
    ReviewStatus, RowOutcome,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::history::{BlockChange, LATEST, NewEntry, add_entry, announce, blocks};
use super::service::Reports;
use crate::workspace_db::next_id;

const MAX_PENDING: usize = 10;

fn change_set_from(row: SqliteRow) -> sqlx::Result<ChangeSet> {
    Ok(ChangeSet {
        id: row.value("id")?,
        incident_id: row.value("incident_id")?,
        proposed_by: row.json("proposed_by")?,
        rows: row.json("rows")?,
        status: row.value("status")?,
        reviewer: row.optional_json("reviewer")?,
        note: row.try_get("note")?,
        entry: row.try_get("entry")?,
    })
}

async fn find(db: impl SqliteExecutor<'_>, id: &ChangeSetId) -> Result<ChangeSet> {
    sqlx::query("SELECT * FROM change_sets WHERE id = ?")
        .bind(Sql(id))
        .try_map(change_set_from)
        .fetch_optional(db)
        .await
        .map_err(store_error)?
        .ok_or_else(|| {
            Problem::not_found(
                format!("There is no change set {id:?}"),
                "Use the id that a proposal returned.",
            )
        })
}

pub(super) async fn pending(
    db: impl SqliteExecutor<'_>,
    incident_id: Option<&IncidentId>,
) -> Result<Vec<ChangeSet>> {
    sqlx::query(
        "SELECT * FROM change_sets WHERE status = 'pending' AND (?1 IS NULL OR incident_id = ?1)
         ORDER BY number",
    )
    .bind(Sql(incident_id))
    .try_map(change_set_from)
    .fetch_all(db)
    .await
    .map_err(store_error)
}

/// Applies the rows at the positions in `keep` whose blocks have not changed, and notes each row's outcome.
async fn apply_rows(
    tx: &mut Transaction,
    clock: Clock,
    reviewer: &Person,
    set: &mut ChangeSet,
    keep: &[usize],
) -> Result<u32> {
    let latest = blocks(&mut **tx, &set.incident_id, LATEST).await?;
    let mut changes = Vec::new();
    let mut conflicts = 0;
    for (position, row) in set.rows.iter_mut().enumerate() {
        row.outcome = Some(if row.conflicts_with(&latest) {
            conflicts += 1;
            RowOutcome::Conflict
        } else if keep.contains(&position) {
            changes.push(BlockChange {
                id: row.block,
                content: row.after.clone(),
            });
            RowOutcome::Applied
        } else {
            RowOutcome::Dropped
        });
    }
    if changes.is_empty() {
        return Err(Problem::conflict(
            "No row that was kept can be applied",
            "Keep a row whose block has not changed, or reject them.",
        ));
    }
    let mut summary = format!(
        "Made {} of {} to the report",
        changes.len(),
        count(set.rows.len(), "edit")
    );
    if conflicts > 0 {
        summary += &format!(" ({conflicts} left out, as the block had changed)");
    }
    let known_seq = sqlx::query_scalar("SELECT known_seq FROM change_sets WHERE id = ?")
        .bind(Sql(&set.id))
        .fetch_one(&mut **tx)
        .await
        .map_err(store_error)?;
    let entry = NewEntry {
        reviewer: Some(reviewer),
        known_seq,
        ..NewEntry::new(&set.proposed_by, summary, changes)
    };
    add_entry(tx, clock, &set.incident_id, entry).await
}

impl Reports {
    pub async fn change_set(&self, id: &ChangeSetId) -> Result<ChangeSet> {
        find(self.db.reader(), id).await
    }

    /// Lists the change sets that wait, of that incident or of all, oldest first.
    pub async fn pending_change_sets(
        &self,
        incident_id: Option<&IncidentId>,
    ) -> Result<Vec<ChangeSet>> {
        pending(self.db.reader(), incident_id).await
    }

    /// Lists an incident's change sets, newest first.
    pub async fn change_sets(
        &self,
        incident_id: &IncidentId,
        limit: u32,
    ) -> Result<Vec<ChangeSet>> {
        sqlx::query("SELECT * FROM change_sets WHERE incident_id = ? ORDER BY number DESC LIMIT ?")
            .bind(Sql(incident_id))
            .bind(limit)
            .try_map(change_set_from)
            .fetch_all(self.db.reader())
            .await
            .map_err(store_error)
    }

    /// Files a change set. The same rows from the same proposer join the set that waits. `known_seq` is the newest
    /// event that the rows take account of, if that is not the newest of all.
    pub(super) async fn file_change_set(
        &self,
        clock: Clock,
        by: &Actor,
        incident_id: &IncidentId,
        rows: Vec<ChangeRow>,
        known_seq: Option<i64>,
    ) -> Result<ChangeSet> {
        let mut tx = self.db.write().await?;
        let waiting = pending(&mut *tx, Some(incident_id)).await?;
        if let Some(same) = waiting
            .iter()
            .find(|set| set.proposed_by == *by && set.rows == rows)
        {
            return Ok(same.clone());
        }
        if waiting.len() >= MAX_PENDING {
            return Err(Problem::conflict(
                format!("{MAX_PENDING} change sets are already waiting"),
                "Propose again once some are reviewed.",
            ));
        }
        let id = next_id(&mut tx, "edit").await?;
        let set = sqlx::query(
            "INSERT INTO change_sets (id, incident_id, proposed_by, rows, status, known_seq)
             VALUES (?, ?, ?, ?, 'pending', coalesce(?, (SELECT max(seq) FROM events))) RETURNING *",
        )
        .bind(id)
        .bind(Sql(incident_id))
        .bind(Json(by))
        .bind(Json(&rows))
        .bind(known_seq)
        .try_map(change_set_from)
        .fetch_one(&mut *tx)
        .await
        .map_err(store_error)?;
        announce(
            &mut tx,
            clock,
            incident_id,
            by,
            format!("Proposed {} to the report", count(rows.len(), "edit")),
        )
        .await?;
        self.db.commit(tx).await?;
        Ok(set)
    }

    /// Reviews a change set. `keep` has the positions of the rows to apply, and `None` rejects the whole set.
    pub async fn review(
        &self,
        clock: Clock,
        person: &Person,
        id: &ChangeSetId,
        keep: Option<&[usize]>,
        note: Option<String>,
    ) -> Result<ChangeSet> {
        let mut tx = self.db.write().await?;
        let mut set = find(&mut *tx, id).await?;
        if let Some(reviewer) = &set.reviewer {
            return Err(Problem::conflict(
                format!("{} has already {} this", reviewer.name, set.status),
                "History shows what landed.",
            ));
        }
        if let Some(keep) = keep {
            set.status = ReviewStatus::Approved;
            set.entry = Some(apply_rows(&mut tx, clock, person, &mut set, keep).await?);
        } else {
            set.status = ReviewStatus::Rejected;
            for row in &mut set.rows {
                row.outcome = Some(RowOutcome::Dropped);
            }
            let reason = note
                .as_ref()
                .map(|note| format!(": {note}"))
                .unwrap_or_default();
            let text = format!("Rejected the edits of {}{reason}", set.proposed_by);
            announce(
                &mut tx,
                clock,
                &set.incident_id,
                &Actor::Person(person.clone()),
                text,
            )
            .await?;
        }
        let reviewed = sqlx::query(
            "UPDATE change_sets SET status = ?, rows = ?, reviewer = ?, note = ?, entry = ?
             WHERE id = ? RETURNING *",
        )
        .bind(Sql(set.status))
        .bind(Json(&set.rows))
        .bind(Json(person))
        .bind(note)
        .bind(set.entry)
        .bind(Sql(id))
        .try_map(change_set_from)
        .fetch_one(&mut *tx)
        .await
        .map_err(store_error)?;
        self.db.commit(tx).await?;
        Ok(reviewed)
    }
}
