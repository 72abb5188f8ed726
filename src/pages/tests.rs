//! What the pages are drawn from: completions, log lines and the list of incidents.

use std::collections::BTreeSet;

use serde_json::json;
use sitrep_model::page::TabContent;
use sitrep_model::{HOUR, SECOND, Severity, View};

use super::{completions, incidents};
use crate::incidents::Declaration;
use crate::testing::*;

#[tokio::test]
async fn the_filter_bar_completes_keys_and_then_values() {
    let demo = Fixture::demo().await;
    let view = View::parse("/services/checkout-api?tab=traces").unwrap();
    let first = async |text: &str| {
        let offered = completions(&demo.sitrep, demo.clock().data_time, &view, text, false).await;
        offered.unwrap().remove(0).text
    };
    assert_eq!(first("rou").await, "http.route=");
    assert_eq!(first("http.route=").await, "http.route=\"/api/checkout\"");
    assert_eq!(
        first("http.route=\"/api/checkout\", customer.tier!=\"bu").await,
        "http.route=\"/api/checkout\", customer.tier!=\"business\""
    );
}

#[tokio::test]
async fn a_page_of_long_lines_stays_small_and_opens_one_in_full() {
    let live = Fixture::empty().await;
    let stack = format!(
        "Failed\n{}",
        "  at Frame.call(Frame.java:1)\n".repeat(1_000)
    );
    live.send(logs("api", (0..50).map(|ms| log(ms, &stack))))
        .await;
    let url = format!("/explore?tab=logs&from={NOON}&to={}", NOON + HOUR);
    let lines = async |url: &str| match live.page(&View::parse(url).unwrap()).await.unwrap().content
    {
        Ok(TabContent::Logs { found, .. }) => found.items,
        other => panic!("{other:?}"),
    };
    let folded = lines(&url).await;
    assert_eq!(
        (folded[0].headline.as_str(), folded[0].folded_lines),
        ("Failed", 1_000)
    );
    assert!(json!(folded).to_string().len() < 150_000);
    let opened = lines(&format!("{url}&line={}", folded[7].id)).await;
    assert_eq!(opened[7].message.as_ref(), Some(&stack));
    assert!(opened[6].is_cut && !opened[7].is_cut);
}

#[tokio::test]
async fn every_incident_is_reached_by_paging_or_by_a_search() {
    let live = Fixture::empty().await;
    live.send(logs("api", [log(0, "Up")])).await;
    for number in 0..520 {
        let declaration = Declaration {
            title: format!("Outage {number:03}, 100% down"),
            service: "api".into(),
            environment: None,
            severity: if number == 3 {
                Severity::Sev1
            } else {
                Severity::Sev3
            },
            from: Some(NOON + number * SECOND),
            to: None,
        };
        live.sitrep
            .incidents
            .declare(live.clock(), &person(), declaration)
            .await
            .unwrap();
    }
    let list = async |query: &str| {
        let view = View::parse(&format!("/incidents?{query}")).unwrap();
        let list = incidents(&live.sitrep, live.clock().data_time, &view).await;
        list.unwrap().incidents
    };
    let mut ids = BTreeSet::new();
    for skip in (0..520).step_by(50) {
        ids.extend(
            list(&format!("skip={skip}"))
                .await
                .items
                .into_iter()
                .map(|it| it.id.to_string()),
        );
    }
    assert_eq!(ids.len(), 520);
    for (query, total) in [
        ("query=api+OUTAGE+007", 1),
        ("query=0%25d", 0),
        ("severity=SEV-1", 1),
        ("state=resolved", 0),
        ("state=open", 520),
    ] {
        assert_eq!(list(query).await.total, total, "{query}");
    }
}

#[tokio::test]
async fn the_lines_around_one_include_it_when_many_have_its_time() {
    let live = Fixture::empty().await;
    let same = (0..120).map(|number| log(1_000, &format!("same {number}")));
    live.send(logs(
        "api",
        same.chain([log(0, "before"), log(2_000, "after")]),
    ))
    .await;
    let url = format!("/explore?tab=logs&around={}", NOON + SECOND);
    let page = live.page(&View::parse(&url).unwrap()).await.unwrap();
    let Ok(TabContent::Logs { found, .. }) = page.content else {
        panic!("{:?}", page.content);
    };
    let lines = Vec::from_iter(found.items.iter().map(|line| line.headline.as_str()));
    assert_eq!(
        (lines.len(), lines[0], lines[121]),
        (122, "after", "before")
    );
}
