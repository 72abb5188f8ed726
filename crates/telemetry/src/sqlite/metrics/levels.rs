//! Combines gauges and up-down counters minute by minute, so that a pod which replaces another within a long step is
//! not added to it.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use sitrep_model::{MINUTE, Measurement, StreamKind, Time, TimeDelta, Window};

use crate::series_builder::{LOOKBACK, SeriesBuilder, Statistic, max_of};
use crate::total::Total;

/// A stream of a gauge, an up-down counter or a quantile.
#[derive(Clone, Copy)]
pub struct Gauge {
    pub stream: i64,
    pub kind: StreamKind,
    /// Equal for the streams that are parts of one whole, such as the states of a core. `None` if it is not split.
    pub whole: Option<u64>,
}

/// What one process last reported in a stream.
struct Run {
    gauge: Gauge,
    start: Time,
    time: Time,
    value: f64,
    /// The last two gaps between its points.
    gaps: [Option<TimeDelta>; 2],
    /// The sum and the number of its points in the minute of `time`.
    sum: Total,
    points: f64,
}

impl Run {
    /// Returns the time between its exports. One missed export does not make it longer.
    fn interval(&self) -> Option<TimeDelta> {
        self.gaps.into_iter().flatten().min()
    }
}

#[derive(Default)]
struct Minute {
    sum: Total,
    highest: Option<f64>,
    unsplit: usize,
    wholes: HashSet<u64>,
}

struct Minutes {
    window: Window,
    all: BTreeMap<Time, Minute>,
}

impl Minutes {
    fn add(&mut self, minute: Time, gauge: Gauge, level: Total) {
        if !self.window.contains(minute) {
            return;
        }
        let minute = self.all.entry(minute).or_default();
        minute.sum.merge(level);
        match gauge.whole {
            Some(whole) => drop(minute.wholes.insert(whole)),
            None => minute.unsplit += 1,
        }
    }

    fn note_value(&mut self, time: Time, value: f64) {
        if self.window.contains(time) {
            let minute = self.all.entry(time.floor(MINUTE)).or_default();
            minute.highest = max_of(minute.highest, Some(value));
        }
    }

    /// Ends a run's current minute, and holds its last value through the later ones that end by `held_until`.
    fn close(&mut self, run: &Run, held_until: Time) {
        let mut minute = run.time.floor(MINUTE);
        self.add(minute, run.gauge, run.sum.divided_by(run.points));
        while minute + 2 * MINUTE <= held_until && minute + MINUTE < self.window.to {
            minute = minute + MINUTE;
            self.add(minute, run.gauge, Total::of([run.value]));
            self.note_value(minute, run.value);
        }
    }
}

pub struct Levels {
    runs: HashMap<i64, Vec<Run>>,
    minutes: Minutes,
}

impl Levels {
    pub fn new(window: Window) -> Levels {
        Levels {
            runs: HashMap::default(),
            minutes: Minutes {
                window,
                all: BTreeMap::new(),
            },
        }
    }

    /// Adds a stream's next points, which are oldest first.
    pub fn add(&mut self, gauge: Gauge, points: &[Measurement]) {
        let runs = self.runs.entry(gauge.stream).or_default();
        for point in points {
            self.minutes.note_value(point.time, point.value);
            let Some(index) = run_of(runs, gauge, point) else {
                runs.push(Run {
                    gauge,
                    start: point.start,
                    time: point.time,
                    value: point.value,
                    gaps: [None; 2],
                    sum: Total::of([point.value]),
                    points: 1.0,
                });
                continue;
            };
            let run = &mut runs[index];
            let gap = Some(point.time - run.time).filter(|gap| *gap <= LOOKBACK);
            if point.time.floor(MINUTE) > run.time.floor(MINUTE) {
                let interval = run.interval().or(gap).unwrap_or_default();
                // An export that is a little late leaves no hole.
                let on_time = gap.is_some_and(|gap| gap <= interval + interval / 2);
                let next = if on_time {
                    point.time
                } else {
                    run.time + interval
                };
                self.minutes.close(run, next);
                run.sum = Total::default();
                run.points = 0.0;
            }
            run.sum.merge(Total::of([point.value]));
            run.points += 1.0;
            run.gaps = [run.gaps[1], gap];
            run.start = point.start;
            run.time = point.time;
            run.value = point.value;
        }
    }

    /// Counts the minutes that have a value so far.
    pub fn minutes(&self) -> usize {
        self.minutes.all.len()
    }

    pub fn finish(
        mut self,
        builder: &mut SeriesBuilder,
        group: &str,
        statistic: Statistic,
        now: Time,
    ) {
        for run in self.runs.values().flatten() {
            let interval = run.interval().unwrap_or_default();
            let held_until = (run.time + interval).min(now.ceil(MINUTE));
            self.minutes.close(run, held_until);
            builder.note_last_level(run.time, interval);
        }
        for (time, minute) in self.minutes.all {
            let aggregate = builder.in_group(group, time);
            aggregate.count += 1.0;
            aggregate.highest = max_of(aggregate.highest, minute.highest);
            aggregate.level.merge(if statistic == Statistic::Mean {
                minute
                    .sum
                    .divided_by((minute.unsplit + minute.wholes.len()) as f64)
            } else {
                minute.sum
            });
        }
    }
}

/// Finds the run that a point continues. Forked workers share a stream, and the starts of their up-down counters tell
/// them apart. A start after a run's last point is a restart.
fn run_of(runs: &[Run], gauge: Gauge, point: &Measurement) -> Option<usize> {
    if gauge.kind != StreamKind::Level {
        return (!runs.is_empty()).then_some(0);
    }
    let same = runs.iter().position(|run| run.start == point.start);
    same.or_else(|| runs.iter().position(|run| run.time <= point.start))
}
