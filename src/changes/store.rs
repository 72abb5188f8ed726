//! Reading changes, and keeping each service's history of deployments.

use sitrep_model::{
    ChangeKind, Deployment, DeploymentId, Environment, Found, Problem, Release, Result, Service,
    Time, Window,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use crate::environments::register;
use crate::workspace_db::WorkspaceDb;

pub(crate) enum HistoryChange {
    Add {
        environment: String,
        release: Release,
    },
    Backdate {
        id: DeploymentId,
        time: Time,
    },
}

/// Reads a release without its diff.
pub(super) fn release_from(row: &SqliteRow) -> sqlx::Result<Release> {
    Ok(Release {
        service: row.try_get("service")?,
        version: row.try_get("version")?,
        time: row.value("time")?,
        message: row.try_get("message")?,
        author: row.try_get("author")?,
        diff: None,
        origin: row.value("origin")?,
    })
}

fn deployment_from(row: &SqliteRow) -> sqlx::Result<Deployment> {
    Ok(Deployment {
        id: row.value("id")?,
        kind: row.value("kind")?,
        release: release_from(row)?,
        previous_version: row.try_get("previous_version")?,
        live: row.try_get("live")?,
    })
}

/// Stores a change's diff, if it has one, in place of any earlier one.
pub(super) async fn save_diff(
    tx: &mut Transaction,
    id: &DeploymentId,
    release: &Release,
) -> Result<()> {
    if let Some(diff) = &release.diff {
        sqlx::query("INSERT OR REPLACE INTO diffs VALUES (?, ?)")
            .bind(Sql(id))
            .bind(diff)
            .execute(&mut **tx)
            .await
            .map_err(store_error)?;
    }
    Ok(())
}

/// Stores a deployment under the next number. The counter `dep` covers the numbers of any that were deleted.
pub(crate) async fn insert_release(
    tx: &mut Transaction,
    environment: Option<&str>,
    release: &Release,
) -> Result<DeploymentId> {
    let inserted = sqlx::query(
        "INSERT INTO releases (number, environment, service, version, time, message, author, origin)
         VALUES (1 + max(coalesce((SELECT max(number) FROM releases), 0), coalesce((SELECT last FROM counters WHERE kind = 'dep'), 0)),
                 ?, ?, ?, ?, ?, ?, ?)",
    )
    .bind(register(tx, environment).await?)
    .bind(&release.service)
    .bind(&release.version)
    .bind(Sql(release.time))
    .bind(&release.message)
    .bind(&release.author)
    .bind(Sql(release.origin))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    let id = format!("dep-{}", inserted.last_insert_rowid()).into();
    save_diff(tx, &id, release).await?;
    Ok(id)
}

/// Returns a service's deployments without their diffs, newest first.
pub(crate) async fn history(
    db: impl SqliteExecutor<'_>,
    environment: &Environment,
    service: &str,
) -> Result<Vec<Deployment>> {
    let mut history = sqlx::query(
        "SELECT *, 'dep-' || number AS id, 'deploy' AS kind, NULL AS previous_version, false AS live FROM releases
         WHERE service = ? AND environment IN (SELECT value FROM json_each(?)) ORDER BY time DESC, number DESC",
    )
    .bind(service)
    .bind(Json(&environment.stored_as))
    .try_map(|row| deployment_from(&row))
    .fetch_all(db)
    .await
    .map_err(store_error)?;
    for index in (1..history.len()).rev() {
        let earlier = &history[index];
        history[index - 1].previous_version =
            if earlier.release.version == history[index - 1].release.version {
                earlier.previous_version.clone()
            } else {
                Some(earlier.release.version.clone())
            };
    }
    if let Some(newest) = history.first_mut() {
        newest.live = true;
    }
    Ok(history)
}

/// Selects changes of the environment `?1`, and works out within it what each deployment replaced and which is live.
const SELECT_CHANGES: &str = "
    WITH own AS (SELECT value FROM json_each(?1)),
         chosen AS (SELECT *, count(*) OVER () AS total FROM changes
                    WHERE environment IN own AND (?2 IS NULL OR service = ?2) AND time BETWEEN ?3 AND ?4
                      AND kind IN (SELECT value FROM json_each(?5)) AND (?7 IS NULL OR id = ?7)
                    ORDER BY time DESC, number DESC LIMIT ?6)
    SELECT *,
           (SELECT version FROM releases
            WHERE chosen.kind = 'deploy' AND service = chosen.service AND environment IN own
              AND (time, number) < (chosen.time, chosen.number) AND version != chosen.version
            ORDER BY time DESC, number DESC LIMIT 1) AS previous_version,
           kind = 'deploy' AND NOT EXISTS (
               SELECT 1 FROM releases
               WHERE service = chosen.service AND environment IN own AND (time, number) > (chosen.time, chosen.number)
           ) AS live
    FROM chosen ORDER BY time DESC, number DESC";

fn no_such_change(id: &DeploymentId) -> Problem {
    Problem::not_found(
        format!("There is no deployment {id:?}"),
        "List the deployments for their ids.",
    )
}

pub struct Changes {
    pub(super) db: WorkspaceDb,
}

impl Changes {
    pub(crate) fn new(db: WorkspaceDb) -> Changes {
        Changes { db }
    }

    pub(crate) async fn add_release(&self, release: &Release) -> Result<()> {
        let mut tx = self.db.write().await?;
        insert_release(&mut tx, None, release).await?;
        self.db.commit_without_events(tx).await
    }

    /// Applies what `next_change` finds missing from a service's history, until it finds nothing. It is asked again
    /// under the write lock, so that two batches cannot both add the same release.
    pub(crate) async fn revise_history(
        &self,
        service: &Service,
        next_change: impl Fn(&[Deployment]) -> Option<HistoryChange>,
    ) -> Result<()> {
        if next_change(&self.history(service).await?).is_none() {
            return Ok(());
        }
        let mut tx = self.db.write().await?;
        while let Some(change) =
            next_change(&history(&mut *tx, &service.environment, &service.name).await?)
        {
            match change {
                HistoryChange::Add {
                    environment,
                    release,
                } => {
                    insert_release(&mut tx, Some(&environment), &release).await?;
                }
                HistoryChange::Backdate { id, time } => {
                    sqlx::query("UPDATE releases SET time = ? WHERE 'dep-' || number = ?")
                        .bind(Sql(time))
                        .bind(Sql(id))
                        .execute(&mut *tx)
                        .await
                        .map_err(store_error)?;
                }
            }
        }
        self.db.commit_without_events(tx).await
    }

    /// Returns a service's deployments without their diffs, newest first.
    pub async fn history(&self, service: &Service) -> Result<Vec<Deployment>> {
        history(self.db.reader(), &service.environment, &service.name).await
    }

    pub async fn version_at(&self, service: &Service, time: Time) -> Result<Option<String>> {
        sqlx::query_scalar(
            "SELECT version FROM releases WHERE service = ? AND environment IN (SELECT value FROM json_each(?)) AND time <= ?
             ORDER BY time DESC, number DESC LIMIT 1",
        ).bind(&service.name).bind(Json(&service.environment.stored_as)).bind(Sql(time)).fetch_optional(self.db.reader()).await.map_err(store_error)
    }

    /// Counts the deployments of all environments.
    pub async fn count_deployments(&self) -> Result<usize> {
        let count: i64 = sqlx::query_scalar("SELECT count(*) FROM releases")
            .fetch_one(self.db.reader())
            .await
            .map_err(store_error)?;
        Ok(count as usize)
    }

    /// Lists deployments, as [`Changes::of_kinds`] does.
    pub async fn deployments(
        &self,
        environment: &Environment,
        service: Option<&str>,
        window: Window,
        limit: usize,
    ) -> Result<Found<Deployment>> {
        self.of_kinds(environment, &[ChangeKind::Deploy], service, window, limit)
            .await
    }

    /// Lists changes of every kind, as [`Changes::of_kinds`] does.
    pub async fn list(
        &self,
        environment: &Environment,
        service: Option<&str>,
        window: Window,
        limit: usize,
    ) -> Result<Found<Deployment>> {
        self.of_kinds(environment, &ChangeKind::ALL, service, window, limit)
            .await
    }

    /// Lists changes without their diffs, newest first. A change at the very end of the window is included.
    pub async fn of_kinds(
        &self,
        environment: &Environment,
        kinds: &[ChangeKind],
        service: Option<&str>,
        window: Window,
        limit: usize,
    ) -> Result<Found<Deployment>> {
        self.select(environment, kinds, service, window, limit, None)
            .await
    }

    async fn select(
        &self,
        environment: &Environment,
        kinds: &[ChangeKind],
        service: Option<&str>,
        window: Window,
        limit: usize,
        id: Option<&DeploymentId>,
    ) -> Result<Found<Deployment>> {
        let rows = sqlx::query(SELECT_CHANGES)
            .bind(Json(&environment.stored_as))
            .bind(service)
            .bind(Sql(window.from))
            .bind(Sql(window.to))
            .bind(Json(kinds))
            .bind(limit as i64)
            .bind(id.map(DeploymentId::as_str))
            .try_map(|row: SqliteRow| Ok((row.try_get::<i64, _>("total")?, deployment_from(&row)?)))
            .fetch_all(self.db.reader())
            .await
            .map_err(store_error)?;
        let total = rows.first().map_or(0, |(total, _)| *total as usize);
        Ok(Found {
            total,
            items: rows.into_iter().map(|(_, deployment)| deployment).collect(),
            partial: false,
        })
    }

    /// Returns the environment that a change was stored with, which is empty for the default.
    pub async fn environment_of(&self, id: &DeploymentId) -> Result<String> {
        sqlx::query_scalar("SELECT environment FROM changes WHERE id = ?")
            .bind(Sql(id))
            .fetch_optional(self.db.reader())
            .await
            .map_err(store_error)?
            .ok_or_else(|| no_such_change(id))
    }

    /// Returns one change of any kind, with its diff.
    pub async fn get(&self, environment: &Environment, id: &DeploymentId) -> Result<Deployment> {
        let mut found = self
            .select(
                environment,
                &ChangeKind::ALL,
                None,
                Window::ALL,
                1,
                Some(id),
            )
            .await?;
        let mut change = found.items.pop().ok_or_else(|| no_such_change(id))?;
        change.release.diff = self.diff(id).await?;
        Ok(change)
    }

    /// Returns the diff that came with a change, and then its repository's, unless the first is from Git too.
    pub async fn diff(&self, id: &DeploymentId) -> Result<Option<String>> {
        sqlx::query_scalar(
            "WITH both AS (SELECT (SELECT diff FROM diffs WHERE change_id = ?1) AS own,
                                  (SELECT diff FROM commit_ranges WHERE change_id = ?1) AS fetched)
             SELECT iif(instr(own, 'diff --git '), own, coalesce(own || char(10) || fetched, own, fetched))
             FROM both WHERE coalesce(own, fetched) NOTNULL",
        )
            .bind(Sql(id))
            .fetch_optional(self.db.reader())
            .await
            .map_err(store_error)
    }
}
