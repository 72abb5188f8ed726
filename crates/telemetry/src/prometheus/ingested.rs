//! Computes the series of a metric by its name.

use std::collections::BTreeSet;

use sitrep_model::Result;
use sitrep_otlp::conventions::{is_up_down_counter, split_metric};

use super::client::Prometheus;
use super::discovery::Catalogue;
use super::gains::Counted;
use super::identity::TARGET_INFO;
use super::promql::SeriesSet;
use super::{NAME, counts, gauges};
use crate::description::{Ingested, split_by_default};
use crate::grouped::Computed;
use crate::query::{Quantity, SeriesQuery};
use crate::series_builder::{SeriesBuilder, Statistic};

/// Returns the metrics that the names of series make up. A histogram's three are one metric.
pub fn metric_names(Catalogue { names, .. }: &Catalogue) -> BTreeSet<String> {
    let metric_name = |name: &String| {
        let base = ["_bucket", "_count", "_sum"]
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix));
        base.filter(|base| names.contains_key(&format!("{base}_bucket")))
            .unwrap_or(name)
            .to_owned()
    };
    let of_metrics = names.keys().filter(|name| *name != TARGET_INFO);
    of_metrics.map(metric_name).collect()
}

/// Infers a metric's type from its name, and asks the server only where that says nothing. Many servers know no types.
async fn statistic_for(source: &Prometheus, catalogue: &Catalogue, name: &str) -> Statistic {
    let has = |base: &str, suffix: &str| catalogue.names.contains_key(&format!("{base}{suffix}"));
    match name.rsplit_once('_') {
        _ if has(name, "_bucket") => Statistic::P95,
        _ if has(name, "_count") && has(name, "_sum") => Statistic::Max,
        Some((_, "total" | "sum")) => Statistic::PerMinute,
        Some((base, "count")) if has(base, "_sum") => Statistic::PerMinute,
        _ if split_metric(name).is_some_and(|split| split.takes_highest) => Statistic::Max,
        _ if is_up_down_counter(name) => Statistic::Sum,
        _ if source.is_counter(name).await => Statistic::PerMinute,
        _ => Statistic::Mean,
    }
}

pub async fn series(source: &Prometheus, query: SeriesQuery<'_>, name: &str) -> Result<Computed> {
    let name = &match query.quantity {
        Quantity::HistogramSum => format!("{name}_sum"),
        _ => name.to_owned(),
    };
    let catalogue = &source.catalogue(query.service).await?;
    let statistic = statistic_for(source, catalogue, name).await;
    let mut builder = SeriesBuilder::new(NAME, query.window, query.now);
    let kept = split_by_default(name, query.selection).map_or_else(SeriesSet::all, |split| {
        SeriesSet::not_meeting(&split.unused)
    });
    if matches!(statistic, Statistic::P95 | Statistic::PerMinute) {
        let is_histogram = statistic == Statistic::P95;
        let suffix = if is_histogram { "_count" } else { "" };
        let counted = Counted {
            name: &format!("{name}{suffix}"),
            kept,
            failures: None,
            bucket_scale: is_histogram.then_some(1.0),
        };
        counts::add(source, query, catalogue, &counted, &[], &mut builder).await?;
    } else {
        let gauge = gauges::Gauge {
            name,
            kept,
            statistic,
        };
        gauges::add(source, query, catalogue, &gauge, &mut builder).await?;
    }
    let metric = Ingested {
        name,
        unit: "",
        statistic,
        subject: "its series",
        selection: query.selection,
    };
    Ok(metric.described(builder))
}
