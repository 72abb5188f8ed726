//! Finds the revision that a Kustomization or a HelmRelease would deploy. While one is suspended, only its source knows.

use serde_json::Value;

use crate::error::ExecutorError;
use crate::kubernetes::api::{KubeApi, if_visible};
use crate::kubernetes::object::{Kind, ObjectRef, text};

const API_VERSION: &str = "source.toolkit.fluxcd.io/v1";
const HELM_CHART: Kind = Kind::new(API_VERSION, "HelmChart", "helmcharts");
const SOURCE_KINDS: [Kind; 4] = [
    Kind::new(API_VERSION, "GitRepository", "gitrepositories"),
    Kind::new(API_VERSION, "OCIRepository", "ocirepositories"),
    Kind::new(API_VERSION, "Bucket", "buckets"),
    HELM_CHART,
];

fn source_of(resource: &Value) -> Option<ObjectRef> {
    let spec = &resource["spec"];
    let Some(reference) = spec.get("sourceRef").or(spec.get("chartRef")) else {
        // For a chart that is given inline, Flux makes a HelmChart.
        let (namespace, name) = text(&resource["status"]["helmChart"]).split_once('/')?;
        return Some(HELM_CHART.named(namespace, name));
    };
    let kind = SOURCE_KINDS
        .iter()
        .find(|kind| reference["kind"] == kind.name)?;
    let namespace = reference
        .get("namespace")
        .unwrap_or(&resource["metadata"]["namespace"]);
    Some(kind.named(text(namespace), text(&reference["name"])))
}

/// Returns the newest revision of a resource's source, or `None` if Sitrep cannot see it.
pub async fn revision(api: &KubeApi, resource: &Value) -> Result<Option<String>, ExecutorError> {
    let Some(source) = source_of(resource) else {
        return Ok(None);
    };
    let source = if_visible(api.get(&source).await)?.unwrap_or_default();
    let revision = source["status"]["artifact"]["revision"].as_str();
    Ok(revision.map(str::to_owned))
}

/// Checks whether `revision` is the last that a resource tried to deploy.
pub fn was_last_attempted(resource: &Value, revision: &str) -> bool {
    let status = &resource["status"];
    // A chart from an OCI repository is recorded by its version, and its source's revision ends in its digest.
    let has_same_digest = status["lastAttemptedRevisionDigest"]
        .as_str()
        .is_some_and(|digest| revision.ends_with(digest));
    status["lastAttemptedRevision"] == revision || has_same_digest
}
