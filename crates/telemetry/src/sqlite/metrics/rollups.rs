//! What a service's duration histograms gained, by minute. The standard figures read these, and not the points.
//!
//! Intake adds to them. A point that comes out of order marks its surroundings as stale instead, and those are computed
//! from the chunks, by each read and soon for good.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use sitrep_model::{Attributes, MINUTE, Result, StreamKind, Time, TimeDelta, Window};
use sitrep_otlp::conventions::{DURATION_METRICS, FAILURE, duration_metric, millis_per_unit};

use super::chunks;
use super::counts::{Counter, SenderState};
use super::increases::Increase;
use super::streams::{Stream, StreamCache};
use crate::distribution::Distribution;
use crate::series_builder::{Aggregate, LOOKBACK};
use crate::sqlite::codec;
use crate::sqlite::writer::Transaction;

/// The time that one row covers.
pub const PERIOD: TimeDelta = TimeDelta::minutes(10);
/// The most rows that one repair computes. It holds the write lock meanwhile.
const PERIODS_REPAIRED: i64 = 6;

/// How the points of one stream of a duration histogram are counted.
#[derive(Clone, Copy)]
pub struct DurationStream {
    pub counter: Counter,
    pub metric: usize,
    millis_per_unit: f64,
    counts_failures: bool,
}

impl DurationStream {
    /// Returns `None` for a stream that the standard figures do not count.
    pub fn new(
        stream: i64,
        kind: StreamKind,
        name: &str,
        unit: &str,
        attributes: &Attributes,
    ) -> Option<DurationStream> {
        let metric = duration_metric(name)?;
        let convention = &DURATION_METRICS[metric];
        let left_out = convention.kind.points_left_out();
        if left_out.is_some_and(|condition| condition.holds(attributes)) {
            return None;
        }
        Some(DurationStream {
            counter: Counter {
                stream,
                kind,
                metric: Some(metric),
            },
            metric,
            millis_per_unit: millis_per_unit(unit).or(millis_per_unit(convention.unit))?,
            counts_failures: FAILURE.holds(attributes),
        })
    }

    /// Adds a share of an increase to the figures of a step.
    pub fn add_to(self, aggregate: &mut Aggregate, increase: &Increase, share: f64) {
        aggregate.count += increase.value * share;
        if self.counts_failures {
            aggregate.errors += increase.value * share;
        }
        if let Some(buckets) = &increase.buckets {
            let scale = self.millis_per_unit;
            aggregate.values.add_histogram(buckets, scale, share);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Rollup {
    pub count: f64,
    pub errors: f64,
    pub durations: Distribution,
}

/// The rollups of some minutes, by version and then by minute and position in [`DURATION_METRICS`].
#[derive(Default, Serialize, Deserialize)]
pub struct Rollups(pub BTreeMap<Option<String>, BTreeMap<(Time, usize), Rollup>>);

impl Rollups {
    /// Returns a function that adds the part of a stream's increase that lies in the window.
    pub fn adder(
        &mut self,
        stream: DurationStream,
        version: &Option<String>,
        window: Window,
    ) -> impl FnMut(Increase) {
        let minutes = self.0.entry(version.clone()).or_default();
        move |increase| {
            let Some(buckets) = &increase.buckets else {
                return;
            };
            increase.spread(window, MINUTE, |minute, share| {
                let rollup = minutes.entry((minute, stream.metric)).or_default();
                rollup.count += increase.value * share;
                if stream.counts_failures {
                    rollup.errors += increase.value * share;
                }
                rollup
                    .durations
                    .add_histogram(buckets, stream.millis_per_unit, share);
            });
        }
    }

    /// Adds the minutes of `other` that lie in the window.
    fn merge(&mut self, other: Rollups, window: Window) {
        for (version, minutes) in other.0 {
            let known = self.0.entry(version).or_default();
            for (key, added) in minutes
                .into_iter()
                .filter(|((minute, _), _)| window.contains(*minute))
            {
                let Some(rollup) = known.get_mut(&key) else {
                    known.insert(key, added);
                    continue;
                };
                rollup.count += added.count;
                rollup.errors += added.errors;
                rollup.durations.merge(&added.durations);
            }
        }
    }

    /// Splits the rollups by the start of their row.
    fn into_periods(self) -> BTreeMap<Time, Rollups> {
        let mut periods: BTreeMap<Time, Rollups> = BTreeMap::new();
        for (version, minutes) in self.0 {
            for ((minute, metric), rollup) in minutes {
                let period = periods.entry(minute.floor(PERIOD)).or_default();
                let of_version = period.0.entry(version.clone()).or_default();
                of_version.insert((minute, metric), rollup);
            }
        }
        periods
    }
}

/// Adds to a service's stored rollups.
pub fn add(tx: Transaction, service: &str, added: Rollups, arrival: Time) -> Result<()> {
    for (start, mut rollups) in added.into_periods() {
        let select = "SELECT data FROM metric_rollups WHERE service = ? AND start = ?";
        if let Some((data,)) = tx
            .rows::<(Vec<u8>,)>(select, params![service, start.nanos()])?
            .pop()
        {
            rollups.merge(codec::unpack(&data)?, Window::ALL);
        }
        tx.execute(
            "INSERT INTO metric_rollups VALUES (NULL, ?1, ?2, 0, ?3, ?4)
             ON CONFLICT DO UPDATE SET arrived_at = max(arrived_at, ?3), data = ?4",
            params![
                service,
                start.nanos(),
                arrival.nanos(),
                codec::pack(&rollups)
            ],
        )?;
    }
    Ok(())
}

pub fn mark_stale(tx: Transaction, service: &str, start: Time, arrival: Time) -> Result<()> {
    tx.execute(
        "INSERT INTO metric_rollups VALUES (NULL, ?1, ?2, 1, ?3, ?4)
         ON CONFLICT DO UPDATE SET arrived_at = max(arrived_at, ?3), stale = 1",
        params![
            service,
            start.nanos(),
            arrival.nanos(),
            codec::pack(&Rollups::default())
        ],
    )
    .map(drop)
}

/// Visits the increases near a window of the services' duration histograms, of the streams that `wants` accepts.
pub fn for_each_increase(
    tx: Transaction,
    services: &[String],
    window: Window,
    names: &[&str],
    mut wants: impl FnMut(&Stream, DurationStream) -> Result<bool>,
    mut visit: impl FnMut(&Stream, DurationStream, Increase),
) -> Result<()> {
    let mut streams = StreamCache::default();
    let mut senders: HashMap<i64, SenderState> = HashMap::default();
    let near = window.widened(LOOKBACK + MINUTE);
    chunks::read(tx, services, names, near, |slice| {
        streams.load(tx, slice.streams.keys())?;
        let mut counted = Vec::new();
        for (id, series) in &slice.streams {
            let Some(stream) = streams.get(*id) else {
                continue;
            };
            let (name, unit) = (&stream.name, &stream.unit);
            let Some(how) = DurationStream::new(*id, stream.kind, name, unit, &stream.attributes)
            else {
                continue;
            };
            // The exports of every stream tell when a new one was still zero.
            let state = senders.entry(stream.sender).or_default();
            for interval in series.intervals(slice.window)? {
                state.note_export(how.counter, interval);
            }
            if wants(stream, how)? {
                counted.push((stream, how, series));
            }
        }
        for (stream, how, series) in counted {
            let state = senders.entry(stream.sender).or_default();
            let points = series.points(slice.window)?;
            state.advance(how.counter, points, |increase| visit(stream, how, increase));
        }
        senders.values_mut().for_each(SenderState::prune);
        Ok(())
    })
}

/// Computes the rollups of a window of whole minutes from the chunks.
fn compute(tx: Transaction, service: &str, window: Window) -> Result<Rollups> {
    let names = DURATION_METRICS.each_ref().map(|metric| metric.name);
    let mut rollups = Rollups::default();
    let add =
        |stream: &Stream, how, increase| rollups.adder(how, &stream.version, window)(increase);
    for_each_increase(
        tx,
        &[service.to_owned()],
        window,
        &names,
        |_, _| Ok(true),
        add,
    )?;
    Ok(rollups)
}

/// Computes some of the stale rows again. Returns whether there were any.
pub fn repair_next(tx: Transaction) -> Result<bool> {
    let first =
        "SELECT service, start FROM metric_rollups WHERE stale ORDER BY service, start LIMIT 1";
    let Some((service, from)) = tx.rows::<(String, i64)>(first, [])?.pop() else {
        return Ok(false);
    };
    let from = Time::from_nanos(from);
    let starts: Vec<(i64,)> = tx.rows(
        "SELECT start FROM metric_rollups WHERE stale AND service = ? AND start <= ? ORDER BY start",
        params![service, (from + (PERIODS_REPAIRED - 1) * PERIOD).nanos()],
    )?;
    let last = starts
        .last()
        .map_or(from, |(start,)| Time::from_nanos(*start));
    let window = Window {
        from,
        to: last + PERIOD,
    };
    let mut periods = compute(tx, &service, window)?.into_periods();
    for (start,) in starts {
        let rollups = periods.remove(&Time::from_nanos(start)).unwrap_or_default();
        tx.execute(
            "UPDATE metric_rollups SET stale = 0, data = ? WHERE service = ? AND start = ?",
            params![codec::pack(&rollups), service, start],
        )?;
    }
    Ok(true)
}

/// Reads a service's rollups in a window of whole minutes. Stale ones are computed afresh.
pub fn load(tx: Transaction, service: &str, window: Window) -> Result<Rollups> {
    let rows: Vec<(i64, bool, Vec<u8>)> = tx.rows(
        "SELECT start, stale, data FROM metric_rollups WHERE service = ? AND start >= ? AND start < ? ORDER BY start",
        params![service, window.from.floor(PERIOD).nanos(), window.to.nanos()],
    )?;
    let mut loaded = Rollups::default();
    let mut stale: Vec<Window> = Vec::new();
    for (start, is_stale, data) in rows {
        if !is_stale {
            loaded.merge(codec::unpack(&data)?, window);
            continue;
        }
        let from = Time::from_nanos(start).max(window.from);
        let to = (Time::from_nanos(start) + PERIOD).min(window.to);
        match stale.last_mut() {
            Some(before) if before.to == from => before.to = to,
            _ => stale.push(Window { from, to }),
        }
    }
    for part in stale {
        loaded.merge(compute(tx, service, part)?, window);
    }
    Ok(loaded)
}
