//! A plan's forecast: before the decision, and beside what then happened.

use leptos::prelude::*;
use sitrep_model::{
    Approval, CheckResult, Forecast, ForecastVerdict, Plan, PlanStep, RiskKind, format,
};

use crate::state::Times;

/// Returns a sentence with its times in the person's zone, and a link to its evidence.
fn cited(forecast: &Forecast, text: &str, link: &str) -> AnyView {
    let text = Times::get().shown.read().localise(text, forecast.made_at);
    view! {
        {text}
        " "
        <a class="evidence-link" href=link.to_owned()>
            "Evidence"
        </a>
    }
    .into_any()
}

fn verdict_tag(forecast: &Forecast) -> AnyView {
    let class = match forecast.verdict {
        ForecastVerdict::LikelyToHelp => "tag verdict good",
        ForecastVerdict::UnlikelyToHelp => "tag verdict degraded",
        ForecastVerdict::Unknown => "tag",
    };
    view! { <span class=class>{forecast.verdict.label()}</span> }.into_any()
}

/// Says for each step whether it will help.
pub fn outlooks(plan: &Plan) -> AnyView {
    let outlook = |step: &PlanStep| {
        let forecast = step.forecast.as_ref()?;
        let service =
            (plan.steps.len() > 1).then(|| format!("{}: ", step.command.rollback.service));
        Some(view! {
            <p>
                {verdict_tag(forecast)} " " <strong>{service}</strong>
                {cited(forecast, &forecast.text, &forecast.link)}
            </p>
        })
    };
    plan.steps.iter().map(outlook).collect_view().into_any()
}

pub fn risks(plan: &Plan) -> AnyView {
    if plan.risks().next().is_none() {
        return view! { <p class="muted">"Nothing that the telemetry shows."</p> }.into_any();
    }
    let mut rows = Vec::new();
    for forecast in plan.forecasts() {
        for risk in &forecast.risks {
            let class = match risk.kind {
                RiskKind::Unknown => "muted",
                _ => "notice",
            };
            rows.push(view! { <p class=class>{cited(forecast, &risk.text, &risk.link)}</p> });
        }
    }
    rows.into_any()
}

/// Recalls the forecast of a plan that has run, and says whether it was met.
pub fn in_hindsight(approval: &Approval) -> Option<AnyView> {
    let forecast = approval.plan()?.forecast()?;
    let heading = match approval.is_forecast_met() {
        Some(true) => "Forecast met",
        Some(false) => "Forecast missed",
        None => "Forecast",
    };
    let verdict = forecast.verdict.label().to_lowercase();
    // Its figures stand in the table, beside those that were measured.
    let reason = if forecast.expected.is_empty() {
        forecast.text.as_str()
    } else {
        ""
    };
    let view = view! {
        <p class="hindsight">
            <strong>{heading}</strong>
            {format!(": {verdict}. ")}
            <span class="muted">{cited(forecast, reason, &forecast.link)}</span>
        </p>
    };
    Some(view.into_any())
}

/// Shows the figure that was forecast for a check, if one was.
pub fn expected_for(approval: &Approval, result: &CheckResult) -> Option<AnyView> {
    let check = &result.check;
    let mut all = approval.plan()?.forecast()?.expected.iter();
    let expected = all.find(|it| {
        it.service == check.service && it.metric == check.metric && check.filter.is_empty()
    })?;
    let text = format!("forecast {}", format::value(expected.value, &result.unit));
    Some(view! { <span class="expected muted">{text}</span> }.into_any())
}
