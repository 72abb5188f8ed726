//! Alerts, rules, incidents and hypotheses in several environments.

use serde_json::json;
use sitrep_model::Severity;

use super::support::*;
use crate::incidents::Declaration;
use crate::testing::*;

#[tokio::test]
async fn an_alert_joins_only_an_incident_of_its_own_environment() {
    let live = Fixture::empty().await;
    serve_both(&live).await;
    let production = fire(&live, json!({ "service": "api" })).await;
    let staging = fire(
        &live,
        json!({ "service": "api", "deployment_environment_name": "staging" }),
    )
    .await;
    assert_ne!(production.id, staging.id);
    assert_eq!(
        fire(&live, json!({ "service": "api", "environment": "PROD" }))
            .await
            .id,
        production.id
    );
    assert_eq!(
        fire(
            &live,
            json!({ "service": "api", "deployment.environment": "Staging" })
        )
        .await
        .id,
        staging.id
    );
    let by_cluster = fire(&live, json!({ "service": "api", "env": "prod-eu-1" })).await;
    assert_eq!(by_cluster.id, production.id);
    let by_namespace = fire(
        &live,
        json!({ "service": "api", "namespace": "shop-staging" }),
    )
    .await;
    assert_eq!(by_namespace.id, staging.id);
    let opened = &live.sitrep.events.timeline(&staging.id, 9).await.unwrap()[0];
    let notice = live
        .sitrep
        .notifications
        .notice(opened)
        .await
        .unwrap()
        .unwrap();
    assert!(notice.text.contains("on api in staging"), "{notice:?}");
}

#[tokio::test]
async fn a_plain_production_label_means_the_only_production_and_another_region_does_not() {
    let live = Fixture::empty().await;
    serve(&live, "prod-eu", "api@v1", 0..60, true).await;
    for (label, expected) in [("prod", "prod-eu"), ("prod-us", "prod-us")] {
        let id = fire(&live, json!({ "service": "api", "env": label }))
            .await
            .id;
        let incident = live
            .call("get_incident", json!({ "incident_id": id }))
            .await;
        assert_eq!(incident["environment"], expected);
    }
}

#[tokio::test]
async fn production_is_the_default_of_telemetry_that_names_no_environment() {
    let live = Fixture::empty().await;
    serve(&live, "", "api@v1", 0..60, true).await;
    deploy(
        &live,
        json!({ "version": "v2", "environment": "production" }),
    )
    .await
    .unwrap();
    fire(&live, json!({ "service": "api", "env": "eu-west" })).await;
    let incident = live.call("get_incident", json!({})).await;
    assert_eq!(incident["health"]["error_rate"]["value"], 100.0);
    assert_eq!(history(&live, "production").await, ["api v2", "api v1"]);
}

#[tokio::test]
async fn a_rule_and_a_hypothesis_measure_their_own_environment() {
    let live = Fixture::empty().await;
    serve_both(&live).await;
    for environment in [None, Some("staging")] {
        let rule = json!({
            "service": "api", "environment": environment, "metric": "error_rate", "op": "above", "value": 20,
            "for_minutes": 3, "severity": "SEV-2",
        });
        let rule = serde_json::from_value(rule).unwrap();
        live.sitrep
            .rules
            .save(live.clock(), &person(), None, None, rule)
            .await
            .unwrap();
    }
    live.sitrep.rules.evaluate(live.clock()).await.unwrap();
    assert_eq!(live.sitrep.incidents.list().await.unwrap().len(), 1);
    let staging = live.sitrep.incidents.list().await.unwrap().remove(0);
    assert_eq!(staging.affected(), "api in staging");

    let declaration = Declaration {
        title: "Slow".into(),
        service: "api".into(),
        environment: None,
        severity: Severity::Sev3,
        from: None,
        to: None,
    };
    let production = live
        .sitrep
        .incidents
        .declare(live.clock(), &person(), declaration)
        .await
        .unwrap();
    let check = json!({ "service": "api", "metric": "error_rate", "op": "above", "value": 20, "last_seconds": 600 });
    for (incident, expected) in [(&production, "refuted"), (&staging, "supported")] {
        let note = live
            .call(
                "add_incident_note",
                json!({ "text": "It fails", "checks": [check], "incident_id": incident.id }),
            )
            .await;
        assert_eq!(note["status"], expected);
        live.sitrep.hypotheses.test_all(live.clock()).await.unwrap();
        assert_eq!(
            json!(
                live.sitrep
                    .hypotheses
                    .list(Some(&incident.id))
                    .await
                    .unwrap()[0]
                    .status
            ),
            expected
        );
    }
}

#[tokio::test]
async fn an_alert_names_the_workload_and_not_its_exporter() {
    let live = Fixture::empty().await;
    serve(&live, "", "valkey@v1", 0..1, false).await;
    let state = |labels| {
        with(
            json!({ "job": "kube-state-metrics", "service": "mon-kube-state-metrics", "endpoint": "http" }),
            labels,
        )
    };
    let own_pod = json!({ "container": "kube-state-metrics", "pod": "mon-kube-state-metrics-7d9c6b5f4-x2x7z" });
    for (labels, expected) in [
        (
            state(json!({ "container": "istio-proxy", "pod": "basket-6d5f9c7b8-q2x7z" })),
            "basket",
        ),
        (
            state(json!({ "container": "valkey", "pod": "shop-valkey-primary-0" })),
            "valkey",
        ),
        (
            state(with(own_pod.clone(), json!({ "deployment": "pricing" }))),
            "pricing",
        ),
        (
            state(with(
                own_pod.clone(),
                json!({ "job_name": "backup-29384756" }),
            )),
            "backup",
        ),
        (
            state(with(own_pod.clone(), json!({ "node": "worker-3" }))),
            "worker-3",
        ),
        (state(own_pod), "mon-kube-state-metrics"),
        (state(json!({ "service": "cart", "pod": "x-0" })), "cart"),
        (
            json!({ "service": "mon-kubelet", "container": "app", "pod": "order-store-0" }),
            "order-store",
        ),
        (
            json!({ "namespace": "shop", "pod": "fluent-bit-q2x7z" }),
            "fluent-bit",
        ),
        (
            json!({ "job": "node-exporter", "container": "node-exporter", "instance": "db-1:9100" }),
            "db-1",
        ),
        (
            json!({ "job": "gateway", "service": "gateway", "exported_job": "shop/stock" }),
            "stock",
        ),
        (
            json!({ "job": "shop/mail", "service": "otel-collector" }),
            "mail",
        ),
        (json!({ "job": "shop/checkout" }), "checkout"),
        (
            json!({ "job": "kubernetes-pods", "pod": "tax-6d5f9c7b8-q2x7z" }),
            "tax",
        ),
        (
            json!({ "job": "valkey-metrics", "pod": "valkey-0" }),
            "valkey",
        ),
        (
            state(json!({ "horizontalpodautoscaler": "keda-hpa-valkey" })),
            "valkey",
        ),
        (
            json!({ "job": "otel-collector", "k8s_deployment_name": "ads" }),
            "ads",
        ),
    ] {
        assert_eq!(
            fire(&live, labels.clone()).await.service,
            expected,
            "{labels}"
        );
    }
}
