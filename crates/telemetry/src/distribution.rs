//! Adds up histograms with different bounds, since their percentiles cannot be averaged.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sitrep_model::{Bucket, Histogram};

use crate::sketch::JUST_UNDER;

/// The counts that an explicit or exponential histogram gained, lowest bucket first.
#[derive(Clone, Debug, Default)]
pub struct BucketCounts {
    pub buckets: Vec<Bucket>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The sum of the values in `buckets`.
    pub sum: Option<f64>,
}

impl From<&Histogram> for BucketCounts {
    fn from(histogram: &Histogram) -> BucketCounts {
        BucketCounts {
            buckets: histogram.buckets().collect(),
            min: histogram.min,
            max: histogram.max,
            sum: histogram.sum,
        }
    }
}

impl BucketCounts {
    /// Estimates the sum of the values past the last bound, by taking every other value for the middle of its bucket.
    fn overflow_sum(&self) -> Option<f64> {
        let middle = |bucket: &Bucket| {
            let low = if bucket.low.is_finite() {
                bucket.low
            } else {
                bucket.high.min(0.0)
            };
            (low + bucket.high) / 2.0
        };
        let closed = self.buckets.iter().filter(|bucket| bucket.high.is_finite());
        let others: f64 = closed.map(|bucket| bucket.count * middle(bucket)).sum();
        Some(self.sum? - others)
    }
}

/// What is known of the values in one bucket.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Contents {
    count: f64,
    /// No value is outside these two. Each is the bucket's edge, or a recorded extreme.
    lowest: f64,
    highest: f64,
    /// Kept only for a bucket without an upper edge.
    sum: Option<f64>,
}

impl Contents {
    /// Returns the range over which the values are taken to be spread evenly.
    fn spread(self) -> Bucket {
        let Contents { count, highest, .. } = self;
        let lowest = if self.lowest.is_finite() {
            self.lowest
        } else {
            highest.min(0.0)
        };
        let (low, high) = match self.sum {
            Some(sum) => {
                let mean = (sum / count).min(highest).max(lowest);
                // A maximum much further from the mean than the edge is an outlier, and says nothing of the rest.
                let reach = highest - mean;
                let half = if reach <= mean - lowest { reach } else { 0.0 };
                (mean - half, mean + half)
            }
            None => (lowest.min(highest), highest),
        };
        Bucket { low, high, count }
    }
}

/// Counts the values up to `x`, taking those of each bucket to be spread evenly.
fn weight_up_to(buckets: &[Bucket], x: f64) -> f64 {
    let covered = |bucket: &Bucket| {
        if x >= bucket.high {
            1.0
        } else {
            ((x - bucket.low) / (bucket.high - bucket.low)).max(0.0)
        }
    };
    buckets.iter().map(|it| it.count * covered(it)).sum()
}

/// Weighted buckets, by their edges. They may overlap, so histograms with different bounds add.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Distribution(HashMap<(u64, u64), Contents>);

impl Distribution {
    fn add(&mut self, edges: (u64, u64), added: Contents) {
        let merge = |known: &mut Contents| {
            known.count += added.count;
            known.lowest = known.lowest.min(added.lowest);
            known.highest = known.highest.max(added.highest);
            known.sum = known.sum.zip(added.sum).map(|(a, b)| a + b);
            if known.sum.is_none() && known.highest.is_infinite() {
                known.highest = known.lowest;
            }
        };
        self.0.entry(edges).and_modify(merge).or_insert(added);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Checks whether any bucket has an edge. A histogram without one gives only a count and a sum.
    pub fn has_bounds(&self) -> bool {
        let mut edges = self.0.keys().flat_map(|(low, high)| [*low, *high]);
        edges.any(|edge| f64::from_bits(edge).is_finite())
    }

    pub fn merge(&mut self, other: &Distribution) {
        for (edges, contents) in &other.0 {
            self.add(*edges, *contents);
        }
    }

    /// Adds `count` values that are all the same.
    pub fn add_value(&mut self, value: f64, count: f64) {
        let contents = Contents {
            count,
            lowest: value,
            highest: value,
            sum: None,
        };
        self.add((value.to_bits(), value.to_bits()), contents);
    }

    /// Adds `share` of a histogram's counts, with its values multiplied by `scale`.
    pub fn add_histogram(&mut self, histogram: &BucketCounts, scale: f64, share: f64) {
        for bucket in &histogram.buckets {
            let count = bucket.count * share;
            if count <= 0.0 || !count.is_finite() {
                continue;
            }
            let is_open = bucket.high.is_infinite();
            let sum = if is_open {
                histogram.overflow_sum()
            } else {
                None
            };
            let lowest = bucket.low.max(histogram.min.unwrap_or(f64::NEG_INFINITY));
            let highest = match histogram.max {
                Some(max) => bucket.high.min(max),
                None if is_open && sum.is_none() => lowest,
                None => bucket.high,
            };
            let contents = Contents {
                count,
                lowest: lowest * scale,
                highest: highest * scale,
                sum: sum.map(|sum| sum * scale * share),
            };
            let edges = [bucket.low, bucket.high].map(|edge| (edge * scale).to_bits());
            self.add(edges.into(), contents);
        }
    }

    /// Counts the values above `bound`. That is exact at a bucket's edge, and interpolated between two.
    pub fn count_above(&self, bound: f64) -> f64 {
        let mut above = 0.0;
        for (&(low, high), contents) in &self.0 {
            // A bucket holds only what is above its lower edge, even if nothing more is known of its values.
            let is_wholly_above = low != high && f64::from_bits(low) >= bound;
            above += contents.count;
            if !is_wholly_above {
                above -= weight_up_to(&[contents.spread()], bound);
            }
        }
        above.max(0.0)
    }

    pub fn quantile(&self, q: f64) -> Option<f64> {
        let mut buckets: Vec<Bucket> = self.0.values().map(|known| known.spread()).collect();
        buckets.retain(|bucket| (bucket.high - bucket.low).is_finite());
        // A fixed order makes the sums below round the same way each time.
        buckets.sort_by(|a, b| a.low.total_cmp(&b.low).then(a.high.total_cmp(&b.high)));
        let weight_up_to = |x: f64| weight_up_to(&buckets, x);
        let mut edges: Vec<f64> = buckets
            .iter()
            .flat_map(|bucket| [bucket.low, bucket.high])
            .collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        let rank = weight_up_to(*edges.last()?) * q * JUST_UNDER;
        let index = edges.partition_point(|edge| weight_up_to(*edge) < rank);
        let edge = *edges.get(index)?;
        let Some(previous) = index.checked_sub(1).map(|index| edges[index]) else {
            return Some(edge);
        };
        let exactly_at_edge: f64 = buckets
            .iter()
            .filter(|bucket| bucket.low == edge && bucket.high == edge)
            .map(|bucket| bucket.count)
            .sum();
        let from = weight_up_to(previous);
        let to = weight_up_to(edge) - exactly_at_edge;
        Some(if rank > to {
            edge
        } else {
            previous + (edge - previous) * ((rank - from) / (to - from))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sitrep_model::Bounds;

    fn histogram(bounds: &[f64], counts: &[u64]) -> Histogram {
        Histogram {
            bounds: Bounds::Explicit(bounds.to_vec()),
            counts: counts.to_vec(),
            sum: None,
            min: None,
            max: None,
        }
    }

    fn p95(histograms: &[Histogram]) -> Option<f64> {
        let mut all = Distribution::default();
        histograms
            .iter()
            .for_each(|histogram| all.add_histogram(&histogram.into(), 1.0, 1.0));
        all.quantile(0.95).map(|value| (value * 1e6).round() / 1e6)
    }

    #[test]
    fn histograms_with_different_bounds_add_up() {
        assert_eq!(
            p95(&[histogram(&[100.0, 200.0], &[90, 10, 0])]),
            Some(150.0)
        );
        assert_eq!(
            p95(&[
                histogram(&[10.0], &[180, 0]),
                histogram(&[100.0, 300.0], &[0, 20, 0])
            ]),
            Some(200.0)
        );
    }

    #[test]
    fn values_above_a_bound_are_exact_at_an_edge_and_interpolated_between_two() {
        let mut all = Distribution::default();
        all.add_histogram(
            &(&histogram(&[100.0, 200.0], &[70, 20, 10])).into(),
            1.0,
            1.0,
        );
        let above = [100.0, 150.0, 200.0].map(|bound| all.count_above(bound));
        assert_eq!(above, [30.0, 20.0, 10.0]);
    }

    #[test]
    fn open_buckets_end_at_the_recorded_extremes() {
        assert_eq!(p95(&[histogram(&[100.0], &[0, 10])]), Some(100.0));
        let narrowed = Histogram {
            min: Some(1.0),
            max: Some(2.0),
            ..histogram(&[0.0, 5.0], &[0, 10, 0])
        };
        assert_eq!(p95(&[narrowed]), Some(1.95));
        assert_eq!(p95(&[histogram(&[], &[])]), None);
    }

    #[test]
    fn past_the_last_bound_the_sum_and_the_maximum_place_the_values() {
        let slow = |counts: &[u64], sum, max| {
            p95(&[Histogram {
                sum: Some(sum),
                max,
                ..histogram(&[2.0, 10.0], counts)
            }])
        };
        assert_eq!(slow(&[0, 0, 10], 300.0, Some(30.0)), Some(30.0));
        assert_eq!(slow(&[80, 0, 20], 680.0, None), Some(30.0));
        // The values are spread from 20 to 40.
        assert_eq!(slow(&[0, 0, 10], 300.0, Some(40.0)), Some(39.0));
        // One request of an hour, long ago, is still the maximum of a cumulative histogram.
        assert_eq!(slow(&[0, 0, 10], 300.0, Some(3600.0)), Some(30.0));
    }
}
