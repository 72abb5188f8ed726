//! Which incident a request belongs to, and what becomes of it when that is resolved.

use serde_json::json;
use sitrep_executors::{Progress, SendOutcome};
use sitrep_model::{ApprovalStatus, ErrorCode, Place, Role, View, WaitingRequests};

use super::outage::*;
use crate::testing::production::*;
use crate::testing::*;
use crate::tools::Caller;

#[tokio::test]
async fn a_request_belongs_to_an_incident_only_if_it_was_made_there_or_its_service_is_involved() {
    let (live, _) = production().await;
    let call = |trace: u64| 1_800_000 + trace as i64 * 1_000;
    live.send(spans(
        "api@v3",
        (1..20).map(|trace| span(trace, 1, 0, call(trace), 20)),
    ))
    .await;
    let served = |trace| with(span(trace, 2, 1, call(trace) + 1, 10), json!({ "kind": 2 }));
    live.send(spans("db@v3", (1..20).map(served))).await;
    let incident = declare(&live, "api").await;

    for (service, belongs) in [("api", true), ("db", true), ("web", false)] {
        let approval = live
            .sitrep
            .approvals
            .get(&live.propose(service, "v2").await)
            .await
            .unwrap();
        assert_eq!(
            approval.incident_id,
            belongs.then(|| incident.clone()),
            "{service}"
        );
        let judges_api = approval
            .conditions
            .criteria
            .iter()
            .any(|result| result.check.service == "api");
        assert_eq!(judges_api, belongs, "{service}");
    }
    let web = live.call("get_service", json!({ "service": "web" })).await;
    assert_eq!(web["approval"]["id"], "apr-3");

    let on_its_page = Caller {
        page: Some(View::at(Place::Incident(incident.clone()))),
        ..caller(agent())
    };
    let proposal = json!({ "service": "web", "to_version": "v2", "reason": "Test" });
    assert_eq!(
        live.call_as(on_its_page, "propose_rollback", proposal)
            .await["revision"],
        2
    );
    assert_eq!(
        live.sitrep
            .approvals
            .get(&"apr-3".into())
            .await
            .unwrap()
            .incident_id,
        Some(incident)
    );
}

#[tokio::test]
async fn resolving_an_incident_keeps_or_rejects_its_waiting_requests_as_the_person_says() {
    use WaitingRequests::*;
    for (role, choice, outcome, status) in [
        (
            Role::Approver,
            Ask,
            Err(ErrorCode::Conflict),
            ApprovalStatus::Pending,
        ),
        (Role::Approver, Keep, Ok(()), ApprovalStatus::Pending),
        (Role::Approver, Reject, Ok(()), ApprovalStatus::Rejected),
        (
            Role::Responder,
            Reject,
            Err(ErrorCode::Forbidden),
            ApprovalStatus::Pending,
        ),
    ] {
        let (live, _) = production().await;
        let incident = declare(&live, "api").await;
        let id = live.propose("api", "v2").await;
        let sitrep = &live.sitrep;
        let member = sitrep
            .access
            .ensure_member(live.clock(), "Other", Some(role))
            .await
            .unwrap();
        let resolved = sitrep
            .gate
            .resolve_incident(live.clock(), &member, &incident, None, choice)
            .await;
        assert_eq!(resolved.map(drop).map_err(|problem| problem.code), outcome);
        assert_eq!(
            sitrep.incidents.get(&incident).await.unwrap().is_resolved(),
            outcome.is_ok()
        );
        assert_eq!(sitrep.approvals.get(&id).await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn resolving_an_incident_stops_a_plan_that_has_steps_left() {
    let (live, recorder) = production().await;
    let incident = declare(&live, "api").await;
    let proposal =
        json!({ "service": "api", "to_version": "v2", "reason": "Why", "scope": ["db"] });
    live.call("propose_rollback", proposal).await;
    live.approve(&"apr-1".into()).await;
    recorder
        .answers
        .lock()
        .unwrap()
        .push(SendOutcome::Begun("Begun".into()));
    let gate = &live.sitrep.gate;
    gate.reconcile(live.clock()).await.unwrap();
    gate.resolve_incident(
        live.clock(),
        &live.admin().await,
        &incident,
        None,
        WaitingRequests::Reject,
    )
    .await
    .unwrap();
    *recorder.progress.lock().unwrap() = Some(Progress::Done("Done".into()));
    gate.poll_rollouts(live.clock()).await.unwrap();
    assert_eq!(recorder.sent(), ["api from v3 to v2"]);
}

#[tokio::test]
async fn an_action_on_a_service_that_no_incident_involves_stands_alone() {
    let demo = Fixture::demo().await;
    assert!(demo.sitrep.upstreams.refresh_all(demo.clock()).await);
    for (service, belongs) in [("payment-service", true), ("frontend", false)] {
        let call = json!({ "action": "ops.restart_service", "arguments": { "service": service }, "reason": "Why" });
        let result = demo.call("run_action", call).await;
        let id = result["request_id"]
            .as_str()
            .unwrap_or_else(|| panic!("{result}"));
        let request = demo.sitrep.approvals.get(&id.into()).await.unwrap();
        assert_eq!(request.incident_id.is_some(), belongs, "{service}");
    }
}

#[tokio::test]
async fn a_suspect_that_no_trace_connects_with_the_incident_is_not_involved() {
    let (live, _) = production().await;
    for (service, first) in [("api@v3", 1), ("web@v3", 1_001)] {
        let request = |number: u64| {
            let request = span(first + number, 1, 0, number as i64 * 6_000, 20);
            if number < 450 {
                request
            } else {
                failed(request)
            }
        };
        live.send(spans(service, (0..600).map(request))).await;
    }
    let incident = declare(&live, "api").await;
    let read = json!({ "incident_id": incident });
    let suspects = live.call("get_incident", read).await["brief"]["suspects"].take();
    assert!(
        suspects[1]["service"] == "web" && suspects[1]["unrelated"] == true,
        "{suspects:#}"
    );
    let id = live.propose("web", "v1").await;
    assert_eq!(
        live.sitrep.approvals.get(&id).await.unwrap().incident_id,
        None
    );
}
