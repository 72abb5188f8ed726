//! A request at the gate, as the dialog beside a page and as a card in the queue, and what became of it.

mod case;
mod decision;
mod dialog;
mod forecast;
mod form;
mod form_tool;
pub mod functions;
mod outcome;
mod refusal;
mod remedy;
mod scope;
mod sync;

pub use case::Case;
pub use dialog::RequestDialog;
pub use form::{PlanForm, Shown, reply_draft};
pub use outcome::{Outcome, verdict};

use leptos::prelude::*;
use sitrep_model::page::Request;
use sitrep_model::{Approval, Change, SECOND, format, in_environment};

use crate::state::{Live, Times};
use crate::ui::Icon;

pub fn title(approval: &Approval) -> String {
    match &approval.change {
        Change::ToolCall(call) => format::capitalised(&call.verb_phrase()),
        Change::Rollback(plan) => format!(
            "Roll back {}{}",
            plan.scope().join(" and "),
            in_environment(approval.environment())
        ),
    }
}

#[component]
pub fn Countdown(request: Memo<Request>) -> impl IntoView {
    let wall_time = Live::get().wall_time;
    let zone = Times::get().shown;
    let left = move || {
        let request = request.read();
        let now = wall_time.get().max(request.wall);
        let seconds = ((request.approval.expires_at - now) / SECOND).max(0);
        format!("{}:{:02} left", seconds / 60, seconds % 60)
    };
    let title = move || {
        let request = request.read();
        let expiry = zone.read().at(request.approval.expires_at, request.wall);
        format!("Expires at {expiry}, real time")
    };
    view! {
        <span class="countdown" role="timer" title=title>
            {Icon::Clock.view()}
            {left}
        </span>
    }
}
