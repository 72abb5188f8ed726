use std::sync::Arc;

use serde_json::json;
use sitrep_model::{HOUR, HypothesisStatus, IncidentId, MINUTE, NANOSECOND, Severity};

use crate::demo::Simulated;
use crate::incidents::Declaration;
use crate::testing::desk::Desk;
use crate::testing::*;

#[tokio::test]
async fn it_proposes_the_rollback_with_evidence_and_waits() {
    let demo = Fixture::demo().await;
    let desk = Desk::new(&demo, INCIDENT, None);
    let request = desk.investigate().await.unwrap();
    assert_eq!(
        request.plan().unwrap().summary(),
        "checkout-api from v2.31 to v2.30"
    );
    assert!(
        request.reason.contains("18.4% (0.8% a day earlier)")
            && request.reason.contains("91% of it in db.query"),
        "{}",
        request.reason
    );
    assert_eq!(request.evidence_ids.len(), 4);
    let rivals = demo
        .sitrep
        .hypotheses
        .list(Some(&INCIDENT.into()))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(rivals.iter().map(|it| it.status)),
        [
            HypothesisStatus::Supported,
            HypothesisStatus::Refuted,
            HypothesisStatus::Refuted
        ]
    );
    demo.play_aftermath().await;
    assert!(desk.is_working());
    assert_eq!(
        demo.call("get_service", json!({ "service": "checkout-api" }))
            .await["version"],
        "v2.31"
    );

    demo.reject(&request.id).await;
    assert_eq!(desk.until_idle().await, None);
    assert_eq!(
        desk.last_words().await,
        "The request is rejected, so I stop here."
    );
}

#[tokio::test]
async fn it_answers_the_usual_challenges_with_fresh_figures_and_admits_other_questions() {
    let demo = Fixture::demo().await;
    let desk = Desk::new(&demo, INCIDENT, None);
    let answer = desk.ask("could this just be a traffic spike?").await;
    assert!(
        answer.starts_with("Unlikely") && answer.contains("23×") && answer.contains("1.2×"),
        "{answer}"
    );
    for (question, answer) in [
        (
            "Is a dependency to blame?",
            "No service that checkout-api calls is a suspect",
        ),
        (
            "What about payments?",
            "Unlikely to be the cause: nothing that was checked got worse in payment-service",
        ),
        ("Only one AZ?", "Unlikely"),
        (
            "Is it the database?",
            "Possibly the cause: checkout-api's database calls got worse",
        ),
        (
            "Is the deploy innocent?",
            "Likely the cause. Deployment v2.31",
        ),
        ("Are users affected?", "Users are affected."),
        ("Is it still going on?", "checkout-api is unhealthy."),
        ("Is user-service healthy?", "user-service is healthy."),
        (
            "What should we do?",
            "I computed the brief again. Likely cause: Deployment v2.31",
        ),
        ("Did the billing deploy cause it?", "I have no rule"),
        ("Is a node down?", "I have no rule"),
        ("Are the pods healthy?", "I have no rule"),
        ("Was it the deploy?", "Likely the cause"),
    ] {
        let given = desk.ask(question).await;
        assert!(given.starts_with(answer), "{question} {given}");
    }
    for other_kind in ["Was it a flag?", "Did a config change cause it?"] {
        let given = desk.ask(other_kind).await;
        assert!(
            !given.starts_with("Likely") && !given.contains("v2.31"),
            "{given}"
        );
    }
    let given = desk.ask("Did the frontend deploy cause it?").await;
    assert!(
        given.starts_with("Unlikely") && given.contains("frontend") && !given.contains("v2.31"),
        "{given}"
    );
    assert!(
        desk.ask("Is it the download page?")
            .await
            .contains("no rule for that question")
    );
}

#[tokio::test]
async fn it_proposes_nothing_for_incidents_that_no_live_deployment_explains() {
    let demo = Fixture::demo().await;
    demo.approve(&demo.propose("checkout-api", "v2.30").await)
        .await;
    demo.play_aftermath().await;
    let conclusions = [
        (
            "user-service-latency",
            "The problem starts in user-service, and no deployment clearly explains it.",
        ),
        (
            "inventory-lookup-errors",
            "Likely cause: deployment v4.12, but it has since been replaced.",
        ),
        (
            INCIDENT,
            "Likely cause: deployment v2.31, but it has since been replaced.",
        ),
    ];
    for (incident, conclusion) in conclusions {
        let desk = Desk::new(&demo, incident, None);
        assert_eq!(desk.investigate().await, None);
        assert_eq!(
            desk.last_words().await,
            format!("{conclusion} I am not proposing a rollback.")
        );
    }
}

#[tokio::test]
async fn it_follows_real_telemetry_to_the_dependency_that_was_deployed() {
    let live = Fixture::with_executor(Some(Arc::new(Simulated))).await;
    for minute in 0..60 {
        let (trace, start, broken) = (minute as u64 + 1, minute * 60_000, minute >= 40);
        let status = |span| if broken { failed(span) } else { span };
        live.send(spans("gateway@7", [status(span(trace, 1, 0, start, 50))]))
            .await;
        live.send(spans(
            if broken { "ledger@b" } else { "ledger@a" },
            [status(span(trace, 2, 1, start, 5))],
        ))
        .await;
    }
    let (from, to) = (Some(NOON + 42 * MINUTE), Some(NOON + HOUR - NANOSECOND));
    let declaration = Declaration {
        title: "Down".into(),
        environment: None,
        service: "gateway".into(),
        severity: Severity::Sev1,
        from,
        to,
    };
    let incident = live
        .sitrep
        .incidents
        .declare(live.clock(), &person(), declaration)
        .await
        .unwrap();

    let desk = Desk::new(&live, incident.id.as_str(), None);
    assert_eq!(
        desk.investigate().await.unwrap().plan().unwrap().summary(),
        "ledger from b to a"
    );
    desk.investigator
        .stop(&person(), &incident.id)
        .await
        .unwrap();
    assert!(!desk.is_working());
}

/// Ten requests a minute from noon on, which all fail or all succeed. The incident is declared on the last 15 minutes.
async fn declared_after(stretches: &[(&str, std::ops::Range<i64>, bool)]) -> (Fixture, IncidentId) {
    let live = Fixture::with_executor(Some(Arc::new(Simulated))).await;
    for (version, minutes, fails) in stretches {
        let request = |number: i64| {
            let span = span(number as u64 + 1, 1, 0, number * 6_000, 20);
            if *fails { failed(span) } else { span }
        };
        live.send(spans(
            &format!("api@{version}"),
            (minutes.start * 10..minutes.end * 10).map(request),
        ))
        .await;
    }
    let (from, to) = (Some(NOON + 45 * MINUTE), None);
    let declaration = Declaration {
        title: "Down".into(),
        environment: None,
        service: "api".into(),
        severity: Severity::Sev1,
        from,
        to,
    };
    let incident = live
        .sitrep
        .incidents
        .declare(live.clock(), &person(), declaration)
        .await
        .unwrap();
    (live, incident.id)
}

#[tokio::test]
async fn its_figure_leaves_out_the_healthy_minutes_and_a_second_run_states_nothing_twice() {
    let (live, incident) = declared_after(&[("a", 0..53, false), ("b", 53..60, true)]).await;
    let desk = Desk::new(&live, incident.as_str(), None);
    let request = desk.investigate().await.unwrap();
    assert!(
        request
            .reason
            .contains("Error rate of api is 100% (0% before the incident)"),
        "{}",
        request.reason
    );
    live.reject(&request.id).await;
    desk.until_idle().await;

    live.send(spans(
        "api@b",
        (0..20).map(|number| span(10_000 + number, 1, 0, 59 * 60_000, 20)),
    ))
    .await;
    let stated = live
        .sitrep
        .hypotheses
        .list(Some(&incident))
        .await
        .unwrap()
        .len();
    let again = desk.investigate().await.unwrap();
    assert_eq!(
        live.sitrep
            .hypotheses
            .list(Some(&incident))
            .await
            .unwrap()
            .len(),
        stated
    );
    assert_eq!(again.conditions.hypotheses, request.conditions.hypotheses);
}

#[tokio::test]
async fn a_version_that_brings_the_trouble_back_is_blamed_and_one_that_only_inherits_it_is_not() {
    let (live, incident) = declared_after(&[
        ("a", 0..45, false),
        ("b", 45..52, true),
        ("c", 52..54, false),
        ("d", 54..60, true),
    ])
    .await;
    let request = Desk::new(&live, incident.as_str(), None)
        .investigate()
        .await
        .unwrap();
    assert_eq!(request.plan().unwrap().summary(), "api from d to c");
    assert!(
        request.reason.contains("Likely cause: deployment d"),
        "{}",
        request.reason
    );

    let (live, _) = declared_after(&[
        ("a", 0..45, false),
        ("b", 45..52, true),
        ("c", 52..54, true),
        ("d", 54..60, true),
    ])
    .await;
    let summary = live.call("get_incident", json!({})).await["brief"]["summary"].take();
    assert_eq!(
        summary,
        "api is failing requests. Likely cause: deployment b at 12:45 UTC."
    );
}

#[tokio::test]
async fn it_proposes_no_rollback_once_the_symptoms_have_ended() {
    let (live, incident) = declared_after(&[
        ("a", 0..46, false),
        ("b", 46..52, true),
        ("b", 52..60, false),
    ])
    .await;
    let desk = Desk::new(&live, incident.as_str(), None);
    assert_eq!(desk.investigate().await, None);
    let concluded = desk.last_words().await;
    assert!(
        concluded.starts_with("Likely cause: deployment b, but the symptoms ended at"),
        "{concluded}"
    );
}
