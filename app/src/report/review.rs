//! A change set, as a diff that a person keeps or drops row by row.

use leptos::prelude::*;
use sitrep_model::page::{Proposal, ProposedRow, Report};
use sitrep_model::{ChangeRow, Content, Difference, Permission, format};

use super::exhibit::exhibit;
use super::functions::ReviewEdits;
use crate::browser::pointer;
use crate::ui::{Form, FormAction, Hidden, Rows, WhenSome, byline, citations};

/// Shows the oldest change set, so that a newer one never takes its place under the pointer.
#[component]
pub fn Review(report: Memo<Report>) -> impl IntoView {
    let action = FormAction::<ReviewEdits>::new();
    let more = move || {
        let count = report.read().proposals.len().saturating_sub(1);
        (count > 0).then(
            || view! { <p class="muted">{format!("{count} more waiting after this one.")}</p> },
        )
    };
    view! {
        <WhenSome
            value=move || report.read().proposals.first().cloned()
            key=|proposal| proposal.set.id.to_string()
            let:proposal
        >
            <ChangeSetCard proposal report action />
        </WhenSome>
        {more}
    }
}

#[component]
fn ChangeSetCard(
    proposal: Memo<Proposal>,
    report: Memo<Report>,
    action: FormAction<ReviewEdits>,
) -> impl IntoView {
    let set = proposal.get_untracked().set;
    let settling = pointer::settling(|| {});
    let rows = move || {
        let Proposal { set, shown } = proposal.get();
        set.rows.into_iter().zip(shown).enumerate().collect()
    };
    view! {
        <section class="card request pending review" aria-label="Proposed edits">
            <header>
                <h2>{format!("{} proposed", format::count(set.rows.len(), "edit"))}</h2>
                <span>"by "{byline(&set.proposed_by)}</span>
                <div class="aside">"Untick a row to drop it"</div>
            </header>
            <Form action needs=Permission::Note draft=format!("review {}", set.id)>
                <Hidden name="id" value=set.id.to_string() />
                <ol>
                    <Rows each=rows key=|(index, _): &NumberedRow| index.to_string() let:row>
                        <Row row report />
                    </Rows>
                </ol>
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
                        "Approve the kept rows"
                    </button>
                </div>
            </Form>
        </section>
    }
}

type NumberedRow = (usize, (ChangeRow, ProposedRow));

/// Returns the row's new content if that has another exhibit than before.
fn new_exhibit(row: &ChangeRow) -> Option<&Content> {
    let after = row.after.as_ref()?;
    let is_same = |it: &Content| it.exhibit == after.exhibit && it.annotations == after.annotations;
    (!row.before.as_ref().is_some_and(is_same)).then_some(after)
}

fn run((kind, text): (Difference, String)) -> AnyView {
    match kind {
        Difference::Same => text.into_any(),
        Difference::Removed => view! { <del>{text}</del> }.into_any(),
        Difference::Added => view! { <ins>{text}</ins> }.into_any(),
    }
}

#[component]
fn Row(row: Memo<NumberedRow>, report: Memo<Report>) -> impl IntoView {
    let (index, (change, _)) = row.get_untracked();
    let conflicts = move || row.read().1.1.conflicts;
    let flag = || {
        view! { <span class="tag warning">"Its block has changed since, so it will not be applied"</span> }
    };
    let shown = report.with_untracked(|report| {
        exhibit(
            new_exhibit(&change)?,
            &report.timeline,
            report.incident.opened_at,
        )
    });
    let differences = move || {
        row.get()
            .1
            .1
            .differences
            .into_iter()
            .map(run)
            .collect_view()
    };
    view! {
        <li>
            <label>
                <input
                    type="checkbox"
                    name=format!("keep[{index}]")
                    value=index
                    checked=move || !conflicts()
                    disabled=conflicts
                    aria-label=format!("Keep: {}", change.reason)
                />
                <strong>{change.label()}</strong>
                <span class="muted prose">{change.reason.clone()}</span>
                {move || conflicts().then(flag)}
            </label>
            <p class="changes prose">{differences}</p>
            <p class="tags">{change.after.clone().map(|after| citations(after.evidence))}</p>
            {shown}
        </li>
    }
}
