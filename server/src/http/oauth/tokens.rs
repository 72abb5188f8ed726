//! Giving and revoking tokens.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;
use sitrep_model::SECOND;

use super::{Refusal, scope_names};
use crate::http::reply::ApiError;
use crate::http::state::Server;

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenForm {
    grant_type: String,
    client_id: String,
    code: String,
    code_verifier: String,
    redirect_uri: Option<String>,
    refresh_token: String,
    resource: Option<String>,
    /// The token to revoke.
    token: String,
}

pub async fn token(State(server): State<Server>, body: Bytes) -> Result<Response, ApiError> {
    let refuse =
        |code: &'static str, description: &str| Ok(Refusal::new(code, description).into_response());
    let Ok(form) = serde_urlencoded::from_bytes::<TokenForm>(&body) else {
        return refuse(
            "invalid_request",
            "The body is not a form with each field once",
        );
    };
    if !server.is_own_resource(form.resource.as_deref()) {
        return refuse("invalid_target", "The resource is another server");
    }
    let (access, clock) = (&server.sitrep().access, server.sitrep().clock());
    let tokens = match form.grant_type.as_str() {
        "authorization_code" => {
            access
                .redeem_code(
                    clock,
                    &form.client_id,
                    &form.code,
                    &form.code_verifier,
                    form.redirect_uri.as_deref(),
                )
                .await?
        }
        "refresh_token" => {
            access
                .refresh(clock, &form.client_id, &form.refresh_token)
                .await?
        }
        _ => {
            return refuse(
                "unsupported_grant_type",
                "The grant_type is neither authorization_code nor refresh_token",
            );
        }
    };
    let Some(tokens) = tokens else {
        return refuse(
            "invalid_grant",
            "The code or the refresh token is used, expired, revoked or another client's",
        );
    };
    let reply = json!({
        "access_token": tokens.access,
        "token_type": "Bearer",
        "expires_in": tokens.lifetime / SECOND,
        "refresh_token": tokens.refresh,
        "scope": scope_names(tokens.scopes).join(" "),
    });
    Ok(([(CACHE_CONTROL, "no-store")], Json(reply)).into_response())
}

/// RFC 7009. An unknown token is no error.
pub async fn revoke(State(server): State<Server>, body: Bytes) -> Result<(), ApiError> {
    let form: TokenForm = serde_urlencoded::from_bytes(&body).unwrap_or_default();
    let sitrep = server.sitrep();
    Ok(sitrep
        .access
        .disconnect(sitrep.clock(), &form.token)
        .await?)
}
