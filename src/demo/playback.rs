//! The demo: a scenario written into stores of its own, under a clock that stands still until something is changed.

use sitrep_model::{
    ActionCall, Actor, Alert, AlertSource, ApprovalStatus, ChangeKind, Clock, ClusterUpdate,
    Environment, EventBody, HOUR, IncidentStatus, MINUTE, Metric, Origin, Problem, Release, Result,
    ScenarioId, Time, TimeDelta, Window,
};
use sitrep_otlp::Masks;
use sitrep_otlp::kubernetes::Snapshot;
use sitrep_telemetry::LogQuery;
use tokio::task::spawn_blocking;

use super::reset;
use super::scenarios::{ALERTS_ABOVE_PERCENT, FROZEN_AT, Scenario, ScenarioIncident, orders};
use crate::changes::NewChange;
use crate::events::NewEvent;
use crate::gate::ActionRequest;
use crate::incidents::IncidentEdit;
use crate::mode::{ActiveMode, CurrentScenario};
use crate::sitrep::Sitrep;
use crate::storage::SavedDemo;

/// How far the clock runs on after a change: long enough for the charts to show a new level.
const AFTERMATH: TimeDelta = TimeDelta::minutes(12);

pub struct Demo<'a> {
    sitrep: &'a Sitrep,
    scenario: &'a CurrentScenario,
}

impl<'a> Demo<'a> {
    /// Fails unless the stores hold the demo.
    pub fn of(sitrep: &'a Sitrep) -> Result<Demo<'a>> {
        match &sitrep.mode {
            ActiveMode::Demo(scenario) => Ok(Demo { sitrep, scenario }),
            _ => Err(Problem::forbidden(
                "Only the demo can be reset",
                "This server holds real data.",
            )),
        }
    }

    /// Starts the same scenario again, unless given another.
    pub async fn reset(
        &self,
        wall_time: Time,
        actor: &Actor,
        scenario: Option<ScenarioId>,
    ) -> Result<()> {
        let _paused = self.sitrep.gate.pause().await;
        self.write_scenario(
            wall_time,
            scenario.map_or(self.scenario.get(), Scenario::from),
        )
        .await?;
        self.sitrep.memories.remember_resolved(FROZEN_AT).await?;
        reset::announce(
            self.sitrep,
            Clock {
                data_time: FROZEN_AT,
                wall_time,
            },
            actor,
        )
        .await
    }

    /// Writes one more minute if the aftermath of a rollback or an action is still playing out. Returns whether it did.
    pub async fn advance(&self) -> Result<bool> {
        let _paused = self.sitrep.gate.pause().await;
        let scenario = self.scenario.get();
        let clock = self.sitrep.clock();
        let now = clock.data_time;
        let deployments = self
            .sitrep
            .changes
            .deployments(&Environment::unnamed(), None, Window::ALL, 10_000)
            .await?
            .items;
        let releases: Vec<Release> = deployments
            .into_iter()
            .rev()
            .map(|deployment| deployment.release)
            .collect();
        let executed = self
            .sitrep
            .approvals
            .with_status(ApprovalStatus::Executed)
            .await?;
        let calls: Vec<(Time, ActionCall)> = executed
            .iter()
            .filter_map(|approval| {
                Some((approval.recovery()?.finished_at, approval.action()?.clone()))
            })
            .collect();
        let rollback_times = releases
            .iter()
            .filter(|release| release.origin == Origin::Rollback)
            .map(|release| release.time);
        let last_change = rollback_times
            .chain(calls.iter().map(|(time, _)| *time))
            .max();
        if last_change.is_none_or(|time| now >= time + AFTERMATH) {
            return Ok(false);
        }
        let minute = Window {
            from: now,
            to: now + MINUTE,
        };
        self.write_telemetry(clock.wall_time, scenario, minute, releases, calls)
            .await?;
        self.resolve_recovered_alerts(clock.at(minute.to)).await?;
        self.save(minute.to, scenario).await?;
        Ok(true)
    }

    /// Stands in for the Alertmanager that the scenario's alerts come from.
    async fn resolve_recovered_alerts(&self, clock: Clock) -> Result<()> {
        let now = clock.data_time;
        for alert in self.sitrep.alerts.firing(AlertSource::Alertmanager).await? {
            let service = self
                .sitrep
                .telemetry
                .recorded_service(None, &alert.service)
                .await?;
            let errors = self
                .sitrep
                .telemetry
                .overall(
                    now,
                    &service,
                    &Metric::ErrorRate,
                    Window::ending(now, MINUTE),
                )
                .await?;
            if errors.is_some_and(|percent| percent <= ALERTS_ABOVE_PERCENT) {
                self.sitrep
                    .alerts
                    .receive(
                        clock,
                        &[Alert {
                            resolved_at: Some(now),
                            ..alert
                        }],
                    )
                    .await?;
            }
        }
        Ok(())
    }

    /// Erases the stores, and writes the scenario up to the time at which it is frozen.
    pub(crate) async fn write_scenario(&self, wall_time: Time, scenario: Scenario) -> Result<()> {
        let sitrep = self.sitrep;
        let clock = Clock {
            data_time: FROZEN_AT,
            wall_time,
        };
        reset::erase(sitrep).await?;
        sitrep.upstreams.refresh_all(clock).await;
        let mut releases = Vec::new();
        for (kind, release) in scenario.changes() {
            if kind == ChangeKind::Deploy {
                sitrep.changes.add_release(&release).await?;
                releases.push(release);
            } else {
                let changed_at = clock.at(release.time);
                let change = NewChange {
                    kind,
                    environment: None,
                    digest: release.version.clone(),
                    release,
                    is_dated: true,
                };
                sitrep
                    .changes
                    .record(changed_at, &Actor::Sitrep, change)
                    .await?;
            }
        }
        for window in scenario.history() {
            self.write_telemetry(wall_time, scenario, window, releases.clone(), Vec::new())
                .await?;
        }
        for story in scenario.incidents() {
            self.write_incident(clock, story).await?;
        }
        sitrep.rules.skip_ended_incidents().await?;
        self.attach_orders(clock).await?;
        sitrep.briefs.clear_cache().await;
        self.save(FROZEN_AT, scenario).await
    }

    async fn write_incident(&self, clock: Clock, story: ScenarioIncident) -> Result<()> {
        let sitrep = self.sitrep;
        let id = story.incident.id.clone();
        let opened = clock.at(story.incident.opened_at);
        sitrep
            .incidents
            .open(opened, &Actor::Sitrep, story.incident.clone())
            .await?;
        sitrep
            .alerts
            .receive(opened, std::slice::from_ref(&story.alert))
            .await?;
        if let Some((time, action, arguments)) = story.tried {
            let request = ActionRequest {
                incident: Some(story.incident),
                action,
                arguments,
                reason: None,
                cited: Vec::new(),
                asked_by: Actor::agent("Synthetic agent"),
            };
            let filed = sitrep.gate.request_action(clock.at(time), request).await?;
            sitrep.gate.replay(clock.at(time), &filed.id).await?;
            sitrep
                .recoveries
                .verify_all(clock.at(time + AFTERMATH))
                .await?;
            sitrep.recoveries.verify_all(clock).await?;
        }
        if let Some((time, text)) = story.resolution {
            let resolved = clock.at(time);
            sitrep
                .alerts
                .receive(
                    resolved,
                    &[Alert {
                        resolved_at: Some(time),
                        ..story.alert
                    }],
                )
                .await?;
            let body = EventBody::NoteAdded {
                text,
                evidence: Vec::new(),
                challenges: None,
            };
            sitrep
                .events
                .record(
                    resolved,
                    NewEvent {
                        incident_id: Some(&id),
                        actor: &Actor::Sitrep,
                        body,
                    },
                )
                .await?;
            sitrep
                .incidents
                .edit(
                    resolved,
                    &Actor::Sitrep,
                    &id,
                    IncidentEdit::Status(IncidentStatus::Resolved),
                    None,
                )
                .await?;
        }
        Ok(())
    }

    async fn attach_orders(&self, clock: Clock) -> Result<()> {
        let sitrep = self.sitrep;
        let Some(incident) = sitrep.incidents.list().await?.into_iter().next() else {
            return Ok(());
        };
        let window = Window {
            from: incident.opened_at - HOUR,
            to: clock.data_time,
        };
        let query = LogQuery {
            text: Some("order".to_owned()),
            limit: 20_000,
            ..LogQuery::all_in(window)
        };
        let logs = sitrep
            .telemetry
            .search_logs(&Environment::unnamed(), query)
            .await?
            .items;
        let csv = orders(logs.into_iter().rev());
        let (mut sheet, _) =
            sitrep_tables::spreadsheet::read("orders", csv.as_bytes(), Default::default())?;
        sheet
            .notes
            .push("Synthetic: a row for each checkout that was traced.".to_owned());
        sitrep
            .reports
            .attach_sheet(clock, &incident.id, sheet)
            .await
    }

    async fn write_telemetry(
        &self,
        wall_time: Time,
        scenario: Scenario,
        window: Window,
        releases: Vec<Release>,
        calls: Vec<(Time, ActionCall)>,
    ) -> Result<()> {
        let clusters =
            [window.from, window.to].map(|time| (time, scenario.cluster(time, &releases)));
        let export = spawn_blocking(move || scenario.telemetry(window, &releases, &calls))
            .await
            .map_err(Problem::internal)?;
        self.sitrep.ingest.store(wall_time, export).await?;
        for (time, objects) in clusters
            .into_iter()
            .filter(|(_, objects)| !objects.is_empty())
        {
            let masks = Masks::default();
            let mut snapshot = Snapshot::default();
            for object in &objects {
                snapshot.add(object, true, &masks);
            }
            if let Some(update) = snapshot.finish(time) {
                self.sitrep
                    .clusters
                    .apply(wall_time, ClusterUpdate { time, ..update })
                    .await?;
            }
        }
        Ok(())
    }

    async fn save(&self, data_time: Time, scenario: Scenario) -> Result<()> {
        self.sitrep
            .storage
            .save_demo(SavedDemo {
                data_time,
                scenario: scenario.id,
            })
            .await?;
        self.scenario.set(scenario);
        self.sitrep.time.freeze_at(data_time);
        Ok(())
    }
}
