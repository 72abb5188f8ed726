//! What each service on the allowlist runs, and what it could go back to.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use futures::future::{join_all, try_join_all};
use sitrep_executors::{
    Executor, ExecutorError, ManagedService, PreparedCommand, ServiceKey, digest, moved,
};
use sitrep_model::{
    Deployment, DeploymentState, ErrorCode, PlanStep, Problem, Result, Rollback, RollbackCommand,
    Service, Target, in_environment,
};

use crate::changes::Changes;
use crate::telemetry::Telemetry;

const MAX_TARGETS: usize = 20;

fn state_from_history(history: &[Deployment]) -> Option<DeploymentState> {
    let (live, earlier) = history.split_first()?;
    let mut targets: Vec<Target> = Vec::new();
    for Deployment { release, .. } in earlier {
        if release.version != live.release.version
            && targets.iter().all(|known| known.version != release.version)
        {
            targets.push(Target {
                last_run: None,
                version: release.version.clone(),
                detail: release.message.clone(),
            });
        }
    }
    Some(DeploymentState {
        version: live.release.version.clone(),
        id: live.id.to_string(),
        label: live.id.to_string(),
        targets,
        warnings: Vec::new(),
    })
}

fn inspection_failed(service: &str, cause: ExecutorError) -> Problem {
    let message = format!("Cannot see what {service} runs. {cause}");
    Problem::new(
        ErrorCode::Unavailable,
        message,
        "Try again. `sitrep check` tests each executor.",
    )
    .with_source(cause)
}

/// Returns `version`, or with none the previous one, if the service may go back to it.
fn choose_target(live: &DeploymentState, service: &str, version: Option<&str>) -> Result<String> {
    let names: Vec<&str> = live
        .targets
        .iter()
        .map(|target| target.version.as_str())
        .collect();
    let hint = if names.is_empty() {
        "It has no earlier version that is allowed.".to_owned()
    } else {
        format!("Earlier versions: {}.", names.join(", "))
    };
    match version.or(names.first().copied()) {
        Some(version) if names.contains(&version) => Ok(version.to_owned()),
        Some(version) if version == live.version => Err(Problem::invalid(
            format!("{service} already runs {version}"),
            hint,
        )),
        Some(version) => Err(Problem::not_found(
            format!("{service} cannot go back to {version:?}"),
            hint,
        )),
        None => Err(Problem::not_found(
            format!("{service} cannot go back"),
            hint,
        )),
    }
}

/// A service, with the settings by which it may be rolled back.
pub(super) struct Allowed<'a> {
    /// The service's name as the settings give it. Its executor and its policy go by that.
    pub key: ServiceKey,
    pub managed: &'a ManagedService,
}

fn no_executor(service: &Service, hint: &str) -> Problem {
    let message = format!(
        "Sitrep has no executor for {}{}, so it cannot roll that service back",
        service.name,
        in_environment(service.environment.name.as_deref())
    );
    Problem::new(ErrorCode::NoExecutor, message, hint)
}

pub struct Targets {
    services: BTreeMap<ServiceKey, ManagedService>,
    /// Applies to any other service, as in the demo.
    default: Option<ManagedService>,
    /// The last answer of each deploy system, so that no page waits for one.
    inspected: Mutex<BTreeMap<ServiceKey, Result<DeploymentState>>>,
    telemetry: Arc<Telemetry>,
    changes: Arc<Changes>,
}

impl Targets {
    pub(crate) fn new(
        services: BTreeMap<ServiceKey, ManagedService>,
        default: Option<ManagedService>,
        telemetry: Arc<Telemetry>,
        changes: Arc<Changes>,
    ) -> Targets {
        Targets {
            services,
            default,
            inspected: Mutex::default(),
            telemetry,
            changes,
        }
    }

    /// Finds the one entry in the settings that is for this service in its environment.
    pub(super) fn allowed(&self, service: &Service) -> Result<Allowed<'_>> {
        let environment = &service.environment;
        // An executor acts on one place, and must not follow the default from one environment to another.
        let takes_unnamed = environment.is_default() && !environment.is_uncertain_default;
        let is_here = |key: &ServiceKey| match &key.environment {
            Some(name) => environment.includes(name),
            None => takes_unnamed,
        };
        let is_named = |key: &ServiceKey| {
            key.name == service.name || service.ids.iter().any(|id| id.qualified_name() == key.name)
        };
        let mut entries = self
            .services
            .iter()
            .filter(|(key, _)| is_here(key) && is_named(key));
        match (entries.next(), entries.next(), &self.default) {
            (Some((key, managed)), None, _) => Ok(Allowed {
                key: key.clone(),
                managed,
            }),
            (Some((first, _)), Some((second, _)), _) => Err(no_executor(
                service,
                &format!(
                    "The settings have two, for {first} and for {second}. An admin can remove one."
                ),
            )),
            (None, _, Some(managed)) => Ok(Allowed {
                key: ServiceKey {
                    name: service.name.clone(),
                    environment: environment.name.clone(),
                },
                managed,
            }),
            (None, _, None) => {
                let is_plain_name = |key: &&ServiceKey| {
                    is_here(key) && service.ids.iter().any(|id| id.name == key.name)
                };
                let hint = if let Some(key) = self.services.keys().find(is_plain_name) {
                    format!(
                        "The settings name {key}, which several namespaces share. An admin can write {:?} there.",
                        service.name
                    )
                } else if self
                    .services
                    .keys()
                    .any(|key| is_named(key) && key.environment.is_none())
                    && environment.is_uncertain_default
                {
                    format!(
                        "Its executor names no environment, and may be for another. If it is for this one, an admin can add environment = {:?} to it.",
                        environment.label()
                    )
                } else if self.services.keys().any(is_named) {
                    format!(
                        "Its executor is for another environment. An admin can add one with environment = {:?}.",
                        environment.label()
                    )
                } else {
                    "Roll back with your own deploy tool, and record it in a note. An admin can add the service to the settings.".to_owned()
                };
                Err(no_executor(service, &hint))
            }
        }
    }

    pub(super) fn managed(&self, service: &Service) -> Result<&ManagedService> {
        Ok(self.allowed(service)?.managed)
    }

    /// Fails, with the reason, unless the service has an executor.
    pub fn ensure_allowed(&self, service: &Service) -> Result<()> {
        self.allowed(service).map(drop)
    }

    /// Returns the service that a rollback changes.
    pub(super) async fn service_of(&self, rollback: &Rollback) -> Result<Service> {
        self.telemetry
            .recorded_service(rollback.environment.as_deref(), &rollback.service)
            .await
    }

    pub(super) fn executors(&self) -> impl Iterator<Item = &dyn Executor> {
        self.services
            .values()
            .chain(&self.default)
            .map(|managed| &*managed.executor)
    }

    /// Returns the command's executor, unless the settings now name another one or another address.
    pub(super) async fn executor_of(
        &self,
        command: &RollbackCommand,
    ) -> Result<Option<&dyn Executor>> {
        let Ok(managed) = self.managed(&self.service_of(&command.rollback).await?) else {
            return Ok(None);
        };
        let executor = &*managed.executor;
        let is_same = executor.name() == command.executor
            && digest(&executor.address()) == command.address_digest;
        Ok(is_same.then_some(executor))
    }

    /// Asks the service's deploy system what it runs. Returns `None` if its executor keeps no history.
    async fn inspect(&self, allowed: Allowed<'_>) -> Result<Option<DeploymentState>> {
        let executor = &allowed.managed.executor;
        let service = allowed.key.name.as_str();
        let started = Instant::now();
        let state = executor
            .inspect(service)
            .await
            .map_err(|cause| inspection_failed(service, cause));
        if let Some(state) = state.clone().transpose() {
            let elapsed_ms = started.elapsed().as_millis();
            tracing::debug!(target: "outbound", executor = executor.name(), service, ok = state.is_ok(), elapsed_ms, "inspected a service");
            self.inspected
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(allowed.key, state);
        }
        state
    }

    /// Returns the executor's state, or else Sitrep's own record, with only the targets that the settings allow.
    fn allowed_state(
        &self,
        service: &Service,
        inspected: Option<DeploymentState>,
        history: &[Deployment],
    ) -> Result<DeploymentState> {
        let pattern = &self.managed(service)?.versions;
        let Some(mut state) = inspected.or_else(|| state_from_history(history)) else {
            let hint = "Deployments are learned from service.version in its telemetry, and from /api/changes.";
            return Err(Problem::not_found(
                format!("No deployment of {} is known", service.name),
                hint,
            ));
        };
        state.targets.retain(|target| {
            pattern
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(&target.version))
        });
        state.targets.truncate(MAX_TARGETS);
        Ok(state)
    }

    /// Asks what the service runs now.
    pub async fn current_state(&self, service: &Service) -> Result<DeploymentState> {
        let inspected = self.inspect(self.allowed(service)?).await?;
        self.allowed_state(service, inspected, &self.changes.history(service).await?)
    }

    /// Checks whether the service's deploy system has its own history, with its own names for versions.
    pub(super) fn keeps_history(&self, service: &Service) -> bool {
        self.managed(service)
            .is_ok_and(|managed| managed.executor.keeps_history())
    }

    /// Returns what the service's deploy system said last, if it has one that keeps a history.
    pub fn last_inspected(&self, service: &Service) -> Option<Result<DeploymentState>> {
        let state = self
            .inspected
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&self.allowed(service).ok()?.key)
            .cloned()?;
        Some(state.and_then(|state| self.allowed_state(service, Some(state), &[])))
    }

    /// Returns what the service was last known to run, without asking its deploy system.
    pub(crate) async fn last_known_state(&self, service: &Service) -> Result<DeploymentState> {
        self.managed(service)?;
        let history = self.changes.history(service).await?;
        self.last_inspected(service)
            .unwrap_or_else(|| self.allowed_state(service, None, &history))
    }

    pub(super) async fn draft_command(
        &self,
        service: &Service,
        to_version: Option<&str>,
    ) -> Result<RollbackCommand> {
        let Allowed { key, managed } = self.allowed(service)?;
        let executor = &managed.executor;
        let history = self.changes.history(service).await?;
        let live = self.allowed_state(
            service,
            self.inspect(self.allowed(service)?).await?,
            &history,
        )?;
        let to_version = choose_target(&live, &service.name, to_version)?;
        let rollback = Rollback {
            service: service.name.clone(),
            environment: service.environment.name.clone(),
            from_version: live.version.clone(),
            to_version,
        };
        // The deploy system gets the names in the settings, which do not change with the telemetry.
        let as_configured = Rollback {
            service: key.name.clone(),
            environment: key.environment.clone().or(rollback.environment.clone()),
            ..rollback.clone()
        };
        let PreparedCommand {
            destination,
            payload,
        } = executor
            .prepare(&as_configured, &live)
            .await
            .map_err(|cause| {
                Problem::conflict(
                    format!("Cannot roll back {key}. {cause}"),
                    "Propose again once that is put right.",
                )
                .with_source(cause)
            })?;
        Ok(RollbackCommand {
            rollback,
            executor: executor.name().to_owned(),
            destination,
            address_digest: digest(&executor.address()),
            payload,
            live,
            deployment_id: history.first().map(|newest| newest.id.clone()),
        })
    }

    /// Describes the deployments that the deploy systems report since the steps were drafted. The store checks
    /// Sitrep's own record of deployments.
    pub(super) async fn drift(&self, steps: &[PlanStep]) -> Result<Option<String>> {
        let mut inspections = Vec::new();
        for step in steps {
            let service = self.service_of(&step.command.rollback).await?;
            inspections.push(self.inspect(self.allowed(&service)?));
        }
        let states = try_join_all(inspections).await?;
        let drifts: Vec<String> = steps
            .iter()
            .zip(states)
            .filter_map(|(step, state)| moved(&step.command, &state?))
            .collect();
        Ok((!drifts.is_empty()).then(|| drifts.join(" ")))
    }

    /// Inspects every configured service. A failure is kept for the pages to show.
    pub async fn inspect_all(&self) {
        let mut inspections = Vec::new();
        for (key, managed) in &self.services {
            inspections.push(self.inspect(Allowed {
                key: key.clone(),
                managed,
            }));
        }
        join_all(inspections).await;
    }
}
