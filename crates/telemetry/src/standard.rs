//! Computes the figures that every service has. Each kind of operation is taken from the service's metrics where they measure
//! it, and otherwise from its spans.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use sitrep_model::{DAY, ErrorCode, Metric, Result, Time, Window};
use sitrep_otlp::conventions::{DURATION_METRICS, OperationKind};

use crate::grouped::Computed;
use crate::query::SeriesQuery;
use crate::selection::EVERYTHING;
use crate::series_builder::{SeriesBuilder, Statistic};
use crate::source::{Measured, TelemetrySource};

const FROM_SPANS: &str = "spans, which may be sampled";
/// The kinds whose histograms and spans can count the same operations. A span need not state its protocol.
const GROUPS: [&[OperationKind]; 3] = [
    &[
        OperationKind::Http,
        OperationKind::Rpc,
        OperationKind::OtherRequest,
    ],
    &[OperationKind::Message],
    &[OperationKind::DatabaseCall],
];
/// Spans that outnumber a histogram by this factor are of operations that it lacks, such as those of another client
/// library, or of a pod that sends no metrics.
const CLEARLY_MORE: f64 = 1.1;

/// Returns the operations that a derived metric measures, and its statistic.
pub fn definition(metric: &Metric) -> (&'static [OperationKind], Statistic) {
    match metric {
        Metric::ErrorRate => (&OperationKind::REQUESTS, Statistic::ErrorRate),
        Metric::P95Latency => (&OperationKind::REQUESTS, Statistic::P95),
        Metric::P50Latency => (&OperationKind::REQUESTS, Statistic::P50),
        Metric::P99Latency => (&OperationKind::REQUESTS, Statistic::P99),
        Metric::DbLatency => (&[OperationKind::DatabaseCall], Statistic::P95),
        Metric::RequestRate | Metric::Ingested(_) => {
            (&OperationKind::REQUESTS, Statistic::PerMinute)
        }
    }
}

/// Lists the names of the histograms that a metric is read from.
pub fn metric_names(metric: &Metric) -> Vec<String> {
    if let Metric::Ingested(name) = metric {
        return vec![name.clone()];
    }
    let (kinds, _) = definition(metric);
    let histograms = DURATION_METRICS
        .iter()
        .filter(|it| kinds.contains(&it.kind));
    histograms.map(|it| it.name.to_owned()).collect()
}

/// The operations of one service.
#[derive(Default)]
struct Operations {
    parts: Vec<Measured>,
    /// The steps in which it answered probes.
    probed: Vec<Time>,
    /// The steps in which it sent spans of them, also where histograms are used instead.
    traced: Vec<Time>,
    /// Whether some may be missing, as its spans could not be read.
    spans_unread: bool,
    /// The keys of the selection that none of its histograms has.
    not_in_metrics: Vec<String>,
}

impl Operations {
    fn is_from_metrics(&self) -> bool {
        self.parts.iter().any(|part| !part.metric_names.is_empty())
    }

    /// Checks whether it has any but the calls that it made by itself.
    fn serves(&self) -> bool {
        !self.parts.iter().all(is_outgoing)
    }
}

async fn measure(
    metrics: &dyn TelemetrySource,
    traces: &dyn TelemetrySource,
    query: SeriesQuery<'_>,
) -> Result<Operations> {
    let (kinds, statistic) = definition(query.metric);
    let from_metrics = async {
        if query.all_spans {
            return Ok(Vec::new());
        }
        metrics.operations_from_metrics(query, kinds).await
    };
    let (from_metrics, from_spans) =
        tokio::join!(from_metrics, traces.operations_from_spans(query, kinds));
    let mut parts = from_metrics?;
    let keys: IndexSet<&String> = query.selection.keys().map(|key| &key.name).collect();
    let has_keys = |part: &Measured| keys.iter().all(|key| part.keys_found.contains(*key));
    let is_lacked = |key: &&&String| parts.iter().all(|part| !part.keys_found.contains(**key));
    let not_in_metrics = keys.iter().filter(is_lacked).copied().cloned().collect();
    let mut without_keys: Vec<Measured> = parts.extract_if(.., |part| !has_keys(part)).collect();
    let kinds_with_keys: Vec<OperationKind> = parts.iter().map(|part| part.kind).collect();
    // To a filter, a key that is lacking is empty. So where no spans know better, such a histogram still counts.
    without_keys.retain(|part| !part.steps.is_empty());
    if !without_keys.is_empty() {
        let selection = &EVERYTHING;
        let all = traces.operations_from_spans(SeriesQuery { selection, ..query }, kinds);
        if let Ok(mut all) = all.await {
            all.retain(|part| !part.steps.is_empty());
            without_keys.retain(|part| !all.iter().any(|it| it.kind.is_covered_by(part.kind)));
            parts.extend(without_keys);
        }
    }
    if statistic.is_percentile() {
        parts.retain(|part| part.steps.has_buckets() || !part.steps.has_events());
    }
    trim_fallbacks(&mut parts);
    parts.retain(|part| !part.steps.is_empty());
    let mut from_spans = match from_spans {
        Ok(from_spans) => from_spans,
        Err(problem) if parts.is_empty() || problem.code == ErrorCode::Internal => {
            return Err(problem);
        }
        Err(_) => {
            return Ok(Operations {
                parts,
                spans_unread: true,
                ..Operations::default()
            });
        }
    };
    let mut probed = Vec::new();
    for probes in from_spans.extract_if(.., |part| part.kind == OperationKind::Probe) {
        probed.extend(probes.steps.counts().map(|(start, _)| start));
    }
    let steps = from_spans.iter().flat_map(|part| part.steps.counts());
    let traced = steps.map(|(start, _)| start).collect();
    // Spans cannot stand in for a histogram that has a key which they lack.
    from_spans.retain(|part| {
        has_keys(part)
            || !kinds_with_keys
                .iter()
                .any(|it| part.kind.is_covered_by(*it))
    });
    for group in GROUPS {
        choose(group, &mut parts, &mut from_spans);
    }
    parts.extend(from_spans.into_iter().filter(|part| !part.steps.is_empty()));
    Ok(Operations {
        parts,
        probed,
        traced,
        spans_unread: false,
        not_in_metrics,
    })
}

/// Removes from each fallback the steps that another metric of its kind has.
fn trim_fallbacks(parts: &mut [Measured]) {
    let mut measured = BTreeSet::new();
    for part in parts.iter().filter(|part| !part.is_fallback) {
        measured.extend(part.steps.counts().map(|(start, _)| (part.kind, start)));
    }
    for part in parts.iter_mut().filter(|part| part.is_fallback) {
        let kind = part.kind;
        part.steps
            .retain(|start| !measured.contains(&(kind, start)));
    }
}

/// Removes either a group's histograms or the spans that they count too. Spans stay for the steps in which the
/// histograms have nothing, as after a release that no longer sends them.
fn choose(group: &[OperationKind], histograms: &mut Vec<Measured>, spans: &mut [Measured]) {
    // A histogram that stands still does not hide the spans that say otherwise.
    let is_own = |part: &&Measured| group.contains(&part.kind) && part.steps.has_events();
    let own: Vec<&Measured> = histograms.iter().filter(is_own).collect();
    let Some(reported) = own.iter().map(|part| part.steps.complete_until).min() else {
        return;
    };
    let step = own[0].steps.step;
    let is_complete = |start: Time| start + step <= reported;
    let with_data = own.iter().flat_map(|part| part.steps.counts());
    let with_data: BTreeSet<Time> = with_data.map(|(start, _)| start).collect();
    let count = |part: &Measured| -> f64 {
        let steps = part.steps.counts();
        let comparable =
            steps.filter(|(start, _)| with_data.contains(start) && is_complete(*start));
        comparable.map(|(_, count)| count).sum()
    };
    let is_rival = |part: &Measured| own.iter().any(|own| part.kind.is_covered_by(own.kind));

    let by_histograms: f64 = own.iter().map(|part| count(part)).sum();
    let by_spans: f64 = spans.iter().filter(|part| is_rival(part)).map(count).sum();
    if by_spans > CLEARLY_MORE * by_histograms {
        return histograms.retain(|part| !group.contains(&part.kind));
    }
    for part in spans.iter_mut().filter(|part| is_rival(part)) {
        part.steps
            .retain(|start| !with_data.contains(&start) && is_complete(start));
    }
}

fn is_outgoing(part: &Measured) -> bool {
    part.kind == OperationKind::OutgoingCall
}

pub async fn compute(
    metrics: &dyn TelemetrySource,
    traces: &dyn TelemetrySource,
    query: SeriesQuery<'_>,
) -> Result<Computed> {
    let (_, statistic) = definition(query.metric);
    let unselected = async {
        if query.selection.is_everything() || query.all_spans {
            return Ok(None);
        }
        let selection = &EVERYTHING;
        let query = SeriesQuery { selection, ..query };
        Box::pin(measure(metrics, traces, query)).await.map(Some)
    };
    let (mut selected, unselected) = tokio::try_join!(measure(metrics, traces, query), unselected)?;
    let whole = unselected.as_ref().unwrap_or(&selected);
    // A service's own polls would dilute the requests that it serves, and pass for them once those have stopped.
    let mut serves = whole.serves();
    if !serves && !whole.parts.is_empty() {
        let day_before = Window::ending(query.window.from, DAY);
        let traffic = SeriesQuery::new(query.service, &Metric::RequestRate, day_before, query.now);
        serves = measure(metrics, traces, traffic).await?.serves();
    }

    let mut all = SeriesBuilder::new(traces.name(), query.window, query.now);
    let mut reported = whole.probed.clone();
    match &unselected {
        Some(all) if selected.is_from_metrics() => {
            let steps = all.parts.iter().flat_map(|part| part.steps.counts());
            reported.extend(steps.map(|(start, _)| start));
        }
        // That metrics went on says nothing of a minute whose spans are missing.
        Some(all) => reported.extend(&all.traced),
        None => {}
    }
    let lacked = whole.is_from_metrics()
        && !selected.is_from_metrics()
        && !selected.not_in_metrics.is_empty();
    if serves {
        selected.parts.retain(|part| !is_outgoing(part));
    }
    // A minute with only probes, or only other requests, had none of these. That is not the same as no data.
    if query.selection.is_everything() || !selected.parts.is_empty() {
        reported.into_iter().for_each(|it| all.note_reported(it));
    }
    let mut basis = basis(&selected.parts, selected.spans_unread);
    if lacked {
        let keys = selected.not_in_metrics.join(" and ");
        basis += &format!(", as the request metrics lack {keys}");
    }
    let sources: IndexSet<&str> = selected.parts.iter().map(|it| it.steps.source).collect();
    for part in selected.parts {
        all.merge(part.steps);
    }
    let mut computed = Computed::new(all, statistic, query.metric.unit(), basis);
    if !sources.is_empty() {
        computed.source = Vec::from_iter(sources).join("+");
    }
    Ok(computed)
}

fn basis(parts: &[Measured], spans_unread: bool) -> String {
    let names: IndexSet<&str> = parts
        .iter()
        .flat_map(|part| &part.metric_names)
        .map(String::as_str)
        .collect();
    if names.is_empty() {
        return FROM_SPANS.to_owned();
    }
    let metrics = format!("the metric {}", Vec::from_iter(names).join(" and "));
    if spans_unread {
        format!("{metrics}, without any other work, as the spans could not be read")
    } else if parts.iter().any(|part| part.metric_names.is_empty()) {
        format!("{metrics}, and for the rest {FROM_SPANS}")
    } else {
        metrics
    }
}
