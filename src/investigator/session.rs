//! One run of the investigator: how it calls tools, speaks on the timeline and waits for decisions.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sitrep_model::{
    Actor, Approval, ApprovalId, Descriptor, EventBody, EvidenceId, IncidentId, Person, Place,
    Problem, Recovery, RecoveryState, Result, Rights, View, Window, format,
};

use crate::sitrep::Sitrep;
use crate::tools::{Caller, Tool, all_descriptors, dispatch};

/// How many events are searched for recent messages.
const RECENT_EVENTS: u32 = 60;
const RECENT_MESSAGES: usize = 10;

/// Who started the investigator, on which incident, and in which browser tab. Only that tab follows its calls.
#[derive(Clone)]
pub struct Assignment {
    pub person: Person,
    pub incident_id: IncidentId,
    pub tab: Option<String>,
}

/// The result of a query, with the fields that the dispatcher adds to it.
#[derive(Deserialize)]
pub struct QueryResult<T> {
    #[serde(flatten)]
    pub output: T,
    pub window: Window,
    pub evidence_id: EvidenceId,
}

pub struct Session {
    sitrep: Arc<Sitrep>,
    caller: Caller,
    incident_id: IncidentId,
    pace: Duration,
}

impl Session {
    pub fn new(
        sitrep: Arc<Sitrep>,
        actor: Actor,
        incident_id: IncidentId,
        tab: Option<String>,
        pace: Duration,
    ) -> Session {
        let caller = Caller {
            page: Some(View::at(Place::Incident(incident_id.clone()))),
            moves_tab: tab,
            ..Caller::new(actor, Rights::AGENT)
        };
        Session {
            sitrep,
            caller,
            incident_id,
            pace,
        }
    }

    /// Runs `job`, and reports its error on the timeline.
    pub async fn run(mut self, job: impl AsyncFnOnce(&mut Session) -> Result<()>) {
        let Err(problem) = job(&mut self).await else {
            return;
        };
        tracing::warn!(incident = %self.incident_id, error = problem.code.name(), "the investigator stopped early");
        if let Err(error) = self.say(format!("I cannot go on. {problem}"), &[]).await {
            tracing::warn!(incident = %self.incident_id, error = error.message, "the investigator's message was not recorded");
        }
    }

    pub fn pace(&self) -> Duration {
        self.pace
    }

    pub fn incident_id(&self) -> &IncidentId {
        &self.incident_id
    }

    /// Returns the tools that are offered to the investigator now.
    pub async fn tools(&self) -> Result<Vec<Descriptor>> {
        all_descriptors(&self.sitrep, self.caller.rights).await
    }

    /// Calls a tool by name, after a pause. Returns its result or its error, as JSON.
    pub async fn dispatch(&mut self, tool: &str, arguments: String) -> Value {
        tokio::time::sleep(self.pace).await;
        let result = dispatch(
            &self.sitrep,
            self.sitrep.clock(),
            self.caller.clone(),
            tool,
            arguments,
        )
        .await;
        // The session's page follows the focus as an agent's page would, but keeps the incident and its window.
        if let Some(Ok(focus)) = result["focus"].as_str().map(View::parse) {
            self.caller.page = Some(View {
                window: None,
                place: Place::Incident(self.incident_id.clone()),
                ..focus
            });
        }
        result
    }

    /// Calls a tool by type. The result has been cut to its budget, as any agent's is.
    pub async fn call<T: Tool<Output: DeserializeOwned> + Serialize>(
        &mut self,
        tool: T,
    ) -> Result<T::Output> {
        let result = self.call_json(T::NAME, json!(tool)).await?;
        serde_json::from_value(result).map_err(Problem::internal)
    }

    /// Calls a tool whose result is kept as evidence, and fails if it could not be kept.
    pub async fn query<T: Tool<Output: DeserializeOwned> + Serialize>(
        &mut self,
        tool: T,
    ) -> Result<QueryResult<T::Output>> {
        let result = self.call_json(T::NAME, json!(tool)).await?;
        if result.get("evidence_id").is_none() {
            return Err(Problem::unavailable(format!(
                "The result of {} could not be kept as evidence",
                T::NAME
            )));
        }
        serde_json::from_value(result).map_err(Problem::internal)
    }

    async fn call_json(&mut self, tool: &str, mut arguments: Value) -> Result<Value> {
        // The activity feed shows the arguments, and absent ones would only clutter it.
        if let Value::Object(fields) = &mut arguments {
            fields.retain(|_, value| !value.is_null());
        }
        let result = self.dispatch(tool, arguments.to_string()).await;
        match Problem::in_result(&result) {
            Some(problem) => Err(problem),
            None => Ok(result),
        }
    }

    /// Returns the latest messages on the incident, one a line, each quoted as JSON.
    pub async fn recent_messages(&self) -> Result<String> {
        let mut lines = Vec::new();
        for event in self
            .sitrep
            .events
            .activity(Some(&self.incident_id), RECENT_EVENTS)
            .await?
        {
            if let EventBody::Said { text, .. } = &event.body {
                lines.push(format!(
                    "{}: {}",
                    event.actor.name(),
                    json!(format::clip(text, 600))
                ));
            }
        }
        Ok(lines[lines.len().saturating_sub(RECENT_MESSAGES)..].join("\n"))
    }

    /// Adds a message to the timeline, with links to its evidence.
    pub async fn say(&self, text: impl Into<String>, evidence_ids: &[EvidenceId]) -> Result<()> {
        let citations = self.sitrep.events.citations(evidence_ids).await?;
        self.sitrep
            .events
            .record_message(
                self.sitrep.clock(),
                &self.caller.actor,
                &self.incident_id,
                text.into(),
                citations,
            )
            .await
    }

    /// Waits until the request is closed. A stale request is not closed, as it can be refreshed.
    pub async fn wait_for_outcome(&self, id: &ApprovalId) -> Result<Approval> {
        self.wait_until(id, |approval| {
            !approval.status().is_open() && !approval.status().is_undecided()
        })
        .await
    }

    /// Waits for the server's verdict on the recovery. Returns `None` if the request has no recovery to verify.
    pub async fn wait_for_recovery(&self, id: &ApprovalId) -> Result<Option<Recovery>> {
        let is_judged = |approval: &Approval| {
            approval
                .recovery()
                .is_none_or(|recovery| recovery.state != RecoveryState::Verifying)
        };
        Ok(self.wait_until(id, is_judged).await?.recovery().cloned())
    }

    /// Reads the request after every event until `condition` holds. Polling a tool instead would fill the event log.
    async fn wait_until(
        &self,
        id: &ApprovalId,
        condition: impl Fn(&Approval) -> bool,
    ) -> Result<Approval> {
        let mut changes = self.sitrep.events.subscribe();
        loop {
            let approval = self.sitrep.approvals.get(id).await?;
            if condition(&approval) || changes.changed().await.is_err() {
                return Ok(approval);
            }
        }
    }
}
