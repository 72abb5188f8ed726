//! The pages that look across incidents and services.

use futures::{StreamExt, TryStreamExt, stream};
use sitrep_model::page::{Fleet, Home, IncidentList};
use sitrep_model::{HOUR, MINUTE, Metric, Result, Service, Time, View, Window};

use crate::sitrep::Sitrep;
use crate::telemetry::{Deadline, recent, tolerate_source_error};

const INCIDENTS_SHOWN: usize = 10;
const CHANGES_SHOWN: usize = 6;
const CONCURRENT_SERVICES: usize = 3;

pub async fn home(sitrep: &Sitrep, now: Time) -> Result<Home> {
    let deadline = Deadline::for_parts();
    let mut open = sitrep.incidents.list().await?;
    open.retain(|incident| !incident.is_resolved());
    let open_count = open.len();
    let mut open_incidents = Vec::new();
    for incident in open.into_iter().take(INCIDENTS_SHOWN) {
        let health = sitrep
            .telemetry
            .incident_health_within(deadline, now, &incident)
            .await?;
        let alerts = sitrep.alerts.of_incident(&incident.id, 1).await?;
        open_incidents.push((incident, health, alerts));
    }
    let deployments = sitrep
        .changes
        .list(None, Window::ALL, CHANGES_SHOWN)
        .await?
        .items;
    Ok(Home {
        open_count,
        open_incidents,
        fleet: fleet(sitrep, deadline, now).await?,
        deployments,
    })
}

pub async fn incidents(sitrep: &Sitrep, now: Time, view: &View) -> Result<IncidentList> {
    Ok(IncidentList {
        now,
        incidents: sitrep.incidents.list().await?,
        services: sitrep.telemetry.services().await?,
        view: view.clone(),
    })
}

pub async fn services(sitrep: &Sitrep, now: Time) -> Result<Fleet> {
    fleet(sitrep, Deadline::for_parts(), now).await
}

async fn fleet(sitrep: &Sitrep, deadline: Deadline, now: Time) -> Result<Fleet> {
    let telemetry = &sitrep.telemetry;
    let newest = telemetry
        .stored_dates()
        .await?
        .map(|dates| dates.to.ceil(MINUTE));
    let is_historic =
        |newest: &Time| *newest <= recent(now).from && telemetry.sources().problems().is_empty();
    let historic = newest
        .filter(is_historic)
        .map(|newest| Window::ending(newest, HOUR));
    let trend_window = historic.unwrap_or(Window::ending(now, HOUR));
    let row = |service: Service| async move {
        let health = telemetry
            .health_within(deadline, now, &service, recent(trend_window.to))
            .await?;
        let trend = deadline
            .bound(telemetry.series(now, &service, &Metric::ErrorRate, trend_window))
            .await;
        let points = tolerate_source_error(trend)?
            .map(|series| series.points)
            .unwrap_or_default();
        Result::<_>::Ok((health, points))
    };
    let rows: Vec<_> = telemetry
        .sources()
        .services()
        .await?
        .into_iter()
        .map(row)
        .collect();
    let mut services: Vec<_> = stream::iter(rows)
        .buffered(CONCURRENT_SERVICES)
        .try_collect()
        .await?;
    services.sort_by_key(|(health, _)| health.status);
    Ok(Fleet {
        now,
        historic,
        services,
        trouble: telemetry.sources().problems().pop(),
    })
}
