//! Compares what every source answers to random filters and groups with what a plain list gives.

mod plain;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use sitrep_model::{MINUTE, OTHER_VALUES, View};
use sitrep_otlp::wire::Export;

use super::conformance::NOW;
use super::conformance::otlp::{every, gauge, service};
use crate::pages::completions;
use crate::testing::engines::*;
use crate::testing::{NOON, with};
use plain::{GAUGE, METERED, Plain, Question, Record, SERVICES};

const RECORDS: u64 = 120;
const GROUPS_ASKED: usize = 4;

fn plain() -> Plain {
    Plain::records(1, 1..RECORDS + 1).with_streams(2)
}

fn export(documents: &[Value]) -> Export {
    let mut all = Export::default();
    for document in documents {
        let export: Export = serde_json::from_value(document.clone()).unwrap();
        all.resource_spans.extend(export.resource_spans);
        all.resource_logs.extend(export.resource_logs);
        all.resource_metrics.extend(export.resource_metrics);
    }
    all
}

async fn call(reader: &Reader, tool: &str, arguments: Value) -> Value {
    let window = json!({ "from": NOON + 30 * MINUTE, "to": NOON + 40 * MINUTE });
    let result = reader.call(tool, with(window, arguments.clone())).await;
    assert!(result["isError"].is_null(), "{arguments}: {result}");
    result
}

fn row_ids(result: &Value) -> Vec<u64> {
    let id = |row: &Value| match row["message"].as_str() {
        Some(message) => message.parse().unwrap(),
        None => u64::from_str_radix(row["trace_id"].as_str().unwrap(), 16).unwrap(),
    };
    let rows = result["traces"].as_array().or(result["logs"].as_array());
    rows.into_iter().flatten().map(id).collect()
}

/// Reads every page of a search. `between` runs after the first.
async fn all_pages(
    reader: &Reader,
    tool: &str,
    mut arguments: Value,
    between: impl AsyncFnOnce(),
) -> Vec<u64> {
    let mut between = Some(between);
    let mut ids = Vec::new();
    loop {
        let page = call(reader, tool, arguments.clone()).await;
        ids.extend(row_ids(&page));
        if page["next_cursor"].is_null() {
            ids.sort_unstable();
            return ids;
        }
        arguments["cursor"] = page["next_cursor"].clone();
        if let Some(between) = between.take() {
            between().await;
        }
    }
}

/// Counts the traces or logs, and those with an error, under each value that their selected records have.
fn expected_groups<'a>(
    selected: &[&'a Record],
    key: &str,
    failed: &BTreeSet<u64>,
    is_for_failures: bool,
) -> BTreeMap<&'a str, (u64, u64)> {
    let mut groups: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
    for own in selected.chunk_by(|a, b| a.id == b.id) {
        let with_value = own.iter().filter(|it| !it.value(key).is_empty());
        let failing = with_value.clone().filter(|it| it.is_error);
        let mut failing = BTreeSet::from_iter(failing.map(|it| it.value(key)));
        let mut values = BTreeSet::from_iter(with_value.map(|it| it.value(key)));
        if values.is_empty() {
            values.insert("");
            failing.extend(failed.get(&own[0].id).map(|_| ""));
        } else if is_for_failures && !failing.is_empty() {
            values.clone_from(&failing);
        }
        for value in values {
            let (total, errors) = groups.entry(value).or_default();
            *total += 1;
            *errors += u64::from(failing.contains(value));
        }
    }
    groups
}

async fn searches_agree(reader: &Reader, tool: &str, records: &[Record], rng: &mut Rng) {
    let question = Question::about(records, rng);
    let service = rng
        .choice([None, Some(SERVICES[0]), Some(SERVICES[1])])
        .unwrap();
    let mut arguments = json!({ "service": service, "filter": question.filter(), "limit": 45 });
    let errors = (rng.u8(..3) == 0).then_some("error");
    if tool == "search_traces" {
        arguments["sort"] = rng.choice(["slowest", "newest"]).into();
        arguments["status"] = errors.into();
    } else {
        arguments["level"] = errors.into();
    }
    let failed = BTreeSet::from_iter(records.iter().filter(|it| it.is_error).map(|it| it.id));
    let selected = Vec::from_iter(records.iter().filter(|it| {
        question.selects(it)
            && service.is_none_or(|service| service == it.service)
            && (errors.is_none() || failed.contains(&it.id))
    }));
    let ids = Vec::from_iter(BTreeSet::from_iter(selected.iter().map(|it| it.id)));
    let context = format!("{tool} {arguments} by {}", question.group_by);
    assert_eq!(
        all_pages(reader, tool, arguments.clone(), async || ()).await,
        ids,
        "{context}"
    );

    let grouping = json!({ "group_by": question.group_by, "limit": GROUPS_ASKED });
    let result = call(reader, tool, with(arguments, grouping)).await;
    assert_eq!(result["total"], ids.len(), "{context}");
    let mut left = expected_groups(&selected, question.group_by, &failed, errors.is_some());
    let largest = left.values().map(|(total, _)| *total).max();
    let mut totals = Vec::new();
    for group in result["groups"].as_array().unwrap() {
        let expected = match group["value"].as_str().unwrap() {
            OTHER_VALUES => {
                let rest = std::mem::take(&mut left).into_values();
                rest.reduce(|a, b| (a.0 + b.0, a.1 + b.1))
            }
            value => left.remove(value).inspect(|(total, _)| totals.push(*total)),
        };
        let found = group["total"].as_u64().zip(group["errors"].as_u64());
        assert_eq!(found, expected, "{context}: {group}");
    }
    assert!(left.is_empty() && totals.len() <= GROUPS_ASKED, "{context}");
    assert!(totals.iter().rev().is_sorted(), "{context}");
    assert_eq!(totals.first().copied(), largest, "{context}");
}

/// Computes a metric from the records of one group.
type Figure = fn(&[&Record]) -> f64;

async fn metrics_agree(
    reader: &Reader,
    (service, metric): (&str, &str),
    records: &[Record],
    figure: Figure,
    rng: &mut Rng,
) {
    let question = Question::about(records, rng);
    let selected = records
        .iter()
        .filter(|it| it.service == service && question.selects(it));
    let selected = Vec::from_iter(selected);
    let arguments = json!({ "service": service, "metric": metric, "filter": question.filter(), "group_by": question.group_by });
    let result = call(reader, "query_metrics", arguments.clone()).await;
    let is_near = |stats: &Value, members: &[&Record]| {
        let expected = figure(members);
        stats["mean"]
            .as_f64()
            .is_some_and(|it| (it - expected).abs() <= 0.006 * expected.max(1.0))
    };
    let groups = result["groups"].as_array().cloned().unwrap_or_default();
    let values = BTreeSet::from_iter(selected.iter().map(|it| it.value(question.group_by)));
    let found = BTreeSet::from_iter(groups.iter().map(|it| it["value"].as_str().unwrap()));
    assert_eq!(found, values, "{arguments}: {result}");
    for group in &groups {
        let mut members = selected.clone();
        members.retain(|it| group["value"] == it.value(question.group_by));
        assert!(
            is_near(&group["stats"], &members),
            "{arguments}: {group} is not {}",
            figure(&members)
        );
    }
    assert!(
        selected.is_empty() || is_near(&result["stats"], &selected),
        "{arguments}: {result}"
    );
}

fn percent(part: i64, whole: i64) -> f64 {
    100.0 * part as f64 / whole as f64
}

fn amount<'a>(records: impl IntoIterator<Item = &'a &'a Record>) -> i64 {
    records.into_iter().map(|it| it.amount).sum()
}

async fn streams_agree(reader: &Reader, plain: &Plain, rng: &mut Rng) {
    let figures: [(&str, Figure); 2] = [
        ("request_rate", |all| amount(all) as f64),
        ("error_rate", |all| {
            percent(amount(all.iter().filter(|it| it.is_error)), amount(all))
        }),
    ];
    let (metric, figure) = rng.choice(figures).unwrap();
    metrics_agree(reader, (METERED, metric), &plain.streams, figure, rng).await;
    metrics_agree(reader, (METERED, GAUGE), &plain.streams, gauge_figure, rng).await;
}

fn gauge_figure(all: &[&Record]) -> f64 {
    amount(all) as f64 / all.len() as f64
}

async fn all_agree(reader: &Reader, plain: &Plain, rounds: usize) {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..rounds {
        searches_agree(reader, "search_traces", &plain.spans, rng).await;
        searches_agree(reader, "search_logs", &plain.logs, rng).await;
        let errors = |all: &[&Record]| {
            percent(
                all.iter().filter(|it| it.is_error).count() as i64,
                all.len() as i64,
            )
        };
        let service = rng.choice(SERVICES).unwrap();
        metrics_agree(reader, (service, "error_rate"), &plain.spans, errors, rng).await;
        streams_agree(reader, plain, rng).await;
    }
}

/// What arrives after the first page may be listed or not. What was there before is listed once.
async fn paging_outlasts_new_data(reader: &Reader, store: impl AsyncFn(Export)) {
    let searches = [
        ("search_logs", json!({})),
        ("search_traces", json!({ "sort": "newest" })),
        ("search_traces", json!({ "sort": "slowest" })),
    ];
    for (round, (tool, arguments)) in (1..).zip(searches) {
        let before = round * RECORDS;
        let more = Plain::records(round + 10, before + 1..before + RECORDS + 1);
        let arrive = async || store(export(&more.documents)).await;
        let ids = all_pages(
            reader,
            tool,
            with(arguments, json!({ "limit": 35 })),
            arrive,
        )
        .await;
        assert!(ids.is_sorted_by(|a, b| a < b), "{tool} repeats a row");
        let earlier = ids.into_iter().filter(|id| *id <= before);
        assert_eq!(
            Vec::from_iter(earlier),
            Vec::from_iter(1..=before),
            "{tool}"
        );
    }
}

#[tokio::test]
async fn the_own_store_agrees_before_and_after_compaction() {
    let plain = plain();
    let exports = Vec::from_iter(plain.documents.chunks(40).map(export));
    let reader = Reader::holding(&exports, json!({}), NOW).await;
    all_agree(&reader, &plain, 25).await;
    reader.sitrep.storage.compact().await.unwrap();
    all_agree(&reader, &plain, 60).await;
    let store = async |export| {
        reader.sitrep.ingest.store(NOW, export).await.unwrap();
        reader.sitrep.storage.compact().await.unwrap();
    };
    paging_outlasts_new_data(&reader, store).await;
}

async fn clickhouse_agrees(shape: &str) {
    let (plain, engine) = (plain(), Engine::clickhouse(shape));
    engine.store(export(&plain.documents)).await;
    let reader = Reader::of(json!({ "clickhouse": engine.as_reader() }), NOW).await;
    all_agree(&reader, &plain, 20).await;
    paging_outlasts_new_data(&reader, async |export| engine.store(export).await).await;
}

#[tokio::test]
async fn clickhouse_agrees_on_map_columns() {
    clickhouse_agrees("--year 2026").await;
}

#[tokio::test]
async fn clickhouse_agrees_on_json_columns() {
    clickhouse_agrees("--year 2026 --json").await;
}

#[tokio::test]
async fn prometheus_agrees() {
    let plain = plain();
    let mut samples = Samples::default();
    samples.add(&export(&plain.documents));
    let engine = Engine::prometheus(samples).await;
    let reader = Reader::of(json!({ "prometheus": { "url": engine.url } }), NOW).await;
    let rng = &mut Rng::with_seed(4);
    for _ in 0..60 {
        streams_agree(&reader, &plain, rng).await;
    }
}

#[tokio::test]
async fn prometheus_labels_are_masked_in_groups_filters_and_completions() {
    let own = [("db.password", "hunter2-secret")];
    let process = service("api")
        .pod(1)
        .with("command", "run --password=hunter2-secret");
    let document = process.metrics([gauge(GAUGE, &[every(60, 0).values(&own, 1.0)])]);
    let mut samples = Samples::default();
    samples.add(&export(&[document]));
    let engine = Engine::prometheus(samples).await;
    let reader = Reader::of(json!({ "prometheus": { "url": engine.url } }), NOW).await;
    let view = View::parse(&format!("/services/api?tab=metrics&metric={GAUGE}")).unwrap();
    for key in ["db.password", "command"] {
        let asked = json!({ "service": "api", "metric": GAUGE, "group_by": key });
        let grouped = call(&reader, "query_metrics", asked.clone()).await;
        assert!(
            grouped["groups"][0]["value"]
                .as_str()
                .unwrap()
                .ends_with("[masked]"),
            "{grouped}"
        );
        let guess = with(asked, json!({ "filter": format!("{key}=~.*hunter.*") }));
        assert!(call(&reader, "query_metrics", guess).await["stats"].is_null());
    }
    let offered = json!(
        completions(&reader.sitrep, NOW, &view, "", false)
            .await
            .unwrap()
    )
    .to_string();
    assert!(
        offered.contains("db_password") && !offered.contains("hunter"),
        "{offered}"
    );
}
