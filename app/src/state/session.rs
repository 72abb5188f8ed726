//! What holds for as long as the document is loaded.

use std::net::SocketAddr;
use std::sync::Arc;

use leptos::prelude::*;
use leptos::server::SharedValue;
use serde::{Deserialize, Serialize};
use sitrep_model::{Descriptor, Member, Permission, ScenarioId, Time};

use crate::codec::JsonValue;
use crate::ui::shell_word;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Session {
    /// `None` for a program that reads a page with its token.
    pub member: Option<Member>,
    /// The one that the demo plays. A real server has none.
    pub scenario: Option<ScenarioId>,
    pub file: Option<IncidentFile>,
    /// The address that people use.
    pub url: String,
    pub addresses: Addresses,
    /// The tools that are always offered to this person's agent.
    pub tools: Vec<Descriptor>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IncidentFile {
    pub written_at: Time,
    pub is_synthetic: bool,
}

/// What the settings to copy are made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Addresses {
    pub otlp_http: Option<SocketAddr>,
    pub otlp_grpc: Option<SocketAddr>,
    /// In the lab, its checkout service.
    pub lab_cart: Option<String>,
    /// The data folder, which commands have to be given.
    pub data: Option<String>,
}

impl Session {
    pub(super) fn provide() {
        let session =
            SharedValue::<_, JsonValue>::new_with_encoding(Session::of_request).into_inner();
        provide_context(Arc::new(session));
    }

    #[cfg(feature = "ssr")]
    fn of_request() -> Session {
        let request = crate::server::request();
        let mode = &request.sitrep.mode;
        Session {
            member: request.principal.member().cloned(),
            scenario: mode.scenario(),
            file: mode.incident_file().map(|file| IncidentFile {
                written_at: file.now,
                is_synthetic: file.source == "synthetic",
            }),
            url: request.sitrep.origin.clone(),
            addresses: request.addresses.clone(),
            tools: sitrep_core::tools::descriptors(request.principal.rights()),
        }
    }

    /// The browser is sent the server's.
    #[cfg(not(feature = "ssr"))]
    fn of_request() -> Session {
        Session::default()
    }

    /// Returns a command as it has to be typed on the server.
    pub fn command(&self, arguments: &str) -> String {
        match &self.addresses.data {
            Some(folder) => format!("sitrep {arguments} --data {}", shell_word(folder)),
            None => format!("sitrep {arguments}"),
        }
    }
}

pub fn session() -> Arc<Session> {
    expect_context()
}

/// Returns why the person lacks the permission, if they do.
pub fn barred_from(permission: Permission) -> Option<String> {
    let session = session();
    let rights = session.member.as_ref()?.role.rights();
    let problem = rights.require(permission).err()?;
    Some(match session.file {
        Some(_) => "An incident file is read-only.".to_owned(),
        None => problem.to_string(),
    })
}
