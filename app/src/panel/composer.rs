//! Where a person writes a note, or asks the investigator.

use leptos::prelude::*;
use sitrep_model::page::Investigation;
use sitrep_model::{Incident, Permission, Place, View};

use super::functions::{CommandInvestigator, SendMessage};
use crate::browser::find;
use crate::state::{Navigator, barred_from};
use crate::ui::{Form, FormAction, Hidden, TabField, memo};

const CHALLENGE: &str = "Could this just be a traffic spike?";

fn has_text() -> bool {
    find(".composer textarea:not(:placeholder-shown)").is_some()
}

/// `investigator` names who answers a question.
#[component]
pub fn Composer(
    incident: Memo<Incident>,
    investigation: Memo<Investigation>,
    investigator: String,
) -> impl IntoView {
    if let Some(why) = barred_from(Permission::Note) {
        return view! { <div class="composer muted">{why}</div> }.into_any();
    }
    let challenge = FormAction::<CommandInvestigator>::new();
    let sent = Trigger::new();
    let send = FormAction::<SendMessage>::on_success(move |_| sent.notify());
    // Away from an incident's page, the panel turns to a newer incident. A note that has been begun does not.
    let aim = Memo::new(move |last: Option<&(Place, Incident)>| {
        sent.track();
        let place = investigation.read().place.clone();
        let latest = incident.get();
        match last {
            Some(last) if last.0 == place && last.1.id != latest.id && has_text() => last.clone(),
            _ => (place, latest),
        }
    });
    let incident = memo(aim, |(_, incident)| incident.clone());
    let url = Navigator::get().url;
    let evidence = move || Some(View::parse(&url.read()).ok()?.evidence?.to_string());
    let id = move || incident.read().id.to_string();
    // A draft outlives a move to another incident, so where it would go is always in sight.
    let target = move || match evidence() {
        Some(id) => format!("Cites {id}, on {}", incident.read().title),
        None => format!("On {}", incident.read().title),
    };
    view! {
        <div class="composer">
            <Form action=challenge>
                <input type="hidden" name="id" value=id />
                <Hidden name="action" value="ask" />
                <Hidden name="text" value=CHALLENGE />
                <TabField />
                <button class="chip">{CHALLENGE}</button>
            </Form>
            <Form action=send draft="message">
                <input type="hidden" name="id" value=id />
                <input type="hidden" name="evidence" value=evidence />
                <TabField />
                <textarea
                    name="text"
                    rows="2"
                    required
                    maxlength="4000"
                    aria-label="Note or question"
                    placeholder="A note, or a question"
                ></textarea>
                <p>
                    <span class="muted grow">{target}</span>
                    <button
                        class="button"
                        name="ask"
                        value="true"
                        title=format!("Ask {investigator}")
                    >
                        "Ask"
                    </button>
                    <button class="button">"Add note"</button>
                </p>
            </Form>
        </div>
    }
    .into_any()
}
