//! What fires, the rules, the objectives and the silences.

use leptos::prelude::*;
use sitrep_model::alerting::{AlertsPage as Data, ServiceChoices, SilenceRow, SilenceScope};
use sitrep_model::{ALL_SERVICES, Permission, Place, Time, View};

use super::fields::{select_field, service_field};
use super::functions::{CreateSilence, EndSilence, load_alerts};
use crate::state::zone;
use crate::ui::{
    Card, Empty, Form, FormAction, Hidden, Page, PageHead, Rows, WhenSome, environment_links, memo,
    options, status_tables, time, use_page,
};

#[component]
pub fn AlertsPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_alerts) title=|_| "Alerts".to_owned() let:data>
            <Alerts data />
        </Page>
    }
}

#[component]
fn Alerts(data: Memo<Data>) -> impl IntoView {
    let href = move |place: Place, service: Option<&str>| {
        let view = View {
            environment: data.read().choices.environment.clone(),
            service: service.map(str::to_owned),
            ..View::at(place)
        };
        view.href()
    };
    let quiet = move || {
        (!data.read().is_firing).then(|| view! { <span class="muted">"Nothing is firing"</span> })
    };
    let no_rules = move || {
        (!data.read().has_rules).then(|| {
            view! {
                <Card heading="Rules">
                    <Empty heading="No rules yet">
                        "Create one here or from any chart, or ask your agent to propose one. \
                        Each is tested on the stored data before it can wake anyone."
                    </Empty>
                </Card>
            }
        })
    };
    let tables = memo(data, |it| it.tables.clone());
    let silencing = move || {
        let data = data.read();
        Some((data.silencing.clone()?, data.choices.clone()))
    };
    view! {
        <div class="page alerting">
            <PageHead title="Alerts">
                {quiet} <div class="buttons">
                    <a class="button" href=move || href(Place::Alerts, Some(ALL_SERVICES))>
                        "Silence a service"
                    </a>
                    <a class="button" href=move || href(Place::NewSlo, None)>
                        "New SLO"
                    </a>
                    <a class="button primary" href=move || href(Place::NewRule, None)>
                        "New rule"
                    </a>
                </div>
            </PageHead>
            <WhenSome
                value=silencing
                key=|(scope, choices)| format!("{} {:?}", scope.title, choices.environment)
                let:start
            >
                {silence_form(start.get_untracked())}
            </WhenSome>
            {move || status_tables(tables.get(), data.read_untracked().now)}
            {no_rules}
            <Show when=move || !data.read().silences.is_empty()>
                <Card heading="Silences">
                    <Rows each=move || data.read().silences.clone() key=|it| it.id.clone() let:row>
                        {silence_row(row.get_untracked(), data.read_untracked().now)}
                    </Rows>
                </Card>
            </Show>
        </div>
    }
}

fn silence_form((scope, choices): (SilenceScope, ServiceChoices)) -> AnyView {
    let action = FormAction::<CreateSilence>::new();
    let service = scope.service.unwrap_or_default();
    let service = match scope.alert {
        Some(_) => view! { <Hidden name="service" value=service /> }.into_any(),
        None => service_field(&choices.services, &service),
    };
    let lengths = options([
        ("30", "30 minutes"),
        ("60", "1 hour"),
        ("240", "4 hours"),
        ("720", "12 hours"),
        ("1440", "1 day"),
        ("10080", "1 week"),
    ]);
    view! {
        <Card heading=scope.title remark="Silenced alerts open no incident">
            {environment_links(&choices.environments)}
            <Form action class="fields padded" needs=Permission::Manage draft="silence">
                <Hidden name="environment" value=choices.environment.unwrap_or_default() />
                <Hidden name="alert" value=scope.alert.unwrap_or_default() />
                {service}
                {select_field("For", "minutes", lengths, "60")}
                <label>
                    "Reason"<input name="reason" required maxlength="500" autocomplete="off" />
                </label>
                <div class="wide buttons">
                    <button class="button primary">"Silence"</button>
                    <a class="button" href=Place::Alerts.path()>
                        "Cancel"
                    </a>
                </div>
            </Form>
        </Card>
    }
    .into_any()
}

fn silence_row(row: SilenceRow, now: Time) -> AnyView {
    let action = FormAction::<EndSilence>::new();
    let label = format!("End now: {}", row.scope);
    view! {
        <div class="row">
            <span class="what">
                <strong>{row.scope}</strong>
                <span class="muted">{row.detail}</span>
            </span>
            {time(row.until, format!("until {}", zone().at(row.until, now)))}
            <Form action needs=Permission::Manage>
                <Hidden name="id" value=row.id />
                <button class="button" aria-label=label>
                    "End now"
                </button>
            </Form>
        </div>
    }
    .into_any()
}
