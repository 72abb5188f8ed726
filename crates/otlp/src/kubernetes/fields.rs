//! Reads the fields that many kinds of object share. A field that is absent or of another type reads as empty.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use sitrep_model::format::clip;
use sitrep_model::{Labels, ObjectRef, Resources, StatusCondition, Time};

use crate::masks::Masks;

const MAX_NAME_CHARS: usize = 255;
const MAX_MESSAGE_CHARS: usize = 600;

pub fn name(value: &Value) -> String {
    clip(value.as_str().unwrap_or_default(), MAX_NAME_CHARS)
}

pub fn optional_name(value: &Value) -> Option<String> {
    Some(name(value)).filter(|text| !text.is_empty())
}

/// Reads free text, which can quote a probe's output or a registry's address with its password.
pub fn message(value: &Value, masks: &Masks) -> String {
    let text = without_commands(value.as_str().unwrap_or_default().trim());
    clip(&masks.apply(text), MAX_MESSAGE_CHARS)
}

/// Masks the command that the kubelet quotes when a probe times out or a hook fails. Its arguments can be passwords.
pub fn without_commands(message: &str) -> String {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?s)(?<start>command ["']|hook \(\[).*(?<end>["'] (?:timed out|exited with)|\]\) for Container)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    COMMAND
        .replace(message, "${start}[masked]${end}")
        .into_owned()
}

pub fn time(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok()
}

pub fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn labels(value: &Value) -> Labels {
    entries(value)
        .map(|(key, value)| (key.clone(), name(value)))
        .collect()
}

pub fn reference(value: &Value) -> ObjectRef {
    ObjectRef {
        kind: name(&value["kind"]),
        name: name(&value["name"]),
        uid: name(&value["uid"]),
    }
}

pub fn conditions(status: &Value, masks: &Masks) -> Vec<StatusCondition> {
    let condition = |value: &Value| StatusCondition {
        name: name(&value["type"]),
        status: name(&value["status"]),
        reason: name(&value["reason"]),
        message: message(&value["message"], masks),
        since: time(&value["lastTransitionTime"]),
    };
    items(&status["conditions"]).iter().map(condition).collect()
}

/// Reads a quantity such as `250m`, `1.5Gi` or `1e3`.
pub fn quantity(value: &Value) -> Option<f64> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let Some(text) = value.as_str() else {
        return value.as_f64();
    };
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[digits.len()..];
    let factor = match BINARY.iter().position(|known| *known == suffix) {
        Some(index) => 1024f64.powi(index as i32 + 1),
        None => 1000f64.powi(DECIMAL.iter().position(|known| *known == suffix)? as i32 - 3),
    };
    Some(digits.parse::<f64>().ok()? * factor).filter(|amount| amount.is_finite())
}

pub fn resources(value: &Value) -> Resources {
    Resources {
        cpu: quantity(&value["cpu"]),
        memory: quantity(&value["memory"]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quantity_is_read_with_either_kind_of_suffix() {
        for (text, expected) in [
            ("250m", Some(0.25)),
            ("2", Some(2.0)),
            ("1.5Gi", Some(1_610_612_736.0)),
            ("129M", Some(129e6)),
            ("129e6", Some(129e6)),
            ("1E", Some(1e18)),
            ("1e999", None),
            ("lots", None),
            ("5GB", None),
        ] {
            assert_eq!(quantity(&json!(text)), expected, "{text}");
        }
    }
}
