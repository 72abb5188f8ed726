//! Records the changes of model that spans show.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sitrep_analysis::llm::{ModelHistory, Replacement};
use sitrep_model::format::clip;
use sitrep_model::{
    Actor, Approval, Batch, ChangeKind, Clock, ErrorCode, MINUTE, ModelChange, Origin, Release,
    Result, Service, ServiceId, Time, TimeDelta, Window,
};
use sitrep_otlp::conventions::gen_ai::ModelCall;
use sitrep_otlp::conventions::service_id;

use crate::changes::{Changes, NewChange};
use crate::fingerprint::fingerprint;
use crate::gate::Approvals;
use crate::telemetry::Telemetry;

const MAX_HISTORIES: usize = 1_000;
/// Once there are that many, one that has had no call for this long makes room.
const IDLE_TIME: TimeDelta = TimeDelta::hours(1);
const MAX_NAME: usize = 90;
/// Two hours of a service that calls models all the time.
const STEPS_KEPT: usize = 120;
/// An import's files come in any order, so it is judged only at its end, or once it has this many steps in all.
const MAX_IMPORTED_STEPS: usize = 50_000;
/// A late span can move a change's time, and a pipeline may have reported it too.
const SAME_CHANGE: TimeDelta = TimeDelta::minutes(10);
/// The time after a rollback or an action in which a change of model is taken for its result.
const EFFECT_TIME: TimeDelta = TimeDelta::minutes(5);
const REQUESTS_READ: u32 = 50;

/// Checks whether a request that Sitrep ran accounts for a change at `time`. As a change of its own, that would take
/// the credit for the recovery.
fn is_result_of(request: &Approval, service: &Service, time: Time) -> bool {
    let Some(sent_at) = request.state.sent_at() else {
        return false;
    };
    let recovery = request.recovery();
    let began_at = recovery.map_or(sent_at, |it| it.began_at);
    let finished_at = recovery.map_or(sent_at, |it| it.finished_at);
    let mut watched = request.conditions.criteria.iter();
    let is_rolled_back = request
        .plan()
        .is_some_and(|plan| plan.step(&service.name).is_some());
    (began_at..=finished_at + EFFECT_TIME).contains(&time)
        && service
            .environment
            .includes(request.environment().unwrap_or_default())
        && (is_rolled_back || watched.any(|it| it.check.service == service.name))
}

/// The calls among which one model can replace another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Scope {
    service: ServiceId,
    operation: String,
    /// With one, the models are those that answer to this name. Without, they are those asked for.
    alias: Option<String>,
}

pub(super) struct ModelUse {
    scope: Scope,
    time: Time,
    model: String,
}

/// Lists the models that a batch's spans call. One request counts once in a minute, however often it calls.
pub(super) fn uses_in(batch: &Batch) -> Vec<ModelUse> {
    let mut counted = HashSet::new();
    let mut uses = Vec::new();
    for span in &batch.spans {
        let Some(call) = ModelCall::of(span) else {
            continue;
        };
        let answered = call.response_model.map(|model| (Some(call.model), model));
        for (alias, model) in [(None, call.model)].into_iter().chain(answered) {
            let request = (
                span.trace_id,
                &span.resource.service,
                span.start.floor(MINUTE),
            );
            if !counted.insert((request, call.operation, alias, model)) {
                continue;
            }
            uses.push(ModelUse {
                scope: Scope {
                    service: service_id(&span.resource.attributes),
                    operation: call.operation.to_owned(),
                    alias: alias.map(|name| clip(name, MAX_NAME)),
                },
                time: span.start,
                model: clip(model, MAX_NAME),
            });
        }
    }
    uses
}

#[derive(Default)]
struct State {
    histories: HashMap<Scope, ModelHistory>,
    /// Those that have a step which has not been judged.
    changed: BTreeSet<Scope>,
    steps_unjudged: usize,
}

pub(super) struct ModelTracker {
    telemetry: Arc<Telemetry>,
    changes: Arc<Changes>,
    approvals: Arc<Approvals>,
    state: Mutex<State>,
}

impl ModelTracker {
    pub fn new(
        telemetry: Arc<Telemetry>,
        changes: Arc<Changes>,
        approvals: Arc<Approvals>,
    ) -> ModelTracker {
        ModelTracker {
            telemetry,
            changes,
            approvals,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn clear(&self) {
        *self.state() = State::default();
    }

    /// Counts uses, and returns whether so many are waiting that an import has to judge them now.
    pub fn count(&self, uses: Vec<ModelUse>) -> bool {
        let state = &mut *self.state();
        for ModelUse { scope, time, model } in uses {
            if state.histories.len() >= MAX_HISTORIES && !state.histories.contains_key(&scope) {
                continue;
            }
            let history = state.histories.entry(scope.clone()).or_default();
            if history.add(time, &model) {
                state.changed.insert(scope);
                state.steps_unjudged += 1;
            }
        }
        state.steps_unjudged > MAX_IMPORTED_STEPS
    }

    fn find_replacements(&self, arrival: Time) -> Vec<(Scope, Replacement)> {
        let state = &mut *self.state();
        state.steps_unjudged = 0;
        let mut found = Vec::new();
        for scope in std::mem::take(&mut state.changed) {
            if let Some(history) = state.histories.get_mut(&scope) {
                let replacements = history.replacements().into_iter();
                found.extend(replacements.map(|it| (scope.clone(), it)));
                history.truncate(STEPS_KEPT);
            }
        }
        if state.histories.len() >= MAX_HISTORIES {
            let is_in_use =
                |history: &ModelHistory| history.last_step() > Some(arrival - IDLE_TIME);
            state.histories.retain(|_, history| is_in_use(history));
        }
        found
    }

    /// Records the changes that the counted uses show. One that cannot be stored is found again a minute later.
    pub async fn record_changes(&self, arrival: Time) -> Result<()> {
        for (scope, replacement) in self.find_replacements(arrival) {
            // A name that two namespaces share is refused, and trying again would not help.
            if let Err(problem) = self.record(arrival, scope, replacement).await
                && problem.code != ErrorCode::InvalidArguments
            {
                return Err(problem);
            }
        }
        Ok(())
    }

    async fn record(&self, arrival: Time, scope: Scope, found: Replacement) -> Result<()> {
        let named = Some(scope.service.environment.clone()).filter(|name| !name.is_empty());
        let name = scope.service.qualified_name();
        let service = self
            .telemetry
            .recorded_service(named.as_deref(), &name)
            .await?;
        let Replacement { from, to, .. } = &found;
        let version = ModelChange { from, to }.to_string();
        let near = Window::ending(found.time, TimeDelta::ZERO).widened(SAME_CHANGE);
        let kinds = [ChangeKind::Config];
        let others = self
            .changes
            .of_kinds(&service.environment, &kinds, Some(&service.name), near, 50)
            .await?;
        if others.items.iter().any(|it| it.release.version == version) {
            return Ok(());
        }
        let requests = self.approvals.decided(REQUESTS_READ).await?;
        if requests
            .iter()
            .any(|it| is_result_of(it, &service, found.time))
        {
            return Ok(());
        }
        let message = match &scope.alias {
            Some(alias) => {
                format!("The provider now answers calls to {alias} with {to} in place of {from}")
            }
            None => format!(
                "{to} replaced {from}, and has {} of the model calls (was {})",
                found.after.percent(),
                found.before.percent()
            ),
        };
        let change = NewChange {
            kind: ChangeKind::Config,
            environment: named,
            is_dated: true,
            digest: fingerprint(&(&version, found.time)),
            release: Release {
                service: service.name,
                message,
                version,
                time: found.time.min(arrival),
                author: None,
                diff: None,
                origin: Origin::Telemetry,
            },
        };
        let clock = Clock {
            data_time: found.time,
            wall_time: arrival,
        };
        let recorded = self.changes.record(clock, &Actor::Sitrep, change).await;
        recorded.map(drop)
    }
}
