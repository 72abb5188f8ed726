//! Records the flag flips that feature-flag events show.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sitrep_analysis::flags::{FlagHistory, Flip, STEP};
use sitrep_model::format::clip;
use sitrep_model::{
    Actor, Batch, ChangeKind, Clock, ErrorCode, Origin, Release, Result, ServiceId, Time,
    TimeDelta, Window,
};
use sitrep_otlp::conventions::{flag_evaluation, service_id};

use crate::changes::{Changes, NewChange};
use crate::fingerprint::fingerprint;
use crate::telemetry::Telemetry;

const MAX_FLAGS: usize = 2_000;
/// Once there are that many, a flag that has not been evaluated for this long makes room.
const IDLE_TIME: TimeDelta = TimeDelta::hours(1);
const MAX_NAME: usize = 100;
/// Half an hour of a flag that is evaluated all the time.
const STEPS_KEPT: usize = 180;
/// An import's files come in any order, so its flags are judged only at its end, or once they have this many steps in all.
const MAX_IMPORTED_STEPS: usize = 200_000;
/// A flip reaches a service's instances over some time, and a pipeline may have reported it too.
const SAME_FLIP: TimeDelta = TimeDelta::minutes(2);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Flag {
    service: ServiceId,
    key: String,
}

pub(super) struct Evaluation {
    flag: Flag,
    time: Time,
    variant: String,
}

/// Lists a batch's evaluations. One request or one user counts once in a step, however often it asks.
pub(super) fn evaluations_in(batch: &Batch) -> Vec<Evaluation> {
    let of_spans = batch.spans.iter().flat_map(|span| {
        let events = span.events.iter();
        events.map(|event| {
            (
                &span.resource,
                Some(span.trace_id),
                event.time,
                &event.attributes,
            )
        })
    });
    let of_logs = batch
        .logs
        .iter()
        .map(|log| (&log.resource, log.trace_id, log.time, &log.attributes));
    let mut counted = HashSet::new();
    let mut evaluations = Vec::new();
    for (resource, trace_id, time, attributes) in of_spans.chain(of_logs) {
        let Some(read) = flag_evaluation(attributes) else {
            continue;
        };
        let asker = (read.context, trace_id.filter(|_| read.context.is_none()));
        if asker != (None, None)
            && !counted.insert((
                &resource.service,
                read.key,
                read.variant,
                time.floor(STEP),
                asker,
            ))
        {
            continue;
        }
        let flag = Flag {
            service: service_id(&resource.attributes),
            key: clip(read.key, MAX_NAME),
        };
        let variant = clip(read.variant, MAX_NAME);
        evaluations.push(Evaluation {
            flag,
            time,
            variant,
        });
    }
    evaluations
}

#[derive(Default)]
struct State {
    histories: HashMap<Flag, FlagHistory>,
    /// The flags that have a step which has not been judged.
    changed: BTreeSet<Flag>,
    steps_unjudged: usize,
    /// The flips that have been found and not yet stored, oldest first.
    unstored: VecDeque<(Flag, Flip)>,
}

pub(super) struct FlagTracker {
    telemetry: Arc<Telemetry>,
    changes: Arc<Changes>,
    state: Mutex<State>,
}

impl FlagTracker {
    pub fn new(telemetry: Arc<Telemetry>, changes: Arc<Changes>) -> FlagTracker {
        FlagTracker {
            telemetry,
            changes,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts evaluations, and returns whether so many are waiting that an import has to judge them now.
    pub fn count(&self, evaluations: Vec<Evaluation>) -> bool {
        let state = &mut *self.state();
        for Evaluation {
            flag,
            time,
            variant,
        } in evaluations
        {
            if state.histories.len() >= MAX_FLAGS && !state.histories.contains_key(&flag) {
                continue;
            }
            if state
                .histories
                .entry(flag.clone())
                .or_default()
                .add(time, &variant)
            {
                state.changed.insert(flag);
                state.steps_unjudged += 1;
            }
        }
        state.steps_unjudged > MAX_IMPORTED_STEPS
    }

    fn find_flips(&self, arrival: Time) {
        let state = &mut *self.state();
        state.steps_unjudged = 0;
        for flag in std::mem::take(&mut state.changed) {
            if let Some(history) = state.histories.get_mut(&flag) {
                state.unstored.extend(
                    history
                        .take_flips()
                        .into_iter()
                        .map(|flip| (flag.clone(), flip)),
                );
                history.truncate(STEPS_KEPT);
            }
        }
        if state.histories.len() >= MAX_FLAGS {
            state
                .histories
                .retain(|_, history| history.last_step() > Some(arrival - IDLE_TIME));
        }
    }

    fn next_unstored(&self) -> Option<(Flag, Flip)> {
        self.state().unstored.pop_front()
    }

    /// Records the flips that the counted evaluations show.
    pub async fn record_flips(&self, arrival: Time) -> Result<()> {
        self.find_flips(arrival);
        while let Some((flag, flip)) = self.next_unstored() {
            // A name that two namespaces share is refused, and trying again would not help.
            if let Err(problem) = self.record(arrival, flag.clone(), &flip).await
                && problem.code != ErrorCode::InvalidArguments
            {
                self.state().unstored.push_front((flag, flip));
                return Err(problem);
            }
        }
        Ok(())
    }

    async fn record(&self, arrival: Time, Flag { service, key }: Flag, flip: &Flip) -> Result<()> {
        let named = Some(service.environment.clone()).filter(|name| !name.is_empty());
        let known = self
            .telemetry
            .recorded_service(named.as_deref(), &service.qualified_name())
            .await?;
        let near = Window::ending(flip.time, TimeDelta::ZERO).widened(SAME_FLIP);
        let others = self
            .changes
            .of_kinds(
                &known.environment,
                &[ChangeKind::Flag],
                Some(&known.name),
                near,
                50,
            )
            .await?;
        let opening = format!("{key} became \"{}\"", flip.variant);
        // A pipeline's report has no such opening. Flipping a flag back is another flip, however soon.
        let is_inferred = |message: &str| message.starts_with(&format!("{key} became"));
        let latest = others
            .items
            .iter()
            .map(|other| &other.release)
            .find(|release| release.version == key);
        if latest.is_some_and(|it| it.message.starts_with(&opening) || !is_inferred(&it.message)) {
            return Ok(());
        }
        let change = NewChange {
            kind: ChangeKind::Flag,
            environment: named,
            is_dated: true,
            digest: fingerprint(&(&key, flip.time)),
            release: Release {
                service: known.name,
                message: format!(
                    "{opening} in {} of its evaluations (was {})",
                    flip.after.percent(),
                    flip.before.percent()
                ),
                version: key,
                time: flip.time.min(arrival),
                author: None,
                diff: None,
                origin: Origin::Telemetry,
            },
        };
        let clock = Clock {
            data_time: flip.time,
            wall_time: arrival,
        };
        self.changes
            .record(clock, &Actor::Sitrep, change)
            .await
            .map(drop)
    }
}
