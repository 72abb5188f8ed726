//! Keeps the draft up to date, and with it the blocks that nobody has edited.

use std::collections::BTreeSet;

use sitrep_model::{
    Actor, Block, ChangeRow, ChangeSet, Clock, DAY, Incident, IncidentId, MINUTE, Problem, Result,
    Time, TimeDelta,
};
use sitrep_sqlite::{RowExt, Sql, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::course::AFTERMATH;
use super::drafting::Draft;
use super::history::{BlockChange, LATEST, NewEntry, add_entry, blocks, content_of, insert_entry};
use super::review::pending;
use super::service::Reports;
use super::timeline::is_milestone;

/// While an incident goes on, a page's draft may lag by this fraction of its length. Each new draft is a version, and
/// so even a long incident has few.
const LAG_DIVISOR: i64 = 20;

pub(super) struct StoredDraft {
    pub time: Time,
    pub known_seq: i64,
    pub draft: Draft,
}

/// How new the draft has to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freshness {
    /// A page can show one that lags a little.
    Recent,
    /// What leaves Sitrep is of this minute.
    Current,
}

impl StoredDraft {
    /// Checks whether there is telemetry of the incident that it has not seen.
    fn lags(&self, now: Time, incident: &Incident, freshness: Freshness) -> bool {
        let last = incident.ended_at.map_or(Time::MAX, |end| end + AFTERMATH);
        let allowed = match freshness {
            Freshness::Recent if now < last => incident.duration(now) / LAG_DIVISOR,
            _ => TimeDelta::ZERO,
        };
        now.min(last).floor(MINUTE) > self.time + allowed
    }
}

pub(super) async fn stored_draft(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
) -> Result<Option<StoredDraft>> {
    sqlx::query("SELECT * FROM report_drafts WHERE incident_id = ?")
        .bind(Sql(incident_id))
        .try_map(|row: SqliteRow| {
            Ok(StoredDraft {
                time: row.value("time")?,
                known_seq: row.try_get("known_seq")?,
                draft: row.json("draft")?,
            })
        })
        .fetch_optional(db)
        .await
        .map_err(store_error)
}

/// Stores a draft, unless a newer one was stored while it was written.
async fn save_draft(
    db: impl SqliteExecutor<'_>,
    incident_id: &IncidentId,
    stored: &StoredDraft,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO report_drafts VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET time = ?2, known_seq = ?3, draft = ?4 WHERE (known_seq, time) <= (?3, ?2)",
    )
    .bind(Sql(incident_id))
    .bind(Sql(stored.time))
    .bind(stored.known_seq)
    .bind(Json(&stored.draft))
    .execute(db)
    .await
    .map_err(store_error)?;
    Ok(())
}

/// Lists the changes that bring the unedited blocks in line with the stored draft. A block that a person removed stays
/// away, and one under a waiting change set stays as its proposer saw it.
async fn due_changes(
    db: &mut sqlx::SqliteConnection,
    incident_id: &IncidentId,
) -> Result<Vec<BlockChange>> {
    let Some(StoredDraft { draft, .. }) = stored_draft(&mut *db, incident_id).await? else {
        return Ok(Vec::new());
    };
    let latest = blocks(&mut *db, incident_id, LATEST).await?;
    let removed: Vec<u32> = sqlx::query_scalar(
        "SELECT block FROM (SELECT block, max(entry) AS entry, content FROM report_changes
                            WHERE incident_id = ?1 GROUP BY block)
         JOIN report_entries ON incident_id = ?1 AND number = entry WHERE content ISNULL AND author != ?2",
    )
    .bind(Sql(incident_id))
    .bind(Json(Actor::Sitrep))
    .fetch_all(&mut *db)
    .await
    .map_err(store_error)?;
    let waiting = pending(&mut *db, Some(incident_id)).await?;
    let mut held = BTreeSet::from_iter(removed);
    held.extend(
        waiting
            .iter()
            .flat_map(|set| &set.rows)
            .filter_map(|row| row.block),
    );
    held.extend(latest.iter().filter(|it| !it.is_drafted()).map(|it| it.id));

    let mut ids = BTreeSet::from_iter(latest.iter().map(|block| block.id));
    ids.extend(draft.blocks.keys());
    let change = |id: &u32| {
        let content = draft.blocks.get(id).cloned();
        (content != content_of(&latest, *id)).then_some(BlockChange {
            id: Some(*id),
            content,
        })
    };
    Ok(ids.difference(&held).filter_map(change).collect())
}

impl Reports {
    /// Drafts the report anew if the incident has moved on since `earlier`. Returns `None` if it has not, or if the new
    /// draft would know less than the earlier one.
    pub(super) async fn newer_draft(
        &self,
        now: Time,
        incident: &Incident,
        earlier: Option<&StoredDraft>,
        freshness: Freshness,
    ) -> Result<Option<StoredDraft>> {
        let events = self.timeline_events(&incident.id).await?;
        let known_seq = events.last().map_or(0, |event| event.seq);
        if let Some(earlier) = earlier {
            let mut unseen = events.iter().filter(|event| event.seq > earlier.known_seq);
            let has_moved_on = earlier.draft.is_partial
                || unseen.any(is_milestone)
                || earlier.lags(now, incident, freshness);
            if !has_moved_on || !self.deps.telemetry.sources().problems().is_empty() {
                return Ok(None);
            }
        }
        // Read after the events, so that it is no older than they are.
        let incident = self.deps.incidents.get(&incident.id).await?;
        let draft = self.draft(now, &incident, &events).await?;
        if earlier.is_some_and(|earlier| draft.knows_less_than(&earlier.draft)) {
            return Ok(None);
        }
        Ok(Some(StoredDraft {
            time: now,
            known_seq,
            draft,
        }))
    }

    /// Stores the draft as the first version, unless the report has one.
    pub(super) async fn store_first_draft(
        &self,
        clock: Clock,
        incident_id: &IncidentId,
        stored: &StoredDraft,
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        if blocks(&mut *tx, incident_id, 1).await?.is_empty() {
            save_draft(&mut *tx, incident_id, stored).await?;
            let changes = due_changes(&mut tx, incident_id).await?;
            let entry = NewEntry::new(&Actor::Sitrep, "Drafted the report".to_owned(), changes);
            add_entry(&mut tx, clock, incident_id, entry).await?;
        }
        self.db.commit(tx).await
    }

    /// Brings a report's unedited blocks up to date. That is no news to anyone, so it adds no event.
    pub(super) async fn follow(
        &self,
        clock: Clock,
        incident: &Incident,
        freshness: Freshness,
    ) -> Result<()> {
        let id = &incident.id;
        let Some(earlier) = stored_draft(self.db.reader(), id).await? else {
            return Ok(());
        };
        if self.deps.is_incident_file {
            return Ok(());
        }
        let newer = self
            .newer_draft(clock.data_time, incident, Some(&earlier), freshness)
            .await?;
        if newer.is_none() {
            let mut reader = self.db.reader().acquire().await.map_err(store_error)?;
            if due_changes(&mut reader, id).await?.is_empty() {
                return Ok(());
            }
        }
        let mut tx = self.db.write().await?;
        if let Some(newer) = &newer {
            save_draft(&mut *tx, id, newer).await?;
        }
        let changes = due_changes(&mut tx, id).await?;
        if !changes.is_empty() {
            let summary = "Brought the draft up to date".to_owned();
            let entry = NewEntry {
                known_seq: Some(newer.unwrap_or(earlier).known_seq),
                ..NewEntry::new(&Actor::Sitrep, summary, changes)
            };
            insert_entry(&mut tx, clock, id, entry).await?;
        }
        self.db.commit_without_events(tx).await
    }

    /// Drafts the incident's report if it has none yet, or else brings it up to date. Returns the incident.
    pub async fn open(&self, clock: Clock, incident_id: &IncidentId) -> Result<Incident> {
        let incident = self.deps.incidents.get(incident_id).await?;
        if self.exists(Some(incident_id)).await? {
            self.follow(clock, &incident, Freshness::Recent).await?;
        } else if let Some(first) = self
            .newer_draft(clock.data_time, &incident, None, Freshness::Current)
            .await?
        {
            self.store_first_draft(clock, incident_id, &first).await?;
        }
        Ok(incident)
    }

    /// Brings a report that has been opened up to this minute, before it leaves Sitrep.
    pub async fn bring_up_to_date(&self, clock: Clock, incident: &Incident) -> Result<()> {
        self.follow(clock, incident, Freshness::Current).await
    }

    /// Gives each report its last draft soon after its incident has ended, while the telemetry is still there.
    pub async fn finish_drafts(&self, clock: Clock) -> Result<()> {
        let due: Vec<Sql<IncidentId>> = sqlx::query_scalar(
            "SELECT id FROM incidents JOIN report_drafts ON incident_id = id
             WHERE ended_at BETWEEN ?1 AND ?2 AND report_drafts.time < ended_at + ?3",
        )
        .bind(Sql(clock.data_time - DAY))
        .bind(Sql(clock.data_time - AFTERMATH))
        .bind(AFTERMATH.nanos())
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        for Sql(id) in due {
            let incident = self.deps.incidents.get(&id).await?;
            self.bring_up_to_date(clock, &incident).await?;
        }
        Ok(())
    }

    /// Returns the draft as it is now, or as it was last written if its telemetry is gone.
    pub(super) async fn current_draft(
        &self,
        now: Time,
        incident: &Incident,
    ) -> Result<StoredDraft> {
        let stored = stored_draft(self.db.reader(), &incident.id).await?;
        let newer = self
            .newer_draft(now, incident, stored.as_ref(), Freshness::Current)
            .await?;
        newer
            .or(stored)
            .ok_or_else(|| Problem::unavailable("The report could not be drafted"))
    }

    /// Proposes the current draft for the blocks that have stopped following it: that one, or all that are out of date.
    pub async fn redraft(
        &self,
        clock: Clock,
        incident_id: &IncidentId,
        only: Option<u32>,
    ) -> Result<ChangeSet> {
        let incident = self.open(clock, incident_id).await?;
        let current = self.current_draft(clock.data_time, &incident).await?;
        let blocks = self.blocks(incident_id, None).await?;
        let outdated = self.outdated(clock.data_time, &incident, &blocks).await?;
        let row = |block: &Block| {
            let fresh = current.draft.blocks.get(&block.id)?;
            let is_wanted = match only {
                Some(id) => id == block.id,
                // People's words on a chart are not the draft's to replace.
                None => {
                    outdated.contains_key(&block.id)
                        && (block.is_drafted() || fresh.exhibit.is_none())
                }
            };
            (is_wanted && *fresh != block.content).then(|| ChangeRow {
                block: Some(block.id),
                before: Some(block.content.clone()),
                after: Some(fresh.clone()),
                reason: "This is how Sitrep would draft it now.".to_owned(),
                outcome: None,
            })
        };
        let rows = Vec::from_iter(blocks.iter().filter_map(row));
        if rows.is_empty() {
            return Err(Problem::conflict(
                "The draft is up to date",
                "Blocks that nobody has edited follow the incident by themselves.",
            ));
        }
        self.file_change_set(clock, &Actor::Sitrep, incident_id, rows, None)
            .await
    }
}
