//! The labels or the annotations in a webhook message.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// As in Prometheus, an empty one is an absent one.
#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<String, Value>")]
pub(super) struct TextMap(pub BTreeMap<String, String>);

impl From<BTreeMap<String, Value>> for TextMap {
    fn from(given: BTreeMap<String, Value>) -> TextMap {
        let text = |(key, value): (String, Value)| match value {
            Value::Null => None,
            Value::String(text) => (!text.trim().is_empty()).then_some((key, text)),
            other => Some((key, other.to_string())),
        };
        TextMap(given.into_iter().filter_map(text).collect())
    }
}

impl TextMap {
    pub fn first_of(&self, keys: &[impl AsRef<str>]) -> Option<&str> {
        keys.iter()
            .find_map(|key| self.0.get(key.as_ref()))
            .map(|text| text.trim())
    }
}
