//! The one way to ask before something that cannot be undone. It is a popover, so it works before hydration.

use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use crate::browser::elements;

pub fn close_confirmations() {
    for popover in elements(".confirm:popover-open") {
        let _ = popover.unchecked_into::<HtmlElement>().hide_popover();
    }
}

/// Goes inside a form. A button opens it with `popovertarget=id`, and `children` are the submit buttons that go ahead.
#[component]
pub fn Confirm(
    #[prop(into)] id: String,
    #[prop(into)] question: Signal<String>,
    #[prop(into)] consequence: String,
    /// Fields that the person fills in before going ahead.
    #[prop(optional)]
    fields: Option<AnyView>,
    children: Children,
) -> impl IntoView {
    view! {
        <div id=id.clone() class="confirm" popover="auto" role="alertdialog" aria-label=question>
            <h2>{question}</h2>
            <p>{consequence}</p>
            {fields}
            <div class="buttons">
                <button
                    type="button"
                    class="button"
                    popovertarget=id.clone()
                    popovertargetaction="hide"
                    autofocus
                >
                    "Go back"
                </button>
                {children()}
            </div>
        </div>
    }
}

/// A form's button that asks first. `verb` and `object` make its question, as in "Revoke the token?".
#[component]
pub fn ConfirmButton(
    /// Unique in the page.
    #[prop(into)]
    id: String,
    verb: &'static str,
    #[prop(into)] object: String,
    consequence: &'static str,
) -> impl IntoView {
    let action = format!("{verb} {object}");
    view! {
        <button
            type="button"
            class="button"
            popovertarget=id.clone()
            aria-label=format!("{verb}: {object}")
        >
            {verb}
        </button>
        <Confirm id=id.clone() question=format!("{action}?") consequence>
            <button class="button danger">{action}</button>
        </Confirm>
    }
}
