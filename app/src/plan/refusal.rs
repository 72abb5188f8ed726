//! Why a plan is stale, and the way on. Its forms stand apart from the plan's own, whose fields must not change.

use leptos::prelude::*;
use sitrep_model::page::Request;
use sitrep_model::{ApprovalState, Permission, StaleCause};

use super::functions::{OverrideEvidence, RefreshPlan};
use crate::ui::{Form, FormAction, Hidden, WhenSome, memo};

fn stale_cause(request: &Request) -> Option<StaleCause> {
    match request.approval.state {
        ApprovalState::Stale { cause, .. } => Some(cause),
        _ => None,
    }
}

#[component]
pub fn Refusal(request: Memo<Request>) -> impl IntoView {
    let refresh = FormAction::<RefreshPlan>::new();
    let go_ahead = FormAction::<OverrideEvidence>::new();
    let cause = memo(request, stale_cause);
    let obstacle = memo(request, |request| request.refresh_obstacle.clone());
    let id = move || request.read_untracked().approval.id.to_string();
    let seen = move || {
        view! {
            <Hidden name="id" value=id() />
            <input type="hidden" name="revision" value=move || request.read().approval.revision />
        }
    };
    let can_refresh =
        move || cause.get() == Some(StaleCause::Deployment) && obstacle.read().is_none();
    let dead_end = move || {
        let text = format!("{} This plan is no longer needed.", obstacle.get()?);
        Some(view! { <p class="obstacle">{text}</p> })
    };
    view! {
        <WhenSome value=move || request.read().approval.refusal() let:problem>
            <div class="refused" role="status" tabindex="-1">
                <p>
                    <code>{move || problem.read().code.name()}</code>
                    " "
                    {move || problem.get().message}
                </p>
                {dead_end}
                <Show when=can_refresh>
                    <Form action=refresh class="filters" needs=Permission::Propose draft="refresh">
                        {seen()}
                        <span class="grow muted">"Edits are kept. It needs a new approval."</span>
                        <button class="button primary">"Refresh plan"</button>
                    </Form>
                </Show>
                <Show when=move || cause.get() == Some(StaleCause::Evidence)>
                    <Form
                        action=go_ahead
                        class="filters"
                        needs=Permission::Propose
                        draft=format!("override {}", id())
                    >
                        {seen()}
                        <input
                            class="grow"
                            name="note"
                            required
                            maxlength="1000"
                            aria-label="Reason to go ahead"
                            placeholder="Why go ahead anyway?"
                            autocomplete="off"
                        />
                        <button class="button">"Override"</button>
                    </Form>
                </Show>
            </div>
        </WhenSome>
    }
}
