//! How a client that has no token finds where to get one.

use axum::Json;
use axum::extract::State;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sitrep_model::{ErrorCode, Problem};

use super::{AUTHORIZE_PATH, RESOURCE_PATH, SCOPES, scope_names};
use crate::http::reply::ApiError;
use crate::http::state::Server;

impl Server {
    /// Answers a refused call to `/mcp`. Without a valid token, that names the metadata.
    pub(in crate::http) fn challenge(&self, problem: Problem) -> Response {
        let needs_token = problem.code == ErrorCode::Unauthenticated;
        let mut response = ApiError(problem).into_response();
        let challenge = format!(
            "Bearer resource_metadata=\"{}/.well-known/oauth-protected-resource{RESOURCE_PATH}\", scope=\"{}\"",
            self.url(),
            scope_names(SCOPES).join(" ")
        );
        if needs_token && let Ok(value) = HeaderValue::try_from(challenge) {
            response.headers_mut().insert(WWW_AUTHENTICATE, value);
        }
        response
    }

    /// Checks whether a token is asked for this server. One for another must not be given.
    pub(super) fn is_own_resource(&self, resource: Option<&str>) -> bool {
        resource.is_none_or(|resource| {
            let resource = resource.trim_end_matches('/');
            resource
                .strip_suffix(RESOURCE_PATH)
                .unwrap_or(resource)
                .eq_ignore_ascii_case(self.url())
        })
    }
}

/// RFC 9728. The resource has to be the one that the metadata's own address was made from.
pub async fn resource_metadata(State(server): State<Server>, uri: Uri) -> Json<Value> {
    let path = if uri.path().ends_with(RESOURCE_PATH) {
        RESOURCE_PATH
    } else {
        ""
    };
    Json(json!({
        "resource": format!("{}{path}", server.url()),
        "resource_name": "Sitrep",
        "authorization_servers": [server.url()],
        "scopes_supported": scope_names(SCOPES),
        "bearer_methods_supported": ["header"],
    }))
}

/// RFC 8414.
pub async fn server_metadata(State(server): State<Server>) -> Json<Value> {
    let url = server.url();
    Json(json!({
        "issuer": url,
        "authorization_endpoint": format!("{url}{AUTHORIZE_PATH}"),
        "token_endpoint": format!("{url}/oauth/token"),
        "registration_endpoint": format!("{url}/oauth/register"),
        "revocation_endpoint": format!("{url}/oauth/revoke"),
        "scopes_supported": scope_names(SCOPES),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    }))
}
