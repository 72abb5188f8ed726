//! The draft follows the incident, gives true figures, and flags what people wrote earlier.

use serde_json::json;
use sitrep_model::{Block, Clock, DAY, IncidentId, MINUTE, Severity, Time, View, WaitingRequests};
use sitrep_telemetry::Retention;

use crate::incidents::Declaration;
use crate::report::{BlockEdit, ProposedEdit, SeenBlock};
use crate::testing::*;

/// Each minute `api` serves 100 requests, and from minute 30 to minute 40 it fails 80 of them.
async fn outage() -> (Fixture, IncidentId) {
    outages(&[(30, 40)]).await
}

async fn outages(minutes: &[(u64, u64)]) -> (Fixture, IncidentId) {
    let live = Fixture::empty().await;
    let request = |number: u64| {
        let served = with(
            span(number + 1, 1, 0, number as i64 * 600, 20),
            json!({ "kind": 2, "name": "GET /cart" }),
        );
        let fails = minutes
            .iter()
            .any(|(from, to)| (*from..*to).contains(&(number / 100)))
            && !number.is_multiple_of(5);
        if fails { failed(served) } else { served }
    };
    live.send(spans("api@v1", (0..6_000).map(request))).await;
    let declaration = Declaration {
        title: "Outage".to_owned(),
        service: "api".to_owned(),
        environment: None,
        severity: Severity::Sev1,
        from: None,
        to: None,
    };
    let incidents = &live.sitrep.incidents;
    let declared = incidents.declare(minute(33), &person(), declaration).await;
    (live, declared.unwrap().id)
}

fn minute(number: i64) -> Clock {
    let time: Time = NOON + number * MINUTE;
    Clock {
        data_time: time,
        wall_time: time,
    }
}

async fn resolve(live: &Fixture, id: &IncidentId, clock: Clock) {
    let admin = live.admin().await;
    let resolved =
        live.sitrep
            .gate
            .resolve_incident(clock, &admin, id, None, WaitingRequests::Keep);
    resolved.await.unwrap();
}

async fn markdown(live: &Fixture, id: &IncidentId, clock: Clock) -> String {
    let postmortem = live.sitrep.reports.postmortem(clock, id, "").await;
    crate::report::without_addresses(&postmortem.unwrap().markdown())
}

async fn block(live: &Fixture, id: &IncidentId, number: u32) -> Block {
    let blocks = live.sitrep.reports.blocks(id, None).await.unwrap();
    blocks.into_iter().find(|it| it.id == number).unwrap()
}

fn seen(block: &Block) -> SeenBlock {
    SeenBlock {
        id: block.id,
        version: block.version,
    }
}

async fn write(live: &Fixture, id: &IncidentId, clock: Clock, over: &Block, text: Option<&str>) {
    let edit = text.map(|text| BlockEdit {
        text: Some(text.to_owned()),
        ..BlockEdit::default()
    });
    let reports = &live.sitrep.reports;
    reports
        .edit(clock, &person(), id, Some(seen(over)), None, edit)
        .await
        .unwrap();
}

async fn flagged(live: &Fixture, id: &IncidentId, clock: Clock) -> Vec<(u32, String)> {
    let page = live
        .sitrep
        .reports
        .page(clock, id, &View::default())
        .await
        .unwrap();
    let blocks = page.blocks.into_iter();
    blocks
        .filter_map(|it| Some((it.block.id, it.outdated?)))
        .collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[tokio::test]
async fn a_draft_from_mid_incident_leaves_with_the_whole_outage() {
    let (live, id) = outage().await;
    live.sitrep.reports.open(minute(35), &id).await.unwrap();
    assert_has(
        &markdown(&live, &id, minute(35)).await,
        &[
            "for 5 min, from 12:30 to 12:35 UTC, and it had not recovered",
            "About 400 requests failed",
            "|Recovery|Not yet|",
        ],
    );

    resolve(&live, &id, minute(45)).await;
    let postmortem = markdown(&live, &id, minute(60)).await;
    assert_has(
        &postmortem,
        &[
            "[api failed requests] for 10 min, from 12:30 to 12:40 UTC. About 800 requests failed. At the worst point, 80% were failing.",
            "The incident was resolved at 12:45.",
            "|GET /cart|800|80%|",
            "|Detection, by Tester|12:33|3 min|",
            "|Mitigation|None recorded|",
            "|[Recovery]|12:40|10 min|",
            "| 12:30 | [Onset: requests to api began to fail] |",
            "80.000",
            "0.000]",
        ],
    );
    for absent in [
        "out of date",
        "None.",
        "## Evidence",
        "## Hypotheses",
        "## Action items",
    ] {
        assert!(!postmortem.contains(absent), "{absent} is in {postmortem}");
    }
    let first = live.sitrep.reports.blocks(&id, Some(1)).await.unwrap();
    assert_has(&first[0].content.text, &["for 5 min"]);
}

#[tokio::test]
async fn what_a_person_wrote_or_removed_stays_and_is_flagged_until_they_settle_it() {
    let (live, id) = outage().await;
    let reports = &live.sitrep.reports;
    reports.open(minute(35), &id).await.unwrap();
    let [summary, impact, cause, chart, timeline] = [
        block(&live, &id, 1).await,
        block(&live, &id, 2).await,
        block(&live, &id, 3).await,
        block(&live, &id, 4).await,
        block(&live, &id, 6).await,
    ];
    write(
        &live,
        &id,
        minute(35),
        &summary,
        Some("Down for five minutes."),
    )
    .await;
    write(&live, &id, minute(35), &cause, Some("A full disk.")).await;
    write(&live, &id, minute(35), &chart, Some("See the step.")).await;
    write(&live, &id, minute(35), &timeline, None).await;
    assert_eq!(flagged(&live, &id, minute(36)).await, []);

    resolve(&live, &id, minute(45)).await;
    // This editor was opened before the resolution. The draft that moved on under it is no conflict.
    write(&live, &id, minute(46), &impact, Some("Some 400 failed.")).await;
    let why = || "Written before the incident was resolved.".to_owned();
    assert_eq!(
        flagged(&live, &id, minute(46)).await,
        [(1, why()), (2, why()), (4, why()), (3, why())]
    );
    let postmortem = markdown(&live, &id, minute(46)).await;
    assert_has(
        &postmortem,
        &["out of date.** Written before the incident was resolved.\n\nDown for five"],
    );
    assert!(!postmortem.contains("## Timeline"), "{postmortem}");

    let now = minute(47);
    let set = reports.redraft(now, &id, Some(1)).await.unwrap();
    reports
        .review(now, &person(), &set.id, Some(&[0]), None)
        .await
        .unwrap();
    reports
        .confirm(now, &person(), &id, seen(&block(&live, &id, 2).await))
        .await
        .unwrap();
    let cause = seen(&block(&live, &id, 3).await);
    reports.confirm(now, &person(), &id, cause).await.unwrap();
    let chart = seen(&block(&live, &id, 4).await);
    reports
        .update_exhibit(now, &person(), &id, chart, None)
        .await
        .unwrap();
    assert_eq!(flagged(&live, &id, now).await, []);
    let chart = block(&live, &id, 4).await.content;
    assert_eq!(chart.text, "See the step.");
    assert_eq!(chart.plot().unwrap().points.last().unwrap().1, 0.0);
    assert_has(
        &markdown(&live, &id, now).await,
        &["About 800 requests failed", "Some 400 failed."],
    );

    // Undoing the chart's update, and then the confirmation, brings their flags back.
    for _ in 0..2 {
        reports.undo(now, &person(), &id, None).await.unwrap();
    }
    assert_eq!(flagged(&live, &id, now).await, [(4, why()), (3, why())]);
}

#[tokio::test]
async fn a_block_waits_for_its_change_set_and_follows_again_after_an_undo() {
    let (live, id) = outage().await;
    let reports = &live.sitrep.reports;
    reports.open(minute(35), &id).await.unwrap();
    let proposed = ProposedEdit {
        block: Some(1),
        edit: Some(BlockEdit {
            text: Some("Shorter.".to_owned()),
            ..BlockEdit::default()
        }),
        reason: String::new(),
    };
    let set = reports
        .propose_edits(minute(36), &agent(), &id, Some(1), vec![proposed])
        .await
        .unwrap();
    resolve(&live, &id, minute(45)).await;
    assert_eq!(flagged(&live, &id, minute(46)).await.len(), 1);

    reports
        .review(minute(46), &person(), &set.id, Some(&[0]), None)
        .await
        .unwrap();
    assert_eq!(block(&live, &id, 1).await.content.text, "Shorter.");
    assert_eq!(flagged(&live, &id, minute(46)).await.len(), 1);
    reports
        .undo(minute(46), &person(), &id, None)
        .await
        .unwrap();
    assert_eq!(flagged(&live, &id, minute(46)).await, []);
    assert_has(
        &block(&live, &id, 1).await.content.text,
        &["About 800 requests failed"],
    );
}

#[tokio::test]
async fn retention_takes_nothing_from_a_draft() {
    for is_finished in [true, false] {
        let (live, id) = outage().await;
        let reports = &live.sitrep.reports;
        reports.open(minute(35), &id).await.unwrap();
        resolve(&live, &id, minute(45)).await;
        if is_finished {
            reports.finish_drafts(minute(60)).await.unwrap();
        }
        let later = minute(9 * 24 * 60);
        let retention = Retention {
            max_age: DAY,
            max_bytes: u64::MAX,
        };
        live.sitrep
            .storage
            .enforce_retention(later.wall_time, retention)
            .await
            .unwrap();

        let postmortem = markdown(&live, &id, later).await;
        let failed = if is_finished {
            "About 800"
        } else {
            "About 400"
        };
        assert_has(&postmortem, &[failed, "80.000"]);
        assert_eq!(postmortem.contains("may be out of date"), !is_finished);
    }
}

#[tokio::test]
async fn a_moved_block_goes_on_following_and_the_move_can_be_undone() {
    let (live, id) = outage().await;
    let reports = &live.sitrep.reports;
    reports.open(minute(35), &id).await.unwrap();
    let order = async || {
        let blocks = reports.blocks(&id, None).await.unwrap();
        Vec::from_iter(blocks.iter().map(|block| block.id))
    };
    assert_eq!(order().await, [1, 2, 4, 3, 8, 6]);
    reports
        .move_block(minute(35), &person(), &id, 4, true)
        .await
        .unwrap();
    assert!(
        reports
            .move_block(minute(35), &person(), &id, 4, true)
            .await
            .is_err()
    );
    let postmortem = markdown(&live, &id, minute(50)).await;
    assert!(postmortem.find("0.000]").unwrap() < postmortem.find("api got").unwrap());
    assert_eq!(order().await, [1, 4, 2, 3, 8, 6]);
    reports
        .undo(minute(50), &person(), &id, None)
        .await
        .unwrap();
    assert_eq!(order().await, [1, 2, 4, 3, 8, 6]);
}

#[tokio::test]
async fn two_outages_are_not_told_as_one_long_one() {
    let (live, id) = outages(&[(30, 35), (48, 53)]).await;
    assert_has(
        &markdown(&live, &id, minute(60)).await,
        &[
            "for 10 min, in 2 periods from 12:30 to 12:53 UTC. About 800 requests",
            "That is 80%",
        ],
    );
}

#[tokio::test]
async fn a_late_edit_of_an_early_draft_or_of_its_chart_is_flagged() {
    let (live, id) = outage().await;
    let reports = &live.sitrep.reports;
    reports.open(minute(35), &id).await.unwrap();
    write(
        &live,
        &id,
        minute(35),
        &block(&live, &id, 4).await,
        Some("A step."),
    )
    .await;
    resolve(&live, &id, minute(45)).await;
    write(
        &live,
        &id,
        minute(50),
        &block(&live, &id, 4).await,
        Some("A steep step."),
    )
    .await;
    let proposed = ProposedEdit {
        block: Some(1),
        edit: Some(BlockEdit {
            text: Some("It is still open.".to_owned()),
            ..BlockEdit::default()
        }),
        reason: String::new(),
    };
    let set = reports
        .propose_edits(minute(50), &agent(), &id, Some(1), vec![proposed])
        .await
        .unwrap();
    reports
        .review(minute(50), &person(), &set.id, Some(&[0]), None)
        .await
        .unwrap();
    let flags = flagged(&live, &id, minute(50)).await;
    assert_eq!(
        Vec::from_iter(flags.iter().map(|(block, _)| *block)),
        [1, 4]
    );
}
