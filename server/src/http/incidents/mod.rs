//! The list of incidents, for programs, and the routes of their signatures.

pub mod verification;

use app::functions::IncidentReply;
use axum::Json;
use axum::extract::{RawQuery, State};
use serde_json::{Value, json};
use sitrep_model::View;

use super::reply::ApiError;
use super::state::Server;

const DEFAULT_LIMIT: usize = 500;

/// Takes the parameters of the Incidents page.
pub async fn list(
    State(server): State<Server>,
    RawQuery(query): RawQuery,
) -> Result<Json<Value>, ApiError> {
    let view = View::parse(&format!("/incidents?{}", query.unwrap_or_default()))?;
    let limit = view
        .limit
        .unwrap_or(DEFAULT_LIMIT)
        .clamp(1, View::MAX_LIMIT);
    let found = server.sitrep().incidents.search(&view, limit).await?;
    let listed = view.skip.unwrap_or(0).saturating_add(found.items.len());
    let next_skip = (listed < found.total).then_some(listed);
    let incidents: Vec<_> = found.items.into_iter().map(IncidentReply::from).collect();
    Ok(Json(
        json!({ "incidents": incidents, "total": found.total, "next_skip": next_skip }),
    ))
}
