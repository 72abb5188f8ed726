//! The pods and the events that `get_service` returns.

use sitrep_analysis::cluster::{self, Cluster, Inventory, status_of};
use sitrep_model::format::clip_middle;
use sitrep_model::results::{ClusterEventRow, KubernetesSummary, PodRow};
use sitrep_model::{ClusterEvent, ClusterObject, Pod, Window};

const PODS_SHOWN: usize = 6;
const EVENTS_SHOWN: usize = 4;
const MESSAGE_CHARACTERS: usize = 200;

#[derive(Default)]
pub struct ServicePods {
    pub summary: Option<KubernetesSummary>,
    pub pods: Vec<PodRow>,
    pub events: Vec<ClusterEventRow>,
}

fn pod_row((object, pod): &(&ClusterObject, &Pod)) -> PodRow {
    let mut restarted = pod.containers.iter().filter(|it| it.restarts > 0);
    PodRow {
        name: object.name.clone(),
        status: status_of(object, pod),
        ready: pod.is_ready(),
        restarts: pod.restarts(),
        last_exit: restarted.find_map(|it| Some(it.last_exit.as_ref()?.reason.clone())),
        node: pod.node.clone(),
    }
}

fn event_row(event: &ClusterEvent) -> ClusterEventRow {
    ClusterEventRow {
        time: event.last,
        warning: event.is_warning,
        reason: event.reason.clone(),
        object: format!("{}/{}", event.about.kind, event.about.name),
        message: clip_middle(&event.message, MESSAGE_CHARACTERS),
        count: event.count,
    }
}

/// Returns nothing if the cluster knows nothing of the service.
pub fn read(cluster: &Cluster, service: &str, window: Window) -> ServicePods {
    let inventory = Inventory::of(cluster);
    let apps = Vec::from_iter(inventory.apps_of(service));
    let mut events = inventory.history_of(service);
    if apps.is_empty() && events.is_empty() {
        return ServicePods::default();
    }
    let mut pods = Vec::from_iter(apps.iter().flat_map(|app| &app.pods).map(pod_row));
    pods.sort_by_key(|pod| (pod.ready, std::cmp::Reverse(pod.restarts)));
    events.sort_by_key(|event| !event.is_warning);
    let faults = cluster::diagnose(&inventory, window);
    let own = faults.iter().find(|fault| fault.is_about(service));
    let summary = KubernetesSummary {
        as_of: cluster.as_of,
        ready: apps
            .iter()
            .map(|app| app.ready())
            .fold(0, u32::saturating_add),
        desired: apps
            .iter()
            .map(|app| app.desired())
            .fold(0, u32::saturating_add),
        pods_total: pods.len(),
        events_total: events.len(),
        problem: own.map(|fault| format!("{}.", fault.with_start(window.to))),
    };
    pods.truncate(PODS_SHOWN);
    ServicePods {
        summary: Some(summary),
        pods,
        events: events
            .into_iter()
            .take(EVENTS_SHOWN)
            .map(event_row)
            .collect(),
    }
}
