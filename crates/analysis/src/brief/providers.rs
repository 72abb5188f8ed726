//! Decides whether a provider of models is at fault for the calls to it that got worse, or the service that makes them.

use sitrep_model::SuspectKind;
use sitrep_otlp::conventions::gen_ai::ModelFailure;

use super::context::Context;
use super::finding::{Finding, FindingKind, SlowPart};
use super::regression::is_affected;
use super::{changes, explanations};
use crate::profile::{Profile, SampledCall};

/// One service's calls to one provider during the episode.
struct Client<'p, 'a> {
    service: &'a str,
    calls: Vec<&'p SampledCall<'a>>,
}

fn calls_to<'p, 'a>(
    profile: &'p Profile<'a>,
    service: &str,
    provider: &str,
) -> Vec<&'p SampledCall<'a>> {
    let own = profile.models.get(service).into_iter();
    let calls = own.flat_map(|it| &it.calls);
    Vec::from_iter(calls.filter(|it| it.callee.as_deref() == Some(provider)))
}

impl Client<'_, '_> {
    fn has_suffered(&self, context: &Context, provider: &str) -> bool {
        let before = calls_to(&context.before, self.service, provider);
        let during = Vec::from_iter(self.calls.iter().map(|it| it.sampled.span));
        let before = Vec::from_iter(before.iter().map(|it| it.sampled.span));
        self.calls.iter().any(|it| it.is_rate_limited) || is_affected(&during, &before)
    }

    /// Checks whether most of the calls that a finding is about go to a model that the service has just changed to.
    fn suffers_on_new_model(&self, context: &Context, finding: &Finding) -> bool {
        let onset = context.onset(self.service).or(finding.began_at);
        let new_models = changes::new_models(context, self.service, onset);
        let mut calls = self.calls.clone();
        match finding.kind {
            FindingKind::RateLimited => calls.retain(|it| it.is_rate_limited),
            FindingKind::SlowToReach => {
                calls.sort_by_key(|it| std::cmp::Reverse(it.sampled.span.duration));
                calls.truncate(calls.len().div_ceil(10));
            }
            _ => calls.retain(|it| it.sampled.span.failed),
        }
        let is_new = |it: &&&SampledCall| new_models.iter().any(|model| it.call.is_to(model));
        2 * calls.iter().filter(is_new).count() > calls.len()
    }
}

/// Marks the findings that are about a provider, and passes those to its caller that the caller brought about: by a
/// change of model, or for rate limiting also by a loop or a surge in traffic.
pub fn attribute(context: &Context, findings: &mut [Finding]) {
    let loops = findings
        .iter()
        .filter(|it| it.kind == FindingKind::AgentLoop);
    let looping = Vec::from_iter(loops.map(|it| it.service.clone()));
    for finding in findings {
        let provider = finding.service.clone();
        let client = |service| {
            let calls = calls_to(&context.during, service, &provider);
            (!calls.is_empty()).then_some(Client { service, calls })
        };
        let mut clients = Vec::from_iter(context.during.models.keys().copied().filter_map(client));
        if clients.is_empty() || context.is_traced(&provider) {
            continue;
        }
        let calls = clients.iter().flat_map(|client| &client.calls);
        let failures = Vec::from_iter(calls.filter_map(|it| it.call.failure));
        let times = |wanted| failures.iter().filter(|it| **it == wanted).count();
        let has_answered = times(ModelFailure::Other) > times(ModelFailure::Unanswered);
        if finding.kind == FindingKind::Unreachable && has_answered {
            finding.kind = FindingKind::Failing;
        }

        clients.retain(|client| client.has_suffered(context, &provider));
        let uses_up_quota = |client: &&Client| {
            let onset = context.onset(client.service).or(finding.began_at);
            finding.kind == FindingKind::RateLimited
                && (looping.iter().any(|name| name == client.service)
                    || explanations::surge(context, client.service, onset).is_some())
        };
        let at_fault = match &clients[..] {
            [only] if only.suffers_on_new_model(context, finding) => Some(only),
            all => all.iter().find(uses_up_quota),
        };
        let Some(Client { service, .. }) = at_fault else {
            finding.suspect = SuspectKind::External;
            finding.is_provider = true;
            continue;
        };
        finding.service = (*service).to_owned();
        finding.suspect = SuspectKind::Service;
        match finding.kind {
            FindingKind::SlowToReach => {
                finding.kind = FindingKind::Slow;
                finding.slow_part = Some(SlowPart::ModelCalls);
            }
            FindingKind::Unreachable => finding.kind = FindingKind::Failing,
            _ => {}
        }
    }
}
