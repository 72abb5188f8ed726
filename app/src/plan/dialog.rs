//! The dialog that shows one waiting request.

use leptos::ev::KeyboardEvent;
use leptos::prelude::*;
use sitrep_model::Place;
use sitrep_model::page::Request;

use super::{Countdown, PlanForm, Shown, title};
use crate::browser::find;
use crate::ui::Icon;

/// It is not modal: the person checks the evidence while it is open. Closing it decides nothing, and keeps its form,
/// on which an agent may be waiting.
#[component]
pub fn RequestDialog(
    request: Memo<Request>,
    #[prop(into)] is_open: Signal<bool>,
    set_open: Callback<bool>,
) -> impl IntoView {
    let approval = request.get_untracked().approval;
    let kind = match approval.action() {
        Some(_) => "Action request",
        None => "Recovery Plan",
    };
    let pressed = move |event: KeyboardEvent| {
        if event.key() == "Escape" && find(".confirm:popover-open").is_none() {
            set_open.run(false);
        }
    };
    view! {
        <dialog
            open=move || is_open.get()
            class="approval"
            aria-labelledby="plan-kind plan-title"
            on:keydown=pressed
        >
            <header>
                <p class="eyebrow">
                    {Icon::Shield.view()}
                    <a id="plan-kind" href=Place::Approval(approval.id).path()>
                        {kind}
                    </a>
                    <span class="muted">
                        {move || format!("revision {}", request.read().approval.revision)}
                    </span> <Countdown request />
                </p>
                <h2 id="plan-title">{move || title(&request.read().approval)}</h2>
                <button
                    class="icon-button close"
                    aria-label="Close"
                    title="Close. The request keeps waiting."
                    on:click=move |_| set_open.run(false)
                >
                    {Icon::Close.view()}
                </button>
            </header>
            <PlanForm request shown=Shown::Dialog(set_open) />
        </dialog>
    }
}
