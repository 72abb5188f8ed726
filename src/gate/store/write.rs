//! Stores one transition of a request, with all that follows from it: its events, and the deployment that it made.

use sitrep_model::{
    ActionEvent, Actor, Approval, ApprovalId, ApprovalMethod, ApprovalState, ApprovalStatus,
    Change, Clock, EventBody, Origin, PauseState, PlanStep, Release, Result, Rollback, StaleCause,
    StepState, StopCause, Time,
};
use sitrep_sqlite::{Sql, Transaction, store_error};
use sqlx::types::Json;

use super::rows::StoredPlan;
use crate::changes::{history, insert_release};
use crate::environments::stored;
use crate::events::{NewEvent, append};

/// Who makes a transition.
#[derive(Clone)]
pub struct Author {
    pub actor: Actor,
    /// How a person confirmed a decision. Without one, a change of status is Sitrep's own conclusion.
    pub method: Option<ApprovalMethod>,
}

impl Author {
    pub fn of(actor: &Actor) -> Author {
        Author {
            actor: actor.clone(),
            method: None,
        }
    }
}

/// Writes a committed change of a request to the process's log.
pub fn log_status(approval: &Approval, actor: &Actor) {
    tracing::info!(
        target: "gate",
        request = %approval.id,
        revision = approval.revision,
        status = approval.status().name(),
        change = approval.verb_phrase(),
        actor = actor.to_string(),
        "request changed"
    );
}

fn status_event(
    approval: &Approval,
    detail: Option<String>,
    method: Option<ApprovalMethod>,
) -> EventBody {
    let approval_id = approval.id.clone();
    let status = approval.status();
    match &approval.change {
        Change::Rollback(plan) => EventBody::ApprovalChanged {
            approval_id,
            summary: plan.summary(),
            status,
            detail,
            method,
        },
        Change::ToolCall(call) => EventBody::ActionChanged(Box::new(ActionEvent {
            approval_id,
            call: call.clone(),
            asked_by: approval.proposed_by.clone(),
            status,
            detail,
            method,
        })),
    }
}

/// Tells of sync being paused or resumed, for the step that paused it.
fn sync_event(id: &ApprovalId, was: &PlanStep, step: &PlanStep) -> Option<EventBody> {
    let before = was.pause.as_ref()?;
    let after = step.pause.as_ref()?;
    let is_paused = after.was_made();
    let is_resumed = before.was_made() && after.state == PauseState::Resumed;
    (is_paused && !before.was_made() || is_resumed).then(|| EventBody::SyncChanged {
        approval_id: id.clone(),
        resource: after.resource.clone(),
        is_paused,
    })
}

/// Lists the steps' changes that the request's own events do not tell of.
fn step_events(before: &Approval, after: &Approval, author: &Author) -> Vec<EventBody> {
    let has_ended = after.status() != ApprovalStatus::Executing;
    let mut events = Vec::new();
    for (index, (was, step)) in before.steps().iter().zip(after.steps()).enumerate() {
        let has_changed = was.state != step.state
            || was.needs_manual_confirmation != step.needs_manual_confirmation;
        let is_start = index == 0 && step.state == StepState::Sending;
        let is_end =
            has_ended && (author.actor == Actor::Sitrep || step.state == StepState::Skipped);
        // A pause has an event of its own.
        let is_of_pause =
            matches!(step.state, StepState::Pausing | StepState::Waiting) && step.pause.is_some();
        events.extend(sync_event(&after.id, was, step));
        if let (None, Some(text)) = (was.returned_at, step.return_text()) {
            events.push(EventBody::VersionReturned {
                approval_id: after.id.clone(),
                text,
            });
        }
        if has_changed && !is_start && !is_end && !is_of_pause {
            let detail = if was.state == step.state {
                "Sitrep cannot see this rollout, so a person may say how it ended.".to_owned()
            } else {
                step.detail.clone()
            };
            events.push(EventBody::StepChanged {
                approval_id: after.id.clone(),
                rollback: step.command.rollback.clone(),
                state: step.state,
                detail,
            });
        }
    }
    events
}

/// Lists the events that tell of a transition, each with its actor.
fn events_between<'a>(
    before: &Approval,
    after: &Approval,
    author: &'a Author,
) -> Vec<(&'a Actor, EventBody)> {
    if after.revision != before.revision {
        let edits = after
            .edits
            .iter()
            .filter(|edit| edit.revision == after.revision);
        let revised = EventBody::PlanRevised {
            approval_id: after.id.clone(),
            revision: after.revision,
            changes: edits.map(|edit| edit.change.clone()).collect(),
        };
        return vec![(&author.actor, revised)];
    }
    let mut events: Vec<_> = step_events(before, after, author)
        .into_iter()
        .map(|body| (&author.actor, body))
        .collect();
    if after.status() != before.status() || after.state.stale_cause() != before.state.stale_cause()
    {
        let outcome = after.state.outcome().map(str::to_owned);
        events.push(match author.method {
            // The note stays the approver's. That of a stop is in the outcome.
            Some(method) if after.status() == ApprovalStatus::Stopped => {
                (&author.actor, status_event(after, outcome, Some(method)))
            }
            Some(method) => (
                &author.actor,
                status_event(after, after.note.clone(), Some(method)),
            ),
            None => (&Actor::Sitrep, status_event(after, outcome, None)),
        });
    }
    events
}

async fn announce(
    tx: &mut Transaction,
    clock: Clock,
    actor: &Actor,
    approval: &Approval,
    body: EventBody,
) -> Result<()> {
    let event = NewEvent {
        incident_id: approval.incident_id.as_ref(),
        actor,
        body,
    };
    append(tx, clock, event).await.map(drop)
}

async fn live_release(tx: &mut Transaction, rollback: &Rollback) -> Result<Option<Release>> {
    let environment = stored(&mut **tx).await?.of(rollback.environment.as_deref());
    let history = history(&mut **tx, &environment, &rollback.service).await?;
    Ok(history.into_iter().next().map(|live| live.release))
}

async fn record_release(
    tx: &mut Transaction,
    clock: Clock,
    approval: &Approval,
    rollback: &Rollback,
) -> Result<()> {
    let Rollback {
        service,
        environment,
        from_version,
        to_version,
    } = rollback;
    let named = environment.as_deref();
    let live = live_release(tx, rollback).await?;
    if live
        .as_ref()
        .is_some_and(|live| live.version == *to_version)
    {
        return Ok(());
    }
    let release = Release {
        service: service.clone(),
        version: to_version.clone(),
        // The rollback has to become the live deployment even if a sender's clock runs ahead of ours.
        time: clock
            .data_time
            .max(live.map(|live| live.time).unwrap_or_default()),
        message: format!("Roll back from {from_version} to {to_version}"),
        author: approval.decided_by().map(|person| person.name.clone()),
        diff: None,
        origin: Origin::Rollback,
    };
    insert_release(tx, named, &release).await?;
    Ok(())
}

/// Records a version's return as a deployment, unless that or a later one is known already.
async fn record_return(tx: &mut Transaction, time: Time, rollback: &Rollback) -> Result<()> {
    let is_outdated = |live: &Release| live.version != rollback.from_version && live.time <= time;
    if !live_release(tx, rollback)
        .await?
        .is_some_and(|live| is_outdated(&live))
    {
        return Ok(());
    }
    let release = Release {
        service: rollback.service.clone(),
        version: rollback.from_version.clone(),
        time,
        message: format!("Came back after the rollback to {}", rollback.to_version),
        author: None,
        diff: None,
        origin: Origin::Reported,
    };
    insert_release(tx, rollback.environment.as_deref(), &release).await?;
    Ok(())
}

/// Stores a request that was just filed.
pub async fn insert(tx: &mut Transaction, clock: Clock, approval: &Approval) -> Result<()> {
    sqlx::query(
        "INSERT INTO approvals (id, incident_id, revision, plan, action, reason, evidence_ids,
                                proposed_by, policy, status, expires_at, call_open_until)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )
    .bind(Sql(&approval.id))
    .bind(Sql(&approval.incident_id))
    .bind(approval.revision)
    .bind(Json(StoredPlan::of(approval)))
    .bind(approval.action().map(Json))
    .bind(&approval.reason)
    .bind(Json(&approval.evidence_ids))
    .bind(Json(&approval.proposed_by))
    .bind(Json(approval.policy))
    .bind(Sql(approval.status()))
    .bind(Sql(approval.expires_at))
    .bind(Sql(approval.call_open_until))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;
    if approval.status() == ApprovalStatus::Pending {
        let body = status_event(approval, Some(approval.reason.clone()), None);
        announce(tx, clock, &approval.proposed_by, approval, body).await?;
    }
    Ok(())
}

/// Stores `after`. `before` must have been read in this transaction.
pub async fn update(
    tx: &mut Transaction,
    clock: Clock,
    author: &Author,
    before: &Approval,
    after: &Approval,
) -> Result<()> {
    let state = &after.state;
    let refused_as = match state {
        ApprovalState::Stopped {
            cause: StopCause::Evidence,
            ..
        } => Some(StaleCause::Evidence),
        state => state.stale_cause(),
    };
    let answered_at = state
        .completion()
        .and_then(|completion| completion.answered_at);
    sqlx::query(
        "UPDATE approvals SET status = ?, revision = ?, incident_id = ?, plan = ?, reason = ?, evidence_ids = ?,
             policy = ?, expires_at = ?, decided_at = ?, decided_by = ?, sent_at = ?, answered_at = ?, note = ?,
             outcome = ?, refused_as = ?, recovery = ?
         WHERE id = ?",
    )
    .bind(Sql(state.status()))
    .bind(after.revision)
    .bind(Sql(&after.incident_id))
    .bind(Json(StoredPlan::of(after)))
    .bind(&after.reason)
    .bind(Json(&after.evidence_ids))
    .bind(Json(after.policy))
    .bind(Sql(after.expires_at))
    .bind(Sql(state.decision().map(|decision| decision.at)))
    .bind(after.decided_by().map(Json))
    .bind(Sql(state.sent_at()))
    .bind(Sql(answered_at))
    .bind(&after.note)
    .bind(state.outcome())
    .bind(refused_as.map(Json))
    .bind(state.recovery().map(Json))
    .bind(Sql(&before.id))
    .execute(&mut **tx)
    .await
    .map_err(store_error)?;

    for (was, step) in before.steps().iter().zip(after.steps()) {
        if step.state == StepState::Done && was.state != StepState::Done {
            record_release(tx, clock, after, &step.command.rollback).await?;
        }
        if let (None, Some(time)) = (was.returned_at, step.returned_at) {
            record_return(tx, time, &step.command.rollback).await?;
        }
    }
    for (actor, body) in events_between(before, after, author) {
        announce(tx, clock, actor, after, body).await?;
    }
    Ok(())
}
