//! The requests that Sitrep makes to the Kubernetes API server.

use std::error::Error;
use std::path::PathBuf;

use http::StatusCode;
use kube::Client;
use kube::api::{GetParams, ListParams, Patch, PatchParams};
use kube::client::Body;
use kube::core::{Request, Selector};
use serde::Deserialize;
use serde_json::Value;
use sitrep_http::{DEFAULT_TIMEOUT, innermost};
use sitrep_model::format::clip;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::client::connect;
use super::mask::Secrets;
use crate::error::ExecutorError;

const MAX_QUOTED_CHARS: usize = 500;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KubernetesSettings {
    pub namespace: String,
    pub deployment: String,
    /// If absent, Sitrep uses the service account of its own pod.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug)]
pub enum ApiError {
    /// The request was not sent, or the server refused it.
    NotApplied(ExecutorError),
    /// The server failed, redirected or did not answer, so a write may have been applied.
    OutcomeUnknown(ExecutorError),
}

impl From<ApiError> for ExecutorError {
    fn from(error: ApiError) -> ExecutorError {
        match error {
            ApiError::NotApplied(error) | ApiError::OutcomeUnknown(error) => error,
        }
    }
}

/// Reads the object in a response. An error can quote the request, so `secrets` are masked in it.
fn read_response(status: StatusCode, body: &[u8], secrets: &Secrets) -> Result<Value, ApiError> {
    let object = serde_json::from_slice::<Value>(body);
    if status.is_success() {
        return object.map_err(|error| no_response("its reply is not JSON".to_owned(), error));
    }
    let object = object.unwrap_or_default();
    let text = String::from_utf8_lossy(body);
    let reason = secrets.mask_message(object["message"].as_str().unwrap_or(text.trim()));
    let error = ExecutorError::new(format!(
        "Kubernetes answered {}: {}",
        status.as_u16(),
        clip(&reason, MAX_QUOTED_CHARS)
    ));
    if status.is_client_error() {
        Err(ApiError::NotApplied(error))
    } else {
        Err(ApiError::OutcomeUnknown(error))
    }
}

fn no_response(reason: String, source: impl Error + Send + Sync + 'static) -> ApiError {
    ApiError::OutcomeUnknown(
        ExecutorError::new(format!("Kubernetes did not answer: {reason}")).with_source(source),
    )
}

fn not_sent(error: impl Error + Send + Sync + 'static) -> ApiError {
    ApiError::NotApplied(
        ExecutorError::new(format!("Kubernetes cannot be asked: {error}")).with_source(error),
    )
}

/// A client for one Deployment. It connects on first use.
pub struct DeploymentApi {
    pub settings: KubernetesSettings,
    client: OnceCell<Client>,
}

impl DeploymentApi {
    pub fn new(settings: KubernetesSettings) -> DeploymentApi {
        DeploymentApi {
            settings,
            client: OnceCell::new(),
        }
    }

    pub async fn get(&self) -> Result<Value, ApiError> {
        let request = self
            .resource("deployments")
            .get(&self.settings.deployment, &GetParams::default());
        self.read(request.map_err(not_sent)?).await
    }

    /// Lists the ReplicaSets that match a Deployment's labels. The labels only keep the list short: the caller must
    /// still check who owns each.
    pub async fn replica_sets(&self, deployment: &Value) -> Result<Vec<Value>, ApiError> {
        let labels = deployment["spec"]["selector"]["matchLabels"]
            .as_object()
            .into_iter()
            .flatten();
        let selector: Selector = labels
            .map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().to_owned()))
            .collect();
        let request = self
            .resource("replicasets")
            .list(&ListParams::default().labels_from(&selector));
        let mut list = self.read(request.map_err(not_sent)?).await?;
        Ok(serde_json::from_value(list["items"].take()).unwrap_or_default())
    }

    /// Sends `json_patch` to the Deployment, byte for byte.
    pub async fn patch(&self, json_patch: &str) -> Result<(), ApiError> {
        // kube builds the URL. Its body is replaced, so that no serialiser touches the approved bytes.
        let params = PatchParams {
            field_manager: Some(sitrep_model::FIELD_MANAGER.to_owned()),
            ..Default::default()
        };
        let request = self.resource("deployments").patch(
            &self.settings.deployment,
            &params,
            &Patch::Merge(()),
        );
        let mut request = request.map_err(not_sent)?;
        *request.body_mut() = json_patch.as_bytes().to_vec();
        request.headers_mut().insert(
            "content-type",
            http::HeaderValue::from_static("application/json-patch+json"),
        );
        let operations: Value = serde_json::from_str(json_patch).map_err(not_sent)?;
        self.send(request, &Secrets::of([&operations])).await?;
        Ok(())
    }

    fn resource(&self, plural: &str) -> Request {
        Request::new(format!(
            "/apis/apps/v1/namespaces/{}/{plural}",
            self.settings.namespace
        ))
    }

    async fn read(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        self.send(request, &Secrets::default()).await
    }

    async fn send(
        &self,
        request: http::Request<Vec<u8>>,
        secrets: &Secrets,
    ) -> Result<Value, ApiError> {
        let client = self.client.get_or_try_init(|| self.connect()).await?;
        // kube's own `request` takes a redirect for a success, and logs the bodies of errors.
        let exchange = async {
            let response = client.send(request.map(Body::from)).await?;
            let status = response.status();
            let body = response.into_body().collect_bytes().await?;
            Ok::<_, kube::Error>((status, body))
        };
        match timeout(DEFAULT_TIMEOUT, exchange).await {
            Ok(Ok((status, body))) => read_response(status, &body, secrets),
            Ok(Err(error)) => Err(no_response(innermost(&error), error)),
            Err(elapsed) => Err(no_response("it timed out".to_owned(), elapsed)),
        }
    }

    async fn connect(&self) -> Result<Client, ApiError> {
        let KubernetesSettings {
            kubeconfig,
            context,
            ..
        } = &self.settings;
        connect(kubeconfig.as_deref(), context.as_deref())
            .await
            .map_err(not_sent)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_client_error_proves_that_a_write_was_not_applied() {
        let read = |status: u16, body: &str| {
            let status = StatusCode::from_u16(status).unwrap();
            read_response(status, body.as_bytes(), &Secrets::default())
        };
        for body in ["{}", "<html>", ""] {
            for status in [301, 303, 307, 500, 504] {
                let outcome = read(status, body);
                assert!(
                    matches!(outcome, Err(ApiError::OutcomeUnknown(_))),
                    "{status} {body}"
                );
            }
            assert!(matches!(read(422, body), Err(ApiError::NotApplied(_))));
        }
        assert!(read(200, "{}").is_ok());
        assert!(matches!(
            read(200, "<html>"),
            Err(ApiError::OutcomeUnknown(_))
        ));
    }

    #[test]
    fn an_error_that_quotes_a_value_keeps_it_out_of_its_message_and_its_source() {
        let container = json!({ "env": [{ "name": "TOKEN", "value": "hunter2" }] });
        let body = json!({ "code": 400, "message": "denied: TOKEN is hunter2" }).to_string();
        let outcome = read_response(
            StatusCode::BAD_REQUEST,
            body.as_bytes(),
            &Secrets::of([&container]),
        );
        let error = ExecutorError::from(outcome.unwrap_err());
        assert_eq!(
            error.to_string(),
            "Kubernetes answered 400: denied: TOKEN is [masked]"
        );
        assert!(error.source().is_none());
    }
}
