//! The settings page's two cards on MCP: how clients reach Sitrep, and the servers that Sitrep reaches.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::Settings;
use sitrep_model::{Definition, Permission, UpstreamState, UpstreamTool, format};

use super::functions::AcceptAction;
use crate::state::session;
use crate::ui::{Card, Copyable, Empty, Form, FormAction, Hidden, PasskeyField, memo, shell_word};

#[component]
pub fn McpClients() -> impl IntoView {
    let session = session();
    let url = format!("{}/mcp", session.url);
    let is_open = session
        .member
        .as_ref()
        .is_some_and(|me| me.auth_method == sitrep_model::AuthMethod::Guest);
    let with_token = |text: &'static str| if is_open { "" } else { text };
    let server = |mut entry: serde_json::Value| {
        if !is_open {
            entry["headers"] = json!({ "Authorization": "Bearer ${env:SITREP_TOKEN}" });
        }
        json!({ "sitrep": entry })
    };
    let lines = [
        (
            "ChatGPT or Claude, as a connector. It signs in, and needs no token",
            url.clone(),
        ),
        (
            "Claude Code",
            format!(
                "claude mcp add --transport http sitrep {}{}",
                shell_word(&url),
                with_token(" --header \"Authorization: Bearer $SITREP_TOKEN\"")
            ),
        ),
        (
            "Codex",
            format!(
                "codex mcp add sitrep --url {}{}",
                shell_word(&url),
                with_token(" --bearer-token-env-var SITREP_TOKEN")
            ),
        ),
        (
            "Cursor, in .cursor/mcp.json",
            json!({ "mcpServers": server(json!({ "url": url })) }).to_string(),
        ),
        (
            "VS Code, in .vscode/mcp.json",
            json!({ "servers": server(json!({ "type": "http", "url": url })) }).to_string(),
        ),
    ];
    let lead = if is_open {
        "No token is needed here."
    } else {
        "Put an agent's token in SITREP_TOKEN first."
    };
    let lines = lines
        .map(|(client, text)| {
            view! {
                <div>
                    <p class="muted">{client}</p>
                    <Copyable text />
                </div>
            }
        })
        .collect_view();
    let console = view! { <a href="/console">"Try it in the console"</a> };
    view! {
        <Card heading="MCP clients" aside=console.into_any()>
            <div id="mcp" class="padded stack commands">
                <p>{lead}</p>
                {lines}
            </div>
        </Card>
    }
}

fn shown(heading: &'static str, definition: &Definition) -> AnyView {
    let text = format!(
        "{}\n\n{:#}",
        definition.description, definition.input_schema
    );
    view! {
        <div>
            <p class="muted">{heading}</p>
            <pre tabindex="0">{text}</pre>
        </div>
    }
    .into_any()
}

fn tool_row(
    server: &UpstreamState,
    tool: &UpstreamTool,
    accept: FormAction<AcceptAction>,
) -> AnyView {
    let change = tool.changed.clone().zip(tool.accepted.as_ref()).map(
        |((now, fingerprint), was)| {
            let action = server.action_name(tool);
            let label = format!("Accept the change to {action}");
            view! {
                <div class="changed">
                    {shown("As it was accepted", was)}{shown("As it is now", &now)}
                </div>
                <Form action=accept class="filters" needs=Permission::Administer>
                    <Hidden name="action" value=action />
                    <Hidden name="fingerprint" value=fingerprint />
                    <PasskeyField />
                    <button class="button" aria-label=label>
                        "Accept the change"
                    </button>
                    <span class="muted">
                        "It takes your passkey, or "<code>"sitrep accept"</code>" on the server."
                    </span>
                </Form>
            }
        },
    );
    let off = tool.usable().err().map(|why| {
        view! {
            <span class="tag warning">"off"</span>
            <span class="muted">{why}</span>
        }
    });
    let permission = if tool.needs_approval {
        "needs approval"
    } else {
        "allowed"
    };
    view! {
        <li>
            <p class="filters">
                <code>{tool.name.clone()}</code>
                <span class="tag">{permission}</span>
                {off}
            </p>
            {change}
        </li>
    }
    .into_any()
}

#[component]
pub fn Upstreams(settings: Memo<Settings>) -> impl IntoView {
    let servers = memo(settings, |settings| settings.upstreams.clone());
    let accept = FormAction::<AcceptAction>::new();
    let server = move |server: &UpstreamState| {
        let budget = format!(
            "{} of {} left today",
            server.calls_left,
            format::count(server.daily_budget as usize, "call")
        );
        let denied = (!server.denied.is_empty()).then(
            || view! { <li class="muted">{format!("Denied: {}", server.denied.join(", "))}</li> },
        );
        view! {
            <section class="upstream padded">
                <h3 class="filters">
                    {server.name.clone()}
                    <span class="muted grow">
                        {server.kind.label()}{server.is_synthetic.then_some(", synthetic")}
                    </span><span class="muted">{budget}</span>
                </h3>
                {server
                    .trouble
                    .clone()
                    .map(|cause| {
                        view! { <p class="notice">{format!("It is not answering: {cause}")}</p> }
                    })}
                <ul>
                    {server.tools.iter().map(|tool| tool_row(server, tool, accept)).collect_view()}
                    {denied}
                </ul>
            </section>
        }
    };
    let none = || {
        view! {
            <Empty heading="None is set up">
                "Name your own MCP servers under [upstreams] in the settings file, and their tools can be run from an incident."
            </Empty>
        }
    };
    view! {
        <Card heading="Upstream MCP servers" remark="Set in the settings file">
            <div id="upstreams">
                {move || servers.read().is_empty().then(none)}
                {move || servers.read().iter().map(server).collect_view()}
            </div>
        </Card>
    }
}
