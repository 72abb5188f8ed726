//! Reading stored alerts, and who owns their services.

use sitrep_model::{
    Alert, AlertList, AlertSource, AlertingService, Environment, IncidentId, Result, Time,
};
use sitrep_sqlite::{RowExt, Sql, store_error};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;

use super::service::Alerts;

const MAX_SERVICES: u32 = 500;

pub(crate) struct FiringAlert {
    pub alert: Alert,
    /// The id and the title of its incident. A silenced alert has none.
    pub incident: Option<(IncidentId, String)>,
}

pub(super) fn alert_from(row: SqliteRow) -> sqlx::Result<Alert> {
    Ok(Alert {
        source: row.value("source")?,
        identity: row.try_get("identity")?,
        name: row.try_get("name")?,
        service: row.try_get("service")?,
        environment: Some(row.try_get::<String, _>("environment")?).filter(|name| !name.is_empty()),
        severity: row.value("severity")?,
        summary: row.try_get("summary")?,
        description: row.try_get("description")?,
        value: row.try_get("value")?,
        labels: row.json("labels")?,
        link: row.try_get("link")?,
        runbook: row.try_get("runbook")?,
        owner: row.try_get("owner")?,
        acknowledged_by: row.try_get("acknowledged_by")?,
        started_at: row.value("started_at")?,
        resolved_at: row.optional("resolved_at")?,
    })
}

impl Alerts {
    pub async fn of_incident(&self, incident_id: &IncidentId, limit: usize) -> Result<AlertList> {
        let rows = sqlx::query(
            "SELECT *, count(*) OVER () AS total, sum(resolved_at IS NULL) OVER () AS firing
             FROM alerts WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?)
             ORDER BY resolved_at IS NOT NULL, severity, started_at DESC, number LIMIT ?",
        )
        .bind(Sql(incident_id))
        .bind(limit as i64)
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        let Some(first) = rows.first() else {
            return Ok(AlertList::default());
        };
        let total: i64 = first.try_get("total").map_err(store_error)?;
        let firing: i64 = first.try_get("firing").map_err(store_error)?;
        let items: sqlx::Result<_> = rows.into_iter().map(alert_from).collect();
        Ok(AlertList {
            total: total as usize,
            firing: firing as usize,
            items: items.map_err(store_error)?,
            services: self.services_of(incident_id).await?,
        })
    }

    pub(crate) async fn services_of(
        &self,
        incident_id: &IncidentId,
    ) -> Result<Vec<AlertingService>> {
        let rows: Vec<(String, Option<String>, Option<String>, bool)> = sqlx::query_as(
            "SELECT alerts.service, max(owner),
                    iif(alerts.service = (SELECT service FROM incidents WHERE id = ?1), NULL,
                        coalesce(max(reason), max(iif(id = ?1, NULL, merge_reason)))),
                    max(resolved_at IS NULL)
             FROM alerts JOIN incidents ON id = incident_id
             WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1)
             GROUP BY 1 ORDER BY alerts.service != (SELECT service FROM incidents WHERE id = ?1), min(number) LIMIT ?2",
        )
        .bind(Sql(incident_id))
        .bind(MAX_SERVICES)
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        let service = |(name, labelled, reason, is_firing)| AlertingService {
            owner: self.deps.owners.get(&name).cloned().or(labelled),
            name,
            reason,
            is_firing,
        };
        Ok(rows.into_iter().map(service).collect())
    }

    pub(crate) async fn firing(&self, source: AlertSource) -> Result<Vec<Alert>> {
        sqlx::query("SELECT * FROM alerts WHERE source = ? AND resolved_at IS NULL")
            .bind(Sql(source))
            .try_map(alert_from)
            .fetch_all(self.db.reader())
            .await
            .map_err(store_error)
    }

    /// Lists the first alerts that fire, of all sources and the most severe first, and counts all of them.
    pub(crate) async fn all_firing(&self, limit: u32) -> Result<(Vec<FiringAlert>, usize)> {
        let read = |row: SqliteRow| {
            let total: i64 = row.try_get("total")?;
            let id: Option<IncidentId> = row.optional("whole")?;
            let incident = id.zip(row.try_get("title")?);
            let alert = alert_from(row)?;
            Ok((FiringAlert { alert, incident }, total as usize))
        };
        let rows = sqlx::query(
            "SELECT alerts.*, whole.id AS whole, whole.title, count(*) OVER () AS total FROM alerts
             LEFT JOIN incidents AS part ON part.id = incident_id
             LEFT JOIN incidents AS whole ON whole.id = coalesce(part.merged_into, part.id)
             WHERE resolved_at IS NULL ORDER BY incident_id IS NULL, alerts.severity, started_at DESC, number LIMIT ?",
        );
        let rows = rows.bind(limit).try_map(read).fetch_all(self.db.reader());
        let rows = rows.await.map_err(store_error)?;
        let total = rows.first().map_or(0, |(_, total)| *total);
        Ok((rows.into_iter().map(|(alert, _)| alert).collect(), total))
    }

    /// Lists the episodes of one alert that went on after `since`, oldest first.
    pub(crate) async fn episodes_of(
        &self,
        source: AlertSource,
        identity: &str,
        since: Time,
    ) -> Result<Vec<Alert>> {
        sqlx::query(
            "SELECT * FROM alerts WHERE source = ? AND identity = ? AND coalesce(resolved_at > ?, true) ORDER BY started_at",
        )
        .bind(Sql(source))
        .bind(identity)
        .bind(Sql(since))
        .try_map(alert_from)
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)
    }

    /// Lists PagerDuty's ids for the newest of an incident's pages that are not resolved.
    pub async fn open_pages(&self, incident_id: &IncidentId, limit: u32) -> Result<Vec<String>> {
        sqlx::query_scalar(
            "SELECT identity FROM alerts
             WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?) AND source = ? AND resolved_at IS NULL
             ORDER BY number DESC LIMIT ?",
        )
        .bind(Sql(incident_id))
        .bind(Sql(AlertSource::PagerDuty))
        .bind(limit)
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)
    }

    /// Returns the team that the settings give a service, or else the last one that its alerts named.
    pub async fn owner_of(
        &self,
        environment: &Environment,
        service: &str,
    ) -> Result<Option<String>> {
        if let Some(owner) = self.deps.owners.get(service) {
            return Ok(Some(owner.clone()));
        }
        sqlx::query_scalar(
            "SELECT owner FROM alerts
             WHERE service = ? AND owner NOTNULL AND environment IN (SELECT value FROM json_each(?))
             ORDER BY number DESC LIMIT 1",
        )
        .bind(service)
        .bind(Json(&environment.stored_as))
        .fetch_optional(self.db.reader())
        .await
        .map_err(store_error)
    }

    /// Returns one of an incident's runbooks. Its own service's alerts come first, and then the most severe.
    pub async fn runbook_of(&self, incident_id: &IncidentId) -> Result<Option<String>> {
        sqlx::query_scalar(
            "SELECT runbook FROM alerts
             WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1) AND runbook NOTNULL
             ORDER BY service != (SELECT service FROM incidents WHERE id = ?1), severity, number LIMIT 1",
        )
        .bind(Sql(incident_id))
        .fetch_optional(self.db.reader())
        .await
        .map_err(store_error)
    }
}
