//! Moving some services' alerts out of an incident, into one of their own.

use sitrep_model::format::{clip, count};
use sitrep_model::{Actor, Clock, Incident, IncidentId, Person, Problem, Result};
use sitrep_sqlite::{Sql, store_error};
use sqlx::types::Json;

use super::grouping::opened_by;
use super::listing::alert_from;
use super::service::Alerts;
use crate::incidents::{find_incident, insert_incident, record_move};

impl Alerts {
    /// Opens an incident with these services' alerts, and returns it. Notes and requests stay where they were made.
    pub async fn split(
        &self,
        clock: Clock,
        person: &Person,
        id: &IncidentId,
        services: &[String],
    ) -> Result<Incident> {
        let known = self.deps.incidents.get(id).await?;
        let mut tx = self.db.write().await?;
        let source = find_incident(&mut *tx, id).await?.unwrap_or(known);
        if source.is_resolved() {
            let message = format!("This incident is {}", source.status_label().to_lowercase());
            return Err(Problem::conflict(message, "Reopen it first."));
        }
        if services.contains(&source.service) {
            let message = format!(
                "This incident is on {}, whose alerts stay in it",
                source.service
            );
            return Err(Problem::invalid(
                message,
                "Split the other services off instead.",
            ));
        }
        let alerts = sqlx::query(
            "SELECT * FROM alerts
             WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?) AND service IN (SELECT value FROM json_each(?))
             ORDER BY resolved_at NOTNULL, severity, started_at, number",
        )
        .bind(Sql(id))
        .bind(Json(services))
        .try_map(alert_from)
        .fetch_all(&mut *tx)
        .await
        .map_err(store_error)?;
        let hint = "Choose among the services whose alerts it has.";
        if let Some(absent) = services
            .iter()
            .find(|name| alerts.iter().all(|alert| alert.service != **name))
        {
            return Err(Problem::invalid(
                format!("This incident has no alert of {:?}", clip(absent, 100)),
                hint,
            ));
        }
        let Some(foremost) = alerts.first() else {
            return Err(Problem::invalid("No service was chosen", hint));
        };
        let incident = Incident {
            environment: source.environment.clone(),
            opened_at: alerts
                .iter()
                .map(|alert| alert.started_at)
                .fold(clock.data_time, Ord::min),
            ..opened_by(foremost, clock.data_time)
        };
        let actor = Actor::Person(person.clone());
        let incident = insert_incident(&mut tx, clock, &actor, incident).await?;
        sqlx::query(
            "UPDATE alerts SET incident_id = ?, reason = ?
             WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?) AND service IN (SELECT value FROM json_each(?))",
        )
        .bind(Sql(&incident.id))
        .bind(format!("{} split it off with {}.", person.name, incident.service))
        .bind(Sql(id))
        .bind(Json(services))
        .execute(&mut *tx)
        .await
        .map_err(store_error)?;
        let moved = format!(
            "{} of {}",
            count(alerts.len(), "alert"),
            clip(&services.join(", "), 200)
        );
        let text = format!("Split {moved} off into \"{}\"", incident.title);
        record_move(&mut tx, clock, &actor, id, &incident.id, text).await?;
        let text = format!("Split {moved} off from \"{}\"", source.title);
        record_move(&mut tx, clock, &actor, &incident.id, id, text).await?;
        self.db.commit(tx).await?;
        Ok(incident)
    }
}
