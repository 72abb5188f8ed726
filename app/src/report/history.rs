//! Earlier versions, and undoing an entry.

use leptos::ev::KeyboardEvent;
use leptos::html;
use leptos::prelude::*;
use sitrep_model::page::Report;
use sitrep_model::{Permission, ReportEntry, ReportView, format};

use super::functions::UndoEdit;
use super::{IncidentField, href};
use crate::browser::find;
use crate::state::session;
use crate::ui::{Card, Form, FormAction, Icon, Rows, byline, time};

/// In a field the keys keep their usual meaning.
fn is_undo_key(event: &KeyboardEvent) -> bool {
    (event.ctrl_key() || event.meta_key())
        && !event.shift_key()
        && !event.repeat()
        && event.key().eq_ignore_ascii_case("z")
        && find("input:focus, textarea:focus, form.editor, dialog.overlay[open]").is_none()
}

#[component]
pub fn UndoButton(report: Memo<Report>) -> impl IntoView {
    let action = FormAction::<UndoEdit>::new();
    let me = session().member.clone();
    let next = Memo::new(move |_| {
        let person = &me.as_ref()?.person;
        let report = report.read();
        let mut entries = report.entries.iter();
        entries.find(|entry| entry.is_next_undo_of(person)).cloned()
    });
    let title = move || match next.get() {
        Some(entry) => format!("Ctrl+Z or ⌘Z. Undoes: {}", entry.summary),
        None => "You have nothing to undo".to_owned(),
    };
    let button = NodeRef::<html::Button>::new();
    Effect::new(move || {
        let listener = window_event_listener(leptos::ev::keydown, move |event| {
            if let Some(button) = button.get_untracked()
                && is_undo_key(&event)
            {
                button.click();
            }
        });
        on_cleanup(move || listener.remove());
    });
    view! {
        <Form action needs=Permission::Note>
            <IncidentField report />
            <button
                class="button"
                name="entry"
                value=move || Some(next.get()?.number)
                disabled=move || next.read().is_none()
                title=title
                aria-keyshortcuts="Control+Z Meta+Z"
                node_ref=button
            >
                {Icon::Undo.view()}
                "Undo"
                <span class="muted target">{move || next.get().map(|entry| entry.summary)}</span>
            </button>
        </Form>
    }
}

/// Says so if this is an earlier version.
pub fn banner(report: &Report) -> Option<AnyView> {
    let shown = &report.view.report;
    let version = shown.version.filter(|_| shown.edit.is_none())?;
    let latest = report.entries.first()?.number;
    let banner = view! {
        <p class="notice">
            {format!("This is version {version} of {latest}. ")}
            <a href=href(report, ReportView::default())>"Show the latest"</a>
        </p>
    };
    Some(banner.into_any())
}

#[component]
pub fn HistoryPane(report: Memo<Report>) -> impl IntoView {
    let undo = FormAction::<UndoEdit>::new();
    view! {
        <Card heading="History" remark="Undo leaves later edits alone">
            <ol class="entries" aria-label="History" tabindex="-1">
                <Rows
                    each=move || report.read().entries.clone()
                    key=|entry| format!("{} {}", entry.number, entry.is_undone)
                    let:entry
                >
                    <Entry entry=entry.get_untracked() report undo />
                </Rows>
            </ol>
        </Card>
    }
}

#[component]
fn Entry(entry: ReportEntry, report: Memo<Report>, undo: FormAction<UndoEdit>) -> impl IntoView {
    let number = entry.number;
    let version = ReportView {
        version: Some(number),
        ..ReportView::default()
    };
    let undo = (!entry.is_draft() && !entry.is_undone).then(|| {
        view! {
            <Form action=undo needs=Permission::Note>
                <IncidentField report />
                <button
                    class="button"
                    name="entry"
                    value=number
                    aria-label=format!("Undo version {number}")
                >
                    "Undo"
                </button>
            </Form>
        }
    });
    let undone = entry
        .is_undone
        .then(|| view! { <span class="tag">"undone"</span> });
    let reviewer = entry
        .reviewer
        .map(|person| format!(", reviewed by {}", person.name));
    let when = format!(
        "{} UTC",
        format::near(entry.time, report.read_untracked().now)
    );
    view! {
        <li class="row">
            <a href=href(&report.read_untracked(), version)>{format!("Version {number}")}</a>
            <span class="what">
                <span>{entry.summary}{undone}</span>
                <span class="muted">
                    {byline(&entry.author)}{reviewer}" · "{time(entry.time, when)}
                </span>
            </span>
            {undo}
        </li>
    }
}
