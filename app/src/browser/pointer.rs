//! Keeps a click from landing on a button that the person did not aim at.

use std::time::Duration;

use leptos::ev::MouseEvent;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;

use super::closest;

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
    let guard = Closure::<dyn Fn(MouseEvent)>::new(guard).into_js_value();
    let _ =
        window().add_event_listener_with_callback_and_bool("click", guard.unchecked_ref(), true);
}

/// Returns the `aria-disabled` of a button that may appear where another was. It is set for a moment after the button
/// is mounted, and after each change of `meaning`.
pub fn settling(meaning: impl Fn() + 'static) -> Signal<Option<&'static str>> {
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
