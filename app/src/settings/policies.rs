//! The card that shows what the gate asks for.

use leptos::prelude::*;
use sitrep_model::{Policies, Policy};

use crate::ui::Card;

#[component]
pub fn GatePolicies(policies: Policies) -> impl IntoView {
    let Policies {
        policy,
        executors,
        services,
        upstreams,
    } = policies;
    let row = |subject: String, policy: Policy| {
        view! {
            <div class="row">
                <span class="what">
                    <strong>{subject}</strong>
                    <span class="muted">{policy.explanation()}</span>
                </span>
                <code>{policy.names().join(" + ")}</code>
            </div>
        }
    };
    let services = services
        .into_iter()
        .map(|(name, policy)| row(format!("The service {name}"), policy));
    let executors = executors
        .into_iter()
        .map(|(name, policy)| row(format!("The {name} executor"), policy));
    let upstreams = upstreams
        .into_iter()
        .map(|(name, policy)| row(format!("Actions on {name}"), policy));
    let rows = services
        .chain(executors)
        .chain(upstreams)
        .chain([row("Any other real change".to_owned(), policy)])
        .collect_view();
    view! {
        <Card heading="The gate" remark="Set in the settings file, never from a browser">
            {rows}
        </Card>
    }
}
