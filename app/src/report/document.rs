//! The report's sections and blocks.

use leptos::prelude::*;
use sitrep_model::page::{Report, ShownBlock};
use sitrep_model::{Permission, ReportView, Section, Showing};

use super::block::block;
use super::editor::{Editor, conflict};
use super::functions::{ActOnBlock, EditBlock};
use super::href;
use crate::state::barred_from;
use crate::ui::{FormAction, Icon};

fn heading(report: &Report, section: Section) -> AnyView {
    let adding = ReportView {
        add: Some(section),
        ..ReportView::default()
    };
    let add = is_editable(report).then(|| {
        view! {
            <a
                class="icon-button"
                href=href(report, adding)
                data-noscroll
                aria-label=format!("Add to {}", section.label())
                title="Add a block"
            >
                {Icon::Plus.view()}
            </a>
        }
    });
    view! { <h2>{section.label()}{add}</h2> }.into_any()
}

/// Checks whether to offer editing: on the latest version, one block at a time.
fn is_editable(report: &Report) -> bool {
    let view = &report.view.report;
    view.edit.is_none()
        && view.add.is_none()
        && view.version.is_none()
        && barred_from(Permission::Note).is_none()
}

#[derive(Clone)]
enum Part {
    Heading(Section),
    Empty,
    Block(u32),
    Conflict,
    Editor,
}

fn find_block(report: &Report, id: Option<u32>) -> Option<&ShownBlock> {
    report
        .blocks
        .iter()
        .find(|shown| Some(shown.block.id) == id)
}

/// Lists the document's parts. Each key changes with what its part shows, except the editor's, which keeps its text.
fn parts(report: &Report) -> Vec<(String, Part)> {
    let ReportView {
        version, edit, add, ..
    } = report.view.report;
    let is_editable = is_editable(report);
    let edited = find_block(report, edit).map(|shown| &shown.block);
    let latest = edited.map(|block| block.version);
    let has_conflict = report.has_conflict;
    let mut editor = Vec::new();
    if has_conflict {
        editor.push((format!("conflict {latest:?}"), Part::Conflict));
    }
    editor.push((format!("editor {edit:?} {version:?} {add:?}"), Part::Editor));

    let mut parts = Vec::new();
    for section in Section::ALL {
        parts.push((format!("{section:?} {is_editable}"), Part::Heading(section)));
        let blocks = report.blocks.iter();
        let own: Vec<_> = blocks
            .filter(|it| it.block.content.section == section)
            .collect();
        if own.is_empty() && add != Some(section) {
            parts.push((format!("empty {section:?}"), Part::Empty));
        }
        for ShownBlock {
            block, outdated, ..
        } in own
        {
            let exhibit = block.content.exhibit.as_ref();
            let mut key = format!("{} {} {is_editable} {outdated:?}", block.id, block.version);
            if exhibit.is_some_and(|exhibit| exhibit.showing == Showing::Timeline) {
                key += &format!(
                    " {:?}",
                    Vec::from_iter(report.timeline.iter().map(|it| it.time.nanos()))
                );
            }
            let is_edited = Some(block.id) == edit;
            if !is_edited || has_conflict || exhibit.is_some() {
                parts.push((key, Part::Block(block.id)));
            }
            if is_edited {
                parts.append(&mut editor);
            }
        }
        if add == Some(section) && edit.is_none() {
            parts.append(&mut editor);
        }
    }
    // Someone has removed the block that is being edited.
    if edit.is_some() {
        parts.append(&mut editor);
    }
    parts
}

#[component]
pub fn Document(report: Memo<Report>) -> impl IntoView {
    let action = FormAction::<EditBlock>::new();
    let act = FormAction::<ActOnBlock>::new();
    let draw = move |(_, part): (String, Part)| {
        let shown = report.read_untracked();
        match part {
            Part::Heading(section) => heading(&shown, section),
            Part::Empty => view! { <p class="muted none">"None yet."</p> }.into_any(),
            Part::Block(id) => {
                let found = find_block(&shown, Some(id));
                let act = is_editable(&shown).then_some(act);
                found.map(|it| block(&shown, it, act)).into_any()
            }
            Part::Conflict => {
                let theirs = find_block(&shown, shown.view.report.edit);
                conflict(theirs.map(|it| &it.block))
            }
            Part::Editor => view! { <Editor report action /> }.into_any(),
        }
    };
    view! {
        <article class="card document" aria-label="Report" tabindex="-1">
            <For each=move || parts(&report.read()) key=|(key, _)| key.clone() children=draw />
        </article>
    }
}
