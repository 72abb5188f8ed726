//! The SQL of the commits behind changes.

use sitrep_model::{CommitRange, DeploymentId, Environment, Result, Time};
use sitrep_sqlite::{RowExt, Sql, store_error};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;

use super::store::Changes;
use crate::environments::register;

/// A commit that GitHub said was deployed.
#[derive(Clone, Debug)]
pub(crate) struct DeployedCommit {
    /// As it was named. It is empty for the default.
    pub environment: String,
    pub service: String,
    pub time: Time,
    pub sha: String,
    pub git_ref: String,
    pub author: Option<String>,
}

/// What a repository said of a change.
pub(crate) struct Lookup {
    pub range: Result<CommitRange, String>,
    pub diff: Option<String>,
    pub retry_at: Option<Time>,
}

fn commit_from(row: SqliteRow) -> sqlx::Result<DeployedCommit> {
    Ok(DeployedCommit {
        environment: row.try_get("environment")?,
        service: row.try_get("service")?,
        time: row.value("time")?,
        sha: row.try_get("sha")?,
        git_ref: row.try_get("git_ref")?,
        author: row.try_get("author")?,
    })
}

impl Changes {
    /// Stores a deployed commit, with its change if that is known. A change that it has already stays.
    pub(crate) async fn save_commit(
        &self,
        commit: &DeployedCommit,
        change: Option<&DeploymentId>,
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        let environment = register(
            &mut tx,
            Some(commit.environment.as_str()).filter(|it| !it.is_empty()),
        )
        .await?;
        sqlx::query(
            "INSERT INTO deployed_commits VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT DO UPDATE SET change_id = coalesce(change_id, ?7)",
        )
        .bind(environment)
        .bind(&commit.service)
        .bind(Sql(commit.time))
        .bind(&commit.sha)
        .bind(&commit.git_ref)
        .bind(&commit.author)
        .bind(Sql(change))
        .execute(&mut *tx)
        .await
        .map_err(store_error)?;
        // A lookup by the version's name may have failed before the commit was known.
        sqlx::query("DELETE FROM commit_ranges WHERE change_id = ? AND commits ->> 'Err' NOTNULL")
            .bind(Sql(change))
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        self.db.commit_without_events(tx).await
    }

    pub(crate) async fn commits_without_change(&self) -> Result<Vec<DeployedCommit>> {
        sqlx::query(
            "SELECT * FROM deployed_commits WHERE change_id IS NULL ORDER BY time LIMIT 100",
        )
        .try_map(commit_from)
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)
    }

    /// Lists a service's last deployed commits that have a change, newest first.
    pub(crate) async fn deployed_commits(
        &self,
        environment: &Environment,
        service: &str,
    ) -> Result<Vec<(DeploymentId, String)>> {
        sqlx::query(
            "SELECT change_id, sha FROM deployed_commits
             WHERE service = ? AND environment IN (SELECT value FROM json_each(?)) AND change_id NOTNULL
             ORDER BY time DESC LIMIT 200",
        )
        .bind(service)
        .bind(Json(&environment.stored_as))
        .try_map(|row: SqliteRow| Ok((row.value("change_id")?, row.try_get("sha")?)))
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)
    }

    /// Lists these services' changes since a time whose repository is still to be asked, newest first. Each has its environment.
    pub(crate) async fn due_for_lookup(
        &self,
        services: &[&String],
        since: Time,
        wall_time: Time,
    ) -> Result<Vec<(DeploymentId, String)>> {
        sqlx::query(
            "SELECT id, environment FROM changes LEFT JOIN commit_ranges ON change_id = id
             WHERE service IN (SELECT value FROM json_each(?)) AND time >= ? AND origin != 'rollback'
               AND (kind = 'deploy' OR id IN (SELECT change_id FROM deployed_commits))
               AND (change_id IS NULL OR retry_at <= ?)
             ORDER BY time DESC LIMIT 5",
        )
        .bind(Json(services))
        .bind(Sql(since))
        .bind(Sql(wall_time))
        .try_map(|row: SqliteRow| Ok((row.value("id")?, row.try_get("environment")?)))
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)
    }

    pub(crate) async fn save_lookup(&self, id: &DeploymentId, lookup: &Lookup) -> Result<()> {
        let mut tx = self.db.write().await?;
        sqlx::query("INSERT OR REPLACE INTO commit_ranges VALUES (?, ?, ?, ?)")
            .bind(Sql(id))
            .bind(Sql(lookup.retry_at))
            .bind(Json(&lookup.range))
            .bind(&lookup.diff)
            .execute(&mut *tx)
            .await
            .map_err(store_error)?;
        self.db.commit_without_events(tx).await
    }

    /// Returns a change's commits or why they could not be read, if its repository has been asked.
    pub(crate) async fn commit_range(
        &self,
        id: &DeploymentId,
    ) -> Result<Option<Result<CommitRange, String>>> {
        sqlx::query("SELECT commits FROM commit_ranges WHERE change_id = ?")
            .bind(Sql(id))
            .try_map(|row: SqliteRow| row.json("commits"))
            .fetch_optional(self.db.reader())
            .await
            .map_err(store_error)
    }
}
