//! Summarises one trace, and compares it with another.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sitrep_analysis::clock_skew;
use sitrep_analysis::{compare, llm, trace};
use sitrep_model::format::{self, clip_middle};
use sitrep_model::results::{
    Bottleneck, ComparedSpanRow, ComparedTrace, CriticalPathRow, SpanRow, TraceResult,
};
use sitrep_model::{
    Annotations, CompareTarget, ComparedSpans, MILLISECOND, NANOSECOND, Permission, PlacedSpan,
    Result, SECOND, Signal, SpanId, Tab, Trace, TraceComparison, TraceId, TraceStatus, View,
    Window, attribute,
};
use sitrep_otlp::conventions::service_id;
use sitrep_telemetry::MAX_TRACE_SPANS;

use super::answer::Answer;
use super::context::Context;
use super::exceptions::{self, LOGS_UNREAD};
use super::figures::rounded_millis;
use super::span_details::{full_span, telling_attributes};
use super::tool::{READ_ONLY, Tool};

const CRITICAL_SPANS_SHOWN: usize = 3;
const SPANS_SHOWN: usize = 9;
const LLM_STEPS_SHOWN: usize = 10;
const DIFFERENCES_SHOWN: usize = 7;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetTrace {
    /// 32 hex digits.
    #[schemars(with = "String")]
    pub trace_id: TraceId,
    /// Another trace's id, or "typical" for a healthy trace of the same request, to compare with span by span.
    #[schemars(with = "Option<String>")]
    pub compare_to: Option<CompareTarget>,
    /// A span's id, to get that span in full, with all its attributes and events.
    #[schemars(with = "Option<String>")]
    pub span_id: Option<SpanId>,
}

impl Tool for GetTrace {
    type Output = TraceResult;

    const NAME: &'static str = "get_trace";
    const TITLE: &'static str = "Open a trace";
    const DESCRIPTION: &'static str = "Opens one trace as a waterfall. Returns its duration and status, its \
        bottleneck, its critical path, and the key spans: the root, the deepest failures, and those with the most \
        self time (own_ms, which leaves out time spent in child spans), each with its status code, route, instance and version.";
    const ANNOTATIONS: Annotations = READ_ONLY;
    const PERMISSION: Permission = Permission::Read;
    const FAVOURED_FIELDS: &'static [&'static str] = &["exceptions", "span", "llm"];

    async fn run(self, context: &Context) -> Result<Answer<TraceResult>> {
        let mut context = context.clone();
        let trace = read_in_its_environment(&mut context, self.trace_id).await?;
        let context = &context;
        let Context {
            sitrep,
            clock,
            subject,
            ..
        } = context;
        let comparison = match self.compare_to {
            Some(target) => Some(
                sitrep
                    .briefs
                    .compare_trace(clock.data_time, context.environment(), &trace, target)
                    .await?,
            ),
            None => None,
        };
        let whole = &trace.summary;
        let window = Window {
            from: whole.start,
            to: whole.start + whole.duration,
        }
        .aligned(MILLISECOND);
        let exceptions = exceptions::of_trace(context, &trace, window).await?;
        let spans = trace::telling(&trace, SPANS_SHOWN);
        let slowest = trace::bottleneck(&trace);
        let mut llm = llm::summarise(&trace);
        if let Some(llm) = &mut llm {
            llm.steps.truncate(LLM_STEPS_SHOWN);
        }
        let result = TraceResult {
            trace_id: whole.trace_id,
            status: whole.status,
            duration_ms: rounded_millis(whole.duration),
            span_count: trace.span_count,
            failed_span_count: trace
                .spans
                .iter()
                .filter(|placed| placed.span.failed)
                .count(),
            span: self.span_id.map(|id| full_span(&trace, id)).transpose()?,
            bottleneck: slowest.map(|placed| bottleneck(&trace, placed)),
            critical_path: critical_path(&trace),
            spans: spans.iter().copied().map(span_row).collect(),
            llm,
            exceptions: exceptions.items,
            comparison: comparison.map(compared_trace),
        };

        let share = slowest.map(|placed| {
            format!(
                ", {}% of it in {}",
                percent_of_trace(&trace, placed),
                clip_middle(&placed.span.name, 60)
            )
        });
        let outcome = if whole.status == TraceStatus::Error {
            "Trace failed after"
        } else {
            "Trace took"
        };
        let summary = format!(
            "{outcome} {}{}",
            format::latency(whole.duration),
            share.unwrap_or_default()
        );
        // The search that led here stays beside the waterfall.
        let search = if subject.view.tab == Tab::Traces {
            subject.view.clone()
        } else {
            subject.view.on_tab(Tab::Traces)
        };
        let focus = View {
            compare: self.compare_to,
            span: self.span_id,
            group: false,
            ..search.with_trace(Some(self.trace_id))
        };
        let hint = (trace.span_count == MAX_TRACE_SPANS)
            .then(|| format!("Only {MAX_TRACE_SPANS} of the trace's spans were read."))
            .or_else(|| (!exceptions.is_complete).then(|| LOGS_UNREAD.to_owned()))
            .or_else(|| clock_skew::note(&trace).map(str::to_owned));
        Ok(Answer::new(result, summary, focus)
            .with_query(window, spans.len() < trace.span_count)
            .with_source(context.source_of(Signal::Traces))
            .in_environment(context.environment())
            .with_budget_raised(self.span_id.is_some())
            .with_hint(hint))
    }
}

/// Reads a trace, and moves the call to its environment if none of its spans is in the call's.
async fn read_in_its_environment(context: &mut Context, id: TraceId) -> Result<Trace> {
    let telemetry = context.sitrep.telemetry.clone();
    let trace = telemetry.trace(context.environment(), id).await?;
    let names = || {
        trace
            .spans
            .iter()
            .map(|placed| service_id(&placed.span.resource.attributes).environment)
    };
    if names().any(|name| context.environment().includes(&name)) {
        return Ok(trace);
    }
    let environments = telemetry.environments().await?;
    // A source can hold a trace of an environment whose services it has not listed yet.
    let Ok(own) = environments.find(names().next().as_deref().filter(|name| !name.is_empty()))
    else {
        return Ok(trace);
    };
    context.move_to(&own).await?;
    telemetry.trace(&own, id).await
}

/// Returns the span's self time as a whole percentage of the trace's duration.
fn percent_of_trace(trace: &Trace, placed: &PlacedSpan) -> f64 {
    let total = trace.summary.duration.max(NANOSECOND);
    (100.0 * placed.self_time.nanos() as f64 / total.nanos() as f64).round()
}

fn bottleneck(trace: &Trace, placed: &PlacedSpan) -> Bottleneck {
    let span = &placed.span;
    Bottleneck {
        name: clip_middle(&span.name, 120),
        service: span.resource.service.clone(),
        self_time_ms: rounded_millis(placed.self_time),
        percent_of_trace: percent_of_trace(trace, placed),
        database: span.database().map(str::to_owned),
        statement: attribute(&span.attributes, &["db.query.text", "db.statement"])
            .map(|text| clip_middle(text, 300)),
    }
}

/// Returns the spans that the trace waited for longest.
fn critical_path(trace: &Trace) -> Vec<CriticalPathRow> {
    let mut waited_for: Vec<&PlacedSpan> = trace
        .spans
        .iter()
        .filter(|placed| placed.critical_time.nanos() > 0)
        .collect();
    waited_for.sort_by_key(|placed| Reverse(placed.critical_time));
    let row = |placed: &PlacedSpan| CriticalPathRow {
        name: clip_middle(&placed.span.name, 60),
        service: placed.span.resource.service.clone(),
        ms: rounded_millis(placed.critical_time),
    };
    waited_for
        .into_iter()
        .take(CRITICAL_SPANS_SHOWN)
        .map(row)
        .collect()
}

fn span_row(
    PlacedSpan {
        span,
        depth,
        self_time,
        orphan,
        ..
    }: &PlacedSpan,
) -> SpanRow {
    SpanRow {
        span_id: span.id,
        attributes: telling_attributes(span),
        name: clip_middle(&span.name, 120),
        service: span.resource.service.clone(),
        duration_ms: rounded_millis(span.duration),
        self_time_ms: rounded_millis(*self_time),
        depth: *depth,
        error: span
            .failed
            .then(|| clip_middle(span.failure().unwrap_or("failed"), 200)),
        orphan: *orphan,
    }
}

fn compared_trace(TraceComparison { other, rows }: TraceComparison) -> ComparedTrace {
    ComparedTrace {
        trace_id: other.trace_id,
        time: other.start.floor(SECOND),
        status: other.status,
        duration_ms: rounded_millis(other.duration),
        spans: compare::telling(rows, DIFFERENCES_SHOWN)
            .iter()
            .map(compared_span_row)
            .collect(),
    }
}

fn compared_span_row(spans: &ComparedSpans) -> ComparedSpanRow {
    ComparedSpanRow {
        name: clip_middle(&spans.name, 80),
        service: spans.service.clone(),
        self_time_ms: spans.here.map(|totals| rounded_millis(totals.self_time)),
        other_self_time_ms: spans.other.map(|totals| rounded_millis(totals.self_time)),
        difference: spans.difference(),
    }
}
