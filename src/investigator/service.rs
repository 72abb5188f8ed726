//! Starts and stops the tasks that investigate an incident or answer a question on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sitrep_model::{Actor, IncidentId, Person, Problem, Result};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::driver::{self, Drafts, Endpoint};
use super::session::{Assignment, Session};
use super::{answers, investigate};
use crate::sitrep::Sitrep;

/// A storm must not run up a model's bill, or fill the queue of requests.
const MAX_UNATTENDED: usize = 3;
const MAX_QUESTION_CHARACTERS: usize = 1_000;

/// The tasks that work on one incident.
#[derive(Default)]
struct Tasks {
    investigation: Option<JoinHandle<()>>,
    answer: Option<JoinHandle<()>>,
}

fn is_running(task: &Option<JoinHandle<()>>) -> bool {
    task.as_ref().is_some_and(|task| !task.is_finished())
}

/// Runs at most one investigation and one answer for each incident.
pub struct Investigator {
    sitrep: Arc<Sitrep>,
    /// The pause before each call, so that a person can follow.
    pace: Duration,
    model: Option<Arc<Endpoint>>,
    drafts: Drafts,
    tasks: Mutex<HashMap<IncidentId, Tasks>>,
}

impl Investigator {
    pub fn new(sitrep: Arc<Sitrep>, pace: Duration, model: Option<Endpoint>) -> Investigator {
        Investigator {
            sitrep,
            pace,
            model: model.map(Arc::new),
            drafts: Drafts::default(),
            tasks: Mutex::default(),
        }
    }

    pub fn model_name(&self) -> Option<&str> {
        self.model
            .as_ref()
            .map(|model| model.settings.name.as_str())
    }

    /// Subscribes to what a model has written so far of its next message, by incident.
    pub fn drafts(&self) -> watch::Receiver<BTreeMap<IncidentId, String>> {
        self.drafts.subscribe()
    }

    fn name(&self) -> String {
        let model = self.model_name().map(|name| format!("Model {name}"));
        model.unwrap_or_else(|| "Rule-based investigator".to_owned())
    }

    fn session_for(&self, assignment: Assignment) -> Session {
        let actor = Actor::agent_in_tab(self.name(), assignment.person);
        Session::new(
            self.sitrep.clone(),
            actor,
            assignment.incident_id,
            assignment.tab,
            self.pace,
        )
    }

    /// Spawns a task that answers the question, or investigates if there is none.
    fn spawn(&self, session: Session, question: Option<String>) -> JoinHandle<()> {
        let model = self.model.clone();
        let drafts = self.drafts.clone();
        tokio::spawn(session.run(async move |session| {
            match (model, question) {
                (Some(model), question) => {
                    driver::run(
                        session,
                        &model,
                        &drafts,
                        question.as_deref().unwrap_or(driver::INVESTIGATION_PROMPT),
                    )
                    .await
                }
                (None, Some(question)) => answers::answer(session, &question).await,
                (None, None) => investigate::run(session).await,
            }
        }))
    }

    fn tasks(&self) -> MutexGuard<'_, HashMap<IncidentId, Tasks>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_working_on(&self, incident_id: &IncidentId) -> bool {
        self.tasks()
            .get(incident_id)
            .is_some_and(|tasks| is_running(&tasks.investigation) || is_running(&tasks.answer))
    }

    /// Starts an investigation, unless one is running on that incident.
    pub async fn start(&self, assignment: Assignment) -> Result<()> {
        self.sitrep
            .incidents
            .get_referenced(&assignment.incident_id)
            .await?;
        let mut tasks = self.tasks();
        let task = &mut tasks
            .entry(assignment.incident_id.clone())
            .or_default()
            .investigation;
        if !is_running(task) {
            *task = Some(self.spawn(self.session_for(assignment), None));
        }
        Ok(())
    }

    /// Starts an investigation that nobody asked for, unless one is running on that incident or too many on others.
    pub fn start_unattended(&self, incident_id: &IncidentId) {
        let mut tasks = self.tasks();
        let running = tasks
            .values()
            .filter(|it| is_running(&it.investigation))
            .count();
        let task = &mut tasks.entry(incident_id.clone()).or_default().investigation;
        if !is_running(task) && running < MAX_UNATTENDED {
            let actor = Actor::agent(self.name());
            let session = Session::new(
                self.sitrep.clone(),
                actor,
                incident_id.clone(),
                None,
                self.pace,
            );
            *task = Some(self.spawn(session, None));
        }
    }

    /// Records a question and starts to answer it. An investigation of the incident keeps running meanwhile.
    pub async fn ask(&self, assignment: Assignment, question: String) -> Result<()> {
        let Assignment {
            person,
            incident_id,
            ..
        } = assignment.clone();
        self.sitrep.incidents.get_referenced(&incident_id).await?;
        if !(1..=MAX_QUESTION_CHARACTERS).contains(&question.trim().chars().count()) {
            return Err(Problem::invalid(
                format!("A question has 1 to {MAX_QUESTION_CHARACTERS} characters"),
                "Type one, then press Ask.",
            ));
        }
        if self
            .tasks()
            .get(&incident_id)
            .is_some_and(|tasks| is_running(&tasks.answer))
        {
            return Err(Problem::conflict(
                "The investigator is still answering",
                "Ask again in a moment.",
            ));
        }
        self.say_as(&person, &incident_id, question.clone()).await?;
        let mut tasks = self.tasks();
        let task = &mut tasks.entry(incident_id).or_default().answer;
        // Another question may have started since the check above. It is aborted, as `stop` could no longer reach it.
        if let Some(replaced) =
            task.replace(self.spawn(self.session_for(assignment), Some(question)))
        {
            replaced.abort();
        }
        Ok(())
    }

    /// Stops all work on the incident. A request that is already filed stays open for a person to decide.
    pub async fn stop(&self, person: &Person, incident_id: &IncidentId) -> Result<()> {
        let was_working = self.is_working_on(incident_id);
        let tasks = self.tasks().remove(incident_id);
        abort(tasks).await;
        if was_working {
            self.say_as(person, incident_id, "Stopped the investigator.".to_owned())
                .await?;
        }
        Ok(())
    }

    /// Stops all work on an incident that has been merged into another.
    pub async fn abandon(&self, incident_id: &IncidentId) {
        let tasks = self.tasks().remove(incident_id);
        abort(tasks).await;
    }

    pub async fn stop_all(&self) {
        let all = std::mem::take(&mut *self.tasks());
        abort(all.into_values()).await;
    }

    async fn say_as(&self, person: &Person, incident_id: &IncidentId, text: String) -> Result<()> {
        let actor = Actor::Person(person.clone());
        self.sitrep
            .events
            .record_message(self.sitrep.clock(), &actor, incident_id, text, Vec::new())
            .await
    }
}

/// Aborts the tasks, and waits until they have ended.
async fn abort(tasks: impl IntoIterator<Item = Tasks>) {
    let handles: Vec<_> = tasks
        .into_iter()
        .flat_map(|tasks| [tasks.investigation, tasks.answer])
        .flatten()
        .collect();
    handles.iter().for_each(JoinHandle::abort);
    futures::future::join_all(handles).await;
}
