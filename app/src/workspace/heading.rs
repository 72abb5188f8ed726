//! What is broken, since when and how badly.

use leptos::prelude::*;
use sitrep_model::page::Workspace;
use sitrep_model::{
    Incident, IncidentStatus, Origin, Permission, Place, Severity, Time, View, format,
    in_environment,
};

use super::figures::figures;
use super::functions::{EditIncident, ReopenIncident, ResolveIncident};
use super::grouping::MergeButton;
use crate::browser::pointer;
use crate::state::{barred_from, zone};
use crate::ui::{
    Choice, Confirm, Form, FormAction, Hidden, Icon, Menu, PageHead, WhenSome, health_badge, memo,
    outside_link, severity_badge,
};

/// The id of the confirmation that asks what to do with the waiting requests.
const RESOLVE_CONFIRMATION: &str = "resolve";

/// The figures of an incident that is over say how it was, which must not read as how the service is.
fn has_ended(page: &Workspace) -> bool {
    let incident = page.incident.as_ref();
    incident.is_some_and(|incident| incident.ended_at.is_some())
}

#[component]
pub fn Heading(page: Memo<Workspace>) -> impl IntoView {
    let incident = memo(page, |page| page.incident.clone());
    let badge = view! {
        <WhenSome value=move || incident.get() let:incident>
            <SeverityMenu incident />
        </WhenSome>
    };
    let declare = move || {
        let frame = &page.read().frame;
        let form = View {
            environment: frame.view.environment.clone(),
            service: frame.service.clone(),
            window: frame.view.chosen_window(frame.now),
            ..View::at(Place::Incidents)
        };
        form.href()
    };
    let has_tabs = page.read_untracked().frame.view.place.has_tabs();
    let headline_figures = move || {
        let page = page.read();
        let figures = figures(page.health.clone()?, Some(&page.frame.view));
        Some(view! {
            <div class="card" class:past=has_ended(&page)>
                {figures}
            </div>
        })
    };
    view! {
        <PageHead title=memo(page, Workspace::title) badge=badge.into_any()>
            <div class="buttons">
                <WhenSome value=move || incident.get() let:incident>
                    <Buttons incident page />
                </WhenSome>
                <Show when=move || incident.read().is_none() && has_tabs>
                    <a class="button" href=declare>
                        {Icon::Alert.view()}
                        "Declare an incident"
                    </a>
                </Show>
            </div>
            <div class="facts">
                <WhenSome value=move || incident.get() let:incident>
                    <IncidentFacts incident page />
                </WhenSome>
                {move || service_facts(&page.read())}
            </div>
        </PageHead>
        {headline_figures}
    }
}

fn service_facts(page: &Workspace) -> Option<AnyView> {
    let health = page.health.as_ref()?;
    let is_current = !has_ended(page);
    let window = zone().window(health.window, page.frame.now);
    let period = match &page.straddled {
        _ if !is_current => format!("Figures for the whole incident, {window}"),
        Some(change) if change.release.origin == Origin::Rollback => {
            format!("Figures for {window}, partly from before the rollback")
        }
        Some(change) => {
            let version = &change.release.version;
            format!("Figures for {window}, partly from before {version}")
        }
        None => format!("Figures for {window}"),
    };
    let environment = match &page.incident {
        Some(incident) => &incident.environment,
        None => &page.frame.view.environment,
    };
    let service = View {
        environment: environment.clone(),
        window: page.frame.view.window,
        last: page.frame.view.last,
        baseline: page.frame.view.baseline,
        ..View::at(Place::Service(health.service.clone()))
    };
    let facts = view! {
        <span>
            {is_current.then(|| health_badge(health.status))}
            <a href=service
                .href()>{health.service.clone() + &in_environment(environment.as_deref())}</a>
            <code>{health.version.clone().filter(|_| is_current)}</code>
        </span>
        {page.owner.clone().map(|owner| view! { <span>"Owner"<strong>{owner}</strong></span> })}
        <span>{period}</span>
    };
    Some(facts.into_any())
}

/// Shows `children`, as a menu that changes the incident's field `name` if the person may.
#[component]
fn FieldMenu(
    incident: Memo<Incident>,
    name: &'static str,
    chosen: Memo<String>,
    #[prop(into)] choices: Signal<Vec<Choice>>,
    children: Children,
) -> impl IntoView {
    if barred_from(Permission::Manage).is_some() {
        return children();
    }
    let action = FormAction::<EditIncident>::new();
    view! {
        <Form action>
            <Hidden name="id" value=incident.read_untracked().id.to_string() />
            <Hidden name="requests" value="ask" />
            <input type="hidden" name="was" value=move || chosen.get() />
            <Menu name label=format!("Change the {name}") chosen choices>
                {children()}
            </Menu>
        </Form>
    }
    .into_any()
}

#[component]
fn SeverityMenu(incident: Memo<Incident>) -> impl IntoView {
    let choices = Severity::ALL.map(|it| Choice::new(it.name(), it.name()));
    let chosen = memo(incident, |incident| incident.severity.name().to_owned());
    view! {
        <FieldMenu incident name="severity" chosen choices=choices.to_vec()>
            {move || severity_badge(&incident.read())}
        </FieldMenu>
    }
}

fn duration_text(incident: &Incident, now: Time) -> String {
    let since = zone().at(incident.opened_at, now);
    let length = format::duration(incident.duration(now));
    match (incident.status, incident.ended_at) {
        (IncidentStatus::Resolved, _) => format!("after {length}, from {since}"),
        (_, Some(_)) => format!("for a past window of {length}"),
        (IncidentStatus::Open, None) => format!("for {length}, since {since}"),
        (_, None) => format!("open for {length}, since {since}"),
    }
}

#[component]
fn IncidentFacts(incident: Memo<Incident>, page: Memo<Workspace>) -> impl IntoView {
    let statuses = memo(page, |page| {
        let choice = |status: IncidentStatus| {
            let asks = status == IncidentStatus::Resolved && page.waiting_requests > 0;
            Choice {
                confirmation: asks.then_some(RESOLVE_CONFIRMATION),
                ..Choice::new(status.name(), status.label())
            }
        };
        IncidentStatus::ALL.map(choice).to_vec()
    });
    let people = memo(page, |page| {
        let responders = page.responders.iter();
        let mut people: Vec<_> = responders
            .map(|it| Choice::new(&it.name, &it.name))
            .collect();
        people.push(Choice::new("", "nobody"));
        people
    });
    let status = memo(incident, |incident| incident.status.name());
    let commander = memo(incident, |incident| incident.commander_name().to_owned());
    view! {
        <div>
            <FieldMenu incident name="status" chosen=status choices=statuses>
                <strong>{move || incident.read().status_label()}</strong>
            </FieldMenu>
            {move || duration_text(&incident.read(), page.read().frame.now)}
        </div>
        <div>
            "Commander" <FieldMenu incident name="commander" chosen=commander choices=people>
                <strong>{commander}</strong>
            </FieldMenu>
        </div>
    }
}

#[component]
fn Buttons(incident: Memo<Incident>, page: Memo<Workspace>) -> impl IntoView {
    let id = StoredValue::new(incident.read_untracked().id.clone());
    let resolve = FormAction::<ResolveIncident>::new();
    let reopen = FormAction::<ReopenIncident>::new();
    let is_resolved = memo(incident, Incident::is_resolved);
    let waiting = memo(page, |page| page.waiting_requests);
    // Resolve and Reopen take each other's place.
    let settling = pointer::settling(move || is_resolved.get());
    let actions = move || {
        let mut view = page.read().frame.view.clone();
        view.action = Some("choose".to_owned());
        view.href()
    };
    let counting = pointer::settling(move || waiting.get());
    let asks = move || waiting.get() > 0;
    let question = move || {
        let requests = format::count(waiting.get(), "waiting request");
        let reject = format!("Resolve, and reject {requests}");
        let keep = format!("Resolve, and keep {requests}");
        asks().then(|| {
            view! {
                <Confirm
                    id=RESOLVE_CONFIRMATION
                    question="Resolve while changes are waiting?"
                    consequence="A request that is kept can still be approved and run."
                >
                    <button class="button" name="requests" value="keep">
                        {keep}
                    </button>
                    <button
                        class="button danger"
                        name="requests"
                        value="reject"
                        aria-disabled=move || counting.get()
                    >
                        {reject}
                    </button>
                </Confirm>
            }
        })
    };
    view! {
        {move || Some(outside_link("button", page.read().runbook.clone()?, "Runbook"))}
        <a class="button" href=Place::Report(id.get_value()).path()>
            {Icon::Note.view()}
            "Report"
        </a>
        <a class="button" href=actions>
            {Icon::Tool.view()}
            "Run action"
        </a>
        <MergeButton incident page />
        <Show when=move || !is_resolved.get()>
            <Form action=resolve needs=Permission::Manage>
                <Hidden name="id" value=id.get_value().to_string() />
                <button
                    class="button"
                    type=move || if asks() { "button" } else { "submit" }
                    popovertarget=move || asks().then_some(RESOLVE_CONFIRMATION)
                    name="requests"
                    value="ask"
                    aria-disabled=move || settling.get()
                >
                    {Icon::Check.view()}
                    "Resolve"
                </button>
                {question}
            </Form>
        </Show>
        <Show when=move || is_resolved.get()>
            <Form action=reopen needs=Permission::Manage>
                <Hidden name="id" value=id.get_value().to_string() />
                <button class="button" aria-disabled=move || settling.get()>
                    {Icon::Undo.view()}
                    {move || {
                        if incident.read().merged_into.is_some() {
                            "Undo the merge"
                        } else {
                            "Reopen"
                        }
                    }}
                </button>
            </Form>
        </Show>
    }
}
