//! The rules, whether they come from the settings file or from the workspace.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sitrep_model::alerting::{RuleChange, RuleProposal, RuleStatus};
use sitrep_model::{Problem, Result, RuleId};

use super::history::HistoryCache;
use super::judge::Judge;
use super::rule::{Rule, RuleVerdict};
use super::store;
use crate::alerts::Alerts;
use crate::briefs::Briefs;
use crate::checks::Evaluator;
use crate::telemetry::Telemetry;
use crate::workspace_db::WorkspaceDb;

#[derive(Clone, Debug, PartialEq)]
pub struct RuleRecord {
    pub id: RuleId,
    pub rule: Rule,
    pub status: RuleStatus,
    /// `None` for a rule of the settings file.
    pub change: Option<RuleChange>,
    pub proposal: Option<RuleProposal>,
}

impl RuleRecord {
    pub(super) fn configured(rule: Rule) -> RuleRecord {
        let hash: String = rule.identity().chars().take(8).collect();
        RuleRecord {
            id: format!("settings-{hash}").into(),
            rule,
            status: RuleStatus::Active,
            change: None,
            proposal: None,
        }
    }

    /// Checks whether a person or the settings have taken it on, though it may be paused.
    pub fn is_adopted(&self) -> bool {
        matches!(self.status, RuleStatus::Active | RuleStatus::Paused)
    }
}

/// What this process knows of a rule from evaluating it.
#[derive(Default)]
pub(super) struct Evaluated {
    pub judge: Judge,
    pub verdict: Option<RuleVerdict>,
}

pub(crate) struct RuleDependencies {
    /// The rules of the settings file.
    pub configured: Vec<Rule>,
    pub alerts: Arc<Alerts>,
    pub briefs: Arc<Briefs>,
    pub telemetry: Arc<Telemetry>,
}

pub struct Rules {
    pub(super) db: WorkspaceDb,
    pub(super) deps: RuleDependencies,
    pub(super) evaluator: Evaluator,
    pub(super) histories: HistoryCache,
    /// By each rule's identity.
    evaluated: Mutex<HashMap<String, Evaluated>>,
}

impl Rules {
    pub(crate) fn new(db: WorkspaceDb, deps: RuleDependencies) -> Rules {
        Rules {
            db,
            evaluator: Evaluator::new(deps.telemetry.clone()),
            histories: HistoryCache::default(),
            evaluated: Mutex::default(),
            deps,
        }
    }

    pub(super) fn evaluated(&self) -> MutexGuard<'_, HashMap<String, Evaluated>> {
        self.evaluated
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Puts the rules of the settings file before the stored ones.
    pub(super) fn with_configured(&self, stored: Vec<RuleRecord>) -> Vec<RuleRecord> {
        let configured = self.deps.configured.iter().cloned();
        configured
            .map(RuleRecord::configured)
            .chain(stored)
            .collect()
    }

    /// Lists every rule and every proposal.
    pub async fn list(&self) -> Result<Vec<RuleRecord>> {
        Ok(self.with_configured(store::list(self.db.reader()).await?))
    }

    pub async fn get(&self, id: &RuleId) -> Result<RuleRecord> {
        find(&self.list().await?, id).cloned()
    }

    /// Returns what the rule's metric said when it was last evaluated.
    pub fn last_verdict(&self, rule: &Rule) -> Option<RuleVerdict> {
        self.evaluated().get(&rule.identity())?.verdict.clone()
    }
}

pub(super) fn find<'a>(records: &'a [RuleRecord], id: &RuleId) -> Result<&'a RuleRecord> {
    let found = records.iter().find(|record| record.id == *id);
    found.ok_or_else(|| {
        Problem::not_found(
            format!("There is no rule {id:?}"),
            "It may have been removed. The Alerts page lists the rules.",
        )
    })
}
