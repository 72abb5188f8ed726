//! The routes to the dispatcher, for the HTTP API and a page's WebMCP host.

use app::BROWSER_AGENT;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::{Extension, Json};
use futures::StreamExt;
use serde_json::{Value, json};
use sitrep_core::tools::{Caller, MAX_ARGUMENT_BYTES, dispatch, served_descriptors};
use sitrep_model::{Actor, Principal, Rights, VIEW_HEADER, View, WEBMCP_HEADER};

use super::reply::ApiError;
use super::request_meta::header;
use super::state::Server;

pub async fn list(
    State(server): State<Server>,
    Extension(principal): Extension<Principal>,
) -> Result<Json<Value>, ApiError> {
    Ok(Json(
        json!({ "tools": served_descriptors(server.sitrep(), principal.rights()).await? }),
    ))
}

pub async fn call(
    State(server): State<Server>,
    Extension(principal): Extension<Principal>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Json<Value> {
    let page = header(&headers, VIEW_HEADER).and_then(|url| View::parse(url).ok());
    let caller = match principal {
        Principal::Member(member) if headers.contains_key(WEBMCP_HEADER) => {
            let agent = Actor::agent_in_tab(BROWSER_AGENT, member.person.clone());
            let rights = member.role.rights().limited_to(Rights::AGENT);
            Caller {
                page,
                waits_on: Some(member),
                ..Caller::new(agent, rights)
            }
        }
        principal => Caller {
            page,
            ..Caller::new(principal.actor(), principal.rights())
        },
    };
    // Just past the limit is enough for the dispatcher to refuse the call and record it.
    let mut chunks = body.into_data_stream();
    let mut arguments = Vec::new();
    while arguments.len() <= MAX_ARGUMENT_BYTES
        && let Some(Ok(chunk)) = chunks.next().await
    {
        arguments.extend_from_slice(&chunk);
    }
    let arguments = String::from_utf8_lossy(&arguments).into_owned();
    Json(
        dispatch(
            server.sitrep(),
            server.sitrep().clock(),
            caller,
            &name,
            arguments,
        )
        .await,
    )
}
