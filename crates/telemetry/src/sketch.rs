//! Summarises span durations in a form that can be added up, since percentiles cannot be averaged.

use serde::{Deserialize, Serialize};
use sitrep_model::{MILLISECOND, TimeDelta};

/// Each bin is this much wider than the one before, so any quantile is within 1% of a real value.
pub const GROWTH: f64 = 1.02;
/// Multiplies a rank, so that one which falls exactly on an edge is not rounded past it.
pub const JUST_UNDER: f64 = 1.0 - 1e-12;
/// A sampled span can stand for a fraction more than one. Counts are whole numbers of this many parts, as those are
/// stored in fewer bytes.
const PARTS: f64 = 32.0;

/// Span durations in logarithmic bins, as in DDSketch. Only bins in use are stored, as most rollups hold few spans.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sketch(Vec<(u16, u64)>);

impl Sketch {
    /// Adds a duration that stands for `count` spans.
    pub fn add(&mut self, duration: TimeDelta, count: f64) {
        let bin = (duration.nanos().max(1) as f64).log(GROWTH).ceil() as u16;
        self.add_to_bin(bin, count);
    }

    /// Adds to the bin of the durations up to [`GROWTH`] to the power of `bin` nanoseconds.
    pub fn add_to_bin(&mut self, bin: u16, count: f64) {
        let parts = (count * PARTS).round() as u64;
        match self.0.binary_search_by_key(&bin, |(bin, _)| *bin) {
            Ok(index) => self.0[index].1 = self.0[index].1.saturating_add(parts),
            Err(index) => self.0.insert(index, (bin, parts)),
        }
    }

    pub fn merge(&mut self, other: &Sketch) {
        if self.0.is_empty() {
            return self.0.clone_from(&other.0);
        }
        // After a few merges nearly every bin is there, so they are added in place.
        let known = self.0.len();
        let mut position = 0;
        for &(bin, parts) in &other.0 {
            while position < known && self.0[position].0 < bin {
                position += 1;
            }
            match self.0[..known].get_mut(position) {
                Some((same, own)) if *same == bin => *own = own.saturating_add(parts),
                _ => self.0.push((bin, parts)),
            }
        }
        if self.0.len() > known {
            self.0.sort_by_key(|(bin, _)| *bin);
        }
    }

    /// Lists the duration in milliseconds and the count of each bin, shortest first.
    pub fn bins(&self) -> impl Iterator<Item = (f64, f64)> {
        self.0
            .iter()
            .map(|(bin, parts)| (millis_of(*bin), *parts as f64 / PARTS))
    }

    /// Returns a quantile in milliseconds, or `None` if the sketch is empty.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        let total: f64 = self.0.iter().map(|(_, parts)| *parts as f64).sum();
        let rank = total * q * JUST_UNDER;
        let mut so_far = 0.0;
        let (bin, _) = self.0.iter().find(|(_, parts)| {
            so_far += *parts as f64;
            so_far >= rank
        })?;
        Some(millis_of(*bin))
    }
}

fn millis_of(bin: u16) -> f64 {
    if bin == 0 {
        return 0.0;
    }
    2.0 * GROWTH.powi(bin.into()) / (GROWTH + 1.0) / MILLISECOND.nanos() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sketch_is_within_one_percent() {
        let mut all = Sketch::default();
        let mut odd = Sketch::default();
        for millis in 1..=1000 {
            let sketch = if millis % 2 == 0 { &mut all } else { &mut odd };
            sketch.add(TimeDelta::milliseconds(millis), 1.0);
        }
        all.merge(&odd);
        assert!((all.quantile(0.95).unwrap() / 950.0 - 1.0).abs() <= 0.01);
    }
}
