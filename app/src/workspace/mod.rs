//! The workspace of an incident, a service or the explorer: a heading, five tabs and a window.

mod actions;
mod alerts;
mod brief;
mod changes;
mod comparison;
mod coverage;
mod density;
mod deployments;
mod evidence;
mod figures;
mod filter_bar;
pub mod functions;
mod grouping;
mod groups;
mod heading;
mod hypotheses;
mod listing;
mod log_row;
mod logs;
mod map;
mod memory;
mod metrics;
mod narrowing;
mod outliers;
mod overview;
mod patterns;
mod signature;
mod tables;
mod timeline;
mod toolbar;
mod traces;
mod waterfall;

pub use alerts::alert_tally;
pub use figures::figures;

/// The components with which a dashboard's panels are drawn too.
pub(crate) mod parts {
    pub use super::density::DensityChart;
    pub use super::groups::{group_rows, legend};
    pub use super::listing::tally;
    pub use super::log_row::{column_heads, log_row};
    pub use super::tables::table_body;
    pub use super::toolbar::WindowPicker;
    pub use super::traces::trace_rows;
}

use leptos::prelude::*;
use sitrep_model::page::{Frame, TabContent, Workspace};
use sitrep_model::{ErrorCode, HOUR, MINUTE, Problem, Tab, Window};

use crate::dashboards::Offers;
use crate::state::zone;
use crate::ui::{Card, Empty, FormAction, Page, WhenSome, memo, use_page};
use actions::RunAction;
use deployments::DeploymentsTab;
use evidence::EvidenceBanner;
use filter_bar::FilterBar;
use functions::{SaveEvidence, load_workspace};
use heading::Heading;
use logs::LogsTab;
use metrics::MetricsTab;
use overview::OverviewTab;
use toolbar::Toolbar;
use traces::TracesTab;

#[component]
pub fn WorkspacePage() -> impl IntoView {
    // One for all the buttons, which come and go with live updates.
    provide_context(FormAction::<SaveEvidence>::new());
    view! {
        <Page read=use_page(load_workspace) title=Workspace::title let:page>
            <Layout page />
        </Page>
    }
}

#[component]
fn Layout(page: Memo<Workspace>) -> impl IntoView {
    provide_context(Offers(page));
    let frame = memo(page, |page| page.frame.clone());
    let failure = move || {
        Some(tab_failure(
            page.read().content.as_ref().err()?,
            &frame.read(),
        ))
    };
    let tab = move || {
        let page = page.read();
        let content = page.content.as_ref().ok()?.clone();
        Some(TabData {
            content,
            frame: page.frame.clone(),
        })
    };
    let has_tabs = frame.read_untracked().view.place.has_tabs();
    let has_filter = memo(frame, |frame| {
        let view = &frame.view;
        view.place.has_tabs() && matches!(view.tab, Tab::Metrics | Tab::Traces | Tab::Logs)
    });
    let key_notice = move || {
        let text = page.read().key_notice.clone()?;
        Some(view! {
            <p class="notice" role="status">
                {text}
            </p>
        })
    };
    view! {
        <div class="page workspace">
            <Heading page />
            {move || grouping::merged_notice(&page.read())}
            <WhenSome value=move || page.read().actions.clone() let:actions>
                <RunAction actions frame />
            </WhenSome>
            <Toolbar frame />
            <div
                class="stack"
                role=has_tabs.then_some("tabpanel")
                aria-label=move || has_tabs.then(|| frame.read().view.tab.label())
            >
                <EvidenceBanner page />
                <Show when=move || has_filter.get()>
                    <FilterBar frame />
                </Show>
                {key_notice}
                {move || outside_the_data(&frame.read())}
                {failure}
                <WhenSome value=tab key=|data| data.frame.view.tab.name() let:data>
                    <TabPanel data page />
                </WhenSome>
            </div>
        </div>
    }
}

/// A tab's content with the frame that it was read for, so that a tab on its way out is not redrawn for the next.
#[derive(Clone, PartialEq)]
struct TabData {
    content: TabContent,
    frame: Frame,
}

#[component]
fn TabPanel(data: Memo<TabData>, page: Memo<Workspace>) -> impl IntoView {
    let frame = memo(data, |data| data.frame.clone());
    let content = memo(data, |data| data.content.clone());
    let tab = frame.read_untracked().view.tab;
    match tab {
        _ if frame.read_untracked().view.place.is_of_dependencies() => {
            view! { <MetricsTab content frame /> }.into_any()
        }
        Tab::Overview => {
            let incident = memo(page, |page| page.incident.clone());
            view! { <OverviewTab content frame incident /> }.into_any()
        }
        Tab::Metrics => view! { <MetricsTab content frame /> }.into_any(),
        Tab::Traces => view! { <TracesTab content frame /> }.into_any(),
        Tab::Logs => view! { <LogsTab content frame /> }.into_any(),
        Tab::Deployments => view! { <DeploymentsTab content frame /> }.into_any(),
    }
}

fn tab_failure(problem: &Problem, frame: &Frame) -> AnyView {
    let Problem { message, hint, .. } = problem.clone();
    if matches!(
        problem.code,
        ErrorCode::SourceUnavailable | ErrorCode::Unsupported
    ) {
        return view! {
            <Card heading=frame.view.tab.label()>
                <Empty heading=message>{hint}</Empty>
            </Card>
        }
        .into_any();
    }
    let mut cleared = frame.view.linked_to(frame.view.tab);
    cleared.service = None;
    view! {
        <div class="empty" role="alert">
            <strong>{message}</strong>
            <p>{hint}</p>
            <a class="button" href=cleared.href()>
                "Clear the selection"
            </a>
        </div>
    }
    .into_any()
}

fn outside_the_data(frame: &Frame) -> Option<AnyView> {
    if let Some(text) = &frame.beyond_bundle {
        let text = zone().localise(text, frame.now);
        return Some(view! { <p class="notice">{text}</p> }.into_any());
    }
    if let (true, Some(service)) = (frame.silent, &frame.service) {
        let text = format!(
            "No telemetry has arrived from {service}. If it sends some under another name, choose that service above. "
        );
        let notice = view! { <p class="notice">{text}<a href="/connect">"How to connect"</a></p> };
        return Some(notice.into_any());
    }
    let stored = frame
        .stored
        .filter(|stored| !stored.overlaps(frame.window))?;
    let stored = stored.aligned(MINUTE);
    let newest = frame.view.with_window(Some(Window {
        from: stored.from.max(stored.to - HOUR),
        to: stored.to,
    }));
    let text = format!(
        "This window is outside the stored telemetry, which covers {}. ",
        zone().window(stored, frame.now)
    );
    let notice =
        view! { <p class="notice">{text}<a href=newest.href()>"Show the newest data"</a></p> };
    Some(notice.into_any())
}
