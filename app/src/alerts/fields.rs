//! The fields that these forms share.

use leptos::prelude::*;

use crate::ui::Select;

pub const FILTER_EXAMPLE: &str = r#"All, or such as http.route="/cart""#;

pub fn text_field(
    label: &'static str,
    name: &'static str,
    placeholder: &'static str,
    value: Option<String>,
) -> AnyView {
    view! {
        <label>
            {label}
            <input
                name=name
                value=value
                placeholder=placeholder
                autocomplete="off"
                spellcheck="false"
            />
        </label>
    }
    .into_any()
}

/// A field that has to be filled in. `step` is `any` for a fraction.
pub fn number_field(
    label: Signal<String>,
    name: &'static str,
    step: &'static str,
    value: String,
) -> AnyView {
    view! { <label>{label} <input type="number" name=name step=step value=value required /></label> }
    .into_any()
}

pub fn select_field(
    label: &'static str,
    name: &'static str,
    options: impl Into<Signal<Vec<(String, String)>>>,
    chosen: &str,
) -> AnyView {
    let options: Signal<Vec<(String, String)>> = options.into();
    let chosen = Some(chosen.to_owned());
    view! { <label>{label} <Select name label options chosen /></label> }.into_any()
}

pub fn service_field(services: &[String], chosen: &str) -> AnyView {
    let options = Vec::from_iter(services.iter().map(|name| (name.clone(), name.clone())));
    select_field("Service", "service", options, chosen)
}
