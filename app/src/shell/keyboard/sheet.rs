use leptos::prelude::*;

use super::{SHORTCUTS, SINGLE_KEYS_OFF, close, single_keys_work};
use crate::ui::Icon;

const ALWAYS: [(&str, &str); 4] = [
    ("Ctrl+K", "Commands, also with ⌘"),
    ("Ctrl+Z", "Undo in the report"),
    ("← →", "Between tabs"),
    ("Esc", "Close"),
];

#[component]
pub fn Sheet() -> impl IntoView {
    let row = |(keys, what): (&'static str, &'static str)| {
        view! {
            <div>
                <dt>{what}</dt>
                <dd>{keys.split(' ').map(|key| view! { <kbd>{key}</kbd> }).collect_view()}</dd>
            </div>
        }
    };
    let switched = |event| {
        let Ok(Some(storage)) = window().local_storage() else {
            return;
        };
        let _ = if event_target_checked(&event) {
            storage.remove_item(SINGLE_KEYS_OFF)
        } else {
            storage.set_item(SINGLE_KEYS_OFF, "")
        };
    };
    view! {
        <header>
            <h2>"Shortcuts"</h2>
            <button class="icon-button" aria-label="Close" on:click=|_| close()>
                {Icon::Close.view()}
            </button>
        </header>
        <dl class="shortcuts">
            {SHORTCUTS
                .iter()
                .map(|(keys, what, _)| (*keys, *what))
                .chain(ALWAYS)
                .map(row)
                .collect_view()}
        </dl>
        <footer>
            <label>
                <input type="checkbox" checked=single_keys_work() on:change=switched />
                "Single keys are shortcuts"
            </label>
            <span class="muted">"No key approves."</span>
        </footer>
    }
}
