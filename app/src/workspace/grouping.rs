//! Why several services are in one incident, and merging and splitting by hand.

use leptos::prelude::*;
use sitrep_model::page::Workspace;
use sitrep_model::{AlertingService, Incident, Permission, Place, View, format};

use super::functions::{MergeIncident, SplitIncident};
use crate::ui::{Card, Confirm, Form, FormAction, Hidden, Select, keyed, memo};

const MERGE_CONFIRMATION: &str = "merge";

#[component]
pub fn MergeButton(incident: Memo<Incident>, page: Memo<Workspace>) -> impl IntoView {
    let action = FormAction::<MergeIncident>::new();
    let targets = memo(page, |page| {
        let option = |it: &Incident| {
            (
                it.id.to_string(),
                format!(
                    "{} {}: {}",
                    it.severity.name(),
                    it.service,
                    format::clip(&it.title, 60)
                ),
            )
        };
        Vec::from_iter(page.merge_targets.iter().map(option))
    });
    view! {
        <Show when=move || !targets.read().is_empty()>
            <Form action needs=Permission::Manage>
                <Hidden name="id" value=incident.read_untracked().id.to_string() />
                <button type="button" class="button" popovertarget=MERGE_CONFIRMATION>
                    "Merge"
                </button>
                <Confirm
                    id=MERGE_CONFIRMATION
                    question="Merge this incident into another?"
                    consequence="Its alerts, notes and requests show there from then on. You can undo it."
                    fields=view! {
                        <Select name="into" label="Incident to merge into" options=targets />
                    }
                        .into_any()
                >
                    <button class="button primary">"Merge into it"</button>
                </Confirm>
            </Form>
        </Show>
    }
}

pub fn merged_notice(page: &Workspace) -> Option<AnyView> {
    let whole = page.merged_into.as_ref()?;
    let href = Place::Incident(whole.id.clone()).path();
    let notice = view! {
        <p class="notice">
            "This incident is now a part of "<a href=href>{whole.title.clone()}</a>
            ". The work goes on there."
        </p>
    };
    Some(notice.into_any())
}

/// The rows are numbered by `place`, as a form sends a list as `services[0]`, `services[1]` and so on.
fn row(place: usize, service: AlertingService, incident: &Incident) -> AnyView {
    let AlertingService {
        name,
        owner,
        reason,
        ..
    } = service;
    let is_own = name == incident.service;
    let reason = if is_own {
        Some("The incident is on this service.".to_owned())
    } else {
        reason
    };
    let page = View {
        environment: incident.environment.clone(),
        ..View::at(Place::Service(name.clone()))
    };
    view! {
        <li>
            <input
                type="checkbox"
                name=format!("services[{place}]")
                value=name.clone()
                aria-label=format!("Split off {name}")
                disabled=is_own || incident.is_resolved()
            />
            <a href=page.href()>{name.clone()}</a>
            <span class="why muted">{reason}</span>
            <span class="muted">{owner}</span>
        </li>
    }
    .into_any()
}

#[component]
pub fn AlertingServices(
    services: Memo<Vec<AlertingService>>,
    incident: Memo<Incident>,
) -> impl IntoView {
    let action = FormAction::<SplitIncident>::new();
    let id = move || incident.read_untracked().id.to_string();
    let rows = move || {
        let incident = incident.read();
        let entry = |(place, service): (usize, AlertingService)| {
            (
                format!("{place} {service:?} {}", incident.is_resolved()),
                row(place, service, &incident),
            )
        };
        keyed(services.get().into_iter().enumerate().map(entry))
    };
    let count = move || format::count(services.read().len(), "service");
    view! {
        <Show when=move || services.read().iter().any(|it| it.name != incident.read().service)>
            <Card heading="Why this is one incident" aside=count.into_any()>
                <Form action needs=Permission::Manage draft=format!("split {}", id())>
                    <Hidden name="id" value=id() />
                    <ul class="grouped" aria-label="Services that alert">
                        {rows}
                    </ul>
                    <p class="filters padded">
                        <span class="grow muted">
                            "Tick the services whose trouble is something else."
                        </span>
                        <button class="button" disabled=move || incident.read().is_resolved()>
                            "Split them off"
                        </button>
                    </p>
                </Form>
            </Card>
        </Show>
    }
}
