//! Reads a pod template as a flat list of fields, in which whatever can hold a secret is masked.

use serde_json::Value;
use sitrep_model::format::clip;
use sitrep_model::{PodTemplate, TemplateField, template_version};
use xxhash_rust::xxh3::xxh3_64;

use super::fields::{entries, items, labels, name, optional_name};
use super::pods::read_ports;
use crate::conventions::ENVIRONMENT_KEYS;
use crate::masks::{MASKED, Masks};

const MAX_FIELDS: usize = 500;
const MAX_VALUE_CHARS: usize = 200;
/// The lists of `{name, value}` pairs: a container's variables, and the headers of a probe or a hook.
const LITERAL_LISTS: [&str; 2] = ["env", "httpHeaders"];
/// The fields in which people write what they like, passwords too.
const FREE_FIELDS: [&str; 4] = ["args", "command", "options", "volumeAttributes"];
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

pub fn read_template(template: &Value, masks: &Masks) -> PodTemplate {
    let containers = items(&template["spec"]["containers"]);
    let sidecars = items(&template["spec"]["initContainers"]);
    let mut fields = Fields {
        masks,
        list: Vec::new(),
    };
    fields.add("", "", &template["spec"]);
    for (key, value) in entries(&template["metadata"]["annotations"]) {
        let path = format!("annotations.{key}");
        if key == RESTARTED_AT {
            fields.add(&path, key, value);
        } else {
            fields.add_masked(path, value);
        }
    }
    let labels = labels(&template["metadata"]["labels"]);
    let images = Vec::from_iter(containers.iter().map(|container| name(&container["image"])));
    let named = variable(template, "OTEL_SERVICE_NAME").map(str::to_owned);
    let mut environments = ENVIRONMENT_KEYS.iter();
    PodTemplate {
        service_name: named.or_else(|| resource_attribute(template, "service.name")),
        environment: environments.find_map(|key| resource_attribute(template, key)),
        version: template_version(
            |key| labels.get(key).map(String::as_str),
            images.first().map_or("", String::as_str),
        ),
        ports: Vec::from_iter(containers.iter().chain(sidecars).flat_map(read_ports)),
        labels,
        images,
        fields: fields.list,
    }
}

/// Returns the literal value of one of OpenTelemetry's own variables.
fn variable<'a>(template: &'a Value, name: &str) -> Option<&'a str> {
    let containers = items(&template["spec"]["containers"]).iter();
    let mut variables = containers.flat_map(|container| items(&container["env"]));
    variables.find(|variable| variable["name"] == name)?["value"]
        .as_str()
        .filter(|value| !value.is_empty() && !value.starts_with("$("))
}

/// Finds an attribute that the template gives its telemetry, through the SDK's variable or the Operator's annotation.
fn resource_attribute(template: &Value, key: &str) -> Option<String> {
    let pairs = variable(template, "OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let stated = pairs
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .find(|(name, value)| name.trim() == key && !value.contains("$("));
    match stated {
        Some((_, value)) => Some(value.trim().to_owned()),
        None => {
            let annotation = format!("resource.opentelemetry.io/{key}");
            optional_name(&template["metadata"]["annotations"][annotation])
        }
    }
}

struct Fields<'a> {
    masks: &'a Masks,
    list: Vec<TemplateField>,
}

impl Fields<'_> {
    /// Adds all that is under `path`, whose last key is `key`.
    fn add(&mut self, path: &str, key: &str, value: &Value) {
        match value {
            _ if FREE_FIELDS.contains(&key) => self.add_masked(path.to_owned(), value),
            Value::Object(fields) => {
                for (key, field) in fields.iter().filter(|(key, _)| *key != "name") {
                    let path = format!("{path}.{key}");
                    self.add(path.trim_start_matches('.'), key, field);
                }
                // A list's item has its name in its path, unless the name is all that it has.
                if let Some(name) = fields.get("name")
                    && (fields.len() == 1 || !path.ends_with(']'))
                {
                    self.add(&format!("{path}.name"), "name", name);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let label = optional_name(&item["name"]).unwrap_or(index.to_string());
                    let path = format!("{path}[{label}]");
                    if LITERAL_LISTS.contains(&key) && item.get("valueFrom").is_none() {
                        self.add_masked(path, &item["value"]);
                    } else {
                        let source = item.get("valueFrom").unwrap_or(item);
                        self.add(&path, "", source);
                    }
                }
            }
            Value::Null => {}
            plain => {
                let text = plain.as_str().map_or(plain.to_string(), str::to_owned);
                let text = clip(&self.masks.apply(text), MAX_VALUE_CHARS);
                self.push(path.to_owned(), text, None);
            }
        }
    }

    fn add_masked(&mut self, path: String, value: &Value) {
        let digest = xxh3_64(value.to_string().as_bytes());
        self.push(path, MASKED.to_owned(), Some(digest));
    }

    fn push(&mut self, path: String, value: String, digest: Option<u64>) {
        if self.list.len() < MAX_FIELDS {
            self.list.push(TemplateField {
                path: clip(&path, MAX_VALUE_CHARS),
                value,
                digest,
            });
        }
    }
}
