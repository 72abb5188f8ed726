//! Ranks suspects by how much of the trouble that users feel each one explains.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use sitrep_model::{Claim, Time};

use super::candidates::Candidate;
use super::context::Context;
use super::finding::{Finding, FindingKind, Strength};
use crate::cluster::Severity;

const MAX_CANDIDATES: usize = 5;
/// A suspect that does less harm than this share of the first one's is noise.
const MIN_SHARE_OF_FIRST: f64 = 0.25;
/// A callee accounts for what its caller may have inherited if it does this share of the harm.
const ACCOUNTS_FOR: f64 = 0.5;
/// A direct sign of a fault outranks measured harm to a smaller share of users' requests than this.
const NOTICEABLE_HARM: f64 = 0.05;

/// All findings against one suspect.
struct Case {
    findings: Vec<Finding>,
    /// The harm that it takes over from those whose trouble it explains.
    taken_over: f64,
    against: Vec<Claim>,
}

impl Case {
    /// Returns the share of users' requests that the suspect harms.
    fn harm(&self) -> f64 {
        let mut by_kind: BTreeMap<FindingKind, f64> = BTreeMap::new();
        for finding in &self.findings {
            let harm = by_kind.entry(finding.kind).or_default();
            *harm = match finding.kind {
                // Each of these findings is about the same requests.
                FindingKind::SkippedSteps | FindingKind::BadMetrics => harm.max(finding.harm()),
                _ => *harm + finding.harm(),
            };
        }
        by_kind.values().sum::<f64>() + self.taken_over
    }

    /// Returns the most direct sign, and the largest of that kind.
    fn sign(&self) -> Option<(FindingKind, f64)> {
        let signs = self
            .findings
            .iter()
            .filter_map(|finding| match finding.strength {
                Strength::Sign(size) => Some((finding.kind, size)),
                _ => None,
            });
        signs.min_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)))
    }

    fn has_direct_sign(&self) -> bool {
        self.sign().is_some_and(|(kind, _)| kind.is_direct())
    }

    fn has_fault(&self) -> bool {
        self.sign()
            .is_some_and(|(kind, _)| kind == FindingKind::Kubernetes)
    }

    /// Returns when the last of its bad spans came, if those of every finding have stopped.
    fn ended_at(&self) -> Option<Time> {
        let measured = self.findings.iter().filter(|it| it.harm() > 0.0);
        let ends: Option<Vec<Time>> = measured.map(|it| it.ended_at).collect();
        ends?.into_iter().max()
    }

    fn is_worth_listing_after(&self, first: &Case) -> bool {
        let kind = |case: &Case| case.sign().map(|(kind, _)| kind);
        let is_as_direct = first.harm() == 0.0 && kind(first) == kind(self);
        let does_harm = self.weight() > 0.0 && self.weight() >= MIN_SHARE_OF_FIRST * first.weight();
        is_as_direct || does_harm || self.has_fault()
    }

    fn is_suspect(&self) -> bool {
        self.harm() > 0.0 || self.sign().is_some()
    }

    /// Returns its harm, or what a direct sign is taken to stand for.
    fn weight(&self) -> f64 {
        let presumed = if self.has_direct_sign() {
            NOTICEABLE_HARM
        } else {
            0.0
        };
        self.harm() + presumed
    }

    fn compare(&self, other: &Case) -> Ordering {
        let by_sign = match (self.sign(), other.sign()) {
            (Some(ours), Some(theirs)) => ours.0.cmp(&theirs.0).then(theirs.1.total_cmp(&ours.1)),
            (ours, theirs) => theirs.is_some().cmp(&ours.is_some()),
        };
        other.weight().total_cmp(&self.weight()).then(by_sign)
    }
}

struct Ranked {
    name: String,
    case: Case,
    ended_at: Option<Time>,
    is_unrelated: bool,
}

impl Ranked {
    /// Trouble that goes on sorts before any that has ended, and then the incident's before any other.
    fn group(&self) -> (bool, bool) {
        (self.ended_at.is_some(), self.is_unrelated)
    }
}

/// Turns findings into candidates, the likeliest first.
pub fn rank<'a>(context: &Context<'a>, findings: Vec<Finding>) -> Vec<Candidate<'a>> {
    let mut cases: BTreeMap<String, Case> = BTreeMap::new();
    for finding in findings {
        let case = cases.entry(finding.service.clone()).or_insert(Case {
            findings: Vec::new(),
            taken_over: 0.0,
            against: Vec::new(),
        });
        case.findings.push(finding);
    }
    pass_harm_to_faults(context, &mut cases);
    drop_what_is_inherited(context, &mut cases);

    cases.retain(|_, case| case.is_suspect());
    // A pause between two stalls is no recovery. So traces end a suspect's trouble only if another's explains what goes on.
    let has_current = cases
        .values()
        .any(|case| case.harm() > 0.0 && case.ended_at().is_none());
    let mut ranked = Vec::new();
    for (name, mut case) in cases {
        let unrelated = unrelated_to_focus(context, &name, &case);
        let is_unrelated = unrelated.is_some();
        case.against.extend(unrelated);
        let by_traces = case.ended_at().filter(|_| has_current);
        ranked.push(Ranked {
            ended_at: context
                .recovered_at(&name)
                .or(by_traces)
                .filter(|_| !case.has_fault()),
            is_unrelated,
            name,
            case,
        });
    }
    ranked.sort_by(|a, b| a.group().cmp(&b.group()).then(a.case.compare(&b.case)));

    let mut kept: Vec<Ranked> = Vec::new();
    for next in ranked {
        let first = kept
            .iter()
            .find(|it| it.group() == next.group())
            .or(kept.first());
        let is_worth_listing =
            first.is_none_or(|first| next.case.is_worth_listing_after(&first.case));
        // The incident's own suspect stays, although another's trouble goes on.
        let is_first_related = !next.is_unrelated && kept.iter().all(|it| it.is_unrelated);
        if (is_worth_listing && kept.len() < MAX_CANDIDATES) || is_first_related {
            kept.push(next);
        }
    }
    let candidate = |it: Ranked| Candidate {
        is_unrelated: it.is_unrelated,
        ..Candidate::new(
            context,
            it.name,
            it.case.findings,
            it.case.against,
            it.ended_at,
        )
    };
    kept.into_iter().map(candidate).collect()
}

/// A workload that is down sends nothing, so its harm shows in others. A node or a quota likewise acts through its pods.
fn pass_harm_to_faults(context: &Context, cases: &mut BTreeMap<String, Case>) {
    let findings = cases.values().flat_map(|case| &case.findings);
    let signs = findings.filter(|it| matches!(it.strength, Strength::Sign(_)));
    let faults = Vec::from_iter(signs.filter_map(|it| it.fault.clone()));
    for fault in faults {
        let down = || fault.affected.iter().chain([&fault.name]);
        let mut taken = 0.0;
        for (name, case) in cases.iter_mut().filter(|(name, _)| **name != fault.name) {
            let is_affected = fault.affected.contains(name);
            let may_call_it = fault.severity == Severity::Outage
                && (!context.graph.contains(name) || down().any(|it| context.depends_on(name, it)));
            // Without client spans, a call that fails looks like a failure of the caller's own.
            let calls_it_unseen = context
                .before
                .calls
                .iter()
                .any(|((caller, callee), calls)| {
                    caller == name
                        && down().any(|it| it == callee)
                        && calls.iter().all(|call| call.wait.is_none())
                });
            for finding in case
                .findings
                .iter_mut()
                .filter(|it| it.kind != FindingKind::Kubernetes)
            {
                let is_explained = match finding.kind {
                    _ if is_affected => true,
                    FindingKind::Failing => may_call_it && calls_it_unseen,
                    FindingKind::BadMetrics | FindingKind::ErrorLogs => may_call_it,
                    _ => false,
                };
                if is_explained {
                    taken += finding.harm();
                    finding.strength = Strength::Supporting;
                }
            }
        }
        if let Some(case) = cases.get_mut(&fault.name) {
            case.taken_over += taken;
        }
    }
}

/// Takes the force from findings that trouble further down the call graph is large enough to explain.
fn drop_what_is_inherited(context: &Context, cases: &mut BTreeMap<String, Case>) {
    let suspects = cases.iter().filter(|(_, case)| case.is_suspect());
    let weights = Vec::from_iter(suspects.map(|(name, case)| (name.clone(), case.weight())));
    for (name, case) in cases {
        // In a cycle neither is further down.
        let below = weights.iter().filter(|(other, ..)| {
            context.depends_on(name, other) && !context.depends_on(other, name)
        });
        let Some((callee, weight)) = below.max_by(|a, b| a.1.total_cmp(&b.1)) else {
            continue;
        };
        let own = case.weight();
        for finding in case
            .findings
            .iter_mut()
            .filter(|it| it.kind.can_be_inherited())
        {
            let is_explained = match finding.kind {
                // Callers queue in front of a service whose callee is far slower than that.
                FindingKind::SlowToReach => *weight >= 2.0 * finding.harm(),
                FindingKind::CrashLogs | FindingKind::NamedInLogs => *weight > 0.0,
                _ => *weight >= ACCOUNTS_FOR * finding.harm(),
            };
            if is_explained {
                finding.strength = Strength::Supporting;
            }
        }
        if *weight > 0.0 && *weight >= MIN_SHARE_OF_FIRST * own {
            let text = format!("{name} depends on {callee}, which is also unhealthy.");
            case.against.push(context.overview(text));
        }
    }
}

/// Says so if the call graph has both the suspect and the incident's service, and neither depends on the other.
fn unrelated_to_focus(context: &Context, name: &str, case: &Case) -> Option<Claim> {
    let focus = context.observed.focus.as_deref()?;
    let faults = case.findings.iter().filter_map(|it| it.fault.as_ref());
    let mut names = faults
        .flat_map(|it| &it.affected)
        .map(String::as_str)
        .chain([name]);
    let is_related = |name: &str| {
        name == focus || context.depends_on(focus, name) || context.depends_on(name, focus)
    };
    (context.is_traced(focus) && !names.any(is_related)).then(|| {
        let text = format!("No sampled trace connects {name} with {focus}.");
        Claim::new(text, context.observed.links.traces(Some(focus), None))
    })
}
