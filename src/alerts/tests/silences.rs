//! Silences, on a clock that the tests turn.

use sitrep_model::{Alert, AlertSource, Clock, ErrorCode, HOUR, MINUTE, Severity, TimeDelta};

use crate::alerts::NewSilence;
use crate::testing::*;

fn alert(name: &str, environment: Option<&str>) -> Alert {
    Alert {
        source: AlertSource::Alertmanager,
        identity: format!("{name} {environment:?}"),
        name: name.to_owned(),
        service: "api".to_owned(),
        environment: environment.map(str::to_owned),
        severity: Severity::Sev2,
        summary: None,
        description: None,
        value: None,
        labels: Vec::new(),
        link: None,
        runbook: None,
        owner: None,
        acknowledged_by: None,
        started_at: NOON,
        resolved_at: None,
    }
}

fn silence(alert: Option<&str>, length: TimeDelta) -> NewSilence {
    NewSilence {
        service: "api".to_owned(),
        environment: None,
        alert: alert.map(str::to_owned),
        length,
        reason: "Maintenance".to_owned(),
    }
}

async fn silenced(alert: Option<&str>) -> (Fixture, Clock) {
    let live = Fixture::empty().await;
    live.send(spans("api", [span(1, 1, 0, 0, 5)])).await;
    let clock = live.clock().at(NOON);
    live.sitrep
        .alerts
        .silence(clock, &person(), silence(alert, HOUR))
        .await
        .unwrap();
    (live, clock)
}

async fn incidents(live: &Fixture) -> Vec<String> {
    let all = live.sitrep.incidents.list().await.unwrap();
    all.iter().map(|it| it.affected()).collect()
}

#[tokio::test]
async fn a_silenced_alert_opens_its_incident_once_the_silence_expires_and_only_if_it_still_fires() {
    let (live, clock) = silenced(None).await;
    let alerts = &live.sitrep.alerts;
    let reports = [alert("Errors", None), alert("Restarts", None)];
    alerts.receive(clock, &reports).await.unwrap();
    let ended = Alert {
        resolved_at: Some(NOON + MINUTE),
        ..alert("Restarts", None)
    };
    let almost = clock.at(NOON + 59 * MINUTE);
    alerts
        .receive(almost, &[alert("Errors", None), ended])
        .await
        .unwrap();
    alerts.release_silenced(almost).await.unwrap();
    assert!(incidents(&live).await.is_empty());
    let (firing, total) = alerts.all_firing(9).await.unwrap();
    assert_eq!((total, &firing[0].incident), (1, &None));

    for _ in 0..2 {
        alerts
            .release_silenced(clock.at(NOON + HOUR))
            .await
            .unwrap();
    }
    assert_eq!(incidents(&live).await, ["api"]);
    let listed = alerts
        .of_incident(&"errors-on-api".into(), 9)
        .await
        .unwrap();
    assert_eq!((listed.total, listed.items[0].started_at), (1, NOON + HOUR));
    let incident = live.sitrep.incidents.list().await.unwrap().remove(0);
    assert_eq!(incident.opened_at, NOON + HOUR);

    // Its sender still dates it from before the silence.
    let later = clock.at(NOON + 2 * HOUR);
    assert_eq!(
        alerts
            .receive(later, &[alert("Errors", None)])
            .await
            .unwrap()
            .repeated,
        1
    );
    let ended = Alert {
        resolved_at: Some(later.data_time),
        ..alert("Errors", None)
    };
    alerts.receive(later, &[ended]).await.unwrap();
    assert_eq!(alerts.all_firing(9).await.unwrap().1, 0);
    assert_eq!(alerts.silences(NOON + HOUR).await.unwrap(), []);
}

#[tokio::test]
async fn a_silence_holds_only_its_own_alert_in_its_own_environment_and_can_be_ended() {
    let (live, clock) = silenced(Some("Errors")).await;
    let alerts = &live.sitrep.alerts;
    let reports = [alert("Errors", None), alert("Errors", Some("staging"))];
    alerts.receive(clock, &reports).await.unwrap();
    assert_eq!(incidents(&live).await, ["api in staging"]);
    alerts
        .receive(clock, &[alert("Latency", None)])
        .await
        .unwrap();
    let count = async || {
        alerts
            .of_incident(&"latency-on-api".into(), 9)
            .await
            .unwrap()
            .total
    };
    assert_eq!(count().await, 1);
    alerts
        .end_silence(clock, &person(), "silence-1")
        .await
        .unwrap();
    assert_eq!(count().await, 2);
}

#[tokio::test]
async fn a_silence_needs_a_known_service_a_reason_and_an_end() {
    let (live, clock) = silenced(None).await;
    let misspelt = NewSilence {
        service: "apj".to_owned(),
        ..silence(None, HOUR)
    };
    let unexplained = NewSilence {
        reason: " ".to_owned(),
        ..silence(None, HOUR)
    };
    for (new, code) in [
        (misspelt, ErrorCode::NotFound),
        (unexplained, ErrorCode::InvalidArguments),
        (
            silence(None, TimeDelta::days(31)),
            ErrorCode::InvalidArguments,
        ),
    ] {
        let refused = live.sitrep.alerts.silence(clock, &person(), new).await;
        assert_eq!(refused.unwrap_err().code, code);
    }
}
