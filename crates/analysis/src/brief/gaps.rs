//! Lists what a brief could not check.

use sitrep_model::{Claim, Metric, Share, Time, format};

use super::context::Context;
use super::gauge::Resource;
use super::observed::Observed;
use super::verdict::Verdict;

const MAX_SILENT_SERVICES: usize = 3;

/// Describes the gaps in the telemetry, with silent services first.
pub fn describe(context: &Context) -> Vec<Claim> {
    let Observed {
        links,
        silent,
        episode,
        cluster,
        window,
        patterns,
        gauges,
        skipped,
        unanswered,
        focus,
        ..
    } = context.observed;
    let mut gaps: Vec<Claim> = silent
        .iter()
        .take(MAX_SILENT_SERVICES)
        .map(|(service, since)| silence(context, service, *since))
        .collect();
    if !unanswered.is_empty() {
        gaps.extend(unanswered.iter().chain(skipped).cloned());
        return gaps;
    }
    let focus = focus.as_deref();
    if silent.len() > MAX_SILENT_SERVICES {
        let text = format!(
            "{} stopped reporting.",
            format::count(silent.len() - MAX_SILENT_SERVICES, "more service")
        );
        gaps.push(Claim {
            text,
            link: links.charts(focus),
        });
    }
    if context.during.traces == 0 {
        gaps.push(Claim {
            text: "There are no traces in this window.".to_owned(),
            link: links.traces(None, None),
        });
    } else if context.before.traces == 0 {
        let text = format!(
            "There are no baseline traces from {} to compare with.",
            format::window(episode.baseline, window.to)
        );
        gaps.push(Claim {
            text,
            link: links.during(episode.baseline).traces(None, None),
        });
    }
    let new_services: Vec<&str> = context.new_services().collect();
    if let Some(first) = new_services.first() {
        let names = format::clip(&new_services.join(", "), 160);
        let text = format!("No baseline yet for {names}.");
        gaps.push(Claim {
            text,
            link: links.charts(Some(first)),
        });
    }
    if patterns.total == 0 {
        gaps.push(Claim {
            text: "There are no logs in this window.".to_owned(),
            link: links.patterns(None),
        });
    }
    if skipped.is_empty()
        && !gauges
            .iter()
            .any(|gauge| gauge.is_reported && gauge.resource == Resource::Cpu)
    {
        gaps.push(Claim {
            text: "No service reports CPU usage.".to_owned(),
            link: links.charts(focus),
        });
    }
    if let Some(cluster) = cluster.as_ref().filter(|it| it.as_of < window.from) {
        let text = format!(
            "Kubernetes was last seen at {}.",
            context.format_time(cluster.as_of)
        );
        gaps.push(Claim::new(text, links.infrastructure(None)));
    }
    gaps.extend(skipped.iter().cloned());
    gaps
}

/// What the calls to a silent service say about it.
pub enum Silence {
    /// Most calls still succeed, so only its telemetry has stopped.
    TelemetryLost {
        succeeding: Share,
    },
    CallsFail {
        failing: Share,
    },
    NoCalls,
}

impl Silence {
    pub fn of(context: &Context, service: &str, since: Time) -> Silence {
        let calls = context
            .during
            .calls
            .iter()
            .filter(|((_, callee), _)| callee == service)
            .flat_map(|(_, calls)| calls);
        let mut failing = Share::default();
        let mut succeeding = Share::default();
        for call in calls.filter(|call| call.sampled.span.start >= since) {
            failing.count(call.sampled.span.failed);
            succeeding.count(!call.sampled.span.failed);
        }
        if succeeding.bad > failing.bad {
            Silence::TelemetryLost { succeeding }
        } else if failing.of > 0 {
            Silence::CallsFail { failing }
        } else {
            Silence::NoCalls
        }
    }
}

/// Describes the service that the verdict is about, if only its telemetry has stopped.
pub fn lost_telemetry(context: &Context, verdict: &Verdict) -> Option<Claim> {
    let Verdict::Silent { service, since } = *verdict else {
        return None;
    };
    let Silence::TelemetryLost { .. } = Silence::of(context, service, since) else {
        return None;
    };
    Some(silence(context, service, since))
}

/// Describes a silent service, using the calls to it to tell an outage from lost telemetry.
pub fn silence(context: &Context, service: &str, since: Time) -> Claim {
    let time = context.format_time(since);
    let text = match Silence::of(context, service, since) {
        Silence::TelemetryLost { succeeding } => format!(
            "{service}'s telemetry stopped at {time}, but {} of sampled calls to it still succeed.",
            succeeding.percent()
        ),
        Silence::CallsFail { .. } => format!("{service} has reported no requests since {time}."),
        Silence::NoCalls => format!(
            "{service} has reported no requests since {time}: it is down, gets no traffic, or has stopped sending telemetry."
        ),
    };
    Claim {
        text,
        link: context.observed.links.metric(service, &Metric::RequestRate),
    }
}
