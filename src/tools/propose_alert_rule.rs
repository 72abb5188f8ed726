//! Proposes an alert rule, with its backtest. A person accepts it.

use schemars::JsonSchema;
use serde::Deserialize;
use sitrep_model::alerting::{
    Backtest, BacktestResult, ProposalOutcome, RuleDefinition, RuleProposalResult, RuleStatus,
    TestedIncidentRow,
};
use sitrep_model::{
    Annotations, Comparator, Filter, MINUTE, Metric, Permission, Place, Result, Severity, View,
};

use super::answer::Answer;
use super::arguments::{Between, Text};
use super::context::Context;
use super::listing::Availability;
use super::tool::Tool;
use crate::rules::{Freshness, backtest_summary};

const FIRINGS_SHOWN: usize = 15;
const INCIDENTS_SHOWN: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposeAlertRule {
    /// The service's name.
    service: String,
    /// error_rate (percent), p50_latency, p95_latency, p99_latency (ms), db_latency (p95, ms), request_rate (a minute), or any ingested metric's name.
    #[schemars(with = "String")]
    metric: Metric,
    /// The side of the bound on which the rule fires.
    op: Comparator,
    /// The bound, in the metric's unit.
    value: f64,
    /// How long the metric has to be past the bound, in every minute.
    for_minutes: Between<1, { RuleDefinition::MAX_MINUTES as i64 }>,
    /// Why this rule is worth being woken for, for the reviewer.
    reason: Text<1000>,
    /// Matchers on any attribute, all of which hold: http.route="/cart", http.response.status_code>=500. Also != =~ !~ (regex) > < <=.
    #[schemars(with = "Option<String>")]
    filter: Option<Filter>,
}

fn backtest_result(backtest: &Backtest) -> BacktestResult {
    let first_firing = backtest.firings.len().saturating_sub(FIRINGS_SHOWN);
    let first_incident = backtest.incidents.len().saturating_sub(INCIDENTS_SHOWN);
    let incidents = backtest.incidents[first_incident..].iter();
    let incidents = incidents.map(|incident| TestedIncidentRow {
        incident_id: incident.id.clone(),
        caught: incident.caught_at.is_some(),
        minutes_sooner: incident.sooner_by().map(|lead| lead / MINUTE),
    });
    BacktestResult {
        summary: backtest_summary(backtest),
        from: backtest.window.from,
        to: backtest.window.to,
        minutes_with_data: backtest.points.len(),
        firings_total: backtest.firings.len(),
        firings_without_incident: backtest.firings_without_incident(),
        firings: backtest.firings[first_firing..].to_vec(),
        incidents: incidents.collect(),
    }
}

impl Tool for ProposeAlertRule {
    type Output = RuleProposalResult;

    const NAME: &'static str = "propose_alert_rule";
    const TITLE: &'static str = "Propose an alert rule";
    const DESCRIPTION: &'static str = "Proposes a threshold rule, and returns pending with its backtest on the stored \
        data: when it would have fired, which incidents it would have caught and how much sooner, and how often it \
        would have fired with no incident. The rule does nothing until a person accepts it, perhaps with edits. Never \
        press Accept yourself. Proposing the same rule again returns the same proposal, with what the person decided.";
    const ANNOTATIONS: Annotations = Annotations {
        read_only_hint: false,
        untrusted_content_hint: true,
        consequential_hint: false,
    };
    const PERMISSION: Permission = Permission::Propose;
    const AVAILABILITY: Availability = Availability::WithMonitoring;
    // Part of a link is of no use.
    const PROTECTED_FIELDS: &'static [&'static str] = &["link"];

    async fn run(self, context: &Context) -> Result<Answer<RuleProposalResult>> {
        let Context {
            sitrep,
            clock,
            caller,
            ..
        } = context;
        let now = clock.data_time;
        let rules = &sitrep.rules;
        let definition = RuleDefinition {
            service: self.service,
            environment: context.environment().name_in_url(),
            metric: self.metric,
            filter: self.filter.unwrap_or_default(),
            op: self.op,
            value: self.value,
            for_minutes: self.for_minutes.0 as u32,
            severity: Severity::Sev2,
            title: None,
            runbook: None,
        };
        let rule = rules.resolve(definition).await?;
        // Tested first, so that a rule which cannot be tested is not filed.
        let mut backtest = rules.backtest(now, &rule, Freshness::Current).await?;
        let record = rules
            .propose(
                *clock,
                &caller.actor,
                &rule,
                self.reason.0,
                backtest_summary(&backtest),
                None,
            )
            .await?;
        if record.rule.identity() != rule.identity() {
            backtest = rules.backtest(now, &record.rule, Freshness::Recent).await?;
        }
        let (status, next) = match record.status {
            RuleStatus::Proposed => (
                ProposalOutcome::Pending,
                "A person has to accept it. Give them the link.",
            ),
            RuleStatus::Active => (ProposalOutcome::Accepted, "The rule is being evaluated."),
            RuleStatus::Paused => (
                ProposalOutcome::Accepted,
                "A person has paused the rule since.",
            ),
            RuleStatus::Rejected => (ProposalOutcome::Rejected, "Do not propose it again."),
        };
        let place = Place::Rule(record.id.clone());
        let result = RuleProposalResult {
            proposal_id: record.id,
            status,
            link: context.url_of(&place),
            rule: record.rule.name(),
            note: record.proposal.and_then(|proposal| proposal.note),
            backtest: backtest_result(&backtest),
            next: next.to_owned(),
        };
        let summary = format!("{}. {}", result.rule, result.backtest.summary);
        let hint = rules.caveat(now, &record.rule, &backtest).await?;
        Ok(Answer::new(result, summary, View::at(place)).with_hint(hint))
    }
}
