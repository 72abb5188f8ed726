//! Returns an incident with its brief, alerts, notes and hypotheses.

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_model::format::clip_middle;
use sitrep_model::results::{
    ActionRequestRow, AlertRow, ChosenBy, HypothesisRow, IncidentResult, NoteRow, OtherIncidentRow,
    RollbackSummary,
};
use sitrep_model::{
    Alert, Annotations, EventBody, GivenTime, Hypothesis, IncidentId, MINUTE, NoteId, Permission,
    Place, Recall, Result, View,
};

use super::answer::Answer;
use super::brief::{brief_summary, similar_incidents, unavailable_brief};
use super::context::Context;
use super::figures::{health_summary, rounded};
use super::tool::{READ_ONLY, Tool};
use crate::telemetry::{Deadline, ensure_unambiguous, tolerate_source_error};

const NOTES_SHOWN: usize = 5;
const ALERTS_SHOWN: usize = 5;
const HYPOTHESES_SHOWN: usize = 5;
const OTHER_INCIDENTS_SHOWN: usize = 5;
const ACTIONS_SHOWN: u32 = 3;
const BUDGETS_SHOWN: usize = 2;
const REASONS_SHOWN: usize = 3;
/// A longer link would crowd the brief out of the result.
const MAX_RUNBOOK: usize = 200;
const LABELS_SHOWN: usize = 10;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetIncident {
    /// Default: the page's incident, or else the most severe open one.
    pub incident_id: Option<IncidentId>,
    /// Start of the brief's window: RFC 3339 with an offset, or such as now-15m. Default: the incident's window.
    #[schemars(with = "Option<String>")]
    pub from: Option<GivenTime>,
    /// End: RFC 3339 with an offset, or now.
    #[schemars(with = "Option<String>")]
    pub to: Option<GivenTime>,
}

impl Tool for GetIncident {
    type Output = IncidentResult;

    const NAME: &'static str = "get_incident";
    const TITLE: &'static str = "Read the incident";
    const DESCRIPTION: &'static str = "Returns an incident's severity, status, alerts, notes and hypotheses, whether a \
        person has approved or rejected the latest rollback request, and the brief that the server computes: what is \
        broken and since when, ranked suspects with evidence for and against, how likely each recent change is to be \
        the cause, and what could not be checked. A verdict of inconclusive means that the data cannot tell.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;
    // Part of a link is of no use.
    const PROTECTED_FIELDS: &'static [&'static str] = &["link", "runbook"];
    const FAVOURED_FIELDS: &'static [&'static str] = &["brief", "similar"];

    async fn run(self, context: &Context) -> Result<Answer<IncidentResult>> {
        let Context {
            sitrep,
            subject,
            clock,
            caller,
            ..
        } = context;
        let now = clock.data_time;
        let incident = context.incident(self.incident_id.as_ref()).await?;
        let alerts = sitrep
            .alerts
            .of_incident(&incident.id, ALERTS_SHOWN)
            .await?;
        let hypotheses = sitrep.hypotheses.list(Some(&incident.id)).await?;
        let mut notes = latest_notes(context, &incident.id, &hypotheses).await?;
        let truncated = notes.len() > NOTES_SHOWN
            || hypotheses.len() > HYPOTHESES_SHOWN
            || alerts.total > alerts.items.len();
        notes.truncate(NOTES_SHOWN);

        let mut focus = View::at(Place::Incident(incident.id.clone()));
        let is_on_its_page = caller
            .page
            .as_ref()
            .is_some_and(|page| page.place == focus.place);
        let chosen = match self.incident_id {
            Some(_) => ChosenBy::Id,
            None if is_on_its_page => ChosenBy::Page,
            None => ChosenBy::Severity,
        };
        let incidents = sitrep
            .incidents
            .first_referenced(OTHER_INCIDENTS_SHOWN as u32 + 1)
            .await?;
        let others = incidents
            .into_iter()
            .filter(|other| other.id != incident.id && other.merged_into.is_none())
            .take(OTHER_INCIDENTS_SHOWN);
        let other_incidents = others
            .map(|other| OtherIncidentRow {
                id: other.id,
                environment: other.environment,
                status: other.status,
            })
            .collect();
        let chosen_window = context.chosen_beside(incident.window(now), self.from, self.to)?;
        if let Some(chosen) = chosen_window {
            focus = chosen.shown_in(focus);
        }
        let own_subject = sitrep.incidents.subject(now, &focus).await?;
        let deadline = Deadline::for_parts();
        let telemetry = &sitrep.telemetry;
        let service = telemetry
            .recorded_service(incident.environment.as_deref(), &incident.service)
            .await?;
        let health = async {
            match chosen_window {
                Some(chosen) => {
                    telemetry
                        .health_within(deadline, now, &service, chosen.window)
                        .await
                }
                None => {
                    telemetry
                        .incident_health_within(deadline, now, &incident)
                        .await
                }
            }
        };
        let (outcome, health) = tokio::join!(sitrep.briefs.for_tool(now, &own_subject), health);
        let health = health?;
        let (brief, recall) = match outcome.shared() {
            Ok(shared) => {
                let recall =
                    sitrep
                        .memories
                        .recall_with(&shared.signature, now, &incident, &shared.brief);
                (
                    brief_summary(&shared.brief, &incident.service),
                    tolerate_source_error(deadline.bound(recall).await)?.unwrap_or_default(),
                )
            }
            Err(reason) => (
                unavailable_brief(reason, own_subject.window()),
                Recall::default(),
            ),
        };
        let full_brief = outcome.shared().ok().map(|shared| &shared.brief);
        let mut error_budgets = sitrep.slos.spent_by(now, &incident, full_brief).await?;
        error_budgets.truncate(BUDGETS_SHOWN);
        let latest_approval = sitrep
            .approvals
            .latest_rollback(context.environment(), Some(&incident.id))
            .await?;
        let approval = sitrep
            .recoveries
            .with_later_change(now, latest_approval)
            .await?;
        let actions = sitrep
            .approvals
            .tool_calls(Some(&incident.id), ACTIONS_SHOWN)
            .await?;
        let reasons: IndexSet<String> = alerts
            .services
            .iter()
            .filter_map(|it| it.reason.clone())
            .collect();
        let result = IncidentResult {
            incident_id: incident.id.clone(),
            chosen,
            title: incident.title.clone(),
            severity: incident.severity,
            status: incident.status,
            merged_into: incident.merged_into.clone(),
            commander: incident
                .commander
                .as_ref()
                .map(|person| person.name.clone()),
            service: incident.service.clone(),
            owner: sitrep
                .alerts
                .owner_of(&service.environment, &incident.service)
                .await?,
            grouped_because: reasons.into_iter().take(REASONS_SHOWN).collect(),
            opened_at: incident.opened_at,
            ended_at: incident.ended_at,
            duration_minutes: incident.duration(now) / MINUTE,
            health: health_summary(&health),
            approval: approval.as_ref().and_then(RollbackSummary::of),
            brief,
            error_budgets,
            hypotheses: hypotheses
                .iter()
                .rev()
                .take(HYPOTHESES_SHOWN)
                .map(hypothesis_row)
                .collect(),
            alerts_total: alerts.total,
            alerts_firing: alerts.firing,
            alerts: alerts.items.iter().map(alert_row).collect(),
            notes,
            other_incidents,
            similar: (recall.total > 0).then(|| similar_incidents(&recall)),
            actions: actions.iter().map(ActionRequestRow::from).collect(),
        };

        let summary = format!(
            "{} on {}, {}. {}",
            incident.severity.name(),
            incident.service,
            incident.status.name(),
            result.brief.summary
        );
        if is_on_its_page && chosen_window.is_none() {
            focus.window = subject.view.window;
            focus.last = subject.view.last;
        }
        let is_silent = service.dates().is_none();
        let directory = sitrep.telemetry.directory(context.environment()).await?;
        let ambiguity = ensure_unambiguous(&directory, &incident.service).err();
        let hint = match sitrep.telemetry.sources().problems().pop().or(ambiguity) {
            Some(problem) => Some(problem.to_string()),
            None => is_silent
                .then(|| format!("No telemetry has arrived from {} yet.", incident.service)),
        };
        Ok(Answer::new(result, summary, focus)
            .with_query(own_subject.window(), truncated)
            .with_hint(hint)
            .with_hint(outcome.caveat(now)))
    }
}

/// Returns the latest notes that are not hypotheses, newest first. It reads one more than is shown, to tell if there are more.
async fn latest_notes(
    context: &Context,
    incident_id: &IncidentId,
    hypotheses: &[Hypothesis],
) -> Result<Vec<NoteRow>> {
    let mut notes = Vec::new();
    for event in context
        .sitrep
        .events
        .notes(incident_id, NOTES_SHOWN as u32 + 1)
        .await?
        .into_iter()
        .rev()
    {
        let EventBody::NoteAdded { text, .. } = event.body else {
            continue;
        };
        let id = NoteId::of_event(event.seq);
        if hypotheses.iter().all(|hypothesis| hypothesis.id != id) {
            notes.push(NoteRow {
                time: event.time,
                by: event.actor.name().to_owned(),
                text: clip_middle(&text, 400),
            });
        }
    }
    Ok(notes)
}

fn hypothesis_row(hypothesis: &Hypothesis) -> HypothesisRow {
    HypothesisRow {
        note_id: hypothesis.id.clone(),
        text: clip_middle(&hypothesis.text, 120),
        status: hypothesis.status,
        measured: hypothesis
            .results
            .iter()
            .map(|result| result.measured.as_ref().ok().copied().map(rounded))
            .collect(),
        challenge: hypothesis
            .challenges
            .last()
            .map(|latest| clip_middle(&latest.text, 120)),
    }
}

fn alert_row(alert: &Alert) -> AlertRow {
    let labels = alert
        .labels
        .iter()
        .filter(|(key, _)| key != "alertname")
        .take(LABELS_SHOWN);
    let labels: Vec<String> = labels
        .map(|(key, text)| format!("{key}={}", clip_middle(text, 60)))
        .collect();
    AlertRow {
        name: alert.name.clone(),
        status: alert.status().to_owned(),
        time: alert.started_at,
        resolved_at: alert.resolved_at,
        source: alert.source,
        summary: alert.headline().to_owned(),
        labels: clip_middle(&labels.join(", "), 300),
        description: alert
            .description
            .as_ref()
            .map(|text| clip_middle(text, 200)),
        value: alert.value.as_ref().map(|text| clip_middle(text, 200)),
        runbook: alert.runbook.clone().filter(|url| url.len() <= MAX_RUNBOOK),
        acknowledged_by: alert.acknowledged_by.clone(),
    }
}
