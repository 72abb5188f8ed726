//! Saving a view as evidence, and the banner of the evidence that is open.

use leptos::prelude::*;
use serde_json::Value;
use sitrep_model::page::Workspace;
use sitrep_model::{Evidence, Permission};

use super::functions::SaveEvidence;
use crate::report::functions::EditBlock;
use crate::state::zone;
use crate::ui::{Form, FormAction, Hidden, Icon, WhenSome};

/// Runs the query behind a view as a tool call, so that it can be cited.
#[component]
pub fn SaveButton(tool: &'static str, #[prop(into)] arguments: Signal<Value>) -> impl IntoView {
    let action = expect_context::<FormAction<SaveEvidence>>();
    let arguments = move || Some(arguments.try_get()?.to_string());
    view! {
        <Form action>
            <Hidden name="tool" value=tool />
            <input type="hidden" name="arguments" value=arguments />
            <button class="icon-button" title="Save as evidence" aria-label="Save as evidence">
                {Icon::Bookmark.view()}
            </button>
        </Form>
    }
}

#[component]
pub fn EvidenceBanner(page: Memo<Workspace>) -> impl IntoView {
    let pin = FormAction::<EditBlock>::new();
    view! {
        <WhenSome
            value=move || page.read().evidence.clone()
            key=|evidence| evidence.citation.id.to_string()
            let:evidence
        >
            <Banner evidence=evidence.get_untracked() page pin />
        </WhenSome>
    }
}

#[component]
fn Banner(evidence: Evidence, page: Memo<Workspace>, pin: FormAction<EditBlock>) -> impl IntoView {
    let id = evidence.citation.id.to_string();
    let incident = page.read_untracked().incident.clone();
    let can_be_pinned = !matches!(evidence.tool.as_str(), "get_incident" | "get_service");
    let pin = incident.filter(|_| can_be_pinned).map(|incident| {
        let id = id.clone();
        view! {
            <Form action=pin needs=Permission::Note>
                <Hidden name="id" value=incident.id.to_string() />
                <button class="button" name="pin" value=id>
                    {Icon::Note.view()}
                    "Pin to the report"
                </button>
            </Form>
        }
    });
    let when = zone().at(evidence.time, page.read_untracked().frame.now);
    let origin = format!(
        "{} by {} at {when}. See the result as it was",
        evidence.tool, evidence.actor
    );
    let close = move || {
        let mut view = page.read().frame.view.clone();
        view.evidence = None;
        view.href()
    };
    view! {
        <section class="evidence" aria-label="Evidence">
            <span class="citation">{id}</span>
            <div>
                <strong>{zone().localise(&evidence.citation.summary, evidence.time)}</strong>
                <details>
                    <summary>{origin}</summary>
                    <pre tabindex="0">{format!("{:#}", evidence.result)}</pre>
                </details>
            </div>
            {pin}
            <a class="icon-button" aria-label="Close the evidence" href=close>
                {Icon::Close.view()}
            </a>
        </section>
    }
}
