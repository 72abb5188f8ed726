//! An incident's report: the document, the edits that wait, its data and its history.

mod block;
mod data;
mod document;
mod editor;
mod exhibit;
pub mod functions;
mod history;
mod preview;
mod query;
mod review;
#[cfg(feature = "ssr")]
pub mod standalone;
mod table;

use leptos::prelude::*;
use sitrep_model::page::Report;
use sitrep_model::{Pane, Place, ReportView, View, format};

use crate::ui::{Hidden, Icon, Page, PageHead, memo, severity_badge, use_page};
use data::DataPane;
use document::Document;
use functions::load_report;
use history::{HistoryPane, UndoButton};
use review::Review;

/// Returns the address of another view of the same report.
fn href(report: &Report, view: ReportView) -> String {
    let mut page = View::at(report.view.place.clone());
    page.report = view;
    page.href()
}

/// Returns one of the incident's routes.
fn route(report: &Report, rest: &str) -> String {
    let incident = Place::Incident(report.incident.id.clone());
    format!("/api{}/{rest}", incident.path())
}

/// The field that names the report's incident.
#[component]
fn IncidentField(report: Memo<Report>) -> impl IntoView {
    view! { <Hidden name="id" value=report.read_untracked().incident.id.to_string() /> }
}

#[component]
pub fn ReportPage() -> impl IntoView {
    view! {
        <Page
            read=use_page(load_report)
            title=|report| format!("Report: {}", report.incident.title)
            let:report
        >
            <Layout report />
        </Page>
    }
}

/// A report is read by people in many zones, so all of it is in UTC.
fn facts(report: &Report) -> String {
    let incident = &report.incident;
    format!(
        "{} · {} · opened {} {} UTC · {} · The report's times are in UTC",
        incident.affected(),
        incident.status.label(),
        format::day(incident.opened_at),
        format::clock(incident.opened_at),
        format::duration(incident.duration(report.now))
    )
}

#[component]
fn Layout(report: Memo<Report>) -> impl IntoView {
    let pane = memo(report, |report| report.view.report.pane);
    let workspace = Place::Incident(report.read_untracked().incident.id.clone()).path();
    let link = move |to: Pane| {
        let view = ReportView {
            pane: to,
            ..ReportView::default()
        };
        let waiting = move || {
            let count = report.read().proposals.len();
            (to == Pane::Report && count > 0).then(|| view! { <b class="badge">{count}</b> })
        };
        view! {
            <a
                href=href(&report.read_untracked(), view)
                aria-current=move || (to == pane.get()).then_some("page")
            >
                {to.label()}
                {waiting}
            </a>
        }
    };
    let is_synthetic = report.read_untracked().is_synthetic;
    let synthetic = is_synthetic
        .then(|| view! { <strong class="printed">"All of its data is synthetic."</strong> });
    let badge = move || severity_badge(&report.read().incident);
    view! {
        <div class="page report">
            <PageHead title=memo(report, |it| it.incident.title.clone()) badge=badge.into_any()>
                <div class="buttons">
                    <a class="button" href=workspace>
                        {Icon::Search.view()}
                        "Workspace"
                    </a>
                    <ExportMenu report />
                </div>
                <p class="facts">
                    <span>{move || facts(&report.read())}</span>
                    {synthetic}
                </p>
            </PageHead>
            <div class="toolbar">
                <nav class="tabs" aria-label="Report">
                    {Pane::ALL.map(link).collect_view()}
                </nav>
                <div class="scope" tabindex="-1">
                    <UndoButton report />
                </div>
            </div>
            <Show when=move || {
                pane.get() == Pane::Report
            }>{move || history::banner(&report.read())} <Review report /> <Document report /></Show>
            <Show when=move || pane.get() == Pane::Data>
                <DataPane report />
            </Show>
            <Show when=move || pane.get() == Pane::History>
                <HistoryPane report />
            </Show>
        </div>
    }
}

#[component]
fn ExportMenu(report: Memo<Report>) -> impl IntoView {
    let download = |rest: &str, label: &'static str, hint: &'static str| {
        view! {
            <a
                class="choice closes"
                href=route(&report.read_untracked(), rest)
                rel="external"
                download
            >
                {label}
                <span class="muted">{hint}</span>
            </a>
        }
    };
    let outdated = memo(report, |it| {
        it.blocks
            .iter()
            .filter(|block| block.outdated.is_some())
            .count()
    });
    let badge =
        move || (outdated.get() > 0).then(|| view! { <b class="badge">{outdated.get()}</b> });
    let warning = move || {
        let text = format!(
            "{} may be out of date. The postmortem says so until you update, edit or confirm each.",
            format::count(outdated.get(), "block")
        );
        (outdated.get() > 0).then(|| view! { <p class="notice">{text}</p> })
    };
    view! {
        <details class="menu choosing export">
            <summary class="button">{Icon::Outside.view()}"Export"{badge}</summary>
            <div class="card">
                {warning}
                {download("postmortem?format=html", "Web page", "One HTML file, with the charts")}
                {download("postmortem", "Postmortem", "Markdown, for a wiki or a repository")}
                {download("bundle", "Incident file", "With its telemetry, for sitrep open")}
                <button class="choice closes" on:click=|_| window().print().unwrap_or(())>
                    "Print"
                    <span class="muted">"Or save as PDF"</span>
                </button>
            </div>
        </details>
    }
}
