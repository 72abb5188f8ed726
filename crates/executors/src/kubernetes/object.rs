//! Names Kubernetes objects, and reads the fields that all of them have.

use std::fmt;

use serde_json::Value;
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
        Kind {
            api_version,
            name,
            plural,
        }
    }

    pub fn named(self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef {
            kind: self,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");
pub const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout", "rollouts");

/// Displays as "Deployment shop/checkout".
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectRef {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind.name, self.namespace, self.name)
    }
}

/// Checks that text is a DNS name, and so is safe in a URL's path and as a program's argument.
pub fn is_valid_name(name: &str) -> bool {
    let is_letter_or_digit = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    name.starts_with(is_letter_or_digit)
        && name
            .chars()
            .all(|it| is_letter_or_digit(it) || it == '-' || it == '.')
}

/// Returns the items of an array. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Returns a string. Anything else is empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn metadata_entries<'a>(
    object: &'a Value,
    field: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    object["metadata"][field].as_object().into_iter().flatten()
}

pub fn is_controlled_by(object: &Value, controller: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|owner| owner["uid"] == controller["metadata"]["uid"] && owner["controller"] == true)
}

/// Hashes JSON, whatever the order of its keys.
pub fn fingerprint(mut state: Value) -> String {
    state.sort_all_objects();
    hex::encode(&Sha256::digest(state.to_string())[..12])
}
