//! The workspace's server functions.

use std::collections::BTreeMap;

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sitrep_model::page::{Completion, Workspace};
use sitrep_model::{
    ApprovalId, CauseKind, EvidenceId, IncidentId, IncidentStatus, Severity, WaitingRequests,
};
#[cfg(feature = "ssr")]
use {
    crate::server::{note_from, request},
    serde_json::json,
    sitrep_core::incidents::IncidentEdit,
    sitrep_core::{pages, tools},
    sitrep_model::{Correction, Permission, Person, Problem, schema_form},
};

use crate::codec::JsonReply;
use crate::pages::functions::IncidentReply;
use crate::reply::{Answer, Done, Given, ReadAnswer, Redirect, Reply};

#[cfg(feature = "ssr")]
const MAX_LEFT_OUT: usize = 100;

#[server(prefix = "/ui", endpoint = "read/workspace", output = JsonReply)]
pub async fn load_workspace(url: String) -> ReadAnswer<Workspace> {
    let request = request();
    let view = request.view(&url)?;
    let page = pages::workspace(&request.sitrep, request.clock(), &view);
    request.read(page).await
}

/// Lists ways to go on with what is typed in the filter bar of the page at `url`.
#[server(prefix = "/ui", endpoint = "read/completions", output = JsonReply)]
pub async fn load_completions(
    url: String,
    text: Option<String>,
    is_grouping: bool,
) -> ReadAnswer<Vec<Completion>> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().data_time;
    let text = text.unwrap_or_default();
    let found = pages::completions(&request.sitrep, now, &view, &text, is_grouping);
    request.read(found).await
}

#[cfg(feature = "ssr")]
async fn commander_named(name: &str) -> Result<Option<Person>, Problem> {
    if name.is_empty() {
        return Ok(None);
    }
    let member = request().sitrep.access.member_named(name).await?;
    if !member.role.may(Permission::Manage) {
        let message = format!("{name} is only a viewer");
        return Err(Problem::invalid(message, "Choose a responder."));
    }
    Ok(Some(member.person))
}

/// Changes one field. `commander` is a person's name, or empty for nobody. `was` is the value that the person saw, so
/// that an edit cannot replace a later one unseen.
#[server(prefix = "/ui", endpoint = "incidents/edit", output = JsonReply)]
pub async fn edit_incident(
    id: IncidentId,
    severity: Option<Severity>,
    status: Option<IncidentStatus>,
    #[server(default)] commander: Given,
    was: Option<String>,
    #[server(default)] requests: WaitingRequests,
) -> Answer<IncidentReply> {
    let request = request();
    let sitrep = &request.sitrep;
    let clock = request.clock();
    let was = was.as_deref();
    let edit = match (severity, status, commander.0) {
        (None, Some(IncidentStatus::Resolved), None) => {
            let member = request.member()?;
            let resolved = sitrep
                .gate
                .resolve_incident(clock, member, &id, was, requests);
            return Ok(resolved.await?.into());
        }
        (Some(severity), None, None) => IncidentEdit::Severity(severity),
        (None, Some(status), None) => IncidentEdit::Status(status),
        (None, None, Some(name)) => IncidentEdit::Commander(commander_named(&name).await?),
        _ => {
            let hint = "Send severity, status or commander.";
            return Err(Problem::invalid("An edit changes one field", hint).into());
        }
    };
    let actor = request.actor();
    let edited = sitrep.incidents.edit(clock, &actor, &id, edit, was);
    Ok(edited.await?.into())
}

#[server(prefix = "/ui", endpoint = "incidents/resolve", output = JsonReply)]
pub async fn resolve_incident(
    id: IncidentId,
    #[server(default)] requests: WaitingRequests,
) -> Answer<IncidentReply> {
    let status = Some(IncidentStatus::Resolved);
    edit_incident(id, None, status, Given(None), None, requests).await
}

#[server(prefix = "/ui", endpoint = "incidents/reopen", output = JsonReply)]
pub async fn reopen_incident(id: IncidentId) -> Answer<IncidentReply> {
    let status = Some(IncidentStatus::Open);
    edit_incident(id, None, status, Given(None), None, WaitingRequests::Keep).await
}

#[server(prefix = "/ui", endpoint = "incidents/merge", output = JsonReply)]
pub async fn merge_incident(id: IncidentId, into: IncidentId) -> Answer<IncidentReply> {
    let request = request();
    let incidents = &request.sitrep.incidents;
    let whole = incidents.merge(request.clock(), request.person()?, &id, &into);
    Ok(IncidentReply::leading_to(whole.await?))
}

#[server(prefix = "/ui", endpoint = "incidents/split", output = JsonReply)]
pub async fn split_incident(
    id: IncidentId,
    #[server(default)] services: Vec<String>,
) -> Answer<IncidentReply> {
    let request = request();
    let alerts = &request.sitrep.alerts;
    let opened = alerts.split(request.clock(), request.person()?, &id, &services);
    Ok(IncidentReply::leading_to(opened.await?))
}

/// Runs the query behind a view as a tool call, so that it can be cited. `arguments` is a JSON object.
#[server(prefix = "/ui", endpoint = "evidence/save", output = JsonReply)]
pub async fn save_evidence(tool: String, arguments: String) -> Answer<Redirect> {
    let is_query = tools::every_descriptor()
        .iter()
        .any(|it| it.name == tool && it.annotations.read_only_hint);
    let arguments = serde_json::from_str(&arguments).ok().filter(|_| is_query);
    let arguments =
        arguments.ok_or_else(|| Problem::invalid("That is no query", "Reload the page."))?;
    Ok(Redirect {
        next: request().evidence_of(&tool, arguments).await?,
        reload: false,
    })
}

/// A check as its form has it. The fields stay text, for the tool to refuse by name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckFields {
    service: String,
    version: Option<String>,
    filter: Option<String>,
    metric: String,
    op: String,
    value: Option<String>,
    last_seconds: u32,
}

/// Adds a note with one check. A note that `challenges` a hypothesis need not have the check's value.
#[server(prefix = "/ui", endpoint = "incidents/hypothesis", output = JsonReply)]
pub async fn add_hypothesis(
    id: IncidentId,
    challenges: Option<String>,
    text: String,
    check: CheckFields,
) -> Answer<Done> {
    let mut note = json!({ "incident_id": id, "text": text, "challenges": challenges });
    if let Some(bound) = &check.value {
        let mut fields = json!(check);
        if let Ok(number) = bound.parse::<f64>() {
            fields["value"] = number.into();
        }
        note["checks"] = json!([fields]);
    }
    request().call_tool("add_incident_note", note).await?;
    Ok(Done {})
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposed {
    pub approval_id: ApprovalId,
}

impl Reply for Proposed {}

#[server(prefix = "/ui", endpoint = "approvals/propose", output = JsonReply)]
pub async fn propose_rollback(
    service: String,
    to_version: String,
    reason: String,
    evidence: Option<EvidenceId>,
) -> Answer<Proposed> {
    let proposal = json!({
        "service": service,
        "to_version": to_version,
        "reason": reason,
        "evidence_ids": evidence.as_slice(),
    });
    let result = request().call_tool("propose_rollback", proposal).await?;
    Ok(serde_json::from_value(result).map_err(Problem::internal)?)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ActionReply {
    pub request_id: ApprovalId,
    pub status: String,
    #[serde(default)]
    result: Value,
}

impl Reply for ActionReply {}

/// Runs an upstream's tool. Its arguments are the JSON in `raw`, or else the `fields` that were made from its schema.
#[server(prefix = "/ui", endpoint = "incidents/action", output = JsonReply)]
pub async fn run_action(
    id: IncidentId,
    #[server(default)] action: String,
    reason: Option<String>,
    raw: Option<String>,
    #[server(default)] fields: BTreeMap<String, String>,
) -> Answer<ActionReply> {
    let request = request();
    let now = request.clock().wall_time;
    let definition = request.sitrep.upstreams.definition(now, &action).await?;
    let mut fields = fields;
    fields.extend(raw.map(|json| (schema_form::RAW_FIELD.to_owned(), json)));
    let typed = |key: &str| fields.get(key).cloned();
    let evidence = request.page.as_ref().and_then(|page| page.evidence.clone());
    let call = json!({
        "action": action,
        "arguments": schema_form::arguments(&definition.input_schema, typed)?,
        "reason": reason,
        "evidence_ids": evidence.as_slice(),
        "incident_id": id,
    });
    let result = request.call_tool("run_action", call).await?;
    Ok(serde_json::from_value(result).map_err(Problem::internal)?)
}

/// Corrects what is remembered of an incident. `left_out` has the ids of attempts that had nothing to do with it.
#[server(prefix = "/ui", endpoint = "incidents/memory", output = JsonReply)]
pub async fn correct_memory(
    id: IncidentId,
    cause: CauseKind,
    culprit: String,
    note: Option<String>,
    #[server(default)] left_out: Vec<String>,
) -> Answer<Done> {
    let request = request();
    if left_out.len() > MAX_LEFT_OUT {
        let message = format!("At most {MAX_LEFT_OUT} attempts can be left out");
        return Err(Problem::invalid(message, "Leave out fewer.").into());
    }
    let person = request.person()?;
    let correction = Correction {
        by: person.clone(),
        cause,
        culprit: culprit.trim().chars().take(200).collect(),
        note: note_from(note)?.unwrap_or_default(),
        left_out,
    };
    let memories = &request.sitrep.memories;
    memories
        .correct(request.clock(), person, &id, Some(correction))
        .await?;
    Ok(Done {})
}

#[server(prefix = "/ui", endpoint = "incidents/memory/delete", output = JsonReply)]
pub async fn delete_memory(id: IncidentId) -> Answer<Done> {
    let request = request();
    let memories = &request.sitrep.memories;
    memories
        .correct(request.clock(), request.person()?, &id, None)
        .await?;
    Ok(Done {})
}
