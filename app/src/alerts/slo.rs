//! An objective: its error budget, and its form.

use leptos::prelude::*;
use sitrep_model::Permission;
use sitrep_model::alerting::{SloPage as Data, SloTarget};

use super::editing::held_while_edited;
use super::fields::{FILTER_EXAMPLE, number_field, select_field, service_field, text_field};
use super::functions::{CreateSlo, EditSlo, RemoveSlo, load_slo};
use super::track_record::track_record;
use crate::ui::{
    Card, ConfirmButton, Form, FormAction, Hidden, Page, PageHead, WhenSome, environment_links,
    memo, options, use_page,
};

#[component]
pub fn SloPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_slo) title=|data| data.title.clone() let:data>
            <Slo data />
        </Page>
    }
}

#[component]
fn Slo(data: Memo<Data>) -> impl IntoView {
    let saved = memo(data, |it| it.saved.clone());
    let record = move || {
        let saved = saved.get()?;
        Some(view! {
            <p class="muted history">{saved.statement}"."</p>
            <div class="stack track-record">{track_record(saved.record)}</div>
        })
    };
    let removal = saved.get_untracked().map(|saved| {
        let action = FormAction::<RemoveSlo>::new();
        view! {
            <Form action class="buttons" needs=Permission::Manage>
                <Hidden name="id" value=saved.id.to_string() />
                <a class="button" href=saved.silence_link>
                    "Silence"
                </a>
                <ConfirmButton
                    id="remove-slo"
                    verb="Remove"
                    object="the SLO"
                    consequence="Its counts go with it, and only those of the stored telemetry can be computed again."
                />
            </Form>
        }
    });
    let start = held_while_edited(data, "form.objective", |it| it.saved.is_some());
    let key = |data: &Data| {
        format!(
            "{:?} {:?}",
            data.saved.as_ref().map(|it| it.revision),
            data.choices.environment
        )
    };
    view! {
        <div class="page alerting">
            <PageHead title=memo(data, |it| it.title.clone())>{removal}</PageHead>
            {record}
            <WhenSome value=move || Some(start.get()) key let:data>
                {form(data.get_untracked())}
            </WhenSome>
        </div>
    }
}

fn target_fields(target: SloTarget) -> Vec<AnyView> {
    let alerts = options([("true", "On"), ("false", "Off")]);
    vec![
        number_field(
            "Objective (%)".into(),
            "objective",
            "any",
            target.objective.to_string(),
        ),
        number_field(
            "Period (days)".into(),
            "period_days",
            "1",
            target.period_days.to_string(),
        ),
        select_field(
            "Burn-rate alerts",
            "alerts",
            alerts,
            &target.alerts.to_string(),
        ),
        text_field("Title", "title", "Optional", target.title),
    ]
}

fn form(data: Data) -> AnyView {
    let target = target_fields(data.target);
    if let Some(saved) = data.saved {
        let action = FormAction::<EditSlo>::new();
        return view! {
            <Card heading="Objective" remark="To count other requests, create another SLO">
                <Form
                    action
                    class="objective fields padded"
                    needs=Permission::Manage
                    draft=saved.id.to_string()
                >
                    <Hidden name="id" value=saved.id.to_string() />
                    <Hidden name="revision" value=saved.revision.to_string() />
                    {target}
                    <div class="wide">
                        <button class="button">"Save"</button>
                    </div>
                </Form>
            </Card>
        }
        .into_any();
    }
    let action = FormAction::<CreateSlo>::new();
    let indicator = data.indicator;
    view! {
        <Card
            heading="Objective"
            remark="A request is good if it succeeds, or with a latency if it takes no longer"
        >
            {environment_links(&data.choices.environments)}
            <Form action class="fields padded" needs=Permission::Manage draft="slo">
                <Hidden name="environment" value=indicator.environment.unwrap_or_default() />
                {service_field(&data.choices.services, &indicator.service)}
                <label>
                    "Latency (ms)"
                    <input
                        type="number"
                        name="latency_ms"
                        step="any"
                        placeholder="None: availability"
                    />
                </label>
                {text_field("Filter", "filter", FILTER_EXAMPLE, indicator.filter.text())}
                {target}
                <div class="wide">
                    <button class="button primary">"Create the SLO"</button>
                </div>
            </Form>
        </Card>
    }
    .into_any()
}
