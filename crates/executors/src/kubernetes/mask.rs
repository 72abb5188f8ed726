//! Masks the literal values of a pod template's environment variables and HTTP headers, and copies of them.

use std::cmp::Reverse;

use serde_json::Value;
use sitrep_model::format::clip;

pub const MASKED: &str = "[masked]";
/// Stands for a value that differs from the one that the Deployment has.
const MASKED_CHANGED: &str = "[masked, changed]";
const UNREADABLE: &str = "[masked: the payload is not a patch that Sitrep can read]";

/// The fields that list `{name, value}` pairs: a container's variables, and the headers of a probe or a hook.
const LITERAL_LISTS: [&str; 2] = ["env", "httpHeaders"];
/// Parts of the annotation keys under which kubectl, Rancher, kapp and others keep a manifest, sometimes compressed.
const MANIFEST_KEYS: [&str; 3] = ["last-applied", "/applied", "kapp.k14s.io/original"];
/// In arguments and annotations, a shorter value is more likely a version or a port than a copy of a secret.
const MIN_COPY_BYTES: usize = 8;
const MAX_QUOTED_CHARS: usize = 500;

/// Masks a JSON patch of a Deployment or a Rollout. Any other text is withheld whole.
pub fn mask_patch(payload: &str) -> String {
    let Ok(mut operations) = serde_json::from_str::<Vec<Value>>(payload) else {
        return UNREADABLE.to_owned();
    };
    if !operations.iter().all(is_known_operation) {
        return UNREADABLE.to_owned();
    }
    let secrets = Secrets::of(&operations);
    let live_template = operations
        .iter()
        .find(|operation| operation["op"] == "test" && operation["path"] == "/spec/template")
        .map(|operation| operation["value"].clone())
        .unwrap_or_default();
    for operation in &mut operations {
        if operation["path"] == "/spec/template" {
            secrets.mask_fields(&mut operation["value"], &live_template);
        } else if operation["path"] == "/metadata/annotations" {
            secrets.mask_annotations(&mut operation["value"]);
        }
    }
    format!("{:#}", Value::Array(operations))
}

fn is_known_operation(operation: &Value) -> bool {
    match operation["path"].as_str() {
        Some("/metadata/uid" | "/status/currentPodHash" | "/status/stableRS") => {
            operation["value"].is_string()
        }
        Some("/status/abort") => operation["value"].is_boolean(),
        Some("/spec/template" | "/metadata/annotations") => operation["value"].is_object(),
        _ => false,
    }
}

/// The literal values in some Kubernetes objects.
#[derive(Default)]
pub struct Secrets {
    /// Longest first, so that a value which contains another is masked whole.
    values: Vec<String>,
}

impl Secrets {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Secrets {
        let mut values = Vec::new();
        for object in objects {
            collect_literals(object, &mut values);
        }
        Secrets::new(values)
    }

    /// Takes every string in some JSON for a secret, as any of a chart's values can be one.
    pub fn of_all_strings<'a>(documents: impl IntoIterator<Item = &'a Value>) -> Secrets {
        let mut values = Vec::new();
        for document in documents {
            collect_strings(document, &mut values);
        }
        Secrets::new(values)
    }

    fn new(mut values: Vec<String>) -> Secrets {
        values.retain(|value| !value.is_empty());
        values.sort_by_key(|value| Reverse(value.len()));
        Secrets { values }
    }

    /// Makes another system's message safe to store and show: masked, and short.
    pub fn quote(&self, message: &str) -> String {
        clip(&self.mask_message(message), MAX_QUOTED_CHARS)
    }

    /// Masks an error from the API server or an admission webhook. Either can quote a value or the whole object.
    fn mask_message(&self, message: &str) -> String {
        let mut text = message.to_owned();
        for value in &self.values {
            let quoted = Value::from(value.as_str()).to_string();
            text = mask_word(&text, &quoted[1..quoted.len() - 1]);
            text = mask_word(&text, value);
        }
        // In a quoted object a value can be escaped any number of times, so the object is left out.
        let Some((before, object)) = text.split_once('{') else {
            return text;
        };
        let after = object.rsplit_once('}').map_or("", |(_, after)| after);
        format!("{before}{MASKED}{after}")
    }

    /// Masks an annotation that holds a manifest, and the copies of values in any other.
    pub fn mask_annotation(&self, key: &str, text: &str) -> String {
        let holds_manifest = MANIFEST_KEYS.iter().any(|part| key.contains(part))
            || LITERAL_LISTS
                .iter()
                .any(|list| text.contains(&format!("\"{list}\"")));
        if holds_manifest {
            return MASKED.to_owned();
        }
        // `kubectl set env --record` stores its command line unquoted, so the end of a value cannot be found.
        match text.split_once('=') {
            Some((start, _)) if text.contains(" set env ") => {
                format!("{}={MASKED}", self.mask_copies(start))
            }
            _ => self.mask_copies(text),
        }
    }

    fn mask_annotations(&self, annotations: &mut Value) {
        for (key, value) in annotations.as_object_mut().into_iter().flatten() {
            if let Value::String(text) = value {
                *text = self.mask_annotation(key, text);
            }
        }
    }

    /// Masks a part of a pod template. `live` is the same part of the template that the Deployment has.
    fn mask_fields(&self, part: &mut Value, live: &Value) {
        match part {
            Value::Object(fields) => {
                for (key, field) in fields {
                    match key.as_str() {
                        "annotations" => self.mask_annotations(field),
                        "args" | "command" => self.mask_arguments(field),
                        key if LITERAL_LISTS.contains(&key) => mask_literals(field, &live[key]),
                        key => self.mask_fields(field, &live[key]),
                    }
                }
            }
            Value::Array(items) => {
                for item in items {
                    let live_item = namesake(item, live).unwrap_or(&Value::Null);
                    self.mask_fields(item, live_item);
                }
            }
            _ => {}
        }
    }

    fn mask_arguments(&self, arguments: &mut Value) {
        for argument in arguments.as_array_mut().into_iter().flatten() {
            if let Value::String(text) = argument {
                *text = self.mask_copies(text);
            }
        }
    }

    fn mask_copies(&self, text: &str) -> String {
        self.values
            .iter()
            .filter(|value| value.len() >= MIN_COPY_BYTES)
            .fold(text.to_owned(), |text, value| text.replace(value, MASKED))
    }
}

/// Masks `value` in `text`. A short value is left where it is only a part of a longer word.
fn mask_word(text: &str, value: &str) -> String {
    let mut masked = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(value) {
        let end = start + value.len();
        let is_inside_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if value.len() >= MIN_COPY_BYTES || !is_inside_word {
            masked.push_str(&text[copied..start]);
            masked.push_str(MASKED);
            copied = end;
        }
    }
    masked.push_str(&text[copied..]);
    masked
}

fn collect_literals(part: &Value, values: &mut Vec<String>) {
    match part {
        Value::Object(fields) => {
            for (key, field) in fields {
                if !LITERAL_LISTS.contains(&key.as_str()) {
                    collect_literals(field, values);
                    continue;
                }
                let entries = field.as_array().into_iter().flatten();
                let literals = entries.filter_map(|entry| entry["value"].as_str());
                values.extend(literals.map(str::to_owned));
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_literals(item, values);
            }
        }
        _ => {}
    }
}

fn collect_strings(part: &Value, values: &mut Vec<String>) {
    match part {
        Value::Object(fields) => {
            for field in fields.values() {
                collect_strings(field, values);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_strings(item, values);
            }
        }
        Value::String(text) => {
            values.push(text.clone());
            // The string can itself be YAML, of which a message would quote one value.
            for (_, value) in text.lines().filter_map(|line| line.split_once(": ")) {
                values.push(value.trim().trim_matches(['"', '\'']).to_owned());
            }
        }
        _ => {}
    }
}

/// Masks each value in a list of `{name, value}` pairs, and marks those that differ from `live`'s.
fn mask_literals(list: &mut Value, live: &Value) {
    let live_entries = live.as_array().map(Vec::as_slice).unwrap_or_default();
    for entry in list.as_array_mut().into_iter().flatten() {
        // A name can be listed twice, so any equal entry counts as unchanged.
        let is_changed = namesake(entry, live).is_some() && !live_entries.contains(entry);
        if let Some(value) = entry.get_mut("value") {
            *value = Value::from(if is_changed { MASKED_CHANGED } else { MASKED });
        }
    }
}

/// Finds the item of `list` that has the same name as `item`.
fn namesake<'a>(item: &Value, list: &'a Value) -> Option<&'a Value> {
    list.as_array()?
        .iter()
        .find(|other| other["name"] == item["name"])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patch(live: Value, target: Value, annotations: Value) -> String {
        json!([
            { "op": "test", "path": "/metadata/uid", "value": "u" },
            { "op": "test", "path": "/spec/template", "value": { "spec": live } },
            { "op": "replace", "path": "/spec/template", "value": { "spec": target } },
            { "op": "replace", "path": "/metadata/annotations", "value": annotations },
        ])
        .to_string()
    }

    /// Masks `payload`, and checks that masking it again changes nothing.
    fn masked(payload: &str) -> Value {
        let once = mask_patch(payload);
        assert_eq!(mask_patch(&once), once);
        serde_json::from_str(&once).unwrap()
    }

    #[test]
    fn every_literal_and_its_copies_are_masked_and_the_rest_is_kept() {
        let pod = |short: &str, long: &str| {
            let headers = json!({ "httpGet": { "path": "/up", "httpHeaders": [{ "name": "Authorization", "value": short }] } });
            let container = json!({
                "name": "app",
                "image": "shop:v1",
                "args": ["--verbose", format!("--token={long}")],
                "env": [
                    { "name": "PIN", "value": short },
                    { "name": "TOKEN", "value": long },
                    { "name": "KEY", "valueFrom": { "secretKeyRef": { "name": "keys", "key": "api" } } },
                ],
                "readinessProbe": headers,
                "lifecycle": { "preStop": headers },
            });
            json!({
                "containers": [container],
                "initContainers": [container],
                "ephemeralContainers": [container],
                "tolerations": [{ "key": "pool", "value": "spot" }],
            })
        };
        let secret = pod("42", "a \"long\" secret");
        let annotations = json!({
            "kubectl.kubernetes.io/last-applied-configuration": "{}",
            "objectset.rio.cattle.io/applied": "H4sIAAAA",
            "example.com/manifest": r#"{"env":[{"name":"OLD","value":"gone"}]}"#,
            "kubernetes.io/change-cause": "Ship v1",
        });
        let shown = pod(MASKED, MASKED);
        let shown_annotations = json!({
            "kubectl.kubernetes.io/last-applied-configuration": MASKED,
            "objectset.rio.cattle.io/applied": MASKED,
            "example.com/manifest": MASKED,
            "kubernetes.io/change-cause": "Ship v1",
        });
        assert_eq!(
            masked(&patch(secret.clone(), secret, annotations)).to_string(),
            patch(shown.clone(), shown, shown_annotations)
        );
    }

    #[test]
    fn a_value_that_the_rollback_changes_is_marked() {
        let variable = |name: &str, value: &str| json!({ "name": name, "value": value });
        let sidecar = json!({ "name": "sidecar", "env": [variable("POOL", "50")] });
        let live_app =
            json!({ "name": "app", "env": [variable("POOL", "5"), variable("SAME", "x")] });
        let target_app = json!({ "name": "app", "env": [variable("SAME", "x"), variable("POOL", "50"), variable("NEW", "y")] });
        let shown = masked(&patch(
            json!({ "containers": [sidecar, live_app] }),
            json!({ "containers": [target_app, sidecar] }),
            json!({}),
        ));
        assert!(!shown[1].to_string().contains(MASKED_CHANGED));
        let containers = &shown[2]["value"]["spec"]["containers"];
        assert_eq!(
            containers[0]["env"],
            json!([
                variable("SAME", MASKED),
                variable("POOL", MASKED_CHANGED),
                variable("NEW", MASKED)
            ])
        );
        assert_eq!(containers[1]["env"], json!([variable("POOL", MASKED)]));
    }

    #[test]
    fn a_payload_of_another_shape_is_withheld() {
        for payload in [
            r#"[{"op": "replace", "path": "/spec/template", "value": {"spec": "hunter2"#,
            r#"[{"op": "replace", "path": "/spec/template", "value": "hunter2"}]"#,
            r#"[{"op": "add", "path": "/spec/template/spec/containers/0/env/0/value", "value": "hunter2"}]"#,
            r#"{"value": "hunter2"}"#,
            r#"["hunter2"]"#,
            UNREADABLE,
        ] {
            assert_eq!(mask_patch(payload), UNREADABLE);
        }
    }

    #[test]
    fn a_message_loses_quoted_values_and_objects_and_keeps_its_reason() {
        let container = json!({ "env": [{ "name": "A", "value": "on" }, { "name": "B", "value": "p&w\n\"x" }] });
        let secrets = Secrets::of([&container]);
        assert_eq!(
            secrets.mask_message(r#"container only allows "off", not "on" or "p&w\n\"x""#),
            r#"container only allows "off", not "[masked]" or "[masked]""#
        );
        assert_eq!(
            secrets.mask_message(
                r#"Invalid value: "{\"env\":[{\"value\":\"p\\u0026w\"}]}": unknown field"#
            ),
            r#"Invalid value: "[masked]": unknown field"#
        );
        assert_eq!(
            secrets.mask_message(r#"cut short: {"value":"p\u0026"#),
            "cut short: [masked]"
        );
    }
}
