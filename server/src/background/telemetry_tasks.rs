//! Tasks that follow the telemetry.

use std::sync::Arc;
use std::time::Duration;

use sitrep_core::Sitrep;
use sitrep_core::demo::Demo;
use sitrep_model::{MINUTE, Problem, Result, Time};
use tokio::sync::watch;
use tokio::time::timeout;

use super::supervisor::RETRY_DELAY;
use super::task::Task;

/// The real time that one minute of the demo's recovery takes.
const DEMO_MINUTE: Duration = Duration::from_millis(200);
/// Every open page reloads at each change, so a steady stream of telemetry signals only a few.
const TELEMETRY_POLL_INTERVAL: Duration = Duration::from_secs(3);
const HYPOTHESIS_INTERVAL: Duration = Duration::from_secs(5);
const SOURCE_INTERVAL: Duration = Duration::from_secs(15);

/// Signals new telemetry, which `sitrep import` can write too. In the demo, it plays the scenario on.
#[derive(Clone)]
pub struct WatchTelemetry {
    sitrep: Arc<Sitrep>,
    changed: watch::Sender<u64>,
    seen: Option<TelemetryVersion>,
}

#[derive(Clone, Copy, PartialEq)]
struct TelemetryVersion {
    revision: i64,
    /// Durations and windows move with the clock even while nothing arrives.
    minute: Time,
}

impl WatchTelemetry {
    pub fn new(sitrep: Arc<Sitrep>, changed: watch::Sender<u64>) -> WatchTelemetry {
        WatchTelemetry {
            sitrep,
            changed,
            seen: None,
        }
    }
}

impl Task for WatchTelemetry {
    async fn step(&mut self) -> Result<Duration> {
        let sitrep = &self.sitrep;
        let has_late_brief = sitrep.briefs.take_finished_late();
        if sitrep.mode.is_demo() {
            let has_advanced = Demo::of(sitrep)?.advance().await?;
            if has_advanced || has_late_brief {
                self.changed.send_modify(|count| *count += 1);
            }
            return Ok(DEMO_MINUTE);
        }
        let version = TelemetryVersion {
            revision: sitrep.telemetry.revision().await?,
            minute: sitrep.clock().data_time.floor(MINUTE),
        };
        if self
            .seen
            .replace(version)
            .is_some_and(|previous| previous != version)
            || has_late_brief
        {
            self.changed.send_modify(|count| *count += 1);
        }
        Ok(TELEMETRY_POLL_INTERVAL)
    }
}

/// Tests the hypotheses again when data arrives, and as their windows slide past the data that has arrived.
#[derive(Clone)]
pub struct TestHypotheses {
    sitrep: Arc<Sitrep>,
    telemetry_changed: watch::Receiver<u64>,
}

impl TestHypotheses {
    pub fn new(sitrep: Arc<Sitrep>, telemetry_changed: watch::Receiver<u64>) -> TestHypotheses {
        TestHypotheses {
            sitrep,
            telemetry_changed,
        }
    }
}

impl Task for TestHypotheses {
    async fn step(&mut self) -> Result<Duration> {
        self.sitrep.hypotheses.test_all(self.sitrep.clock()).await?;
        Ok(HYPOTHESIS_INTERVAL)
    }

    async fn wait(&mut self, pause: Duration) {
        let _ = timeout(pause, self.telemetry_changed.changed()).await;
    }
}

/// Checks the remote sources, and more often while one has a problem. It logs each problem once.
#[derive(Clone)]
pub struct CheckSources {
    sitrep: Arc<Sitrep>,
    checked: watch::Sender<()>,
    known_problems: Vec<Problem>,
}

impl CheckSources {
    pub fn new(sitrep: Arc<Sitrep>, checked: watch::Sender<()>) -> CheckSources {
        CheckSources {
            sitrep,
            checked,
            known_problems: Vec::new(),
        }
    }
}

impl Task for CheckSources {
    async fn step(&mut self) -> Result<Duration> {
        let outcome = self
            .sitrep
            .ingest
            .poll_sources(self.sitrep.clock().data_time)
            .await;
        self.checked.send_replace(());
        let problems = self.sitrep.telemetry.sources().problems();
        for problem in problems
            .iter()
            .filter(|problem| !self.known_problems.contains(problem))
        {
            tracing::warn!(target: "background", %problem, "a source has a problem");
        }
        self.known_problems = problems;
        outcome?;
        Ok(if self.known_problems.is_empty() {
            SOURCE_INTERVAL
        } else {
            RETRY_DELAY
        })
    }
}
