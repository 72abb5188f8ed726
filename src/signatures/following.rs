//! Keeps each signature up with its incident, until that has ended or a person has edited the signature.

use sitrep_model::{Incident, IncidentSignature, Result, Time};

use super::service::Signatures;
use super::store;
use crate::telemetry::tolerate_source_error;

/// Checks whether two signatures test the same things, whatever their figures.
pub(super) fn tests_the_same(a: &IncidentSignature, b: &IncidentSignature) -> bool {
    let subjects = |it: &IncidentSignature| {
        Vec::from_iter(it.checks.iter().map(|check| check.subject.clone()))
    };
    a.service == b.service && subjects(a) == subjects(b)
}

impl Signatures {
    /// Derives a signature and stores it, unless the stored one has to stay. Returns the one that counts.
    async fn refresh(&self, now: Time, incident: &Incident) -> Result<IncidentSignature> {
        let derived = self.derive(now, incident, None).await;
        if self.deps.is_incident_file {
            return derived;
        }
        let mut tx = self.db.write().await?;
        let signature = match (derived, store::find(&mut *tx, &incident.id).await?) {
            (Ok(_), Some(stored)) if stored.edited_by.is_some() => Ok(stored),
            // Checks outlive the telemetry that they came from.
            (Ok(derived), Some(stored))
                if derived.checks.is_empty() && !stored.checks.is_empty() =>
            {
                Ok(stored)
            }
            (Ok(derived), Some(stored)) if !tests_the_same(&derived, &stored) => {
                store::keep_verdicts(&mut tx, &incident.id, 0).await?;
                Ok(derived)
            }
            (derived, _) => derived,
        };
        // A failure is noted too, so that one incident cannot hold up the others.
        store::save(&mut tx, now, incident, signature.as_ref().ok()).await?;
        self.db.commit_without_events(tx).await?;
        signature
    }

    /// Returns the stored signature. It derives one first if there are no checks, unless a person has removed them.
    pub(super) async fn current(
        &self,
        now: Time,
        incident: &Incident,
    ) -> Result<IncidentSignature> {
        match self.stored(&incident.id).await? {
            Some(stored) if !stored.checks.is_empty() || stored.edited_by.is_some() => Ok(stored),
            _ => self.refresh(now, incident).await,
        }
    }

    /// Derives the signature that is most overdue, and returns whether one was.
    pub async fn follow_next(&self, now: Time) -> Result<bool> {
        // The last signature of an incident is kept for good, so it waits until all sources answer.
        if !self.deps.telemetry.sources().problems().is_empty() {
            return Ok(false);
        }
        let Some(incident) = store::next_due(self.db.reader(), now).await? else {
            return Ok(false);
        };
        if let Err(problem) = tolerate_source_error(self.refresh(now, &incident).await)? {
            tracing::warn!(%problem, incident = %incident.id, "the signature was not derived");
        }
        Ok(true)
    }
}
