//! A table of nodes, workloads, pods or events.

use leptos::prelude::*;
use sitrep_model::Time;
use sitrep_model::page::{StatusCell, StatusTable};

use super::{Card, health_class};
use crate::state::zone;

fn content(cell: StatusCell, now: Time) -> AnyView {
    let state = cell.status.map(health_class).unwrap_or_default();
    let text = zone().localise(&cell.text, now);
    let main = match (cell.href, cell.percent) {
        (Some(href), _) => view! { <a href=href>{text}</a> }.into_any(),
        (None, Some(percent)) => view! {
            <span class=format!("used {state}")>
                <meter
                    max="100"
                    value=percent
                    aria-label=format!("{percent}% of the limit")
                ></meter>
                {text}
            </span>
        }
        .into_any(),
        _ => {
            let class = cell.status.map(|_| format!("health {state}"));
            view! { <span class=class>{text}</span> }.into_any()
        }
    };
    view! {
        {main}
        <span class="muted">{cell.detail}</span>
    }
    .into_any()
}

fn table(table: StatusTable, now: Time) -> AnyView {
    let row = |cells: Vec<StatusCell>| {
        let mut contents = cells.into_iter().map(|cell| content(cell, now));
        let name = contents.next();
        view! {
            <tr>
                <th scope="row">{name}</th>
                {contents.map(|content| view! { <td>{content}</td> }).collect_view()}
            </tr>
        }
    };
    let heading = |name: String| view! { <th scope="col">{name}</th> };
    let headings = table.columns.into_iter().map(heading).collect_view();
    let rows = table.rows.into_iter().map(row).collect_view();
    let label = table.title.clone();
    view! {
        <Card heading=table.title remark=table.note>
            <div class="status-table" tabindex="0" role="group" aria-label=label>
                <table>
                    <thead>
                        <tr>{headings}</tr>
                    </thead>
                    <tbody>{rows}</tbody>
                </table>
            </div>
        </Card>
    }
    .into_any()
}

pub fn status_tables(tables: Vec<StatusTable>, now: Time) -> AnyView {
    let tables = tables.into_iter().map(|it| table(it, now));
    tables.collect_view().into_any()
}
