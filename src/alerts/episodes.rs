//! Stores each alert as episodes, from when it fires to when it resolves.

use sitrep_model::{
    Actor, Alert, Clock, Environment, EventBody, IncidentId, NANOSECOND, Result, Severity, Time,
    TimeDelta,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteExecutor};

use super::grouping::Placement;
use super::labels::node_of;
use crate::events::{NewEvent, append};
use crate::incidents::{find_incident, find_ongoing, raise_severity};

/// An episode dated further ahead than this comes from a wrong clock, and must not make later ones look old.
const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);

/// An alert that comes back sooner is flapping, and no news.
const QUIET_TIME: TimeDelta = TimeDelta::minutes(15);

struct Episode {
    number: i64,
    /// The incident that it is in, or the one that that was merged into.
    incident_id: Option<IncidentId>,
    severity: Severity,
    started_at: Time,
    resolved_at: Option<Time>,
}

/// What a report does to the alert's newest episode.
#[derive(Debug, PartialEq)]
enum Transition {
    Begin,
    End,
    /// The alert still fires, perhaps with other figures.
    Refresh,
    /// The report is a resend, however late, of what is known or over.
    None,
}

pub(super) struct Applied {
    /// An episode began or ended.
    pub changed: bool,
    pub incident_id: Option<IncidentId>,
}

fn episode_from(row: SqliteRow) -> sqlx::Result<Episode> {
    Ok(Episode {
        number: row.try_get("number")?,
        incident_id: row.optional("incident_id")?,
        severity: row.value("severity")?,
        started_at: row.value("started_at")?,
        resolved_at: row.optional("resolved_at")?,
    })
}

/// Times are compared and not just matched, as the peers of a cluster can date one episode a little differently.
fn transition(report: &Alert, known: Option<&Episode>) -> Transition {
    let Some(known) = known else {
        return Transition::Begin;
    };
    let is_undated = report.started_at == Time::MIN;
    let is_later = report.started_at > known.started_at;
    match (known.resolved_at, report.resolved_at) {
        (None, None) if is_later => Transition::Begin,
        (None, None) if is_undated || report.started_at == known.started_at => Transition::Refresh,
        (None, Some(end))
            if is_undated || report.started_at >= known.started_at || end > known.started_at =>
        {
            Transition::End
        }
        (Some(_), None) if is_undated => Transition::Begin,
        (Some(end), _) if is_later && report.started_at >= end => Transition::Begin,
        _ => Transition::None,
    }
}

pub(super) fn start_of(report: &Alert, now: Time) -> Time {
    if report.started_at == Time::MIN {
        report.resolved_at.unwrap_or(now)
    } else {
        report.started_at
    }
}

async fn newest_episode(
    db: impl SqliteExecutor<'_>,
    now: Time,
    report: &Alert,
) -> Result<Option<Episode>> {
    sqlx::query(
        "SELECT number, coalesce(merged_into, incident_id) AS incident_id, alerts.severity, started_at, resolved_at
         FROM alerts LEFT JOIN incidents ON id = incident_id
         WHERE source = ? AND identity = ? AND (started_at <= ? OR started_at = ?)
         ORDER BY started_at DESC, number DESC LIMIT 1",
    )
    .bind(Sql(report.source))
    .bind(&report.identity)
    .bind(Sql(now + MAX_CLOCK_SKEW))
    .bind(Sql(report.started_at))
    .try_map(episode_from)
    .fetch_optional(db)
    .await
    .map_err(store_error)
}

/// Returns when the episode that a report begins starts, if it begins one. An alert that fired through a silence begins
/// anew when that is over, so that its incident does not cover the planned work.
pub(super) async fn beginning(
    db: impl SqliteExecutor<'_>,
    now: Time,
    report: &Alert,
) -> Result<Option<Time>> {
    let known = newest_episode(db, now, report).await?;
    Ok(match (transition(report, known.as_ref()), known) {
        (Transition::Begin, _) => Some(report.started_at),
        (Transition::Refresh, Some(held)) if held.incident_id.is_none() => {
            Some(now.max(held.started_at + NANOSECOND))
        }
        _ => None,
    })
}

/// Applies one report to the alert's episodes. A silenced alert has no `placement`, and its new episode gets no incident.
pub(super) async fn apply(
    tx: &mut Transaction,
    clock: Clock,
    environment: &Environment,
    placement: Option<&mut Placement>,
    report: &Alert,
) -> Result<Applied> {
    let known = newest_episode(&mut **tx, clock.data_time, report).await?;
    let transition = transition(report, known.as_ref());
    let incident_id = match (&transition, known) {
        (Transition::Begin, earlier) => {
            if let Some(earlier) = earlier
                && earlier.resolved_at.is_none()
            {
                // The earlier episode's end was never reported, but it has ended if the alert can begin again.
                end(tx, &earlier, report.started_at).await?;
            }
            begin(tx, clock, environment, placement, report).await?
        }
        (_, None) => None,
        (Transition::None, Some(known)) => known.incident_id,
        (Transition::End | Transition::Refresh, Some(known)) => {
            match report.resolved_at {
                // The texts stay as they were while it fired, as a resolved message can lack them.
                Some(time) => end(tx, &known, time).await?,
                None => refresh(tx, clock, &known, report).await?,
            }
            known.incident_id
        }
    };
    Ok(Applied {
        changed: matches!(transition, Transition::Begin | Transition::End),
        incident_id,
    })
}

async fn end(tx: &mut Transaction, episode: &Episode, time: Time) -> Result<()> {
    sqlx::query("UPDATE alerts SET resolved_at = max(started_at, ?) WHERE number = ?")
        .bind(Sql(time))
        .bind(episode.number)
        .execute(&mut **tx)
        .await
        .map_err(store_error)?;
    Ok(())
}

async fn refresh(
    tx: &mut Transaction,
    clock: Clock,
    episode: &Episode,
    report: &Alert,
) -> Result<()> {
    // Only a rise counts, so that a repeat does not undo a person's lowering of the incident's severity.
    if report.severity < episode.severity
        && let Some(id) = &episode.incident_id
        && let Some(incident) = find_incident(&mut **tx, id)
            .await?
            .filter(|it| !it.is_resolved())
    {
        raise_severity(tx, clock, &incident, report.severity).await?;
    }
    sqlx::query(
        "UPDATE alerts SET summary = coalesce(?, summary), description = coalesce(?, description),
             value = coalesce(?, value), link = coalesce(?, link), runbook = coalesce(?, runbook), severity = ?
         WHERE number = ?",
    )
    .bind(&report.summary)
    .bind(&report.description)
    .bind(&report.value)
    .bind(&report.link)
    .bind(&report.runbook)
    .bind(Sql(report.severity))
    .bind(episode.number)
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(())
}

/// Records that an incident is firing again, if all of its alerts ended a while ago.
async fn note_return(
    tx: &mut Transaction,
    clock: Clock,
    incident_id: &IncidentId,
    report: &Alert,
) -> Result<()> {
    let has_been_quiet: Option<bool> = sqlx::query_scalar(
        "SELECT min(coalesce(resolved_at < ?, false)) FROM alerts WHERE incident_id IN (SELECT part FROM incident_parts WHERE whole = ?)",
    )
    .bind(Sql(clock.data_time - QUIET_TIME))
    .bind(Sql(incident_id))
    .fetch_one(&mut **tx)
    .await
    .map_err(store_error)?;
    if has_been_quiet == Some(true) {
        let summary = report.headline().to_owned();
        let event = NewEvent {
            incident_id: Some(incident_id),
            actor: &Actor::Sitrep,
            body: EventBody::FiringAgain { summary },
        };
        append(tx, clock, event).await?;
    }
    Ok(())
}

/// Stores a new episode, and returns the incident that it opens or joins. An episode that is already over opens
/// nothing. It is stored all the same, so that its late firing message opens nothing either.
async fn begin(
    tx: &mut Transaction,
    clock: Clock,
    environment: &Environment,
    placement: Option<&mut Placement>,
    report: &Alert,
) -> Result<Option<IncidentId>> {
    let started_at = start_of(report, clock.data_time);
    let ongoing = find_ongoing(tx, environment, &report.service).await?;
    let (incident, reason) = match (placement, report.resolved_at) {
        (None, _) => (None, None),
        (Some(_), Some(end)) => (ongoing.filter(|incident| incident.opened_at <= end), None),
        (Some(placement), None) => {
            let (incident, reason) = match ongoing {
                Some(ongoing) => {
                    note_return(tx, clock, &ongoing.id, report).await?;
                    (ongoing, None)
                }
                None => placement.incident_for(tx, clock, report).await?,
            };
            raise_severity(tx, clock, &incident, report.severity).await?;
            (Some(incident), reason)
        }
    };
    let incident_id = incident.map(|incident| incident.id);
    // It is stored with the merged part that is on its service, so that it leaves with that if the merge is undone.
    sqlx::query(
        "INSERT INTO alerts (incident_id, source, identity, name, service, severity, summary, description, value, labels,
                             link, started_at, resolved_at, environment, reason, node, runbook, owner, acknowledged_by)
         VALUES (coalesce((SELECT id FROM incidents AS part WHERE merged_into = ?1 AND service = ?5
                             AND service != (SELECT service FROM incidents WHERE id = ?1)), ?1),
                 ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19)",
    )
    .bind(Sql(&incident_id))
    .bind(Sql(report.source))
    .bind(&report.identity)
    .bind(&report.name)
    .bind(&report.service)
    .bind(Sql(report.severity))
    .bind(&report.summary)
    .bind(&report.description)
    .bind(&report.value)
    .bind(Json(&report.labels))
    .bind(&report.link)
    .bind(Sql(started_at))
    .bind(Sql(report.resolved_at))
    .bind(report.environment.as_deref().unwrap_or_default())
    .bind(reason)
    .bind(node_of(report))
    .bind(&report.runbook)
    .bind(&report.owner)
    .bind(&report.acknowledged_by)
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    Ok(incident_id)
}
