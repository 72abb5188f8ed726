//! Checking and filing a proposal, and a person's review of it.

use sitrep_model::format::count;
use sitrep_model::{
    ANY_VALUE, Actor, Board, Clock, DashboardId, Environment, Panel, PanelOrigin, Person, Place,
    Problem, ProposalId, Result, ReviewStatus, RowOutcome, Variables, variable_in,
};
use sitrep_sqlite::Transaction;

use super::edits::{defaults_for, ensure_within_limits};
use super::fields::{self, in_panel, panel_from};
use super::proposal::{self, Draft, DraftRow, Proposal, ProposedRow};
use super::service::Dashboards;
use super::store::{self, Stored};
use crate::workspace_db::next_id;

const MAX_PENDING: usize = 20;

/// What a reviewer keeps of a proposal.
#[derive(Default)]
pub struct Approval {
    /// The positions of the rows to apply.
    pub keep: Vec<usize>,
    /// Each row's title. One that is blank or missing stays as proposed.
    pub titles: Vec<String>,
    /// The title of a new board.
    pub title: Option<String>,
}

fn apply_row(board: &mut Board, row: &ProposedRow, panel: Panel) {
    match row.before.as_ref().and_then(|it| board.position(it.id)) {
        Some(index) if row.removes => drop(board.panels.remove(index)),
        Some(index) => {
            let Panel { id, width, .. } = board.panels[index];
            // A row that leaves the width alone does not take back someone's resizing.
            let resizes = row
                .before
                .as_ref()
                .is_some_and(|it| it.width != panel.width);
            let width = if resizes { panel.width } else { width };
            board.panels[index] = Panel { id, width, ..panel };
        }
        None => board.add(panel),
    }
}

fn row_from(draft: DraftRow, by: &Actor, board: &Board) -> Result<ProposedRow> {
    let unknown = || {
        let listed = board
            .panels
            .iter()
            .map(|it| format!("{} ({})", it.id, it.title));
        let hint = match board.panels.is_empty() {
            true => "Leave panel_id and remove out, to add a panel.".to_owned(),
            false => format!("Its panels: {}.", Vec::from_iter(listed).join(", ")),
        };
        Problem::not_found("panel_id names no panel of the dashboard", hint)
    };
    let before = match draft.panel_id {
        Some(id) => Some(board.panel(id).ok_or_else(unknown)?.clone()),
        None => None,
    };
    let removes = draft.fields.is_none();
    let mut panel = match draft.fields {
        Some(mut fields) => {
            fields.width = fields.width.or(before.as_ref().map(|it| it.width));
            panel_from(fields)?
        }
        None => before.clone().ok_or_else(unknown)?,
    };
    panel.origin = Some(PanelOrigin {
        proposed_by: by.clone(),
        reason: draft.reason,
    });
    Ok(ProposedRow {
        before,
        panel,
        removes,
        outcome: None,
    })
}

/// Applies the rows that were kept and still fit the board, and notes each row's outcome.
async fn apply(
    tx: &mut Transaction,
    clock: Clock,
    reviewer: &Person,
    proposal: &mut Proposal,
    approval: Approval,
) -> Result<()> {
    let mut stored = match &proposal.dashboard_id {
        Some(id) => store::get(&mut **tx, id).await?,
        None => {
            let board = Board {
                title: fields::title(approval.title.as_ref().unwrap_or(&proposal.title))?,
                ..Board::default()
            };
            Stored::unsaved(tx, board).await?
        }
    };
    stored.ensure_not_deleted()?;
    let seen = stored.board.clone();
    let mut applied = 0;
    let mut conflicts = 0;
    for (index, row) in proposal.rows.iter_mut().enumerate() {
        row.outcome = Some(if row.conflict(&seen).is_some() {
            conflicts += 1;
            RowOutcome::Conflict
        } else if approval.keep.contains(&index) {
            let mut panel = row.panel.clone();
            if let Some(title) = approval
                .titles
                .get(index)
                .filter(|it| !it.trim().is_empty())
            {
                panel.title = fields::title(title)?;
            }
            apply_row(&mut stored.board, row, panel);
            applied += 1;
            RowOutcome::Applied
        } else {
            RowOutcome::Dropped
        });
    }
    if applied == 0 {
        return Err(Problem::conflict(
            "No panel that was kept can be applied",
            "Keep one that is not flagged, or reject the proposal.",
        ));
    }
    stored.board.defaults.fill_from(&proposal.defaults);
    let mut summary = format!(
        "Proposed {}, of which {} kept {applied}",
        count(proposal.rows.len(), "panel"),
        reviewer.name
    );
    if conflicts > 0 {
        summary += &format!(" ({conflicts} left out, as the dashboard had changed)");
    }
    store::save(tx, clock, &proposal.proposed_by, &mut stored, &summary).await?;
    proposal.dashboard_id = Some(stored.id);
    proposal.version = Some(stored.version);
    Ok(())
}

impl Dashboards {
    pub async fn proposal(&self, id: &ProposalId) -> Result<Proposal> {
        proposal::get(self.db.reader(), id).await
    }

    /// Lists the proposals that wait, oldest first.
    pub async fn pending_proposals(&self) -> Result<Vec<Proposal>> {
        proposal::pending(self.db.reader()).await
    }

    /// Lists someone's proposals, newest first.
    pub async fn proposals_by(&self, actor: &Actor, limit: u32) -> Result<Vec<Proposal>> {
        proposal::made_by(self.db.reader(), actor, limit).await
    }

    /// Finds the board that a proposal is for. The hint for an unknown id lists the known ones.
    async fn target(&self, id: &DashboardId) -> Result<Stored> {
        if let Some(stored) = self.find(id).await? {
            stored.ensure_not_deleted()?;
            return Ok(stored);
        }
        let mut hint = "Leave dashboard_id out for a new one.".to_owned();
        for row in self.list().await? {
            hint += &format!(" {} is “{}”.", row.id, row.title);
        }
        Err(Problem::not_found(
            format!("There is no dashboard {id:?}"),
            hint,
        ))
    }

    /// Fails if a panel names a service or a metric that the environment does not have.
    async fn ensure_known(
        &self,
        environment: &Environment,
        panel: &Panel,
        values: &Variables,
    ) -> Result<()> {
        if let Some(name) = panel.view.service.as_deref().and_then(variable_in)
            && values.get(name).is_none_or(|value| value == ANY_VALUE)
        {
            return Err(Problem::invalid(
                format!("${name} has no default"),
                format!("Give it a service in variables, as \"{name}=SERVICE\"."),
            ));
        }
        let view = panel.resolved(values);
        let Some(name) = &view.service else {
            return Ok(());
        };
        let service = self.telemetry.service(environment, name).await?;
        match &view.metric {
            Some(metric) => self.telemetry.ensure_metric(&service, metric).await,
            None => Ok(()),
        }
    }

    /// Checks a draft against its board and the telemetry. The proposal has no id yet.
    async fn checked(
        &self,
        by: &Actor,
        environment: &Environment,
        draft: Draft,
    ) -> Result<Proposal> {
        let target = match &draft.dashboard_id {
            Some(id) => Some(self.target(id).await?),
            None => None,
        };
        let base = target
            .as_ref()
            .map(|it| it.board.clone())
            .unwrap_or_default();
        let mut values = base.defaults.clone();
        values.fill_from(&draft.defaults);
        let mut result = base.clone();
        let mut rows = Vec::new();
        for (index, row) in draft.rows.into_iter().enumerate() {
            let row = row_from(row, by, &base).map_err(|it| in_panel(index, it))?;
            let repeats = |other: &ProposedRow| match &row.before {
                Some(_) => other.before == row.before,
                None => !other.removes && other.panel.shows_same(&row.panel),
            };
            if rows.iter().any(repeats) {
                let problem = Problem::invalid("It repeats an earlier panel", "Leave one out.");
                return Err(in_panel(index, problem));
            }
            if !row.removes {
                let known = self.ensure_known(environment, &row.panel, &values).await;
                known.map_err(|it| in_panel(index, it))?;
            }
            apply_row(&mut result, &row, row.panel.clone());
            rows.push(row);
        }
        ensure_within_limits(&result)?;
        if rows.iter().all(|row| row.conflict(&base).is_some()) {
            let hint = "Propose panels that it lacks.";
            return Err(Problem::conflict(
                "The dashboard already has these panels",
                hint,
            ));
        }
        Ok(Proposal {
            id: ProposalId::default(),
            proposed_by: by.clone(),
            title: fields::title(&draft.title)?,
            reason: draft.reason,
            environment: environment.name_in_url(),
            dashboard_id: draft.dashboard_id,
            base_version: target.map(|it| it.version),
            defaults: defaults_for(&result, draft.defaults)?,
            rows,
            status: ReviewStatus::Pending,
            reviewer: None,
            note: None,
            version: None,
            is_undone: false,
        })
    }

    /// Files a proposal, which changes no board. The same one from the same proposer joins the one that waits.
    pub async fn propose(
        &self,
        clock: Clock,
        by: &Actor,
        environment: &Environment,
        draft: Draft,
    ) -> Result<Proposal> {
        let mut new = self.checked(by, environment, draft).await?;
        let mut tx = self.db.write().await?;
        let waiting = proposal::pending(&mut *tx).await?;
        let is_same = |it: &&Proposal| {
            it.rows == new.rows
                && (&it.title, &it.dashboard_id) == (&new.title, &new.dashboard_id)
                && (&it.defaults, &it.environment) == (&new.defaults, &new.environment)
        };
        if let Some(same) = waiting.iter().find(is_same) {
            return Ok(same.clone());
        }
        if waiting.len() >= MAX_PENDING {
            return Err(Problem::conflict(
                format!("{MAX_PENDING} proposals are already waiting"),
                "Propose again once some are reviewed.",
            ));
        }
        new.id = next_id(&mut tx, "proposal").await?.into();
        proposal::save(&mut tx, &new).await?;
        let panels = count(new.rows.len(), "panel");
        let text = format!("Proposed {panels} for a dashboard: “{}”", new.title);
        store::announce(&mut tx, clock, by, text, new.view().place).await?;
        self.db.commit(tx).await?;
        Ok(new)
    }

    /// Reviews a proposal. With no approval it is rejected.
    pub async fn review(
        &self,
        clock: Clock,
        person: &Person,
        id: &ProposalId,
        approval: Option<Approval>,
        note: Option<String>,
    ) -> Result<Proposal> {
        let mut tx = self.db.write().await?;
        let mut proposal = proposal::get(&mut *tx, id).await?;
        if let Some(reviewer) = &proposal.reviewer {
            return Err(Problem::conflict(
                format!("{} has already {} this", reviewer.name, proposal.status),
                "Its page shows what was kept.",
            ));
        }
        if let Some(approval) = approval {
            proposal.status = ReviewStatus::Approved;
            apply(&mut tx, clock, person, &mut proposal, approval).await?;
        } else {
            proposal.status = ReviewStatus::Rejected;
            for row in &mut proposal.rows {
                row.outcome = Some(RowOutcome::Dropped);
            }
            let text = format!(
                "Rejected “{}”, from {}",
                proposal.title, proposal.proposed_by
            );
            let actor = Actor::Person(person.clone());
            let place = Place::DashboardProposal(id.clone());
            store::announce(&mut tx, clock, &actor, text, place).await?;
        }
        proposal.reviewer = Some(person.clone());
        proposal.note = note;
        proposal::save(&mut tx, &proposal).await?;
        self.db.commit(tx).await?;
        Ok(proposal)
    }
}
