//! Files the rules that agents and Sitrep propose. A proposal is not evaluated.

use sitrep_model::alerting::{RuleProposal, RuleStatus};
use sitrep_model::{Actor, Clock, IncidentId, Problem, Result};

use super::editing::ensure_new;
use super::rule::Rule;
use super::service::{RuleRecord, Rules};
use super::store::{self, Saving};

const MAX_WAITING: usize = 50;

impl Rules {
    /// Files a proposal. If the same condition was proposed before, it returns that proposal as it is now.
    pub(crate) async fn propose(
        &self,
        clock: Clock,
        actor: &Actor,
        rule: &Rule,
        reason: String,
        backtest: String,
        incident_id: Option<IncidentId>,
    ) -> Result<RuleRecord> {
        let environments = self.deps.telemetry.environments().await?;
        let mut tx = self.db.write().await?;
        let all = self.with_configured(store::list(&mut *tx).await?);
        let is_same = |it: &RuleProposal| rule.is_like(&it.as_proposed, &environments);
        if let Some(earlier) = all
            .iter()
            .find(|it| it.proposal.as_ref().is_some_and(is_same))
        {
            return Ok(earlier.clone());
        }
        ensure_new(&all, rule, None, &environments)?;
        if all
            .iter()
            .filter(|it| it.status == RuleStatus::Proposed)
            .count()
            >= MAX_WAITING
        {
            return Err(Problem::conflict(
                format!("{MAX_WAITING} proposed rules are waiting, which is the most"),
                "A person has to accept or reject some first.",
            ));
        }
        let proposal = RuleProposal {
            by: actor.clone(),
            reason,
            backtest,
            as_proposed: rule.definition().clone(),
            incident_id,
            note: None,
        };
        let saving = Saving {
            id: None,
            rule,
            status: RuleStatus::Proposed,
            proposal: Some(&proposal),
            verb: "Proposed",
        };
        let record = store::save(&mut tx, clock, actor, saving).await?;
        self.db.commit(tx).await?;
        Ok(record)
    }
}
