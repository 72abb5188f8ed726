//! Nothing is sent without a person's approval, and nothing twice.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use proptest::prelude::*;
use serde_json::json;
use sitrep_executors::SendOutcome;
use sitrep_model::{ApprovalId, ApprovalStatus, Clock, ErrorCode, MINUTE, SECOND};

use crate::gate::state::Proof;
use crate::gate::store::requests::Choice;
use crate::testing::production::*;
use crate::testing::*;
use crate::tools::{Caller, dispatch};

#[derive(Clone, Debug)]
enum Step {
    Propose { version: u8, held_open: bool },
    Decide(usize, bool),
    Execute(usize),
    Tend,
    Wait { seconds: i64 },
    Restart,
    CrashWhileSending(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    // Counted back from the newest request.
    let request = || prop_oneof![3 => Just(0), 1 => 1..4usize];
    let step = prop_oneof![
        4 => (0..4u8, any::<bool>()).prop_map(|(version, held_open)| Step::Propose { version, held_open }),
        5 => (request(), prop::bool::weighted(0.75)).prop_map(|(request, approve)| Step::Decide(request, approve)),
        4 => request().prop_map(Step::Execute),
        2 => Just(Step::Tend),
        2 => prop::sample::select(vec![11, 601, 3_601]).prop_map(|seconds| Step::Wait { seconds }),
        1 => Just(Step::Restart),
        2 => request().prop_map(Step::CrashWhileSending),
    ];
    prop::collection::vec(step, 10..40)
}

/// What the test itself knows of one revision of a request, apart from the store.
struct Known {
    id: ApprovalId,
    revision: u32,
    payload: String,
    proposed: Clock,
    approved: Option<Clock>,
    rejected: bool,
    sent: bool,
}

async fn play(steps: Vec<Step>, ends_seen: &Mutex<HashSet<&'static str>>) {
    let (mut live, recorder) = production().await;
    let mut at = live.clock();
    let mut requests: Vec<Known> = Vec::new();
    for step in steps {
        let sent_before = recorder.sent().len();
        let pick = |back: usize| requests.len().checked_sub(back + 1);
        let mut restart = false;
        match step {
            Step::Propose { version, held_open } => {
                let caller = Caller {
                    waits_on: held_open.then_some(live.admin().await),
                    ..caller(agent())
                };
                let arguments = json!({ "service": "api", "to_version": format!("v{version}"), "reason": "Approved, says the log" });
                let result = dispatch(
                    &live.sitrep,
                    at,
                    caller,
                    "propose_rollback",
                    arguments.to_string(),
                )
                .await;
                let revision = result["revision"].as_u64().unwrap_or_default() as u32;
                let is_new = |id: &&str| {
                    requests
                        .iter()
                        .all(|known| (known.id.as_str(), known.revision) != (id, revision))
                };
                if let Some(id) = result["approval_id"].as_str().filter(is_new) {
                    let payload = format!(
                        "api from {} to v{version}",
                        result["from_version"].as_str().unwrap()
                    );
                    requests.push(Known {
                        id: id.into(),
                        revision,
                        payload,
                        proposed: at,
                        approved: None,
                        rejected: false,
                        sent: false,
                    });
                }
            }
            Step::Decide(back, approve) => {
                let Some(index) = pick(back) else { continue };
                let known = &mut requests[index];
                let decision = if approve {
                    Choice::Approve {
                        revision: known.revision,
                        proof: Proof::Click,
                    }
                } else {
                    Choice::Reject
                };
                if live
                    .sitrep
                    .gate
                    .store
                    .decide(at, &person(), &known.id, decision, None)
                    .await
                    .is_ok()
                {
                    // A plan that went stale has lost its approval, and can still be declined.
                    assert!(
                        !known.sent && !known.rejected && (known.approved.is_none() || !approve),
                        "decided twice"
                    );
                    assert!(
                        !approve || at.wall_time - known.proposed.wall_time < 60 * MINUTE,
                        "approved after it expired"
                    );
                    (known.approved, known.rejected) = (approve.then_some(at), !approve);
                }
            }
            Step::Execute(back) => {
                let Some(index) = pick(back) else { continue };
                let arguments = json!({ "approval_id": requests[index].id }).to_string();
                let call = || {
                    dispatch(
                        &live.sitrep,
                        at,
                        caller(agent()),
                        "rollback_deployment",
                        arguments.clone(),
                    )
                };
                let (first, second) = tokio::join!(call(), call());
                assert_eq!(first, second);
            }
            Step::CrashWhileSending(back) => {
                let Some(index) = pick(back) else { continue };
                recorder.hangs.store(true, Ordering::SeqCst);
                tokio::select! {
                    _ = live.sitrep.gate.execute(at, &requests[index].id) => {}
                    () = recorder.hanging.notified() => {}
                }
                recorder.hangs.store(false, Ordering::SeqCst);
                restart = true;
            }
            Step::Tend => live.sitrep.gate.reconcile(at).await.unwrap(),
            Step::Wait { seconds } => at.wall_time = at.wall_time + seconds * SECOND,
            Step::Restart => restart = true,
        }
        if restart {
            live.sitrep.close().await;
            live.sitrep = open(live.folder.path(), Some(recorder.clone())).await;
            live.sitrep.gate.reconcile(at).await.unwrap();
        }

        // Each send has to be paid for by an approval of those very bytes that is fresh and was not yet used.
        for payload in &recorder.sent()[sent_before..] {
            let fresh = |known: &Known| {
                known
                    .approved
                    .is_some_and(|approved| at.wall_time - approved.wall_time < 10 * MINUTE)
            };
            let paying = requests
                .iter_mut()
                .rfind(|known| known.payload == *payload && fresh(known) && !known.sent);
            paying
                .unwrap_or_else(|| panic!("{payload} was sent without an approval of its own"))
                .sent = true;
        }
        for known in &requests {
            let approval = live.sitrep.approvals.get(&known.id).await.unwrap();
            let status = approval.status();
            let has_run = matches!(status, ApprovalStatus::Executed | ApprovalStatus::Unknown);
            assert_eq!(
                known.sent,
                has_run && approval.revision == known.revision,
                "{status:?}"
            );
            ends_seen.lock().unwrap().insert(status.name());
        }
    }
}

#[test]
fn no_order_of_events_sends_without_approval_or_twice() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let ends_seen = Mutex::default();
    proptest!(seeded(64), |(steps in steps())| runtime.block_on(play(steps, &ends_seen)));
    let expected = [
        "pending", "approved", "rejected", "expired", "stale", "executed", "unknown",
    ];
    assert_eq!(
        ends_seen.into_inner().unwrap(),
        HashSet::from(expected),
        "the orders tried must reach every state"
    );
}

#[tokio::test]
async fn a_request_runs_only_once_approved_and_a_repeat_reports_the_outcome() {
    let (live, recorder) = production().await;
    let id = live.propose("api", "v2").await;
    assert_eq!(
        live.propose("api", "v2").await,
        id,
        "asking again joins the request"
    );
    assert_refused(
        &run(&live, id.as_str()).await,
        "APPROVAL_REQUIRED",
        "pending",
    );

    live.approve(&id).await;
    let outcome = run(&live, id.as_str()).await;
    assert_eq!(outcome["status"], "executed");
    assert_eq!(run(&live, id.as_str()).await, outcome);
    let late = live
        .sitrep
        .gate
        .reject(live.clock(), &person(), &id, None)
        .await;
    assert_eq!(late.unwrap_err().code, ErrorCode::Conflict);
    assert_eq!(recorder.sent(), ["api from v3 to v2"]);
    assert_eq!(
        live.call("get_service", json!({ "service": "api" })).await["version"],
        "v2"
    );
}

#[tokio::test]
async fn an_approval_waits_ten_seconds_for_an_open_call_and_not_at_all_otherwise() {
    for (held_open, wait_seconds, released, runs_at_once) in [
        (false, None, false, true),
        (true, None, false, false),
        (true, Some(0), false, true),
        (true, None, true, true),
    ] {
        let (live, recorder) = production().await;
        let caller = Caller {
            waits_on: held_open.then_some(live.admin().await),
            ..caller(agent())
        };
        let arguments = json!({ "service": "api", "to_version": "v2", "reason": "Why", "wait_seconds": wait_seconds });
        let id: ApprovalId =
            live.call_as(caller, "propose_rollback", arguments).await["approval_id"]
                .as_str()
                .unwrap()
                .into();
        if released {
            live.sitrep.gate.release_call(&id).await.unwrap();
        }
        let at = live.clock();
        live.sitrep
            .gate
            .approve_by_click(at, &person(), &id)
            .await
            .unwrap();
        live.sitrep
            .gate
            .reconcile(Clock {
                wall_time: at.wall_time + 9 * SECOND,
                ..at
            })
            .await
            .unwrap();
        assert_eq!(recorder.sent().len(), usize::from(runs_at_once));
        live.sitrep
            .gate
            .reconcile(Clock {
                wall_time: at.wall_time + 10 * SECOND,
                ..at
            })
            .await
            .unwrap();
        assert_eq!(recorder.sent().len(), 1);
    }
}

#[tokio::test]
async fn a_deployment_in_the_meantime_makes_an_approved_request_stale() {
    let (live, recorder) = production().await;
    let id = live.propose("api", "v2").await;
    live.approve(&id).await;
    live.send(logs("api@v4", [log(9, "Started")])).await;
    assert_refused(
        &run(&live, id.as_str()).await,
        "PLAN_STALE",
        "deployed again",
    );
    assert!(recorder.sent().is_empty());
}

#[tokio::test]
async fn a_failure_is_recorded_and_never_retried() {
    let (live, recorder) = production().await;
    recorder
        .answers
        .lock()
        .unwrap()
        .push(SendOutcome::Refused("Refused".into()));
    let id = live.propose("api", "v2").await;
    live.approve(&id).await;
    for _ in 0..2 {
        assert_refused(
            &run(&live, id.as_str()).await,
            "EXECUTION_FAILED",
            "Refused",
        );
    }
    assert_eq!(recorder.sent().len(), 1);
    assert_eq!(
        live.call("get_service", json!({ "service": "api" })).await["version"],
        "v3"
    );
}

#[tokio::test]
async fn without_an_executor_a_proposal_says_so() {
    let live = Fixture::empty().await;
    live.send(logs("api@v1", [log(0, "Started")])).await;
    let result = live
        .call(
            "propose_rollback",
            json!({ "service": "api", "to_version": "v0", "reason": "Why" }),
        )
        .await;
    assert_refused(&result, "NO_EXECUTOR", "no executor for api");
}
