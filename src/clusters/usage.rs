//! How much CPU, memory and disk the pods, nodes and hosts use, from the metrics of the Collector's receivers.

use std::collections::HashMap;

use sitrep_model::{Filter, MINUTE, Metric, Result, ServiceId, Time, Window};
use sitrep_telemetry::{Selection, SeriesQuery};

use super::service::Clusters;
use crate::telemetry::tolerate_source_error;

#[derive(Clone, Copy)]
pub(crate) enum UsageOf {
    Pods,
    Nodes,
    Hosts,
}

/// The latest figures, by the name of a pod, a node or a host. For a host each is a share from 0 to 1, and for the
/// others cores and bytes.
#[derive(Default)]
pub(crate) struct Usage {
    pub cpu: HashMap<String, f64>,
    pub memory: HashMap<String, f64>,
    pub disk: HashMap<String, f64>,
}

impl UsageOf {
    /// Returns the attribute that names one, and the metrics of CPU, memory and disk, each with the best first.
    fn metrics(self) -> (&'static str, [&'static [&'static str]; 3]) {
        match self {
            UsageOf::Pods => (
                "k8s.pod.name",
                [
                    &["k8s.pod.cpu.usage"],
                    &["k8s.pod.memory.working_set", "k8s.pod.memory.usage"],
                    &[],
                ],
            ),
            UsageOf::Nodes => (
                "k8s.node.name",
                [
                    &["k8s.node.cpu.usage"],
                    &["k8s.node.memory.working_set", "k8s.node.memory.usage"],
                    &[],
                ],
            ),
            UsageOf::Hosts => (
                "host.name",
                [
                    &["system.cpu.utilization"],
                    &["system.memory.utilization"],
                    &["system.filesystem.utilization"],
                ],
            ),
        }
    }
}

impl Clusters {
    /// Reads the last usage that these services reported before `time`. A source that does not answer gives none.
    pub(crate) async fn usage(
        &self,
        now: Time,
        services: &[ServiceId],
        time: Time,
        of: UsageOf,
    ) -> Result<Usage> {
        let window = Window::ending(time, 5 * MINUTE);
        let sources = self.telemetry.sources();
        let names =
            tolerate_source_error(sources.metric_names(services).await)?.unwrap_or_default();
        let (key, [cpu, memory, disk]) = of.metrics();
        let selection = &Selection::new(&Filter::default(), Some(key))?;
        let read = async |choices: &[&str]| {
            // Prometheus writes underscores for dots, and adds the unit.
            let spelled = |choice: &&str| {
                let plain = choice.replace('.', "_");
                let spellings = [
                    (*choice).to_owned(),
                    format!("{plain}_bytes"),
                    format!("{plain}_ratio"),
                    plain,
                ];
                names.iter().find(|name| spellings.contains(name))
            };
            let Some(name) = choices.iter().find_map(spelled) else {
                return Result::<_>::Ok(HashMap::new());
            };
            let metric = &Metric::Ingested(name.clone());
            let query = SeriesQuery {
                selection,
                ..SeriesQuery::new(services, metric, window, now)
            };
            let groups = tolerate_source_error(sources.series_by_group(query).await)?;
            let named = groups
                .unwrap_or_default()
                .into_iter()
                .filter(|it| !it.value.is_empty());
            Ok(named
                .filter_map(|it| Some((it.value, it.series.points.last()?.1)))
                .collect())
        };
        Ok(Usage {
            cpu: read(cpu).await?,
            memory: read(memory).await?,
            disk: read(disk).await?,
        })
    }
}
