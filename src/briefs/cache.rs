//! Shares briefs between callers: those that were computed recently, and those that are being computed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sitrep_model::{
    Brief, Environment, ErrorCode, Place, Problem, Result, Signature, Time, TimeDelta, Window,
};
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio::time::{Instant, timeout};

/// While telemetry keeps arriving, a costly brief is served for this long after it was finished.
const MAX_AGE: TimeDelta = TimeDelta::seconds(20);
/// A brief up to this old stands in for one that is not ready in time.
const MAX_FALLBACK_AGE: TimeDelta = TimeDelta::minutes(10);
const CAPACITY: usize = 8;
/// More than one, so that a slow brief does not hold up all others.
const CONCURRENT_COMPUTATIONS: u32 = 2;
const COMPUTATION_TIME_LIMIT: Duration = Duration::from_secs(120);

pub(crate) struct SharedBrief {
    pub brief: Brief,
    /// The signature of the brief's incident, once someone has needed it.
    pub signature: OnceCell<Signature>,
}

/// How recent a brief must be.
#[derive(Clone, Copy)]
pub(super) struct Freshness {
    /// A brief that is quicker than this to compute is computed again once telemetry has changed.
    costly: Duration,
    /// How far the window of such a brief may be from the one that was asked for.
    drift: TimeDelta,
}

impl Freshness {
    /// An open page reads again every few seconds.
    pub const PAGE: Freshness = Freshness {
        costly: Duration::from_millis(200),
        drift: MAX_AGE,
    };
    /// A tool's result is kept as evidence, so its caller waits longer for a current one.
    pub const TOOL: Freshness = Freshness {
        costly: Duration::from_secs(2),
        drift: TimeDelta::seconds(2),
    };
}

/// What a brief depends on, beside the telemetry and the time.
#[derive(Clone, PartialEq)]
pub(super) struct CacheKey {
    pub place: Place,
    pub environment: Environment,
    pub service: Option<String>,
    pub selected: Option<Window>,
    /// The length of a window that follows the clock.
    pub last: Option<TimeDelta>,
    pub change_count: usize,
}

#[derive(Clone)]
pub(super) struct BriefRequest {
    pub key: CacheKey,
    pub now: Time,
    pub window: Window,
    pub telemetry_revision: i64,
}

impl BriefRequest {
    fn is_near(&self, other: &BriefRequest, drift: TimeDelta) -> bool {
        self.key == other.key
            && (self.window.from - other.window.from).abs() < drift
            && (self.window.to - other.window.to).abs() < drift
    }
}

#[derive(Clone)]
struct Finished {
    request: BriefRequest,
    started: Instant,
    cost: Duration,
    shared: Arc<SharedBrief>,
}

impl Finished {
    fn serves(&self, wanted: &BriefRequest, freshness: Freshness) -> bool {
        let is_current = self.request.telemetry_revision == wanted.telemetry_revision;
        if self.cost <= freshness.costly {
            return is_current && self.request.is_near(wanted, freshness.drift);
        }
        // Counted from its end, as a slow brief would otherwise be too old by the time that it is ready.
        let max_age = MAX_AGE + TimeDelta::seconds(self.cost.as_secs() as i64);
        self.request.is_near(wanted, max_age)
            && (is_current || wanted.now - self.request.now < max_age)
    }
}

type Outcome = Option<Result<Finished>>;

/// A computation that is running or waiting for its turn. Its callers hold the receivers.
struct Pending {
    request: BriefRequest,
    outcome: watch::Sender<Outcome>,
    /// How many have asked for it, including those who gave up.
    callers: usize,
}

#[derive(Default)]
struct State {
    /// The newest first.
    finished: VecDeque<Finished>,
    pending: Vec<Pending>,
    /// Whether a brief was finished after one of its callers had given up.
    finished_late: bool,
}

impl State {
    /// Removes a computation, and returns how many have asked for it.
    fn remove_pending(&mut self, outcome: &watch::Sender<Outcome>) -> usize {
        let position = self
            .pending
            .iter()
            .position(|pending| pending.outcome.same_channel(outcome));
        position.map_or(0, |position| self.pending.remove(position).callers)
    }
}

pub(super) struct BriefCache {
    state: Mutex<State>,
    turns: Semaphore,
}

impl BriefCache {
    pub fn new() -> Arc<BriefCache> {
        Arc::new(BriefCache {
            state: Mutex::default(),
            turns: Semaphore::new(CONCURRENT_COMPUTATIONS as usize),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a brief that is fresh enough, or waits for one. A computation that has begun goes on without its callers.
    pub async fn get_or_compute<F>(
        self: &Arc<Self>,
        request: &BriefRequest,
        freshness: Freshness,
        compute: impl Fn() -> F,
    ) -> Result<Arc<SharedBrief>>
    where
        F: Future<Output = Result<Brief>> + Send + 'static,
    {
        let asked = Instant::now();
        // A computation that began before this call may have missed telemetry. The one after it cannot have.
        loop {
            let mut outcome = {
                let mut state = self.state();
                let mut recent = state.finished.iter();
                if let Some(finished) = recent.find(|it| it.serves(request, freshness)) {
                    return Ok(finished.shared.clone());
                }
                let mut pending = state.pending.iter_mut();
                match pending.find(|it| it.request.is_near(request, MAX_FALLBACK_AGE)) {
                    Some(pending) => {
                        pending.callers += 1;
                        pending.outcome.subscribe()
                    }
                    None => self.start(&mut state, request, compute()),
                }
            };
            outcome.changed().await.map_err(Problem::internal)?;
            let finished = outcome.borrow().clone().transpose()?;
            if let Some(finished) = finished
                && (finished.serves(request, freshness)
                    || finished.started >= asked && finished.request.is_near(request, MAX_AGE))
            {
                return Ok(finished.shared);
            }
        }
    }

    /// Returns the latest brief of the same subject, however much telemetry has arrived since.
    pub fn latest(&self, request: &BriefRequest) -> Option<Arc<SharedBrief>> {
        self.state()
            .finished
            .iter()
            .find(|finished| finished.request.is_near(request, MAX_FALLBACK_AGE))
            .map(|finished| finished.shared.clone())
    }

    fn start(
        self: &Arc<Self>,
        state: &mut State,
        request: &BriefRequest,
        computation: impl Future<Output = Result<Brief>> + Send + 'static,
    ) -> watch::Receiver<Outcome> {
        let (outcome, receiver) = watch::channel(None);
        state.pending.push(Pending {
            request: request.clone(),
            outcome: outcome.clone(),
            callers: 1,
        });
        let computation = Box::pin(computation);
        tokio::spawn(self.clone().run(request.clone(), outcome, computation));
        receiver
    }

    async fn run(
        self: Arc<Self>,
        request: BriefRequest,
        outcome: watch::Sender<Outcome>,
        computation: impl Future<Output = Result<Brief>> + Send + 'static,
    ) {
        let _turn = self.turns.acquire().await;
        {
            // Otherwise callers that give up would build a queue of any length.
            let mut state = self.state();
            if outcome.is_closed() {
                state.remove_pending(&outcome);
                return;
            }
        }
        let started = Instant::now();
        // In a task of its own, so that a panic becomes an error for its callers.
        let brief = match tokio::spawn(timeout(COMPUTATION_TIME_LIMIT, computation)).await {
            Ok(Ok(brief)) => brief,
            Ok(Err(_)) => Err(took_too_long()),
            Err(panic) => Err(Problem::internal(panic)),
        };
        let finished = brief.map(|brief| Finished {
            request,
            started,
            cost: started.elapsed(),
            shared: Arc::new(SharedBrief {
                brief,
                signature: OnceCell::new(),
            }),
        });
        let mut state = self.state();
        let callers = state.remove_pending(&outcome);
        if let Ok(new) = &finished {
            state
                .finished
                .retain(|old| old.request.key != new.request.key);
            state.finished.truncate(CAPACITY - 1);
            state.finished.push_front(new.clone());
            state.finished_late |= outcome.receiver_count() < callers;
        }
        outcome.send_replace(Some(finished));
    }

    pub fn take_finished_late(&self) -> bool {
        std::mem::take(&mut self.state().finished_late)
    }

    /// Waits for the computations that are running, and forgets every brief.
    pub async fn clear(&self) {
        let _none_running = self.turns.acquire_many(CONCURRENT_COMPUTATIONS).await;
        self.state().finished.clear();
    }
}

fn took_too_long() -> Problem {
    let seconds = COMPUTATION_TIME_LIMIT.as_secs();
    Problem::new(
        ErrorCode::TooLarge,
        format!("The brief took more than {seconds} seconds"),
        "Ask for a shorter window.",
    )
}
