//! Results about what follows a change: the check of its recovery, and the choice of a remedy.

use serde::{Deserialize, Serialize};

use crate::{ApprovalId, CheckResult, Metric, Recovery, RecoveryState, Remediation, Remedy};

const MAX_CHECKS: usize = 6;

/// The server's verdict on whether a change helped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecoverySummary {
    pub state: RecoveryState,
    pub why: String,
    pub checks: Vec<RecoveryCheck>,
    pub probes: Vec<RecoveryProbe>,
}

/// A criterion's figure before and after the change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecoveryCheck {
    pub service: String,
    pub metric: Metric,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    pub before: Option<f64>,
    pub after: Option<f64>,
}

/// An HTTP probe's response before and after the change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecoveryProbe {
    pub before: String,
    pub after: Option<String>,
}

impl From<&Recovery> for RecoverySummary {
    fn from(recovery: &Recovery) -> RecoverySummary {
        let checks = recovery
            .before
            .iter()
            .enumerate()
            .take(MAX_CHECKS)
            .map(|(index, before)| RecoveryCheck {
                service: before.check.service.clone(),
                metric: before.check.metric.clone(),
                filter: before.check.filter.text(),
                before: to_two_decimals(before),
                after: recovery.after.get(index).and_then(to_two_decimals),
            });
        let probes = recovery.probes.iter().map(|probe| RecoveryProbe {
            before: probe.before.text.clone(),
            after: probe.after.as_ref().map(|answer| answer.text.clone()),
        });
        RecoverySummary {
            state: recovery.state,
            why: recovery.explanation(),
            checks: checks.collect(),
            probes: probes.collect(),
        }
    }
}

fn to_two_decimals(result: &CheckResult) -> Option<f64> {
    let figure = *result.measured.as_ref().ok()?;
    let rounded = (figure * 100.0).round() / 100.0;
    Some(if rounded.is_finite() { rounded } else { figure })
}

/// The result of `propose_remediation_options`. A page that held the call open builds it again once a person picks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemediationResult {
    pub approval_id: ApprovalId,
    pub status: RemediationStatus,
    /// `None` if a person chose before any agent recommended a remedy.
    pub recommendation: Option<Remedy>,
    pub choice: Option<Remedy>,
    pub chosen_by: Option<String>,
    pub draft: Option<IssueText>,
    pub next: String,
    /// Asks the page to keep the call open. The key is [`HOLD_FIELD`](crate::HOLD_FIELD).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hold_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemediationStatus {
    Pending,
    Chosen,
}

/// The draft of an issue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssueText {
    pub title: String,
    pub markdown: String,
}

impl RemediationResult {
    pub fn new(approval_id: &ApprovalId, remediation: &Remediation) -> RemediationResult {
        let draft = remediation.draft.as_ref();
        let (status, next) = match draft {
            None => (
                RemediationStatus::Pending,
                "A person picks on the page. Call this again to read their choice.",
            ),
            Some(_) => (
                RemediationStatus::Chosen,
                "This is only a draft. Nothing has been filed.",
            ),
        };
        RemediationResult {
            approval_id: approval_id.clone(),
            status,
            recommendation: remediation.recommendation,
            choice: draft.map(|draft| draft.remedy),
            chosen_by: draft.map(|draft| draft.chosen_by.name.clone()),
            draft: draft.map(|draft| IssueText {
                title: draft.title.clone(),
                markdown: draft.markdown.clone(),
            }),
            next: next.to_owned(),
            hold_open: false,
        }
    }
}
