//! The dashboards' server functions.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use sitrep_model::page::{BoardPage, DashboardList, ShownPanel};
use sitrep_model::{DashboardId, PanelFields, ProposalId};
#[cfg(feature = "ssr")]
use {
    crate::server::{RequestContext, note_from, request},
    sitrep_core::dashboards::{Approval, Edit, Move, Saved, panel_from, without_unused},
    sitrep_core::pages,
    sitrep_model::{PanelWidth, Place, Problem, Tab, View},
};

use crate::codec::JsonReply;
use crate::reply::{Answer, Next, ReadAnswer, Redirect, Reply};

#[server(prefix = "/ui", endpoint = "read/dashboards", output = JsonReply)]
pub async fn load_dashboards(url: String) -> ReadAnswer<DashboardList> {
    let request = request();
    request.view(&url)?;
    let list = pages::dashboards(&request.sitrep, request.clock().data_time);
    request.read(list).await
}

#[server(prefix = "/ui", endpoint = "read/dashboard", output = JsonReply)]
pub async fn load_dashboard(url: String) -> ReadAnswer<BoardPage> {
    let request = request();
    let view = request.view(&url)?;
    let page = pages::board(&request.sitrep, request.clock(), &view);
    request.read(page).await
}

/// Reads the panels that took too long for the page's first read.
#[server(prefix = "/ui", endpoint = "read/panels", output = JsonReply)]
pub async fn load_slow_panels(url: String, ids: Vec<u32>) -> ReadAnswer<Vec<ShownPanel>> {
    let request = request();
    let view = request.view(&url)?;
    let panels = pages::slow_panels(&request.sitrep, request.clock(), &view, &ids);
    request.read(panels).await
}

/// The reply to a change of a board.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoardSaved {
    pub id: DashboardId,
    pub version: u32,
    /// What was done, in words.
    pub summary: String,
    pub next: Option<String>,
}

impl Reply for BoardSaved {
    fn next(&self) -> Next {
        self.next.clone().map_or(Next::Stay, Next::Open)
    }
}

#[cfg(feature = "ssr")]
impl BoardSaved {
    fn staying(saved: Saved) -> BoardSaved {
        BoardSaved {
            id: saved.id,
            version: saved.version,
            summary: saved.summary,
            next: None,
        }
    }

    fn opening(request: &RequestContext, saved: Saved) -> BoardSaved {
        BoardSaved {
            next: Some(board_address(request, &saved.id)),
            ..BoardSaved::staying(saved)
        }
    }
}

/// Returns a board's address with the range, environment and variables of the page that sent the request.
#[cfg(feature = "ssr")]
fn board_address(request: &RequestContext, id: &DashboardId) -> String {
    let view = View {
        place: Place::Dashboard(id.clone()),
        service: None,
        ..request
            .page
            .clone()
            .unwrap_or_default()
            .linked_to(Tab::Overview)
    };
    view.href()
}

#[server(prefix = "/ui", endpoint = "dashboards/create", output = JsonReply)]
pub async fn create_dashboard(title: String) -> Answer<BoardSaved> {
    let request = request();
    let dashboards = &request.sitrep.dashboards;
    let saved = dashboards.create(request.clock(), request.person()?, &title, Vec::new());
    Ok(BoardSaved::opening(&request, saved.await?))
}

/// Adds a panel to the board `id`, or to a new one with `new_title`. With `panel` it replaces that one.
#[server(prefix = "/ui", endpoint = "dashboards/panel", output = JsonReply)]
pub async fn save_panel(
    id: Option<DashboardId>,
    new_title: Option<String>,
    panel: Option<u32>,
    version: Option<u32>,
    fields: PanelFields,
) -> Answer<BoardSaved> {
    let request = request();
    let clock = request.clock();
    let person = request.person()?;
    let dashboards = &request.sitrep.dashboards;
    let new = panel_from(without_unused(fields))?;
    let saved = match (id, panel) {
        (None, _) => {
            let missing = || Problem::invalid("The new dashboard has no title", "Give it one.");
            let title = new_title.ok_or_else(missing)?;
            dashboards.create(clock, person, &title, vec![new]).await?
        }
        (Some(id), panel) => {
            let edit = match panel {
                Some(panel) => Edit::Replace(panel, new),
                None => Edit::Add(new),
            };
            dashboards.edit(clock, person, &id, version, edit).await?
        }
    };
    Ok(BoardSaved::opening(&request, saved))
}

#[cfg(feature = "ssr")]
fn panel_edit(act: &str, panel: Option<u32>, onto: Option<u32>) -> Option<Edit> {
    let panel = panel?;
    let width = PanelWidth::ALL.into_iter().find(|it| it.name() == act);
    Some(match act {
        "earlier" => Edit::Move(panel, Move::Earlier),
        "later" => Edit::Move(panel, Move::Later),
        "move" => Edit::Move(panel, Move::Onto(onto?)),
        "remove" => Edit::Remove(panel),
        _ => Edit::Resize(panel, width?),
    })
}

/// Changes a board or one of its panels. `version` is the one that the person saw, or for an undo the one to undo.
#[server(prefix = "/ui", endpoint = "dashboards/change", output = JsonReply)]
pub async fn change_dashboard(
    id: DashboardId,
    act: String,
    version: Option<u32>,
    panel: Option<u32>,
    onto: Option<u32>,
    title: Option<String>,
) -> Answer<BoardSaved> {
    let request = request();
    let clock = request.clock();
    let person = request.person()?;
    let dashboards = &request.sitrep.dashboards;
    let edit = match (act.as_str(), version) {
        ("undo", Some(version)) => {
            let saved = dashboards.undo(clock, person, &id, version).await?;
            return Ok(BoardSaved::staying(saved));
        }
        ("rename", _) => Edit::Rename(title.unwrap_or_default()),
        ("delete", _) => Edit::Delete,
        ("defaults", _) => Edit::SetDefaults(request.page.clone().unwrap_or_default().board.variables),
        _ => panel_edit(&act, panel, onto).ok_or_else(|| {
            Problem::invalid(
                format!("{act:?} is no change of a dashboard, or lacks a field"),
                "It is rename, delete, undo with a version, or with a panel: earlier, later, move, remove or a width.",
            )
        })?,
    };
    let saved = dashboards.edit(clock, person, &id, version, edit).await?;
    Ok(BoardSaved::staying(saved))
}

/// Approves the rows at the positions in `keep`, under their `titles`, or rejects the whole proposal.
#[server(prefix = "/ui", endpoint = "dashboards/review", output = JsonReply)]
pub async fn review_dashboard(
    id: ProposalId,
    approve: bool,
    #[server(default)] keep: Vec<usize>,
    #[server(default)] titles: Vec<String>,
    title: Option<String>,
    note: Option<String>,
) -> Answer<Redirect> {
    let request = request();
    let approval = approve.then_some(Approval {
        keep,
        titles,
        title,
    });
    let note = note_from(note)?;
    let dashboards = &request.sitrep.dashboards;
    let reviewed = dashboards.review(request.clock(), request.person()?, &id, approval, note);
    let next = match reviewed.await?.dashboard_id.filter(|_| approve) {
        Some(id) => board_address(&request, &id),
        None => Place::Dashboards.path(),
    };
    Ok(Redirect {
        next,
        reload: false,
    })
}
