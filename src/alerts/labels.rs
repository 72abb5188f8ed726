//! Reads from an alert's labels which workload it is about. Labels such as `job` and `service` often name the exporter
//! that reported it instead.

use sitrep_model::{Alert, AlertSource, attribute};

/// Parts of the names of exporters that report on others, with `_` written as `-`.
const EXPORTERS: [&str; 11] = [
    // The jobs of Prometheus's example configuration and of its Helm chart, each of which scrapes everything.
    "kubernetes-pods",
    "kubernetes-service",
    "kubernetes-nodes",
    "kube-state-metrics",
    "kubelet",
    "cadvisor",
    NODE_EXPORTER,
    "otel-collector",
    "otelcol",
    "opentelemetry-collector",
    "otel-agent",
];
const NODE_EXPORTER: &str = "node-exporter";

/// Prometheus moves a scraped label to `exported_NAME` when the target has one of the same name.
const EXPORTED_LABELS: [&str; 2] = ["exported_service", "exported_job"];
const WORKLOAD_LABELS: [&str; 12] = [
    "k8s_deployment_name",
    "k8s_statefulset_name",
    "k8s_daemonset_name",
    "destination_workload",
    "kubernetes_name",
    "deployment",
    "statefulset",
    "daemonset",
    "cronjob",
    "workload",
    "horizontalpodautoscaler",
    "poddisruptionbudget",
];
const NAMESPACE_LABELS: [&str; 4] = [
    "service_namespace",
    "service.namespace",
    "exported_namespace",
    "namespace",
];
const CONTAINER_LABELS: [&str; 2] = ["exported_container", "container"];
/// The letters of the suffixes that Kubernetes generates. They have no vowel, so that no word matches.
const GENERATED_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

fn is_exporter(name: &str) -> bool {
    let name = name.to_lowercase().replace('_', "-");
    EXPORTERS.iter().any(|exporter| name.contains(exporter))
}

/// Removes from a pod's or a job's name what its controllers added: a random suffix, a template's hash, an ordinal or
/// a schedule's time.
fn owner_of(name: &str) -> &str {
    fn strip(name: &str, is_suffix: impl Fn(&str) -> bool) -> &str {
        match name.rsplit_once('-') {
            Some((owner, suffix)) if !owner.is_empty() && is_suffix(suffix) => owner,
            _ => name,
        }
    }
    let is_generated = |part: &str| part.chars().all(|it| GENERATED_LETTERS.contains(it));
    let is_number = |part: &str| part.parse::<u64>().is_ok();
    let owner = strip(name, |part| part.len() == 5 && is_generated(part));
    if owner == name {
        return strip(name, is_number);
    }
    strip(owner, |part| {
        (6..=10).contains(&part.len()) && (is_generated(part) || is_number(part))
    })
}

/// An alert's labels. As in Prometheus, an empty one is an absent one.
pub(super) struct Labels<F>(pub F);

impl<'a, F: Fn(&str) -> Option<&'a str>> Labels<F> {
    /// Returns the first of these labels that names something other than an exporter.
    fn first(&self, keys: &[&str]) -> Option<&'a str> {
        keys.iter()
            .filter_map(|key| (self.0)(key))
            .find(|value| !is_exporter(value))
    }

    /// Checks whether a label names the scraped target, and not what that reported on.
    fn names_the_target(&self, key: &str, value: &str) -> bool {
        let is_relayed = self.first(&EXPORTED_LABELS).is_some();
        // The Prometheus Operator sets `service` and `endpoint` to the Kubernetes Service that it scrapes.
        let is_scraped_service = (self.0)("endpoint").is_some() || (self.0)("job") == Some(value);
        is_exporter(value) || is_relayed && (key == "job" || key == "service" && is_scraped_service)
    }

    fn workload(&self) -> Option<&'a str> {
        self.first(&WORKLOAD_LABELS)
            .or_else(|| self.first(&["job_name"]).map(owner_of))
            .or_else(|| self.first(&["exported_pod", "pod"]).map(owner_of))
            .or_else(|| self.first(&CONTAINER_LABELS))
            .or_else(|| self.first(&["persistentvolumeclaim", "node", "nodename"]))
    }

    fn host(&self) -> Option<&'a str> {
        let job = (self.0)("job")?.replace('_', "-");
        let instance = (self.0)("instance").filter(|_| job.contains(NODE_EXPORTER))?;
        Some(instance.rsplit_once(':').map_or(instance, |(host, _)| host))
    }

    /// Returns what the alert is about. An exporter is named only where nothing else is.
    pub fn subject(&self, service_labels: &[String]) -> Option<&'a str> {
        let mut stated = service_labels
            .iter()
            .filter_map(|key| Some((key, (self.0)(key)?)));
        let own = stated
            .clone()
            .find(|(key, value)| !self.names_the_target(key, value));
        own.map(|(_, value)| value)
            .or_else(|| self.first(&EXPORTED_LABELS))
            .or_else(|| self.workload())
            .or_else(|| self.host())
            .or_else(|| stated.next().map(|(_, value)| value))
    }

    /// Removes the namespace from a name that came from a job, which OpenTelemetry writes as `namespace/name`.
    pub fn without_namespace<'b>(&self, name: &'b str) -> &'b str {
        let is_job = ["job", "exported_job"]
            .iter()
            .any(|key| (self.0)(key) == Some(name));
        match name.split_once('/') {
            Some((_, plain)) if is_job && !plain.is_empty() => plain,
            _ => name,
        }
    }
}

/// Returns the Kubernetes namespace that an alert is about.
pub(super) fn kubernetes_namespace(alert: &Alert) -> Option<&str> {
    let keys = [
        "k8s_namespace_name",
        "exported_namespace",
        "kubernetes_namespace",
        "namespace",
    ];
    attribute(&alert.labels, &keys)
}

/// Returns the node that an alert is about, or on which its pod runs.
pub(super) fn node_of(alert: &Alert) -> Option<&str> {
    let keys = [
        "k8s_node_name",
        "k8s.node.name",
        "exported_node",
        "kubernetes_node",
        "node",
        "nodename",
    ];
    let node = attribute(&alert.labels, &keys)?;
    // A scrape job can add the node that kube-state-metrics itself runs on, to all that it reports.
    let is_relayed = alert
        .labels
        .iter()
        .any(|(_, value)| value.contains("kube-state-metrics"));
    (!is_relayed || node == alert.service).then_some(node)
}

/// Lists what else the service may be called, if the alert's name for it is that of a scrape job or of a Kubernetes object.
fn other_names(alert: &Alert) -> Vec<&str> {
    let label = |key: &str| attribute(&alert.labels, &[key]);
    let name = alert.service.as_str();
    let pod = label("exported_pod").or(label("pod")).map(owner_of);
    let is_job = label("job").is_some_and(|job| job.rsplit('/').next() == Some(name));
    let mut names = Vec::new();
    // A release's name often comes before the service's in a pod's name, and not in its container's.
    if is_job || pod == Some(name) {
        names.extend(pod);
        names.extend(attribute(&alert.labels, &CONTAINER_LABELS));
    }
    if label("horizontalpodautoscaler") == Some(name) {
        names.extend(name.strip_prefix("keda-hpa-").or(name.strip_suffix("-hpa")));
    }
    names
}

/// Lists the names under which the telemetry may know an alert's service, the most exact first.
pub(super) fn candidate_names(alert: &Alert) -> Vec<String> {
    let label = |key: &&str| attribute(&alert.labels, &[key]);
    let mut plain = vec![alert.service.as_str()];
    plain.extend(other_names(alert));
    let jobs = ["exported_job", "job"].iter().filter_map(label);
    let mut names: Vec<String> = jobs
        .filter(|job| {
            job.split_once('/')
                .is_some_and(|(_, name)| name == alert.service)
        })
        .map(str::to_owned)
        .collect();
    for name in plain {
        let namespaces = NAMESPACE_LABELS.iter().filter_map(label);
        names.extend(namespaces.map(|namespace| format!("{namespace}/{name}")));
        names.push(name.to_owned());
    }
    // People name PagerDuty's services, as in "Checkout API".
    if alert.source == AlertSource::PagerDuty {
        names.push(alert.service.to_lowercase().replace(' ', "-"));
    }
    names
}
