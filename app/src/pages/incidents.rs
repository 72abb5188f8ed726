use leptos::prelude::*;
use sitrep_model::page::IncidentList;
use sitrep_model::{
    HOUR, Incident, IncidentFilter, MINUTE, Permission, Place, Severity, Time, View, Window, format,
};

use super::functions::{DeclareIncident, load_incidents};
use crate::state::zone;
use crate::ui::{
    Card, Empty, FilterForm, Form, FormAction, Hidden, Page, PageHead, Select, TimeField,
    environment_links, memo, options, page_links, severity_badge, time, use_page,
};

#[component]
pub fn IncidentsPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_incidents) title=|_| "Incidents".to_owned() let:list>
            <Incidents list />
        </Page>
    }
}

#[component]
fn Incidents(list: Memo<IncidentList>) -> impl IntoView {
    let nothing_to_declare = || {
        view! {
            <Empty heading="There is nothing to declare one on yet">
                "An incident is about a service. " <a href="/connect">"Send some telemetry"</a>
            </Empty>
        }
    };
    let mut sections = vec![
        view! {
            <Search list />
            <section class="card">
                <header>
                    <h2>{move || heading(&list.read())}</h2>
                </header>
                {move || rows(&list.read())}
                {move || pages(&list.read())}
            </section>
        }
        .into_any(),
        view! {
            <Card heading="Declare an incident">
{move || environment_links(&list.read().environments)}
                <Show when=move || !list.read().services.is_empty() fallback=nothing_to_declare>
                    <DeclareForm list />
                </Show>
            </Card>
        }
        .into_any(),
    ];
    // Someone who came from a service's page came to declare.
    if list.read_untracked().view.service.is_some() {
        sections.reverse();
    }
    view! {
        <div class="page">
            <PageHead title="Incidents" />
            {sections}
        </div>
    }
}

#[component]
fn Search(list: Memo<IncidentList>) -> impl IntoView {
    let keep = memo(list, |list| View {
        environment: list.view.environment.clone(),
        ..View::at(Place::Incidents)
    });
    let states = options([
        ("", "Any state"),
        ("open", "Open"),
        ("resolved", "Resolved"),
    ]);
    let state = memo(list, |list| {
        let is_resolved = list.view.incidents.resolved?;
        Some(if is_resolved { "resolved" } else { "open" }.to_owned())
    });
    let mut severities = options([("", "Any severity")]);
    severities.extend(severity_options());
    let severity = memo(list, |list| {
        Some(list.view.incidents.severity?.name().to_owned())
    });
    view! {
        <FilterForm keep class="filters">
            <input
                class="grow"
                type="search"
                name="query"
                maxlength="200"
                aria-label="Search the incidents"
                placeholder="Words from the title, a service or an id"
                value=move || list.read().view.query.clone()
            />
            <Select name="state" label="Open or resolved" options=states chosen=state />
            <Select name="severity" label="How severe" options=severities chosen=severity />
            <button class="button">"Search"</button>
        </FilterForm>
    }
}

fn severity_options() -> Vec<(String, String)> {
    options(Severity::ALL.map(|severity| (severity.name(), severity.name())))
}

fn is_narrowed(view: &View) -> bool {
    view.query.is_some() || view.incidents != IncidentFilter::default()
}

fn heading(list: &IncidentList) -> String {
    let (shown, total) = (list.incidents.items.len(), list.incidents.total);
    let skipped = list.view.skip.unwrap_or(0);
    let all = format::count(total, "incident");
    if shown > 0 && shown < total {
        format!("{}–{} of {all}", skipped + 1, skipped + shown)
    } else if is_narrowed(&list.view) {
        all
    } else {
        "All incidents".to_owned()
    }
}

fn pages(list: &IncidentList) -> Option<AnyView> {
    let skipped = list.view.skip.unwrap_or(0).min(list.incidents.total);
    let rows = list.view.limit.unwrap_or(IncidentList::ROWS);
    let from = |skip: usize| {
        let mut view = list.view.clone();
        view.skip = (skip > 0).then_some(skip);
        view.href()
    };
    let mut links = Vec::new();
    if skipped > 0 {
        links.push(("Previous page", from(skipped.saturating_sub(rows))));
    }
    let end = skipped + list.incidents.items.len();
    if end < list.incidents.total {
        links.push(("Next page", from(end)));
    }
    page_links(links)
}

fn rows(list: &IncidentList) -> AnyView {
    let incidents = &list.incidents.items;
    if incidents.is_empty() && (is_narrowed(&list.view) || list.incidents.total > 0) {
        return view! { <Empty heading="No incidents match">"Try fewer words or filters."</Empty> }
            .into_any();
    }
    if incidents.is_empty() {
        return view! { <Empty heading="No incidents">"An alert opens one, or you can declare one."</Empty> }
        .into_any();
    }
    let row = |incident: &Incident| {
        let length = format::duration(incident.duration(list.now));
        view! {
            <a class="row" href=Place::Incident(incident.id.clone()).path()>
                {severity_badge(incident)}
                <span class="what">
                    <strong>{incident.title.clone()}</strong>
                    <span class="muted">{incident.affected()}</span>
                </span>
                <span class="when">
                    {time(incident.opened_at, zone().at(incident.opened_at, list.now))}
                    <span class="muted">
                        {format!("{} · {length}", incident.status_label().to_lowercase())}
                    </span>
                </span>
            </a>
        }
    };
    incidents.iter().map(row).collect_view().into_any()
}

/// Returns the window that the form starts with. After an import, what there is to investigate lies where the data ends.
fn suggested_window(list: &IncidentList) -> Option<Window> {
    if list.view.window.is_some() {
        return list.view.window;
    }
    let ends = list.services.iter().filter_map(|it| Some(it.dates()?.to));
    let newest = ends.max()?;
    (newest < list.now - HOUR).then(|| Window::ending(newest, 15 * MINUTE))
}

fn service_options(list: &IncidentList) -> Vec<(String, String)> {
    let mut options = Vec::new();
    if list.services.len() > 1 {
        options.push((String::new(), "Choose a service".to_owned()));
    }
    for service in &list.services {
        options.push((service.name.clone(), service.name.clone()));
    }
    options
}

#[component]
fn DeclareForm(list: Memo<IncidentList>) -> impl IntoView {
    let action = FormAction::<DeclareIncident>::new();
    let now = list.read_untracked().now;
    let severities = severity_options();
    let from: Memo<Option<Time>> = memo(list, |list| {
        Some(suggested_window(list).map_or(list.now - 15 * MINUTE, |window| window.from))
    });
    let to: Memo<Option<Time>> = memo(list, |list| {
        let end = suggested_window(list)?.to.ceil(MINUTE);
        (end < list.now).then_some(end)
    });
    view! {
        <Form action class="fields padded" needs=Permission::Manage draft="declare">
            <Hidden name="zone" value=zone().name.clone() />
            <input
                type="hidden"
                name="environment"
                value=move || list.read().view.environment.clone()
            />
            <label class="wide">
                "Title"<input name="title" required maxlength="200" placeholder="What is broken?" />
            </label>
            <label>
                "Service"
                <Select
                    name="service"
                    label="Service"
                    options=memo(list, service_options)
                    chosen=memo(list, |list| list.view.service.clone())
                    attr:required=true
                />
            </label>
            <label>
                "Severity"
                <Select
                    name="severity"
                    label="Severity"
                    options=severities
                    chosen=Some(Severity::Sev2.name().to_owned())
                />
            </label>
            <TimeField name="from" label="Started" value=from near=now />
            <TimeField name="to" label="Ended, if it is over" value=to near=now />
            <div class="wide">
                <button class="button primary">"Declare"</button>
            </div>
        </Form>
    }
}
