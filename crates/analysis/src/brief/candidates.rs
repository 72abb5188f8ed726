//! A suspect before changes have been weighed, with all that might explain its trouble.

use sitrep_model::format::clip;
use sitrep_model::{Blame, Claim, Outlier, SuspectKind, Time, WeighedChange};

use super::context::Context;
use super::explanations::{self, Alternative};
use super::finding::{Finding, FindingKind, Strength};
use super::observed::Shifted;
use crate::cluster::Fault;

pub struct Candidate<'a> {
    pub service: String,
    pub kind: SuspectKind,
    /// The strongest finding of each kind, the most telling first.
    pub findings: Vec<Finding>,
    pub against: Vec<Claim>,
    /// Whether no trace connects it with the incident's service.
    pub is_unrelated: bool,
    pub outliers: Vec<Outlier>,
    /// When its trouble began, by its own metrics, its callers' or the cluster's state.
    pub onset: Option<Time>,
    /// When its trouble ended, if it has.
    pub ended_at: Option<Time>,
    /// A fault in one of its dependencies that would produce the same evidence.
    pub alternative: Option<Alternative>,
    /// A rise in its traffic that came no later than the onset.
    pub surge: Option<&'a Shifted>,
}

/// Sorts findings: what the cluster shows, then harm by its size, then signs, and then the rest.
fn sort(findings: &mut [Finding]) {
    let most_harm = findings.iter().map(Finding::harm).fold(0.0, f64::max);
    let key = |finding: &Finding| match finding.strength {
        Strength::Sign(size) if finding.kind == FindingKind::Kubernetes => (0, None, -size),
        // It explains the failures and the delays, unless those are far more.
        Strength::Harm(harm) if finding.kind.is_of_models() && 2.0 * harm >= most_harm => {
            (0, Some(finding.kind), -harm)
        }
        // A bad metric says that a service is slow, and a shortage says why.
        _ if matches!(finding.kind, FindingKind::AtLimit(_)) => (2, Some(finding.kind), 0.0),
        Strength::Harm(harm) if finding.kind == FindingKind::BadMetrics => (3, None, -harm),
        Strength::Harm(harm) => (1, None, -harm),
        Strength::Sign(size) => (3, Some(finding.kind), -size),
        // This names the instance, which the harm does not.
        Strength::Supporting if finding.kind == FindingKind::LastSeen => (2, None, 0.0),
        Strength::Supporting => (4, Some(finding.kind), 0.0),
    };
    findings.sort_by(|a, b| {
        let (a, b) = (key(a), key(b));
        (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2))
    });
}

impl<'a> Candidate<'a> {
    pub fn new(
        context: &Context<'a>,
        service: String,
        mut all: Vec<Finding>,
        against: Vec<Claim>,
        ended_at: Option<Time>,
    ) -> Candidate<'a> {
        if all.iter().any(|it| it.kind == FindingKind::Unreachable) {
            all.extend(explanations::last_seen(context, &service));
        }
        sort(&mut all);
        let mut findings: Vec<Finding> = Vec::new();
        for finding in all {
            if findings.iter().all(|other| other.kind != finding.kind) {
                findings.push(finding);
            }
        }
        let fault_began = findings[0].fault.as_ref().map(|it| it.since);
        let onset = context.onset(&service).or(fault_began);
        let onset = onset.or(findings[0].began_at);
        Candidate {
            kind: findings[0].suspect,
            outliers: explanations::outliers(context, &service, onset),
            alternative: explanations::silent_callee(context, &service, onset),
            surge: explanations::surge(context, &service, onset),
            service,
            findings,
            against,
            is_unrelated: false,
            onset,
            ended_at,
        }
    }

    /// Returns what the cluster shows, if that is the main evidence.
    pub fn fault(&self) -> Option<&Fault> {
        self.findings[0].fault.as_ref()
    }

    /// Returns the zone, host or pod that most of the service's bad requests have in common.
    pub fn location(&self) -> Option<&Outlier> {
        explanations::location(&self.outliers)
    }

    /// Returns a finding about one instance, such as its CPU or when it was last seen.
    pub fn of_one_instance(&self) -> Option<&Finding> {
        let location = self.location().map(|it| &it.value);
        let mut findings = self.findings.iter();
        findings.find(|it| {
            it.instance.is_some()
                && location.is_none_or(|place| it.instance.as_ref() == Some(place))
        })
    }

    /// Returns the change to the service that is its likely cause.
    pub fn likely_change<'c>(&self, changes: &'c [WeighedChange]) -> Option<&'c WeighedChange> {
        changes.iter().find(|weighed| {
            weighed.blame == Blame::Likely && weighed.change.release.service == self.service
        })
    }

    /// Describes one of the service's outliers.
    pub fn outlier_claim(&self, context: &Context, outlier: &Outlier) -> Claim {
        let text = format!(
            "{} of {}'s sampled requests with {}={} fail or are slow, compared with {} of the rest.",
            outlier.with.percent(),
            self.service,
            outlier.key,
            clip(&outlier.value, 60),
            outlier.without.percent()
        );
        Claim::new(text, context.observed.links.outliers(&self.service))
    }
}
