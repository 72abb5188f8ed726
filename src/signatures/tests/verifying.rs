//! Verdicts on later versions, and what follows from them.

use serde_json::json;
use sitrep_model::{Actor, Block, ErrorCode, FixVerdict, Remedy, Section, View};

use super::shop::*;
use crate::report::{BlockEdit, Completion};
use crate::startup::Settings;
use crate::testing::engines::connect;
use crate::testing::*;

#[tokio::test]
async fn each_version_is_judged_on_its_own_requests() {
    let live = incident().await;
    let idle = Run {
        meets_yen: false,
        ..faulty("idle")
    };
    let mute = Run {
        sends_logs: false,
        ..sound("mute")
    };
    for run in [faulty("v2"), sound("v3"), idle, mute] {
        serve(&live, run, 30..35).await;
    }
    serve(&live, sound("brief"), 34..35).await;
    for (version, verdict, says) in [
        ("v3", FixVerdict::Fixed, "0% of 50 requests"),
        ("v2", FixVerdict::Back, "100% of 150 requests"),
        (
            "idle",
            FixVerdict::NotExercised,
            "needs 20 requests, and has had 0",
        ),
        (
            "brief",
            FixVerdict::NotExercised,
            "needs 20 requests, and has had 10",
        ),
        (
            "mute",
            FixVerdict::NotExercised,
            "none of this version's logs",
        ),
        ("v9", FixVerdict::NotExercised, "no telemetry from api v9"),
    ] {
        let judged = verify(&live, version, None).await.unwrap();
        assert_eq!(judged.verdict, verdict, "{judged:?}");
        assert!(judged.claim.text.contains(says), "{judged:?}");
        for check in judged.checks {
            let view = View::parse(&check.claim.link).unwrap();
            assert!(view.filter.to_string().contains(version), "{view:?}");
            assert!(live.page(&view).await.unwrap().content.is_ok());
        }
    }
}

#[tokio::test]
async fn environments_are_judged_apart() {
    let live = incident().await;
    serve(&live, faulty("v3"), 30..35).await;
    let staged = Run {
        environment: "staging",
        ..sound("v3")
    };
    serve(&live, staged, 30..35).await;
    assert_eq!(verdict(&live, "v3").await, FixVerdict::Back);
    let in_staging = verify(&live, "v3", Some("staging")).await.unwrap();
    assert_eq!(in_staging.verdict, FixVerdict::Fixed);
    assert!(
        live.sitrep
            .signatures
            .proven_fix(&id())
            .await
            .unwrap()
            .is_none()
    );
    let misspelt = verify(&live, "v3", Some("stagin")).await.unwrap_err();
    assert_eq!(misspelt.code, ErrorCode::NotFound);
}

#[tokio::test]
async fn a_source_that_does_not_answer_is_never_fixed() {
    let live = incident().await;
    serve(&live, sound("v3"), 30..35).await;
    assert_eq!(verdict(&live, "v3").await, FixVerdict::Fixed);
    let hangs_up = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", hangs_up.local_addr().unwrap());
    tokio::spawn(async move { while hangs_up.accept().await.is_ok() {} });
    let sources =
        connect(json!({ "sources": { "logs": "clickhouse" }, "clickhouse": { "url": url } }));
    let settings = Settings {
        sources: sources.unwrap(),
        ..Settings::default()
    };
    let live = live.restarted(settings).await;
    let judged = verify(&live, "v3", None).await.unwrap();
    assert_eq!(judged.verdict, FixVerdict::NotExercised);
    assert!(
        judged.claim.text.contains("could not be measured"),
        "{judged:?}"
    );
}

#[tokio::test]
async fn the_checks_stay_with_their_service_when_another_namespace_takes_its_name() {
    let live = incident().await;
    let namesake = Run {
        namespace: "search",
        ..sound("v2")
    };
    serve(&live, namesake, 30..35).await;
    let judged = verify(&live, "v2", None).await.unwrap();
    assert_eq!(judged.service, "billing/api");
    assert_eq!(judged.verdict, FixVerdict::Back);
}

#[tokio::test]
async fn only_a_changed_verdict_is_logged() {
    let live = incident().await;
    serve(&live, sound("v3"), 30..31).await;
    for version in ["v3", "v3", "made-up"] {
        verdict(&live, version).await;
    }
    serve(&live, sound("v3"), 31..35).await;
    verdict(&live, "v3").await;
    verdict(&live, "v3").await;
    let logged = logged(&live).await;
    assert_eq!(logged.len(), 2, "{logged:?}");
    assert!(logged[1].contains("The fault is fixed in api v3 in production."));
}

#[tokio::test]
async fn a_merged_incident_keeps_its_own_checks_or_else_has_the_wholes() {
    let live = incident().await;
    let signatures = &live.sitrep.signatures;
    let clock = minute(&live, 30);
    let judged_by = async |id| {
        let judged = signatures.verify(clock, &agent(), id, "v2", None).await;
        judged.unwrap().incident_id
    };
    let with_own = declare(&live, "Yen").await;
    let without = declare(&live, "Checkout").await;
    judged_by(&with_own).await;
    for part in [&with_own, &without] {
        live.sitrep
            .incidents
            .merge(clock, &person(), part, &id())
            .await
            .unwrap();
    }
    assert_eq!(judged_by(&with_own).await, with_own);
    assert_eq!(judged_by(&without).await, id());
}

#[tokio::test]
async fn an_action_item_closes_on_a_later_version_and_not_on_a_rollback() {
    let live = incident().await;
    let reports = &live.sitrep.reports;
    for (text, done) in [
        ("Add the yen", Completion::WhenFixed),
        ("Add an alert", Completion::No),
    ] {
        let item = BlockEdit {
            section: Some(Section::ActionItems),
            text: Some(text.to_owned()),
            done: Some(done),
            ..BlockEdit::default()
        };
        reports
            .edit(live.clock(), &person(), &id(), None, None, Some(item))
            .await
            .unwrap();
    }
    let closed = async || -> Vec<Block> {
        reports.close_fixed_items(live.clock()).await.unwrap();
        let blocks = reports.blocks(&id(), None).await.unwrap();
        blocks.into_iter().filter(|it| it.content.done).collect()
    };
    serve(&live, sound("v1"), 30..35).await;
    let target = verify(&live, "v1", None).await.unwrap();
    assert_eq!(target.verdict, FixVerdict::Fixed);
    assert!(target.claim.text.ends_with("no newer than the incident."));
    serve(&live, faulty("v3"), 35..40).await;
    verdict(&live, "v3").await;
    assert_eq!(closed().await, []);

    serve(&live, sound("v4"), 40..45).await;
    verdict(&live, "v4").await;
    let items = closed().await;
    let [item] = &items[..] else {
        panic!("{items:?}")
    };
    assert_eq!(item.content.text, "Add the yen");
    assert_eq!(item.author, Actor::Person(person()));
    assert_eq!(closed().await, items);
    let postmortem = reports
        .postmortem(live.clock(), &id(), "http://sitrep.test")
        .await;
    let markdown = postmortem.unwrap().markdown();
    assert!(
        markdown.contains("[v4 verified as fixed in production](http://sitrep.test/services/api?"),
        "{markdown}"
    );
}

#[tokio::test]
async fn the_demo_has_a_signature_and_its_issue_draft_has_the_command() {
    let demo = Fixture::demo().await;
    let id = INCIDENT.into();
    let approval = demo.propose("checkout-api", "v2.30").await;
    demo.approve(&approval).await;
    demo.play_aftermath().await;
    let judged = demo
        .sitrep
        .signatures
        .verify(demo.clock(), &agent(), &id, "v2.31", None)
        .await;
    assert_eq!(judged.unwrap().verdict, FixVerdict::Back);
    assert_eq!(
        titles(&stored(&demo, &id).await),
        [
            "Errors on POST /api/checkout",
            "Slowness on POST /api/checkout"
        ]
    );
    let gate = &demo.sitrep.gate;
    let chosen = gate
        .choose_remedy(demo.clock(), &person(), &approval, Remedy::FixForward)
        .await;
    let markdown = chosen.unwrap().draft.unwrap().markdown;
    let command = "```sh\nsitrep verify checkout-api-error-rate --version \"$VERSION\"\n```";
    assert!(markdown.contains(command), "{markdown}");
}
