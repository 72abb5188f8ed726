//! What only a browser does. Everything here is called from effects and event handlers, never while rendering.

pub mod arrival;
pub mod draft;
pub mod focus;
pub mod live;
mod login;
pub mod passkey;
pub mod pointer;
pub mod requests;
pub mod storage;

pub use login::hydrate_login;

use std::time::Duration;

use js_sys::{Array, Intl, Object, Reflect};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{Element, EventTarget, NodeList, ScrollIntoViewOptions, ScrollLogicalPosition};

/// Listens for as long as the target lives.
pub fn listen(target: &EventTarget, event: &str, handler: impl FnMut(web_sys::Event) + 'static) {
    let handler = Closure::<dyn FnMut(web_sys::Event)>::new(handler).into_js_value();
    let _ = target.add_event_listener_with_callback(event, handler.unchecked_ref());
}

pub async fn sleep(length: Duration) {
    let (wake, woken) = futures::channel::oneshot::channel();
    set_timeout(move || wake.send(()).unwrap_or(()), length);
    let _ = woken.await;
}

fn listed(found: Result<NodeList, JsValue>) -> Vec<Element> {
    let Ok(found) = found else {
        return Vec::new();
    };
    (0..found.length())
        .filter_map(|index| found.item(index)?.dyn_into().ok())
        .collect()
}

pub fn elements(selector: &str) -> Vec<Element> {
    listed(document().query_selector_all(selector))
}

pub fn elements_in(parent: &Element, selector: &str) -> Vec<Element> {
    listed(parent.query_selector_all(selector))
}

pub fn find(selector: &str) -> Option<Element> {
    document().query_selector(selector).ok()?
}

pub fn closest(element: &Element, selector: &str) -> Option<Element> {
    element.closest(selector).ok()?
}

/// Reads a property that web-sys has no method for.
pub fn property(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or_default()
}

pub fn set_property(object: &JsValue, name: &str, value: impl Into<JsValue>) {
    let _ = Reflect::set(object, &name.into(), &value.into());
}

/// Scrolls as little as will do.
pub fn bring_into_view(element: &Element) {
    let nearest = ScrollIntoViewOptions::new();
    nearest.set_block(ScrollLogicalPosition::Nearest);
    element.scroll_into_view_with_scroll_into_view_options(&nearest);
}

/// Stores a preference where the server sees it, so that the next page is rendered with it.
pub fn set_cookie(name: &str, value: &str) {
    let cookie = format!("{name}={value}; Path=/; Max-Age=31536000; SameSite=Lax");
    let _ = document()
        .unchecked_into::<web_sys::HtmlDocument>()
        .set_cookie(&cookie);
}

/// Returns the IANA name of the browser's time zone.
pub fn browser_zone() -> String {
    let options = Intl::DateTimeFormat::new(&Array::new(), &Object::new()).resolved_options();
    property(&options, "timeZone")
        .as_string()
        .unwrap_or_default()
}

/// Names this browser tab across reloads, so that the investigator moves it and no other.
pub fn tab_id() -> String {
    const KEY: &str = "sitrep-tab";
    storage::read(KEY).unwrap_or_else(|| {
        let id = format!("{:x}", (js_sys::Math::random() * 1e15) as u64);
        storage::write(KEY, Some(&id));
        id
    })
}
