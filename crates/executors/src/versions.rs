//! Names the versions in a deploy system's history.

use serde_json::Value;

/// Gives each revision a name that no other has.
pub struct VersionNames {
    taken: Vec<String>,
}

impl VersionNames {
    pub fn new(live_version: &str) -> VersionNames {
        VersionNames {
            taken: vec![live_version.to_owned()],
        }
    }

    /// Names the next older revision. Revisions that differ only in their settings have the same version.
    pub fn next(&mut self, version: String, revision: u64) -> String {
        if self.taken.contains(&version) {
            return format!("{version}@{revision}");
        }
        self.taken.push(version.clone());
        version
    }
}

/// Returns the names of the Helm values that by convention hold a service's image tag, the most specific first.
pub fn image_tag_keys(service: &str) -> [String; 2] {
    [format!("{service}.image.tag"), "image.tag".to_owned()]
}

/// Finds a service's image tag in Helm values. Returns its JSON pointer, and the tag.
pub fn image_tag_in_values(values: &Value, service: &str) -> Option<(String, String)> {
    for key in image_tag_keys(service) {
        let pointer = format!("/{}", key.replace('.', "/"));
        match values.pointer(&pointer) {
            Some(Value::String(tag)) if !tag.is_empty() => return Some((pointer, tag.clone())),
            Some(Value::Number(tag)) => return Some((pointer, tag.to_string())),
            _ => {}
        }
    }
    None
}
