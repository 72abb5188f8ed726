//! What a plan says of whether it will help, and of what it may break.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use sitrep_executors::{Executor, ExecutorError, PreparedCommand, SendOutcome};
use sitrep_model::{DeploymentState, MINUTE, Rollback, RollbackCommand, ScenarioId, Target, View};

use crate::demo::scenarios::{Cast, Scenario};
use crate::mode::Mode;
use crate::startup::Settings;
use crate::testing::production::production;
use crate::testing::*;
use crate::tools::dispatch;

async fn propose(fixture: &Fixture, service: &str, version: &str) -> Value {
    let proposal = json!({ "service": service, "to_version": version, "reason": "Why" });
    let result = fixture.call("propose_rollback", proposal).await;
    let links = result["risks"]
        .as_array()
        .unwrap_or_else(|| panic!("{result}"));
    for cited in links.iter().chain([&result["forecast"]]) {
        let view = View::parse(cited["link"].as_str().unwrap()).unwrap();
        fixture.page(&view).await.unwrap();
    }
    result
}

#[tokio::test]
async fn the_demos_rollback_is_forecast_to_help_and_then_does() {
    let demo = Fixture::demo().await;
    let proposal = propose(&demo, "checkout-api", "v2.30").await;
    assert_eq!(
        proposal["forecast"]["verdict"], "likely_to_help",
        "{proposal:#}"
    );
    assert_eq!(proposal["risks"], json!([]));
    let innocent = propose(&demo, "payment-service", "v1.19").await;
    assert_eq!(
        innocent["forecast"]["verdict"], "unlikely_to_help",
        "{innocent:#}"
    );
    demo.reject(&innocent["approval_id"].as_str().unwrap().into())
        .await;

    let id = proposal["approval_id"].as_str().unwrap().into();
    demo.approve(&id).await;
    demo.play_aftermath().await;
    let approval = demo.sitrep.approvals.get(&id).await.unwrap();
    assert_eq!(approval.is_forecast_met(), Some(true));
    let forecast = approval.plan().unwrap().forecast().unwrap();
    assert_eq!(forecast.text, proposal["forecast"]["text"]);
    assert_eq!(forecast.expected.len(), 2, "{forecast:?}");
    for expected in &forecast.expected {
        let mut after = approval.recovery().unwrap().after.iter();
        let result = after.find(|it| it.check.metric == expected.metric).unwrap();
        let ratio = result.measured.clone().unwrap() / expected.value;
        assert!((0.5..2.0).contains(&ratio), "{expected:?} {result:?}");
    }
}

async fn forecast_story(id: ScenarioId) {
    // More are tried on request.
    let count = std::env::var("SCENARIO_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..count {
        let scenario = Scenario { id, seed };
        let demo = Fixture::with_settings(Settings::for_mode(Mode::Demo(Some(scenario)))).await;
        let Cast {
            api,
            stock,
            payments,
            ..
        } = Cast::of(scenario);
        let deployed = if id == ScenarioId::TrafficSpike {
            stock
        } else {
            api
        };
        let innocent = propose(&demo, deployed, "v1.7").await;
        assert_eq!(
            innocent["forecast"]["verdict"], "unlikely_to_help",
            "seed {seed}: {innocent:#}"
        );
        if id == ScenarioId::FailedRollout {
            let guilty = propose(&demo, payments, "v1.7").await;
            assert_eq!(
                guilty["forecast"]["verdict"], "likely_to_help",
                "seed {seed}: {guilty:#}"
            );
        }
    }
}

macro_rules! stories {
    ($($name:ident: $id:ident,)+) => {$(
        #[tokio::test]
        async fn $name() {
            forecast_story(ScenarioId::$id).await;
        }
    )+};
}

stories! {
    a_dependencys_outage_clears_the_deployment: DependencyOutage,
    a_traffic_spike_clears_the_deployment: TrafficSpike,
    a_bad_zone_clears_the_deployment: BadZone,
    a_config_change_clears_the_deployment: ConfigChange,
    a_gap_in_telemetry_clears_the_deployment: TelemetryGap,
    of_two_deployments_only_the_failed_rollout_is_worth_undoing: FailedRollout,
}

/// Requests of one kind, twenty a minute.
#[derive(Clone, Default)]
struct Requests<'a> {
    name: &'a str,
    failing_in_ten: i64,
    attributes: &'a [(&'a str, &'a str)],
    /// A client span under each.
    call: &'a [(&'a str, &'a str)],
    is_consumer: bool,
}

impl<'a> Requests<'a> {
    fn to(name: &'a str) -> Requests<'a> {
        Requests {
            name,
            ..Requests::default()
        }
    }

    fn failing(self, failing_in_ten: i64) -> Requests<'a> {
        Requests {
            failing_in_ten,
            ..self
        }
    }

    fn calling(self, call: &'a [(&'a str, &'a str)]) -> Requests<'a> {
        Requests { call, ..self }
    }

    async fn send(&self, live: &Fixture, service: &str, minutes: Range<i64>) {
        let seed: u64 = self
            .name
            .bytes()
            .chain(service.bytes())
            .map(u64::from)
            .sum();
        let mut all = Vec::new();
        for n in minutes.start * 20..minutes.end * 20 {
            let trace = (seed << 20) + n as u64;
            let start = n * 3_000 + 500;
            let kind = if self.is_consumer { 5 } else { 2 };
            let fields = json!({ "name": self.name, "kind": kind, "attributes": attributes(self.attributes) });
            let request = with(span(trace, 1, 0, start, 20), fields);
            all.push(if n % 10 < self.failing_in_ten {
                failed(request)
            } else {
                request
            });
            if !self.call.is_empty() {
                let fields = json!({ "kind": 3, "attributes": attributes(self.call) });
                all.push(with(span(trace, 2, 1, start + 1, 5), fields));
            }
        }
        live.send(spans(service, all)).await;
    }
}

#[tokio::test]
async fn a_target_that_fails_the_same_way_is_unlikely_to_help_and_the_one_before_is_likely() {
    let (live, _) = production().await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..45).await;
    cart.clone().failing(3).send(&live, "api@v5", 45..52).await;
    cart.clone().failing(3).send(&live, "api@v6", 52..60).await;
    let same = propose(&live, "api", "v5").await;
    assert_eq!(same["forecast"]["verdict"], "unlikely_to_help");
    assert_eq!(
        same["forecast"]["text"],
        "v5 fails the same way: 30% of requests to the endpoints of api that fail now, compared with 30% now. This rollback is unlikely to help."
    );
    assert_eq!(
        column(&same["risks"], "kind"),
        json!(["target_was_failing"])
    );
    let good = propose(&live, "api", "v4").await;
    assert_eq!(good["forecast"]["verdict"], "likely_to_help", "{good:#}");
    assert_eq!(
        good["forecast"]["text"],
        "100% of sampled failing requests start in api v6. Expect errors to fall from 30% to about 0%."
    );
}

#[tokio::test]
async fn a_version_that_ran_well_for_long_is_neither_cleared_nor_blamed() {
    let (live, _) = production().await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..20).await;
    cart.send(&live, "api@v5", 20..50).await;
    cart.failing(3).send(&live, "api@v5", 50..60).await;
    let proposal = propose(&live, "api", "v4").await;
    assert_eq!(proposal["forecast"]["verdict"], "unknown", "{proposal:#}");
}

#[tokio::test]
async fn without_the_targets_telemetry_nothing_is_said_to_be_safe() {
    let (live, _) = production().await;
    Requests::to("GET /cart").send(&live, "api@v3", 1..60).await;
    let proposal = propose(&live, "api", "v2").await;
    assert_eq!(proposal["forecast"]["verdict"], "unknown", "{proposal:#}");
    assert_eq!(column(&proposal["risks"], "kind"), json!(["unknown"]));
}

#[tokio::test]
async fn the_plan_warns_of_all_that_has_changed_around_the_target() {
    let (live, _) = production().await;
    let shop = [("db.system", "postgresql"), ("db.name", "shop")];
    let other = [("db.system", "postgresql"), ("db.name", "blog")];
    Requests::to("GET /cart")
        .calling(&shop)
        .send(&live, "api@v4", 1..30)
        .await;
    Requests::to("GET /cart")
        .calling(&shop)
        .send(&live, "api@v5", 30..60)
        .await;
    let tax = Requests::to("GET /tax");
    tax.clone()
        .calling(&[("server.address", "tax.test")])
        .send(&live, "api@v4", 1..30)
        .await;
    tax.send(&live, "api@v5", 30..60).await;
    let rates = Requests::to("GET /rates").calling(&[("server.address", "rates.test")]);
    rates.send(&live, "api@v4", 1..30).await;
    rates.send(&live, "web@v3", 1..60).await;
    Requests::to("GET /coupons")
        .send(&live, "api@v5", 30..60)
        .await;
    let refunds = Requests {
        attributes: &[
            ("messaging.system", "kafka"),
            ("messaging.destination.name", "refunds"),
        ],
        is_consumer: true,
        ..Requests::to("process refunds")
    };
    refunds.send(&live, "api@v5", 30..60).await;
    let statements = [
        (shop, "/* 0042 */ alter table carts\n  drop column currency"),
        (shop, "CREATE TABLE IF NOT EXISTS migrations (id int)"),
        (shop, "SELECT 'drop table carts'"),
        (other, "DROP TABLE posts"),
    ];
    for (number, ([system, name], statement)) in (1..).zip(statements) {
        let fields = json!({ "kind": 3, "attributes": attributes(&[system, name, ("db.statement", statement)]) });
        live.send(spans(
            "migrate",
            [with(span(number, 1, 0, 29 * 60_000, 9), fields)],
        ))
        .await;
    }

    let proposal = propose(&live, "api", "v4").await;
    assert_eq!(proposal["status"], "pending");
    assert_eq!(
        column(&proposal["risks"], "kind"),
        json!([
            "schema_changed",
            "endpoint_missing",
            "topic_missing",
            "dependency_gone"
        ])
    );
    assert_eq!(
        column(&proposal["risks"], "text"),
        json!([
            "api v4 may not work with today's schema, which was changed by “/* 0042 */ alter table carts drop column currency”.",
            "Callers use GET /coupons (25% of requests), which api v4 was never seen to serve in 29 min of its telemetry.",
            "Messages arrive on refunds (25% of requests), which api v4 was never seen to consume in 29 min of its telemetry.",
            "api v4 called tax.test, which may be gone: no service has had an answer from there in the last 30 min.",
        ])
    );
}

/// A caller and its callee are deployed minutes apart, and one of the two releases fails or slows some requests.
#[tokio::test]
async fn of_two_deployments_the_guilty_one_is_likely_to_help_and_the_innocent_one_never() {
    for seed in 0..8_i64 {
        let (live, _) = production().await;
        let caller = format!("svc-{}", seed * 7 % 11);
        let callee = format!("svc-{}", seed * 7 % 11 + 20 * (seed % 2) + 11);
        let is_callee_guilty = seed % 2 == 0;
        let is_slow = seed % 4 >= 2;
        let bad_in_ten = 2 + seed % 5;
        let guilty_at = 48 + seed % 3;
        let innocent_at = guilty_at + [-3, 1, -6, 0][seed as usize / 2];
        for minute in 10..60 {
            let mut outer = Vec::new();
            let mut inner = Vec::new();
            for n in minute * 20..(minute + 1) * 20 {
                let is_bad = minute >= guilty_at && n % 10 < bad_in_ten;
                let own = |is_guilty: bool| {
                    if is_bad && is_slow && is_guilty {
                        900
                    } else {
                        5
                    }
                };
                let inner_ms = own(is_callee_guilty);
                let make = |id, name: &str, kind, ms, fails: bool| {
                    let made = span(n as u64, id, id - 1, n * 3_000 + id as i64, ms);
                    let made = with(made, json!({ "name": name, "kind": kind }));
                    if is_bad && !is_slow && fails {
                        failed(made)
                    } else {
                        made
                    }
                };
                outer.push(make(
                    1,
                    "GET /a",
                    2,
                    inner_ms + own(!is_callee_guilty),
                    true,
                ));
                outer.push(make(2, "GET", 3, inner_ms + 2, is_callee_guilty));
                inner.push(make(3, "GET /b", 2, inner_ms, is_callee_guilty));
            }
            for (service, is_guilty, sent) in [
                (&caller, !is_callee_guilty, outer),
                (&callee, is_callee_guilty, inner),
            ] {
                let is_new = minute >= if is_guilty { guilty_at } else { innocent_at };
                let version = if is_new { "new" } else { "old" };
                live.send(spans(&format!("{service}@{version}"), sent))
                    .await;
            }
        }
        for (service, is_guilty) in [(&caller, !is_callee_guilty), (&callee, is_callee_guilty)] {
            let forecast = propose(&live, service, "old").await["forecast"].take();
            assert_eq!(
                forecast["verdict"] == "likely_to_help",
                is_guilty,
                "seed {seed}: {forecast}"
            );
        }
    }
}

#[tokio::test]
async fn going_back_from_a_canary_that_was_removed_is_unlikely_to_help() {
    let (live, _) = production().await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..50).await;
    cart.send(&live, "api@v5", 30..40).await;
    cart.failing(3).send(&live, "api@v4", 50..60).await;
    let proposal = propose(&live, "api", "v4").await;
    assert_eq!(
        proposal["forecast"]["text"],
        "v4 already serves all requests to api. This rollback is unlikely to help."
    );
}

/// A deploy system with a history, and with its own names for versions.
struct Revisions {
    live: &'static str,
    earlier: &'static [&'static str],
}

#[async_trait]
impl Executor for Revisions {
    fn name(&self) -> &str {
        "revisions"
    }

    fn keeps_history(&self) -> bool {
        true
    }

    async fn inspect(&self, _: &str) -> Result<Option<DeploymentState>, ExecutorError> {
        let target = |version: &&str| Target {
            version: version.to_string(),
            detail: String::new(),
            last_run: None,
        };
        Ok(Some(DeploymentState {
            version: self.live.into(),
            id: self.live.into(),
            label: self.live.into(),
            targets: self.earlier.iter().map(target).collect(),
            warnings: Vec::new(),
        }))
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

    async fn send(&self, _: &str, _: &RollbackCommand) -> SendOutcome {
        SendOutcome::Refused("Only plans are tested.".into())
    }
}

async fn report(live: &Fixture, kind: &str, version: &str, time: &str) {
    let change = json!({ "service": "api", "kind": kind, "version": version, "time": time });
    let change = serde_json::from_value(change).unwrap();
    let changes = &live.sitrep.changes;
    changes
        .report(live.clock(), &agent(), change)
        .await
        .unwrap();
}

async fn verdict_of(live: &Fixture, version: &str) -> Value {
    propose(live, "api", version).await["forecast"]["verdict"].take()
}

#[tokio::test]
async fn a_target_that_telemetry_knows_by_another_name_is_found_or_left_unknown() {
    let history = Revisions {
        live: "ccc",
        earlier: &["bbb", "aaa", "v4@3"],
    };
    let live = Fixture::with_executor(Some(Arc::new(history))).await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..45).await;
    cart.clone().failing(3).send(&live, "api@v5", 45..52).await;
    cart.clone().failing(3).send(&live, "api@v6", 52..60).await;
    let previous = propose(&live, "api", "bbb").await;
    assert_eq!(previous["forecast"]["verdict"], "unlikely_to_help");
    assert_eq!(
        column(&previous["risks"], "kind"),
        json!(["target_was_failing"])
    );
    assert_eq!(verdict_of(&live, "aaa").await, "unknown");
    assert_eq!(verdict_of(&live, "v4@3").await, "likely_to_help");

    cart.send(&live, "web@v4", 59..60).await;
    let both = json!({ "service": "api", "to_version": "bbb", "scope": ["web"], "reason": "Why" });
    assert_refused(
        &live.call("propose_rollback", both).await,
        "INVALID_ARGUMENTS",
        "deployed together",
    );
}

#[tokio::test]
async fn a_rollback_that_restores_the_configuration_is_not_cleared_by_a_bad_configuration() {
    let history = Revisions {
        live: "v5",
        earlier: &["v5@6", "v4"],
    };
    let live = Fixture::with_executor(Some(Arc::new(history))).await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..10).await;
    cart.send(&live, "api@v5", 10..50).await;
    cart.failing(3).send(&live, "api@v5", 50..60).await;
    report(&live, "config", "pool", "2025-01-01T12:50:00Z").await;
    assert_eq!(verdict_of(&live, "v5@6").await, "likely_to_help");
    assert_eq!(verdict_of(&live, "v4").await, "unknown");
}

#[tokio::test]
async fn a_version_that_came_back_is_still_the_one_to_roll_back() {
    let history = Revisions {
        live: "v5",
        earlier: &["v4"],
    };
    let live = Fixture::with_executor(Some(Arc::new(history))).await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..45).await;
    cart.clone().failing(3).send(&live, "api@v5", 45..56).await;
    report(&live, "deploy", "v4", "2025-01-01T12:56:00Z").await;
    cart.send(&live, "api@v4", 56..59).await;
    cart.failing(3).send(&live, "api@v5", 59..60).await;
    let before_its_record = propose(&live, "api", "v4").await;
    assert_eq!(before_its_record["forecast"]["verdict"], "unknown");
    live.reject(&before_its_record["approval_id"].as_str().unwrap().into())
        .await;

    report(&live, "deploy", "v5", "2025-01-01T12:59:00Z").await;
    assert_eq!(verdict_of(&live, "v4").await, "likely_to_help");
}

#[tokio::test]
async fn just_after_a_deployment_the_figures_are_its_own() {
    let (live, _) = production().await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..59).await;
    cart.failing(8).send(&live, "api@v5", 59..60).await;
    Requests::to("GET /coupons")
        .send(&live, "api@v5", 59..60)
        .await;
    let proposal = propose(&live, "api", "v4").await;
    let text = proposal.to_string();
    assert!(
        text.contains("fall from 40% to") && text.contains("GET /coupons (50% of requests)"),
        "{proposal:#}"
    );
}

#[tokio::test]
async fn the_verdict_on_recovery_says_when_a_missing_endpoint_is_still_called() {
    let (live, _) = production().await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..30).await;
    cart.clone().failing(8).send(&live, "api@v5", 30..40).await;
    Requests::to("GET /coupons")
        .send(&live, "api@v5", 30..40)
        .await;
    let at = |minute: i64| live.clock().at(NOON + minute * MINUTE);
    let proposal = json!({ "service": "api", "to_version": "v4", "reason": "Why" }).to_string();
    let proposal = dispatch(
        &live.sitrep,
        at(40),
        caller(agent()),
        "propose_rollback",
        proposal,
    )
    .await;
    let id = proposal["approval_id"].as_str().unwrap().into();
    let gate = &live.sitrep.gate;
    gate.approve_by_click(at(40), &person(), &id).await.unwrap();
    gate.execute(at(40), &id).await.unwrap();
    cart.send(&live, "api@v4", 40..46).await;
    let unrouted = Requests {
        attributes: &[("http.status_code", "404")],
        ..Requests::to("GET")
    };
    unrouted.send(&live, "api@v4", 40..46).await;
    live.sitrep.recoveries.verify_all(at(46)).await.unwrap();
    let approval = live.sitrep.approvals.get(&id).await.unwrap();
    let why = &approval.recovery().unwrap().why;
    assert!(why.ends_with("But api has since answered 120 requests with 404: the plan warned of a missing endpoint."), "{why}");
}

#[tokio::test]
async fn a_target_is_not_blamed_for_the_failures_between_its_two_runs() {
    let (live, _) = production().await;
    let cart = Requests::to("GET /cart");
    cart.send(&live, "api@v4", 1..40).await;
    cart.clone().failing(5).send(&live, "api@v5", 40..55).await;
    for (version, time) in [
        ("v4", "2025-01-01T12:55:10Z"),
        ("v5", "2025-01-01T12:55:50Z"),
    ] {
        report(&live, "deploy", version, time).await;
    }
    cart.send(&live, "api@v4", 55..56).await;
    cart.failing(5).send(&live, "api@v5", 56..60).await;
    let proposal = propose(&live, "api", "v4").await;
    assert_eq!(proposal["risks"], json!([]));
    assert_eq!(proposal["forecast"]["verdict"], "likely_to_help");
}
