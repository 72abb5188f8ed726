//! Records the competing explanations as hypotheses, which the server then keeps testing.

use sitrep_model::results::{Dependencies, HealthSummary, SymptomRow};
use sitrep_model::{
    Check, Comparator, DEPENDENCY_KEY, EvidenceId, Filter, HypothesisStatus, Matcher, Metric,
    NoteId, Operator, Result, Suspect, View,
};

use super::briefing::{Briefing, SIGNIFICANT_GROWTH};
use super::session::Session;
use crate::tools::add_incident_note::AddIncidentNote;
use crate::tools::arguments::{Checks, EvidenceIds, KeyName, Text};
use crate::tools::get_service::GetService;
use crate::tools::query_metrics::QueryMetrics;

const SUSPECTS_TESTED: usize = 3;
const CHECK_SECONDS: u32 = 300;
/// The error rate above which a service counts as failing.
const FAILING_PERCENT: f64 = 5.0;

/// A hypothesis that is yet to be recorded. Its text claims no more than its check can test.
struct Candidate {
    text: String,
    check: Check,
}

/// Records hypotheses on the suspects, the traffic and a dependency. Returns the id of the first suspect's if the data supports it.
pub async fn record(
    session: &mut Session,
    briefing: &Briefing,
    evidence_ids: &[EvidenceId],
) -> Result<Option<NoteId>> {
    // A check looks at the last minutes, which say nothing of an incident that is over.
    if briefing.incident.ended_at.is_some() {
        return Ok(None);
    }
    let suspects = &briefing.incident.brief.suspects;
    let service = session
        .call(GetService::named(&briefing.incident.service))
        .await?;
    let alternatives = [
        traffic_has_doubled(session, briefing, &service.health).await?,
        dependency_is_failing(&service.dependencies, suspects),
    ];
    let mut supported = None;
    for (rank, suspect) in suspects.iter().take(SUSPECTS_TESTED).enumerate() {
        let candidate = match briefing.worst_symptom_of(&suspect.service) {
            Some(symptom) => Some(is_still_elevated(symptom)),
            None => calls_are_still_bad(session, briefing, suspect).await,
        };
        let Some(candidate) = candidate.or(briefing
            .main_symptom()
            .filter(|_| rank == 0)
            .map(is_still_elevated))
        else {
            continue;
        };
        if rank == 0 {
            supported = add(session, briefing, candidate, evidence_ids).await;
        } else {
            add(session, briefing, candidate, &[]).await;
        }
    }
    for candidate in alternatives.into_iter().flatten() {
        add(session, briefing, candidate, &[]).await;
    }
    Ok(supported)
}

/// Adds a hypothesis unless the incident has one with the same text. Returns its id if the data supports it.
async fn add(
    session: &mut Session,
    briefing: &Briefing,
    candidate: Candidate,
    evidence_ids: &[EvidenceId],
) -> Option<NoteId> {
    // The bound drifts with the data, so the server would take a repeat for a new hypothesis.
    if let Some(known) = briefing
        .incident
        .hypotheses
        .iter()
        .find(|known| known.text == candidate.text)
    {
        return (known.status == HypothesisStatus::Supported).then(|| known.note_id.clone());
    }
    let note = AddIncidentNote {
        text: Text(candidate.text),
        evidence_ids: Some(EvidenceIds(evidence_ids.to_vec())),
        checks: Some(Checks(vec![candidate.check])),
        challenges: None,
        incident_id: None,
    };
    // A check on a service with no telemetry of its own is refused. The activity feed shows the refusal.
    let added = session.call(note).await.ok()?;
    (added.status == Some(HypothesisStatus::Supported)).then_some(added.note_id)
}

fn is_still_elevated(symptom: &SymptomRow) -> Candidate {
    let SymptomRow {
        service,
        metric,
        value,
        normal,
        ..
    } = symptom;
    let bound = (SIGNIFICANT_GROWTH * normal).max(normal + (value - normal) / 4.0);
    Candidate {
        text: format!(
            "{service}'s {} is still elevated.",
            metric.label().to_lowercase()
        ),
        check: above(service, metric.clone(), bound),
    }
}

/// Tests a suspect that has no figures of its own, such as a database or a service that is down, by the calls to it.
async fn calls_are_still_bad(
    session: &mut Session,
    briefing: &Briefing,
    suspect: &Suspect,
) -> Option<Candidate> {
    let views = suspect
        .evidence
        .iter()
        .filter_map(|claim| View::parse(&claim.link).ok());
    let of_call = views.into_iter().find(|view| view.span.is_some())?;
    let caller = of_call.service.unwrap_or(briefing.incident.service.clone());
    let is_failing = briefing
        .main_symptom()
        .is_none_or(|it| it.metric == Metric::ErrorRate);
    let (metric, state) = if is_failing {
        (Metric::ErrorRate, "failing")
    } else {
        (Metric::P95Latency, "slow")
    };
    let query = QueryMetrics {
        service: caller.clone(),
        metric: metric.clone(),
        filter: None,
        group_by: Some(KeyName(DEPENDENCY_KEY.to_owned())),
        from: None,
        to: None,
    };
    let groups = session.call(query).await.ok()?.groups?;
    // The calls may name only an address. The brief found out whose it is, and they are the worst.
    let mut calls = groups.iter().filter(|group| !group.value.is_empty());
    let own = calls
        .clone()
        .find(|group| group.value.starts_with(&suspect.service));
    let group = own.or(calls.next()).filter(|_| caller != suspect.service)?;
    let bound = if is_failing {
        FAILING_PERCENT
    } else {
        group.stats.as_ref()?.max / 4.0
    };
    Some(Candidate {
        text: format!(
            "Calls from {caller} to {} are still {state}.",
            suspect.service
        ),
        check: Check {
            filter: Filter(vec![Matcher::new(
                DEPENDENCY_KEY,
                Operator::Equal,
                &group.value,
            )]),
            ..above(&caller, metric, bound)
        },
    })
}

/// Returns `None` if the usual traffic is not known. `health` is that of the incident's service.
async fn traffic_has_doubled(
    session: &mut Session,
    briefing: &Briefing,
    health: &HealthSummary,
) -> Result<Option<Candidate>> {
    let surge = briefing
        .incident
        .brief
        .symptoms
        .iter()
        .find(|symptom| symptom.metric == Metric::RequestRate);
    let service = surge.map_or(&briefing.incident.service, |surge| &surge.service);
    let day_earlier = health
        .request_rate
        .as_ref()
        .and_then(|reading| reading.day_earlier);
    let usual = match surge.map(|surge| surge.normal).or(day_earlier) {
        Some(usual) => Some(usual),
        None => {
            briefing
                .compare(session, service, &Metric::RequestRate)
                .await?
                .periods
                .baseline
        }
    };
    Ok(usual.map(|usual| Candidate {
        text: format!("Traffic to {service} has at least doubled."),
        check: above(service, Metric::RequestRate, SIGNIFICANT_GROWTH * usual),
    }))
}

/// Picks the called service that looks worst, other than the suspects.
fn dependency_is_failing(dependencies: &Dependencies, suspects: &[Suspect]) -> Option<Candidate> {
    let worst = dependencies
        .links
        .iter()
        .filter(|link| {
            dependencies.calls.contains(&link.to)
                && suspects.iter().all(|suspect| suspect.service != link.to)
        })
        .max_by_key(|link| (link.troubled, link.failed, link.calls))?;
    Some(Candidate {
        text: format!("The dependency {} is failing.", worst.to),
        check: above(&worst.to, Metric::ErrorRate, FAILING_PERCENT),
    })
}

/// Builds a check that the metric is above `bound`, rounded to three significant digits for people to read.
fn above(service: &str, metric: Metric, bound: f64) -> Check {
    let value = format!("{bound:.2e}").parse().unwrap_or(bound);
    Check {
        service: service.to_owned(),
        metric,
        version: None,
        filter: Filter::default(),
        op: Comparator::Above,
        value,
        last_seconds: CHECK_SECONDS,
    }
}
