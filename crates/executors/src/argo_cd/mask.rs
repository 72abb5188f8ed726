//! Masks the sources in a sync operation. Helm values, parameters and a plugin's variables can all hold secrets.

use reqwest::Url;
use serde_json::Value;

use super::history::{NEWEST_ID, OPERATION, OPERATION_STATE};
use super::sync::SYNC_POLICY;
use crate::kubernetes::mask::{MASKED, Secrets};
use crate::kubernetes::object::text;

const KNOWN_PATHS: [&str; 5] = [
    "/metadata/uid",
    NEWEST_ID,
    SYNC_POLICY,
    OPERATION,
    OPERATION_STATE,
];
/// The fields of a source that are shown. Any other is masked, as is one that a newer Argo CD adds.
const SHOWN_FIELDS: [&str; 7] = [
    "chart",
    "images",
    "name",
    "path",
    "ref",
    "releaseName",
    "targetRevision",
];
/// The fields of a source whose own fields are judged one by one.
const NESTED_FIELDS: [&str; 6] = [
    "directory",
    "env",
    "helm",
    "kustomize",
    "parameters",
    "plugin",
];

/// Masks a patch that rolls an Application back. Returns `None` for any other text.
pub fn mask_patch(payload: &str) -> Option<String> {
    let mut operations: Vec<Value> = serde_json::from_str(payload).ok()?;
    for operation in &mut operations {
        if !KNOWN_PATHS.contains(&text(&operation["path"])) {
            return None;
        }
        if let Some(value) = operation.get_mut("value") {
            take_secrets(value);
        }
    }
    Some(format!("{:#}", Value::Array(operations)))
}

/// Returns what a message about an operation must not quote.
pub fn secrets_of(operation: &Value) -> Secrets {
    Secrets::of_all_strings(&take_secrets(&mut operation.clone()))
}

/// Masks the sources of an operation, and returns what was masked.
fn take_secrets(operation: &mut Value) -> Vec<Value> {
    let mut secrets = Vec::new();
    for pointer in ["/sync/source", "/sync/sources"] {
        if let Some(sources) = operation.pointer_mut(pointer) {
            mask_fields(sources, &mut secrets);
        }
    }
    secrets
}

fn mask_fields(part: &mut Value, secrets: &mut Vec<Value>) {
    match part {
        Value::Array(items) => {
            for item in items {
                mask_fields(item, secrets);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if NESTED_FIELDS.contains(&key.as_str()) {
                    mask_fields(field, secrets);
                } else if !is_shown(key, field) {
                    secrets.push(std::mem::replace(field, Value::from(MASKED)));
                }
            }
        }
        other => secrets.push(std::mem::replace(other, Value::from(MASKED))),
    }
}

fn is_shown(key: &str, field: &Value) -> bool {
    if key == "repoURL" {
        return !has_credentials(text(field));
    }
    SHOWN_FIELDS.contains(&key) || field.is_boolean()
}

/// An SSH address names a user, which is no secret. In any other the user can be a token.
fn has_credentials(repository: &str) -> bool {
    Url::parse(repository).is_ok_and(|url| {
        let has_token = url.scheme() != "ssh" && !url.username().is_empty();
        has_token || url.password().is_some() || url.query().is_some()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_fields_that_say_what_is_deployed_are_shown() {
        let patch = |secret: &str, repository: &str, object: Value| {
            let pairs = json!([{ "name": "db.password", "value": secret, "forceString": true }]);
            let chart = json!({
                "repoURL": "https://charts.test", "chart": "cart", "targetRevision": "1.4.0",
                "helm": { "values": secret, "valuesObject": object, "parameters": pairs },
            });
            let plugin = json!({
                "repoURL": repository, "path": "cart", "addedLater": secret,
                "plugin": { "env": pairs, "parameters": [{ "name": "keys", "map": object }] },
                "kustomize": { "images": ["cart:v1"], "patches": object },
            });
            let sync = json!({ "revision": "1.4.0", "source": chart, "sources": [chart, plugin] });
            format!(
                "{:#}",
                json!([{ "op": "add", "path": OPERATION, "value": { "sync": sync } }])
            )
        };
        let exact = patch(
            "hunter2",
            "https://hunter2@git.test/shop",
            json!({ "name": "hunter2" }),
        );
        let shown = patch(MASKED, MASKED, json!(MASKED));
        assert_eq!(mask_patch(&exact), Some(shown.clone()));
        assert_eq!(mask_patch(&shown), Some(shown));
    }
}
