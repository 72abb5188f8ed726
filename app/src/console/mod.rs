//! `/console`: Sitrep's own MCP server, as a client sees it.

mod call;
mod client;
mod state;
mod wire_log;

pub use state::Console;

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use sitrep_model::format;

use crate::state::Navigator;
use crate::ui::{Card, Empty, PageHead, PageTitle, Select};
use call::Tools;
use client::VERSIONS;
use state::Link;
use wire_log::WireLog;

#[component]
pub fn ConsolePage() -> impl IntoView {
    let console = expect_context::<Console>();
    Effect::new(move || {
        if matches!(console.link.get_untracked(), Link::Closed) {
            console.connect();
        }
    });
    let status = move || {
        let (class, text) = match &*console.link.read() {
            Link::Open {
                client,
                server,
                tools,
            } => {
                let count = format::count(tools.len(), "tool");
                let rights = match client.token {
                    Some(_) => "with the token",
                    None => "as you",
                };
                let text = format!(
                    "Connected to {server} on {}, {count}, {rights}",
                    client.version
                );
                ("status connected", text)
            }
            Link::Connecting => ("status", "Connecting…".to_owned()),
            Link::Closed | Link::Failed(_) => ("status", "Not connected".to_owned()),
        };
        view! { <span class=class>{text}</span> }
    };
    let tools = move || {
        match console.link.get() {
        Link::Open { tools, .. } => view! { <Tools console tools /> }.into_any(),
        Link::Failed(cause) => {
            view! { <Empty heading="The console could not connect">{cause}</Empty> }.into_any()
        }
        Link::Closed | Link::Connecting => view! { <Empty heading="No tools yet">"They are listed once the console has connected."</Empty> }
        .into_any(),
    }
    };
    view! {
        <PageTitle title="MCP console" url=Navigator::get().url.get_untracked() />
        <div class="page console">
            <PageHead title="MCP console">
                <p class="facts">
                    <span>
                        "Its calls are real, and are recorded."
                        <a href="/settings#mcp">"Connect your own client"</a>
                    </span>
                </p>
            </PageHead>
            <ConnectForm console />
            <Card heading="Tools" aside=view! { <span role="status">{status}</span> }.into_any()>
                {tools}
            </Card>
            <WireLog wire=console.wire />
        </div>
    }
}

#[component]
fn ConnectForm(console: Console) -> impl IntoView {
    let options = VERSIONS
        .map(|version| (version.to_owned(), format!("Protocol {version}")))
        .to_vec();
    let connect = move |event: SubmitEvent| {
        event.prevent_default();
        console.connect();
    };
    let token_changed = move |event| {
        console.token.set(event_target_value(&event));
        console.disconnect();
    };
    view! {
        <form class="filters" method="post" on:submit=connect>
            <Select
                name="version"
                label="Protocol version"
                options
                chosen=Some(console.version.get_untracked())
                on:change=move |event| console.version.set(event_target_value(&event))
            />
            <input
                class="grow"
                type="password"
                aria-label="Token"
                placeholder="A token (optional)"
                title="Without one, the console has your own rights"
                autocomplete="off"
                prop:value=console.token.get_untracked()
                on:input=token_changed
            />
            <button class="button">"Connect"</button>
        </form>
    }
}
