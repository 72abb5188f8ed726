//! Reads from a brief where an incident's fault starts, in which version, and when it showed.

use indexmap::IndexSet;
use sitrep_model::{Brief, Cause, MINUTE, Suspect, SuspectKind, Window};

const MAX_CALLERS: usize = 2;

fn likeliest(brief: &Brief) -> Option<&Suspect> {
    brief.suspects.iter().find(|suspect| !suspect.unrelated)
}

/// Lists the services to look for the fault in, likeliest first. A database has no version to judge, and a service
/// that is down shows nothing, so their callers come next.
pub fn origins(brief: &Brief, incident_service: &str) -> Vec<String> {
    let mut services = IndexSet::new();
    if let Some(suspect) = likeliest(brief) {
        if suspect.kind == SuspectKind::Service {
            services.insert(suspect.service.as_str());
        }
        let calls = brief.map.edges.iter();
        let troubled = calls.filter(|edge| edge.troubled && edge.to == suspect.service);
        services.extend(troubled.map(|edge| edge.from.as_str()).take(MAX_CALLERS));
    }
    services.insert(incident_service);
    services.into_iter().map(str::to_owned).collect()
}

/// Returns the service's version, if its deployment is the likely cause.
pub fn faulty_version(brief: &Brief, service: &str) -> Option<String> {
    let Cause::Deploy { id } = &likeliest(brief)?.cause else {
        return None;
    };
    let weighed = brief.changes.iter().find(|it| it.change.id == *id)?;
    let release = &weighed.change.release;
    (release.service == service).then(|| release.version.clone())
}

/// Returns the episode up to the end of the service's symptoms, so that its recovery does not dilute the figures.
pub fn trouble_window(brief: &Brief, service: &str) -> Window {
    let episode = brief.episode;
    let own = brief.symptoms.iter().filter(|it| it.service == service);
    let end = own.map(|it| it.until.unwrap_or(episode.to)).max();
    let to = end.filter(|end| episode.from < *end).unwrap_or(episode.to);
    Window {
        to: to.min(episode.to),
        ..episode
    }
    .aligned(MINUTE)
}
