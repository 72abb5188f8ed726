//! Searches and pages the incidents.

use futures::TryStreamExt;
use sitrep_model::{Found, Incident, IncidentId, Result, View};
use sitrep_sqlite::store_error;
use sqlx::SqliteExecutor;

use super::store::{IN_ORDER, incident_from};

/// Checks whether an incident meets the view's conditions. Each of `words` has to be somewhere in it.
fn matches(incident: &Incident, view: &View, words: &[String]) -> bool {
    let filter = view.incidents;
    let commander = incident.commander.as_ref().map(|it| it.name.as_str());
    let texts = [
        incident.id.as_str(),
        &incident.title,
        &incident.service,
        incident.environment.as_deref().unwrap_or_default(),
        commander.unwrap_or_default(),
    ];
    let text = texts.join("\n").to_lowercase();
    // A merged incident is listed only for someone who searches.
    (incident.merged_into.is_none() || !words.is_empty())
        && filter.severity.is_none_or(|it| it == incident.severity)
        && filter
            .resolved
            .is_none_or(|it| it == incident.is_resolved())
        && words.iter().all(|word| text.contains(word))
}

/// Tests each row here, as SQLite folds the case of ASCII alone.
pub(super) async fn search(
    db: impl SqliteExecutor<'_>,
    view: &View,
    only: Option<&IncidentId>,
    limit: usize,
) -> Result<Found<Incident>> {
    let query = view.query.as_deref().unwrap_or_default().to_lowercase();
    let words: Vec<String> = query.split_whitespace().map(str::to_owned).collect();
    let mut found = Found {
        total: 0,
        items: Vec::new(),
        partial: false,
    };
    let mut rows = sqlx::query(IN_ORDER)
        .bind(-1)
        .try_map(incident_from)
        .fetch(db);
    while let Some(incident) = rows.try_next().await.map_err(store_error)? {
        if only.is_some_and(|only| *only != incident.id) || !matches(&incident, view, &words) {
            continue;
        }
        found.total += 1;
        if found.total > view.skip.unwrap_or(0) && found.items.len() < limit {
            found.items.push(incident);
        }
    }
    Ok(found)
}
