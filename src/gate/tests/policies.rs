//! Who may decide, and on what proof. Passkeys themselves are tested in a browser.

use std::assert_matches;

use serde_json::json;
use sitrep_model::{
    Actor, ApprovalId, ApprovalStatus, ErrorCode, IncidentStatus, Member, Policies, Policy, Role,
    Severity,
};

use crate::gate::state::Proof;
use crate::gate::store::requests::Choice;
use crate::incidents::IncidentEdit;
use crate::mode::Mode;
use crate::startup::Settings;
use crate::testing::*;
use crate::tools::Caller;

const APPROVE: Choice = Choice::Approve {
    revision: 1,
    proof: Proof::Click,
};
const ON_TERMINAL: Choice = Choice::Approve {
    revision: 1,
    proof: Proof::Terminal,
};

fn policies(settings: serde_json::Value) -> Policies {
    serde_json::from_value(settings).unwrap()
}

async fn restarted(demo: Fixture, policy: &str) -> Fixture {
    let policies = policies(json!({ "executors": { "simulated": policy } }));
    demo.restarted(Settings {
        origin: "http://localhost".into(),
        policies,
        ..Settings::for_mode(Mode::Demo(None))
    })
    .await
}

async fn member(demo: &Fixture, name: &str, role: Role) -> Member {
    demo.sitrep
        .access
        .ensure_member(demo.clock(), name, Some(role))
        .await
        .unwrap()
}

async fn decide(
    demo: &Fixture,
    member: &Member,
    id: &ApprovalId,
    decision: Choice,
) -> Result<ApprovalStatus, ErrorCode> {
    let decided = demo
        .sitrep
        .gate
        .store
        .decide(demo.clock(), &member.person, id, decision, None)
        .await;
    decided
        .map(|approval| approval.status())
        .map_err(|problem| problem.code)
}

#[test]
fn a_services_policy_comes_before_its_executors_and_anything_real_takes_a_passkey() {
    let both = Policy {
        passkey: true,
        second_person: true,
    };
    let set = policies(
        json!({ "executors": { "hand": "click" }, "services": { "pay": ["second_person", "passkey"] } }),
    );
    assert_eq!(
        [set.of("pay", "hand", true), set.of("cart", "hand", true)],
        [both, Policy::CLICK]
    );
    assert_eq!(
        [
            set.of("cart", "other", true),
            set.of("cart", "other", false)
        ],
        [Policy::PASSKEY, Policy::CLICK]
    );
    for wrong in [json!("passkeys"), json!([]), json!(true)] {
        assert!(serde_json::from_value::<Policy>(wrong).is_err());
    }
}

#[tokio::test]
async fn nobody_is_their_own_second_person_by_hand_by_tab_or_by_token() {
    let demo = restarted(Fixture::demo().await, "second_person").await;
    let (first, second) = (
        member(&demo, "First", Role::Admin).await,
        member(&demo, "Second", Role::Approver).await,
    );
    let (responder, person) = (
        member(&demo, "Responder", Role::Responder).await,
        first.person.clone(),
    );
    let by_token = Actor::Agent {
        name: "Second".into(),
        tab_of: None,
        token_of: Some(person.clone()),
    };
    let mut id = ApprovalId::default();
    for proposer in [
        Actor::Person(person.clone()),
        Actor::agent_in_tab("Agent", person),
        by_token,
    ] {
        if !id.as_str().is_empty() {
            assert_eq!(
                decide(&demo, &first, &id, Choice::Reject).await,
                Ok(ApprovalStatus::Rejected)
            );
        }
        let arguments =
            json!({ "service": "checkout-api", "to_version": "v2.30", "reason": "Why" });
        let result = demo
            .call_as(
                Caller {
                    waits_on: Some(first.clone()),
                    ..caller(proposer)
                },
                "propose_rollback",
                arguments,
            )
            .await;
        assert_eq!(
            (&result["status"], &result["hold_open"]),
            (&json!("pending"), &json!(null))
        );
        id = result["approval_id"].as_str().unwrap().into();
        for decision in [APPROVE, ON_TERMINAL] {
            assert_eq!(
                decide(&demo, &first, &id, decision).await,
                Err(ErrorCode::Forbidden)
            );
        }
        for decision in [APPROVE, Choice::Reject] {
            assert_eq!(
                decide(&demo, &responder, &id, decision).await,
                Err(ErrorCode::Forbidden)
            );
        }
    }
    assert_eq!(
        decide(&demo, &second, &id, APPROVE).await,
        Ok(ApprovalStatus::Approved)
    );
}

#[tokio::test]
async fn a_waiting_request_gains_a_stricter_policy_and_never_loses_one() {
    let demo = Fixture::demo().await;
    let (admin, id) = (
        demo.admin().await,
        demo.propose("checkout-api", "v2.30").await,
    );
    let demo = restarted(restarted(demo, "passkey").await, "click").await;
    assert_eq!(
        decide(&demo, &admin, &id, APPROVE).await,
        Err(ErrorCode::PasskeyRequired)
    );
    assert_eq!(
        decide(&demo, &admin, &id, ON_TERMINAL).await,
        Ok(ApprovalStatus::Approved)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rejection_wins_over_an_approval_at_the_same_moment() {
    let demo = Fixture::demo().await;
    let (first, second) = (
        member(&demo, "First", Role::Approver).await,
        member(&demo, "Second", Role::Approver).await,
    );
    let id = demo.propose("checkout-api", "v2.30").await;
    let outcomes = tokio::join!(
        decide(&demo, &first, &id, APPROVE),
        decide(&demo, &second, &id, Choice::Reject)
    );
    assert_matches!(
        outcomes,
        (
            Ok(ApprovalStatus::Approved) | Err(ErrorCode::Conflict),
            Ok(ApprovalStatus::Rejected)
        )
    );
    let after = demo.sitrep.gate.execute(demo.clock(), &id).await.unwrap();
    assert_eq!(after.status(), ApprovalStatus::Rejected);
}

#[tokio::test]
async fn an_edit_made_on_an_old_view_does_not_undo_a_newer_one() {
    let demo = Fixture::demo().await;
    let admin = demo.admin().await.person;
    let actor = Actor::Person(admin.clone());
    let edit = async |edit, was| {
        demo.sitrep
            .incidents
            .edit(demo.clock(), &actor, &INCIDENT.into(), edit, Some(was))
            .await
    };
    edit(IncidentEdit::Severity(Severity::Sev3), "SEV-1")
        .await
        .unwrap();
    assert_eq!(
        edit(IncidentEdit::Severity(Severity::Sev2), "SEV-1")
            .await
            .unwrap_err()
            .code,
        ErrorCode::Conflict
    );
    edit(IncidentEdit::Commander(Some(admin)), "nobody")
        .await
        .unwrap();
    assert!(
        edit(IncidentEdit::Status(IncidentStatus::Resolved), "open")
            .await
            .unwrap()
            .ended_at
            .is_some()
    );
    assert!(
        edit(IncidentEdit::Status(IncidentStatus::Monitoring), "resolved")
            .await
            .unwrap()
            .ended_at
            .is_none()
    );
    let incident = demo
        .call("get_incident", json!({ "incident_id": INCIDENT }))
        .await;
    assert_eq!(
        ["severity", "status", "commander"].map(|field| &incident[field]),
        ["SEV-3", "monitoring", "Tester"]
    );
}
