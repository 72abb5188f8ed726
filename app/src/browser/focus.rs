//! Keeps the keyboard's focus from falling to the body when the element that has it is redrawn or removed.

use std::cell::RefCell;

use js_sys::Array;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{Element, FocusOptions, HtmlElement, MutationObserver, MutationObserverInit};

use super::{closest, find, listen};

/// A region that takes the focus when something in it has lost it.
const REGION: &str = "[tabindex='-1']";

thread_local! {
    /// The element that last had the focus, and then the regions around it.
    static CANDIDATES: RefCell<Vec<Element>> = const { RefCell::new(Vec::new()) };
}

pub fn move_to(element: &Element) {
    let options = FocusOptions::new();
    options.set_prevent_scroll(true);
    let _ = element
        .unchecked_ref::<HtmlElement>()
        .focus_with_options(&options);
}

pub fn is_lost() -> bool {
    let Some(focused) = document().active_element() else {
        return true;
    };
    focused.tag_name() == "BODY"
}

fn remember(focused: Element) {
    let around = |element: &Element| closest(&element.parent_element()?, REGION);
    CANDIDATES.set(std::iter::successors(Some(focused), around).collect());
}

fn recover() {
    let candidates = CANDIDATES.with_borrow(Vec::clone);
    if candidates.is_empty() {
        return;
    }
    for candidate in candidates.into_iter().chain(find("#main")) {
        if !is_lost() {
            return;
        }
        move_to(&candidate);
    }
}

/// Watches the document for as long as it lives.
pub fn keep() {
    listen(&document(), "focusin", |event| {
        remember(event_target(&event))
    });
    // A click on the background takes the focus away on purpose.
    listen(&document(), "pointerdown", |event| {
        if closest(&event_target(&event), "a, button, summary, label").is_none() {
            CANDIDATES.set(Vec::new());
        }
    });
    let callback = Closure::<dyn Fn()>::new(recover).into_js_value();
    let options = MutationObserverInit::new();
    options.set_subtree(true);
    options.set_child_list(true);
    options.set_attribute_filter(&Array::of1(&"href".into()));
    if let Ok(observer) = MutationObserver::new(callback.unchecked_ref()) {
        let _ = observer.observe_with_options(&document(), &options);
    }
}
