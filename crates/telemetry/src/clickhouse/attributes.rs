//! Reads attributes from a map or a JSON column, in SQL and from a reply, and masks their secrets.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use sitrep_model::{Attributes, Resource, attribute};
use sitrep_otlp::conventions::gen_ai::{EVENT_NAME_KEY, describes_event};
use sitrep_otlp::{MASKED, Masks};

use super::identity::IdentityRow;
use super::query::{any, literals};
use super::schema::{Table, TableSchema};
use crate::directory::Directory;

/// The most dots in the key of an attribute whose value SQL finds in a JSON column without knowing the key.
const MAX_JSON_DEPTH: usize = 6;

pub type RawAttributes = Map<String, Value>;

impl TableSchema {
    /// Returns the column with a record's own attributes.
    pub fn attributes_column(&self) -> &'static str {
        match self.table {
            Table::Traces => "SpanAttributes",
            Table::Logs => "LogAttributes",
            _ => "Attributes",
        }
    }

    /// Returns the first value that any of a span's events has for a key, or else empty text.
    pub fn event_attribute(&self, key: &'static str) -> String {
        let value = if self.is_json("Events.Attributes") {
            let path = key.replace('.', "', '");
            format!("JSONExtractString(toJSONString(event), '{path}')")
        } else {
            format!("event['{key}']")
        };
        format!("arrayFirst(text -> text != '', arrayMap(event -> {value}, Events.Attributes))")
    }

    /// Returns the value of the first of `keys` that is set, or else empty text.
    pub fn attribute(&self, column: &str, keys: &[&str]) -> String {
        let value = |key: &&str| {
            if self.is_json(column) {
                format!("ifNull(toString({column}.`{key}`), '')")
            } else {
                format!("{column}['{key}']")
            }
        };
        let or_else = |later, first| format!("if({first} != '', {first}, {later})");
        let last_first = keys.iter().rev().map(value);
        last_first
            .reduce(or_else)
            .unwrap_or_else(|| "''".to_owned())
    }

    /// Returns the condition that any of `keys` is set. It reads only a map's keys, which are far
    /// smaller than its values.
    pub fn has_attribute(&self, column: &str, keys: &[&str]) -> String {
        if self.is_json(column) {
            return format!("({} != '')", self.attribute(column, keys));
        }
        any(keys
            .iter()
            .map(|key| format!("mapContains({column}, '{key}')")))
    }

    /// Returns an array of each attribute's key and value.
    pub fn attribute_pairs(&self, column: &str) -> String {
        if !self.is_json(column) {
            return format!("arrayZip(mapKeys({column}), mapValues({column}))");
        }
        let mut pairs = format!("JSONExtractKeysAndValuesRaw(toJSONString({column}))");
        for _ in 0..MAX_JSON_DEPTH {
            pairs = format!(
                "arrayFlatten(arrayMap(outer -> if(startsWith(outer.2, '{{'), arrayMap(
                     inner -> (concat(outer.1, '.', inner.1), inner.2), JSONExtractKeysAndValuesRaw(outer.2)), [outer]), {pairs}))"
            );
        }
        format!(
            "arrayMap(raw -> (raw.1, if(startsWith(raw.2, '\"'), JSONExtractString(raw.2), raw.2)),
                      arrayFilter(raw -> NOT startsWith(raw.2, '{{'), {pairs}))"
        )
    }

    /// Returns a hash of the attributes that does not depend on their order.
    pub fn attributes_hash(&self, column: &str) -> String {
        if self.is_json(column) {
            format!("cityHash64(toJSONString({column}))")
        } else {
            format!(
                "arraySum(arrayMap((name, text) -> cityHash64(name, text), mapKeys({column}), mapValues({column})))"
            )
        }
    }

    /// Does the same for the attributes other than `keys`.
    pub fn attributes_hash_without(&self, column: &str, keys: &[&str]) -> String {
        format!(
            "arraySum(pair -> if(has({}, pair.1), 0, cityHash64(pair.1, pair.2)), {})",
            literals(keys),
            self.attribute_pairs(column)
        )
    }
}

/// The spans or logs of one resource. They are sent grouped, as a resource can be larger than a record.
#[derive(Deserialize)]
pub struct ResourceRows<Row> {
    pub service: IdentityRow,
    pub resource: RawAttributes,
    pub rows: Vec<Row>,
}

pub fn attributes(raw: RawAttributes, masks: &Masks) -> Attributes {
    let mut flat = Vec::with_capacity(raw.len());
    flatten("", raw, &mut flat);
    masks.drop_content(&mut flat, |(key, _)| key);
    // The exporter has lost the types, and a number or a flag is no secret, whatever its name.
    let is_text = |value: &str| !matches!(value, "true" | "false") && value.parse::<f64>().is_err();
    let masked = |(key, value): (String, String)| {
        let value = if masks.names_a_secret(&key) && is_text(&value) {
            MASKED.to_owned()
        } else {
            masks.apply(value)
        };
        (key, value)
    };
    flat.into_iter().map(masked).collect()
}

/// Does the same for a span's event, or for a log record with its message as the name. One that carries a prompt or a
/// completion keeps only the attributes that describe it.
pub fn event_attributes(name: &str, raw: RawAttributes, masks: &Masks) -> Attributes {
    let mut all = attributes(raw, masks);
    if masks.empties_event(name) || emptied_event(&all, masks).is_some() {
        all.retain(|(key, _)| describes_event(key));
    }
    all
}

/// Returns the name that an event has among its attributes, if its content is not to be shown.
pub fn emptied_event<'a>(attributes: &'a Attributes, masks: &Masks) -> Option<&'a str> {
    attribute(attributes, &[EVENT_NAME_KEY]).filter(|name| masks.empties_event(name))
}

/// Joins nested keys with dots again, as a JSON column nests at each dot of a key.
fn flatten(prefix: &str, raw: RawAttributes, flat: &mut Attributes) {
    for (key, value) in raw {
        let key = if prefix.is_empty() {
            key
        } else {
            format!("{prefix}.{key}")
        };
        match value {
            Value::Object(inner) => flatten(&key, inner, flat),
            Value::String(text) => flat.push((key, text)),
            other => flat.push((key, other.to_string())),
        }
    }
}

pub fn resource(
    service: IdentityRow,
    raw: RawAttributes,
    directory: &Directory,
    masks: &Masks,
) -> Arc<Resource> {
    let mut attributes = attributes(raw, masks);
    attributes.sort();
    let version = attribute(&attributes, &["service.version"])
        .filter(|text| !text.is_empty())
        .map(str::to_owned);
    Arc::new(Resource {
        service: directory.name_of(&service.into()),
        version,
        attributes,
    })
}
