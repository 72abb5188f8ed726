//! Text to copy, such as a command.

use leptos::ev::MouseEvent;
use leptos::prelude::*;

use super::Icon;
use crate::browser::closest;

#[component]
pub fn Copyable(#[prop(into)] text: String) -> impl IntoView {
    let copied = text.clone();
    let copy = move |event: MouseEvent| {
        // Only secure origins have a clipboard. Elsewhere a click on the text selects it.
        if window().is_secure_context()
            && let Some(button) = closest(&event_target(&event), "button")
        {
            let _ = window().navigator().clipboard().write_text(&copied);
            let _ = button.set_attribute("data-done", "");
        }
    };
    view! {
        <div class="copyable">
            <span>{text}</span>
            <button type="button" class="icon-button" aria-label="Copy" title="Copy" on:click=copy>
                {Icon::Copy.view()}
                {Icon::Check.view()}
            </button>
        </div>
    }
}
