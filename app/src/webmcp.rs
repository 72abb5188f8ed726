//! Offers Sitrep's tools to the browser's agent. Each call goes to the server's dispatcher and then moves the page.

use std::time::Duration;

use js_sys::Date;
use leptos::prelude::*;
use leptos::server_fn::ServerFn;
use leptos_webmcp::{Annotations, Call, Tool};
use serde_json::Value;
use sitrep_model::{ApprovalId, Descriptor, ErrorCode, HOLD_FIELD};

use crate::browser::{find, requests, sleep};
use crate::plan::functions::{ReleaseCall, load_proposal};
use crate::reply::flatten;
use crate::state::{Follow, Live, Navigator, Requests, session};
use crate::ui::keyed;

const TICK: Duration = Duration::from_millis(100);
/// A hidden tab gets no live updates, so a held call also asks for itself.
const ASK_EVERY_MS: f64 = 2_000.0;

/// Registers the tools that are always offered, and says whether a host has taken them.
#[component]
pub fn WebMcp() -> impl IntoView {
    let session = session();
    // `None` until the browser has looked for a host.
    let is_connected = RwSignal::new(None);
    let on_answer = Callback::new(move |accepted: bool| {
        is_connected.update(|known| *known = Some(accepted || *known == Some(true)));
    });
    let unavailable = match session.scenario {
        Some(_) => "WebMCP unavailable · in-app demo",
        None => "WebMCP unavailable",
    };
    let label = move || {
        let (class, text) = match is_connected.get() {
            Some(true) => ("status connected", "WebMCP connected"),
            Some(false) => ("status", unavailable),
            None => ("status", "Looking for WebMCP…"),
        };
        // A new element, as one that changed its width would count as the page shifting.
        let label = view! { <span class=class>{text}</span> };
        keyed([(text.to_owned(), label.into_any())])
    };
    let tools = session.tools.iter().cloned();
    view! {
        <div class="host" role="status">
            {label}
        </div>
        {tools.map(|descriptor| view! { <SitrepTool descriptor on_answer /> }).collect_view()}
    }
}

/// Registers the tools that become relevant. They stay for as long as the page does, as some hosts allow only a few
/// changes of the set.
#[component]
pub fn FurtherTools(#[prop(into)] relevant: Signal<Vec<Descriptor>>) -> impl IntoView {
    let offered = Memo::new(move |before: Option<&Vec<Descriptor>>| {
        let mut offered = before.cloned().unwrap_or_default();
        for tool in relevant.read().iter() {
            if offered.iter().all(|known| known.name != tool.name) {
                offered.push(tool.clone());
            }
        }
        offered
    });
    view! {
        <For each=move || offered.get() key=|tool| tool.name.clone() let:descriptor>
            <SitrepTool descriptor on_answer=Callback::new(drop) />
        </For>
    }
}

#[component]
fn SitrepTool(descriptor: Descriptor, on_answer: Callback<bool>) -> impl IntoView {
    let Descriptor {
        name,
        title,
        description,
        input_schema,
        annotations,
    } = descriptor;
    let annotations = Annotations {
        read_only_hint: annotations.read_only_hint,
        untrusted_content_hint: annotations.untrusted_content_hint,
        consequential_hint: annotations.consequential_hint,
    };
    let relay = Relay {
        navigator: Navigator::get(),
        follow: Follow::get(),
        live: Live::get(),
        requests: Requests::get(),
    };
    let tool = name.clone();
    let execute = move |call| relay.execute(tool.clone(), call);
    view! { <Tool name title description input_schema annotations on_answer execute /> }
}

/// What a call needs of the page. A host calls from outside any component, where there are no contexts.
#[derive(Clone, Copy)]
struct Relay {
    navigator: Navigator,
    follow: Follow,
    live: Live,
    requests: Requests,
}

impl Relay {
    async fn execute(self, tool: String, call: Call) -> Value {
        let url = self.navigator.url;
        let mut result = requests::call_tool(&tool, &call.input, &url.get_untracked()).await;
        let holds = result
            .as_object_mut()
            .and_then(|fields| fields.shift_remove(HOLD_FIELD))
            .is_some();
        let shown = url.get_untracked();
        if let Some(focus) = result["focus"].as_str()
            && !call.is_cancelled()
        {
            self.follow.agent_went_to(focus.to_owned());
        }
        if self.navigator.shows(&shown) {
            self.live.refresh_panel();
        } else {
            self.live.refresh_panel_after_move();
        }
        let id = result["approval_id"]
            .as_str()
            .or(result["request_id"].as_str());
        let Some(id) = id.map(ApprovalId::from) else {
            return result;
        };
        if result["status"] != "pending" {
            return result;
        }
        // An agent does not take away a request that the person is working on.
        if find("dialog.approval[open]:is(:hover, :focus-within)").is_none() {
            self.requests.proposed.set(Some(id.clone()));
        }
        if holds {
            self.hold_open(&call, id, result).await
        } else {
            result
        }
    }

    /// Keeps the host's call open until a person decides. The server holds no request meanwhile.
    async fn hold_open(self, call: &Call, id: ApprovalId, mut result: Value) -> Value {
        let input: Value = serde_json::from_str(&call.input).unwrap_or_default();
        let wait_seconds = input["wait_seconds"].as_f64().unwrap_or(f64::INFINITY);
        let deadline = Date::now() + wait_seconds * 1000.0;
        let leaving = id.clone();
        let on_leaving = window_event_listener_untyped("pagehide", move |_| release(&leaving));
        self.requests.awaited.write().push(id.clone());
        let mut version_seen = self.live.panel_version.get_untracked();
        let mut asked_at = Date::now();
        while result["status"] == "pending" && Date::now() < deadline {
            if call.is_cancelled() {
                release(&id);
                break;
            }
            sleep(TICK).await;
            let version = self.live.panel_version.get_untracked();
            if version != version_seen || Date::now() - asked_at >= ASK_EVERY_MS {
                version_seen = version;
                asked_at = Date::now();
                result = latest_result(&id, result).await;
            }
        }
        self.requests.awaited.update(|awaited| {
            if let Some(index) = awaited.iter().position(|other| *other == id) {
                awaited.remove(index);
            }
        });
        on_leaving.remove();
        result
    }
}

/// Brings a held call's result up to date.
async fn latest_result(id: &ApprovalId, mut result: Value) -> Value {
    let of_rollback = result.get("recommendation").is_none();
    let latest = load_proposal(id.clone(), of_rollback).await;
    match flatten(latest) {
        Ok(Value::Object(latest)) => {
            for (key, value) in latest {
                result[key] = value;
            }
            result
        }
        Ok(_) => result,
        // The request is on the server's disk, so it is worth waiting through a restart or a new sign-in.
        Err(problem) if problem.retryable || problem.code == ErrorCode::Unauthenticated => result,
        Err(mut problem) => {
            if problem.code == ErrorCode::NotFound {
                problem.hint = "It no longer exists, as after a reset of the demo.".to_owned();
            }
            problem.to_result()
        }
    }
}

/// Sends a beacon, which still leaves when the page is on its way out.
fn release(id: &ApprovalId) {
    let body = serde_urlencoded::to_string([("id", id.as_str())]).unwrap_or_default();
    let _ = window()
        .navigator()
        .send_beacon_with_opt_str(ReleaseCall::PATH, Some(&body));
}
