//! The transitions of an approved request. A rollback has a step for each service, and a tool call is one step.

use sitrep_model::format::clip;
use sitrep_model::{
    Approval, ApprovalState, Change, Clock, Completion, PauseState, Plan, PlanStep, Recovery,
    StepState, StopCause, SyncPause,
};

use super::deciding::{Finding, go_stale};
use crate::gate::revalidation::Revalidated;

const MAX_STEP_DETAIL: usize = 500;

/// How far an approved request has got. What was learned at one position is recorded only at that position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub revision: u32,
    /// The index of the first step that is not done.
    pub step: usize,
    pub state: StepState,
    /// Whether the step's next write is the pause of sync, and not its command.
    pub pauses_sync: bool,
}

impl Position {
    /// Returns `None` unless the request is approved or running.
    pub fn of(request: &Approval) -> Option<Position> {
        let (step, state) = match (&request.state, &request.change) {
            (ApprovalState::Approved { .. }, _) => (0, StepState::Waiting),
            (ApprovalState::Executing { .. }, Change::ToolCall(_)) => (0, StepState::Sending),
            (ApprovalState::Executing { .. }, Change::Rollback(plan)) => {
                let (index, step) = plan.current()?;
                (index, step.state)
            }
            _ => return None,
        };
        let pause = request.steps().get(step).and_then(|it| it.pause.as_ref());
        Some(Position {
            revision: request.revision,
            step,
            state,
            pauses_sync: pause.is_some_and(SyncPause::is_due),
        })
    }
}

/// What has become of a step.
#[derive(Clone)]
pub struct StepReport {
    pub state: StepState,
    pub detail: String,
    /// Sitrep cannot see how the step ends, so a person may say.
    pub needs_manual_confirmation: bool,
    /// What became of the step's pause, if that is what the report is about.
    pub pause: Option<PauseState>,
}

impl StepReport {
    pub fn new(state: StepState, detail: impl Into<String>) -> StepReport {
        StepReport {
            state,
            detail: detail.into(),
            needs_manual_confirmation: false,
            pause: None,
        }
    }

    /// Reports that sync no longer stands in the way, so that the step waits for its command to be sent.
    pub fn sync_stopped(pause: PauseState) -> StepReport {
        StepReport {
            pause: Some(pause),
            ..StepReport::new(StepState::Waiting, "")
        }
    }

    /// Reports a step that is given up before any outside call.
    pub fn not_sent(why: &str) -> StepReport {
        let why = why.trim_end_matches('.');
        StepReport::new(StepState::Refused, format!("{why}. Nothing was sent."))
    }
}

/// Records the intent to send the step that was revalidated. Returns `None` if the request has moved on since.
pub fn begin_step(
    mut request: Approval,
    revalidated: Revalidated,
    clock: Clock,
) -> Option<Approval> {
    let position = Position::of(&request)?;
    if position.state != StepState::Waiting || !revalidated.covers(&request.id, position) {
        return None;
    }
    if let Change::Rollback(plan) = &mut request.change {
        let step = &mut plan.steps[position.step];
        if position.pauses_sync {
            step.state = StepState::Pausing;
        } else {
            step.state = StepState::Sending;
            step.sent_at = Some(clock.wall_time);
        }
    }
    if let ApprovalState::Approved { decision } = &request.state {
        let conditions = &request.conditions;
        let has_criteria = !conditions.criteria.is_empty();
        let probes = revalidated.into_probes();
        request.state = ApprovalState::Executing {
            decision: decision.clone(),
            sent_at: clock.wall_time,
            recovery: has_criteria
                .then(|| Recovery::begun(clock.exact(), conditions.soak_time, probes)),
        };
    }
    Some(request)
}

/// Records what became of the step at `position`, and ends the request if that is its end. A request that has moved on
/// stays as it is.
pub fn end_step(
    mut request: Approval,
    position: Position,
    report: StepReport,
    clock: Clock,
) -> Approval {
    if Position::of(&request) != Some(position) {
        return request;
    }
    let Change::Rollback(plan) = &mut request.change else {
        let completion = Completion {
            answered_at: request.state.sent_at().and(Some(clock.wall_time)),
            ..completion_of(&request, report.detail)
        };
        return ended(request, report.state, completion, clock);
    };

    let was_stopped = plan.has_step(StepState::Skipped);
    let step = &mut plan.steps[position.step];
    if let (Some(pause), Some(state)) = (&mut step.pause, report.pause) {
        pause.state = state;
    }
    let has_paused = step.pause.as_ref().is_some_and(SyncPause::was_made);
    let wrote_nothing = position.step == 0 && !position.state.is_under_way() && !has_paused;
    if report.state == StepState::Overtaken && wrote_nothing && !was_stopped {
        // This is the same as a plan that went stale before its approval.
        step.state = StepState::Waiting;
        step.sent_at = None;
        return go_stale(request, Finding::deployment(report.detail), clock);
    }
    step.state = report.state;
    step.detail = clip(&report.detail, MAX_STEP_DETAIL);
    step.needs_manual_confirmation |= report.needs_manual_confirmation;

    if report.state.has_failed() {
        if has_paused {
            step.detail += " Sync was paused before that.";
        }
        skip_waiting_steps(plan, "");
    }
    let outcome = outcome_of(plan);
    match plan.current().map(|(_, step)| step.state) {
        Some(StepState::Skipped) => {
            let completion = completion_of(&request, outcome);
            let state = ApprovalState::Stopped {
                completion,
                cause: StopCause::Person,
            };
            Approval { state, ..request }
        }
        Some(state) if !state.has_failed() => request,
        _ => {
            let completion = completion_of(&request, outcome);
            ended(request, report.state, completion, clock)
        }
    }
}

/// Gives up the steps that wait. A step that is under way is still followed to its end, which then ends the request.
pub(super) fn stop(mut request: Approval, cause: StopCause, why: &str) -> Approval {
    let Change::Rollback(plan) = &mut request.change else {
        return request;
    };
    skip_waiting_steps(plan, why);
    if plan
        .current()
        .is_some_and(|(_, step)| step.state != StepState::Skipped)
    {
        return request;
    }
    let outcome = outcome_of(plan);
    let completion = completion_of(&request, outcome);
    Approval {
        state: ApprovalState::Stopped { completion, cause },
        ..request
    }
}

/// Marks the steps that wait as not sent, and gives the first of them the reason.
fn skip_waiting_steps(plan: &mut Plan, why: &str) {
    let waiting = plan.steps.iter_mut().filter(|step| step.state.is_unsent());
    for (index, step) in waiting.enumerate() {
        // The pause is on its way. Whether it arrived is looked up later.
        if let (StepState::Pausing, Some(pause)) = (step.state, &mut step.pause) {
            pause.state = PauseState::Unknown;
        }
        step.state = StepState::Skipped;
        if index == 0 {
            step.detail = clip(why, MAX_STEP_DETAIL);
        }
    }
}

fn outcome_of(plan: &Plan) -> String {
    let describe = |step: &PlanStep| {
        let service = &step.command.rollback.service;
        let line = format!("{service}: {}. {}", step.state.label(), step.detail);
        line.trim_end().to_owned()
    };
    match plan.steps.as_slice() {
        [only] => only.detail.clone(),
        steps => steps.iter().map(describe).collect::<Vec<_>>().join("\n"),
    }
}

fn completion_of(request: &Approval, outcome: String) -> Completion {
    Completion {
        decision: request.state.decision().cloned(),
        sent_at: request.state.sent_at(),
        answered_at: None,
        outcome,
    }
}

/// Ends a request whose last step to be tried has the state `last`.
fn ended(request: Approval, last: StepState, completion: Completion, clock: Clock) -> Approval {
    let state = match last {
        StepState::Done => ApprovalState::Executed {
            completion,
            recovery: request.recovery().map(|recovery| Recovery {
                finished_at: clock.data_time,
                ..recovery.clone()
            }),
            remediation: None,
        },
        StepState::Unknown => ApprovalState::Unknown(completion),
        _ => ApprovalState::Failed(completion),
    };
    Approval { state, ..request }
}
