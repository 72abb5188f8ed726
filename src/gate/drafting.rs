//! Drafts a plan: its commands, the health of its services, and what would count as recovery.

use indexmap::IndexSet;
use sitrep_model::{
    Conditions, Environment, IncidentId, Plan, PlanStep, Problem, Result, RollbackCommand, Time,
};

use super::service::Gate;

const MAX_SCOPE: usize = 10;
const OTHERS_OFFERED: usize = 4;
const OTHERS_CONSIDERED: usize = 24;

pub(super) struct Draft {
    pub plan: Plan,
    pub conditions: Conditions,
}

fn ensure_scope_size(scope: &[String]) -> Result<()> {
    if !(1..=MAX_SCOPE).contains(&scope.len()) {
        return Err(Problem::invalid(
            format!("A plan has 1 to {MAX_SCOPE} services"),
            "To change nothing, reject the request.",
        ));
    }
    Ok(())
}

/// Fails if an earlier step rolls back the same Application or release, which would overtake this one.
fn ensure_own_address(earlier: &[PlanStep], command: &RollbackCommand) -> Result<()> {
    let shares_it = |step: &&PlanStep| {
        let other = &step.command;
        other.address_digest == command.address_digest && other.live.id == command.live.id
    };
    let Some(step) = earlier.iter().find(shares_it) else {
        return Ok(());
    };
    let first = &step.command.rollback.service;
    Err(Problem::invalid(
        format!(
            "{first} and {} are deployed together, so one rollback takes back both",
            command.rollback.service
        ),
        format!("Leave only {first} in the plan."),
    ))
}

impl Gate {
    /// Returns the names that the services go by, each once. It fails on an unknown or ambiguous one.
    pub(super) async fn canonical_names(
        &self,
        environment: &Environment,
        given: &[String],
    ) -> Result<Vec<String>> {
        ensure_scope_size(given)?;
        let mut names = IndexSet::new();
        for name in given {
            names.insert(self.deps.telemetry.service(environment, name).await?.name);
        }
        Ok(names.into_iter().collect())
    }

    /// Works out the commands, the health and the criteria anew, for `scope`. Versions that were chosen are kept.
    pub(super) async fn compose(
        &self,
        now: Time,
        draft: Draft,
        scope: &[String],
        incident_id: Option<&IncidentId>,
    ) -> Result<Draft> {
        let Draft {
            mut plan,
            conditions,
        } = draft;
        let environment = self
            .deps
            .telemetry
            .environment_of(conditions.environment.as_deref())
            .await?;
        let scope = self.canonical_names(&environment, scope).await?;
        let names: IndexSet<String> = plan
            .services
            .iter()
            .map(|(name, _)| name)
            .chain(&scope)
            .cloned()
            .collect();
        let mut steps = Vec::new();
        let mut services = Vec::new();
        for name in names {
            let service = self
                .deps
                .telemetry
                .recorded_service(environment.name.as_deref(), &name)
                .await?;
            if scope.contains(&name) {
                let chosen = plan
                    .step(&name)
                    .map(|step| &step.command.rollback.to_version);
                let target = if name == plan.service {
                    Some(&plan.to_version)
                } else {
                    chosen
                };
                let command = self
                    .deps
                    .targets
                    .draft_command(&service, target.map(String::as_str))
                    .await?;
                if self.deps.targets.keeps_history(&service) {
                    ensure_own_address(&steps, &command)?;
                }
                let mut step = PlanStep::new(command);
                self.draft_pause(&service, &mut step).await?;
                steps.push(step);
            }

            services.push((
                name,
                self.deps.telemetry.health_now(now, &service).await?.status,
            ));
        }
        plan.steps = steps;
        plan.services = services;
        if let Some(step) = plan.step(&plan.service) {
            plan.targets = step.command.live.targets.clone();
        }
        let incident = match incident_id {
            Some(id) => Some(self.deps.incidents.get_referenced(id).await?),
            None => None,
        };
        // Boxed, as the future of its many reads is too large for a thread's stack.
        Box::pin(self.add_forecasts(now, &environment, incident.as_ref(), &mut plan.steps)).await?;
        let incident_service = incident.map(|incident| incident.service);
        let conditions = self
            .deps
            .recoveries
            .with_criteria(now, &environment, conditions, &plan.steps, incident_service)
            .await?;
        Ok(Draft { plan, conditions })
    }

    /// Lists a few more services that a person could add to the plan, the least healthy first.
    pub(super) async fn offer_other_services(
        &self,
        now: Time,
        environment: &Environment,
        plan: &mut Plan,
    ) -> Result<()> {
        let mut others = Vec::new();
        for service in self.deps.telemetry.services(environment).await? {
            if others.len() >= OTHERS_CONSIDERED || plan.step(&service.name).is_some() {
                continue;
            }
            if self
                .deps
                .targets
                .last_known_state(&service)
                .await
                .is_ok_and(|live| !live.targets.is_empty())
            {
                let health = self.deps.telemetry.health_now(now, &service).await?.status;
                others.push((service.name, health));
            }
        }
        others.sort_by_key(|(_, health)| *health);
        plan.services
            .extend(others.into_iter().take(OTHERS_OFFERED));
        Ok(())
    }
}
