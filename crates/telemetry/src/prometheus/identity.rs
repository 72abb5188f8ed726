//! Tells which service a series belongs to, from its own labels and those of its `target_info`.

use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::{Attributes, ServiceId};
use sitrep_otlp::conventions::{
    ENVIRONMENT_KEYS, HOST_KEYS, NAMESPACE_KEY, UNKNOWN_SERVICE, WORKLOAD_KEYS, service_id,
};

use super::promql::{any_of, translated};

pub type Labels = BTreeMap<String, String>;

/// The series that holds the attributes of a resource.
pub const TARGET_INFO: &str = "target_info";
/// The labels that a series shares with its `target_info`. A scrape of a Collector renames the sender's own.
pub const TARGET_LABELS: [&str; 4] = ["job", "instance", "exported_job", "exported_instance"];
/// What tells senders apart where a store copies the resource's attributes to every series.
const INSTANCE_LABELS: [&str; 2] = ["service_instance_id", "k8s_pod_name"];

const NAME_LABEL: &str = "service_name";
const VERSION_LABEL: &str = "service_version";
/// The labels that can name a series' service. The first that it has counts.
const DEFAULT_LABELS: [&str; 4] = [NAME_LABEL, "exported_job", "service", "job"];

/// OTLP's mapping writes these labels as `namespace/name`.
fn is_job(label: &str) -> bool {
    matches!(label, "job" | "exported_job")
}

fn split_job(job: &str) -> (&str, &str) {
    job.rsplit_once('/').unwrap_or(("", job))
}

fn resource_keys() -> impl Iterator<Item = &'static str> {
    let lists = [ENVIRONMENT_KEYS, WORKLOAD_KEYS, HOST_KEYS, &[NAMESPACE_KEY]];
    lists.into_iter().flatten().copied()
}

/// Returns the values of [`TARGET_LABELS`].
pub fn target_of(labels: &Labels) -> [Option<String>; 4] {
    TARGET_LABELS.map(|label| labels.get(label).cloned())
}

/// Checks whether a `target_info` of a series' own target is about that series. A Collector's is not about the series
/// that it only passes on.
pub fn describes(info: &Labels, series: &Labels) -> bool {
    match (info.get(NAME_LABEL), series.get(NAME_LABEL)) {
        (Some(described), Some(own)) => described == own,
        (None, Some(own)) => job_of(info).is_some_and(|job| split_job(job).1 == own),
        (_, None) => true,
    }
}

fn job_of(labels: &Labels) -> Option<&str> {
    let job = labels.get("exported_job").or(labels.get("job"));
    job.map(String::as_str)
}

/// What sent a series.
pub struct Identity {
    pub service: ServiceId,
    /// Empty if nothing names a version.
    pub version: String,
}

/// The labels that say which service a series belongs to.
pub struct ServiceLabels {
    labels: Vec<String>,
    /// Whether the settings name the label, in which case whatever is scraped with it is a service.
    pub is_configured: bool,
}

impl ServiceLabels {
    pub fn new(label: Option<&str>) -> Result<ServiceLabels, String> {
        let is_name = |label: &str| {
            label.starts_with(|first: char| !first.is_ascii_digit())
                && label
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        };
        match label {
            Some(label) if !is_name(label) => Err(format!(
                "service_label {label:?} is not the name of a label"
            )),
            Some(label) => Ok(ServiceLabels {
                labels: vec![label.to_owned()],
                is_configured: true,
            }),
            None => Ok(ServiceLabels {
                labels: DEFAULT_LABELS.map(str::to_owned).to_vec(),
                is_configured: false,
            }),
        }
    }

    /// Lists the labels that tell one sender from another.
    pub fn identifying(&self) -> BTreeSet<String> {
        let fixed = TARGET_LABELS.into_iter().chain(INSTANCE_LABELS);
        fixed
            .chain([VERSION_LABEL])
            .chain(resource_keys())
            .map(translated)
            .chain(self.labels.iter().cloned())
            .collect()
    }

    /// Lists those labels and `others`, for the `by` of an aggregation.
    pub fn of_sender(&self, others: &BTreeSet<String>) -> String {
        Vec::from_iter(&self.identifying() | others).join(", ")
    }

    /// Returns the matchers of the series that may be of a service with these names. No series matches two of them.
    pub fn selectors(&self, names: &BTreeSet<String>) -> Vec<String> {
        let names = any_of(names);
        let mut selectors = Vec::new();
        let mut earlier = String::new();
        for label in &self.labels {
            let namespace = if is_job(label) { "(.+/)?" } else { "" };
            selectors.push(format!("{earlier}{label}=~\"{namespace}({names})\""));
            earlier += &if label == "service" {
                // It may be the Kubernetes Service that was scraped, and then `job` counts.
                format!("{label}!~\"{names}\", ")
            } else {
                format!("{label}=\"\", ")
            };
        }
        selectors
    }

    /// Lists the names that the labels state, the one that counts first.
    pub fn stated_names<'a>(&self, labels: &'a Labels, has_info: bool) -> Vec<&'a str> {
        let is_from_otlp = has_info || job_of(labels).is_some_and(|job| job.contains('/'));
        let name = |label: &String| match labels.get(label)? {
            job if is_job(label) => Some(split_job(job).1),
            _ if label == "service" && is_from_otlp && !self.is_configured => None,
            name => Some(name.as_str()),
        };
        let mut names: Vec<&str> = self.labels.iter().filter_map(name).collect();
        if labels.contains_key("exported_job") && labels.contains_key("job") && !self.is_configured
        {
            // That job is the Collector's.
            names.pop();
        }
        names.sort_by_key(|name| name.starts_with(UNKNOWN_SERVICE));
        names
    }

    /// Reads what sent a series. Its own labels come before those of its `target_info`.
    pub fn identify(&self, series: &Labels, info: Option<&Labels>) -> Option<Identity> {
        let mut labels = info.cloned().unwrap_or_default();
        labels.extend(series.clone());
        let name = *self.stated_names(&labels, info.is_some()).first()?;
        let mut attributes: Attributes = resource_keys()
            .filter_map(|key| Some((key.to_owned(), labels.get(&translated(key))?.clone())))
            .collect();
        attributes.push(("service.name".to_owned(), name.to_owned()));
        let mut service = service_id(&attributes);
        if let Some((namespace, job)) = job_of(&labels).map(split_job)
            && job == name
            && service.namespace.is_empty()
        {
            service.namespace = namespace.to_owned();
        }
        Some(Identity {
            service,
            version: labels.get(VERSION_LABEL).cloned().unwrap_or_default(),
        })
    }
}
