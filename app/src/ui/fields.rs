//! Form fields.

use leptos::prelude::*;
use sitrep_model::Time;
use wasm_bindgen::JsCast;
use web_sys::{Event, HtmlFormElement};

use super::keyed;
use crate::browser::{closest, tab_id};
use crate::state::zone;

#[component]
pub fn Hidden(name: &'static str, #[prop(into)] value: String) -> impl IntoView {
    view! { <input type="hidden" name=name value=value /> }
}

/// Lets the server ask for a passkey before it takes the form.
#[component]
pub fn PasskeyField() -> impl IntoView {
    view! { <input type="hidden" name="passkey" /> }
}

/// Names this browser tab, so that the investigator moves it and no other.
#[component]
pub fn TabField() -> impl IntoView {
    let tab = RwSignal::new(String::new());
    Effect::new(move || tab.set(tab_id()));
    view! { <input type="hidden" name="tab" value=move || tab.get() /> }
}

pub fn options<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    pairs
        .map(|(value, label)| (value.to_owned(), label.to_owned()))
        .to_vec()
}

/// Escapes text for a `<textarea>`'s `inner_html`. Leptos's server would send it unescaped as a child.
pub fn escaped(text: &str) -> String {
    html_escape::encode_text(text).into_owned()
}

/// Sends a field's form if that is a filter, or another form that applies each change at once.
pub fn apply(event: Event) {
    if let Some(form) = closest(&event_target(&event), "form[method=get], form.applies") {
        let _ = form.unchecked_into::<HtmlFormElement>().request_submit();
    }
}

/// `options` are values with their labels. In a filter, choosing one applies it.
#[component]
pub fn Select(
    #[prop(into)] name: String,
    #[prop(into)] label: String,
    #[prop(into)] options: Signal<Vec<(String, String)>>,
    #[prop(optional, into)] chosen: Signal<Option<String>>,
) -> impl IntoView {
    // Keyed, as drawing an option again would select it over the person's choice.
    let options = move || {
        let chosen = chosen.get();
        keyed(options.get().into_iter().map(|(value, text)| {
            let selected = chosen.as_ref() == Some(&value);
            let key = format!("{selected} {value} {text}");
            let option = view! {
                <option value=value selected=selected>
                    {text}
                </option>
            };
            (key, option.into_any())
        }))
    };
    view! {
        <select name=name aria-label=label on:change=apply>
            {options}
        </select>
    }
}

/// A time in the zone that the page shows, which its label names. `near` is a time for that name if there is no value.
#[component]
pub fn TimeField(
    name: &'static str,
    label: &'static str,
    #[prop(into)] value: Signal<Option<Time>>,
    near: Time,
) -> impl IntoView {
    let zone = zone();
    let label = format!(
        "{label} ({})",
        zone.label(value.get_untracked().unwrap_or(near))
    );
    let value = move || value.get().map(|time| zone.field(time));
    view! { <label>{label}<input type="datetime-local" name=name value=value /></label> }
}
