//! What the live connection reports, and when the page and the panel read their data again.

use leptos::prelude::*;
use sitrep_model::{IncidentId, Participant, Time};

#[derive(Clone, Copy, PartialEq)]
pub enum Connection {
    Online,
    Offline,
    SignedOut,
}

#[derive(Clone, Copy)]
pub struct Live {
    /// Goes up whenever the page should read its data again.
    pub page_version: RwSignal<u64>,
    pub panel_version: RwSignal<u64>,
    /// The number of the last event that the panel has read.
    pub panel_seq: StoredValue<i64>,
    pub page_read_failed: RwSignal<bool>,
    pub panel_read_failed: RwSignal<bool>,
    pub connection: RwSignal<Connection>,
    /// The server's real time, by the second.
    pub wall_time: RwSignal<Time>,
    pub participants: RwSignal<Vec<Participant>>,
    /// What a model is writing, by incident.
    pub drafts: RwSignal<Vec<(IncidentId, String)>>,
    panel_waits: StoredValue<bool>,
}

impl Live {
    pub(super) fn provide() {
        provide_context(Live {
            page_version: RwSignal::new(0),
            panel_version: RwSignal::new(0),
            panel_seq: StoredValue::new(0),
            page_read_failed: RwSignal::new(false),
            panel_read_failed: RwSignal::new(false),
            connection: RwSignal::new(Connection::Online),
            wall_time: RwSignal::new(Time::MIN),
            participants: RwSignal::new(Vec::new()),
            drafts: RwSignal::new(Vec::new()),
            panel_waits: StoredValue::new(false),
        });
    }

    pub fn get() -> Live {
        expect_context()
    }

    /// Returns whether the last read got no answer. It is tried again at the next heartbeat.
    pub fn is_behind(self) -> bool {
        self.page_read_failed.get() || self.panel_read_failed.get()
    }

    pub fn refresh(self) {
        *self.page_version.write() += 1;
        self.refresh_panel();
    }

    pub fn refresh_panel(self) {
        *self.panel_version.write() += 1;
    }

    /// Puts the panel's read off until the next view is drawn, which it would otherwise hold up.
    pub fn refresh_panel_after_move(self) {
        self.panel_waits.set_value(true);
    }

    pub fn view_was_drawn(self) {
        if self.panel_waits.get_value() {
            self.panel_waits.set_value(false);
            self.refresh_panel();
        }
    }
}
