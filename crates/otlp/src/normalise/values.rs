//! Converts OTLP's values to text that may be stored: masked, and within the limits.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
use sitrep_model::format::clip;
use sitrep_model::{Attributes, Resource, attribute};

use super::normaliser::Normaliser;
use crate::conventions::service_id;
use crate::masks::MASKED;
use crate::wire::{self, AnyValue, KeyValue};

/// The limit on one text, which leaves room for the longest stack traces and queries.
const MAX_TEXT_BYTES: usize = 256 << 10;
/// The limit on names that are repeated with every record or point. It is OpenTelemetry's limit for a metric's name.
const MAX_NAME_CHARS: usize = 255;
/// One record cannot be stored in pieces, so this bounds its memory. The SDKs keep 128 by default.
const MAX_ATTRIBUTES: usize = 10_000;
const KEYS_REMEMBERED: usize = 200;

pub fn clip_name(text: &str) -> String {
    clip(text, MAX_NAME_CHARS)
}

impl Normaliser<'_> {
    /// Masks a text and then truncates it. In the other order, a secret that is cut may no longer look like one.
    pub fn sanitise(&mut self, text: String) -> String {
        let masked = if text.is_empty() {
            text
        } else {
            self.masks.apply(text)
        };
        self.truncate(masked)
    }

    fn truncate(&mut self, text: String) -> String {
        if text.len() <= MAX_TEXT_BYTES {
            return text;
        }
        self.intake
            .rejected
            .cap("texts longer than 256 KiB, which were cut", 1);
        format!("{}…", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
    }

    /// Removes the content from a map that spells the conventions' keys by nesting, as in `{"gen_ai": {"prompt": …}}`.
    fn without_nested_content(&self, path: &str, mut value: Option<AnyValue>) -> Option<AnyValue> {
        if let Some(map) = value.as_mut().and_then(|it| it.kvlist_value.as_mut())
            && path.starts_with("gen_ai")
        {
            map.values.retain_mut(|pair| {
                let path = format!("{path}.{}", pair.key);
                pair.value = self.without_nested_content(&path, pair.value.take());
                !self.masks.drops_attribute(&path)
            });
        }
        value
    }

    /// Converts a value to JSON, with its secrets masked.
    fn json(&self, value: AnyValue) -> Value {
        let double = |number: f64| {
            if number.is_finite() {
                number.into()
            } else {
                number.to_string().into()
            }
        };
        let entry = |pair: KeyValue| {
            let value = if self.is_secret(&pair) {
                MASKED.into()
            } else {
                let value = self.without_nested_content(&pair.key, pair.value);
                value.map_or(Value::Null, |value| self.json(value))
            };
            (pair.key, value)
        };
        (value.string_value.map(|text| self.masks.apply(text).into()))
            .or(value.bool_value.map(Value::from))
            .or(value.int_value.map(Value::from))
            .or(value.double_value.map(double))
            .or(value.array_value.map(|array| {
                array
                    .values
                    .into_iter()
                    .map(|value| self.json(value))
                    .collect()
            }))
            .or(value.kvlist_value.map(|mut map| {
                self.masks.drop_content(&mut map.values, |pair| &pair.key);
                map.values.into_iter().map(entry).collect()
            }))
            .or(value.bytes_value.map(|bytes| BASE64.encode(bytes).into()))
            .unwrap_or(Value::Null)
    }

    /// Converts a value to sanitised text. An array or a map becomes JSON.
    pub fn text(&mut self, value: Option<AnyValue>) -> String {
        let text = match value {
            Some(AnyValue {
                string_value: Some(text),
                ..
            }) => return self.sanitise(text),
            Some(AnyValue {
                int_value: Some(number),
                ..
            }) => number.to_string(),
            other => match other.map_or(Value::Null, |value| self.json(value)) {
                Value::String(text) => text,
                Value::Null => String::new(),
                // Masked again as a whole, as one item of a list can say that the next is a secret.
                other => self.masks.apply(other.to_string()),
            },
        };
        self.truncate(text)
    }

    /// Returns whether an attribute is a secret by its key. A number or a boolean never is: `time_to_first_token`, `has_password`.
    fn is_secret(&self, KeyValue { key, value }: &KeyValue) -> bool {
        let is_text = |value: &AnyValue| {
            value.string_value.is_some()
                || value.array_value.is_some()
                || value.bytes_value.is_some()
        };
        let mut harmless = self.harmless_keys.borrow_mut();
        if !value.as_ref().is_some_and(is_text) || harmless.contains(key) {
            return false;
        }
        let is_secret = self.masks.names_a_secret(key);
        if !is_secret && harmless.len() < KEYS_REMEMBERED && key.len() <= MAX_NAME_CHARS {
            harmless.insert(key.clone());
        }
        is_secret
    }

    pub fn attributes(&mut self, mut pairs: Vec<KeyValue>) -> Attributes {
        self.masks.drop_content(&mut pairs, |pair| &pair.key);
        if pairs.len() > MAX_ATTRIBUTES {
            let reason = "attributes past a record's 10000, which were dropped";
            self.intake
                .rejected
                .cap(reason, pairs.len() - MAX_ATTRIBUTES);
            pairs.truncate(MAX_ATTRIBUTES);
        }
        let mut attributes = Vec::with_capacity(pairs.len());
        for pair in pairs {
            let value = if self.is_secret(&pair) {
                MASKED.to_owned()
            } else {
                self.text(self.without_nested_content(&pair.key, pair.value))
            };
            attributes.push((
                if pair.key.len() > MAX_NAME_CHARS {
                    clip_name(&pair.key)
                } else {
                    pair.key
                },
                value,
            ));
        }
        attributes
    }

    /// Converts the attributes that identify a stream or a resource. They are sorted, as senders keep no order.
    pub fn identifying_attributes(&mut self, pairs: Vec<KeyValue>) -> Attributes {
        let mut attributes = self.attributes(pairs);
        attributes.sort();
        attributes
    }

    pub fn resource(&mut self, raw: Option<wire::Resource>) -> Arc<Resource> {
        let mut attributes = self.identifying_attributes(raw.unwrap_or_default().attributes);
        let service = service_id(&attributes).name;
        let version = attribute(&attributes, &["service.version"])
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(clip_name);
        // A resource's total size is limited, as it is stored again with every block of its records.
        let count = attributes.len();
        let mut room = MAX_TEXT_BYTES;
        attributes.retain(|(key, value)| {
            let Some(left) = room.checked_sub(key.len() + value.len() + 2) else {
                return false;
            };
            room = left;
            true
        });
        self.intake.rejected.cap(
            "attributes past a resource's 256 KiB, which were dropped",
            count - attributes.len(),
        );
        Arc::new(Resource {
            service,
            version,
            attributes,
        })
    }
}
