//! The server functions of these pages.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use sitrep_model::page::{AuditPage, Fleet, Home, IncidentList, Infrastructure, Queue, Request};
use sitrep_model::{Incident, IncidentId, IncidentStatus, Severity, Time};
#[cfg(feature = "ssr")]
use {
    crate::server::{request, zone_named},
    sitrep_core::incidents::Declaration,
    sitrep_core::pages,
    sitrep_model::{Place, Problem, Zone},
};

use crate::codec::JsonReply;
use crate::reply::{Answer, Next, ReadAnswer, Reply};

#[server(prefix = "/ui", endpoint = "read/home", output = JsonReply)]
pub async fn load_home(url: String) -> ReadAnswer<Home> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().data_time;
    request.read(pages::home(&request.sitrep, now, &view)).await
}

#[server(prefix = "/ui", endpoint = "read/incidents", output = JsonReply)]
pub async fn load_incidents(url: String) -> ReadAnswer<IncidentList> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().data_time;
    let list = pages::incidents(&request.sitrep, now, &view);
    request.read(list).await
}

#[server(prefix = "/ui", endpoint = "read/services", output = JsonReply)]
pub async fn load_services(url: String) -> ReadAnswer<Fleet> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().data_time;
    request
        .read(pages::services(&request.sitrep, now, &view))
        .await
}

#[server(prefix = "/ui", endpoint = "read/infrastructure", output = JsonReply)]
pub async fn load_infrastructure(url: String) -> ReadAnswer<Infrastructure> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().data_time;
    let page = pages::infrastructure(&request.sitrep, now, &view);
    request.read(page).await
}

/// Returns whether any telemetry has arrived.
#[server(prefix = "/ui", endpoint = "read/connect", output = JsonReply)]
pub async fn load_connect(url: String) -> ReadAnswer<bool> {
    let request = request();
    request.view(&url)?;
    let services = request.read(request.sitrep.telemetry.sources().services_seen());
    Ok(services.await?.map(|services| !services.is_empty()))
}

#[server(prefix = "/ui", endpoint = "read/queue", output = JsonReply)]
pub async fn load_queue(url: String) -> ReadAnswer<Queue> {
    let request = request();
    request.view(&url)?;
    request
        .read(pages::queue(&request.sitrep, request.clock()))
        .await
}

#[server(prefix = "/ui", endpoint = "read/request", output = JsonReply)]
pub async fn load_request(url: String) -> ReadAnswer<Request> {
    let request = request();
    let Place::Approval(id) = request.view(&url)?.place else {
        return Err(Problem::not_found("That is no request's page", "Check the address.").into());
    };
    let read = async {
        let approval = request.sitrep.approvals.get(&id).await?;
        pages::request(&request.sitrep, request.clock(), approval).await
    };
    request.read(read).await
}

#[server(prefix = "/ui", endpoint = "read/audit", output = JsonReply)]
pub async fn load_audit(url: String) -> ReadAnswer<AuditPage> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().wall_time;
    let page = pages::audit(&request.sitrep, now, &view);
    request.read(page).await
}

/// An incident as the routes describe it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IncidentReply {
    id: IncidentId,
    title: String,
    severity: Severity,
    status: IncidentStatus,
    service: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    environment: Option<String>,
    opened_at: Time,
    ended_at: Option<Time>,
    commander: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    merged_into: Option<IncidentId>,
    /// The incident's page, if the person should go there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

impl From<Incident> for IncidentReply {
    fn from(incident: Incident) -> IncidentReply {
        IncidentReply {
            id: incident.id,
            title: incident.title,
            severity: incident.severity,
            status: incident.status,
            service: incident.service,
            environment: incident.environment,
            opened_at: incident.opened_at,
            ended_at: incident.ended_at,
            commander: incident.commander.map(|person| person.name),
            merged_into: incident.merged_into,
            next: None,
        }
    }
}

#[cfg(feature = "ssr")]
impl IncidentReply {
    pub(crate) fn leading_to(incident: Incident) -> IncidentReply {
        IncidentReply {
            next: Some(Place::Incident(incident.id.clone()).path()),
            ..incident.into()
        }
    }
}

impl Reply for IncidentReply {
    fn next(&self) -> Next {
        self.next.clone().map_or(Next::Stay, Next::Open)
    }
}

/// `zone` is the IANA name of the zone of times that have no offset. Without it they are in UTC.
#[server(prefix = "/ui", endpoint = "incidents/declare", output = JsonReply)]
pub async fn declare_incident(
    title: String,
    service: String,
    environment: Option<String>,
    severity: Severity,
    from: Option<String>,
    to: Option<String>,
    zone: Option<String>,
) -> Answer<IncidentReply> {
    let request = request();
    let clock = request.clock();
    let zone = match zone {
        Some(name) => zone_named(&name, clock.wall_time).ok_or_else(|| {
            Problem::invalid(
                format!("{name:?} is not a time zone"),
                "Give a name such as Europe/Berlin.",
            )
        })?,
        None => Zone::utc(),
    };
    let time = |field: Option<String>| match field.as_deref() {
        None | Some("") => Ok(None),
        Some(text) => match zone.parse_field(text) {
            Ok(time) => Ok(Some(time)),
            Err(cause) => Err(Problem::invalid(cause, "Correct that time.")),
        },
    };
    let declaration = Declaration {
        title,
        service,
        environment: environment.filter(|name| !name.is_empty()),
        severity,
        from: time(from)?,
        to: time(to)?,
    };
    let incidents = &request.sitrep.incidents;
    let incident = incidents
        .declare(clock, request.person()?, declaration)
        .await?;
    Ok(IncidentReply::leading_to(incident))
}

/// A sentence on how each target took its test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tested {
    pub outcomes: Vec<Result<String, String>>,
}

impl Reply for Tested {}

#[server(prefix = "/ui", endpoint = "notices/test", output = JsonReply)]
pub async fn send_test_notices() -> Answer<Tested> {
    let Some(send) = request().test_notices else {
        let hint = "Add one to the --config file, and restart.";
        return Err(Problem::conflict("The settings have no [[notify]]", hint).into());
    };
    Ok(Tested {
        outcomes: send().await,
    })
}
