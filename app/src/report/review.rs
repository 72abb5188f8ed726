//! A change set, as a diff that a person keeps or drops row by row.

use leptos::prelude::*;
use sitrep_model::page::{Proposal, ProposedRow, Report};
use sitrep_model::{ChangeRow, Content, Difference, Permission, format};

use super::exhibit::exhibit;
use super::functions::ReviewEdits;
use crate::ui::{Form, FormAction, Hidden, Rows, Verdict, WhenSome, byline, citations};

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
                <Verdict approval="Approve the kept rows" />
            </Form>
        </section>
    }
}

type NumberedRow = (usize, (ChangeRow, ProposedRow));

/// Returns the content's exhibit unless `other` shows the same data.
fn changed_exhibit<'a>(
    content: &'a Option<Content>,
    other: &Option<Content>,
) -> Option<&'a Content> {
    let content = content.as_ref()?;
    let is_same =
        |it: &Content| it.exhibit == content.exhibit && it.annotations == content.annotations;
    (!other.as_ref().is_some_and(is_same)).then_some(content)
}

fn side(label: &'static str, inside: AnyView) -> AnyView {
    view! {
        <div>
            <h3>{label}</h3>
            {inside}
        </div>
    }
    .into_any()
}

fn text_changes(shown: ProposedRow) -> AnyView {
    let paragraph = |runs: Vec<AnyView>| view! { <p class="changes prose">{runs}</p> }.into_any();
    let mut runs = Vec::from_iter(shown.differences.into_iter().map(run));
    if !shown.is_rewrite {
        return paragraph(runs);
    }
    let after = runs.split_off(1);
    view! {
        <div class="sides">{side("Before", paragraph(runs))}{side("After", paragraph(after))}</div>
    }
    .into_any()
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
    let (index, (change, compared)) = row.get_untracked();
    let conflicts = move || row.read().1.1.conflicts;
    let flag = || {
        view! { <span class="tag warning">"Its block has changed since, so it will not be applied"</span> }
    };
    let draw = |label: &'static str, content: Option<&Content>| {
        let report = report.read_untracked();
        let drawn = exhibit(content?, &report.timeline, report.incident.opened_at)?;
        Some(side(label, drawn))
    };
    let before = draw("Before", changed_exhibit(&change.before, &change.after));
    let after = draw("After", changed_exhibit(&change.after, &change.before));
    let lost = (compared.lost_links > 0).then(|| {
        let text = format!(
            "Takes out {} to evidence",
            format::count(compared.lost_links, "link")
        );
        view! { <span class="tag warning">{text}</span> }
    });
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
                {lost}
                {move || conflicts().then(flag)}
            </label>
            {text_changes(compared)}
            <p class="tags">{change.after.clone().map(|after| citations(after.evidence))}</p>
            {before}
            {after}
        </li>
    }
}
