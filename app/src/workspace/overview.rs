//! The Overview tab: the brief, the charts, and what Sitrep has recorded of the incident.

use leptos::prelude::*;
use sitrep_model::page::{Frame, LogLine, Overview, TabContent};
use sitrep_model::{Incident, Level, Problem, Tab, format};

use super::alerts::alerts;
use super::brief::brief;
use super::changes::recent_changes;
use super::coverage::coverage;
use super::grouping::AlertingServices;
use super::hypotheses::Hypotheses;
use super::map::map;
use super::memory::Remembered;
use super::metrics::ChartGrid;
use super::signature::SignatureCard;
use super::tables::{annotated_table, request_tables};
use super::timeline::timeline;
use crate::state::zone;
use crate::ui::{Card, Empty, Icon, WhenSome, memo, status_tables, time};

#[component]
pub fn OverviewTab(
    content: Memo<TabContent>,
    frame: Memo<Frame>,
    incident: Memo<Option<Incident>>,
) -> impl IntoView {
    let overview = move || match &*content.read() {
        TabContent::Overview(overview) => Some(Overview::clone(overview)),
        _ => None,
    };
    view! {
        <WhenSome value=overview let:overview>
            <Sections overview frame incident />
        </WhenSome>
    }
}

fn failed(heading: &'static str, what: &'static str, problem: &Problem) -> AnyView {
    let why = problem.to_string();
    view! {
        <Card heading>
            <Empty heading=what>{why}</Empty>
        </Card>
    }
    .into_any()
}

#[component]
fn Sections(
    overview: Memo<Overview>,
    frame: Memo<Frame>,
    incident: Memo<Option<Incident>>,
) -> impl IntoView {
    let computed = memo(overview, |it| (it.brief.clone(), it.recall.clone()));
    let notes = memo(overview, |it| it.brief_notes.clone());
    let brief = move || match computed.get() {
        (Ok(computed), recall) => brief(computed, recall, &notes.read(), &frame.read()),
        (Err(problem), _) => failed("Brief", "It could not be computed", &problem),
    };
    let charts = move || {
        overview
            .read()
            .charts
            .clone()
            .ok()
            .filter(|_| !frame.read().silent)
    };
    let no_charts = move || {
        let problem = overview.read().charts.as_ref().err()?.clone();
        Some(failed("Charts", "They could not be drawn", &problem))
    };
    let alerts = move || {
        let is_open = incident.get().is_some_and(|it| !it.is_resolved());
        alerts(overview.read().alerts.clone(), is_open, frame.read().now)
    };
    let drawing = memo(overview, |it| it.map.clone());
    let map = move || {
        let frame = frame.read();
        let computed = computed.read();
        let services = &computed.0.as_ref().ok()?.map;
        let drawing = drawing.get()?;
        (!frame.silent).then(|| map(services, &drawing, &frame))
    };
    let changes = move || recent_changes(&overview.read(), incident.read().as_ref(), &frame.read());
    let coverage = move || Some(coverage(&overview.read(), &incident.get()?, &frame.read()));
    let timeline = move || Some(timeline(&overview.read(), &incident.get()?, &frame.read()));
    view! {
        {brief}
        <WhenSome value=move || overview.read().memory.clone() let:memory>
            <Remembered memory frame />
        </WhenSome>
        <WhenSome value=charts let:set>
            <ChartGrid set frame />
        </WhenSome>
        {no_charts}
        {move || Some(annotated_table(overview.read().llm.clone()?, frame.read().now))}
        {move || request_tables(overview.read().tables.clone(), frame.read().now)}
        {move || status_tables(overview.read().pods.clone(), frame.read().now)}
        {alerts}
        <WhenSome value=move || incident.get() let:incident>
            <AlertingServices services=memo(overview, |it| it.alerts.services.clone()) incident />
        </WhenSome>
        {map}
        <WhenSome value=move || incident.get() let:incident>
            <Hypotheses all=memo(overview, |it| it.hypotheses.clone()) incident frame />
        </WhenSome>
        <WhenSome value=move || overview.read().signature.clone() let:panel>
            <SignatureCard panel frame />
        </WhenSome>
        <div class="columns">
            <div class="stack">{changes}{coverage}</div>
            <div class="stack">{timeline}{move || errors(&overview.read(), &frame.read())}</div>
        </div>
    }
}

fn errors(overview: &Overview, frame: &Frame) -> Option<AnyView> {
    const HEADING: &str = "Latest error logs";
    let found = match &overview.error_logs {
        Ok(found) if found.total == 0 => return None,
        Ok(found) => found,
        Err(problem) => return Some(failed(HEADING, "They could not be read", problem)),
    };
    let mut all = frame.view.linked_to(Tab::Logs);
    all.level = Some(Level::Error);
    let link = view! { <a href=all.href()>{format!("All {} in the window", found.total)}</a> };
    let line = |log: &LogLine| {
        let service = frame.service.is_none().then(|| {
            view! { <span class="muted">{format!("{} ", log.service)}</span> }
        });
        view! {
            <li class="trouble">
                {time(log.time, zone().near(log.time, frame.window.to))}{Icon::Alert.view()}
                <p>{service}{format::clip(&log.headline, 200)}</p>
            </li>
        }
    };
    let lines = found.items.iter().map(line).collect_view();
    let card = view! {
        <Card heading=HEADING aside=link.into_any()>
            <ol class="timeline">{lines}</ol>
        </Card>
    };
    Some(card.into_any())
}
