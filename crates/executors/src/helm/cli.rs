//! Runs the `helm` binary, without a shell and within limits of time and output.

use std::io::{self, Seek};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::child_process;
use crate::error::ExecutorError;
use crate::kubernetes::client::ClusterAddress;
use crate::kubernetes::mask::Secrets;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const IN_POD_VARIABLE: &str = "KUBERNETES_SERVICE_HOST";
/// Starts of the names of the variables that Helm needs to reach a cluster, also through a cloud's credential plugin.
const INHERITED_PREFIXES: [&str; 8] = [
    "KUBERNETES_SERVICE_",
    "HELM_DRIVER",
    "HTTPS_PROXY",
    "NO_PROXY",
    "AWS_",
    "AZURE_",
    "CLOUDSDK_",
    "GOOGLE_",
];

/// Why Helm failed, in its own words. They can quote a release's values.
pub struct Failure(String);

impl Failure {
    pub fn masked(&self, secrets: &Secrets) -> String {
        // Warnings come before the error.
        let error = self
            .0
            .split_once("Error: ")
            .map_or(&*self.0, |(_, error)| error);
        format!("Helm failed: {}", secrets.quote(error.trim()))
    }
}

pub struct HelmCli {
    pub binary: PathBuf,
    pub cluster: ClusterAddress,
    pub namespace: String,
}

impl HelmCli {
    /// Returns `words`, followed by the flags that select the cluster and the namespace.
    pub fn arguments(&self, words: &[&str]) -> Vec<String> {
        let mut arguments: Vec<String> = words.iter().map(|&word| word.to_owned()).collect();
        arguments.push(format!("--namespace={}", self.namespace));
        if let Some(path) = &self.cluster.kubeconfig {
            arguments.push(format!("--kubeconfig={}", path.display()));
        }
        if let Some(context) = &self.cluster.context {
            arguments.push(format!("--kube-context={context}"));
        }
        arguments
    }

    /// Runs a command that changes nothing, and returns what it printed.
    pub async fn read(&self, words: &[&str]) -> Result<String, ExecutorError> {
        let mut command = self.command(&self.arguments(words))?;
        let child = self.spawn(command.kill_on_drop(true))?;
        finish(child, READ_TIMEOUT)
            .await
            .map_err(|failure| ExecutorError::new(failure.masked(&Secrets::default())))
    }

    pub async fn read_json<T: DeserializeOwned>(&self, words: &[&str]) -> Result<T, ExecutorError> {
        let printed = self.read(&[words, &["--output=json"]].concat()).await?;
        // serde's message can quote a value.
        serde_json::from_str(&printed).map_err(|_| {
            ExecutorError::new(format!(
                "helm {} did not print the expected JSON",
                words.join(" ")
            ))
        })
    }

    /// Starts a command that changes a release. It runs on if Sitrep stops, because a Helm that is cut off leaves the
    /// release pending, which blocks every upgrade.
    pub fn start(
        &self,
        arguments: &[String],
        limit: Duration,
    ) -> Result<JoinHandle<Result<String, Failure>>, ExecutorError> {
        let mut command = self.command(arguments)?;
        #[cfg(unix)]
        command.process_group(0);
        // Writing to a pipe whose reader has gone would end Helm, so it gets none.
        let no_file = |error: io::Error| {
            ExecutorError::new(format!("Cannot create a file for Helm's messages: {error}"))
                .with_source(error)
        };
        let mut messages = tempfile::tempfile().map_err(no_file)?;
        command
            .stdout(Stdio::null())
            .stderr(messages.try_clone().map_err(no_file)?);
        let child = self.spawn(&mut command)?;
        Ok(tokio::spawn(async move {
            let Err(Failure(ending)) = finish(child, limit).await else {
                return Ok(String::new());
            };
            let _ = messages.rewind();
            let complaint = read_bounded(Some(tokio::fs::File::from_std(messages))).await;
            let complaint = complaint.ok().filter(|text| !text.is_empty());
            Err(Failure(complaint.unwrap_or(ending)))
        }))
    }

    fn command(&self, arguments: &[String]) -> Result<Command, ExecutorError> {
        if self.cluster.kubeconfig.is_none() && std::env::var_os(IN_POD_VARIABLE).is_none() {
            return Err(ExecutorError::new("Outside a pod, set kubeconfig"));
        }
        let inherited = std::env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy().to_uppercase();
            INHERITED_PREFIXES.iter().any(|it| name.starts_with(it))
        });
        let mut command = child_process::command(&self.binary);
        command
            .args(arguments)
            .envs(inherited)
            // The default kubeconfig points at whichever cluster a shell last chose.
            .env("KUBECONFIG", "/dev/null")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(command)
    }

    fn spawn(&self, command: &mut Command) -> Result<Child, ExecutorError> {
        command.spawn().map_err(|error| {
            let binary = self.binary.display();
            ExecutorError::new(format!("Cannot start {binary}: {error}")).with_source(error)
        })
    }
}

/// Waits for a process, and returns what it printed. Kills it if it passes a limit.
async fn finish(mut child: Child, limit: Duration) -> Result<String, Failure> {
    let stdout = read_bounded(child.stdout.take());
    let stderr = read_bounded(child.stderr.take());
    let ended = timeout(limit, async {
        tokio::try_join!(child.wait(), stdout, stderr)
    })
    .await;
    let reason = match ended {
        Ok(Ok((status, printed, _))) if status.success() => return Ok(printed),
        Ok(Ok((status, _, complaint))) if complaint.is_empty() => {
            return Err(Failure(status.to_string()));
        }
        Ok(Ok((_, _, complaint))) => return Err(Failure(complaint)),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it did not end in {} s", limit.as_secs()),
    };
    // It can have ended by now.
    let _ = child.kill().await;
    Err(Failure(reason))
}

async fn read_bounded(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 == MAX_OUTPUT_BYTES {
        let megabytes = MAX_OUTPUT_BYTES >> 20;
        return Err(io::Error::other(format!(
            "it printed more than {megabytes} MiB"
        )));
    }
    Ok(String::from_utf8_lossy_owned(bytes))
}
