//! The foot of a review: a reply to the proposer, and the buttons that decide.

use leptos::prelude::*;

use crate::browser::pointer;

/// Goes inside a form, and sends `note` and `approve`. `approval` is the label of the button that approves.
#[component]
pub fn Verdict(approval: &'static str) -> impl IntoView {
    let settling = pointer::settling(|| {});
    view! {
        <div class="deciding">
            <textarea
                name="note"
                rows="1"
                maxlength="1000"
                aria-label="Reply to the proposer"
                placeholder="Reply to the proposer (optional)"
            ></textarea>
            <button
                class="button"
                name="approve"
                value="false"
                aria-disabled=move || settling.get()
            >
                "Reject"
            </button>
            <button
                class="button primary"
                name="approve"
                value="true"
                aria-disabled=move || settling.get()
            >
                {approval}
            </button>
        </div>
    }
}
