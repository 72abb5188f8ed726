//! An incident's alerts.

use leptos::prelude::*;
use sitrep_model::{Alert, AlertList, Time, Window, format};

use crate::state::zone;
use crate::ui::{Card, attribute_list, keyed, outside_link, time};

/// The row says these in other ways.
const IMPLIED_LABELS: [&str; 3] = ["alertname", "service", "severity"];

pub fn alert_tally(AlertList { total, firing, .. }: &AlertList) -> String {
    match (*firing, total - firing) {
        (_, 0) => format!("{} firing", format::count(*firing, "alert")),
        (0, resolved) => format!("{} resolved", format::count(resolved, "alert")),
        (_, resolved) => format!(
            "{} firing, {resolved} resolved",
            format::count(*firing, "alert")
        ),
    }
}

pub fn alerts(alerts: AlertList, incident_is_open: bool, now: Time) -> Option<AnyView> {
    if alerts.total == 0 {
        return None;
    }
    let remark = if alerts.items.len() < alerts.total {
        Some(format!("Showing the first {}", alerts.items.len()))
    } else {
        (alerts.firing == 0 && incident_is_open)
            .then(|| "The incident stays open until you resolve it".to_owned())
    };
    let heading = alert_tally(&alerts);
    // Keyed by all that a row shows, so that the one a person has opened stays open as others arrive.
    let day = zone().day(now);
    let several = alerts.services.len() > 1;
    let entry = |alert: Alert| {
        (
            format!("{day} {several} {alert:?}"),
            row(alert, several, now),
        )
    };
    let rows = keyed(alerts.items.into_iter().map(entry));
    let card = view! {
        <Card heading remark=remark.unwrap_or_default()>
            <ul class="alerts" aria-label="Alerts">
                {rows}
            </ul>
        </Card>
    };
    Some(card.into_any())
}

fn row(alert: Alert, has_several_services: bool, now: Time) -> AnyView {
    let headline = alert.headline().to_owned();
    let status = alert.status();
    let Alert {
        source,
        name,
        description,
        value,
        labels,
        link,
        runbook,
        acknowledged_by,
        service,
        started_at,
        resolved_at,
        ..
    } = alert;
    let telling = labels
        .iter()
        .filter(|(key, _)| !IMPLIED_LABELS.contains(&key.as_str()));
    let brief: Vec<String> = (has_several_services.then_some(service).into_iter())
        .chain(acknowledged_by.map(|name| format!("Acknowledged by {name}")))
        .chain((name != headline).then_some(name))
        .chain(value.clone())
        .chain(telling.map(|(key, text)| format!("{key}={text}")))
        .collect();
    let (class, label, period) = match resolved_at {
        Some(to) => {
            let period = Window {
                from: started_at,
                to,
            };
            ("health healthy", "Resolved", zone().window(period, now))
        }
        None => {
            let since = format!("since {}", zone().at(started_at, now));
            ("health critical", "Firing", since)
        }
    };
    let origin = match link {
        Some(href) => outside_link("origin", href, source.label()),
        None => view! { <span class="origin muted">{source.label()}</span> }.into_any(),
    };
    view! {
        <li class=status>
            <details>
                <summary>
                    <span class=class>{label}</span>
                    <span class="what">
                        <strong>{headline}</strong>
                        <span class="muted">{brief.join(" · ")}</span>
                    </span>
                    {time(started_at, period)}
                </summary>
                <div class="stack">
                    {description.map(|text| view! { <p class="prose">{text}</p> })}
                    {value
                        .map(|text| {
                            view! {
                                <p class="prose">
                                    <span class="muted">"Measured "</span>
                                    {text}
                                </p>
                            }
                        })} {attribute_list(labels)}
                </div>
            </details>
            {runbook.map(|href| outside_link("origin runbook", href, "Runbook"))}
            {origin}
        </li>
    }
    .into_any()
}
