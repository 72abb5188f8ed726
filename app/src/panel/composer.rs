//! Where a person writes a note, or asks the investigator.

use leptos::prelude::*;
use sitrep_model::page::Investigation;
use sitrep_model::{Incident, Permission, Place, View};

use super::functions::{CommandInvestigator, SendMessage};
use crate::browser::find;
use crate::state::{Navigator, barred_from};
use crate::ui::{Form, FormAction, Hidden, TabField, WhenSome};

const CHALLENGE: &str = "Could this just be a traffic spike?";

fn has_text() -> bool {
    find(".composer textarea:not(:placeholder-shown)").is_some()
}

/// `investigator` names who answers a question.
#[component]
pub fn Composer(investigation: Memo<Investigation>, investigator: String) -> impl IntoView {
    let sent = Trigger::new();
    // Away from an incident's page, the panel turns to a newer incident, or to none. A note that has been begun does not.
    let aim = Memo::new(move |last: Option<&(Place, Option<Incident>)>| {
        sent.track();
        let Investigation {
            place, incident, ..
        } = &*investigation.read();
        let id = |incident: &Option<Incident>| incident.as_ref().map(|it| it.id.clone());
        match last {
            Some(last) if last.0 == *place && id(&last.1) != id(incident) && has_text() => {
                last.clone()
            }
            _ => (place.clone(), incident.clone()),
        }
    });
    let investigator = StoredValue::new(investigator);
    view! {
        <WhenSome
            value=move || aim.read().1.clone()
            key=|incident| incident.id.to_string()
            let:incident
        >
            <Forms incident sent investigator=investigator.get_value() />
        </WhenSome>
    }
}

#[component]
fn Forms(incident: Memo<Incident>, sent: Trigger, investigator: String) -> impl IntoView {
    if let Some(why) = barred_from(Permission::Note) {
        return view! { <div class="composer muted">{why}</div> }.into_any();
    }
    let challenge = FormAction::<CommandInvestigator>::new();
    let send = FormAction::<SendMessage>::on_success(move |_| sent.notify());
    let url = Navigator::get().url;
    let evidence = move || Some(View::parse(&url.read()).ok()?.evidence?.to_string());
    let id = move || incident.read().id.to_string();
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
            <Form action=send draft=format!("message {}", incident.read_untracked().id)>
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
