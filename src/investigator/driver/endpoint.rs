//! A streaming client for an OpenAI-compatible `/chat/completions` endpoint.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use eventsource_stream::Eventsource;
use futures::{StreamExt, TryStreamExt, future};
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sitrep_http::Secret;
use sitrep_model::format::clip;
use sitrep_model::{Problem, Result};

use super::reply::Reply;

const REASONING_EFFORT: &str = "reasoning_effort";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long, because a reasoning model sends nothing while it thinks.
const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// Large, because each token comes in an event of a few hundred bytes.
const MAX_STREAM_BYTES: usize = 32 << 20;
/// An estimate, for where the endpoint has not counted the tokens.
pub const CHARACTERS_PER_TOKEN: usize = 4;

/// `[model]` in the configuration. It has no `Debug`, as it holds the key.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// The base URL, without `/chat/completions`.
    pub url: String,
    pub name: String,
    pub key: Option<Secret>,
    /// The most requests to the model for one investigation or one question.
    pub max_steps: u32,
    /// The most tokens sent and received for one investigation or one question.
    pub max_tokens: usize,
    /// More fields for each request's body, such as `temperature`.
    pub extra: Map<String, Value>,
}

impl Default for ModelSettings {
    fn default() -> ModelSettings {
        ModelSettings {
            url: String::new(),
            name: String::new(),
            key: None,
            max_steps: 20,
            max_tokens: 300_000,
            extra: Map::new(),
        }
    }
}

pub struct Endpoint {
    pub settings: ModelSettings,
    url: Url,
    key: Option<String>,
    client: Client,
    /// Whether the model has refused to reason and call tools in one request.
    must_not_reason: AtomicBool,
}

pub enum Failure {
    /// Another attempt may succeed. `retry_after` is the wait that the endpoint asked for.
    Transient {
        cause: String,
        retry_after: Option<Duration>,
    },
    Permanent {
        cause: String,
    },
}

impl Failure {
    fn transient(cause: impl Into<String>) -> Failure {
        Failure::Transient {
            cause: cause.into(),
            retry_after: None,
        }
    }
}

impl Endpoint {
    pub fn new(settings: ModelSettings) -> Result<Endpoint> {
        let invalid = |message: &str| {
            Problem::invalid(
                message,
                "Correct it under [model], or leave that section out.",
            )
        };
        let url = sitrep_http::address(&settings.url);
        let mut url = url.map_err(|cause| invalid(&format!("model.url: {cause}")))?;
        // Only the path, as an address can end in a query such as `?api-version=`.
        url.set_path(&format!(
            "{}/chat/completions",
            url.path().trim_end_matches('/')
        ));
        let key = settings.key.as_ref().map(Secret::reveal).transpose();
        let key = key.map_err(|cause| invalid(&format!("model.key: {cause}")))?;
        if settings.name.trim().is_empty() || settings.max_steps == 0 || settings.max_tokens == 0 {
            return Err(invalid(
                "model.name must be set, and model.max_steps and model.max_tokens must be above 0",
            ));
        }
        // The client follows no redirects, which would take the incident's data to a host that the operator did not name.
        let client = sitrep_http::client_builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        Ok(Endpoint {
            settings,
            url,
            key,
            must_not_reason: AtomicBool::new(false),
            client: client.build().map_err(Problem::internal)?,
        })
    }

    /// Requests a completion, and abandons a reply of more than `max_tokens`. `on_text` gets the text so far as it grows.
    pub async fn complete(
        &self,
        messages: &[Value],
        tools: &Value,
        max_tokens: usize,
        on_text: impl Fn(&str),
    ) -> Result<Reply, Failure> {
        let mut body = Value::from(self.settings.extra.clone());
        body["model"] = self.settings.name.as_str().into();
        body["messages"] = messages.into();
        body["tools"] = tools.clone();
        body["stream"] = true.into();
        body["stream_options"] = json!({ "include_usage": true });
        if self.must_not_reason.load(Ordering::Relaxed) {
            body[REASONING_EFFORT] = "none".into();
        }
        let mut request = self.client.post(self.url.clone()).json(&body);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let started = Instant::now();
        let response = request.send().await;
        let status = response
            .as_ref()
            .ok()
            .map(|response| response.status().as_u16());
        let outcome = match response {
            Ok(response) if response.status().is_success() => {
                self.read_stream(response, max_tokens, on_text).await
            }
            Ok(response) => Err(self.read_error(response).await),
            Err(error) => Err(Failure::transient(format!(
                "it cannot be reached ({})",
                error.without_url()
            ))),
        };
        // A failure's cause is left out, because an endpoint's error can quote the prompt.
        tracing::info!(
            target: "outbound",
            model = self.settings.name,
            host = self.url.host_str(),
            status,
            elapsed_ms = started.elapsed().as_millis(),
            tokens = outcome.as_ref().ok().and_then(|reply| reply.tokens),
            ok = outcome.is_ok(),
            "model request"
        );
        outcome
    }

    async fn read_stream(
        &self,
        response: Response,
        max_tokens: usize,
        on_text: impl Fn(&str),
    ) -> Result<Reply, Failure> {
        let mut received = 0;
        let bounded = response.bytes_stream().try_take_while(|bytes| {
            received += bytes.len();
            future::ready(Ok(received <= MAX_STREAM_BYTES))
        });
        let mut events = pin!(bounded.eventsource());
        let mut reply = Reply::default();
        let mut is_finished = false;
        while let Some(Ok(event)) = events.next().await {
            if event.data.trim() == "[DONE]" {
                is_finished = true;
                break;
            }
            let chunk: Value = serde_json::from_str(&event.data)
                .map_err(|_| Failure::transient("its stream is not JSON"))?;
            if !chunk["error"].is_null() {
                return Err(Failure::transient(
                    self.mask_key(&chunk["error"].to_string()),
                ));
            }
            let cut_by = match chunk["choices"][0]["finish_reason"].as_str() {
                Some("length") => Some("the model's limit on length"),
                Some("content_filter") => Some("a content filter"),
                other => {
                    is_finished |= other.is_some();
                    None
                }
            };
            if let Some(cut_by) = cut_by {
                let cause = format!("its reply was cut off by {cut_by}");
                return Err(Failure::Permanent { cause });
            }
            reply.add(&chunk);
            if reply.bytes() > max_tokens.saturating_mul(CHARACTERS_PER_TOKEN) {
                return Err(Failure::Permanent {
                    cause: "its reply ran past the token budget".to_owned(),
                });
            }
            on_text(&reply.text);
        }
        // A reply that was cut off may end in part of a call, which must never run.
        if !is_finished {
            return Err(Failure::transient("its reply was cut off"));
        }
        Ok(reply)
    }

    async fn read_error(&self, mut response: Response) -> Failure {
        let status = response.status();
        let retry_seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let first_chunk = response.chunk().await.ok().flatten().unwrap_or_default();
        let cause = format!(
            "it answered {status}: {}",
            self.mask_key(&String::from_utf8_lossy(&first_chunk))
        );
        // OpenAI's newer models reason by default, and on this route take tools only if that is turned off.
        if status == StatusCode::BAD_REQUEST
            && cause.contains(REASONING_EFFORT)
            && !self.settings.extra.contains_key(REASONING_EFFORT)
            && !self.must_not_reason.swap(true, Ordering::Relaxed)
        {
            return Failure::Transient {
                cause,
                retry_after: Some(Duration::ZERO),
            };
        }
        if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() {
            Failure::Transient {
                cause,
                retry_after: retry_seconds.map(Duration::from_secs),
            }
        } else {
            Failure::Permanent { cause }
        }
    }

    /// Masks the key in an endpoint's error, and shortens it for the page. Some endpoints quote a key that they refuse.
    fn mask_key(&self, text: &str) -> String {
        let masked = match &self.key {
            Some(key) => text.replace(key, "[masked]"),
            None => text.to_owned(),
        };
        clip(masked.trim(), 300)
    }
}
