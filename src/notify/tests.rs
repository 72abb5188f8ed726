//! The brief that nobody asked for, and the routing of notices.

use serde_json::json;
use sitrep_model::{Clock, IncidentId, MINUTE, Severity};

use super::{Briefer, Notice, NoticeKind, Route};
use crate::incidents::Declaration;
use crate::testing::*;

fn briefer(fixture: &Fixture) -> Briefer {
    let sitrep = &fixture.sitrep;
    Briefer::new(
        sitrep.briefs.clone(),
        sitrep.events.clone(),
        sitrep.incidents.clone(),
    )
}

async fn notices(fixture: &Fixture, kind: NoticeKind, id: &IncidentId) -> Vec<Notice> {
    let mut notices = Vec::new();
    for event in fixture.sitrep.events.after(0, 1_000).await.unwrap() {
        notices.extend(fixture.sitrep.notifications.notice(&event).await.unwrap());
    }
    notices.retain(|notice| notice.event == kind && notice.incident_id.as_ref() == Some(id));
    notices
}

#[tokio::test]
async fn it_says_that_it_cannot_tell_and_then_names_the_cause_once() {
    let live = Fixture::empty().await;
    let later = |minutes: i64| Clock {
        wall_time: NOON + minutes * MINUTE,
        ..live.clock()
    };
    let declaration = Declaration {
        title: "Outage".to_owned(),
        service: "api".to_owned(),
        environment: None,
        severity: Severity::Sev2,
        from: None,
        to: None,
    };
    live.send(logs("api", [log(0, "Started")])).await;
    let incident = live
        .sitrep
        .incidents
        .declare(later(0), &person(), declaration)
        .await
        .unwrap();
    let mut first = briefer(&live);
    assert!(first.step(later(0)).await.unwrap());
    assert!(!first.step(later(0)).await.unwrap());

    let request = |number: u64| {
        let served = with(
            span(number + 1, 1, 0, number as i64 * 1_200, 20),
            json!({ "kind": 2 }),
        );
        if number >= 2_500 && number.is_multiple_of(2) {
            failed(served)
        } else {
            served
        }
    };
    live.send(spans("api", (0..3_000).map(request))).await;
    // A costly brief is shared for a while, however the telemetry changes.
    live.sitrep.briefs.clear_cache().await;
    for minutes in [1, 2] {
        assert!(first.step(later(minutes)).await.unwrap());
    }
    assert!(briefer(&live).step(later(3)).await.unwrap());

    let [unknown, found] = &notices(&live, NoticeKind::Brief, &incident.id).await[..] else {
        panic!("not two briefs");
    };
    assert!(
        unknown.text.starts_with("Sitrep cannot tell the cause.\n"),
        "{unknown:?}"
    );
    assert!(
        found.text.starts_with(
            "The brief has changed.\napi: 50% of requests fail (was 0%), since 12:50 UTC."
        ),
        "{found:?}"
    );
    assert!(
        found
            .text
            .contains("\nLikely cause: api is failing requests.\nEvidence: "),
        "{found:?}"
    );
    assert_eq!(found.suspects.as_ref().unwrap()[0]["service"], "api");
}

#[tokio::test]
async fn a_decision_says_who_approved_what_and_is_routed_like_its_incident() {
    let demo = Fixture::demo().await;
    demo.approve(&demo.propose("checkout-api", "v2.30").await)
        .await;
    let decision = notices(&demo, NoticeKind::Decision, &INCIDENT.into())
        .await
        .remove(0);
    assert_eq!(
        decision.text,
        "Tester: Approved rolling back checkout-api from v2.31 to v2.30."
    );

    let names = |name: &str| Some(vec![name.to_owned()]);
    let route = |services, environments, severities| Route {
        events: None,
        services,
        environments,
        severities,
    };
    assert!(route(names("checkout-api"), None, Some(vec![Severity::Sev1])).covers(&decision));
    assert!(!route(names("frontend"), None, None).covers(&decision));
    assert!(!route(None, names("staging"), None).covers(&decision));
    assert!(!route(None, None, Some(vec![Severity::Sev2])).covers(&decision));
}
