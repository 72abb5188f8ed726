//! One trace beside another.

use leptos::prelude::*;
use sitrep_model::page::Frame;
use sitrep_model::{
    CompareTarget, ComparedSpans, Problem, SpanTotals, TraceComparison, View, format,
};

use crate::state::zone;
use crate::ui::{Empty, Icon};

pub fn comparison(compared: Result<TraceComparison, Problem>, frame: &Frame) -> AnyView {
    let view = View {
        evidence: None,
        ..frame.view.clone()
    };
    let close = View {
        compare: None,
        ..view.clone()
    }
    .href();
    let (about, body) = match compared {
        Err(problem) => {
            let why = view! { <Empty heading=problem.message>{problem.hint}</Empty> };
            (None, why.into_any())
        }
        Ok(TraceComparison { other, rows }) => {
            let most = rows
                .iter()
                .map(|row| row.added().abs().nanos())
                .max()
                .unwrap_or(0)
                .max(1);
            let row = |row: ComparedSpans| {
                let (added, difference) = (row.added(), row.difference());
                let own = |totals: Option<SpanTotals>| {
                    totals.map_or("–".to_owned(), |it| format::latency(it.self_time))
                };
                let href = match row.here {
                    Some(here) => View {
                        span: Some(here.first),
                        ..view.clone()
                    },
                    None => View {
                        span: row.other.map(|it| it.first),
                        ..view.with_trace(Some(other.trace_id))
                    },
                };
                let width = format!("{:.1}%", 100.0 * added.nanos().max(0) as f64 / most as f64);
                view! {
                    <a
                        class="span compared"
                        class:error=row.here.is_some_and(|it| it.failed)
                        href=href.href()
                    >
                        <span
                            class="name"
                            data-depth=row.depth.min(super::waterfall::DEEPEST_INDENT)
                        >
                            <strong>{row.name}</strong>
                            <span class="muted">{row.service}</span>
                            {difference
                                .map(|text| view! { <span class="tag warning">{text}</span> })}
                        </span>
                        <svg class="bar" aria-hidden="true">
                            <rect width=width height="100%" rx="2" />
                        </svg>
                        <span class="number">{own(row.here)}</span>
                        <span class="number muted">{own(row.other)}</span>
                    </a>
                }
            };
            let facts = format!(
                "{} at {} {}",
                format::latency(other.duration),
                zone().near_seconds(other.start, frame.now),
                zone().label(other.start)
            );
            let about = view! {
                <a href=view.with_trace(Some(other.trace_id)).href()>{other.trace_id.short()}</a>
                <span class="muted">{facts}</span>
            };
            let heads = view! {
                <p class="span compared heads">
                    <span>"Self time"</span>
                    <span>"Added"</span>
                    <span class="number">"This"</span>
                    <span class="number">"Other"</span>
                </p>
            };
            (
                Some(about),
                view! {
                    {heads}
                    <div class="spans">{rows.into_iter().map(row).collect_view()}</div>
                }
                .into_any(),
            )
        }
    };
    let heading = if view.compare == Some(CompareTarget::Typical) {
        "Against a typical healthy trace"
    } else {
        "Against another trace"
    };
    view! {
        <section class="card focused" aria-label="Comparison">
            <header>
                <h2>{heading}</h2>
                {about}
                <div class="aside">
                    <a class="icon-button" aria-label="Close the comparison" href=close>
                        {Icon::Close.view()}
                    </a>
                </div>
            </header>
            {body}
        </section>
    }
    .into_any()
}
