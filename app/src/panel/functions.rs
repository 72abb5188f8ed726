//! The panel's server functions.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use sitrep_model::page::Investigation;
use sitrep_model::{ApprovalId, EvidenceId, IncidentId};
#[cfg(feature = "ssr")]
use {
    crate::server::request,
    serde_json::json,
    sitrep_core::investigator::Assignment,
    sitrep_core::{pages, tools},
    sitrep_model::{Permission, Place},
};

use crate::codec::JsonReply;
use crate::reply::{Answer, Done, ReadAnswer};

/// `approved` is the request that the person has just approved on the page at `path`.
#[server(prefix = "/ui", endpoint = "read/investigation", output = JsonReply)]
pub async fn load_investigation(
    path: String,
    environment: Option<String>,
    approved: Option<ApprovalId>,
) -> ReadAnswer<Investigation> {
    let request = request();
    let sitrep = &request.sitrep;
    let page = sitrep_model::View {
        environment,
        ..sitrep_model::View::at(Place::parse(&path).unwrap_or_default())
    };
    let read = pages::investigation(sitrep, request.clock(), page, approved);
    let mut investigation = match request.read(read).await? {
        Ok(investigation) => investigation,
        failed => return Ok(failed),
    };
    if let Some(incident) = &investigation.incident {
        investigation.investigator_running = request.investigator.is_working_on(&incident.id);
    }
    investigation.data_version = request.data_version.clone();
    investigation.model = request.investigator.model_name().map(str::to_owned);
    // A demo that nobody has touched has exactly the twelve.
    if !sitrep.mode.is_demo() || !investigation.activity.is_empty() {
        let further = tools::further_descriptors(sitrep, request.principal.rights());
        investigation.more_tools = further.await.unwrap_or_default();
    }
    if investigation.place.is_of_monitoring() {
        let monitoring = tools::monitoring_descriptors(request.principal.rights());
        investigation.more_tools.extend(monitoring);
    }
    Ok(Ok(investigation))
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InvestigatorCommand {
    Start,
    Stop,
    Ask,
}

/// `tab` names the browser tab that follows the investigator's calls.
#[server(prefix = "/ui", endpoint = "incidents/investigator", output = JsonReply)]
pub async fn command_investigator(
    id: IncidentId,
    action: InvestigatorCommand,
    tab: Option<String>,
    #[server(default)] text: String,
) -> Answer<Done> {
    let request = request();
    let assignment = Assignment {
        person: request.person()?.clone(),
        incident_id: id.clone(),
        tab: tab.filter(|tab| (1..=32).contains(&tab.len())),
    };
    let investigator = &request.investigator;
    match action {
        InvestigatorCommand::Start => investigator.start(assignment).await?,
        InvestigatorCommand::Stop => investigator.stop(&assignment.person, &id).await?,
        InvestigatorCommand::Ask => investigator.ask(assignment, text).await?,
    }
    Ok(Done {})
}

/// Adds the text as a note that cites `evidence`, or with `ask` puts it to the investigator.
#[server(prefix = "/ui", endpoint = "incidents/message", output = JsonReply)]
pub async fn send_message(
    id: IncidentId,
    text: String,
    evidence: Option<EvidenceId>,
    tab: Option<String>,
    #[server(default)] ask: bool,
) -> Answer<Done> {
    // A form without scripts sends each line break as two characters.
    let text = text.replace("\r\n", "\n");
    if ask {
        request().principal.rights().require(Permission::Manage)?;
        return command_investigator(id, InvestigatorCommand::Ask, tab, text).await;
    }
    let note = json!({ "incident_id": id, "text": text, "evidence_ids": evidence.as_slice() });
    request().call_tool("add_incident_note", note).await?;
    Ok(Done {})
}
