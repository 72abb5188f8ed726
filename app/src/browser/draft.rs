//! Keeps what a person has typed or ticked in a form until it is sent, through a reload and through Back.
//!
//! A form's `data-draft` attribute names its draft. Only fields that differ from their default are kept.

use std::sync::Arc;

use leptos::prelude::*;
use sitrep_model::Zone;
use web_sys::Element;

use super::{closest, elements_in, property, set_property, storage};
use crate::codec;
use crate::state::Times;

const FIELDS: &str = ":is(input, select, textarea)[name]\
    :not([type=hidden], [type=password], [type=file], [data-no-draft], :disabled)";

/// Each changed field's key, with its value.
type Draft = Vec<(String, String)>;

fn storage_key(name: &str) -> String {
    format!("{}{name}", storage::DRAFT_PREFIX)
}

fn name_of(form: &Element) -> Option<String> {
    form.get_attribute("data-draft")
}

fn read(name: &str) -> Option<Draft> {
    codec::decode(storage::read(&storage_key(name))?.as_bytes()).ok()
}

fn text(field: &Element, name: &str) -> String {
    property(field, name).as_string().unwrap_or_default()
}

fn is_checkbox(field: &Element) -> bool {
    text(field, "type") == "checkbox"
}

/// Checkboxes can share a name, so each goes by its value too.
fn field_key(field: &Element) -> String {
    if is_checkbox(field) {
        format!("{}={}", text(field, "name"), text(field, "value"))
    } else {
        text(field, "name")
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

/// Returns the zone of a field that holds a time.
fn zone_of(field: &Element) -> Option<Arc<Zone>> {
    let times = use_context::<Times>().filter(|_| text(field, "type") == "datetime-local")?;
    Some(times.shown.get_untracked())
}

/// A time is kept in UTC, so that it stays the same moment when the person switches zones.
fn value_to_keep(field: &Element) -> Option<String> {
    let value = changed_value(field)?;
    match zone_of(field).map(|zone| zone.parse_field(&value)) {
        Some(Ok(time)) => Some(time.to_string()),
        _ => Some(value),
    }
}

fn value_to_show(field: &Element, kept: &str) -> String {
    match (zone_of(field), kept.parse()) {
        (Some(zone), Ok(time)) => zone.field(time),
        _ => kept.to_owned(),
    }
}

pub fn save(form: &Element) {
    let Some(name) = name_of(form) else { return };
    let changed: Draft = elements_in(form, FIELDS)
        .iter()
        .filter_map(|field| Some((field_key(field), value_to_keep(field)?)))
        .collect();
    let json = serde_json::to_string(&changed).unwrap_or_default();
    storage::write(&storage_key(&name), (!changed.is_empty()).then_some(&json));
}

/// Puts the draft into the form. What was typed before the page was hydrated is newer, and stays.
pub fn restore(form: &Element) {
    let draft = name_of(form)
        .and_then(|name| read(&name))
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
            set_property(&field, "value", value_to_show(&field, value));
        }
        if let Some(details) = closest(&field, "details:not(.menu)") {
            set_property(&details, "open", true);
        }
    }
    save(form);
}

pub fn discard(form: &Element) {
    if let Some(name) = name_of(form) {
        storage::write(&storage_key(&name), None);
    }
}

/// Ends a draft whose form has gone for good, and returns what was typed in its first field.
pub fn take_text(name: &str) -> Option<String> {
    let (_, text) = read(name)?.into_iter().next()?;
    storage::write(&storage_key(name), None);
    Some(text)
}
