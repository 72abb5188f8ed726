//! A panel on a saved board, with its handle and its menu.

use leptos::prelude::*;
use sitrep_model::page::ShownPanel;
use sitrep_model::{PanelWidth, Permission, format};

use super::controls::Controls;
use super::offers::rule_address;
use super::panel::{Canvas, PanelBody};
use crate::state::barred_from;
use crate::ui::{Hidden, Icon, memo};

fn menu(panel: Memo<ShownPanel>, title: Memo<String>, controls: Controls) -> AnyView {
    let id = panel.read_untracked().id;
    let choice = move |act: &'static str, label: String| {
        let is_current = move || panel.read().width.name() == act;
        view! {
            <button class="choice closes" name="act" value=act disabled=is_current>
                {label}
            </button>
        }
    };
    let mut choices = vec![
        choice("earlier", "Move earlier".into()),
        choice("later", "Move later".into()),
    ];
    for width in PanelWidth::ALL.map(PanelWidth::name) {
        choices.push(choice(
            width,
            format!("{} width", format::capitalised(width)),
        ));
    }
    choices.push(choice("remove", "Remove".into()));
    let buttons = view! {
        <Hidden name="panel" value=id.to_string() />
        {choices}
    };
    view! {
        <details class="menu choosing">
            <summary
                class="icon-button"
                aria-label=move || format!("Change {}", title.read())
                title="Change this panel"
            >
                {Icon::Sliders.view()}
            </summary>
            <div class="card">
                <a class="choice closes" href=move || controls.editor_address(id)>
                    "Edit or rename"
                </a>
                {controls.form(None, buttons.into_any())}
            </div>
        </details>
    }
    .into_any()
}

#[component]
pub fn Tile(panel: Memo<ShownPanel>, controls: Controls, canvas: Canvas) -> impl IntoView {
    let id = panel.read_untracked().id;
    let title = memo(panel, |it| it.title.clone());
    let may_edit = barred_from(Permission::Note).is_none();
    let class = move || {
        let state = match controls.arranger.drag.get() {
            Some((dragged, _)) if dragged == id => "dragged",
            Some((_, target)) if target == id => "target",
            _ => "",
        };
        format!("card tile {} {state}", panel.read().width.name())
    };
    let origin = move || {
        let origin = panel.read().origin.clone()?;
        let text = format!("Proposed by {}: {}", origin.proposed_by, origin.reason);
        Some(view! {
            <span class="origin" role="img" title=text.clone() aria-label=text.clone()>
                {Icon::Agent.view()}
            </span>
        })
    };
    let rule = memo(panel, |it| it.frame.view.clone());
    let rule = move || {
        let href = rule_address(&rule.read())?;
        Some(view! {
            <a
                class="icon-button"
                href=href
                title="Create alert rule"
                aria-label="Create alert rule"
            >
                {Icon::Bell.view()}
            </a>
        })
    };
    view! {
        <section class=class data-panel=id aria-label=title>
            <header>
                {may_edit.then(|| controls.arranger.handle(id, title))} <h2>
                    <a href=move || panel.read().frame.view.href() title="Open in Explore">
                        {title}
                    </a>
                </h2> {origin} {rule} {may_edit.then(|| menu(panel, title, controls))}
            </header>
            <PanelBody panel canvas />
        </section>
    }
}
