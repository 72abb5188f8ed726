mod drawing;
mod editing;
mod files;
mod proposals;

use serde_json::{Value, json};
use sitrep_model::page::BoardPage;
use sitrep_model::{Board, DashboardId, Panel, Result, View};

use super::{Edit, Saved, panel_from};
use crate::pages;
use crate::testing::*;

fn panel(fields: Value) -> Panel {
    panel_from(serde_json::from_value(fields).unwrap()).unwrap()
}

/// A chart that no other title gives.
fn titled(title: &str) -> Panel {
    panel(json!({ "title": title, "service": title, "metric": "error_rate" }))
}

async fn create(live: &Fixture, panels: Vec<Panel>) -> DashboardId {
    let dashboards = &live.sitrep.dashboards;
    let saved = dashboards
        .create(live.clock(), &person(), "Board", panels)
        .await;
    saved.unwrap().id
}

async fn edit(live: &Fixture, id: &DashboardId, seen: Option<u32>, edit: Edit) -> Result<Saved> {
    let dashboards = &live.sitrep.dashboards;
    dashboards
        .edit(live.clock(), &person(), id, seen, edit)
        .await
}

async fn undo(live: &Fixture, id: &DashboardId, version: u32) -> Result<Saved> {
    let dashboards = &live.sitrep.dashboards;
    dashboards.undo(live.clock(), &person(), id, version).await
}

async fn board(live: &Fixture, id: &DashboardId) -> Board {
    live.sitrep.dashboards.get(id).await.unwrap().board
}

async fn titles(live: &Fixture, id: &DashboardId) -> String {
    let panels = board(live, id).await.panels;
    Vec::from_iter(panels.into_iter().map(|it| it.title)).join(" ")
}

async fn page(live: &Fixture, url: &str) -> BoardPage {
    let view = View::parse(url).unwrap();
    pages::board(&live.sitrep, live.clock(), &view)
        .await
        .unwrap()
}
