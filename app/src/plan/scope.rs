//! The services of a plan, and the version that each goes back to.
//!
//! The fields stay mounted while the plan is open, as a change of them would end an agent's call to the form.

use leptos::prelude::*;
use sitrep_model::{HealthStatus, Plan, Rollback};

use crate::ui::{Hidden, Rows, health_badge};

#[derive(Clone, PartialEq)]
struct ScopeRow {
    service: String,
    health: HealthStatus,
    rollback: Option<Rollback>,
    /// One checkbox by itself would read as a boolean to an agent, and could only empty the plan.
    has_checkbox: bool,
}

fn rows(plan: &Plan, is_editable: bool) -> Vec<ScopeRow> {
    let mut rows = Vec::new();
    for (service, health) in &plan.services {
        let rollback = plan.step(service).map(|step| step.command.rollback.clone());
        if is_editable || rollback.is_some() || plan.dropped.contains(service) {
            rows.push(ScopeRow {
                service: service.clone(),
                health: *health,
                rollback,
                has_checkbox: plan.services.len() > 1,
            });
        }
    }
    rows
}

#[component]
pub fn Scope(plan: Memo<Plan>, is_editable: bool) -> impl IntoView {
    let fields = view! {
        <fieldset class="scope" aria-label="Services to roll back">
            <Rows
                each=move || rows(&plan.read(), is_editable)
                key=|row| format!("{} {}", row.has_checkbox, row.service)
                let:row
            >
                <Service row plan is_editable />
            </Rows>
        </fieldset>
    };
    let description = "The services to roll back. Leave out those that are healthy.";
    view! {
        <Hidden name="has_scope" value="yes" />
        {fields.attr("toolparamdescription", description)}
        <p class="muted as-of">"Health as it was when the plan was drafted."</p>
    }
}

#[component]
fn Service(row: Memo<ScopeRow>, plan: Memo<Plan>, is_editable: bool) -> impl IntoView {
    let first = row.get_untracked();
    let is_excluded = move || row.read().rollback.is_none();
    let target = if first.service == plan.read_untracked().service {
        let select = view! {
            <select
                name="to_version"
                aria-label=format!("Target version of {}", first.service)
                disabled=!is_editable
                hidden=is_excluded
                data-no-draft
            >
                <Rows
                    each=move || plan.read().targets.clone()
                    key=|it| it.version.clone()
                    let:target
                >
                    {
                        let target = target.get_untracked();
                        let is_chosen = target.version == plan.read_untracked().to_version;
                        view! {
                            <option
                                value=target.version.clone()
                                title=target.detail
                                selected=is_chosen
                            >
                                {target.version.clone()}
                            </option>
                        }
                    }
                </Rows>
            </select>
        };
        let description = "The version that the proposed service goes back to.";
        select.attr("toolparamdescription", description).into_any()
    } else {
        let version = move || Some(row.get().rollback?.to_version);
        view! { <code class="target">{version}</code> }.into_any()
    };
    let from = move || match row.get().rollback {
        Some(rollback) => format!("{} →", rollback.from_version),
        None => "stays".to_owned(),
    };
    view! {
        <div class="service" class:excluded=is_excluded>
            <label>
                <input
                    type=if first.has_checkbox { "checkbox" } else { "hidden" }
                    name="scope"
                    value=first.service.clone()
                    checked=first.rollback.is_some()
                    disabled=!is_editable
                    data-no-draft
                />
                <strong>{first.service.clone()}</strong>
            </label>
            {move || health_badge(row.read().health)}
            <span class="versions">
                <span>{from}</span>
                {target}
            </span>
        </div>
    }
}
