//! Closes the action items that wait for a later version to verify as fixed.

use sitrep_model::{
    Actor, Claim, Clock, Content, Environment, IncidentId, Result, Section, in_environment,
};
use sitrep_sqlite::{Sql, store_error};

use super::history::{BlockChange, LATEST, NewEntry, add_entry, blocks};
use super::service::Reports;
use crate::signatures::ProvenFix;

impl Reports {
    async fn close_items(
        &self,
        clock: Clock,
        incident_id: &IncidentId,
        fix: ProvenFix,
    ) -> Result<()> {
        let named =
            Some(fix.environment.as_str()).filter(|name| *name != Environment::DEFAULT_LABEL);
        let proof = format!("{} verified as fixed{}", fix.version, in_environment(named));
        let mut tx = self.db.write().await?;
        let mut changes = Vec::new();
        for block in blocks(&mut *tx, incident_id, LATEST).await? {
            if block.content.closes_on_fix && block.content.section == Section::ActionItems {
                let content = Content {
                    done: true,
                    closes_on_fix: false,
                    closed_by: Some(Claim::new(&proof, &fix.link)),
                    ..block.content
                };
                changes.push(BlockChange {
                    id: Some(block.id),
                    content: Some(content),
                });
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        let items = sitrep_model::format::count(changes.len(), "action item");
        let entry = NewEntry::new(
            &Actor::Sitrep,
            format!("Closed {items}, as {proof}"),
            changes,
        );
        add_entry(&mut tx, clock, incident_id, entry).await?;
        self.db.commit(tx).await
    }

    pub async fn close_fixed_items(&self, clock: Clock) -> Result<()> {
        let waiting: Vec<Sql<IncidentId>> = sqlx::query_scalar(
            "SELECT DISTINCT incident_id FROM report_changes AS own WHERE content ->> 'closes_on_fix' AND entry =
                 (SELECT max(entry) FROM report_changes WHERE incident_id = own.incident_id AND block = own.block)",
        )
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        for Sql(id) in waiting {
            if let Some(fix) = self.deps.signatures.proven_fix(&id).await? {
                self.close_items(clock, &id, fix).await?;
            }
        }
        Ok(())
    }
}
