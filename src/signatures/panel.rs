//! What the incident's page shows of its signature.

use sitrep_analysis::signature::{Fit, fit};
use sitrep_model::format::count;
use sitrep_model::page::{CheckFields, CheckRow, SignaturePanel, VerdictRow};
use sitrep_model::{Claim, Incident, IncidentId, IncidentSignature, Result, SignatureCheck, Time};

use super::deriving::Periods;
use super::service::Signatures;
use super::{store, wording};
use crate::checks::Scope;

const VERDICTS_SHOWN: usize = 5;

fn check_row(check: &SignatureCheck, periods: Periods) -> CheckRow {
    let subject = &check.subject;
    let claim = |figures, scope: Scope| {
        Claim::new(
            wording::figure(subject.kind, figures),
            wording::link(subject, scope),
        )
    };
    let warning = match fit(check) {
        Fit::Holds => "",
        Fit::MissesIncident => "Does not fire on the incident",
        Fit::FiresWhenCalm => "Fires before the incident too",
        Fit::Unmeasured => "Not tested on the incident",
    };
    let mut chosen_threshold = String::new();
    if check.is_threshold_chosen {
        chosen_threshold = check.threshold.to_string();
    }
    CheckRow {
        title: wording::title(subject),
        incident: claim(&check.incident, periods.incident),
        calm: claim(&check.calm, periods.calm),
        rule: format!(
            "Fires above {}, needs {}",
            wording::threshold(check),
            wording::requests(check.requests_needed)
        ),
        warning: warning.to_owned(),
        fields: CheckFields {
            key: wording::key(subject),
            kind: subject.kind.name(),
            filter: subject.filter.to_string(),
            text: subject.text.clone(),
            threshold: chosen_threshold,
        },
    }
}

fn summary(signature: &IncidentSignature) -> String {
    match signature.checks.len() {
        0 => "No checks yet".to_owned(),
        checks => format!("{} of {}", count(checks, "check"), signature.service),
    }
}

fn provenance(signature: &IncidentSignature, owner: &Incident, shown: &IncidentId) -> String {
    let mut text = match (&signature.edited_by, &signature.faulty_version) {
        (Some(person), _) => format!("Edited by {}.", person.name),
        (None, _) if signature.checks.is_empty() => format!(
            "Nothing in {}'s requests sets the incident apart from the calm before it.",
            signature.service
        ),
        (None, Some(version)) => format!(
            "Derived from {} {version} in the incident.",
            signature.service
        ),
        (None, None) => "Derived from the incident.".to_owned(),
    };
    if signature.edited_by.is_none() && owner.ended_at.is_none() {
        text += " The checks follow it until it ends, or someone edits them.";
    }
    if owner.id != *shown {
        text += &format!(
            " They belong to “{}”, which this incident is a part of.",
            owner.title
        );
    }
    text
}

impl Signatures {
    /// Reads what is stored, and derives nothing. Returns `None` until a signature has been derived.
    pub(crate) async fn panel(&self, now: Time, id: &IncidentId) -> Result<Option<SignaturePanel>> {
        let owner = self.owner(id).await?;
        let Some(signature) = self.stored(&owner.id).await? else {
            return Ok(None);
        };
        let service = self.service_of(&owner, &signature.service).await?;
        let periods = Periods::of(now, &signature, &service);
        let verdicts = store::verdicts(self.db.reader(), &owner.id).await?;
        let verdicts = verdicts
            .into_iter()
            .take(VERDICTS_SHOWN)
            .map(|it| VerdictRow {
                version: it.version,
                verdict: it.verdict,
                time: it.time,
                claim: it.claim,
            });
        Ok(Some(SignaturePanel {
            summary: summary(&signature),
            provenance: provenance(&signature, &owner, id),
            command: wording::verify_command(id),
            checks: signature
                .checks
                .iter()
                .map(|it| check_row(it, periods))
                .collect(),
            verdicts: verdicts.collect(),
        }))
    }
}
