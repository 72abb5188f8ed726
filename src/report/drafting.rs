//! Gathers what the draft is written from, when a report is first opened and when it is drafted again.

use sitrep_model::format::clip;
use sitrep_model::{
    Actor, Block, Cause, ChangeRow, ChangeSet, Clock, Content, Deployment, DeploymentId, Exhibit,
    Incident, IncidentId, MINUTE, Metric, Place, Problem, Result, Showing, Tab, Time, View,
};

use super::draft::draft;
use super::service::Reports;
use crate::telemetry::tolerate_source_error;

const CHANGES_READ: usize = 200;
const CHANGES_ANNOTATED: usize = 4;

impl Reports {
    /// Charts one of the incident's metrics, annotated with its service's changes and the `blamed` one.
    async fn draft_chart(
        &self,
        now: Time,
        incident: &Incident,
        metric: Metric,
        blamed: Option<&DeploymentId>,
    ) -> Result<Content> {
        let window = incident.window(now);
        let plot = self
            .plot(
                now,
                incident.environment.as_deref(),
                &incident.service,
                &metric,
                window,
                &sitrep_model::View::default(),
            )
            .await?;
        let changes = self
            .deps
            .changes
            .list(
                &self.environment_of(incident).await?,
                None,
                plot.axis,
                CHANGES_READ,
            )
            .await?
            .items;
        let mut annotations: Vec<(Time, String)> = changes
            .iter()
            .filter(|change| {
                change.release.service == incident.service || Some(&change.id) == blamed
            })
            .take(CHANGES_ANNOTATED)
            .map(|Deployment { release, .. }| {
                (
                    release.time,
                    clip(
                        &format!(
                            "{} {}: {}",
                            release.service, release.version, release.message
                        ),
                        120,
                    ),
                )
            })
            .collect();
        annotations.push((incident.opened_at, "The incident opened".to_owned()));
        annotations.sort_by_key(|(time, _)| *time);
        for (time, _) in &mut annotations {
            *time = time.floor(MINUTE);
        }
        let title = format!("{} of {}", metric.label(), incident.service);
        let view = View {
            tab: Tab::Metrics,
            metric: Some(metric),
            window: Some(window),
            ..View::at(Place::Incident(incident.id.clone()))
        };
        let exhibit = Exhibit {
            title,
            link: view.href(),
            evidence_id: None,
            sql: None,
            showing: Showing::Chart(plot),
        };
        Ok(Content {
            exhibit: Some(exhibit),
            annotations,
            ..Content::default()
        })
    }

    async fn draft(&self, now: Time, incident: &Incident) -> Result<Vec<Block>> {
        let brief = self.deps.memories.onset_brief(now, incident).await?;
        let blamed = match brief.suspects.first().map(|suspect| &suspect.cause) {
            Some(Cause::Deploy { id } | Cause::Flag { id } | Cause::Config { id }) => Some(id),
            _ => None,
        };
        let charts = [
            tolerate_source_error(
                self.draft_chart(now, incident, Metric::ErrorRate, blamed)
                    .await,
            )?
            .ok(),
            tolerate_source_error(
                self.draft_chart(now, incident, Metric::P95Latency, blamed)
                    .await,
            )?
            .ok(),
        ];
        let attempts = self.deps.approvals.attempts(&incident.id).await?;
        Ok(draft(incident, now, &brief, &attempts, charts))
    }

    /// Drafts the incident's report if it has none yet, and returns the incident.
    pub async fn open(&self, clock: Clock, incident_id: &IncidentId) -> Result<Incident> {
        let incident = self.deps.incidents.get(incident_id).await?;
        if !self.exists(Some(incident_id)).await? {
            let blocks = self.draft(clock.data_time, &incident).await?;
            self.store_draft(clock, incident_id, blocks).await?;
        }
        Ok(incident)
    }

    /// Returns the report's blocks. For a report that nobody has opened, it returns a draft and stores nothing.
    pub(super) async fn blocks_or_draft(
        &self,
        now: Time,
        incident: &Incident,
    ) -> Result<Vec<Block>> {
        if self.exists(Some(&incident.id)).await? {
            self.blocks(&incident.id, None).await
        } else {
            self.draft(now, incident).await
        }
    }

    /// Proposes the draft as it would be now, for the blocks that nobody has edited.
    pub async fn redraft(&self, clock: Clock, incident_id: &IncidentId) -> Result<ChangeSet> {
        let incident = self.open(clock, incident_id).await?;
        let blocks = self.blocks(incident_id, None).await?;
        let mut rows = Vec::new();
        for fresh in self.draft(clock.data_time, &incident).await? {
            let is_outdated = |block: &&Block| {
                block.id == fresh.id
                    && block.author == Actor::Sitrep
                    && block.content != fresh.content
            };
            if let Some(outdated) = blocks.iter().find(is_outdated) {
                let reason =
                    "The audit log or the telemetry has changed since the draft.".to_owned();
                rows.push(ChangeRow {
                    block: Some(fresh.id),
                    before: Some(outdated.content.clone()),
                    after: Some(fresh.content),
                    reason,
                    outcome: None,
                });
            }
        }
        if rows.is_empty() {
            return Err(Problem::conflict(
                "The draft is up to date",
                "Blocks that someone has edited are left alone.",
            ));
        }
        self.file_change_set(clock, &Actor::Sitrep, incident_id, rows)
            .await
    }
}
