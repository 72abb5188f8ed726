//! Finds out whether an ApplicationSet, or a parent Application, would turn an Application's automated sync on again.

use serde_json::Value;

use super::APPLICATION;
use super::sync::{AUTOMATED, is_automated};
use crate::error::ExecutorError;
use crate::gitops::{PAUSED_ANNOTATION, Risk};
use crate::kubernetes::api::{ApiError, KubeApi};
use crate::kubernetes::manager::{INSTANCE_LABEL, Manager, split_application};
use crate::kubernetes::object::{Kind, ObjectRef, items, label, text};
use crate::kubernetes::patch::annotation_path;

const APPLICATION_SET: Kind =
    Kind::new("argoproj.io/v1alpha1", "ApplicationSet", "applicationsets");

pub async fn risks(api: &KubeApi, application: &Value) -> Result<Vec<Risk>, ExecutorError> {
    let Some(parent) = parent_of(application) else {
        return Ok(Vec::new());
    };
    match api.get(&parent).await {
        Ok(set) if parent.kind == APPLICATION_SET => Ok(set_risks(&parent, &set, application)),
        Ok(owner) => Ok(Vec::from_iter(parent_risk(&parent, &owner, application))),
        Err(ApiError::NotFound(_)) => Ok(Vec::new()),
        Err(ApiError::Forbidden(_)) => Ok(vec![Risk::Possible(format!(
            "Sitrep may not read the {parent}, which could turn automated sync on again. Allow it to get that."
        ))]),
        Err(error) => Err(error.into()),
    }
}

/// Names what may have created an Application. A label can be a look-alike, so the parent's own list decides later.
fn parent_of(application: &Value) -> Option<ObjectRef> {
    let metadata = &application["metadata"];
    let namespace = text(&metadata["namespace"]);
    let owners = items(&metadata["ownerReferences"]);
    if let Some(set) = owners.iter().find(|it| it["kind"] == APPLICATION_SET.name) {
        return Some(APPLICATION_SET.named(namespace, text(&set["name"])));
    }
    let tracked = match Manager::of(application) {
        Some(Manager::ArgoCd { application }) => application,
        _ => label(application, INSTANCE_LABEL)?.to_owned(),
    };
    let (parent_namespace, name) = split_application(&tracked);
    Some(APPLICATION.named(parent_namespace.unwrap_or(namespace), name))
}

fn set_risks(name: &ObjectRef, set: &Value, application: &Value) -> Vec<Risk> {
    let spec = &set["spec"];
    if spec["strategy"]["type"] == "RollingSync" {
        return vec![Risk::Possible(format!(
            "The {name} starts syncs itself, by its RollingSync strategy, and can undo the rollback. Revert in Git too."
        ))];
    }
    if !is_automated(application) {
        return Vec::new();
    }
    let is_ignored = |pointer: &str| {
        items(&spec["ignoreApplicationDifferences"])
            .iter()
            .any(|rule| selects(rule, "name", application) && ignores(rule, pointer))
    };
    if !is_ignored(AUTOMATED) {
        let remedy = "Add jsonPointers: [/spec/syncPolicy] to its ignoreApplicationDifferences.";
        let policy = text(&spec["syncPolicy"]["applicationsSync"]);
        return vec![match policy {
            "create-only" | "create-delete" => Risk::Possible(format!(
                "The {name} turns automated sync on again, unless its controller honours its {policy} policy. {remedy}"
            )),
            _ => Risk::Certain(format!(
                "The {name} would turn automated sync on again. {remedy}"
            )),
        }];
    }
    let preserved = items(&spec["preservedFields"]["annotations"]);
    if preserved.iter().any(|key| key == PAUSED_ANNOTATION)
        || is_ignored(&annotation_path(PAUSED_ANNOTATION))
    {
        return Vec::new();
    }
    // The controller can also preserve it for all ApplicationSets, which Sitrep cannot see.
    vec![Risk::Possible(format!(
        "The {name} may remove the annotation {PAUSED_ANNOTATION}. Sync would stay off, and Sitrep could not resume \
         it. Add the annotation to its preservedFields."
    ))]
}

fn parent_risk(name: &ObjectRef, parent: &Value, application: &Value) -> Option<Risk> {
    let is_child = items(&parent["status"]["resources"])
        .iter()
        .any(|resource| {
            resource["kind"] == APPLICATION.name
                && resource["name"] == application["metadata"]["name"]
        });
    if !is_child || !is_automated(application) {
        return None;
    }
    let policy = &parent["spec"]["syncPolicy"];
    let is_ignored = items(&parent["spec"]["ignoreDifferences"])
        .iter()
        .any(|rule| {
            matches!(text(&rule["group"]), "argoproj.io" | "*")
                && matches!(text(&rule["kind"]), "Application" | "*")
                && selects(rule, "name", application)
                && selects(rule, "namespace", application)
                && ignores(rule, AUTOMATED)
        });
    // Without this option a difference does not start a sync, but any sync still overwrites it.
    let is_respected = items(&policy["syncOptions"])
        .iter()
        .any(|option| option == "RespectIgnoreDifferences=true");
    if is_ignored && is_respected {
        return None;
    }
    let remedy = "Give it ignoreDifferences for /spec/syncPolicy of Applications, and the sync option \
                  RespectIgnoreDifferences=true.";
    let heals_itself = is_automated(parent) && policy["automated"]["selfHeal"] == true;
    Some(if heals_itself && !is_ignored {
        Risk::Certain(format!(
            "The parent {name} heals itself, and would turn automated sync on again. {remedy}"
        ))
    } else {
        Risk::Possible(format!(
            "The next sync of the parent {name} turns automated sync on again. {remedy}"
        ))
    })
}

/// Checks whether a rule leaves out `field`, or gives the Application's own.
fn selects(rule: &Value, field: &str, application: &Value) -> bool {
    text(&rule[field]).is_empty() || rule[field] == application["metadata"][field]
}

/// Checks whether a rule covers the field at `pointer`. Of jq expressions, it understands only plain paths.
fn ignores(rule: &Value, pointer: &str) -> bool {
    let pointers = items(&rule["jsonPointers"])
        .iter()
        .map(|it| text(it).to_owned());
    let paths = items(&rule["jqPathExpressions"])
        .iter()
        .map(|it| text(it).replace('.', "/"));
    pointers
        .chain(paths)
        .any(|ignored| pointer == ignored || pointer.starts_with(&format!("{ignored}/")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn application() -> Value {
        json!({ "metadata": { "name": "shop" }, "spec": { "syncPolicy": { "automated": {} } } })
    }

    fn severity(risk: Option<Risk>) -> &'static str {
        match risk {
            Some(Risk::Certain(_)) => "refused",
            Some(Risk::Possible(_)) => "warned",
            None => "holds",
        }
    }

    #[test]
    fn an_application_set_has_to_ignore_the_policy_and_keep_the_annotation() {
        let name = APPLICATION_SET.named("argocd", "all");
        let kept = json!({ "annotations": [PAUSED_ANNOTATION] });
        let ignoring = |rule: Value| json!({ "ignoreApplicationDifferences": [rule], "preservedFields": kept });
        for (spec, expected) in [
            (json!({}), "refused"),
            (
                json!({ "syncPolicy": { "applicationsSync": "create-only" } }),
                "warned",
            ),
            (json!({ "strategy": { "type": "RollingSync" } }), "warned"),
            (
                json!({ "ignoreApplicationDifferences": [{ "jsonPointers": ["/spec/syncPolicy"] }] }),
                "warned",
            ),
            (
                ignoring(json!({ "jsonPointers": ["/spec/syncPolicy"] })),
                "holds",
            ),
            (
                ignoring(
                    json!({ "name": "shop", "jqPathExpressions": [".spec.syncPolicy.automated"] }),
                ),
                "holds",
            ),
            (
                ignoring(json!({ "name": "other", "jsonPointers": ["/spec/syncPolicy"] })),
                "refused",
            ),
            (
                ignoring(
                    json!({ "jsonPointers": ["/spec/syncPolicy/automated/enabled", "/spec/sync"] }),
                ),
                "refused",
            ),
        ] {
            let risk = set_risks(&name, &json!({ "spec": spec }), &application()).pop();
            assert_eq!(severity(risk), expected, "{spec}");
        }
    }

    #[test]
    fn a_parent_application_is_refused_only_if_it_would_heal_the_pause() {
        let name = APPLICATION.named("argocd", "root");
        let heals = json!({ "automated": { "selfHeal": true } });
        let respects = json!({ "automated": { "selfHeal": true }, "syncOptions": ["RespectIgnoreDifferences=true"] });
        let rules = json!([{ "group": "argoproj.io", "kind": "Application", "jsonPointers": ["/spec/syncPolicy"] }]);
        for (child, spec, expected) in [
            ("shop", json!({ "syncPolicy": heals }), "refused"),
            ("other", json!({ "syncPolicy": heals }), "holds"),
            (
                "shop",
                json!({ "syncPolicy": { "automated": {} } }),
                "warned",
            ),
            (
                "shop",
                json!({ "syncPolicy": heals, "ignoreDifferences": rules }),
                "warned",
            ),
            (
                "shop",
                json!({ "syncPolicy": respects, "ignoreDifferences": rules }),
                "holds",
            ),
        ] {
            let parent = json!({ "spec": spec, "status": { "resources": [{ "kind": "Application", "name": child }] } });
            let risk = parent_risk(&name, &parent, &application());
            assert_eq!(severity(risk), expected, "{parent}");
        }
    }
}
