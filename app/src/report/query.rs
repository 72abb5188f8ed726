//! SQL over the attached tables and the telemetry.

use leptos::prelude::*;
use sitrep_model::page::{QueryResult, Report};
use sitrep_model::{Actor, Permission, Section, format};

use super::functions::{EditBlock, RunQuery};
use super::{IncidentField, table};
use crate::ui::{Card, Form, FormAction, Hidden, WhenSome, escaped};

const DEMO_QUERY: &str = "SELECT plan, round(sum(amount_eur), 2) AS lost_eur, count(DISTINCT customer) AS customers\n\
    FROM orders JOIN incident ON orders.time >= incident.opened_at\nWHERE status = 'failed'\nGROUP BY plan ORDER BY lost_eur DESC";
const FIRST_QUERY: &str = "SELECT service, round(sum(request_rate * error_rate / 100)) AS failed_requests\n\
    FROM metrics WHERE time >= (SELECT opened_at FROM incident)\nGROUP BY service ORDER BY failed_requests DESC";

/// Returns the query whose result is shown, or else one to start from.
fn shown_sql(report: &Report) -> String {
    let mut attachments = report.attachments.iter();
    match &report.query {
        Some(query) => query.sql.clone(),
        None if attachments.any(|it| it.added_by == Actor::Sitrep) => DEMO_QUERY.to_owned(),
        None => FIRST_QUERY.to_owned(),
    }
}

#[component]
pub fn Query(report: Memo<Report>) -> impl IntoView {
    let run = FormAction::<RunQuery>::new();
    let add = FormAction::<EditBlock>::new();
    let draft = move || {
        let report = report.read_untracked();
        format!("sql {} {:?}", report.incident.id, report.view.evidence)
    };
    view! {
        <Card heading="Ask in SQL" remark="Read-only, in SQLite's dialect. Times are UTC">
            <WhenSome value=move || Some(shown_sql(&report.read())) key=String::clone let:sql>
                <Form action=run class="stack padded query" draft=draft()>
                    <IncidentField report />
                    <textarea
                        class="sql"
                        name="sql"
                        rows="4"
                        required
                        maxlength="2000"
                        spellcheck="false"
                        aria-label="SQL"
                        inner_html=escaped(&sql.read_untracked())
                    ></textarea>
                    <p>
                        <button class="button primary">"Run"</button>
                    </p>
                </Form>
            </WhenSome>
            <WhenSome
                value=move || report.read().query.clone()
                key=|result| result.evidence_id.to_string()
                let:result
            >
                <ResultTable result=result.get_untracked() report add />
            </WhenSome>
        </Card>
    }
}

#[component]
fn ResultTable(
    result: QueryResult,
    report: Memo<Report>,
    add: FormAction<EditBlock>,
) -> impl IntoView {
    let id = result.evidence_id.to_string();
    let can_chart = result.table.bars().is_some();
    let count = format::count(result.table.total, "row");
    view! {
        <section class="exhibit" aria-label="Result">
            // The stylesheet shows it while the form above has an error.
            <p class="notice outdated">"This is the result of the last query that worked."</p>
            {result.caveat.map(|text| view! { <p class="notice">{text}</p> })}
            {table::plain(&result.table)}
            <Form action=add class="filters padded" needs=Permission::Note>
                <IncidentField report />
                <Hidden name="pin" value=id.clone() />
                <Hidden name="section" value=Section::Impact.name() />
                <input
                    name="title"
                    maxlength="200"
                    placeholder="Title (optional)"
                    aria-label="Title"
                    autocomplete="off"
                />
                <button class="button">"Add as a table"</button>
                <button
                    class="button"
                    name="as_chart"
                    value="true"
                    disabled=!can_chart
                    title="Its first column as labels, and its first numbers as bars, or as a line over time"
                >
                    "Add as a chart"
                </button>
                <a class="button" href=format!("/api/evidence/{id}/csv") rel="external" download>
                    "Download CSV"
                </a>
                <span class="muted">{count}</span>
                <span class="citation">{id.clone()}</span>
            </Form>
        </section>
    }
}
