//! GitHub's `deployment_status` webhook. It names a commit, and neither a service nor its version.

use serde::Deserialize;
use serde_json::Value;
use sitrep_model::format::clip;
use sitrep_model::{
    Actor, ChangeKind, Clock, Deployment, DeploymentId, Origin, Problem, Release, Result, Time,
    TimeDelta,
};
use sitrep_telemetry::Directory;

use super::service::{Repositories, SHORT_SHA, sha_in};
use crate::changes::{DeployedCommit, NewChange};
use crate::environments::validate_name;
use crate::fingerprint::fingerprint;

const MAX_NAME: usize = 200;
/// A version that appears this near to the report is taken to be the one that was deployed.
const SAME_DEPLOYMENT: TimeDelta = TimeDelta::minutes(15);
/// How long a service's telemetry has to show a new version.
const TELEMETRY_DELAY: TimeDelta = TimeDelta::minutes(3);

#[derive(Deserialize)]
struct Message {
    deployment_status: Status,
    deployment: Requested,
    repository: Repository,
}

#[derive(Deserialize)]
struct Status {
    state: String,
    created_at: Time,
}

#[derive(Deserialize)]
struct Requested {
    sha: String,
    #[serde(rename = "ref")]
    git_ref: String,
    #[serde(default)]
    task: String,
    environment: String,
    #[serde(default)]
    transient_environment: bool,
    /// An object, or JSON as text.
    #[serde(default)]
    payload: Value,
    creator: Option<User>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Repository {
    name: String,
    full_name: String,
}

impl Requested {
    fn stated(&self, key: &str) -> Option<String> {
        let parsed = self
            .payload
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok());
        let value = parsed.as_ref().unwrap_or(&self.payload)[key]
            .as_str()?
            .trim();
        (!value.is_empty()).then(|| clip(value, MAX_NAME))
    }
}

fn short_sha(commit: &DeployedCommit) -> String {
    commit.sha.chars().take(SHORT_SHA).collect()
}

fn names_commit(version: &str, commit: &DeployedCommit) -> bool {
    let is_tag = version.trim_start_matches('v') == commit.git_ref.trim_start_matches('v');
    is_tag || sha_in(version).is_some_and(|sha| commit.sha.starts_with(sha))
}

/// Names a version for a service whose telemetry names none: by a tag such as `v1.4.0`, or else by the commit.
fn version_of(commit: &DeployedCommit) -> String {
    let number = commit.git_ref.trim_start_matches('v');
    if number.starts_with(|letter: char| letter.is_ascii_digit()) && number.contains('.') {
        commit.git_ref.clone()
    } else {
        short_sha(commit)
    }
}

impl Repositories {
    fn service_of(&self, message: &Message, known: &Directory) -> Result<String> {
        let Message {
            deployment,
            repository,
            ..
        } = message;
        let own = self
            .names
            .iter()
            .filter(|(_, name)| name.eq_ignore_ascii_case(&repository.full_name));
        let own = Vec::from_iter(own.map(|(service, _)| service.as_str()));
        let in_task = deployment
            .task
            .strip_prefix("deploy:")
            .filter(|name| own.contains(name) || known.find(name).is_some());
        match (deployment.stated("service"), in_task, &own[..]) {
            (Some(stated), ..) => Ok(stated),
            (None, Some(service), _) | (None, None, &[service]) => Ok(service.to_owned()),
            (None, None, []) => Ok(clip(&repository.name, MAX_NAME)),
            (None, None, _) => Err(Problem::invalid(
                format!(
                    "{} is the repository of {}",
                    repository.full_name,
                    own.join(", ")
                ),
                "Name one of those as `service` in the deployment's payload, or in its task, as deploy:NAME.",
            )),
        }
    }

    /// Takes the body of a `deployment_status` message, and says what became of it.
    pub async fn receive(&self, clock: Clock, body: &[u8]) -> Result<String> {
        let message: Message = serde_json::from_slice(body).map_err(|cause| {
            Problem::invalid(
                format!("The body is not a deployment status of GitHub: {cause}"),
                "Send it as GitHub does.",
            )
        })?;
        let Message {
            deployment,
            deployment_status: status,
            ..
        } = &message;
        if status.state != "success" || deployment.transient_environment {
            return Ok(
                "Ignored: only a deployment that succeeded in a lasting environment counts."
                    .to_owned(),
            );
        }
        validate_name(&deployment.environment)?;
        if deployment.sha.len() > 64 || !deployment.sha.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Err(Problem::invalid(
                "The deployment's sha is no commit's hash",
                "Send it as GitHub does.",
            ));
        }
        let known = self.telemetry.environments().await?;
        let is_default = known.is_alias_of_default(&deployment.environment);
        let named = (!is_default).then_some(deployment.environment.as_str());
        let directory = known.directory(&known.of(named));
        let commit = DeployedCommit {
            environment: named.unwrap_or_default().to_owned(),
            service: self.service_of(&message, &directory)?,
            time: status.created_at,
            sha: deployment.sha.clone(),
            git_ref: clip(
                deployment.git_ref.trim_start_matches("refs/tags/"),
                MAX_NAME,
            ),
            author: deployment
                .creator
                .as_ref()
                .map(|user| clip(&user.login, MAX_NAME)),
        };
        let service = &commit.service;
        Ok(
            match self
                .place(clock, &commit, deployment.stated("version"))
                .await?
            {
                Some(id) => format!("Recorded as {id} of {service}."),
                None => format!("Kept for the next version that the telemetry of {service} shows."),
            },
        )
    }

    /// Stores a deployed commit, and returns its change if that can be known yet. A version that is made up here would
    /// stand beside the telemetry's own name for the same deployment, so a service that names its versions is waited for.
    pub(super) async fn place(
        &self,
        clock: Clock,
        commit: &DeployedCommit,
        stated: Option<String>,
    ) -> Result<Option<DeploymentId>> {
        let named = Some(commit.environment.clone()).filter(|name| !name.is_empty());
        let service = self
            .telemetry
            .recorded_service(named.as_deref(), &commit.service)
            .await?;
        let versions = self.telemetry.sources().versions(&service.ids).await?;
        let mut seen = versions.iter().map(|seen| &seen.version);
        let version = stated
            .or_else(|| seen.find(|version| names_commit(version, commit)).cloned())
            .or_else(|| {
                versions
                    .iter()
                    .all(|seen| seen.version.is_empty())
                    .then(|| version_of(commit))
            });

        let taken = self
            .changes
            .deployed_commits(&service.environment, &service.name)
            .await?;
        let is_near = |it: &&Deployment| {
            (it.release.time - commit.time).abs() <= SAME_DEPLOYMENT
                && it.previous_version.is_some()
                && it.release.origin != Origin::Rollback
                && taken
                    .iter()
                    .all(|(id, sha)| *id != it.id || *sha == commit.sha)
                && match &version {
                    Some(version) => *version == it.release.version,
                    // A version with another commit's hash in it is another deployment.
                    None => {
                        sha_in(&it.release.version).is_none_or(|sha| commit.sha.starts_with(sha))
                    }
                }
        };
        let history = self.changes.history(&service).await?;
        let nearest = history
            .iter()
            .filter(is_near)
            .min_by_key(|it| (it.release.time - commit.time).abs());
        let id = match (nearest, version) {
            (Some(deployment), _) => Some(deployment.id.clone()),
            (None, None) if clock.data_time - commit.time < TELEMETRY_DELAY => None,
            (None, version) => Some(self.record(clock, commit, named, version).await?),
        };
        let commit = DeployedCommit {
            service: service.name,
            ..commit.clone()
        };
        self.changes.save_commit(&commit, id.as_ref()).await?;
        Ok(id)
    }

    /// Without a version it records a configuration change, which no rollback can take for a target.
    async fn record(
        &self,
        clock: Clock,
        commit: &DeployedCommit,
        environment: Option<String>,
        version: Option<String>,
    ) -> Result<DeploymentId> {
        let mut message = format!("Deploy commit {}", short_sha(commit));
        if commit.git_ref != commit.sha {
            message += &format!(" of {}", commit.git_ref);
        }
        let change = NewChange {
            kind: if version.is_some() {
                ChangeKind::Deploy
            } else {
                ChangeKind::Config
            },
            environment,
            release: Release {
                service: commit.service.clone(),
                version: version.unwrap_or_else(|| short_sha(commit)),
                time: commit.time.min(clock.data_time),
                message,
                author: commit.author.clone(),
                diff: None,
                origin: Origin::Reported,
            },
            is_dated: true,
            digest: fingerprint(&(&commit.sha, commit.time)),
        };
        Ok(self
            .changes
            .record(clock, &Actor::agent("GitHub"), change)
            .await?
            .id)
    }
}
