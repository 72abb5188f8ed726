//! The lab's executor, whose rollback really replaces a process.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use serde_json::json;
use sitrep_executors::{Executor, ExecutorError, PreparedCommand, Progress, SendOutcome, moved};
use sitrep_model::{DeploymentState, Rollback, RollbackCommand, Target};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::names::PAYMENT;

const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Slot {
    child: Option<Child>,
    /// The address of each of the slot's processes in turn, so that the same request reaches the next one.
    address: Option<SocketAddr>,
    /// The releases that have run, oldest first.
    releases: Vec<String>,
}

impl Slot {
    /// Stops the process. Waiting for it closes its stdin, at which it exports what it holds and exits.
    async fn stop(&mut self) {
        if let Some(mut child) = self.child.take()
            && timeout(EXIT_TIMEOUT, child.wait()).await.is_err()
        {
            let _ = child.kill().await;
        }
    }

    fn state(&self) -> Result<DeploymentState, ExecutorError> {
        let pid = self
            .child
            .as_ref()
            .and_then(Child::id)
            .ok_or_else(|| ExecutorError::new("Its process is not running."))?;
        let (version, earlier) = self
            .releases
            .split_last()
            .ok_or_else(|| ExecutorError::new("It was never deployed."))?;
        let mut targets: Vec<Target> = Vec::new();
        for release in earlier.iter().rev().filter(|release| *release != version) {
            if targets.iter().all(|known| known.version != *release) {
                targets.push(Target {
                    last_run: None,
                    version: release.clone(),
                    detail: "Ran in this lab".to_owned(),
                });
            }
        }
        Ok(DeploymentState {
            version: version.clone(),
            id: pid.to_string(),
            label: format!("process {pid}"),
            targets,
            warnings: Vec::new(),
        })
    }
}

pub struct Processes {
    binary: PathBuf,
    collector: String,
    slots: Mutex<BTreeMap<String, Slot>>,
}

impl Processes {
    /// `binary` is Sitrep's own, and `collector` where the services send OTLP.
    pub fn new(binary: PathBuf, collector: String) -> Processes {
        Processes {
            binary,
            collector,
            slots: Mutex::default(),
        }
    }

    async fn replace(
        &self,
        slots: &mut BTreeMap<String, Slot>,
        service: &str,
        release: &str,
    ) -> anyhow::Result<SocketAddr> {
        let payment = slots.get(PAYMENT).and_then(|slot| slot.address);
        let slot = slots.entry(service.to_owned()).or_default();
        slot.stop().await;
        let listen = slot
            .address
            .unwrap_or((Ipv4Addr::LOCALHOST, 0).into())
            .to_string();
        let mut command = Command::new(&self.binary);
        command
            .args(["lab-service", service, release, &listen, &self.collector])
            .args(payment.map(|address| address.to_string()));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let printed = BufReader::new(child.stdout.take().context("no output")?)
            .lines()
            .next_line()
            .await?;
        let address = printed
            .with_context(|| format!("{service} {release} did not start"))?
            .parse()?;
        slot.child = Some(child);
        slot.address = Some(address);
        slot.releases.push(release.to_owned());
        Ok(address)
    }

    pub async fn deploy(&self, service: &str, release: &str) -> anyhow::Result<SocketAddr> {
        self.replace(&mut *self.slots.lock().await, service, release)
            .await
    }

    pub async fn release_of(&self, service: &str) -> Option<String> {
        let slots = self.slots.lock().await;
        slots.get(service)?.releases.last().cloned()
    }

    /// Stops every process, and forgets which releases have run.
    pub async fn stop(&self) {
        for slot in self.slots.lock().await.values_mut() {
            slot.stop().await;
            slot.releases.clear();
        }
    }
}

#[async_trait]
impl Executor for Processes {
    fn name(&self) -> &str {
        "lab"
    }

    fn is_real(&self) -> bool {
        false
    }

    fn keeps_history(&self) -> bool {
        true
    }

    async fn inspect(&self, service: &str) -> Result<Option<DeploymentState>, ExecutorError> {
        self.slots
            .lock()
            .await
            .get(service)
            .ok_or_else(|| ExecutorError::new("It is not in the lab."))?
            .state()
            .map(Some)
    }

    async fn prepare(
        &self,
        rollback: &Rollback,
        live: &DeploymentState,
    ) -> Result<PreparedCommand, ExecutorError> {
        let payload = json!({ "stop": live.label, "start": rollback.service, "version": rollback.to_version });
        Ok(PreparedCommand {
            destination: "the lab's supervisor".to_owned(),
            payload: payload.to_string(),
        })
    }

    async fn send(&self, _key: &str, command: &RollbackCommand) -> SendOutcome {
        let mut slots = self.slots.lock().await;
        let Rollback {
            service,
            to_version,
            ..
        } = &command.rollback;
        if let Some(what) = slots
            .get(service)
            .and_then(|slot| moved(command, &slot.state().ok()?))
        {
            return SendOutcome::Overtaken(what);
        }
        match self.replace(&mut slots, service, to_version).await {
            Ok(address) => SendOutcome::Done(format!(
                "Stopped {}. {to_version} now answers on {address}.",
                command.live.label
            )),
            Err(cause) => SendOutcome::Unanswered(format!("{cause:#}.")),
        }
    }

    async fn progress(&self, command: &RollbackCommand) -> Result<Option<Progress>, ExecutorError> {
        Ok(self.inspect(&command.rollback.service).await?.map(|live| {
            let detail = format!("{} runs {}.", live.label, live.version);
            if live.version == command.rollback.to_version {
                Progress::Done(detail)
            } else {
                Progress::Elsewhere(detail)
            }
        }))
    }
}
