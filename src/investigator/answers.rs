//! Answers the usual questions about an incident by querying again. Each answer says what it tested.

use std::slice;

use sitrep_analysis::outliers::{is_place, place_name};
use sitrep_model::results::{DependencyRow, DeploymentsResult, OutlierRow};
use sitrep_model::{
    Blame, ChangeKind, DeploymentId, MapRole, Metric, Problem, Result, Share, Suspect, SuspectKind,
    Time, format,
};

use super::briefing::{Briefing, SIGNIFICANT_GROWTH, is_of_cluster, main_claim};
use super::question::{Question, Topic};
use super::session::Session;
use super::status;
use crate::tools::get_deployments::GetDeployments;
use crate::tools::get_investigation_context::GetInvestigationContext;
use crate::tools::get_service::GetService;
use crate::tools::search_traces::SearchTraces;

/// The multiple of its baseline up to which traffic is no spike.
const ORDINARY_TRAFFIC: f64 = 1.5;
const MAX_SERVICES: usize = 3;
const MAX_LINKS: usize = 3;

const MAX_CHANGES: usize = 3;
const OFFER: &str = "I have no rule for that question, and will not guess. I can answer: Are users affected? When did it start? \
    Is it still going on? What is the cause? What should we do? Is it a deploy, traffic, the database, a dependency, or one zone or \
    pod? Name a service to ask any of these about it.";

pub async fn answer(session: &mut Session, text: &str) -> Result<()> {
    let services = session.call(GetInvestigationContext {}).await?.services;
    let question = Question::read(text, &services).filter(|it| it.services.len() <= MAX_SERVICES);
    let Some(question) = question else {
        return session.say(OFFER, &[]).await;
    };
    let briefing = Briefing::read(session).await?;
    let mut subjects = Vec::from_iter(question.services.iter().map(|name| Some(name.as_str())));
    if subjects.is_empty() {
        subjects.push(None);
    }
    for named in subjects {
        for topic in &question.topics {
            answer_one(session, &briefing, &question, *topic, named).await?;
        }
    }
    Ok(())
}

async fn answer_one(
    session: &mut Session,
    briefing: &Briefing,
    question: &Question,
    topic: Topic,
    named: Option<&str>,
) -> Result<()> {
    let own = named.unwrap_or(&briefing.incident.service);
    let affected = named.unwrap_or(briefing.most_affected_service());
    match (topic, named) {
        (Topic::Change, _) => about_changes(session, briefing, named, question).await,
        (Topic::Location, _)
            if let Some(suspect) = fault_asked_about(briefing, question, named) =>
        {
            let text = format!(
                "Likely the cause, by the cluster's state: {}",
                main_claim(suspect)
            );
            session
                .say(text, slice::from_ref(&briefing.evidence_id))
                .await
        }
        // Spans show where requests fail, and not what is up.
        (Topic::Location, _) if question.asks_about_readiness => session.say(OFFER, &[]).await,
        (Topic::Location, _) => about_locations(session, affected, &question.values).await,
        (Topic::Database, _) => about_databases(session, briefing, named, &question.systems).await,
        (Topic::Dependency, _) => about_dependencies(session, own).await,
        (Topic::Traffic, _) => about_traffic(session, briefing, named).await,
        (Topic::Impact, _) => status::about_impact(session, briefing, named).await,
        (Topic::Present, _) => status::about_present(session, briefing, own).await,
        (Topic::Onset, _) => status::about_onset(session, briefing, named).await,
        (Topic::NextStep, _) => {
            status::about_next_step(session, briefing, named, question.asks_to_roll_back).await
        }
        (Topic::Cause, None) => status::about_cause(session, briefing, None).await,
        (Topic::Cause, Some(service)) if question.asks_why && briefing.is_in_trouble(service) => {
            status::about_cause(session, briefing, named).await
        }
        (Topic::Cause, Some(service))
            if question.asks_about_health && question.asks_about_latency =>
        {
            status::about_latency(session, briefing, service).await
        }
        (Topic::Cause, Some(_)) if question.asks_about_health => {
            status::about_present(session, briefing, own).await
        }
        (Topic::Cause, Some(service)) => about_service(session, briefing, service).await,
    }
}

async fn about_traffic(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
) -> Result<()> {
    let symptom = match named {
        Some(service) => briefing.worst_symptom_of(service),
        None => briefing.main_symptom(),
    };
    let (service, metric) = match symptom {
        Some(symptom) => (symptom.service.as_str(), &symptom.metric),
        None => (
            named.unwrap_or(&briefing.incident.service),
            &Metric::ErrorRate,
        ),
    };
    let traffic = briefing
        .compare(session, service, &Metric::RequestRate)
        .await?;
    let symptom = briefing.compare(session, service, metric).await?;
    let label = metric.label().to_lowercase();
    let text = match traffic.growth().zip(symptom.growth()) {
        None => format!(
            "I cannot tell: {service}'s traffic is {}, and the {label} is {}.",
            traffic.figures(),
            symptom.figures()
        ),
        Some((traffic_growth, symptom_growth)) => {
            let verdict = if symptom_growth < SIGNIFICANT_GROWTH {
                format!("The {label} has not risen much.")
            } else if traffic_growth > ORDINARY_TRAFFIC {
                "Possibly the cause: traffic has risen too.".to_owned()
            } else {
                format!(
                    "Unlikely to be the cause: traffic has changed far less than the {label} has."
                )
            };
            format!(
                "{verdict} I compared both for {service}. The {label} is {} its baseline, at {}. Traffic is {} its baseline, at {}.",
                describe_growth(symptom_growth),
                symptom.figures(),
                describe_growth(traffic_growth),
                traffic.figures()
            )
        }
    };
    session
        .say(text, &[symptom.evidence_id, traffic.evidence_id])
        .await
}

fn describe_growth(growth: f64) -> String {
    if growth.is_finite() {
        format::multiple(growth)
    } else {
        "far above".to_owned()
    }
}

fn describe_links(links: &[DependencyRow]) -> String {
    let describe = |link: &DependencyRow| {
        let p95 = format::value_or_none(link.p95_ms, "ms");
        let failed = Share {
            bad: link.failed,
            of: link.calls,
        };
        format!(
            "{}: {} of {} sampled calls fail, p95 {p95}",
            link.to,
            failed.percent(),
            link.calls
        )
    };
    links
        .iter()
        .take(MAX_LINKS)
        .map(describe)
        .collect::<Vec<_>>()
        .join("; ")
}

async fn about_databases(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
    systems: &[String],
) -> Result<()> {
    let is_asked = |name: &str| {
        systems.is_empty() || systems.iter().any(|it| name.to_lowercase().contains(it))
    };
    let mut suspects = briefing.incident.brief.suspects.iter();
    if named.is_none()
        && let Some(suspect) =
            suspects.find(|it| it.kind == SuspectKind::Database && is_asked(&it.service))
    {
        let text = format!(
            "Likely the cause: {} I compared the calls to it with the baseline. {}",
            suspect.summary,
            main_claim(suspect)
        );
        return session
            .say(text, std::slice::from_ref(&briefing.evidence_id))
            .await;
    }
    let service = named.unwrap_or(briefing.most_affected_service());
    let found = session.query(GetService::named(service)).await?;
    let databases = found.output.dependencies.databases;
    let mut links = found.output.dependencies.links;
    links.retain(|link| link.calls > 0 && databases.contains(&link.to) && is_asked(&link.to));
    let (troubled, fine): (Vec<_>, Vec<_>) = links.into_iter().partition(|link| link.troubled);
    let text = if troubled
        .iter()
        .any(|link| link.role == Some(MapRole::Causes))
    {
        format!(
            "Likely the cause: {service}'s database is the source. {}.",
            describe_links(&troubled)
        )
    } else if !troubled.is_empty() {
        format!(
            "Possibly the cause: {service}'s database calls got worse, because of the database or the queries. {}.",
            describe_links(&troubled)
        )
    } else if fine.is_empty() {
        format!(
            "I cannot tell: no sampled trace in the window shows such a database call from {service}."
        )
    } else if fine[0].role == Some(MapRole::Unjudged) {
        format!(
            "I cannot tell: there are no baseline traces. {}.",
            describe_links(&fine)
        )
    } else {
        format!(
            "Unlikely to be the cause: no database call from {service} fails more or takes longer than before. {}.",
            describe_links(&fine)
        )
    };
    session.say(text, &[found.evidence_id]).await
}

async fn about_dependencies(session: &mut Session, service: &str) -> Result<()> {
    let found = session.query(GetService::named(service)).await?;
    let mut links = found.output.dependencies.links;
    links.retain(|link| link.calls > 0);
    let lacks_baseline = links
        .iter()
        .all(|link| link.role == Some(MapRole::Unjudged));
    let (troubled, fine): (Vec<_>, Vec<_>) = links.into_iter().partition(|link| link.troubled);
    let text = if troubled.is_empty() && fine.is_empty() {
        format!("I cannot tell: no sampled trace in the window shows a call from {service}.")
    } else if lacks_baseline {
        format!(
            "I cannot tell: there are no baseline traces. {}.",
            describe_links(&fine)
        )
    } else if troubled.is_empty() {
        format!(
            "Unlikely to be the cause: no call from {service} fails more or takes longer than before. {}.",
            describe_links(&fine)
        )
    } else if troubled
        .iter()
        .any(|link| matches!(link.role, Some(MapRole::Causes | MapRole::Inherits)))
    {
        format!(
            "Likely the cause: the problem comes from a dependency of {service}. {}.",
            describe_links(&troubled)
        )
    } else {
        format!(
            "No service that {service} calls is a suspect, but these calls got worse. {}.",
            describe_links(&troubled)
        )
    };
    session.say(text, &[found.evidence_id]).await
}

async fn about_service(session: &mut Session, briefing: &Briefing, service: &str) -> Result<()> {
    let found = session.query(GetService::named(service)).await?;
    let rank = briefing
        .incident
        .brief
        .suspects
        .iter()
        .position(|it| it.service == service);
    let verdict = match found.output.dependencies.role {
        _ if let Some(rank) = rank => {
            let suspect = &briefing.incident.brief.suspects[rank];
            let opening = if rank == 0 {
                "Likely the cause"
            } else {
                "Possibly a cause"
            };
            format!("{opening}: {}", suspect.summary)
        }
        Some(MapRole::Causes) => format!("Likely the cause: the problem starts in {service}."),
        Some(MapRole::Inherits) => {
            format!(
                "Unlikely to be the cause: {service} is affected by a dependency, and is not the source."
            )
        }
        Some(MapRole::Fine) => {
            format!("Unlikely to be the cause: nothing that was checked got worse in {service}.")
        }
        Some(MapRole::Troubled) => {
            format!("Possibly the cause: {service} is degraded, for no known reason.")
        }
        Some(MapRole::Silent) => format!("I cannot tell: {service} has stopped reporting."),
        Some(MapRole::Unjudged) | None => {
            format!("I cannot tell: there are too few traces of {service}.")
        }
    };
    let text = format!(
        "{verdict} I compared its requests and calls with the baseline. {}",
        status::figures(&found.output)
    );
    session.say(text, &[found.evidence_id]).await
}

/// Returns the first suspect, if Kubernetes shows its fault in what the question names: pods, or a node.
fn fault_asked_about<'b>(
    briefing: &'b Briefing,
    question: &Question,
    named: Option<&str>,
) -> Option<&'b Suspect> {
    let suspect = briefing.first_suspect().filter(|it| is_of_cluster(it))?;
    let is_asked = match suspect.kind {
        SuspectKind::Node => question.names_nodes,
        _ => question.names_pods,
    };
    let is_named = named.is_none_or(|service| service == suspect.service);
    (is_asked && is_named && question.values.is_empty()).then_some(suspect)
}

async fn about_locations(session: &mut Session, service: &str, places: &[String]) -> Result<()> {
    let found = session.query(SearchTraces::outliers_of(service)).await?;
    let outliers = found
        .output
        .outliers
        .ok_or_else(|| Problem::internal("a grouped search of traces has no outliers"))?;
    let requests = outliers.requests;
    let location = match outliers.counted_with_baseline {
        // A value that stands out only against the baseline is merely new, as pods are after any deployment.
        Some(_) => None,
        None => outliers
            .values
            .iter()
            .find(|outlier| is_place(&outlier.key)),
    };
    let text = match location {
        Some(other) if !places.is_empty() && !places.contains(&other.value.to_lowercase()) => {
            format!(
                "Unlikely to be the cause: {service}'s failed and slow requests are not in {}, but in {}.",
                places.join(" or "),
                place_name(&other.key, &other.value)
            )
        }
        Some(OutlierRow {
            key,
            value,
            with,
            without,
            ..
        }) => format!(
            "Likely the cause: {} of {service}'s sampled requests in {} fail or are slow, compared with {} elsewhere.",
            with.percent(),
            place_name(key, value),
            without.percent()
        ),
        None if requests.bad == 0 => {
            format!(
                "I cannot tell: none of the {} sampled requests of {service} failed or was slow.",
                requests.of
            )
        }
        None => format!(
            "Unlikely to be the cause: {} of {service}'s sampled requests fail or are slow, and no zone, host or pod named in its spans stands out.",
            requests.percent()
        ),
    };
    session.say(text, &[found.evidence_id]).await
}

/// A recorded change of any kind.
struct Listed<'a> {
    id: &'a DeploymentId,
    kind: ChangeKind,
    service: &'a str,
    name: &'a str,
    time: Time,
}

/// Lists deployments and other changes together, the newest first.
fn all_changes(found: &DeploymentsResult) -> Vec<Listed<'_>> {
    let deployments = found.deployments.iter().map(|row| Listed {
        id: &row.id,
        kind: ChangeKind::Deploy,
        service: &row.service,
        name: &row.version,
        time: row.time,
    });
    let others = found.changes.iter().map(|row| Listed {
        id: &row.id,
        kind: row.kind,
        service: &row.service,
        name: row.version.as_ref().unwrap_or(&row.message),
        time: row.time,
    });
    let mut all = Vec::from_iter(deployments.chain(others));
    all.sort_by_key(|it| std::cmp::Reverse(it.time));
    all
}

/// Gives the brief's verdict on the changes that were asked about, or else on those of the likeliest service.
async fn about_changes(
    session: &mut Session,
    briefing: &Briefing,
    named: Option<&str>,
    question: &Question,
) -> Result<()> {
    let brief = &briefing.incident.brief;
    let (versions, kinds) = (&question.values[..], &question.kinds);
    let is_any = versions.is_empty() && kinds.is_empty();
    let likeliest = brief.changes.first().map(|it| it.service.as_str());
    let service = named.or(likeliest.filter(|_| is_any));
    let listed = session.query(GetDeployments::of(service)).await?;
    let bare = |version: &str| version.to_lowercase().trim_start_matches('v').to_owned();
    let mut asked = all_changes(&listed.output);
    asked.retain(|row| {
        (versions.is_empty() || versions.iter().any(|it| bare(it) == bare(row.name)))
            && (kinds.is_empty() || kinds.contains(&row.kind))
    });
    let mut weighed = Vec::from_iter(brief.changes.iter().filter(|change| {
        service.is_none_or(|service| change.service == service)
            && (is_any || asked.iter().any(|row| *row.id == change.id))
    }));
    if let Some(first) = weighed.first().filter(|_| versions.is_empty()) {
        let service = first.service.clone();
        weighed.retain(|it| it.service == service);
    }
    weighed.truncate(MAX_CHANGES);
    if weighed.is_empty() {
        let what = match (service, versions) {
            (Some(service), []) => format!(" to {service}"),
            (None, []) => String::new(),
            _ => format!(" to {}", versions.join(" or ")),
        };
        let what = if kinds.is_empty() {
            what
        } else {
            format!("{what} of that kind")
        };
        let text = match asked.first() {
            None => {
                format!("I cannot tell: I listed the recorded changes, and there is none{what}.")
            }
            Some(last) => format!(
                "Unlikely to be the cause: I weighed the recorded changes{what}, and the brief suspects none. The last is {} on {} at {} UTC.",
                last.name,
                last.service,
                format::near(last.time, briefing.incident.opened_at)
            ),
        };
        return session.say(text, &[listed.evidence_id]).await;
    }
    for change in weighed {
        let opened = session.query(GetDeployments::by_id(&change.id)).await?;
        // A likely change has no reason of its own: it is the main evidence against its service.
        let reason = change.reason.as_deref().or_else(|| {
            brief
                .suspects
                .iter()
                .find(|suspect| suspect.service == change.service)
                .map(main_claim)
        });
        // A bare yes or no would be ambiguous, as the question may have been put either way round.
        let verdict = match change.blame {
            Blame::Likely => "Likely the cause",
            Blame::Unclear => "Possibly the cause",
            Blame::Unlikely => "Unlikely to be the cause",
        };
        let text = format!("{verdict}. {}", reason.unwrap_or_default());
        session
            .say(text, &[briefing.evidence_id.clone(), opened.evidence_id])
            .await?;
    }
    Ok(())
}
