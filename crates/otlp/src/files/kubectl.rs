//! Reads what `kubectl get -o json` prints: a list of objects, or one object.

use serde_json::{Map, Value};

use super::scanner::{CompactJson, ScanResult, Scanner};
use super::sink::{Piece, Sink};

/// The limit on the fields that are held in case they turn out to be an object's. etcd takes 1.5 MiB.
const MAX_OBJECT_BYTES: usize = 4 << 20;

/// A JSON object that may be Kubernetes's. Only its last field may tell, as kubectl sorts them by name.
#[derive(Default)]
pub struct Document {
    fields: Vec<(String, Vec<u8>)>,
    bytes: usize,
}

fn is_object(value: &Value) -> bool {
    value["kind"].is_string() && value["metadata"]["name"].is_string()
}

impl Document {
    pub fn keep_field(&mut self, name: &str, json: Vec<u8>) {
        self.bytes += name.len() + json.len();
        if self.bytes <= MAX_OBJECT_BYTES {
            self.fields.push((name.to_owned(), json));
        }
    }

    fn text(&self, name: &str) -> Option<String> {
        let (_, json) = self.fields.iter().find(|(key, _)| key == name)?;
        serde_json::from_slice(json).ok()
    }

    /// Reads the list under `items`, and returns whether it had an object.
    pub fn read_items(&self, scanner: &mut Scanner, sink: &mut Sink) -> ScanResult<bool> {
        // The API server's own lists, such as a `PodList`, name the kind once for all items.
        let list_kind = self.text("kind").unwrap_or_default();
        let item_kind = list_kind.strip_suffix("List").filter(|it| !it.is_empty());
        let mut has_object = false;
        let mut bad_line = None;
        let mut has_more = scanner.open(b']');
        while has_more && !sink.stopped {
            let line = scanner.line;
            let mut json = CompactJson::default();
            scanner.value(&mut json, 0)?;
            let mut object: Value = serde_json::from_slice(&json.bytes).unwrap_or_default();
            if let (Some(kind), Value::Object(fields)) = (item_kind, &mut object) {
                fields.entry("kind").or_insert(kind.into());
            }
            if is_object(&object) {
                has_object = true;
                let is_listed = true;
                sink.pass(Piece::Object { object, is_listed });
            } else {
                bad_line.get_or_insert(line);
            }
            // Until an object has come, it may be a list of something else.
            if has_object && let Some(line) = bad_line.take() {
                sink.fault(Some(line), "an item is not a Kubernetes object");
            }
            has_more = scanner.has_more(b']')?;
        }
        Ok(has_object)
    }

    /// Passes the document on if it is itself an object. Returns whether it is that, or a list of them.
    pub fn finish(self, sink: &mut Sink) -> bool {
        let Some(kind) = self.text("apiVersion").and(self.text("kind")) else {
            return false;
        };
        let mut fields = Map::new();
        for (name, json) in self.fields {
            fields.insert(name, serde_json::from_slice(&json).unwrap_or_default());
        }
        let object = Value::Object(fields);
        if !is_object(&object) {
            return kind.ends_with("List");
        }
        let is_listed = false;
        sink.pass(Piece::Object { object, is_listed });
        true
    }
}
