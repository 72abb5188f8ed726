//! Finds what a rollback's target lacks, or needs, that has changed since it ran.

use sitrep_model::Share;
use sitrep_model::format::clip;

use super::figures::{Figures, Traffic};
use crate::stats::surprise;

/// Matches a whole SQL statement that changes a schema. A comment may come first.
pub const SCHEMA_CHANGE: &str = r"(?i)\s*(/\*.*\*/\s*|--[^\n]*\n\s*)*(alter|drop|rename|create)\s+(or\s+replace\s+)?(table|type|view|materialized\s+view|schema|function|procedure|unique\s+index)\b.*";

/// The [`surprise`] from which an absence is no chance: p = 0.05. It is a warning, so the bar is low.
const TELLING_ABSENCE: f64 = 1.3;
/// An endpoint with fewer requests is not yet in use.
const MIN_REQUESTS: f64 = 2.0;
const NAMES_SHOWN: usize = 3;
const NAME_LENGTH: usize = 80;

/// Checks whether a statement that matches [`SCHEMA_CHANGE`] changes anything that lasts. Many services make sure of
/// their tables at every start.
pub fn is_lasting_schema_change(statement: &str) -> bool {
    let words = Vec::from_iter(statement.split_whitespace().map(str::to_lowercase));
    let is_idempotent = words
        .windows(5)
        .any(|words| words == ["create", "table", "if", "not", "exists"]);
    !is_idempotent
}

/// Checks whether a name says what was asked for. A request that matched no route has only its method.
fn is_routed(endpoint: &str) -> bool {
    let rest = endpoint.strip_prefix("HTTP ").unwrap_or(endpoint);
    let is_method = [
        "", "HTTP", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "_OTHER",
    ]
    .contains(&rest);
    !is_method && !endpoint.ends_with(" NOT_FOUND") && !endpoint.ends_with(" UNKNOWN")
}

/// Lists what callers use now and the target never served, the busiest first. It leaves out what the target may have
/// missed by chance, as it served few requests.
pub fn never_served<'a>(current: &'a Traffic, target: &Traffic) -> Vec<&'a Figures> {
    let of_target = Share {
        bad: 0,
        of: target.requests().round() as usize,
    };
    let is_missing = |row: &&Figures| {
        let share = Share {
            bad: row.requests.round() as usize,
            of: current.requests().round() as usize,
        };
        is_routed(&row.name)
            && row.requests >= MIN_REQUESTS
            && target.row(&row.name).is_none()
            && surprise(share, of_target) >= TELLING_ABSENCE
    };
    let mut missing = Vec::from_iter(current.rows.iter().filter(is_missing));
    missing.sort_by(|a, b| b.requests.total_cmp(&a.requests));
    missing
}

/// Lists what the target called with success, that its service no longer calls and that answers nobody else.
/// `own` and `everyone` are the recent calls of that service and of all services.
pub fn gone_dependencies<'a>(
    target: &'a Traffic,
    own: &Traffic,
    everyone: &Traffic,
) -> Vec<&'a Figures> {
    let answers = |calls: &Figures| calls.requests - calls.failures() >= 1.0;
    let is_gone = |calls: &&Figures| {
        !calls.name.is_empty()
            && calls.requests >= MIN_REQUESTS
            && answers(calls)
            && own.row(&calls.name).is_none()
            && !everyone.row(&calls.name).is_some_and(answers)
    };
    target.rows.iter().filter(is_gone).collect()
}

/// Names the first few, and counts the rest.
pub fn names(rows: &[&Figures]) -> String {
    let shown = rows.iter().take(NAMES_SHOWN);
    let mut names = Vec::from_iter(shown.map(|row| clip(&row.name, NAME_LENGTH)));
    if rows.len() > NAMES_SHOWN {
        names.push(format!("{} more", rows.len() - NAMES_SHOWN));
    }
    match names.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}
