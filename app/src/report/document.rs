//! The report's sections and blocks.

use leptos::prelude::*;
use sitrep_model::page::Report;
use sitrep_model::{Actor, Block, Permission, ReportView, Section, Showing};

use super::editor::{Editor, conflict};
use super::functions::EditBlock;
use super::{exhibit, href};
use crate::state::barred_from;
use crate::ui::{FormAction, Icon, byline};

fn block(report: &Report, html: &str, block: &Block) -> AnyView {
    let Block {
        id,
        version,
        content,
        author,
        reviewer,
    } = block;
    let edit = is_editable(report).then(|| {
        let href = href(
            report,
            ReportView {
                edit: Some(*id),
                version: Some(*version),
                ..ReportView::default()
            },
        );
        view! {
            <a
                class="edit"
                href=href
                data-noscroll
                aria-label=format!("Edit this block of {}", content.section.label())
            >
                "Edit"
            </a>
        }
    });
    let reviewed = reviewer
        .as_ref()
        .map(|person| format!(", reviewed by {}", person.name));
    let signed = (*author != Actor::Sitrep || reviewer.is_some())
        .then(|| view! { <p class="signed">{byline(author)}{reviewed}</p> });
    let task = (content.section == Section::ActionItems).then(|| {
        let (class, state) = if content.done {
            ("tag approved", "Done")
        } else {
            ("tag", "To do")
        };
        let owner = match content.owner.clone() {
            name if name.is_empty() => view! { <mark>"no owner"</mark> }.into_any(),
            name => view! { <strong>{name}</strong> }.into_any(),
        };
        view! {
            <p class="task">
                <span class=class>{state}</span>
                {owner}
            </p>
        }
    });
    view! {
        <div class="block">
            {edit}{task} <div class="markdown" inner_html=html.to_owned()></div>
            {exhibit::exhibit(content, &report.timeline, report.incident.opened_at)} {signed}
        </div>
    }
    .into_any()
}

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

fn find_block(report: &Report, id: Option<u32>) -> Option<&(String, Block)> {
    report.blocks.iter().find(|(_, block)| Some(block.id) == id)
}

/// Lists the document's parts. Each key changes with what its part shows, except the editor's, which keeps its text.
fn parts(report: &Report) -> Vec<(String, Part)> {
    let ReportView {
        version, edit, add, ..
    } = report.view.report;
    let is_editable = is_editable(report);
    let latest = find_block(report, edit).map(|(_, block)| block.version);
    let has_conflict = edit.is_some() && latest != version;
    let mut editor = Vec::new();
    if has_conflict {
        editor.push((format!("conflict {latest:?}"), Part::Conflict));
    }
    editor.push((format!("editor {edit:?} {version:?} {add:?}"), Part::Editor));

    let mut parts = Vec::new();
    for section in Section::ALL {
        parts.push((format!("{section:?} {is_editable}"), Part::Heading(section)));
        let blocks = report.blocks.iter().map(|(_, block)| block);
        let own: Vec<_> = blocks.filter(|it| it.content.section == section).collect();
        if own.is_empty() && add != Some(section) {
            parts.push((format!("empty {section:?}"), Part::Empty));
        }
        for block in own {
            let exhibit = block.content.exhibit.as_ref();
            let mut key = format!("{} {} {is_editable}", block.id, block.version);
            if exhibit.is_some_and(|exhibit| exhibit.showing == Showing::Timeline) {
                key += &format!(" {}", report.timeline.len());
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
    let draw = move |(_, part): (String, Part)| {
        let shown = report.read_untracked();
        match part {
            Part::Heading(section) => heading(&shown, section),
            Part::Empty => view! { <p class="muted">"None yet."</p> }.into_any(),
            Part::Block(id) => {
                let found = find_block(&shown, Some(id));
                found.map(|(html, it)| block(&shown, html, it)).into_any()
            }
            Part::Conflict => {
                let theirs = find_block(&shown, shown.view.report.edit);
                conflict(theirs.map(|(_, block)| block))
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
