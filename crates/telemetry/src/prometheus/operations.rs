//! Measures a service's operations from its histograms of durations, under their Prometheus names.

use sitrep_model::{Metric, Result};
use sitrep_otlp::conventions::{
    DURATION_METRICS, FAILURE, Naming, OperationKind, PROBE, RECEIVE, millis_per_unit,
};

use super::NAME;
use super::client::Prometheus;
use super::counts;
use super::discovery::Catalogue;
use super::exports::Exports;
use super::gains::Counted;
use super::promql::{SeriesSet, translated};
use crate::query::SeriesQuery;
use crate::series_builder::SeriesBuilder;
use crate::source::Measured;
use crate::standard::definition;

/// The histograms that the Collector and Tempo derive from spans, each with its usual unit.
const SPAN_METRICS: [(&str, &str); 3] = [
    ("traces_span_metrics_duration", "ms"),
    ("duration", "ms"),
    ("traces_spanmetrics_latency", "s"),
];

/// Returns a matcher for the `_count` of every such histogram, with or without a unit in its name.
pub fn count_names_matcher() -> String {
    let conventional = DURATION_METRICS.iter().map(|it| translated(it.name));
    let names: Vec<String> = conventional
        .chain(SPAN_METRICS.map(|(name, _)| name.to_owned()))
        .collect();
    format!("__name__=~\"({})(_[a-z]*seconds)?_count\"", names.join("|"))
}

/// A histogram as it is stored.
struct Stored<'a> {
    count_name: &'a str,
    millis_per_unit: f64,
}

/// Lists the names under which a histogram is stored. Mimir adds no unit to a name, which then has its usual one.
fn stored_as<'a>(catalogue: &'a Catalogue, name: &str, usual_unit: &str) -> Vec<Stored<'a>> {
    let stored = |count_name: &'a String| {
        let unit = match count_name.strip_circumfix(name, "_count")? {
            "" => usual_unit,
            suffix => suffix.strip_prefix('_')?,
        };
        Some(Stored {
            count_name,
            millis_per_unit: millis_per_unit(unit)?,
        })
    };
    catalogue.names.keys().filter_map(stored).collect()
}

/// Lists the `_count` of each stored histogram that a derived metric may be read from.
pub fn count_names(catalogue: &Catalogue, metric: &Metric) -> Vec<String> {
    let (kinds, _) = definition(metric);
    let of_kinds = DURATION_METRICS
        .iter()
        .filter(|it| kinds.contains(&it.kind));
    let mut all = Vec::from_iter(of_kinds.map(|it| (translated(it.name), it.unit)));
    if kinds.contains(&OperationKind::OtherRequest) {
        all.extend(SPAN_METRICS.map(|(name, unit)| (name.to_owned(), unit)));
    }
    let stored = all
        .iter()
        .flat_map(|(name, unit)| stored_as(catalogue, name, unit));
    stored.map(|it| it.count_name.to_owned()).collect()
}

struct Reader<'a> {
    source: &'a Prometheus,
    query: SeriesQuery<'a>,
    catalogue: Catalogue,
}

impl Reader<'_> {
    /// Adds up histograms of one kind. Where a sender writes two at once, the earlier in the list counts.
    async fn measure(
        &self,
        kind: OperationKind,
        histograms: Vec<Stored<'_>>,
        kept: SeriesSet,
        failures: SeriesSet,
    ) -> Result<Measured> {
        let query = self.query;
        let is_latency = definition(query.metric).1.is_percentile();
        // A table of groups has all figures from one read.
        let needs_failures =
            *query.metric == Metric::ErrorRate || query.selection.group_by.is_some();
        let steps = SeriesBuilder::new(NAME, query.window, query.now);
        let mut measured = Measured::of_spans(kind, steps);
        let mut preferred: Vec<Exports> = Vec::new();
        for histogram in histograms {
            let counted = Counted {
                name: histogram.count_name,
                kept: kept.clone(),
                failures: needs_failures.then(|| failures.clone()),
                bucket_scale: is_latency.then_some(histogram.millis_per_unit),
            };
            let mut steps = SeriesBuilder::new(NAME, query.window, query.now);
            let Reader {
                source, catalogue, ..
            } = self;
            let exports =
                counts::add(source, query, catalogue, &counted, &preferred, &mut steps).await?;
            let keys = exports.iter().flat_map(|it| it.keys_found.clone());
            measured.keys_found.extend(keys);
            preferred.extend(exports);
            if !steps.is_empty() {
                let name = counted.name.trim_end_matches("_count");
                measured.metric_names.push(name.to_owned());
            }
            measured.steps.merge(steps);
        }
        Ok(measured)
    }

    /// Reads a kind's histograms: those of the libraries if `is_fallback`, and else those of the conventions.
    async fn of_histograms(&self, kind: OperationKind, is_fallback: bool) -> Result<Measured> {
        let histograms = DURATION_METRICS
            .iter()
            .filter(|it| it.kind == kind && (it.naming == Naming::Library) == is_fallback)
            .flat_map(|metric| stored_as(&self.catalogue, &translated(metric.name), metric.unit))
            .collect();
        let left_out = kind.points_left_out();
        let kept = left_out.map_or_else(SeriesSet::all, SeriesSet::not_meeting);
        let measured = self.measure(kind, histograms, kept, SeriesSet::meeting(&FAILURE));
        Ok(Measured {
            is_fallback,
            ..measured.await?
        })
    }

    /// Reads the first of [`SPAN_METRICS`] that has data. Two of them would count the same spans.
    async fn of_span_metrics(&self, kind: OperationKind) -> Result<Option<Measured>> {
        let (span_kind, left_out) = match kind {
            OperationKind::Message => ("CONSUMER", &*RECEIVE),
            _ => ("SERVER", &*PROBE),
        };
        let kept = SeriesSet::matching(&format!("span_kind=~\"(SPAN_KIND_)?{span_kind}\""))
            .and(&SeriesSet::not_meeting(left_out));
        let has_no_status = SeriesSet::matching(r#"status_code!~"STATUS_CODE_OK|Ok""#);
        let failures = SeriesSet::matching(r#"status_code=~"STATUS_CODE_ERROR|Error""#)
            .or(&has_no_status.and(&SeriesSet::meeting(&FAILURE)));
        for (name, unit) in SPAN_METRICS {
            let histograms = stored_as(&self.catalogue, name, unit);
            let measured = self
                .measure(kind, histograms, kept.clone(), failures.clone())
                .await?;
            if !measured.steps.is_empty() {
                return Ok(Some(measured));
            }
        }
        Ok(None)
    }
}

pub async fn measure(
    source: &Prometheus,
    query: SeriesQuery<'_>,
    kinds: &[OperationKind],
) -> Result<Vec<Measured>> {
    let reader = Reader {
        source,
        query,
        catalogue: source.catalogue(query.service).await?,
    };
    let mut parts = Vec::new();
    for kind in kinds {
        for is_fallback in [false, true] {
            parts.push(reader.of_histograms(*kind, is_fallback).await?);
        }
    }
    // Spans may be sampled, so their metrics count only where the service has no others.
    for kind in [OperationKind::OtherRequest, OperationKind::Message] {
        let covers = |part: &Measured| part.steps.has_events() && kind.is_covered_by(part.kind);
        if kinds.contains(&kind) && !parts.iter().any(covers) {
            parts.extend(reader.of_span_metrics(kind).await?);
        }
    }
    Ok(parts)
}
