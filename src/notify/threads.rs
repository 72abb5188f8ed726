//! What each target has heard of each incident.

use sitrep_model::{IncidentId, Result, Time};
use sitrep_sqlite::{Sql, store_error};

use super::service::Notifications;

/// For Slack, the message under which an incident's notices are replies.
#[derive(Default)]
pub struct Thread {
    /// The target's own id for the message, if it gives one.
    pub message: String,
    /// What it says now.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Heard {
    Nothing,
    /// The incident was only named in the summary of a storm.
    Summary,
    Notices,
}

impl Notifications {
    pub async fn heard(&self, target: &str, incident_id: &IncidentId) -> Result<Heard> {
        let was_told: Option<bool> = sqlx::query_scalar(
            "SELECT told_at NOTNULL FROM notice_threads WHERE target = ? AND incident_id = ?",
        )
        .bind(target)
        .bind(Sql(incident_id))
        .fetch_optional(self.db.reader())
        .await
        .map_err(store_error)?;
        Ok(match was_told {
            None => Heard::Nothing,
            Some(false) => Heard::Summary,
            Some(true) => Heard::Notices,
        })
    }

    pub async fn thread(&self, target: &str, incident_id: &IncidentId) -> Result<Option<Thread>> {
        let row = sqlx::query_as("SELECT message, text FROM notice_threads WHERE target = ? AND incident_id = ? AND told_at NOTNULL")
            .bind(target)
            .bind(Sql(incident_id))
            .fetch_optional(self.db.reader())
            .await
            .map_err(store_error)?;
        Ok(row.map(|(message, text)| Thread { message, text }))
    }

    /// `told_at` is the time of the event that the target was told of. An incident that a summary named has none.
    pub async fn save_thread(
        &self,
        target: &str,
        incident_id: &IncidentId,
        thread: &Thread,
        told_at: Option<Time>,
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query(
            "INSERT INTO notice_threads VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET message = ?3, text = ?4, told_at = coalesce(told_at, ?5)",
        )
        .bind(target)
        .bind(Sql(incident_id))
        .bind(&thread.message)
        .bind(&thread.text)
        .bind(Sql(told_at))
        .execute(&mut *tx)
        .await
        .map_err(store_error)?;
        self.db.commit_without_events(tx).await
    }
}
