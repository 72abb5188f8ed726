//! Findings from traces: where failures start and where time is spent.

use std::collections::BTreeMap;

use sitrep_model::format::{clip_middle, latency};
use sitrep_model::{Claim, Share, Span, SuspectKind};

use super::backends::{self, Backend};
use super::context::Context;
use super::finding::{Finding, FindingKind, SlowPart, Strength};
use super::regression::{Slowdown, Timing, ended_at, fails_more, failure_harm, slowdown};
use crate::profile::{Call, Profile, Sampled, kind_of_callee};

type Backends = BTreeMap<String, Backend>;

pub fn findings(context: &Context) -> Vec<Finding> {
    let backends = backends::at_fault(context);
    let mut findings = failures(context, &backends);
    findings.extend(lost_calls(context));
    findings.extend(slow_operations(context, &backends));
    findings.extend(slow_calls(context));
    for (name, Backend { kind, reason }) in backends {
        findings.push(Finding {
            suspect: kind,
            ..Finding::new(&name, FindingKind::BadMetrics, Strength::Supporting, reason)
        });
    }
    findings
}

/// Returns the backend that a span calls, if that is at fault.
fn backend_of<'b>(span: &Span, backends: &'b Backends) -> Option<(&'b String, &'b Backend)> {
    if backends.is_empty() {
        return None;
    }
    backends.get_key_value(&span.database_name().or_else(|| span.queue_name())?)
}

fn kind_of(context: &Context, callee: &str) -> SuspectKind {
    if context.is_traced(callee) || context.observed.services.iter().any(|name| name == callee) {
        SuspectKind::Service
    } else {
        kind_of_callee(callee)
    }
}

/// Picks a span with the most common name and failure message.
fn most_common<'a>(failed: impl Iterator<Item = &'a Span>) -> Option<&'a Span> {
    let mut kinds: BTreeMap<_, (usize, &Span)> = BTreeMap::new();
    for span in failed {
        let (count, _) = kinds
            .entry((&span.name, span.failure()))
            .or_insert((0, span));
        *count += 1;
    }
    kinds
        .into_values()
        .max_by_key(|(count, _)| *count)
        .map(|(_, span)| span)
}

fn quoted_failure(span: &Span) -> String {
    span.failure()
        .map(|text| format!(": \"{}\"", clip_middle(text, 80)))
        .unwrap_or_default()
}

/// Finds the services and the backends in which more failures start than in the baseline.
fn failures(context: &Context, backends: &Backends) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (service, profile) in &context.during.services {
        let Some(baseline) = context.before.services.get(service) else {
            continue;
        };
        let blamed = |origin: &Sampled| backend_of(origin.span, backends).map(|(name, _)| name);
        let mut by_backend: BTreeMap<Option<&String>, Vec<&Sampled>> = BTreeMap::new();
        for origin in &profile.failure_origins {
            by_backend.entry(blamed(origin)).or_default().push(origin);
        }
        for (backend, origins) in by_backend {
            let share = |bad: usize, of: usize| Share {
                bad: bad.min(of),
                of,
            };
            let usual = baseline
                .failure_origins
                .iter()
                .filter(|it| blamed(it) == backend);
            let during = share(origins.len(), profile.requests.len());
            let before = share(usual.count(), baseline.requests.len());
            let example = most_common(origins.iter().map(|it| it.span));
            let Some(example) = example.filter(|_| fails_more(during, before)) else {
                continue;
            };
            let name = backend.map_or(*service, String::as_str);
            let (now, was) = (during.percent(), before.percent());
            let of_whom = backend
                .map(|_| format!(" to {service}"))
                .unwrap_or_default();
            let text = format!(
                "Errors originate in {name} in {now} of {} sampled requests{of_whom} (was {was}), most often in {}{}.",
                during.of,
                clip_middle(&example.name, 60),
                quoted_failure(example)
            );
            let claim = Claim::new(text, context.observed.links.span(example));
            let harm = failure_harm(context, origins.iter().copied(), during, before);
            findings.push(Finding {
                ended_at: ended_at(context, origins.iter().map(|it| it.span.start)),
                suspect: backend.map_or(SuspectKind::Service, |name| backends[name].kind),
                impact: Some(match backend {
                    Some(_) => {
                        format!("{now} of sampled requests to {service} fail in it (was {was})")
                    }
                    None => {
                        format!("{now} of sampled requests fail in the service itself (was {was})")
                    }
                }),
                ..Finding::new(name, FindingKind::Failing, Strength::Harm(harm), claim)
            });
        }
    }
    findings
}

fn calls_by_callee<'p, 'a>(profile: &'p Profile<'a>) -> BTreeMap<&'p str, Vec<&'p Call<'a>>> {
    let mut by_callee: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((_, callee), calls) in &profile.calls {
        by_callee.entry(callee.as_str()).or_default().extend(calls);
    }
    by_callee
}

/// Finds the services whose calls fail at the caller. A service that is down sends no failed span of its own.
fn lost_calls(context: &Context) -> Vec<Finding> {
    let baseline = calls_by_callee(&context.before);
    let share = |calls: &[&Call], is_bad: fn(&Call) -> bool| Share {
        bad: calls.iter().filter(|call| is_bad(call)).count(),
        of: calls.len(),
    };
    let finding = |(callee, calls): (&str, Vec<&Call>)| {
        let baseline_calls = baseline.get(callee)?;
        let [during, before] =
            [&calls, baseline_calls].map(|calls| share(calls, |call| call.is_lost));
        let [failed, failed_before] =
            [&calls, baseline_calls].map(|calls| share(calls, |call| call.sampled.span.failed));
        // All failures must rise too: once a callee stops reporting, even its usual few show only at the caller.
        if !fails_more(failed, failed_before) || !fails_more(during, before) {
            return None;
        }
        let lost = || {
            calls
                .iter()
                .filter(|call| call.is_lost)
                .map(|call| &call.sampled)
        };
        let example = most_common(lost().map(|it| it.span))?;
        let (now, was) = (during.percent(), before.percent());
        let text = format!(
            "{now} of {} sampled calls to {callee} fail on the caller's side (was {was}){}.",
            during.of,
            quoted_failure(example)
        );
        let claim = Claim::new(text, context.observed.links.span(example));
        let harm = failure_harm(context, lost(), during, before);
        let suspect = kind_of(context, callee);
        // A host that answers with an error sends no span either.
        let has_answered =
            sitrep_model::attribute(&example.attributes, &sitrep_model::HTTP_STATUS).is_some();
        let kind = if has_answered && suspect == SuspectKind::External {
            FindingKind::Failing
        } else {
            FindingKind::Unreachable
        };
        Some(Finding {
            suspect,
            ended_at: ended_at(context, lost().map(|it| it.span.start)),
            impact: Some(format!("{now} of sampled calls to it fail (was {was})")),
            ..Finding::new(callee, kind, Strength::Harm(harm), claim)
        })
    };
    calls_by_callee(&context.during)
        .into_iter()
        .filter_map(finding)
        .collect()
}

/// Finds the operations whose self time rose.
fn slow_operations(context: &Context, backends: &Backends) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (key @ (service, name), operation) in &context.during.operations {
        let Some(baseline) = context.before.operations.get(key) else {
            continue;
        };
        let timing = |sampled: &Sampled<'_>| sampled.self_time;
        let during = operation.spans.iter().map(|it| Timing {
            time: timing(it),
            sampled: *it,
        });
        let before = Vec::from_iter(baseline.spans.iter().map(timing));
        let Some(found) = slowdown(context, service, during.collect(), &before) else {
            continue;
        };
        let backend = backend_of(found.example, backends);
        let is_query = found.example.database().is_some();
        let noun = if is_query { "database calls" } else { "spans" };
        let share = found.slow.percent();
        let (now, was) = (latency(found.slow_median), latency(found.baseline_median));
        let name = clip_middle(name, 60);
        let text = match backend {
            Some((backend, _)) => format!(
                "{share} of sampled {name} calls from {service} to {backend} are slow: median {now} (was {was})."
            ),
            None => format!(
                "{share} of sampled {name} {noun} in {service} are slow: median self time {now} (was {was})."
            ),
        };
        let claim = Claim::new(text, context.observed.links.span(found.example));
        let blamed = backend.map_or(*service, |(name, _)| name);
        findings.push(Finding {
            suspect: backend.map_or(SuspectKind::Service, |(_, backend)| backend.kind),
            impact: Some(format!(
                "{share} of sampled {} {noun} are slow, at {now} (was {was})",
                clip_middle(&name, 40)
            )),
            ended_at: found.ended_at,
            slow_part: (is_query && backend.is_none()).then_some(SlowPart::Database),
            ..Finding::new(blamed, FindingKind::Slow, Strength::Harm(found.harm), claim)
        });
    }
    findings
}

/// Calls from one service to another that have become slower.
struct SlowEdge<'a> {
    caller: &'a str,
    callee: &'a str,
    slowdown: Slowdown<'a>,
}

fn slow_edges<'a>(context: &'a Context) -> Vec<SlowEdge<'a>> {
    let mut edges = Vec::new();
    for (edge @ (caller, callee), calls) in &context.during.calls {
        let Some(baseline_calls) = context.before.calls.get(edge) else {
            continue;
        };
        // Mostly unanswered calls are compared by their whole duration, as the callee may only have stopped reporting.
        let is_mostly_answered =
            2 * calls.iter().filter(|call| call.is_answered).count() > calls.len();
        let time = |call: &Call| {
            if !is_mostly_answered {
                Some(call.sampled.span.duration)
            } else if call.is_answered {
                call.wait
            } else {
                None
            }
        };
        let during = calls
            .iter()
            .filter_map(|call| {
                Some(Timing {
                    time: time(call)?,
                    sampled: call.sampled,
                })
            })
            .collect();
        let before = Vec::from_iter(baseline_calls.iter().filter_map(time));
        if let Some(slowdown) = slowdown(context, caller, during, &before) {
            edges.push(SlowEdge {
                caller,
                callee,
                slowdown,
            });
        }
    }
    edges
}

/// Finds time that is lost between two services. It counts against the callee, unless the caller is on more slow edges.
fn slow_calls(context: &Context) -> Vec<Finding> {
    let edges = slow_edges(context);
    let degree = |service: &str| {
        edges
            .iter()
            .filter(|edge| edge.caller == service || edge.callee == service)
            .count()
    };
    let finding = |SlowEdge {
                       caller,
                       callee,
                       slowdown,
                   }: &SlowEdge| {
        let blames_caller = degree(caller) > degree(callee);
        let service = if blames_caller { caller } else { callee };
        let calls = format!(
            "{} of sampled calls from {caller} to {callee}",
            slowdown.slow.percent()
        );
        let time = latency(slowdown.slow_median);
        let usual = latency(slowdown.baseline_median);
        let text = if context.during.services.contains_key(callee) {
            format!("{calls} are slow: {time} is spent outside {callee}'s spans (was {usual}).")
        } else {
            format!(
                "{calls} are slow: {time} (was {usual}), with no spans from {callee} to show why."
            )
        };
        let claim = Claim::new(text, context.observed.links.span(slowdown.example));
        Finding {
            suspect: kind_of(context, service),
            impact: Some(format!("{calls} wait {time} (was {usual})")),
            ended_at: slowdown.ended_at,
            slow_part: blames_caller.then_some(SlowPart::OutgoingCalls),
            ..Finding::new(
                service,
                FindingKind::SlowToReach,
                Strength::Harm(slowdown.harm),
                claim,
            )
        }
    };
    edges.iter().map(finding).collect()
}
