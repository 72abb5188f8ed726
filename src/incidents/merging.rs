//! Merging one incident into another. No record moves, so a merge can be undone.

use sitrep_model::{
    Actor, Clock, EventBody, Incident, IncidentId, Person, Problem, Result, Severity,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;

use super::service::Incidents;
use super::store;
use crate::events::{NewEvent, append};

/// Records on an incident that alerts came from `other`, or went to it.
pub(crate) async fn record_move(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    incident_id: &IncidentId,
    other: &IncidentId,
    text: String,
) -> Result<()> {
    let other = other.clone();
    let event = NewEvent {
        incident_id: Some(incident_id),
        actor,
        body: EventBody::AlertsMoved { other, text },
    };
    append(tx, clock, event).await.map(drop)
}

/// Dates an incident from the opening of its first part.
async fn redate(tx: &mut Transaction, id: &IncidentId) -> Result<()> {
    sqlx::query(
        "UPDATE incidents SET opened_at = coalesce(
             (SELECT min(time) FROM events
              WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1) AND body ->> 'type' = 'incident_opened'),
             opened_at)
         WHERE id = ?1",
    )
    .bind(Sql(id))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(())
}

/// Makes `part`, and all that was merged into it, a part of `whole`. A person's merge has no `reason`.
pub(crate) async fn merge(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    part: &Incident,
    whole: &Incident,
    reason: Option<String>,
) -> Result<()> {
    sqlx::query(
        "UPDATE incidents
         SET merged_into = ?1, merge_reason = coalesce(merge_reason, ?2), status = 'resolved', ended_at = coalesce(ended_at, ?3)
         WHERE ?4 IN (id, merged_into)",
    )
    .bind(Sql(&whole.id))
    .bind(reason.clone().unwrap_or_else(|| format!("{} merged it in.", actor.name())))
    .bind(Sql(clock.data_time))
    .bind(Sql(&part.id))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    redate(tx, &part.id).await?;
    redate(tx, &whole.id).await?;

    let why = reason
        .as_ref()
        .map(|it| format!(". {it}"))
        .unwrap_or_default();
    let text = format!("Took in \"{}\"{why}", part.title);
    let event = NewEvent {
        incident_id: Some(&part.id),
        actor,
        body: EventBody::IncidentMerged {
            into: whole.id.clone(),
            title: whole.title.clone(),
            reason,
        },
    };
    append(tx, clock, event).await?;
    record_move(tx, clock, actor, &whole.id, &part.id, text).await?;
    store::raise_severity(tx, clock, whole, part.severity).await
}

/// Takes an incident out of the one that it was merged into, if there is one.
pub(super) async fn undo(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    part: &Incident,
) -> Result<()> {
    let Some(whole) = &part.merged_into else {
        return Ok(());
    };
    sqlx::query("UPDATE incidents SET merged_into = NULL, merge_reason = NULL WHERE id = ?")
        .bind(Sql(&part.id))
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    redate(tx, whole).await?;
    let text = format!("Made \"{}\" an incident of its own again", part.title);
    record_move(tx, clock, actor, whole, &part.id, text).await?;
    restore_severity(tx, clock, actor, whole, &part.id).await
}

/// The last change of an incident's severity, if it came with the merge of a part.
const RAISED_BY_MERGE: &str = "
    SELECT last.body
    FROM (SELECT * FROM events
          WHERE incident_id = ?1 AND (body ->> 'type' = 'severity_raised' OR body ->> 'field' = 'severity')
          ORDER BY seq DESC LIMIT 1) AS last
    JOIN events AS moved ON moved.seq = last.seq - 1
    WHERE moved.body ->> 'other' = ?2";

/// The severity of the most severe of an incident's other parts and its firing alerts.
const STILL_NEEDED: &str = "
    SELECT severity FROM incidents WHERE merged_into = ?1
    UNION ALL
    SELECT severity FROM alerts WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?1) AND resolved_at IS NULL
    ORDER BY 1 LIMIT 1";

/// Gives an incident the severity that it had before `part` raised it.
async fn restore_severity(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    id: &IncidentId,
    part: &IncidentId,
) -> Result<()> {
    let change = sqlx::query_scalar(RAISED_BY_MERGE)
        .bind(Sql(id))
        .bind(Sql(part));
    let Some(Json(EventBody::SeverityRaised { from, .. })) = change
        .fetch_optional(&mut **tx)
        .await
        .map_err(store_error)?
    else {
        return Ok(());
    };
    let needed: Option<Severity> = sqlx::query(STILL_NEEDED)
        .bind(Sql(id))
        .try_map(|row: SqliteRow| row.value("severity"))
        .fetch_optional(&mut **tx)
        .await
        .map_err(store_error)?;
    let severity = needed.unwrap_or(from).min(from);
    let whole = store::find(&mut **tx, id).await?;
    let Some(whole) = whole.filter(|whole| whole.severity != severity) else {
        return Ok(());
    };
    let body = EventBody::IncidentEdited {
        field: "severity".to_owned(),
        from: whole.severity.name().to_owned(),
        to: severity.name().to_owned(),
    };
    store::update(tx, clock.data_time, &Incident { severity, ..whole }).await?;
    append(
        tx,
        clock,
        NewEvent {
            incident_id: Some(id),
            actor,
            body,
        },
    )
    .await
    .map(drop)
}

impl Incidents {
    /// Returns the incident whose page shows this one's records: the one that it was merged into, or else itself.
    pub(crate) async fn whole_of(&self, id: &IncidentId) -> Result<Incident> {
        let incident = self.get_referenced(id).await?;
        let Some(whole) = &incident.merged_into else {
            return Ok(incident);
        };
        // An incident file of a part need not hold the whole.
        Ok(store::find(self.db.reader(), whole)
            .await?
            .unwrap_or(incident))
    }

    /// Lists the incidents into which one can be merged.
    pub async fn merge_targets(&self, incident: &Incident) -> Result<Vec<Incident>> {
        if incident.is_resolved() {
            return Ok(Vec::new());
        }
        let environment = self
            .telemetry
            .environment_of(incident.environment.as_deref())
            .await?;
        let mut open = self.list_open().await?;
        open.retain(|other| {
            other.id != incident.id && other.ended_at.is_none() && environment.holds(other)
        });
        Ok(open)
    }

    /// Merges the incident `id` into another, and returns that one.
    pub async fn merge(
        &self,
        clock: Clock,
        person: &Person,
        id: &IncidentId,
        into: &IncidentId,
    ) -> Result<Incident> {
        let (part, whole) = (self.get(id).await?, self.get(into).await?);
        let environment = self
            .telemetry
            .environment_of(part.environment.as_deref())
            .await?;
        if id == into || !environment.holds(&whole) {
            let message = "An incident can only be merged into another of its environment";
            return Err(Problem::invalid(message, "Choose another."));
        }
        let mut tx = self.db.write().await?;
        let part = store::find(&mut *tx, id).await?.unwrap_or(part);
        let whole = store::find(&mut *tx, into).await?.unwrap_or(whole);
        if let Some(over) = [&part, &whole].into_iter().find(|it| it.is_resolved()) {
            let message = format!(
                "\"{}\" is {}",
                over.title,
                over.status_label().to_lowercase()
            );
            return Err(Problem::conflict(message, "Reopen it first."));
        }
        if whole.ended_at.is_some() {
            let message = format!("\"{}\" is about a past window", whole.title);
            return Err(Problem::conflict(
                message,
                "Merge into an incident that goes on.",
            ));
        }
        merge(
            &mut tx,
            clock,
            &Actor::Person(person.clone()),
            &part,
            &whole,
            None,
        )
        .await?;
        self.db.commit(tx).await?;
        self.get(into).await
    }
}
