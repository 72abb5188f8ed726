//! The tools on a team's upstream MCP servers, and calls to them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::SyncResume;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpstreamKind {
    Operations,
    Connector,
}

impl UpstreamKind {
    pub fn label(self) -> &'static str {
        match self {
            UpstreamKind::Operations => "Internal operations",
            UpstreamKind::Connector => "Connector",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolAccess {
    #[default]
    Denied,
    Allowed,
    NeedsApproval,
}

/// A tool as its server describes it. All of it is untrusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub description: String,
    pub input_schema: Value,
}

/// A tool that the settings do not deny.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpstreamTool {
    pub name: String,
    pub needs_approval: bool,
    /// The definition as Sitrep first saw it, or as an admin last accepted it.
    pub accepted: Option<Definition>,
    /// The server's current definition if it differs from `accepted`, with the fingerprint that an admin accepts.
    pub changed: Option<(Definition, String)>,
    pub is_listed: bool,
}

impl UpstreamTool {
    /// Returns the tool's definition, or the reason why the tool is disabled.
    pub fn usable(&self) -> Result<&Definition, &'static str> {
        match (&self.accepted, &self.changed) {
            (_, Some(_)) => Err(
                "Its description or schema has changed, and it is off until an admin accepts that",
            ),
            (Some(definition), None) if self.is_listed => Ok(definition),
            _ => Err("Its server has not listed it"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpstreamState {
    pub name: String,
    pub kind: UpstreamKind,
    pub is_synthetic: bool,
    /// Why the last attempt to reach the server failed.
    pub trouble: Option<String>,
    pub daily_budget: u32,
    pub calls_left: u32,
    pub tools: Vec<UpstreamTool>,
    /// The tools that the server lists and the settings do not allow.
    pub denied: Vec<String>,
}

impl UpstreamState {
    pub fn action_name(&self, tool: &UpstreamTool) -> String {
        format!("{}.{}", self.name, tool.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionCall {
    pub server: String,
    pub kind: UpstreamKind,
    pub tool: String,
    /// The exact JSON to send.
    pub arguments: String,
    /// The hash of the tool's definition when the call was requested.
    pub fingerprint: String,
    /// The hash of the server's address or command when the call was requested.
    pub address_digest: String,
    pub needs_approval: bool,
    /// Whether the call may change something. If so, Sitrep checks for recovery after it.
    pub is_change: bool,
    /// Set if the call resumes a GitOps controller's sync. `server` is then an executor, and no MCP server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes: Option<SyncResume>,
}

impl ActionCall {
    pub fn name(&self) -> String {
        format!("{}.{}", self.server, self.tool)
    }

    /// Describes the call with a verb, such as "run ops.restart".
    pub fn verb_phrase(&self) -> String {
        match &self.resumes {
            Some(resume) => format!("resume the sync of {}", resume.resource),
            None => format!("run {}", self.name()),
        }
    }
}
