//! OAuth 2.1 for `/mcp`, as the MCP specification has it. Sitrep is the authorization server too. Every client is a public
//! one, which proves itself by PKCE.

mod authorization;
mod client_documents;
mod clients;
mod discovery;
mod tokens;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use sitrep_model::{Permission, Problem, Rights};

pub use authorization::{ask, consent};
pub use clients::register;
pub use discovery::{resource_metadata, server_metadata};
pub use tokens::{revoke, token};

pub const RESOURCE_PATH: &str = "/mcp";
pub const AUTHORIZE_PATH: &str = "/oauth/authorize";
const SCOPES: Rights = Rights::of(&[Permission::Read, Permission::Note, Permission::Propose]);

fn scope_names(scopes: Rights) -> Vec<&'static str> {
    scopes.permissions().map(Permission::name).collect()
}

/// A refusal in OAuth's own format.
struct Refusal {
    code: &'static str,
    description: String,
}

impl Refusal {
    fn new(code: &'static str, description: impl Into<String>) -> Refusal {
        Refusal {
            code,
            description: description.into(),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": self.code, "error_description": self.description }));
        let mut response = (StatusCode::BAD_REQUEST, body).into_response();
        // For the guard and the request log.
        response.extensions_mut().insert(Problem::invalid(
            self.description,
            "Connect the client again.",
        ));
        response
    }
}
