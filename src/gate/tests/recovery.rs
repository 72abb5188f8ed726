//! The server's verdict after a change.

use serde_json::json;
use sitrep_model::{ErrorCode, MINUTE, Metric, RecoveryState, Remedy, Rights, TimeDelta};

use super::outage::*;
use crate::startup::Settings;
use crate::testing::production::*;
use crate::testing::*;
use crate::tools::all_descriptors;

#[tokio::test]
async fn a_plan_warns_of_a_target_that_was_failing_too() {
    let (live, _) = production().await;
    for (version, minutes, failing) in [("v4", 1..5, 0), ("v5", 5..10, 8), ("v6", 10..20, 8)] {
        traffic(&live, version, minutes, failing).await;
    }
    let propose = async |version: &str| {
        call_at(
            &live,
            20,
            "propose_rollback",
            json!({ "service": "api", "to_version": version, "reason": "Why" }),
        )
        .await
    };
    let warning = "Going back to v5 may not help: 80% of requests to api failed when it last ran, 12:06–12:10 UTC.";
    assert_eq!(propose("v5").await["warnings"], json!([warning]));
    assert_eq!(propose("v4").await["warnings"], json!([]));
}

#[tokio::test]
async fn recovered_takes_a_whole_hold_of_fresh_and_good_data() {
    let live = rolled_back(8).await;
    let options =
        json!({ "diagnosis": "See [this](http://x.test)", "recommendation": "fix_forward" });
    traffic(&live, "v2", 20..25, 0).await;
    assert_eq!(verdict_at(&live, 24).await.state, RecoveryState::Verifying);
    assert_refused(
        &live
            .call("propose_remediation_options", options.clone())
            .await,
        "CONFLICT",
        "No recovery",
    );
    assert_eq!(
        all_descriptors(&live.sitrep, Rights::AGENT)
            .await
            .unwrap()
            .len(),
        12
    );

    assert_eq!(verdict_at(&live, 25).await.state, RecoveryState::Recovered);
    let told = live.call("get_incident", json!({})).await["approval"]["recovery"].take();
    assert_eq!(
        told["checks"][0],
        json!({ "service": "api", "metric": "error_rate", "before": 80.0, "after": 0.0 })
    );
    let tools = all_descriptors(&live.sitrep, Rights::AGENT).await.unwrap();
    assert!(tools.len() == 13 && tools[12].name.len() <= 30 && tools[12].description.len() <= 500);

    assert_eq!(
        live.call("propose_remediation_options", options.clone())
            .await["status"],
        "pending"
    );
    live.sitrep
        .gate
        .choose_remedy(
            live.clock(),
            &person(),
            &"apr-1".into(),
            Remedy::KeepInvestigating,
        )
        .await
        .unwrap();
    assert!(
        live.sitrep
            .gate
            .choose_remedy(live.clock(), &person(), &"apr-1".into(), Remedy::FixForward)
            .await
            .is_err()
    );
    let chosen = live.call("propose_remediation_options", options).await;
    let draft = chosen["draft"]["markdown"].as_str().unwrap();
    assert_eq!(
        (&chosen["status"], &chosen["choice"]),
        (&json!("chosen"), &json!("keep_investigating"))
    );
    assert!(
        draft.starts_with("> **Draft**")
            && draft.contains("| Error rate of api | 80")
            && draft.contains("See \\[this\\]"),
        "{draft}"
    );
}

#[tokio::test]
async fn a_recovery_names_the_deployment_that_came_after_it() {
    let live = rolled_back(8).await;
    traffic(&live, "v2", 20..26, 0).await;
    assert_eq!(verdict_at(&live, 25).await.state, RecoveryState::Recovered);
    let why = async || {
        call_at(&live, 30, "get_incident", json!({})).await["approval"]["recovery"]["why"].take()
    };
    assert_eq!(
        why().await,
        "Every check has held for 5 min, on data from after the change."
    );
    traffic(&live, "v4", 26..30, 10).await;
    assert_eq!(
        why().await,
        "It recovered at 12:25 UTC, but since then api v4 was deployed."
    );
}

#[tokio::test]
async fn the_demos_broken_version_comes_with_a_warning_and_gives_no_bounds() {
    let demo = Fixture::demo().await;
    demo.approve(&demo.propose("checkout-api", "v2.30").await)
        .await;
    demo.play_aftermath().await;
    let approval = demo
        .sitrep
        .approvals
        .get(&demo.propose("checkout-api", "v2.31").await)
        .await
        .unwrap();
    assert!(
        approval
            .plan()
            .unwrap()
            .risks()
            .any(|risk| risk.text.starts_with("Going back to v2.31 may not help"))
    );
    let bounds = Vec::from_iter(
        approval
            .conditions
            .criteria
            .iter()
            .map(|result| result.check.value),
    );
    assert!(bounds[0] == 2.0 && bounds[1] < 1_000.0, "{bounds:?}");
}

#[tokio::test]
async fn nothing_else_is_called_recovered() {
    // How many failed before, the minutes with traffic after, and how many failed then.
    let cases = [
        (
            8,
            20..50,
            8,
            RecoveryState::NotRecovered,
            "Error rate of api is 80",
        ),
        (
            8,
            20..20,
            0,
            RecoveryState::Unverified,
            "No traffic is not recovery",
        ),
        (
            8,
            20..22,
            0,
            RecoveryState::Unverified,
            "No traffic is not recovery",
        ),
        (
            0,
            20..50,
            0,
            RecoveryState::Unverified,
            "No check failed before",
        ),
    ];
    for (before, minutes, after, state, why) in cases {
        let live = rolled_back(before).await;
        traffic(&live, "v2", minutes, after).await;
        for at in 20..30 {
            assert_eq!(verdict_at(&live, at).await.state, RecoveryState::Verifying);
        }
        for at in [30, 50] {
            let recovery = verdict_at(&live, at).await;
            assert!(
                (recovery.state, recovery.settled) == (state, at == 50)
                    && recovery.why.contains(why),
                "{recovery:?}"
            );
        }
    }
    let live = rolled_back(8).await;
    traffic(&live, "v4", 21..30, 0).await;
    assert_eq!(
        verdict_at(&live, 30).await.why,
        "Before this was verified, api v4 was deployed."
    );
}

#[tokio::test]
async fn in_the_demo_only_the_right_rollback_is_followed_by_recovery() {
    for (service, version, state) in [
        ("checkout-api", "v2.30", "recovered"),
        ("payment-service", "v1.19", "not_recovered"),
    ] {
        let demo = Fixture::demo().await;
        demo.approve(&demo.propose(service, version).await).await;
        demo.play_aftermath().await;
        let incident = demo.call("get_incident", json!({})).await;
        assert_eq!(
            incident["approval"]["recovery"]["state"], state,
            "{incident}"
        );
        assert!(incident.to_string().chars().count() <= 4_000);
    }
}

#[tokio::test]
async fn good_figures_are_not_the_rollbacks_after_a_flag_flip_or_with_nothing_before() {
    let flipped = rolled_back(8).await;
    let flip = json!({ "service": "api", "kind": "flag", "version": "new-cart", "time": NOON + 21 * MINUTE });
    flipped
        .sitrep
        .changes
        .report(
            minute(&flipped, 21),
            &agent(),
            serde_json::from_value(flip).unwrap(),
        )
        .await
        .unwrap();

    let (unheard, _) = production().await;
    call_at(
        &unheard,
        20,
        "propose_rollback",
        json!({ "service": "api", "to_version": "v2", "reason": "Why" }),
    )
    .await;
    approve_at(&unheard, 20).await.unwrap();
    unheard
        .sitrep
        .gate
        .execute(minute(&unheard, 20), &"apr-1".into())
        .await
        .unwrap();

    for (live, why) in [
        (flipped, "api had a flag flip"),
        (unheard, "No check failed before"),
    ] {
        traffic(&live, "v2", 20..40, 0).await;
        let recovery = verdict_at(&live, 30).await;
        assert!(
            recovery.state == RecoveryState::Unverified && recovery.why.contains(why),
            "{recovery:?}"
        );
    }
}

#[tokio::test]
async fn a_recovery_whose_write_fails_does_not_keep_the_other_from_being_verified() {
    // Each fails in turn, so that the order in which they are verified does not matter.
    for (faulty, other) in [("apr-1", "apr-2"), ("apr-2", "apr-1")] {
        let (live, _) = production().await;
        for service in ["api", "db"] {
            live.approve(&live.propose(service, "v2").await).await;
        }
        live.sitrep.gate.reconcile(live.clock()).await.unwrap();
        live.tamper(&format!("CREATE TRIGGER fault BEFORE UPDATE ON approvals WHEN old.id = '{faulty}' BEGIN SELECT raise(ABORT, 'fault'); END")).await;

        assert_eq!(
            live.sitrep
                .recoveries
                .verify_all(minute(&live, 100))
                .await
                .unwrap_err()
                .code,
            ErrorCode::Internal
        );
        let state = async |id: &str| {
            live.sitrep
                .approvals
                .get(&id.into())
                .await
                .unwrap()
                .recovery()
                .unwrap()
                .state
        };
        assert_eq!(
            [state(faulty).await, state(other).await],
            [RecoveryState::Verifying, RecoveryState::Unverified]
        );
    }
}

#[tokio::test]
async fn good_figures_on_the_version_that_was_to_be_replaced_are_no_recovery() {
    let live = rolled_back(8).await;
    traffic(&live, "v3", 20..30, 0).await;
    assert_eq!(verdict_at(&live, 25).await.state, RecoveryState::Verifying);
    let recovery = verdict_at(&live, 30).await;
    assert_eq!(
        (recovery.state, recovery.why.as_str()),
        (
            RecoveryState::Unverified,
            "api still reports v3, so the rollback to v2 has not taken effect."
        )
    );
}

#[tokio::test]
async fn a_few_failures_at_low_traffic_are_neither_a_failed_recovery_nor_degraded() {
    let live = rolled_back(8).await;
    traffic(&live, "v2", 20..23, 0).await;
    traffic(&live, "v2", 23..25, 1).await;
    let recovery = verdict_at(&live, 25).await;
    assert_eq!(recovery.state, RecoveryState::Recovered);
    assert!(
        recovery.why.starts_with("2 of 50 requests to api failed"),
        "{}",
        recovery.why
    );
    let service = call_at(&live, 25, "get_service", json!({ "service": "api" })).await;
    assert_eq!(service["health"]["status"], "low_traffic");

    // From 5 of 50 to 2 of 50 may be no change at all.
    let live = rolled_back(1).await;
    traffic(&live, "v2", 20..28, 0).await;
    traffic(&live, "v2", 28..30, 1).await;
    assert_eq!(verdict_at(&live, 30).await.state, RecoveryState::Unverified);
}

#[tokio::test]
async fn a_plan_warns_of_a_target_that_was_slow_too_and_takes_no_bound_from_it() {
    let (live, _) = production().await;
    for (version, minutes, ms) in [("v4", 1..5, 20), ("v5", 5..10, 900), ("v6", 10..20, 900)] {
        let requests = (minutes.start * 10..minutes.end * 10)
            .map(|n| span(n as u64 + 1, 1, 0, n * 6_000 + 1_000, ms));
        live.send(spans(&format!("api@{version}"), requests)).await;
    }
    let propose = async |version: &str| {
        let proposal = json!({ "service": "api", "to_version": version, "reason": "Why" });
        call_at(&live, 20, "propose_rollback", proposal).await["warnings"].take()
    };
    let warnings = propose("v5").await.to_string();
    assert!(
        warnings.contains("Going back to v5 may not help: the p95 latency of api was"),
        "{warnings}"
    );
    assert_eq!(propose("v4").await, json!([]));
    let criteria = live
        .sitrep
        .approvals
        .get(&"apr-1".into())
        .await
        .unwrap()
        .conditions
        .criteria;
    assert_eq!(
        (&criteria[1].check.metric, criteria[1].check.value),
        (&Metric::P95Latency, 120.0)
    );
}

#[tokio::test]
async fn a_short_hold_counts_the_requests_of_a_service_too_busy_for_one_sample() {
    let (live, recorder) = production().await;
    let managed = sitrep_executors::ManagedService {
        soak_time: TimeDelta::seconds(30),
        ..sitrep_executors::ManagedService::new(recorder)
    };
    let settings = Settings {
        services: [("api".into(), managed)].into(),
        ..Settings::default()
    };
    let live = live.restarted(settings).await;
    // A hundred requests a second with ten spans each, in the half minute before minute 20.
    let trace = |n: i64| {
        (1..=10).map(move |id| span(n as u64 + 1, id, u64::from(id > 1), 1_170_000 + n * 10, 5))
    };
    live.send(spans("api@v3", (0..3_000).flat_map(trace))).await;
    let proposal = json!({ "service": "api", "to_version": "v2", "reason": "Why" });
    call_at(&live, 20, "propose_rollback", proposal).await;
    let criteria = live
        .sitrep
        .approvals
        .get(&"apr-1".into())
        .await
        .unwrap()
        .conditions
        .criteria;
    let rate = criteria
        .iter()
        .find(|result| result.check.metric == Metric::RequestRate);
    assert_eq!(rate.unwrap().measured, Ok(6_000.0));
}

/// Production, with a check of the requests that are named `pay`.
async fn checking_payments() -> Fixture {
    let (live, recorder) = production().await;
    let check = json!({ "metric": "error_rate", "filter": "name=pay", "op": "below", "value": 1 });
    let managed = sitrep_executors::ManagedService {
        checks: vec![serde_json::from_value(check).unwrap()],
        ..sitrep_executors::ManagedService::new(recorder)
    };
    let settings = Settings {
        services: [("api".into(), managed)].into(),
        ..Settings::default()
    };
    live.restarted(settings).await
}

#[tokio::test]
async fn a_check_of_a_quiet_route_does_not_hide_that_the_service_is_well_again() {
    let live = checking_payments().await;
    traffic(&live, "v3", 10..20, 8).await;
    let proposal = json!({ "service": "api", "to_version": "v2", "reason": "Why" });
    call_at(&live, 20, "propose_rollback", proposal).await;
    approve_at(&live, 20).await.unwrap();
    traffic(&live, "v3", 20..27, 0).await;
    let result = call_at(
        &live,
        27,
        "rollback_deployment",
        json!({ "approval_id": "apr-1" }),
    )
    .await;
    assert_refused(&result, "EVIDENCE_CHANGED", "api is well again without it");
}

#[tokio::test]
async fn a_check_with_a_filter_joins_the_default_and_measures_its_own_requests() {
    let live = checking_payments().await;
    let request = |n: i64| {
        let request = span(n as u64 + 1, 1, 0, 600_000 + n * 1_000, 5);
        if n % 10 == 0 {
            with(failed(request), json!({ "name": "pay" }))
        } else {
            request
        }
    };
    live.send(spans("api@v3", (0..600).map(request))).await;
    let proposal = json!({ "service": "api", "to_version": "v2", "reason": "Why" });
    call_at(&live, 20, "propose_rollback", proposal).await;
    let request = live.sitrep.approvals.get(&"apr-1".into()).await.unwrap();
    let criteria = request.conditions.criteria.into_iter();
    let error_rates = criteria.filter(|it| it.check.metric == Metric::ErrorRate);
    let measured = Vec::from_iter(error_rates.map(|it| (it.check.filter.is_empty(), it.measured)));
    assert_eq!(measured, [(true, Ok(10.0)), (false, Ok(100.0))]);
}
