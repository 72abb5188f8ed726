//! What Sitrep's outgoing HTTP clients share: their defaults, their secrets, and how their errors are worded.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, Url};
use serde::Deserialize;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// A secret in the settings: either the text itself, or `{ env = "NAME" }`. It has no `Debug`, so it cannot be logged
/// by accident.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected text, or { env = \"NAME\" }")]
pub enum Secret {
    Text(String),
    Variable { env: String },
}

impl Secret {
    /// Returns the value without surrounding whitespace. Fails if it is empty or its variable is not set.
    pub fn reveal(&self) -> Result<String, String> {
        let (value, name) = match self {
            Secret::Text(text) => (text.clone(), "a secret"),
            Secret::Variable { env } => (std::env::var(env).unwrap_or_default(), env.as_str()),
        };
        let value = value.trim();
        if value.is_empty() {
            return Err(format!("{name} is empty"));
        }
        Ok(value.to_owned())
    }
}

/// Parses an HTTP or HTTPS URL. The error does not quote the text, which can hold a secret.
pub fn address(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("a url must start with https:// or http://".to_owned()),
    }
}

/// Adds segments to a URL's path. Each is escaped, so none can add another or a query.
pub fn joined(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Starts a client that follows no redirects and never retries. Either would be a second request that nobody approved.
/// Every outgoing client is built from this one.
pub fn client_builder() -> ClientBuilder {
    Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
}

/// Builds a client for requests that change something. It never reuses a connection, because a stale one would leave
/// it unknown whether the request arrived.
pub fn client(timeout: Duration) -> Result<Client, String> {
    client_builder()
        .pool_max_idle_per_host(0)
        .timeout(timeout)
        .build()
        .map_err(cause)
}

/// Returns the message of an error's root cause. The outer errors say only that a request failed, and can hold its URL.
pub fn innermost(error: &(dyn Error + 'static)) -> String {
    let mut root = error;
    while let Some(source) = root.source() {
        root = source;
    }
    root.to_string()
}

/// Says why a request failed, without its URL.
pub fn cause(error: reqwest::Error) -> String {
    describe(&error.without_url())
}

/// Says why a request failed, for a caller that keeps the error. Remove its URL first, with `without_url`.
pub fn describe(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        "it timed out".to_owned()
    } else {
        innermost(error)
    }
}

/// Reads a response's body as text, and stops reading once it has 4 MiB.
pub async fn text_of(mut response: Response) -> reqwest::Result<String> {
    let mut body = Vec::new();
    while body.len() < MAX_RESPONSE_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy_owned(body))
}
