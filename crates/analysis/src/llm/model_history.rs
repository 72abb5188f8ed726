//! Finds when one model took the place of another.
//!
//! A shift in the mix of models is no change, as it follows what users ask for. A change is that a model which was in
//! steady use all but stops, and another gains its calls.

use std::collections::BTreeMap;

use sitrep_model::{MINUTE, Share, Time};

use crate::stats::surprise;

/// The steps for which the old model must have been in use. A step is a minute that has calls.
const MIN_STEADY_STEPS: usize = 5;
/// A model that has had such a pause before comes and goes. The same length shows that it has stopped.
const PAUSE_STEPS: usize = 3;
/// The steps before a change that it is compared with, and the longest that a rollout may take.
const COMPARED_STEPS: usize = 30;
const MIN_CALLS: usize = 20;
const MIN_SHARE: f64 = 0.2;
/// The old model has stopped when both its calls and its share have fallen below this part of what they were.
const REMAINDER: f64 = 0.25;
/// The part of the old model's calls that the new one must gain.
const MIN_GAIN: f64 = 0.4;
/// Stricter than a brief's tests, as this one is made at every step.
const MIN_SURPRISE: f64 = 6.0;
const MAX_MODELS: usize = 20;

#[derive(Clone, Copy)]
struct Use {
    calls: usize,
    first: Time,
}

/// The calls of one minute, by model.
type Step = BTreeMap<String, Use>;

#[derive(Debug, PartialEq)]
pub struct Replacement {
    pub time: Time,
    pub from: String,
    pub to: String,
    /// The new model's share of all calls.
    pub before: Share,
    pub after: Share,
}

/// The models that one service called for one operation.
#[derive(Default)]
pub struct ModelHistory {
    steps: BTreeMap<Time, Step>,
}

fn share(steps: &[&Step], model: &str) -> Share {
    let own = steps.iter().filter_map(|step| step.get(model));
    let all = steps.iter().flat_map(|step| step.values());
    Share {
        bad: own.map(|it| it.calls).sum(),
        of: all.map(|it| it.calls).sum(),
    }
}

fn calls_per_step(steps: &[&Step], model: &str) -> f64 {
    share(steps, model).bad as f64 / steps.len() as f64
}

/// Returns the steps since a model was first called, unless it has paused since.
fn steady_use<'a>(steps: &'a [&'a Step], model: &str) -> Option<&'a [&'a Step]> {
    let since = &steps[steps.iter().position(|step| step.contains_key(model))?..];
    let is_pause = |run: &[&Step]| run.iter().all(|step| !step.contains_key(model));
    let has_paused = since.windows(PAUSE_STEPS).any(is_pause);
    (since.len() >= MIN_STEADY_STEPS && !has_paused).then_some(since)
}

/// Returns the index of the step from which a model that is new has been called in every step up to `end`.
fn rollout_start(steps: &[&Step], end: usize, model: &str) -> Option<usize> {
    let absent = steps[..end]
        .iter()
        .rposition(|it| !it.contains_key(model))?;
    let earlier = &steps[absent.saturating_sub(PAUSE_STEPS)..=absent];
    (end - absent <= COMPARED_STEPS && share(earlier, model).bad == 0).then_some(absent + 1)
}

/// Tests whether `from` stopped at the step `index`, which began at `start`.
fn replacement_at(steps: &[&Step], index: usize, start: Time, from: &str) -> Option<Replacement> {
    let steady = steady_use(&steps[..index], from)?;
    let before = &steady[steady.len().saturating_sub(COMPARED_STEPS)..];
    let was = share(before, from);
    let has_stopped = |step: &&Step| share(&[step], from).rate() <= REMAINDER * was.rate();
    if was.bad < MIN_CALLS || was.rate() < MIN_SHARE || !has_stopped(&steps[index]) {
        return None;
    }
    let later = &steps[index..];
    let mut lengths = PAUSE_STEPS..=later.len();
    let after = &later[..lengths.find(|length| share(&later[..*length], from).of >= MIN_CALLS)?];
    let usual_calls = calls_per_step(before, from);
    if !after.iter().all(has_stopped)
        || calls_per_step(after, from) > REMAINDER * usual_calls
        || surprise(was, share(after, from)) < MIN_SURPRISE
    {
        return None;
    }
    let gain = |model: &str| calls_per_step(after, model) - calls_per_step(before, model);
    let others = after.iter().flat_map(|step| step.keys());
    let to = others.max_by(|a, b| gain(a).total_cmp(&gain(b)))?;
    if gain(to) < MIN_GAIN * usual_calls {
        return None;
    }
    let first_step = rollout_start(steps, index, to);
    let first_call = first_step.and_then(|first| steps[first..].iter().find_map(|it| it.get(to)));
    let rollout_steps = first_step.map_or(0, |first| index - first);
    Some(Replacement {
        time: first_call.map_or(start, |it| it.first),
        from: from.to_owned(),
        to: to.clone(),
        before: share(&before[..before.len().saturating_sub(rollout_steps)], to),
        after: share(after, to),
    })
}

impl ModelHistory {
    /// Counts a call, and returns whether it began a step.
    pub fn add(&mut self, time: Time, model: &str) -> bool {
        let step = self.steps.entry(time.floor(MINUTE)).or_default();
        let is_new = step.is_empty();
        if let Some(known) = step.get_mut(model) {
            known.calls += 1;
            known.first = known.first.min(time);
        } else if step.len() < MAX_MODELS {
            let first = Use {
                calls: 1,
                first: time,
            };
            step.insert(model.to_owned(), first);
        }
        is_new
    }

    pub fn last_step(&self) -> Option<Time> {
        self.steps.keys().next_back().copied()
    }

    /// Lists the replacements that the steps show, oldest first. A model is replaced at most once among them.
    pub fn replacements(&self) -> Vec<Replacement> {
        let mut steps = Vec::from_iter(self.steps.values());
        // The newest step is still being filled.
        steps.pop();
        let mut found: Vec<Replacement> = Vec::new();
        for (index, start) in self.steps.keys().enumerate().take(steps.len()).skip(1) {
            for from in steps[index - 1].keys() {
                let has_fallen = share(&steps[index..=index], from).rate()
                    < share(&steps[index - 1..index], from).rate();
                if has_fallen && found.iter().all(|known| known.from != *from) {
                    found.extend(replacement_at(&steps, index, *start, from));
                }
            }
        }
        found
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
    use sitrep_model::SECOND;

    use super::*;

    /// Plays two hours, in which `rates` gives the calls a minute to the models a, b and c in each minute.
    fn changes(seed: u64, rates: impl Fn(i64) -> [f64; 3]) -> Vec<(i64, String)> {
        let mut history = ModelHistory::default();
        let mut random = fastrand::Rng::with_seed(seed);
        for second in 0..7_200 {
            for (model, rate) in ["a", "b", "c"].into_iter().zip(rates(second / 60)) {
                if random.f64() < rate / 60.0 {
                    history.add(Time::MIN + second * SECOND, model);
                }
            }
        }
        let described = |it: Replacement| ((it.time - Time::MIN) / MINUTE, it.from + &it.to);
        history.replacements().into_iter().map(described).collect()
    }

    #[test]
    fn a_switch_its_reversal_and_a_rollout_are_dated_to_the_new_models_first_call() {
        for seed in 0..10 {
            let switched = changes(seed, |minute| match minute {
                40..70 => [0.0, 15.0, 0.0],
                _ => [15.0, 0.0, 0.0],
            });
            assert_eq!(switched, [(40, "ab".into()), (70, "ba".into())], "{seed}");
            let beside_another = changes(seed, |minute| match minute {
                ..40 => [20.0, 0.0, 30.0],
                _ => [0.0, 20.0, 30.0],
            });
            assert_eq!(beside_another, [(40, "ab".into())], "{seed}");
            let rolled_out = changes(seed, |minute| {
                let new = ((minute - 39) * 10).clamp(0, 50) as f64;
                [50.0 - new, new, 0.0]
            });
            assert_eq!(rolled_out, [(40, "ab".into())], "{seed}");
        }
    }

    #[test]
    fn a_mix_a_batch_job_and_a_feature_that_goes_idle_are_no_change() {
        let calm: [fn(i64) -> [f64; 3]; 6] = [
            |_| [20.0, 20.0, 2.0],
            |_| [2.0, 1.0, 1.0],
            |minute| [10.0, if minute % 40 > 25 { 60.0 } else { 0.0 }, 0.0],
            |minute| [if minute < 60 { 20.0 } else { 0.0 }, 20.0, 0.0],
            |minute| [40.0 - minute as f64 / 4.0, 10.0 + minute as f64 / 4.0, 0.0],
            |minute| match minute % 8 {
                ..4 => [20.0, 0.0, 0.0],
                _ => [0.0, 20.0, 0.0],
            },
        ];
        for (number, rates) in calm.into_iter().enumerate() {
            for seed in 0..10 {
                assert_eq!(changes(seed, rates), [], "mix {number}, seed {seed}");
            }
        }
    }
}
