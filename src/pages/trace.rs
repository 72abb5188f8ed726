//! One trace as a page shows it. Of a large one only some rows are drawn, and every span is on some page of some list.

mod llm_labels;

use std::cmp::Reverse;
use std::collections::HashSet;

use sitrep_analysis::trace::{bottleneck, telling};
use sitrep_analysis::{compare, llm};
use sitrep_model::page::{OpenTrace, SpanPage};
use sitrep_model::{
    Environment, PlacedSpan, Resource, Result, Span, SpanList, Time, Trace, TraceComparison,
    TraceId, View,
};

use crate::sitrep::Sitrep;

/// A trace with more spans than this is paged.
const MAX_UNPAGED_SPANS: usize = 500;
const ROWS: usize = SpanPage::ROWS;
/// The highlights are this many spans and, while there is room, the spans above them.
const HIGHLIGHTS: usize = 30;
const ROWS_ABOVE_SELECTION: usize = 5;

pub async fn open_trace(
    sitrep: &Sitrep,
    now: Time,
    environment: &Environment,
    id: TraceId,
    view: &View,
) -> Result<OpenTrace> {
    let trace = sitrep.telemetry.trace(environment, id).await?;
    let position_of = |id| trace.spans.iter().position(|placed| placed.span.id == id);
    // A log can name a span that was never stored.
    let selected = view
        .span
        .and_then(position_of)
        .or_else(|| position_of(bottleneck(&trace)?.span.id))
        .unwrap_or(0);
    let (rows, page) = if trace.spans.len() <= MAX_UNPAGED_SPANS {
        ((0..trace.spans.len()).collect(), None)
    } else {
        let (rows, page) = page_of(&trace, view, selected);
        (rows, Some(page))
    };
    let spans: Vec<PlacedSpan> = rows
        .into_iter()
        .map(|position| without_details(&trace.spans[position]))
        .collect();
    let shorten = |whole: TraceComparison| TraceComparison {
        rows: compare::telling(whole.rows, ROWS),
        ..whole
    };
    let comparison = match view.compare {
        Some(with) => Some(
            sitrep
                .briefs
                .compare_trace(now, environment, &trace, with)
                .await
                .map(shorten),
        ),
        None => None,
    };
    let llm = llm::summarise(&trace);
    Ok(OpenTrace {
        llm_summary: llm.as_ref().map(llm_labels::summary),
        llm_labels: llm
            .map(|it| llm_labels::of_rows(&it, &spans))
            .unwrap_or_default(),
        selected: trace.spans[selected].clone(),
        page,
        comparison,
        trace: Trace { spans, ..trace },
    })
}

/// Returns the positions of the spans to draw, and where they are in their list.
fn page_of(trace: &Trace, view: &View, selected: usize) -> (Vec<usize>, SpanPage) {
    let spans = &trace.spans;
    let list = view.spans.unwrap_or_default();
    let mut listed: Vec<usize> = (0..spans.len()).collect();
    match list {
        SpanList::Highlights => listed = highlights(trace, selected),
        SpanList::Failed => listed.retain(|position| spans[*position].span.failed),
        SpanList::Slowest => listed.sort_by_key(|position| Reverse(spans[*position].self_time)),
        SpanList::All => {}
    }
    // Unless a page is asked for, the whole trace opens where the selected span is.
    let around_selection = if list == SpanList::All {
        selected.saturating_sub(ROWS_ABOVE_SELECTION)
    } else {
        0
    };
    let skipped = view
        .skip
        .unwrap_or(around_selection)
        .min(listed.len().saturating_sub(1));
    let failed = spans.iter().filter(|placed| placed.span.failed).count();
    let page = SpanPage {
        list,
        skipped,
        listed: listed.len(),
        failed,
    };
    (listed.into_iter().skip(skipped).take(ROWS).collect(), page)
}

fn highlights(trace: &Trace, selected: usize) -> Vec<usize> {
    let spans = &trace.spans;
    let mut chosen: HashSet<_> = telling(trace, HIGHLIGHTS)
        .into_iter()
        .map(|placed| placed.span.id)
        .collect();
    chosen.insert(spans[selected].span.id);
    // Children come after their parents, so one pass from the end finds every span above a chosen one.
    let mut with_parents = chosen.clone();
    for PlacedSpan { span, .. } in spans.iter().rev() {
        if with_parents.contains(&span.id) {
            with_parents.extend(span.parent_id);
        }
    }
    let shown = if with_parents.len() <= ROWS {
        with_parents
    } else {
        chosen
    };
    (0..spans.len())
        .filter(|position| shown.contains(&spans[*position].span.id))
        .collect()
}

/// Strips a span down to what its row shows.
fn without_details(placed: &PlacedSpan) -> PlacedSpan {
    let resource = Resource {
        attributes: Vec::new(),
        ..(*placed.span.resource).clone()
    }
    .into();
    let span = Span {
        resource,
        attributes: Vec::new(),
        events: Vec::new(),
        links: Vec::new(),
        ..placed.span.clone()
    };
    PlacedSpan { span, ..*placed }
}
