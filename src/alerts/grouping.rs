//! Puts new alerts into the incident of their outage, and merges incidents that turn out to be one.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use sitrep_analysis::grouping::{Group, Member, Topology, outages};
use sitrep_model::{
    Actor, Alert, Clock, Environment, HOUR, Incident, IncidentId, IncidentStatus, Result, Time,
    TimeDelta, Window, format,
};
use sitrep_sqlite::{RowExt, Sql, Transaction, store_error};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{Row, SqliteConnection};

use super::episodes::start_of;
use super::labels::node_of;
use super::service::Alerts;
use crate::incidents::{find_incident, find_ongoing, incident_from, insert_incident, merge};

/// An alert that ended this recently may only be flapping, and still ties others.
const FLAPPING_TIME: TimeDelta = TimeDelta::minutes(5);
/// For this long after an incident's last alert began, new evidence can still merge it.
const SETTLING_TIME: TimeDelta = TimeDelta::minutes(15);
/// An older incident ties nothing, or one that somebody forgot to resolve would hide the next outage.
const MAX_AGE: TimeDelta = TimeDelta::hours(2);
/// A person declares an incident some time after the start that they give it.
const DECLARING_TIME: TimeDelta = TimeDelta::minutes(15);

struct Ongoing {
    incident: Incident,
    group: Group,
}

/// An incident is fixed once it has a request, or a person has done more to it than look.
const ONGOING: &str = "
    SELECT *,
        EXISTS (SELECT 1 FROM incident_parts WHERE whole = incidents.id
                AND (EXISTS (SELECT 1 FROM approvals WHERE incident_id = part)
                     OR EXISTS (SELECT 1 FROM events WHERE incident_id = part AND actor ->> 'kind' = 'person'
                                                       AND body ->> 'type' != 'tool_called'))) AS is_fixed,
        EXISTS (SELECT 1 FROM alerts WHERE incident_id = incidents.id) AS has_alerts
    FROM incidents
    WHERE environment IN (SELECT value FROM json_each(?1)) AND NOT resolved AND ended_at IS NULL
      AND (SELECT recorded_at FROM events WHERE incident_id = incidents.id ORDER BY seq LIMIT 1) >= ?2
    ORDER BY (SELECT min(seq) FROM events WHERE incident_id = incidents.id)";

const MEMBERS: &str = "
    SELECT whole, service, node, min(started_at) AS first, max(started_at) AS last
    FROM incident_parts JOIN alerts ON incident_id = part
    WHERE whole IN (SELECT value FROM json_each(?1)) AND (resolved_at IS NULL OR resolved_at > ?2)
    GROUP BY 1, 2, 3, started_at / ?3";

/// Reads an environment's recent ongoing incidents with their alerts, in the order in which they were opened.
async fn ongoing(
    db: &mut SqliteConnection,
    clock: Clock,
    environment: &Environment,
) -> Result<Vec<Ongoing>> {
    let now = clock.data_time;
    let ongoing_from = |row: SqliteRow| {
        let (is_fixed, has_alerts): (bool, bool) =
            (row.try_get("is_fixed")?, row.try_get("has_alerts")?);
        let incident = incident_from(row)?;
        let declared = Member {
            service: incident.service.clone(),
            node: None,
            began: Window {
                from: incident.opened_at,
                to: incident.opened_at + DECLARING_TIME,
            },
        };
        let members = if has_alerts {
            Vec::new()
        } else {
            vec![declared]
        };
        let group = Group { members, is_fixed };
        Ok((incident.id.clone(), Ongoing { incident, group }))
    };
    let rows = sqlx::query(ONGOING)
        .bind(Json(&environment.stored_as))
        .bind(Sql(clock.wall_time - MAX_AGE));
    let rows = rows
        .try_map(ongoing_from)
        .fetch_all(&mut *db)
        .await
        .map_err(store_error)?;
    let mut all: IndexMap<IncidentId, Ongoing> = IndexMap::from_iter(rows);

    let member_from = |row: SqliteRow| {
        let member = Member {
            service: row.try_get("service")?,
            node: row.try_get("node")?,
            began: Window {
                from: row.value::<Time>("first")?.min(now),
                to: row.value::<Time>("last")?.min(now),
            },
        };
        Ok((row.value::<IncidentId>("whole")?, member))
    };
    let rows = sqlx::query(MEMBERS)
        .bind(Json(Vec::from_iter(all.keys())))
        .bind(Sql(now - FLAPPING_TIME))
        .bind(Sql(FLAPPING_TIME));
    for (id, member) in rows
        .try_map(member_from)
        .fetch_all(db)
        .await
        .map_err(store_error)?
    {
        all[&id].group.members.push(member);
    }
    Ok(all.into_values().collect())
}

fn member_of(alert: &Alert, now: Time) -> Member {
    let start = start_of(alert, now).min(now);
    Member {
        service: alert.service.clone(),
        node: node_of(alert).map(str::to_owned),
        began: Window {
            from: start,
            to: start,
        },
    }
}

/// Returns the incident that an alert would open.
pub(super) fn opened_by(alert: &Alert, now: Time) -> Incident {
    let title = match &alert.summary {
        Some(summary) => summary.clone(),
        None => format!("{} on {}", alert.name, alert.service),
    };
    Incident {
        id: Incident::id_from(&title),
        title: format::clip(&title, Incident::MAX_TITLE),
        severity: alert.severity,
        service: alert.service.clone(),
        environment: alert.environment.clone(),
        opened_at: start_of(alert, now).min(now),
        ended_at: None,
        status: IncidentStatus::Open,
        commander: None,
        merged_into: None,
    }
}

/// The incident of one outage. One that does not exist yet is opened when its first alert is stored.
struct Destination {
    incident: Incident,
    exists: bool,
}

/// Where the new alerts of services without an incident go.
#[derive(Default)]
pub(super) struct Placement {
    destinations: Vec<Destination>,
    /// Each service's position in `destinations`, and what ties it there.
    services: BTreeMap<String, (usize, Option<String>)>,
}

impl Placement {
    /// Returns the incident for a new alert, and why it belongs there.
    pub async fn incident_for(
        &mut self,
        tx: &mut Transaction,
        clock: Clock,
        alert: &Alert,
    ) -> Result<(Incident, Option<String>)> {
        let Some((position, reason)) = self.services.get(&alert.service) else {
            let incident = opened_by(alert, clock.data_time);
            return Ok((
                insert_incident(tx, clock, &Actor::Sitrep, incident).await?,
                None,
            ));
        };
        let Destination { incident, exists } = &mut self.destinations[*position];
        if *exists {
            // Its severity may have been raised since.
            *incident = find_incident(&mut **tx, &incident.id)
                .await?
                .unwrap_or(incident.clone());
        } else {
            *incident = insert_incident(tx, clock, &Actor::Sitrep, incident.clone()).await?;
            *exists = true;
        }
        Ok((incident.clone(), reason.clone()))
    }
}

/// Names an outage for its most severe alert, and among those for the one nearest to the users.
fn new_incident(alerts: &[&Alert], topology: &Topology, now: Time) -> Option<Incident> {
    let rank = |alert: &&&Alert| {
        (
            alert.severity,
            std::cmp::Reverse(topology.reach(&alert.service)),
            start_of(alert, now),
        )
    };
    let incident = opened_by(alerts.iter().min_by_key(rank)?, now);
    let first = alerts.iter().map(|alert| start_of(alert, now)).min()?;
    Some(Incident {
        opened_at: first.min(now),
        ..incident
    })
}

/// Sorts the ongoing incidents and the arriving alerts into outages, merges the incidents of each, and returns where the
/// alerts go.
pub(super) async fn arrange(
    tx: &mut Transaction,
    clock: Clock,
    environment: &Environment,
    topology: &Topology,
    arriving: &[&Alert],
) -> Result<Placement> {
    let now = clock.data_time;
    let ongoing = ongoing(tx, clock, environment).await?;
    let (incidents, mut groups): (Vec<Incident>, Vec<Group>) = ongoing
        .into_iter()
        .map(|it| (it.incident, it.group))
        .unzip();
    let mut by_service: IndexMap<&str, Vec<&Alert>> = IndexMap::new();
    for alert in arriving {
        by_service.entry(&alert.service).or_default().push(alert);
    }
    let mut alerts_of: BTreeMap<usize, Vec<&Alert>> = BTreeMap::new();
    for (service, alerts) in by_service {
        let position = match find_ongoing(tx, environment, service).await? {
            Some(own) => incidents.iter().position(|incident| incident.id == own.id),
            None => {
                groups.push(Group {
                    members: Vec::new(),
                    is_fixed: false,
                });
                Some(groups.len() - 1)
            }
        };
        if let Some(position) = position {
            groups[position]
                .members
                .extend(alerts.iter().map(|alert| member_of(alert, now)));
            alerts_of.entry(position).or_default().extend(alerts);
        }
    }

    let mut placement = Placement::default();
    for outage in outages(topology, &groups) {
        let positions = || outage.iter().map(|(position, _)| *position);
        let alerts = Vec::from_iter(
            positions()
                .filter_map(|it| alerts_of.get(&it))
                .flatten()
                .copied(),
        );
        let existing = positions().filter(|position| *position < incidents.len());
        // The one that people work on stays, or else the one that they heard of first.
        let kept = existing.min_by_key(|position| (!groups[*position].is_fixed, *position));
        let Some(mut incident) = kept
            .map(|it| incidents[it].clone())
            .or_else(|| new_incident(&alerts, topology, now))
        else {
            continue;
        };
        for (position, reason) in &outage {
            if let Some(part) = incidents.get(*position).filter(|_| Some(*position) != kept) {
                merge(tx, clock, &Actor::Sitrep, part, &incident, reason.clone()).await?;
                incident.severity = incident.severity.min(part.severity);
            }
            for alert in alerts_of.get(position).into_iter().flatten() {
                let place = (placement.destinations.len(), reason.clone());
                placement.services.insert(alert.service.clone(), place);
            }
        }
        let exists = kept.is_some();
        placement
            .destinations
            .push(Destination { incident, exists });
    }
    Ok(placement)
}

/// Whether arriving alerts have another service's to be tied to. If not, the topology is not worth waiting for.
pub(super) async fn could_be_tied(
    tx: &mut Transaction,
    clock: Clock,
    environment: &Environment,
    arriving: &[&Alert],
) -> Result<bool> {
    let now = clock.data_time;
    let starts = arriving.iter().map(|alert| start_of(alert, now).min(now));
    let Some(first) = starts.min() else {
        return Ok(false);
    };
    let ongoing = ongoing(tx, clock, environment).await?;
    let members = ongoing.iter().flat_map(|it| &it.group.members);
    let recent = members.filter(|member| first - member.began.to <= HOUR);
    let services = recent
        .map(|member| &member.service)
        .chain(arriving.iter().map(|alert| &alert.service));
    Ok(BTreeSet::from_iter(services).len() > 1)
}

impl Alerts {
    async fn ongoing(&self, clock: Clock, environment: &Environment) -> Result<Vec<Ongoing>> {
        let mut connection = self.db.reader().acquire().await.map_err(store_error)?;
        ongoing(&mut connection, clock, environment).await
    }

    /// Merges the new incidents that telemetry has shown to be one since their alerts arrived.
    pub async fn regroup(&self, clock: Clock) -> Result<()> {
        let now = clock.data_time;
        if self.deps.incidents.list_open().await?.len() < 2 {
            return Ok(());
        }
        for environment in self.deps.telemetry.environments().await?.all() {
            let ongoing = self.ongoing(clock, &environment).await?;
            let is_unsettled = |Ongoing { group, .. }: &Ongoing| {
                !group.is_fixed
                    && group
                        .members
                        .iter()
                        .any(|member| now - member.began.to < SETTLING_TIME)
            };
            if ongoing.len() > 1
                && ongoing.iter().any(is_unsettled)
                && let Some(topology) = self.topologies.complete(now, &environment).await
            {
                let mut tx = self.db.write().await?;
                arrange(&mut tx, clock, &environment, &topology, &[]).await?;
                self.db.commit(tx).await?;
            }
        }
        Ok(())
    }
}
