//! Tables of requests: by endpoint, by instance or by dependency.

use leptos::prelude::*;
use sitrep_model::Time;
use sitrep_model::page::{RequestTable, TableCell, TableColumn, TableRow};

use crate::state::zone;
use crate::ui::{Card, Icon, health_class};

fn heading(column: TableColumn) -> AnyView {
    let arrow = column.sorted.is_some().then(|| Icon::Down.view());
    view! {
        <th scope="col" aria-sort=column.sorted>
            <a href=column.href data-noscroll title="Sort by this column">
                {column.label}
                {arrow}
            </a>
        </th>
    }
    .into_any()
}

fn cell(cell: TableCell) -> AnyView {
    view! {
        <td class=format!("number {}", health_class(cell.status))>
            <span class="muted">{cell.change}</span>
            <a href=cell.href title="Show the traces">
                {cell.figure}
            </a>
        </td>
    }
    .into_any()
}

fn table(table: RequestTable, now: Time) -> AnyView {
    let row = |row: TableRow| {
        let gone = row
            .last_seen
            .map(|time| format!("last seen {}", zone().near(time, now)));
        view! {
            <tr>
                <th scope="row">
                    <a href=row.href>{row.name}</a>
                    <span class="muted">{row.detail}</span>
                    {gone.map(|text| view! { <span class="tag">{text}</span> })}
                </th>
                {row.cells.into_iter().map(cell).collect_view()}
            </tr>
        }
    };
    let rows: Vec<_> = table.rows.into_iter().map(row).collect();
    let label = table.title.clone();
    let body = (!rows.is_empty()).then(|| {
        view! {
            <div class="requests-table">
                <table aria-label=label>
                    <thead>
                        <tr>{table.columns.into_iter().map(heading).collect_view()}</tr>
                    </thead>
                    <tbody>{rows}</tbody>
                </table>
            </div>
        }
    });
    let more = table.more.map(|href| {
        view! {
            <a class="row more" href=href data-noscroll>
                "Show all"
            </a>
        }
    });
    view! {
        <Card heading=table.title remark=table.note>
            {body}
            {more}
        </Card>
    }
    .into_any()
}

pub fn request_tables(tables: Vec<RequestTable>, now: Time) -> AnyView {
    let tables = tables.into_iter().map(|it| table(it, now));
    tables.collect_view().into_any()
}
