//! What would count as recovery, and measuring it on a window of data.

use std::sync::Arc;

use indexmap::IndexSet;
use sitrep_analysis::health::{CRITICAL_ERROR_PERCENT, DEGRADED_ERROR_PERCENT, NOTICEABLE_MS};
use sitrep_executors::{Criterion, DEFAULT_SOAK_TIME, ManagedService};
use sitrep_model::{
    Check, CheckResult, Comparator, Conditions, Environment, Filter, MINUTE, Metric, NANOSECOND,
    NoFigure, PlanStep, Result, Rollback, SECOND, Time, TimeDelta, Window,
};

use super::approvals::Approvals;
use super::baseline::Baseline;
use super::in_flight::InFlight;
use super::targets::Targets;
use crate::changes::Changes;
use crate::checks::{Evaluator, SHORT_WINDOW, per_minute};
use crate::telemetry::{Telemetry, tolerate_source_error};
use crate::workspace_db::WorkspaceDb;

/// A bound is stored as JSON, which has no infinity.
const LARGEST_BOUND: f64 = 1e300;
/// Below this share of a service's usual traffic, or this many requests, good figures say nothing.
const MIN_TRAFFIC_SHARE: f64 = 0.1;
const MIN_REQUESTS: f64 = 4.0;

/// Checks whether a result has no figure because the read failed, and not because nothing was reported.
pub(super) fn is_unread(result: &CheckResult) -> bool {
    matches!(result.measured, Err(NoFigure::Other(_)))
}

/// Returns the last `soak_time` of data before `end`, in whole minutes unless it is short.
pub(super) fn evaluation_window(end: Time, soak_time: TimeDelta) -> Window {
    if soak_time < SHORT_WINDOW {
        return Window::ending(end, soak_time);
    }
    let whole_minutes = (soak_time + MINUTE - NANOSECOND) / MINUTE;
    Window::ending(end.floor(MINUTE), whole_minutes * MINUTE)
}

/// Lists the services that must be well afterwards: those that the request changes, and the incident's own.
pub(super) fn watched_services(conditions: &Conditions) -> IndexSet<&str> {
    conditions
        .criteria
        .iter()
        .map(|result| result.check.service.as_str())
        .collect()
}

/// Rounds to two significant digits, as a person would have written it.
fn rounded(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

/// Returns Sitrep's own criteria for a service. Each of `configured` without a filter replaces the one for the same metric.
fn criteria_for(
    baseline: Baseline,
    soak_time: TimeDelta,
    configured: &[Criterion],
) -> Vec<Criterion> {
    let criterion = |metric, op, value: f64| Criterion {
        metric,
        filter: Filter::NONE,
        op,
        value: rounded(value.min(LARGEST_BOUND)),
    };
    let max_errors = (2.0 * baseline.error_percent.unwrap_or_default())
        .clamp(DEGRADED_ERROR_PERCENT, CRITICAL_ERROR_PERCENT);
    let min_traffic = (MIN_TRAFFIC_SHARE * baseline.requests_per_minute.unwrap_or_default())
        .max(per_minute(MIN_REQUESTS, soak_time));
    let mut criteria = vec![criterion(Metric::ErrorRate, Comparator::Below, max_errors)];
    if let Some(ms) = baseline.p95_ms {
        criteria.push(criterion(
            Metric::P95Latency,
            Comparator::Below,
            (2.0 * ms).max(ms + NOTICEABLE_MS),
        ));
    }
    criteria.push(criterion(
        Metric::RequestRate,
        Comparator::Above,
        min_traffic,
    ));
    let unfiltered = || configured.iter().filter(|own| own.filter.is_empty());
    criteria.retain(|default| unfiltered().all(|own| own.metric != default.metric));
    criteria.extend_from_slice(configured);
    criteria
}

/// Sets the criteria for recovery, and verifies them after a change.
pub struct Recoveries {
    pub(super) db: WorkspaceDb,
    pub(super) approvals: Approvals,
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) changes: Arc<Changes>,
    pub(super) targets: Arc<Targets>,
    pub(super) verifying: InFlight,
    evaluator: Evaluator,
}

impl Recoveries {
    pub(crate) fn new(
        db: WorkspaceDb,
        telemetry: Arc<Telemetry>,
        changes: Arc<Changes>,
        targets: Arc<Targets>,
    ) -> Recoveries {
        Recoveries {
            approvals: Approvals::new(db.clone()),
            verifying: InFlight::default(),
            evaluator: Evaluator::new(telemetry.clone()),
            db,
            telemetry,
            changes,
            targets,
        }
    }

    /// Sets the criteria for the steps' services and the incident's own. Criteria that exist already are kept with
    /// their figures, by which a recovery in the meantime is known.
    pub(super) async fn with_criteria(
        &self,
        now: Time,
        environment: &Environment,
        mut conditions: Conditions,
        steps: &[PlanStep],
        incident_service: Option<String>,
    ) -> Result<Conditions> {
        let rollbacks: Vec<&Rollback> = steps.iter().map(|step| &step.command.rollback).collect();
        let mut watched: IndexSet<String> = incident_service.into_iter().collect();
        watched.extend(rollbacks.iter().map(|rollback| rollback.service.clone()));
        conditions.environment = environment.name.clone();
        let mut services = Vec::new();
        for name in &watched {
            services.push(
                self.telemetry
                    .recorded_service(environment.name.as_deref(), name)
                    .await?,
            );
        }
        let managed: Vec<&ManagedService> = services
            .iter()
            .filter_map(|service| self.targets.managed(service).ok())
            .collect();
        let soak_time = managed
            .iter()
            .map(|managed| managed.soak_time)
            .max()
            .unwrap_or(DEFAULT_SOAK_TIME);
        conditions.soak_time = soak_time;
        conditions.probes = managed
            .iter()
            .filter_map(|managed| Some(managed.probe.as_ref()?.description().to_owned()))
            .collect();
        if conditions.lacks_baseline {
            conditions.criteria.clear();
        }
        conditions
            .criteria
            .retain(|result| watched.contains(&result.check.service));
        conditions.lacks_baseline = false;

        let mut checks = Vec::new();
        for service in &services {
            if watched_services(&conditions).contains(service.name.as_str()) {
                continue;
            }
            let target_version = rollbacks
                .iter()
                .find(|rollback| rollback.service == service.name)
                .map(|rollback| rollback.to_version.as_str());
            // A source that is down must not stand in the way of a rollback.
            let baseline =
                tolerate_source_error(self.baseline(now, service, target_version).await)?;
            conditions.lacks_baseline |= baseline.is_err();
            let configured = self
                .targets
                .managed(service)
                .map(|managed| managed.checks.as_slice())
                .unwrap_or_default();
            for Criterion {
                metric,
                filter,
                op,
                value,
            } in criteria_for(baseline.unwrap_or_default(), soak_time, configured)
            {
                checks.push(Check {
                    service: service.name.clone(),
                    metric,
                    version: None,
                    filter,
                    op,
                    value,
                    last_seconds: (soak_time / SECOND) as u32,
                });
            }
        }
        let added = self
            .evaluator
            .test_criteria(now, environment, checks, evaluation_window(now, soak_time))
            .await;
        conditions.criteria.extend(added);
        Ok(conditions)
    }

    /// Measures the criteria over the soak time that ends at `end`.
    pub(super) async fn measure_criteria(
        &self,
        now: Time,
        conditions: &Conditions,
        end: Time,
    ) -> Result<Vec<CheckResult>> {
        let environment = &self
            .telemetry
            .environment_of(conditions.environment.as_deref())
            .await?;
        let last_seconds = (conditions.soak_time / SECOND) as u32;
        let checks = conditions
            .criteria
            .iter()
            .map(|result| Check {
                last_seconds,
                ..result.check.clone()
            })
            .collect();
        Ok(self
            .evaluator
            .test_criteria(
                now,
                environment,
                checks,
                evaluation_window(end, conditions.soak_time),
            )
            .await)
    }
}
