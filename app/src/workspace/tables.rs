//! Tables of requests: by endpoint, by instance or by dependency.

use leptos::prelude::*;
use sitrep_model::Time;
use sitrep_model::page::{AnnotatedTable, RequestTable, TableCell, TableColumn, TableRow};

use crate::dashboards::Offers;
use crate::state::zone;
use crate::ui::{Card, Icon, health_class};

fn heading(column: TableColumn) -> AnyView {
    if column.href.is_empty() {
        return view! { <th scope="col">{column.label}</th> }.into_any();
    }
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

pub fn table_body(table: RequestTable, now: Time) -> AnyView {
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
    (body, more).into_any()
}

fn table(table: RequestTable, footnotes: Vec<String>, now: Time) -> AnyView {
    let footnotes = (!footnotes.is_empty())
        .then(|| view! { <p class="footnotes muted">{footnotes.join(" ")}</p> });
    let aside = table
        .group_by
        .clone()
        .and_then(Offers::table_link)
        .into_any();
    view! {
        <Card heading=table.title.clone() remark=table.note.clone() aside>
            {table_body(table, now)}
            {footnotes}
        </Card>
    }
    .into_any()
}

pub fn request_tables(tables: Vec<RequestTable>, now: Time) -> AnyView {
    let tables = tables.into_iter().map(|it| table(it, Vec::new(), now));
    tables.collect_view().into_any()
}

pub fn annotated_table(annotated: AnnotatedTable, now: Time) -> AnyView {
    table(annotated.table, annotated.footnotes, now)
}
