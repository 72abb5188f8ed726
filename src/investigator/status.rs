//! Answers questions on the state of an incident: who is affected, since when, whether it goes on, and what to do.

use sitrep_model::results::{ServiceResult, SymptomRow};
use sitrep_model::{HealthStatus, Metric, Result, format};

use super::briefing::Briefing;
use super::session::Session;
use crate::tools::get_service::GetService;

/// Gives a service's error rate and p95 as they are now.
pub fn figures(service: &ServiceResult) -> String {
    let figure = |metric: Metric| {
        let reading = service.health.reading(&metric);
        format::value_or_none(reading.and_then(|it| it.value), metric.unit())
    };
    format!(
        "Error rate: {}. p95: {}.",
        figure(Metric::ErrorRate),
        figure(Metric::P95Latency)
    )
}

fn describe(symptom: &SymptomRow, briefing: &Briefing) -> String {
    let time = |time| format!("{} UTC", format::near(time, briefing.incident.opened_at));
    let value = |value| format::value(value, symptom.metric.unit());
    let (verb, period) = match symptom.until {
        Some(end) => (
            "was",
            format!("from {} until {}", time(symptom.since), time(end)),
        ),
        None => ("is", format!("since {}", time(symptom.since))),
    };
    let SymptomRow {
        service, metric, ..
    } = symptom;
    format!(
        "{} of {service} {verb} {} (normally {}), {period}.",
        metric.label(),
        value(symptom.value),
        value(symptom.normal)
    )
}

/// Says who is affected: in one service if one is named, or else in the incident as a whole.
pub async fn about_impact(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
) -> Result<()> {
    if let Some(service) = named {
        return about_present(session, briefing, service).await;
    }
    let verdict = match briefing.main_symptom() {
        Some(symptom) if symptom.metric == Metric::DbLatency => "Users may not feel it.",
        Some(symptom) if symptom.until.is_none() => "Users are affected.",
        Some(_) => "Users were affected.",
        None => "I cannot show that users are affected.",
    };
    let impact = &briefing.incident.brief.lead.impact;
    let text =
        format!("{verdict} I compared errors and latency with the calm time before. {impact}");
    session
        .say(text, std::slice::from_ref(&briefing.evidence_id))
        .await
}

pub async fn about_present(
    session: &mut Session,
    briefing: &Briefing,
    service: &str,
) -> Result<()> {
    let found = session.query(GetService::named(service)).await?;
    let symptom = briefing.worst_symptom_of(service);
    let verdict = match (found.output.health.status, symptom) {
        (_, Some(SymptomRow { until: Some(_), .. })) => format!("{service} has recovered."),
        (HealthStatus::Critical | HealthStatus::Degraded, _) => format!("{service} is unhealthy."),
        (_, Some(_)) => format!("{service} is still worse than before."),
        (HealthStatus::Healthy, None) => format!("{service} is healthy."),
        (status, None) => format!(
            "I cannot tell how {service} is: {}.",
            status.label().to_lowercase()
        ),
    };
    let mut sentences = vec![verdict];
    sentences.extend(symptom.map(|it| describe(it, briefing)));
    sentences.push(format!(
        "I read its last five minutes. {}",
        figures(&found.output)
    ));
    sentences.extend(found.output.kubernetes.and_then(|it| it.problem));
    session.say(sentences.join(" "), &[found.evidence_id]).await
}

pub async fn about_onset(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
) -> Result<()> {
    let symptoms = briefing.incident.brief.symptoms.iter();
    let mut own = Vec::from_iter(symptoms.filter(|it| named.is_none_or(|name| it.service == name)));
    own.sort_by_key(|it| (it.until.is_some(), it.since));
    let text = match own.first() {
        Some(first) => format!(
            "I looked for the first metric to leave its normal level. {}",
            describe(first, briefing)
        ),
        None => format!(
            "I cannot tell when: no metric of {} left its normal level.",
            named.unwrap_or("any service")
        ),
    };
    session
        .say(text, std::slice::from_ref(&briefing.evidence_id))
        .await
}

/// Gives the brief's cause or next step. It says so if that is about another service than the one that was named.
pub async fn from_lead(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
    with_step: bool,
) -> Result<()> {
    let lead = &briefing.incident.brief.lead;
    let suspect = briefing.first_suspect().map(|it| it.service.as_str());
    let mut sentences = Vec::new();
    if let Some(name) = named.filter(|name| Some(*name) != suspect) {
        sentences.push(format!("The evidence does not point at {name}."));
    }
    sentences.push(format!(
        "I computed the brief again. Likely cause: {}",
        lead.cause
    ));
    if with_step {
        sentences.push(format!("Next step: {}", lead.next_step));
    }
    session
        .say(
            sentences.join(" "),
            std::slice::from_ref(&briefing.evidence_id),
        )
        .await
}
