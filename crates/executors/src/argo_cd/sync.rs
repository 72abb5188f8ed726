//! Pauses and resumes an Application's automated sync. Older servers ignore `automated.enabled`, so the pause removes
//! `automated`, and keeps it in an annotation.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::history::{entries, live_revision};
use super::revision::Revision;
use super::{ArgoCdSettings, parents};
use crate::error::ExecutorError;
use crate::executor::ExecutorSettings;
use crate::gitops::{Controller, Risk, changed_warning, unchanged_warning};
use crate::kubernetes::api::KubeApi;
use crate::kubernetes::patch::GuardedPatch;

pub const SYNC_POLICY: &str = "/spec/syncPolicy";
pub const AUTOMATED: &str = "/spec/syncPolicy/automated";

pub fn is_automated(application: &Value) -> bool {
    let automated = &application["spec"]["syncPolicy"]["automated"];
    automated.is_object() && automated["enabled"] != false
}

/// Returns the sync policy as it is once sync is paused. Argo CD removes an empty policy, so that one is null.
pub fn paused_policy(application: &Value) -> Value {
    let mut policy = application["spec"]["syncPolicy"].clone();
    if is_automated(application)
        && let Some(fields) = policy.as_object_mut()
    {
        fields.shift_remove("automated");
        if fields.values().all(|it| it.is_null() || *it == json!([])) {
            return Value::Null;
        }
    }
    policy
}

pub struct ArgoCd;

#[async_trait]
impl Controller for ArgoCd {
    const EXECUTOR: &str = ArgoCdSettings::NAME;
    const PRODUCT: &str = "Argo CD";

    fn is_syncing(&self, application: &Value) -> bool {
        is_automated(application)
    }

    fn pause(&self, application: &Value, patch: &mut GuardedPatch) -> Value {
        patch.test_unchanged(SYNC_POLICY);
        if paused_policy(application).is_null() {
            patch.remove(SYNC_POLICY);
        } else {
            patch.remove(AUTOMATED);
        }
        json!({
            "automated": application.pointer(AUTOMATED),
            "revision": live_revision(application).map(|live| live.label()),
        })
    }

    async fn resume(
        &self,
        _api: &KubeApi,
        application: &Value,
        note: &Value,
        patch: &mut GuardedPatch,
    ) -> Result<Option<String>, ExecutorError> {
        let automated = note["automated"].clone();
        if application.pointer(AUTOMATED).is_some() || !automated.is_object() {
            return Ok(None);
        }
        let desired = Revision::desired(application);
        if desired.is_complete() {
            for pointer in desired.desired_pointers() {
                patch.test_unchanged(&pointer);
            }
        }
        patch.test_unchanged(SYNC_POLICY);
        if application.pointer(SYNC_POLICY).is_some() {
            patch.add(AUTOMATED, automated);
        } else {
            patch.add(SYNC_POLICY, json!({ "automated": automated }));
        }
        Ok(Some(resume_warning(application, note, &desired)))
    }

    async fn risks(&self, api: &KubeApi, application: &Value) -> Result<Vec<Risk>, ExecutorError> {
        let mut risks = parents::risks(api, application).await?;
        if application["operation"].is_object() {
            risks.push(Risk::Possible(
                "A sync of the Application is under way, and a pause does not stop it. If it retries, it undoes the \
                 rollback. End it with argocd app terminate-op."
                    .to_owned(),
            ));
        }
        Ok(risks)
    }
}

fn resume_warning(application: &Value, note: &Value, desired: &Revision) -> String {
    if !desired.is_complete() {
        return "Argo CD does not know the source's revision. If that is still the one that was rolled back, resuming \
                deploys it again."
            .to_owned();
    }
    let label = desired.label();
    // During the pause, a newer revision can have been synced by hand and rolled back in its turn.
    let was_replaced = match entries(application) {
        [.., previous, live] => {
            Revision::of(previous).label() == label && Revision::of(live).label() != label
        }
        _ => false,
    };
    if note["revision"] == label || was_replaced {
        unchanged_warning(&label)
    } else {
        changed_warning(&label)
    }
}
