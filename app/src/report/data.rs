//! The report's Data pane: attached tables, and the views of the telemetry.

use leptos::prelude::*;
use sitrep_model::page::Report;
use sitrep_model::{Attachment, Permission, Sheet, format};

use super::exhibit::table;
use super::functions::SettleTable;
use super::query::Query;
use super::{IncidentField, route};
use crate::ui::{Card, Confirm, Form, FormAction, Hidden, RouteForm, Rows, Select, options};

const DATE_ORDERS: [(&str, &str); 3] = [
    ("", "As the file shows"),
    ("day_first", "Day first, 31/12"),
    ("month_first", "Month first, 12/31"),
];
const DECIMAL_MARKS: [(&str, &str); 3] = [
    ("", "As the file shows"),
    ("point", "Decimal point, 1,234.5"),
    ("comma", "Decimal comma, 1.234,5"),
];

#[component]
pub fn DataPane(report: Memo<Report>) -> impl IntoView {
    let settle = FormAction::<SettleTable>::new();
    let view_row = |sheet: &Sheet| {
        view! {
            <div class="row">
                <span class="what">
                    <code>{sheet.signature()}</code>
                    <span class="muted">{sheet.notes.join(" ")}</span>
                </span>
            </div>
        }
    };
    view! {
        <Query report />
        <Rows
            each=move || report.read().attachments.clone()
            key=|it| format!("{} {}", it.id, it.is_attached)
            let:attachment
        >
            <AttachedTable attachment=attachment.get_untracked() report settle />
        </Rows>
        <Card heading="Attach a table" remark="Orders or customers, say. Up to 10 MiB">
            <Upload report />
        </Card>
        <Card heading="Views of the telemetry" remark="The incident, and the hour before it">
            {move || report.read().views.iter().map(view_row).collect_view()}
        </Card>
    }
}

#[component]
fn AttachedTable(
    attachment: Attachment,
    report: Memo<Report>,
    settle: FormAction<SettleTable>,
) -> impl IntoView {
    let Attachment {
        id,
        preview,
        is_attached,
        added_by,
    } = attachment;
    let name = preview.name.clone();
    let label = if is_attached {
        name.clone()
    } else {
        format!("Preview of {name}")
    };
    let buttons = if is_attached {
        let confirmation = format!("remove-table-{id}");
        view! {
            <button type="button" class="button" popovertarget=confirmation.clone()>
                "Remove"
            </button>
            <Confirm
                id=confirmation.clone()
                question=format!("Remove the table {name}?")
                consequence="Queries can no longer read it. What the report shows of it stays."
            >
                <button class="button danger" name="keep" value="false">
                    "Remove the table"
                </button>
            </Confirm>
        }
        .into_any()
    } else {
        let attach = move || {
            let replaces = |it: &Attachment| it.is_attached && it.preview.name == name;
            if report.read().attachments.iter().any(replaces) {
                "Replace the earlier one"
            } else {
                "Attach"
            }
        };
        view! {
            <button class="button" name="keep" value="false">
                "Discard"
            </button>
            <button class="button primary" name="keep" value="true">
                {attach}
            </button>
        }
        .into_any()
    };
    let warning = (!is_attached)
        .then(|| view! { <span class="tag warning">"Preview: check its columns and types"</span> });
    let kinds: Vec<_> = preview.kinds.iter().map(|kind| kind.name()).collect();
    let rows = format::count(preview.table.total, "row");
    let notes = preview.notes.into_iter();
    view! {
        <section class="card exhibit" class:focused=!is_attached aria-label=label>
            <header>
                <h2>
                    <code>{preview.name}</code>
                </h2>
                {warning}
                <span class="muted">{format!("{rows}, from {added_by}")}</span>
                <Form action=settle class="aside" needs=Permission::Note>
                    <IncidentField report />
                    <Hidden name="table" value=id.to_string() />
                    {buttons}
                </Form>
            </header>
            {table(&preview.table, &kinds)}
            {notes.map(|note| view! { <p class="cut">{note}</p> }).collect_view()}
        </section>
    }
}

#[component]
fn Upload(report: Memo<Report>) -> impl IntoView {
    view! {
        <RouteForm
            action=route(&report.read_untracked(), "tables")
            class="fields padded"
            needs=Permission::Note
            draft="upload"
            has_file=true
        >
            <label>
                "CSV file"
                <input type="file" name="file" required accept=".csv,.tsv,.txt,text/csv" />
            </label>
            <label>
                "Table name"
                <input name="name" maxlength="60" placeholder="The file's" autocomplete="off" />
            </label>
            <label>"Dates"<Select name="dates" label="Dates" options=options(DATE_ORDERS) /></label>
            <label>
                "Numbers"<Select name="decimal" label="Numbers" options=options(DECIMAL_MARKS) />
            </label>
            <label>
                "Offset of times that give no zone"
                <input
                    name="offset"
                    placeholder="+00:00"
                    pattern="[+\\-]\\d\\d:\\d\\d"
                    autocomplete="off"
                />
            </label>
            <p class="wide">
                <button class="button">"Preview"</button>
            </p>
        </RouteForm>
    }
}
