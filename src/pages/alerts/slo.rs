//! An objective's page: its budget, its burn rates and its form.

use sitrep_model::alerting::{
    BoundChart, Indicator, KeyFigure, SavedSlo, ServiceChoices, Slo, SloPage, SloTarget,
    TrackRecord,
};
use sitrep_model::page::StatusTable;
use sitrep_model::{
    Claim, HealthStatus, Metric, Place, Problem, Result, Tab, Time, View, Window, format,
};
use sitrep_telemetry::{Selection, step_for};

use super::cells::{choices, silence_link, state, table, text};
use crate::sitrep::Sitrep;
use crate::slos::{Budget, BurnState, Urgency, share_text};
use crate::telemetry::KeyScope;

/// With less of its budget left, in percent, an objective is at risk.
const AT_RISK: f64 = 25.0;

pub(super) fn budget_status(budget: &Budget) -> HealthStatus {
    match budget.left_percent() {
        left if left < 0.0 => HealthStatus::Critical,
        left if left < AT_RISK => HealthStatus::Degraded,
        _ => HealthStatus::Healthy,
    }
}

fn figures(slo: &Slo, budget: &Budget, burn: &[BurnState]) -> Vec<KeyFigure> {
    let figure = |label: &str, value: String, detail: String, status| KeyFigure {
        label: label.to_owned(),
        value,
        detail,
        status,
    };
    let whole = |count: f64| format::grouped(count, 0);
    let estimate = if budget.is_estimated { "about " } else { "" };
    let last_hour = burn.first().and_then(|state| state.long_rate);
    vec![
        figure(
            "Budget left",
            format::value(budget.left_percent(), "%"),
            format!(
                "{} bad requests, of {estimate}{} allowed",
                whole(budget.counts.bad),
                whole(budget.allowed)
            ),
            Some(budget_status(budget)),
        ),
        figure(
            "Good requests",
            share_text(slo, budget.counts).unwrap_or_default(),
            format!("the objective is {}%", slo.target.objective),
            budget.is_missed(slo).then_some(HealthStatus::Degraded),
        ),
        figure(
            "Burn rate, last hour",
            last_hour.map_or("No requests".to_owned(), format::multiple),
            "at 1× the budget just lasts".to_owned(),
            None,
        ),
        figure(
            "Counted",
            format::duration(budget.with_traffic),
            format!("{} requests", whole(budget.counts.total)),
            None,
        ),
    ]
}

fn burn_table(slo: &Slo, burn: &[BurnState]) -> Option<StatusTable> {
    let row = |pair: &BurnState| {
        let rate = |rate: Option<f64>, length| {
            let rate = rate.map_or("No requests".to_owned(), format::multiple);
            text(format!("{rate} in {}", format::duration(length)))
        };
        let verdict = match pair.is_burning() {
            _ if pair.threshold * slo.allowed_share() >= 1.0 => {
                state(HealthStatus::NoData, "Cannot fire")
            }
            Some(true) => state(HealthStatus::Critical, "Burning"),
            Some(false) => state(HealthStatus::Healthy, "Normal"),
            None => state(HealthStatus::NoData, "No data"),
        };
        let mut name = text(format!(
            "{}, {}",
            pair.urgency.label(),
            pair.urgency.severity().name()
        ));
        name.detail = format!("Both rates above {}×", format::number(pair.threshold));
        vec![
            name,
            verdict,
            rate(pair.long_rate, pair.long),
            rate(pair.short_rate, pair.short),
        ]
    };
    let note = if slo.target.alerts {
        ""
    } else {
        "Its alerts are off"
    };
    let columns = ["Alert", "State", "Long window", "Short window"];
    table(
        "Burn rates",
        note.to_owned(),
        &columns,
        burn.iter().map(row).collect(),
    )
}

async fn chart(sitrep: &Sitrep, slo: &Slo, budget: &Budget) -> Result<BoundChart> {
    let axis = budget.counted;
    let step = step_for(axis);
    let mut left = 100.0;
    let mut points = Vec::new();
    for (start, bad) in sitrep.slos.bad_by_step(&slo.id, axis, step).await? {
        left -= budget.percent_for(bad);
        points.push((start, left));
    }
    let mut firings = Vec::new();
    for urgency in Urgency::ALL {
        let episodes = sitrep.slos.episodes(slo, urgency, axis.from).await?;
        firings.extend(episodes.iter().map(|alert| Window {
            from: alert.started_at,
            to: alert.resolved_at.unwrap_or(axis.to),
        }));
    }
    Ok(BoundChart {
        caption: "Error budget left".to_owned(),
        unit: "%".to_owned(),
        axis,
        step,
        points,
        bound: 0.0,
        bound_label: "None left".to_owned(),
        firings,
        incidents: Vec::new(),
    })
}

async fn why_no_requests(sitrep: &Sitrep, now: Time, indicator: &Indicator) -> Result<String> {
    let telemetry = &sitrep.telemetry;
    let service = telemetry
        .recorded_service(indicator.environment.as_deref(), &indicator.service)
        .await?;
    let scope = KeyScope::of_metric(now, &service, &Metric::ErrorRate, service.seen.to.min(now));
    let selection = Selection::new(&indicator.filter, None)?;
    let hint = telemetry.unknown_key_hint(scope, &selection, false, std::iter::empty());
    let hint = hint
        .await?
        .unwrap_or("Check the service and the filter.".to_owned());
    Ok(format!("No request has matched in this period. {hint}"))
}

async fn track_record(sitrep: &Sitrep, now: Time, slo: &Slo) -> Result<TrackRecord> {
    let indicator = &slo.indicator;
    let requests = View {
        tab: Tab::Metrics,
        environment: indicator.environment.clone(),
        metric: Some(
            indicator
                .latency_ms
                .map_or(Metric::ErrorRate, |_| Metric::P95Latency),
        ),
        filter: indicator.filter.clone(),
        ..View::at(Place::Service(indicator.service.clone()))
    };
    let problem = sitrep.slos.counting_problem(&slo.id);
    let mut record = TrackRecord {
        now,
        heading: "Error budget".to_owned(),
        source: Claim::new("Open the metric", requests.href()),
        warning: problem.map(|problem| format!("New requests cannot be counted. {problem}")),
        figures: Vec::new(),
        chart: None,
        tables: Vec::new(),
    };
    let budget = sitrep.slos.budget(now, slo).await?;
    let Some(budget) = budget.filter(|_| slo.is_backfilled) else {
        let why = if slo.is_backfilled {
            why_no_requests(sitrep, now, indicator).await?
        } else {
            "Counting the stored requests…".to_owned()
        };
        record.warning.get_or_insert(why);
        return Ok(record);
    };
    if budget.is_estimated {
        record.warning.get_or_insert(format!(
            "{} of the {} days is counted so far. The budget takes the rest to be as busy, and the long windows take it to be good.",
            format::duration(budget.with_traffic),
            slo.target.period_days
        ));
    }
    let burn = sitrep.slos.burn_rates(now, slo).await?;
    record.figures = figures(slo, &budget, &burn);
    record.chart = Some(chart(sitrep, slo, &budget).await?);
    record.tables.extend(burn_table(slo, &burn));
    Ok(record)
}

pub async fn slo(sitrep: &Sitrep, now: Time, view: &View) -> Result<SloPage> {
    if let Place::Slo(id) = &view.place {
        let slo = sitrep.slos.get(id).await?;
        let record = track_record(sitrep, now, &slo).await?;
        return Ok(SloPage {
            title: slo.name(),
            saved: Some(SavedSlo {
                id: id.clone(),
                revision: slo.revision,
                statement: slo.statement(),
                silence_link: silence_link(
                    slo.indicator.environment.clone(),
                    &slo.indicator.service,
                    id.as_str(),
                ),
                record,
            }),
            indicator: slo.indicator,
            target: slo.target,
            choices: ServiceChoices::default(),
        });
    }
    let environments = sitrep.telemetry.environments().await?;
    let environment = environments.find(view.environment.as_deref())?;
    let choices = choices(sitrep, &environment, Some(view)).await?;
    let Some(service) = view.service.as_ref().or(choices.services.first()) else {
        return Err(Problem::not_found(
            "No telemetry has arrived yet",
            "The Connect page says how to send some.",
        ));
    };
    Ok(SloPage {
        title: "New SLO".to_owned(),
        saved: None,
        indicator: Indicator {
            service: service.clone(),
            environment: environment.name_in_url(),
            filter: view.filter.clone(),
            latency_ms: None,
        },
        target: SloTarget {
            title: None,
            objective: 99.9,
            period_days: SloTarget::USUAL_DAYS,
            alerts: true,
        },
        choices,
    })
}
