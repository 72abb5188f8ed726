//! A rollback plan: what would be sent where, what it depends on, and what would count as success.

use serde::{Deserialize, Serialize};

use crate::{
    Actor, CheckResult, DeploymentId, Forecast, HealthStatus, HypothesisStatus, NoteId, PauseState,
    Risk, SyncPause, Time, TimeDelta, Window, format, in_environment,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollback {
    pub service: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    pub from_version: String,
    pub to_version: String,
}

impl Rollback {
    /// Returns the target without the `@N` by which an executor tells revisions of one version apart.
    pub fn plain_target(&self) -> &str {
        match self.to_version.rsplit_once('@') {
            Some((version, revision)) if revision.parse::<u64>().is_ok() => version,
            _ => &self.to_version,
        }
    }

    /// Checks whether it goes back to another revision of the live version, which differs only in its configuration.
    pub fn keeps_version(&self) -> bool {
        self.plain_target() == self.from_version
    }
}

impl std::fmt::Display for Rollback {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{} from {} to {}{}",
            self.service,
            self.from_version,
            self.to_version,
            in_environment(self.environment.as_deref())
        )
    }
}

/// A version that a service can go back to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub version: String,
    pub detail: String,
    /// When it last ran, if the deploy system says. Telemetry can know the version by another name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_run: Option<Window>,
}

/// What a service runs now, and what it ran before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeploymentState {
    pub version: String,
    /// An opaque id that changes with every deployment.
    pub id: String,
    /// What the deploy system calls this deployment.
    pub label: String,
    /// The versions that the service can go back to, most recent first.
    pub targets: Vec<Target>,
    pub warnings: Vec<String>,
}

/// The call to a deploy system that rolls one service back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollbackCommand {
    pub rollback: Rollback,
    pub executor: String,
    pub destination: String,
    /// The hash of the executor's whole address, so that a change of the settings cannot redirect the command.
    pub address_digest: String,
    /// The exact text to send. Outside the gate's own store, the secrets in it are masked.
    pub payload: String,
    /// The service's state when the command was drafted.
    pub live: DeploymentState,
    /// The newest deployment in Sitrep's own records when the command was drafted.
    pub deployment_id: Option<DeploymentId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    Waiting,
    /// The intent to pause sync is stored, and the outside call may have begun. The step then waits again.
    Pausing,
    /// The intent is stored, and the outside call may have begun.
    Sending,
    RollingOut,
    /// The command waits for a person to run it.
    ByHand,
    Done,
    Refused,
    /// Someone else deployed first.
    Overtaken,
    Stuck,
    /// The command may or may not have been applied. It is never sent again.
    Unknown,
    /// An earlier step did not succeed, or the plan was stopped.
    Skipped,
}

impl StepState {
    pub fn label(self) -> &'static str {
        match self {
            StepState::Waiting => "Waiting",
            StepState::Pausing => "Pausing sync",
            StepState::Sending => "Sending",
            StepState::RollingOut => "Rolling out",
            StepState::ByHand => "Run it by hand",
            StepState::Done => "Rolled back",
            StepState::Refused => "Refused",
            StepState::Overtaken => "Overtaken",
            StepState::Stuck => "Stuck",
            StepState::Unknown => "Outcome unknown",
            StepState::Skipped => "Not sent",
        }
    }

    /// Checks whether the step's command has yet to be sent, and still may be.
    pub fn is_unsent(self) -> bool {
        matches!(self, StepState::Waiting | StepState::Pausing)
    }

    pub fn is_under_way(self) -> bool {
        matches!(self, StepState::RollingOut | StepState::ByHand)
    }

    pub fn has_failed(self) -> bool {
        matches!(
            self,
            StepState::Refused | StepState::Overtaken | StepState::Stuck | StepState::Unknown
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    #[serde(rename = "order")]
    pub command: RollbackCommand,
    pub state: StepState,
    /// The wall time at which the command was sent.
    pub sent_at: Option<Time>,
    pub detail: String,
    /// Whether a person may report how the step ended, because its executor cannot see the rollout.
    #[serde(rename = "takes_a_word")]
    pub needs_manual_confirmation: bool,
    /// What is sent first, so that a GitOps controller does not undo the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<SyncPause>,
    /// What the telemetry said of the rollback when this revision was drafted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// When the version that was rolled back was seen again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned_at: Option<Time>,
}

impl PlanStep {
    pub fn new(command: RollbackCommand) -> PlanStep {
        PlanStep {
            command,
            state: StepState::Waiting,
            sent_at: None,
            detail: String::new(),
            needs_manual_confirmation: false,
            pause: None,
            forecast: None,
            returned_at: None,
        }
    }

    /// Lists all that the step sends, in order.
    pub fn payloads(&self) -> Vec<String> {
        let pause = self.pause.as_ref().and_then(|pause| pause.payload.clone());
        let command = self.command.payload.clone();
        pause.into_iter().chain([command]).collect()
    }

    /// Names what syncs the service, while that is paused.
    pub fn paused_sync(&self) -> Option<&str> {
        let pause = self.pause.as_ref()?;
        let is_paused = matches!(pause.state, PauseState::Paused | PauseState::FoundPaused);
        is_paused.then_some(&pause.resource)
    }

    /// Says that the version which was rolled back has run again, if it has.
    pub fn return_text(&self) -> Option<String> {
        let Rollback {
            service,
            environment,
            from_version,
            to_version,
        } = &self.command.rollback;
        Some(format!(
            "{service} {from_version} came back{} at {} UTC, which undid the rollback to {to_version}.",
            in_environment(environment.as_deref()),
            format::clock(self.returned_at?)
        ))
    }
}

/// A hypothesis, as it stood when the plan cited it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CitedHypothesis {
    pub id: NoteId,
    pub text: String,
    #[serde(rename = "standing")]
    pub status: HypothesisStatus,
}

/// A way in which a request's evidence holds no more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceChange {
    /// A cited hypothesis now has this status.
    Hypothesis {
        id: NoteId,
        status: HypothesisStatus,
    },
    /// The checks that failed at drafting all hold, without the change.
    Recovered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanEdit {
    pub revision: u32,
    pub by: Actor,
    pub change: String,
    /// Whether the edit asks for something that the plan did not, which makes its author a proposer too.
    pub asks_more: bool,
    /// Whether its author chose another target or scope. A refresh, an override or an added reason does not.
    #[serde(default)]
    pub changes_plan: bool,
}

/// What a request depends on, and what would count as recovery after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// The environment that the request changes, and in which its criteria are measured. Without one it is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    #[serde(rename = "premises")]
    pub hypotheses: Vec<CitedHypothesis>,
    /// The changes in evidence that a person has overridden.
    #[serde(default)]
    pub overridden: Vec<EvidenceChange>,
    /// The checks that must pass afterwards, with the figures from when each was added.
    pub criteria: Vec<CheckResult>,
    /// Whether the baseline could not be read when the criteria were set. They are then too lax to prove a recovery.
    pub lacks_baseline: bool,
    /// How long the criteria have to hold.
    #[serde(rename = "hold")]
    pub soak_time: TimeDelta,
    /// The HTTP requests that must succeed afterwards.
    pub probes: Vec<String>,
}

/// A rollback of one or more services, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The service that was proposed. Any other service goes back by one version.
    pub service: String,
    pub to_version: String,
    /// The versions that `service` could go back to.
    pub targets: Vec<Target>,
    /// The version and the scope as they were proposed, which identify the same proposal after edits.
    pub asked_version: String,
    pub asked_scope: Vec<String>,
    /// The services that are included or could be, with their health at this revision. Their order never changes.
    pub services: Vec<(String, HealthStatus)>,
    /// The services that a person took out. No proposal puts them back.
    pub dropped: Vec<String>,
    /// One step for each service, in the order of execution. A filed plan has at least one.
    pub steps: Vec<PlanStep>,
}

impl Plan {
    pub fn scope(&self) -> Vec<String> {
        self.steps
            .iter()
            .map(|step| step.command.rollback.service.clone())
            .collect()
    }

    /// Returns the first rollback of a filed plan.
    pub fn first(&self) -> &Rollback {
        &self.steps[0].command.rollback
    }

    pub fn step(&self, service: &str) -> Option<&PlanStep> {
        self.steps
            .iter()
            .find(|step| step.command.rollback.service == service)
    }

    /// Returns the first step that is not done, with its index.
    pub fn current(&self) -> Option<(usize, &PlanStep)> {
        self.steps
            .iter()
            .enumerate()
            .find(|(_, step)| step.state != StepState::Done)
    }

    /// Returns the forecast that speaks for the whole plan. One step that helps is enough for the plan to help.
    pub fn forecast(&self) -> Option<&Forecast> {
        self.forecasts().min_by_key(|forecast| forecast.verdict)
    }

    pub fn forecasts(&self) -> impl Iterator<Item = &Forecast> {
        self.steps.iter().filter_map(|step| step.forecast.as_ref())
    }

    pub fn risks(&self) -> impl Iterator<Item = &Risk> {
        self.forecasts().flat_map(|forecast| &forecast.risks)
    }

    /// Checks whether any step has the state.
    pub fn has_step(&self, state: StepState) -> bool {
        self.steps.iter().any(|step| step.state == state)
    }

    /// Describes all steps, such as "cart from v2 to v1, and pay from b to a".
    pub fn summary(&self) -> String {
        self.steps
            .iter()
            .map(|step| step.command.rollback.to_string())
            .collect::<Vec<_>>()
            .join(", and ")
    }
}
