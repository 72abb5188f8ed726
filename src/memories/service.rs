//! Working out an incident's signature and the attempts to fix it.

use std::sync::Arc;

use sitrep_analysis::similarity;
use sitrep_model::format::clip;
use sitrep_model::{
    Actor, Approval, Attempt, Brief, Change, Clock, Correction, Deployment, Environment, EventBody,
    HealthStatus, Incident, IncidentId, IncidentMemory, Level, MINUTE, NANOSECOND, Origin, Person,
    Place, Problem, Recall, RecoveryState, Result, Signature, Tab, Time, TimeDelta, View, Window,
};
use sitrep_telemetry::LogQuery;
use tokio::sync::OnceCell;

use super::store::{self, NewMemory};
use crate::briefs::Briefs;
use crate::changes::Changes;
use crate::events::{NewEvent, append};
use crate::gate::{Approvals, Recoveries};
use crate::incidents::Subject;
use crate::telemetry::{Telemetry, tolerate_source_error};
use crate::workspace_db::WorkspaceDb;

/// For this long after a resolution, the last attempt can still get its verdict.
const SETTLING_TIME: TimeDelta = TimeDelta::minutes(30);
/// How often an unsettled memory is written again.
const REFRESH_INTERVAL: TimeDelta = MINUTE;
const MAX_ATTEMPTS: usize = 20;
/// How an incident began tells more than its average, in which the recovery is mixed.
const ONSET_LENGTH: TimeDelta = TimeDelta::minutes(20);

fn attempt_of(approval: &Approval) -> Option<Attempt> {
    let (kind, what) = match &approval.change {
        Change::ToolCall(call) => (
            call.name(),
            format!("{} {}", call.name(), clip(&call.arguments, 120)),
        ),
        Change::Rollback(plan) => (
            "Rollback".to_owned(),
            format!("Rollback of {}", plan.summary()),
        ),
    };
    let (time, then, what) = match approval.recovery() {
        Some(recovery) => (recovery.began_at, recovery.state, what),
        None => (
            approval.state.sent_at()?,
            RecoveryState::Unverified,
            format!("{what} ({})", approval.status().name()),
        ),
    };
    Some(Attempt {
        id: approval.id.to_string(),
        kind,
        what,
        time,
        then,
        link: Place::Approval(approval.id.clone()).path(),
    })
}

/// Checks whether the deployment is one of the request's rollbacks. Telemetry can report a rollback's version before
/// Sitrep has recorded the rollback itself.
fn is_result_of(deployment: &Deployment, request: &Approval) -> bool {
    request
        .steps()
        .iter()
        .map(|step| &step.command.rollback)
        .any(|rollback| {
            rollback.service == deployment.release.service
                && rollback.to_version == deployment.release.version
                && Some(&rollback.from_version) == deployment.previous_version.as_ref()
        })
}

pub struct Memories {
    db: WorkspaceDb,
    approvals: Arc<Approvals>,
    briefs: Arc<Briefs>,
    changes: Arc<Changes>,
    recoveries: Arc<Recoveries>,
    telemetry: Arc<Telemetry>,
}

impl Memories {
    pub(crate) fn new(
        db: WorkspaceDb,
        approvals: Arc<Approvals>,
        briefs: Arc<Briefs>,
        changes: Arc<Changes>,
        recoveries: Arc<Recoveries>,
        telemetry: Arc<Telemetry>,
    ) -> Memories {
        Memories {
            db,
            approvals,
            briefs,
            changes,
            recoveries,
            telemetry,
        }
    }

    async fn environment_of(&self, incident: &Incident) -> Result<Environment> {
        self.telemetry
            .environment_of(incident.environment.as_deref())
            .await
    }

    /// Returns the memory of an incident that is resolved now.
    pub async fn of_incident(&self, incident_id: &IncidentId) -> Result<Option<IncidentMemory>> {
        Ok(store::list(self.db.reader(), Some(incident_id))
            .await?
            .pop())
    }

    /// Lists the memories of the environment's incidents that opened before this one, newest first.
    pub(crate) async fn before(&self, incident: &Incident) -> Result<Vec<IncidentMemory>> {
        let mut memories = store::list(self.db.reader(), None).await?;
        let environment = self.environment_of(incident).await?;
        memories.retain(|memory| {
            memory.incident.opened_at < incident.opened_at && environment.holds(&memory.incident)
        });
        Ok(memories)
    }

    /// Stores a person's correction. With none, it deletes the memory.
    pub async fn correct(
        &self,
        clock: Clock,
        by: &Person,
        incident_id: &IncidentId,
        correction: Option<Correction>,
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        if !store::correct(&mut tx, incident_id, correction.as_ref()).await? {
            return Err(Problem::not_found(
                format!("Nothing is remembered of {incident_id:?}"),
                "An entry is made when an incident is resolved.",
            ));
        }
        let text = match correction {
            Some(Correction {
                cause,
                culprit,
                note,
                ..
            }) => format!(
                "Corrected what is remembered: {}, in {culprit}. {note}",
                cause.phrase()
            ),
            None => "Deleted what was remembered of this incident".to_owned(),
        };
        let body = EventBody::MemoryChanged {
            text: text.trim_end().to_owned(),
        };
        append(
            &mut tx,
            clock,
            NewEvent {
                incident_id: Some(incident_id),
                actor: &Actor::Person(by.clone()),
                body,
            },
        )
        .await?;
        self.db.commit(tx).await
    }

    pub(crate) async fn signature(
        &self,
        now: Time,
        incident: &Incident,
        brief: &Brief,
    ) -> Result<Signature> {
        let service = self
            .telemetry
            .recorded_service(incident.environment.as_deref(), &incident.service)
            .await?;
        let errors = LogQuery {
            level: Some(Level::Error),
            ..LogQuery::all_in(brief.window)
        };
        let patterns = self
            .briefs
            .log_patterns(now, &service.environment, errors, Some(brief.baseline))
            .await?
            .items;

        let last_minutes = Window::ending(brief.window.to, 5 * MINUTE);
        let is_silent = service.dates().is_some()
            && self
                .telemetry
                .health(now, &service, last_minutes)
                .await?
                .status
                == HealthStatus::NoData;
        Ok(similarity::signature(
            brief,
            &incident.service,
            is_silent,
            &patterns,
        ))
    }

    /// Lists the incident's requests with their own verdicts, and the changes that were made elsewhere to one of
    /// `services`, judged by the same checks.
    pub(crate) async fn attempts(
        &self,
        now: Time,
        incident: &Incident,
        services: &[String],
    ) -> Result<Vec<Attempt>> {
        let requests = self.approvals.attempts(&incident.id).await?;
        let mut attempts: Vec<Attempt> = requests.iter().filter_map(attempt_of).collect();
        let environment = self.environment_of(incident).await?;
        let while_open = Window {
            from: incident.opened_at,
            to: incident.ended_at.unwrap_or(now) + NANOSECOND,
        };
        let mut changes = self
            .changes
            .list(&environment, None, while_open, 10 * MAX_ATTEMPTS)
            .await?
            .items;
        changes.retain(|change| {
            change.release.origin != Origin::Rollback && services.contains(&change.release.service)
        });
        changes.retain(|change| !requests.iter().any(|request| is_result_of(change, request)));
        changes.truncate(MAX_ATTEMPTS);
        let times: Vec<Time> = attempts
            .iter()
            .map(|attempt| attempt.time)
            .chain(changes.iter().map(|change| change.release.time))
            .collect();
        for Deployment {
            id, kind, release, ..
        } in changes
        {
            let next_attempt = times
                .iter()
                .copied()
                .filter(|time| *time > release.time)
                .min()
                .unwrap_or(now);
            let then = self
                .recoveries
                .judge_past_change(
                    now,
                    &environment,
                    &incident.service,
                    Window {
                        from: release.time,
                        to: next_attempt,
                    },
                )
                .await?;
            let view = View {
                service: Some(release.service.clone()),
                deployment: Some(id.clone()),
                ..View::at(Place::Incident(incident.id.clone())).on_tab(Tab::Deployments)
            };
            let what = clip(
                &format!(
                    "{} of {} {}: {}",
                    kind.label(),
                    release.service,
                    release.version,
                    release.message
                ),
                160,
            );
            attempts.push(Attempt {
                id: id.to_string(),
                kind: kind.label().to_owned(),
                what,
                time: release.time,
                then,
                link: view.href(),
            });
        }
        attempts.sort_by_key(|attempt| attempt.time);
        attempts.drain(..attempts.len().saturating_sub(MAX_ATTEMPTS));
        Ok(attempts)
    }

    /// Computes the brief of how the incident began, with its window fixed in every link.
    pub(crate) async fn onset_brief(&self, now: Time, incident: &Incident) -> Result<Brief> {
        let requests = self.approvals.attempts(&incident.id).await?;
        let first_attempt = requests
            .iter()
            .find_map(attempt_of)
            .map_or(Time::MAX, |attempt| attempt.time);
        let whole = incident.window(now);
        let to = whole
            .to
            .min(whole.from + ONSET_LENGTH)
            .min(first_attempt.max(whole.from + 5 * MINUTE));
        let view = View {
            window: Some(Window { to, ..whole }),
            ..View::at(Place::Incident(incident.id.clone()))
        };
        let environment = self.environment_of(incident).await?;
        self.briefs
            .of(
                now,
                &Subject::of_incident(now, view, environment, incident.clone()),
            )
            .await
    }

    async fn remember(&self, now: Time, incident: &Incident) -> Result<()> {
        let brief = self.onset_brief(now, incident).await?;
        let signature = self.signature(now, incident, &brief).await?;
        let attempts = self.attempts(now, incident, &signature.services).await?;
        let awaits_verdict = attempts
            .last()
            .is_some_and(|attempt| attempt.then != RecoveryState::Recovered);
        let is_settled = !awaits_verdict || now - incident.window(now).to >= SETTLING_TIME;
        let mut tx = self.db.write().await?;
        store::upsert(
            &mut tx,
            now,
            incident,
            NewMemory {
                signature,
                attempts,
                is_settled,
            },
        )
        .await?;
        self.db.commit(tx).await
    }

    /// Writes the memories that are due, and returns whether there were any. One's error does not skip the others.
    pub async fn remember_resolved(&self, now: Time) -> Result<bool> {
        // A memory is kept for good, so it waits until all sources answer.
        if !self.telemetry.sources().problems().is_empty() {
            return Ok(false);
        }
        let due = store::due(self.db.reader(), now - REFRESH_INTERVAL).await?;
        let mut outcome = Ok(());
        for incident in &due {
            outcome = outcome.and(self.remember(now, incident).await);
        }
        outcome.map(|()| !due.is_empty())
    }

    /// Finds the earlier incidents that are like this one. `signature` is computed only if it is needed and not yet known.
    pub(crate) async fn recall_with(
        &self,
        signature: &OnceCell<Signature>,
        now: Time,
        incident: &Incident,
        brief: &Brief,
    ) -> Result<Recall> {
        let memories = self.before(incident).await?;
        if memories.is_empty() {
            return Ok(Recall::default());
        }
        let signature = tolerate_source_error(
            signature
                .get_or_try_init(|| self.signature(now, incident, brief))
                .await,
        )?;
        Ok(signature
            .map(|signature| similarity::recall(signature, memories))
            .unwrap_or_default())
    }
}
