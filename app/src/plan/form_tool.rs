//! The dialog's form as a declarative WebMCP tool: an agent fills it in, and its call waits until it is submitted.
//!
//! A browser ends such a call if the form is removed or its fields change, even while the answer is on its way.

use std::cell::Cell;

use js_sys::{Function, JSON, Promise};
use leptos::ev::SubmitEvent;
use leptos::prelude::{document, window};
use serde_json::Value;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::future_to_promise;
use web_sys::{Element, EventTarget};

use crate::browser::{listen, property};

const NAME: &str = "fill_recovery_plan";
const TITLE: &str = "Fill in the recovery plan";
const DESCRIPTION: &str = "Fills in the open recovery plan: the version to go back to, and which services to include. \
    It submits nothing. The call waits until the person, who may change it, presses Approve or Cancel, and returns their \
    decision and edits. Never press those buttons yourself.";
/// Each one that comes and goes is two changes of the tool set, of which some hosts allow only a few a page load.
const FORMS_OFFERED: u32 = 2;

thread_local! {
    static OFFERED: Cell<u32> = const { Cell::new(0) };
}

/// Offers the form to agents. `on_fill` runs once one has filled it in.
pub fn offer(form: &Element, on_fill: impl Fn() + 'static) {
    if OFFERED.get() == FORMS_OFFERED {
        return;
    }
    OFFERED.set(OFFERED.get() + 1);
    let _ = form.set_attribute("tooltitle", TITLE);
    let _ = form.set_attribute("tooldescription", DESCRIPTION);
    let _ = form.set_attribute("toolname", NAME);
    withdraw_on_leaving(form.clone());
    let Ok(host) = property(&document(), "modelContext").dyn_into::<EventTarget>() else {
        return;
    };
    let form = form.clone();
    listen(&host, "toolactivated", move |event| {
        if form.is_connected() && property(&event, "toolName") == NAME {
            on_fill();
        }
    });
}

/// Chromium registers a changed form in a later task, which crashes the tab if the page has been left by then.
fn withdraw_on_leaving(form: Element) {
    listen(&window(), "pagehide", move |event| {
        // A page that is kept for Back keeps its tools, and its open call.
        if !property(&event, "persisted").is_truthy() {
            let _ = form.remove_attribute("toolname");
        }
    });
}

pub fn answers_an_agent(event: &SubmitEvent) -> bool {
    property(event, "agentInvoked").is_truthy()
}

/// Runs a submission, and gives its result to the agent that waits for one.
pub fn respond(event: &SubmitEvent, result: impl Future<Output = Value> + 'static) {
    let answer: Promise = future_to_promise(async { JSON::parse(&result.await.to_string()) });
    if answers_an_agent(event)
        && let Ok(respond_with) = property(event, "respondWith").dyn_into::<Function>()
    {
        let _ = respond_with.call1(event, &answer);
    }
}
