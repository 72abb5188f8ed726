//! Argument types whose schema and validation cannot drift apart.

use std::borrow::Cow;

use indexmap::IndexSet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};
use sitrep_model::format::clip;
use sitrep_model::{Check, CitedId, EvidenceId, Level};

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Between<const MIN: i64, const MAX: i64>(pub i64);

/// The number of rows that a search returns.
pub type Limit = Between<1, 100>;

impl<const MIN: i64, const MAX: i64> TryFrom<i64> for Between<MIN, MAX> {
    type Error = String;
    fn try_from(number: i64) -> Result<Self, String> {
        if (MIN..=MAX).contains(&number) {
            Ok(Between(number))
        } else {
            Err(format!("{number} is not from {MIN} to {MAX}"))
        }
    }
}

/// A number that is not negative.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = String;
    fn try_from(number: f64) -> Result<Self, String> {
        if number >= 0.0 {
            Ok(Amount(number))
        } else {
            Err(format!("{number} is negative"))
        }
    }
}

/// Text that is not blank, of at most `MAX` characters.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Text<const MAX: usize>(pub String);

impl<const MAX: usize> Text<MAX> {
    /// Cuts `text` to the limit.
    pub fn clipped(text: &str) -> Text<MAX> {
        Text(clip(text, MAX))
    }
}

impl<const MAX: usize> TryFrom<String> for Text<MAX> {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("it is blank".to_owned());
        }
        let length = text.chars().count();
        if length > MAX {
            return Err(format!(
                "it has {length} characters, and the limit is {MAX}"
            ));
        }
        Ok(Text(text))
    }
}

const MAX_KEY_CHARACTERS: usize = 255;

/// One key to group by.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct KeyName(pub String);

impl TryFrom<String> for KeyName {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let Text::<MAX_KEY_CHARACTERS>(text) = text.try_into()?;
        if text.contains([',', '=']) {
            return Err("it takes one key, such as http.route".to_owned());
        }
        Ok(KeyName(text.trim().to_owned()))
    }
}

const MAX_EVIDENCE_IDS: usize = 20;

/// Removes repeated ids, and fails if too many are left.
fn distinct_ids<Id: From<String>>(ids: Vec<String>) -> Result<Vec<Id>, String> {
    let distinct: IndexSet<String> = ids.into_iter().collect();
    if distinct.len() > MAX_EVIDENCE_IDS {
        return Err(format!(
            "there are {}, and the limit is {MAX_EVIDENCE_IDS}",
            distinct.len()
        ));
    }
    Ok(distinct.into_iter().map(Id::from).collect())
}

/// The evidence that a note cites.
#[derive(Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct EvidenceIds(pub Vec<EvidenceId>);

impl TryFrom<Vec<String>> for EvidenceIds {
    type Error = String;
    fn try_from(ids: Vec<String>) -> Result<Self, String> {
        distinct_ids(ids).map(EvidenceIds)
    }
}

/// The evidence and the hypotheses that a request cites.
#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct CitedIds(pub Vec<CitedId>);

impl TryFrom<Vec<String>> for CitedIds {
    type Error = String;
    fn try_from(ids: Vec<String>) -> Result<Self, String> {
        distinct_ids(ids).map(CitedIds)
    }
}

impl Serialize for CitedIds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|cited| match cited {
            CitedId::Evidence(id) => id.as_str(),
            CitedId::Hypothesis(id) => id.as_str(),
        }))
    }
}

const MAX_CHECKS: usize = 5;
const MAX_CHECK_SECONDS: u32 = 86_400;

/// The checks of a hypothesis.
#[derive(Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<Check>")]
pub struct Checks(pub Vec<Check>);

impl TryFrom<Vec<Check>> for Checks {
    type Error = String;
    fn try_from(mut checks: Vec<Check>) -> Result<Self, String> {
        if checks.len() > MAX_CHECKS {
            return Err(format!(
                "there are {}, and the limit is {MAX_CHECKS}",
                checks.len()
            ));
        }
        for check in &mut checks {
            check.version.take_if(|version| version.is_empty());
            if !(1..=MAX_CHECK_SECONDS).contains(&check.last_seconds) {
                return Err(format!("last_seconds is not from 1 to {MAX_CHECK_SECONDS}"));
            }
        }
        Ok(Checks(checks))
    }
}

/// The lowest log level to include, in any letter case.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct MinLevel(pub Level);

impl TryFrom<String> for MinLevel {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(MinLevel)
    }
}

/// Implements `JsonSchema` with a schema that is written out.
macro_rules! schema {
    ([$($generics:tt)*] $type:ty, $schema:tt) => {
        impl<$($generics)*> JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!([const MIN: i64, const MAX: i64] Between<MIN, MAX>, { "type": "integer", "minimum": MIN, "maximum": MAX });
schema!([const MAX: usize] Text<MAX>, { "type": "string", "maxLength": MAX });
schema!([] KeyName, { "type": "string" });
schema!([] Amount, { "type": "number", "minimum": 0 });
schema!([] EvidenceIds, { "type": "array", "items": { "type": "string" }, "maxItems": MAX_EVIDENCE_IDS });
schema!([] CitedIds, { "type": "array", "items": { "type": "string" }, "maxItems": MAX_EVIDENCE_IDS });
schema!([] MinLevel, { "type": "string", "enum": Level::STATED.map(Level::name) });
schema!([] Checks, { "type": "array", "maxItems": MAX_CHECKS, "items": {
    "type": "object",
    "additionalProperties": false,
    "required": ["service", "metric", "op", "value", "last_seconds"],
    "properties": {
        "service": { "type": "string" },
        "metric": { "type": "string" },
        "version": { "type": "string" },
        "filter": { "type": "string" },
        "op": { "type": "string", "enum": ["above", "below"] },
        "value": { "type": "number" },
        "last_seconds": { "type": "integer", "minimum": 1, "maximum": MAX_CHECK_SECONDS },
    },
} });
