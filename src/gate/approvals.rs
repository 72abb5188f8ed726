//! Reading requests, with the secrets in their payloads masked. Features that must not change one hold this, and not the gate.

use sitrep_model::{
    ActionCall, Approval, ApprovalId, ApprovalStatus, Environment, IncidentId, Result,
    RollbackCommand, Service, Time,
};
use sitrep_sqlite::{Sql, store_error};
use sqlx::Sqlite;
use sqlx::query::Query;
use sqlx::sqlite::SqliteArguments;
use sqlx::types::Json;

use super::store::rows::{self, NewerDeployment, approval_from};
use crate::environments::stored;
use crate::workspace_db::WorkspaceDb;

pub struct Approvals {
    db: WorkspaceDb,
}

impl Approvals {
    pub(crate) fn new(db: WorkspaceDb) -> Approvals {
        Approvals { db }
    }

    async fn all(&self, query: Query<'_, Sqlite, SqliteArguments>) -> Result<Vec<Approval>> {
        query
            .try_map(approval_from)
            .fetch_all(self.db.reader())
            .await
            .map_err(store_error)
    }

    async fn first(&self, query: Query<'_, Sqlite, SqliteArguments>) -> Result<Option<Approval>> {
        query
            .try_map(approval_from)
            .fetch_optional(self.db.reader())
            .await
            .map_err(store_error)
    }

    pub async fn get(&self, id: &ApprovalId) -> Result<Approval> {
        rows::find_exact(self.db.reader(), id)
            .await
            .map(rows::masked)
    }

    /// Lists the requests with that status, oldest first.
    pub async fn with_status(&self, status: ApprovalStatus) -> Result<Vec<Approval>> {
        rows::with_status(self.db.reader(), status).await
    }

    /// Lists the requests that are pending or stale, oldest first.
    pub async fn undecided(&self) -> Result<Vec<Approval>> {
        rows::undecided(self.db.reader()).await
    }

    /// Lists the requests that no longer wait, newest first. Tool calls that needed no approval are left out.
    pub async fn decided(&self, limit: u32) -> Result<Vec<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals
             WHERE status NOT IN ('pending', 'stale') AND action ->> 'needs_approval' IS NOT 0
             ORDER BY number DESC LIMIT ?",
        );
        self.all(query.bind(limit)).await
    }

    /// Lists an incident's rollbacks, and its tool calls that change something or need approval, oldest first.
    pub async fn of_incident(&self, incident_id: &IncidentId) -> Result<Vec<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals
             WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1)
               AND (action IS NULL OR action ->> 'is_change' OR action ->> 'needs_approval')
             ORDER BY number",
        );
        self.all(query.bind(Sql(incident_id))).await
    }

    /// Returns the newest rollback request of an incident, or of none, preferring one that is still open. Open
    /// incidents share the requests for their service, as proposing joins a request wherever it was filed.
    pub async fn latest_rollback(
        &self,
        environment: &Environment,
        incident_id: Option<&IncidentId>,
    ) -> Result<Option<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals
             WHERE action IS NULL AND incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1)
                OR coalesce(plan ->> 'environment', '') IN (SELECT value FROM json_each(?2))
               AND (action IS NULL AND incident_id IS ?1
                    OR service IN (SELECT service FROM incidents WHERE id = ?1 AND NOT resolved)
                   AND incident_id IN open_incident_parts)
             ORDER BY status IN ('pending', 'approved', 'executing') DESC, number DESC LIMIT 1",
        );
        self.first(
            query
                .bind(Sql(incident_id))
                .bind(Json(&environment.stored_as)),
        )
        .await
    }

    /// Returns the newest rollback that was followed by recovery: of that incident, or of any that is open.
    pub async fn latest_recovered(
        &self,
        incident_id: Option<&IncidentId>,
    ) -> Result<Option<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals
             WHERE status = 'executed' AND action IS NULL AND recovery ->> 'state' = 'recovered'
                 AND iif(?1 IS NULL, incident_id IN open_incident_parts, incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1))
             ORDER BY number DESC LIMIT 1",
        );
        self.first(query.bind(Sql(incident_id))).await
    }

    /// Lists the tool calls of an incident, or of none, newest first.
    pub async fn tool_calls(
        &self,
        incident_id: Option<&IncidentId>,
        limit: u32,
    ) -> Result<Vec<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals
             WHERE (incident_id IS ?1 OR incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1)) AND action IS NOT NULL
             ORDER BY number DESC LIMIT ?2",
        );
        self.all(query.bind(Sql(incident_id)).bind(limit)).await
    }

    /// Lists an incident's requests that were sent and may have changed something, in the order in which they began.
    /// For a merged incident, they are those of the whole.
    pub async fn attempts(&self, incident_id: &IncidentId) -> Result<Vec<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals
             WHERE incident_id IN (SELECT part FROM incident_parts
                                   WHERE whole = (SELECT coalesce(merged_into, id) FROM incidents WHERE id = ?1))
               AND sent_at NOTNULL AND json_array_length(plan, '$.criteria')
             ORDER BY sent_at, number",
        );
        self.all(query.bind(Sql(incident_id))).await
    }

    /// Lists an incident's requests that have something left to send, oldest first.
    pub async fn waiting_in(&self, incident_id: &IncidentId) -> Result<Vec<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1)
                 AND status IN ('pending', 'stale', 'approved', 'executing')
                 AND action ->> 'needs_approval' IS NOT 0
             ORDER BY number",
        );
        let mut open = self.all(query.bind(Sql(incident_id))).await?;
        open.retain(|request| request.status().is_undecided() || request.can_be_stopped());
        Ok(open)
    }

    /// Returns the service's newest rollback request, if that belongs to no incident.
    pub async fn standalone_rollback(&self, service: &Service) -> Result<Option<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals WHERE action IS NULL AND ? IN (service, plan ->> 'service')
               AND coalesce(plan ->> 'environment', '') IN (SELECT value FROM json_each(?))
             ORDER BY number DESC LIMIT 1",
        );
        let newest = self
            .first(
                query
                    .bind(&service.name)
                    .bind(Json(&service.environment.stored_as)),
            )
            .await?;
        Ok(newest.filter(|newest| newest.incident_id.is_none()))
    }

    pub(super) async fn open_rollback(
        &self,
        environment: &Environment,
        service: &str,
        to_version: &str,
    ) -> Result<Option<Approval>> {
        rows::open_rollback(self.db.reader(), environment, service, to_version).await
    }

    pub(super) async fn same_call(&self, call: &ActionCall) -> Result<Option<Approval>> {
        rows::same_call(self.db.reader(), call).await
    }

    /// Returns the last call that may have changed something on that server.
    pub(super) async fn last_change_on(&self, server: &str) -> Result<Option<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals WHERE sent_at NOTNULL AND action ->> 'server' = ? AND action ->> 'is_change'
             ORDER BY sent_at DESC LIMIT 1",
        );
        self.first(query.bind(server)).await
    }

    /// Lists the executed requests whose recovery is still being tested.
    pub(super) async fn unsettled(&self) -> Result<Vec<Approval>> {
        self.all(sqlx::query(
            "SELECT * FROM approvals WHERE status = 'executed' AND NOT recovery ->> 'settled'",
        ))
        .await
    }

    /// Lists the rollbacks whose sync is paused or may be, newest first.
    pub async fn with_paused_sync(&self) -> Result<Vec<Approval>> {
        self.all(sqlx::query(
            "SELECT * FROM approvals WHERE sent_at NOTNULL AND action IS NULL
               AND EXISTS (SELECT 1 FROM json_each(plan, '$.steps') WHERE value ->> '$.pause.state' IN ('paused', 'found_paused', 'unknown'))
             ORDER BY number DESC",
        ))
        .await
    }

    /// Lists the rollbacks that were sent since that wall time, and have ended.
    pub(super) async fn rolled_back_since(&self, since: Time) -> Result<Vec<Approval>> {
        let query = sqlx::query(
            "SELECT * FROM approvals WHERE sent_at >= ? AND action IS NULL AND status != 'executing' ORDER BY number",
        );
        self.all(query.bind(Sql(since))).await
    }

    pub(super) async fn newer_deployment(
        &self,
        command: &RollbackCommand,
    ) -> Result<Option<NewerDeployment>> {
        let environments = stored(self.db.reader()).await?;
        rows::newer_deployment(self.db.reader(), &environments, command).await
    }
}
