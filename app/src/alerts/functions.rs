//! The server functions of these pages.

#![expect(clippy::too_many_arguments, reason = "each is a field of a form")]

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use sitrep_model::alerting::{AlertsPage, RuleAction, RulePage, RulePreview, SloPage};
use sitrep_model::{Comparator, RuleId, Severity, SloId};
#[cfg(feature = "ssr")]
use {
    crate::server::{note_from, request},
    sitrep_core::alerts::NewSilence,
    sitrep_core::pages,
    sitrep_model::alerting::{Indicator, RuleDefinition, SloTarget},
    sitrep_model::{Filter, MINUTE, Place, Problem},
};

use crate::codec::JsonReply;
use crate::reply::{Answer, Done, Next, ReadAnswer, Reply};

/// The reply of a write: the id of what it changed, and the page that shows the result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changed {
    id: String,
    next: String,
}

impl Reply for Changed {
    fn next(&self) -> Next {
        Next::Open(self.next.clone())
    }
}

#[cfg(feature = "ssr")]
fn changed(id: impl ToString, place: Place) -> Answer<Changed> {
    Ok(Changed {
        id: id.to_string(),
        next: place.path(),
    })
}

#[cfg(feature = "ssr")]
fn filter_from(text: Option<String>) -> Result<Filter, Problem> {
    text.unwrap_or_default().parse().map_err(|cause| {
        let hint = r#"Write matchers such as http.route="/cart", with commas between."#;
        Problem::invalid(format!("The filter cannot be read: {cause}"), hint)
    })
}

#[server(prefix = "/ui", endpoint = "read/alerts", output = JsonReply)]
pub async fn load_alerts(url: String) -> ReadAnswer<AlertsPage> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().data_time;
    request
        .read(pages::alerts(&request.sitrep, now, &view))
        .await
}

#[server(prefix = "/ui", endpoint = "read/rule", output = JsonReply)]
pub async fn load_rule(url: String) -> ReadAnswer<RulePage> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().data_time;
    request.read(pages::rule(&request.sitrep, now, &view)).await
}

/// Backtests what a rule's form holds. `form` is its fields, encoded as a query.
#[server(prefix = "/ui", endpoint = "read/backtest", output = JsonReply)]
pub async fn load_backtest(form: String) -> ReadAnswer<RulePreview> {
    let request = request();
    let read = async {
        let definition = serde_urlencoded::from_str(&form).map_err(|cause| {
            let message = format!("The rule cannot be tested yet: {cause}");
            Problem::invalid(
                message,
                "It needs a bound, whole minutes, and a filter that is complete or empty.",
            )
        })?;
        pages::rule_preview(&request.sitrep, request.clock().data_time, definition).await
    };
    request.read(read).await
}

#[server(prefix = "/ui", endpoint = "read/slo", output = JsonReply)]
pub async fn load_slo(url: String) -> ReadAnswer<SloPage> {
    let request = request();
    let view = request.view(&url)?;
    let now = request.clock().data_time;
    request.read(pages::slo(&request.sitrep, now, &view)).await
}

/// Without an id it creates a rule. With a proposal's id it accepts that proposal, as it is given here.
#[server(prefix = "/ui", endpoint = "rules/save", output = JsonReply)]
pub async fn save_rule(
    id: Option<RuleId>,
    revision: Option<u32>,
    service: String,
    environment: Option<String>,
    metric: String,
    filter: Option<String>,
    op: Comparator,
    value: f64,
    for_minutes: u32,
    severity: Option<Severity>,
    title: Option<String>,
    runbook: Option<String>,
) -> Answer<Changed> {
    let request = request();
    let definition = RuleDefinition {
        service,
        environment,
        metric: metric.into(),
        filter: filter_from(filter)?,
        op,
        value,
        for_minutes,
        severity: severity.unwrap_or(Severity::Sev2),
        title,
        runbook,
    };
    let rules = &request.sitrep.rules;
    let saved = rules.save(
        request.clock(),
        request.person()?,
        id.as_ref(),
        revision,
        definition,
    );
    let id = saved.await?.id;
    changed(&id, Place::Rule(id.clone()))
}

#[server(prefix = "/ui", endpoint = "rules/act", output = JsonReply)]
pub async fn act_on_rule(id: RuleId, act: RuleAction, note: Option<String>) -> Answer<Changed> {
    let request = request();
    let rules = &request.sitrep.rules;
    rules
        .act(
            request.clock(),
            request.person()?,
            &id,
            act,
            note_from(note)?,
        )
        .await?;
    match act {
        RuleAction::Remove | RuleAction::Reject => changed(id, Place::Alerts),
        _ => changed(&id, Place::Rule(id.clone())),
    }
}

#[server(prefix = "/ui", endpoint = "silences/create", output = JsonReply)]
pub async fn create_silence(
    service: String,
    environment: Option<String>,
    alert: Option<String>,
    minutes: u32,
    reason: String,
) -> Answer<Changed> {
    let request = request();
    let new = NewSilence {
        service,
        environment,
        alert,
        length: MINUTE * i64::from(minutes),
        reason,
    };
    let alerts = &request.sitrep.alerts;
    let silence = alerts
        .silence(request.clock(), request.person()?, new)
        .await?;
    changed(silence.id, Place::Alerts)
}

#[server(prefix = "/ui", endpoint = "silences/end", output = JsonReply)]
pub async fn end_silence(id: String) -> Answer<Done> {
    let request = request();
    let alerts = &request.sitrep.alerts;
    alerts
        .end_silence(request.clock(), request.person()?, &id)
        .await?;
    Ok(Done {})
}

#[server(prefix = "/ui", endpoint = "slos/create", output = JsonReply)]
pub async fn create_slo(
    service: String,
    environment: Option<String>,
    filter: Option<String>,
    latency_ms: Option<f64>,
    objective: f64,
    period_days: Option<u32>,
    alerts: Option<bool>,
    title: Option<String>,
) -> Answer<Changed> {
    let request = request();
    let indicator = Indicator {
        service,
        environment,
        filter: filter_from(filter)?,
        latency_ms,
    };
    let target = SloTarget {
        title,
        objective,
        period_days: period_days.unwrap_or(SloTarget::USUAL_DAYS),
        alerts: alerts.unwrap_or(true),
    };
    let slos = &request.sitrep.slos;
    let slo = slos
        .create(request.clock(), request.person()?, indicator, target)
        .await?;
    changed(&slo.id, Place::Slo(slo.id.clone()))
}

#[server(prefix = "/ui", endpoint = "slos/edit", output = JsonReply)]
pub async fn edit_slo(
    id: SloId,
    revision: Option<u32>,
    objective: f64,
    period_days: u32,
    alerts: bool,
    title: Option<String>,
) -> Answer<Done> {
    let request = request();
    let target = SloTarget {
        title,
        objective,
        period_days,
        alerts,
    };
    let slos = &request.sitrep.slos;
    slos.edit(request.clock(), request.person()?, &id, revision, target)
        .await?;
    Ok(Done {})
}

#[server(prefix = "/ui", endpoint = "slos/remove", output = JsonReply)]
pub async fn remove_slo(id: SloId) -> Answer<Changed> {
    let request = request();
    let slos = &request.sitrep.slos;
    slos.remove(request.clock(), request.person()?, &id).await?;
    changed(id, Place::Alerts)
}
