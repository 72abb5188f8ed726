//! Working without a pointer: shortcuts, the sheet that lists them, and the command palette.
//!
//! Each presses something that the page already has, so none can do more than the person may. None approves.

mod palette;
mod sheet;

use leptos::ev::{KeyboardEvent, MouseEvent};
use leptos::html;
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlDialogElement, HtmlElement};

use crate::browser::{closest, elements};
use crate::ui::Icon;
use palette::Palette;
use sheet::Sheet;

const SINGLE_KEYS_OFF: &str = "sitrep-single-keys-off";
const SECOND_KEY_WITHIN_MS: f64 = 1_500.0;
/// Keys this close together are one run of typing.
const TYPING_GAP_MS: f64 = 1_000.0;
const FIELDS: &str = "input:not([type=checkbox]), textarea, select";
const ROWS: &str = "main a.row, main .group a.value, main a.span, main summary:not(.button, .menu > *), main tbody th a";

#[derive(Clone, Copy, PartialEq)]
enum Overlay {
    Palette,
    Sheet,
}

#[derive(Clone, Copy)]
enum Does {
    Press(&'static str),
    Focus(&'static str),
    /// To the next or the previous of these.
    Step(&'static str, isize),
    Show(Overlay),
}

/// The keys, one after the other, and what the sheet says of them.
const SHORTCUTS: [(&str, &str, Does); 18] = [
    ("g h", "Home", Does::Press(".nav-item[href='/']")),
    (
        "g i",
        "Incidents",
        Does::Press(".nav-item[href='/incidents']"),
    ),
    (
        "g s",
        "Services",
        Does::Press(".nav-item[href='/services']"),
    ),
    ("g e", "Explore", Does::Press(".nav-item[href='/explore']")),
    (
        "g a",
        "Approvals",
        Does::Press(".nav-item[href='/approvals']"),
    ),
    (
        "g r",
        "The incident's report",
        Does::Press(".page-head a[href$='/report']"),
    ),
    ("1", "Overview", Does::Press("[role=tab]:nth-child(1)")),
    ("2", "Metrics", Does::Press("[role=tab]:nth-child(2)")),
    ("3", "Traces", Does::Press("[role=tab]:nth-child(3)")),
    ("4", "Logs", Does::Press("[role=tab]:nth-child(4)")),
    ("5", "Deployments", Does::Press("[role=tab]:nth-child(5)")),
    ("j", "Next row", Does::Step(ROWS, 1)),
    ("k", "Previous row", Does::Step(ROWS, -1)),
    (
        "/",
        "Search in this tab",
        Does::Focus(
            "main [type=search], main:not(:has([type=search])) .filters input:not([type=hidden])",
        ),
    ),
    ("w", "Choose the window", Does::Press(".scope summary")),
    ("n", "Write a note", Does::Focus(".composer textarea")),
    (
        "p",
        "Read the waiting plan",
        Does::Focus(":is(dialog[open], .request) form.plan .case"),
    ),
    ("?", "This sheet", Does::Show(Overlay::Sheet)),
];

fn html(element: &Element) -> &HtmlElement {
    element.unchecked_ref()
}

/// The focus goes there too, so that Tab goes on from where the person now is.
fn press(element: &Element) {
    let _ = html(element).focus();
    html(element).click();
}

/// Someone who dictates, or whose hands shake, can turn them off.
fn single_keys_work() -> bool {
    window()
        .local_storage()
        .ok()
        .flatten()
        .and_then(|storage| storage.get_item(SINGLE_KEYS_OFF).ok()?)
        .is_none()
}

fn step(selector: &str, by: isize) -> Option<()> {
    let (all, focused) = (elements(selector), document().active_element());
    let here = all
        .iter()
        .position(|element| Some(element) == focused.as_ref());
    html(all.get(here.map_or(Some(0), |here| here.checked_add_signed(by))?)?)
        .focus()
        .ok()
}

/// Closing it is what gives the focus back to where it was.
fn close() {
    elements("dialog.overlay")
        .iter()
        .for_each(|dialog| dialog.unchecked_ref::<HtmlDialogElement>().close());
}

/// Returns whether a key goes on with text that was being typed. A live update can take a field away in mid-word.
fn continues_typing(event: &KeyboardEvent, typed_at: StoredValue<f64>) -> bool {
    let is_in_field = closest(&event_target(event), FIELDS).is_some();
    let follows_on = event.time_stamp() - typed_at.get_value() < TYPING_GAP_MS;
    let is_chord = event.ctrl_key() || event.meta_key();
    let leaves = is_chord || matches!(event.key().as_str(), "Tab" | "Enter" | "Escape");
    let is_typing = !leaves && (is_in_field || follows_on);
    typed_at.set_value(if is_typing {
        event.time_stamp()
    } else {
        f64::MIN
    });
    is_typing
}

fn pressed(
    event: &KeyboardEvent,
    overlay: RwSignal<Option<Overlay>>,
    prefix_at: StoredValue<f64>,
) -> Option<()> {
    let (key, is_chord) = (event.key(), event.ctrl_key() || event.meta_key());
    let is_focus_in = |selector: &str| {
        event_target::<Element>(event)
            .closest(selector)
            .is_ok_and(|it| it.is_some())
    };
    let after_prefix = event.time_stamp()
        - std::mem::replace(&mut *prefix_at.write_value(), f64::MIN)
        < SECOND_KEY_WITHIN_MS;
    let does = match key.as_str() {
        "k" | "K" if is_chord => Does::Show(Overlay::Palette),
        _ if is_chord || event.alt_key() || is_focus_in(FIELDS) || is_focus_in(".overlay, .confirm") => {
            return None;
        }
        "ArrowRight" | "ArrowLeft" if is_focus_in("[role=tab]") => {
            Does::Step("[role=tab]", if key == "ArrowRight" { 1 } else { -1 })
        }
        _ if !single_keys_work() => return None,
        "g" => {
            prefix_at.set_value(event.time_stamp());
            return None;
        }
        _ => {
            SHORTCUTS
                .iter()
                .find(|(keys, ..)| if after_prefix { keys.strip_prefix("g ") } else { Some(*keys) } == Some(&key))?
                .2
        }
    };
    event.prevent_default();
    match does {
        Does::Press(selector) => press(elements(selector).first()?),
        Does::Focus(selector) => html(elements(selector).first()?).focus().ok()?,
        Does::Step(selector, by) => step(selector, by)?,
        Does::Show(_) if !elements("dialog.overlay[open]").is_empty() => close(),
        Does::Show(which) => overlay.set(Some(which)),
    }
    Some(())
}

/// The two items in the navigation, and whichever of the two is open.
#[component]
pub fn Keyboard() -> impl IntoView {
    let overlay = RwSignal::new(None);
    let prefix_at = StoredValue::new(f64::MIN);
    let typed_at = StoredValue::new(f64::MIN);
    Effect::new(move || {
        window_event_listener(leptos::ev::keydown, move |event| {
            if !continues_typing(&event, typed_at) {
                pressed(&event, overlay, prefix_at);
            }
        });
    });
    let opener =
        move |which, icon: Icon, label: &'static str, keys: &'static str, shown: &'static str| {
            view! {
                <button
                    class="nav-item keyboard"
                    title=label
                    aria-keyshortcuts=keys
                    on:click=move |_| overlay.set(Some(which))
                >
                    {icon.view()}
                    <span>{label}</span>
                    <kbd aria-hidden="true">{shown}</kbd>
                </button>
            }
        };
    view! {
        {opener(Overlay::Palette, Icon::Search, "Commands", "Control+K Meta+K", "⌘K")}
        {opener(Overlay::Sheet, Icon::Keys, "Shortcuts", "?", "?")}
        <Show when=move || overlay.get() == Some(Overlay::Palette)>
            <Modal label="Commands" which=Overlay::Palette overlay>
                <Palette />
            </Modal>
        </Show>
        <Show when=move || overlay.get() == Some(Overlay::Sheet)>
            <Modal label="Shortcuts" which=Overlay::Sheet overlay>
                <Sheet />
            </Modal>
        </Show>
    }
}

#[component]
fn Modal(
    label: &'static str,
    which: Overlay,
    overlay: RwSignal<Option<Overlay>>,
    children: Children,
) -> impl IntoView {
    let node_ref = NodeRef::<html::Dialog>::new();
    // It also opens again if it is asked for between being closed and being unmounted.
    Effect::new(move || {
        if let Some(dialog) = node_ref.get()
            && overlay.get() == Some(which)
            && !dialog.open()
        {
            let _ = dialog.show_modal();
        }
    });
    let closed = move |_| {
        // A command may have opened the other one in the meantime.
        if overlay.get_untracked() == Some(which) && elements("dialog.overlay[open]").is_empty() {
            overlay.set(None);
        }
    };
    let clicked_beside = |event: MouseEvent| {
        if event.target() == event.current_target() {
            close();
        }
    };
    view! {
        <dialog
            class="overlay"
            aria-label=label
            node_ref=node_ref
            on:close=closed
            on:click=clicked_beside
        >
            {children()}
        </dialog>
    }
}
