//! Each story's cure, and what is remembered of it. Tellings of one story differ in names, sizes and timing.

use serde_json::{Value, json};
use sitrep_analysis::similarity::recall;
use sitrep_model::{
    ApprovalStatus, CauseKind, Clock, IncidentId, IncidentMemory, IncidentStatus, MINUTE,
    RecoveryState, ScenarioId,
};

use crate::demo::scenarios::{Cast, Scenario};
use crate::incidents::IncidentEdit;
use crate::mode::Mode;
use crate::startup::Settings;
use crate::testing::*;

fn cure(scenario: Scenario) -> (&'static str, Value) {
    let Cast {
        api,
        payments,
        stock,
        bad_zone,
        ..
    } = Cast::of(scenario);
    match scenario.id {
        ScenarioId::DependencyOutage => ("ops.restart_service", json!({ "service": payments })),
        ScenarioId::TrafficSpike => (
            "ops.scale_service",
            json!({ "service": stock, "replicas": 12 }),
        ),
        ScenarioId::BadZone => ("ops.drain_zone", json!({ "zone": bad_zone })),
        ScenarioId::ConfigChange => (
            "ops.set_config",
            json!({ "service": api, "key": "pool_size", "value": 50 }),
        ),
        ScenarioId::ModelChange => (
            "ops.set_config",
            json!({ "service": api, "key": "model_version", "value": 1 }),
        ),
        ScenarioId::FailedRollout => ("Rollback", json!(payments)),
        _ => ("ops.restart_collector", json!({ "service": api })),
    }
}

async fn run(demo: &Fixture, (action, arguments): (&str, Value)) {
    let asked = demo
        .call(
            "run_action",
            json!({ "action": action, "arguments": arguments, "reason": "Test" }),
        )
        .await;
    let id = &asked["request_id"]
        .as_str()
        .unwrap_or_else(|| panic!("{asked}"))
        .into();
    if asked["status"] == "pending" {
        demo.approve(id).await;
    }
    let ran = demo
        .sitrep
        .gate
        .execute_within(demo.clock(), id, std::time::Duration::from_secs(60))
        .await
        .unwrap();
    assert_eq!(ran.status(), ApprovalStatus::Executed, "{ran:?}");
    demo.play_aftermath().await;
}

async fn resolve(demo: &Fixture, id: &IncidentId) -> IncidentMemory {
    let (sitrep, resolved) = (&demo.sitrep, IncidentEdit::Status(IncidentStatus::Resolved));
    sitrep
        .incidents
        .edit(demo.clock(), &agent(), id, resolved, None)
        .await
        .unwrap();
    sitrep
        .memories
        .remember_resolved(demo.clock().data_time)
        .await
        .unwrap();
    sitrep.memories.of_incident(id).await.unwrap().unwrap()
}

fn verdicts(memory: &IncidentMemory) -> Vec<(&str, RecoveryState)> {
    memory
        .attempts
        .iter()
        .map(|attempt| (attempt.kind.as_str(), attempt.then))
        .collect()
}

#[tokio::test]
async fn the_same_kind_of_incident_is_recalled_first_and_no_other_kind_at_all() {
    let mut past = Vec::new();
    let mut new = Vec::new();
    for (story, seed) in ScenarioId::ALL[1..]
        .iter()
        .flat_map(|story| [0, 1, 2].map(|seed| (*story, seed)))
    {
        let scenario = Scenario { id: story, seed };
        let demo = Fixture::with_settings(Settings::for_mode(Mode::Demo(Some(scenario)))).await;
        let subject = demo
            .sitrep
            .incidents
            .subject(demo.clock().data_time, &Default::default())
            .await
            .unwrap();
        let (incident, brief) = (
            subject.incident.clone().unwrap(),
            demo.sitrep
                .briefs
                .of(demo.clock().data_time, &subject)
                .await
                .unwrap(),
        );
        new.push((
            scenario,
            demo.sitrep
                .memories
                .signature(demo.clock().data_time, &incident, &brief)
                .await
                .unwrap(),
        ));
        if seed < 2 {
            run(
                &demo,
                ("ops.clear_cache", json!({ "service": incident.service })),
            )
            .await;
            match cure(scenario) {
                ("Rollback", service) => {
                    demo.approve(&demo.propose(service.as_str().unwrap(), "v1.7").await)
                        .await;
                    demo.play_aftermath().await;
                }
                action => run(&demo, action).await,
            }
            let mut memory = resolve(&demo, &incident.id).await;
            let [(_, first), (_, second)] = verdicts(&memory)[..] else {
                panic!("{memory:?}")
            };
            assert!(
                first != RecoveryState::Recovered && second == RecoveryState::Recovered,
                "{scenario:?}: {memory:?}"
            );
            memory.incident.title = story.name().to_owned();
            past.push((scenario, memory));
        }
    }
    for (scenario, signature) in new {
        let among = |keep: &dyn Fn(Scenario) -> bool| {
            recall(
                &signature,
                past.iter()
                    .filter(|(other, _)| keep(*other))
                    .map(|(_, memory)| memory.clone())
                    .collect(),
            )
        };
        let found = among(&|other| other != scenario);
        assert_eq!(
            found
                .similar
                .first()
                .map(|it| it.memory.incident.title.as_str()),
            Some(scenario.id.name()),
            "{signature:?}"
        );
        assert_eq!(
            (
                found.tallies[0].kind.as_str(),
                found.tallies[0].followed_by_recovery
            ),
            (cure(scenario).0, found.total)
        );
        assert_eq!(
            among(&|other| other.id != scenario.id).total,
            0,
            "{scenario:?}: {signature:?}"
        );
    }
}

#[tokio::test]
async fn the_demo_recalls_the_bad_deploy_and_not_the_cold_cache() {
    let demo = Fixture::demo().await;
    demo.sitrep
        .memories
        .remember_resolved(demo.clock().data_time)
        .await
        .unwrap();
    let similar = demo.call("get_incident", json!({})).await["similar"].take();
    assert_eq!(
        (&similar["total"], column(&similar["incidents"], "link")),
        (&json!(1), json!(["/incidents/inventory-lookup-errors"]))
    );
    let tally = |kind, recovery, none| json!({ "kind": kind, "tried": 1, "followed_by_recovery": recovery, "no_recovery": none });
    assert_eq!(
        similar["tried"],
        json!([tally("Deployment", 1, 0), tally("ops.clear_cache", 0, 1)])
    );
}

#[tokio::test]
async fn an_attempt_gets_no_credit_for_the_next_one_and_a_deletion_lasts() {
    let demo = Fixture::demo().await;
    let cleared = demo
        .call(
            "run_action",
            json!({ "action": "ops.clear_cache", "arguments": { "service": "checkout-api" } }),
        )
        .await;
    assert_eq!(cleared["status"], "executed");
    demo.approve(&demo.propose("checkout-api", "v2.30").await)
        .await;
    demo.play_aftermath().await;
    let memory = resolve(&demo, &INCIDENT.into()).await;
    assert_eq!(
        verdicts(&memory),
        [
            ("ops.clear_cache", RecoveryState::Unverified),
            ("Rollback", RecoveryState::Recovered)
        ]
    );
    assert_eq!(
        (memory.signature.cause, memory.signature.culprit.as_str()),
        (CauseKind::Deploy, "checkout-api")
    );

    let later = Clock {
        data_time: demo.clock().data_time + MINUTE,
        ..demo.clock()
    };
    demo.sitrep
        .memories
        .correct(later, &person(), &INCIDENT.into(), None)
        .await
        .unwrap();
    for status in [IncidentStatus::Open, IncidentStatus::Resolved] {
        demo.sitrep
            .incidents
            .edit(
                later,
                &agent(),
                &INCIDENT.into(),
                IncidentEdit::Status(status),
                None,
            )
            .await
            .unwrap();
    }
    demo.sitrep
        .memories
        .remember_resolved(later.data_time)
        .await
        .unwrap();
    assert_eq!(
        demo.sitrep
            .memories
            .of_incident(&INCIDENT.into())
            .await
            .unwrap(),
        None
    );
}

#[tokio::test]
async fn a_request_that_nobody_decides_expires_on_the_timeline() {
    let demo = Fixture::demo().await;
    let restart =
        json!({ "action": "ops.restart_service", "arguments": { "service": "checkout-api" } });
    assert_refused(
        &demo.call("run_action", restart.clone()).await,
        "INVALID_ARGUMENTS",
        "a reason",
    );
    demo.call("run_action", with(restart, json!({ "reason": "Test" })))
        .await;
    demo.sitrep
        .gate
        .reconcile(Clock {
            wall_time: demo.clock().wall_time + 61 * MINUTE,
            ..demo.clock()
        })
        .await
        .unwrap();
    let last = demo
        .sitrep
        .events
        .timeline(&INCIDENT.into(), 1)
        .await
        .unwrap()
        .pop()
        .unwrap();
    assert_eq!(
        last.sentence(),
        "The request from Test agent (agent) to run ops.restart_service expired"
    );
    assert!(
        last.detail()
            .unwrap()
            .starts_with(r#"{"service":"checkout-api"}"#)
    );
}

#[tokio::test]
async fn a_call_that_comes_again_is_a_repeat_only_until_another_change() {
    let demo = Fixture::demo().await;
    let mut repeats = Vec::new();
    for service in ["frontend", "frontend", "user-service", "frontend"] {
        let ran = demo
            .call(
                "run_action",
                json!({ "action": "ops.clear_cache", "arguments": { "service": service } }),
            )
            .await;
        repeats.push((ran["status"] == "executed").then_some(ran["repeated"] == true));
    }
    assert_eq!(repeats, [false, true, false, false].map(Some));
}

#[tokio::test]
async fn the_brief_says_when_a_dependency_that_was_down_is_back() {
    let scenario = Scenario {
        id: ScenarioId::DependencyOutage,
        seed: 0,
    };
    let demo = Fixture::with_settings(Settings::for_mode(Mode::Demo(Some(scenario)))).await;
    let summary =
        async || demo.call("get_incident", json!({})).await["brief"]["summary"].to_string();
    assert!(!summary().await.contains("recovered"));
    run(&demo, cure(scenario)).await;
    assert!(
        summary().await.contains("callers recovered at"),
        "{}",
        summary().await
    );
}
