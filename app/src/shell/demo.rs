//! The controls of the demo and the lab. Those that erase work ask first.

use leptos::prelude::*;
use sitrep_model::{Permission, ScenarioId};

use super::functions::ResetDemo;
use crate::browser::storage;
use crate::ui::{Confirm, Form, FormAction, Icon, RouteForm, Select};

const ERASED: &str = "This erases its notes, requests and reports, for everyone who has it open.";

#[component]
fn ResetButton(label: &'static str) -> impl IntoView {
    view! {
        <button type="button" class="nav-item" title=label popovertarget="reset">
            {Icon::Undo.view()}
            <span>{label}</span>
        </button>
        <Confirm id="reset" question="Start again from the beginning?" consequence=ERASED>
            <button class="button danger">"Erase and start again"</button>
        </Confirm>
    }
}

/// Ids start again after a reset, and a draft must not turn up on another request.
fn reset_action() -> FormAction<ResetDemo> {
    FormAction::on_success(|_| storage::clear_drafts())
}

#[component]
pub fn DemoReset() -> impl IntoView {
    view! {
        <Form action=reset_action() needs=Permission::Manage>
            <ResetButton label="Reset demo" />
        </Form>
    }
}

#[component]
pub fn LabReset() -> impl IntoView {
    view! {
        <RouteForm action="/api/lab/reset" needs=Permission::Manage>
            <ResetButton label="Reset lab" />
        </RouteForm>
    }
}

#[component]
pub fn ScenarioPicker(playing: ScenarioId) -> impl IntoView {
    let options = ScenarioId::ALL
        .map(|scenario| (scenario.name().to_owned(), scenario.label().to_owned()))
        .to_vec();
    let chosen = Some(playing.name().to_owned());
    let select = view! { <Select name="scenario" label="Scenario" options chosen /> };
    view! {
        <span
            class="tag synthetic"
            title="Nothing here is real. The clock stands still until a rollback or an action runs."
        >
            "Synthetic data"
        </span>
        <Form action=reset_action() needs=Permission::Manage>
            <button
                type="button"
                class="button compact"
                title="Scenarios"
                popovertarget="scenarios"
            >
                {Icon::Flag.view()}
                <span>"Scenarios"</span>
            </button>
            <Confirm
                id="scenarios"
                question="Play another incident?"
                consequence=ERASED
                fields=select.into_any()
            >
                <button class="button danger">"Erase and play"</button>
            </Confirm>
        </Form>
    }
}

#[component]
pub fn LabControls(cart: String) -> impl IntoView {
    view! {
        <a
            class="tag"
            href=cart
            target="_blank"
            rel="noreferrer"
            title="Real local processes. This makes one cart request."
        >
            "Lab: try /cart"
        </a>
        <RouteForm action="/api/lab/competing-deployment" needs=Permission::Propose>
            <button
                class="button compact"
                title="Deploys checkout again, so that an open plan goes stale"
            >
                {Icon::Deploy.view()}
                <span>"Competing deployment"</span>
            </button>
        </RouteForm>
    }
}
