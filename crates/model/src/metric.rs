use serde::{Deserialize, Deserializer, Serialize};

use crate::{MINUTE, Time, TimeDelta, Window};

/// What can be charted: the figures that Sitrep derives for every service, or a metric by its ingested name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Metric {
    ErrorRate,
    P95Latency,
    DbLatency,
    RequestRate,
    P50Latency,
    P99Latency,
    Ingested(String),
}

impl Metric {
    /// The figures by which health is judged.
    pub const STANDARD: [Metric; 4] = [
        Metric::ErrorRate,
        Metric::P95Latency,
        Metric::DbLatency,
        Metric::RequestRate,
    ];

    /// Lists every figure that Sitrep derives.
    pub fn derived() -> impl Iterator<Item = Metric> {
        let percentiles = [Metric::P50Latency, Metric::P99Latency];
        Metric::STANDARD.into_iter().chain(percentiles)
    }

    pub fn is_derived(&self) -> bool {
        !matches!(self, Metric::Ingested(_))
    }

    pub fn name(&self) -> &str {
        match self {
            Metric::ErrorRate => "error_rate",
            Metric::P95Latency => "p95_latency",
            Metric::DbLatency => "db_latency",
            Metric::RequestRate => "request_rate",
            Metric::P50Latency => "p50_latency",
            Metric::P99Latency => "p99_latency",
            Metric::Ingested(name) => name,
        }
    }

    pub fn label(&self) -> &str {
        match self {
            Metric::ErrorRate => "Error rate",
            Metric::P95Latency => "p95 latency",
            Metric::DbLatency => "Database latency",
            Metric::RequestRate => "Request rate",
            Metric::P50Latency => "p50 latency",
            Metric::P99Latency => "p99 latency",
            Metric::Ingested(name) => name,
        }
    }

    /// Returns a derived metric's unit. An ingested metric's unit comes with its series, so it is empty here.
    pub fn unit(&self) -> &'static str {
        match self {
            Metric::ErrorRate => "%",
            Metric::P50Latency | Metric::P95Latency | Metric::P99Latency | Metric::DbLatency => {
                "ms"
            }
            Metric::RequestRate => "/min",
            Metric::Ingested(_) => "",
        }
    }
}

impl From<String> for Metric {
    fn from(name: String) -> Metric {
        Metric::derived()
            .find(|metric| metric.name() == name)
            .unwrap_or(Metric::Ingested(name))
    }
}

impl From<Metric> for String {
    fn from(metric: Metric) -> String {
        metric.name().to_owned()
    }
}

/// The start of a step, and the value over it.
pub type Point = (Time, f64);

/// Returns a figure that JSON can hold. An overflow stops at the end of the range, so that it still compares as huge.
/// NaN is no figure.
pub fn finite(value: f64) -> Option<f64> {
    (!value.is_nan()).then(|| value.clamp(f64::MIN, f64::MAX))
}

/// Reads stored points, without those whose value is null. That is how JSON wrote a value that had overflowed.
pub fn stored_points<'de, D: Deserializer<'de>>(stored: D) -> Result<Vec<Point>, D::Error> {
    let points = Vec::<(Time, Option<f64>)>::deserialize(stored)?;
    Ok(points
        .into_iter()
        .filter_map(|(time, value)| Some((time, value?)))
        .collect())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// The name of the source that answered.
    pub source: String,
    pub unit: String,
    /// What the values were computed from, in words.
    pub basis: String,
    /// The window asked for, widened to whole minutes.
    pub window: Window,
    pub step: TimeDelta,
    /// One point for each step that has data. A step without data is absent, never zero.
    pub points: Vec<Point>,
    /// The value over the whole window. For a percentile or a share this is not the mean of the points.
    pub overall: Option<f64>,
    /// The start of the first step that some sender has yet to report. The points from then on can still change.
    pub provisional_from: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub last: f64,
}

impl Series {
    /// Passes every figure through [`finite`].
    pub fn into_finite(self) -> Series {
        let points = self
            .points
            .into_iter()
            .filter_map(|(time, value)| Some((time, finite(value)?)))
            .collect();
        Series {
            points,
            overall: self.overall.and_then(finite),
            ..self
        }
    }

    /// Returns how much of the window has data. The figures leave out the other minutes, and do not count them as zero.
    pub fn covered(&self) -> TimeDelta {
        (self.step * self.points.len() as i64).min(self.window.length())
    }

    /// Returns when the data ends, if that is too long before the window's end for the last value to pass as current.
    pub fn ended_at(&self) -> Option<Time> {
        let end = self.points.last()?.0 + self.step;
        let usual_delay = (self.step * 2).max(MINUTE * 3);
        (end + usual_delay < self.window.to).then_some(end)
    }

    pub fn stats(&self) -> Option<Stats> {
        let values = self.points.iter().map(|(_, value)| *value);
        Some(Stats {
            min: values.clone().reduce(f64::min)?,
            max: values.reduce(f64::max)?,
            mean: self.overall?,
            last: self.points.last()?.1,
        })
    }
}

/// Returns `current` as a multiple of `baseline`, unless either is missing or the baseline is zero.
pub fn ratio(current: Option<f64>, baseline: Option<f64>) -> Option<f64> {
    finite(current? / baseline.filter(|value| *value != 0.0)?)
}

/// Picks at most `count` points, which is four or more: the first, the last, the lowest and the highest, and from each
/// stretch between them the one that is furthest from the usual level. So no outage falls between two of them.
pub fn thinned(points: &[Point], count: usize) -> Vec<Point> {
    if points.len() <= count {
        return points.to_vec();
    }
    let last = points.len() - 1;
    let mut by_value = Vec::from_iter(0..=last);
    by_value.sort_by(|a, b| points[*a].1.total_cmp(&points[*b].1));
    let median = points[by_value[last / 2]].1;
    let distance = |index: &usize| (points[*index].1 - median).abs();
    let stretches = count - 2;
    let start = |stretch: usize| 1 + stretch * (last - 1) / stretches;
    let furthest = |stretch| {
        (start(stretch)..start(stretch + 1)).max_by(|a, b| distance(a).total_cmp(&distance(b)))
    };
    let mut picked = Vec::from_iter((0..stretches).filter_map(furthest));
    let extremes = [by_value[0], by_value[last]];
    for extreme in extremes {
        let is_kept = |index: &usize| points[*index].1 == points[extreme].1;
        if !picked.iter().chain(&[0, last]).any(is_kept) {
            let is_spare =
                |index: &&mut usize| extremes.iter().all(|it| points[*it].1 != points[**index].1);
            let spare = picked
                .iter_mut()
                .filter(is_spare)
                .min_by_key(|it| it.abs_diff(extreme));
            // If none is spare, all have the other extreme, and any can go.
            match spare {
                Some(index) => *index = extreme,
                None => picked[0] = extreme,
            }
        }
    }
    picked.extend([0, last]);
    picked.sort_unstable();
    picked.into_iter().map(|index| points[index]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Plot;

    #[test]
    fn an_overflow_stops_at_the_end_of_the_range_and_nan_is_no_figure() {
        let values = [f64::INFINITY, f64::NAN, 1.5, f64::NEG_INFINITY];
        let series = Series {
            source: String::new(),
            unit: String::new(),
            basis: String::new(),
            window: Window::ALL,
            step: MINUTE,
            points: values.map(|value| (Time::MIN, value)).to_vec(),
            overall: Some(f64::NAN),
            provisional_from: None,
        }
        .into_finite();
        let kept: Vec<f64> = series.points.iter().map(|(_, value)| *value).collect();
        assert_eq!(kept, [f64::MAX, 1.5, f64::MIN]);
        assert_eq!(series.overall, None);
        assert_eq!(ratio(Some(1.7e308), Some(0.5)), Some(f64::MAX));
        assert_eq!(ratio(Some(3.0), Some(2.0)), Some(1.5));
    }

    #[test]
    fn a_series_has_ended_only_after_more_than_a_senders_usual_delay() {
        let start: Time = "2026-01-01T12:00:00Z".parse().unwrap();
        let ended_at = |step_minutes: i64, window_minutes: i64| {
            let series = Series {
                source: String::new(),
                unit: String::new(),
                basis: String::new(),
                window: Window {
                    from: start,
                    to: start + MINUTE * window_minutes,
                },
                step: MINUTE * step_minutes,
                points: vec![(start, 0.0)],
                overall: Some(0.0),
                provisional_from: None,
            };
            series.ended_at()
        };
        assert_eq!(ended_at(1, 4), None);
        assert_eq!(ended_at(1, 5), Some(start + MINUTE));
        assert_eq!(ended_at(10, 30), None);
        assert_eq!(ended_at(10, 40), Some(start + MINUTE * 10));
    }

    #[test]
    fn a_chart_that_was_stored_with_an_overflow_is_read_without_that_point() {
        let plot = Plot {
            unit: String::new(),
            axis: Window::ALL,
            step: MINUTE,
            points: vec![(Time::MIN, 2.0), (Time::MIN + MINUTE, f64::INFINITY)],
            baseline: vec![(Time::MIN, f64::NAN)],
        };
        let read: Plot = serde_json::from_value(json!(plot)).unwrap();
        assert_eq!(read.points, [(Time::MIN, 2.0)]);
        assert!(read.baseline.is_empty());
    }
}
