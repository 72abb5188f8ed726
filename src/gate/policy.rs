//! Which policy applies to a change.

use sitrep_model::{Change, Clock, Policies, Policy, Result, Service, ToolAccess};

use super::service::Gate;
use super::targets::Allowed;

impl Gate {
    /// Adds whatever the settings now ask for to the policy of each request that waits.
    pub(crate) async fn tighten_waiting_requests(&self, clock: Clock) -> Result<()> {
        for approval in self.deps.approvals.undecided().await? {
            let policy = self.policy_of(&approval.change).await?;
            self.store.tighten(clock, &approval.id, policy).await?;
        }
        Ok(())
    }

    pub fn service_policy(&self, service: &Service) -> Policy {
        let policies = &self.deps.policies;
        match self.deps.targets.allowed(service) {
            Ok(Allowed { key, managed }) => policies.of(
                &key.name,
                managed.executor.name(),
                managed.executor.is_real(),
            ),
            Err(_) => policies.of(&service.name, "", true),
        }
    }

    fn upstream_policy(&self, server: &str) -> Policy {
        let policies = &self.deps.policies;
        let is_synthetic = self
            .deps
            .upstreams
            .configured()
            .get(server)
            .is_some_and(|upstream| upstream.is_synthetic());
        let default = if is_synthetic {
            policies.of("", "simulated", false)
        } else {
            policies.policy
        };
        policies.upstreams.get(server).copied().unwrap_or(default)
    }

    pub(super) async fn policy_of(&self, change: &Change) -> Result<Policy> {
        let plan = match change {
            Change::Rollback(plan) => plan,
            Change::ToolCall(call) => {
                return Ok(match &call.resumes {
                    Some(resume) => self.service_policy(&self.resumed_service(resume).await?),
                    None => self.upstream_policy(&call.server),
                });
            }
        };
        let mut policy = Policy::CLICK;
        for step in &plan.steps {
            let service = self.deps.targets.service_of(&step.command.rollback).await?;
            policy = policy.and(self.service_policy(&service));
        }
        Ok(policy)
    }

    /// Returns all that any upstream, or any service that can be rolled back, asks for.
    pub async fn strictest_policy(&self) -> Result<Policy> {
        let mut policy = Policy::CLICK;
        for environment in self.deps.telemetry.environments().await?.all() {
            for service in self.deps.telemetry.services(&environment).await? {
                if self.deps.targets.managed(&service).is_ok() {
                    policy = policy.and(self.service_policy(&service));
                }
            }
        }
        for (name, upstream) in self.deps.upstreams.configured() {
            if upstream
                .tools
                .values()
                .any(|access| *access == ToolAccess::NeedsApproval)
            {
                policy = policy.and(self.upstream_policy(name));
            }
        }
        Ok(policy)
    }

    /// Returns the settings, with the defaults filled in for the executors and upstreams that they leave out.
    pub fn effective_policies(&self) -> Policies {
        let mut policies = self.deps.policies.clone();
        for executor in self.deps.targets.executors() {
            let policy = self
                .deps
                .policies
                .of("", executor.name(), executor.is_real());
            policies
                .executors
                .insert(executor.name().to_owned(), policy);
        }
        for name in self.deps.upstreams.configured().keys() {
            policies
                .upstreams
                .insert(name.clone(), self.upstream_policy(name));
        }
        policies
    }
}
