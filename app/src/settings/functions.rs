//! The server functions of the settings page: passkeys, links, invites, tokens, roles and upstream tools.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use sitrep_model::Role;
use sitrep_model::page::Settings;
#[cfg(feature = "ssr")]
use {
    crate::server::request,
    sitrep_core::access::{Authority, CredentialRequest, PasskeyInput},
    sitrep_core::{pages, parse_duration},
    sitrep_model::{Permission, Person, PersonId, Problem, Rights, TimeDelta, TokenRole},
};

use crate::codec::JsonReply;
use crate::reply::{Answer, Done, ReadAnswer, Reply, Step};

/// A link or token that was just made, and is shown only once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Secret {
    pub secret: String,
    pub purpose: String,
}

impl Reply for Secret {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoleReply {
    role: Role,
}

impl Reply for RoleReply {}

#[server(prefix = "/ui", endpoint = "read/settings", output = JsonReply)]
pub async fn load_settings(url: String) -> ReadAnswer<Settings> {
    let request = request();
    request.view(&url)?;
    let now = request.clock().wall_time;
    let settings = pages::settings(&request.sitrep, now, &request.principal);
    request.read(settings).await
}

/// Reads a number from a route's path, where it comes as text.
#[cfg(feature = "ssr")]
fn parse_id(id: &str) -> Result<i64, Problem> {
    id.parse()
        .map_err(|_| Problem::invalid(format!("{id:?} is not an id"), "An id here is a number."))
}

#[cfg(feature = "ssr")]
async fn person_with(id: &str) -> Result<Person, Problem> {
    let sitrep = request().sitrep;
    Ok(sitrep.access.member(PersonId(parse_id(id)?)).await?.person)
}

#[cfg(feature = "ssr")]
fn parse_lifetime(field: Option<String>) -> Result<Option<TimeDelta>, Problem> {
    match field.as_deref() {
        None | Some("") => Ok(None),
        Some(text) => parse_duration(text)
            .map(Some)
            .map_err(|cause| Problem::invalid(cause, "Give a length such as 12h or 7d.")),
    }
}

#[cfg(feature = "ssr")]
async fn grant(credential: CredentialRequest, passkey: Option<String>) -> Answer<Step<Secret>> {
    let request = request();
    let passkey = PasskeyInput::read(passkey.as_deref())?;
    let authority = Authority::Tab(request.member()?, &passkey);
    let prefix = credential.url_prefix(&request.sitrep.origin);
    let purpose = credential.purpose().to_string();
    let access = &request.sitrep.access;
    let step = access.grant(request.clock(), authority, credential).await?;
    let step = step.map(|secret| Secret {
        secret: format!("{prefix}{secret}"),
        purpose,
    });
    Ok(step.into())
}

#[server(prefix = "/ui", endpoint = "passkeys/add", output = JsonReply)]
pub async fn add_passkey(passkey: Option<String>) -> Answer<Step<Done>> {
    let request = request();
    let passkey = PasskeyInput::read(passkey.as_deref())?;
    let access = &request.sitrep.access;
    let step = access
        .add_passkey(request.clock(), request.person()?, &passkey)
        .await?;
    Ok(step.map(|()| Done {}).into())
}

#[server(prefix = "/ui", endpoint = "passkeys/remove", output = JsonReply)]
pub async fn remove_passkey(id: String) -> Answer<Done> {
    let request = request();
    let access = &request.sitrep.access;
    access
        .remove_passkey(request.clock(), request.person()?, parse_id(&id)?)
        .await?;
    Ok(Done {})
}

#[server(prefix = "/ui", endpoint = "credentials/invite", output = JsonReply)]
pub async fn create_invite(
    role: Role,
    expires: Option<String>,
    passkey: Option<String>,
) -> Answer<Step<Secret>> {
    let lifetime = parse_lifetime(expires)?;
    grant(CredentialRequest::Invite { role, lifetime }, passkey).await
}

/// `scopes` are separated by commas. They decide whether the token is an agent's or a sender's.
#[server(prefix = "/ui", endpoint = "credentials/token", output = JsonReply)]
pub async fn create_token(
    name: String,
    scopes: String,
    expires: Option<String>,
    passkey: Option<String>,
) -> Answer<Step<Secret>> {
    let parsed: Result<Vec<Permission>, String> = scopes
        .split(',')
        .map(|scope| scope.trim().parse())
        .collect();
    let scopes = Rights::from(parsed.map_err(|cause| {
        let hint = format!(
            "An agent can have {}, and a sender {}.",
            Rights::AGENT.names(),
            Rights::INGEST.names()
        );
        Problem::invalid(cause, hint)
    })?);
    let role = if scopes.is_within(Rights::INGEST) {
        TokenRole::Ingest
    } else {
        TokenRole::Agent
    };
    let token = CredentialRequest::Token {
        name,
        role,
        scopes,
        owner: Some(request().person()?.clone()),
        lifetime: parse_lifetime(expires)?,
    };
    grant(token, passkey).await
}

#[server(prefix = "/ui", endpoint = "credentials/revoke", output = JsonReply)]
pub async fn revoke_credential(id: String) -> Answer<Done> {
    let request = request();
    let authority = Authority::Tab(request.member()?, &PasskeyInput::Nothing);
    let access = &request.sitrep.access;
    access
        .revoke(request.clock(), authority, parse_id(&id)?)
        .await?;
    Ok(Done {})
}

#[server(prefix = "/ui", endpoint = "people/sign-in-link", output = JsonReply)]
pub async fn create_sign_in_link(id: String, passkey: Option<String>) -> Answer<Step<Secret>> {
    let holder = person_with(&id).await?;
    grant(CredentialRequest::SignInLink(holder), passkey).await
}

#[server(prefix = "/ui", endpoint = "people/passkey-link", output = JsonReply)]
pub async fn create_passkey_link(id: String, passkey: Option<String>) -> Answer<Step<Secret>> {
    let holder = person_with(&id).await?;
    grant(CredentialRequest::PasskeyLink(holder), passkey).await
}

#[server(prefix = "/ui", endpoint = "people/role", output = JsonReply)]
pub async fn set_role(id: String, role: Role, passkey: Option<String>) -> Answer<Step<RoleReply>> {
    let request = request();
    let passkey = PasskeyInput::read(passkey.as_deref())?;
    let authority = Authority::Tab(request.member()?, &passkey);
    let id = PersonId(parse_id(&id)?);
    let access = &request.sitrep.access;
    let step = access
        .set_role(request.clock(), authority, id, role)
        .await?;
    Ok(step.map(|member| RoleReply { role: member.role }).into())
}

#[server(prefix = "/ui", endpoint = "people/remove", output = JsonReply)]
pub async fn remove_person(id: String) -> Answer<Done> {
    let request = request();
    let authority = Authority::Tab(request.member()?, &PasskeyInput::Nothing);
    let id = PersonId(parse_id(&id)?);
    let access = &request.sitrep.access;
    access.remove_person(request.clock(), authority, id).await?;
    Ok(Done {})
}

/// Accepts the changed definition of an upstream tool. `fingerprint` names the one that the person read.
#[server(prefix = "/ui", endpoint = "actions/accept", output = JsonReply)]
pub async fn accept_action(
    action: String,
    fingerprint: String,
    passkey: Option<String>,
) -> Answer<Step<Done>> {
    let request = request();
    let passkey = PasskeyInput::read(passkey.as_deref())?;
    let authority = Authority::Tab(request.member()?, &passkey);
    let upstreams = &request.sitrep.upstreams;
    let step = upstreams
        .accept_change(request.clock(), authority, &action, &fingerprint)
        .await?;
    Ok(step.map(|()| Done {}).into())
}
