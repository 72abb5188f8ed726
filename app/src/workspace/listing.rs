//! What the lists of traces, logs and changes share.

use leptos::prelude::*;
use sitrep_model::page::{Frame, SearchSummary, TabContent};
use sitrep_model::{Found, View, Window, format};

use super::density::DensityChart;
use super::groups::counts;
use crate::ui::{Empty, WhenSome, keyed, page_links};

/// Returns the same view with its window stopped where it is.
pub fn paused(frame: &Frame) -> View {
    if frame.view.window.is_some() {
        return frame.view.clone();
    }
    View {
        window: Some(Window {
            to: frame.window.to.min(frame.now),
            ..frame.window
        }),
        paused: true,
        evidence: None,
        ..frame.view.clone()
    }
}

fn summary_of(content: &TabContent) -> Option<&SearchSummary> {
    match content {
        TabContent::Traces { summary, .. } | TabContent::Logs { summary, .. } => Some(summary),
        _ => None,
    }
}

/// What all the matches of a search add up to: their chart, and their groups.
#[component]
pub fn Summary(content: Memo<TabContent>, frame: Memo<Frame>) -> impl IntoView {
    let density = move || summary_of(&content.read())?.density.clone();
    let groups = move || counts(summary_of(&content.read())?, &frame.read().view);
    view! {
        <WhenSome value=density let:density>
            <DensityChart density frame />
        </WhenSome>
        {groups}
    }
}

/// Shows one page of a search's rows, and the ways to more of them.
pub fn paged_listing(
    rows: Vec<(String, AnyView)>,
    summary: &SearchSummary,
    view: &View,
    nothing: &'static str,
) -> AnyView {
    let shown = rows.len();
    let mut links = Vec::new();
    if view.cursor.is_some() {
        let mut first = view.clone();
        first.cursor = None;
        links.push(("First page", first.href()));
    }
    if let Some(next_page) = &summary.next_page {
        let mut longer = view.clone();
        longer.limit = Some(shown * 4);
        if shown < View::MAX_LIMIT {
            links.push(("Show more", longer.href()));
        }
        links.push(("Next page", next_page.clone()));
    }
    view! {
        {listing(rows, shown, view, nothing)}
        {page_links(links)}
    }
    .into_any()
}

/// Says how many rows there are.
pub fn tally<T>(found: &Found<T>, noun: &str) -> String {
    let mut text = format::count(found.total, noun);
    if found.partial {
        text = format!("at least {text}");
    }
    if found.items.len() < found.total {
        text = format!("{} of {text}", found.items.len());
    }
    text
}

/// Shows the rows and a link to more of them, or else what to try. A row's key has to change with what it shows.
pub fn listing(
    rows: Vec<(String, AnyView)>,
    total: usize,
    view: &View,
    nothing: &'static str,
) -> AnyView {
    let shown = rows.len();
    if shown == 0 {
        return view! { <Empty heading=nothing>"Try fewer filters or a wider window."</Empty> }
            .into_any();
    }
    let mut longer = view.clone();
    longer.limit = Some(shown * 4);
    let more = if shown >= total {
        ().into_any()
    } else if shown < View::MAX_LIMIT {
        view! {
            <a class="row more" href=longer.href()>
                "Show more"
            </a>
        }
        .into_any()
    } else {
        view! { <p class="row more">"Narrow the search to see the rest."</p> }.into_any()
    };
    view! {
        {keyed(rows)}
        {more}
    }
    .into_any()
}

/// Switches between the rows of a list and what they add up to.
#[component]
pub fn Grouping(frame: Memo<Frame>, labels: [&'static str; 2]) -> impl IntoView {
    let choice = move |(label, group): (&'static str, bool)| {
        let href = move || {
            let mut view = frame.read().view.with_trace(None);
            view.group = group;
            view.limit = None;
            view.cursor = None;
            view.around = None;
            view.href()
        };
        let current = move || (frame.read().view.group == group).then_some("true");
        view! {
            <a class="chip" href=href aria-current=current>
                {label}
            </a>
        }
    };
    labels
        .into_iter()
        .zip([false, true])
        .map(choice)
        .collect_view()
}
