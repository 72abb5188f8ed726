//! Findings from logs: new errors, complaints about another service, crashes, and logs that stop.

use std::collections::BTreeMap;

use sitrep_model::format::{self, clip, clip_middle};
use sitrep_model::{Claim, Level, Pattern, Trend};

use super::context::Context;
use super::finding::{Finding, FindingKind, Strength};
use super::observed::Observed;
use crate::patterns::is_notable;

/// The lines that an error needs to make a suspect, as every busy service logs a few odd ones.
const MIN_ERROR_LINES: usize = 5;
/// The same, as a share of its service's lines.
const MIN_ERROR_SHARE: f64 = 0.002;
/// What clients, proxies and load balancers say when they cannot get an answer, in lower case.
const CALL_FAILURES: [&str; 22] = [
    "connect",
    "refused",
    "reset by peer",
    "broken pipe",
    "timeout",
    "timed out",
    "deadline",
    "unavailable",
    "unreachable",
    "no server",
    "no instance",
    "no healthy",
    "no endpoint",
    "no such host",
    "unknownhost",
    "enotfound",
    "resolve",
    "dial",
    "upstream",
    "bad gateway",
    "circuit",
    "not respond",
];
/// What runtimes and frameworks print as a process dies or fails to start, in lower case.
const CRASHES: [&str; 11] = [
    "application failed to start",
    "application run failed",
    "cancelling refresh attempt",
    "address already in use",
    "eaddrinuse",
    "outofmemoryerror",
    "heap out of memory",
    "segmentation fault",
    "core dumped",
    "worker failed to boot",
    "fatal error: ",
];

/// A new warning or error in which a service says that it cannot reach another.
pub struct Complaint<'a> {
    pub pattern: &'a Pattern,
    pub about: &'a str,
}

fn has_risen(pattern: &Pattern) -> bool {
    matches!(pattern.trend, Trend::New | Trend::Surging) && is_notable(pattern)
}

fn contains_any(template: &str, phrases: &[&str]) -> bool {
    let text = template.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Checks whether `text` has a service's name as a word of its own. In a host's name it may be followed by a dot.
fn names(text: &str, service: &str) -> bool {
    let in_word = |letter: char| letter.is_alphanumeric() || matches!(letter, '-' | '_');
    text.match_indices(service).any(|(start, _)| {
        let before = &text[..start];
        // After a dot it is a package, and after one slash a path.
        let is_part = before.ends_with(in_word)
            || before.ends_with('.')
            || (before.ends_with('/') && !before.ends_with("//"));
        !is_part && !text[start + service.len()..].starts_with(in_word)
    })
}

pub fn complaints(observed: &Observed) -> Vec<Complaint<'_>> {
    let mut found = Vec::new();
    for pattern in &observed.patterns.items {
        if pattern.level < Level::Warn
            || !has_risen(pattern)
            || !contains_any(&pattern.template, &CALL_FAILURES)
        {
            continue;
        }
        let others = observed
            .services
            .iter()
            .filter(|name| **name != pattern.service);
        let named = others.filter(|name| names(&pattern.template, name));
        found.extend(named.map(|about| Complaint { pattern, about }));
    }
    found
}

pub fn findings(context: &Context) -> Vec<Finding> {
    let patterns = &context.observed.patterns.items;
    let mut findings = named_services(context);
    findings.extend(
        patterns
            .iter()
            .filter_map(|pattern| crash(context, pattern)),
    );
    findings.extend(
        patterns
            .iter()
            .filter_map(|pattern| new_error(context, pattern)),
    );
    let has_symptom =
        !findings.is_empty() || context.observed.shifts.iter().any(|it| !it.is_surge());
    findings.extend(stopped(context, has_symptom));
    findings
}

fn times(context: &Context, count: usize) -> String {
    let about = if context.observed.patterns.estimated {
        "about "
    } else {
        ""
    };
    format!("{about}{}", format::count(count, "time"))
}

fn claim(context: &Context, pattern: &Pattern, text: String) -> Claim {
    Claim::new(
        text,
        context
            .observed
            .links
            .logs(&pattern.service, pattern.query()),
    )
}

fn named_services(context: &Context) -> Vec<Finding> {
    let mut by_name: BTreeMap<&str, Vec<&Pattern>> = BTreeMap::new();
    for Complaint { pattern, about } in &context.complaints {
        by_name.entry(about).or_default().push(pattern);
    }
    let finding = |(name, patterns): (&str, Vec<&Pattern>)| {
        let lines: usize = patterns.iter().map(|it| it.count).sum();
        let most = patterns.into_iter().max_by_key(|it| it.count)?;
        let text = format!(
            "{} logged {} that it cannot reach {name}: \"{}\".",
            most.service,
            times(context, most.count),
            clip_middle(&most.template, 140)
        );
        let strength = if lines >= MIN_ERROR_LINES {
            Strength::Sign(lines as f64)
        } else {
            Strength::Supporting
        };
        Some(Finding::new(
            name,
            FindingKind::NamedInLogs,
            strength,
            claim(context, most, text),
        ))
    };
    by_name.into_iter().filter_map(finding).collect()
}

/// Reports a crash. A process dies only once, so a single line counts.
fn crash(context: &Context, pattern: &Pattern) -> Option<Finding> {
    let Pattern {
        service, template, ..
    } = pattern;
    let is_fatal = pattern.level == Level::Fatal
        && (template.starts_with("panic") || has_stopped(context, service));
    let is_grave = pattern.level >= Level::Warn || pattern.level == Level::Unset;
    if pattern.trend != Trend::New || !(is_fatal || is_grave && contains_any(template, &CRASHES)) {
        return None;
    }
    let text = format!(
        "{service} logged a crash {}: \"{}\".",
        times(context, pattern.count),
        clip_middle(template, 140)
    );
    let strength = Strength::Sign(pattern.count as f64);
    Some(Finding::new(
        service,
        FindingKind::CrashLogs,
        strength,
        claim(context, pattern, text),
    ))
}

/// Reports an error or a warning that a service did not log before, or logs far more often.
fn new_error(context: &Context, pattern: &Pattern) -> Option<Finding> {
    if pattern.level < Level::Warn || !has_risen(pattern) {
        return None;
    }
    let Pattern { service, count, .. } = pattern;
    let times = times(context, *count);
    let template = clip(&pattern.template, 120);
    let is_error = pattern.level >= Level::Error;
    let (article, noun) = if is_error {
        ("an", "error")
    } else {
        ("a", "warning")
    };
    let text = match pattern.baseline_count {
        0 => format!("{service} logged a new {noun} {times}: \"{template}\"."),
        before => format!(
            "{service} logged {article} {noun} {times} ({before} in the baseline): \"{template}\"."
        ),
    };
    let own = context
        .observed
        .patterns
        .items
        .iter()
        .filter(|other| other.service == *service);
    let lines: usize = own.map(|other| other.count).sum();
    let is_common = *count >= MIN_ERROR_LINES && *count as f64 >= MIN_ERROR_SHARE * lines as f64;
    let is_felt = is_error || context.symptoms_of(service).next().is_some();
    let strength = if is_common && is_felt {
        Strength::Sign(*count as f64)
    } else {
        Strength::Supporting
    };
    Some(Finding::new(
        service,
        FindingKind::ErrorLogs,
        strength,
        claim(context, pattern, text),
    ))
}

fn has_stopped(context: &Context, service: &str) -> bool {
    context
        .observed
        .stopped_logging
        .iter()
        .any(|(name, _)| name == service)
}

/// Reports the services that stopped logging. Several at once are more likely idle, or have lost their log shipper.
fn stopped(context: &Context, has_symptom: bool) -> Vec<Finding> {
    let serves = |service: &str| {
        context.reporting().any(|(name, _)| name == service)
            || context.silent_since(service).is_some()
    };
    let stopped = Vec::from_iter(
        context
            .observed
            .stopped_logging
            .iter()
            .filter(|(name, _)| !serves(name)),
    );
    let strength = if stopped.len() == 1 && has_symptom {
        Strength::Sign(0.0)
    } else {
        Strength::Supporting
    };
    let finding = |(service, last): &(String, sitrep_model::Time)| {
        let text = format!(
            "{service} has logged nothing since {}.",
            context.format_time(*last)
        );
        let claim = Claim::new(text, context.observed.links.logs(service, String::new()));
        Finding::new(service, FindingKind::LogsStopped, strength, claim)
    };
    stopped.into_iter().map(finding).collect()
}
