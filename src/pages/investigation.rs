//! The investigation panel, beside every page.

use sitrep_model::page::Investigation;
use sitrep_model::{
    Approval, ApprovalId, ApprovalStatus, Clock, Environment, HOUR, Incident, Place, Result, View,
};

use super::approvals::waiting;
use crate::sitrep::Sitrep;

const ACTIVITY_SHOWN: u32 = 200;

fn is_unsettled(approval: &Approval) -> bool {
    approval.status().is_open()
        || approval
            .recovery()
            .is_some_and(|recovery| !recovery.settled)
}

/// Returns the request that the panel follows: one that runs, or else the newest rollback or attempt. That is shown
/// while its incident is open or it is being verified. One that stands alone stays on its service's page for a while.
async fn latest_request(
    sitrep: &Sitrep,
    clock: Clock,
    place: &Place,
    environment: &Environment,
    incident: Option<&Incident>,
) -> Result<Option<Approval>> {
    let mut running = sitrep
        .approvals
        .with_status(ApprovalStatus::Executing)
        .await?;
    running.retain(|request| request.plan().is_some());
    for request in running.into_iter().rev() {
        if request.incident_id.is_none() || is_of(sitrep, &request, incident).await? {
            return Ok(Some(request));
        }
    }
    if let Place::Service(name) = place
        && let Some(standalone) = sitrep
            .approvals
            .standalone_rollback(
                &sitrep
                    .telemetry
                    .recorded_service(environment.name.as_deref(), name)
                    .await?,
            )
            .await?
        && standalone
            .state
            .sent_at()
            .is_some_and(|sent_at| clock.wall_time - sent_at < HOUR)
    {
        return Ok(Some(standalone));
    }
    let mut candidates = Vec::new();
    candidates.extend(
        sitrep
            .approvals
            .latest_rollback(environment, incident.map(|incident| &incident.id))
            .await?,
    );
    if let Some(incident) = incident {
        candidates.extend(sitrep.approvals.attempts(&incident.id).await?.pop());
    }
    let acted_at = |approval: &Approval| match approval.state.decision() {
        Some(decision) if approval.status().is_approved() => {
            approval.state.sent_at().or(Some(decision.at))
        }
        _ => approval.state.sent_at(),
    };
    let is_ongoing = incident.is_some_and(|incident| !incident.is_resolved());
    let is_shown = |approval: &Approval| is_ongoing || is_unsettled(approval);
    Ok(candidates.into_iter().max_by_key(acted_at).filter(is_shown))
}

/// Reads the panel. The caller fills in what it says of the investigator and of further tools. `decided` is the
/// request that the person has just decided on this page, whose outcome they wait for wherever it belongs.
pub async fn investigation(
    sitrep: &Sitrep,
    clock: Clock,
    page: View,
    decided: Option<ApprovalId>,
) -> Result<Investigation> {
    let now = clock.data_time;
    let mut place = page.place.clone();
    // Read first, so that resuming from it can repeat an event but never miss one.
    let seq = sitrep.events.last_seq().await?;
    // A request's page shows the investigation that led to it.
    if let Place::Approval(id) = &place
        && let Ok(Approval {
            incident_id: Some(incident_id),
            ..
        }) = sitrep.approvals.get(id).await
    {
        place = Place::Incident(incident_id);
    }
    let view = View {
        environment: page.environment,
        ..View::at(place.clone())
    };
    let subject = match sitrep.incidents.subject(now, &view).await {
        Ok(subject) => subject,
        Err(_) => sitrep.incidents.subject(now, &View::default()).await?,
    };
    let incident = subject.incident;
    let activity = sitrep
        .events
        .activity(
            incident.as_ref().map(|incident| &incident.id),
            ACTIVITY_SHOWN,
        )
        .await?;
    let mut latest = latest_request(
        sitrep,
        clock,
        &place,
        &subject.environment,
        incident.as_ref(),
    )
    .await?;
    // A reset of the demo can have removed it.
    if let Some(id) = decided
        && let Ok(approval) = sitrep.approvals.get(&id).await
        && approval.status().is_approved()
        && (is_unsettled(&approval) || !is_of(sitrep, &approval, incident.as_ref()).await?)
    {
        latest = Some(approval);
    }
    let mut hypotheses = Vec::new();
    let mut edits_waiting = 0;
    if let Some(incident) = &incident {
        hypotheses = sitrep.hypotheses.list(Some(&incident.id)).await?;
        edits_waiting = sitrep
            .reports
            .pending_change_sets(Some(&incident.id))
            .await?
            .len();
    }
    Ok(Investigation {
        now,
        place: page.place,
        seq,
        data_version: None,
        incident,
        activity,
        pending: waiting(sitrep, clock).await?,
        troubles: sitrep.telemetry.sources().problems(),
        edits_waiting,
        latest: sitrep.recoveries.with_later_change(now, latest).await?,
        more_tools: Vec::new(),
        hypotheses,
        investigator_running: false,
        model: None,
    })
}

/// Checks whether a request is of this incident or of one of its parts. A request of none is of no incident.
async fn is_of(sitrep: &Sitrep, request: &Approval, incident: Option<&Incident>) -> Result<bool> {
    Ok(match (&request.incident_id, incident) {
        (Some(own), Some(incident)) => {
            *own == incident.id || sitrep.incidents.whole_of(own).await?.id == incident.id
        }
        (own, incident) => own.is_none() && incident.is_none(),
    })
}
