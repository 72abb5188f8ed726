//! Reads all that the report's page shows.

use std::collections::BTreeMap;

use sitrep_model::page::{Proposal, QueryResult, Report, ShownBlock};
use sitrep_model::{
    Block, ChangeSet, Clock, EvidenceId, IncidentId, Pane, Problem, ReportEntry, Result, View,
};

use super::diff::compare;
use super::drafting::is_drafted_id;
use super::exhibits::table_in;
use super::references::shortened;
use super::saving::SeenBlock;
use super::service::Reports;
use super::views::views;
use crate::markdown;

const ENTRIES_SHOWN: usize = 500;

fn proposal(set: ChangeSet, blocks: &[Block]) -> Proposal {
    Proposal {
        shown: set.rows.iter().map(|row| compare(row, blocks)).collect(),
        set,
    }
}

/// Keeps only the newest of each run of drafts, and the first version.
fn listed(mut entries: Vec<ReportEntry>) -> Vec<ReportEntry> {
    entries.dedup_by(|older, newer| older.is_draft() && newer.is_draft() && older.number > 1);
    entries.truncate(ENTRIES_SHOWN);
    entries
}

impl Reports {
    pub(super) fn shown(
        &self,
        blocks: Vec<Block>,
        mut outdated: BTreeMap<u32, String>,
    ) -> Vec<ShownBlock> {
        let show = |block: Block| {
            let content = &block.content;
            let has_query = content.exhibit.as_ref().is_some_and(|it| it.sql.is_some());
            ShownBlock {
                html: markdown::html(content, &self.deps.origin),
                outdated: outdated.remove(&block.id),
                can_update: is_drafted_id(block.id) || has_query || content.plot().is_some(),
                block,
            }
        };
        blocks.into_iter().map(show).collect()
    }

    /// Reads a query's table from its evidence, as the page does not run SQL again.
    async fn stored_query(&self, evidence_id: &EvidenceId) -> Result<Option<QueryResult>> {
        let result = self.deps.events.evidence(evidence_id).await?.result;
        let text = |key: &str| result[key].as_str().map(str::to_owned);
        let (Some(table), Some(sql)) = (table_in(&result), text("sql")) else {
            return Ok(None);
        };
        Ok(Some(QueryResult {
            evidence_id: evidence_id.clone(),
            sql,
            table,
            caveat: text("caveat"),
        }))
    }

    pub async fn page(
        &self,
        clock: Clock,
        incident_id: &IncidentId,
        view: &View,
    ) -> Result<Report> {
        let incident = self.open(clock, incident_id).await?;
        let entries = self.entries(incident_id).await?;
        // In the editor, `version` is that of the block being edited.
        let earlier_version = if view.report.edit.is_none() {
            view.report.version
        } else {
            None
        };
        if let Some(version) = earlier_version
            && entries.iter().all(|entry| entry.number != version)
        {
            return Err(Problem::not_found(
                format!("The report has no version {version}"),
                "History lists them.",
            ));
        }
        let blocks = self.blocks(incident_id, earlier_version).await?;
        let (waiting, outdated) = match earlier_version {
            Some(_) => Default::default(),
            None => (
                self.pending_change_sets(Some(incident_id)).await?,
                self.outdated(clock.data_time, &incident, &blocks).await?,
            ),
        };
        let edited = blocks
            .iter()
            .find(|block| Some(block.id) == view.report.edit);
        let mut has_conflict = false;
        if let Some(id) = view.report.edit {
            let version = view.report.version.unwrap_or(0);
            let seen = SeenBlock { id, version };
            has_conflict =
                !seen.can_replace(edited, &self.blocks(incident_id, Some(version)).await?);
        }
        let editable_text = edited.map(|block| shortened(&block.content.text));
        let files = match view.report.pane {
            Pane::Data => self.files().await,
            _ => Vec::new(),
        };
        let query = match (&view.evidence, view.report.pane) {
            (Some(id), Pane::Data) => self.stored_query(id).await?,
            _ => None,
        };
        Ok(Report {
            now: clock.data_time,
            view: view.clone(),
            proposals: waiting
                .into_iter()
                .map(|set| proposal(set, &blocks))
                .collect(),
            is_synthetic: self.deps.telemetry.is_synthetic(),
            has_conflict,
            editable_text: editable_text.unwrap_or_default(),
            blocks: self.shown(blocks, outdated),
            timeline: self.stored_timeline(clock.data_time, &incident).await?,
            attachments: self.attachments(incident_id).await?,
            files,
            views: views(),
            incident,
            entries: listed(entries),
            query,
        })
    }
}
