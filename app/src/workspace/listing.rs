//! What the lists of traces, logs and changes share.

use leptos::prelude::*;
use sitrep_model::page::Frame;
use sitrep_model::{Found, View, format};

use crate::ui::{Empty, keyed};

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
