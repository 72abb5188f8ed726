//! The incident as a test of later versions. It stays folded, as nobody needs it while the incident burns.

use leptos::prelude::*;
use sitrep_model::page::{CheckFields, CheckRow, Frame, SignaturePanel, VerdictRow};
use sitrep_model::{CheckKind, Claim, FixVerdict, Permission, Time};

use crate::state::zone;
use crate::ui::{ConfirmButton, Copyable, Hidden, RouteForm, Rows, Select, time};

fn badge(verdict: FixVerdict, text: String) -> AnyView {
    let class = match verdict {
        FixVerdict::Fixed => "tag supported",
        FixVerdict::Back => "tag failed",
        FixVerdict::NotExercised => "tag",
    };
    view! { <span class=class>{text}</span> }.into_any()
}

fn link(claim: &Claim) -> AnyView {
    view! { <a href=claim.link.clone()>{claim.text.clone()}</a> }.into_any()
}

fn field(
    label: &'static str,
    name: &'static str,
    placeholder: &'static str,
    value: String,
) -> AnyView {
    view! {
        <label>
            {label}
            <input
                name=name
                value=value
                placeholder=placeholder
                autocomplete="off"
                spellcheck="false"
            />
        </label>
    }
    .into_any()
}

/// Adds a check, or replaces the one that has a key.
fn check_form(routes: &str, check: CheckFields) -> AnyView {
    let submit = if check.key.is_empty() {
        "Add the check"
    } else {
        "Save the check"
    };
    let kinds = CheckKind::ALL
        .map(|kind| (kind.name(), kind.label().to_owned()))
        .to_vec();
    let action = format!("{routes}/signature/checks");
    let draft = format!("{action} {}", check.key);
    view! {
        <RouteForm action class="fields" needs=Permission::Manage draft>
            <Hidden name="replaces" value=check.key />
            <label>
                "Looks for"
                <Select name="kind" label="Looks for" options=kinds chosen=Some(check.kind) />
            </label>
            {field("In the requests", "filter", r#"Any, or http.route="/cart""#, check.filter)}
            {field("Threshold, % or p95 ms", "threshold", "Automatic", check.threshold)}
            {field("Exception type or log text", "text", "", check.text)}
            <button class="button">{submit}</button>
        </RouteForm>
    }
    .into_any()
}

fn figures(check: &CheckRow) -> AnyView {
    let warning = (!check.warning.is_empty())
        .then(|| view! { <span class="tag warning">{check.warning.clone()}</span> });
    view! {
        <p>
            <strong>{check.title.clone()}</strong>
            {warning}
        </p>
        <p class="muted measured">
            <span>"Incident: "{link(&check.incident)}</span>
            <span>"Before: "{link(&check.calm)}</span>
            <span>{check.rule.clone()}</span>
        </p>
    }
    .into_any()
}

fn check_row(routes: String, check: Memo<CheckRow>) -> AnyView {
    let first = check.get_untracked();
    let key = first.fields.key.clone();
    view! {
        <li>
            {move || figures(&check.read())} <details class="proposing">
                <summary aria-label=format!("Edit: {}", first.title)>"Edit"</summary>
                {check_form(&routes, first.fields.clone())}
                <RouteForm action=format!("{routes}/signature/remove") needs=Permission::Manage>
                    <Hidden name="key" value=key.clone() />
                    <ConfirmButton
                        id=format!("remove {key}").replace(' ', "-")
                        verb="Remove"
                        object="the check"
                        consequence="Later versions are no longer judged by it."
                    />
                </RouteForm>
            </details>
        </li>
    }
    .into_any()
}

fn verdict_row(row: &VerdictRow, now: Time) -> AnyView {
    view! {
        <li>
            {badge(row.verdict, row.verdict.label().to_owned())} {link(&row.claim)}
            {time(row.time, zone().at(row.time, now))}
        </li>
    }
    .into_any()
}

fn derive_form(routes: &str, frame: &Frame) -> AnyView {
    let mut services = vec![(String::new(), "Where the fault starts".to_owned())];
    services.extend(frame.services.iter().map(|it| (it.clone(), it.clone())));
    view! {
        <RouteForm
            action=format!("{routes}/signature/derive")
            class="filters"
            needs=Permission::Manage
        >
            <Select name="service" label="Service to derive the checks from" options=services />
            <ConfirmButton
                id="derive-checks"
                verb="Replace"
                object="all checks"
                consequence="They are derived again from the stored telemetry, and any edits are lost."
            />
        </RouteForm>
    }
    .into_any()
}

fn verify_form(routes: &str) -> AnyView {
    let action = format!("{routes}/verify");
    view! {
        <RouteForm action=action.clone() class="fields" needs=Permission::Note draft=action>
            {field("Version", "version", "Its service.version", String::new())}
            {field("Environment", "environment", "The incident's", String::new())}
            <button class="button">"Judge the version"</button>
        </RouteForm>
    }
    .into_any()
}

#[component]
pub fn SignatureCard(panel: Memo<SignaturePanel>, frame: Memo<Frame>) -> impl IntoView {
    let routes = format!("/api{}", frame.read_untracked().view.place.path());
    let summary = move || {
        let panel = panel.read();
        let latest = panel.verdicts.first().map(|it| {
            badge(
                it.verdict,
                format!("{}: {}", it.version, it.verdict.label()),
            )
        });
        (panel.summary.clone(), latest).into_any()
    };
    let verdicts = move || {
        let now = frame.read().now;
        Vec::from_iter(panel.read().verdicts.iter().map(|it| verdict_row(it, now)))
    };
    let row_routes = routes.clone();
    view! {
        <details class="card signature" id="signature">
            <summary>
                <h2>"Test of the fix"</h2>
                <span class="aside">{summary}</span>
            </summary>
            <ol aria-label="Checks">
                <Rows
                    each=move || panel.read().checks.clone()
                    key=|it| format!("{} {}", it.fields.key, it.fields.threshold)
                    children=move |check| check_row(row_routes.clone(), check)
                />
            </ol>
            <div class="upkeep">
                <p class="muted">{move || panel.read().provenance.clone()}</p>
                <details class="proposing">
                    <summary>"Add a check"</summary>
                    {check_form(&routes, CheckFields::default())}
                </details>
                <details class="proposing">
                    <summary>"Derive again"</summary>
                    {derive_form(&routes, &frame.read_untracked())}
                </details>
            </div>
            <div class="verifying commands">
                {verify_form(&routes)} <ul aria-label="Verdicts">{verdicts}</ul>
                <Copyable text=panel.read_untracked().command.clone() />
            </div>
        </details>
    }
}
