//! What to do once a rollback has recovered: the choice of a remedy, and the issue that is drafted for it.

use leptos::prelude::*;
use sitrep_model::{Approval, IssueDraft, Permission, Remedy};

use super::functions::ChooseRemedy;
use crate::browser::pointer;
use crate::ui::{Copyable, Form, FormAction, Hidden, Icon, byline, memo};

#[component]
pub fn Remedies(approval: Memo<Approval>) -> impl IntoView {
    let action = FormAction::<ChooseRemedy>::new();
    let issue = memo(approval, |approval| {
        approval.state.remediation()?.draft.clone()
    });
    view! {
        <Show when=move || approval.read().awaits_remedy()>
            <Options approval action />
        </Show>
        {move || issue.get().map(issue_draft)}
    }
}

#[component]
fn Options(approval: Memo<Approval>, action: FormAction<ChooseRemedy>) -> impl IntoView {
    let proposal = memo(approval, |approval| approval.state.remediation().cloned());
    // An agent's diagnosis moves the buttons when it arrives.
    let settling = pointer::settling(move || proposal.get());
    let diagnosis = move || {
        let proposal = proposal.get()?;
        Some(
            view! { <p>{byline(&proposal.proposed_by)}": "<span class="prose">{proposal.diagnosis}</span></p> },
        )
    };
    let option = move |remedy: Remedy| {
        let mark = move || {
            let is_recommended = proposal.get()?.recommendation == Some(remedy);
            is_recommended.then(|| view! { <span class="citation">"Recommended"</span> })
        };
        view! {
            <button
                class="remedy"
                name="remedy"
                value=remedy.name()
                aria-disabled=move || settling.get()
            >
                <strong>{remedy.label()}</strong>
                {mark}
                <span class="muted">{remedy.meaning()}</span>
            </button>
        }
    };
    view! {
        <section class="way-on" aria-label="What next">
            <h3>"What next?"</h3>
            {diagnosis}
            <Form action needs=Permission::Propose>
                <Hidden name="id" value=approval.read_untracked().id.to_string() />
                {Remedy::ALL.map(option).collect_view()}
            </Form>
        </section>
    }
}

fn issue_draft(draft: IssueDraft) -> AnyView {
    let choice = format!(
        "{} chose: {}. Nothing has been filed.",
        draft.chosen_by.name,
        draft.remedy.label().to_lowercase(),
    );
    let file = draft.new_issue_url.map(|url| {
        view! {
            <a class="button" href=url target="_blank" rel="noreferrer">
                {Icon::Outside.view()}
                "Open as a new issue"
            </a>
        }
    });
    view! {
        <section class="way-on commands" aria-label="Issue draft">
            <h3>
                <span class="tag warning">"Draft"</span>
                " "
                {draft.title}
            </h3>
            <p class="muted">{choice}</p>
            <Copyable text=draft.markdown />
            {file}
        </section>
    }
    .into_any()
}
