//! Copies each objective's counts out of the telemetry.
//!
//! The newest minutes are counted again and again. A sweep counts the older ones, from the newest back: at first to fill
//! in the past, and then now and then for what was imported or arrived very late.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sitrep_model::alerting::Slo;
use sitrep_model::{DAY, MINUTE, Metric, Problem, Result, Service, SloId, Time, TimeDelta, Window};
use sitrep_telemetry::{Selection, SeriesQuery, StepCounts};

use super::counts::{self, Keep};
use super::service::{MAX_PERIOD_DAYS, Slos};
use crate::telemetry::{tolerate_source_error, within_time_limit};

/// A minute is counted this long after its end, once the senders' last batches for it are in.
const DELAY: TimeDelta = TimeDelta::seconds(15);
const RECOUNTED: TimeDelta = TimeDelta::minutes(30);
/// The longest window whose series has a step of a minute.
const PART: TimeDelta = TimeDelta::hours(6);
const SWEEP_EVERY: TimeDelta = TimeDelta::hours(6);
/// Two of the longest periods, so that an incident's share of its budget can still be told a period later.
const KEPT_DAYS: i64 = 2 * MAX_PERIOD_DAYS as i64;

/// Returns the end of the last minute that is counted.
pub(super) fn counted_until(now: Time) -> Time {
    (now - DELAY).floor(MINUTE)
}

#[derive(Clone, Default)]
struct Sweep {
    began: Option<Time>,
    /// The start of what it has counted. `None` once it is done.
    reached: Option<Time>,
    /// The start of the service's telemetry when it began.
    oldest_record: Option<Time>,
    /// Why the last read failed.
    problem: Option<Problem>,
}

#[derive(Default)]
pub(super) struct Progress(Mutex<HashMap<SloId, Sweep>>);

impl Progress {
    fn all(&self) -> MutexGuard<'_, HashMap<SloId, Sweep>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the end of the next part to count, if a sweep is under way or due.
    fn next_end(&self, now: Time, id: &SloId, dates: Option<Window>) -> Option<Time> {
        let mut all = self.all();
        let sweep = all.entry(id.clone()).or_default();
        let oldest_record = dates.map(|dates| dates.from);
        let has_older =
            oldest_record.is_some_and(|new| sweep.oldest_record.is_none_or(|old| new < old));
        let is_due = sweep.began.is_none_or(|began| now - began >= SWEEP_EVERY);
        if sweep.reached.is_none() && (is_due || has_older) {
            let newest = dates.map_or(now, |dates| dates.to.ceil(MINUTE));
            sweep.began = Some(now);
            sweep.reached = Some(counted_until(now).min(newest));
            sweep.oldest_record = oldest_record;
        }
        sweep.reached
    }
}

impl Slos {
    /// Returns why the objective's requests cannot be counted at present.
    pub(crate) fn counting_problem(&self, id: &SloId) -> Option<Problem> {
        self.progress.all().get(id)?.problem.clone()
    }

    async fn service_of(&self, slo: &Slo) -> Result<Service> {
        let environment = slo.indicator.environment.as_deref();
        self.telemetry
            .recorded_service(environment, &slo.indicator.service)
            .await
    }

    /// Returns `None` if the source fails. That is noted, and holds up no other objective.
    async fn read(
        &self,
        now: Time,
        slo: &Slo,
        service: &Service,
        window: Window,
    ) -> Result<Option<Vec<StepCounts>>> {
        let query = SeriesQuery {
            selection: &Selection::new(&slo.indicator.filter, None)?,
            ..SeriesQuery::new(&service.ids, &Metric::ErrorRate, window, now)
        };
        let read = self
            .telemetry
            .sources()
            .request_counts(query, slo.indicator.latency_ms);
        let steps = tolerate_source_error(within_time_limit(read).await)?;
        self.progress
            .all()
            .entry(slo.id.clone())
            .or_default()
            .problem = steps.as_ref().err().cloned();
        Ok(steps.ok())
    }

    /// Counts the newest minutes of one objective.
    pub(super) async fn count_recent(&self, now: Time, slo: &Slo) -> Result<()> {
        let service = self.service_of(slo).await?;
        let window = Window::ending(counted_until(now), RECOUNTED);
        let steps = self.read(now, slo, &service, window).await?;
        let Some(steps) = steps.filter(|steps| !steps.is_empty()) else {
            return Ok(());
        };
        let mut tx = self.db.write().await?;
        counts::store(&mut tx, &slo.id, &steps, Keep::Newer).await?;
        self.db.commit_without_events(tx).await
    }

    async fn sweep_one(&self, now: Time, slo: &Slo) -> Result<bool> {
        let service = self.service_of(slo).await?;
        let Some(end) = self.progress.next_end(now, &slo.id, service.dates()) else {
            return Ok(false);
        };
        // A histogram's first point counts the requests of the interval before it.
        let oldest_record = service
            .dates()
            .map_or(end, |dates| (dates.from - RECOUNTED).floor(MINUTE));
        // A period before an incident can reach back further than the period before now.
        let oldest = oldest_record.max(now.floor(MINUTE) - DAY * KEPT_DAYS);
        let window = Window {
            from: oldest.max(end - PART),
            to: end,
        };
        let mut steps = Vec::new();
        if window.from < window.to {
            let Some(read) = self.read(now, slo, &service, window).await? else {
                return Ok(false);
            };
            steps = read;
        }
        let is_done = window.from <= oldest;
        let mut tx = self.db.write().await?;
        counts::store(&mut tx, &slo.id, &steps, Keep::Larger).await?;
        if is_done {
            counts::finish_sweep(&mut tx, &slo.id, now - DAY * KEPT_DAYS).await?;
        }
        self.db.commit_without_events(tx).await?;
        let reached = (!is_done).then_some(window.from);
        self.progress
            .all()
            .entry(slo.id.clone())
            .or_default()
            .reached = reached;
        Ok(true)
    }

    /// Counts one more part of each objective's past, and returns whether there was any to count.
    pub async fn sweep(&self, now: Time) -> Result<bool> {
        let slos = self.list().await?;
        self.progress
            .all()
            .retain(|id, _| slos.iter().any(|slo| slo.id == *id));
        let mut has_counted = false;
        for slo in &slos {
            has_counted |= self.sweep_one(now, slo).await?;
        }
        Ok(has_counted)
    }
}
