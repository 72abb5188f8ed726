//! Recognises ingested metrics that measure a resource, and detects a rise in its use.

use std::collections::BTreeMap;

use sitrep_model::{Series, Time, Window, finite};

use crate::onset::{History, Shift, Threshold, rise};
use crate::stats::median;

/// What an ingested metric measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Cpu,
    /// The time for which a CPU limit held a container back.
    Throttling,
    Memory,
    Restarts,
    /// Connections, threads and queues.
    Capacity,
    /// The service's latency as something else measured it, such as a mesh.
    Time,
    /// The latency of the service's outgoing calls, which its callees cause.
    TimeOfCallees,
}

impl Resource {
    /// Classifies a metric by the words that OpenTelemetry and Prometheus use in their names.
    pub fn measured_by(name: &str) -> Option<Resource> {
        let name = name.to_ascii_lowercase();
        let words: Vec<&str> = name
            .split(|letter: char| !letter.is_alphanumeric())
            .collect();
        let has = |any: &[&str]| any.iter().any(|word| words.contains(word));
        let is_share = has(&["utilization", "utilisation", "percent", "ratio"]);
        // Limits and headroom do not measure use, and neither does address space that was only reserved.
        if has(&[
            "free",
            "idle",
            "available",
            "max",
            "min",
            "committed",
            "virtual",
            "vms",
            "faults",
            "cache",
            "info",
        ]) || (has(&["limit", "request", "requests"]) && has(&["cpu", "memory"]) && !is_share)
        {
            return None;
        }
        if has(&["throttled"]) && has(&["cpu"]) {
            Some(Resource::Throttling)
        } else if has(&["restarts", "restart"]) && has(&["container"]) {
            Some(Resource::Restarts)
        } else if has(&["cpu"]) && !has(&["count", "periods", "shares", "quota", "period"]) {
            Some(Resource::Cpu)
        } else if has(&["memory", "mem", "heap", "rss"]) {
            Some(Resource::Memory)
        } else if has(&["latency"]) && has(&["client", "outbound", "upstream"]) {
            Some(Resource::TimeOfCallees)
        } else if has(&["latency"]) {
            Some(Resource::Time)
        } else if has(&[
            "connection",
            "connections",
            "pool",
            "queue",
            "lag",
            "threads",
            "sockets",
        ]) {
            Some(Resource::Capacity)
        } else {
            None
        }
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Resource::Cpu => "CPU",
            Resource::Throttling => "CPU throttling",
            Resource::Memory => "Memory",
            Resource::Restarts => "The restart count",
            Resource::Capacity => "A pool or queue",
            Resource::Time | Resource::TimeOfCallees => "Latency",
        }
    }
}

/// An ingested metric that measures a resource of one service.
pub struct Gauge {
    pub(super) service: String,
    pub(super) name: String,
    pub(super) unit: String,
    pub resource: Resource,
    /// Whether it measures against a limit, so that a high value is a shortage by itself.
    pub(super) is_of_limit: bool,
    /// Whether the metric has points in the window.
    pub is_reported: bool,
    pub(super) rise: Option<Rise>,
}

/// A rise in the use of a resource that is large enough to be a finding.
pub(super) struct Rise {
    pub shift: Shift,
    /// The instance that has it, if the service has others that do not.
    pub instance: Option<String>,
}

/// When a rise counts: it has to pass the threshold, and reach the value.
fn rule(resource: Resource, unit: &str, is_of_limit: bool) -> (Threshold, f64) {
    let (factor, min_increase, min_value) = match (resource, unit) {
        (Resource::Cpu, _) if is_of_limit => (1.5, 25.0, 60.0),
        (Resource::Cpu, "%") => (3.0, 20.0, 0.0),
        (Resource::Cpu, _) => (3.0, 0.25, 0.0),
        (Resource::Throttling, "cores") => (3.0, 0.25, 0.0),
        // Likewise a quarter, of the 600 periods in a minute.
        (Resource::Throttling, _) => (3.0, 150.0, 0.0),
        (Resource::Memory, _) if is_of_limit => (1.2, 20.0, 85.0),
        (Resource::Memory, "%") => (1.75, 10.0, 0.0),
        (Resource::Memory, _) => (1.75, 100e6, 0.0),
        (Resource::Restarts, "/min") => (2.0, 0.3, 0.0),
        (Resource::Restarts, _) => (1.0, 2.0, 0.0),
        (Resource::Capacity, _) => (3.0, 10.0, 0.0),
        (Resource::Time | Resource::TimeOfCallees, _) => (4.0, 100.0, 0.0),
    };
    (
        Threshold {
            factor,
            min_increase,
        },
        min_value,
    )
}

impl Gauge {
    /// Checks whether a metric is of the whole host, which an SDK reports from each process on it.
    pub fn is_of_host(name: &str) -> bool {
        ["system.", "system_", "node_", "k8s.node.", "k8s_node_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    }

    /// Looks for a rise in the window. `instances` has a series for each instance, by its id. The highest counts, as
    /// a sum grows with the number of pods and a mean hides the hot one.
    pub fn read(
        service: &str,
        name: &str,
        resource: Resource,
        instances: &[(String, Series)],
        day_earlier: Option<f64>,
        window: Window,
    ) -> Option<Gauge> {
        let (_, first) = instances.first()?;
        let is_time = matches!(resource, Resource::Cpu | Resource::Throttling);
        let (factor, unit) = match first.unit.as_str() {
            "" | "1" if name.contains("utili") || name.contains("ratio") => (100.0, "%"),
            "s" => (1000.0, "ms"),
            "s/min" if is_time => (1.0 / 60.0, "cores"),
            "/min" if is_time && name.contains("seconds") => (1.0 / 60.0, "cores"),
            "{cpu}" => (1.0, "cores"),
            unit => (1.0, unit),
        };
        let mut highest: BTreeMap<Time, f64> = BTreeMap::new();
        for (time, value) in instances.iter().flat_map(|(_, series)| &series.points) {
            let known = highest.entry(*time).or_insert(f64::MIN);
            *known = known.max(value * factor);
        }
        let series = Series {
            points: highest.into_iter().collect(),
            ..first.clone()
        };
        let history = History {
            series: series.into_finite(),
            day_earlier: day_earlier.and_then(|value| finite(value * factor)),
        };
        // A process's utilisation is of all the host's cores, which it may never be able to use.
        let is_of_process = ["process", "jvm", "dotnet", "nodejs"]
            .iter()
            .any(|it| name.starts_with(it));
        let is_of_limit = match resource {
            Resource::Cpu | Resource::Memory => {
                unit == "%" && !is_of_process && !name.contains("request")
            }
            _ => matches!(resource, Resource::Throttling | Resource::Restarts),
        };
        let (threshold, min_value) = rule(resource, unit, is_of_limit);
        let shift = rise(&history, window, threshold).filter(|shift| shift.value >= min_value);
        Some(Gauge {
            service: service.to_owned(),
            name: name.to_owned(),
            unit: unit.to_owned(),
            resource,
            is_of_limit,
            is_reported: !history.within(window).is_empty(),
            rise: shift.map(|shift| Rise {
                instance: only_instance(instances, &shift, factor),
                shift,
            }),
        })
    }

    pub fn has_risen(&self) -> bool {
        self.rise.is_some()
    }

    pub(super) fn is_short_of_cpu(&self) -> bool {
        matches!(self.resource, Resource::Cpu | Resource::Throttling) && self.rise.is_some()
    }
}

/// Returns the one instance that got more than halfway to the raised level, if there are others that did not.
fn only_instance(instances: &[(String, Series)], shift: &Shift, factor: f64) -> Option<String> {
    let mut hot = Vec::new();
    let mut reporting = 0;
    for (id, series) in instances {
        let raised = series
            .points
            .iter()
            .filter(|(time, _)| (shift.since..shift.end).contains(time));
        if let Some(level) = median(raised.map(|(_, value)| value * factor)) {
            reporting += 1;
            hot.extend((level >= shift.normal.midpoint(shift.value)).then_some(id));
        }
    }
    match hot[..] {
        [only] if reporting > 1 && !only.is_empty() => Some(only.clone()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use sitrep_model::MINUTE;

    use super::*;

    #[test]
    fn a_huge_value_stays_finite_when_its_unit_is_converted() {
        let at = |minute: i64| Time::MIN + minute * MINUTE;
        let window = Window {
            from: at(20),
            to: at(30),
        };
        let value = |minute: i64| if minute < 20 { 0.1 } else { 1.7e308 };
        let series = Series {
            source: String::new(),
            unit: "1".to_owned(),
            basis: String::new(),
            window,
            step: MINUTE,
            points: (0..30).map(|minute| (at(minute), value(minute))).collect(),
            overall: None,
            provisional_from: None,
        };
        let gauge = Gauge::read(
            "api",
            "cpu.utilization",
            Resource::Cpu,
            &[(String::new(), series)],
            None,
            window,
        );
        assert_eq!(gauge.unwrap().rise.unwrap().shift.value, f64::MAX);
    }
}
