//! What is stored of files and of the Collector's records, and what is read back.

use serde_json::{Value, json};
use sitrep_model::{DAY, Environment, Place, View};
use sitrep_telemetry::Retention;

use super::objects::*;
use crate::pages;
use crate::testing::*;

const PASSWORD: &str = "made-up-Zq81xT";

async fn names_at(live: &Fixture, seconds: i64, kind: &str) -> Vec<String> {
    let cluster = live
        .sitrep
        .clusters
        .at(&Environment::unnamed(), time(seconds))
        .await
        .unwrap();
    let objects = cluster.unwrap_or_default().objects.into_iter();
    let mut names = Vec::from_iter(objects.filter(|it| it.kind == kind).map(|it| it.name));
    names.sort();
    names
}

async fn assert_password_is_nowhere(live: Fixture) {
    let found = live
        .call(
            "search_logs",
            json!({ "query": "Zq81xT", "from": time(0), "to": time(2 * NOW) }),
        )
        .await;
    assert_eq!(found["total"], 0, "{found}");
    live.sitrep.close().await;
    for file in std::fs::read_dir(live.folder.path()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(PASSWORD));
    }
}

fn with_secrets() -> Vec<Value> {
    let mut items = app("cart", 0, pod("cart", 0, ready()));
    items.push(replica_set("cart", 2, 1, NOW - 60));
    for item in &mut items {
        item["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            json!(PASSWORD);
        let spec = if item["kind"] == "Pod" {
            &mut item["spec"]
        } else {
            &mut item["spec"]["template"]["spec"]
        };
        let header =
            json!({ "httpGet": { "httpHeaders": [{ "name": "X-Probe", "value": PASSWORD }] } });
        let secrets = json!({ "env": [{ "name": "PLAIN", "value": PASSWORD }], "args": [PASSWORD], "command": [PASSWORD], "readinessProbe": header });
        spec["containers"][0] = with(spec["containers"][0].take(), secrets);
    }
    let timed_out =
        format!("Readiness probe failed: command \"ping -a \"{PASSWORD}\"\" timed out after 1s");
    let hook = format!(
        "Exec lifecycle hook ([stop {PASSWORD}]) for Container \"app\" failed - error: command 'stop {PASSWORD}' exited with 1"
    );
    for (reason, message) in [("Unhealthy", timed_out), ("FailedPreStopHook", hook)] {
        let mut event = warning(&items[2], reason, &message, 1, [NOW, NOW]);
        event["metadata"]["annotations"] = json!({ "note": PASSWORD });
        items.push(event);
    }
    items.push(object(
        "Secret",
        "keys",
        0,
        json!({ "stringData": { "plain": PASSWORD } }),
    ));
    items
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let pairs = fields
                .iter()
                .map(|(key, value)| json!({ "key": key, "value": any_value(value) }));
            json!({ "kvlistValue": { "values": Value::from_iter(pairs) } })
        }
        Value::Array(items) => {
            json!({ "arrayValue": { "values": Value::from_iter(items.iter().map(any_value)) } })
        }
        Value::Number(number) => json!({ "intValue": number.to_string() }),
        Value::Bool(holds) => json!({ "boolValue": holds }),
        Value::String(text) => json!({ "stringValue": text }),
        Value::Null => json!({}),
    }
}

/// Sends bodies as the `k8sobjects` receiver does.
async fn collect(live: &Fixture, seconds: i64, bodies: impl IntoIterator<Item = Value>) {
    let record = |body: Value| json!({ "observedTimeUnixNano": at(seconds * 1_000), "body": any_value(&body), "attributes": attributes(&[("k8s.resource.name", "any")]) });
    live.send(logs("collector", bodies.into_iter().map(record)))
        .await;
}

#[tokio::test]
async fn a_file_is_read_however_it_was_saved_and_a_second_import_adds_nothing() {
    let items = app("cart", 0, pod("cart", 0, ready()));
    let text = list(items.clone());
    let utf16 = [0xfeff]
        .into_iter()
        .chain(text.replace('\n', "\r\n").encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<u8>>();
    let one_by_one = String::from_iter(items.iter().map(|item| format!("{item:#}\n")));
    for file in [text.clone().into_bytes(), utf16, one_by_one.into_bytes()] {
        let live = Fixture::empty().await;
        assert_eq!(import(&live, file).await.objects, 3);
        let again = import(&live, text.clone()).await;
        assert_eq!((again.objects, again.repeated), (0, 3));
    }
    let mut bare = items[2].clone();
    bare.as_object_mut()
        .unwrap()
        .retain(|key, _| key != "kind" && key != "apiVersion");
    let from_the_api = format!(r#"{{"kind":"PodList","apiVersion":"v1","items":[{bare}]}}"#);
    assert_eq!(
        import(&Fixture::empty().await, from_the_api).await.objects,
        1
    );
}

#[tokio::test]
async fn each_time_has_its_own_state_in_whichever_order_snapshots_are_imported() {
    let pods = |names: &[&str]| Vec::from_iter(names.iter().map(|name| pod(name, 0, ready())));
    let snapshots = [(600, pods(&["a", "b"])), (1_200, pods(&["b", "c"]))];
    for order in [[0, 1], [1, 0]] {
        let live = Fixture::empty().await;
        for (now, items) in order.map(|index| snapshots[index].clone()) {
            snapshot(&live, now, items).await;
        }
        for (seconds, expected) in [
            (-4_000, ""),
            (0, "ab"),
            (900, "ab"),
            (1_200, "bc"),
            (9_000, "bc"),
        ] {
            let initials = String::from_iter(
                names_at(&live, seconds, "Pod")
                    .await
                    .iter()
                    .map(|name| &name[..1]),
            );
            assert_eq!(initials, expected, "at {seconds}, in the order {order:?}");
        }
    }
}

#[tokio::test]
async fn a_file_that_is_cut_off_ends_no_object() {
    let live = Fixture::empty().await;
    snapshot(&live, 600, vec![pod("a", 0, ready()), pod("b", 0, ready())]).await;
    let whole = list([
        node("node-9", "True", 900),
        pod("a", 0, ready()),
        pod("b", 0, ready()),
    ]);
    import(&live, &whole[..whole.rfind("containerStatuses").unwrap()]).await;
    assert_eq!(names_at(&live, 900, "Pod").await.len(), 2);
}

#[tokio::test]
async fn no_secret_and_no_value_of_a_variable_is_stored() {
    let imported = Fixture::empty().await;
    let stored = snapshot(&imported, NOW, with_secrets()).await;
    assert_eq!((stored.objects, stored.rejected.total()), (7, 1));
    assert_password_is_nowhere(imported).await;

    let collected = Fixture::empty().await;
    collect(&collected, NOW, with_secrets()).await;
    assert_eq!(names_at(&collected, NOW, "ReplicaSet").await.len(), 2);
    assert_password_is_nowhere(collected).await;
}

#[tokio::test]
async fn the_collector_adds_and_removes_objects_in_either_mode() {
    let live = Fixture::empty().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| pod(name, 0, ready()));
    // One pull, which a batch processor has cut in two.
    collect(&live, 60, [a.clone()]).await;
    collect(&live, 60, [b.clone()]).await;
    collect(&live, 120, [b.clone()]).await;
    collect(&live, 180, [json!({ "type": "ADDED", "object": c })]).await;
    collect(&live, 240, [json!({ "type": "DELETED", "object": b })]).await;
    for (seconds, expected) in [(60, "ab"), (120, "b"), (180, "bc"), (240, "c")] {
        let initials = String::from_iter(
            names_at(&live, seconds, "Pod")
                .await
                .iter()
                .map(|name| &name[..1]),
        );
        assert_eq!(initials, expected, "at {seconds}");
    }
}

#[tokio::test]
async fn a_collector_replaces_an_import_and_leaves_another_clusters_objects() {
    let live = Fixture::empty().await;
    let pull = async |cluster: &str, seconds: i64, name: &str| {
        let body = any_value(&pod(name, 0, ready()));
        let record = json!({ "observedTimeUnixNano": at(seconds * 1_000), "body": body, "attributes": attributes(&[("k8s.resource.name", "pods")]) });
        let resource = json!({ "attributes": attributes(&[("k8s.cluster.name", cluster)]) });
        live.send(json!({ "resourceLogs": [{ "resource": resource, "scopeLogs": [{ "logRecords": [record] }] }] })).await;
    };
    snapshot(&live, 60, vec![pod("a", 0, ready())]).await;
    pull("east", 120, "b").await;
    pull("west", 180, "c").await;
    pull("west", 9_000, "c").await;
    for (seconds, expected) in [(60, "a"), (120, "b"), (180, "bc"), (9_000, "c")] {
        let names = names_at(&live, seconds, "Pod").await;
        let initials = String::from_iter(names.iter().map(|name| &name[..1]));
        assert_eq!(initials, expected, "at {seconds}");
    }
}

#[tokio::test]
async fn events_alone_convict_while_they_recur() {
    let live = Fixture::empty().await;
    let own = [
        ("k8s.event.reason", "BackOff"),
        ("k8s.event.name", "cart.1"),
        ("k8s.event.uid", "1"),
        ("k8s.event.start_time", "2025-01-01 13:26:00 +0100 CET"),
        ("k8s.namespace.name", "shop"),
    ];
    let mut own = attributes(&own);
    own.as_array_mut()
        .unwrap()
        .push(json!({ "key": "k8s.event.count", "value": { "intValue": "12" } }));
    let record = with(
        log(NOW * 1_000, "Back-off restarting failed container"),
        json!({ "severityText": "Warning", "attributes": own }),
    );
    let resource = attributes(&[
        ("k8s.object.kind", "Pod"),
        ("k8s.object.name", "cart-6b9c55fd97-hxwnf"),
        ("k8s.object.uid", "p"),
    ]);
    let sent = json!({ "resourceLogs": [{ "resource": { "attributes": resource }, "scopeLogs": [{ "logRecords": [record] }] }] });
    assert_eq!(live.send(sent).await.logs, 1);
    assert_eq!(
        brief_at(&live, NOW).await.summary.text,
        "cart's pods are in a crash loop, since 12:26 UTC."
    );
    assert_eq!(brief_at(&live, NOW + 420).await.suspects, []);
}

#[tokio::test]
async fn a_namespace_of_staging_is_not_productions() {
    let live = Fixture::empty().await;
    for environment in ["production", "staging"] {
        let mut sent = spans("cart", [span(1 + environment.len() as u64, 1, 0, 0, 5)]);
        sent["resourceSpans"][0]["resource"]["attributes"] = attributes(&[
            ("service.name", "cart"),
            ("deployment.environment.name", environment),
        ]);
        live.send(sent).await;
    }
    let mut broken = pod(
        "cart",
        NOW - 60,
        json!({ "state": waiting("ErrImagePull") }),
    );
    broken["metadata"]["namespace"] = json!("shop-staging");
    broken["metadata"]["uid"] = json!("staging");
    snapshot(&live, NOW, vec![pod("cart", 0, ready()), broken]).await;
    for (environment, status) in [("production", "Running"), ("staging", "ErrImagePull")] {
        let arguments = json!({ "service": "cart", "environment": environment, "from": time(0), "to": time(NOW) });
        let found = live.call("get_service", arguments).await;
        assert_eq!(column(&found["pods"], "status"), json!([status]), "{found}");
    }
}

#[tokio::test]
async fn scaling_is_a_change_and_retention_forgets_a_cluster_that_is_no_longer_seen() {
    let live = Fixture::empty().await;
    snapshot(&live, 600, vec![deployment("cart", 3, LONG_AGO)]).await;
    snapshot(&live, 900, vec![deployment("cart", 1, LONG_AGO)]).await;
    let listed = live
        .call("get_deployments", json!({ "service": "cart" }))
        .await;
    assert!(
        listed
            .to_string()
            .contains("Scale cart from 3 to 1 replicas"),
        "{listed}"
    );

    let retention = Retention {
        max_age: DAY,
        max_bytes: u64::MAX,
    };
    for (days, expected) in [(0, 1), (2, 0)] {
        let later = live.clock().wall_time + days * DAY;
        live.sitrep
            .storage
            .enforce_retention(later, retention)
            .await
            .unwrap();
        assert_eq!(names_at(&live, 900, "Deployment").await.len(), expected);
    }
}

#[tokio::test]
async fn the_page_gives_use_against_limits_and_a_services_pods() {
    let live = Fixture::empty().await;
    let gauge = |name: &str, key: &str, of: &str, value: f64| {
        let point = json!({ "timeUnixNano": at((NOW - 10) * 1_000), "asDouble": value, "attributes": attributes(&[(key, of)]) });
        json!({ "name": name, "gauge": { "dataPoints": [point] } })
    };
    let gauges = [
        gauge(
            "k8s.pod.cpu.usage",
            "k8s.pod.name",
            "cart-bcdfg4-x2x2x",
            0.49,
        ),
        gauge("k8s.node.cpu.usage", "k8s.node.name", "node-9", 0.5),
        gauge("system.memory.utilization", "host.name", "db-1", 0.85),
    ];
    live.send(metrics("collector", gauges)).await;
    snapshot(&live, NOW, app("cart", 0, pod("cart", 0, ready()))).await;
    let cells = async |service: Option<&str>| {
        let view = View {
            service: service.map(String::from),
            ..View::at(Place::Infrastructure)
        };
        let page = pages::infrastructure(&live.sitrep, time(NOW), &view)
            .await
            .unwrap();
        let row = |table: &sitrep_model::page::StatusTable| {
            (
                table.rows[0][0].text.clone(),
                table.rows[0].iter().find_map(|it| it.percent),
            )
        };
        Vec::from_iter(page.tables.iter().map(row))
    };
    let named = |name: &str, percent| (name.to_owned(), Some(percent));
    assert_eq!(
        cells(None).await,
        [named("node-9", 25), named("cart", 98), named("db-1", 85)]
    );
    assert_eq!(cells(Some("cart")).await, [named("cart-bcdfg4-x2x2x", 98)]);
}

#[tokio::test]
async fn an_item_that_is_no_object_is_named_also_at_the_start_of_a_list() {
    let text = list([json!({ "kind": 7 }), pod("a", 0, ready())]);
    let live = Fixture::empty().await;
    let (mut stored, file) = (Default::default(), std::io::Cursor::new(text.into_bytes()));
    let ingest = &live.sitrep.ingest;
    let read = ingest
        .import(live.clock().wall_time, file, &mut stored)
        .await;
    let said = format!("{:?}", read.unwrap());
    assert!(
        said.contains("an item is not a Kubernetes object"),
        "{said}"
    );
}
