//! What the brief makes of a cluster's state.

use serde_json::{Value, json};
use sitrep_model::{Blame, Cause, Conclusion, SuspectKind};

use super::objects::*;
use crate::testing::*;

const BEGAN: i64 = NOW - 240;

async fn suspects_in(items: Vec<Value>) -> Vec<(SuspectKind, String)> {
    let live = Fixture::empty().await;
    let healthy = app("web", LONG_AGO, pod("web", LONG_AGO, ready()));
    snapshot(&live, NOW, [healthy, items].concat()).await;
    let brief = brief_at(&live, NOW).await;
    assert_eq!(
        brief.suspects.is_empty(),
        brief.verdict == Conclusion::NoChange,
        "{brief:#?}"
    );
    Vec::from_iter(brief.suspects.into_iter().map(|it| (it.kind, it.summary)))
}

fn cart(container: Value) -> Vec<Value> {
    app("cart", BEGAN, pod("cart", BEGAN, container))
}

fn warned(
    mut app: Vec<Value>,
    index: usize,
    reason: &str,
    message: &str,
    count: u32,
    times: [i64; 2],
) -> Vec<Value> {
    app.push(warning(&app[index], reason, message, count, times));
    app
}

fn service(selected: &str, target: Value) -> Value {
    object(
        "Service",
        "cart",
        BEGAN,
        json!({ "spec": { "selector": { "app": selected }, "ports": [{ "port": 80, "targetPort": target }] } }),
    )
}

fn running() -> Value {
    json!({ "running": {} })
}

fn crashing(name: &str) -> Vec<Value> {
    let status = exited("Error", 1, NOW - 20, 4, waiting("CrashLoopBackOff"));
    warned(
        app(name, BEGAN, pod(name, BEGAN, status)),
        2,
        "BackOff",
        "Back-off restarting",
        9,
        [BEGAN + 30, NOW],
    )
}

fn with_claim(message: &str) -> Vec<Value> {
    let mut pod = unscheduled("cart", BEGAN);
    pod["spec"]["volumes"] =
        json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }]);
    warned(
        app("cart", BEGAN, pod),
        2,
        "FailedScheduling",
        message,
        1,
        [BEGAN; 2],
    )
}

fn without_pods(message: &str) -> Vec<Value> {
    let app = vec![
        deployment("cart", 1, BEGAN),
        replica_set("cart", 1, 1, BEGAN),
    ];
    warned(app, 1, "FailedCreate", message, 9, [BEGAN, NOW - 30])
}

#[tokio::test]
async fn each_fault_of_a_workload_is_named() {
    let whole = [BEGAN + 10, NOW - 5];
    let pending_claim = object(
        "PersistentVolumeClaim",
        "data",
        BEGAN,
        json!({ "status": { "phase": "Pending" } }),
    );
    let cases = [
        (
            cart(json!({ "state": waiting("ErrImagePull") })),
            "cart's pods cannot pull image shop/cart:v1",
        ),
        (
            cart(json!({ "state": waiting("CreateContainerConfigError") })),
            "cart's pods cannot start",
        ),
        (crashing("cart"), "cart's pods are in a crash loop"),
        (
            cart(exited(
                "OOMKilled",
                137,
                NOW - 200,
                1,
                waiting("CrashLoopBackOff"),
            )),
            "cart's pods are OOM-killed at a memory limit of 256 MiB",
        ),
        (
            warned(
                cart(exited("Error", 137, NOW - 40, 2, running())),
                2,
                "Unhealthy",
                "Liveness probe failed: refused",
                8,
                whole,
            ),
            "cart's pods are restarted for a failing probe",
        ),
        (
            warned(
                cart(json!({ "state": running() })),
                2,
                "Unhealthy",
                "Readiness probe failed: 503",
                9,
                whole,
            ),
            "cart's pods are not ready",
        ),
        (
            warned(
                app("cart", BEGAN, unscheduled("cart", BEGAN)),
                2,
                "FailedScheduling",
                "0/3 nodes are available: 3 Insufficient cpu.",
                1,
                [BEGAN; 2],
            ),
            "cart's pods cannot be scheduled on any node (too little free CPU)",
        ),
        (
            [
                with_claim("pod has unbound immediate PersistentVolumeClaims"),
                vec![pending_claim],
            ]
            .concat(),
            "cart's pods wait for the volume claim data, which is not bound",
        ),
        (
            without_pods("is forbidden: serviceaccount \"cart\" not found"),
            "cart's pods cannot be created",
        ),
        (
            vec![deployment("cart", 0, BEGAN)],
            "cart is scaled to zero replicas",
        ),
        (
            [cart(ready()), vec![service("kart", json!(8080))]].concat(),
            "The Service cart has no endpoints",
        ),
        (
            [cart(ready()), vec![service("cart", json!(9090))]].concat(),
            "The Service cart sends to port 9090, which its pods do not declare",
        ),
    ];
    for (items, headline) in cases {
        assert_eq!(
            suspects_in(items).await,
            [(
                SuspectKind::Service,
                format!("{headline}, since 12:26 UTC.")
            )]
        );
    }
}

#[tokio::test]
async fn a_normal_start_an_earlier_fault_and_an_old_one_convict_nobody() {
    let mut gone = pod("cart", BEGAN, ready());
    gone["metadata"]["uid"] = json!("an earlier pod of the same name");
    let autoscaler = object(
        "HorizontalPodAutoscaler",
        "cart",
        LONG_AGO,
        json!({ "spec": { "scaleTargetRef": { "kind": "Deployment", "name": "cart" } } }),
    );
    let mut job = pod(
        "backup",
        BEGAN,
        exited("Error", 1, NOW - 20, 4, waiting("CrashLoopBackOff")),
    );
    job["metadata"]["ownerReferences"][0]["kind"] = json!("Job");
    let cases = [
        warned(
            cart(ready()),
            2,
            "Unhealthy",
            "Readiness probe failed: refused",
            5,
            [BEGAN, BEGAN + 40],
        ),
        warned(
            cart(ready()),
            1,
            "FailedCreate",
            "serviceaccount not found",
            6,
            [BEGAN; 2],
        ),
        cart(exited("Error", 1, BEGAN + 20, 2, running())),
        app(
            "cart",
            NOW - 20,
            pod(
                "cart",
                NOW - 20,
                json!({ "state": waiting("ContainerCreating") }),
            ),
        ),
        app("cart", NOW - 5, unscheduled("cart", NOW - 5)),
        [
            cart(ready()),
            vec![warning(
                &gone,
                "BackOff",
                "Back-off restarting",
                30,
                [BEGAN, NOW - 10],
            )],
        ]
        .concat(),
        [cart(ready()), vec![service("cart", json!("http"))]].concat(),
        app(
            "cart",
            LONG_AGO,
            pod(
                "cart",
                LONG_AGO,
                json!({ "state": waiting("ImagePullBackOff") }),
            ),
        ),
        vec![deployment("cart", 0, BEGAN), autoscaler],
        vec![job],
    ];
    for (number, items) in cases.into_iter().enumerate() {
        assert_eq!(suspects_in(items).await, [], "case {number}");
    }
}

#[tokio::test]
async fn faults_with_one_cause_become_one_suspect() {
    let mut control_plane = node("master", "True", NOW);
    control_plane["metadata"]["labels"] = json!({ "node-role.kubernetes.io/control-plane": "" });
    let quota = |resource: &str| {
        object(
            "ResourceQuota",
            "limits",
            BEGAN,
            json!({ "status": { "hard": { resource: "1" }, "used": { resource: "1" } } }),
        )
    };
    let mut store = pod("mysql", LONG_AGO, ready());
    store["metadata"]["ownerReferences"] =
        json!([{ "kind": "StatefulSet", "name": "mysql", "uid": "mysql" }]);
    let refusing = warned(
        vec![store],
        0,
        "Unhealthy",
        "Readiness probe failed: Too many connections",
        6,
        [BEGAN, NOW - 10],
    );
    let stuck = warned(
        cart(json!({ "state": running() })),
        2,
        "Unhealthy",
        "Readiness probe failed",
        9,
        [BEGAN, NOW],
    );
    let mut web_service = service("web", json!(8080));
    web_service["metadata"]["name"] = json!("web");
    let cases = [
        (
            [stuck, vec![node("node-1", "Unknown", NOW)]].concat(),
            SuspectKind::Node,
            "Node node-1 is not ready",
        ),
        (
            [
                app("cart", BEGAN, unscheduled("cart", BEGAN)),
                vec![control_plane],
            ]
            .concat(),
            SuspectKind::Node,
            "The scheduler on node master",
        ),
        (
            without_pods("is forbidden: exceeded quota: cpu"),
            SuspectKind::Namespace,
            "A quota of namespace shop",
        ),
        (
            [
                with_claim("persistentvolumeclaim \"data\" not found"),
                vec![quota("requests.storage")],
            ]
            .concat(),
            SuspectKind::Namespace,
            "The storage quota of namespace shop",
        ),
        (
            [cart(ready()), vec![quota("services"), web_service]].concat(),
            SuspectKind::Namespace,
            "Namespace shop has used up its quota of Services, and cart",
        ),
        (
            [crashing("a"), crashing("b"), crashing("c"), refusing].concat(),
            SuspectKind::Service,
            "mysql's pods were not ready, and 3 other workloads",
        ),
    ];
    for (items, kind, opening) in cases {
        let found = suspects_in(items).await;
        assert!(
            found.len() == 1 && found[0].0 == kind && found[0].1.starts_with(opening),
            "{opening}: {found:?}"
        );
    }
}

#[tokio::test]
async fn a_workload_that_is_down_explains_its_callers_errors_and_its_rollout_is_blamed() {
    let live = Fixture::empty().await;
    let request = |number: i64| {
        let start = number * 3_000;
        let request = with(
            span(number as u64 + 1, 1, 0, start, 20),
            json!({ "kind": 2 }),
        );
        if start < BEGAN * 1_000 {
            request
        } else {
            failed(request)
        }
    };
    live.send(spans("web", (0..NOW / 3).map(request))).await;
    let answer = |number: i64| {
        with(
            span(number as u64 + 1, 2, 1, number * 3_000 + 1, 5),
            json!({ "kind": 2 }),
        )
    };
    live.send(spans("cart@1", (0..BEGAN / 3).map(answer))).await;
    let mut new_pod = pod("cart", BEGAN, json!({ "state": waiting("ErrImagePull") }));
    new_pod["metadata"]["ownerReferences"][0]["uid"] = json!("ReplicaSet/cart-bcdfg5");
    let sets = [
        replica_set("cart", 1, 0, LONG_AGO),
        replica_set("cart", 2, 1, BEGAN),
    ];
    snapshot(
        &live,
        NOW,
        [
            vec![deployment("cart", 1, LONG_AGO), new_pod],
            sets.to_vec(),
        ]
        .concat(),
    )
    .await;

    let brief = brief_at(&live, NOW).await;
    assert_eq!(
        Vec::from_iter(brief.suspects.iter().map(|it| &it.service)),
        ["cart"]
    );
    assert!(
        matches!(brief.suspects[0].cause, Cause::Deploy { .. }),
        "{brief:#?}"
    );
    assert_eq!(
        (
            brief.changes[0].change.release.version.as_str(),
            brief.changes[0].blame
        ),
        ("2", Blame::Likely)
    );
    assert_eq!(brief.lead.next_step.text, "Roll back cart to 1.");
    assert!(
        brief
            .lead
            .impact
            .text
            .starts_with("web: 100% of requests fail")
    );
}

#[tokio::test]
async fn get_service_has_the_pods_of_a_workload_that_never_sent_telemetry() {
    let live = Fixture::empty().await;
    let stuck = cart(json!({ "state": waiting("ErrImagePull") }));
    snapshot(&live, NOW, stuck).await;
    let found = live.call("get_service", json!({ "service": "cart" })).await;
    assert_eq!(found["pods"][0]["status"], "ErrImagePull", "{found:#}");
    assert_eq!(found["health"]["status"], "no_data");
    let other = live.call("get_service", json!({ "service": "card" })).await;
    assert_eq!(other["error"]["code"], "NOT_FOUND");
}

#[tokio::test]
async fn a_workload_is_not_convicted_by_its_namesake_or_by_a_job() {
    let mut stuck = cart(json!({ "state": waiting("ErrImagePull") }));
    let elsewhere = Value::from_iter(cart(ready())).to_string();
    let elsewhere = elsewhere
        .replace("\"shop\"", "\"other\"")
        .replace("\"uid\":\"", "\"uid\":\"other/");
    stuck.extend(serde_json::from_str::<Vec<Value>>(&elsewhere).unwrap());
    let found = suspects_in(stuck).await;
    assert!(
        found.len() == 1 && found[0].1.starts_with("shop/cart's"),
        "{found:?}"
    );

    let mut job = pod(
        "report",
        BEGAN,
        json!({ "state": waiting("CrashLoopBackOff") }),
    );
    job["metadata"]["ownerReferences"][0]["kind"] = json!("Job");
    let mut items = vec![warning(&job, "BackOff", "Back-off", 9, [BEGAN, NOW]), job];
    for item in &mut items {
        item["metadata"]["namespace"] = json!("batch");
    }
    assert_eq!(suspects_in(items).await, []);
}

#[tokio::test]
async fn requests_that_arrive_disprove_a_wrong_port() {
    let live = Fixture::empty().await;
    let request = |number: i64| span(number as u64 + 1, 1, 0, number * 3_000, 20);
    live.send(spans("cart", (0..NOW / 3).map(request))).await;
    snapshot(
        &live,
        NOW,
        [cart(ready()), vec![service("cart", json!(9090))]].concat(),
    )
    .await;
    assert_eq!(brief_at(&live, NOW).await.suspects, []);
}
