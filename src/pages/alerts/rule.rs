//! A rule's page: its form, and its backtest.

use sitrep_model::alerting::{
    Backtest, BoundChart, Firing, KeyFigure, RuleDefinition, RulePage, RulePreview, RuleStatus,
    TestedIncident, TrackRecord,
};
use sitrep_model::page::StatusTable;
use sitrep_model::{
    ALL_SERVICES, Claim, Comparator, ErrorCode, HealthStatus, MINUTE, Metric, Place, Point,
    Problem, Result, Severity, Tab, Time, TimeDelta, View, Window, format,
};
use sitrep_telemetry::step_for;

use super::cells::{choices, link, moment, silence_link, state, table, text, verdict_state};
use crate::rules::{Freshness, Rule, RuleRecord, RuleVerdict, catch_phrase, starting_bound, times};
use crate::sitrep::Sitrep;

const ROWS_SHOWN: usize = 20;
const FIRINGS_DRAWN: usize = 400;
const USUAL_MINUTES: u32 = 5;
/// A shorter backtest has not seen a night or a day's peak.
const SHORT: TimeDelta = TimeDelta::days(1);

/// Keeps from each step the minute that is furthest towards the bound's side.
fn worst_of_each(points: &[Point], from: Time, step: TimeDelta, op: Comparator) -> Vec<Point> {
    let mut kept: Vec<Point> = Vec::new();
    for &(minute, value) in points {
        let start = minute - (minute - from) % step;
        match kept.last_mut() {
            Some((last, worst)) if *last == start => {
                if op.holds(value, *worst) {
                    *worst = value;
                }
            }
            _ => kept.push((start, value)),
        }
    }
    kept
}

fn chart(rule: &Rule, backtest: &Backtest) -> BoundChart {
    let axis = backtest.window;
    let step = step_for(axis);
    let mut caption = rule.metric.label().to_owned();
    if !rule.metric.is_derived() {
        caption = format::capitalised(&backtest.basis);
    }
    if step > MINUTE {
        let side = match rule.op {
            Comparator::Above => "highest",
            Comparator::Below => "lowest",
        };
        caption += &format!(", the {side} minute in each {}", format::duration(step));
    }
    let mut firings: Vec<Window> = Vec::new();
    let gap = axis.length() / FIRINGS_DRAWN as i64;
    for &Firing { from, to, .. } in &backtest.firings {
        match firings.last_mut() {
            Some(last) if from - last.to < gap => last.to = to,
            _ => firings.push(Window { from, to }),
        }
    }
    let openings = backtest.incidents.iter().map(|it| it.opened_at);
    BoundChart {
        caption,
        unit: backtest.unit.clone(),
        axis,
        step,
        points: worst_of_each(&backtest.points, axis.from, step, rule.op),
        bound: rule.value,
        bound_label: format!("Bound: {}", format::value(rule.value, &backtest.unit)),
        firings,
        incidents: openings.filter(|time| axis.contains(*time)).collect(),
    }
}

fn figures(backtest: &Backtest) -> Vec<KeyFigure> {
    let figure = |label: &str, value: String, detail: String, status| KeyFigure {
        label: label.to_owned(),
        value,
        detail,
        status,
    };
    let in_all = match backtest.firings.len() {
        0 => String::new(),
        _ => format!("for {} in all", format::duration(backtest.firing_time())),
    };
    let caught = Vec::from_iter(
        backtest
            .incidents
            .iter()
            .filter(|it| it.caught_at.is_some()),
    );
    let (tally, latest) = match (backtest.incidents.len(), caught.last()) {
        (0, _) => ("None".to_owned(), "there was no incident".to_owned()),
        (all, None) => (format!("0 of {all}"), String::new()),
        (1, Some(only)) => ("1 of 1".to_owned(), catch_phrase(only)),
        (all, Some(last)) => (
            format!("{} of {all}", caught.len()),
            format!("the last one {}", catch_phrase(last)),
        ),
    };
    let false_alarms = backtest.firings_without_incident();
    vec![
        figure(
            "Would have fired",
            format::capitalised(&times(backtest.firings.len())),
            in_all,
            None,
        ),
        figure("Incidents caught", tally, latest, None),
        figure(
            "With no incident",
            format::capitalised(&times(false_alarms)),
            String::new(),
            (false_alarms > 0).then_some(HealthStatus::Degraded),
        ),
        figure(
            "Tested on",
            format::duration(backtest.time_with_data()),
            format!(
                "with data, out of {}",
                format::duration(backtest.window.length())
            ),
            None,
        ),
    ]
}

fn latest_note(total: usize) -> String {
    if total > ROWS_SHOWN {
        return format!("The latest {ROWS_SHOWN} of {total}");
    }
    String::new()
}

fn tables(metric_view: &View, backtest: &Backtest, now: Time) -> Vec<StatusTable> {
    let incident_row = |incident: &TestedIncident| {
        let path = Place::Incident(incident.id.clone()).path();
        let doubt = if incident.is_unconfirmed {
            "Only this metric alerted, and nobody worked on it"
        } else {
            ""
        };
        let outcome = match incident.caught_at {
            Some(_) => state(
                HealthStatus::Healthy,
                format!("Caught {}", catch_phrase(incident)),
            ),
            None => state(HealthStatus::Degraded, "Missed"),
        };
        vec![
            link(&incident.title, path, doubt),
            text(moment(incident.opened_at, now)),
            outcome,
        ]
    };
    let firing_row = |firing: &Firing| {
        let Firing { from, to, .. } = *firing;
        let href = metric_view.with_window(Some(Window { from, to })).href();
        let mut length = format::duration(to - from);
        if firing.ongoing {
            length += ", and goes on";
        }
        let incident = backtest
            .incidents
            .iter()
            .find(|it| Some(&it.id) == firing.incident_id.as_ref());
        let incident = match incident {
            Some(it) => link(
                format::clip(&it.title, 40),
                Place::Incident(it.id.clone()).path(),
                "",
            ),
            None => state(HealthStatus::Degraded, "None"),
        };
        vec![
            link(moment(firing.fired_at, now), href, ""),
            text(length),
            incident,
        ]
    };
    let incidents = backtest
        .incidents
        .iter()
        .rev()
        .take(ROWS_SHOWN)
        .map(incident_row);
    let firings = backtest
        .firings
        .iter()
        .rev()
        .take(ROWS_SHOWN)
        .map(firing_row);
    let incidents = table(
        "Incidents",
        latest_note(backtest.incidents.len()),
        &["Incident", "Opened", "This rule"],
        incidents.collect(),
    );
    let firings = table(
        "When it would have fired",
        latest_note(backtest.firings.len()),
        &["Fires at", "Past the bound for", "Incident"],
        firings.collect(),
    );
    incidents.into_iter().chain(firings).collect()
}

async fn track_record(sitrep: &Sitrep, now: Time, rule: &Rule) -> Result<TrackRecord> {
    let backtest = sitrep.rules.backtest(now, rule, Freshness::Recent).await?;
    let metric_view = View {
        tab: Tab::Metrics,
        environment: rule.environment.clone(),
        metric: Some(rule.metric.clone()),
        filter: rule.filter.clone(),
        ..View::at(Place::Service(rule.service.clone()))
    };
    let mut warning = sitrep.rules.caveat(now, rule, &backtest).await?;
    if warning.is_none() && backtest.time_with_data() < SHORT {
        warning = Some("Less than a day has data, so the backtest may not have seen this service's daily peak or its night.".to_owned());
    }
    let has_data = !backtest.points.is_empty() || !backtest.firings.is_empty();
    Ok(TrackRecord {
        now,
        heading: "Backtest".to_owned(),
        source: Claim::new(
            "Open the metric",
            metric_view.with_window(Some(backtest.window)).href(),
        ),
        warning,
        figures: if has_data {
            figures(&backtest)
        } else {
            Vec::new()
        },
        chart: has_data.then(|| chart(rule, &backtest)),
        tables: if has_data {
            tables(&metric_view, &backtest, now)
        } else {
            Vec::new()
        },
    })
}

/// Backtests a rule that need not be saved.
pub async fn rule_preview(
    sitrep: &Sitrep,
    now: Time,
    definition: RuleDefinition,
) -> Result<RulePreview> {
    let definition = definition.tidied();
    let telemetry = &sitrep.telemetry;
    let service =
        telemetry.recorded_service(definition.environment.as_deref(), &definition.service);
    let ingested = telemetry.sources().metric_names(&service.await?.ids).await;
    let mut metrics = Vec::from_iter(Metric::derived());
    metrics.extend(ingested.unwrap_or_default().into_iter().map(Metric::from));
    metrics.push(definition.metric.clone());
    let mut options: Vec<(String, String)> = Vec::new();
    for metric in metrics {
        if options.iter().all(|(name, _)| name != metric.name()) {
            options.push((metric.name().to_owned(), metric.label().to_owned()));
        }
    }
    let unit = definition.metric.unit();
    let record = match Rule::new(definition) {
        Ok(rule) => track_record(sitrep, now, &rule).await,
        Err(problem) => Err(problem),
    };
    let chart = record.as_ref().ok().and_then(|it| it.chart.as_ref());
    let unit = chart
        .map_or(unit, |chart| &chart.unit)
        .replace(['{', '}'], "");
    match record {
        Err(problem) if problem.code == ErrorCode::Internal => Err(problem),
        record => Ok(RulePreview {
            record,
            metrics: options,
            unit,
        }),
    }
}

async fn new_rule(sitrep: &Sitrep, now: Time, view: &View) -> Result<RulePage> {
    let environments = sitrep.telemetry.environments().await?;
    let environment = environments.find(view.environment.as_deref())?;
    let choices = choices(sitrep, &environment, Some(view)).await?;
    let given = view.service.as_ref().filter(|name| *name != ALL_SERVICES);
    let Some(service) = given.or(choices.services.first()) else {
        return Err(Problem::not_found(
            "No telemetry has arrived yet",
            "The Connect page says how to send some.",
        ));
    };
    let mut definition = RuleDefinition {
        service: sitrep.telemetry.service(&environment, service).await?.name,
        environment: environment.name_in_url(),
        metric: view.metric.clone().unwrap_or(Metric::ErrorRate),
        filter: view.filter.clone(),
        op: Comparator::Above,
        value: 1.0,
        for_minutes: USUAL_MINUTES,
        severity: Severity::Sev2,
        title: None,
        runbook: None,
    };
    let history = sitrep
        .rules
        .history(now, &Rule::new(definition.clone())?, Freshness::Recent)
        .await;
    let points = history.as_ref().map_or(&[][..], |it| &it.series.points);
    (definition.op, definition.value) = starting_bound(&definition.metric, points);
    Ok(RulePage {
        now,
        title: "New alert rule".to_owned(),
        id: None,
        status: None,
        revision: None,
        state: None,
        history: String::new(),
        proposed_by: None,
        silence_link: None,
        preview: rule_preview(sitrep, now, definition.clone()).await?,
        definition,
        choices,
    })
}

fn history_of(record: &RuleRecord, now: Time) -> String {
    let Some(change) = &record.change else {
        return "This rule is in the settings file, and can be changed only there.".to_owned();
    };
    let (by, time) = (change.by.name(), moment(change.time, now));
    let mut text = match record.status {
        RuleStatus::Proposed => {
            return "It does nothing until a person accepts it. They can edit it first.".to_owned();
        }
        RuleStatus::Rejected => format!("Rejected by {by} at {time}."),
        RuleStatus::Paused | RuleStatus::Active => format!("Last changed by {by} at {time}."),
    };
    if let Some(proposal) = &record.proposal {
        if let (RuleStatus::Rejected, Some(note)) = (record.status, &proposal.note) {
            text += &format!(" “{note}”");
        }
        if let Ok(proposed) = Rule::new(proposal.as_proposed.clone())
            && proposed.identity() != record.rule.identity()
        {
            text += &format!(" It was proposed as “{}”.", proposed.name());
        }
    }
    text
}

pub async fn rule(sitrep: &Sitrep, now: Time, view: &View) -> Result<RulePage> {
    let Place::Rule(id) = &view.place else {
        return new_rule(sitrep, now, view).await;
    };
    let record = sitrep.rules.get(id).await?;
    let rule = &record.rule;
    let mut history = history_of(&record, now);
    let (status, label) = match record.status {
        RuleStatus::Proposed => (HealthStatus::NoData, "Proposed"),
        RuleStatus::Rejected => (HealthStatus::NoData, "Rejected"),
        RuleStatus::Paused => (HealthStatus::NoData, "Paused"),
        RuleStatus::Active => {
            let verdict = match sitrep.rules.last_verdict(rule) {
                Some(verdict) => verdict,
                None => sitrep.rules.judge_rule(now, rule).await,
            };
            if let RuleVerdict::NoData(reason) = &verdict {
                history += &format!(" It has no data: {reason}.");
            }
            verdict_state(Some(&verdict))
        }
    };
    let environment = sitrep
        .telemetry
        .environment_of(rule.environment.as_deref())
        .await?;
    let mut choices = choices(sitrep, &environment, None).await?;
    if !choices.services.contains(&rule.service) {
        choices.services.push(rule.service.clone());
    }
    let silence_link = silence_link(environment.name_in_url(), &rule.service, id.as_str());
    Ok(RulePage {
        now,
        title: rule.headline(),
        id: Some(id.clone()),
        status: Some(record.status),
        revision: record.change.as_ref().map(|change| change.revision),
        state: Some((status, label.to_owned())),
        history,
        proposed_by: record.proposal.clone().map(|it| (it.by, it.reason)),
        silence_link: (record.status == RuleStatus::Active).then_some(silence_link),
        preview: rule_preview(sitrep, now, rule.definition().clone()).await?,
        definition: rule.definition().clone(),
        choices,
    })
}
