//! Keeps what a person has typed or ticked in a form until it is sent, through a reload and through Back.
//!
//! A form's `data-draft` attribute names its draft. Only fields that differ from their default are kept.

use web_sys::Element;

use super::{closest, elements_in, property, set_property, storage};
use crate::codec;

const FIELDS: &str = ":is(input, select, textarea)[name]\
    :not([type=hidden], [type=password], [type=file], [data-no-draft], :disabled)";

fn storage_key(form: &Element) -> Option<String> {
    let name = form.get_attribute("data-draft")?;
    Some(format!("{}{name}", storage::DRAFT_PREFIX))
}

fn text(field: &Element, name: &str) -> String {
    property(field, name).as_string().unwrap_or_default()
}

fn is_checkbox(field: &Element) -> bool {
    text(field, "type") == "checkbox"
}

/// Checkboxes can share a name, so each goes by its value too. A time means another moment in another zone.
fn field_key(field: &Element) -> String {
    if is_checkbox(field) {
        format!("{}={}", text(field, "name"), text(field, "value"))
    } else {
        text(field, "name") + &field.get_attribute("data-zone").unwrap_or_default()
    }
}

/// Returns the field's value if the person has changed it.
pub fn changed_value(field: &Element) -> Option<String> {
    if is_checkbox(field) {
        let is_ticked = property(field, "checked").is_truthy();
        return (is_ticked != field.has_attribute("checked")).then(|| is_ticked.to_string());
    }
    let default = if field.tag_name() == "SELECT" {
        let preselected = elements_in(field, "option[selected]").pop();
        text(&preselected.or(field.first_element_child())?, "value")
    } else {
        text(field, "defaultValue")
    };
    Some(text(field, "value")).filter(|value| *value != default)
}

pub fn save(form: &Element) {
    let Some(key) = storage_key(form) else { return };
    let changed: Vec<(String, String)> = elements_in(form, FIELDS)
        .iter()
        .filter_map(|field| Some((field_key(field), changed_value(field)?)))
        .collect();
    let json = serde_json::to_string(&changed).unwrap_or_default();
    storage::write(&key, (!changed.is_empty()).then_some(&json));
}

/// Puts the draft into the form. What was typed before the page was hydrated is newer, and stays.
pub fn restore(form: &Element) {
    let draft: Vec<(String, String)> = storage_key(form)
        .and_then(|key| codec::decode(storage::read(&key)?.as_bytes()).ok())
        .unwrap_or_default();
    for field in elements_in(form, FIELDS) {
        let key = field_key(&field);
        let Some((_, value)) = draft.iter().find(|(saved, _)| *saved == key) else {
            continue;
        };
        if changed_value(&field).is_some() {
            continue;
        }
        if is_checkbox(&field) {
            set_property(&field, "checked", value == "true");
        } else {
            set_property(&field, "value", value);
        }
        if let Some(details) = closest(&field, "details:not(.menu)") {
            set_property(&details, "open", true);
        }
    }
    save(form);
}

pub fn discard(form: &Element) {
    if let Some(key) = storage_key(form) {
        storage::write(&key, None);
    }
}
