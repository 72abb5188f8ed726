//! A rollback under a GitOps controller: the pause before it, the resumption after it, and the bad version's return.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::json;
use sitrep_executors::{
    Executor, ExecutorError, PreparedCommand, SendOutcome, SyncControl, SyncStatus,
};
use sitrep_model::{
    Actor, Approval, ApprovalId, ApprovalStatus, DeploymentState, Rollback, RollbackCommand,
    SECOND, SyncCommand,
};
use tokio::sync::Notify;

use crate::testing::production::run;
use crate::testing::*;

const APPLICATION: &str = "the Application shop";

#[derive(Default)]
struct Controller {
    is_paused: AtomicBool,
    written: Mutex<Vec<String>>,
    /// The next pause gets no answer. It arrives if this is `true`.
    hangs_at_pause: Mutex<Option<bool>>,
    hanging: Notify,
    is_overtaken: AtomicBool,
    is_slow: AtomicBool,
}

impl Controller {
    fn written(&self) -> Vec<String> {
        self.written.lock().unwrap().clone()
    }
}

#[async_trait]
impl Executor for Controller {
    fn name(&self) -> &str {
        "gitops"
    }

    fn is_real(&self) -> bool {
        false
    }

    async fn prepare(
        &self,
        rollback: &Rollback,
        _: &DeploymentState,
    ) -> Result<PreparedCommand, ExecutorError> {
        Ok(PreparedCommand {
            destination: "the cluster".into(),
            payload: rollback.to_string(),
        })
    }

    async fn send(&self, _: &str, command: &RollbackCommand) -> SendOutcome {
        if self.is_overtaken.load(Ordering::SeqCst) {
            return SendOutcome::Overtaken("Someone deployed.".into());
        }
        self.written.lock().unwrap().push(command.payload.clone());
        if self.is_slow.load(Ordering::SeqCst) {
            return SendOutcome::Begun("Begun".into());
        }
        SendOutcome::Done("Done".into())
    }

    fn sync(&self) -> Option<&dyn SyncControl> {
        Some(self)
    }
}

#[async_trait]
impl SyncControl for Controller {
    async fn status(&self) -> Result<SyncStatus, ExecutorError> {
        let command = |payload: &str| SyncCommand {
            resource: APPLICATION.into(),
            payload: json!(payload).to_string(),
            warnings: Vec::new(),
        };
        Ok(if self.is_paused.load(Ordering::SeqCst) {
            SyncStatus::Paused {
                resume: command("resume"),
            }
        } else {
            SyncStatus::Running {
                pause: command("pause"),
            }
        })
    }

    async fn send(&self, payload: &str) -> SendOutcome {
        let verb = payload.trim_matches('"');
        self.written.lock().unwrap().push(verb.to_owned());
        let hang = self.hangs_at_pause.lock().unwrap().take();
        self.is_paused
            .store(verb == "pause" && hang != Some(false), Ordering::SeqCst);
        if hang.is_some() {
            self.hanging.notify_one();
            std::future::pending::<()>().await;
        }
        SendOutcome::Done("Done".into())
    }
}

async fn under_gitops() -> (Fixture, Arc<Controller>) {
    let controller = Arc::new(Controller::default());
    let live = Fixture::with_executor(Some(controller.clone())).await;
    for (ms, service) in (1..).zip(["api@v1", "api@v2", "web@v1", "web@v2"]) {
        live.send(logs(service, [log(ms, "Started")])).await;
    }
    live.admin().await;
    (live, controller)
}

async fn get(live: &Fixture, id: &ApprovalId) -> Approval {
    live.sitrep.approvals.get(id).await.unwrap()
}

async fn watch(live: &Fixture) {
    live.sitrep
        .gate
        .watch_rollbacks(live.clock())
        .await
        .unwrap();
}

async fn said(live: &Fixture, words: &str) -> usize {
    let events = live.sitrep.events.after(0, 1_000).await.unwrap();
    events
        .iter()
        .filter(|event| event.sentence().contains(words))
        .count()
}

#[tokio::test]
async fn sync_is_paused_once_for_a_plan_and_resumed_only_with_an_approval() {
    let (live, controller) = under_gitops().await;
    let proposal =
        json!({ "service": "api", "to_version": "v1", "scope": ["web"], "reason": "Why" });
    let proposal = live.call("propose_rollback", proposal).await;
    let id: ApprovalId = proposal["approval_id"].as_str().unwrap().into();
    assert!(get(&live, &id).await.terms().contains("pause"));
    assert!(get(&live, &id).await.paused_steps().is_empty());
    live.approve(&id).await;
    assert_eq!(run(&live, id.as_str()).await["status"], "executed");
    assert_eq!(
        controller.written(),
        ["pause", "api from v2 to v1", "web from v2 to v1"]
    );
    watch(&live).await;
    let service = live.call("get_service", json!({ "service": "api" })).await;
    assert_eq!(service["approval"]["paused_sync"], json!([APPLICATION]));
    assert_eq!(
        said(&live, "Paused the sync of the Application shop").await,
        1
    );

    let gate = &live.sitrep.gate;
    let person = Actor::Person(person());
    let resume = gate
        .request_resume(live.clock(), &person, &id, None)
        .await
        .unwrap();
    let again = gate
        .request_resume(live.clock(), &person, &id, None)
        .await
        .unwrap();
    assert_eq!(resume.id, again.id);
    gate.reconcile(live.clock()).await.unwrap();
    assert_eq!(controller.written().len(), 3);
    live.approve(&resume.id).await;
    gate.reconcile(live.clock()).await.unwrap();
    watch(&live).await;
    assert_eq!(controller.written()[3..], ["resume"]);
    assert!(get(&live, &id).await.paused_steps().is_empty());
    assert_eq!(said(&live, "runs again").await, 1);
    assert!(
        gate.request_resume(live.clock(), &person, &id, None)
            .await
            .is_err()
    );
}

/// Approves a rollback, and cuts the gate off while it sends the pause.
async fn cut_off_at_pause(arrives: bool) -> (Fixture, Arc<Controller>, ApprovalId) {
    let (live, controller) = under_gitops().await;
    *controller.hangs_at_pause.lock().unwrap() = Some(arrives);
    let id = live.propose("api", "v1").await;
    live.approve(&id).await;
    tokio::select! {
        _ = live.sitrep.gate.reconcile(live.clock()) => panic!("the pause was answered"),
        () = controller.hanging.notified() => {}
    }
    live.sitrep.gate.reconcile(live.clock()).await.unwrap();
    (live, controller, id)
}

#[tokio::test]
async fn after_a_crash_a_pause_that_arrived_is_recorded_and_the_rollback_goes_on() {
    let (live, controller, id) = cut_off_at_pause(true).await;
    assert_eq!(controller.written(), ["pause", "api from v2 to v1"]);
    let approval = get(&live, &id).await;
    assert_eq!(approval.status(), ApprovalStatus::Executed);
    assert_eq!(approval.paused_steps().len(), 1);
}

#[tokio::test]
async fn a_pause_that_arrives_late_is_not_repeated_and_still_gets_its_record() {
    let (live, controller, id) = cut_off_at_pause(false).await;
    watch(&live).await;
    assert_eq!(get(&live, &id).await.status(), ApprovalStatus::Unknown);
    assert!(get(&live, &id).await.paused_steps().is_empty());
    controller.is_paused.store(true, Ordering::SeqCst);
    watch(&live).await;
    assert_eq!(get(&live, &id).await.paused_steps().len(), 1);
    assert_eq!(controller.written(), ["pause"]);
}

#[tokio::test]
async fn a_rollback_that_is_overtaken_after_its_pause_does_not_say_that_nothing_was_written() {
    let (live, controller) = under_gitops().await;
    controller.is_overtaken.store(true, Ordering::SeqCst);
    let id = live.propose("api", "v1").await;
    live.approve(&id).await;
    live.sitrep.gate.reconcile(live.clock()).await.unwrap();
    let approval = get(&live, &id).await;
    assert_eq!(approval.status(), ApprovalStatus::Failed);
    assert_eq!(
        approval.state.outcome(),
        Some("Someone deployed. Sync was paused before that.")
    );
    assert_eq!(approval.paused_steps().len(), 1);
}

#[tokio::test]
async fn the_return_of_the_bad_version_is_told_once_and_a_fix_is_not_taken_for_it() {
    let (live, _) = under_gitops().await;
    let id = live.propose("api", "v1").await;
    live.approve(&id).await;
    run(&live, id.as_str()).await;
    let deploy = async |version: &str| {
        let report = json!({ "service": "api", "kind": "deploy", "version": version });
        let report = serde_json::from_value(report).unwrap();
        live.sitrep
            .changes
            .report(live.clock(), &Actor::Sitrep, report)
            .await
            .unwrap();
        watch(&live).await;
        watch(&live).await;
        said(&live, "came back").await
    };
    assert_eq!(deploy("v3").await, 0);
    assert_eq!(deploy("v2").await, 1);
    let text = "api v2 came back at 13:00 UTC, which undid the rollback to v1.";
    let service = live.call("get_service", json!({ "service": "api" })).await;
    assert_eq!(service["approval"]["came_back"], json!([text]));
    let event = live
        .sitrep
        .events
        .after(0, 1_000)
        .await
        .unwrap()
        .into_iter()
        .rfind(|it| it.sentence() == text);
    let notice = live
        .sitrep
        .notifications
        .notice(&event.unwrap())
        .await
        .unwrap();
    assert_eq!(notice.unwrap().text, text);
}

#[tokio::test]
async fn a_stop_during_the_pause_keeps_the_rollback_from_being_sent() {
    let (live, controller) = under_gitops().await;
    *controller.hangs_at_pause.lock().unwrap() = Some(true);
    let id = live.propose("api", "v1").await;
    live.approve(&id).await;
    let stop = async {
        controller.hanging.notified().await;
        live.reject(&id).await;
    };
    tokio::select! {
        _ = live.sitrep.gate.reconcile(live.clock()) => panic!("the pause was answered"),
        () = stop => {}
    }
    live.sitrep.gate.reconcile(live.clock()).await.unwrap();
    watch(&live).await;
    let approval = get(&live, &id).await;
    assert_eq!(approval.status(), ApprovalStatus::Stopped);
    assert_eq!(approval.paused_steps().len(), 1);
    assert_eq!(controller.written(), ["pause"]);
}

#[tokio::test]
async fn sync_is_not_resumed_under_a_rollback_that_is_rolling_out() {
    let (live, controller) = under_gitops().await;
    let gate = &live.sitrep.gate;
    let first = live.propose("api", "v1").await;
    live.approve(&first).await;
    run(&live, first.as_str()).await;
    let resume = gate
        .request_resume(live.clock(), &agent(), &first, None)
        .await
        .unwrap();
    controller.is_slow.store(true, Ordering::SeqCst);
    live.approve(&live.propose("web", "v1").await).await;
    gate.reconcile(live.clock()).await.unwrap();
    live.approve(&resume.id).await;
    gate.reconcile(live.clock()).await.unwrap();
    assert_eq!(
        get(&live, &resume.id).await.status(),
        ApprovalStatus::Failed
    );
    assert_eq!(
        controller.written(),
        ["pause", "api from v2 to v1", "web from v2 to v1"]
    );
}

#[tokio::test]
async fn a_suspension_of_which_sitrep_has_no_record_is_not_offered_to_be_lifted() {
    let (live, controller) = under_gitops().await;
    controller.is_paused.store(true, Ordering::SeqCst);
    let id = live.propose("api", "v1").await;
    live.approve(&id).await;
    run(&live, id.as_str()).await;
    assert_eq!(controller.written(), ["api from v2 to v1"]);
    assert!(get(&live, &id).await.paused_steps().is_empty());
}

#[tokio::test]
async fn a_bad_version_that_reports_beside_the_target_after_recovery_has_come_back() {
    let demo = Fixture::demo().await;
    let id = demo.propose("checkout-api", "v2.30").await;
    demo.approve(&id).await;
    demo.play_aftermath().await;
    watch(&demo).await;
    assert!(get(&demo, &id).await.returns().is_empty());
    let time = (demo.clock().data_time - SECOND).nanos().to_string();
    let line = with(log(0, "Started"), json!({ "timeUnixNano": time }));
    demo.send(logs("checkout-api@v2.31", [line])).await;
    watch(&demo).await;
    assert_eq!(get(&demo, &id).await.returns().len(), 1);
    let deployments = demo
        .call("get_deployments", json!({ "service": "checkout-api" }))
        .await;
    assert_eq!(deployments["deployments"][0]["version"], "v2.31");
}
