//! Checks that a request's deployments and evidence are still what it was approved on.

use futures::future::join_all;
use sitrep_model::{
    Approval, ApprovalId, ApprovalStatus, CheckResult, CitedHypothesis, Clock, Conditions,
    EvidenceChange, HypothesisStatus, PlanStep, Probed, Result, StaleCause, StepState, Time,
};

use super::execution::RunningClock;
use super::service::{Gate, Reach};
use super::state::{Finding, Position};

/// Shows that one step of one revision has just been found to hold. Nothing outside this file can make one.
pub struct Revalidated {
    id: ApprovalId,
    position: Position,
    /// The probes' answers from just before the first step.
    probes: Vec<Probed>,
}

impl Revalidated {
    pub fn covers(&self, id: &ApprovalId, position: Position) -> bool {
        self.id == *id && self.position == position
    }

    pub fn into_probes(self) -> Vec<Probed> {
        self.probes
    }
}

/// Checks whether a result lacks its figure only because this very plan has replaced the version that it is about.
fn is_replaced(result: &CheckResult, steps: &[PlanStep]) -> bool {
    let has_replaced = |step: &PlanStep| {
        let rollback = &step.command.rollback;
        step.state == StepState::Done
            && result.check.service == rollback.service
            && result.check.version.as_ref() == Some(&rollback.from_version)
    };
    result.status() == HypothesisStatus::Untestable && steps.iter().any(has_replaced)
}

impl Gate {
    /// Describes how a cited hypothesis holds no more. One that was untestable when it was cited may stay so, unless
    /// the last data refuted it.
    async fn describe_change(
        &self,
        cited: &CitedHypothesis,
        results: &[CheckResult],
    ) -> Result<Option<String>> {
        use HypothesisStatus::*;
        let change = match (cited.status, HypothesisStatus::of(results)) {
            (_, Supported) => return Ok(None),
            (Untestable, Untestable) => {
                if !self.deps.hypotheses.was_last_refuted(&cited.id).await? {
                    return Ok(None);
                }
                "was refuted, and is now untestable".to_owned()
            }
            (Refuted, Refuted) => "is refuted".to_owned(),
            (was, is) => format!("was {}, and is now {}", was.label(), is.label()).to_lowercase(),
        };
        let figures: Vec<String> = results.iter().map(CheckResult::sentence).collect();
        Ok(Some(format!(
            "“{}” {change}. {}",
            cited.text,
            figures.join(" ")
        )))
    }

    /// Asks the deploy systems whether a service of these steps was deployed again. The store checks its own record.
    async fn drift(&self, steps: &[PlanStep]) -> Result<Option<Finding>> {
        match self.deps.reach {
            Reach::Everything => Ok(self
                .deps
                .targets
                .drift(steps)
                .await?
                .map(Finding::deployment)),
            Reach::Stores => Ok(None),
        }
    }

    /// Describes a service that failed its checks at drafting, if all checks now hold.
    async fn recovered_meanwhile(
        &self,
        now: Time,
        conditions: &Conditions,
    ) -> Result<Option<String>> {
        let was_failing = |result: &CheckResult| result.status() == HypothesisStatus::Refuted;
        let Some(index) = conditions.criteria.iter().position(was_failing) else {
            return Ok(None);
        };
        let results = self
            .deps
            .recoveries
            .measure_criteria(now, conditions, now)
            .await?;
        // A check of a quiet route has no figure, and must not stand in the way of all the others.
        let is_well = |(drafted, now): (&CheckResult, &CheckResult)| {
            let is_quiet = !now.check.filter.is_empty() && now.measured.is_err();
            now.status() == HypothesisStatus::Supported || is_quiet && !was_failing(drafted)
        };
        if !conditions.criteria.iter().zip(&results).all(is_well) {
            return Ok(None);
        }
        let result = &results[index];
        Ok(Some(format!(
            "{} is well again without it. {}",
            result.check.service,
            result.sentence()
        )))
    }

    /// Finds the changes in evidence that nobody has overridden. `steps` are those of a plan that may have begun.
    pub(super) async fn changed_evidence(
        &self,
        clock: Clock,
        conditions: &Conditions,
        steps: &[PlanStep],
    ) -> Result<Option<Finding>> {
        let mut found = Vec::new();
        if self.deps.reach == Reach::Everything
            && let Some(description) = self
                .recovered_meanwhile(clock.data_time, conditions)
                .await?
        {
            found.push((EvidenceChange::Recovered, description));
        }
        for cited in &conditions.hypotheses {
            let mut results = match self.deps.reach {
                Reach::Everything => {
                    self.deps
                        .hypotheses
                        .current_results(clock, &cited.id)
                        .await?
                }
                Reach::Stores => self.deps.hypotheses.last_results(&cited.id).await?,
            };
            results.retain(|result| !is_replaced(result, steps));
            let status = HypothesisStatus::of(&results);
            if let Some(description) = self.describe_change(cited, &results).await? {
                let id = cited.id.clone();
                found.push((EvidenceChange::Hypothesis { id, status }, description));
            }
        }
        found.retain(|(change, _)| !conditions.overridden.contains(change));
        if found.is_empty() {
            return Ok(None);
        }
        let (changes, descriptions): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        Ok(Some(Finding {
            cause: StaleCause::Evidence,
            description: descriptions.join(" "),
            changes,
        }))
    }

    /// Makes a request that waits stale, if a deploy system says that one of its services was deployed again.
    pub(super) async fn check_drift(&self, clock: Clock, approval: Approval) -> Result<Approval> {
        if approval.state.stale_cause() == Some(StaleCause::Deployment) {
            return Ok(approval);
        }
        match self.drift(approval.steps()).await? {
            Some(finding) => self.store.refuse(clock, &approval, finding).await,
            None => Ok(approval),
        }
    }

    /// Finds what holds no more for the steps from `first` on. The evidence goes last, so that it is the freshest.
    pub(super) async fn find_change(
        &self,
        clock: RunningClock,
        approval: &Approval,
        first: usize,
    ) -> Result<Option<Finding>> {
        if let Some(finding) = self.drift(&approval.steps()[first..]).await? {
            return Ok(Some(finding));
        }
        self.changed_evidence(clock.read(), &approval.conditions, approval.steps())
            .await
    }

    /// Checks a request just before the step at `position` is sent.
    pub(super) async fn revalidate(
        &self,
        clock: RunningClock,
        approval: &Approval,
        position: Position,
    ) -> Result<Result<Revalidated, Finding>> {
        // The probes go first, as they can take seconds in which a deployment or the evidence can change.
        let probes = match approval.status() {
            ApprovalStatus::Approved => {
                self.deps
                    .recoveries
                    .probe_before(&approval.conditions)
                    .await?
            }
            _ => Vec::new(),
        };
        // A call that the settings allow outright depends on no evidence.
        let needs_approval = approval.action().is_none_or(|call| call.needs_approval);
        if needs_approval
            && let Some(finding) = self.find_change(clock, approval, position.step).await?
        {
            return Ok(Err(finding));
        }
        Ok(Ok(Revalidated {
            id: approval.id.clone(),
            position,
            probes,
        }))
    }

    /// Checks each pending plan for drift, so that the page shows it as stale before anyone presses Approve. It may be
    /// called again before it has returned.
    pub async fn check_pending_plans(&self, clock: Clock) -> Result<()> {
        let mut checks = Vec::new();
        for approval in self
            .deps
            .approvals
            .with_status(ApprovalStatus::Pending)
            .await?
        {
            let Some(slot) = self.checking.try_enter(&approval) else {
                continue;
            };
            checks.push(async move {
                let _slot = slot;
                // Whoever approves will hear of a deploy system that is down.
                if let Err(problem) = self.check_drift(clock, approval).await {
                    tracing::debug!(target: "gate", problem = problem.message, "a pending plan could not be checked");
                }
            });
        }
        join_all(checks).await;
        Ok(())
    }
}
