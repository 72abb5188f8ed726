//! The pages that look across incidents and services.

use futures::{StreamExt, TryStreamExt, stream};
use sitrep_model::page::{Fleet, Home, IncidentList};
use sitrep_model::{Environment, HOUR, MINUTE, Metric, Result, Service, Time, View, Window};

use super::environments::environment_links;
use crate::sitrep::Sitrep;
use crate::telemetry::{Deadline, recent, tolerate_source_error};

const INCIDENTS_SHOWN: usize = 10;
const CHANGES_SHOWN: usize = 6;
const CONCURRENT_SERVICES: usize = 3;

async fn shown_environment(sitrep: &Sitrep, view: &View) -> Result<Environment> {
    let environments = sitrep.telemetry.environments().await?;
    environments.find(view.environment.as_deref())
}

pub async fn home(sitrep: &Sitrep, now: Time, view: &View) -> Result<Home> {
    let environment = shown_environment(sitrep, view).await?;
    let deadline = Deadline::for_parts();
    let open = sitrep.incidents.list_open().await?;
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
        .list(&environment, None, Window::ALL, CHANGES_SHOWN)
        .await?
        .items;
    Ok(Home {
        open_count,
        open_incidents,
        fleet: fleet(sitrep, deadline, now, &environment, view).await?,
        deployments,
    })
}

pub async fn incidents(sitrep: &Sitrep, now: Time, view: &View) -> Result<IncidentList> {
    let environment = shown_environment(sitrep, view).await?;
    let limit = view
        .limit
        .unwrap_or(IncidentList::ROWS)
        .clamp(1, View::MAX_LIMIT);
    Ok(IncidentList {
        environments: environment_links(sitrep, &environment, view).await?,
        now,
        incidents: sitrep.incidents.search(view, limit).await?,
        services: sitrep.telemetry.services(&environment).await?,
        view: view.clone(),
    })
}

pub async fn services(sitrep: &Sitrep, now: Time, view: &View) -> Result<Fleet> {
    let environment = shown_environment(sitrep, view).await?;
    fleet(sitrep, Deadline::for_parts(), now, &environment, view).await
}

async fn fleet(
    sitrep: &Sitrep,
    deadline: Deadline,
    now: Time,
    environment: &Environment,
    view: &View,
) -> Result<Fleet> {
    let telemetry = &sitrep.telemetry;
    let newest = telemetry
        .stored_dates(environment)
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
        .reporting_services(environment)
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
        environment: environment.name_in_url(),
        environments: environment_links(sitrep, environment, view).await?,
        now,
        historic,
        services,
        trouble: telemetry.sources().problems().pop(),
    })
}
