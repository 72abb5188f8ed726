//! Deterministic random numbers for the scenarios.

use sitrep_model::{MINUTE, Time};

/// A SplitMix64 generator. It is written out here so that no library update can change the demo's figures.
pub struct Rng(u64);

impl Rng {
    /// Seeds a generator. The same minute and purpose always give the same numbers, whatever else is generated.
    pub fn new(minute: Time, purpose: &[&str]) -> Rng {
        let seed = Rng((minute.nanos() / MINUTE.nanos()) as u64);
        seed.mixed_with(purpose.iter().flat_map(|word| word.bytes()))
    }

    pub fn of_bytes(bytes: &[u8], purpose: &str) -> Rng {
        Rng(0).mixed_with(bytes.iter().copied().chain(purpose.bytes()))
    }

    fn mixed_with(mut self, bytes: impl Iterator<Item = u8>) -> Rng {
        for byte in bytes {
            self.0 = self.next_u64() ^ u64::from(byte);
        }
        self
    }

    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn chance(&mut self, percent: f64) -> bool {
        self.between(0.0, 100.0) < percent
    }
}

/// Returns a noise factor near 1. Each minute's excess is subtracted in the next, so that a longer window still has the
/// scenario's exact figure.
pub fn jitter(minute: Time, purpose: &[&str], amplitude: f64) -> f64 {
    let excess = |minute| Rng::new(minute, purpose).between(0.0, amplitude);
    1.0 + excess(minute) - excess(minute - MINUTE)
}
