//! Shortens a brief and the similar past incidents to the parts that `get_incident` returns.

use sitrep_model::format::clip_middle;
use sitrep_model::results::{
    BriefSummary, LeadSummary, SimilarIncidentRow, SimilarIncidents, SymptomRow, WeighedChangeRow,
};
use sitrep_model::{
    Blame, Brief, Conclusion, HOUR, Place, Recall, Similar, Suspect, Symptom, WeighedChange, Window,
};

use super::figures::rounded;

const SYMPTOMS_SHOWN: usize = 5;
const CHANGES_SHOWN: usize = 2;
/// How many claims for and against each suspect are shown, from the likeliest down. Further suspects come without any.
const CLAIMS_SHOWN: [usize; 3] = [3, 1, 1];
const SIMILAR_INCIDENTS_SHOWN: usize = 2;
const TALLIES_SHOWN: usize = 4;

/// Shortens the brief of an incident on `service`. Symptoms that go on are kept first, and then those of that service
/// and of the suspects.
pub fn brief_summary(brief: &Brief, service: &str) -> BriefSummary {
    let is_central = |symptom: &Symptom| {
        let mut suspects = brief.suspects.iter();
        symptom.service == service || suspects.any(|suspect| suspect.service == symptom.service)
    };
    let mut kept: Vec<&Symptom> = brief.symptoms.iter().collect();
    kept.sort_by_key(|symptom| (symptom.until.is_some(), !is_central(symptom)));
    kept.truncate(SYMPTOMS_SHOWN);
    kept.sort_by_key(|symptom| (symptom.until.is_some(), symptom.since));
    let symptoms = kept.into_iter().map(symptom_row).collect();
    BriefSummary {
        verdict: brief.verdict,
        unavailable: false,
        lead: LeadSummary {
            impact: brief.lead.impact.text.clone(),
            cause: brief.lead.cause.text.clone(),
            next_step: brief.lead.next_step.text.clone(),
        },
        summary: brief.summary.text.clone(),
        symptoms,
        suspects: brief
            .suspects
            .iter()
            .zip(CLAIMS_SHOWN.into_iter().chain(std::iter::repeat(0)))
            .map(|(suspect, claims)| shortened(suspect, claims))
            .collect(),
        changes: brief
            .changes
            .iter()
            .take(CHANGES_SHOWN)
            .map(change_row)
            .collect(),
        unchecked: brief
            .unchecked
            .iter()
            .map(|claim| claim.text.clone())
            .collect(),
        baseline: brief.baseline,
    }
}

/// Stands in for the brief of `window` that could not be computed.
pub fn unavailable_brief(reason: &str, window: Window) -> BriefSummary {
    let unknown = "Unknown: the brief is not available.";
    BriefSummary {
        verdict: Conclusion::Inconclusive,
        unavailable: true,
        lead: LeadSummary {
            impact: unknown.to_owned(),
            cause: unknown.to_owned(),
            next_step: "Query the service's metrics, traces and logs directly.".to_owned(),
        },
        summary: reason.to_owned(),
        symptoms: Vec::new(),
        suspects: Vec::new(),
        changes: Vec::new(),
        unchecked: vec!["Nothing was checked.".to_owned()],
        baseline: Window::ending(window.from, HOUR),
    }
}

fn symptom_row(symptom: &Symptom) -> SymptomRow {
    SymptomRow {
        service: symptom.service.clone(),
        metric: symptom.metric.clone(),
        value: rounded(symptom.value),
        normal: rounded(symptom.normal),
        since: symptom.since,
        until: symptom.until,
    }
}

fn shortened(suspect: &Suspect, max_claims: usize) -> Suspect {
    let mut suspect = suspect.clone();
    suspect.evidence.truncate(max_claims);
    suspect.against.truncate(max_claims);
    suspect
}

fn change_row(
    WeighedChange {
        change,
        blame,
        reason,
        ..
    }: &WeighedChange,
) -> WeighedChangeRow {
    WeighedChangeRow {
        id: change.id.clone(),
        service: change.release.service.clone(),
        blame: *blame,
        reason: (*blame != Blame::Likely).then(|| reason.text.clone()),
    }
}

pub fn similar_incidents(recall: &Recall) -> SimilarIncidents {
    SimilarIncidents {
        total: recall.total,
        incidents: recall
            .similar
            .iter()
            .take(SIMILAR_INCIDENTS_SHOWN)
            .map(similar_row)
            .collect(),
        tried: recall.tallies.iter().take(TALLIES_SHOWN).cloned().collect(),
        caution: "Recovery is not proof of a fix.".to_owned(),
    }
}

fn similar_row(
    Similar {
        memory,
        alike,
        unlike,
    }: &Similar,
) -> SimilarIncidentRow {
    let correction = memory
        .correction
        .as_ref()
        .filter(|correction| !correction.note.is_empty());
    SimilarIncidentRow {
        link: Place::Incident(memory.incident.id.clone()).path(),
        alike: alike.join("; "),
        unlike: unlike.join("; "),
        note: correction.map(|correction| clip_middle(&correction.note, 160)),
    }
}
