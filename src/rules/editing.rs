//! What people do to rules. Only a person makes a rule active.

use sitrep_model::alerting::{RuleAction, RuleDefinition, RuleStatus};
use sitrep_model::{Actor, Clock, Person, Problem, Result, RuleId};

use super::rule::Rule;
use super::service::{RuleRecord, Rules, find};
use super::store::{self, Saving};
use crate::environments::Environments;

/// Each is evaluated every ten seconds.
const MAX_RULES: usize = 200;

/// Fails if another rule has the same condition. The two would share one alert.
pub(super) fn ensure_new(
    all: &[RuleRecord],
    rule: &Rule,
    own: Option<&RuleId>,
    environments: &Environments,
) -> Result<()> {
    let mut others = all
        .iter()
        .filter(|it| it.is_adopted() && Some(&it.id) != own);
    match others.find(|other| rule.is_like(&other.rule, environments)) {
        Some(other) => Err(Problem::conflict(
            format!("{} already has that condition", other.id),
            "Use that rule, or choose another bound or duration.",
        )),
        None => Ok(()),
    }
}

fn ensure_room(all: &[RuleRecord]) -> Result<()> {
    let saved = all
        .iter()
        .filter(|it| it.is_adopted() && it.change.is_some());
    if saved.count() < MAX_RULES {
        return Ok(());
    }
    Err(Problem::conflict(
        format!("There are {MAX_RULES} saved rules, which is the most"),
        "Remove one first.",
    ))
}

/// Finds a stored rule, as the person last saw it if they say which revision that was.
fn editable<'a>(all: &'a [RuleRecord], id: &RuleId, seen: Option<u32>) -> Result<&'a RuleRecord> {
    let record = find(all, id)?;
    match &record.change {
        None => Err(Problem::conflict(
            "That rule is in the settings file",
            "Change it there, and restart Sitrep.",
        )),
        Some(change) if seen.is_some_and(|seen| seen != change.revision) => Err(Problem::conflict(
            format!("{} changed this rule meanwhile", change.by.name()),
            "Reload the page to see it as it is now. What you typed stays.",
        )),
        Some(_) => Ok(record),
    }
}

impl Rules {
    /// Checks a rule against the telemetry, and gives its service and its environment the names that they go by.
    pub(crate) async fn resolve(&self, definition: RuleDefinition) -> Result<Rule> {
        let rule = Rule::new(definition.tidied())?;
        let telemetry = &self.deps.telemetry;
        let environments = telemetry.environments().await?;
        let environment = environments.find(rule.environment.as_deref())?;
        let service = telemetry.service(&environment, &rule.service).await?;
        telemetry.ensure_metric(&service, &rule.metric).await?;
        Rule::new(RuleDefinition {
            service: service.name,
            environment: environment
                .name_in_url()
                .or(environments.name_for_unnamed()),
            ..rule.definition().clone()
        })
    }

    /// Creates a rule, edits one, or accepts a proposal with the person's edits.
    pub async fn save(
        &self,
        clock: Clock,
        person: &Person,
        id: Option<&RuleId>,
        revision: Option<u32>,
        definition: RuleDefinition,
    ) -> Result<RuleRecord> {
        let mut rule = Rule::new(definition.tidied())?;
        let is_same_metric = |known: &RuleRecord| {
            let old = &known.rule;
            (&old.service, &old.environment, &old.metric)
                == (&rule.service, &rule.environment, &rule.metric)
        };
        // A rule can still be edited while its metric is not reported.
        if id.is_none()
            || !self
                .list()
                .await?
                .iter()
                .any(|it| Some(&it.id) == id && is_same_metric(it))
        {
            rule = self.resolve(rule.definition().clone()).await?;
        }
        let environments = self.deps.telemetry.environments().await?;
        let mut tx = self.db.write().await?;
        let all = self.with_configured(store::list(&mut *tx).await?);
        let known = id.map(|id| editable(&all, id, revision)).transpose()?;
        ensure_new(&all, &rule, id, &environments)?;
        let (status, verb) = match known {
            Some(known) if known.is_adopted() => (known.status, "Edited"),
            Some(known) if known.rule == rule => (RuleStatus::Active, "Accepted"),
            Some(_) => (RuleStatus::Active, "Edited and accepted"),
            None => (RuleStatus::Active, "Created"),
        };
        if !known.is_some_and(RuleRecord::is_adopted) {
            ensure_room(&all)?;
        }
        let saving = Saving {
            id,
            rule: &rule,
            status,
            proposal: known.and_then(|known| known.proposal.as_ref()),
            verb,
        };
        let record = store::save(&mut tx, clock, &Actor::Person(person.clone()), saving).await?;
        self.db.commit(tx).await?;
        Ok(record)
    }

    /// `note` goes with a rejection.
    pub async fn act(
        &self,
        clock: Clock,
        person: &Person,
        id: &RuleId,
        action: RuleAction,
        note: Option<String>,
    ) -> Result<()> {
        let actor = Actor::Person(person.clone());
        let environments = self.deps.telemetry.environments().await?;
        let mut tx = self.db.write().await?;
        let all = self.with_configured(store::list(&mut *tx).await?);
        let known = editable(&all, id, None)?;
        let mut proposal = known.proposal.clone();
        let (status, verb) = match (action, known.status) {
            (RuleAction::Remove, _) => {
                store::remove(&mut tx, clock, &actor, known).await?;
                return self.db.commit(tx).await;
            }
            (RuleAction::Accept, RuleStatus::Proposed | RuleStatus::Rejected) => {
                ensure_new(&all, &known.rule, Some(id), &environments)?;
                ensure_room(&all)?;
                (RuleStatus::Active, "Accepted")
            }
            (RuleAction::Reject, RuleStatus::Proposed) => {
                if let Some(proposal) = &mut proposal {
                    proposal.note = note;
                }
                (RuleStatus::Rejected, "Rejected")
            }
            (RuleAction::Pause, RuleStatus::Active) => (RuleStatus::Paused, "Paused"),
            (RuleAction::Resume, RuleStatus::Paused) => (RuleStatus::Active, "Resumed"),
            (_, status) => {
                let status = format!("{status:?}").to_lowercase();
                let message = format!("That cannot be done, as the rule is {status}");
                return Err(Problem::conflict(message, "Look at it as it is now."));
            }
        };
        let saving = Saving {
            id: Some(id),
            rule: &known.rule,
            status,
            proposal: proposal.as_ref(),
            verb,
        };
        store::save(&mut tx, clock, &actor, saving).await?;
        self.db.commit(tx).await
    }
}
