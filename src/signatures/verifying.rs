//! Judges a version by an incident's signature, on that version's own telemetry.

use sitrep_analysis::signature::{self, Outcome};
use sitrep_model::{
    Actor, CheckFigures, CheckVerdict, Claim, Clock, FixVerdict, Incident, IncidentId,
    IncidentSignature, MINUTE, Place, Problem, Result, SignatureCheck, TimeDelta, Verification,
    View, Window, in_environment,
};
use sitrep_telemetry::VersionSeen;

use super::service::Signatures;
use super::store::{self, ProvenFix};
use super::wording;
use crate::checks::Scope;
use crate::telemetry::tolerate_source_error;

/// A version is judged on this much of its latest telemetry.
const JUDGED: TimeDelta = TimeDelta::hours(6);
/// This last part is also judged alone, so that hours of calm cannot hide a fault that has just returned.
const LATEST: TimeDelta = TimeDelta::minutes(15);
/// A metric's first point covers the time before it, and a remote source's list of versions lags behind.
const MARGIN: TimeDelta = TimeDelta::minutes(2);
const MAX_VERSION: usize = 200;

/// Returns the last `length` of the time in which a version reported.
fn last_part(seen: &VersionSeen, length: TimeDelta) -> Window {
    let window = Window {
        from: (seen.first_seen - MARGIN).max(seen.last_seen - length),
        to: seen.last_seen + MARGIN,
    };
    window.aligned(MINUTE)
}

/// Returns a value, unless no request is behind it.
fn value_of(figures: &CheckFigures) -> Option<f64> {
    (figures.requests > 0).then_some(figures.value)
}

fn check_verdict(check: &SignatureCheck, scope: Scope, read: Result<CheckFigures>) -> CheckVerdict {
    let (verdict, text) = match &read {
        Ok(figures) => {
            let outcome = signature::judge(check, figures);
            (outcome.verdict(), wording::outcome(check, figures, outcome))
        }
        Err(problem) => (FixVerdict::NotExercised, wording::unanswered(problem)),
    };
    let figures = read.unwrap_or_default();
    CheckVerdict {
        verdict,
        title: wording::title(&check.subject),
        kind: check.subject.kind,
        filter: check.subject.filter.clone(),
        claim: Claim::new(text, wording::link(&check.subject, scope)),
        window: scope.window,
        requests: figures.requests,
        requests_needed: check.requests_needed,
        value: value_of(&figures),
        threshold: check.threshold,
        incident_value: value_of(&check.incident),
        calm_value: value_of(&check.calm),
        unit: check.subject.kind.unit(),
    }
}

impl Signatures {
    async fn judge_check(
        &self,
        check: &SignatureCheck,
        whole: Scope<'_>,
        latest: Window,
    ) -> Result<CheckVerdict> {
        let read = async |scope| {
            tolerate_source_error(self.evaluator.figures(scope, &check.subject).await)
        };
        if latest.from > whole.window.from {
            let scope = Scope {
                window: latest,
                ..whole
            };
            let figures = read(scope).await?;
            let is_decisive =
                |figures: &CheckFigures| signature::judge(check, figures) == Outcome::Fires;
            if figures.as_ref().map_or(true, is_decisive) {
                return Ok(check_verdict(check, scope, figures));
            }
        }
        Ok(check_verdict(check, whole, read(whole).await?))
    }

    /// Checks whether a version is new since the incident began. A rollback's target, which is not, fixes nothing.
    async fn is_later(
        &self,
        incident: &Incident,
        signature: &IncidentSignature,
        seen: &VersionSeen,
    ) -> Result<bool> {
        let began = signature.window.from;
        let service = self.service_of(incident, &signature.service).await?;
        // Deployments outlive the telemetry that would show an old version.
        let history = self.deps.changes.history(&service).await?;
        let mut releases = history.iter().map(|it| &it.release);
        let ran_before = releases.any(|it| it.version == seen.version && it.time <= began);
        let is_faulty = signature.faulty_version.as_ref() == Some(&seen.version);
        Ok(seen.first_seen > began && !ran_before && !is_faulty)
    }

    /// Stores a verdict. A pipeline asks again and again, so only a changed verdict is logged, or one that a person asked for.
    async fn record(
        &self,
        clock: Clock,
        asked_by: &Actor,
        signature: &IncidentSignature,
        verification: &Verification,
        is_later: bool,
    ) -> Result<()> {
        let id = &verification.incident_id;
        let mut tx = self.db.write().await?;
        let stored = store::find(&mut *tx, id).await?;
        if stored.is_none_or(|it| it.edited_by.is_some() && it != *signature) {
            return Ok(());
        }
        let is_known = store::verdicts(&mut *tx, id).await?.iter().any(|it| {
            it.environment == verification.environment
                && it.version == verification.version
                && it.verdict == verification.verdict
        });
        store::save_verdict(&mut tx, clock.data_time, verification, is_later).await?;
        if !is_known || matches!(asked_by, Actor::Person(_)) {
            let text = format!("Judged a version. {}", verification.claim.text);
            store::announce(&mut tx, clock, asked_by, id, text).await?;
        }
        self.db.commit(tx).await
    }

    /// Judges a version of the signature's service, in the incident's environment unless another is named.
    pub async fn verify(
        &self,
        clock: Clock,
        asked_by: &Actor,
        id: &IncidentId,
        version: &str,
        environment: Option<&str>,
    ) -> Result<Verification> {
        let now = clock.data_time;
        let version = version.trim();
        if !(1..=MAX_VERSION).contains(&version.chars().count()) {
            let message = format!("A version has 1 to {MAX_VERSION} characters");
            return Err(Problem::invalid(message, "Give its service.version."));
        }
        let incident = self.owner(id).await?;
        let telemetry = &self.deps.telemetry;
        let environments = telemetry.environments().await?;
        let environment = match environment.filter(|name| !name.is_empty()) {
            Some(name) => environments.find(Some(name))?,
            None => environments.of(incident.environment.as_deref()),
        };
        let signature = self.current(now, &incident).await?;
        if signature.checks.is_empty() {
            return Err(wording::no_signature(&incident));
        }
        let name = environment.name.as_deref();
        let service = telemetry.recorded_service(name, &signature.service).await?;
        let versions = telemetry.sources().versions(&service.ids).await?;
        let seen = versions.iter().find(|it| it.version == version);

        let judged = format!("{} {version}{}", service.name, in_environment(name));
        let mut checks = Vec::new();
        let mut verdict = FixVerdict::NotExercised;
        let mut is_later = false;
        let claim = match seen {
            Some(seen) => {
                let scope = Scope {
                    now,
                    service: &service,
                    version: Some(version),
                    window: last_part(seen, JUDGED),
                };
                for check in &signature.checks {
                    checks.push(
                        self.judge_check(check, scope, last_part(seen, LATEST))
                            .await?,
                    );
                }
                let verdicts = Vec::from_iter(checks.iter().map(|it| it.verdict));
                verdict = signature::verdict(&signature.checks, &verdicts);
                is_later = self.is_later(&incident, &signature, seen).await?;
                let mut claim = wording::conclusion(&judged, verdict, &checks);
                if verdict == FixVerdict::Fixed {
                    claim.text += wording::caveat(&signature, is_later);
                }
                claim
            }
            None => {
                let page = View {
                    environment: environment.name_in_url(),
                    ..View::at(Place::Service(service.name.clone()))
                };
                let problems = telemetry.sources().problems();
                Claim::new(
                    wording::unseen(&judged, problems.first(), versions.last()),
                    page.href(),
                )
            }
        };
        let verification = Verification {
            verdict,
            claim,
            incident_id: incident.id.clone(),
            service: service.name.clone(),
            version: version.to_owned(),
            environment: environment.label().to_owned(),
            source: telemetry.source_label().to_owned(),
            checks,
        };
        // A program could fill the log with versions that it makes up.
        let is_worth_storing = seen.is_some() || matches!(asked_by, Actor::Person(_));
        if is_worth_storing && !self.deps.is_incident_file {
            self.record(clock, asked_by, &signature, &verification, is_later)
                .await?;
        }
        Ok(verification)
    }

    /// Returns the newest later version that has verified as fixed.
    pub(crate) async fn proven_fix(&self, id: &IncidentId) -> Result<Option<ProvenFix>> {
        store::proven_fix(self.db.reader(), &self.owner(id).await?.id).await
    }
}
