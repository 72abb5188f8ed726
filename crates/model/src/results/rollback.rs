//! Results about a request to roll back.

use serde::{Deserialize, Serialize};

use super::actions::ActionResult;
use super::recovery::RecoverySummary;
use crate::{
    Approval, ApprovalId, ApprovalStatus, Change, ErrorCode, ForecastVerdict, HypothesisStatus,
    Plan, Policy, Problem, Result, Risk, RiskKind, StepState,
};

const MAX_EDITS: usize = 8;
const MAX_RISKS: usize = 6;

/// What the tool that filed a request returns. A page that held the call open builds it again once a person decides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ProposalResult {
    Rollback(RollbackProposal),
    Action(ActionResult),
}

impl From<&Approval> for ProposalResult {
    fn from(approval: &Approval) -> ProposalResult {
        match &approval.change {
            Change::Rollback(plan) => {
                ProposalResult::Rollback(RollbackProposal::new(approval, plan))
            }
            Change::ToolCall(call) => ProposalResult::Action(ActionResult::new(approval, call)),
        }
    }
}

/// The result of `propose_rollback`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollbackProposal {
    pub approval_id: ApprovalId,
    /// The decision. It stays `approved` while the rollback runs and afterwards, unless a person stops it.
    pub status: ApprovalStatus,
    pub service: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    pub from_version: String,
    pub to_version: String,
    pub scope: Vec<String>,
    /// Whether it will help. A plan that an earlier release drafted has none.
    pub forecast: Option<ForecastSummary>,
    /// What it may break.
    pub risks: Vec<Risk>,
    pub warnings: Vec<String>,
    pub revision: u32,
    pub edited_by_person: bool,
    /// The latest edits, oldest first.
    pub edits: Vec<EditRow>,
    /// Why the request is stale, if it is.
    pub refusal: Option<Refusal>,
    pub policy: Policy,
    pub decided_by: Option<String>,
    pub note: Option<String>,
    pub next: String,
    /// The URL of the request's page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// Asks the page to keep the call open. The key is [`HOLD_FIELD`](crate::HOLD_FIELD).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hold_open: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForecastSummary {
    pub verdict: ForecastVerdict,
    pub text: String,
    pub link: String,
    /// Whether the verdict on recovery bore it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub met: Option<bool>,
}

impl ForecastSummary {
    fn of(approval: &Approval) -> Option<ForecastSummary> {
        let forecast = approval.plan()?.forecast()?;
        Some(ForecastSummary {
            verdict: forecast.verdict,
            text: forecast.text.clone(),
            link: forecast.link.clone(),
            met: approval.is_forecast_met(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EditRow {
    pub by: String,
    pub change: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: String,
}

impl RollbackProposal {
    /// Describes `approval`, whose change is `plan`.
    pub fn new(approval: &Approval, plan: &Plan) -> RollbackProposal {
        let status = if approval.was_stopped_by_a_person() {
            ApprovalStatus::Rejected
        } else if approval.status().is_approved() {
            ApprovalStatus::Approved
        } else {
            approval.status()
        };
        let next = match status {
            // No incident reports a request that stands alone.
            ApprovalStatus::Pending if approval.incident_id.is_none() => {
                "A person has to decide on the page. get_service reports the decision, under approval."
            }
            ApprovalStatus::Pending if approval.policy.second_person => {
                "A second person has to decide. Say so, and go on. get_incident reports the decision."
            }
            ApprovalStatus::Pending => {
                "A person has to decide on the page. get_incident reports the decision."
            }
            ApprovalStatus::Rejected if approval.was_stopped_by_a_person() => {
                "A person stopped it. What was sent stays, and nothing more is sent."
            }
            ApprovalStatus::Rejected => "A person rejected it. Nothing was changed.",
            ApprovalStatus::Expired => "The request expired. Nothing was changed.",
            ApprovalStatus::Stale => {
                "Nothing was changed. Check what has changed since. Proposing it again refreshes the request."
            }
            _ => "Call rollback_deployment with this approval_id for the outcome.",
        };
        let first = plan.first();
        let latest_edits = &approval.edits[approval.edits.len().saturating_sub(MAX_EDITS)..];
        let mut warnings: Vec<String> = plan
            .steps
            .iter()
            .flat_map(|step| step.command.live.warnings.clone())
            .collect();
        let is_about_health = |risk: &&Risk| {
            matches!(
                risk.kind,
                RiskKind::TargetWasFailing | RiskKind::TargetWasSlow
            )
        };
        warnings.extend(
            plan.risks()
                .filter(is_about_health)
                .map(|risk| risk.text.clone()),
        );
        for cited in &approval.conditions.hypotheses {
            if cited.status == HypothesisStatus::Refuted {
                let id = &cited.id;
                warnings.push(format!(
                    "{id} was refuted when it was cited. While it is, approving takes an override."
                ));
            }
        }
        RollbackProposal {
            approval_id: approval.id.clone(),
            status,
            service: first.service.clone(),
            environment: first.environment.clone(),
            from_version: first.from_version.clone(),
            to_version: first.to_version.clone(),
            scope: plan.scope(),
            forecast: ForecastSummary::of(approval),
            risks: plan.risks().take(MAX_RISKS).cloned().collect(),
            warnings,
            revision: approval.revision,
            edited_by_person: approval.is_edited_by_a_person(),
            edits: latest_edits
                .iter()
                .map(|edit| EditRow {
                    by: edit.by.to_string(),
                    change: edit.change.clone(),
                })
                .collect(),
            refusal: approval.refusal().map(|problem| Refusal {
                code: problem.code,
                message: problem.message,
            }),
            policy: approval.policy,
            decided_by: approval.decided_by().map(|person| person.name.clone()),
            note: approval.note.clone(),
            next: next.to_owned(),
            link: None,
            hold_open: false,
        }
    }
}

/// What a rollback did, service by service. It is the result of `rollback_deployment`, and is final once the plan has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollbackOutcome {
    pub approval_id: ApprovalId,
    pub status: ApprovalStatus,
    pub service: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    pub from_version: String,
    pub to_version: String,
    pub steps: Vec<StepRow>,
    pub outcome: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRow {
    pub service: String,
    pub to_version: String,
    pub executor: String,
    pub state: StepState,
}

impl RollbackOutcome {
    /// Describes `approval`, whose change is `plan`.
    pub fn new(approval: &Approval, plan: &Plan) -> RollbackOutcome {
        let first = plan.first();
        let steps = plan.steps.iter().map(|step| StepRow {
            service: step.command.rollback.service.clone(),
            to_version: step.command.rollback.to_version.clone(),
            executor: step.command.executor.clone(),
            state: step.state,
        });
        let progress = plan.current().map(|(_, step)| step.detail.as_str());
        RollbackOutcome {
            approval_id: approval.id.clone(),
            status: approval.status(),
            service: first.service.clone(),
            environment: first.environment.clone(),
            from_version: first.from_version.clone(),
            to_version: first.to_version.clone(),
            steps: steps.collect(),
            outcome: approval.state.outcome().or(progress).map(str::to_owned),
            next: None,
        }
    }
}

impl TryFrom<&Approval> for RollbackOutcome {
    type Error = Problem;

    fn try_from(approval: &Approval) -> Result<RollbackOutcome> {
        match approval.plan() {
            Some(plan) => Ok(RollbackOutcome::new(approval, plan)),
            None => Err(Problem::invalid(
                format!("{} is not a rollback", approval.id),
                "Use an id that starts with apr-.",
            )),
        }
    }
}

/// A request to roll back, in short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollbackSummary {
    pub id: ApprovalId,
    pub status: ApprovalStatus,
    pub approved: bool,
    pub service: String,
    pub to_version: String,
    pub note: Option<String>,
    pub outcome: Option<String>,
    pub scope: Vec<String>,
    /// Present once the rollback has finished.
    pub recovery: Option<RecoverySummary>,
    /// Present beside `recovery`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<ForecastSummary>,
    /// What it paused the sync of, until a person resumes that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paused_sync: Vec<String>,
    /// A sentence for each version that came back after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub came_back: Vec<String>,
}

impl RollbackSummary {
    /// Summarises the request, or returns `None` if it is no rollback.
    pub fn of(approval: &Approval) -> Option<RollbackSummary> {
        let plan = approval.plan()?;
        let status = approval.status();
        let recovery = if status == ApprovalStatus::Executed {
            approval.recovery()
        } else {
            None
        };
        Some(RollbackSummary {
            id: approval.id.clone(),
            status,
            approved: status.is_approved(),
            service: plan.first().service.clone(),
            to_version: plan.first().to_version.clone(),
            note: approval.note.clone(),
            outcome: approval.state.outcome().map(str::to_owned),
            scope: plan.scope(),
            recovery: recovery.map(RecoverySummary::from),
            forecast: recovery.and_then(|_| ForecastSummary::of(approval)),
            paused_sync: approval.paused_syncs().into_keys().collect(),
            came_back: approval.returns(),
        })
    }
}
