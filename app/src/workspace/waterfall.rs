//! One trace: its spans on a time line, and the selected span in full.

use leptos::prelude::*;
use serde_json::json;
use sitrep_model::page::{Frame, OpenTrace, SpanLabel, SpanPage};
use sitrep_model::{
    ALL_SERVICES, CompareTarget, PlacedSpan, Span, SpanEvent, SpanLink, SpanList, Tab, TimeDelta,
    Trace, View, format,
};

use super::comparison::comparison as compared_with;
use super::evidence::SaveButton;
use super::narrowing::searchable_attributes;
use crate::state::zone;
use crate::ui::{Icon, attribute_list};

/// The stylesheet indents this deep and no deeper, so that names stay readable.
pub const DEEPEST_INDENT: usize = 8;

pub fn waterfall(open: OpenTrace, frame: &Frame) -> AnyView {
    let OpenTrace {
        trace,
        selected,
        page,
        comparison,
        llm_summary,
        llm_labels,
    } = open;
    let Trace {
        summary,
        span_count,
        spans,
    } = trace;
    let view = View {
        evidence: None,
        ..frame.view.clone()
    };
    let share =
        |length: TimeDelta| 100.0 * length.nanos() as f64 / summary.duration.nanos().max(1) as f64;
    let path = if selected.critical_time > TimeDelta::ZERO {
        "on"
    } else {
        "off"
    };
    let self_time = format!(
        "Self time {}, {:.0}% of the trace, {path} the critical path",
        format::latency(selected.self_time),
        share(selected.self_time)
    );
    let is_alone = comparison.is_none();
    let compare = is_alone.then(|| {
        View {
            compare: Some(CompareTarget::Typical),
            ..view.clone()
        }
        .href()
    });
    let selected = selected.span;
    // Choosing a span must not turn the page.
    let here = View {
        skip: page
            .map(|page| page.skipped)
            .filter(|_| view.spans.is_some()),
        ..view.clone()
    };
    let list = page.map(|page| page.list);
    let is_tree = !matches!(list, Some(SpanList::Failed | SpanList::Slowest));
    let pager = page.map(|page| pager(page, spans.len(), span_count, &view));
    let in_place = list.filter(|list| *list != SpanList::All).map(|_| {
        View {
            spans: Some(SpanList::All),
            skip: None,
            span: Some(selected.id),
            ..view.clone()
        }
        .href()
    });
    let mut services_above: Vec<String> = Vec::new();
    let row = |PlacedSpan {
                   span,
                   depth,
                   self_time,
                   critical_time,
                   orphan,
               }: PlacedSpan| {
        let depth = if is_tree { depth } else { 0 };
        let length = if list == Some(SpanList::Slowest) {
            self_time
        } else {
            span.duration
        };
        let elsewhere = frame
            .service
            .as_ref()
            .is_some_and(|service| *service != span.resource.service);
        // A service is named where the trace enters it, which leaves room for long span names.
        services_above.truncate(depth);
        let service = (services_above.last() != Some(&span.resource.service))
            .then(|| span.resource.service.clone());
        services_above.push(span.resource.service.clone());
        let (x, width) = (
            share(span.start - summary.start),
            share(span.duration).max(0.3),
        );
        let label = llm_labels.iter().find(|label| label.span_id == span.id);
        let label = label.map(|label| llm_label(label.clone(), depth.min(DEEPEST_INDENT)));
        view! {
            <a
                class="span"
                class:error=span.failed
                class:elsewhere=elsewhere
                href=View {
                    span: Some(span.id),
                    ..here.clone()
                }
                    .href()
                aria-current=(span.id == selected.id).then_some("true")
            >
                <span class="name" data-depth=depth.min(DEEPEST_INDENT) title=span.name.clone()>
                    <strong>{span.name.clone()}</strong>
                    <span class="muted">{service}</span>
                    {span
                        .failed
                        .then(|| {
                            view! {
                                <span role="img" aria-label="failed">
                                    {Icon::Alert.view()}
                                </span>
                            }
                        })}
                    {orphan.then(|| view! { <span class="tag warning">"parent missing"</span> })}
                </span>
                <svg class="bar" aria-hidden="true">
                    <rect
                        x=format!("{:.2}%", x.min(99.7))
                        width=format!("{width:.2}%")
                        height="100%"
                        rx="2"
                    />
                    {(critical_time > TimeDelta::ZERO)
                        .then(|| {
                            view! {
                                <rect
                                    class="critical-part"
                                    x=format!("{:.2}%", x.min(99.7))
                                    y="9"
                                    width=format!("{width:.2}%")
                                    height="2"
                                />
                            }
                        })}
                </svg>
                <span class="number">{format::latency(length)}</span>
                {label}
            </a>
        }
    };
    let rows = spans.into_iter().map(row).collect_view();
    // A window that the person chose stays, unless the trace lies outside it.
    let logs = View {
        trace: Some(summary.trace_id),
        service: Some(ALL_SERVICES.to_owned()),
        window: view.window.filter(|window| {
            window.contains(summary.start) && window.contains(summary.start + summary.duration)
        }),
        ..view.linked_to(Tab::Logs)
    };
    let facts = format!(
        "{} · {} · {} {}",
        format::latency(summary.duration),
        format::count(span_count, "span"),
        zone().near_seconds(summary.start, frame.now),
        zone().label(summary.start)
    );
    view! {
        {comparison.map(|compared| compared_with(compared, frame))}
        <section class="card waterfall" class:focused=is_alone aria-label="Trace">
            <header>
                <span class=format!(
                    "level {}",
                    summary.status.name(),
                )>{summary.status.name()}</span>
                <h2>{summary.name.clone()}</h2>
                <span class="muted">{facts}</span>
                <div class="aside">
                    {compare.map(|href| view! { <a href=href>"Compare with a healthy one"</a> })}
                    <a href=logs.href()>"Its logs"</a>
                    <SaveButton
                        tool="get_trace"
                        arguments=json!(
                            { "trace_id": summary.trace_id, "compare_to": view.compare }
                        )
                    />
                    <a
                        class="icon-button"
                        aria-label="Close the trace"
                        href=view.with_trace(None).href()
                    >
                        {Icon::Close.view()}
                    </a>
                </div>
            </header>
            {llm_summary.map(|text| view! { <p class="footnotes muted">{text}</p> })}
            {pager}
            <p class="ruler" aria-hidden="true" title="Underlined spans are on the critical path">
                <span>"0"</span>
                <span>{format::latency(summary.duration / 2)}</span>
                <span>{format::latency(summary.duration)}</span>
            </p>
            <div class="spans">{rows}</div>
            {details(selected, self_time, in_place, frame)}
        </section>
    }
    .into_any()
}

/// The second line of the row of a model call, a tool call or an agent.
fn llm_label(label: SpanLabel, depth: usize) -> AnyView {
    view! {
        <span class="name llm-label" data-depth=depth>
            <span class="tag">{label.kind}</span>
            <span class="muted">{label.detail}</span>
            {label.warning.map(|text| view! { <span class="tag warning">{text}</span> })}
        </span>
    }
    .into_any()
}

/// The lists of a large trace, and the way through the one that is shown.
fn pager(page: SpanPage, drawn: usize, span_count: usize, view: &View) -> AnyView {
    let SpanPage {
        list,
        listed,
        skipped,
        failed,
    } = page;
    let choice = |choice: SpanList| {
        let count = match choice {
            SpanList::Failed => Some(failed),
            SpanList::All => Some(span_count),
            SpanList::Highlights | SpanList::Slowest => None,
        };
        let href = View {
            spans: Some(choice),
            skip: None,
            span: None,
            ..view.clone()
        };
        let href = View {
            skip: (choice == SpanList::All).then_some(0),
            ..href
        }
        .href();
        view! {
            <a class="chip" href=href aria-current=(choice == list).then_some("true")>
                {choice.label()}
                <span class="muted">{count}</span>
            </a>
        }
    };
    let range = format!("{}–{} of {listed}", skipped + 1, skipped + drawn);
    let about = match list {
        SpanList::Highlights => {
            format!("{drawn} spans: the deepest failures, the slowest, and what called them")
        }
        SpanList::Failed if listed == 0 => "No span failed".to_owned(),
        SpanList::Slowest => format!("{range}, by self time"),
        SpanList::Failed | SpanList::All => range,
    };
    let turn = |label: &'static str, skip: usize| {
        view! {
            <a href=View {
                spans: Some(list),
                skip: Some(skip),
                ..view.clone()
            }
                .href()>{label}</a>
        }
    };
    view! {
        <div class="pager">
            {SpanList::ALL.map(choice).collect_view()} <span class="grow muted">{about}</span>
            {(skipped > 0).then(|| turn("Previous", skipped.saturating_sub(SpanPage::ROWS)))}
            {(skipped + drawn < listed).then(|| turn("Next", skipped + drawn))}
        </div>
    }
    .into_any()
}

/// Of an event's attributes, only these count as the span's own in a filter.
fn is_of_exception(key: &str) -> bool {
    matches!(key, "exception.type" | "exception.message")
}

/// `in_place` leads to the span among its neighbours.
fn details(span: Span, self_time: String, in_place: Option<String>, frame: &Frame) -> AnyView {
    let view = &frame.view;
    // A filter applies to the spans of the service that is shown, so it has to be this span's.
    let mut search = view.refined();
    if frame
        .service
        .as_ref()
        .is_some_and(|shown| *shown != span.resource.service)
    {
        search.service = Some(span.resource.service.clone());
        search.filter.0.clear();
    }
    let failure = span.failure().map(str::to_owned);
    let event = |event: SpanEvent| {
        let heading = format!(
            "{} after {}",
            event.name,
            format::latency(event.time - span.start)
        );
        view! {
            <h4>{heading}</h4>
            {searchable_attributes(event.attributes, &search, is_of_exception)}
        }
    };
    let link = |link: SpanLink| {
        let href = View {
            span: Some(link.span_id),
            ..view.with_trace(Some(link.trace_id))
        }
        .href();
        view! {
            <h4>"Linked to " <a href=href>{format!("trace {}", link.trace_id.short())}</a></h4>
            {attribute_list(link.attributes)}
        }
    };
    let ids = [
        ("trace_id".to_owned(), span.trace_id.to_string()),
        ("span_id".to_owned(), span.id.to_string()),
    ];
    let attributes = span
        .attributes
        .iter()
        .chain(&span.resource.attributes)
        .cloned()
        .chain(ids)
        .collect();
    view! {
        <div class="span-details padded">
            <h3>
                {span.name.clone()}<span class="muted">{span.resource.service.clone()}</span>
                <span class="muted">{self_time}</span>
                {in_place.map(|href| view! { <a href=href>"Show in the whole trace"</a> })}
            </h3>
            {failure.map(|text| view! { <p class="failure">{text}</p> })}
            {searchable_attributes(
                attributes,
                &search,
                |key| !matches!(key, "trace_id" | "span_id"),
            )}
            {span.events.iter().cloned().map(event).collect_view()}
            {span.links.iter().cloned().map(link).collect_view()}
        </div>
    }
    .into_any()
}
