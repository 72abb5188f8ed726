//! When the panel reads the log again. A read that starts while the page moves would hold up the new view.

use leptos::prelude::*;

#[derive(Clone, Copy, Default)]
pub struct LogReads {
    /// Counts the reasons to read again.
    pub reasons: RwSignal<u64>,
    last_seq: StoredValue<i64>,
    waits_for_view: StoredValue<bool>,
}

impl LogReads {
    pub fn now(self) {
        self.reasons.update(|count| *count += 1);
    }

    pub fn unless_read(self, seq: i64) {
        if self.last_seq.get_value() < seq {
            self.now();
        }
    }

    pub fn after_next_view(self) {
        self.waits_for_view.set_value(true);
    }

    pub fn view_was_drawn(self) {
        if std::mem::take(&mut *self.waits_for_view.write_value()) {
            self.now();
        }
    }

    pub(super) fn reached(self, seq: i64) {
        self.last_seq.set_value(seq);
    }
}
