//! Creating, editing and removing objectives.

use std::sync::Arc;

use sitrep_model::alerting::{Indicator, Slo, SloTarget, filled};
use sitrep_model::{Actor, Clock, Incident, Person, Problem, Result, SloId};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sitrep_telemetry::Selection;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::counting::Progress;
use crate::alerts::{Alerts, log_alerting};
use crate::environments::register;
use crate::telemetry::Telemetry;
use crate::workspace_db::{WorkspaceDb, next_id};

const MAX_SLOS: usize = 100;
pub(super) const MAX_PERIOD_DAYS: u32 = 90;
const MIN_PERIOD_DAYS: u32 = 7;

fn slo_from(row: SqliteRow) -> sqlx::Result<Slo> {
    Ok(Slo {
        id: row.value("id")?,
        indicator: row.json("indicator")?,
        target: row.json("target")?,
        revision: row.try_get("revision")?,
        is_backfilled: row.try_get("is_backfilled")?,
    })
}

async fn list(db: impl SqliteExecutor<'_>) -> Result<Vec<Slo>> {
    let query = sqlx::query("SELECT * FROM slos ORDER BY rowid");
    let rows = query.try_map(slo_from).fetch_all(db);
    rows.await.map_err(store_error)
}

async fn get(db: impl SqliteExecutor<'_>, id: &SloId) -> Result<Slo> {
    let found = list(db).await?.into_iter().find(|slo| slo.id == *id);
    found.ok_or_else(|| {
        let hint = "It may have been removed. The Alerts page lists them.";
        Problem::not_found(format!("There is no SLO {id:?}"), hint)
    })
}

fn checked(mut target: SloTarget) -> Result<SloTarget> {
    target.title = filled(target.title);
    if !(50.0..=99.9999).contains(&target.objective) {
        return Err(Problem::invalid(
            "An objective is a percentage from 50 to 99.9999",
            "Write 99.9 for three nines. 100 would leave no budget.",
        ));
    }
    if !(MIN_PERIOD_DAYS..=MAX_PERIOD_DAYS).contains(&target.period_days) {
        let message = format!("A period has {MIN_PERIOD_DAYS} to {MAX_PERIOD_DAYS} days");
        return Err(Problem::invalid(message, "30 is usual."));
    }
    if target
        .title
        .as_ref()
        .is_some_and(|it| it.chars().count() > Incident::MAX_TITLE)
    {
        let message = format!("A title has at most {} characters", Incident::MAX_TITLE);
        return Err(Problem::invalid(message, "Shorten it."));
    }
    Ok(target)
}

async fn log(
    tx: &mut Transaction,
    clock: Clock,
    person: &Person,
    verb: &str,
    slo: &Slo,
) -> Result<()> {
    let text = format!("{verb} {}: {}", slo.id, slo.statement());
    log_alerting(tx, clock, &Actor::Person(person.clone()), None, text).await
}

pub struct Slos {
    pub(super) db: WorkspaceDb,
    pub(super) alerts: Arc<Alerts>,
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) progress: Progress,
}

impl Slos {
    pub(crate) fn new(db: WorkspaceDb, alerts: Arc<Alerts>, telemetry: Arc<Telemetry>) -> Slos {
        Slos {
            db,
            alerts,
            telemetry,
            progress: Progress::default(),
        }
    }

    pub async fn list(&self) -> Result<Vec<Slo>> {
        list(self.db.reader()).await
    }

    pub async fn get(&self, id: &SloId) -> Result<Slo> {
        get(self.db.reader(), id).await
    }

    pub async fn create(
        &self,
        clock: Clock,
        person: &Person,
        mut indicator: Indicator,
        target: SloTarget,
    ) -> Result<Slo> {
        let target = checked(target)?;
        Selection::new(&indicator.filter, None)?;
        if indicator
            .latency_ms
            .is_some_and(|ms| !(ms > 0.0 && ms.is_finite()))
        {
            return Err(Problem::invalid(
                "A latency is a number of milliseconds above zero",
                "Leave it empty for an objective on availability.",
            ));
        }
        let environments = self.telemetry.environments().await?;
        let environment = environments.find(filled(indicator.environment).as_deref())?;
        let service = self
            .telemetry
            .service(&environment, indicator.service.trim());
        indicator.service = service.await?.name;

        let mut tx = self.db.write().await?;
        let all = list(&mut *tx).await?;
        if all.len() >= MAX_SLOS {
            let message = format!("There are {MAX_SLOS} SLOs, which is the most");
            return Err(Problem::conflict(message, "Remove one first."));
        }
        let stored_as = register(&mut tx, environment.name_in_url().as_deref()).await?;
        indicator.environment = filled(Some(stored_as));
        let is_same = |slo: &&Slo| {
            slo.indicator == indicator
                && (slo.target.objective, slo.target.period_days)
                    == (target.objective, target.period_days)
        };
        if let Some(twin) = all.iter().find(is_same) {
            let message = format!("{} already has that objective", twin.id);
            return Err(Problem::conflict(message, "Use that one."));
        }
        let id = next_id(&mut tx, "slo").await?;
        let slo = sqlx::query("INSERT INTO slos VALUES (?, ?, ?, 1, false) RETURNING *")
            .bind(id)
            .bind(Json(indicator))
            .bind(Json(target))
            .try_map(slo_from)
            .fetch_one(&mut *tx)
            .await
            .map_err(store_error)?;
        log(&mut tx, clock, person, "Created", &slo).await?;
        self.db.commit(tx).await?;
        Ok(slo)
    }

    /// Changes the target. The indicator stays, as its old counts cannot be computed again.
    pub async fn edit(
        &self,
        clock: Clock,
        person: &Person,
        id: &SloId,
        revision: Option<u32>,
        target: SloTarget,
    ) -> Result<Slo> {
        let target = checked(target)?;
        let mut tx = self.db.write().await?;
        let known = get(&mut *tx, id).await?;
        if revision.is_some_and(|seen| seen != known.revision) {
            return Err(Problem::conflict(
                "Someone changed this SLO meanwhile",
                "Reload the page to see it as it is now. What you typed stays.",
            ));
        }
        let slo = sqlx::query(
            "UPDATE slos SET target = ?, revision = revision + 1 WHERE id = ? RETURNING *",
        )
        .bind(Json(target))
        .bind(Sql(id))
        .try_map(slo_from)
        .fetch_one(&mut *tx)
        .await
        .map_err(store_error)?;
        log(&mut tx, clock, person, "Edited", &slo).await?;
        self.db.commit(tx).await?;
        Ok(slo)
    }

    /// Removes an objective with its counts.
    pub async fn remove(&self, clock: Clock, person: &Person, id: &SloId) -> Result<()> {
        let mut tx = self.db.write().await?;
        let slo = get(&mut *tx, id).await?;
        for statement in [
            "DELETE FROM slos WHERE id = ?",
            "DELETE FROM slo_counts WHERE slo_id = ?",
        ] {
            let deleted = sqlx::query(statement).bind(Sql(id)).execute(&mut *tx);
            deleted.await.map_err(store_error)?;
        }
        log(&mut tx, clock, person, "Removed", &slo).await?;
        self.db.commit(tx).await
    }
}
