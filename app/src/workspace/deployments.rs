//! The Deployments tab: a service's history, one change in full, and proposing a rollback.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::{Frame, OpenDeployment, TabContent};
use sitrep_model::{
    ChangeKind, Deployment, DeploymentState, Found, Origin, Permission, Release, Time,
};

use super::evidence::SaveButton;
use super::functions::ProposeRollback;
use super::listing::{listing, tally};
use crate::state::{Requests, zone};
use crate::ui::{
    Card, Empty, Form, FormAction, Hidden, Icon, Select, WhenSome, code_change, deployment_row,
    diff, memo,
};

type Propose = FormAction<ProposeRollback>;

#[component]
pub fn DeploymentsTab(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let proposed = Requests::get().proposed;
    let propose = Propose::on_success(move |reply| proposed.set(Some(reply.approval_id.clone())));
    let inspected = memo(content, |content| match content {
        TabContent::Deployments { inspected, .. } => inspected.clone(),
        _ => None,
    });
    let open = memo(content, |content| match content {
        TabContent::Deployments { open, .. } => open.as_deref().cloned(),
        _ => None,
    });
    let trouble = move || Some(view! { <p class="notice">{inspected.get()?.err()?.message}</p> });
    let live = move || Some((frame.read().service.clone()?, inspected.get()?.ok()?));
    let history = move || match &*content.read() {
        TabContent::Deployments { found, open, .. } => {
            Some(history(found, open.as_deref(), &frame.read()))
        }
        _ => None,
    };
    view! {
        {trouble}
        <WhenSome value=live key=|(service, _)| service.clone() let:live>
            <EarlierVersions live frame propose />
        </WhenSome>
        <WhenSome value=move || open.get() key=|open| open.deployment.id.to_string() let:open>
            <Detail open frame propose />
        </WhenSome>
        {history}
    }
}

fn history(found: &Found<Deployment>, open: Option<&OpenDeployment>, frame: &Frame) -> AnyView {
    let Some(open) = open else {
        return view! {
            <Card heading="History">
                <Empty heading="No deployments are known">
                    "Set service.version in the telemetry, or report deploys from your pipeline."
                </Empty>
            </Card>
        }
        .into_any();
    };
    let mut base = frame.view.clone();
    base.evidence = None;
    let day = zone().day(frame.now);
    let row = |deployment: &Deployment| {
        let is_open = deployment.id == open.deployment.id;
        let Deployment { id, live, .. } = deployment;
        let message = &deployment.release.message;
        let key = format!("{id} {live} {is_open} {day} {} {message}", base.href());
        let row = deployment_row(deployment.clone(), base.clone(), frame.now, None, is_open);
        (key, row)
    };
    let rows = found.items.iter().map(row).collect();
    let rows = listing(rows, found.total, &frame.view, "No deployments");
    view! {
        <Card heading="History" remark=tally(found, "change")>
            {rows}
        </Card>
    }
    .into_any()
}

/// The fields that every proposal has. It cites the evidence that is open.
#[component]
fn ProposalFields(
    service: String,
    frame: Memo<Frame>,
    label: &'static str,
    placeholder: &'static str,
) -> impl IntoView {
    let evidence = move || Some(frame.read().view.evidence.as_ref()?.to_string());
    view! {
        <Hidden name="service" value=service />
        <input type="hidden" name="evidence" value=evidence />
        <input
            class="grow"
            name="reason"
            required
            maxlength="1000"
            aria-label=label
            placeholder=placeholder
            autocomplete="off"
        />
    }
}

/// What the service's own deploy system could restore.
#[component]
fn EarlierVersions(
    live: Memo<(String, DeploymentState)>,
    frame: Memo<Frame>,
    propose: Propose,
) -> impl IntoView {
    let service = move || live.read_untracked().0.clone();
    let options = memo(live, |(_, state)| {
        let targets = state.targets.iter();
        let labelled = targets.map(|it| {
            (
                it.version.clone(),
                format!("{} · {}", it.version, it.detail),
            )
        });
        labelled.collect::<Vec<_>>()
    });
    let remark = move || {
        let state = &live.read().1;
        format!("{} is live, as {}", state.version, state.label)
    };
    let nothing = || {
        view! {
            <Empty heading="Nothing to go back to">
                "It keeps no earlier version that is allowed."
            </Empty>
        }
    };
    view! {
        <Card heading="Earlier versions" aside=remark.into_any()>
            <Show when=move || !options.read().is_empty() fallback=nothing>
                <Form
                    action=propose
                    class="filters padded"
                    needs=Permission::Propose
                    draft=format!("earlier version {}", service())
                >
                    <Select name="to_version" label="Version to go back to" options />
                    <ProposalFields
                        service=service()
                        frame
                        label="Reason to go back"
                        placeholder="Why?"
                    />
                    <button class="button">{Icon::Undo.view()}"Propose"</button>
                </Form>
            </Show>
        </Card>
    }
}

fn facts(deployment: &Deployment, now: Time) -> String {
    let Release {
        service, version, ..
    } = &deployment.release;
    let kind = deployment.kind.label();
    let mut text = match (deployment.kind, &deployment.previous_version) {
        (ChangeKind::Deploy, Some(previous)) => format!("{service} {version} replaced {previous}"),
        (ChangeKind::Deploy, None) => format!("{service} {version}"),
        _ if version.is_empty() => format!("{kind} on {service}"),
        _ => format!("{kind} {version} on {service}"),
    };
    text += &format!(" at {}", zone().at(deployment.release.time, now));
    if let Some(author) = &deployment.release.author {
        text += &format!(", by {author}");
    }
    text
}

fn change(release: &Release) -> AnyView {
    let why = match (&release.diff, release.origin) {
        (Some(text), _) => return diff(text),
        (None, Origin::Rollback) => "A rollback restores an earlier version as it was.",
        (None, Origin::Reported) => "None came with it.",
        (None, Origin::Telemetry) => {
            "This deployment is known only from service.version in the telemetry."
        }
    };
    view! { <Empty heading="No diff">{why}</Empty> }.into_any()
}

#[component]
fn Detail(open: Memo<OpenDeployment>, frame: Memo<Frame>, propose: Propose) -> impl IntoView {
    let deployment = memo(open, |open| open.deployment.clone());
    let first = deployment.get_untracked();
    let service = move || deployment.read_untracked().release.service.clone();
    let obstacle = move || {
        let why = open.read().rollback_to.clone().err()?;
        Some(view! {
            <p class="filters padded">
                <span class="grow muted">{why}</span>
                <button class="button" disabled>
                    "Propose rollback"
                </button>
            </p>
        })
    };
    view! {
        <section
            class="card change"
            class:focused=move || frame.read().view.deployment.is_some()
            aria-label=first.kind.label()
            tabindex="-1"
        >
            <header>
                <h2>{move || deployment.read().release.message.clone()}</h2>
                <span class="muted">{move || facts(&deployment.read(), frame.read().now)}</span>
                <div class="aside">
                    <SaveButton
                        tool="get_deployments"
                        arguments=json!({ "deployment_id": first.id })
                    />
                </div>
            </header>
            {move || code_change(&open.read().code, usize::MAX)}
            {move || change(&deployment.read().release)}
            {obstacle}
            <WhenSome
                value=move || open.read().rollback_to.clone().ok()
                key=String::clone
                let:version
            >
                <Form
                    action=propose
                    class="filters padded"
                    needs=Permission::Propose
                    draft=format!("rollback {}", service())
                >
                    <Hidden name="to_version" value=version.get_untracked() />
                    <ProposalFields
                        service=service()
                        frame
                        label="Reason for the rollback"
                        placeholder="Why roll back?"
                    />
                    <button class="button">
                        {Icon::Undo.view()}
                        {format!("Propose rollback to {}", version.get_untracked())}
                    </button>
                </Form>
            </WhenSome>
        </section>
    }
}
