//! Suspends and resumes a Kustomization or a HelmRelease.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{FluxSettings, source};
use crate::error::ExecutorError;
use crate::executor::ExecutorSettings;
use crate::gitops::{Controller, Risk, changed_warning, unchanged_warning};
use crate::kubernetes::api::KubeApi;
use crate::kubernetes::manager::Manager;
use crate::kubernetes::object::{items, text};
use crate::kubernetes::patch::GuardedPatch;

const SUSPEND: &str = "/spec/suspend";
/// It changes with the spec, so testing it guards values without quoting them.
const GENERATION: &str = "/metadata/generation";
/// Puts the source's revision in the payload, so that an approval to resume holds for that revision alone.
const RESUMED_ANNOTATION: &str = "sitrep/resumed-revision";

pub struct Flux;

#[async_trait]
impl Controller for Flux {
    const EXECUTOR: &str = FluxSettings::NAME;
    const PRODUCT: &str = "Flux";

    fn is_syncing(&self, resource: &Value) -> bool {
        resource["spec"]["suspend"] != true
    }

    fn pause(&self, resource: &Value, patch: &mut GuardedPatch) -> Value {
        patch.test_unchanged(GENERATION);
        patch.add(SUSPEND, json!(true));
        // Suspending makes a generation of its own.
        let generation = resource["metadata"]["generation"].as_u64().unwrap_or(0) + 1;
        json!({ "generation": generation })
    }

    async fn resume(
        &self,
        api: &KubeApi,
        resource: &Value,
        note: &Value,
        patch: &mut GuardedPatch,
    ) -> Result<Option<String>, ExecutorError> {
        patch.test_unchanged(GENERATION);
        patch.remove(SUSPEND);
        let Some(revision) = source::revision(api, resource).await? else {
            return Ok(Some(
                "Sitrep cannot read the source. If it still has the version that was rolled back, resuming deploys \
                 that again."
                    .to_owned(),
            ));
        };
        patch.add_annotation(RESUMED_ANNOTATION, &revision);
        let warning = if !source::was_last_attempted(resource, &revision) {
            changed_warning(&revision)
        } else if note["generation"] != resource["metadata"]["generation"] {
            let kind = text(&resource["kind"]);
            changed_warning(&format!("{revision} with the {kind}'s changed settings"))
        } else {
            unchanged_warning(&revision)
        };
        Ok(Some(warning))
    }

    async fn risks(&self, _api: &KubeApi, resource: &Value) -> Result<Vec<Risk>, ExecutorError> {
        let Some(Manager::Kustomization { namespace, name }) = Manager::kustomization(resource)
        else {
            return Ok(Vec::new());
        };
        if !self.is_syncing(resource) || !is_suspend_in_git(resource) {
            return Ok(Vec::new());
        }
        let kind = text(&resource["kind"]);
        Ok(vec![Risk::Certain(format!(
            "The parent Kustomization {namespace}/{name} sets spec.suspend on this {kind}, and would resume it. \
             Remove suspend: false from the {kind} in Git."
        ))])
    }
}

/// A parent applies on the server, so it puts back only the fields that its manifest has.
fn is_suspend_in_git(resource: &Value) -> bool {
    items(&resource["metadata"]["managedFields"])
        .iter()
        .filter(|entry| entry["manager"] == "kustomize-controller" && entry["operation"] == "Apply")
        .any(|entry| entry["fieldsV1"]["f:spec"]["f:suspend"].is_object())
}
