//! The list of incidents, for programs.

use app::functions::IncidentReply;
use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::reply::ApiError;
use super::state::Server;

pub async fn list(State(server): State<Server>) -> Result<Json<Value>, ApiError> {
    let incidents = server.sitrep().incidents.list().await?;
    let incidents: Vec<_> = incidents.into_iter().map(IncidentReply::from).collect();
    Ok(Json(json!({ "incidents": incidents })))
}
