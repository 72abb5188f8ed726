//! The drawer that says what an agent can do here, and how to bring one.

use leptos::prelude::*;
use sitrep_model::Descriptor;

use crate::state::session;
use crate::ui::{Copyable, Icon};

const PROMPTS: [&str; 3] = [
    "Investigate this incident with the page's tools. What broke, when, and why? Cite your evidence.",
    "Could this just be a traffic spike? Check before you answer.",
    "If a deployment caused it, propose a rollback and wait for my decision. Then confirm that it recovered.",
];

#[component]
pub fn Capabilities() -> impl IntoView {
    view! {
        <section id="capabilities" class="drawer" popover="auto" aria-label="Capabilities">
            <header>
                <h2>"Capabilities"</h2>
                <button class="icon-button" popovertarget="capabilities" aria-label="Close">
                    {Icon::Close.view()}
                </button>
            </header>
            <p>
                "This page offers its tools to your browser's agent through WebMCP. Each call shows on screen, and a rollback runs only after you agree to it."
            </p>
            <h3>"Prompts to try"</h3>
            {PROMPTS.map(|prompt| view! { <Copyable text=prompt /> }).collect_view()}
            <h3>"Connect an agent"</h3>
            <div class="steps">
                <h4>"In ChatGPT's browser"</h4>
                <ol>
                    <li>
                        "Open this address in the browser that is built into the ChatGPT desktop app."
                    </li>
                    <li>
                        "Allow Site tools under Settings, Browser, and pick a model that supports them."
                    </li>
                    <li>"Paste a prompt from above."</li>
                </ol>
                <h4>"In Chrome"</h4>
                <ol>
                    <li>
                        "Enable " <code>"chrome://flags/#enable-webmcp-testing"</code>
                        " and relaunch."
                    </li>
                    <li>"Open this page on localhost or over HTTPS."</li>
                    <li>"Use an agent that speaks WebMCP, such as Chrome DevTools MCP."</li>
                </ol>
                <p>"With neither, the built-in investigator uses the same tools."</p>
            </div>
            <ToolGroup name="Observability" read_only=true />
            <ToolGroup name="Operations" read_only=false />
        </section>
    }
}

#[component]
fn ToolGroup(name: &'static str, read_only: bool) -> impl IntoView {
    let mut tools = session().tools.clone();
    tools.retain(|tool| tool.annotations.read_only_hint == read_only);
    let count = tools.len();
    let entry = |tool: Descriptor| {
        let hints = [
            (tool.annotations.read_only_hint, "tag", "read-only"),
            (!tool.annotations.read_only_hint, "tag", "writes"),
            (
                tool.annotations.untrusted_content_hint,
                "tag",
                "untrusted content",
            ),
            (
                tool.annotations.consequential_hint,
                "tag warning",
                "consequential",
            ),
        ];
        let hints = hints
            .into_iter()
            .filter(|hint| hint.0)
            .map(|(_, class, hint)| view! { <span class=class>{hint}</span> });
        view! {
            <details class="tool">
                <summary>
                    <code>{tool.name}</code>
                    <span>{tool.title}</span>
                </summary>
                <p>{tool.description}</p>
                <p class="tags">{hints.collect_view()}</p>
                <pre>{format!("{:#}", tool.input_schema)}</pre>
            </details>
        }
    };
    view! {
        <h3>{name}<span class="count">{count}</span></h3>
        <div class="card">{tools.into_iter().map(entry).collect_view()}</div>
    }
}
