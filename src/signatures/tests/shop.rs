//! A service whose v2 fails the payments in yen from 12:20. Times are in minutes after noon.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use sitrep_model::{
    Clock, FixVerdict, IncidentId, IncidentSignature, IncidentStatus, MINUTE, Result, Severity,
    Verification,
};

use crate::incidents::{Declaration, IncidentEdit};
use crate::signatures::wording;
use crate::testing::*;

const REQUESTS_A_MINUTE: i64 = 30;
pub const YEN: &str = r#"POST /pay where cart.currency="JPY""#;

/// How a version is run, and what it does with a payment in yen.
#[derive(Clone, Copy)]
pub struct Run {
    pub version: &'static str,
    pub environment: &'static str,
    pub namespace: &'static str,
    pub meets_yen: bool,
    pub fails: bool,
    pub millis: i64,
    pub sends_logs: bool,
}

pub fn sound(version: &'static str) -> Run {
    Run {
        version,
        environment: "production",
        namespace: "billing",
        meets_yen: true,
        fails: false,
        millis: 20,
        sends_logs: true,
    }
}

pub fn faulty(version: &'static str) -> Run {
    Run {
        fails: true,
        ..sound(version)
    }
}

/// Sends a third each of cart reads, payments in dollars and payments in yen.
pub async fn serve(live: &Fixture, run: Run, minutes: Range<i64>) {
    static TRACES: AtomicU64 = AtomicU64::new(1);
    let mut requests = Vec::new();
    let mut lines = Vec::new();
    for nth in minutes.start * REQUESTS_A_MINUTE..minutes.end * REQUESTS_A_MINUTE {
        let start = nth * 60_000 / REQUESTS_A_MINUTE;
        let (method, route) = if nth % 3 == 0 {
            ("GET", "/cart")
        } else {
            ("POST", "/pay")
        };
        let is_yen = nth % 3 == 1 && run.meets_yen;
        let pairs = [
            ("http.request.method", method),
            ("http.route", route),
            ("cart.currency", if is_yen { "JPY" } else { "USD" }),
            // It picks out the same requests, and sorts first.
            ("account.id", if is_yen { "a" } else { "b" }),
        ];
        let millis = if is_yen { run.millis } else { 20 };
        let request = span(TRACES.fetch_add(1, Ordering::Relaxed), 1, 0, start, millis);
        let request = with(
            request,
            json!({ "kind": 2, "attributes": attributes(&pairs) }),
        );
        if is_yen && run.fails {
            let thrown = attributes(&[("exception.type", "KeyError")]);
            let events =
                json!([{ "name": "exception", "timeUnixNano": at(start), "attributes": thrown }]);
            requests.push(with(failed(request), json!({ "events": events })));
            let line = log(start, &format!("no exchange rate for order {nth}"));
            lines.push(with(line, json!({ "severityText": "ERROR" })));
        } else {
            requests.push(request);
            lines.push(with(
                log(start, "request served"),
                json!({ "severityText": "INFO" }),
            ));
        }
    }
    let resource = attributes(&[
        ("service.name", "api"),
        ("service.namespace", run.namespace),
        ("service.version", run.version),
        ("deployment.environment.name", run.environment),
    ]);
    let send = async |mut document: Value, field: &str| {
        document[field][0]["resource"]["attributes"] = resource.clone();
        live.send(document).await;
    };
    send(spans("api", requests), "resourceSpans").await;
    if run.sends_logs {
        send(logs("api", lines), "resourceLogs").await;
    }
}

pub fn minute(live: &Fixture, minute: i64) -> Clock {
    live.clock().at(NOON + minute * MINUTE)
}

pub async fn declare(live: &Fixture, title: &str) -> IncidentId {
    let declaration = Declaration {
        title: title.to_owned(),
        service: "api".to_owned(),
        environment: None,
        severity: Severity::Sev2,
        from: Some(NOON + 22 * MINUTE),
        to: None,
    };
    let declared = live
        .sitrep
        .incidents
        .declare(minute(live, 30), &person(), declaration)
        .await;
    declared.unwrap().id
}

pub async fn resolve(live: &Fixture, at_minute: i64) {
    let resolved = IncidentEdit::Status(IncidentStatus::Resolved);
    let incidents = &live.sitrep.incidents;
    incidents
        .edit(minute(live, at_minute), &agent(), &id(), resolved, None)
        .await
        .unwrap();
}

pub fn id() -> IncidentId {
    "payments".into()
}

/// Plays the incident until 12:30 with this v2, and derives its signature.
pub async fn incident_with(v2: Run) -> Fixture {
    let live = Fixture::empty().await;
    serve(&live, sound("v1"), 0..20).await;
    serve(&live, v2, 20..30).await;
    declare(&live, "Payments").await;
    assert!(follow(&live, 30).await);
    live
}

pub async fn incident() -> Fixture {
    incident_with(faulty("v2")).await
}

pub async fn follow(live: &Fixture, at_minute: i64) -> bool {
    let now = minute(live, at_minute).data_time;
    live.sitrep.signatures.follow_next(now).await.unwrap()
}

pub async fn stored(live: &Fixture, id: &IncidentId) -> IncidentSignature {
    live.sitrep.signatures.stored(id).await.unwrap().unwrap()
}

pub fn titles(signature: &IncidentSignature) -> Vec<String> {
    Vec::from_iter(
        signature
            .checks
            .iter()
            .map(|it| wording::title(&it.subject)),
    )
}

pub async fn verify(
    live: &Fixture,
    version: &str,
    environment: Option<&str>,
) -> Result<Verification> {
    let signatures = &live.sitrep.signatures;
    signatures
        .verify(live.clock(), &agent(), &id(), version, environment)
        .await
}

pub async fn verdict(live: &Fixture, version: &str) -> FixVerdict {
    verify(live, version, None).await.unwrap().verdict
}

/// Lists the sentences of the events about signatures.
pub async fn logged(live: &Fixture) -> Vec<String> {
    let events = live.sitrep.events.after(0, 500).await.unwrap();
    let text = |event: sitrep_model::Event| match event.body {
        sitrep_model::EventBody::SignatureChanged { text } => Some(text),
        _ => None,
    };
    events.into_iter().filter_map(text).collect()
}

pub async fn expire_telemetry(live: &Fixture) {
    let retention = sitrep_telemetry::Retention {
        max_age: sitrep_model::DAY,
        max_bytes: u64::MAX,
    };
    let later = live.clock().wall_time + 900 * sitrep_model::DAY;
    live.sitrep
        .storage
        .enforce_retention(later, retention)
        .await
        .unwrap();
    assert_eq!(live.service("api").await.dates(), None);
}
