//! A proposal, as a live preview whose panels a person keeps or drops.

use leptos::prelude::*;
use sitrep_model::page::{BoardPage, BoardReview, ShownPanel};
use sitrep_model::{Permission, Place, ReviewStatus, format};

use super::functions::ReviewDashboard;
use super::panel::{Canvas, PanelBody};
use crate::ui::{Form, FormAction, Hidden, Icon, Rows, Verdict, byline, memo};

#[component]
fn ProposedPanel(panel: Memo<ShownPanel>, canvas: Canvas, is_pending: bool) -> impl IntoView {
    let ShownPanel {
        id,
        title,
        width,
        origin,
        ..
    } = panel.get_untracked();
    let conflict = memo(panel, |it| it.conflict.clone());
    let effect = memo(panel, |it| it.effect.clone());
    let heading = match is_pending {
        true => view! {
            <input
                type="checkbox"
                name=format!("keep[{id}]")
                value=id
                checked=move || conflict.read().is_none()
                disabled=move || conflict.read().is_some()
                aria-label=format!("Keep: {title}")
            />
            <input
                class="grow"
                name=format!("titles[{id}]")
                value=title.clone()
                maxlength="120"
                aria-label=format!("Title of panel {}", id + 1)
            />
        }
        .into_any(),
        false => view! { <h3>{title.clone()}</h3> }.into_any(),
    };
    let tag = |class: &'static str, text: Option<String>| {
        text.map(|it| view! { <span class=class>{it}</span> })
    };
    view! {
        <section class=format!("card tile {}", width.name()) aria-label=title>
            <header>
                {heading}
                <a
                    class="icon-button"
                    href=move || panel.read().frame.view.href()
                    title="Open in Explore"
                    aria-label="Open in Explore"
                >
                    {Icon::Outside.view()}
                </a>
            </header>
            <p class="reason prose">
                {origin.map(|it| it.reason)} {move || tag("tag", effect.get())}
                {move || tag("tag warning", conflict.get())}
            </p>
            <PanelBody panel canvas />
        </section>
    }
}

/// Mounted anew once the proposal is decided.
#[component]
pub fn Review(
    page: Memo<BoardPage>,
    review: Memo<BoardReview>,
    canvas: Canvas,
    action: FormAction<ReviewDashboard>,
) -> impl IntoView {
    let BoardReview {
        id,
        proposed_by,
        reason,
        status,
        dashboard_id,
        ..
    } = review.get_untracked();
    let is_pending = status == ReviewStatus::Pending;
    let count = format::count(page.read_untracked().panels.len(), "panel");
    let notice = move || {
        let text = review.read().notice.clone()?;
        Some(view! {
            <p class="notice" role="status">
                {text}
            </p>
        })
    };
    let title = (is_pending && dashboard_id.is_none()).then(|| {
        let title = page.read_untracked().title.clone();
        view! { <label>"Dashboard title"<input name="title" value=title maxlength="120" /></label> }
    });
    let board = dashboard_id
        .map(|id| view! { <a href=Place::Dashboard(id).path()>"Open the dashboard"</a> });
    view! {
        <Form action class="stack" needs=Permission::Note draft=format!("review {id}")>
            <Hidden name="id" value=id.to_string() />
            <section class="card request" class:pending=is_pending aria-label="Proposal">
                <header>
                    <h2>{format!("{count} proposed")}</h2>
                    <span>"by "{byline(&proposed_by)}</span>
                    <div class="aside">
                        {is_pending.then_some("Untick a panel to drop it")}{board}
                    </div>
                </header>
                {notice}
                <div class="fields padded">
                    <p class="wide prose">{reason}</p>
                    {title}
                </div>
            </section>
            <div class="tiles">
                <Rows each=move || page.read().panels.clone() key=|it| it.id.to_string() let:panel>
                    <ProposedPanel panel canvas is_pending />
                </Rows>
            </div>
            {is_pending
                .then(|| {
                    view! {
                        <div class="card request verdict-bar">
                            <Verdict approval="Approve the kept panels" />
                        </div>
                    }
                })}
        </Form>
    }
}
