//! Evaluates a filter and a grouping on the labels of series.
//!
//! Queries keep the labels that the selection needs, and the tests run here. So no user's value is ever in PromQL, and
//! a resource's attributes count though only `target_info` has them.

use std::collections::BTreeSet;

use sitrep_model::decimal;
use sitrep_otlp::conventions::{Field, Fields, NAMESPACE_KEY};
use sitrep_otlp::{MASKED, Masks};

use super::identity::{Identity, Labels};
use crate::selection::Selection;

/// The label under which the metrics that are derived from spans have a span's name.
const SPAN_NAME_LABEL: &str = "span_name";

/// Returns the label that OTLP's mapping gives to an attribute. It has only letters, digits and underscores.
pub fn label_of(key: &str) -> String {
    let safe = |letter: char| {
        if letter.is_ascii_alphanumeric() {
            letter
        } else {
            '_'
        }
    };
    let label: String = key.chars().map(safe).collect();
    if label.starts_with(|first: char| first.is_ascii_digit()) {
        format!("key_{label}")
    } else {
        label
    }
}

/// Lists the labels that a query must keep for the selection.
pub fn labels_of(selection: &Selection) -> BTreeSet<String> {
    let fields = selection.keys().flat_map(|key| key.inputs.iter().flatten());
    let labels = fields.filter_map(|field| match field {
        Field::Attribute(key) => Some(label_of(key)),
        Field::SpanName => Some(SPAN_NAME_LABEL.to_owned()),
        _ => None,
    });
    // These are Prometheus's own, and no attributes.
    labels
        .filter(|label| label != "le" && !label.starts_with("__"))
        .collect()
}

/// Returns labels as a result may show them, and as a filter may test them.
pub fn masked(masks: &Masks, labels: &Labels) -> Labels {
    let shown = |(name, value): (&String, &String)| {
        let is_number_or_flag = decimal(value).is_some() || value.parse::<bool>().is_ok();
        if masks.names_a_secret(name) && !is_number_or_flag {
            return (name.clone(), MASKED.to_owned());
        }
        (name.clone(), masks.apply(value.clone()))
    };
    labels.iter().map(shown).collect()
}

/// A series with its `target_info`, both [`masked`].
pub struct Described<'a> {
    pub labels: &'a Labels,
    pub info: Option<&'a Labels>,
    pub identity: &'a Identity,
}

impl Described<'_> {
    fn label(&self, name: &str) -> Option<&str> {
        let of_info = || self.info?.get(name);
        self.labels.get(name).or_else(of_info).map(String::as_str)
    }
}

impl Fields for Described<'_> {
    fn field(&self, field: &Field) -> &str {
        let service = &self.identity.service;
        let found = match field {
            Field::SpanName => self.label(SPAN_NAME_LABEL),
            // The mapping puts these three into `job` and `instance`.
            Field::Attribute(key) => self.label(&label_of(key)).or_else(|| match key.as_ref() {
                "service.name" => Some(&service.name),
                NAMESPACE_KEY => Some(&service.namespace),
                "service.instance.id" => self.label("exported_instance").or(self.label("instance")),
                _ => None,
            }),
            _ => None,
        };
        found.unwrap_or_default()
    }
}
