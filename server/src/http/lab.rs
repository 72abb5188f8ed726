//! The routes that deploy to the lab, and that reset it.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use sitrep_model::{Actor, Problem, Result};

use super::auth::SignedIn;
use super::reply::{NoFields, Submission};
use super::state::Server;
use crate::lab::Lab;

/// Runs a change in a task of its own, so that leaving the page cannot leave the lab half changed.
async fn in_lab<F>(server: Server, change: impl FnOnce(Server, Arc<Lab>) -> F) -> Result<Value>
where
    F: Future<Output = Result<Value>> + Send + 'static,
{
    let lab = server
        .lab
        .clone()
        .ok_or_else(|| Problem::not_found("This is not the lab", "Run `sitrep lab`."))?;
    tokio::spawn(change(server, lab))
        .await
        .map_err(Problem::internal)?
}

pub async fn compete(State(server): State<Server>, form: Submission<NoFields>) -> Response {
    let deploy = async |server: Server, lab: Arc<Lab>| {
        Ok(
            json!({ "service": "checkout", "version": lab.deploy_competing_release(server.sitrep()).await? }),
        )
    };
    form.reply(in_lab(server, deploy).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fix {
    #[serde(default)]
    idle: bool,
}

pub async fn fix(State(server): State<Server>, form: Submission<Fix>) -> Response {
    let is_idle = form.fields.idle;
    let deploy = async move |server: Server, lab: Arc<Lab>| {
        let version = lab.deploy_fix(server.sitrep(), is_idle).await?;
        Ok(json!({ "service": "checkout", "version": version }))
    };
    form.reply(in_lab(server, deploy).await)
}

pub async fn reset(
    State(server): State<Server>,
    SignedIn(member): SignedIn,
    form: Submission<NoFields>,
) -> Response {
    let reset = |server: Server, lab: Arc<Lab>| async move {
        server.backend.investigator.stop_all().await;
        lab.reset(server.sitrep(), &Actor::Person(member.person))
            .await?;
        Ok(json!({ "next": "/incidents/lab-checkout", "reload": true }))
    };
    form.reply(in_lab(server, reset).await)
}
