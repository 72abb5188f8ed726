//! Findings from calls to language models: rate limiting, replies that are cut off, and agents that loop.

use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::format::{clip_middle, count};
use sitrep_model::{Claim, Share, SuspectKind, Time};

use super::context::Context;
use super::finding::{Finding, FindingKind, Strength};
use super::regression::{began_at, ended_at, fails_more};
use crate::profile::{AgentRun, ModelUse, Sampled, SampledCall};
use crate::stats::{median, quantile};

/// The share of replies that must be cut off. A few always are.
const MIN_CUT_OFF_SHARE: f64 = 0.05;
/// What a refusal counts for if a retry succeeded.
const RETRIED_HARM: f64 = 0.2;
const MIN_BASELINE_RUNS: usize = 20;
/// A request loops if it makes twice the model calls of the baseline's p95, and at least this many more.
const MIN_EXTRA_CALLS: f64 = 5.0;
/// A request with this multiple of the baseline's most calls is a runaway, and two of those need no statistics.
const RUNAWAY_MULTIPLE: usize = 5;
const MIN_RUNAWAY_CALLS: usize = 20;

pub fn findings(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (service, during) in &context.during.models {
        let Some(before) = context.before.models.get(service) else {
            continue;
        };
        findings.extend(agent_loop(context, service, during, before));
        findings.extend(replies_cut_off(context, service, during, before));
        findings.extend(rate_limiting(context, service, during, before));
    }
    findings
}

/// A rise in the share of some items that are bad.
struct Rise<'p, T> {
    bad: Vec<&'p T>,
    during: Share,
    before: Share,
    began_at: Option<Time>,
    ended_at: Option<Time>,
}

impl<'p, T> Rise<'p, T> {
    /// `judge` returns an item's start and whether it is bad, or `None` if the item does not count.
    fn of(
        context: &Context,
        during: &'p [T],
        before: &[T],
        judge: impl Fn(&T) -> Option<(Time, bool)>,
    ) -> Rise<'p, T> {
        let [now, was] = [during, before].map(|items| {
            let mut share = Share::default();
            for (_, is_bad) in items.iter().filter_map(&judge) {
                share.count(is_bad);
            }
            share
        });
        let outcomes = Vec::from_iter(during.iter().filter_map(&judge));
        let bad_starts = outcomes.iter().filter(|it| it.1).map(|it| it.0);
        let is_bad = |item: &&T| judge(item).is_some_and(|(_, is_bad)| is_bad);
        Rise {
            bad: during.iter().filter(is_bad).collect(),
            during: now,
            before: was,
            ended_at: ended_at(context, bad_starts),
            began_at: began_at(outcomes, now, was),
        }
    }

    fn is_significant(&self) -> bool {
        fails_more(self.during, self.before)
    }

    /// `harms` has the span of each bad item, and what it counts for. A user's request counts once.
    fn finding<'a>(
        &self,
        context: &Context,
        (suspect, kind): (&str, FindingKind),
        claim: Claim,
        harms: impl Iterator<Item = (Sampled<'a>, f64)>,
    ) -> Finding {
        let mut by_trace = BTreeMap::new();
        for (sampled, harm) in harms {
            let worst = by_trace.entry(sampled.span.trace_id).or_insert(harm);
            *worst = harm.max(*worst);
        }
        let new_share = 1.0 - self.before.rate() / self.during.rate();
        let harm = by_trace.values().sum::<f64>() * new_share / context.during.traces as f64;
        Finding {
            began_at: self.began_at,
            ended_at: self.ended_at,
            ..Finding::new(suspect, kind, Strength::Harm(harm), claim)
        }
    }
}

/// Picks a call to the model that most of these calls are to.
fn typical<'p, 'a>(calls: &[&'p SampledCall<'a>]) -> Option<&'p SampledCall<'a>> {
    let mut by_model: BTreeMap<&str, (usize, &SampledCall)> = BTreeMap::new();
    for it in calls {
        by_model.entry(it.call.model).or_insert((0, it)).0 += 1;
    }
    let (_, call) = by_model.into_values().max_by_key(|(calls, _)| *calls)?;
    Some(call)
}

fn replies_cut_off(
    context: &Context,
    service: &str,
    during: &ModelUse,
    before: &ModelUse,
) -> Option<Finding> {
    let judge = |it: &SampledCall| Some((it.sampled.span.start, it.is_cut_off?));
    let rise = Rise::of(context, &during.calls, &before.calls, judge);
    if !rise.is_significant() || rise.during.rate() < MIN_CUT_OFF_SHARE {
        return None;
    }
    let example = typical(&rise.bad)?;
    let now = rise.during.percent();
    let was = rise.before.percent();
    let text = format!(
        "{now} of {} sampled model replies to {service} end at their token limit (was {was}), most often from {}.",
        rise.during.of,
        clip_middle(example.call.model, 60)
    );
    let claim = Claim::new(text, context.observed.links.span(example.sampled.span));
    // Whatever its status, the request got half an answer.
    let harms = rise.bad.iter().map(|it| (it.sampled, 1.0));
    Some(Finding {
        impact: Some(format!(
            "{now} of sampled model replies are cut off (was {was})"
        )),
        ..rise.finding(context, (service, FindingKind::RepliesCutOff), claim, harms)
    })
}

/// Finds the providers that refuse more of a service's calls. `providers` decides whether that is the service's doing.
fn rate_limiting(
    context: &Context,
    service: &str,
    during: &ModelUse,
    before: &ModelUse,
) -> Vec<Finding> {
    let limited = during.calls.iter().filter(|it| it.is_rate_limited);
    let callees = BTreeSet::from_iter(limited.map(|it| it.callee.as_deref()));
    let finding = |callee: Option<&str>| {
        // A provider that is new to the service is compared with those that it called before.
        let is_known = before.calls.iter().any(|it| it.callee.as_deref() == callee);
        let episode = context.observed.episode.window;
        let judge = |it: &SampledCall| {
            let start = it.sampled.span.start;
            let counts = it.callee.as_deref() == callee || !is_known && start < episode.from;
            counts.then_some((start, it.is_rate_limited))
        };
        let rise = Rise::of(context, &during.calls, &before.calls, judge);
        let example = typical(&rise.bad).filter(|_| rise.is_significant())?;
        let now = rise.during.percent();
        let was = rise.before.percent();
        let retried = rise.bad.iter().filter(|it| !it.sampled.span.failed).count();
        let outcome = match retried {
            0 => String::new(),
            _ => format!(" {retried} of them succeeded on a retry."),
        };
        let text = format!(
            "{now} of {} sampled model calls from {service} to {} are rate limited (was {was}), most often for {}.{outcome}",
            rise.during.of,
            callee.unwrap_or("its provider"),
            clip_middle(example.call.model, 60)
        );
        let claim = Claim::new(text, context.observed.links.span(example.sampled.span));
        let harms = rise.bad.iter().map(|SampledCall { sampled, .. }| {
            let harm = if sampled.span.failed {
                sampled.failure_felt
            } else {
                RETRIED_HARM
            };
            (*sampled, harm)
        });
        let provider = callee.filter(|name| !context.is_traced(name));
        let subject = (provider.unwrap_or(service), FindingKind::RateLimited);
        Some(Finding {
            suspect: provider.map_or(SuspectKind::Service, |_| SuspectKind::External),
            impact: Some(format!(
                "{now} of sampled model calls from {service} are rate limited (was {was})"
            )),
            ..rise.finding(context, subject, claim, harms)
        })
    };
    callees.into_iter().filter_map(finding).collect()
}

fn agent_loop(
    context: &Context,
    service: &str,
    during: &ModelUse,
    before: &ModelUse,
) -> Option<Finding> {
    if before.runs.len() < MIN_BASELINE_RUNS {
        return None;
    }
    let usual_calls = || before.runs.iter().map(|run| run.model_calls as f64);
    let p95 = quantile(usual_calls(), 0.95)?;
    let bar = (2.0 * p95).max(p95 + MIN_EXTRA_CALLS);
    let judge = |run: &AgentRun| Some((run.request.span.start, run.model_calls as f64 > bar));
    let mut rise = Rise::of(context, &during.runs, &before.runs, judge);
    let most = before.runs.iter().map(|run| run.model_calls).max()?;
    let runaway = (RUNAWAY_MULTIPLE * most).max(MIN_RUNAWAY_CALLS);
    let runaways = rise.bad.iter().filter(|run| run.model_calls >= runaway);
    let has_runaways = runaways.count() >= 2 && rise.during.rate() > rise.before.rate();
    if !rise.is_significant() && !has_runaways {
        return None;
    }
    rise.bad.sort_by_key(|run| run.model_calls);
    let longest = rise.bad.last()?;
    let repeated = longest
        .calls_by_tool
        .iter()
        .max_by_key(|(_, calls)| **calls);
    let tool = repeated.map(|(tool, calls)| {
        format!(
            " and calls {} {}",
            clip_middle(tool, 60),
            count(*calls, "time")
        )
    });
    let now = rise.during.percent();
    let was = rise.before.percent();
    let text = format!(
        "{now} of {} sampled requests to {service} that call a model do so more than {bar} times (was {was}). The longest makes {} model calls{}, where {} is usual.",
        rise.during.of,
        longest.model_calls,
        tool.unwrap_or_default(),
        median(usual_calls())?
    );
    let claim = Claim::new(text, context.observed.links.span(longest.request.span));
    let harms = rise.bad.iter().map(|run| (run.request, 1.0));
    Some(Finding {
        impact: Some(format!(
            "{now} of sampled agent runs make more than {bar} model calls (was {was})"
        )),
        ..rise.finding(context, (service, FindingKind::AgentLoop), claim, harms)
    })
}
