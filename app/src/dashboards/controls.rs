//! The forms that change a saved board as a whole: its title, its deletion, and undoing.

use leptos::prelude::*;
use sitrep_model::page::{BoardChange, BoardPage, SavedBoard};
use sitrep_model::{BoardView, Permission};

use super::arranging::Arranger;
use super::functions::ChangeDashboard;
use crate::browser::pointer;
use crate::state::{barred_from, zone};
use crate::ui::{Form, FormAction, Hidden, Icon, Rows, byline, keyed, memo, time};

/// What the forms that change a saved board share.
#[derive(Clone, Copy)]
pub struct Controls {
    pub page: Memo<BoardPage>,
    pub saved: Memo<SavedBoard>,
    pub action: FormAction<ChangeDashboard>,
    pub arranger: Arranger,
}

impl Controls {
    /// Puts buttons named `act` in a form. `version` is the one to undo, and by default the one on screen.
    pub fn form(self, version: Option<u32>, inside: AnyView) -> AnyView {
        let Controls { saved, action, .. } = self;
        view! {
            <Form action needs=Permission::Note>
                <Hidden name="id" value=saved.read_untracked().id.to_string() />
                <input
                    type="hidden"
                    name="version"
                    value=move || version.unwrap_or(saved.read().version)
                />
                {inside}
            </Form>
        }
        .into_any()
    }

    pub fn button(self, version: Option<u32>, act: &'static str, label: &'static str) -> AnyView {
        let button = view! {
            <button class="button" name="act" value=act>
                {label}
            </button>
        };
        self.form(version, button.into_any())
    }

    pub fn editor_address(self, panel: u32) -> String {
        let mut view = self.page.read().frame.view.clone();
        view.board.panel = Some(panel);
        view.href()
    }
}

#[component]
pub fn HeadButtons(controls: Controls, title: Memo<String>) -> impl IntoView {
    let saved = controls.saved;
    let id = saved.read_untracked().id.clone();
    let may_edit = barred_from(Permission::Note).is_none();
    let add = view! {
        <a class="button" href=move || controls.editor_address(BoardView::NEW_PANEL)>
            {Icon::Plus.view()}
            "Add a panel"
        </a>
    };
    // The version at which the person began to type, so that a rename by someone else is not overwritten unseen.
    let typed_at = RwSignal::new(None);
    let note_version = move |_| {
        let version = saved.read_untracked().version;
        typed_at.update(|at| *at = at.or(Some(version)));
    };
    let latest = controls.arranger.latest;
    let action = FormAction::<ChangeDashboard>::on_success(move |it| {
        typed_at.set(None);
        latest.set(Some(it.clone()));
    });
    view! {
        <div class="buttons">
            {may_edit.then_some(add)}
            <a class="button" href=format!("/api/dashboards/{id}") rel="external" download>
                "Export"
            </a> <details class="menu choosing">
                <summary>"More"{Icon::Down.view()}</summary>
                <div class="card board-settings stack">
                    <Form
                        action
                        class="filters"
                        needs=Permission::Note
                        draft=format!("rename {id}")
                    >
                        <Hidden name="id" value=saved.read_untracked().id.to_string() />
                        <Hidden name="act" value="rename" />
                        <input
                            type="hidden"
                            name="version"
                            value=move || typed_at.get().unwrap_or(saved.read().version)
                        />
                        <input
                            class="grow"
                            name="title"
                            required
                            maxlength="120"
                            aria-label="Dashboard title"
                            value=title
                            on:input=note_version
                        />
                        <button class="button">"Rename"</button>
                    </Form>
                    {controls.button(None, "delete", "Delete the dashboard")}
                </div>
            </details>
        </div>
    }
}

/// Says who made the latest change and offers to undo it. A screen reader hears only the person's own changes.
#[component]
pub fn LastChange(controls: Controls) -> impl IntoView {
    let newest = memo(controls.saved, |it| {
        it.history.first().filter(|_| !it.is_deleted).cloned()
    });
    let line = move || {
        let change = newest.get()?;
        let settling = pointer::settling(|| {});
        let undo = view! {
            <button class="chip" name="act" value="undo" aria-disabled=move || settling.get()>
                "Undo"
            </button>
        };
        let line = view! {
            {byline(&change.actor)}
            <span>{change.summary}</span>
            {controls.form(Some(change.version), undo.into_any())}
        };
        Some(keyed([(change.version.to_string(), line.into_any())]))
    };
    view! {
        <div class="last-change">{line}</div>
        <p class="announcement" role="status">
            {move || controls.arranger.latest.get().map(|it| it.summary)}
        </p>
    }
}

#[component]
pub fn History(controls: Controls) -> impl IntoView {
    let row = move |change: Memo<BoardChange>| {
        let BoardChange {
            version,
            time: at,
            actor,
            summary,
            ..
        } = change.get_untracked();
        let now = controls.page.read_untracked().frame.now;
        let is_undone = memo(change, |it| it.is_undone);
        let undo = move || match is_undone.get() {
            true => view! { <span class="tag">"Undone"</span> }.into_any(),
            false => controls.button(Some(version), "undo", "Undo this"),
        };
        view! {
            <li class="row">
                <span class="what">
                    <span>{summary}</span>
                    <span class="muted">{byline(&actor)}" · "{time(at, zone().at(at, now))}</span>
                </span>
                {undo}
            </li>
        }
    };
    view! {
        <details class="card board-history">
            <summary>"History"</summary>
            <ol>
                <Rows
                    each=move || controls.saved.read().history.clone()
                    key=|it| it.version.to_string()
                    children=row
                />
            </ol>
        </details>
    }
}
