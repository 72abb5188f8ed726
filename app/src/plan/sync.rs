//! The syncs that a rollback has paused, each with the way to resume it.

use leptos::prelude::*;
use sitrep_model::{Approval, ApprovalId, ApprovalStatus, Permission};

use super::functions::ResumeSync;
use crate::ui::{Form, FormAction, Hidden, memo};

#[derive(Clone, PartialEq)]
struct Row {
    rollback_id: ApprovalId,
    service: String,
    text: String,
    /// There is none while the rollback runs.
    button: Option<&'static str>,
}

fn rows(approval: &Approval) -> Vec<Row> {
    let status = approval.status();
    let resume = approval.action().and_then(|call| call.resumes.as_ref());
    if let Some(resume) = resume.filter(|_| status == ApprovalStatus::Failed) {
        return vec![Row {
            rollback_id: resume.paused_for.clone(),
            service: resume.service.clone(),
            text: "A new request shows what resuming would deploy now.".to_owned(),
            button: Some("Ask again…"),
        }];
    }
    let row = |(resource, service): (String, String)| Row {
        rollback_id: approval.id.clone(),
        service,
        text: format!(
            "Sync is paused for {resource}. Nothing from Git is deployed until it is resumed."
        ),
        button: (status != ApprovalStatus::Executing).then_some("Resume sync…"),
    };
    approval.paused_syncs().into_iter().map(row).collect()
}

#[component]
pub fn PausedSyncs(approval: Memo<Approval>) -> impl IntoView {
    let action = FormAction::<ResumeSync>::new();
    let rows = memo(approval, rows);
    let form = move |row: Row| {
        view! {
            <Form action class="paused-sync" needs=Permission::Propose>
                <Hidden name="id" value=row.rollback_id.to_string() />
                <Hidden name="service" value=row.service />
                <p>{row.text}</p>
                {row.button.map(|label| view! { <button class="button">{label}</button> })}
            </Form>
        }
    };
    move || rows.get().into_iter().map(form).collect_view()
}
