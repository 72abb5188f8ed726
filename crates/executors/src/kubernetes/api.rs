//! The requests that Sitrep makes to the Kubernetes API server.

use std::error::Error;

use http::StatusCode;
use kube::Client;
use kube::api::{GetParams, ListParams, Patch, PatchParams};
use kube::client::Body;
use kube::core::{Request, Selector};
use serde_json::Value;
use sitrep_http::{DEFAULT_TIMEOUT, innermost};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::client::{ClusterAddress, connect};
use super::mask::Secrets;
use super::object::{Kind, ObjectRef, REPLICA_SET, is_valid_name, text};
use crate::error::ExecutorError;
use crate::executor::SendOutcome;

const MAX_LISTED: u32 = 500;

#[derive(Debug)]
pub enum ApiError {
    /// The object or its kind does not exist.
    NotFound(ExecutorError),
    /// Sitrep's role, or an admission policy, does not allow the request.
    Forbidden(ExecutorError),
    /// The request was not sent, or the server refused it for another reason.
    NotApplied(ExecutorError),
    /// The server failed, redirected or did not answer, so a write may have been applied.
    OutcomeUnknown(ExecutorError),
}

impl From<ApiError> for ExecutorError {
    fn from(error: ApiError) -> ExecutorError {
        match error {
            ApiError::NotFound(error)
            | ApiError::Forbidden(error)
            | ApiError::NotApplied(error)
            | ApiError::OutcomeUnknown(error) => error,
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
    let reason = secrets.quote(object["message"].as_str().unwrap_or(text.trim()));
    let error = ExecutorError::new(format!("Kubernetes answered {}: {reason}", status.as_u16()));
    Err(match status {
        StatusCode::NOT_FOUND => ApiError::NotFound(error),
        StatusCode::FORBIDDEN => ApiError::Forbidden(error),
        status if status.is_client_error() => ApiError::NotApplied(error),
        _ => ApiError::OutcomeUnknown(error),
    })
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

/// Refuses a name that would change the meaning of a URL. Some names come from other objects' labels.
fn checked(name: &str) -> Result<&str, ApiError> {
    if is_valid_name(name) {
        return Ok(name);
    }
    Err(ApiError::NotFound(ExecutorError::new(format!(
        "{name:?} is not a valid Kubernetes name"
    ))))
}

fn resource(kind: Kind, namespace: &str) -> Result<Request, ApiError> {
    Ok(Request::new(format!(
        "/apis/{}/namespaces/{}/{}",
        kind.api_version,
        checked(namespace)?,
        kind.plural
    )))
}

/// Takes a read that Sitrep can do without. Gives `None` if the object does not exist, or Sitrep may not see it.
pub fn if_visible<T>(read: Result<T, ApiError>) -> Result<Option<T>, ExecutorError> {
    match read {
        Ok(found) => Ok(Some(found)),
        Err(ApiError::NotFound(_) | ApiError::Forbidden(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// One JSON patch to send.
pub struct PatchRequest<'a> {
    pub object: &'a ObjectRef,
    pub subresource: Option<&'a str>,
    pub payload: &'a str,
    /// What to mask if the server's error quotes the payload.
    pub secrets: Secrets,
}

impl<'a> PatchRequest<'a> {
    pub fn new(object: &'a ObjectRef, payload: &'a str) -> PatchRequest<'a> {
        let operations: Value = serde_json::from_str(payload).unwrap_or_default();
        PatchRequest {
            object,
            subresource: None,
            payload,
            secrets: Secrets::of([&operations]),
        }
    }
}

/// A client for one cluster. It connects on first use.
pub struct KubeApi {
    pub cluster: ClusterAddress,
    field_manager: String,
    client: OnceCell<Client>,
}

impl KubeApi {
    pub fn new(cluster: ClusterAddress) -> KubeApi {
        KubeApi::with_field_manager(cluster, sitrep_model::FIELD_MANAGER.to_owned())
    }

    pub fn with_field_manager(cluster: ClusterAddress, field_manager: String) -> KubeApi {
        KubeApi {
            cluster,
            field_manager,
            client: OnceCell::new(),
        }
    }

    pub async fn get(&self, object: &ObjectRef) -> Result<Value, ApiError> {
        let request = resource(object.kind, &object.namespace)?
            .get(checked(&object.name)?, &GetParams::default());
        self.read(request.map_err(not_sent)?).await
    }

    pub async fn list(&self, kind: Kind, namespace: &str) -> Result<Vec<Value>, ApiError> {
        self.list_with(kind, namespace, &ListParams::default().limit(MAX_LISTED))
            .await
    }

    /// Lists the ReplicaSets that match a workload's labels. The labels only keep the list short: the caller must
    /// still check who owns each.
    pub async fn replica_sets(&self, workload: &Value) -> Result<Vec<Value>, ApiError> {
        let labels = workload["spec"]["selector"]["matchLabels"]
            .as_object()
            .into_iter()
            .flatten();
        let selector: Selector = labels
            .map(|(key, value)| (key.clone(), text(value).to_owned()))
            .collect();
        let namespace = text(&workload["metadata"]["namespace"]);
        let params = ListParams::default().labels_from(&selector);
        self.list_with(REPLICA_SET, namespace, &params).await
    }

    /// Sends a patch once, byte for byte. `recheck` is awaited only if the server rejects it, to find out why: the
    /// server reports a failed `test` operation like any other invalid patch.
    pub async fn patch<T>(
        &self,
        patch: PatchRequest<'_>,
        recheck: impl Future<Output = Result<T, SendOutcome>>,
    ) -> Result<(), SendOutcome> {
        match self.send_patch(patch).await {
            Ok(()) => Ok(()),
            Err(ApiError::OutcomeUnknown(error)) => Err(SendOutcome::Unanswered(error.to_string())),
            Err(error) => {
                recheck.await?;
                Err(ExecutorError::from(error).into())
            }
        }
    }

    async fn send_patch(&self, patch: PatchRequest<'_>) -> Result<(), ApiError> {
        // kube builds the URL. Its body is replaced, so that no serialiser touches the approved bytes.
        let params = PatchParams {
            field_manager: Some(self.field_manager.clone()),
            ..Default::default()
        };
        let resource = resource(patch.object.kind, &patch.object.namespace)?;
        let name = checked(&patch.object.name)?;
        let empty = Patch::Merge(());
        let request = match patch.subresource {
            Some(subresource) => resource.patch_subresource(subresource, name, &params, &empty),
            None => resource.patch(name, &params, &empty),
        };
        let mut request = request.map_err(not_sent)?;
        *request.body_mut() = patch.payload.as_bytes().to_vec();
        request.headers_mut().insert(
            "content-type",
            http::HeaderValue::from_static("application/json-patch+json"),
        );
        self.send(request, &patch.secrets).await?;
        Ok(())
    }

    async fn list_with(
        &self,
        kind: Kind,
        namespace: &str,
        params: &ListParams,
    ) -> Result<Vec<Value>, ApiError> {
        let request = resource(kind, namespace)?.list(params);
        let mut list = self.read(request.map_err(not_sent)?).await?;
        Ok(serde_json::from_value(list["items"].take()).unwrap_or_default())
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
        let ClusterAddress {
            kubeconfig,
            context,
        } = &self.cluster;
        connect(kubeconfig.as_deref(), context.as_deref())
            .await
            .map_err(not_sent)
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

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
            assert_matches!(read(422, body), Err(ApiError::NotApplied(_)));
        }
        assert!(read(200, "{}").is_ok());
        assert_matches!(read(200, "<html>"), Err(ApiError::OutcomeUnknown(_)));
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
