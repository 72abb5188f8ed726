//! Pieces that these pages share.

use sitrep_model::alerting::ServiceChoices;
use sitrep_model::page::{StatusCell, StatusTable};
use sitrep_model::{Environment, HealthStatus, Place, Result, Time, View, format};

use crate::pages::environments::environment_links;
use crate::rules::RuleVerdict;
use crate::sitrep::Sitrep;

pub(super) fn text(text: impl Into<String>) -> StatusCell {
    StatusCell {
        text: text.into(),
        ..StatusCell::default()
    }
}

pub(super) fn link(
    label: impl Into<String>,
    href: String,
    detail: impl Into<String>,
) -> StatusCell {
    StatusCell {
        href: Some(href),
        detail: detail.into(),
        ..text(label)
    }
}

pub(super) fn state(status: HealthStatus, label: impl Into<String>) -> StatusCell {
    StatusCell {
        status: Some(status),
        ..text(label)
    }
}

pub(super) fn moment(time: Time, now: Time) -> String {
    format!("{} UTC", format::near(time, now))
}

/// Returns `None` for a table without rows.
pub(super) fn table(
    title: &str,
    note: String,
    columns: &[&str],
    rows: Vec<Vec<StatusCell>>,
) -> Option<StatusTable> {
    (!rows.is_empty()).then(|| StatusTable {
        title: title.to_owned(),
        note,
        columns: columns.iter().map(|name| (*name).to_owned()).collect(),
        rows,
    })
}

pub(super) fn verdict_state(verdict: Option<&RuleVerdict>) -> (HealthStatus, &'static str) {
    match verdict {
        Some(RuleVerdict::Breached) => (HealthStatus::Critical, "Firing"),
        Some(RuleVerdict::Pending) => (HealthStatus::Degraded, "Pending"),
        Some(RuleVerdict::Within) => (HealthStatus::Healthy, "Normal"),
        Some(RuleVerdict::NoData(_)) => (HealthStatus::NoData, "No data"),
        None => (HealthStatus::NoData, "Not evaluated yet"),
    }
}

/// Returns the address of the form that silences an alert, a rule or an objective.
pub(super) fn silence_link(environment: Option<String>, service: &str, alert: &str) -> String {
    let view = View {
        environment,
        service: Some(service.to_owned()),
        query: Some(alert.to_owned()),
        ..View::at(Place::Alerts)
    };
    view.href()
}

/// Lists an environment's services for a form. With a view, it also links to that view in the other environments.
pub(super) async fn choices(
    sitrep: &Sitrep,
    environment: &Environment,
    view: Option<&View>,
) -> Result<ServiceChoices> {
    let services = sitrep.telemetry.services(environment).await?;
    Ok(ServiceChoices {
        environment: environment.name_in_url(),
        environments: match view {
            Some(view) => environment_links(sitrep, environment, view).await?,
            None => Vec::new(),
        },
        services: services.into_iter().map(|service| service.name).collect(),
    })
}
