//! The attribute values that the failing or slow requests share.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::Frame;
use sitrep_model::{CompareTarget, Outlier, Outliers, Share, Tab, View, format};

use super::evidence::SaveButton;
use super::narrowing::narrowing;
use crate::state::zone;
use crate::ui::Empty;

fn share(share: Share, class: &'static str) -> AnyView {
    let width = format!("{:.1}%", 100.0 * share.rate());
    view! {
        <span class=format!("share {class}")>
            <svg class="bar" aria-hidden="true">
                <rect class="track" width="100%" height="100%" rx="2" />
                <rect width=width height="100%" rx="2" />
            </svg>
            <span class="number">{share.to_string()}</span>
        </span>
    }
    .into_any()
}

pub fn outliers(found: Outliers, frame: &Frame) -> AnyView {
    let Outliers {
        service,
        requests,
        slow_above,
        with_baseline,
        items,
    } = found;
    let mut search = match frame.view.tab {
        Tab::Metrics | Tab::Traces => frame.view.refined(),
        _ => frame.view.linked_to(Tab::Traces),
    };
    if frame.service.is_none() {
        search.service = Some(service.clone());
    }
    let row = |Outlier {
                   key,
                   value,
                   with,
                   without,
                   only_before_and_after,
                   example,
               }: Outlier| {
        let href = View {
            trace: Some(example),
            compare: Some(CompareTarget::Typical),
            ..frame.view.linked_to(Tab::Traces)
        }
        .href();
        let links = narrowing(&search, &key, &value);
        view! {
            <div class="with-links">
                <a class="row outlier" href=href title="Open the worst request with this value">
                    <span class="what">
                        <strong>{value}</strong>
                        <span class="muted">
                            {key}
                            {only_before_and_after
                                .then_some(
                                    ". The others were served at another time, so this may be coincidence",
                                )}
                        </span>
                    </span>
                    {share(with, "error")}
                    {share(without, "elsewhere")}
                </a>
                {links}
            </div>
        }
    };
    let mut about = format!(
        "{requests} sampled requests of {service} failed or took over {}.",
        format::latency(slow_above)
    );
    if let Some(baseline) = with_baseline.filter(|_| !items.is_empty()) {
        about += &format!(
            " Nothing stands out within the window, so these counts include {}.",
            zone().window(baseline, frame.window.to)
        );
    }
    let rows = match (requests.of, items.is_empty()) {
        (0, _) => view! { <Empty heading="No traces in this window">"Outliers are found among its requests."</Empty> }
        .into_any(),
        (_, true) => view! { <Empty heading="Nothing stands out">{about}</Empty> }.into_any(),
        (_, false) => view! {
            <p class="padded muted">{about}</p>
            <p class="row outlier heads">
                <span class="what">"Value"</span>
                <span class="share">"Failing with this value"</span>
                <span class="share">"Without it"</span>
            </p>
            {items.into_iter().map(row).collect_view()}
        }
        .into_any(),
    };
    view! {
        <section class="card focused" aria-label="Outliers">
            <header>
                <h2>{format!("What the failing and slow requests of {service} share")}</h2>
                <div class="aside">
                    {zone().window(frame.window, frame.now)}
                    <SaveButton
                        tool="search_traces"
                        arguments=json!(
                            { "service": service, "filter": search.filter.text(), "group": true }
                        )
                    />
                </div>
            </header>
            {rows}
        </section>
    }
    .into_any()
}
