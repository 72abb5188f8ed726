//! Times a dashboard of twenty panels over 24 hours.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sitrep_core::{Settings, Sitrep, pages};
use sitrep_model::page::PanelContent;
use sitrep_model::{Clock, DAY, MINUTE, Person, PersonId, Place, View};

use crate::plan::Plan;

const RUNS: usize = 5;

/// Returns twenty panels, no two with the same query: 12 charts, 4 figures, 2 tables and 2 searches of logs.
fn panels(services: &[&str]) -> Vec<Value> {
    let mut panels = Vec::new();
    let service = |index: usize| services[index % services.len()];
    for index in 0..3 {
        for metric in ["request_rate", "error_rate", "p95_latency"] {
            panels.push(json!({ "service": service(index), "metric": metric }));
        }
        let grouped = json!({ "service": service(index), "metric": "p95_latency", "group_by": "service.endpoint" });
        panels.push(grouped);
        panels
            .push(json!({ "service": service(index), "metric": "p99_latency", "kind": "figure" }));
    }
    panels.extend([
        json!({ "service": service(0), "metric": "p50_latency", "kind": "figure" }),
        json!({ "service": service(0), "kind": "table" }),
        json!({ "service": service(0), "status": "error", "kind": "table" }),
        json!({ "level": "error" }),
        json!({ "service": service(0), "level": "warn", "kind": "chart" }),
    ]);
    panels
}

/// Gives the milliseconds of each of several reads, until every panel has its content and the page is serialised.
pub async fn time(folder: &Path, plan: &Plan) -> Result<Value> {
    ensure!(
        folder.exists(),
        "there is no store in {}. Load it first",
        folder.display()
    );
    let sitrep = Sitrep::open(folder, Settings::default()).await?;
    let environment = sitrep.telemetry.environments().await?.of(None);
    let stored = sitrep.telemetry.stored_dates(&environment).await?;
    let clock = Clock {
        data_time: stored.context("the store is empty")?.to.ceil(MINUTE),
        ..sitrep.clock()
    };
    let mut services = Vec::new();
    for name in plan.questions.iter().filter_map(|it| it.service.as_deref()) {
        if !services.contains(&name) {
            services.push(name);
        }
    }
    ensure!(!services.is_empty(), "no question names a service");
    let file = json!({ "sitrep_dashboard": 1, "title": "Benchmark", "panels": panels(&services) });
    let person = Person {
        id: PersonId(1),
        name: "Benchmark".to_owned(),
    };
    let saved = sitrep
        .dashboards
        .import(clock, &person, file.to_string().as_bytes())
        .await?;
    let view = View {
        last: Some(DAY),
        ..View::at(Place::Dashboard(saved.id))
    };
    let mut times = Vec::new();
    let mut report = Value::Null;
    for _ in 0..RUNS {
        let started = Instant::now();
        let mut page = pages::board(&sitrep, clock, &view).await?;
        let slow = page.panels.extract_if(.., |it| it.content.is_none());
        let slow = Vec::from_iter(slow.map(|it| it.id));
        if !slow.is_empty() {
            page.panels
                .extend(pages::slow_panels(&sitrep, clock, &view, &slow).await?);
        }
        let bytes = serde_json::to_vec(&page)?.len();
        times.push(started.elapsed().as_secs_f64() * 1e3);
        let mut empty = 0;
        for panel in &page.panels {
            match &panel.content {
                Some(Ok(PanelContent::Nothing(_))) => empty += 1,
                Some(Ok(_)) => {}
                failed => bail!("the panel {:?} failed: {failed:?}", panel.title),
            }
        }
        report =
            json!({ "panels": page.panels.len(), "empty": empty, "slow": slow, "bytes": bytes });
    }
    sitrep.close().await;
    report["ms"] = times.into();
    Ok(report)
}
