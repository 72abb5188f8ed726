//! Adds a note or a hypothesis to an incident.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_model::results::{CheckRow, NoteResult};
use sitrep_model::{Annotations, CheckResult, IncidentId, NoteId, Permission, Place, Result, View};

use super::answer::Answer;
use super::arguments::{Checks, EvidenceIds, Text};
use super::context::Context;
use super::figures::rounded;
use super::tool::Tool;
use crate::hypotheses::{AddedNote, Note};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddIncidentNote {
    /// Plain text: a finding, something ruled out, or a next step.
    pub text: Text<4000>,
    /// The evidence_id of each result that the note rests on.
    pub evidence_ids: Option<EvidenceIds>,
    /// What must hold: each a metric against a value over the last seconds. A version or a filter, such as http.route="/cart", narrows it.
    pub checks: Option<Checks>,
    /// The note_id of a hypothesis that this note disputes.
    pub challenges: Option<NoteId>,
    /// Default: the page's incident, or else the most severe open one.
    pub incident_id: Option<IncidentId>,
}

impl Tool for AddIncidentNote {
    type Output = NoteResult;

    const NAME: &'static str = "add_incident_note";
    const TITLE: &'static str = "Add a note";
    const DESCRIPTION: &'static str = "Adds a note under your name to the incident's timeline, where everyone on the \
        incident sees it at once, with links to the evidence that it cites. \
        It cannot be edited or removed. With checks it is a hypothesis: the server marks it supported, refuted or \
        untestable, returns the figures, and tests it again as data arrives.";
    const ANNOTATIONS: Annotations = Annotations {
        read_only_hint: false,
        untrusted_content_hint: false,
        consequential_hint: false,
    };
    const PERMISSION: Permission = Permission::Note;

    async fn run(self, context: &Context) -> Result<Answer<NoteResult>> {
        let Context {
            sitrep,
            clock,
            caller,
            subject,
            ..
        } = context;
        let incident = context.incident(self.incident_id.as_ref()).await?;
        let note = Note {
            text: self.text.0,
            evidence_ids: self.evidence_ids.unwrap_or_default().0,
            checks: self.checks.unwrap_or_default().0,
            challenges: self.challenges,
        };
        let AddedNote {
            id: note_id,
            hypothesis,
        } = sitrep
            .hypotheses
            .add_note(*clock, &caller.actor, &incident, note)
            .await?;
        let summary = match &hypothesis {
            Some(hypothesis) => format!(
                "Added a hypothesis: {}",
                hypothesis.status.label().to_lowercase()
            ),
            None => "Added a note".to_owned(),
        };
        let mut focus = View::at(Place::Incident(incident.id.clone()));
        if subject.view.place == focus.place {
            focus.window = subject.view.window;
            focus.last = subject.view.last;
        }
        let result = NoteResult {
            note_id,
            incident_id: incident.id,
            status: hypothesis.as_ref().map(|hypothesis| hypothesis.status),
            checks: hypothesis.map(|hypothesis| hypothesis.results.iter().map(check_row).collect()),
        };
        Ok(Answer::new(result, summary, focus))
    }
}

fn check_row(result: &CheckResult) -> CheckRow {
    CheckRow {
        status: result.status(),
        measured: result.measured.as_ref().ok().copied().map(rounded),
        unit: result.unit.clone(),
        text: result.sentence(),
    }
}
