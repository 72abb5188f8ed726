//! The forms of the pages before signing in.

use leptos::prelude::*;
use serde_json::Value;
use sitrep_model::Problem;
use wasm_bindgen::JsCast;
use web_sys::{HtmlFormElement, SubmitEvent, UrlSearchParams};

use super::requests::{action_of, fields_of, post};
use super::{elements, listen, passkey};
use crate::state::remember_zone;

/// Takes the forms over from the browser, and marks the page with `data-ready` for the browser tests.
pub fn hydrate_login() {
    if passkey::is_supported() {
        for button in elements("button[disabled]") {
            let _ = button.remove_attribute("disabled");
        }
    } else {
        for notice in elements(".no-passkeys") {
            let _ = notice.remove_attribute("hidden");
        }
    }
    listen(&document(), "submit", |event| {
        submit(event.unchecked_ref());
    });
    for page in elements("main") {
        let _ = page.set_attribute("data-ready", "");
    }
}

fn submit(event: &SubmitEvent) {
    event.prevent_default();
    let form: HtmlFormElement = event_target(event);
    let Some(fields) = fields_of(&form) else {
        return;
    };
    if form.has_attribute("aria-busy") {
        return;
    }
    if let Some(button) = event.submitter()
        && let Some(name) = button.get_attribute("name")
    {
        fields.append(&name, &button.get_attribute("value").unwrap_or_default());
    }
    let _ = form.set_attribute("aria-busy", "true");
    wasm_bindgen_futures::spawn_local(async move {
        let outcome = sign_in(&action_of(&form), fields).await;
        let _ = form.remove_attribute("aria-busy");
        match outcome {
            Ok(reply) => {
                remember_zone();
                let _ = location().replace(reply["next"].as_str().unwrap_or("/"));
            }
            Err(problem) => {
                for alert in elements("[role=alert]") {
                    alert.set_text_content(Some(&problem.to_string()));
                }
            }
        }
    });
}

/// Sends the fields, and again with the answer to each passkey prompt.
async fn sign_in(action: &str, fields: UrlSearchParams) -> Result<Value, Problem> {
    fields.set("passkey", passkey::first_field());
    loop {
        let reply = post(action, fields.clone().into()).await;
        if let Some(problem) = Problem::in_result(&reply) {
            return Err(problem);
        }
        match reply.get("passkey") {
            Some(prompt) => fields.set("passkey", &passkey::answer(prompt).await?),
            None => return Ok(reply),
        }
    }
}
