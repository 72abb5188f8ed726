//! From OTLP protobuf to acknowledged and compacted, as the server does it but without HTTP.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use sitrep_core::{Settings, Sitrep};
use sitrep_executors::Executor;
use sitrep_model::Signal;
use sitrep_otlp::Encoding;
use tokio::sync::oneshot;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

use crate::batches::{Batch, Reader};
use crate::plan::Plan;
use crate::replay;

const SENDERS: usize = 4;
const COMPACT_EVERY: Duration = Duration::from_secs(1);
const EARLIER_COPIES: i64 = 9;

#[derive(Serialize)]
pub struct Loaded {
    pub spans: usize,
    pub logs: usize,
    pub seconds: f64,
    /// The process's highest resident memory since it started.
    pub peak_memory: u64,
}

pub async fn once(work: &Path, spans_only: bool) -> Result<Value> {
    let folder = work.join(if spans_only { "store-spans" } else { "store" });
    let sitrep = open_empty(&folder, None).await?;
    let left_out = move |batch: &Batch| spans_only && batch.signal != Signal::Traces;
    let loaded = load(
        &sitrep,
        Reader::open(work)?.filter(move |batch| !batch.as_ref().is_ok_and(left_out)),
    )
    .await?;
    sitrep.close().await;
    let mut result = json!(loaded);
    result["bytes"] = bytes_in(&folder)?.into();
    Ok(result)
}

pub async fn history(work: &Path, plan: &Plan) -> Result<Value> {
    let sitrep = open_empty(&work.join("store-history"), None).await?;
    let period = plan.period();
    let mut tenths = Vec::new();
    for periods in -EARLIER_COPIES..=0 {
        let copy = Reader::open(work)?.map(move |batch| replay::moved(batch?, periods, period));
        let loaded = load(&sitrep, copy).await?;
        eprintln!(
            "  tenth {}: {:.1} s, peak {} MB",
            tenths.len() + 1,
            loaded.seconds,
            loaded.peak_memory / 1_000_000
        );
        tenths.push(loaded);
    }
    sitrep.close().await;
    Ok(json!(tenths))
}

/// Fills 24 hours with copies of the data, each with every tenth batch.
pub async fn day(work: &Path, plan: &Plan) -> Result<Value> {
    let sitrep = open_empty(&work.join("store-day"), None).await?;
    let period = plan.period();
    let mut loaded = Vec::new();
    for periods in 1 - (sitrep_model::DAY / period).max(1)..=0 {
        let batches = Reader::open(work)?.step_by(10);
        let copy = batches.map(move |batch| replay::moved(batch?, periods, period));
        loaded.push(load(&sitrep, copy).await?);
    }
    sitrep.close().await;
    Ok(json!(loaded))
}

pub async fn open_empty(folder: &Path, executor: Option<Arc<dyn Executor>>) -> Result<Arc<Sitrep>> {
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    Ok(Arc::new(
        Sitrep::open(
            folder,
            Settings {
                default_executor: executor,
                ..Settings::default()
            },
        )
        .await?,
    ))
}

/// Each sender waits for its acknowledgement before it takes the next batch.
pub async fn load(
    sitrep: &Arc<Sitrep>,
    batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
) -> Result<Loaded> {
    let started = Instant::now();
    let (all_sent, until_all_sent) = oneshot::channel();
    let compacting = tokio::spawn(compact(sitrep.clone(), until_all_sent));
    let batches = Arc::new(Mutex::new(batches));
    let senders: JoinSet<_> = (0..SENDERS)
        .map(|_| send(sitrep.clone(), batches.clone()))
        .collect();
    let (mut spans, mut logs) = (0, 0);
    for sent in senders.join_all().await {
        let (more_spans, more_logs) = sent?;
        spans += more_spans;
        logs += more_logs;
    }
    drop(all_sent);
    compacting.await??;
    Ok(Loaded {
        spans,
        logs,
        seconds: started.elapsed().as_secs_f64(),
        peak_memory: peak_memory()?,
    })
}

async fn send(
    sitrep: Arc<Sitrep>,
    batches: Arc<Mutex<impl Iterator<Item = Result<Batch>> + Send + 'static>>,
) -> Result<(usize, usize)> {
    let (mut spans, mut logs) = (0, 0);
    loop {
        let batches = batches.clone();
        let next = spawn_blocking(move || batches.lock().expect("no sender panics").next());
        let Some(Batch { signal, body }) = next.await?.transpose()? else {
            return Ok((spans, logs));
        };
        let stored = sitrep
            .ingest
            .receive(sitrep.clock().wall_time, signal, Encoding::Protobuf, body)
            .await?;
        ensure!(
            stored.rejected.total() == 0,
            "Sitrep did not store everything. {}",
            stored.rejected
        );
        spans += stored.spans;
        logs += stored.logs;
    }
}

/// Compacts in the background, and once more when all is sent.
async fn compact(sitrep: Arc<Sitrep>, mut until_all_sent: oneshot::Receiver<()>) -> Result<()> {
    while timeout(COMPACT_EVERY, &mut until_all_sent).await.is_err() {
        sitrep.storage.compact().await?;
    }
    Ok(sitrep.storage.compact().await?)
}

fn bytes_in(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        bytes += if entry.file_type()?.is_dir() {
            bytes_in(&entry.path())?
        } else {
            entry.metadata()?.len()
        };
    }
    Ok(bytes)
}

fn peak_memory() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")
        .context("the benchmark needs Linux's /proc")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("/proc gives no peak memory")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
}
