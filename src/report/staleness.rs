//! Finds the blocks that were written before the incident moved on.

use std::collections::BTreeMap;

use sitrep_model::format::duration;
use sitrep_model::{
    ApprovalStatus, Block, Content, Event, EventBody, Incident, IncidentId, RecoveryState, Result,
    Section, Time, TimeDelta, Window,
};
use sitrep_sqlite::{RowExt, Sql, store_error};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use super::following::stored_draft;
use super::service::Reports;

/// Figures are out of date once the incident has gone on for this much longer, and for over a tenth of its length.
const MAX_AGE: TimeDelta = TimeDelta::minutes(15);

/// What a block's author can have known.
#[derive(Clone, Copy)]
struct Written {
    time: Time,
    known_seq: Option<i64>,
}

/// Says what happened, if the event changes what a report should say.
fn turning_point(event: &Event) -> Option<&'static str> {
    match &event.body {
        EventBody::IncidentResolved => Some("the incident was resolved"),
        EventBody::IncidentReopened => Some("the incident was reopened"),
        EventBody::RecoveryJudged {
            state: RecoveryState::Recovered,
            ..
        } => Some("the recovery"),
        EventBody::ApprovalChanged {
            status: ApprovalStatus::Executed,
            ..
        } => Some("the rollback"),
        EventBody::ActionChanged(action)
            if action.call.is_change && action.status == ApprovalStatus::Executed =>
        {
            Some("the latest action")
        }
        _ => None,
    }
}

/// Checks whether a block tells of how the incident went, and is no mere record or plan. A
/// chart does if it stops in the incident's `course`.
fn can_age(content: &Content, course: Window) -> bool {
    if content.exhibit.as_ref().is_some_and(|it| it.sql.is_some()) {
        return true;
    }
    match content.plot() {
        Some(plot) => (course.from..course.to).contains(&plot.axis.to),
        None => matches!(
            content.section,
            Section::Summary | Section::Impact | Section::Cause | Section::Response
        ),
    }
}

fn reason(now: Time, incident: &Incident, events: &[Event], written: Written) -> Option<String> {
    let is_later = |event: &&Event| match written.known_seq {
        Some(seq) => event.seq > seq,
        None => event.time > written.time,
    };
    if let Some(what) = events.iter().rev().filter(is_later).find_map(turning_point) {
        return Some(format!("Written before {what}."));
    }
    let went_on = incident.ended_at.unwrap_or(now) - written.time;
    (went_on > MAX_AGE.max(incident.duration(now) / 10)).then(|| {
        format!(
            "The incident went on for {} after this was written.",
            duration(went_on)
        )
    })
}

impl Reports {
    /// Finds when each block was last written or confirmed. An undo brings back an old text, so it counts as neither.
    async fn written(&self, incident_id: &IncidentId) -> Result<BTreeMap<u32, Written>> {
        let rows = sqlx::query(
            "SELECT block, time, known_seq
             FROM (SELECT block, max(entry), content FROM report_changes WHERE incident_id = ?1 GROUP BY block) AS latest
             JOIN report_entries ON incident_id = ?1 AND number = (
                 SELECT entry FROM report_changes JOIN report_entries USING (incident_id)
                 WHERE incident_id = ?1 AND block = latest.block AND content = latest.content AND number = entry
                     AND undoes ISNULL
                 ORDER BY entry IN (SELECT undoes FROM report_entries WHERE incident_id = ?1 AND undoes NOTNULL),
                     entry DESC
                 LIMIT 1)",
        )
        .bind(Sql(incident_id))
        .try_map(|row: SqliteRow| {
            let written = Written {
                time: row.value("time")?,
                known_seq: row.try_get("known_seq")?,
            };
            Ok((row.try_get("block")?, written))
        })
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        Ok(rows.into_iter().collect())
    }

    /// Says of each of the latest blocks that may be out of date why it may be.
    pub(super) async fn outdated(
        &self,
        now: Time,
        incident: &Incident,
        blocks: &[Block],
    ) -> Result<BTreeMap<u32, String>> {
        let events = self.timeline_events(&incident.id).await?;
        let stored = stored_draft(self.db.reader(), &incident.id).await?;
        let written = self.written(&incident.id).await?;
        let course = Window {
            from: incident.opened_at,
            to: incident.ended_at.unwrap_or(now),
        };
        let mut outdated = BTreeMap::new();
        for block in blocks {
            let Some(mut written) = written.get(&block.id).copied() else {
                continue;
            };
            // A later draft that says the same confirms a block.
            if let Some(stored) = &stored
                && stored.draft.blocks.get(&block.id) == Some(&block.content)
            {
                written = Written {
                    time: stored.time.max(written.time),
                    known_seq: Some(stored.known_seq).max(written.known_seq),
                };
            }
            if can_age(&block.content, course) {
                outdated.extend(reason(now, incident, &events, written).map(|why| (block.id, why)));
            }
        }
        Ok(outdated)
    }
}
