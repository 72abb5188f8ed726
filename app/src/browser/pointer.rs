//! Keeps a click, or Enter, from pressing a button that the person did not aim at.

use std::time::Duration;

use js_sys::Array;
use leptos::ev::{Event, MouseEvent};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::Element;

use super::{closest, listen, property};

/// How long a button that has just appeared takes no clicks. It is longer than people take to stop a click.
const SETTLE_TIME: Duration = Duration::from_millis(600);

/// Drops the second click of a double click on any button, and a person's click on one that is settling.
pub fn guard_buttons() {
    let guard = |click: MouseEvent| {
        let Some(button) = closest(&event_target(&click), "button, summary, a.button") else {
            return;
        };
        let is_settling = button.get_attribute("aria-disabled").as_deref() == Some("true");
        if click.detail() > 1 || is_settling && click.is_trusted() {
            click.prevent_default();
            click.stop_propagation();
        }
    };
    listen(&window(), "keydown", guard_enter);
    let guard = Closure::<dyn Fn(MouseEvent)>::new(guard).into_js_value();
    let _ =
        window().add_event_listener_with_callback_and_bool("click", guard.unchecked_ref(), true);
}

/// Enter in a field presses its form's first submit button. That must not decide, confirm or overwrite anything.
fn guard_enter(event: Event) {
    const DELIBERATE: &str = ".deciding *, .confirm:not(:popover-open) *, .notice *";
    let field = property(&event, "target");
    let is_field = ["INPUT", "SELECT"]
        .iter()
        .any(|tag| property(&field, "tagName") == *tag);
    let form = property(&field, "form");
    if property(&event, "key") != "Enter" || !is_field || form.is_null() {
        return;
    }
    let first_button = Array::from(&property(&form, "elements"))
        .iter()
        .find(|control| property(control, "type") == "submit");
    let first_button = first_button.map(JsCast::unchecked_into::<Element>);
    if first_button.is_some_and(|button| button.matches(DELIBERATE) == Ok(true)) {
        event.prevent_default();
    }
}

/// Returns the `aria-disabled` of a button that may appear where another was. It is set for a moment after the button
/// is mounted, and after each change of `meaning`. That has to read its memos: one that is only tracked never runs.
pub fn settling<T>(meaning: impl Fn() -> T + 'static) -> Signal<Option<&'static str>> {
    let was_rendered_by_server = cfg!(feature = "ssr")
        || Owner::current_shared_context().is_some_and(|shared| shared.during_hydration());
    let timers = RwSignal::new(0);
    Effect::new(move |before: Option<()>| {
        meaning();
        if before.is_none() && was_rendered_by_server {
            return;
        }
        *timers.write() += 1;
        let end = move || {
            timers.try_update(|running| *running -= 1);
        };
        set_timeout(end, SETTLE_TIME);
    });
    Signal::derive(move || (timers.get() > 0).then_some("true"))
}
