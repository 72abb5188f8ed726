//! What `get_investigation_context` says of dashboards.

use sitrep_model::results::{DashboardProposalRow, DashboardRow};
use sitrep_model::{Place, Result};

use super::context::Context;
use crate::dashboards::given_fields;

const BOARDS_LISTED: usize = 10;
const PROPOSALS_LISTED: u32 = 5;

/// Lists the page's own board with its panels, and then those that changed last.
pub async fn boards(context: &Context) -> Result<Vec<DashboardRow>> {
    let dashboards = &context.sitrep.dashboards;
    let shown = match context.caller.page.as_ref().map(|page| &page.place) {
        Some(Place::Dashboard(id)) => Some(id),
        _ => None,
    };
    let mut all = dashboards.list().await?;
    all.sort_by_key(|it| std::cmp::Reverse((Some(&it.id) == shown, it.last_change.time)));
    let mut rows = Vec::new();
    for board in all.into_iter().take(BOARDS_LISTED) {
        let mut panels = Vec::new();
        if Some(&board.id) == shown {
            for panel in dashboards.get(&board.id).await?.board.panels {
                let mut fields = given_fields(&panel);
                fields["panel_id"] = panel.id.into();
                panels.push(fields);
            }
        }
        rows.push(DashboardRow {
            dashboard_id: board.id,
            title: board.title,
            panels,
        });
    }
    Ok(rows)
}

pub async fn own_proposals(context: &Context) -> Result<Vec<DashboardProposalRow>> {
    let dashboards = &context.sitrep.dashboards;
    let proposals = dashboards.proposals_by(&context.caller.actor, PROPOSALS_LISTED);
    let rows = proposals.await?.into_iter().map(|it| DashboardProposalRow {
        proposal_id: it.id,
        status: it.status,
        dashboard_id: it.dashboard_id,
        outcomes: it.rows.iter().filter_map(|row| row.outcome).collect(),
        note: it.note,
        undone: it.is_undone,
    });
    Ok(rows.collect())
}
