//! The form for one panel: a new one, one of the board's, or a view of the workspace that is being added.

use leptos::prelude::*;
use sitrep_model::page::BoardPage;
use sitrep_model::{
    BoardView, Level, Metric, PanelFields, PanelKind, PanelSignal, Permission, format,
};

use super::functions::SavePanel;
use super::scope::suggestions;
use crate::ui::{Form, FormAction, Hidden, Select, memo, options};

/// `class` names the signal whose field it is, for the stylesheet to hide it from the others.
fn field(class: &'static str, label: &'static str, control: AnyView) -> AnyView {
    view! { <label class=class>{label}{control}</label> }.into_any()
}

fn text(
    class: &'static str,
    label: &'static str,
    name: &'static str,
    value: Option<String>,
    hint: &'static str,
) -> AnyView {
    let is_duration = name.ends_with("_ms");
    let input = view! {
        <input
            type=if is_duration { "number" } else { "text" }
            step=is_duration.then_some("any")
            min=is_duration.then_some("0")
            name=format!("fields[{name}]")
            value=value
            placeholder=hint
            list=matches!(name, "service" | "metric").then(|| format!("panel-{name}"))
            autocomplete="off"
        />
    };
    field(class, label, input.into_any())
}

fn choice(
    class: &'static str,
    label: &'static str,
    name: &str,
    options: Vec<(String, String)>,
    chosen: Option<String>,
) -> AnyView {
    let select = view! { <Select name=format!("fields[{name}]") label options chosen /> };
    field(class, label, select.into_any())
}

fn query_fields(fields: PanelFields) -> Vec<AnyView> {
    let named = |name: String| (name.clone(), format::capitalised(&name));
    let signals = [PanelSignal::Metrics, PanelSignal::Logs, PanelSignal::Traces];
    let signals = signals.map(|it| named(it.tab().name())).to_vec();
    let kinds = PanelKind::ALL.map(|it| named(it.name())).to_vec();
    let mut levels = options([("", "Any level")]);
    levels
        .extend(Level::STATED.map(|it| (it.name().to_owned(), format!("{} and above", it.name()))));
    let statuses = options([("", "Any status"), ("error", "Failed"), ("ok", "Succeeded")]);
    let orders = options([("slowest", "Slowest first"), ("newest", "Newest first")]);
    let ms = |ms: Option<f64>| ms.map(|ms| ms.to_string());
    vec![
        text("double", "Title", "title", fields.title, "What it shows"),
        choice(
            "",
            "Signal",
            "signal",
            signals,
            fields.signal.map(|it| it.tab().name()),
        ),
        choice(
            "",
            "Shown as",
            "kind",
            kinds,
            fields.kind.map(PanelKind::name),
        ),
        text(
            "",
            "Service",
            "service",
            fields.service,
            "A name, or $service",
        ),
        text(
            "of-metrics",
            "Metric",
            "metric",
            fields.metric,
            "error_rate",
        ),
        text(
            "double",
            "Filter",
            "filter",
            fields.filter,
            "http.route=\"$route\"",
        ),
        text("", "Group by", "group_by", fields.group_by, "k8s.pod.name"),
        text("of-logs", "Text", "query", fields.query, ""),
        choice("of-logs", "Level", "level", levels, fields.level),
        text(
            "of-logs",
            "Columns",
            "columns",
            fields.columns,
            "Keys, joined by commas",
        ),
        choice(
            "of-traces",
            "Status",
            "status",
            statuses,
            fields.status.map(|it| it.name().into()),
        ),
        text(
            "of-traces",
            "At least, ms",
            "min_duration_ms",
            ms(fields.min_duration_ms),
            "",
        ),
        text(
            "of-traces",
            "At most, ms",
            "max_duration_ms",
            ms(fields.max_duration_ms),
            "",
        ),
        choice(
            "of-traces",
            "Order",
            "sort",
            orders,
            fields.sort.map(|it| it.name().into()),
        ),
    ]
}

/// Returns the fields that say where the panel goes.
fn destination(page: Memo<BoardPage>) -> AnyView {
    let opened = page.read_untracked();
    let Some(saved) = &opened.saved else {
        let options = memo(page, |page| {
            [&page.targets[..], &options([("", "A new dashboard")])].concat()
        });
        let select = view! { <Select name="id" label="Dashboard" options /> };
        let title = view! { <input name="new_title" maxlength="120" /> };
        return vec![
            field("double", "Dashboard", select.into_any()),
            field(
                "double of-new",
                "The new dashboard's title",
                title.into_any(),
            ),
        ]
        .into_any();
    };
    let panel = opened
        .frame
        .view
        .board
        .panel
        .filter(|id| *id != BoardView::NEW_PANEL);
    // The version stays the one that the fields were filled from, so that the server can tell what changed meanwhile.
    view! {
        <Hidden name="id" value=saved.id.to_string() />
        <Hidden name="version" value=saved.version.to_string() />
        {panel.map(|id| view! { <Hidden name="panel" value=id.to_string() /> })}
    }
    .into_any()
}

#[component]
pub fn Editor(
    page: Memo<BoardPage>,
    fields: PanelFields,
    action: FormAction<SavePanel>,
) -> impl IntoView {
    let view = page.read_untracked().frame.view.clone();
    let is_new = view.board.panel.is_none_or(|id| id == BoardView::NEW_PANEL);
    let (heading, verb) = if is_new {
        ("New panel", "Add")
    } else {
        ("Edit the panel", "Save")
    };
    let draft = match view.board.panel {
        Some(id) => format!("panel {id} of {}", view.place.path()),
        None => format!("panel {}", view.href()),
    };
    let close = move || {
        let mut view = page.read().frame.view.clone();
        view.board.panel.take()?;
        Some(view! {
            <a class="button" href=view.href()>
                "Cancel"
            </a>
        })
    };
    let services = memo(page, |page| {
        [&["$service".to_owned()], &page.frame.services[..]].concat()
    });
    let metrics = Vec::from_iter(Metric::derived().map(String::from));
    view! {
        <section id="editor" class="card panel-editor" aria-label=heading>
            <header>
                <h2>{heading}</h2>
                <div class="aside">"$name as the service or a filter's value makes a variable"</div>
            </header>
            <Form action class="fields padded" needs=Permission::Note draft>
                {destination(page)}
                {query_fields(fields)}
                {suggestions("panel-service".to_owned(), services.into())}
                {suggestions("panel-metric".to_owned(), metrics.into())}
                <div class="wide filters">
                    <button class="button primary">{verb}</button>
                    {close}
                </div>
            </Form>
        </section>
    }
}
