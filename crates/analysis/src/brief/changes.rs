//! Weighs each change by its service, by its timing, and by how its version compares with the one before.

use std::ops::RangeInclusive;

use sitrep_model::format::{capitalised, clip, duration};
use sitrep_model::{
    Blame, ChangeKind, Claim, Deployment, MINUTE, ModelChange, Origin, Span, SuspectKind, Time,
    TimeDelta, WeighedChange, Window,
};

use super::candidates::Candidate;
use super::context::Context;
use super::finding::FindingKind;
use super::gauge::Resource;
use super::regression::fails_more;
use super::symptoms;
use crate::cluster::Fault;
use crate::outliers;
use crate::stats::{SIGNIFICANT, surprise};

/// The time within which a bad change usually shows, as it rolls out.
const ROLLOUT_TIME: TimeDelta = TimeDelta::minutes(5);
/// A change that has run well for this long is an unlikely cause.
const SOAK_TIME: TimeDelta = TimeDelta::minutes(15);
/// Events closer than this cannot be ordered, as onsets are known only to the minute.
const RESOLUTION: TimeDelta = TimeDelta::minutes(2);
/// The sampled requests that a version needs to be compared with another.
const MIN_REQUESTS_PER_VERSION: usize = 5;
const MAX_CHANGES: usize = 8;

/// Names a change for use in a sentence, such as `deployment v2.31`.
pub fn name(change: &Deployment) -> String {
    if let Some(ModelChange { from, to }) = change.model_change() {
        return format!(
            "change of model from {} to {}",
            clip(from, 60),
            clip(to, 60)
        );
    }
    let release = &change.release;
    match change.kind {
        ChangeKind::Deploy => format!("deployment {}", clip(&release.version, 40)),
        kind => {
            let title = if release.version.is_empty() {
                &release.message
            } else {
                &release.version
            };
            format!("{} \"{}\"", kind.label().to_lowercase(), clip(title, 40))
        }
    }
}

/// Names a change with its time, such as `deployment v2.31 at 13:45 UTC`.
pub fn name_with_time(context: &Context, change: &Deployment) -> String {
    format!(
        "{} at {}",
        name(change),
        context.format_time(change.release.time)
    )
}

/// How likely one change is to be the cause, and why.
struct Assessment {
    blame: Blame,
    /// The end of a sentence whose subject is the change.
    reason: String,
    /// The view that shows the reason, if the change's own view does not.
    link: Option<String>,
}

impl Assessment {
    fn new(blame: Blame, reason: impl Into<String>) -> Assessment {
        Assessment {
            blame,
            reason: reason.into(),
            link: None,
        }
    }

    /// Follows the reason with a claim, and takes over its link.
    fn citing(blame: Blame, reason: &str, claim: Claim) -> Assessment {
        Assessment {
            blame,
            reason: format!("{reason} {}", claim.text),
            link: Some(claim.link),
        }
    }
}

/// The first version that telemetry showed may have been live for years.
fn is_first_sighting(change: &Deployment) -> bool {
    change.kind == ChangeKind::Deploy
        && change.previous_version.is_none()
        && change.release.origin == Origin::Telemetry
}

/// Weighs the recent changes, and returns the likeliest first.
pub fn weigh(context: &Context, candidates: &[Candidate]) -> Vec<WeighedChange> {
    let weigh_one = |change: &Deployment| {
        let Assessment {
            blame,
            reason,
            link,
        } = match candidates
            .iter()
            .find(|candidate| candidate.service == change.release.service)
        {
            Some(candidate) => assess_on_candidate(context, change, candidate),
            None => assess_elsewhere(context, change, candidates),
        };
        let text = format!(
            "{} on {} at {} {reason}",
            capitalised(&name(change)),
            change.release.service,
            context.format_time(change.release.time)
        );
        let link = link.unwrap_or_else(|| context.observed.links.change(change));
        WeighedChange {
            change: change.clone(),
            blame,
            reason: Claim { text, link },
            named_files: None,
        }
    };
    let mut weighed: Vec<WeighedChange> = context
        .observed
        .changes
        .iter()
        .filter(|change| !is_first_sighting(change))
        .map(weigh_one)
        .collect();
    weighed.sort_by_key(|change| change.blame);
    weighed.truncate(MAX_CHANGES);
    weighed
}

/// Assesses a change to a suspected service.
fn assess_on_candidate(
    context: &Context,
    change: &Deployment,
    candidate: &Candidate,
) -> Assessment {
    let time = change.release.time;
    if let Some(fault) = candidate.fault() {
        return assess_against_fault(context, change, fault);
    }
    if let Some(assessment) = withdrawn(context, change, candidate)
        .or_else(|| compare_concurrent_versions(context, change))
    {
        return assessment;
    }
    let Some(onset) = candidate.onset else {
        if context.observed.window.from - time > SOAK_TIME
            && context.observed.episode.baseline.contains(time)
        {
            return Assessment::new(
                Blame::Unlikely,
                "was already live during the healthy baseline.",
            );
        }
        return Assessment::new(
            Blame::Unclear,
            "cannot be ruled out: when the problem began is unknown.",
        );
    };
    let lead_time = onset - time;
    if lead_time <= -RESOLUTION {
        return assess_after_onset(context, change, onset);
    }
    if lead_time <= -MINUTE {
        let began = context.format_time(onset);
        return Assessment::new(
            Blame::Unclear,
            format!("seems to have come just after the first symptoms at {began}."),
        );
    }
    if let Some(alternative) = &candidate.alternative
        && lead_time <= SOAK_TIME
    {
        return Assessment::citing(
            Blame::Unclear,
            "is not the only explanation.",
            alternative.claim.clone(),
        );
    }
    if let Some(location) = candidate.location() {
        return Assessment::citing(
            Blame::Unlikely,
            "is healthy in all but one location.",
            candidate.outlier_claim(context, location),
        );
    }
    if let Some(surge) = candidate.surge {
        let blame = if lead_time < RESOLUTION {
            Blame::Unclear
        } else {
            Blame::Unlikely
        };
        return Assessment::citing(
            blame,
            "is a less likely cause than the traffic surge.",
            symptoms::claim(context, surge),
        );
    }
    assess_by_timing(context, change, candidate, onset)
}

/// Assesses a change to a workload whose state shows what is wrong.
fn assess_against_fault(context: &Context, change: &Deployment, fault: &Fault) -> Assessment {
    let time = change.release.time;
    let is_near = |other: Time| (time - other).abs() < RESOLUTION;
    match fault.rollout {
        Some(rollout) if is_near(rollout) && change.kind != ChangeKind::Flag => {
            Assessment::new(Blame::Likely, "made the pods that have the fault.")
        }
        Some(_) => Assessment::new(
            Blame::Unlikely,
            "is not the rollout whose pods have the fault.",
        ),
        None if is_near(fault.since) && time <= fault.since + MINUTE / 2 => {
            Assessment::new(Blame::Likely, "came as the fault began.")
        }
        None if time > fault.since => Assessment::new(
            Blame::Unlikely,
            format!(
                "came after the fault began at {}.",
                context.format_time(fault.since)
            ),
        ),
        None => {
            let blame = if fault.since - time <= SOAK_TIME {
                Blame::Unclear
            } else {
                Blame::Unlikely
            };
            Assessment::new(
                blame,
                format!(
                    "came {} before the fault began.",
                    duration(fault.since - time)
                ),
            )
        }
    }
}

/// Checks whether a deployment's version has served none of the episode's requests, while another has.
fn is_withdrawn(context: &Context, change: &Deployment) -> bool {
    let release = &change.release;
    let serves = |request: &&Span| request.resource.version.as_ref() == Some(&release.version);
    let is_previous = |request: &&Span| {
        request.resource.version.is_some() && request.resource.version == change.previous_version
    };
    let requests = context.during.requests(&release.service);
    change.kind == ChangeKind::Deploy
        && release.time < context.observed.episode.window.from - RESOLUTION
        && !requests.iter().any(serves)
        && requests.iter().filter(|it| is_previous(it)).count() >= 4 * MIN_REQUESTS_PER_VERSION
}

/// Clears a version that was rolled back, or a canary that was removed, before the trouble began.
fn withdrawn(context: &Context, change: &Deployment, candidate: &Candidate) -> Option<Assessment> {
    let onset = candidate.onset?;
    let replaced = context.observed.changes.iter().any(|later| {
        later.kind == ChangeKind::Deploy
            && later.release.service == change.release.service
            && later.release.time > change.release.time
            && onset - later.release.time >= RESOLUTION
    });
    // Versions that are reported under other names than the telemetry's are not in any span.
    let is_gone = is_withdrawn(context, change) && onset >= context.observed.episode.window.from;
    (change.kind == ChangeKind::Deploy && (replaced || is_gone)).then(|| {
        Assessment::new(
            Blame::Unlikely,
            "was no longer serving when the symptoms began.",
        )
    })
}

/// Checks whether a service had a change shortly before the onset, or without one in or shortly before the episode.
pub fn came_lately(context: &Context, service: &str, onset: Option<Time>) -> bool {
    let episode = context.observed.episode.window;
    let period = onset.map_or(episode, |onset| {
        Window::ending(onset + RESOLUTION, RESOLUTION)
    });
    context.observed.changes.iter().any(|change| {
        change.release.service == service
            && !is_first_sighting(change)
            && !is_withdrawn(context, change)
            && (period.from - SOAK_TIME..period.to).contains(&change.release.time)
    })
}

/// Assesses a change that clearly came after the onset.
fn assess_after_onset(context: &Context, change: &Deployment, onset: Time) -> Assessment {
    let mut ends = context
        .degradations(&change.release.service)
        .filter_map(|shifted| shifted.shift.until);
    if let Some(end) = ends.find(|end| (*end - change.release.time).abs() < RESOLUTION) {
        let ended = context.format_time(end);
        return Assessment::new(
            Blame::Unlikely,
            format!("may have been the fix: the symptoms ended at {ended}."),
        );
    }
    relapse(context, change).unwrap_or_else(|| {
        Assessment::new(
            Blame::Unlikely,
            format!(
                "came after the first symptoms at {}.",
                context.format_time(onset)
            ),
        )
    })
}

/// Checks whether `effect` is a change of model that came with another change, which then set the model.
fn is_brought_by(effect: &Deployment, change: &Deployment) -> bool {
    effect.model_change().is_some()
        && change.model_change().is_none()
        && (effect.release.time - change.release.time).abs() < RESOLUTION
}

/// Lists the models to which a service changed shortly before the onset, or without one in or shortly before the episode.
pub fn new_models<'a>(context: &Context<'a>, service: &str, onset: Option<Time>) -> Vec<&'a str> {
    let period = onset.map_or(context.observed.episode.window, |onset| {
        Window::ending(onset + MINUTE, MINUTE)
    });
    let recent = context.observed.changes.iter().filter(|change| {
        change.release.service == service
            && (period.from - ROLLOUT_TIME..period.to).contains(&change.release.time)
    });
    Vec::from_iter(recent.filter_map(|change| Some(change.model_change()?.to)))
}

/// Assesses a change by how long before the onset it came, and by the service's other changes in that time.
fn assess_by_timing(
    context: &Context,
    change: &Deployment,
    candidate: &Candidate,
    onset: Time,
) -> Assessment {
    let time = change.release.time;
    let lead_time = onset - time;
    // The changes are sorted newest first, so this finds the latest rival.
    let rival = context.observed.changes.iter().find(|other| {
        other.id != change.id
            && other.release.service == candidate.service
            && !is_withdrawn(context, other)
            && !is_brought_by(other, change)
            && onset - other.release.time > -RESOLUTION
            && other.release.time > time - RESOLUTION
    });
    if let Some(rival) = rival {
        if is_brought_by(change, rival) && lead_time <= SOAK_TIME {
            let reason = format!("came with {}, and is probably a part of it.", name(rival));
            return Assessment::new(Blame::Unclear, reason);
        }
        if rival.release.time - time >= RESOLUTION && onset - rival.release.time > -MINUTE {
            return Assessment::new(
                Blame::Unlikely,
                format!("was healthy until {}.", name(rival)),
            );
        }
        if lead_time <= ROLLOUT_TIME {
            return Assessment::new(
                Blame::Unclear,
                format!(
                    "is too close in time to {} to tell which is the cause.",
                    name(rival)
                ),
            );
        }
    }
    if lead_time < MINUTE {
        return Assessment::new(Blame::Likely, "came within a minute of the first symptoms.");
    }
    if lead_time <= ROLLOUT_TIME {
        return Assessment::new(
            Blame::Likely,
            format!("came {} before the first symptoms.", duration(lead_time)),
        );
    }
    // A memory leak can take longer than the soak time to show.
    let may_leak = candidate.findings.iter().any(|finding| {
        matches!(
            finding.kind,
            FindingKind::AtLimit(Resource::Memory) | FindingKind::Growth(Resource::Memory)
        )
    });
    let blame = if lead_time <= SOAK_TIME || may_leak {
        Blame::Unclear
    } else {
        Blame::Unlikely
    };
    Assessment::new(
        blame,
        format!(
            "was healthy for {} before the first symptoms.",
            duration(lead_time)
        ),
    )
}

/// Returns the period from the first request's start to the last one's.
fn active_period(requests: &[&Span]) -> Option<RangeInclusive<Time>> {
    let starts = requests.iter().map(|request| request.start);
    Some(starts.clone().min()?..=starts.max()?)
}

/// Compares a change's version with the previous one while both served. That is a controlled experiment, which
/// outweighs any timing.
fn compare_concurrent_versions(context: &Context, change: &Deployment) -> Option<Assessment> {
    let service = &change.release.service;
    let old_version = change.previous_version.as_ref()?;
    let requests = context.during.requests(service);
    let served_by = |version: &String| -> Vec<&Span> {
        requests
            .iter()
            .copied()
            .filter(|request| request.resource.version.as_ref() == Some(version))
            .collect()
    };
    let new_requests = served_by(&change.release.version);
    let old_requests = served_by(old_version);
    let new_period = active_period(&new_requests)?;
    let old_period = active_period(&old_requests)?;
    let slow_above = outliers::slow_above(requests, context.before.requests(service));
    let concurrent_share = |mut requests: Vec<&Span>| {
        requests.retain(|request| {
            new_period.contains(&request.start) && old_period.contains(&request.start)
        });
        outliers::share(&requests, slow_above)
    };
    let new = concurrent_share(new_requests);
    let old = concurrent_share(old_requests);
    if new.of.min(old.of) < MIN_REQUESTS_PER_VERSION {
        return None;
    }
    let comparison = Claim {
        text: format!(
            "{} of its {} sampled requests fail or are slow, compared with {} on {old_version} at the same time.",
            new.percent(),
            new.of,
            old.percent()
        ),
        link: context.observed.links.outliers(service),
    };
    if surprise(new, old) >= SIGNIFICANT && new.rate() >= 2.0 * old.rate() {
        return Some(Assessment::citing(
            Blame::Likely,
            "is worse than the previous version:",
            comparison,
        ));
    }
    let baseline = outliers::share(context.before.requests(service), slow_above);
    fails_more(old, baseline).then(|| {
        Assessment::citing(
            Blame::Unlikely,
            "is no worse than the previous version:",
            comparison,
        )
    })
}

/// Detects a live change that brought back trouble which the previous deployment had ended. The onset, being that of
/// the first outage, says nothing of such a change.
fn relapse(context: &Context, change: &Deployment) -> Option<Assessment> {
    let service = &change.release.service;
    let fix = context.observed.changes.iter().find(|other| {
        other.kind == ChangeKind::Deploy
            && other.release.service == *service
            && other.release.time < change.release.time
    })?;
    let requests = context.during.requests(service);
    let baseline = context.before.requests(service);
    let slow_above = outliers::slow_above(requests, baseline);
    let share = |Deployment { release, .. }: &Deployment| {
        let is_served_by_it = |request: &&Span| {
            request.start >= release.time
                && request.resource.version.as_ref() == Some(&release.version)
        };
        let served: Vec<&Span> = requests.iter().copied().filter(is_served_by_it).collect();
        outliers::share(&served, slow_above)
    };
    let new = share(change);
    let old = share(fix);
    let was_healthy = !fails_more(old, outliers::share(baseline, slow_above));
    (change.live && old.of >= MIN_REQUESTS_PER_VERSION && was_healthy && fails_more(new, old)).then(|| {
        let old_version = &fix.release.version;
        let reason = format!(
            "brought the problem back: {} of its {} sampled requests fail or are slow, compared with {} on {old_version} just before.",
            new.percent(),
            new.of,
            old.percent()
        );
        Assessment::new(Blame::Likely, reason)
    })
}

/// Assesses a change to a service that is not suspected.
fn assess_elsewhere(
    context: &Context,
    change: &Deployment,
    candidates: &[Candidate],
) -> Assessment {
    let service = change.release.service.as_str();
    let time = change.release.time;
    let follows_closely = |onset: Time| onset - time > -MINUTE && onset - time <= ROLLOUT_TIME;
    if let Some(Candidate {
        service: suspect,
        kind,
        onset,
        ..
    }) = candidates.first()
    {
        // A caller can break its callee by what it sends.
        // One client's new query can take a little longer to bring a whole database down.
        let is_in_time = |onset: Time| {
            follows_closely(onset) && (onset - time < RESOLUTION || *kind != SuspectKind::Service)
        };
        if context.depends_on(service, suspect)
            && onset.is_some_and(is_in_time)
            && !is_withdrawn(context, change)
        {
            let reason = format!(
                "came with the first symptoms, and may have changed its calls to {suspect}."
            );
            return Assessment::new(Blame::Unclear, reason);
        }
        return Assessment::new(
            Blame::Unlikely,
            format!("did not touch {suspect}, where the problem starts."),
        );
    }
    let own_onset = context
        .degradations(service)
        .map(|shifted| shifted.shift.since)
        .chain(context.silent_since(service))
        .min();
    if own_onset.is_some_and(follows_closely) {
        return Assessment::new(
            Blame::Unclear,
            "came shortly before the first symptoms, but only the timing links them.",
        );
    }
    Assessment::new(
        Blame::Unlikely,
        "does not line up with any symptom of that service.",
    )
}
