//! Adding notes, and testing hypotheses.

use std::collections::BTreeMap;
use std::sync::Arc;

use sitrep_model::results::GET_SERVICE;
use sitrep_model::{
    ALL_SERVICES, Actor, Check, CheckResult, Clock, Coverage, Environment, EventBody, EvidenceId,
    HOUR, Hypothesis, HypothesisStatus, Incident, IncidentId, NoteId, Place, Problem, Result,
    Signal, Tab, Time, View, Window,
};
use sitrep_telemetry::Selection;

use super::store;
use crate::checks::Evaluator;
use crate::events::{EventLog, NewEvent, append};
use crate::telemetry::{KeyScope, Telemetry};
use crate::workspace_db::WorkspaceDb;

/// Each hypothesis is tested every few seconds for as long as its incident is open.
const MAX_HYPOTHESES: usize = 50;

pub struct Note {
    pub text: String,
    pub evidence_ids: Vec<EvidenceId>,
    /// A note with any checks is a hypothesis.
    pub checks: Vec<Check>,
    /// The hypothesis that the note disputes.
    pub challenges: Option<NoteId>,
}

pub struct AddedNote {
    pub id: NoteId,
    pub hypothesis: Option<Hypothesis>,
}

pub struct Hypotheses {
    db: WorkspaceDb,
    pub(super) evaluator: Evaluator,
    events: Arc<EventLog>,
    telemetry: Arc<Telemetry>,
}

impl Hypotheses {
    pub(crate) fn new(
        db: WorkspaceDb,
        events: Arc<EventLog>,
        telemetry: Arc<Telemetry>,
    ) -> Hypotheses {
        Hypotheses {
            db,
            evaluator: Evaluator::new(telemetry.clone()),
            events,
            telemetry,
        }
    }

    /// Lists the hypotheses of an incident, or of all open incidents, oldest first. A row that cannot be read is left
    /// out, so that it does not take its incident down. [`Hypotheses::test_all`] reports it.
    pub async fn list(&self, incident_id: Option<&IncidentId>) -> Result<Vec<Hypothesis>> {
        let rows = store::list(self.db.reader(), incident_id).await?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// Adds a note. Stating the same hypothesis again adds nothing, and returns the first.
    pub async fn add_note(
        &self,
        clock: Clock,
        actor: &Actor,
        incident: &Incident,
        note: Note,
    ) -> Result<AddedNote> {
        let Note {
            text,
            evidence_ids,
            mut checks,
            challenges,
        } = note;
        let environment = self
            .telemetry
            .environment_of(incident.environment.as_deref())
            .await?;
        for check in &mut checks {
            // A misspelt name would otherwise be untestable for good.
            let service = self.telemetry.service(&environment, &check.service).await?;
            self.telemetry
                .ensure_metric(&service, &check.metric)
                .await?;
            let scope = KeyScope {
                now: clock.data_time,
                environment: &environment,
                service: Some(&service),
                signal: Signal::Metrics,
                metric: &check.metric,
                window: Window::ending(clock.data_time, HOUR),
            };
            let selection = Selection::new(&check.filter, None)?;
            let unknown =
                self.telemetry
                    .unknown_key_hint(scope, &selection, false, std::iter::empty());
            if let Some(hint) = unknown.await? {
                return Err(Problem::invalid(
                    "checks: a filter has an unknown key",
                    hint,
                ));
            }
            check.service = service.name;
        }
        let evidence = self.events.citations(&evidence_ids).await?;
        let known = self.list(Some(&incident.id)).await?;
        if let Some(id) = &challenges
            && known.iter().all(|hypothesis| hypothesis.id != *id)
        {
            return Err(Problem::not_found(
                format!("This incident has no hypothesis {id:?}"),
                "Give the note_id of a note with checks.",
            ));
        }
        let is_same = |hypothesis: &&Hypothesis| {
            hypothesis.text == text
                && hypothesis
                    .results
                    .iter()
                    .map(|result| &result.check)
                    .eq(&checks)
        };
        if challenges.is_none()
            && let Some(same) = known.iter().find(is_same)
        {
            return Ok(AddedNote {
                id: same.id.clone(),
                hypothesis: Some(same.clone()),
            });
        }
        if !checks.is_empty() && known.len() >= MAX_HYPOTHESES {
            let message =
                format!("This incident has {MAX_HYPOTHESES} hypotheses, which is the limit");
            return Err(Problem::conflict(message, "Add the note without checks."));
        }
        let mut results = Vec::new();
        for check in checks {
            results.push(
                self.evaluator
                    .test(clock.data_time, &environment, check)
                    .await,
            );
        }

        let mut tx = self.db.write().await?;
        let body = EventBody::NoteAdded {
            text: text.clone(),
            evidence,
            challenges,
        };
        let id = NoteId::of_event(
            append(
                &mut tx,
                clock,
                NewEvent {
                    incident_id: Some(&incident.id),
                    actor,
                    body,
                },
            )
            .await?,
        );
        if !results.is_empty() {
            store::insert(&mut tx, clock, &incident.id, &id, &text, &results).await?;
        }
        self.db.commit(tx).await?;
        let hypothesis = self
            .list(Some(&incident.id))
            .await?
            .into_iter()
            .find(|hypothesis| hypothesis.id == id);
        Ok(AddedNote { id, hypothesis })
    }

    /// Tests the hypotheses of all open incidents again. One's error does not skip the others.
    pub async fn test_all(&self, clock: Clock) -> Result<()> {
        let mut outcome = Ok(());
        for row in store::list(self.db.reader(), None).await? {
            let tested = match row {
                Ok(hypothesis) => self.test(clock, &hypothesis).await,
                Err(problem) => Err(problem),
            };
            outcome = outcome.and(tested);
        }
        outcome
    }

    async fn test(&self, clock: Clock, hypothesis: &Hypothesis) -> Result<()> {
        let results = self.run_checks(clock.data_time, hypothesis).await?;
        if results == hypothesis.results {
            return Ok(());
        }
        self.save(clock, hypothesis, &results).await
    }

    async fn save(
        &self,
        clock: Clock,
        hypothesis: &Hypothesis,
        results: &[CheckResult],
    ) -> Result<()> {
        let mut tx = self.db.write().await?;
        store::update_results(&mut tx, clock, hypothesis, results).await?;
        self.db.commit(tx).await
    }

    /// Runs a hypothesis's checks now. A change of status is stored at once, so that the page agrees with the caller.
    pub(crate) async fn current_results(
        &self,
        clock: Clock,
        id: &NoteId,
    ) -> Result<Vec<CheckResult>> {
        let hypothesis = store::find(self.db.reader(), id).await?;
        let results = self.run_checks(clock.data_time, &hypothesis).await?;
        if HypothesisStatus::of(&results) != hypothesis.status {
            self.save(clock, &hypothesis, &results).await?;
        }
        Ok(results)
    }

    /// Returns what a hypothesis's last test found.
    pub(crate) async fn last_results(&self, id: &NoteId) -> Result<Vec<CheckResult>> {
        Ok(store::find(self.db.reader(), id).await?.results)
    }

    /// Checks whether a hypothesis was refuted when it could last be tested.
    pub(crate) async fn was_last_refuted(&self, id: &NoteId) -> Result<bool> {
        store::was_last_refuted(self.db.reader(), id).await
    }

    /// Returns the environment of a hypothesis's incident, in which its checks are measured.
    pub(crate) async fn environment_of(&self, hypothesis: &Hypothesis) -> Result<Environment> {
        let name = store::environment_of(self.db.reader(), &hypothesis.incident_id).await?;
        self.telemetry.environment_of(name.as_deref()).await
    }

    async fn run_checks(&self, now: Time, hypothesis: &Hypothesis) -> Result<Vec<CheckResult>> {
        let environment = self.environment_of(hypothesis).await?;
        let mut results = Vec::new();
        for last in &hypothesis.results {
            results.push(
                self.evaluator
                    .test(now, &environment, last.check.clone())
                    .await,
            );
        }
        Ok(results)
    }

    /// Lists, for each service, who has called a tool on each of its signals during this incident.
    pub async fn coverage(&self, incident: &Incident) -> Result<Vec<Coverage>> {
        let environment = self
            .telemetry
            .environment_of(incident.environment.as_deref())
            .await?;
        let services = self.telemetry.services(&environment).await?;
        let mut grid: BTreeMap<String, [Vec<Actor>; 4]> = services
            .into_iter()
            .map(|service| (service.name, Default::default()))
            .collect();
        for query in self.events.recorded_queries(&incident.id).await? {
            let Ok(view) = View::parse(&query.focus) else {
                continue;
            };
            // This tool reads a service's figures, though it moves the page to the Overview.
            let tab = if query.tool == GET_SERVICE {
                Tab::Metrics
            } else {
                view.tab
            };
            let Some(signal) = Coverage::SIGNALS.iter().position(|signal| *signal == tab) else {
                continue;
            };
            let page_service = match &view.place {
                Place::Service(name) => name.as_str(),
                Place::Incident(_) => &incident.service,
                _ => ALL_SERVICES,
            };
            let service = view.service.as_deref().unwrap_or(page_service);
            for (_, signals) in grid
                .iter_mut()
                .filter(|(name, _)| service == ALL_SERVICES || *name == service)
            {
                if signals[signal]
                    .iter()
                    .all(|known| known.name() != query.actor.name())
                {
                    signals[signal].push(query.actor.clone());
                }
            }
        }
        Ok(grid
            .into_iter()
            .map(|(service, examined_by)| Coverage {
                service,
                examined_by,
            })
            .collect())
    }
}
