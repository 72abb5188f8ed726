//! The report's server functions. No token reaches any of them.

#![allow(clippy::too_many_arguments, reason = "they are a route's fields")]

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use sitrep_model::page::{Previewed, Report};
use sitrep_model::{ChangeSetId, Choices, EvidenceId, IncidentId, ReviewStatus, Section};
#[cfg(feature = "ssr")]
use {
    crate::server::{note_from, request},
    serde_json::json,
    sitrep_core::report::{BlockEdit, Completion, SeenBlock},
    sitrep_model::{Place, Problem},
};

use crate::codec::JsonReply;
use crate::reply::{Answer, Done, Given, Next, ReadAnswer, Redirect, Reply};

#[cfg(feature = "ssr")]
const QUERY_ROWS: usize = 500;

#[server(prefix = "/ui", endpoint = "read/report", output = JsonReply)]
pub async fn load_report(url: String) -> ReadAnswer<Report> {
    let request = request();
    let view = request.view(&url)?;
    let Place::Report(id) = &view.place else {
        return Err(Problem::not_found("That is no report's page", "Check the address.").into());
    };
    let page = request.sitrep.reports.page(request.clock(), id, &view);
    request.read(page).await
}

/// The version that an edit made, and the page that shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edited {
    version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

impl Reply for Edited {
    fn next(&self) -> Next {
        self.next.clone().map_or(Next::Stay, Next::Open)
    }
}

/// Adds a block, or changes or removes `block`. `version` is the block's version that the person saw, and `over` a
/// later one that they have chosen to replace.
#[server(prefix = "/ui", endpoint = "report/block", output = JsonReply)]
pub async fn edit_block(
    id: IncidentId,
    block: Option<u32>,
    version: Option<u32>,
    over: Option<u32>,
    // A field called `remove` would hide the form's own method of that name.
    #[server(default)] take_out: bool,
    section: Option<Section>,
    #[server(default)] text: Given,
    pin: Option<EvidenceId>,
    #[server(default)] as_chart: bool,
    title: Option<String>,
    x_axis: Option<String>,
    y_axis: Option<String>,
    #[server(default)] annotations: Given,
    #[server(default)] owner: Given,
    done: Option<bool>,
    closes_on_fix: Option<bool>,
) -> Answer<Edited> {
    let request = request();
    let done = match (done, closes_on_fix) {
        (Some(true), _) => Some(Completion::Yes),
        (_, Some(true)) => Some(Completion::WhenFixed),
        (None, None) => None,
        _ => Some(Completion::No),
    };
    let edit = (!take_out).then_some(BlockEdit {
        section,
        text: text.0,
        pin,
        as_chart,
        title,
        x_axis,
        y_axis,
        annotations: annotations.0,
        owner: owner.0,
        done,
    });
    let seen = block.map(|id| SeenBlock {
        id,
        version: version.unwrap_or(0),
    });
    let reports = &request.sitrep.reports;
    let version = reports
        .edit(request.clock(), request.person()?, &id, seen, over, edit)
        .await?;
    Ok(Edited {
        version,
        next: Some(Place::Report(id).path()),
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockAction {
    Up,
    Down,
    /// Says that a block which may be out of date still holds.
    Confirm,
    /// Runs the block's query or draws its chart again, or proposes the current draft for its text.
    Update,
}

#[server(prefix = "/ui", endpoint = "report/act", output = JsonReply)]
pub async fn act_on_block(
    id: IncidentId,
    block: u32,
    version: u32,
    act: BlockAction,
) -> Answer<Done> {
    let request = request();
    let reports = &request.sitrep.reports;
    let (clock, person) = (request.clock(), request.person()?);
    let seen = SeenBlock { id: block, version };
    match act {
        BlockAction::Up | BlockAction::Down => {
            reports
                .move_block(clock, person, &id, block, act == BlockAction::Up)
                .await?;
        }
        BlockAction::Confirm => {
            reports.confirm(clock, person, &id, seen).await?;
        }
        BlockAction::Update => {
            let blocks = reports.blocks(&id, Some(version)).await?;
            let shown = blocks.into_iter().find(|it| it.id == block);
            let Some(exhibit) = shown.and_then(|it| it.content.exhibit) else {
                reports.redraft(clock, &id, Some(block)).await?;
                return Ok(Done {});
            };
            let mut result = None;
            if let Some(sql) = exhibit.sql {
                let query = json!({ "incident_id": id, "sql": sql, "limit": QUERY_ROWS });
                let answer = request.call_tool("query_data", query).await?;
                result = answer["evidence_id"].as_str().map(EvidenceId::from);
            }
            reports
                .update_exhibit(clock, person, &id, seen, result)
                .await?;
        }
    }
    Ok(Done {})
}

/// Undoes that entry of the history, or else the person's own latest.
#[server(prefix = "/ui", endpoint = "report/undo", output = JsonReply)]
pub async fn undo_edit(id: IncidentId, entry: Option<u32>) -> Answer<Edited> {
    let request = request();
    let reports = &request.sitrep.reports;
    let version = reports
        .undo(request.clock(), request.person()?, &id, entry)
        .await?;
    Ok(Edited {
        version,
        next: None,
    })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Redrafted {
    change_set_id: ChangeSetId,
    next: String,
}

/// Proposes the current draft for the blocks that may be out of date.
#[server(prefix = "/ui", endpoint = "report/redraft", output = JsonReply)]
pub async fn redraft(id: IncidentId) -> Answer<Redrafted> {
    let request = request();
    let set = request
        .sitrep
        .reports
        .redraft(request.clock(), &id, None)
        .await?;
    Ok(Redrafted {
        change_set_id: set.id,
        next: Place::Report(id).path(),
    })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reviewed {
    status: ReviewStatus,
    version: Option<u32>,
}

impl Reply for Reviewed {}

/// `keep` has the rows to apply, counted from 0.
#[server(prefix = "/ui", endpoint = "report/review", output = JsonReply)]
pub async fn review_edits(
    id: ChangeSetId,
    approve: bool,
    #[server(default)] keep: Vec<usize>,
    note: Option<String>,
) -> Answer<Reviewed> {
    let request = request();
    let kept = approve.then_some(keep.as_slice());
    let note = note_from(note)?;
    let reports = &request.sitrep.reports;
    let set = reports
        .review(request.clock(), request.person()?, &id, kept, note)
        .await?;
    Ok(Reviewed {
        status: set.status,
        version: set.entry,
    })
}

/// Reads a previewed table's file again, as a person has chosen.
#[server(prefix = "/ui", endpoint = "report/reread", output = JsonReply)]
pub async fn reread_table(
    id: IncidentId,
    table: i64,
    #[server(default)] choices: Choices,
) -> Answer<Previewed> {
    let staged = request().sitrep.reports.reread(&id, table, choices).await?;
    Ok(Previewed::from(staged))
}

impl Reply for Previewed {}

/// Attaches a previewed table, or without `keep` removes a table.
#[server(prefix = "/ui", endpoint = "report/table", output = JsonReply)]
pub async fn settle_table(id: IncidentId, table: i64, keep: bool) -> Answer<Done> {
    let request = request();
    let reports = &request.sitrep.reports;
    let clock = request.clock();
    let actor = request.actor();
    if keep {
        reports.attach(clock, &actor, &id, table).await?;
    } else {
        reports.remove_attachment(clock, &actor, &id, table).await?;
    }
    Ok(Done {})
}

#[server(prefix = "/ui", endpoint = "report/query", output = JsonReply)]
pub async fn run_query(id: IncidentId, sql: String) -> Answer<Redirect> {
    // A form without scripts sends each line break as two characters.
    let sql = sql.replace("\r\n", "\n");
    let query = json!({ "incident_id": id, "sql": sql, "limit": QUERY_ROWS });
    Ok(Redirect {
        next: request().evidence_of("query_data", query).await?,
        reload: false,
    })
}
