//! A JSON Schema as the fields of a form, and those fields as arguments again.

use serde_json::{Map, Value};

use crate::{Problem, Result};

/// The field whose JSON, if there is any, is sent in place of all the others.
pub const RAW_FIELD: &str = "raw";

#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    Text,
    Number {
        whole: bool,
    },
    /// One of a fixed list of values. A boolean is a choice of two.
    Choice(Vec<Value>),
    Json,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub description: String,
    pub required: bool,
    pub default: Option<Value>,
    pub control: Control,
}

impl Field {
    /// Returns the field's key in a form, where brackets would read as nesting.
    pub fn key(&self) -> String {
        format!("arg.{}", self.name.replace(['[', ']'], "_"))
    }

    fn read(&self, text: &str) -> Result<Value, String> {
        match &self.control {
            // A form without scripts sends each line break as two characters.
            Control::Text => Ok(text.replace("\r\n", "\n").into()),
            Control::Choice(choices) => choices
                .iter()
                .find(|choice| plain(choice) == text)
                .cloned()
                .ok_or(format!("{text:?} is not a choice")),
            Control::Number { .. } => {
                parse_number(text.trim()).ok_or_else(|| format!("{text:?} is not a number"))
            }
            Control::Json => {
                serde_json::from_str(text).map_err(|cause| format!("it is not JSON: {cause}"))
            }
        }
    }
}

/// Parses a number as a browser accepts it, which includes "007" and ".5". JSON allows neither.
fn parse_number(text: &str) -> Option<Value> {
    match text.parse::<i64>() {
        Ok(integer) => Some(integer.into()),
        Err(_) => serde_json::Number::from_f64(text.parse().ok()?).map(Value::from),
    }
}

/// Formats a value as JSON, except that a string has no quotes.
pub fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn control(property: &Value) -> Control {
    // An optional argument has null either among its `anyOf` variants or in its list of types.
    let variants = property["anyOf"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|variant| variant["type"] != "null");
    if let [only] = variants.collect::<Vec<_>>()[..] {
        return control(only);
    }
    let kinds = property["type"]
        .as_array()
        .map_or(std::slice::from_ref(&property["type"]), Vec::as_slice);
    let kinds: Vec<&str> = kinds
        .iter()
        .filter_map(Value::as_str)
        .filter(|kind| *kind != "null")
        .collect();
    match (property["enum"].as_array(), kinds.as_slice()) {
        (Some(choices), _) => Control::Choice(
            choices
                .iter()
                .filter(|choice| !choice.is_null())
                .cloned()
                .collect(),
        ),
        (_, ["boolean"]) => Control::Choice(vec![true.into(), false.into()]),
        (_, ["string"]) => Control::Text,
        (_, [kind @ ("integer" | "number")]) => Control::Number {
            whole: *kind == "integer",
        },
        _ => Control::Json,
    }
}

/// Returns a form field for each property, or `None` if the schema is too complex for anything but raw JSON.
pub fn fields(schema: &Value) -> Option<Vec<Field>> {
    let is_complex = ["oneOf", "anyOf", "allOf", "$ref", "if", "patternProperties"]
        .iter()
        .any(|key| schema.get(key).is_some());
    if is_complex {
        return None;
    }
    let field = |(name, property): (&String, &Value)| Field {
        name: name.clone(),
        description: crate::format::clip(property["description"].as_str().unwrap_or_default(), 300),
        required: schema["required"]
            .as_array()
            .is_some_and(|names| names.contains(&name.as_str().into())),
        default: property
            .get("default")
            .filter(|default| !default.is_null())
            .cloned(),
        control: control(property),
    };
    Some(
        schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(field)
            .collect(),
    )
}

/// Reads a submitted form as a tool's arguments. `typed` returns the text of a field by its key. Empty fields are left
/// out.
pub fn arguments(
    schema: &Value,
    typed: impl Fn(&str) -> Option<String>,
) -> Result<Map<String, Value>> {
    let filled = |key: &str| typed(key).filter(|text| !text.trim().is_empty());
    if let Some(raw) = filled(RAW_FIELD) {
        let unreadable = |cause| {
            Problem::invalid(
                format!("That is not a JSON object: {cause}"),
                "Correct it, or empty it.",
            )
        };
        return serde_json::from_str(&raw).map_err(unreadable);
    }
    let mut arguments = Map::new();
    for field in fields(schema).unwrap_or_default() {
        let Some(text) = filled(&field.key()) else {
            continue;
        };
        let value = field.read(&text).map_err(|cause| {
            Problem::invalid(format!("{}: {cause}", field.name), "Correct that field.")
        })?;
        arguments.insert(field.name, value);
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_come_back_as_the_types_of_their_schema() {
        let schema = json!({ "properties": {
            "name": { "type": "string" }, "count": { "anyOf": [{ "type": "integer" }, { "type": "null" }] },
            "share": { "type": ["number", "null"] }, "on": { "type": "boolean" }, "size": { "enum": [1, "2x"] },
            "labels": { "type": "object" }, "left": { "type": "string" },
        } });
        let read = |typed: Value| {
            arguments(&schema, |key| typed[key].as_str().map(str::to_owned)).map(Value::from)
        };
        let typed = json!({
            "arg.name": "007", "arg.count": "007", "arg.share": ".5", "arg.on": "false", "arg.size": "1",
            "arg.labels": "{\"a\": [1]}", "arg.left": "", "raw": " ",
        });
        let expected = json!({ "name": "007", "count": 7, "share": 0.5, "on": false, "size": 1, "labels": { "a": [1] } });
        assert_eq!(read(typed), Ok(expected));
        assert_eq!(
            read(json!({ "arg.name": "x", "raw": "{\"y\": 1}" })),
            Ok(json!({ "y": 1 }))
        );
        assert_eq!(
            read(json!({ "arg.share": "1,5" })).unwrap_err().message,
            "share: \"1,5\" is not a number"
        );
        assert_eq!(fields(&json!({ "oneOf": [] })), None);
    }
}
