//! Says whether a rollback will help, from where the failures start, how the brief weighs what the rollback removes,
//! and how its target did on the same endpoints.

use sitrep_model::format::value;
use sitrep_model::{
    Blame, Brief, Cause, ChangeKind, Conclusion, Deployment, Expectation, ForecastVerdict, MINUTE,
    Metric, Rollback, Share, Suspect, SuspectKind, WeighedChange,
};

use super::figures::{Figures, Traffic};
use crate::health::{DEGRADED_ERROR_PERCENT, is_slower, may_be_chance};

/// Fewer sampled failures say too little about where failures start.
const MIN_SAMPLED_FAILURES: usize = 5;
/// Fewer requests say too little about how the target did.
const MIN_TARGET_REQUESTS: f64 = 10.0;

/// All that a forecast goes by.
pub struct Observed<'a> {
    pub rollback: &'a Rollback,
    /// The deployments since the target's.
    pub undone: &'a [Deployment],
    /// Whether the deploy system restores the target's configuration too, as Kubernetes and Helm do.
    pub restores_config: bool,
    pub brief: Option<&'a Brief>,
    /// The service that `current` and `target` are of: the one that is rolled back, or else the incident's.
    pub affected: &'a str,
    pub current: &'a Traffic,
    /// When the target last ran. It is empty if no telemetry of that time is stored.
    pub target: &'a Traffic,
    /// The sampled failing requests of `affected`, and how many of them start in what is rolled back.
    pub origins: Share,
    /// Whether the target serves all of the service's requests already, as after a canary was removed.
    pub is_target_alone: bool,
}

pub struct Outlook {
    pub verdict: ForecastVerdict,
    pub text: String,
    /// The view that shows the evidence, if the figures by endpoint do not.
    pub link: Option<String>,
    pub expected: Vec<Expectation>,
}

impl Outlook {
    fn new(verdict: ForecastVerdict, text: impl Into<String>) -> Outlook {
        Outlook {
            verdict,
            text: text.into(),
            link: None,
            expected: Vec::new(),
        }
    }

    fn unlikely(reason: &str) -> Outlook {
        let text = format!("{reason} This rollback is unlikely to help.");
        Outlook::new(ForecastVerdict::UnlikelyToHelp, text)
    }

    pub fn unknown(text: impl Into<String>) -> Outlook {
        Outlook::new(ForecastVerdict::Unknown, text)
    }

    fn linked_to(self, link: &str) -> Outlook {
        Outlook {
            link: Some(link.to_owned()),
            ..self
        }
    }
}

impl Traffic {
    /// Checks whether more requests fail than chance explains.
    pub fn is_failing(&self) -> bool {
        self.error_percent() >= DEGRADED_ERROR_PERCENT
            && !may_be_chance(self.failures(), DEGRADED_ERROR_PERCENT)
    }

    /// Returns its p95 latency and the other's, if its own is clearly higher.
    pub fn slower_than(&self, other: &Traffic) -> Option<(f64, f64)> {
        let latencies = self.p95_ms.zip(other.p95_ms);
        latencies.filter(|(own, other)| is_slower(*own, *other))
    }
}

impl Observed<'_> {
    fn has_target(&self) -> bool {
        self.target.requests() >= MIN_TARGET_REQUESTS
    }

    /// Returns the share of failing requests that start in what is rolled back, if enough were sampled.
    fn origin_share(&self) -> Option<f64> {
        let is_known = self.current.is_failing() && self.origins.of >= MIN_SAMPLED_FAILURES;
        // A callee that is down or slow fails its callers' requests, and no trace shows a failure in it.
        let is_telling = self.affected == self.rollback.service || self.origins.rate() >= 0.5;
        (is_known && is_telling).then(|| self.origins.rate())
    }

    /// Describes the target's failures on the endpoints that fail now, if it had at least half as many there.
    fn target_failed_alike(&self) -> Option<String> {
        if !self.current.is_failing() || !self.has_target() || !self.target.is_failing() {
            return None;
        }
        let then = self
            .target
            .error_percent_for(self.current, Figures::failures)?;
        let now = self
            .current
            .error_percent_for(self.current, Figures::failures)?;
        (then >= now / 2.0).then(|| {
            format!(
                "{} of requests to the endpoints of {} that fail now, compared with {} now",
                value(then, "%"),
                self.affected,
                value(now, "%")
            )
        })
    }

    /// Checks whether the rollback takes a change back. It goes by the version, as one can be deployed several times.
    fn undoes(&self, change: &Deployment) -> bool {
        let rollback = self.rollback;
        let version = &change.release.version;
        if change.release.service != rollback.service {
            return false;
        }
        if rollback.keeps_version() {
            return change.kind == ChangeKind::Config;
        }
        let is_since = self.undone.iter().any(|it| it.release.version == *version);
        change.kind == ChangeKind::Deploy && (is_since || *version == rollback.from_version)
    }

    /// Returns the likeliest cause among what the rollback takes back.
    fn weighed(&self) -> Option<&WeighedChange> {
        let changes = self.brief?.changes.iter();
        let undone = changes.filter(|weighed| self.undoes(&weighed.change));
        undone.min_by_key(|weighed| weighed.blame)
    }

    /// Returns the first suspect, if the rollback leaves its cause in place.
    fn other_cause(&self) -> Option<&Suspect> {
        let suspect = self.brief?.suspects.iter().find(|it| !it.unrelated)?;
        let is_own = suspect.service == self.rollback.service;
        let may_be_undone = match &suspect.cause {
            // Which of its own versions is at fault is for the figures to say: the record of them can lag.
            Cause::Deploy { .. } => is_own,
            Cause::Config { .. } => is_own && self.restores_config,
            // New code can overload a database.
            Cause::Service => is_own || suspect.kind == SuspectKind::Database,
            Cause::Kubernetes | Cause::Unreachable => is_own,
            Cause::Flag { .. } | Cause::Traffic | Cause::Location { .. } => false,
        };
        (!may_be_undone).then_some(suspect)
    }

    fn where_failures_start(&self) -> Option<String> {
        let Rollback {
            service,
            from_version,
            ..
        } = self.rollback;
        let percent = value((100.0 * self.origin_share()?).round(), "%");
        Some(format!(
            "{percent} of sampled failing requests start in {service} {from_version}."
        ))
    }

    /// Works out the figures to expect, each with the words for its change.
    fn expectations(&self) -> Vec<(Expectation, String)> {
        let mut expected = Vec::new();
        if !self.has_target() {
            return expected;
        }
        let mut expect = |metric: Metric, name: &str, unit: &str, now: f64, then: f64| {
            let words = format!(
                "{name} to fall from {} to about {}",
                value(now, unit),
                value(then, unit)
            );
            let expectation = Expectation {
                service: self.affected.to_owned(),
                metric,
                value: then,
            };
            expected.push((expectation, words));
        };
        let of_target = self
            .target
            .error_percent_for(self.current, |row| row.requests);
        if let (true, Some(of_target)) = (self.current.is_failing(), of_target) {
            let now = self.current.error_percent();
            // Failures that start elsewhere stay.
            let staying = now * (1.0 - self.origin_share().unwrap_or(1.0));
            let then = of_target.max(staying);
            if then < now {
                expect(Metric::ErrorRate, "errors", "%", now, then);
            }
        }
        if let Some((now, then)) = self.current.slower_than(self.target) {
            expect(Metric::P95Latency, "p95 latency", "ms", now, then);
        }
        expected
    }

    fn likely(&self, weighed: &WeighedChange) -> Outlook {
        let (expected, words): (Vec<_>, Vec<_>) = self.expectations().into_iter().unzip();
        let target = &self.rollback.to_version;
        let mut sentences = vec![
            self.where_failures_start()
                .unwrap_or_else(|| weighed.reason.text.clone()),
        ];
        if !words.is_empty() {
            let owner = if self.affected == self.rollback.service {
                String::new()
            } else {
                format!("{}'s ", self.affected)
            };
            sentences.push(format!("Expect {owner}{}.", words.join(", and ")));
        } else if !self.has_target() {
            sentences.push(format!(
                "Too little telemetry of {target} is stored to say how much."
            ));
        }
        Outlook {
            link: words.is_empty().then(|| weighed.reason.link.clone()),
            expected,
            ..Outlook::new(ForecastVerdict::LikelyToHelp, sentences.join(" "))
        }
    }

    /// Forecasts a rollback of what the brief takes for the likely cause, unless the figures contradict that.
    fn of_suspect(&self, weighed: &WeighedChange) -> Outlook {
        let reason = &weighed.reason.text;
        // The new version may have been withdrawn, or its pods may keep crashing.
        if self.is_target_alone {
            let target = &self.rollback.to_version;
            return Outlook::unknown(format!(
                "{reason} But {target} already serves all requests."
            ));
        }
        if let Some(failures) = self.target_failed_alike() {
            let target = &self.rollback.to_version;
            return Outlook::unknown(format!(
                "{reason} But {target} failed too when it last ran: {failures}."
            ));
        }
        // New code that is slow can run out of time while it waits for a callee.
        let is_slow = self.current.slower_than(self.target).is_some();
        if let (Some(share), Some(origins)) = (self.origin_share(), self.where_failures_start())
            && share < 0.5
            && !(is_slow && self.other_cause().is_none())
        {
            return Outlook::unknown(format!("{reason} But only {origins}"));
        }
        self.likely(weighed)
    }
}

pub fn outlook(observed: &Observed) -> Outlook {
    let Rollback {
        service,
        to_version,
        ..
    } = observed.rollback;
    let weighed = observed.weighed();
    if let Some(weighed) = weighed.filter(|weighed| weighed.blame == Blame::Likely) {
        return observed.of_suspect(weighed);
    }
    if observed.is_target_alone {
        return Outlook::unlikely(&format!(
            "{to_version} already serves all requests to {service}."
        ));
    }
    if let Some(failures) = observed.target_failed_alike() {
        let reason = if observed.affected == service {
            format!("{to_version} fails the same way: {failures}.")
        } else {
            format!("The trouble was the same under {service} {to_version}: {failures}.")
        };
        return Outlook::unlikely(&reason);
    }
    let Some(brief) = observed.brief else {
        return Outlook::unknown(
            "The brief was not ready, so what causes the trouble is not known.",
        );
    };
    if matches!(brief.verdict, Conclusion::NoChange | Conclusion::NoData) {
        let text = format!(
            "{} So there is no trouble to forecast from.",
            brief.lead.impact.text
        );
        return Outlook::unknown(text).linked_to(&brief.lead.impact.link);
    }
    // A deployment that came with the silence may have broken the export.
    let came_with_it = |weighed: &WeighedChange| {
        (brief.episode.from - weighed.change.release.time).abs() < 2 * MINUTE
    };
    if let Some(lost) = &brief.lost_telemetry
        && !weighed.is_some_and(came_with_it)
    {
        return Outlook::unlikely(&lost.text).linked_to(&lost.link);
    }
    let is_cleared = weighed.is_none_or(|weighed| weighed.blame == Blame::Unlikely);
    if is_cleared && let Some(suspect) = observed.other_cause() {
        let link = suspect.evidence.first().unwrap_or(&brief.lead.cause);
        return Outlook::unlikely(&suspect.summary).linked_to(&link.link);
    }
    match weighed {
        // Its timing alone does not clear a version: a fault in it can take long to show.
        Some(weighed) => Outlook::unknown(format!(
            "{} The telemetry does not show whether {to_version} would do better.",
            weighed.reason.text
        ))
        .linked_to(&weighed.reason.link),
        None => Outlook::unknown(format!(
            "{} The telemetry does not show whether going back to {to_version} changes that.",
            brief.summary.text
        ))
        .linked_to(&brief.lead.cause.link),
    }
}
