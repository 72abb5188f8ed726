//! One outage, one incident.

use serde_json::{Value, json};
use sitrep_model::{
    Actor, Clock, ErrorCode, HOUR, Incident, IncidentStatus, MINUTE, Place, Severity, View,
};

use super::webhooks::{ended, firing, post};
use crate::incidents::IncidentEdit;
use crate::notify::Briefer;
use crate::testing::*;

fn alert(service: &str, name: &str) -> Value {
    firing(json!({ "service": service, "alertname": name }), 55)
}

/// Sends an hour of requests down each path of calls. In the last ten minutes, those that pass a `failing` service fail.
async fn traffic(live: &Fixture, paths: &[Vec<String>], failing: &[&str], requests: u64) {
    let mut documents = Vec::new();
    for (number, path) in paths.iter().enumerate() {
        let deepest = path
            .iter()
            .rposition(|name| failing.contains(&name.as_str()));
        for (depth, service) in path.iter().enumerate() {
            let request = |index: u64| {
                let (trace, start) = (
                    number as u64 * requests + index + 1,
                    (index * 3_600_000 / requests) as i64,
                );
                let served = span(
                    trace,
                    depth as u64 + 1,
                    depth as u64,
                    start + depth as i64,
                    40 - 2 * depth as i64,
                );
                let served = with(served, json!({ "kind": 2, "name": "GET /" }));
                if start > 3_000_000 && Some(depth) <= deepest {
                    failed(served)
                } else {
                    served
                }
            };
            documents.push(spans(service, (0..requests).map(request))["resourceSpans"][0].take());
        }
    }
    live.send(json!({ "resourceSpans": documents })).await;
}

fn paths(text: &str) -> Vec<Vec<String>> {
    text.split(' ')
        .map(|path| path.split('>').map(str::to_owned).collect())
        .collect()
}

async fn listed(live: &Fixture) -> Vec<Incident> {
    let view = View::at(Place::Incidents);
    live.sitrep
        .incidents
        .search(&view, 500)
        .await
        .unwrap()
        .items
}

/// Returns each listed incident's services, its own first.
async fn outages(live: &Fixture) -> Vec<String> {
    let mut all = Vec::new();
    for incident in listed(live).await {
        let services = live.sitrep.alerts.services_of(&incident.id).await.unwrap();
        all.push(Vec::from_iter(services.into_iter().map(|it| it.name)).join(" "));
    }
    all.sort();
    all
}

#[tokio::test]
async fn three_hundred_alerts_over_a_hundred_connected_services_are_one_incident_in_any_order() {
    let name = |number: usize| format!("s{number}");
    let tree = Vec::from_iter((10..100).map(|leaf| vec![name(0), name(leaf / 10), name(leaf)]));
    // The leaves come first, so that nothing ties the first alerts together.
    let names = ["Errors", "Latency", "Saturation"];
    let storm = Vec::from_iter(
        (0..100)
            .rev()
            .flat_map(|number| names.map(|it| alert(&name(number), it))),
    );
    for per_message in [300, 3, 1] {
        let live = Fixture::empty().await;
        traffic(&live, &tree, &[], 4).await;
        let mut alerts = storm.clone();
        if per_message == 1 {
            fastrand::Rng::with_seed(7).shuffle(&mut alerts);
        }
        for message in alerts.chunks(per_message) {
            post(&live, message.to_vec()).await;
        }
        let [incident] = &listed(&live).await[..] else {
            panic!("{per_message}: {:?}", outages(&live).await);
        };
        let alerts = live
            .sitrep
            .alerts
            .of_incident(&incident.id, 1)
            .await
            .unwrap();
        assert_eq!((alerts.firing, alerts.services.len()), (300, 100));
        assert!(
            alerts.services[1..].iter().all(|it| it.reason.is_some()),
            "{alerts:?}"
        );
        let opened = live.sitrep.incidents.list().await.unwrap().len();
        assert!(opened <= if per_message == 300 { 1 } else { 3 }, "{opened}");
        assert!(per_message < 300 || incident.service == "s0");
    }
}

#[tokio::test]
async fn two_faults_are_two_incidents_also_under_one_caller_and_in_another_environment() {
    for is_one_message in [true, false] {
        let live = Fixture::empty().await;
        traffic(
            &live,
            &paths("web>cart>pay web>search mail"),
            &["pay", "search"],
            600,
        )
        .await;
        let mut alerts = ["web", "cart", "search", "pay", "mail"]
            .map(|service| alert(service, "Errors"))
            .to_vec();
        alerts.push(firing(json!({ "service": "cart", "env": "staging" }), 55));
        for message in alerts.chunks(if is_one_message { 10 } else { 1 }) {
            post(&live, message.to_vec()).await;
        }
        live.sitrep.alerts.regroup(live.clock()).await.unwrap();
        assert_eq!(
            outages(&live).await,
            ["cart", "mail", "search", "web cart pay"]
        );
        let read = live
            .call("get_incident", json!({ "incident_id": "errors-on-web" }))
            .await;
        assert_eq!(
            read["grouped_because"],
            json!(["web calls cart.", "cart calls pay."])
        );
    }
}

#[tokio::test]
async fn a_suspect_that_shows_later_merges_its_incidents_but_not_what_a_person_has_split() {
    let live = Fixture::empty().await;
    post(&live, [alert("cart", "Errors"), alert("search", "Errors")]).await;
    assert_eq!(outages(&live).await, ["cart", "search"]);

    traffic(&live, &paths("cart>stock search>stock"), &["stock"], 600).await;
    let later = Clock {
        data_time: NOON + HOUR + MINUTE,
        ..live.clock()
    };
    live.sitrep.alerts.regroup(later).await.unwrap();
    assert_eq!(outages(&live).await, ["cart search"]);
    let id = "errors-on-cart".into();
    let reason = live
        .sitrep
        .alerts
        .services_of(&id)
        .await
        .unwrap()
        .remove(1)
        .reason;
    assert_eq!(reason.unwrap(), "search and cart share the suspect stock.");

    live.sitrep
        .alerts
        .split(later, &person(), &id, &["search".to_owned()])
        .await
        .unwrap();
    live.sitrep.alerts.regroup(later).await.unwrap();
    post(&live, [alert("search", "Latency")]).await;
    assert_eq!(outages(&live).await, ["cart", "search"]);
    assert_eq!(
        live.sitrep.alerts.of_incident(&id, 1).await.unwrap().total,
        1
    );
    for services in [&[][..], &["cart".to_owned()], &["search".to_owned()]] {
        let refused = live
            .sitrep
            .alerts
            .split(later, &person(), &id, services)
            .await;
        assert_eq!(refused.unwrap_err().code, ErrorCode::InvalidArguments);
    }
}

#[tokio::test]
async fn an_old_incident_takes_in_no_new_outage_and_a_node_ties_its_pods() {
    let live = Fixture::empty().await;
    traffic(&live, &paths("web>cart"), &[], 4).await;
    let old = ["web", "cart"].map(|service| firing(json!({ "service": service }), 5));
    post(&live, old.clone()).await;
    post(&live, [ended(old[1].clone(), 10)]).await;
    let of_pod = |service: &str, more: Value| {
        firing(with(json!({ "service": service, "node": "n1" }), more), 56)
    };
    let node = firing(
        json!({ "service": "kube-state-metrics", "alertname": "NodeNotReady", "node": "n1" }),
        54,
    );
    let relayed = of_pod("b", json!({ "job": "kube-state-metrics" }));
    post(
        &live,
        [
            alert("cart", "Latency"),
            node,
            of_pod("a", json!({})),
            relayed,
        ],
    )
    .await;
    assert_eq!(outages(&live).await, ["b", "cart", "n1 a", "web cart"]);
}

#[tokio::test]
async fn a_merge_shows_every_record_in_the_other_incident_and_can_be_undone() {
    let demo = Fixture::demo().await;
    let (sitrep, clock) = (&demo.sitrep, demo.clock());
    let check = json!({ "service": "checkout-api", "metric": "error_rate", "op": "above", "value": 5, "last_seconds": 300 });
    demo.call("add_incident_note", json!({ "text": "It is the cart" }))
        .await;
    demo.call(
        "add_incident_note",
        json!({ "text": "It still fails", "checks": [check] }),
    )
    .await;
    let request = demo.propose("checkout-api", "v2.30").await;
    let mut other = firing(
        json!({ "service": "office", "severity": "info", "team": "Facilities" }),
        0,
    );
    other["startsAt"] = json!(clock.data_time);
    other["annotations"] = json!({ "runbook_url": "https://wiki.test/office" });
    let into = post(&demo, [other]).await.incidents.pop_first().unwrap();
    let read = async |id: &str| {
        let found = demo
            .call("get_incident", json!({ "incident_id": id }))
            .await;
        let counts =
            ["alerts", "notes", "hypotheses"].map(|key| found[key].as_array().unwrap().len());
        (
            counts,
            found["approval"]["id"].clone(),
            found["opened_at"].clone(),
        )
    };
    let (part, whole) = (read(INCIDENT).await, read(into.as_str()).await);
    assert_eq!(
        (part.0, &part.1, whole.0),
        ([1, 1, 1], &json!(request), [1, 0, 0])
    );
    let alone = demo
        .call("get_incident", json!({ "incident_id": into }))
        .await;
    assert_eq!(
        (&alone["owner"], &alone["alerts"][0]["runbook"]),
        (&json!("Facilities"), &json!("https://wiki.test/office"))
    );

    let merged = sitrep
        .incidents
        .merge(clock, &person(), &INCIDENT.into(), &into)
        .await
        .unwrap();
    assert_eq!(merged.severity, Severity::Sev1);
    assert_eq!(
        read(into.as_str()).await,
        ([2, 1, 1], part.1.clone(), part.2.clone())
    );
    assert_eq!(sitrep.incidents.list_open().await.unwrap(), [merged]);
    assert_eq!(sitrep.hypotheses.list(None).await.unwrap().len(), 1);
    let back = sitrep
        .incidents
        .merge(clock, &person(), &into, &INCIDENT.into())
        .await;
    assert_eq!(back.unwrap_err().code, ErrorCode::Conflict);
    let audit = View::parse(&format!("/audit?incident={into}&query=Proposed")).unwrap();
    assert!(
        !sitrep
            .events
            .search(&audit, i64::MAX)
            .await
            .unwrap()
            .rows
            .is_empty()
    );
    let folder = tempfile::TempDir::new().unwrap();
    let manifest = crate::incident_file::extract(sitrep, clock, &into, folder.path())
        .await
        .unwrap();
    let settings = crate::Settings::for_mode(crate::Mode::IncidentFile(manifest));
    let file = crate::Sitrep::open(folder.path(), settings).await.unwrap();
    assert_eq!(file.alerts.of_incident(&into, 9).await.unwrap().total, 2);
    assert_eq!(file.approvals.of_incident(&into).await.unwrap().len(), 1);

    let reopen = IncidentEdit::Status(IncidentStatus::Open);
    sitrep
        .incidents
        .edit(
            clock,
            &Actor::Person(person()),
            &INCIDENT.into(),
            reopen,
            None,
        )
        .await
        .unwrap();
    assert_eq!(
        (read(INCIDENT).await, read(into.as_str()).await),
        (part, whole)
    );
    let restored = sitrep.incidents.get(&into).await.unwrap().severity;
    assert_eq!(restored.name(), alone["severity"]);
}

#[tokio::test]
async fn a_forgotten_incident_says_that_it_fires_again_and_hides_no_other_service() {
    let live = Fixture::empty().await;
    traffic(&live, &paths("web>cart>pay"), &[], 4).await;
    let old = firing(json!({ "service": "web" }), 5);
    post(&live, [old.clone()]).await;
    post(&live, [ended(old, 10)]).await;
    live.tamper("UPDATE events SET recorded_at = 0").await;
    for service in ["pay", "web", "cart"] {
        post(&live, [alert(service, "Latency"), alert(service, "Errors")]).await;
    }
    assert_eq!(outages(&live).await, ["pay cart", "web"]);
    let mut updates = Vec::new();
    for event in live.sitrep.events.after(0, 100).await.unwrap() {
        let notice = live.sitrep.notifications.notice(&event).await.unwrap();
        updates.extend(notice.filter(|it| it.is_urgent).map(|it| it.text));
    }
    assert_eq!(
        updates,
        ["Firing again: Latency. SEV-2 on web: Errors on web"]
    );
}

#[tokio::test]
async fn a_merged_incidents_service_keeps_joining_and_its_alerts_leave_with_it() {
    let live = Fixture::empty().await;
    let old = firing(json!({ "service": "billing" }), 5);
    post(&live, [old.clone(), alert("web", "Errors")]).await;
    post(&live, [ended(old, 10)]).await;
    let (incidents, part) = (&live.sitrep.incidents, "errors-on-billing".into());
    incidents
        .merge(live.clock(), &person(), &part, &"errors-on-web".into())
        .await
        .unwrap();
    post(&live, [alert("billing", "Latency")]).await;
    assert_eq!(outages(&live).await, ["web billing"]);

    let reopen = IncidentEdit::Status(IncidentStatus::Open);
    incidents
        .edit(live.clock(), &Actor::Person(person()), &part, reopen, None)
        .await
        .unwrap();
    assert_eq!(outages(&live).await, ["billing", "web"]);
    assert_eq!(
        live.sitrep
            .alerts
            .of_incident(&part, 1)
            .await
            .unwrap()
            .firing,
        1
    );
}

#[tokio::test]
async fn messages_that_race_open_one_incident() {
    let live = Fixture::empty().await;
    traffic(&live, &paths("web>cart>pay"), &["pay"], 60).await;
    let messages = ["pay", "web", "cart"].map(|service| post(&live, [alert(service, "Errors")]));
    futures::future::join_all(messages).await;
    let opened = live.sitrep.incidents.list().await.unwrap();
    assert_eq!(opened.len(), 1, "{opened:?}");
}

#[tokio::test]
async fn another_outage_is_not_given_as_an_incidents_cause() {
    let live = Fixture::empty().await;
    traffic(&live, &paths("web>pay mail"), &["pay"], 600).await;
    post(&live, [alert("mail", "Queue"), alert("search", "Slow")]).await;
    let sitrep = &live.sitrep;
    let mut briefer = Briefer::new(
        sitrep.briefs.clone(),
        sitrep.events.clone(),
        sitrep.incidents.clone(),
    );
    while briefer.step(live.clock()).await.unwrap() {}
    for (id, words) in [
        (
            "queue-on-mail",
            "cannot tell the cause.\nmail: no significant rise in error rate or latency.\nElsewhere, ",
        ),
        (
            "slow-on-search",
            "UTC: Sitrep has no traces of search, so what follows may be another outage.\n",
        ),
    ] {
        let text = sitrep
            .notifications
            .latest_brief(&id.into())
            .await
            .unwrap()
            .unwrap();
        assert!(text.contains(words), "{text}");
    }
}

#[tokio::test]
async fn the_overview_follows_the_alerts_and_a_split_is_told() {
    let live = Fixture::empty().await;
    traffic(&live, &paths("web>cart>pay"), &["pay"], 60).await;
    let [web, cart, pay] = ["web", "cart", "pay"].map(|service| alert(service, "Errors"));
    post(&live, [web.clone(), cart.clone(), pay]).await;
    let (sitrep, id) = (&live.sitrep, "errors-on-web".into());
    let overview = async || sitrep.notifications.overview(&id, false).await.unwrap().0;
    post(&live, [ended(cart, 58)]).await;
    assert!(overview().await.ends_with("\nAlso alerting: pay."));

    sitrep
        .alerts
        .split(live.clock(), &person(), &id, &["pay".to_owned()])
        .await
        .unwrap();
    let moved = sitrep.events.timeline(&id, 50).await.unwrap();
    let moved = moved.iter().max_by_key(|event| event.seq).unwrap();
    let notice = sitrep.notifications.notice(moved).await.unwrap().unwrap();
    assert!(
        notice
            .text
            .starts_with("Tester: Split 1 alert of pay off into"),
        "{notice:?}"
    );
    post(&live, [ended(web, 59)]).await;
    assert!(overview().await.ends_with(" Its alerts have ended."));
}
