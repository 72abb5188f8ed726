//! What surrounds every page: navigation, the top bar and the investigation panel.

mod capabilities;
#[cfg(feature = "ssr")]
mod consent;
mod demo;
#[cfg(feature = "ssr")]
mod document;
pub mod functions;
mod keyboard;
#[cfg(feature = "ssr")]
mod login;
mod navigation;
mod presence;
mod top_bar;

#[cfg(feature = "ssr")]
pub use consent::ConsentRequest;
#[cfg(feature = "ssr")]
pub use document::document;
#[cfg(feature = "ssr")]
pub use login::{LoginPage, Offered};

use std::time::Duration;

use leptos::ev::{KeyboardEvent, MouseEvent};
use leptos::prelude::*;
use wasm_bindgen::JsValue;

use crate::browser::{arrival, closest, elements, find, focus, live, pointer};
use crate::console::Console;
use crate::panel::Panel;
use crate::state::{self, Follow, Live, Navigator, Notice};
use crate::ui::{Icon, clear_when_online};
use navigation::Navigation;
use top_bar::TopBar;

/// A read that is quicker does not dim the page, which would have it painted twice.
const SLOW_AFTER: Duration = Duration::from_millis(600);

/// `children` are the page.
#[component]
pub fn Shell(children: Children) -> impl IntoView {
    state::provide();
    Console::provide();
    let follow = Follow::get();
    let is_slow = follow_navigation();
    Effect::new(|| {
        pointer::guard_buttons();
        focus::keep();
        // Browser tests wait for this, as a click before it is handled by the server instead.
        if let Some(body) = find("body") {
            let _ = body.set_attribute("data-hydrated", "");
        }
    });
    let pressed = |event: KeyboardEvent| {
        if event.key() == "Escape" {
            close_menus(".menu[open]");
        }
    };
    let clicked = |event: MouseEvent| match closest(&event_target(&event), ".closes") {
        Some(_) => close_menus(".menu[open]"),
        None => close_menus(".menu[open]:not(:hover, :focus-within)"),
    };
    view! {
        <div
            class="shell"
            on:input=move |_| follow.note_keystroke()
            on:submit=move |_| follow.note_submit()
            on:keydown=pressed
            on:click=clicked
        >
            <Navigation />
            <TopBar />
            <main id="main" class="main" tabindex="-1" class:loading=is_slow>
                {children()}
            </main>
            <Panel />
            <NoticeBar />
        </div>
    }
}

/// Closes menus. The focus goes back to the button that opened one.
fn close_menus(selector: &str) {
    for menu in elements(selector) {
        if menu.matches(":focus-within") == Ok(true)
            && let Some(summary) = menu.first_element_child()
        {
            focus::move_to(&summary);
        }
        let _ = menu.remove_attribute("open");
    }
}

/// Does what each move of the tab needs. Returns whether the new view is slow to come.
fn follow_navigation() -> RwSignal<bool> {
    let navigator = Navigator::get();
    let live = Live::get();
    let is_slow = RwSignal::new(false);
    Effect::watch(
        move || navigator.url.get(),
        move |url, _, _| {
            let asked = url.clone();
            let look = move || {
                let is_drawn = *navigator.drawn.read_untracked() == asked;
                if navigator.shows(&asked) && !is_drawn {
                    is_slow.set(true);
                }
            };
            is_slow.maybe_update(std::mem::take);
            set_timeout(look, SLOW_AFTER);
            let report = move || live::report_position(navigator);
            set_timeout(report, live::AFTER_THE_MOVE);
        },
        false,
    );
    Effect::watch(
        move || navigator.drawn.get(),
        move |to, from, _| {
            is_slow.maybe_update(std::mem::take);
            live.view_was_drawn();
            if navigator.shows(to) {
                correct_address(to);
            }
            arrival::arrive(from.map_or("", String::as_str), to);
        },
        false,
    );
    is_slow
}

/// After Back and Forward the router can take a link's address for the current one, and leave the address bar behind.
fn correct_address(url: &str) {
    let location = location();
    let path = location.pathname().unwrap_or_default();
    let shown = path + &location.search().unwrap_or_default();
    let parse = |url: &str| sitrep_model::View::parse(url).ok();
    if parse(&shown) != parse(url)
        && let Ok(history) = window().history()
    {
        let _ = history.push_state_with_url(&JsValue::NULL, "", Some(url));
    }
}

/// Lies over the top bar, where it covers nothing that a person has to read or press.
#[component]
fn NoticeBar() -> impl IntoView {
    let Notice(problem) = Notice::get();
    clear_when_online(problem);
    move || {
        let shown = problem.get()?;
        Some(view! {
            <div class="toast" role="alert">
                <p>
                    <strong>{shown.message}</strong>
                    <span>{shown.hint}</span>
                </p>
                <button
                    class="icon-button"
                    aria-label="Dismiss"
                    on:click=move |_| problem.set(None)
                >
                    {Icon::Close.view()}
                </button>
            </div>
        })
    }
}
