//! A menu whose choices submit the form around it.

use leptos::prelude::*;

use super::{Icon, keyed};

#[derive(Clone, PartialEq)]
pub struct Choice {
    pub value: String,
    pub label: String,
    pub hint: Option<&'static str>,
    /// A confirmation to open, in place of submitting.
    pub confirmation: Option<&'static str>,
}

impl Choice {
    pub fn new(value: impl Into<String>, label: impl Into<String>) -> Choice {
        Choice {
            value: value.into(),
            label: label.into(),
            hint: None,
            confirmation: None,
        }
    }
}

/// Submits the choice as `name`. `children` are what opens the menu.
#[component]
pub fn Menu(
    name: &'static str,
    #[prop(into)] label: String,
    /// The value or the label of the current choice.
    #[prop(into)]
    chosen: Signal<String>,
    #[prop(into)] choices: Signal<Vec<Choice>>,
    children: Children,
) -> impl IntoView {
    let button = move |choice: Choice| {
        let is_chosen = [&choice.value, &choice.label].contains(&&chosen.get());
        let key = format!("{is_chosen} {} {:?}", choice.value, choice.confirmation);
        let kind = choice.confirmation.map_or("submit", |_| "button");
        let button = view! {
            <button
                class="choice closes"
                type=kind
                popovertarget=choice.confirmation
                name=name
                value=choice.value
                disabled=is_chosen
            >
                {choice.label}
                {choice.hint.map(|hint| view! { <span class="muted">{hint}</span> })}
            </button>
        };
        (key, button.into_any())
    };
    let title = label.clone();
    view! {
        <details class="menu choosing">
            <summary aria-label=move || format!("{label}: {}", chosen.read()) title=title>
                {children()}
                {Icon::Down.view()}
            </summary>
            <div class="card">{move || keyed(choices.get().into_iter().map(button))}</div>
        </details>
    }
}
