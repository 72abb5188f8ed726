//! Silences. A silenced alert is stored and listed, but opens and joins no incident until its silence is over.

use sitrep_model::alerting::{Silence, filled};
use sitrep_model::{
    Actor, Alert, Clock, Environment, MINUTE, Person, Problem, Result, Time, TimeDelta, format,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::listing::alert_from;
use super::log::log_alerting;
use super::service::Alerts;
use crate::environments::register;
use crate::workspace_db::next_id;

const LONGEST: TimeDelta = TimeDelta::days(30);
const MAX_SILENCES: usize = 200;
const MAX_TEXT: usize = 500;

pub struct NewSilence {
    pub service: String,
    pub environment: Option<String>,
    /// As in [`Silence::alert`].
    pub alert: Option<String>,
    pub length: TimeDelta,
    pub reason: String,
}

fn silence_from(row: SqliteRow) -> sqlx::Result<Silence> {
    Ok(Silence {
        id: row.try_get("id")?,
        service: row.try_get("service")?,
        environment: filled(row.try_get("environment")?),
        alert: row.try_get("alert")?,
        reason: row.try_get("reason")?,
        by: row.json("created_by")?,
        until: row.value("ends_at")?,
    })
}

/// Lists the silences that hold, the first to end first.
pub(super) async fn active(db: impl SqliteExecutor<'_>, now: Time) -> Result<Vec<Silence>> {
    sqlx::query("SELECT * FROM silences WHERE ends_at > ? ORDER BY ends_at, rowid")
        .bind(Sql(now))
        .try_map(silence_from)
        .fetch_all(db)
        .await
        .map_err(store_error)
}

/// `environment` is the alert's.
pub(crate) fn covers(silence: &Silence, environment: &Environment, alert: &Alert) -> bool {
    let names_it = |name: &str| name == alert.name || Some(name) == alert.fired_by();
    silence.service == alert.service
        && environment.includes(silence.environment.as_deref().unwrap_or_default())
        && silence.alert.as_deref().is_none_or(names_it)
}

/// Records the alerts of one message that fired or resolved while silenced.
pub(super) async fn log_held(tx: &mut Transaction, clock: Clock, alerts: &[&Alert]) -> Result<()> {
    let [first, others @ ..] = alerts else {
        return Ok(());
    };
    let mut text = format!("Silenced and {}: {}", first.status(), first.headline());
    if !others.is_empty() {
        text += &format!(", and {} more", others.len());
    }
    log_alerting(tx, clock, &Actor::Sitrep, None, text).await
}

impl NewSilence {
    fn check(&self) -> Result<()> {
        if !(MINUTE..=LONGEST).contains(&self.length) {
            let message = format!(
                "A silence lasts from 1 min to {}",
                format::duration(LONGEST)
            );
            return Err(Problem::invalid(message, "Choose another length."));
        }
        let is_too_long = |text: &str| text.chars().count() > MAX_TEXT;
        if self.reason.trim().is_empty() || is_too_long(&self.reason) {
            let message = format!("A silence needs a reason of at most {MAX_TEXT} characters");
            return Err(Problem::invalid(
                message,
                "Say why, for whoever is on call next.",
            ));
        }
        if self.alert.as_deref().is_some_and(is_too_long) {
            let message = format!("An alert's name has at most {MAX_TEXT} characters");
            return Err(Problem::invalid(message, "Check the name."));
        }
        Ok(())
    }
}

impl Alerts {
    pub async fn silences(&self, now: Time) -> Result<Vec<Silence>> {
        active(self.db.reader(), now).await
    }

    /// Returns the name that a service goes by. One that only alerts name has no telemetry, and can be silenced too.
    async fn silenced_name(&self, environment: &Environment, given: &str) -> Result<String> {
        let has_alerted: bool = sqlx::query_scalar(
            "SELECT EXISTS (SELECT 1 FROM alerts WHERE service = ? AND environment IN (SELECT value FROM json_each(?)))",
        )
        .bind(given)
        .bind(Json(&environment.stored_as))
        .fetch_one(self.db.reader())
        .await
        .map_err(store_error)?;
        if has_alerted {
            return Ok(given.to_owned());
        }
        Ok(self.deps.telemetry.service(environment, given).await?.name)
    }

    pub async fn silence(&self, clock: Clock, person: &Person, new: NewSilence) -> Result<Silence> {
        new.check()?;
        let now = clock.data_time;
        let environments = self.deps.telemetry.environments().await?;
        let environment = environments.find(filled(new.environment).as_deref())?;
        let service = self.silenced_name(&environment, new.service.trim()).await?;
        let mut tx = self.db.write().await?;
        if active(&mut *tx, now).await?.len() >= MAX_SILENCES {
            let message = format!("There are {MAX_SILENCES} silences, which is the most");
            return Err(Problem::conflict(message, "End one first."));
        }
        let id = next_id(&mut tx, "silence").await?;
        let environment = register(&mut tx, environment.name_in_url().as_deref()).await?;
        sqlx::query("DELETE FROM silences WHERE ends_at <= ?")
            .bind(Sql(now))
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        let silence = sqlx::query("INSERT INTO silences VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING *")
            .bind(id)
            .bind(environment)
            .bind(service)
            .bind(filled(new.alert))
            .bind(new.reason.trim())
            .bind(Json(Actor::Person(person.clone())))
            .bind(Sql(now + new.length))
            .try_map(silence_from)
            .fetch_one(&mut *tx)
            .await
            .map_err(store_error)?;
        let length = format::duration(new.length);
        let text = format!(
            "Silenced {} for {length}: {}",
            silence.scope(),
            silence.reason
        );
        log_alerting(&mut tx, clock, &Actor::Person(person.clone()), None, text).await?;
        self.db.commit(tx).await?;
        Ok(silence)
    }

    pub async fn end_silence(&self, clock: Clock, person: &Person, id: &str) -> Result<()> {
        let mut tx = self.db.write().await?;
        let ended = sqlx::query("DELETE FROM silences WHERE id = ? AND ends_at > ? RETURNING *")
            .bind(id)
            .bind(Sql(clock.data_time))
            .try_map(silence_from)
            .fetch_optional(&mut *tx)
            .await
            .map_err(store_error)?;
        let Some(silence) = ended else {
            let message = format!("There is no silence {id:?}");
            return Err(Problem::not_found(message, "It may have ended already."));
        };
        let text = format!("Ended the silence of {}", silence.scope());
        log_alerting(&mut tx, clock, &Actor::Person(person.clone()), None, text).await?;
        self.db.commit(tx).await?;
        self.release_silenced(clock).await
    }

    /// Gives an incident to each alert that still fires after its silence.
    pub async fn release_silenced(&self, clock: Clock) -> Result<()> {
        let held =
            sqlx::query("SELECT * FROM alerts WHERE resolved_at IS NULL AND incident_id IS NULL");
        let held = held.try_map(alert_from).fetch_all(self.db.reader());
        let mut held = held.await.map_err(store_error)?;
        if held.is_empty() {
            return Ok(());
        }
        let silences = self.silences(clock.data_time).await?;
        let environments = self.deps.telemetry.environments().await?;
        held.retain(|alert| {
            let environment = environments.of(alert.environment.as_deref());
            !silences.iter().any(|it| covers(it, &environment, alert))
        });
        self.receive(clock, &held).await.map(drop)
    }
}
