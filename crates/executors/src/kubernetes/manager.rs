//! Recognises the tool that deploys an object, and that would undo a change made behind its back.

use serde_json::Value;

use super::object::{annotation, items, label, text};
use crate::error::ExecutorError;

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const ARGO_CD_LABEL: &str = "argocd.argoproj.io/instance";
/// Argo CD tracked by this label before version 3. Most charts set it too, so alone it proves nothing.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
const ARGO_CD_FIELD_MANAGERS: [&str; 2] = ["argocd-controller", "argocd-application-controller"];

#[derive(Clone, Debug, PartialEq)]
pub enum Manager {
    /// An Application outside Argo CD's own namespace is named `NAMESPACE_NAME`.
    ArgoCd {
        application: String,
    },
    Kustomization {
        namespace: String,
        name: String,
    },
    HelmRelease {
        namespace: String,
        name: String,
    },
    Helm {
        namespace: String,
        release: String,
    },
}

impl Manager {
    pub fn of(object: &Value) -> Option<Manager> {
        argo_cd(object)
            .or_else(|| Manager::helm_release(|key| label(object, key)))
            .or_else(|| Manager::kustomization(object))
            .or_else(|| helm(object))
    }

    /// Recognises the labels that Flux adds to all objects of a HelmRelease.
    pub fn helm_release<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Option<Manager> {
        Some(Manager::HelmRelease {
            namespace: label("helm.toolkit.fluxcd.io/namespace")?.to_owned(),
            name: label("helm.toolkit.fluxcd.io/name")?.to_owned(),
        })
    }

    /// Recognises an object that a Kustomization applies, unless the object opts out.
    pub fn kustomization(object: &Value) -> Option<Manager> {
        let is_set = |key: &str, wanted: &str| {
            let key = format!("kustomize.toolkit.fluxcd.io/{key}");
            let value = annotation(object, &key).or(label(object, &key));
            value.is_some_and(|value| value.eq_ignore_ascii_case(wanted))
        };
        if is_set("reconcile", "disabled")
            || is_set("ssa", "ignore")
            || is_set("ssa", "ifnotpresent")
        {
            return None;
        }
        Some(Manager::Kustomization {
            namespace: label(object, "kustomize.toolkit.fluxcd.io/namespace")?.to_owned(),
            name: label(object, "kustomize.toolkit.fluxcd.io/name")?.to_owned(),
        })
    }

    /// Checks whether this manager, as found on an object, is the one that the settings name.
    pub fn is(&self, configured: &Manager) -> bool {
        match (self, configured) {
            (Manager::ArgoCd { application: found }, Manager::ArgoCd { application }) => {
                split_application(found).1 == application
            }
            _ => self == configured,
        }
    }

    /// Explains why a `kind` cannot be changed directly, with the settings to use. `workload` is its own table.
    pub fn refusal(&self, kind: &str, workload: &str) -> ExecutorError {
        let flux = |resource: &str, key: &str, namespace: &str, name: &str| {
            format!(
                "The Flux {resource} {namespace}/{name} manages this {kind}, and would undo the rollback. \
                 Use the executor flux = {{ namespace = {namespace:?}, {key} = {name:?}, {workload} }}"
            )
        };
        ExecutorError::new(match self {
            Manager::ArgoCd { application } => {
                let (namespace, name) = split_application(application);
                let namespace = namespace.unwrap_or("argocd");
                format!(
                    "The Argo CD Application {name} manages this {kind}, and would undo the rollback. \
                     Use the executor argo_cd = {{ namespace = {namespace:?}, application = {name:?} }}, \
                     and add {workload} to it to roll back this {kind} alone"
                )
            }
            Manager::Kustomization { namespace, name } => {
                flux("Kustomization", "kustomization", namespace, name)
            }
            Manager::HelmRelease { namespace, name } => {
                flux("HelmRelease", "helm_release", namespace, name)
            }
            Manager::Helm { namespace, release } => format!(
                "The Helm release {namespace}/{release} manages this {kind}, and its next upgrade would conflict \
                 with the rollback. Use the executor helm = {{ namespace = {namespace:?}, release = {release:?} }}"
            ),
        })
    }
}

/// Splits the name by which Argo CD tracks an Application into its namespace, if it has one, and its name.
pub fn split_application(tracked: &str) -> (Option<&str>, &str) {
    match tracked.split_once('_') {
        Some((namespace, name)) => (Some(namespace), name),
        None => (None, tracked),
    }
}

fn argo_cd(object: &Value) -> Option<Manager> {
    let application = tracked_by_annotation(object).or_else(|| tracked_by_label(object))?;
    Some(Manager::ArgoCd {
        application: application.to_owned(),
    })
}

/// Reads `APPLICATION:GROUP/KIND:NAMESPACE/NAME`. Argo CD ignores an id that was copied from another object.
fn tracked_by_annotation(object: &Value) -> Option<&str> {
    let (application, tracked) = annotation(object, TRACKING_ID)?.split_once(':')?;
    let metadata = &object["metadata"];
    let own_id = format!(
        "/{}:{}/{}",
        text(&object["kind"]),
        text(&metadata["namespace"]),
        text(&metadata["name"])
    );
    tracked.ends_with(&own_id).then_some(application)
}

fn tracked_by_label(object: &Value) -> Option<&str> {
    if let Some(application) = label(object, ARGO_CD_LABEL) {
        return Some(application);
    }
    let is_written_by_argo_cd = items(&object["metadata"]["managedFields"])
        .iter()
        .any(|entry| ARGO_CD_FIELD_MANAGERS.contains(&text(&entry["manager"])));
    if is_written_by_argo_cd {
        label(object, INSTANCE_LABEL)
    } else {
        None
    }
}

/// Only a release sets these annotations. `helm template` leaves them out, but not the label `managed-by`.
fn helm(object: &Value) -> Option<Manager> {
    Some(Manager::Helm {
        namespace: annotation(object, "meta.helm.sh/release-namespace")?.to_owned(),
        release: annotation(object, "meta.helm.sh/release-name")?.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manager(mut metadata: Value) -> Option<Manager> {
        metadata["namespace"] = json!("shop");
        metadata["name"] = json!("cart");
        Manager::of(&json!({ "kind": "Deployment", "metadata": metadata }))
    }

    #[test]
    fn a_look_alike_has_no_manager() {
        let flux = json!({ "kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system" });
        assert!(manager(json!({ "labels": flux })).is_some());
        for metadata in [
            json!({ "labels": { INSTANCE_LABEL: "shop", "app.kubernetes.io/managed-by": "Helm" } }),
            json!({ "annotations": { "argocd.argoproj.io/sync-wave": "1" } }),
            json!({ "annotations": { TRACKING_ID: "shop:apps/Deployment:shop/checkout" } }),
            json!({ "labels": flux, "annotations": { "kustomize.toolkit.fluxcd.io/reconcile": "disabled" } }),
        ] {
            assert_eq!(manager(metadata.clone()), None, "{metadata}");
        }
    }

    #[test]
    fn argo_cd_is_recognised_by_each_way_of_tracking() {
        let configured = Manager::ArgoCd {
            application: "shop".to_owned(),
        };
        for metadata in [
            json!({ "annotations": { TRACKING_ID: "team_shop:apps/Deployment:shop/cart" } }),
            json!({ "labels": { ARGO_CD_LABEL: "shop" } }),
            json!({ "labels": { INSTANCE_LABEL: "shop" }, "managedFields": [{ "manager": "argocd-controller" }] }),
        ] {
            let found = manager(metadata.clone());
            assert!(found.is_some_and(|it| it.is(&configured)), "{metadata}");
        }
    }
}
