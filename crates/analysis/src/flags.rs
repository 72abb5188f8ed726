//! Finds when a feature flag was flipped. Telemetry has each evaluation and no flip, so a flip is a change in their mix.

use std::collections::BTreeMap;

use sitrep_model::{Share, Time, TimeDelta};

use crate::stats::surprise;

/// Evaluations are counted in steps of this length.
pub const STEP: TimeDelta = TimeDelta::seconds(10);
/// Each side of a flip needs this many evaluations, in at least `MIN_STEPS` steps, so that one request cannot make one.
const MIN_EVALUATIONS: usize = 20;
const MIN_STEPS: usize = 3;
/// Stricter than a brief's tests, as this one is made at every step of every flag.
const MIN_SURPRISE: f64 = 6.0;
const MIN_RISE: f64 = 0.25;
/// The share that a variant needs if it was never seen before.
const MIN_NEW_SHARE: f64 = 0.05;
const MAX_VARIANTS: usize = 20;

#[derive(Clone, Copy)]
struct Count {
    evaluations: usize,
    first: Time,
}

/// How often each variant was given.
#[derive(Clone, Default)]
struct Mix(BTreeMap<String, Count>);

impl Mix {
    fn add(&mut self, variant: &str, count: Count) {
        if let Some(known) = self.0.get_mut(variant) {
            known.evaluations += count.evaluations;
            known.first = known.first.min(count.first);
        } else if self.0.len() < MAX_VARIANTS {
            self.0.insert(variant.to_owned(), count);
        }
    }

    fn absorb(&mut self, other: &Mix) {
        for (variant, count) in &other.0 {
            self.add(variant, *count);
        }
    }

    fn total(&self) -> usize {
        self.0.values().map(|count| count.evaluations).sum()
    }

    fn share(&self, variant: &str) -> Share {
        Share {
            bad: self.0.get(variant).map_or(0, |count| count.evaluations),
            of: self.total(),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Flip {
    pub time: Time,
    /// The variant whose share rose.
    pub variant: String,
    pub before: Share,
    pub after: Share,
}

/// One flag's evaluations in one service, since its last flip.
#[derive(Default)]
pub struct FlagHistory {
    steps: BTreeMap<Time, Mix>,
}

/// Adds up the first steps until they are enough to judge by.
fn enough(steps: &[(Time, &Mix)]) -> Option<Mix> {
    let mut sum = Mix::default();
    for (index, (_, mix)) in steps.iter().enumerate() {
        sum.absorb(mix);
        if index + 1 >= MIN_STEPS && sum.total() >= MIN_EVALUATIONS {
            return Some(sum);
        }
    }
    None
}

/// Checks whether a variant's share has risen from `before`, and stays up in each of the first of the `later` steps.
fn has_risen(variant: &str, before: Share, after: Share, later: &[(Time, &Mix)]) -> bool {
    let least = if before.bad == 0 {
        MIN_NEW_SHARE
    } else {
        before.rate() + MIN_RISE
    };
    let halfway = f64::midpoint(before.rate(), after.rate());
    let is_up = |(index, (_, mix)): (usize, &(Time, &Mix))| {
        // The step in which it happens can be mostly before it.
        let bound = if index == 0 && before.bad == 0 {
            0.0
        } else {
            halfway
        };
        mix.share(variant).rate() > bound
    };
    after.rate() >= least
        && surprise(after, before) >= MIN_SURPRISE
        && later.iter().take(MIN_STEPS).enumerate().all(is_up)
}

impl FlagHistory {
    /// Counts an evaluation, and returns whether it began a step.
    pub fn add(&mut self, time: Time, variant: &str) -> bool {
        let mix = self.steps.entry(time.floor(STEP)).or_default();
        let is_new = mix.0.is_empty();
        mix.add(
            variant,
            Count {
                evaluations: 1,
                first: time,
            },
        );
        is_new
    }

    pub fn last_step(&self) -> Option<Time> {
        self.steps.keys().next_back().copied()
    }

    fn first_flip(&self) -> Option<Flip> {
        let steps = Vec::from_iter(self.steps.iter().map(|(time, mix)| (*time, mix)));
        let mut before = Mix::default();
        for (index, (_, mix)) in steps.iter().enumerate() {
            let later = &steps[index..];
            if index >= MIN_STEPS && before.total() >= MIN_EVALUATIONS {
                let after = enough(later)?;
                let mut variants = after.0.keys();
                if let Some(variant) =
                    variants.find(|it| has_risen(it, before.share(it), after.share(it), later))
                {
                    return Some(Flip {
                        time: after.0[variant].first,
                        variant: variant.clone(),
                        before: before.share(variant),
                        // Without the step in which it happened, which is partly from before.
                        after: enough(&later[1..])?.share(variant),
                    });
                }
            }
            before.absorb(mix);
        }
        None
    }

    /// Returns the flips that can be told by now, oldest first, and forgets what came before the last.
    pub fn take_flips(&mut self) -> Vec<Flip> {
        let mut flips = Vec::new();
        while let Some(flip) = self.first_flip() {
            self.steps = self.steps.split_off(&(flip.time.floor(STEP) + STEP));
            flips.push(flip);
        }
        flips
    }

    /// Forgets all but the newest steps.
    pub fn truncate(&mut self, steps: usize) {
        while self.steps.len() > steps {
            self.steps.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use sitrep_model::{MILLISECOND, SECOND};

    use super::*;

    /// Plays an hour with an evaluation every `gap_ms`, of which `share_at` each second are "on". Returns when each flip was.
    fn flips(gap_ms: i64, share_at: impl Fn(i64) -> f64) -> Vec<(i64, String)> {
        let mut history = FlagHistory::default();
        let mut found = Vec::new();
        let mut random = fastrand::Rng::with_seed(7);
        for ms in (0..3_600_000).step_by(gap_ms as usize) {
            let variant = if random.f64() < share_at(ms / 1_000) {
                "on"
            } else {
                "off"
            };
            if history.add(Time::MIN + ms * MILLISECOND, variant) {
                found.extend(history.take_flips());
            }
        }
        Vec::from_iter(
            found
                .into_iter()
                .map(|flip| ((flip.time - Time::MIN) / SECOND, flip.variant)),
        )
    }

    #[test]
    fn a_switch_is_dated_to_its_first_evaluation_at_any_traffic() {
        for gap_ms in [100, 1_000, 8_000] {
            let found = flips(gap_ms, |second| f64::from((1_208..2_408).contains(&second)));
            assert_eq!(
                found,
                [(1_208, "on".to_owned()), (2_408, "off".to_owned())],
                "{gap_ms}"
            );
        }
    }

    #[test]
    fn each_stage_of_a_rollout_is_one_flip_and_a_steady_split_or_a_burst_is_none() {
        let stages = flips(100, |second| [0.0, 0.1, 0.5, 1.0][second as usize / 900]);
        assert_eq!(
            Vec::from_iter(stages.iter().map(|(second, _)| second / 10)),
            [90, 180, 270]
        );
        for gap_ms in [100, 1_000, 8_000] {
            for share in [0.01, 0.1, 0.5] {
                assert_eq!(flips(gap_ms, |_| share), [], "{gap_ms} {share}");
            }
        }
        assert_eq!(flips(100, |second| f64::from(second % 600 > 595)), []);
    }
}
