//! How an upstream MCP server is reached, and the handshake with it.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use reqwest::Url;
use rmcp::RoleClient;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use sitrep_model::format::clip;
use tokio::io::DuplexStream;

use crate::child_process;
use crate::error::ExecutorError;
use crate::redact::Redactor;

pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_ERROR_CHARS: usize = 300;

pub type McpClient = RunningService<RoleClient, ClientConfig>;

pub enum Transport {
    Http {
        url: Url,
        token: Option<String>,
        headers: HashMap<HeaderName, HeaderValue>,
    },
    Stdio {
        program: String,
        arguments: Vec<String>,
        env: BTreeMap<String, String>,
    },
    /// Starts a server in this process, and returns the client's end of the pipe to it.
    InProcess(Box<dyn Fn() -> DuplexStream + Send + Sync>),
}

/// All that is needed to talk to one server.
pub struct Endpoint {
    pub transport: Transport,
    /// The limit for connecting, and again for a call.
    pub timeout: Duration,
    pub skip_discover: bool,
    pub redactor: Redactor,
}

impl Endpoint {
    pub async fn handshake(&self) -> Result<McpClient, ExecutorError> {
        let implementation = Implementation::new("sitrep", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(ClientCapabilities::default(), implementation);
        config.protocol_version = ProtocolVersion::V_2025_11_25;
        let lifecycle = if self.skip_discover {
            ClientLifecycleMode::Initialize
        } else {
            ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                legacy_version: None,
            }
        };
        let client = match &self.transport {
            Transport::Http {
                url,
                token,
                headers,
            } => {
                let mut settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone())
                    .max_sse_event_size(MAX_MESSAGE_BYTES)
                    .max_json_response_size(MAX_MESSAGE_BYTES)
                    // Renewing an expired session would send the call a second time.
                    .reinit_on_expired_session(false);
                settings.auth_header = token.clone();
                let http = sitrep_http::client(self.timeout + CLOSE_TIMEOUT)
                    .map_err(|reason| self.error(&reason))?;
                config
                    .serve_with_lifecycle(
                        StreamableHttpClientTransport::with_client(http, settings),
                        lifecycle,
                    )
                    .await
            }
            Transport::Stdio {
                program,
                arguments,
                env,
            } => {
                let child = spawn(program, arguments, env).map_err(|error| {
                    self.error(&format!("cannot start {program}: {error}"))
                        .with_source(error)
                })?;
                config.serve_with_lifecycle(child, lifecycle).await
            }
            Transport::InProcess(start) => config.serve_with_lifecycle(start(), lifecycle).await,
        };
        client.map_err(|error| self.handshake_error(error))
    }

    /// Makes text from the server safe to store and show: without secrets, and no longer than `max_chars`.
    pub fn sanitize(&self, text: &str, max_chars: usize) -> String {
        clip(&self.redactor.redact(text), max_chars)
    }

    /// Creates an error from text that may quote the server. rmcp's own errors are never kept as its source, because
    /// they can hold the URL or a token that the server echoed.
    pub fn error(&self, reason: &str) -> ExecutorError {
        ExecutorError::new(self.sanitize(reason, MAX_ERROR_CHARS))
    }

    fn handshake_error(&self, error: ClientInitializeError) -> ExecutorError {
        match (error, &self.transport) {
            (ClientInitializeError::LegacyFallbackFailed { fallback, .. }, _) => {
                self.handshake_error(*fallback)
            }
            (
                error @ (ClientInitializeError::TransportError { .. }
                | ClientInitializeError::ConnectionClosed(_)),
                Transport::Stdio { program, .. },
            ) => self
                .error(&format!(
                    "{program} ended without answering. Run it by hand to see why"
                ))
                .with_source(self.error(&error.to_string())),
            (ClientInitializeError::TransportError { error, .. }, _) => {
                self.error(&sitrep_http::innermost(&*error.error))
            }
            (error, _) => self.error(&error.to_string()),
        }
    }
}

fn spawn(
    program: &str,
    arguments: &[String],
    env: &BTreeMap<String, String>,
) -> std::io::Result<TokioChildProcess> {
    let mut command = child_process::command(program);
    command.args(arguments).envs(env);
    // The child's stderr is dropped because it can hold the child's secrets.
    let (child, _) = TokioChildProcess::builder(command)
        .stderr(Stdio::null())
        .max_line_length(MAX_MESSAGE_BYTES)
        .spawn()?;
    Ok(child)
}
