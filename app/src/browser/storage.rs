//! The tab's own storage, which outlives a reload and ends with the tab.

use leptos::prelude::window;
use web_sys::Storage;

pub const DRAFT_PREFIX: &str = "sitrep-draft ";

fn storage() -> Option<Storage> {
    window().session_storage().ok()?
}

pub fn read(key: &str) -> Option<String> {
    storage()?.get_item(key).ok()?
}

/// Stores the value, or removes the key if there is none. A browser that refuses storage only loses the convenience.
pub fn write(key: &str, value: Option<&str>) {
    let Some(storage) = storage() else { return };
    let _ = match value {
        Some(value) => storage.set_item(key, value),
        None => storage.remove_item(key),
    };
}

pub fn clear_drafts() {
    let Some(storage) = storage() else { return };
    for index in (0..storage.length().unwrap_or(0)).rev() {
        if let Ok(Some(key)) = storage.key(index)
            && key.starts_with(DRAFT_PREFIX)
        {
            let _ = storage.remove_item(&key);
        }
    }
}
