//! Rows and columns: as they are for a query's result, and formatted for the report's reader.

use leptos::prelude::*;
use serde_json::Value;
use sitrep_model::{Attachment, Table, cell_text, format, heading};

/// A cell this long, such as a time, stays on one line.
const UNBROKEN: usize = 24;

fn row(cells: &[Value], texts: impl IntoIterator<Item = String>) -> AnyView {
    let cell = |(cell, text): (&Value, String)| {
        let is_short = text.len() <= UNBROKEN;
        view! {
            <td class:number=cell.is_number() class:short=is_short>
                {text}
            </td>
        }
    };
    view! { <tr>{cells.iter().zip(texts).map(cell).collect_view()}</tr> }.into_any()
}

fn plain_row(cells: &[Value]) -> AnyView {
    row(cells, cells.iter().map(cell_text))
}

/// Each heading has a line in small print under it, which may be empty.
fn frame(table: &Table, headings: Vec<(String, &'static str)>, rows: Vec<AnyView>) -> AnyView {
    let is_number = |column: usize| {
        let mut rows = table.rows.iter();
        rows.any(|row| row.get(column).is_some_and(Value::is_number))
    };
    let head = |(column, (name, small)): (usize, (String, &'static str))| {
        view! {
            <th scope="col" class:number=is_number(column)>
                {name}
                <small>{small}</small>
            </th>
        }
    };
    view! {
        <div class="rows" tabindex="0">
            <table>
                <thead>
                    <tr>{headings.into_iter().enumerate().map(head).collect_view()}</tr>
                </thead>
                <tbody>{rows}</tbody>
            </table>
        </div>
    }
    .into_any()
}

fn with_count(table: &Table, frame: AnyView) -> AnyView {
    let count = format!("{} of {} rows", table.rows.len(), table.total);
    let cut = (table.total > table.rows.len()).then(|| view! { <p class="cut">{count}</p> });
    (frame, cut).into_any()
}

pub fn plain(table: &Table) -> AnyView {
    let headings = table.columns.iter().map(|name| (name.clone(), ""));
    let rows = table.rows.iter().map(|cells| plain_row(cells));
    with_count(table, frame(table, headings.collect(), rows.collect()))
}

pub fn formatted(table: &Table) -> AnyView {
    let headings = table.columns.iter().map(|name| (heading(name), ""));
    let rows = table.rows.iter().zip(table.formatted_rows());
    let rows = rows.map(|(cells, texts)| row(cells, texts));
    with_count(table, frame(table, headings.collect(), rows.collect()))
}

pub fn first_and_last_rows(attachment: &Attachment) -> Vec<AnyView> {
    let table = &attachment.preview.table;
    let mut rows = Vec::from_iter(table.rows.iter().map(|cells| plain_row(cells)));
    let between = table.total - table.rows.len() - attachment.last_rows.len();
    if between > 0 {
        let gap = view! {
            <tr>
                <td class="muted" colspan=table.columns.len()>
                    {format::count(between, "more row")}
                </td>
            </tr>
        };
        rows.push(gap.into_any());
    }
    rows.extend(attachment.last_rows.iter().map(|cells| plain_row(cells)));
    rows
}

pub fn attached(attachment: &Attachment) -> AnyView {
    let sheet = &attachment.preview;
    let kinds = sheet.kinds.iter().map(|kind| kind.name());
    let headings = sheet.table.columns.iter().cloned().zip(kinds).collect();
    frame(&sheet.table, headings, first_and_last_rows(attachment))
}
