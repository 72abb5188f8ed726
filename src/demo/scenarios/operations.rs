//! The demo's two MCP servers. They speak the real protocol, over a pipe, and only say what they would have done.
//! The scenario learns of the executed calls from the event log.

use std::collections::BTreeMap;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use sitrep_executors::Upstream;
use sitrep_model::ToolAccess::{Allowed, NeedsApproval};
use sitrep_model::schema_form::plain;
use sitrep_model::{ToolAccess, UpstreamKind};

use super::cast::{Cast, ZONES};

const RUNBOOKS: [&str; 6] = [
    "Connections refused, or a service that does not answer: restart that service.",
    "Requests shed under traffic, CPU near its limit: scale the service. It runs 3 replicas, and a sale needs 12.",
    "Database timeouts from one zone: drain that zone.",
    "Waiting for a database connection: the pool is too small. Set pool_size, which is usually 50.",
    "No telemetry from a service whose callers are well: restart its collector.",
    "Assistant replies cut off by a new model: set model_version back to 1.",
];

#[derive(Clone, Copy)]
struct Server {
    kind: UpstreamKind,
    cast: Cast,
}

impl Server {
    fn tools(self) -> Value {
        let Cast {
            web,
            api,
            payments,
            stock,
            users,
            ..
        } = self.cast;
        let service = json!({ "type": "string", "enum": [web, api, payments, stock, users] });
        let tool = |name: &str, description: &str, properties: Value| {
            let required: Vec<&String> = properties
                .as_object()
                .into_iter()
                .flat_map(|object| object.keys())
                .collect();
            let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
            json!({ "name": name, "description": description, "inputSchema": schema })
        };
        let replicas = json!({ "type": "integer", "minimum": 1, "maximum": 50, "description": "Each service runs 3." });
        let value = json!({ "type": "integer", "minimum": 1 });
        match self.kind {
            UpstreamKind::Operations => json!([
                tool(
                    "restart_service",
                    "Restarts a service, one replica at a time.",
                    json!({ "service": service })
                ),
                tool(
                    "scale_service",
                    "Sets how many replicas a service runs.",
                    json!({ "service": service, "replicas": replicas })
                ),
                tool(
                    "drain_zone",
                    "Moves all traffic out of a zone.",
                    json!({ "zone": { "type": "string", "enum": ZONES } })
                ),
                tool(
                    "set_config",
                    "Changes one setting of a service.",
                    json!({ "service": service, "key": { "type": "string", "enum": ["pool_size", "timeout_ms", "model_version"] }, "value": value })
                ),
                tool(
                    "clear_cache",
                    "Empties a service's cache.",
                    json!({ "service": service })
                ),
                tool(
                    "restart_collector",
                    "Restarts the sidecar that ships a service's telemetry.",
                    json!({ "service": service })
                ),
                tool(
                    "drop_database",
                    "Deletes a service's database.",
                    json!({ "service": service })
                ),
            ]),
            UpstreamKind::Connector => {
                let query = json!({ "type": "string", "description": "A word or two, such as zone or connection." });
                json!([tool(
                    "search",
                    "Finds the team's runbooks for a symptom.",
                    json!({ "query": query })
                )])
            }
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_server_info(
            Implementation::new("sitrep-synthetic", env!("CARGO_PKG_VERSION")),
        )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = serde_json::from_value(self.tools())
            .map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::from(call.arguments.unwrap_or_default());
        let [service, zone, key, value, replicas, query] =
            ["service", "zone", "key", "value", "replicas", "query"]
                .map(|name| plain(&arguments[name]));
        let text = match &*call.name {
            "restart_service" => format!("Restarted {service}. 3 of 3 replicas are ready."),
            "scale_service" => format!("{service} now runs {replicas} replicas."),
            "drain_zone" => format!("{zone} takes no more traffic."),
            "set_config" => format!("{key} of {service} is now {value}."),
            "clear_cache" => format!("Emptied the cache of {service}."),
            "restart_collector" => format!("Restarted the collector of {service}."),
            "search" => search_runbooks(&query),
            other => {
                return Err(ErrorData::invalid_params(
                    format!("{other} cannot be run"),
                    None,
                ));
            }
        };
        Ok(
            CallToolResult::success(vec![ContentBlock::text(format!("{text} (Synthetic.)"))])
                .into(),
        )
    }
}

/// Lists the runbooks that contain any word of `query`.
fn search_runbooks(query: &str) -> String {
    let query = query.to_lowercase();
    let matches = |runbook: &str| {
        query
            .split_whitespace()
            .any(|word| runbook.to_lowercase().contains(word))
    };
    let found: Vec<&str> = RUNBOOKS
        .into_iter()
        .filter(|runbook| matches(runbook))
        .collect();
    if found.is_empty() {
        "No runbook mentions that.".to_owned()
    } else {
        found.join("\n")
    }
}

fn upstream(server: Server, tools: &[(&str, ToolAccess)]) -> Upstream {
    Upstream::synthetic(server.kind, tools, move || {
        let (client_end, server_end) = tokio::io::duplex(16 << 10);
        tokio::spawn(async move { server.serve(server_end).await.ok()?.waiting().await.ok() });
        client_end
    })
}

pub fn upstreams(cast: Cast) -> BTreeMap<String, Upstream> {
    // `drop_database` is missing on purpose: the server lists it, and Sitrep denies it.
    let operations = [
        ("restart_service", NeedsApproval),
        ("scale_service", NeedsApproval),
        ("drain_zone", NeedsApproval),
        ("set_config", NeedsApproval),
        ("clear_cache", Allowed),
        ("restart_collector", Allowed),
    ];
    BTreeMap::from([
        (
            "ops".to_owned(),
            upstream(
                Server {
                    kind: UpstreamKind::Operations,
                    cast,
                },
                &operations,
            ),
        ),
        (
            "runbooks".to_owned(),
            upstream(
                Server {
                    kind: UpstreamKind::Connector,
                    cast,
                },
                &[("search", Allowed)],
            ),
        ),
    ])
}
