//! One message for many incidents that open at once and that nothing ties together, as where there are no traces.

use sitrep_model::format::{clip, count};
use sitrep_model::{Event, EventBody, IncidentId, Place, Result, TimeDelta};
use sitrep_sqlite::{Sql, store_error};

use super::notice::{Notice, NoticeKind, Route};
use super::service::Notifications;
use super::threads::Heard;

/// A chat hears of this many incidents alone within `STORM_TIME`.
const MAX_ALONE: i64 = 5;
const STORM_TIME: TimeDelta = TimeDelta::minutes(5);
const EVENTS_READ: u32 = 2_000;
const INCIDENTS_NAMED: usize = 10;

impl Notifications {
    /// Checks whether a target has just heard of enough incidents. Less severe ones do not count, so that they cannot hide this.
    pub async fn is_storm(&self, target: &str, notice: &Notice) -> Result<bool> {
        sqlx::query_scalar(
            "SELECT count(*) >= ? FROM notice_threads JOIN incidents ON id = incident_id
             WHERE target = ? AND told_at >= ? AND severity <= ? AND NOT resolved",
        )
        .bind(MAX_ALONE)
        .bind(target)
        .bind(Sql(notice.time - STORM_TIME))
        .bind(Sql(notice.severity))
        .fetch_one(self.db.reader())
        .await
        .map_err(store_error)
    }

    /// Writes one notice in place of `first`, which is that of `event`, and of the like notices that are to follow it. Returns it with
    /// their incidents.
    pub async fn summarise(
        &self,
        target: &str,
        route: &Route,
        event: &Event,
        first: Notice,
    ) -> Result<(Notice, Vec<IncidentId>)> {
        let mut summary = Notice {
            id: first.id,
            link: self.link(&Place::Incidents),
            ..Notice::new(NoticeKind::Incident, first.time)
        };
        let mut notices = vec![first];
        let later = self.deps.events.after(event.seq, EVENTS_READ).await?;
        for event in later
            .iter()
            .filter(|event| event.body == EventBody::IncidentOpened)
        {
            if let Some(notice) = self.notice(event).await?
                && let Some(id) = &notice.incident_id
                && route.covers(&notice)
                && self.heard(target, id).await? == Heard::Nothing
                && self.is_storm(target, &notice).await?
            {
                notices.push(notice);
            }
        }
        notices.sort_by_key(|notice| notice.severity);
        summary.text = format!(
            "{} opened. With so many at once, they get no notices of their own:",
            count(notices.len(), "more incident")
        );
        for notice in notices.iter().take(INCIDENTS_NAMED) {
            summary.text += &format!(
                "\n{}",
                clip(notice.text.lines().next().unwrap_or_default(), 120)
            );
        }
        if notices.len() > INCIDENTS_NAMED {
            summary.text += &format!("\nAnd {} more.", notices.len() - INCIDENTS_NAMED);
        }
        Ok((
            summary,
            notices
                .into_iter()
                .filter_map(|notice| notice.incident_id)
                .collect(),
        ))
    }
}
