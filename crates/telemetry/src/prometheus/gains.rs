//! Reads what each sender's counters and histograms gained from one evaluation to the next.

use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::{Bucket, Result, Time};

use super::client::{Prometheus, Range};
use super::discovery::Catalogue;
use super::exports::Exports;
use super::identity::{Labels, TARGET_LABELS};
use super::promql::{SeriesSet, any_of, duration};
use crate::distribution::BucketCounts;
use crate::series_builder::LOOKBACK;

/// What to read of a counter or a histogram.
pub struct Counted<'a> {
    /// The name of the counter, or of the histogram's `_count`.
    pub name: &'a str,
    /// The series that count.
    pub kept: SeriesSet,
    /// Those of them that count failures.
    pub failures: Option<SeriesSet>,
    /// Asks for the histogram's buckets, with their bounds multiplied by this.
    pub bucket_scale: Option<f64>,
}

/// Each upper bound with the count of all values up to it, lowest first.
type Cumulative = Vec<(f64, f64)>;
pub type BySender<T> = BTreeMap<Labels, BTreeMap<Time, T>>;

/// What one sender's series gained in one step of the query.
#[derive(Default)]
pub struct Gain {
    pub count: f64,
    pub errors: f64,
    sum: Option<f64>,
    up_to: Cumulative,
}

impl Gain {
    pub fn buckets(&self) -> BucketCounts {
        let mut buckets = Vec::new();
        let mut low = f64::NEG_INFINITY;
        let mut below = 0.0;
        for (high, so_far) in self.up_to.iter().copied() {
            let count = (so_far - below).max(0.0);
            buckets.push(Bucket { low, high, count });
            low = high;
            below += count;
        }
        BucketCounts {
            buckets,
            sum: self.sum,
            ..BucketCounts::default()
        }
    }
}

/// Subtracts a sender's buckets from its next ones, if the difference accounts for exactly `count` values.
fn difference(before: &Cumulative, now: &Cumulative, count: f64) -> Option<Cumulative> {
    let mut gained = Vec::new();
    for ((old_bound, old), (bound, new)) in before.iter().zip(now) {
        if old_bound != bound || new < old {
            return None;
        }
        gained.push((*bound, new - old));
    }
    let is_whole = before.len() == now.len() && (gained.last()?.1 - count).abs() < 0.5;
    is_whole.then_some(gained)
}

pub struct GainReader<'a> {
    pub source: &'a Prometheus,
    pub catalogue: &'a Catalogue,
    pub exports: &'a Exports,
    pub counted: &'a Counted<'a>,
    pub range: Range,
}

impl GainReader<'_> {
    fn all(&self, name: &str) -> SeriesSet {
        SeriesSet::named(name).and(&self.exports.selector)
    }

    fn kept(&self, name: &str) -> SeriesSet {
        self.all(name).and(&self.counted.kept)
    }

    /// Returns PromQL for what each series gained since the evaluation before.
    ///
    /// `rate` cannot do this, as it needs a range that suits the series' interval, and loses a series' first sample.
    /// That one is all new if the sender was seen without it, as before its first error. So is a sample after a fall.
    fn gained(&self, series: &SeriesSet) -> String {
        let step = self.range.step;
        let mut seen_before = self.all(self.counted.name);
        if !self.counted.name.ends_with("_count") {
            // A counter of errors has no series at all until the first.
            seen_before = seen_before.or(&self.catalogue.info);
        }
        let earlier = format!("[{}] offset {}", duration(LOOKBACK), duration(step));
        let earlier = |selector| format!("last_over_time({selector}{earlier})");
        format!(
            "(({now} - {before}) >= 0 or ({now} and on ({target}) {seen_before}) or {of_new_sender})",
            now = series.over("last_over_time", step),
            before = series.each(earlier),
            target = TARGET_LABELS.join(", "),
            seen_before = seen_before.each(earlier),
            of_new_sender = series.over("increase", step),
        )
    }

    async fn totals(&self, expression: Option<String>) -> Result<BySender<f64>> {
        let Some(expression) = expression else {
            return Ok(BySender::new());
        };
        let sums = format!("sum by ({}) {expression}", self.exports.by);
        let all = self
            .source
            .query_range(&sums, self.range)
            .await?
            .into_iter();
        Ok(all
            .map(|it| (it.labels, it.points.into_iter().collect()))
            .collect())
    }

    async fn histograms(&self, expression: &str, range: Range) -> Result<BySender<Cumulative>> {
        let sums = format!("sum by (le, {}) {expression}", self.exports.by);
        let mut buckets = Vec::new();
        for mut series in self.source.query_range(&sums, range).await? {
            if let Some(Ok(bound)) = series.labels.remove("le").map(|le| le.parse::<f64>()) {
                buckets.push((bound, series));
            }
        }
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut histograms = BySender::<Cumulative>::new();
        for (bound, series) in buckets {
            let of_sender = histograms.entry(series.labels).or_default();
            for (at, count) in series.points {
                of_sender.entry(at).or_default().push((bound, count));
            }
        }
        Ok(histograms)
    }

    pub async fn read(&self) -> Result<BySender<Gain>> {
        let Counted {
            name,
            failures,
            bucket_scale,
            ..
        } = self.counted;
        let counts = self.gained(&self.kept(name));
        let errors = failures.as_ref().map(|failures| {
            let failed = self.all(name).and(failures);
            format!(
                "({counts} and {})",
                failed.over("last_over_time", self.range.step)
            )
        });
        let histogram = name
            .strip_suffix("_count")
            .filter(|_| bucket_scale.is_some());
        let sums = histogram.map(|name| self.gained(&self.kept(&format!("{name}_sum"))));
        let (counts, errors, sums) = tokio::try_join!(
            self.totals(Some(counts)),
            self.totals(errors),
            self.totals(sums)
        )?;

        let mut gains = BySender::new();
        for (sender, counts) in counts {
            if !self.exports.senders.contains_key(&sender) {
                continue;
            }
            let gain = |(at, count): (Time, f64)| {
                let of = |all: &BySender<f64>| all.get(&sender)?.get(&at).copied();
                let gain = Gain {
                    count,
                    errors: of(&errors).unwrap_or_default(),
                    sum: of(&sums),
                    up_to: Vec::new(),
                };
                (at, gain)
            };
            let of_sender = counts.into_iter().map(gain).collect();
            gains.insert(sender, of_sender);
        }
        if let Some(name) = histogram {
            self.add_buckets(&format!("{name}_bucket"), &mut gains)
                .await?;
        }
        Ok(gains)
    }

    /// Buckets are most of all series, and the differences of each sender's sums cost a quarter of theirs. Those of
    /// single series are only asked for where the counts disagree, as after a restart.
    async fn add_buckets(&self, name: &str, gains: &mut BySender<Gain>) -> Result<()> {
        let step = self.range.step;
        let sums = self.kept(name).over("last_over_time", step);
        let sums = self.histograms(&sums, self.range).await?;
        let mut unknown: Vec<(&Labels, Time, &mut Gain)> = Vec::new();
        for (sender, gains) in gains {
            // What was gained up to the first evaluation lies before the window.
            for (at, gain) in gains.range_mut(self.range.first + step..) {
                let from_sums = sums.get(sender).and_then(|sums| {
                    let (_, before) = sums.range(..at).next_back()?;
                    difference(before, sums.get(at)?, gain.count)
                });
                match from_sums {
                    Some(up_to) => gain.up_to = up_to,
                    None if gain.count > 0.0 => unknown.push((sender, *at, gain)),
                    None => {}
                }
            }
        }
        let times = unknown.iter().map(|(_, at, _)| *at);
        let Some((first, last)) = times.clone().min().zip(times.max()) else {
            return Ok(());
        };
        let mut series = self.kept(name);
        for label in TARGET_LABELS {
            let values = unknown.iter().map(|(sender, ..)| sender.get(label));
            let values: BTreeSet<&str> = values.map(|it| it.map_or("", String::as_str)).collect();
            series = series.and(&SeriesSet::matching(&format!(
                "{label}=~\"{}\"",
                any_of(values)
            )));
        }
        let range = Range { first, last, step };
        let mut exact = self.histograms(&self.gained(&series), range).await?;
        for (sender, at, gain) in unknown {
            let found = exact.get_mut(sender).and_then(|all| all.remove(&at));
            gain.up_to = found.unwrap_or_default();
        }
        Ok(())
    }
}
