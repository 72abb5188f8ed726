//! The list of dashboards, a board, a proposal's preview, and a view that is being added to a board.

use std::time::Duration;

use futures::future::join_all;
use sitrep_model::format::count;
use sitrep_model::page::{
    BoardPage, BoardReview, DashboardList, Frame, SavedBoard, ShownPanel, ShownVariable,
    WaitingProposal,
};
use sitrep_model::{
    Board, BoardView, Clock, DashboardId, Environment, Filter, HOUR, Matcher, Operator, Panel,
    PanelFields, Place, Problem, ProposalId, Result, ReviewStatus, RowOutcome, Service, Time,
    Variables, View, Window,
};
use tokio::time::timeout;

use super::environments::environment_links;
use super::filter_bar::completions;
use super::panels::{Pass, read_panels};
use crate::dashboards::{Proposal, Stored, caption, fields_of, panel_from, suggested_fields};
use crate::sitrep::Sitrep;

/// A variable's choices are only suggestions, so the page does not wait long for them.
const CHOICES_WAIT: Duration = Duration::from_millis(700);

fn waiting(proposal: &Proposal) -> WaitingProposal {
    WaitingProposal {
        href: proposal.view().href(),
        text: format!(
            "{}: {}",
            proposal.title,
            count(proposal.rows.len(), "panel")
        ),
        proposed_by: proposal.proposed_by.clone(),
    }
}

pub async fn dashboards(sitrep: &Sitrep, now: Time) -> Result<DashboardList> {
    let dashboards = &sitrep.dashboards;
    Ok(DashboardList {
        now,
        boards: dashboards.list().await?,
        deleted: dashboards.list_deleted().await?,
        waiting: (dashboards.pending_proposals().await?.iter().map(waiting)).collect(),
    })
}

/// The panels that a page draws, and what it says around them.
#[derive(Default)]
struct Layout {
    board: Board,
    editor: Option<PanelFields>,
    saved: Option<SavedBoard>,
    review: Option<BoardReview>,
    targets: Vec<(String, String)>,
    /// For each row of a proposal, its effect and its conflict.
    remarks: Vec<(Option<String>, Option<String>)>,
}

async fn saved_layout(sitrep: &Sitrep, id: &DashboardId, view: &View) -> Result<Layout> {
    let Stored {
        version, mut board, ..
    } = sitrep.dashboards.get(id).await?;
    if board.is_deleted {
        board.panels.clear();
    }
    let mut proposals = sitrep.dashboards.pending_proposals().await?;
    proposals.retain(|it| it.dashboard_id.as_ref() == Some(id));
    let differs = |(name, _): (&str, _)| {
        let chosen = view.board.variables.get(name);
        chosen.is_some() && chosen != board.defaults.get(name)
    };
    Ok(Layout {
        editor: match view.board.panel {
            Some(BoardView::NEW_PANEL) => Some(PanelFields::default()),
            Some(panel) => board.panel(panel).map(fields_of),
            None => None,
        },
        saved: Some(SavedBoard {
            id: id.clone(),
            version,
            is_deleted: board.is_deleted,
            has_other_values: board.variables().into_iter().any(differs),
            history: sitrep.dashboards.history(id).await?,
            waiting: proposals.iter().map(waiting).collect(),
        }),
        board,
        ..Layout::default()
    })
}

/// Says how a proposal was decided, or what has happened to its board since it was made.
fn proposal_notice(proposal: &Proposal, target: Option<&Stored>) -> Option<String> {
    if let Some(reviewer) = &proposal.reviewer {
        let undone = if proposal.is_undone {
            " That has since been undone."
        } else {
            ""
        };
        let reply = proposal
            .note
            .as_ref()
            .map(|it| format!(" Their reply: {it}"));
        let reply = reply.unwrap_or_default();
        return Some(format!(
            "{} {} this.{undone}{reply}",
            reviewer.name, proposal.status
        ));
    }
    let base_version = proposal.base_version?;
    let text = match target.filter(|it| !it.board.is_deleted) {
        None => "Its dashboard has been deleted, so none of this can be applied.",
        Some(it) if it.version == base_version => return None,
        Some(_) => {
            "The dashboard has changed since this was proposed. Approving it overwrites none of those changes."
        }
    };
    Some(text.to_owned())
}

async fn proposal_layout(sitrep: &Sitrep, id: &ProposalId) -> Result<Layout> {
    let proposal = sitrep.dashboards.proposal(id).await?;
    let target = match &proposal.dashboard_id {
        Some(id) => sitrep.dashboards.find(id).await?,
        None => None,
    };
    let mut board = target
        .as_ref()
        .map(|it| it.board.clone())
        .unwrap_or_default();
    let is_gone = proposal.base_version.is_some() && (target.is_none() || board.is_deleted);
    let mut remarks = Vec::new();
    let mut panels = Vec::new();
    for (row, id) in proposal.rows.iter().zip(0..) {
        let effect = match (row.outcome, &row.before) {
            (Some(RowOutcome::Applied), _) => Some("Kept".to_owned()),
            (Some(RowOutcome::Dropped), _) => Some("Dropped".to_owned()),
            (Some(RowOutcome::Conflict), _) => {
                Some("Left out, as the dashboard had changed".to_owned())
            }
            _ if row.removes => Some("Removes this panel".to_owned()),
            (_, Some(before)) => Some(format!(
                "Replaces “{}”: {}",
                before.title,
                caption(&before.view)
            )),
            _ => None,
        };
        let conflict = match proposal.status {
            ReviewStatus::Pending if is_gone => Some("Its dashboard has been deleted"),
            ReviewStatus::Pending => row.conflict(&board),
            _ => None,
        };
        remarks.push((effect, conflict.map(str::to_owned)));
        panels.push(Panel {
            id,
            ..row.panel.clone()
        });
    }
    board.panels = panels;
    board.defaults.fill_from(&proposal.defaults);
    if target.is_none() {
        board.title = proposal.title.clone();
    }
    let review = BoardReview {
        notice: proposal_notice(&proposal, target.as_ref()),
        id: proposal.id,
        proposed_by: proposal.proposed_by,
        reason: proposal.reason,
        status: proposal.status,
        dashboard_id: proposal.dashboard_id,
    };
    Ok(Layout {
        board,
        remarks,
        review: Some(review),
        ..Layout::default()
    })
}

async fn adding_layout(sitrep: &Sitrep, view: &View) -> Result<Layout> {
    let fields = suggested_fields(view);
    let mut board = Board {
        title: "Add to a dashboard".to_owned(),
        ..Board::default()
    };
    // A query that is not yet a whole panel has no preview, and the form says what it lacks once it is sent.
    if let Ok(panel) = panel_from(fields.clone()) {
        board.add(panel);
    }
    let boards = sitrep.dashboards.list().await?.into_iter();
    Ok(Layout {
        board,
        editor: Some(fields),
        targets: boards.map(|it| (it.id.to_string(), it.title)).collect(),
        ..Layout::default()
    })
}

/// A page's layout, with the range, environment and values that all its panels share.
struct Scope {
    layout: Layout,
    environment: Environment,
    frame: Frame,
    values: Variables,
}

impl Scope {
    async fn read(sitrep: &Sitrep, now: Time, view: &View) -> Result<Scope> {
        let layout = match &view.place {
            Place::Dashboard(id) => saved_layout(sitrep, id, view).await?,
            Place::DashboardProposal(id) => proposal_layout(sitrep, id).await?,
            Place::NewPanel => adding_layout(sitrep, view).await?,
            _ => {
                return Err(Problem::not_found(
                    "That is no dashboard",
                    "Check the address.",
                ));
            }
        };
        let environments = sitrep.telemetry.environments().await?;
        let environment = environments.find(view.environment.as_deref())?;
        let services = sitrep.telemetry.services(&environment).await?;
        let mut values = view.board.variables.clone();
        values.fill_from(&layout.board.defaults);
        let first = services.iter().find(|it| it.dates().is_some());
        for (name, key) in layout.board.variables() {
            if let (None, None, Some(first)) = (key, values.get(name), first) {
                values.0.push((name.to_owned(), first.name.clone()));
            }
        }
        let frame = Frame {
            now,
            view: view.clone(),
            service: None,
            environments: environment_links(sitrep, &environment, view).await?,
            window: view.chosen_window(now).unwrap_or(Window::ending(now, HOUR)),
            stored: services
                .iter()
                .filter_map(Service::dates)
                .reduce(Window::union),
            services: services.into_iter().map(|service| service.name).collect(),
            silent: false,
            beyond_bundle: None,
        };
        Ok(Scope {
            layout,
            environment,
            frame,
            values,
        })
    }

    /// Returns the frame of the explorer's page that shows the panel.
    fn frame_of(&self, panel: &Panel) -> Frame {
        let shared = &self.frame.view;
        let view = View {
            environment: self.environment.name_in_url(),
            window: shared.window,
            last: shared.last,
            baseline: shared.baseline,
            ..panel.resolved(&self.values)
        };
        Frame {
            service: view.service.clone(),
            view,
            services: Vec::new(),
            environments: Vec::new(),
            ..self.frame.clone()
        }
    }

    async fn panels(&self, sitrep: &Sitrep, panels: &[&Panel], pass: Pass) -> Vec<ShownPanel> {
        let queries = Vec::from_iter(panels.iter().map(|it| (it.kind, self.frame_of(it))));
        let contents = read_panels(sitrep, &self.environment, &queries, pass).await;
        let mut shown = Vec::new();
        for ((panel, (_, frame)), drawn) in panels.iter().zip(queries).zip(contents) {
            let (content, notice) = drawn.unzip();
            let remarks = self.layout.remarks.get(panel.id as usize);
            let (effect, conflict) = remarks.cloned().unwrap_or_default();
            shown.push(ShownPanel {
                id: panel.id,
                title: panel.title.clone(),
                width: panel.width,
                caption: caption(&frame.view),
                origin: panel.origin.clone(),
                frame,
                content,
                notice: notice.flatten(),
                effect,
                conflict,
            });
        }
        shown
    }

    /// Lists the values of a key that the filter bar would suggest, for the first panel that uses the variable.
    async fn values_of(&self, sitrep: &Sitrep, name: &str, key: &str) -> Option<Vec<String>> {
        let uses = |panel: &&Panel| panel.variables().any(|used| used == (name, Some(key)));
        let mut view = self
            .frame_of(self.layout.board.panels.iter().find(uses)?)
            .view;
        view.filter = Filter::NONE;
        let typed = Matcher::new(key, Operator::Equal, "").to_string();
        let read = completions(
            sitrep,
            self.frame.now,
            &view,
            typed.strip_suffix("\"\"")?,
            false,
        );
        let found = timeout(CHOICES_WAIT, Box::pin(read)).await.ok()?.ok()?;
        let filters = found.iter().filter_map(|it| it.text.parse::<Filter>().ok());
        Some(filters.flat_map(|it| it.0).map(|it| it.value).collect())
    }

    async fn variable(&self, sitrep: &Sitrep, name: &str, key: Option<&str>) -> ShownVariable {
        ShownVariable {
            name: name.to_owned(),
            key: key.map(str::to_owned),
            value: self.values.get(name).map(str::to_owned),
            choices: match key {
                Some(key) => self.values_of(sitrep, name, key).await.unwrap_or_default(),
                None => self.frame.services.clone(),
            },
        }
    }
}

/// Reads a page of panels. Those that are slow come without content, for [`slow_panels`] to read.
pub async fn board(sitrep: &Sitrep, clock: Clock, view: &View) -> Result<BoardPage> {
    let scope = Scope::read(sitrep, clock.data_time, view).await?;
    let all = Vec::from_iter(&scope.layout.board.panels);
    let mut variables = Vec::new();
    for (name, key) in scope.layout.board.variables() {
        variables.push(scope.variable(sitrep, name, key));
    }
    let (panels, variables) =
        tokio::join!(scope.panels(sitrep, &all, Pass::First), join_all(variables));
    let Scope { layout, frame, .. } = scope;
    Ok(BoardPage {
        title: layout.board.title,
        frame,
        variables,
        panels,
        editor: layout.editor,
        saved: layout.saved,
        review: layout.review,
        targets: layout.targets,
    })
}

pub async fn slow_panels(
    sitrep: &Sitrep,
    clock: Clock,
    view: &View,
    ids: &[u32],
) -> Result<Vec<ShownPanel>> {
    let scope = Scope::read(sitrep, clock.data_time, view).await?;
    let mut wanted = Vec::from_iter(&scope.layout.board.panels);
    wanted.retain(|panel| ids.contains(&panel.id));
    Ok(scope.panels(sitrep, &wanted, Pass::Second).await)
}
