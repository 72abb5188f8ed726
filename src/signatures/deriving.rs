//! Derives an incident's checks: finds the operations, cohorts, exceptions and log lines, and measures each.

use sitrep_analysis::signature::{self, Cohort, MAX_COHORT_KEY_VALUES};
use sitrep_model::{
    Brief, CheckKind, CheckSubject, ENDPOINT_KEY, Filter, Incident, IncidentSignature, MINUTE,
    Matcher, Metric, Operator, Place, Result, Service, Signal, SignatureCheck, Time, View, Window,
};
use sitrep_telemetry::LogQuery;

use super::service::Signatures;
use crate::checks::Scope;
use crate::incidents::Subject;
use crate::telemetry::{KeyScope, tolerate_source_error, within_time_limit};

/// Each costs a query for each operation.
const MAX_COHORT_KEYS: usize = 8;

/// The telemetry of an incident, and that of the calm before it.
#[derive(Clone, Copy)]
pub(super) struct Periods<'a> {
    pub incident: Scope<'a>,
    pub calm: Scope<'a>,
}

impl<'a> Periods<'a> {
    pub fn of(now: Time, signature: &'a IncidentSignature, service: &'a Service) -> Periods<'a> {
        let calm = Scope {
            now,
            service,
            version: None,
            window: signature.calm,
        };
        let incident = Scope {
            version: signature.faulty_version.as_deref(),
            window: signature.window,
            ..calm
        };
        Periods { incident, calm }
    }
}

fn metric_of(kind: CheckKind) -> Metric {
    match kind {
        CheckKind::Latency => Metric::P95Latency,
        _ => Metric::ErrorRate,
    }
}

fn subject(kind: CheckKind, filter: &Filter, text: &str) -> CheckSubject {
    CheckSubject {
        kind,
        filter: filter.clone(),
        text: text.to_owned(),
    }
}

/// Returns a signature that has its service and its windows, and no checks yet.
fn outline(brief: &Brief, service: String) -> IncidentSignature {
    IncidentSignature {
        faulty_version: signature::faulty_version(brief, &service),
        window: signature::trouble_window(brief, &service),
        // Series are widened to whole minutes, which must not take in the start of the trouble.
        calm: Window {
            from: brief.baseline.from.floor(MINUTE),
            to: brief.baseline.to.floor(MINUTE),
        },
        service,
        checks: Vec::new(),
        edited_by: None,
    }
}

/// The checks of one service, as they are found.
struct Derivation<'a> {
    signatures: &'a Signatures,
    periods: Periods<'a>,
    cohort_keys: Vec<String>,
    checks: Vec<SignatureCheck>,
}

impl Derivation<'_> {
    /// Measures a check, and returns it if it tells the incident from the calm.
    async fn test(&self, subject: CheckSubject) -> Result<Option<SignatureCheck>> {
        let evaluator = &self.signatures.evaluator;
        let incident = evaluator.figures(self.periods.incident, &subject).await?;
        let calm = evaluator.figures(self.periods.calm, &subject).await?;
        let check = signature::calibrate(subject, incident, calm, None);
        Ok(signature::is_worth_keeping(&check, &self.checks).then_some(check))
    }

    /// Finds the key that narrows an operation's trouble to the fewest requests.
    async fn narrowest_cohort(
        &self,
        kind: CheckKind,
        operation: &Filter,
    ) -> Result<Option<(&str, Cohort)>> {
        let metric = metric_of(kind);
        let mut found = Vec::new();
        for key in &self.cohort_keys {
            let evaluator = &self.signatures.evaluator;
            let slices = evaluator.slices(self.periods.incident, &metric, operation, Some(key));
            let slices = tolerate_source_error(slices.await)?.unwrap_or_default();
            found.extend(signature::cohort(kind, slices).map(|cohort| (key.as_str(), cohort)));
        }
        Ok(found.into_iter().min_by_key(|(_, cohort)| cohort.requests))
    }

    /// Returns a check for each value of the operation's cohort, or none unless all of them hold.
    async fn cohort_checks(
        &self,
        kind: CheckKind,
        operation: &Filter,
    ) -> Result<Vec<SignatureCheck>> {
        let Some((key, cohort)) = self.narrowest_cohort(kind, operation).await? else {
            return Ok(Vec::new());
        };
        let mut checks = Vec::new();
        for value in &cohort.values {
            let filter = operation.with(Matcher::new(key, Operator::Equal, value));
            match self.test(subject(kind, &filter, "")).await? {
                // A key that no calm request lacked is one that is set on success, and a fix would never lack it.
                Some(check) if !value.is_empty() || check.calm.requests > 0 => checks.push(check),
                _ => return Ok(Vec::new()),
            }
        }
        Ok(checks)
    }

    async fn add_operation(&mut self, kind: CheckKind, operation: &Filter) -> Result<()> {
        let mut checks = self.cohort_checks(kind, operation).await?;
        if checks.is_empty() {
            checks.extend(self.test(subject(kind, operation, "")).await?);
        }
        self.checks.extend(checks);
        Ok(())
    }

    /// Adds checks of errors or of latency: for the operations that got worse, or else for the whole service.
    async fn add_operations(&mut self, kind: CheckKind) -> Result<()> {
        let evaluator = &self.signatures.evaluator;
        let metric = metric_of(kind);
        let all = Filter::NONE;
        let by_operation = |scope| evaluator.slices(scope, &metric, &all, Some(ENDPOINT_KEY));
        let incident = by_operation(self.periods.incident).await?;
        let calm = by_operation(self.periods.calm).await?;
        let count_before = self.checks.len();
        for operation in signature::worsened(kind, &incident, &calm) {
            let filter = Filter(vec![Matcher::new(
                ENDPOINT_KEY,
                Operator::Equal,
                &operation,
            )]);
            self.add_operation(kind, &filter).await?;
        }
        if self.checks.len() == count_before {
            self.add_operation(kind, &all).await?;
        }
        Ok(())
    }

    /// Adds a check for the first of these texts that holds.
    async fn add_first(
        &mut self,
        kind: CheckKind,
        filter: &Filter,
        texts: &[String],
    ) -> Result<()> {
        for text in texts {
            if let Some(check) = self.test(subject(kind, filter, text)).await? {
                self.checks.push(check);
                break;
            }
        }
        Ok(())
    }

    async fn add_exception(&mut self, filter: &Filter) -> Result<()> {
        let evaluator = &self.signatures.evaluator;
        let incident = evaluator.exceptions(self.periods.incident, filter).await?;
        let calm = evaluator.exceptions(self.periods.calm, filter).await?;
        let types = signature::worsened(CheckKind::Exception, &incident, &calm);
        self.add_first(CheckKind::Exception, filter, &types).await
    }

    async fn add_log_line(&mut self, filter: &Filter) -> Result<()> {
        let Scope {
            now,
            service,
            window,
            ..
        } = self.periods.incident;
        let query = LogQuery {
            service: Some(service.name.clone()),
            ..LogQuery::all_in(window)
        };
        let briefs = &self.signatures.deps.briefs;
        let calm = Some(self.periods.calm.window);
        let patterns = briefs.log_patterns(now, &service.environment, query, calm);
        let texts = signature::log_texts(&within_time_limit(patterns).await?.items);
        self.add_first(CheckKind::Log, filter, &texts).await
    }
}

impl Signatures {
    async fn cohort_keys(&self, scope: Scope<'_>) -> Result<Vec<String>> {
        let keys = self.deps.telemetry.keys(KeyScope {
            now: scope.now,
            environment: &scope.service.environment,
            service: Some(scope.service),
            signal: Signal::Metrics,
            metric: &Metric::ErrorRate,
            window: scope.window,
        });
        let mut keys = tolerate_source_error(within_time_limit(keys).await)?.unwrap_or_default();
        keys.retain(|it| {
            (1..=MAX_COHORT_KEY_VALUES).contains(&it.values.len())
                && signature::is_cohort_key(&it.key)
        });
        Ok(keys
            .into_iter()
            .take(MAX_COHORT_KEYS)
            .map(|it| it.key)
            .collect())
    }

    async fn checks_of(&self, periods: Periods<'_>) -> Result<Vec<SignatureCheck>> {
        // Without a calm period, no check can be shown to be quiet in it.
        let traffic = subject(CheckKind::Errors, &Filter::NONE, "");
        let has_calm = periods.calm.window.length() >= MINUTE
            && self
                .evaluator
                .figures(periods.calm, &traffic)
                .await?
                .requests
                > 0;
        if !has_calm {
            return Ok(Vec::new());
        }
        let mut derivation = Derivation {
            signatures: self,
            periods,
            cohort_keys: self.cohort_keys(periods.incident).await?,
            checks: Vec::new(),
        };
        derivation.add_operations(CheckKind::Errors).await?;
        derivation.add_operations(CheckKind::Latency).await?;
        let foremost = derivation.checks.first();
        let filter = foremost
            .map(|it| it.subject.filter.clone())
            .unwrap_or_default();
        // The checks above stand without the source of traces or of logs.
        tolerate_source_error(derivation.add_exception(&filter).await)?.ok();
        tolerate_source_error(derivation.add_log_line(&filter).await)?.ok();
        Ok(derivation.checks)
    }

    async fn derive_in(
        &self,
        now: Time,
        incident: &Incident,
        window: Window,
        chosen_service: Option<&str>,
    ) -> Result<IncidentSignature> {
        let view = View {
            window: Some(window),
            ..View::at(Place::Incident(incident.id.clone()))
        };
        let telemetry = &self.deps.telemetry;
        let environment = telemetry
            .environment_of(incident.environment.as_deref())
            .await?;
        let subject = Subject::of_incident(now, view, environment, incident.clone());
        let brief = Box::pin(self.deps.briefs.of(now, &subject)).await?;
        let origins = match chosen_service {
            Some(name) => vec![name.to_owned()],
            None => signature::origins(&brief, &incident.service),
        };
        for name in origins {
            let service = self.service_of(incident, &name).await?;
            if service.dates().is_none() {
                continue;
            }
            let signature = outline(&brief, name);
            let checks = Box::pin(self.checks_of(Periods::of(now, &signature, &service))).await?;
            if !checks.is_empty() {
                return Ok(IncidentSignature {
                    checks,
                    ..signature
                });
            }
        }
        Ok(outline(
            &brief,
            chosen_service.unwrap_or(&incident.service).to_owned(),
        ))
    }

    /// Finds the first deployment after the incident opened, of its service or of the one in its signature.
    async fn first_attempt(&self, incident: &Incident) -> Result<Option<Time>> {
        let origin = self.stored(&incident.id).await?.map(|it| it.service);
        let mut times = Vec::new();
        for name in origin.iter().chain([&incident.service]) {
            let service = self.service_of(incident, name).await?;
            let history = self.deps.changes.history(&service).await?;
            times.extend(history.iter().map(|it| it.release.time));
        }
        Ok(times
            .into_iter()
            .filter(|time| *time > incident.opened_at)
            .min())
    }

    /// Derives a signature, which has no checks if nothing sets the incident apart. Without a chosen service it is of
    /// the one where the fault starts.
    pub(super) async fn derive(
        &self,
        now: Time,
        incident: &Incident,
        chosen_service: Option<&str>,
    ) -> Result<IncidentSignature> {
        let whole = incident.window(now);
        // An attempt at a fix can fail in a way of its own, which must not replace the fault that it is to be judged by.
        let first_attempt = self.first_attempt(incident).await?;
        if first_attempt.is_some_and(|time| time < whole.to) {
            let until_then = Incident {
                ended_at: first_attempt,
                ..incident.clone()
            };
            let window = until_then.window(now);
            let signature = self
                .derive_in(now, incident, window, chosen_service)
                .await?;
            if !signature.checks.is_empty() {
                return Ok(signature);
            }
        }
        self.derive_in(now, incident, whole, chosen_service).await
    }
}
