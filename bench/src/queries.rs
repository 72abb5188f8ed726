//! Puts each question to Sitrep, and gives its times and its answer in the form that the peer's are given in.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sitrep_core::{Settings, Sitrep};
use sitrep_model::{
    Filter, HOUR, Log, MINUTE, Matcher, Metric, Operator, SECOND, Series, Span, TraceStatus,
    TraceSummary, Window,
};
use sitrep_telemetry::{
    GroupChoice, Grouped, LogQuery, Matches, Selection, SeriesQuery, TraceQuery,
};

use crate::plan::{Kind, Plan, Question};

enum Answer {
    Series(Series),
    Periods([Series; 2]),
    Latencies(Grouped),
    Errors(Grouped),
    Traces(Matches<TraceSummary>),
    Spans(Vec<Span>),
    Logs(Matches<Log>),
}

pub async fn time(folder: &Path, plan: &Plan, only: Option<Kind>, runs: u32) -> Result<Value> {
    ensure!(
        folder.exists(),
        "there is no store in {}. Load it first",
        folder.display()
    );
    let sitrep = Sitrep::open(folder, Settings::default()).await?;
    let mut results = Vec::new();
    for same_kind in plan.questions.chunk_by(|a, b| a.kind == b.kind) {
        if only.is_some_and(|kind| kind != same_kind[0].kind) {
            continue;
        }
        let mut answers = Vec::new();
        for question in same_kind {
            answers.push(ask(&sitrep, question).await?.to_json()?);
        }
        let mut times = Vec::new();
        for _ in 0..runs {
            for question in same_kind {
                let started = Instant::now();
                ask(&sitrep, question).await?;
                times.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
        results.push(json!({ "kind": same_kind[0].kind, "ms": times, "answers": answers }));
    }
    sitrep.close().await;
    Ok(results.into())
}

async fn ask(sitrep: &Sitrep, question: &Question) -> Result<Answer> {
    let source = sitrep.telemetry.sources();
    let environments = sitrep.telemetry.environments().await?;
    let directory = &environments.directory(&environments.of(None));
    let (window, limit) = (question.window(), question.limit);
    let ids = directory.ids_of(question.service.as_deref().unwrap_or_default());
    let now = window.to + HOUR;
    let selection = match (&question.key, &question.value) {
        (Some(key), Some(value)) => Selection::new(
            &Filter(vec![Matcher::new(key, Operator::Equal, value)]),
            None,
        )?,
        (key, _) => Selection::new(&Filter::NONE, key.as_deref())?,
    };
    let p95 = |window| source.series(SeriesQuery::new(ids, &Metric::P95Latency, window, now));
    let grouped = |metric| {
        let query = SeriesQuery {
            selection: &selection,
            ..SeriesQuery::new(ids, metric, window, now)
        };
        source.grouped_series(query, GroupChoice::Largest(limit))
    };
    let traces = |status| {
        let query = TraceQuery {
            service: question.service.clone(),
            status,
            selection: selection.clone(),
            limit,
            ..TraceQuery::all_in(window)
        };
        source.search_traces(directory, query)
    };
    Ok(match (question.kind, question.trace_id) {
        (Kind::Series, _) => Answer::Series(p95(window).await?),
        (Kind::Comparison, _) => {
            let periods = tokio::try_join!(p95(window.earlier(window.length())), p95(window))?;
            Answer::Periods(periods.into())
        }
        (Kind::RouteLatency, _) => Answer::Latencies(grouped(&Metric::P95Latency).await?),
        (Kind::PodErrors, _) => Answer::Errors(grouped(&Metric::ErrorRate).await?),
        (Kind::Slowest | Kind::UserTraces, _) => Answer::Traces(traces(None).await?),
        (Kind::Failed, _) => Answer::Traces(traces(Some(TraceStatus::Error)).await?),
        (Kind::Trace, Some(id)) => Answer::Spans(source.trace(directory, id).await?),
        (Kind::Trace, None) => anyhow::bail!("a question about a trace names none"),
        (Kind::TraceLogs | Kind::LogSearch | Kind::AttributeLogs, trace_id) => {
            let query = LogQuery {
                text: question.text.clone(),
                trace_id,
                selection: selection.clone(),
                limit,
                ..LogQuery::all_in(window)
            };
            Answer::Logs(source.search_logs(directory, query).await?)
        }
    })
}

impl Answer {
    fn to_json(&self) -> Result<Value> {
        let span_id = |log: &Log| log.span_id.map(|id| id.to_string()).unwrap_or_default();
        let (total, rows): (usize, Vec<Value>) = match self {
            Answer::Series(Series { points, .. }) => (
                points.len(),
                points
                    .iter()
                    .map(|(time, p95)| json!([time.nanos() / SECOND.nanos(), p95]))
                    .collect(),
            ),
            Answer::Periods(periods) => {
                let row = |series: &Series| {
                    Some(json!([
                        series.window.from.nanos() / SECOND.nanos(),
                        series.overall?
                    ]))
                };
                let rows: Vec<Value> = periods.iter().filter_map(row).collect();
                (rows.len(), rows)
            }
            Answer::Latencies(Grouped { groups, .. }) => {
                let rows = groups.iter().map(|it| json!([it.value, it.series.overall]));
                (groups.len(), rows.collect())
            }
            Answer::Errors(Grouped { groups, .. }) => {
                let rows = groups.iter().map(|group| {
                    let requests = group.count.unwrap_or_default();
                    let errors = requests * group.series.overall.unwrap_or_default() / 100.0;
                    json!([group.value, requests.round() as u64, errors.round() as u64])
                });
                (groups.len(), rows.collect())
            }
            Answer::Traces(found) => {
                ensure!(!found.partial, "Sitrep cut a trace search short");
                let row = |trace: &TraceSummary| {
                    json!([
                        trace.trace_id,
                        trace.start.nanos(),
                        trace.duration,
                        trace.status == TraceStatus::Error
                    ])
                };
                (found.total, found.items.iter().map(row).collect())
            }
            Answer::Spans(spans) => {
                let row = |span: &Span| {
                    json!([
                        span.id,
                        span.start.nanos(),
                        span.duration,
                        span.resource.service
                    ])
                };
                (spans.len(), spans.iter().map(row).collect())
            }
            Answer::Logs(found) => {
                ensure!(!found.partial, "Sitrep cut a log search short");
                (
                    found.total,
                    found
                        .items
                        .iter()
                        .map(|log| json!([log.time.nanos(), span_id(log)]))
                        .collect(),
                )
            }
        };
        Ok(json!({ "total": total, "rows": rows }))
    }
}

/// The milliseconds of each of several briefs, none of them cached, and what the brief concluded.
pub async fn time_brief(folder: &Path) -> Result<Value> {
    ensure!(
        folder.exists(),
        "there is no store in {}. Load it first",
        folder.display()
    );
    let sitrep = Sitrep::open(folder, Settings::default()).await?;
    let environment = sitrep.telemetry.environments().await?.of(None);
    let end = sitrep
        .telemetry
        .stored_dates(&environment)
        .await?
        .map(|dates| dates.to.floor(MINUTE))
        .unwrap_or_default();
    let (mut times, mut found) = (Vec::new(), Value::Null);
    for _ in 0..5 {
        let started = Instant::now();
        let brief = sitrep
            .briefs
            .explain(end + HOUR, &environment, Window::ending(end, 15 * MINUTE))
            .await?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
        found = json!({ "verdict": brief.verdict, "summary": brief.summary.text, "traces": brief.map.traces_sampled });
    }
    sitrep.close().await;
    found["ms"] = times.into();
    Ok(found)
}
