//! A small MCP client over Streamable HTTP, which keeps every exchange whole. rmcp's own shows none of the wire.

use gloo_net::http::Request;
use js_sys::Date;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::reply::unreachable_server;

pub const VERSIONS: [&str; 2] = ["2026-07-28", "2025-11-25"];
const EXCHANGES_KEPT: usize = 100;

#[derive(Clone, PartialEq)]
pub struct Exchange {
    pub number: u32,
    pub method: String,
    /// The tool that was called.
    pub name: Option<String>,
    pub latency_ms: f64,
    pub failed: bool,
    /// Each is its first line, its headers and its body.
    pub request: String,
    pub response: String,
}

#[derive(Clone)]
pub struct Client {
    pub version: String,
    pub token: Option<String>,
    pub sent: StoredValue<u32>,
    /// Newest first.
    pub wire: RwSignal<Vec<Exchange>>,
}

/// The JSON-RPC messages in a body of either kind.
fn messages(content_type: &str, body: &str) -> Vec<Value> {
    if !content_type.starts_with("text/event-stream") {
        return serde_json::from_str(body).into_iter().collect();
    }
    let data = |event: &str| {
        event
            .lines()
            .filter_map(|line| line.strip_prefix("data:"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    body.replace("\r\n", "\n")
        .split("\n\n")
        .filter_map(|event| serde_json::from_str(&data(event)).ok())
        .collect()
}

impl Client {
    fn has_handshake(&self) -> bool {
        self.version != VERSIONS[0]
    }

    /// Returns the result, which for a notification is null.
    pub async fn send(&self, method: &str, mut params: Value) -> Result<Value, String> {
        self.sent.update_value(|count| *count += 1);
        let (number, name) = (
            self.sent.get_value(),
            params["name"].as_str().map(str::to_owned),
        );
        let mut headers = vec![
            ("content-type", "application/json".to_owned()),
            ("accept", "application/json, text/event-stream".to_owned()),
        ];
        headers.extend(
            (method != "initialize").then(|| ("mcp-protocol-version", self.version.clone())),
        );
        if !self.has_handshake() {
            headers.push(("mcp-method", method.to_owned()));
            headers.extend(name.clone().map(|name| ("mcp-name", name)));
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": self.version,
                "io.modelcontextprotocol/clientInfo": us(),
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let envelope = match method.starts_with("notifications/") {
            true => json!({ "jsonrpc": "2.0", "method": method }),
            false => json!({ "jsonrpc": "2.0", "id": number, "method": method, "params": params }),
        };
        let mut shown: String = headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\n"))
            .collect();
        if let Some(token) = &self.token {
            headers.push(("authorization", format!("Bearer {token}")));
            shown.push_str("authorization: Bearer (hidden)\n");
        }
        let started = Date::now();
        let answer = async {
            let request = headers
                .iter()
                .fold(Request::post("/mcp"), |request, (name, value)| {
                    request.header(name, value)
                });
            let reply = request.body(envelope.to_string())?.send().await?;
            let (kind, body) = (
                reply.headers().get("content-type").unwrap_or_default(),
                reply.text().await?,
            );
            Ok::<_, gloo_net::Error>((reply.status(), kind, body))
        };
        let (response, outcome) = match answer.await {
            Err(cause) => (cause.to_string(), Err(unreachable_server().to_string())),
            Ok((status, kind, body)) => {
                let messages = messages(&kind, &body);
                let last = messages.last().cloned().unwrap_or_default();
                let outcome = match last["error"]["message"].as_str() {
                    Some(message) => Err(message.to_owned()),
                    None if status >= 300 => Err(format!("HTTP {status}")),
                    None => Ok(last["result"].clone()),
                };
                let pretty = messages
                    .iter()
                    .map(|message| format!("{message:#}"))
                    .reduce(|all, next| format!("{all}\n\n{next}"));
                (
                    format!(
                        "HTTP {status}\ncontent-type: {kind}\n\n{}",
                        pretty.unwrap_or(body)
                    ),
                    outcome,
                )
            }
        };
        let exchange = Exchange {
            number,
            method: method.to_owned(),
            name,
            latency_ms: Date::now() - started,
            failed: outcome
                .as_ref()
                .map_or(true, |result| result["isError"] == true),
            request: format!("POST /mcp\n{shown}\n{envelope:#}"),
            response,
        };
        self.wire.update(|wire| {
            wire.truncate(EXCHANGES_KEPT - 1);
            wire.insert(0, exchange);
        });
        outcome
    }

    /// Returns the server's name and version, and its tools.
    pub async fn connect(&self) -> Result<(String, Vec<Value>), String> {
        let server = match self.has_handshake() {
            true => {
                let hello = json!({ "protocolVersion": self.version, "capabilities": {}, "clientInfo": us() });
                let mut answer = self.send("initialize", hello).await?;
                self.send("notifications/initialized", json!({})).await?;
                answer["serverInfo"].take()
            }
            false => {
                self.send("server/discover", json!({})).await?["_meta"]["io.modelcontextprotocol/serverInfo"].take()
            }
        };
        let tools = self.send("tools/list", json!({})).await?["tools"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let [name, version] =
            ["name", "version"].map(|key| server[key].as_str().unwrap_or_default());
        Ok((format!("{name} {version}"), tools))
    }
}

fn us() -> Value {
    json!({ "name": "sitrep-console", "version": env!("CARGO_PKG_VERSION") })
}
