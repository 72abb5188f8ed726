//! Log lines, grouped by their template.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::Frame;
use sitrep_model::{Pattern, Patterns, Tab, Trend, View, format};

use super::evidence::SaveButton;
use crate::state::zone;
use crate::ui::{Card, Empty};

pub fn patterns(found: Patterns, frame: &Frame) -> AnyView {
    let Patterns {
        baseline,
        total,
        estimated,
        items,
    } = found;
    let view = &frame.view;
    let row = |pattern: Pattern| {
        let is_gone = pattern.trend == Trend::Gone;
        let lines = View {
            service: Some(pattern.service.clone()),
            query: Some(pattern.query()),
            filter: view.filter.clone(),
            columns: view.columns.clone(),
            ..view.linked_to(Tab::Logs)
        };
        let href = View {
            window: if is_gone { Some(baseline) } else { view.window },
            ..lines
        }
        .href();
        let Pattern {
            service,
            level,
            template,
            count,
            baseline_count,
            trend,
            ..
        } = pattern;
        view! {
            <a class="row pattern" href=href>
                <span class="change">
                    {(trend < Trend::Steady)
                        .then(|| view! { <span class="tag warning">{trend.name()}</span> })}
                </span>
                <span class=format!("level {}", level.name())>{level.name()}</span>
                <span class="what">
                    <code>{template}</code>
                    {frame
                        .service
                        .is_none()
                        .then(|| view! { <span class="muted">{service}</span> })}
                </span>
                <span class="when">
                    <strong>{count}</strong>
                    <span class="muted">
                        {(trend != Trend::Unknown).then(|| format!("was {baseline_count}"))}
                    </span>
                </span>
            </a>
        }
    };
    let heading = format!(
        "{} in {}{}",
        format::count(items.len(), "pattern"),
        if estimated { "about " } else { "" },
        format::count(total, "line")
    );
    let rows = if items.is_empty() {
        view! { <Empty heading="No log lines match">"Try fewer filters or a wider window."</Empty> }
            .into_any()
    } else {
        items.into_iter().map(row).collect_view().into_any()
    };
    let arguments = json!({
        "service": frame.service,
        "query": view.query,
        "filter": view.filter.text(),
        "level": view.level,
        "group": true,
    });
    let remark = format!("Compared with {}", zone().window(baseline, frame.window.to));
    let save = view! { <SaveButton tool="search_logs" arguments /> };
    view! {
        <Card heading remark aside=save.into_any()>
            {rows}
        </Card>
    }
    .into_any()
}
