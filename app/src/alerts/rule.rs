//! A rule or a proposal: its form, and a backtest that follows what is typed.

use std::time::Duration;

use leptos::prelude::*;
use leptos::task::spawn_local;
use sitrep_model::alerting::{RulePage as Data, RulePreview, RuleStatus};
use sitrep_model::{Permission, Severity};
use wasm_bindgen::JsCast;

use super::editing::{held_while_edited, is_edited};
use super::fields::{FILTER_EXAMPLE, number_field, select_field, service_field, text_field};
use super::functions::{ActOnRule, SaveRule, load_backtest, load_rule};
use super::track_record::track_record;
use crate::browser::requests::fields_of;
use crate::browser::{find, sleep};
use crate::reply::flatten;
use crate::state::{barred_from, zone};
use crate::ui::{
    Card, Confirm, ConfirmButton, Empty, Form, FormAction, Hidden, Page, PageHead, WhenSome,
    byline, environment_links, health_class, memo, options, use_page,
};

const FORM: &str = "form.rule";
const TYPING_PAUSE: Duration = Duration::from_millis(250);

#[component]
pub fn RulePage() -> impl IntoView {
    view! {
        <Page read=use_page(load_rule) title=|data| data.title.clone() let:data>
            <Rule data />
        </Page>
    }
}

/// The form starts anew when this changes.
fn form_key(data: &Data) -> String {
    format!("{} {:?}", draft_name(data), data.revision)
}

fn draft_name(data: &Data) -> String {
    let rule = &data.definition;
    match &data.id {
        Some(id) => id.to_string(),
        None => format!(
            "rule {} {:?} {} {}",
            rule.service,
            rule.environment,
            rule.metric.name(),
            rule.filter
        ),
    }
}

#[component]
fn Rule(data: Memo<Data>) -> impl IntoView {
    let state = memo(data, |it| it.state.clone());
    let state = move || {
        let (status, label) = state.get()?;
        Some(view! { <span class=format!("health {}", health_class(status))>{label}</span> })
    };
    let proposal = memo(data, |it| it.proposed_by.clone());
    let proposal = move || {
        let (by, reason) = proposal.get()?;
        Some(view! {
            <div class="card padded proposal">
                <p>
                    <span class="muted">"Proposed by "</span>
                    {byline(&by)}
                </p>
                <p class="prose">{reason}</p>
            </div>
        })
    };
    let start = held_while_edited(data, FORM, |it| it.id.is_some());
    let history = move || {
        let data = data.read();
        zone().localise(&data.history, data.now)
    };
    view! {
        <div class="page alerting">
            <PageHead title=memo(
                data,
                |it| it.title.clone(),
            )>
                {state} <WhenSome value=move || Some(data.get()) key=form_key let:first>
                    {actions(first.get_untracked())}
                </WhenSome>
            </PageHead>
            {proposal}
            <p class="muted history">{history}</p>
            <WhenSome value=move || Some(start.get()) key=form_key let:data>
                <Editor data />
            </WhenSome>
        </div>
    }
}

fn actions(data: Data) -> Option<AnyView> {
    let (id, status) = (data.id?.to_string(), data.status?);
    let form = move |act: &'static str, button: AnyView| {
        let action = FormAction::<ActOnRule>::new();
        let id = id.clone();
        view! {
            <Form action needs=Permission::Manage>
                <Hidden name="id" value=id />
                <Hidden name="act" value=act />
                {button}
            </Form>
        }
        .into_any()
    };
    let plain = |label: &'static str| view! { <button class="button">{label}</button> }.into_any();
    let mut buttons = Vec::from_iter(data.silence_link.map(|href| {
        view! {
            <a class="button" href=href>
                "Silence"
            </a>
        }
        .into_any()
    }));
    if data.revision.is_some() {
        buttons.extend(match status {
            RuleStatus::Proposed => Some(form("reject", rejection())),
            RuleStatus::Active => Some(form("pause", plain("Pause"))),
            RuleStatus::Paused => Some(form("resume", plain("Resume"))),
            RuleStatus::Rejected => None,
        });
    }
    if data.revision.is_some() && status != RuleStatus::Proposed {
        let button = view! {
            <ConfirmButton
                id="remove-rule"
                verb="Remove"
                object="the rule"
                consequence="If it is firing, its alert ends. This cannot be undone."
            />
        };
        buttons.push(form("remove", button.into_any()));
    }
    Some(view! { <div class="buttons">{buttons}</div> }.into_any())
}

fn rejection() -> AnyView {
    let note = text_field("A note for whoever proposed it", "note", "Optional", None);
    view! {
        <button type="button" class="button" popovertarget="reject-rule">
            "Reject"
        </button>
        <Confirm
            id="reject-rule"
            question="Reject the rule?"
            consequence="It leaves the list of proposals."
            fields=note
        >
            <button class="button danger">"Reject the rule"</button>
        </Confirm>
    }
    .into_any()
}

/// Returns the form's fields as a query, if the person has changed any.
fn edited_fields() -> Option<String> {
    if !is_edited(FORM) {
        return None;
    }
    Some(fields_of(find(FORM)?.unchecked_ref())?.to_string().into())
}

#[component]
fn Editor(data: Memo<Data>) -> impl IntoView {
    let edited: RwSignal<Option<RulePreview>> = RwSignal::new(None);
    let is_testing = RwSignal::new(false);
    let edits = StoredValue::new(0_u32);
    let preview = Memo::new(move |_| edited.get().unwrap_or_else(|| data.read().preview.clone()));
    let test = move || {
        *edits.write_value() += 1;
        let own = Some(edits.get_value());
        spawn_local(async move {
            sleep(TYPING_PAUSE).await;
            if edits.try_get_value() != own {
                return;
            }
            let mut tested = None;
            if let Some(form) = edited_fields() {
                is_testing.set(true);
                let shown = preview.get_untracked();
                let reply = flatten(load_backtest(form).await);
                tested = Some(reply.unwrap_or_else(|problem| RulePreview {
                    record: Err(problem),
                    ..shown
                }));
            }
            if edits.try_get_value() == own {
                is_testing.set(false);
                edited.set(tested);
            }
        });
    };
    // A draft may have been put back into the form.
    Effect::new(test);
    let record = memo(preview, |it| it.record.clone());
    let backtest = move || match record.get() {
        Ok(record) => track_record(record),
        Err(problem) => view! {
            <Card heading="Backtest">
                <Empty heading=problem.message>{problem.hint}</Empty>
            </Card>
        }
        .into_any(),
    };
    view! {
        <section class="card" aria-label="Rule" on:input=move |_| test()>
            {environment_links(&data.read_untracked().choices.environments)}
            {form(data.get_untracked(), preview)}
        </section>
        <div class="stack track-record" aria-busy=move || is_testing.get().then_some("true")>
            {backtest}
        </div>
    }
}

fn form(data: Data, preview: Memo<RulePreview>) -> AnyView {
    let action = FormAction::<SaveRule>::new();
    let draft = draft_name(&data);
    let rule = data.definition;
    let is_read_only = data.id.is_some() && data.revision.is_none();
    let submit = match data.status {
        None => "Create the rule",
        Some(RuleStatus::Proposed | RuleStatus::Rejected) => "Accept",
        Some(RuleStatus::Active | RuleStatus::Paused) => "Save",
    };
    let bound = Signal::derive(move || match preview.read().unit.as_str() {
        "" | "1" => "Bound".to_owned(),
        unit => format!("Bound ({unit})"),
    });
    let saved = data.id.zip(data.revision).map(|(id, revision)| {
        view! {
            <Hidden name="id" value=id.to_string() />
            <Hidden name="revision" value=revision.to_string() />
        }
    });
    let severities = options(Severity::ALL.map(|severity| (severity.name(), severity.name())));
    let sides = options([("above", "Above"), ("below", "Below")]);
    let fields = vec![
        service_field(&data.choices.services, &rule.service),
        select_field(
            "Metric",
            "metric",
            memo(preview, |it| it.metrics.clone()),
            rule.metric.name(),
        ),
        text_field("Filter", "filter", FILTER_EXAMPLE, rule.filter.text()),
        select_field("Fires when", "op", sides, rule.op.word()),
        number_field(bound, "value", "any", rule.value.to_string()),
        number_field(
            "For (minutes)".into(),
            "for_minutes",
            "1",
            rule.for_minutes.to_string(),
        ),
        select_field("Severity", "severity", severities, rule.severity.name()),
        text_field("Title", "title", "The condition, if left empty", rule.title),
        text_field("Runbook", "runbook", "https://", rule.runbook),
    ];
    view! {
        <Form action class="rule padded stack" needs=Permission::Manage draft>
            {saved}
            <Hidden name="environment" value=rule.environment.unwrap_or_default() />
            <fieldset class="fields" disabled=is_read_only>
                {fields}
            </fieldset>
            {barred_from(Permission::Manage).map(|why| view! { <p class="muted">{why}</p> })}
            {(!is_read_only)
                .then(|| {
                    view! {
                        <div>
                            <button class="button primary">{submit}</button>
                        </div>
                    }
                })}
        </Form>
    }
    .into_any()
}
