//! The list of dashboards, with the forms that make and import one.

use leptos::prelude::*;
use sitrep_model::page::{BoardRow, DashboardList, WaitingProposal};
use sitrep_model::{Permission, Place, Time, format};

use super::functions::{CreateDashboard, load_dashboards};
use crate::state::{Navigator, zone};
use crate::ui::{Card, Empty, Form, FormAction, Page, PageHead, RouteForm, byline, time, use_page};

pub(super) fn waiting_card(waiting: Vec<WaitingProposal>) -> Option<AnyView> {
    let row = |proposal: WaitingProposal| {
        view! {
            <a class="row" href=proposal.href>
                <span class="what">
                    <strong>{proposal.text}</strong>
                    <span class="muted">{byline(&proposal.proposed_by)}</span>
                </span>
                <span class="tag warning">"Review"</span>
            </a>
        }
    };
    let rows: Vec<_> = waiting.into_iter().map(row).collect();
    (!rows.is_empty())
        .then(|| view! { <Card heading="Waiting for review">{rows}</Card> }.into_any())
}

fn rows(boards: &[BoardRow], now: Time) -> AnyView {
    let navigator = Navigator::get();
    let row = |board: &BoardRow| {
        let change = &board.last_change;
        view! {
            <a class="row" href=navigator.href_of(Place::Dashboard(board.id.clone()))>
                <span class="what">
                    <strong>{board.title.clone()}</strong>
                    <span class="muted">{format::count(board.panels, "panel")}</span>
                </span>
                <span class="when">
                    {time(change.time, zone().at(change.time, now))}
                    <span class="muted">{format::clip(change.actor.name(), 24)}</span>
                </span>
            </a>
        }
    };
    boards.iter().map(row).collect_view().into_any()
}

fn lists(list: &DashboardList) -> AnyView {
    let boards = match list.boards.is_empty() {
        true => view! {
            <Empty heading="No dashboards yet">
                "Create one below, add any chart or search from " <a href="/explore">"Explore"</a>
                ", or ask your agent to propose one."
            </Empty>
        }
        .into_any(),
        false => rows(&list.boards, list.now),
    };
    let deleted = (!list.deleted.is_empty()).then(|| {
        let rows = rows(&list.deleted, list.now);
        view! {
            <Card heading="Deleted" remark="Open one to restore it">
                {rows}
            </Card>
        }
    });
    view! {
        {waiting_card(list.waiting.clone())}
        <Card heading="All dashboards">{boards}</Card>
        {deleted}
    }
    .into_any()
}

#[component]
pub fn DashboardsPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_dashboards) title=|_| "Dashboards".to_owned() let:list>
            <div class="page">
                <PageHead title="Dashboards" />
                {move || lists(&list.read())}
                <Forms />
            </div>
        </Page>
    }
}

#[component]
fn Forms() -> impl IntoView {
    let action = FormAction::<CreateDashboard>::new();
    view! {
        <div class="columns">
            <Card heading="New dashboard">
                <Form action class="filters padded" needs=Permission::Note draft="new dashboard">
                    <input
                        class="grow"
                        name="title"
                        required
                        maxlength="120"
                        aria-label="Title"
                        placeholder="Title"
                    />
                    <button class="button primary">"Create"</button>
                </Form>
            </Card>
            <Card heading="Import" remark="A file from a dashboard's Export">
                <RouteForm
                    action="/api/dashboards/import"
                    class="filters padded board-upload"
                    needs=Permission::Note
                    draft="import dashboard"
                    has_file=true
                >
                    <input
                        class="grow"
                        type="file"
                        name="file"
                        required
                        accept=".json"
                        aria-label="Dashboard file"
                    />
                    <button class="button">"Import"</button>
                </RouteForm>
            </Card>
        </div>
    }
}
