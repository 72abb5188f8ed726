//! Judging a version by an incident's signature, and editing that signature.
//!
//! The page's forms post to these routes too. Server functions would each add their own code to the wasm.

use axum::Extension;
use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;
use sitrep_core::signatures::CheckEdit;
use sitrep_model::{
    Actor, CheckKind, CheckSubject, Filter, IncidentId, Principal, Problem, Result, Verification,
};

use crate::http::auth::SignedIn;
use crate::http::reply::{ApiError, Submission};
use crate::http::state::Server;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VersionFields {
    version: String,
    environment: Option<String>,
}

async fn judge(
    server: &Server,
    asked_by: &Actor,
    id: &IncidentId,
    fields: &VersionFields,
) -> Result<Verification> {
    let sitrep = server.sitrep();
    let environment = fields.environment.as_deref();
    let verification =
        sitrep
            .signatures
            .verify(sitrep.clock(), asked_by, id, &fields.version, environment);
    Ok(Box::pin(verification).await?.with_origin(&sitrep.origin))
}

/// Answers with status 200 for every verdict.
pub async fn verify(
    State(server): State<Server>,
    Extension(principal): Extension<Principal>,
    Path(id): Path<IncidentId>,
    query: Result<Query<VersionFields>, QueryRejection>,
) -> Result<Json<Verification>, ApiError> {
    let hint = "Give version, and environment unless it is the incident's.";
    let Query(fields) = query.map_err(|rejection| Problem::invalid(rejection.body_text(), hint))?;
    // Any site can make a browser send a GET, so it is never taken for a person's own act.
    let asked_by = match principal.actor() {
        Actor::Person(_) => Actor::Sitrep,
        program => program,
    };
    Ok(Json(judge(&server, &asked_by, &id, &fields).await?))
}

pub async fn verify_as_person(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    Path(id): Path<IncidentId>,
    form: Submission<VersionFields>,
) -> Response {
    let judged = judge(&server, &Actor::Person(member.person), &id, &form.fields).await;
    form.reply(judged.map(|verification| json!(verification)))
}

#[derive(Deserialize)]
pub struct CheckFields {
    replaces: Option<String>,
    kind: CheckKind,
    #[serde(default)]
    filter: Filter,
    text: Option<String>,
    threshold: Option<f64>,
}

pub async fn save_check(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    Path(id): Path<IncidentId>,
    form: Submission<CheckFields>,
) -> Response {
    let fields = &form.fields;
    let edit = CheckEdit {
        replaces: fields.replaces.clone().filter(|key| !key.is_empty()),
        subject: CheckSubject {
            kind: fields.kind,
            filter: fields.filter.clone(),
            text: fields.text.clone().unwrap_or_default(),
        },
        threshold: fields.threshold,
    };
    let sitrep = server.sitrep();
    let saved = sitrep
        .signatures
        .save_check(sitrep.clock(), &member.person, &id, edit);
    form.reply(Box::pin(saved).await.map(|()| json!({})))
}

#[derive(Deserialize)]
pub struct KeyField {
    key: String,
}

pub async fn remove_check(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    Path(id): Path<IncidentId>,
    form: Submission<KeyField>,
) -> Response {
    let sitrep = server.sitrep();
    let removed =
        sitrep
            .signatures
            .remove_check(sitrep.clock(), &member.person, &id, &form.fields.key);
    form.reply(removed.await.map(|()| json!({})))
}

#[derive(Deserialize)]
pub struct ServiceField {
    service: Option<String>,
}

pub async fn derive_again(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    Path(id): Path<IncidentId>,
    form: Submission<ServiceField>,
) -> Response {
    let sitrep = server.sitrep();
    let service = form
        .fields
        .service
        .as_deref()
        .filter(|name| !name.is_empty());
    let derived = sitrep
        .signatures
        .derive_again(sitrep.clock(), &member.person, &id, service);
    form.reply(Box::pin(derived).await.map(|()| json!({})))
}
