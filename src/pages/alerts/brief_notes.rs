//! What objectives and rules add to an incident's brief.

use sitrep_model::alerting::RuleStatus;
use sitrep_model::{Brief, Claim, Incident, Place, Result, Time};

use crate::sitrep::Sitrep;

const BUDGETS_SHOWN: usize = 2;

pub async fn brief_notes(
    sitrep: &Sitrep,
    now: Time,
    incident: &Incident,
    brief: &Brief,
) -> Result<Vec<(String, Claim)>> {
    let mut notes = Vec::new();
    let spends = sitrep.slos.spent_by(now, incident, Some(brief)).await?;
    for spend in spends.into_iter().take(BUDGETS_SHOWN) {
        let claim = Claim::new(spend.text, Place::Slo(spend.slo_id).path());
        notes.push(("Error budget".to_owned(), claim));
    }
    if incident.ended_at.is_none() {
        return Ok(notes);
    }
    for record in sitrep.rules.list().await? {
        let suggested_after = record.proposal.and_then(|proposal| proposal.incident_id);
        if record.status == RuleStatus::Proposed && suggested_after.as_ref() == Some(&incident.id) {
            let text = format!(
                "A rule would have caught this sooner: {}.",
                record.rule.name()
            );
            let claim = Claim::new(text, Place::Rule(record.id).path());
            notes.push(("Next time".to_owned(), claim));
        }
    }
    Ok(notes)
}
