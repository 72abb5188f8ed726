//! A request with all that it takes to decide on it, and the queue of them.

use futures::future::try_join_all;
use sitrep_model::format::clip;
use sitrep_model::page::{Queue, Request};
use sitrep_model::{
    Approval, Clock, CodeChange, Deployment, Place, Result, RollbackCommand, Time, View,
};

use crate::sitrep::Sitrep;

const DECIDED_SHOWN: u32 = 20;
const REVERTED_SHOWN: usize = 3;
const DIFF_SHOWN: usize = 3_000;

/// Lists what was deployed after the command's target and before it was drafted, newest first.
async fn reverted_by(
    sitrep: &Sitrep,
    now: Time,
    approval: &Approval,
    command: &RollbackCommand,
) -> Result<Vec<(Deployment, CodeChange)>> {
    let rollback = &command.rollback;
    let service = sitrep
        .telemetry
        .recorded_service(rollback.environment.as_deref(), &rollback.service)
        .await?;
    let mut history = sitrep.changes.history(&service).await?;
    let newest = history
        .iter()
        .position(|deployment| Some(&deployment.id) == command.deployment_id.as_ref());
    history.drain(..newest.unwrap_or(history.len()));
    let target = history
        .iter()
        .position(|deployment| deployment.release.version == command.rollback.to_version);
    history.truncate(target.unwrap_or(1).min(REVERTED_SHOWN));
    let page = View {
        environment: service.environment.name_in_url(),
        ..View::at(
            approval
                .incident_id
                .clone()
                .map_or(Place::Explore, Place::Incident),
        )
    };
    let mut reverted = Vec::new();
    for mut deployment in history {
        let code = sitrep
            .briefs
            .read_code(&service.environment, &mut deployment, now, &page)
            .await?;
        deployment.release.diff = deployment.release.diff.map(|diff| clip(&diff, DIFF_SHOWN));
        reverted.push((deployment, code));
    }
    Ok(reverted)
}

pub async fn request(sitrep: &Sitrep, clock: Clock, approval: Approval) -> Result<Request> {
    let incident = match &approval.incident_id {
        Some(id) => Some(sitrep.incidents.whole_of(id).await?),
        None => None,
    };
    let mut undoes = Vec::new();
    for step in approval.steps() {
        undoes.extend(reverted_by(sitrep, clock.data_time, &approval, &step.command).await?);
    }
    let evidence = sitrep.events.citations(&approval.evidence_ids).await?;
    Ok(Request {
        refresh_obstacle: sitrep.gate.refresh_obstacle(&approval).await?,
        approval,
        evidence,
        incident,
        undoes,
        wall: clock.wall_time,
    })
}

pub async fn waiting(sitrep: &Sitrep, clock: Clock) -> Result<Vec<Request>> {
    let undecided = sitrep.approvals.undecided().await?;
    try_join_all(
        undecided
            .into_iter()
            .map(|approval| request(sitrep, clock, approval)),
    )
    .await
}

pub async fn queue(sitrep: &Sitrep, clock: Clock) -> Result<Queue> {
    let mut decided = sitrep.approvals.decided(DECIDED_SHOWN).await?;
    // A paused sync stays in sight, however old its rollback is.
    for paused in sitrep.approvals.with_paused_sync().await? {
        if decided.iter().all(|known| known.id != paused.id) {
            decided.push(paused);
        }
    }
    Ok(Queue {
        waiting: waiting(sitrep, clock).await?,
        decided,
        wall: clock.wall_time,
    })
}
