//! Editing one block, and what is shown when someone else gets there first.

use leptos::prelude::*;
use sitrep_model::page::Report;
use sitrep_model::{Block, Content, Permission, ReportView, Section, Showing};

use super::functions::EditBlock;
use super::{IncidentField, href};
use crate::browser::{draft, find};
use crate::ui::{Form, FormAction, Hidden, Select, byline, escaped, options};

/// It stands outside the editor, which stays as it is. `theirs` is `None` if they removed the block.
pub fn conflict(theirs: Option<&Block>) -> AnyView {
    let what = match theirs {
        Some(block) => view! {
            {byline(&block.author)}
            " changed this block while you were editing it. Theirs is above, and yours is below."
        }
        .into_any(),
        None => "Someone removed this block while you were editing it. Yours is below.".into_any(),
    };
    let label = if theirs.is_some() {
        "Save mine over theirs"
    } else {
        "Put it back with mine"
    };
    view! {
        <p class="notice filters" role="alert">
            <span class="grow">{what}</span>
            <button
                class="button"
                form="editor"
                name="over"
                value=theirs.map_or(0, |block| block.version)
            >
                {label}
            </button>
        </p>
    }
    .into_any()
}

#[component]
pub fn Editor(report: Memo<Report>, action: FormAction<EditBlock>) -> impl IntoView {
    let opened = report.get_untracked();
    let ReportView {
        version, edit, add, ..
    } = opened.view.report;
    let block = opened.blocks.iter().find(|it| Some(it.block.id) == edit);
    let content = match block {
        Some(shown) => shown.block.content.clone(),
        None => Content {
            section: add.unwrap_or_default(),
            ..Content::default()
        },
    };
    let field = |label: &'static str, name: &'static str, value: String| {
        view! { <label>{label}<input name=name maxlength="200" value=value autocomplete="off" /></label> }
    };
    let mut names = Vec::new();
    if let Some(exhibit) = content
        .exhibit
        .as_ref()
        .filter(|it| it.showing != Showing::Timeline)
    {
        names.push(field("Title", "title", exhibit.title.clone()));
        if let Some((x_axis, y_axis)) = exhibit.axes() {
            names.push(field("Axis of the labels", "x_axis", x_axis));
            names.push(field("Axis of the values", "y_axis", y_axis));
        }
    }
    let text = opened.editable_text.clone();
    let hint = text.contains("](#").then(|| {
        view! {
            <p class="wide muted">
                "A reference in brackets that starts with # is a link to evidence. Keep it to keep the link."
            </p>
        }
    });
    let annotations = content.plot().map(|_| {
        view! {
            <label class="wide">
                "Annotations, one a line, in UTC, as in 14:15 Paged"
                <textarea
                    name="annotations"
                    rows="2"
                    inner_html=escaped(&content.annotation_lines().join("\n"))
                ></textarea>
            </label>
        }
    });
    let task = (content.section == Section::ActionItems).then(|| {
        let owner = content.owner.clone();
        let done = content.done.to_string();
        let closes_on_fix = content.closes_on_fix.to_string();
        view! {
            <label>
                "Owner"<input name="owner" maxlength="60" value=owner autocomplete="off" />
            </label>
            <label>
                "State"
                <Select
                    name="done"
                    label="State"
                    options=options([("false", "To do"), ("true", "Done")])
                    chosen=Some(done)
                />
            </label>
            <label>
                "Closes"
                <Select
                    name="closes_on_fix"
                    label="Closes"
                    options=options([("false", "By hand"), ("true", "When a fix verifies")])
                    chosen=Some(closes_on_fix)
                />
            </label>
        }
    });
    let sections = Section::ALL
        .map(|section| (section.name(), section.label().to_owned()))
        .to_vec();
    let seen = edit.map(|id| {
        view! {
            <Hidden name="block" value=id.to_string() />
            <Hidden name="version" value=version.unwrap_or(0).to_string() />
        }
    });
    let remove = edit.map(|_| {
        view! {
            <button class="button" name="take_out" value="true">
                "Remove the block"
            </button>
        }
    });
    let back = href(&opened, ReportView::default());
    let discard = |_| find("#editor").iter().for_each(draft::discard);
    // With the version, so that text typed over an earlier one never replaces a later one unnoticed.
    let name = format!("block {} {edit:?} {version:?} {add:?}", opened.incident.id);
    view! {
        <Form action class="editor fields" needs=Permission::Note draft=name attr:id="editor">
            <IncidentField report />
            {seen}
            <textarea
                class="wide"
                name="text"
                rows="3"
                maxlength="8000"
                aria-label="Text"
                placeholder="Markdown. Cite evidence by its id, such as ev-3."
                inner_html=escaped(&text)
            ></textarea>
            {hint}
            {names}
            {annotations}
            {task}
            <p class="wide filters">
                <button class="button primary">"Save"</button>
                <a class="button" href=back data-noscroll on:click=discard>
                    "Discard"
                </a>
                <Select
                    name="section"
                    label="Section"
                    options=sections
                    chosen=Some(content.section.name())
                />
                <span class="grow"></span>
                {remove}
            </p>
        </Form>
    }
}
