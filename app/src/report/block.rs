//! One block of the report, with what a person can do to it.

use leptos::prelude::*;
use sitrep_model::page::{Report, ShownBlock};
use sitrep_model::{Content, Milestone, Permission, ReportView, Section, Time};

use super::functions::ActOnBlock;
use super::{exhibit, href};
use crate::ui::{Form, FormAction, Hidden, Icon, byline};

/// Draws what a block says and shows.
pub fn body(shown: &ShownBlock, timeline: &[Milestone], opened_at: Time) -> AnyView {
    let content = &shown.block.content;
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
        let closing = match &content.closed_by {
            Some(proof) => view! { <a href=proof.link.clone()>{proof.text.clone()}</a> }.into_any(),
            None if content.closes_on_fix => {
                view! { <span class="muted">{Content::CLOSES_ON_FIX}</span> }.into_any()
            }
            None => ().into_any(),
        };
        view! {
            <p class="task">
                <span class=class>{state}</span>
                {owner}
                {closing}
            </p>
        }
    });
    view! {
        {task}
        <div class="markdown" inner_html=shown.html.clone()></div>
        {exhibit::exhibit(content, timeline, opened_at)}
    }
    .into_any()
}

/// Puts buttons in a form that acts on this block.
fn form(
    report: &Report,
    shown: &ShownBlock,
    action: FormAction<ActOnBlock>,
    class: &'static str,
    buttons: AnyView,
) -> AnyView {
    let id = report.incident.id.to_string();
    let block = shown.block.id.to_string();
    let version = shown.block.version.to_string();
    view! {
        <Form action class needs=Permission::Note>
            <Hidden name="id" value=id />
            <Hidden name="block" value=block />
            <Hidden name="version" value=version />
            {buttons}
        </Form>
    }
    .into_any()
}

fn tools(report: &Report, shown: &ShownBlock) -> AnyView {
    let section = shown.block.content.section.label();
    let editing = ReportView {
        edit: Some(shown.block.id),
        version: Some(shown.block.version),
        ..ReportView::default()
    };
    // The stylesheet hides the arrow that would lead out of the section.
    let arrow = |way: &'static str| {
        let label = format!("Move this block of {section} {way}");
        view! {
            <button
                class="icon-button"
                name="act"
                value=way
                aria-label=label
                title=format!("Move {way}")
            >
                {Icon::Down.view()}
            </button>
        }
    };
    view! {
        <a
            href=href(report, editing)
            data-noscroll
            aria-label=format!("Edit this block of {section}")
        >
            "Edit"
        </a>
        {arrow("up")}
        {arrow("down")}
    }
    .into_any()
}

fn remedies(can_update: bool) -> AnyView {
    let update = can_update.then(|| {
        view! {
            <button class="button" name="act" value="update">
                "Update it"
            </button>
        }
    });
    view! {
        {update}
        <button class="button" name="act" value="confirm">
            "It still holds"
        </button>
    }
    .into_any()
}

/// Without an `action`, nothing can be done to the block.
pub fn block(
    report: &Report,
    shown: &ShownBlock,
    action: Option<FormAction<ActOnBlock>>,
) -> AnyView {
    let block = &shown.block;
    let tools = action.map(|action| form(report, shown, action, "tools", tools(report, shown)));
    let outdated = shown.outdated.clone().map(|why| {
        let remedies =
            action.map(|action| form(report, shown, action, "filters", remedies(shown.can_update)));
        view! {
            <div class="notice filters aged">
                <span class="grow">
                    <strong>"This may be out of date. "</strong>
                    {why}
                </span>
                {remedies}
            </div>
        }
    });
    let reviewed = block
        .reviewer
        .as_ref()
        .map(|person| format!(", reviewed by {}", person.name));
    let signed = (!block.is_drafted() || reviewed.is_some())
        .then(|| view! { <p class="signed">{byline(&block.author)}{reviewed}</p> });
    view! {
        <div class="block">
            {tools}{outdated}{body(shown, &report.timeline, report.incident.opened_at)}{signed}
        </div>
    }
    .into_any()
}
