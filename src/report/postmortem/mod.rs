//! The report as it leaves Sitrep. It is written as Markdown here, and as HTML by the pages' own components.

mod appendix;
mod markdown;
mod mermaid;

use std::collections::BTreeMap;

use sitrep_model::page::ShownBlock;
use sitrep_model::{
    Actor, Block, Clock, Deployment, Incident, IncidentId, Milestone, NANOSECOND, Origin, Result,
    Section, Time, Window, format,
};

use super::references::without_addresses;
use super::service::Reports;
use super::timeline::{MAX_EVENTS, timeline};
use crate::briefs::CHANGE_LOOKBACK;
use crate::markdown::own_html;
use appendix::Appendix;

const MAX_CHANGES: usize = 100;

pub struct Postmortem {
    /// What goes before the path of each link.
    pub origin: String,
    pub is_synthetic: bool,
    pub incident: Incident,
    pub timeline: Vec<Milestone>,
    now: Time,
    blocks: Vec<ShownBlock>,
    /// Each part's heading and its Markdown.
    appendix: Vec<(&'static str, String)>,
}

impl Postmortem {
    /// Lists what the heading says of the incident, each with its name.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let incident = &self.incident;
        let in_full = |time: Time| time.utc().format("%Y-%m-%d %H:%M UTC").to_string();
        let mut facts = vec![
            ("Severity", incident.severity.name().to_owned()),
            ("Service", incident.affected()),
            ("Status", incident.status.label().to_owned()),
            ("Opened", in_full(incident.opened_at)),
        ];
        facts.push(match incident.ended_at {
            Some(end) if incident.is_resolved() => (incident.status_label(), in_full(end)),
            Some(end) => ("Ended", in_full(end)),
            None => ("As of", in_full(self.now)),
        });
        facts.extend(
            incident
                .commander
                .iter()
                .map(|it| ("Commander", it.name.clone())),
        );
        facts
    }

    /// Lists the sections that have blocks.
    pub fn sections(&self) -> impl Iterator<Item = (Section, &[ShownBlock])> {
        let section_of = |shown: &ShownBlock| shown.block.content.section;
        let sections = self
            .blocks
            .chunk_by(move |a, b| section_of(a) == section_of(b));
        sections.map(move |blocks| (section_of(&blocks[0]), blocks))
    }

    /// Lists each part of the appendix as its heading and its sanitised HTML.
    pub fn appendix_html(&self) -> Vec<(&'static str, String)> {
        let parts = self.appendix.iter();
        parts
            .map(|(heading, text)| (*heading, own_html(text)))
            .collect()
    }

    /// Says of each block that may be out of date where it is, and why.
    pub fn warnings(&self) -> Vec<String> {
        let warning = |shown: &ShownBlock| {
            let content = &shown.block.content;
            let start = format::clip(
                &without_addresses(&content.text).replace(['[', ']', '\n'], ""),
                40,
            );
            let name = content
                .exhibit
                .as_ref()
                .map_or(&start, |exhibit| &exhibit.title);
            let section = content.section.label();
            Some(format!(
                "{name:?}, in {section}, may be out of date. {}",
                shown.outdated.as_ref()?
            ))
        };
        self.blocks.iter().filter_map(warning).collect()
    }
}

impl Reports {
    pub(super) async fn changes_around(
        &self,
        now: Time,
        incident: &Incident,
    ) -> Result<Vec<Deployment>> {
        let window = incident.window(now);
        let with_lookback = Window {
            from: window.from - CHANGE_LOOKBACK,
            to: window.to + NANOSECOND,
        };
        let environment = self.environment_of(incident).await?;
        let changes = self
            .deps
            .changes
            .list(&environment, None, with_lookback, MAX_CHANGES);
        let mut changes = changes.await?.items;
        // The version that a service ran when its telemetry began is no change.
        changes
            .retain(|it| it.release.origin != Origin::Telemetry || it.previous_version.is_some());
        Ok(changes)
    }

    /// Reads the report as of this minute. For one that nobody has opened it takes a draft, and stores nothing.
    pub async fn postmortem(
        &self,
        clock: Clock,
        incident_id: &IncidentId,
        origin: &str,
    ) -> Result<Postmortem> {
        let now = clock.data_time;
        let incident = self.deps.incidents.get(incident_id).await?;
        let (blocks, timeline) = if self.exists(Some(incident_id)).await? {
            self.bring_up_to_date(clock, &incident).await?;
            let blocks = self.blocks(incident_id, None).await?;
            let outdated = self.outdated(now, &incident, &blocks).await?;
            (
                self.shown(blocks, outdated),
                self.stored_timeline(now, &incident).await?,
            )
        } else {
            let draft = self.current_draft(now, &incident).await?.draft;
            let block = |(id, content)| Block {
                id,
                version: 1,
                content,
                author: Actor::Sitrep,
                reviewer: None,
            };
            let mut blocks = Vec::from_iter(draft.blocks.into_iter().map(block));
            blocks.sort_by_key(|block| block.content.section);
            (
                self.shown(blocks, BTreeMap::new()),
                timeline(&draft.milestones, &self.timeline_events(incident_id).await?),
            )
        };
        let appendix = Appendix {
            origin,
            opened_at: incident.opened_at,
            changes: self.changes_around(now, &incident).await?,
            hypotheses: self.deps.hypotheses.list(Some(incident_id)).await?,
            approvals: self.deps.approvals.of_incident(incident_id).await?,
            notes: self.deps.events.notes(incident_id, MAX_EVENTS).await?,
        };
        Ok(Postmortem {
            origin: origin.to_owned(),
            is_synthetic: self.deps.telemetry.is_synthetic(),
            timeline,
            appendix: appendix.parts(),
            incident,
            now,
            blocks,
        })
    }
}
