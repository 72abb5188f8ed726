//! Links survive an edit, and a review shows when they do not.

use serde_json::json;
use sitrep_model::page::ProposedRow;
use sitrep_model::{ChangeRow, Content, Difference};

use crate::report::diff::compare;
use crate::report::references::{expanded, relinked, shortened, without_addresses};
use crate::testing::*;

const TEXT: &str = "Then [18% of requests \\[all\\] failed](/incidents/a?tab=metrics&from=1) for an hour, \
    and [the rollback](/approvals/apr-1) ended it. [Runbook](https://a.test/one).";

fn compared(before: &str, after: &str) -> ProposedRow {
    let content = |text: &str| Content {
        text: text.to_owned(),
        ..Content::default()
    };
    let row = ChangeRow {
        block: None,
        before: Some(content(before)),
        after: Some(content(after)),
        reason: String::new(),
        outcome: None,
    };
    compare(&row, &[])
}

fn changed(row: &ProposedRow) -> Vec<&str> {
    let runs = row
        .differences
        .iter()
        .filter(|(kind, _)| *kind != Difference::Same);
    runs.map(|(_, text)| text.as_str()).collect()
}

#[test]
fn short_references_come_back_as_their_addresses() {
    let short = shortened(TEXT);
    assert!(
        !short.contains("](/") && short.contains("https://a.test/one"),
        "{short}"
    );
    assert_eq!(expanded(&short, &["Another block.", TEXT]).unwrap(), TEXT);
    let unknown = expanded(&short, &[]).unwrap_err();
    assert!(
        unknown
            .message
            .starts_with("No link in this report is called #")
    );
}

#[test]
fn bare_brackets_take_the_link_of_the_same_or_similar_words() {
    let reworded = |text: &str| text.replace("18%", "19%").replace("an hour", "[x] a while");
    assert_eq!(
        relinked(&reworded(&without_addresses(TEXT)), TEXT),
        reworded(TEXT)
    );
}

#[test]
fn a_diff_shows_each_link_that_goes_or_changes() {
    let stripped = TEXT.replace("[the rollback](/approvals/apr-1)", "the rollback");
    let row = compared(TEXT, &stripped.replace("an hour", "an age"));
    assert_eq!((row.lost_links, row.is_rewrite), (1, false));
    assert!(
        matches!(changed(&row)[..], ["hour", "age", "[", link] if link.starts_with("](#")),
        "{row:?}"
    );

    let redirected = compared(
        TEXT,
        &TEXT.replace("a.test", "b.test").replace("apr-1", "apr-2"),
    );
    assert_eq!(changed(&redirected).len(), 4);
    assert_eq!(changed(&redirected)[3], "](https://b.test/one)");

    let rewritten = compared(
        TEXT,
        "For an hour the shop was down, and then it was not any more.",
    );
    assert_eq!(
        (rewritten.is_rewrite, rewritten.differences.len()),
        (true, 2)
    );
}

#[tokio::test]
async fn an_agent_that_changes_a_word_of_what_it_read_keeps_the_links() {
    let demo = Fixture::demo().await;
    let reports = &demo.sitrep.reports;
    reports.open(demo.clock(), &INCIDENT.into()).await.unwrap();
    let whole = demo.call("get_report", json!({ "block_id": 1 })).await;
    let whole = whole["blocks"][0]["text"].as_str().unwrap();
    assert!(whole.contains("](/"), "{whole}");
    let reworded = |text: &str| text.replace("likely", "probable");
    let overview = demo.call("get_report", json!({})).await;
    let edits =
        json!([{ "block_id": 3, "text": overview["blocks"][4]["text"], "reason": "Plainer" }]);
    let cut = demo
        .call("propose_report_edits", json!({ "edits": edits }))
        .await;
    assert_refused(&cut, "INVALID_ARGUMENTS", "cut short");
    for read in [whole.to_owned(), without_addresses(whole)] {
        let edits = json!([{ "block_id": 1, "text": reworded(&read), "reason": "Plainer" }]);
        let proposed = demo
            .call("propose_report_edits", json!({ "edits": edits }))
            .await;
        let id = proposed["change_set_id"].as_str().unwrap().into();
        let after = reports.change_set(&id).await.unwrap().rows.remove(0).after;
        assert_eq!(after.unwrap().text, reworded(whole));
    }
}
