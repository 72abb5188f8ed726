//! Holds a rule's firings against the incidents that there were.

use sitrep_model::alerting::{Firing, TestedIncident};
use sitrep_model::{Environment, Result, Time, TimeDelta, Window};
use sitrep_sqlite::{RowExt, Sql, store_error};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;

use super::rule::Rule;
use crate::incidents::incident_from;
use crate::workspace_db::WorkspaceDb;

/// A firing that ended this shortly before an incident opened is taken for its first sign.
const LEAD_TIME: TimeDelta = TimeDelta::minutes(15);
/// A rule that had been firing for longer when an incident opened did not fire for that incident.
const LONGEST_LEAD: TimeDelta = TimeDelta::hours(3);
/// For how long an incident explains new firings, as it may have been forgotten: one of the rule's service, and any other.
const OWN_REACH: TimeDelta = TimeDelta::hours(12);
const OTHER_REACH: TimeDelta = TimeDelta::hours(2);
const MAX_INCIDENTS: u32 = 2_000;

pub(super) struct PastIncident {
    pub tested: TestedIncident,
    /// The time in which a firing belongs to it.
    span: Window,
    /// Whether it is about the rule's service, or that service alerted in it.
    is_own: bool,
}

/// `is_own_alert` says that Sitrep's own rule opened it. Such an alert is dated from the start of its breach, and not
/// from when it fired.
const DURING: &str = "
    SELECT incidents.*, opening.recorded_at, coalesce(opening.actor ->> 'kind' = 'person', false) AS was_declared,
        coalesce((SELECT source = 'rule' FROM alerts WHERE incident_id = incidents.id ORDER BY number LIMIT 1), false) AS is_own_alert,
        service = ?2 OR EXISTS (SELECT 1 FROM incident_parts JOIN alerts ON alerts.incident_id = part
                                WHERE whole = incidents.id AND alerts.service = ?2) AS is_own,
        coalesce((SELECT min(source = 'rule' AND alerts.service = ?2 AND instr(labels, json_array('metric', ?6)) > 0)
                  FROM incident_parts JOIN alerts ON alerts.incident_id = part WHERE whole = incidents.id), false)
            AND NOT EXISTS (SELECT 1 FROM events WHERE incident_id = incidents.id AND actor ->> 'kind' = 'person'
                                                   AND body ->> 'type' NOT IN ('tool_called', 'incident_resolved')) AS is_unconfirmed
    FROM incidents
    LEFT JOIN events AS opening ON opening.seq = (SELECT min(seq) FROM events WHERE incident_id = incidents.id)
    WHERE environment IN (SELECT value FROM json_each(?1)) AND merged_into IS NULL
      AND opened_at < ?4 AND coalesce(ended_at > ?3, true)
    ORDER BY opened_at DESC LIMIT ?5";

fn past_incident(now: Time, row: SqliteRow) -> sqlx::Result<PastIncident> {
    let was_declared: bool = row.try_get("was_declared")?;
    let is_own_alert: bool = row.try_get("is_own_alert")?;
    let is_own = row.try_get("is_own")?;
    let is_unconfirmed = row.try_get("is_unconfirmed")?;
    let recorded_at: Option<Time> = row.optional("recorded_at")?;
    let incident = incident_from(row)?;
    let end = incident.ended_at.unwrap_or(now);
    let recorded_at = recorded_at.filter(|time| (incident.opened_at..=end).contains(time));
    let noticed_at = match recorded_at {
        time if was_declared => time,
        Some(time) if is_own_alert => Some(time),
        _ => Some(incident.opened_at),
    };
    Ok(PastIncident {
        span: Window {
            from: incident.opened_at - LEAD_TIME,
            to: end.min(incident.opened_at + if is_own { OWN_REACH } else { OTHER_REACH }),
        },
        is_own,
        tested: TestedIncident {
            id: incident.id,
            title: incident.title,
            opened_at: incident.opened_at,
            was_declared,
            is_unconfirmed,
            noticed_at,
            caught_at: None,
        },
    })
}

/// Lists an environment's incidents that went on in the window, newest first.
pub(super) async fn during(
    db: &WorkspaceDb,
    now: Time,
    environment: &Environment,
    rule: &Rule,
    window: Window,
) -> Result<Vec<PastIncident>> {
    sqlx::query(DURING)
        .bind(Json(&environment.stored_as))
        .bind(&rule.service)
        .bind(Sql(window.from))
        .bind(Sql(window.to))
        .bind(MAX_INCIDENTS)
        .bind(rule.metric.name())
        .try_map(|row| past_incident(now, row))
        .fetch_all(db.reader())
        .await
        .map_err(store_error)
}

/// Gives each firing its incident. Returns the service's own incidents and any other that a firing falls in, oldest first.
pub(super) fn match_firings(firings: &mut [Firing], past: &[PastIncident]) -> Vec<TestedIncident> {
    let falls_in = |firing: &Firing, incident: &PastIncident| {
        let starts = incident.tested.opened_at - LONGEST_LEAD..incident.span.to;
        starts.contains(&firing.from) && incident.span.from < firing.to
    };
    for firing in firings.iter_mut() {
        let matching = past.iter().filter(|incident| falls_in(firing, incident));
        let nearest = matching.min_by_key(|incident| {
            let distance = incident.tested.opened_at - firing.from;
            let ended_before = firing.to <= incident.tested.opened_at;
            (ended_before, !incident.is_own, distance.abs())
        });
        firing.incident_id = nearest.map(|incident| incident.tested.id.clone());
    }
    let mut tested = Vec::new();
    for incident in past.iter().rev() {
        let id = Some(&incident.tested.id);
        // A rule that has fired since an earlier incident would not fire again for this one.
        let first = firings.iter().find(|it| it.incident_id.as_ref() == id);
        if incident.is_own || first.is_some() {
            tested.push(TestedIncident {
                caught_at: first.map(|firing| firing.fired_at),
                ..incident.tested.clone()
            });
        }
    }
    tested
}
