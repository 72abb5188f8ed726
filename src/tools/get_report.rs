//! Reads an incident's report, one of its blocks, or what became of a change set.

use schemars::JsonSchema;
use serde::Deserialize;
use sitrep_model::format::{clip, count};
use sitrep_model::results::{
    ActionItemState, BlockDetail, BlockRow, ChangeSetRow, ReportOverview, ReportResult,
};
use sitrep_model::{
    Annotations, Block, ChangeSet, ChangeSetId, Content, IncidentId, Permission, Place, Problem,
    ReportEntry, Result, Section, View,
};

use super::answer::Answer;
use super::context::Context;
use super::listing::Availability;
use super::tool::{READ_ONLY, Tool};
use crate::report::{views, without_addresses};

const CHANGE_SETS_SHOWN: u32 = 3;
/// The characters of text that the blocks in the overview share.
const TEXT_CHARACTERS: usize = 1_500;
const MIN_BLOCK_CHARACTERS: usize = 40;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetReport {
    /// Only this block, with its whole Markdown.
    block_id: Option<u32>,
    /// Only what became of this change set, row by row.
    change_set_id: Option<ChangeSetId>,
    /// Default: the page's incident, or else the most severe open one.
    incident_id: Option<IncidentId>,
}

impl Tool for GetReport {
    type Output = ReportResult;

    const NAME: &'static str = "get_report";
    const TITLE: &'static str = "Read the report";
    const DESCRIPTION: &'static str = "Returns the incident's report: its version, its blocks in short, what people \
        decided on the latest change sets, and the tables that SQL can read, with their columns. Read a block whole \
        before you propose to change it.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;
    const TAKES_ENVIRONMENT: bool = false;
    const AVAILABILITY: Availability = Availability::WithReport;
    // Part of a query is of no use.
    const PROTECTED_FIELDS: &'static [&'static str] = &["sql"];

    async fn run(self, context: &Context) -> Result<Answer<ReportResult>> {
        let Context { sitrep, clock, .. } = context;
        let incident = context.incident(self.incident_id.as_ref()).await?;
        let focus = View::at(Place::Report(
            sitrep.reports.open(*clock, &incident.id).await?.id,
        ));
        let entries = sitrep.reports.entries(&incident.id).await?;
        if let Some(id) = self.change_set_id {
            let set = sitrep.reports.change_set(&id).await?;
            let result = ReportResult::ChangeSet(change_set_row(&set, &entries));
            return Ok(Answer::new(
                result,
                format!("{id} is {}", set.status),
                focus,
            ));
        }

        let version = entries.first().map(|entry| entry.number);
        let blocks = sitrep.reports.blocks(&incident.id, version).await?;
        if let Some(id) = self.block_id {
            let Some(block) = blocks.iter().find(|block| block.id == id) else {
                return Err(Problem::not_found(
                    format!("There is no block {id}"),
                    "Leave out block_id for the list.",
                ));
            };
            let result = ReportResult::Block {
                version,
                blocks: vec![whole_block(block)],
            };
            return Ok(
                Answer::new(result, format!("Read block {id} of the report"), focus)
                    .with_budget_raised(true),
            );
        }

        let attachments = sitrep.reports.attachments(&incident.id).await?;
        let change_sets = sitrep
            .reports
            .change_sets(&incident.id, CHANGE_SETS_SHOWN)
            .await?;
        let attached = attachments
            .into_iter()
            .filter(|attachment| attachment.is_attached)
            .map(|attachment| attachment.preview);
        let characters_each = (TEXT_CHARACTERS / blocks.len().max(1)).max(MIN_BLOCK_CHARACTERS);
        let overview = ReportOverview {
            incident_id: incident.id,
            version,
            blocks: blocks
                .iter()
                .map(|block| short_block(block, characters_each))
                .collect(),
            change_sets: change_sets
                .iter()
                .map(|set| change_set_row(set, &entries))
                .collect(),
            tables: attached
                .chain(sitrep.reports.files().await)
                .filter(|sheet| !sheet.kinds.is_empty())
                .chain(views())
                .map(|sheet| sheet.signature())
                .collect(),
        };
        Ok(Answer::new(
            ReportResult::Overview(overview),
            format!("The report has {}", count(blocks.len(), "block")),
            focus,
        ))
    }
}

fn change_set_row(set: &ChangeSet, entries: &[ReportEntry]) -> ChangeSetRow {
    let is_undone = entries
        .iter()
        .any(|entry| Some(entry.number) == set.entry && entry.is_undone);
    ChangeSetRow {
        undone: Some(is_undone),
        ..ChangeSetRow::from(set)
    }
}

fn short_block(block: &Block, max_characters: usize) -> BlockRow {
    block_row(
        block,
        clip(&without_addresses(&block.content.text), max_characters),
        None,
    )
}

fn whole_block(block: &Block) -> BlockRow {
    let detail = BlockDetail {
        annotations: block.content.annotation_lines(),
        sql: block
            .content
            .exhibit
            .as_ref()
            .and_then(|exhibit| exhibit.sql.clone()),
    };
    block_row(block, block.content.text.clone(), Some(detail))
}

fn block_row(block: &Block, text: String, detail: Option<BlockDetail>) -> BlockRow {
    let Content {
        section,
        exhibit,
        owner,
        done,
        ..
    } = &block.content;
    BlockRow {
        block_id: block.id,
        section: *section,
        text,
        shows: exhibit.as_ref().map(|exhibit| clip(&exhibit.title, 80)),
        detail,
        action_item: (*section == Section::ActionItems).then(|| ActionItemState {
            owner: owner.clone(),
            done: *done,
        }),
    }
}
