//! The Alerts page: what fires, what waits for a person, the rules, the objectives and the silences.

use sitrep_model::alerting::{AlertsPage, RuleStatus, Silence, SilenceRow, SilenceScope, Slo};
use sitrep_model::page::{StatusCell, StatusTable};
use sitrep_model::{
    ALL_SERVICES, Alert, AlertSource, HealthStatus, Place, Result, Time, View, format,
    in_environment,
};

use super::cells::{choices, link, moment, silence_link, state, table, text, verdict_state};
use super::slo::budget_status;
use crate::alerts::{FiringAlert, covers};
use crate::rules::{RuleRecord, RuleVerdict};
use crate::sitrep::Sitrep;
use crate::slos::share_text;

const FIRING_SHOWN: u32 = 100;

fn firing_row(
    FiringAlert { alert, incident }: &FiringAlert,
    is_silenced: bool,
    now: Time,
) -> Vec<StatusCell> {
    let service = alert.service.clone() + &in_environment(alert.environment.as_deref());
    let origin = match (alert.source, alert.fired_by()) {
        (AlertSource::Slo, Some(id)) => Some(Place::Slo(id.into()).path()),
        (_, Some(id)) => Some(Place::Rule(id.into()).path()),
        _ => None,
    };
    let name = StatusCell {
        href: origin,
        detail: format!("{service} · {}", alert.source.label()),
        ..text(alert.headline())
    };
    let since = text(moment(alert.started_at, now));
    let Some((id, title)) = incident else {
        return vec![
            name,
            state(HealthStatus::NoData, "Silenced"),
            since,
            text("None"),
            text(""),
        ];
    };
    let key = alert.fired_by().unwrap_or(&alert.name);
    let mut action = text("Silenced");
    if !is_silenced {
        action = link(
            "Silence",
            silence_link(alert.environment.clone(), &alert.service, key),
            "",
        );
    }
    vec![
        name,
        state(HealthStatus::Critical, alert.severity.name()),
        since,
        link(
            format::clip(title, 28),
            Place::Incident(id.clone()).path(),
            "",
        ),
        action,
    ]
}

fn proposal_row(record: &RuleRecord, now: Time) -> Option<Vec<StatusCell>> {
    let proposal = record.proposal.as_ref()?;
    let path = Place::Rule(record.id.clone()).path();
    Some(vec![
        link(record.rule.headline(), path, &proposal.backtest),
        text(format::clip(&proposal.by.to_string(), 60)),
        text(moment(record.change.as_ref()?.time, now)),
    ])
}

fn rule_row(
    sitrep: &Sitrep,
    record: &RuleRecord,
    firing: &[FiringAlert],
) -> (HealthStatus, Vec<StatusCell>) {
    let RuleRecord { id, rule, .. } = record;
    let verdict = sitrep.rules.last_verdict(rule);
    let is_held =
        |it: &FiringAlert| it.incident.is_none() && it.alert.fired_by() == Some(id.as_str());
    let (status, label) = match record.status {
        RuleStatus::Paused => (HealthStatus::NoData, "Paused"),
        _ if firing.iter().any(is_held) => (HealthStatus::NoData, "Silenced"),
        _ => verdict_state(verdict.as_ref()),
    };
    let mut details = Vec::from_iter(rule.title.is_some().then(|| rule.name()));
    if let (RuleStatus::Active, Some(RuleVerdict::NoData(reason))) = (record.status, verdict) {
        details.push(format::clip(&reason, 120));
    }
    let origin = match (&record.proposal, &record.change) {
        (Some(proposal), _) => format!("Proposed by {}", proposal.by.name()),
        (None, Some(change)) => format!("Saved by {}", change.by.name()),
        (None, None) => "Settings file".to_owned(),
    };
    let cells = vec![
        link(
            rule.headline(),
            Place::Rule(id.clone()).path(),
            details.join(" · "),
        ),
        state(status, label),
        text(rule.severity.name()),
        text(format::clip(&origin, 40)),
    ];
    (status, cells)
}

async fn slo_row(sitrep: &Sitrep, now: Time, slo: &Slo) -> Result<Vec<StatusCell>> {
    let name = link(
        slo.name(),
        Place::Slo(slo.id.clone()).path(),
        slo.statement(),
    );
    let budget = sitrep.slos.budget(now, slo).await?;
    let Some(budget) = budget.filter(|_| slo.is_backfilled) else {
        let label = if slo.is_backfilled {
            "No requests"
        } else {
            "Counting"
        };
        return Ok(vec![name, state(HealthStatus::NoData, label), text("")]);
    };
    let left = StatusCell {
        percent: Some(budget.left_percent().max(0.0).round() as u32),
        status: Some(budget_status(&budget)),
        detail: if budget.is_estimated { "estimated" } else { "" }.to_owned(),
        ..text(format::capitalised(&budget.left_text()))
    };
    let good = StatusCell {
        status: budget.is_missed(slo).then_some(HealthStatus::Degraded),
        ..text(share_text(slo, budget.counts).unwrap_or_default())
    };
    Ok(vec![name, left, good])
}

fn silence_row(silence: &Silence, records: &[RuleRecord], slos: &[Slo]) -> SilenceRow {
    let scope = silence
        .alert
        .as_deref()
        .and_then(|key| name_of(key, records, slos));
    SilenceRow {
        id: silence.id.clone(),
        scope: scope.unwrap_or_else(|| format::capitalised(&silence.scope())),
        detail: format!("{}: {}", silence.by.name(), silence.reason),
        until: silence.until,
    }
}

/// Returns the name of the rule or the objective with that id.
fn name_of(id: &str, records: &[RuleRecord], slos: &[Slo]) -> Option<String> {
    let rule = records
        .iter()
        .find(|it| it.id == id)
        .map(|it| it.rule.headline());
    rule.or_else(|| slos.iter().find(|it| it.id == id).map(Slo::name))
}

fn silence_scope(view: &View, records: &[RuleRecord], slos: &[Slo]) -> Option<SilenceScope> {
    let service = Some(view.service.clone()?).filter(|name| name != ALL_SERVICES);
    let alert = view.query.clone().filter(|_| service.is_some());
    let title = match (&alert, &service) {
        (Some(key), Some(service)) => match name_of(key, records, slos) {
            Some(name) => format!("Silence “{name}”"),
            None => format!("Silence {key} on {service}"),
        },
        _ => "Silence all alerts of a service".to_owned(),
    };
    Some(SilenceScope {
        service,
        alert,
        title,
    })
}

pub async fn alerts(sitrep: &Sitrep, now: Time, view: &View) -> Result<AlertsPage> {
    let environments = sitrep.telemetry.environments().await?;
    let environment = environments.find(view.environment.as_deref())?;
    let records = sitrep.rules.list().await?;
    let slos = sitrep.slos.list().await?;
    let (firing, firing_total) = sitrep.alerts.all_firing(FIRING_SHOWN).await?;
    let mut tables: Vec<StatusTable> = Vec::new();

    let note = match firing.len() {
        shown if shown < firing_total => format!("The first {shown} of {firing_total}"),
        _ => String::new(),
    };
    let silences = sitrep.alerts.silences(now).await?;
    let is_silenced = |alert: &Alert| {
        let environment = environments.of(alert.environment.as_deref());
        silences.iter().any(|it| covers(it, &environment, alert))
    };
    let rows = firing
        .iter()
        .map(|it| firing_row(it, is_silenced(&it.alert), now))
        .collect();
    tables.extend(table(
        "Firing",
        note,
        &["Alert", "State", "Since", "Incident", "Action"],
        rows,
    ));

    let waiting = records
        .iter()
        .filter(|it| it.status == RuleStatus::Proposed);
    let rows = waiting
        .rev()
        .filter_map(|it| proposal_row(it, now))
        .collect();
    let note = "Each does nothing until a person accepts it".to_owned();
    tables.extend(table(
        "Proposed rules",
        note,
        &["Rule", "Proposed by", "When"],
        rows,
    ));

    let adopted = records.iter().filter(|it| it.is_adopted());
    let mut rules = Vec::from_iter(adopted.map(|it| rule_row(sitrep, it, &firing)));
    rules.sort_by_key(|(status, _)| *status);
    let has_rules = !rules.is_empty() || !slos.is_empty();
    let rows = rules.into_iter().map(|(_, cells)| cells).collect();
    tables.extend(table(
        "Rules",
        String::new(),
        &["Rule", "State", "Severity", "From"],
        rows,
    ));

    let mut rows = Vec::new();
    for slo in &slos {
        rows.push(slo_row(sitrep, now, slo).await?);
    }
    tables.extend(table(
        "SLOs",
        String::new(),
        &["Objective", "Error budget", "Good requests"],
        rows,
    ));

    let silencing = silence_scope(view, &records, &slos);
    let mut choices = choices(sitrep, &environment, Some(view)).await?;
    if silencing
        .as_ref()
        .is_some_and(|scope| scope.alert.is_some())
    {
        choices.environments.clear();
    }
    Ok(AlertsPage {
        now,
        choices,
        tables,
        is_firing: firing_total > 0,
        has_rules,
        silences: silences
            .iter()
            .map(|it| silence_row(it, &records, &slos))
            .collect(),
        silencing,
    })
}
