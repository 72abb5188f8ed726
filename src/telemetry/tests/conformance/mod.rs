//! Holds every source to the same figures. A scenario is OTLP, and facts about it that were worked out by hand.
//!
//! All scenarios are sent at once, each under its own service names. The clock stands at 13:00.

mod export_times;
mod gauges;
mod histograms;
pub mod otlp;
mod scenario;
mod searches;
mod spans;

use serde_json::{Value, json};
use sitrep_otlp::wire::Export;

use crate::testing::engines::*;
pub use scenario::NOW;
use scenario::{Ability, Scenario};

/// What a source cannot do, with the words in which its manual says so.
type Limits = &'static [(Ability, &'static str)];

const CLICKHOUSE: Limits = &[
    (Ability::SpanFlags, "The exporter drops a span's flags"),
    (
        Ability::RepeatedLogs,
        "A log that the Collector inserted twice counts twice",
    ),
];
const PROMETHEUS: Limits = &[
    (Ability::StartTimes, "Prometheus keeps no start times"),
    (
        Ability::MetricTypes,
        "Prometheus does not tell an up-down counter from a gauge",
    ),
];

fn scenarios() -> Vec<Scenario> {
    let groups = [
        spans::all(),
        histograms::all(),
        export_times::all(),
        gauges::all(),
        searches::all(),
    ];
    groups.into_iter().flatten().collect()
}

fn exports() -> Vec<Export> {
    let documents = scenarios().into_iter().flat_map(|it| it.documents);
    let export = |document: Value| serde_json::from_value(document).unwrap();
    documents.map(export).collect()
}

/// A scenario that needs what the source cannot do must fail, so that no limit outlives its cause.
async fn conform(reader: &Reader, limits: Limits) {
    assert_eq!(reader.troubles(), "");
    let manual = include_str!("../../../../docs/sources.md");
    let mut wrong = Vec::new();
    for scenario in scenarios() {
        let name = scenario.name;
        let faults = scenario.faults(reader).await;
        match limits.iter().find(|(it, _)| Some(*it) == scenario.needs) {
            None => wrong.extend(faults.iter().map(|fault| format!("{name}: {fault}"))),
            Some(_) if faults.is_empty() => wrong.push(format!("{name}: holds despite a limit")),
            Some((_, words)) => {
                println!("{name}: not possible here. {words}.");
                assert!(manual.contains(words), "docs/sources.md lacks {words:?}");
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn the_own_store_conforms() {
    conform(&Reader::holding(&exports(), json!({}), NOW).await, &[]).await;
}

async fn clickhouse_conforms(shape: &str) {
    let engine = Engine::clickhouse(shape);
    let mut all = Export::default();
    for export in exports() {
        all.resource_spans.extend(export.resource_spans);
        all.resource_logs.extend(export.resource_logs);
        all.resource_metrics.extend(export.resource_metrics);
    }
    engine.store(all).await;
    let reader = Reader::of(json!({ "clickhouse": engine.as_reader() }), NOW).await;
    conform(&reader, CLICKHOUSE).await;
}

#[tokio::test]
async fn clickhouse_conforms_on_the_tables_of_2023() {
    clickhouse_conforms("--year 2023").await;
}

#[tokio::test]
async fn clickhouse_conforms_on_the_tables_of_2026() {
    clickhouse_conforms("--year 2026").await;
}

#[tokio::test]
async fn clickhouse_conforms_on_json_columns() {
    clickhouse_conforms("--year 2026 --json").await;
}

/// Spans and logs stay in the own store, as they would beside a Prometheus.
#[tokio::test]
async fn prometheus_conforms() {
    let mut samples = Samples::default();
    let mut rest = exports();
    for export in &mut rest {
        samples.add(export);
        export.resource_metrics.clear();
    }
    let engine = Engine::prometheus(samples).await;
    let settings = json!({ "prometheus": { "url": engine.url } });
    conform(&Reader::holding(&rest, settings, NOW).await, PROMETHEUS).await;
}
