//! The requests in the panel: the one in the dialog, the others that wait, and what became of the latest.

use std::time::Duration;

use leptos::prelude::*;
use sitrep_model::page::{Investigation, Request};
use sitrep_model::{ApprovalId, Place, Problem};

use super::selection::{Selection, candidates};
use crate::browser::{draft, find, focus};
use crate::plan::{Outcome, RequestDialog, reply_draft, title};
use crate::state::{Notice, Requests, session};
use crate::ui::{Icon, Rows, WhenSome};

const WAITING_SHOWN: usize = 3;

fn use_selection(investigation: Memo<Investigation>) -> RwSignal<Selection> {
    let requests = Requests::get();
    let me = session().member.as_ref().map(|me| me.person.id);
    let mut first = Selection::default();
    investigation.with_untracked(|read| first.update(&read.place, &candidates(read, me)));
    let selection = RwSignal::new(first);
    Effect::new(move || {
        let read = investigation.read();
        let mut next = selection.get_untracked();
        next.update(&read.place, &candidates(&read, me));
        let is_waiting = |id: &ApprovalId| read.pending.iter().any(|it| it.approval.id == *id);
        if let Some(id) = requests.proposed.get().filter(is_waiting) {
            next.pick(id);
            requests.proposed.set(None);
        }
        selection.set(next);
    });
    selection
}

/// Hands back a reply that the person was typing when its request stopped waiting.
fn return_unsent_replies(investigation: Memo<Investigation>) {
    let Notice(notice) = Notice::get();
    Effect::new(move |before: Option<Vec<ApprovalId>>| {
        let read = investigation.read();
        let waiting: Vec<_> = read
            .pending
            .iter()
            .map(|it| it.approval.id.clone())
            .collect();
        for id in before.iter().flatten().filter(|id| !waiting.contains(id)) {
            if let Some(reply) = draft::take_text(&reply_draft(id)) {
                let message = format!("Request {id} no longer waits, so your reply was not sent");
                notice.set(Some(Problem::conflict(
                    message,
                    format!("You wrote: {reply}"),
                )));
            }
        }
        waiting
    });
}

/// Moves the focus from a dialog that has closed to the button that opens it again.
fn focus_review_button(id: &ApprovalId) {
    let button = format!(".waiting a[href='{}']", Place::Approval(id.clone()).path());
    let focus_it = move || {
        find(&button)
            .or_else(|| find(".panel"))
            .iter()
            .for_each(focus::move_to)
    };
    set_timeout(focus_it, Duration::ZERO);
}

#[component]
pub fn PanelRequests(investigation: Memo<Investigation>) -> impl IntoView {
    return_unsent_replies(investigation);
    let selection = use_selection(investigation);
    let is_on_queue = Memo::new(move |_| {
        matches!(
            investigation.read().place,
            Place::Approvals | Place::Approval(_)
        )
    });
    let shown = move || {
        let id = selection.get().shown.filter(|_| !is_on_queue.get())?;
        let read = investigation.read();
        read.pending.iter().find(|it| it.approval.id == id).cloned()
    };
    let is_open = Memo::new(move |_| selection.read().is_open);
    let set_open = Callback::new(move |is_open: bool| {
        selection.write().is_open = is_open;
        if !is_open {
            selection
                .get_untracked()
                .shown
                .iter()
                .for_each(focus_review_button);
        }
    });
    let others = Memo::new(move |_| {
        if is_on_queue.get() {
            return Vec::new();
        }
        let in_dialog = selection.get().shown.filter(|_| is_open.get());
        let mut others = investigation.read().pending.clone();
        others.retain(|it| Some(&it.approval.id) != in_dialog.as_ref());
        others
    });
    let review = Callback::new(move |id| {
        selection.write().pick(id);
        let read_it = || find("dialog .case").iter().for_each(focus::move_to);
        set_timeout(read_it, Duration::ZERO);
    });
    let more = move || {
        let count = others.read().len().saturating_sub(WAITING_SHOWN);
        (count > 0).then(|| {
            view! {
                <a class="queue" href="/approvals">
                    {format!("{count} more waiting")}
                </a>
            }
        })
    };
    let latest = move || {
        let latest = investigation.read().latest.clone()?;
        (latest.status().is_approved() && !is_open.get() && !is_on_queue.get()).then_some(latest)
    };
    view! {
        <WhenSome value=shown key=|request| request.approval.id.to_string() let:request>
            <RequestDialog request is_open set_open />
        </WhenSome>
        <WhenSome value=latest key=|approval| approval.id.to_string() let:approval>
            <div class="latest">
                <Outcome approval />
            </div>
        </WhenSome>
        <ul class="waiting" aria-label="Waiting requests" hidden=move || others.read().is_empty()>
            <Rows
                each=move || others.read().iter().take(WAITING_SHOWN).cloned().collect()
                key=|request: &Request| request.approval.id.to_string()
                let:request
            >
                <WaitingRow request review />
            </Rows>
        </ul>
        {more}
    }
}

#[component]
fn WaitingRow(request: Memo<Request>, review: Callback<ApprovalId>) -> impl IntoView {
    let approval = request.get_untracked().approval;
    let id = approval.id.clone();
    // A link to its page before hydration.
    let open = move |click: leptos::ev::MouseEvent| {
        click.prevent_default();
        review.run(id.clone());
    };
    let title = move || title(&request.read().approval);
    view! {
        <li>
            {Icon::Shield.view()} <span class="what">
                <strong>{title}</strong>
                <span class="muted">
                    {format!("Waiting. Proposed by {}", approval.proposed_by)}
                </span>
            </span>
            <a
                class="button"
                href=Place::Approval(approval.id.clone()).path()
                aria-label=move || format!("Review: {}", title())
                on:click=open
            >
                "Review"
            </a>
        </li>
    }
}
