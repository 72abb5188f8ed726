//! Who a client is, and where a person may be sent back to.

use std::net::IpAddr;

use axum::Json;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sitrep_model::format::clip;

use super::{Refusal, client_documents};

const MAX_NAME: usize = 60;
/// The id is a part of the address that a cookie keeps during a sign-in.
const MAX_ID: usize = 1_000;

/// What a client says of itself.
#[derive(Deserialize, Serialize)]
pub struct Client {
    client_name: Option<String>,
    redirect_uris: Vec<String>,
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

/// Parses a redirect URI, which has to be HTTPS or on the person's own machine.
fn redirect_target(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_safe = url.scheme() == "https" || url.scheme() == "http" && is_loopback(&url);
    (is_safe && url.fragment().is_none() && url.username().is_empty()).then_some(url)
}

impl Client {
    /// Reads a client from its id, or from the document that its id is the address of. `own_url` is Sitrep's.
    pub async fn identified_by(id: &str, own_url: &str) -> Result<Client, String> {
        if id.len() <= MAX_ID && id.starts_with("https://") {
            return client_documents::fetch(id, own_url).await;
        }
        let registration = BASE64_URL_SAFE_NO_PAD
            .decode(id)
            .ok()
            .filter(|_| id.len() <= MAX_ID);
        let client = registration.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        client.ok_or("Its client_id is not one that Sitrep gave".to_owned())
    }

    pub fn name(&self) -> String {
        let name = self
            .client_name
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty());
        clip(name.unwrap_or("MCP client"), MAX_NAME - 1)
    }

    /// Returns the address if the client has named it. A program on the person's machine takes whichever port is free.
    pub fn redirect_to(&self, wanted: &str) -> Option<Url> {
        let without_own_port = |mut url: Url| {
            if is_loopback(&url) {
                url.set_port(None).ok()?;
            }
            Some(url)
        };
        let url = redirect_target(wanted)?;
        let mut named = self
            .redirect_uris
            .iter()
            .filter_map(|uri| redirect_target(uri));
        named
            .any(|it| without_own_port(it) == without_own_port(url.clone()))
            .then_some(url)
    }
}

/// RFC 7591. Anyone may register anything, so nothing is stored: the id is the registration itself.
pub async fn register(body: Bytes) -> Response {
    let mut client: Client = match serde_json::from_slice(&body) {
        Ok(client) => client,
        Err(cause) => {
            return Refusal::new("invalid_client_metadata", cause.to_string()).into_response();
        }
    };
    client.client_name = Some(client.name());
    client
        .redirect_uris
        .retain(|uri| redirect_target(uri).is_some());
    let id = BASE64_URL_SAFE_NO_PAD.encode(json!(client).to_string());
    if client.redirect_uris.is_empty() || id.len() > MAX_ID {
        let description = "Give a few redirect URIs, each HTTPS or on localhost";
        return Refusal::new("invalid_redirect_uri", description).into_response();
    }
    let registered = json!({
        "client_id": id,
        "client_name": client.client_name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    });
    (StatusCode::CREATED, Json(registered)).into_response()
}
