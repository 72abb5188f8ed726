use leptos::prelude::*;
use sitrep_model::Claim;
use sitrep_model::page::Infrastructure;

use super::functions::load_infrastructure;
use crate::state::zone;
use crate::ui::{Card, Empty, Page, PageHead, environment_links, memo, status_tables, use_page};

#[component]
pub fn InfrastructurePage() -> impl IntoView {
    view! {
        <Page read=use_page(load_infrastructure) title=|page| page.title.clone() let:page>
            <div class="page">
                <PageHead title=memo(page, |page| page.title.clone()) />
                {move || content(page.get())}
            </div>
        </Page>
    }
}

fn content(page: Infrastructure) -> AnyView {
    let now = page.now;
    let link = |claim: Claim| {
        view! { <a href=claim.link>{zone().localise(&claim.text, now)}</a> }.into_any()
    };
    let seen = page.as_of.map(|time| {
        let text = format!("Kubernetes as of {} {}", zone().near(time, now), zone().label(time));
        view! { <p class="cluster-seen muted">{text} {page.links.into_iter().map(link).collect_view()}</p> }
    });
    let fault = |(claim, detail): (Claim, String)| view! { <li>{link(claim)} <p class="muted">{detail}</p></li> };
    let faults = (!page.faults.is_empty()).then(|| {
        let items = page.faults.into_iter().map(fault).collect_view();
        view! {
            <Card heading="What is wrong">
                <ul class="faults">{items}</ul>
            </Card>
        }
        .into_any()
    });
    let empty = match (page.as_of, page.tables.is_empty()) {
        (None, _) => Some((
            "No Kubernetes cluster yet",
            "Add [[kubernetes]] to the settings, send the Collector's k8sobjects logs, or import what kubectl get -o json prints. \
             Hosts appear with system.cpu.utilization and system.memory.utilization.",
        )),
        (Some(_), true) => Some(("No pods", "The cluster has no pods or events for this.")),
        _ => None,
    };
    let empty = empty.map(|(heading, text)| view! { <Empty heading>{text}</Empty> }.into_any());
    view! {
        {environment_links(&page.environments)}
        {seen}
        {faults}
        {status_tables(page.tables, now)}
        {empty}
    }
    .into_any()
}
