//! Flag flips, from feature-flag events.

use serde_json::{Value, json};

use super::import::import;
use crate::testing::*;

const FLIP_SECOND: u64 = 3_005;

/// One minute of requests, which fail once the flag is on.
fn requests(minute: u64, keys: [&str; 2]) -> Value {
    let request = |second: u64| {
        let variant = if second >= FLIP_SECOND { "on" } else { "off" };
        let event = json!({ "name": "feature_flag.evaluation", "attributes": attributes(&[(keys[0], "new-cart"), (keys[1], variant)]) });
        let served = with(
            span(second + 1, 1, 0, second as i64 * 1_000, 20),
            json!({ "kind": 2, "events": [event, event] }),
        );
        if second >= FLIP_SECOND {
            failed(served)
        } else {
            served
        }
    };
    spans("api", (minute * 60..minute * 60 + 60).map(request))
}

async fn flips(live: &Fixture) -> Value {
    live.call("get_deployments", json!({})).await["changes"].take()
}

#[tokio::test]
async fn a_flip_in_span_events_is_one_change_and_the_briefs_cause_however_the_data_arrives() {
    let live = Fixture::empty().await;
    for minute in (0..60).chain(49..52) {
        live.send(requests(
            minute,
            ["feature_flag.key", "feature_flag.result.variant"],
        ))
        .await;
    }
    let expected = json!([{
        "id": "chg-1", "kind": "flag", "service": "api", "version": "new-cart", "time": "2025-01-01T12:50:05Z",
        "message": "new-cart became \"on\" in 100% of its evaluations (was 0%)", "author": null,
    }]);
    assert_eq!(flips(&live).await, expected);
    let environment = live.service("api").await.environment;
    let window = sitrep_model::Window::ending(live.clock().data_time, 15 * sitrep_model::MINUTE);
    let brief = live
        .sitrep
        .briefs
        .explain(window.to, &environment, window)
        .await
        .unwrap();
    assert!(
        brief
            .summary
            .text
            .contains("flag flip \"new-cart\" at 12:50"),
        "{}",
        brief.summary.text
    );

    let imported = Fixture::empty().await;
    let lines = (0..60).rev().map(|minute| {
        format!(
            "{}\n",
            requests(minute, ["feature_flag.key", "feature_flag.variant"])
        )
    });
    import(&imported, String::from_iter(lines)).await;
    assert_eq!(flips(&imported).await, expected);
}

#[tokio::test]
async fn log_events_count_by_a_plain_value_but_not_by_a_private_one_an_error_or_one_user() {
    let live = Fixture::empty().await;
    let cases = [
        ("plain", ["false", "true"], &[][..]),
        ("private", ["ann@example.test", "bo@example.test"], &[]),
        (
            "failing",
            ["false", "true"],
            &[("error.type", "provider_not_ready")],
        ),
        (
            "one-user",
            ["false", "true"],
            &[("feature_flag.context.id", "u1")],
        ),
    ];
    for (key, values, more) in cases {
        let record = |second: i64| {
            let pairs = [
                ("feature_flag.key", key),
                (
                    "feature_flag.result.value",
                    values[usize::from(second >= 100)],
                ),
            ];
            json!({ "timeUnixNano": at(second * 1_000), "eventName": "feature_flag.evaluation", "attributes": attributes(&[&pairs, more].concat()) })
        };
        live.send(logs("api", (0..200).map(record))).await;
    }
    assert_eq!(column(&flips(&live).await, "version"), json!(["plain"]));
}
