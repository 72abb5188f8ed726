//! Server functions by which people act on a request at the gate. Only approving and rejecting decide on it.

use leptos::prelude::*;
use leptos::server_fn::codec::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sitrep_model::results::{ProposalResult, RemediationResult, RollbackOutcome};
use sitrep_model::{ApprovalId, Place, Remedy};
#[cfg(feature = "ssr")]
use {
    crate::server::{BROWSER_AGENT, note_from, request},
    serde_json::json,
    sitrep_core::access::PasskeyInput,
    sitrep_core::gate::PlanChange,
    sitrep_model::{Actor, Problem},
};

use crate::codec::JsonReply;
use crate::reply::{Answer, Done, Next, ReadAnswer, Reply, Step};

impl Reply for ProposalResult {}
impl Reply for RemediationResult {}
impl Reply for RollbackOutcome {}

/// `has_scope` is set by a form that shows the scope, as a browser sends nothing for checkboxes that are not ticked.
#[cfg(feature = "ssr")]
fn plan_change(
    revision: Option<u32>,
    to_version: Option<String>,
    scope: Option<Vec<String>>,
    has_scope: Option<String>,
) -> PlanChange {
    PlanChange {
        revision,
        to_version,
        scope: scope.or(has_scope.map(|_| Vec::new())),
    }
}

/// The revision, target and scope are what the person saw. If the plan differs, nothing is approved.
#[server(prefix = "/ui", endpoint = "approvals/approve", input = Json, output = JsonReply)]
pub async fn approve_request(
    id: ApprovalId,
    revision: Option<u32>,
    to_version: Option<String>,
    scope: Option<Vec<String>>,
    has_scope: Option<String>,
    note: Option<String>,
    passkey: Option<String>,
) -> Answer<Step<ProposalResult>> {
    let request = request();
    let seen = plan_change(revision, to_version, scope, has_scope);
    let note = note_from(note)?;
    let passkey = PasskeyInput::read(passkey.as_deref())?;
    let member = request.member()?;
    let gate = &request.sitrep.gate;
    let step = gate
        .approve(request.clock(), member, &id, &seen, note, &passkey)
        .await?;
    Ok(step.map(|approval| ProposalResult::from(&approval)).into())
}

#[server(prefix = "/ui", endpoint = "approvals/reject", output = JsonReply)]
pub async fn reject_request(id: ApprovalId, note: Option<String>) -> Answer<ProposalResult> {
    let request = request();
    let gate = &request.sitrep.gate;
    let approval = gate
        .reject(request.clock(), request.person()?, &id, note_from(note)?)
        .await?;
    Ok(ProposalResult::from(&approval))
}

/// `by_agent` says that the tab's agent filled the form in.
#[server(prefix = "/ui", endpoint = "approvals/revise", input = Json, output = JsonReply)]
pub async fn revise_plan(
    id: ApprovalId,
    revision: Option<u32>,
    to_version: Option<String>,
    scope: Option<Vec<String>>,
    has_scope: Option<String>,
    #[server(default)] by_agent: bool,
) -> Answer<ProposalResult> {
    let request = request();
    let actor = if by_agent {
        Actor::agent_in_tab(BROWSER_AGENT, request.person()?.clone())
    } else {
        request.actor()
    };
    let change = plan_change(revision, to_version, scope, has_scope);
    let gate = &request.sitrep.gate;
    let approval = gate.revise(request.clock(), &actor, &id, change).await?;
    Ok(ProposalResult::from(&approval))
}

#[server(prefix = "/ui", endpoint = "approvals/refresh", output = JsonReply)]
pub async fn refresh_plan(id: ApprovalId, revision: Option<u32>) -> Answer<ProposalResult> {
    let request = request();
    let gate = &request.sitrep.gate;
    let approval = gate
        .refresh(request.clock(), &request.actor(), &id, revision)
        .await?;
    Ok(ProposalResult::from(&approval))
}

#[server(prefix = "/ui", endpoint = "approvals/override", output = JsonReply)]
pub async fn override_evidence(
    id: ApprovalId,
    revision: Option<u32>,
    note: Option<String>,
) -> Answer<ProposalResult> {
    let request = request();
    let reason = note_from(note)?.ok_or_else(|| {
        Problem::invalid(
            "An override takes a reason",
            "Say in the note why to go ahead.",
        )
    })?;
    let gate = &request.sitrep.gate;
    let approval = gate
        .override_evidence(request.clock(), request.person()?, &id, revision, &reason)
        .await?;
    Ok(ProposalResult::from(&approval))
}

#[server(prefix = "/ui", endpoint = "approvals/rollout", output = JsonReply)]
pub async fn confirm_rollout(
    id: ApprovalId,
    service: String,
    done: bool,
) -> Answer<RollbackOutcome> {
    let request = request();
    let gate = &request.sitrep.gate;
    let approval = gate
        .confirm_rollout(request.clock(), request.person()?, &id, &service, done)
        .await?;
    Ok(RollbackOutcome::try_from(&approval)?)
}

#[server(prefix = "/ui", endpoint = "approvals/remedy", output = JsonReply)]
pub async fn choose_remedy(id: ApprovalId, remedy: Remedy) -> Answer<RemediationResult> {
    let request = request();
    let gate = &request.sitrep.gate;
    let remediation = gate
        .choose_remedy(request.clock(), request.person()?, &id, remedy)
        .await?;
    Ok(RemediationResult::new(&id, &remediation))
}

/// Returns what a call that the page holds open would return now: a rollback's, or else a remediation's.
#[server(prefix = "/ui", endpoint = "read/proposal", output = JsonReply)]
pub async fn load_proposal(id: ApprovalId, of_rollback: bool) -> ReadAnswer<Value> {
    let request = request();
    let read = async {
        let approval = request.sitrep.approvals.get(&id).await?;
        Ok(match approval.state.remediation() {
            Some(remediation) if !of_rollback => json!(RemediationResult::new(&id, remediation)),
            _ => json!(ProposalResult::from(&approval)),
        })
    };
    request.read(read).await
}

/// Says that no call waits on the request any more. Only the timing of an approved rollback depends on it.
#[server(prefix = "/ui", endpoint = "approvals/release-call", output = JsonReply)]
pub async fn release_call(id: ApprovalId) -> Answer<Done> {
    request().sitrep.gate.release_call(&id).await?;
    Ok(Done {})
}

/// The request that was filed to resume sync.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resumption {
    approval_id: ApprovalId,
}

impl Reply for Resumption {
    fn next(&self) -> Next {
        Next::Open(Place::Approval(self.approval_id.clone()).path())
    }
}

/// Files a request to resume the sync that a rollback paused. It still needs its approval.
#[server(prefix = "/ui", endpoint = "approvals/resume-sync", output = JsonReply)]
pub async fn resume_sync(id: ApprovalId, service: Option<String>) -> Answer<Resumption> {
    let request = request();
    let gate = &request.sitrep.gate;
    let filed = gate
        .request_resume(request.clock(), &request.actor(), &id, service.as_deref())
        .await?;
    Ok(Resumption {
        approval_id: filed.id,
    })
}
