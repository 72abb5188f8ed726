//! Builds and reads JSON patches whose `test` operations make the API server refuse them after a concurrent change.

use serde_json::{Value, json};

use super::object::items;

pub const TEMPLATE: &str = "/spec/template";

/// A patch of one object, as it was seen.
pub struct GuardedPatch<'a> {
    object: &'a Value,
    operations: Vec<Value>,
}

impl<'a> GuardedPatch<'a> {
    /// Starts a patch that does not apply to another object of the same name.
    pub fn of(object: &'a Value) -> GuardedPatch<'a> {
        let mut patch = GuardedPatch {
            object,
            operations: Vec::new(),
        };
        patch.test_unchanged("/metadata/uid");
        patch
    }

    /// Tests a field. To the API server an absent field is null, provided that its parent exists.
    pub fn test(&mut self, path: &str, value: Value) {
        self.push("test", path, value);
    }

    pub fn test_unchanged(&mut self, path: &str) {
        self.test(path, self.object.pointer(path).cloned().unwrap_or_default());
    }

    pub fn add(&mut self, path: &str, value: Value) {
        self.push("add", path, value);
    }

    pub fn replace(&mut self, path: &str, value: Value) {
        self.push("replace", path, value);
    }

    pub fn remove(&mut self, path: &str) {
        self.operations
            .push(json!({ "op": "remove", "path": path }));
    }

    pub fn add_annotation(&mut self, key: &str, value: &str) {
        if self.object["metadata"]["annotations"].is_object() {
            self.add(&annotation_path(key), json!(value));
        } else {
            self.test_unchanged("/metadata/annotations");
            self.add("/metadata/annotations", json!({ key: value }));
        }
    }

    pub fn remove_annotation(&mut self, key: &str) {
        let path = annotation_path(key);
        self.test_unchanged(&path);
        self.remove(&path);
    }

    pub fn into_payload(self) -> String {
        format!("{:#}", Value::Array(self.operations))
    }

    fn push(&mut self, op: &str, path: &str, value: Value) {
        self.operations
            .push(json!({ "op": op, "path": path, "value": value }));
    }
}

/// Returns the JSON pointer of an annotation.
pub fn annotation_path(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}

/// Returns the value of the operation `op` on `path` in a payload, or null if it has none.
pub fn value_in(payload: &str, op: &str, path: &str) -> Value {
    let operations: Value = serde_json::from_str(payload).unwrap_or_default();
    items(&operations)
        .iter()
        .find(|operation| operation["op"] == op && operation["path"] == path)
        .map(|operation| operation["value"].clone())
        .unwrap_or_default()
}
