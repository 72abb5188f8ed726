//! Whether an agent's calls move this tab.

use js_sys::Date;
use leptos::prelude::*;

use super::Navigator;
use crate::browser::{find, storage};

/// After a keystroke, how long the person counts as typing.
const TYPING_MS: f64 = 10_000.0;
const STOPPED_KEY: &str = "sitrep-not-following";

#[derive(Clone, Copy)]
pub struct Follow {
    pub is_on: RwSignal<bool>,
    /// Where an agent would have taken the page, had the person been following and not typing.
    pub missed: RwSignal<Option<String>>,
    last_keystroke: StoredValue<f64>,
    navigator: Navigator,
}

impl Follow {
    pub(super) fn provide() {
        let follow = Follow {
            is_on: RwSignal::new(true),
            missed: RwSignal::new(None),
            last_keystroke: StoredValue::new(0.0),
            navigator: Navigator::get(),
        };
        Effect::new(move || {
            let unticked_early = find(".follow input:not(:checked)").is_some();
            if unticked_early || storage::read(STOPPED_KEY).is_some() {
                follow.set(false);
            }
        });
        provide_context(follow);
    }

    pub fn get() -> Follow {
        expect_context()
    }

    pub fn set(self, is_on: bool) {
        storage::write(STOPPED_KEY, (!is_on).then_some(""));
        self.is_on.set(is_on);
    }

    pub fn note_keystroke(self) {
        self.last_keystroke.set_value(Date::now());
    }

    pub fn note_submit(self) {
        self.last_keystroke.set_value(0.0);
    }

    pub fn is_typing(self) -> bool {
        let is_recent = Date::now() - self.last_keystroke.get_value() < TYPING_MS;
        // Someone with the report's editor open is writing, however long they stop to think.
        find("#editor").is_some() || is_recent && find("input:focus, textarea:focus").is_some()
    }

    /// Moves the page for an agent, unless the person has stopped following or is typing.
    pub fn agent_went_to(self, focus: String) {
        if self.is_on.get_untracked() && !self.is_typing() {
            self.catch_up(focus);
        } else if !self.navigator.shows(&focus) {
            self.missed.set(Some(focus));
        }
    }

    pub fn catch_up(self, focus: String) {
        self.missed.set(None);
        self.navigator.go(focus);
    }
}
