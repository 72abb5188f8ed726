//! Keeps a form on the revision at which its editing began, so that the server can refuse a stale edit.

use leptos::prelude::*;

use crate::browser::{draft, elements};

/// Says whether the person has changed a field of the form that `selector` finds.
pub fn is_edited(selector: &str) -> bool {
    let fields = elements(&format!("{selector} :is(input:not([type=hidden]), select)"));
    fields.iter().find_map(draft::changed_value).is_some()
}

/// Follows `data`, except while the form of something that `is_saved` is being edited.
pub fn held_while_edited<T>(
    data: Memo<T>,
    selector: &'static str,
    is_saved: fn(&T) -> bool,
) -> Memo<T>
where
    T: Clone + PartialEq + Send + Sync + 'static,
{
    Memo::new(move |last: Option<&T>| {
        let data = data.get();
        match last {
            Some(last) if is_saved(last) && is_edited(selector) => last.clone(),
            _ => data,
        }
    })
}
