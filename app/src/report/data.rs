//! The report's Data pane: attached tables, and the views of the telemetry.

use leptos::prelude::*;
use sitrep_model::page::Report;
use sitrep_model::{Attachment, Permission, Sheet, format};

use super::functions::SettleTable;
use super::preview::Preview;
use super::query::Query;
use super::{IncidentField, route, table};
use crate::ui::{Card, Confirm, Form, FormAction, Hidden, RouteForm, Rows};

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
    let tables = move |is_attached: bool| {
        let mut tables = report.read().attachments.clone();
        tables.retain(|it| it.is_attached == is_attached);
        tables
    };
    let files = move || {
        let files = &report.read().files;
        let rows = files.iter().map(view_row).collect_view();
        (!files.is_empty()).then(|| {
            view! {
                <Card
                    heading="Parquet files"
                    remark="Their rows of the incident, and the hour before it"
                >
                    {rows}
                </Card>
            }
        })
    };
    view! {
        <Query report />
        <Rows each=move || tables(true) key=|it| it.id.to_string() let:attachment>
            <AttachedTable attachment=attachment.get_untracked() report settle />
        </Rows>
        <Card heading="Attach a table" remark="Orders or customers, say. Up to 10 MiB">
            <Upload report />
        </Card>
        // Not keyed by id, which changes with each choice, so that the field in use keeps the focus.
        <Rows
            each=move || tables(false)
            key=|it| format!("{} {}", it.added_by, it.preview.name)
            let:attachment
        >
            <Preview attachment report settle />
        </Rows>
        {files}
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
    let name = attachment.preview.name.clone();
    let confirmation = format!("remove-table-{}", attachment.id);
    let rows = format::count(attachment.preview.table.total, "row");
    let notes = attachment.preview.notes.clone().into_iter();
    let table = table::attached(&attachment);
    let question = format!("Remove the table {name}?");
    view! {
        <section class="card exhibit" aria-label=name.clone()>
            <header>
                <h2>
                    <code>{name.clone()}</code>
                </h2>
                <span class="muted">{format!("{rows}, from {}", attachment.added_by)}</span>
                <Form action=settle class="aside" needs=Permission::Note>
                    <IncidentField report />
                    <Hidden name="table" value=attachment.id.to_string() />
                    <button type="button" class="button" popovertarget=confirmation.clone()>
                        "Remove"
                    </button>
                    <Confirm
                        id=confirmation.clone()
                        question
                        consequence="Queries can no longer read it. What the report shows of it stays."
                    >
                        <button class="button danger" name="keep" value="false">
                            "Remove the table"
                        </button>
                    </Confirm>
                </Form>
            </header>
            {table}
            {notes.map(|note| view! { <p class="cut">{note}</p> }).collect_view()}
        </section>
    }
}

#[component]
fn Upload(report: Memo<Report>) -> impl IntoView {
    view! {
        <RouteForm
            action=route(&report.read_untracked(), "tables")
            class="fields padded upload"
            needs=Permission::Note
            draft="upload"
            has_file=true
        >
            <label>
                "Excel or CSV file"
                <input type="file" name="file" required accept=".xlsx,.csv,.tsv,.txt,text/csv" />
            </label>
            <label>
                "Table name"
                <input
                    name="name"
                    maxlength="60"
                    placeholder="As the file is called"
                    autocomplete="off"
                />
            </label>
            <Hidden name="ask" value="true" />
            <button class="button">"Preview"</button>
        </RouteForm>
    }
}
