//! The words and the links for checks and verdicts. The server writes them, so that page, route and command agree.

use sitrep_analysis::outliers::VERSION;
use sitrep_analysis::signature::Outcome;
use sitrep_model::format::{self, clip};
use sitrep_model::{
    CheckFigures, CheckKind, CheckSubject, CheckVerdict, Claim, ENDPOINT_KEY, Filter, FixVerdict,
    Incident, IncidentId, IncidentSignature, Matcher, Metric, Operator, Place, Problem,
    SignatureCheck, Tab, View, shell_word,
};
use sitrep_telemetry::VersionSeen;

use crate::checks::{EXCEPTION_KEY, Scope};

/// Returns the line that judges the version in the shell's `$VERSION`.
pub(crate) fn verify_command(id: &IncidentId) -> String {
    format!(
        "sitrep verify {} --version \"$VERSION\"",
        shell_word(id.as_str())
    )
}

pub(super) fn no_signature(incident: &Incident) -> Problem {
    Problem::conflict(
        format!(
            "The incident {} has no signature, so no version can be judged by it",
            incident.id
        ),
        "No check was found that fires on the incident and is quiet before it. Add one on the incident's page.",
    )
}

/// Returns what tells a check from the others of its signature.
pub(super) fn key(subject: &CheckSubject) -> String {
    format!(
        "{} {:?} {}",
        subject.kind.name(),
        subject.text,
        subject.filter
    )
    .trim_end()
    .to_owned()
}

/// Names the requests of a filter, such as `POST /pay where currency="JPY"`.
fn requests_of(filter: &Filter) -> String {
    match filter.0.split_first() {
        Some((first, rest)) if first.key == ENDPOINT_KEY && first.operator == Operator::Equal => {
            format!(
                "{}{}",
                clip(&first.value, 100),
                Filter(rest.to_vec()).clause()
            )
        }
        _ => format!("any request{}", filter.clause()),
    }
}

pub(super) fn title(subject: &CheckSubject) -> String {
    let requests = requests_of(&subject.filter);
    let text = clip(&subject.text, 100);
    match subject.kind {
        CheckKind::Errors => format!("Errors on {requests}"),
        CheckKind::Latency => format!("Slowness on {requests}"),
        CheckKind::Exception => format!("{text} on {requests}"),
        CheckKind::Log => format!("Log “{text}” for {requests}"),
    }
}

pub(super) fn threshold(check: &SignatureCheck) -> String {
    format::value(check.threshold, check.subject.kind.unit())
}

/// Gives all that is needed to write the check again.
pub(super) fn described(check: &SignatureCheck) -> String {
    format!("{}, above {}", title(&check.subject), threshold(check))
}

pub(super) fn requests(count: usize) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} request{plural}", format::grouped(count as f64, 0))
}

/// Gives a figure with what is behind it, such as `18% of 2,400 requests`.
pub(super) fn figure(kind: CheckKind, figures: &CheckFigures) -> String {
    let value = format::value(figures.value, kind.unit());
    match (kind, figures.requests) {
        (_, 0) => "no requests".to_owned(),
        (CheckKind::Latency, count) => format!("p95 {value} over {}", requests(count)),
        (_, count) => format!("{value} of {}", requests(count)),
    }
}

pub(super) fn outcome(check: &SignatureCheck, figures: &CheckFigures, outcome: Outcome) -> String {
    let kind = check.subject.kind;
    let figure = figure(kind, figures);
    let threshold = threshold(check);
    let needed = requests(check.requests_needed);
    let in_incident = match check.incident.requests {
        0 => String::new(),
        _ => format!(
            " The incident had {}.",
            format::value(check.incident.value, kind.unit())
        ),
    };
    match outcome {
        Outcome::Fires => format!("{figure}, above the threshold of {threshold}.{in_incident}"),
        Outcome::Quiet => format!("{figure}, within the threshold of {threshold}.{in_incident}"),
        Outcome::TooFewRequests => {
            format!(
                "the check needs {needed}, and has had {}.",
                figures.requests
            )
        }
        Outcome::MayBeChance => {
            format!("{figure}, above the threshold of {threshold}, but too few to rule out chance.")
        }
        Outcome::TooFewSucceeded => format!(
            "{} of {} failed, and the check needs {needed} that succeed.",
            figures.failed,
            requests(figures.requests)
        ),
        Outcome::NoLogs => {
            "none of this version's logs have arrived, so the line cannot be ruled out.".to_owned()
        }
    }
}

pub(super) fn unanswered(problem: &Problem) -> String {
    format!(
        "it could not be measured. {}.",
        problem.message.trim_end_matches('.')
    )
}

/// States the verdict with the first check that decides it. `judged` names the version, and `checks` is not empty.
pub(super) fn conclusion(judged: &str, verdict: FixVerdict, checks: &[CheckVerdict]) -> Claim {
    let finding = match verdict {
        FixVerdict::Fixed => format!("The fault is fixed in {judged}."),
        FixVerdict::Back => format!("The fault is back in {judged}."),
        FixVerdict::NotExercised => format!("The fault was not exercised in {judged}."),
    };
    match checks.iter().find(|it| it.verdict == verdict) {
        Some(check) => Claim::new(
            format!("{finding} {}: {}", check.title, check.claim.text),
            &check.claim.link,
        ),
        None => Claim::new(
            format!(
                "{finding} No check fires on the incident itself, so their quiet proves nothing."
            ),
            &checks[0].claim.link,
        ),
    }
}

/// Says why quiet checks may not be this version's doing, if there is a reason. It follows another sentence.
pub(super) fn caveat(signature: &IncidentSignature, is_later: bool) -> &'static str {
    if !is_later {
        " This version is no newer than the incident."
    } else if signature.faulty_version.is_none() {
        " No deployment was blamed for the incident, so its cause may only be absent for now."
    } else {
        ""
    }
}

/// Says that a version has no telemetry. The newest that has some shows how versions are spelled.
pub(super) fn unseen(
    judged: &str,
    problem: Option<&Problem>,
    newest: Option<&VersionSeen>,
) -> String {
    let detail = match (problem, newest) {
        (Some(problem), _) => format!(" {}.", problem.message.trim_end_matches('.')),
        (None, Some(newest)) => format!(
            " The newest version with any is {}.",
            clip(&newest.version, 60)
        ),
        (None, None) => String::new(),
    };
    format!("There is no telemetry from {judged}.{detail}")
}

/// Returns the address of the chart, the traces or the logs behind a check's figure.
pub(super) fn link(subject: &CheckSubject, scope: Scope) -> String {
    let mut view = View {
        environment: scope.service.environment.name_in_url(),
        window: Some(scope.window),
        filter: subject.filter.clone(),
        tab: Tab::Metrics,
        ..View::at(Place::Service(scope.service.name.clone()))
    };
    match subject.kind {
        CheckKind::Errors => view.metric = Some(Metric::ErrorRate),
        CheckKind::Latency => view.metric = Some(Metric::P95Latency),
        CheckKind::Exception => {
            view.tab = Tab::Traces;
            view.group_by = Some(EXCEPTION_KEY.to_owned());
        }
        CheckKind::Log => {
            view.tab = Tab::Logs;
            view.filter = Filter::NONE;
            view.query = Some(subject.text.clone());
        }
    }
    if let Some(version) = scope.version {
        view.filter = view
            .filter
            .with(Matcher::new(VERSION, Operator::Equal, version));
    }
    view.href()
}
