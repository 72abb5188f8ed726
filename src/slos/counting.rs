//! Copies each objective's counts out of the telemetry.
//!
//! The newest minutes are counted again and again. A sweep counts the older ones, from the newest back. The first one
//! covers all that is stored, and so does one after older data was imported. Later ones cover a day, for what came late.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sitrep_model::alerting::Slo;
use sitrep_model::{
    DAY, ErrorCode, MINUTE, Metric, Problem, Result, Service, SloId, Time, TimeDelta, Window,
};
use sitrep_telemetry::{Selection, SeriesQuery, StepCounts};

use super::counts::{self, Keep};
use super::service::{MAX_PERIOD_DAYS, Slos};
use crate::checks::{LONGEST_BY_MINUTE, settled_until};
use crate::telemetry::{tolerate_source_error, within_time_limit};

const RECOUNTED: TimeDelta = TimeDelta::minutes(30);
const SWEEP_EVERY: TimeDelta = TimeDelta::hours(6);
/// Two of the longest periods, so that an incident's share of its budget can still be told a period later.
const KEPT_DAYS: i64 = 2 * MAX_PERIOD_DAYS as i64;

const AFTER_IMPORT: TimeDelta = TimeDelta::minutes(5);
const RETRY_AFTER: TimeDelta = MINUTE;

/// What a sweep has left to count.
#[derive(Clone, Copy)]
struct Remaining {
    window: Window,
    /// How much is read at once. It is halved when that is too much for the source.
    part: TimeDelta,
    not_before: Time,
}

#[derive(Default)]
struct Sweep {
    began: Option<Time>,
    remaining: Option<Remaining>,
    /// The start of the service's telemetry when it began.
    oldest_record: Option<Time>,
    /// When to count all of it again, as an import that brought older data may not have been finished.
    again_at: Option<Time>,
    /// Why the newest minutes could not be counted.
    problem: Option<Problem>,
}

#[derive(Default)]
pub(super) struct Progress(Mutex<HashMap<SloId, Sweep>>);

impl Progress {
    fn all(&self) -> MutexGuard<'_, HashMap<SloId, Sweep>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns what is left of a sweep that is under way or due.
    fn remaining(&self, now: Time, id: &SloId, dates: Option<Window>) -> Option<Remaining> {
        let mut all = self.all();
        let sweep = all.entry(id.clone()).or_default();
        let oldest_record = dates.map(|dates| dates.from);
        let has_older =
            oldest_record.is_some_and(|new| sweep.oldest_record.is_none_or(|old| new < old));
        let is_due = sweep.began.is_none_or(|began| now - began >= SWEEP_EVERY);
        let is_whole = has_older || sweep.again_at.is_some_and(|time| time <= now);
        if sweep.remaining.is_none() && (is_due || is_whole) {
            if is_whole {
                sweep.again_at = (has_older && sweep.began.is_some()).then_some(now + AFTER_IMPORT);
            }
            let to = settled_until(now).min(dates.map_or(now, |dates| dates.to.ceil(MINUTE)));
            let reach = if is_whole { DAY * KEPT_DAYS } else { DAY };
            // A histogram's first point counts the requests of the interval before it.
            let oldest = oldest_record.map_or(to, |oldest| oldest - RECOUNTED);
            let from = oldest.max(now - reach).floor(MINUTE);
            sweep.began = Some(now);
            sweep.oldest_record = oldest_record;
            sweep.remaining = Some(Remaining {
                window: Window { from, to },
                part: LONGEST_BY_MINUTE,
                not_before: Time::MIN,
            });
        }
        sweep.remaining.filter(|it| it.not_before <= now)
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

    /// The inner error is a source's, and holds up no other objective.
    async fn read(
        &self,
        now: Time,
        slo: &Slo,
        service: &Service,
        window: Window,
    ) -> Result<Result<Vec<StepCounts>>> {
        let query = SeriesQuery {
            selection: &Selection::new(&slo.indicator.filter, None)?,
            ..SeriesQuery::new(&service.ids, &Metric::ErrorRate, window, now)
        };
        let read = self
            .telemetry
            .sources()
            .request_counts(query, slo.indicator.latency_ms);
        tolerate_source_error(within_time_limit(read).await)
    }

    async fn store(&self, id: &SloId, steps: &[StepCounts], keep: Keep) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        let mut tx = self.db.write().await?;
        counts::store(&mut tx, id, steps, keep).await?;
        self.db.commit_without_events(tx).await
    }

    /// Counts the newest minutes of one objective.
    pub(super) async fn count_recent(&self, now: Time, slo: &Slo) -> Result<()> {
        let service = self.service_of(slo).await?;
        let window = Window::ending(settled_until(now), RECOUNTED);
        let steps = self.read(now, slo, &service, window).await?;
        let problem = steps.as_ref().err().cloned();
        self.progress
            .all()
            .entry(slo.id.clone())
            .or_default()
            .problem = problem;
        self.store(&slo.id, &steps.unwrap_or_default(), Keep::Newer)
            .await
    }

    /// Counts the newest part of what remains, and takes it off.
    async fn count_part(
        &self,
        now: Time,
        slo: &Slo,
        service: &Service,
        remaining: &mut Remaining,
    ) -> Result<()> {
        let Window { from, to } = remaining.window;
        let part = Window {
            from: from.max(to - remaining.part),
            to,
        };
        match self.read(now, slo, service, part).await? {
            Ok(steps) => {
                self.store(&slo.id, &steps, Keep::Larger).await?;
                remaining.window.to = part.from;
            }
            Err(problem) if problem.code == ErrorCode::SourceUnavailable => {
                remaining.not_before = now + RETRY_AFTER;
            }
            Err(problem)
                if problem.code == ErrorCode::TooLarge && remaining.part > 2 * RECOUNTED =>
            {
                remaining.part = remaining.part / 2;
            }
            // Its alerts wait for the sweep, so that must end.
            Err(problem) => {
                tracing::warn!(target: "background", %problem, slo = %slo.id, "older requests were not counted");
                remaining.window.to = from;
            }
        }
        Ok(())
    }

    async fn sweep_one(&self, now: Time, slo: &Slo) -> Result<bool> {
        let service = self.service_of(slo).await?;
        let Some(mut remaining) = self.progress.remaining(now, &slo.id, service.dates()) else {
            return Ok(false);
        };
        if remaining.window.from < remaining.window.to {
            self.count_part(now, slo, &service, &mut remaining).await?;
        }
        let is_done = remaining.window.from >= remaining.window.to;
        if is_done {
            let mut tx = self.db.write().await?;
            counts::finish_sweep(&mut tx, &slo.id, now - DAY * KEPT_DAYS).await?;
            self.db.commit_without_events(tx).await?;
        }
        let left = (!is_done).then_some(remaining);
        self.progress
            .all()
            .entry(slo.id.clone())
            .or_default()
            .remaining = left;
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
