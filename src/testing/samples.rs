//! Samples for a Prometheus, written by hand or translated from OTLP.

use std::collections::BTreeMap;

use sitrep_model::{MINUTE, SECOND, Time};
use sitrep_otlp::wire::{self, Export, KeyValue};

/// Each series with its samples.
#[derive(Default)]
pub struct Samples(BTreeMap<String, BTreeMap<Time, f64>>);

fn labels(pairs: &[KeyValue]) -> BTreeMap<String, String> {
    let label = |pair: &KeyValue| {
        let text = pair.value.clone().unwrap().string_value.unwrap();
        (pair.key.replace('.', "_"), text)
    };
    let all = pairs.iter().map(label);
    all.filter(|(_, text)| !text.is_empty()).collect()
}

fn written(labels: &BTreeMap<String, String>) -> String {
    String::from_iter(labels.iter().map(|(key, text)| format!(",{key}={text:?}")))
}

/// Returns a metric's name in Prometheus, but for the `_total` of a counter.
fn prometheus_name(name: &str, unit: &str) -> String {
    let suffix = match unit {
        "s" => "_seconds",
        "ms" => "_milliseconds",
        "By" => "_bytes",
        "1" => "_ratio",
        _ => "",
    };
    name.replace('.', "_") + suffix
}

impl Samples {
    /// Adds to a counter, which was 0 a minute before its first sample.
    pub fn count(&mut self, series: String, time: Time, more: f64) {
        let values = self
            .0
            .entry(series)
            .or_insert_with(|| BTreeMap::from([(time - MINUTE, 0.0)]));
        values.insert(time, values.values().next_back().unwrap() + more);
    }

    pub fn set(&mut self, series: String, time: Time, value: f64) {
        self.0.entry(series).or_default().insert(time, value);
    }

    /// Writes them as OpenMetrics text.
    pub fn into_text(self) -> String {
        let mut text = String::new();
        for (series, values) in self.0 {
            for (time, value) in values {
                text += &format!("{series} {value} {}\n", time.nanos() / SECOND.nanos());
            }
        }
        text + "# EOF\n"
    }

    /// Adds gauges, sums and histograms by OpenTelemetry's mapping to Prometheus. Deltas are added up first, as a
    /// Collector would.
    pub fn add(&mut self, export: &Export) {
        for sent in &export.resource_metrics {
            let mut resource = labels(&sent.resource.as_ref().unwrap().attributes);
            let mut job = resource.remove("service_name").unwrap();
            if let Some(namespace) = resource.remove("service_namespace") {
                job = format!("{namespace}/{job}");
            }
            let instance = resource.remove("service_instance_id");
            let process = ["k8s_pod_name", "service_version"].map(|key| resource.get(key).cloned());
            let instance = instance.unwrap_or(String::from_iter(process.into_iter().flatten()));
            let sender = format!("job={job:?},instance={instance:?}");
            let info = format!("target_info{{{sender}{}}}", written(&resource));
            for metric in sent.scope_metrics.iter().flat_map(|scope| &scope.metrics) {
                for time in self.add_metric(metric, &sender) {
                    self.set(info.clone(), time, 1.0);
                }
            }
        }
    }

    /// Returns the times of the metric's points.
    fn add_metric(&mut self, metric: &wire::Metric, sender: &str) -> Vec<Time> {
        let name = prometheus_name(&metric.name, &metric.unit);
        let mut times = Vec::new();
        let temporalities = [
            metric.sum.as_ref().map(|it| it.aggregation_temporality),
            metric
                .histogram
                .as_ref()
                .map(|it| it.aggregation_temporality),
        ];
        let mut add = |suffix: &str, own: String, nanos: u64, value: f64| {
            let series = format!("{name}{suffix}{{{sender}{own}}}");
            let time = Time::from_nanos(nanos as i64);
            times.push(time);
            if temporalities.contains(&Some(wire::DELTA)) {
                self.count(series, time, value);
            } else {
                self.set(series, time, value);
            }
        };
        let is_counter = metric.sum.as_ref().is_some_and(|sum| sum.is_monotonic);
        let gauges = metric.gauge.iter().flat_map(|gauge| &gauge.data_points);
        for point in gauges.chain(metric.sum.iter().flat_map(|sum| &sum.data_points)) {
            let suffix = if is_counter { "_total" } else { "" };
            let own = written(&labels(&point.attributes));
            add(suffix, own, point.time_unix_nano, point.as_double.unwrap());
        }
        for point in metric.histogram.iter().flat_map(|it| &it.data_points) {
            let own = written(&labels(&point.attributes));
            let time = point.time_unix_nano;
            add("_count", own.clone(), time, point.count as f64);
            if let Some(sum) = point.sum {
                add("_sum", own.clone(), time, sum);
            }
            let bounds = point.explicit_bounds.iter().map(f64::to_string);
            let mut below = 0;
            for (bound, count) in bounds.chain(["+Inf".into()]).zip(&point.bucket_counts) {
                below += count;
                add(
                    "_bucket",
                    format!("{own},le=\"{bound}\""),
                    time,
                    below as f64,
                );
            }
        }
        times
    }
}
