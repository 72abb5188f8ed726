//! The executor for Cloudflare Workers, where a rollback is a new deployment of an earlier version.

mod history;

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sitrep_http::{DEFAULT_TIMEOUT, Secret};
use sitrep_model::{DeploymentState, Rollback, RollbackCommand};

use crate::error::ExecutorError;
use crate::executor::{Executor, ExecutorSettings, PreparedCommand, Progress, SendOutcome, moved};
use history::{Deployment, History, Version};

const DEFAULT_API: &str = "https://api.cloudflare.com/client/v4";
/// Cloudflare's error code for a version whose secrets have changed since it ran.
const SECRETS_CHANGED: i64 = 10220;
/// Cloudflare deploys only this many of a Worker's most recent versions.
const DEPLOYABLE_VERSIONS: usize = 100;
const MAX_DEPLOYMENTS: usize = 200;
const PAGE_SIZE: usize = 50;
const MAX_PAGES: u64 = 20;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CloudflareSettings {
    account_id: String,
    script: String,
    token: Secret,
    api: Option<String>,
}

impl ExecutorSettings for CloudflareSettings {
    const NAME: &str = "cloudflare";

    fn build(&self) -> Result<Arc<dyn Executor>, String> {
        let api = sitrep_http::address(self.api.as_deref().unwrap_or(DEFAULT_API))?;
        let url_under = |collection: &str| {
            let segments = [
                "accounts",
                self.account_id.as_str(),
                "workers",
                collection,
                self.script.as_str(),
            ];
            sitrep_http::joined(&api, &segments)
        };
        Ok(Arc::new(Cloudflare {
            script: self.script.clone(),
            script_url: url_under("scripts"),
            worker_url: url_under("workers"),
            token: self.token.reveal()?,
            client: sitrep_http::client(DEFAULT_TIMEOUT)?,
        }))
    }
}

struct Cloudflare {
    script: String,
    /// The API lists deployments under the script, and versions under the Worker.
    script_url: Url,
    worker_url: Url,
    token: String,
    client: Client,
}

impl Cloudflare {
    async fn get(&self, url: &str) -> Result<Value, ExecutorError> {
        let request = self.client.get(url).bearer_auth(&self.token);
        let response = request.send().await.map_err(no_response)?;
        let status = response.status();
        let text = sitrep_http::text_of(response).await.map_err(no_response)?;
        let body: Value = serde_json::from_str(&text).unwrap_or_default();
        if body["success"] != true {
            return Err(ExecutorError::new(describe_failure(status, &body)));
        }
        Ok(body)
    }

    /// Reads pages of the list at `url` until it ends or `is_enough` holds. `pointer` locates the list in a response.
    async fn list<T: DeserializeOwned>(
        &self,
        url: &str,
        pointer: &str,
        is_enough: fn(&[T]) -> bool,
    ) -> Result<Vec<T>, ExecutorError> {
        let mut items = Vec::new();
        let mut seen_ids = Vec::new();
        for page in 1..=MAX_PAGES {
            let body = self
                .get(&format!("{url}?page={page}&per_page={PAGE_SIZE}"))
                .await?;
            let Some(listed) = body.pointer(pointer).and_then(Value::as_array) else {
                return Err(ExecutorError::new(
                    "Cloudflare's answer was not as expected: it has no list",
                ));
            };
            let count_before = items.len();
            for item in listed {
                // An item that is added meanwhile pushes one that was already read onto the next page.
                if !seen_ids.contains(&item["id"]) {
                    seen_ids.push(item["id"].clone());
                    items.push(T::deserialize(item).map_err(unexpected_answer)?);
                }
            }
            let total_pages = body["result_info"]["total_pages"].as_u64();
            let has_ended =
                items.len() == count_before || total_pages.is_some_and(|total| page >= total);
            if has_ended || is_enough(&items) {
                break;
            }
        }
        Ok(items)
    }

    /// Lists deployments, newest first.
    async fn deployments(
        &self,
        is_enough: fn(&[Deployment]) -> bool,
    ) -> Result<Vec<Deployment>, ExecutorError> {
        let url = format!("{}/deployments", self.script_url);
        self.list(&url, "/result/deployments", is_enough).await
    }

    async fn live_deployment(&self) -> Result<Option<Deployment>, ExecutorError> {
        let first_page = self.deployments(|_| true).await?;
        Ok(first_page.into_iter().next())
    }

    async fn deployable_versions(&self) -> Result<Vec<Version>, ExecutorError> {
        // The API promises no order, so reading stops early only if the newest come first.
        let has_newest = |versions: &[Version]| {
            versions.len() >= DEPLOYABLE_VERSIONS
                && versions.is_sorted_by_key(|version| Reverse(version.number))
        };
        let url = format!("{}/versions", self.worker_url);
        let mut versions = self.list::<Version>(&url, "/result", has_newest).await?;
        versions.sort_by_key(|version| Reverse(version.number));
        versions.truncate(DEPLOYABLE_VERSIONS);
        Ok(versions)
    }

    /// Describes the deployment that has happened since `command` was drafted, if there has been one.
    async fn newer_deployment(
        &self,
        command: &RollbackCommand,
    ) -> Result<Option<String>, ExecutorError> {
        // The whole history takes several requests, which would widen the gap between this look and the write.
        let live = self.live_deployment().await?;
        if live.is_some_and(|live| live.id == command.live.id) {
            return Ok(None);
        }
        Ok(moved(command, &self.history().await?.state))
    }

    async fn history(&self) -> Result<History, ExecutorError> {
        let deployments = self
            .deployments(|read| read.len() >= MAX_DEPLOYMENTS)
            .await?;
        let deployable = self.deployable_versions().await?;
        History::new(&deployments, &deployable)
            .ok_or_else(|| ExecutorError::new(format!("{} has never been deployed", self.script)))
    }
}

#[async_trait]
impl Executor for Cloudflare {
    fn name(&self) -> &str {
        CloudflareSettings::NAME
    }

    fn address(&self) -> String {
        format!("{} {}", self.script_url, self.script)
    }

    fn keeps_history(&self) -> bool {
        true
    }

    async fn inspect(&self, _service: &str) -> Result<Option<DeploymentState>, ExecutorError> {
        Ok(Some(self.history().await?.state))
    }

    async fn prepare(
        &self,
        rollback: &Rollback,
        live: &DeploymentState,
    ) -> Result<PreparedCommand, ExecutorError> {
        let history = self.history().await?;
        if history.state.id != live.id {
            return Err(ExecutorError::deployed_meanwhile());
        }
        let version_id = history
            .target_id(&rollback.to_version)
            .ok_or_else(ExecutorError::deployed_meanwhile)?;
        let payload = json!({
            "strategy": "percentage",
            "versions": [{ "version_id": version_id, "percentage": 100 }],
            "annotations": { "workers/message": format!("Sitrep: rollback of deployment {}", live.id) },
        });
        let destination = format!("the deployments of the Worker {}", self.script);
        Ok(PreparedCommand {
            destination,
            payload: payload.to_string(),
        })
    }

    async fn send(&self, _key: &str, command: &RollbackCommand) -> SendOutcome {
        // The API has no conditional write, so reading just before is the only guard against a concurrent deployment.
        match self.newer_deployment(command).await {
            Ok(None) => {}
            Ok(Some(change)) => return SendOutcome::Overtaken(change),
            Err(error) => return SendOutcome::Refused(format!("{error} Nothing was sent.")),
        }

        let request = self
            .client
            .post(format!("{}/deployments", self.script_url))
            .bearer_auth(&self.token)
            .header("content-type", "application/json")
            .body(command.payload.clone());
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => return SendOutcome::from_request_error("Cloudflare", error),
        };
        let status = response.status();
        let text = sitrep_http::text_of(response).await.unwrap_or_default();
        let body: Value = serde_json::from_str(&text).unwrap_or_default();
        match body["result"]["id"].as_str() {
            Some(id) if body["success"] == true => {
                SendOutcome::Done(describe_replacement(id, command))
            }
            _ if status.is_client_error() => SendOutcome::Refused(describe_failure(status, &body)),
            _ => SendOutcome::Unanswered(describe_failure(status, &body)),
        }
    }

    async fn progress(&self, command: &RollbackCommand) -> Result<Option<Progress>, ExecutorError> {
        let payload: Value = serde_json::from_str(&command.payload).unwrap_or_default();
        let Some(current) = self.live_deployment().await? else {
            return Ok(None);
        };
        let progress = match current.sole_version_id() {
            Some(id) if payload["versions"][0]["version_id"] == id => {
                Progress::Done(describe_replacement(&current.id, command))
            }
            _ => Progress::Elsewhere(format!("Cloudflare deployment {} is live.", current.id)),
        };
        Ok(Some(progress))
    }
}

fn no_response(error: reqwest::Error) -> ExecutorError {
    let error = error.without_url();
    ExecutorError::new(format!(
        "Cloudflare did not answer: {}",
        sitrep_http::describe(&error)
    ))
    .with_source(error)
}

fn unexpected_answer(error: serde_json::Error) -> ExecutorError {
    ExecutorError::new(format!("Cloudflare's answer was not as expected: {error}"))
        .with_source(error)
}

fn describe_replacement(deployment_id: &str, command: &RollbackCommand) -> String {
    format!(
        "Cloudflare deployment {deployment_id} replaced {}.",
        command.live.id
    )
}

fn describe_failure(status: StatusCode, body: &Value) -> String {
    let errors: Vec<String> = body["errors"]
        .as_array()
        .into_iter()
        .flatten()
        .map(describe_api_error)
        .collect();
    format!("Cloudflare answered {status}. {}", errors.join(" "))
}

fn describe_api_error(error: &Value) -> String {
    let mut text = format!(
        "{} (code {}).",
        error["message"].as_str().unwrap_or_default(),
        error["code"]
    );
    if error["code"] == SECRETS_CHANGED {
        text.push_str(" Sitrep never forces that: use wrangler if you mean it.");
    }
    text
}
