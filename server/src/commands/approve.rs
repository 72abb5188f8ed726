//! `approve`: approves a request from the server's terminal, without a passkey.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use sitrep_core::Sitrep;
use sitrep_core::gate::PlanChange;
use sitrep_model::{
    Actor, Approval, ApprovalId, ApprovalStatus, ErrorCode, Member, Place, PlanStep, Problem,
    Result,
};
use tokio::time::sleep;

use super::data_folder::beside_server;
use super::terminal::{confirm, printable};
use crate::config::Config;

/// The server may be down, or may be waiting for an agent to ask for the outcome.
const TAKE_UP_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

fn show(approval: &Approval) {
    println!(
        "{}, revision {}: {}",
        approval.id,
        approval.revision,
        printable(&approval.verb_phrase())
    );
    println!(
        "Proposed by {}: {}",
        printable(&approval.proposed_by.to_string()),
        printable(&approval.reason)
    );
    for cited in &approval.conditions.hypotheses {
        let status = cited.status.label().to_lowercase();
        println!(
            "Hypothesis, {status} when cited: {}",
            printable(&cited.text)
        );
    }
    for edit in &approval.edits {
        let verb = if edit.changes_plan {
            "Edited"
        } else {
            "Revised"
        };
        println!(
            "{verb} by {}: {}",
            printable(&edit.by.to_string()),
            printable(&edit.change)
        );
    }
    if let Some(call) = approval.action() {
        for warning in call.resumes.iter().flat_map(|resume| &resume.warnings) {
            println!("Warning: {}", printable(warning));
        }
        println!(
            "Sitrep will call it once, with:\n    {}",
            printable(&call.arguments)
        );
    }
    for step in approval.steps() {
        let PlanStep { command, .. } = step;
        if let Some(forecast) = &step.forecast {
            println!(
                "{}: {}",
                forecast.verdict.label(),
                printable(&forecast.text)
            );
            for risk in &forecast.risks {
                println!("Risk: {}", printable(&risk.text));
            }
        }
        for warning in &command.live.warnings {
            println!("Warning: {}", printable(warning));
        }
        if let Some(pause) = &step.pause
            && let Some(payload) = &pause.payload
        {
            println!(
                "First, to pause the sync of {}:",
                printable(&pause.resource)
            );
            print_payload(payload);
        }
        println!(
            "The {} executor will send, once, to {}:",
            command.executor,
            printable(&command.destination)
        );
        print_payload(&command.payload);
    }
}

fn print_payload(payload: &str) {
    for line in payload.lines() {
        println!("    {}", printable(line));
    }
}

/// Waits a moment for the server to take the request up, and returns it as it then stands.
async fn taken_up(sitrep: &Sitrep, id: &ApprovalId) -> Result<Approval> {
    let deadline = Instant::now() + TAKE_UP_TIMEOUT;
    loop {
        let approval = sitrep.approvals.get(id).await?;
        if approval.status() != ApprovalStatus::Approved || Instant::now() >= deadline {
            return Ok(approval);
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Records a refusal under the person's name, as a route does, and says where they can go on.
async fn refused(
    sitrep: &Sitrep,
    url: &str,
    member: &Member,
    id: &ApprovalId,
    problem: Problem,
) -> anyhow::Error {
    let mut message = printable(&problem.to_string());
    if matches!(
        problem.code,
        ErrorCode::EvidenceChanged | ErrorCode::PlanStale
    ) {
        message = format!("{message}\n{url}{}", Place::Approval(id.clone()).path());
    }
    let actor = Actor::Person(member.person.clone());
    let command = format!("sitrep approve {id}");
    match sitrep
        .events
        .record_refusal(sitrep.clock(), &actor, command, problem)
        .await
    {
        Ok(()) => anyhow!(message),
        Err(unrecorded) => anyhow!("{message}\nThe refusal could not be recorded: {unrecorded}"),
    }
}

pub async fn approve(
    config: &Config,
    id: &ApprovalId,
    name: &str,
    yes: bool,
) -> anyhow::Result<()> {
    beside_server(config, async |sitrep, url| {
        let member = sitrep.access.member_named(name).await?;
        let name = &member.person.name;
        let revision = sitrep.approvals.get(id).await?.revision;
        let seen = PlanChange { revision: Some(revision), ..PlanChange::default() };
        let gate = &sitrep.gate;
        match gate.ensure_approvable(sitrep.clock(), &member, id, &seen).await {
            Ok(approval) => show(&approval),
            Err(problem) => return Err(refused(sitrep, url, &member, id, problem).await),
        }
        anyhow::ensure!(yes || confirm(&format!("Approve as {name}"))?, "not approved");
        if let Err(problem) = gate.approve_on_terminal(sitrep.clock(), &member, id, revision).await {
            return Err(refused(sitrep, url, &member, id, problem).await);
        }

        let approval = taken_up(sitrep, id).await?;
        if let Some(problem) = approval.refusal() {
            return Err(refused(sitrep, url, &member, id, problem).await);
        }
        match approval.status() {
            ApprovalStatus::Approved => println!(
                "Approved as {name}. The server checks once more that nothing has moved, and carries it out."
            ),
            status => println!("Approved as {name}. The request is now {}.", status.name()),
        }
        Ok(())
    })
    .await
}
