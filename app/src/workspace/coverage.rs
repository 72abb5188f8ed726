//! Which signals of which services someone has looked at.

use leptos::prelude::*;
use sitrep_model::page::{Frame, Overview};
use sitrep_model::{Actor, Coverage, Incident, Tab, format};

use crate::ui::{Card, actor_icon};

const SERVICES_SHOWN: usize = 14;

fn cell(service: &str, tab: Tab, actors: &[Actor], frame: &Frame) -> AnyView {
    let names: Vec<String> = actors.iter().map(Actor::to_string).collect();
    let who = if names.is_empty() {
        "nobody has looked".to_owned()
    } else {
        names.join(", ")
    };
    let label = format!("{} of {service}: {who}", tab.label());
    let mut view = frame.view.linked_to(tab);
    view.service = Some(service.to_owned());
    let icons = actors.iter().take(3).map(|it| actor_icon(it).view());
    view! {
        <td>
            <a
                class:examined=!actors.is_empty()
                href=view.href()
                title=label.clone()
                aria-label=label
            >
                {icons.collect_view()}
            </a>
        </td>
    }
    .into_any()
}

pub fn coverage(overview: &Overview, incident: &Incident, frame: &Frame) -> AnyView {
    let suspects = overview.brief.iter().flat_map(|brief| &brief.suspects);
    let mut foremost = vec![&incident.service];
    foremost.extend(suspects.map(|suspect| &suspect.service));
    let mut grid: Vec<&Coverage> = overview.coverage.iter().collect();
    grid.sort_by_key(|row| {
        let rank = foremost.iter().position(|name| **name == row.service);
        rank.unwrap_or(usize::MAX)
    });
    let cells = grid.iter().flat_map(|row| &row.examined_by);
    let unexamined = cells.filter(|actors| actors.is_empty()).count();
    let omitted = grid.len().saturating_sub(SERVICES_SHOWN);
    let more =
        (omitted > 0).then(|| format!(" {} not shown.", format::count(omitted, "more service")));
    let row = |row: &Coverage| {
        let signals = Coverage::SIGNALS.into_iter().zip(&row.examined_by);
        let cells = signals.map(|(tab, actors)| cell(&row.service, tab, actors, frame));
        view! {
            <tr>
                <th scope="row">{row.service.clone()}</th>
                {cells.collect_view()}
            </tr>
        }
    };
    let rows = grid
        .into_iter()
        .take(SERVICES_SHOWN)
        .map(row)
        .collect_view();
    let heads = ["Service", "Metrics", "Traces", "Logs", "Changes"]
        .map(|signal| view! { <th scope="col">{signal}</th> })
        .collect_view();
    view! {
        <Card heading="Who has looked where" remark=format!("{unexamined} not examined")>
            <table class="coverage" aria-label="Who has looked where">
                <thead>
                    <tr>{heads}</tr>
                </thead>
                <tbody>{rows}</tbody>
            </table>
            <p class="padded footnote">
                "A tool call counts, and so does a view saved as evidence."{more}
            </p>
        </Card>
    }
    .into_any()
}
