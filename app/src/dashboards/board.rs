//! A page of panels: a saved board with its controls, a proposal's preview, or a view that is being added.

use leptos::prelude::*;
use sitrep_model::page::{BoardPage, SavedBoard};

use super::arranging::{Arranger, follow_handle};
use super::controls::{Controls, HeadButtons, History, LastChange};
use super::editor::Editor;
use super::functions::{ChangeDashboard, ReviewDashboard, SavePanel, load_dashboard};
use super::list::waiting_card;
use super::panel::{Canvas, PanelBody};
use super::review::Review;
use super::scope::Scope;
use super::tile::Tile;
use crate::ui::{Empty, FormAction, Page, PageHead, Rows, WhenSome, memo, use_page};

#[component]
pub fn DashboardPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_dashboard) title=|page| page.title.clone() let:page>
            <Layout page />
        </Page>
    }
}

#[component]
fn Layout(page: Memo<BoardPage>) -> impl IntoView {
    let canvas = Canvas::new(page);
    let title = memo(page, |page| page.title.clone());
    if let Some(first) = page.read_untracked().saved.clone() {
        let saved = Memo::new(move |_| page.read().saved.clone().unwrap_or_else(|| first.clone()));
        return view! { <Board page saved title canvas /> }.into_any();
    }
    let action = FormAction::<ReviewDashboard>::new();
    let previewed = move || {
        let page = page.read();
        page.panels
            .first()
            .filter(|_| page.review.is_none())
            .cloned()
    };
    view! {
        <div class="page board">
            <PageHead title />
            <Scope page />
            <OpenEditor page action=FormAction::new() />
            <WhenSome value=previewed let:panel>
                <section class="card tile" aria-label="Preview">
                    <header>
                        <h2>"The view that you came from"</h2>
                    </header>
                    <PanelBody panel canvas />
                </section>
            </WhenSome>
            <WhenSome
                value=move || page.read().review.clone()
                key=|it| it.status.to_string()
                let:review
            >
                <Review page review canvas action />
            </WhenSome>
        </div>
    }
    .into_any()
}

#[component]
fn OpenEditor(page: Memo<BoardPage>, action: FormAction<SavePanel>) -> impl IntoView {
    // An editor stays open when someone else removes its panel, so that what was typed can still be read.
    let open = Memo::new(move |last: Option<&Option<(Option<u32>, _)>>| {
        let page = page.read();
        let panel = page.frame.view.board.panel;
        let same = last.cloned().flatten().filter(|(was, _)| *was == panel);
        same.or_else(|| Some((panel, page.editor.clone()?)))
    });
    view! {
        <WhenSome value=move || open.get() key=|(panel, _)| format!("{panel:?}") let:open>
            <Editor page fields=open.get_untracked().1 action />
        </WhenSome>
    }
}

#[component]
fn Board(
    page: Memo<BoardPage>,
    saved: Memo<SavedBoard>,
    title: Memo<String>,
    canvas: Canvas,
) -> impl IntoView {
    let arranger = Arranger::new(saved.read_untracked().id.clone());
    let latest = arranger.latest;
    let action = FormAction::<ChangeDashboard>::on_success(move |it| latest.set(Some(it.clone())));
    let save = FormAction::<SavePanel>::on_success(move |it| latest.set(Some(it.clone())));
    let controls = Controls {
        page,
        saved,
        action,
        arranger,
    };
    let is_deleted = memo(saved, |it| it.is_deleted);
    let has_other_values = memo(saved, |it| it.has_other_values);
    let waiting = memo(saved, |it| it.waiting.clone());
    let is_empty = memo(page, |it| it.panels.is_empty());
    let order = memo(page, |it| {
        Vec::from_iter(it.panels.iter().map(|panel| panel.id))
    });
    Effect::watch(
        move || order.get(),
        |_, _, _| request_animation_frame(follow_handle),
        false,
    );
    let empty = move || match (is_deleted.get(), is_empty.get()) {
        (true, _) => view! {
            <div class="empty">
                <strong>"This dashboard has been deleted"</strong>
                {controls.button(None, "undo", "Restore")}
            </div>
        }
        .into_any(),
        (_, true) => view! {
            <Empty heading="No panels yet">
                "Add one here, or from any chart or search in " <a href="/explore">"Explore"</a> "."
            </Empty>
        }
        .into_any(),
        _ => ().into_any(),
    };
    view! {
        <div class="page board">
            <PageHead title>
                <Show when=move || !is_deleted.get()>
                    <HeadButtons controls title />
                </Show>
                <LastChange controls />
            </PageHead>
            <Scope page>
                {move || {
                    has_other_values
                        .get()
                        .then(|| controls.button(None, "defaults", "Save as default"))
                }}
            </Scope>
            {move || waiting_card(waiting.get())}
            <OpenEditor page action=save />
            {empty}
            <div class="tiles" tabindex="-1">
                <Rows each=move || page.read().panels.clone() key=|it| it.id.to_string() let:panel>
                    <Tile panel controls canvas />
                </Rows>
            </div>
            <History controls />
        </div>
    }
}
