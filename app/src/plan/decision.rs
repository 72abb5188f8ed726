//! The buttons of a plan, and what stands between this person and an approval.

use leptos::prelude::*;
use sitrep_model::{Approval, ApprovalStatus, Member, Place, Problem};

use crate::browser::passkey;
use crate::state::{Requests, session};
use crate::ui::{Confirm, Copyable, Icon, ProblemText, shell_word};

/// `settling` is the `aria-disabled` of buttons that have only just appeared.
#[component]
pub fn Decision(
    approval: Memo<Approval>,
    in_dialog: bool,
    problem: RwSignal<Option<Problem>>,
    settling: Signal<Option<&'static str>>,
) -> impl IntoView {
    let me = StoredValue::new(session().member.clone()?);
    let id = approval.read_untracked().id.clone();
    let is_action = approval.read_untracked().action().is_some();
    let passkeys_work = RwSignal::new(true);
    Effect::new(move || passkeys_work.set(passkey::is_supported()));

    let barred = Memo::new(move |_| {
        let refusal = approval.read().ensure_may_approve(&me.read_value()).err();
        refusal.map(|problem| problem.message)
    });
    let needs_passkey = Memo::new(move |_| approval.read().policy.passkey);
    let has_none = me.read_value().passkeys == 0;
    let cannot_approve = Memo::new(move |_| {
        barred.read().is_some() || needs_passkey.get() && (has_none || !passkeys_work.get())
    });
    let may_decline =
        Memo::new(move |_| approval.read().ensure_may_reject(&me.read_value()).is_ok());
    let terms = move || match barred.get() {
        Some(reason) => format!("{reason}."),
        None if !cannot_approve.get() => approval.read().policy.explanation().to_owned(),
        None if has_none => "Approving takes a passkey, and you have none.".to_owned(),
        None => "Approving takes a passkey, and this browser has none.".to_owned(),
    };
    // On a stale plan Approve gives the refusal, which an agent that filled in the form is waiting to hear.
    let is_pending = move || approval.read().status() == ApprovalStatus::Pending;
    let note = view! {
        <textarea
            name="note"
            rows="1"
            maxlength="1000"
            hidden=move || !may_decline.get()
            aria-label="Reply to the proposer"
            placeholder="Reply to the proposer (optional)"
        ></textarea>
    };
    Some(view! {
        <div class="deciding">
            <p class="terms">{terms}</p>
            <Show when=move || barred.read().is_some() || needs_passkey.get()>
                <Elsewhere approval me=me.get_value() barred is_open=cannot_approve />
            </Show>
            <ProblemText problem />
            {note.attr("toolparamdescription", "The person's own reply. Leave it out.")}
            <Decline approval me=me.get_value() in_dialog may_decline settling />
            <button
                class="button"
                class:primary=is_pending
                disabled=move || cannot_approve.get()
                aria-disabled=move || settling.get()
            >
                {move || needs_passkey.get().then(|| Icon::Key.view())}
                "Approve"
            </button>
            <noscript>
                <button
                    class="button"
                    hidden=is_action
                    formaction=format!("/api/approvals/{id}/revise")
                >
                    "Update the plan"
                </button>
            </noscript>
        </div>
    })
}

/// Withdraws the person's own request at once. Anyone else's is rejected for the whole team, so that asks first.
#[component]
fn Decline(
    approval: Memo<Approval>,
    me: Member,
    in_dialog: bool,
    may_decline: Memo<bool>,
    settling: Signal<Option<&'static str>>,
) -> impl IntoView {
    let first = approval.get_untracked();
    let route = format!("/api/approvals/{}/reject", first.id);
    let disabled = move || !may_decline.get();
    let proposer = first.proposed_by.person();
    if proposer.is_some_and(|proposer| proposer.id == me.person.id) {
        return view! {
            <button
                class="button"
                formaction=route
                disabled=disabled
                aria-disabled=move || settling.get()
            >
                {if in_dialog { "Cancel" } else { "Reject" }}
            </button>
        }
        .into_any();
    }
    let awaited = Requests::get().awaited;
    let id = first.id.clone();
    let label = move || {
        if in_dialog && awaited.read().contains(&id) {
            "Cancel"
        } else {
            "Reject"
        }
    };
    let confirmation = format!("reject-{}", first.id);
    let question =
        Signal::derive(move || format!("Reject the request to {}?", approval.read().verb_phrase()));
    let consequence = format!(
        "It was proposed by {}. Rejecting ends it for everyone, and nothing is sent.",
        first.proposed_by
    );
    view! {
        <button type="button" class="button" popovertarget=confirmation.clone() disabled=disabled>
            {label}
        </button>
        <Confirm id=confirmation.clone() question consequence>
            <button class="button danger" formaction=route>
                "Reject for everyone"
            </button>
        </Confirm>
    }
    .into_any()
}

/// The other ways to an approval: another device, the server's terminal, or another person.
#[component]
fn Elsewhere(
    approval: Memo<Approval>,
    me: Member,
    barred: Memo<Option<String>>,
    is_open: Memo<bool>,
) -> impl IntoView {
    let session = session();
    let id = approval.read_untracked().id.clone();
    let link = format!("{}{}", session.url, Place::Approval(id.clone()).path());
    let named = format!("--name {}", shell_word(&me.person.name));
    let approve = session.command(&format!("approve {id} {named}"));
    let enrol = (me.passkeys == 0).then(|| session.command(&format!("login --passkey {named}")));
    let on_server = move || {
        let enrol = enrol.clone().map(|text| {
            view! {
                <p>"To add a passkey, ask an admin for a link, or run:"</p>
                <Copyable text />
            }
        });
        let text = approve.clone();
        barred.read().is_none().then(|| {
            view! {
                <p>"Or approve on the server:"</p>
                <Copyable text />
                {enrol}
            }
        })
    };
    let words = move || match *barred.read() {
        Some(_) => ("Send it to an approver", "It opens on this request:"),
        None => (
            "Approve somewhere else",
            "Open this on a device that has your passkey:",
        ),
    };
    view! {
        <details class="elsewhere commands" open=move || is_open.get()>
            <summary>{move || words().0}</summary>
            <p>{move || words().1}</p>
            <Copyable text=link />
            {on_server}
        </details>
    }
}
