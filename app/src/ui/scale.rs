//! The geometry of a chart, in percent of its plot, so that it fits any width without being measured.

use std::fmt::Write;

use sitrep_model::{DAY, HOUR, MINUTE, Point, Time, TimeDelta, Window};

const TIME_STEPS: [TimeDelta; 10] = [
    MINUTE,
    TimeDelta::minutes(2),
    TimeDelta::minutes(5),
    TimeDelta::minutes(10),
    TimeDelta::minutes(15),
    TimeDelta::minutes(30),
    HOUR,
    TimeDelta::hours(3),
    TimeDelta::hours(6),
    TimeDelta::hours(12),
];
const MAX_TIME_TICKS: i64 = 5;

#[derive(Clone, Copy, PartialEq)]
pub struct Scale {
    axis: Window,
    low: f64,
    high: f64,
    tick: f64,
}

impl Scale {
    /// Always shows zero, so that a small wobble never looks like a cliff.
    pub fn new(axis: Window, values: impl Iterator<Item = f64>, in_bytes: bool) -> Scale {
        let (low, high) = values.fold((0.0, 0.0), |(low, high): (f64, f64), value| {
            (low.min(value), high.max(value))
        });
        let high = if high > low { high } else { 1.0 };
        let rough = (high / 4.0) - (low / 4.0);
        let magnitude = 10f64.powf(rough.log10().floor());
        let tick = [1.0, 2.0, 5.0]
            .into_iter()
            .find(|factor| factor * magnitude >= rough)
            .unwrap_or(10.0)
            * magnitude;
        let tick = if in_bytes {
            rough.log2().ceil().exp2()
        } else {
            tick
        };
        Scale {
            axis,
            low: ((low / tick).floor() * tick).max(f64::MIN),
            high: ((high / tick).ceil() * tick).min(f64::MAX),
            tick,
        }
    }

    pub fn x(self, time: Time) -> f64 {
        (100.0 * (time - self.axis.from).nanos() as f64 / self.axis.length().nanos().max(1) as f64)
            .clamp(0.0, 100.0)
    }

    pub fn y(self, value: f64) -> f64 {
        // Halved, so that the differences of huge values stay finite.
        100.0 * ((self.high / 2.0 - value / 2.0) / (self.high / 2.0 - self.low / 2.0))
    }

    pub fn time_at(self, fraction: f64) -> Time {
        self.axis.from
            + TimeDelta::from_nanos(
                (fraction.clamp(0.0, 1.0) * self.axis.length().nanos() as f64) as i64,
            )
    }

    pub fn value_ticks(self) -> impl Iterator<Item = f64> {
        let count = ((self.high - self.low) / self.tick).round().min(8.0) as usize;
        (0..=count)
            .map(move |index| self.low + index as f64 * self.tick)
            .filter(|tick| tick.is_finite())
    }

    /// Returns round times of the zone that is `offset` ahead of UTC.
    pub fn time_ticks(self, offset: TimeDelta) -> impl Iterator<Item = Time> {
        let least = self.axis.length() / MAX_TIME_TICKS;
        let step = TIME_STEPS
            .into_iter()
            .find(|step| *step >= least)
            .unwrap_or((least / DAY + 1) * DAY);
        (0..=MAX_TIME_TICKS)
            .map(move |index| (self.axis.from + offset).ceil(step) - offset + index * step)
            .filter(move |time| *time <= self.axis.to)
    }

    /// A line through the middle of each step, broken where data is missing. A lone point shows as a dot.
    pub fn line(self, points: &[Point], step: TimeDelta) -> String {
        let mut path = String::new();
        for run in points.chunk_by(|a, b| b.0 - a.0 <= step) {
            for (index, (time, value)) in run.iter().enumerate() {
                let command = if index == 0 { 'M' } else { 'L' };
                let _ = write!(
                    path,
                    "{command}{:.2} {:.2}",
                    self.x(*time + step / 2),
                    self.y(*value)
                );
            }
            path.push_str("h0");
        }
        path
    }
}

pub fn percent(value: f64) -> String {
    format!("{value:.2}%")
}
