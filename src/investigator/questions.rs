//! Answers the usual questions about an incident, which it recognises by keyword, by querying again.

use sitrep_analysis::outliers::{is_place, place_name};
use sitrep_model::results::{DependencyRow, OutlierRow};
use sitrep_model::{Blame, MapRole, Metric, Problem, Result, Share, format};

use super::briefing::{Briefing, SIGNIFICANT_GROWTH, main_claim};
use super::session::Session;
use crate::tools::get_deployments::GetDeployments;
use crate::tools::get_investigation_context::GetInvestigationContext;
use crate::tools::get_service::GetService;
use crate::tools::search_traces::SearchTraces;

/// The multiple of its baseline up to which traffic is no spike.
const ORDINARY_TRAFFIC: f64 = 1.5;
const MAX_SERVICES: usize = 3;
const MAX_LINKS: usize = 3;

/// A cause that a question can ask about.
#[derive(Clone, Copy)]
enum Topic {
    Change,
    Location,
    Database,
    Dependency,
    Traffic,
}

/// The words for each topic, without a final "s". A question on several topics is answered in this order.
const KEYWORDS: [(Topic, &str); 5] = [
    (
        Topic::Change,
        "deploy deployed deployment release rollout version rollback config configuration flag change changed",
    ),
    (
        Topic::Location,
        "zone az region pod host node instance datacenter cluster",
    ),
    (Topic::Database, "database db sql"),
    (
        Topic::Dependency,
        "dependency dependencie downstream upstream callee provider",
    ),
    (
        Topic::Traffic,
        "traffic spike load surge busy volume demand",
    ),
];

/// A question, in lower case.
struct Question(String);

impl Question {
    fn has_word(&self, singular: &str) -> bool {
        words(&self.0).any(|word| without_plural(word) == singular)
    }

    fn topics(&self) -> Vec<Topic> {
        let asked = KEYWORDS
            .iter()
            .filter(|(_, keywords)| keywords.split(' ').any(|keyword| self.has_word(keyword)));
        asked.map(|(topic, _)| *topic).collect()
    }

    /// Checks for the service's whole name or its first word, as people say "payments" for payment-service.
    fn names(&self, service: &str) -> bool {
        let name = service.to_lowercase();
        let first_word = words(&name).next().unwrap_or_default();
        self.0.contains(&name)
            || (first_word.len() > 3 && self.has_word(without_plural(first_word)))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphabetic())
}

fn without_plural(word: &str) -> &str {
    word.strip_suffix('s').unwrap_or(word)
}

pub async fn answer(session: &mut Session, question: &str) -> Result<()> {
    let question = Question(question.to_lowercase());
    let topics = question.topics();
    let mut services = session.call(GetInvestigationContext {}).await?.services;
    services.retain(|service| question.names(service));
    services.truncate(MAX_SERVICES);
    if topics.is_empty() && services.is_empty() {
        let text = "I have no rule for that question. I can check traffic, a database, a dependency or any \
            service by its name, a zone or pod, and the recent changes.";
        return session.say(text, &[]).await;
    }
    let briefing = Briefing::read(session).await?;
    if topics.is_empty() {
        for service in &services {
            about_service(session, service).await?;
        }
    }
    for topic in topics {
        match topic {
            Topic::Change => about_changes(session, &briefing).await?,
            Topic::Location => about_locations(session, &briefing).await?,
            Topic::Database => about_databases(session, &briefing).await?,
            Topic::Dependency => about_dependencies(session, &briefing).await?,
            Topic::Traffic => about_traffic(session, &briefing).await?,
        }
    }
    Ok(())
}

async fn about_traffic(session: &mut Session, briefing: &Briefing) -> Result<()> {
    let (service, metric) = match briefing.main_symptom() {
        Some(symptom) => (&symptom.service, &symptom.metric),
        None => (&briefing.incident.service, &Metric::ErrorRate),
    };
    let traffic = briefing
        .compare(session, service, &Metric::RequestRate)
        .await?;
    let symptom = briefing.compare(session, service, metric).await?;
    let label = metric.label().to_lowercase();
    let text = match traffic.growth().zip(symptom.growth()) {
        None => format!(
            "I cannot tell: traffic is {}, and the {label} is {}.",
            traffic.figures(),
            symptom.figures()
        ),
        Some((traffic_growth, symptom_growth)) => {
            let verdict = if symptom_growth < SIGNIFICANT_GROWTH {
                format!("The {label} has not risen much.")
            } else if traffic_growth > ORDINARY_TRAFFIC {
                "Possibly: traffic has risen too.".to_owned()
            } else {
                format!("Unlikely: traffic has changed far less than the {label} has.")
            };
            format!(
                "{verdict} The {label} is {} its baseline, at {}. Traffic is {} its baseline, at {}.",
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

async fn about_databases(session: &mut Session, briefing: &Briefing) -> Result<()> {
    let service = briefing.most_affected_service();
    let found = session.query(GetService::named(service)).await?;
    let databases = found.output.dependencies.databases;
    let mut links = found.output.dependencies.links;
    links.retain(|link| link.calls > 0 && databases.contains(&link.to));
    let (troubled, fine): (Vec<_>, Vec<_>) = links.into_iter().partition(|link| link.troubled);
    let text = if !troubled.is_empty() {
        format!(
            "Possibly: {service}'s database calls got worse, because of the database or the queries. {}.",
            describe_links(&troubled)
        )
    } else if fine.is_empty() {
        format!(
            "I cannot tell: no sampled trace in the window shows a database call from {service}."
        )
    } else if fine[0].role == Some(MapRole::Unjudged) {
        format!(
            "I cannot tell: there are no baseline traces. {}.",
            describe_links(&fine)
        )
    } else {
        format!(
            "Unlikely: no database call from {service} fails more or takes longer than before. {}.",
            describe_links(&fine)
        )
    };
    session.say(text, &[found.evidence_id]).await
}

async fn about_dependencies(session: &mut Session, briefing: &Briefing) -> Result<()> {
    let service = &briefing.incident.service;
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
            "Unlikely: no call from {service} fails more or takes longer than before. {}.",
            describe_links(&fine)
        )
    } else if troubled
        .iter()
        .any(|link| matches!(link.role, Some(MapRole::Causes | MapRole::Inherits)))
    {
        format!(
            "Likely: the problem comes from a dependency of {service}. {}.",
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

async fn about_service(session: &mut Session, service: &str) -> Result<()> {
    let found = session.query(GetService::named(service)).await?;
    let verdict = match found.output.dependencies.role {
        Some(MapRole::Causes) => format!("Likely: the problem starts in {service}."),
        Some(MapRole::Inherits) => {
            format!("Unlikely: {service} is affected by a dependency, and is not the source.")
        }
        Some(MapRole::Fine) => format!("Unlikely: the traces show no change in {service}."),
        Some(MapRole::Troubled) => {
            format!("Possibly: {service} is degraded, for no known reason.")
        }
        Some(MapRole::Silent) => format!("I cannot tell: {service} has stopped reporting."),
        Some(MapRole::Unjudged) | None => {
            format!("I cannot tell: there are too few traces of {service}.")
        }
    };
    let health = &found.output.health;
    let figure = |metric: Metric| {
        format::value_or_none(
            health.reading(&metric).and_then(|reading| reading.value),
            metric.unit(),
        )
    };
    let text = format!(
        "{verdict} Error rate: {}. p95: {}.",
        figure(Metric::ErrorRate),
        figure(Metric::P95Latency)
    );
    session.say(text, &[found.evidence_id]).await
}

async fn about_locations(session: &mut Session, briefing: &Briefing) -> Result<()> {
    let service = briefing.most_affected_service();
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
        Some(OutlierRow {
            key,
            value,
            with,
            without,
            ..
        }) => format!(
            "Likely: {} of {service}'s sampled requests in {} fail or are slow, compared with {} elsewhere.",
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
            "Unlikely: {} of {service}'s sampled requests fail or are slow, and no zone, host or pod named in its spans stands out.",
            requests.percent()
        ),
    };
    session.say(text, &[found.evidence_id]).await
}

/// Gives the brief's verdict on the likeliest change, and on the other changes to the same service.
async fn about_changes(session: &mut Session, briefing: &Briefing) -> Result<()> {
    let brief = &briefing.incident.brief;
    let Some(likeliest) = brief.changes.first() else {
        let listed = session.query(GetDeployments::default()).await?;
        let text = "No change is suspected: either none was recorded in the hours before, or nothing got worse.";
        return session.say(text, &[listed.evidence_id]).await;
    };
    for change in brief
        .changes
        .iter()
        .filter(|change| change.service == likeliest.service)
    {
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
