//! Answers questions on the state of an incident: who is affected, since when, whether it goes on, and what to do.

use indexmap::IndexSet;
use sitrep_model::results::{ServiceResult, SymptomRow};
use sitrep_model::{Cause, HealthStatus, Metric, Result, format};

use super::briefing::{Briefing, main_claim};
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
    let mut text =
        format!("{verdict} I compared errors and latency with the calm time before. {impact}");
    let brief = &briefing.incident.brief;
    let degraded = brief
        .symptoms
        .iter()
        .filter(|it| it.metric != Metric::RequestRate);
    let mut names = IndexSet::<&str>::from_iter(degraded.map(|it| it.service.as_str()));
    names.extend(brief.suspects.iter().map(|it| it.service.as_str()));
    if names.len() > 1 {
        text += &format!(" In trouble: {}.", Vec::from_iter(names).join(", "));
    }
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
    let pods = found.output.kubernetes.as_ref();
    let unreachable = briefing
        .suspect(service)
        .filter(|it| it.cause == Cause::Unreachable);
    let verdict = match (found.output.health.status, symptom) {
        (HealthStatus::NoData, _)
            if pods.is_some_and(|it| it.ready == 0 && it.problem.is_some()) =>
        {
            format!("{service} is down: it has no ready pods.")
        }
        (HealthStatus::NoData, _) if let Some(suspect) = unreachable => {
            format!("{service} is down. {}", main_claim(suspect))
        }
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

pub async fn about_latency(
    session: &mut Session,
    briefing: &Briefing,
    service: &str,
) -> Result<()> {
    let found = session.query(GetService::named(service)).await?;
    let is_slowness = |it: &&SymptomRow| {
        it.service == service && matches!(it.metric, Metric::P50Latency | Metric::P95Latency)
    };
    let verdict = match briefing.incident.brief.symptoms.iter().find(is_slowness) {
        Some(symptom) => describe(symptom, briefing),
        None if found.output.health.status == HealthStatus::NoData => {
            return about_present(session, briefing, service).await;
        }
        None => format!("The brief lists no rise in {service}'s latency."),
    };
    let text = format!(
        "{verdict} I read its last five minutes. {}",
        figures(&found.output)
    );
    session.say(text, &[found.evidence_id]).await
}

pub async fn about_onset(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
) -> Result<()> {
    let symptoms = briefing.incident.brief.symptoms.iter();
    let mut own = Vec::from_iter(symptoms.filter(|it| named.is_none_or(|name| it.service == name)));
    own.sort_by_key(|it| (it.until.is_some(), it.since));
    let mut gaps = briefing.incident.brief.unchecked.iter();
    let silence =
        named.and_then(|name| gaps.find(|it| it.starts_with(&format!("{name} has reported no"))));
    let text = match own.first() {
        None if let Some(silence) = silence => format!("I looked for its last request. {silence}"),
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

/// Gives the brief's cause. It says so if that is in another service than the one that was named.
fn cause(briefing: &Briefing, named: Option<&str>) -> String {
    let suspect = briefing.first_suspect().map(|it| it.service.as_str());
    let other = named.filter(|name| Some(*name) != suspect);
    let aside = other.map(|name| format!("The evidence does not point at {name}. "));
    format!(
        "{}I computed the brief again. Likely cause: {}",
        aside.unwrap_or_default(),
        briefing.incident.brief.lead.cause
    )
}

pub async fn about_cause(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
) -> Result<()> {
    let evidence = std::slice::from_ref(&briefing.evidence_id);
    session.say(cause(briefing, named), evidence).await
}

pub async fn about_next_step(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
    asks_to_roll_back: bool,
) -> Result<()> {
    let step = &briefing.incident.brief.lead.next_step;
    let advised = named.map_or("Roll back ".to_owned(), |name| format!("Roll back {name} "));
    let verdict = match (asks_to_roll_back, step.starts_with(&advised)) {
        (false, _) => "",
        (true, true) => "The evidence calls for that rollback. ",
        (true, false) => "The evidence does not call for that rollback. ",
    };
    let text = format!("{verdict}{} Next step: {step}", cause(briefing, named));
    let evidence = std::slice::from_ref(&briefing.evidence_id);
    session.say(text, evidence).await
}
