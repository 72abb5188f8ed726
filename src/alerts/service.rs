//! Receiving alerts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use sitrep_analysis::grouping::Topology;
use sitrep_model::{Actor, Alert, Clock, Environment, EventBody, IncidentId, Result, Time};
use sitrep_telemetry::Directory;

use super::episodes;
use super::grouping::{self, Placement};
use super::labels::{candidate_names, kubernetes_namespace};
use super::silences;
use super::topologies::Topologies;
use crate::briefs::Briefs;
use crate::environments::Environments;
use crate::events::{NewEvent, append};
use crate::incidents::Incidents;
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

/// A storm is stored in parts, so that an approval can get in between. A retry repeats nothing.
const ALERTS_PER_TRANSACTION: usize = 200;

/// What became of the alerts of one message.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Received {
    pub fired: usize,
    pub resolved: usize,
    pub repeated: usize,
    /// The incidents that the alerts belong to.
    pub incidents: BTreeSet<IncidentId>,
}

/// The timeline gets one entry for the alerts of one name that fire or resolve together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EntryKey<'a> {
    incident_id: IncidentId,
    is_resolved: bool,
    name: &'a str,
}

struct Entry<'a> {
    time: Time,
    first: &'a Alert,
    others: usize,
}

impl Entry<'_> {
    fn body(&self) -> EventBody {
        let summary = match self.others {
            0 => self.first.headline().to_owned(),
            others => format!("{}, and {others} more like it", self.first.headline()),
        };
        match self.first.resolved_at {
            Some(_) => EventBody::AlertResolved { summary },
            None => EventBody::AlertFired { summary },
        }
    }
}

/// Returns the alert with the name that its service goes by, if the telemetry knows the service.
fn with_known_name(directory: &Directory, alert: &Alert) -> Alert {
    let known = candidate_names(alert)
        .iter()
        .find_map(|name| directory.find(name));
    Alert {
        service: known
            .map_or(&alert.service, |service| &service.name)
            .clone(),
        ..alert.clone()
    }
}

/// Returns the alert with the environment that its labels mean, where the telemetry calls that something else.
fn in_known_environment(known: &Environments, alert: &Alert) -> Alert {
    let environment = match &alert.environment {
        stated if alert.source.is_own() => stated.clone(),
        Some(name) if known.is_alias_of_default(name) => None,
        Some(name) => Some(name.clone()),
        None => kubernetes_namespace(alert).and_then(|namespace| known.named_in(namespace)),
    };
    Alert {
        environment,
        ..alert.clone()
    }
}

pub(crate) struct AlertDependencies {
    /// The owner that the settings give each service.
    pub owners: BTreeMap<String, String>,
    pub briefs: Arc<Briefs>,
    pub incidents: Arc<Incidents>,
    pub telemetry: Arc<Telemetry>,
}

pub struct Alerts {
    pub(super) db: WorkspaceDb,
    pub(super) deps: AlertDependencies,
    pub(super) topologies: Topologies,
}

impl Alerts {
    pub(crate) fn new(db: WorkspaceDb, deps: AlertDependencies) -> Alerts {
        Alerts {
            db,
            topologies: Topologies::new(deps.briefs.clone()),
            deps,
        }
    }

    /// Stores reported alerts. Each is looked up under the write lock, so messages that race open one incident.
    pub async fn receive(&self, clock: Clock, reports: &[Alert]) -> Result<Received> {
        let mut received = Received::default();
        if reports.is_empty() {
            return Ok(received);
        }
        let telemetry = &self.deps.telemetry;
        let known = telemetry.environments().await?;
        let reports = Vec::from_iter(
            reports
                .iter()
                .map(|report| in_known_environment(&known, report)),
        );
        let names = BTreeSet::from_iter(
            reports
                .iter()
                .filter_map(|report| report.environment.clone()),
        );
        let environments = telemetry.environments_with(Vec::from_iter(names)).await?;
        let mut by_environment: IndexMap<Environment, Vec<Alert>> = IndexMap::new();
        for report in reports {
            let environment = environments.of(report.environment.as_deref());
            by_environment.entry(environment).or_default().push(report);
        }
        for (environment, reports) in by_environment {
            let directory = environments.directory(&environment);
            let named = Vec::from_iter(
                reports
                    .iter()
                    .map(|report| with_known_name(&directory, report)),
            );
            self.receive_in(clock, &environment, named, &mut received)
                .await?;
        }
        Ok(received)
    }

    async fn receive_in(
        &self,
        clock: Clock,
        environment: &Environment,
        mut reports: Vec<Alert>,
        received: &mut Received,
    ) -> Result<()> {
        let now = clock.data_time;
        let silences = silences::active(self.db.reader(), now).await?;
        let is_silenced = |report: &Alert| {
            let mut all = silences.iter();
            all.any(|silence| silences::covers(silence, environment, report))
        };
        let mut positions = Vec::new();
        for (position, report) in reports.iter_mut().enumerate() {
            if report.resolved_at.is_none()
                && !is_silenced(report)
                && let Some(start) = episodes::beginning(self.db.reader(), now, report).await?
            {
                report.started_at = start;
                positions.push(position);
            }
        }
        let arriving = Vec::from_iter(positions.into_iter().map(|it| (it, &reports[it])));
        let alerts = Vec::from_iter(arriving.iter().map(|(_, report)| *report));
        let mut topology = None;

        for (number, part) in reports.chunks(ALERTS_PER_TRANSACTION).enumerate() {
            let mut tx = self.db.write().await?;
            // The alerts of later parts count too, as one of them may be what ties two of these.
            let stored = arriving
                .partition_point(|(position, _)| *position < number * ALERTS_PER_TRANSACTION);
            let unstored = &alerts[stored..];
            // This is asked under the lock, as a message that raced this one may just have opened an incident.
            if topology.is_none()
                && grouping::could_be_tied(&mut tx, clock, environment, unstored).await?
            {
                drop(tx);
                topology = Some(self.topologies.in_time(now, environment).await);
                tx = self.db.write().await?;
            }
            let mut placement = Placement::default();
            if !unstored.is_empty() {
                let unknown = Topology::default();
                let topology = topology.as_ref().unwrap_or(&unknown);
                placement =
                    grouping::arrange(&mut tx, clock, environment, topology, unstored).await?;
            }
            let mut entries: BTreeMap<EntryKey, Entry> = BTreeMap::new();
            let mut silenced = Vec::new();
            for report in part {
                let placement = (!is_silenced(report)).then_some(&mut placement);
                let applied =
                    episodes::apply(&mut tx, clock, environment, placement, report).await?;
                match (applied.changed, report.resolved_at) {
                    (false, _) => received.repeated += 1,
                    (true, None) => received.fired += 1,
                    (true, Some(_)) => received.resolved += 1,
                }
                received.incidents.extend(applied.incident_id.clone());
                if applied.changed && applied.incident_id.is_none() && is_silenced(report) {
                    silenced.push(report);
                }
                if applied.changed
                    && let Some(incident_id) = applied.incident_id
                {
                    let key = EntryKey {
                        incident_id,
                        is_resolved: report.resolved_at.is_some(),
                        name: &report.name,
                    };
                    let entry = Entry {
                        time: report
                            .resolved_at
                            .unwrap_or(episodes::start_of(report, now))
                            .min(now),
                        first: report,
                        others: 0,
                    };
                    entries
                        .entry(key)
                        .and_modify(|entry| entry.others += 1)
                        .or_insert(entry);
                }
            }
            for (key, entry) in entries {
                let event = NewEvent {
                    incident_id: Some(&key.incident_id),
                    actor: &Actor::Sitrep,
                    body: entry.body(),
                };
                append(&mut tx, clock.at(entry.time), event).await?;
            }
            silences::log_held(&mut tx, clock, &silenced).await?;
            self.db.commit(tx).await?;
        }
        Ok(())
    }

    /// Ends alerts that nothing evaluates any longer.
    pub(crate) async fn withdraw(
        &self,
        clock: Clock,
        alerts: Vec<&Alert>,
        why: &str,
    ) -> Result<()> {
        let ended = |alert: &Alert| Alert {
            summary: Some(format!("{} ({why})", alert.headline())),
            resolved_at: Some(clock.data_time),
            ..alert.clone()
        };
        let reports = Vec::from_iter(alerts.into_iter().map(ended));
        self.receive(clock, &reports).await.map(drop)
    }
}
