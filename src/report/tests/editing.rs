//! The report: its draft, what it makes of Markdown, and that no order of edits loses one.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::json;
use sitrep_model::{Actor, ChangeRow, Citation, Content, IncidentId, Person, PersonId, RowOutcome};

use crate::markdown::{html, portable};
use crate::report::SeenBlock;
use crate::report::drafting::Draft;
use crate::report::following::StoredDraft;
use crate::testing::*;

const ORIGIN: &str = "https://sitrep.test";

fn text(text: impl Into<String>) -> Content {
    Content {
        text: text.into(),
        ..Content::default()
    }
}

#[test]
fn markdown_runs_nothing_loads_nothing_and_marks_what_has_no_evidence() {
    let hostile = text(
        "<script>alert(1)</script>\n\n![x](https://a.test/p.png) [b](javascript:alert(1)) [c](//a.test) <img src=x onerror=y> \\<i\\>\n\n```\nopen",
    );
    let (page, file) = (html(&hostile, ORIGIN), portable(&hostile, ORIGIN));
    for rendered in [page, html(&text(format!("{file}\n\nAfter")), ORIGIN)] {
        assert!(
            !["<script", "<img", "javascript", "\"//a.test", "<i>"]
                .iter()
                .any(|bad| rendered.contains(bad)),
            "{rendered}"
        );
        assert!(rendered.contains("&lt;script&gt;alert(1)"), "{rendered}");
    }
    assert!(
        html(&text(format!("{file}\n\nAfter")), ORIGIN).contains("<p>After"),
        "{file}"
    );

    let evidence = vec![Citation {
        id: "ev-1".into(),
        summary: String::new(),
        link: "/explore?evidence=ev-1".into(),
    }];
    let claims = "Errors rose (ev-1).\n\nIt was DNS.\n\nAlso:\n\n- [slow](https://sitrep.test/explore)\n- [so says a blog](https://a.test)\n- `ev-1`";
    let claims = Content {
        evidence,
        ..text(claims)
    };
    let marked = Vec::from_iter(
        html(&claims, ORIGIN)
            .lines()
            .filter(|line| line.contains("<mark>"))
            .map(str::to_owned),
    );
    assert!(
        matches!(&marked[..], [a, b, c] if a.contains("DNS") && b.contains("blog") && c.contains("<code>")),
        "{marked:?}"
    );
    assert!(portable(&claims, ORIGIN).starts_with(
        "Errors rose ([ev-1](https://sitrep.test/explore?evidence=ev-1)).\n\nIt was DNS. *(no evidence)*"
    ));
}

#[tokio::test]
async fn the_draft_cites_every_claim_and_an_agent_only_proposes() {
    let demo = Fixture::demo().await;
    let tools = async || {
        demo.call("get_investigation_context", json!({})).await["tools"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(tools().await, 12);
    demo.sitrep
        .reports
        .open(demo.clock(), &INCIDENT.into())
        .await
        .unwrap();
    assert_eq!(tools().await, 15);
    let draft = demo
        .sitrep
        .reports
        .blocks(&INCIDENT.into(), None)
        .await
        .unwrap();
    let summary = crate::report::without_addresses(&draft[0].content.text);
    assert!(
        summary.contains("[checkout-api was degraded]")
            && summary
                .contains("The likely cause was [the deployment of checkout-api v2.31] at 13:45."),
        "{summary}"
    );
    assert!(
        draft
            .iter()
            .all(|block| !html(&block.content, ORIGIN).contains("<mark>"))
    );

    let chart = demo
        .call(
            "query_metrics",
            json!({ "service": "checkout-api", "metric": "db_latency" }),
        )
        .await;
    let patterns = demo
        .call(
            "search_logs",
            json!({ "service": "checkout-api", "group": true }),
        )
        .await;
    let pin = |annotation: &str| json!({ "reason": "Why", "pin": chart["evidence_id"], "annotations": [annotation] });
    let propose = async |edits| {
        demo.call("propose_report_edits", json!({ "edits": edits }))
            .await
    };
    assert_refused(
        &propose(json!([pin("03:00 Asleep")])).await,
        "INVALID_ARGUMENTS",
        "edits[0]",
    );
    assert_refused(
        &propose(json!([{ "reason": "Why", "text": "See ev-999." }])).await,
        "NOT_FOUND",
        "ev-999",
    );
    assert_refused(
        &propose(json!([{ "text": "No reason" }])).await,
        "INVALID_ARGUMENTS",
        "reason",
    );
    let edits = json!([pin("13:45 Deployed"), { "reason": "Why", "pin": patterns["evidence_id"] }]);
    let id = propose(edits.clone()).await["change_set_id"].take();
    assert_eq!(propose(edits).await["change_set_id"], id);
    assert_eq!(
        demo.sitrep
            .reports
            .blocks(&INCIDENT.into(), None)
            .await
            .unwrap(),
        draft
    );

    demo.sitrep
        .reports
        .review(
            demo.clock(),
            &person(),
            &id.as_str().unwrap().into(),
            Some(&[0, 1]),
            None,
        )
        .await
        .unwrap();
    let checks = |value| json!([{ "service": "checkout-api", "metric": "error_rate", "op": "above", "value": value, "last_seconds": 3600 }]);
    demo.call(
        "add_incident_note",
        json!({ "text": "It | fails <b>", "checks": checks(1) }),
    )
    .await;
    demo.call(
        "add_incident_note",
        json!({ "text": "All of it", "checks": checks(90) }),
    )
    .await;
    demo.approve(&demo.propose("checkout-api", "v2.30").await)
        .await;
    demo.play_aftermath().await;
    let postmortem = demo
        .sitrep
        .reports
        .postmortem(demo.clock(), &INCIDENT.into(), ORIGIN)
        .await
        .unwrap()
        .markdown();
    let expected = [
        "| Supported | It \\| fails \\<b\\> |",
        "| Refuted | All of it |",
        "**RECOVERED** after the rollback of checkout-api",
        "- 13:45 Deployed",
        "| Template |",
        "It recovered after [the rollback of checkout-api",
        ", approved by Tester. Recovery followed.",
        "synthetic",
    ];
    assert!(
        expected.iter().all(|part| postmortem.contains(part)) && !postmortem.contains("](/"),
        "{postmortem}"
    );
    assert_eq!(postmortem.matches("xychart-beta").count(), 3);
    let timeline = postmortem
        .split("## ")
        .find(|part| part.starts_with("Timeline"))
        .unwrap();
    assert!(
        timeline.contains("Tester: Approved rolling back")
            && !timeline.contains("Proposed")
            && !timeline.contains("Refuted"),
        "{timeline}"
    );
}

#[derive(Clone, Debug)]
enum Step {
    /// Of a block as it was so many versions ago.
    Edit {
        block: u32,
        ago: usize,
        removes: bool,
    },
    Propose {
        blocks: Vec<u32>,
        ago: usize,
    },
    Review {
        keep: Vec<usize>,
    },
    Undo {
        ago: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (1..4u32, 0..3usize, prop::bool::weighted(0.2)).prop_map(|(block, ago, removes)| {
            Step::Edit {
                block,
                ago,
                removes,
            }
        }),
        (prop::sample::subsequence(vec![1, 2, 3], 1..4), 0..3usize)
            .prop_map(|(blocks, ago)| Step::Propose { blocks, ago }),
        prop::sample::subsequence(vec![0, 1, 2, 3], 0..5).prop_map(|keep| Step::Review { keep }),
        (0..4usize).prop_map(|ago| Step::Undo { ago }),
    ]
}

type Texts = BTreeMap<u32, String>;

/// Every text is written once, so the rule is plain: a text goes only by a step whose author had seen it, or by an undo
/// of the very entry that wrote it.
async fn play(steps: Vec<Step>) {
    let live = Fixture::empty().await;
    let (reports, at) = (&live.sitrep.reports, live.clock());
    let incident_id = &IncidentId::from("it");
    let draft = Draft {
        blocks: (1..4).map(|id| (id, text(format!("draft {id}")))).collect(),
        ..Draft::default()
    };
    let first = StoredDraft {
        time: at.data_time,
        known_seq: 0,
        draft,
    };
    reports
        .store_first_draft(at, incident_id, &first)
        .await
        .unwrap();
    let blocks = async |version| reports.blocks(incident_id, version).await.unwrap();
    let texts = async |version| {
        Texts::from_iter(
            blocks(version)
                .await
                .into_iter()
                .map(|it| (it.id, it.content.text)),
        )
    };
    let mut history = vec![texts(None).await];
    for (number, step) in steps.into_iter().enumerate() {
        let (now, someone) = (
            history.last().unwrap().clone(),
            Person {
                id: PersonId(number as i64 % 2),
                name: "Someone".into(),
            },
        );
        let version = |ago: usize| history.len().saturating_sub(ago).max(1);
        // What this step may take away, and what it must bring.
        let (mut seen, mut written): (Vec<String>, Vec<String>) = (Vec::new(), Vec::new());
        match step {
            Step::Edit {
                block,
                ago,
                removes,
            } => {
                let Some(read) = blocks(Some(version(ago) as u32))
                    .await
                    .into_iter()
                    .find(|it| it.id == block)
                else {
                    continue;
                };
                let content = (!removes).then(|| text(format!("edit {number}")));
                match reports
                    .store_edit(
                        at,
                        &someone,
                        incident_id,
                        Some(SeenBlock {
                            id: block,
                            version: read.version,
                        }),
                        content.clone(),
                    )
                    .await
                {
                    Ok(_) => {
                        (seen, written) = (
                            vec![read.content.text],
                            Vec::from_iter(content.map(|it| it.text)),
                        )
                    }
                    Err(_) => assert!(
                        blocks(None)
                            .await
                            .iter()
                            .all(|it| (it.id, it.version) != (block, read.version))
                    ),
                }
            }
            Step::Propose { blocks, ago } => {
                let read = &history[version(ago) - 1];
                let row = |block: Option<u32>| {
                    let (before, after) = (
                        block.map(|id| text(&read[&id])),
                        Some(text(format!("row {number} {block:?}"))),
                    );
                    ChangeRow {
                        block,
                        before,
                        after,
                        reason: String::new(),
                        outcome: None,
                    }
                };
                let rows = blocks
                    .into_iter()
                    .filter(|id| read.contains_key(id))
                    .map(Some)
                    .chain([None])
                    .map(row);
                let _ = reports
                    .file_change_set(at, &agent(), incident_id, rows.collect(), None)
                    .await;
            }
            Step::Review { keep } => {
                let Some(set) = reports.pending_change_sets(None).await.unwrap().pop() else {
                    continue;
                };
                let is_due = |place: &usize| {
                    keep.contains(place)
                        && set.rows[*place].block.is_none_or(|id| {
                            now.get(&id) == set.rows[*place].before.as_ref().map(|it| &it.text)
                        })
                };
                let due = Vec::from_iter((0..set.rows.len()).filter(is_due));
                let reviewed = reports
                    .review(at, &someone, &set.id, Some(&keep), None)
                    .await
                    .map(|set| set.rows)
                    .unwrap_or_default();
                assert_eq!(
                    Vec::from_iter(
                        (0..reviewed.len())
                            .filter(|place| reviewed[*place].outcome == Some(RowOutcome::Applied))
                    ),
                    due
                );
                seen.extend(
                    due.iter()
                        .filter_map(|place| Some(set.rows[*place].before.clone()?.text)),
                );
                written.extend(
                    due.iter()
                        .filter_map(|place| Some(set.rows[*place].after.clone()?.text)),
                );
                let entry = reports.entries(incident_id).await.unwrap().remove(0);
                assert!(
                    due.is_empty() || (entry.author, entry.reviewer) == (agent(), Some(someone))
                );
            }
            Step::Undo { ago } => {
                if reports
                    .undo(at, &someone, incident_id, Some(version(ago) as u32))
                    .await
                    .is_ok()
                {
                    let (before, after) = (&history[version(ago) - 2], &history[version(ago) - 1]);
                    let untouched =
                        |id: &&u32| before.get(id) != after.get(id) && now.get(id) == after.get(id);
                    seen.extend(after.keys().filter(untouched).map(|id| after[id].clone()));
                    written.extend(before.keys().filter(untouched).map(|id| before[id].clone()));
                    assert_eq!(
                        reports.entries(incident_id).await.unwrap()[0].author,
                        Actor::Person(someone)
                    );
                }
            }
        }
        let (next, mut expected) = (
            texts(None).await,
            Vec::from_iter(now.values().filter(|it| !seen.contains(it)).chain(&written)),
        );
        let mut actual = Vec::from_iter(next.values());
        actual.sort();
        expected.sort();
        assert_eq!(actual, expected);
        history.extend((next != now).then_some(next));
    }
    assert_eq!(
        reports.entries(incident_id).await.unwrap().len(),
        history.len()
    );
    for (expected, version) in history.iter().zip(1..) {
        assert_eq!(&texts(Some(version)).await, expected);
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn no_order_of_edits_change_sets_and_undos_loses_an_edit(steps in prop::collection::vec(step(), 1..24)) {
        tokio::runtime::Runtime::new().unwrap().block_on(play(steps));
    }
}
