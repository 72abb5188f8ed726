//! Decides a brief's conclusion and its summary sentence.

use sitrep_model::{Claim, Conclusion, Suspect, Time};

use super::context::Context;
use super::gaps;

/// A conclusion, with the reason for it.
pub enum Verdict<'a> {
    /// A whole kind of telemetry could not be read.
    SourceFailed(&'a Claim),
    SuspectFound(&'a Suspect),
    NoData,
    /// Too little was read to judge, and something was left out.
    TooLittleRead(&'a Claim),
    /// A service has stopped reporting.
    Silent {
        service: &'a str,
        since: Time,
    },
    /// Errors or latency rose, and no service stands out.
    Unexplained,
    NoBaseline,
    /// The incident's service reported no requests.
    NoRequests(&'a str),
    /// Nothing got worse in what was read, but something was left out.
    PartlyRead(&'a Claim),
    NoChange,
}

/// Decides the verdict. `is_degraded` says that errors or latency rose.
pub fn decide<'a>(
    context: &Context<'a>,
    suspects: &'a [Suspect],
    is_degraded: bool,
) -> Verdict<'a> {
    let observed = context.observed;
    if let Some(reason) = observed.unanswered.first() {
        return Verdict::SourceFailed(reason);
    }
    if let Some(suspect) = suspects.first() {
        return Verdict::SuspectFound(suspect);
    }
    // What seems to be absent may be in the part that was left out.
    let unless_skipped = |absent| {
        observed
            .skipped
            .first()
            .map_or(absent, Verdict::TooLittleRead)
    };
    if !has_data(context) {
        return unless_skipped(Verdict::NoData);
    }
    if let Some((service, since)) = observed.silent.first() {
        return Verdict::Silent {
            service,
            since: *since,
        };
    }
    if is_degraded {
        return Verdict::Unexplained;
    }
    if !has_baseline(context) || relevant_new_service(context).is_some() {
        return unless_skipped(Verdict::NoBaseline);
    }
    if let Some(focus) = observed.focus.as_deref()
        && !has_requests(context, focus)
    {
        return unless_skipped(Verdict::NoRequests(focus));
    }
    observed
        .skipped
        .first()
        .map_or(Verdict::NoChange, Verdict::PartlyRead)
}

impl Verdict<'_> {
    pub fn conclusion(&self) -> Conclusion {
        match self {
            Verdict::SuspectFound(_) => Conclusion::SuspectFound,
            Verdict::NoData => Conclusion::NoData,
            Verdict::NoChange => Conclusion::NoChange,
            Verdict::SourceFailed(_)
            | Verdict::TooLittleRead(_)
            | Verdict::Silent { .. }
            | Verdict::Unexplained
            | Verdict::NoBaseline
            | Verdict::NoRequests(_)
            | Verdict::PartlyRead(_) => Conclusion::Inconclusive,
        }
    }

    pub fn summary(&self, context: &Context) -> Claim {
        let citing = |opening: &str, reason: &Claim| {
            Claim::new(format!("{opening} {}", reason.text), &reason.link)
        };
        match self {
            Verdict::SourceFailed(reason) => citing("The evidence is incomplete.", reason),
            Verdict::SuspectFound(suspect) => {
                Claim::new(&suspect.summary, &suspect.evidence[0].link)
            }
            Verdict::NoData => context.overview("There is no telemetry in this window."),
            Verdict::Silent { service, since } => {
                citing("Cause unknown.", &gaps::silence(context, service, *since))
            }
            Verdict::Unexplained => {
                context.overview("Errors or latency rose, but no service stands out as the source.")
            }
            Verdict::NoBaseline => context
                .overview("No baseline yet: there are too few earlier requests to compare with."),
            Verdict::NoRequests(service) => {
                context.overview(format!("{service} reported no requests in this window."))
            }
            Verdict::TooLittleRead(gap) | Verdict::PartlyRead(gap) => {
                citing("The evidence is incomplete.", gap)
            }
            Verdict::NoChange => context
                .overview("Nothing that was checked is significantly worse than the baseline."),
        }
    }
}

fn has_data(context: &Context) -> bool {
    let observed = context.observed;
    context.during.traces > 0
        || observed.patterns.total > 0
        || context.reporting().next().is_some()
        || has_cluster(context)
        || observed.gauges.iter().any(|gauge| gauge.is_reported)
}

/// The state of a cluster can be judged without a baseline.
fn has_cluster(context: &Context) -> bool {
    let observed = context.observed;
    observed
        .cluster
        .as_ref()
        .is_some_and(|it| it.as_of >= observed.window.from)
}

fn has_baseline(context: &Context) -> bool {
    let observed = context.observed;
    let has_requests = context.during.traces > 0 || context.reporting().next().is_some();
    let has_earlier_logs = observed
        .patterns
        .items
        .iter()
        .any(|it| it.baseline_count > 0);
    (context.during.traces > 0 && context.before.traces > 0)
        || context.reporting().any(|(_, has_baseline)| has_baseline)
        || !has_requests && (has_cluster(context) || has_earlier_logs)
}

/// Finds a service without a baseline that matters: the incident is on it, or most of its requests fail.
pub fn relevant_new_service<'a>(context: &'a Context) -> Option<&'a str> {
    context.new_services().find(|&service| {
        let requests = context.during.requests(service);
        let is_failing =
            2 * requests.iter().filter(|request| request.failed).count() > requests.len().max(10);
        is_failing || context.observed.focus.as_deref() == Some(service)
    })
}

fn has_requests(context: &Context, service: &str) -> bool {
    !context.during.requests(service).is_empty()
        || context.reporting().any(|(name, _)| name == service)
}
