//! Writes the three lines that a brief opens with: the impact, the likely cause and the next step.

use sitrep_model::format::{capitalised, clip, value};
use sitrep_model::{
    Blame, Cause, ChangeKind, Claim, Deployment, Lead, Metric, Origin, Outlier, Share, Suspect,
    SuspectKind, Time, WeighedChange,
};

use super::candidates::Candidate;
use super::context::Context;
use super::explanations::Alternative;
use super::finding::{Finding, FindingKind, SlowPart};
use super::gaps::Silence;
use super::gauge::Resource;
use super::observed::Shifted;
use super::verdict::{Verdict, relevant_new_service};
use super::{changes, impact, suspects, symptoms};
use crate::outliers::place_name;

/// What the analysis ranked, each with the likeliest first.
pub struct Ranking<'a> {
    pub candidates: &'a [Candidate<'a>],
    /// One for each candidate.
    pub suspects: &'a [Suspect],
    pub changes: &'a [WeighedChange],
}

/// A cause, and the step that follows from it.
struct Advice {
    cause: Claim,
    next_step: Claim,
}

impl Advice {
    /// Creates advice whose step is taken in the view that shows the cause.
    fn new(cause: Claim, next_step: impl Into<String>) -> Advice {
        let next_step = Claim::new(next_step, &cause.link);
        Advice { cause, next_step }
    }
}

pub fn write(context: &Context, verdict: &Verdict, ranking: &Ranking) -> Lead {
    if let Verdict::SuspectFound(suspect) = verdict
        && suspect.unrelated
        && let Some(focus) = context.observed.focus.as_deref()
        && context.degradations(focus).next().is_none()
        && context.silent_since(focus).is_none()
    {
        return for_trouble_elsewhere(context, focus, suspect);
    }
    let Advice { cause, next_step } = advise(context, verdict, ranking);
    Lead {
        impact: impact::describe(context, verdict, ranking.candidates.first()),
        cause,
        next_step,
    }
}

/// Keeps another outage from being read as the cause of an incident whose service looks as usual.
fn for_trouble_elsewhere(context: &Context, focus: &str, suspect: &Suspect) -> Lead {
    let impact = format!("{focus}: no significant rise in error rate or latency.");
    let cause = format!(
        "None found. {} is in trouble, but no trace connects it with {focus}.",
        suspect.service
    );
    Lead {
        impact: Claim::new(impact, context.observed.links.charts(Some(focus))),
        cause: Claim::new(cause, &suspect.evidence[0].link),
        next_step: look_for_errors(context, Some(focus)),
    }
}

fn advise(context: &Context, verdict: &Verdict, ranking: &Ranking) -> Advice {
    match verdict {
        Verdict::SuspectFound(suspect) => {
            for_suspect(context, &ranking.candidates[0], suspect, ranking.changes)
        }
        Verdict::SourceFailed(reason) => {
            let cause = match ranking.suspects.first() {
                Some(Suspect {
                    service, evidence, ..
                }) => Claim::new(
                    format!("Possibly {service}, but the evidence is incomplete."),
                    &evidence[0].link,
                ),
                None => Claim::new("Unknown: the evidence is incomplete.", &reason.link),
            };
            let next_step = format!("Check the telemetry source: {}", reason.text);
            Advice {
                cause,
                next_step: Claim::new(next_step, &reason.link),
            }
        }
        Verdict::NoData => Advice::new(
            context.overview("Unknown without telemetry."),
            "Pick a window that has data, or check that your services export telemetry.",
        ),
        Verdict::Silent { service, since } => for_silence(context, service, *since),
        Verdict::Unexplained => for_unexplained(context, ranking.changes),
        Verdict::NoBaseline => {
            let service = relevant_new_service(context).or(context.observed.focus.as_deref());
            Advice {
                cause: context.overview("Unknown without a baseline."),
                next_step: look_for_errors(context, service),
            }
        }
        Verdict::NoRequests(service) => Advice::new(
            context.overview(format!(
                "Unknown: {service} may be down, idle or not instrumented."
            )),
            format!("Check that {service} is running and exports telemetry."),
        ),
        Verdict::TooLittleRead(gap) => Advice::new(
            Claim::new("Unknown: the evidence is incomplete.", &gap.link),
            "Open the service that you suspect, with a shorter window.",
        ),
        Verdict::PartlyRead(gap) => Advice::new(
            Claim::new("None found, but some metrics were not read.", &gap.link),
            "Open the service that you suspect, with a shorter window.",
        ),
        Verdict::NoChange => Advice::new(
            context.overview(
                "None found: nothing that was checked is significantly worse than the baseline.",
            ),
            "If you still see a problem, pick a window that starts when it began.",
        ),
    }
}

/// Follows the suspect's cause, so that the lead and the list of suspects agree.
fn for_suspect(
    context: &Context,
    candidate: &Candidate,
    suspect: &Suspect,
    changes: &[WeighedChange],
) -> Advice {
    let service = &candidate.service;
    let recovered_at = candidate.ended_at;
    let finding = &candidate.findings[0];
    let headline = finding.headline(recovered_at.is_some());
    let link = &suspect.evidence[0].link;
    let blamed = candidate.likely_change(changes);

    if let Some(fault) = candidate.fault() {
        let cause = Claim::new(
            format!("{}.", fault.with_start(context.observed.window.to)),
            link,
        );
        let next_step = match blamed {
            Some(WeighedChange { change, .. }) => {
                Claim::new(undo(change, suspect), context.observed.links.change(change))
            }
            None => Claim::new(&fault.next_step, link),
        };
        return Advice { cause, next_step };
    }
    let mut advice = if let Some(WeighedChange { change, .. }) = blamed {
        let name = capitalised(&changes::name_with_time(context, change));
        Advice {
            cause: Claim::new(format!("{name}: {headline}."), link),
            next_step: Claim::new(undo(change, suspect), context.observed.links.change(change)),
        }
    } else if let Some(location) = candidate.location() {
        let mut advice = for_location(service, location, link);
        if let Some(instance) = candidate.of_one_instance() {
            advice.cause = Claim::new(
                format!("{}.", instance.headline(recovered_at.is_some())),
                &instance.claim.link,
            );
        }
        advice
    } else if let Some(surge) = candidate.surge {
        for_surge(context, surge)
    } else if finding.is_provider {
        Advice {
            cause: Claim::new(format!("{headline}."), link),
            next_step: inspect(context, finding),
        }
    } else if candidate.kind != SuspectKind::Service {
        Advice {
            cause: Claim::new(format!("{headline}."), link),
            next_step: Claim::new(
                format!("Check the health of {service}."),
                &finding.claim.link,
            ),
        }
    } else if suspect.cause == Cause::Unreachable {
        let headline = candidate
            .of_one_instance()
            .map_or(headline, |it| it.headline(recovered_at.is_some()));
        Advice::new(
            Claim::new(format!("{headline} to its callers."), link),
            format!("Check that {service} is running and reachable."),
        )
    } else if let Some(Alternative { dependency, claim }) = &candidate.alternative {
        Advice::new(claim.clone(), format!("Check the health of {dependency}."))
    } else {
        let cause = match related_change(context, service, changes) {
            Some(change) => format!("{headline}; {}.", may_be_related(context, change)),
            None => format!("{headline}; no recorded change explains it."),
        };
        Advice {
            cause: Claim::new(cause, link),
            next_step: inspect(context, finding),
        }
    };
    if let Some(end) = recovered_at {
        advice.next_step = after_recovery(context, candidate, end);
    }
    advice
}

/// Finds the likeliest change that is not ruled out, to the service or to one that it calls or is called by.
fn related_change<'a>(
    context: &Context,
    service: &str,
    changes: &'a [WeighedChange],
) -> Option<&'a Deployment> {
    changes
        .iter()
        .filter(|weighed| weighed.blame != Blame::Unlikely)
        .map(|weighed| &weighed.change)
        .find(|change| {
            let changed = change.release.service.as_str();
            changed == service
                || context.depends_on(service, changed)
                || context.depends_on(changed, service)
        })
}

fn may_be_related(context: &Context, change: &Deployment) -> String {
    format!(
        "{}'s {} may be related",
        change.release.service,
        changes::name_with_time(context, change)
    )
}

/// Says how to undo a change that is the likely cause. A rollback is advised only if it is possible, and nothing
/// speaks against the suspect.
fn undo(change: &Deployment, suspect: &Suspect) -> String {
    let service = &change.release.service;
    let name = changes::name(change);
    let is_deployment = change.kind == ChangeKind::Deploy;
    if is_deployment && !change.live {
        return format!("Check that {service} is healthy now: {name} has since been replaced.");
    }
    if !suspect.against.is_empty() {
        return format!("Review {name} on {service} before undoing it: the evidence is mixed.");
    }
    if let Some(models) = change.model_change() {
        return format!("Switch {service} back to {}.", clip(models.from, 60));
    }
    if !is_deployment {
        return format!("Revert {name} on {service}.");
    }
    match &change.previous_version {
        // What a rollback replaced was already judged to be bad.
        Some(previous) if change.release.origin != Origin::Rollback => {
            format!("Roll back {service} to {}.", clip(previous, 40))
        }
        _ => format!("Review {name} on {service}: no earlier version is known to be good."),
    }
}

fn for_location(service: &str, location: &Outlier, link: &str) -> Advice {
    let place = place_name(&location.key, &location.value);
    let there = Share {
        bad: location.with.bad,
        of: location.with.bad + location.without.bad,
    };
    let cause = format!(
        "A fault in {place}, which has {} of {service}'s failed or slow requests.",
        there.percent()
    );
    Advice::new(
        Claim::new(cause, link),
        format!("Shift {service}'s traffic away from {place}."),
    )
}

fn for_surge(
    context: &Context,
    Shifted {
        service,
        metric,
        shift,
    }: &Shifted,
) -> Advice {
    let cause = format!(
        "A traffic surge on {service}: {} {}, {}.",
        value(shift.value, metric.unit()),
        symptoms::describe_normal(shift, metric.unit()),
        symptoms::describe_period(context, shift, shift.until)
    );
    Advice::new(
        Claim::new(cause, context.observed.links.metric(service, metric)),
        format!("Scale up {service}, or shed load."),
    )
}

/// Says where to look for the reason behind a finding.
fn inspect(context: &Context, finding: &Finding) -> Claim {
    let service = &finding.service;
    let text = match finding.kind {
        FindingKind::RateLimited => {
            "Raise the quota with the provider, or send fewer calls or tokens.".to_owned()
        }
        _ if finding.is_provider => {
            format!("Check {service}'s status, and fall back to another model if you can.")
        }
        FindingKind::AgentLoop => {
            format!("Limit the steps of {service}'s agent, and check what its tools return.")
        }
        FindingKind::RepliesCutOff => {
            format!("Raise {service}'s limit on output tokens, or ask for shorter replies.")
        }
        _ if finding.slow_part == Some(SlowPart::Database) => {
            format!("Check {service}'s database for locks, load and slow queries.")
        }
        FindingKind::Failing | FindingKind::Unreachable => {
            format!("Open a failed trace of {service} and read the error.")
        }
        FindingKind::Slow => format!("Compare a slow trace of {service} with a healthy one."),
        FindingKind::SlowToReach => {
            format!("Check {service} for network delay and request queueing.")
        }
        FindingKind::AtLimit(Resource::Restarts) | FindingKind::CrashLogs => {
            format!("Read what {service} logged before it last exited.")
        }
        FindingKind::AtLimit(Resource::Memory) | FindingKind::Growth(Resource::Memory) => {
            format!("Check {service} for a memory leak or OOM kills.")
        }
        FindingKind::AtLimit(_) | FindingKind::Growth(Resource::Cpu) => {
            format!("Check {service} for CPU throttling, and scale it up if needed.")
        }
        FindingKind::Growth(_) => {
            format!("Check {service}'s pools and queues against their limits.")
        }
        FindingKind::Kubernetes
        | FindingKind::NamedInLogs
        | FindingKind::LogsStopped
        | FindingKind::LastSeen => {
            format!("Check that {service} is running and reachable.")
        }
        FindingKind::SkippedSteps => {
            format!("Check {service} for an early return or a swallowed exception.")
        }
        FindingKind::ErrorLogs => format!("Read the errors in {service}'s logs."),
        FindingKind::BadMetrics => return look_for_errors(context, Some(service)),
    };
    Claim::new(text, &finding.claim.link)
}

/// Gives the step once the suspect has recovered, when there is nothing left to mitigate in it.
fn after_recovery(context: &Context, candidate: &Candidate, end: Time) -> Claim {
    let service = candidate.service.as_str();
    let links = &context.observed.links;
    let recovery = suspects::describe_recovery(context, service, end);
    let still_degraded = impact::most_affected(context, Some(candidate)).filter(|affected| {
        context
            .degradations(affected)
            .any(|rise| rise.shift.until.is_none())
    });
    match still_degraded {
        Some(other) => Claim::new(
            format!("Check why {other} is still degraded: {recovery}."),
            links.charts(Some(other)),
        ),
        None => Claim::new(
            format!("Watch for a recurrence: {recovery}."),
            links.charts(Some(service)),
        ),
    }
}

fn for_silence(context: &Context, service: &str, since: Time) -> Advice {
    let links = &context.observed.links;
    let (cause, next_step) = match Silence::of(context, service, since) {
        Silence::TelemetryLost { succeeding } => (
            format!(
                "Lost telemetry, not an outage: {} of sampled calls to {service} still succeed.",
                succeeding.percent()
            ),
            format!("Check {service}'s telemetry exporter and the Collector."),
        ),
        Silence::CallsFail { failing } => (
            format!(
                "{service} may be down: {} of sampled calls to it fail.",
                failing.percent()
            ),
            format!("Check that {service} is running and reachable."),
        ),
        Silence::NoCalls => (
            format!(
                "Unknown: {service} is down, gets no traffic, or has stopped sending telemetry."
            ),
            format!("Check that {service} is running and exports telemetry."),
        ),
    };
    Advice::new(
        Claim::new(cause, links.metric(service, &Metric::RequestRate)),
        next_step,
    )
}

fn for_unexplained(context: &Context, changes: &[WeighedChange]) -> Advice {
    let cause = match changes
        .iter()
        .find(|weighed| weighed.blame == Blame::Unclear)
    {
        Some(WeighedChange { change, reason, .. }) => Claim::new(
            format!("Unknown, but {}.", may_be_related(context, change)),
            &reason.link,
        ),
        None => context.overview("Unknown: no service stands out as the source."),
    };
    Advice {
        cause,
        next_step: look_for_errors(context, impact::most_affected(context, None)),
    }
}

/// Points at the logs of a service, or of all. Without logs it points at traces, and without those at charts.
fn look_for_errors(context: &Context, service: Option<&str>) -> Claim {
    let observed = context.observed;
    let owner = service.map_or("the".to_owned(), |service| format!("{service}'s"));
    let has_logs = observed.patterns.items.iter().any(|pattern| {
        pattern.count > 0 && service.is_none_or(|service| pattern.service == service)
    });
    let has_traces = service.map_or(context.during.traces > 0, |service| {
        !context.during.requests(service).is_empty()
    });
    if has_logs {
        Claim::new(
            format!("Look for errors in {owner} logs."),
            observed.links.patterns(service),
        )
    } else if has_traces {
        Claim::new(
            format!("Open {owner} slowest and failed traces."),
            observed.links.traces(service, None),
        )
    } else {
        Claim::new(
            format!("Look for a change in {owner} charts."),
            observed.links.charts(service),
        )
    }
}
