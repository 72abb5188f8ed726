//! The syncs that a rollback has paused, each with the way to resume it.

use leptos::prelude::*;
use sitrep_model::{Approval, ApprovalStatus, Permission};

use super::functions::ResumeSync;
use crate::ui::{Form, FormAction, Hidden, memo};

#[component]
pub fn PausedSyncs(approval: Memo<Approval>) -> impl IntoView {
    let action = FormAction::<ResumeSync>::new();
    let id = approval.read_untracked().id.to_string();
    let has_ended = memo(approval, |it| it.status() != ApprovalStatus::Executing);
    let paused = memo(approval, Approval::paused_syncs);
    let row = move |(resource, service): (String, String)| {
        let id = id.clone();
        view! {
            <Form action class="paused-sync" needs=Permission::Propose>
                <Hidden name="id" value=id />
                <Hidden name="service" value=service />
                <p>
                    <strong>"Sync is paused"</strong>
                    {format!(" for {resource}. Nothing from Git is deployed until it is resumed.")}
                </p>
                <button class="button" hidden=move || !has_ended.get()>
                    "Resume sync…"
                </button>
            </Form>
        }
    };
    move || paused.get().into_iter().map(&row).collect_view()
}
