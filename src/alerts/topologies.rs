//! Reads each environment's topology for the alerts that arrive, once for a whole storm.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use sitrep_analysis::grouping::{Layout, Topology};
use sitrep_model::{Brief, Environment, Result, Time, TimeDelta, Window};
use tokio::time::{Instant, timeout_at};

use crate::briefs::Briefs;

/// PagerDuty waits five seconds for a reply.
const WAIT: Duration = Duration::from_secs(4);
const MAX_AGE: TimeDelta = TimeDelta::seconds(10);
const BRIEF_LENGTH: TimeDelta = TimeDelta::minutes(15);

/// A result that many wait for. It is `None` if the work failed.
type Pending<T> = Shared<BoxFuture<'static, Option<Arc<T>>>>;

/// Runs in a task of its own, so that it goes on for the next caller when this one stops waiting.
fn start<T: Send + Sync + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Pending<T> {
    let logged = async move {
        let outcome = work.await;
        outcome
            .inspect_err(
                |problem| tracing::warn!(%problem, "alerts are grouped without some telemetry"),
            )
            .ok()
    };
    let pending = logged.map(|value| value.map(Arc::new)).boxed().shared();
    tokio::spawn(pending.clone());
    pending
}

#[derive(Clone)]
struct Reading {
    time: Time,
    layout: Pending<Layout>,
    brief: Pending<Brief>,
}

impl Reading {
    fn is_outdated(&self, now: Time) -> bool {
        (now - self.time).abs() > MAX_AGE && self.brief.peek().is_some()
    }
}

pub(super) struct Topologies {
    briefs: Arc<Briefs>,
    readings: Mutex<HashMap<Environment, Reading>>,
}

impl Topologies {
    pub fn new(briefs: Arc<Briefs>) -> Topologies {
        Topologies {
            briefs,
            readings: Mutex::default(),
        }
    }

    fn reading(&self, now: Time, environment: &Environment) -> Reading {
        let mut readings = self.readings.lock().unwrap_or_else(PoisonError::into_inner);
        readings.retain(|_, reading| !reading.is_outdated(now));
        let reading = readings.entry(environment.clone()).or_insert_with(|| {
            let (briefs, place) = (self.briefs.clone(), environment.clone());
            let layout = start(async move { briefs.layout(now, &place).await });
            let (briefs, place, first) = (self.briefs.clone(), environment.clone(), layout.clone());
            // The layout goes first, as it is quick and ties the most.
            let brief = start(async move {
                first.await;
                briefs
                    .explain(now, &place, Window::ending(now, BRIEF_LENGTH))
                    .await
            });
            Reading {
                time: now,
                layout,
                brief,
            }
        });
        reading.clone()
    }

    /// Returns what can be known in a few seconds. An alert must open its incident also while a source is slow or down.
    pub async fn in_time(&self, now: Time, environment: &Environment) -> Topology {
        let Reading { layout, brief, .. } = self.reading(now, environment);
        let deadline = Instant::now() + WAIT;
        let layout = timeout_at(deadline, layout)
            .await
            .ok()
            .flatten()
            .unwrap_or_default();
        let brief = timeout_at(deadline, brief).await.ok().flatten();
        Topology::new(&layout, brief.as_deref())
    }

    pub async fn complete(&self, now: Time, environment: &Environment) -> Option<Topology> {
        let Reading { layout, brief, .. } = self.reading(now, environment);
        let layout = layout.await?;
        Some(Topology::new(&layout, brief.await.as_deref()))
    }
}
