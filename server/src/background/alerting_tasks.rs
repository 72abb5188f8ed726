//! The task that fills in the counts of objectives.

use std::sync::Arc;
use std::time::Duration;

use sitrep_core::Sitrep;
use sitrep_model::Result;
use tokio::sync::watch;

use super::task::Task;

const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// Leaves most of the time to pages and intake while weeks of telemetry are counted.
const SWEEP_PAUSE: Duration = Duration::from_millis(20);

/// Counts the stored telemetry for each objective, a few hours at a time.
#[derive(Clone)]
pub struct CountObjectives {
    sitrep: Arc<Sitrep>,
    reload_pages: watch::Sender<u64>,
    was_counting: bool,
}

impl CountObjectives {
    pub fn new(sitrep: Arc<Sitrep>, reload_pages: watch::Sender<u64>) -> CountObjectives {
        CountObjectives {
            sitrep,
            reload_pages,
            was_counting: false,
        }
    }
}

impl Task for CountObjectives {
    async fn step(&mut self) -> Result<Duration> {
        let is_counting = self
            .sitrep
            .slos
            .sweep(self.sitrep.clock().data_time)
            .await?;
        if self.was_counting && !is_counting {
            self.reload_pages.send_modify(|count| *count += 1);
        }
        self.was_counting = is_counting;
        Ok(if is_counting {
            SWEEP_PAUSE
        } else {
            IDLE_INTERVAL
        })
    }
}
