//! The executor for Helm: `helm rollback`, so that the release's record stays true and its next upgrade works.

mod cli;
mod history;
mod release;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use sitrep_model::{DeploymentState, Rollback, RollbackCommand, TimeDelta};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::error::ExecutorError;
use crate::executor::{
    Executor, ExecutorSettings, PreparedCommand, Progress, SendOutcome, ensure_not_moved,
};
use crate::kubernetes::object::{is_valid_name, text};
use crate::kubernetes::parent::Parent;
use cli::{Failure, HelmCli};
use history::Record;
use release::Release;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const MAX_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// How long Helm may take to record the rollback as a new revision, which it does before it changes anything.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const START_POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HelmSettings {
    namespace: String,
    release: String,
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    /// If absent, `helm` is looked up on the PATH.
    binary: Option<PathBuf>,
    /// How long Helm waits for a hook, and for the pods.
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
}

impl HelmSettings {
    pub fn build_in(&self, parent: &Parent) -> Result<Arc<dyn Executor>, String> {
        for name in [&self.namespace, &self.release] {
            if !is_valid_name(name) {
                return Err(format!("helm: {name:?} is not a valid name"));
            }
        }
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        if !(Duration::from_secs(1)..=MAX_TIMEOUT).contains(&timeout) {
            return Err("helm: timeout must be from 1s to 1h".to_owned());
        }
        let cli = HelmCli {
            binary: self.binary.clone().unwrap_or("helm".into()),
            cluster: parent.cluster_or(&self.kubeconfig, &self.context),
            namespace: self.namespace.clone(),
        };
        Ok(Arc::new(Helm {
            release: Release::new(cli, &self.release),
            timeout,
            parent: parent.clone(),
        }))
    }
}

impl ExecutorSettings for HelmSettings {
    const NAME: &str = "helm";

    fn build(&self) -> Result<Arc<dyn Executor>, String> {
        self.build_in(&Parent::default())
    }
}

/// A payload: the arguments of `helm rollback`, as a JSON array.
struct Arguments {
    all: Vec<String>,
    revision: u64,
}

impl Arguments {
    fn parse(payload: &str) -> Option<Arguments> {
        let all: Vec<String> = serde_json::from_str(payload).ok()?;
        let revision = match &all[..] {
            [verb, _, revision, ..] if verb == "rollback" => revision.parse().ok()?,
            _ => return None,
        };
        Some(Arguments { all, revision })
    }

    fn of(command: &RollbackCommand) -> Result<Arguments, ExecutorError> {
        Arguments::parse(&command.payload)
            .ok_or_else(|| ExecutorError::new("The payload is not a helm rollback"))
    }
}

/// Checks whether a payload is this executor's.
pub fn is_command(payload: &str) -> bool {
    Arguments::parse(payload).is_some()
}

fn busy(record: &Record) -> String {
    format!(
        "Helm revision {} is {}. Wait for that to end. If its process has died, run helm rollback by hand.",
        record.revision, record.status
    )
}

struct Helm {
    release: Release,
    timeout: Duration,
    parent: Parent,
}

impl Helm {
    async fn check_manager(&self) -> Result<(), ExecutorError> {
        let table = format!(
            "helm = {{ namespace = {:?}, release = {:?} }}",
            self.release.cli.namespace, self.release.name
        );
        let manager = self.release.manager().await?;
        self.parent.check_manager(manager, "release", &table)
    }

    async fn arguments_for(&self, revision: u64) -> Result<Vec<String>, ExecutorError> {
        let cli = &self.release.cli;
        let metadata = self.release.metadata(revision).await?;
        let installed_in = text(&metadata["namespace"]);
        if installed_in != cli.namespace {
            return Err(ExecutorError::new(format!(
                "The release is stored in {} and installed in {installed_in}, so helm rollback would create its \
                 objects in the wrong namespace. In the flux executor, use kubernetes in place of helm",
                cli.namespace
            )));
        }
        let mut arguments = cli.arguments(&["rollback", &self.release.name, &revision.to_string()]);
        arguments.push("--wait".to_owned());
        arguments.push(format!("--timeout={}s", self.timeout.as_secs()));
        // Helm's default would delete all but ten revisions, whatever the release's own pipeline keeps.
        arguments.push("--history-max=0".to_owned());
        // Flux applies under a name of its own, so every field that the rollback changes is a conflict.
        if self.parent.manager.is_some() && metadata["applyMethod"] == "ssa" {
            arguments.push("--force-conflicts".to_owned());
        }
        Ok(arguments)
    }

    /// Starts Helm, unless the release has changed. Helm takes no expected revision, so this look leaves a short gap.
    async fn start(
        &self,
        command: &RollbackCommand,
    ) -> Result<JoinHandle<Result<String, Failure>>, SendOutcome> {
        let arguments = Arguments::of(command)?;
        let history = self.release.history(&command.rollback.service).await?;
        ensure_not_moved(command, &history.state())?;
        if history.live.is_pending() {
            return Err(SendOutcome::Refused(busy(&history.live)));
        }
        // Helm's timeout applies to the hooks before, the pods, and the hooks after.
        let limit = 3 * self.timeout + START_TIMEOUT;
        Ok(self.release.cli.start(&arguments.all, limit)?)
    }

    /// Returns once the release has a revision after the one with the id `drafted`.
    async fn next_revision(&self, drafted: &str) {
        loop {
            sleep(START_POLL_INTERVAL).await;
            if self
                .release
                .newest()
                .await
                .is_ok_and(|it| it.id() != drafted)
            {
                return;
            }
        }
    }

    async fn outcome_of_failure(
        &self,
        command: &RollbackCommand,
        failure: &Failure,
    ) -> SendOutcome {
        let reason = match self.release.secrets().await {
            Ok(secrets) => failure.masked(&secrets),
            Err(error) => format!("The rollback failed, and the release cannot be read. {error}"),
        };
        match self.release.newest().await {
            Ok(newest) if newest.id() == command.live.id => SendOutcome::Refused(reason),
            // A part of it can have been applied. The gate then asks for the progress.
            _ => SendOutcome::Unanswered(reason),
        }
    }
}

#[async_trait]
impl Executor for Helm {
    fn name(&self) -> &str {
        HelmSettings::NAME
    }

    fn address(&self) -> String {
        let cli = &self.release.cli;
        json!([
            cli.binary,
            cli.cluster.address_of(&cli.namespace, &self.release.name)
        ])
        .to_string()
    }

    fn default_rollout_timeout(&self) -> TimeDelta {
        TimeDelta::from(self.timeout + DEFAULT_TIMEOUT)
    }

    fn keeps_history(&self) -> bool {
        true
    }

    async fn inspect(&self, service: &str) -> Result<Option<DeploymentState>, ExecutorError> {
        Ok(Some(self.release.history(service).await?.state()))
    }

    async fn prepare(
        &self,
        rollback: &Rollback,
        live: &DeploymentState,
    ) -> Result<PreparedCommand, ExecutorError> {
        self.check_manager().await?;
        let history = self.release.history(&rollback.service).await?;
        if history.live.is_pending() {
            return Err(ExecutorError::new(busy(&history.live)));
        }
        if history.live.id() != live.id {
            return Err(ExecutorError::deployed_meanwhile());
        }
        let revision = history
            .revision_of(&rollback.to_version)
            .ok_or_else(ExecutorError::deployed_meanwhile)?;
        let cli = &self.release.cli;
        let release = format!("Helm release {}/{}", cli.namespace, self.release.name);
        Ok(PreparedCommand {
            destination: format!("{}, as arguments to helm", cli.cluster.describe(release)),
            payload: json!(self.arguments_for(revision).await?).to_string(),
        })
    }

    async fn send(&self, _key: &str, command: &RollbackCommand) -> SendOutcome {
        let process = match self.start(command).await {
            Ok(process) => process,
            Err(outcome) => return outcome,
        };
        // Helm goes on to wait for the pods. The release's status follows that, also after a restart of Sitrep.
        let begun = SendOutcome::Begun("Helm is rolling the release back.".to_owned());
        tokio::select! {
            ended = process => match ended {
                Ok(Ok(_)) => begun,
                Ok(Err(failure)) => self.outcome_of_failure(command, &failure).await,
                Err(error) => SendOutcome::Unanswered(format!("Sitrep lost track of Helm: {error}.")),
            },
            recorded = timeout(START_TIMEOUT, self.next_revision(&command.live.id)) => match recorded {
                Ok(()) => begun,
                Err(_) => SendOutcome::Unanswered("Helm has started, and has recorded no revision.".to_owned()),
            },
        }
    }

    async fn progress(&self, command: &RollbackCommand) -> Result<Option<Progress>, ExecutorError> {
        let target = Arguments::of(command)?.revision;
        let drafted = Record::revision_in(&command.live.id).unwrap_or(0);
        let newest = self.release.newest().await?;
        let mut summary = format!("Helm revision {} is {}.", newest.revision, newest.status);
        if newest.revision <= drafted || !newest.may_be_rollback_to(target) {
            return Ok(Some(Progress::Elsewhere(format!(
                "{summary} It is not this rollback."
            ))));
        }
        if newest.revision > drafted + 1 {
            summary.push_str(&format!(
                " Revision {} was released just before it, and is rolled back too.",
                drafted + 1
            ));
        }
        Ok(Some(match newest.status.as_str() {
            "deployed" => Progress::Done(summary),
            "failed" => {
                let reason = self.release.secrets().await?.quote(&newest.description);
                Progress::Stuck(format!("{summary} {reason}"))
            }
            _ => Progress::RollingOut(summary),
        }))
    }
}
