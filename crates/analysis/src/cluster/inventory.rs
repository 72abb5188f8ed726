//! Joins a cluster's objects: pods to their workloads, workloads to services, and events to what they are about.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sitrep_model::{
    ClusterEvent, ClusterNode, ClusterObject, Labels, ObjectState, Pod, PodTemplate, Time, Workload,
};

/// The labels that name a service, in the order in which OpenTelemetry's Operator reads them.
const NAME_LABELS: [&str; 3] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/name",
    "app",
];
/// The longest chain of owners is a pod, its ReplicaSet and its Deployment.
const MAX_OWNERS: usize = 2;

/// One environment's Kubernetes objects at one time.
#[derive(Default)]
pub struct Cluster {
    /// When the cluster was last seen.
    pub as_of: Time,
    pub objects: Vec<ClusterObject>,
    /// The names of the services that send telemetry.
    pub services: BTreeSet<String>,
}

/// A workload with all that it owns.
pub struct App<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The service that it runs.
    pub service: String,
    /// Absent if only its pods are known.
    pub workload: Option<(&'a ClusterObject, &'a Workload)>,
    /// The newest first.
    pub replica_sets: Vec<(&'a ClusterObject, &'a Workload)>,
    pub pods: Vec<(&'a ClusterObject, &'a Pod)>,
}

pub struct Inventory<'a> {
    pub cluster: &'a Cluster,
    pub apps: Vec<App<'a>>,
    /// The events about each uid, the latest first.
    events: HashMap<&'a str, Vec<&'a ClusterEvent>>,
}

/// Names the service that a workload runs: the one that its template states, or else the first of its own name and its
/// labels that sends telemetry, or else its own name.
pub fn service_name(
    namespace: &str,
    workload: &str,
    stated: Option<&str>,
    labels: &Labels,
    known: &BTreeSet<String>,
) -> String {
    let labelled = NAME_LABELS.iter().filter_map(|key| labels.get(*key));
    let names = match stated {
        Some(stated) => vec![stated],
        None => Vec::from_iter([workload].into_iter().chain(labelled.map(String::as_str))),
    };
    let spellings = |name: &&str| [(*name).to_owned(), format!("{namespace}/{name}")];
    let mut spellings = names.iter().flat_map(spellings);
    spellings
        .find(|name| known.contains(name))
        .unwrap_or_else(|| names[0].to_owned())
}

/// Guesses a workload's name from that of one of its pods or ReplicaSets, by the suffixes that Kubernetes adds.
pub(super) fn workload_name<'a>(kind: &str, name: &'a str) -> &'a str {
    let is_generated = |part: &str| {
        part.bytes()
            .all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(&byte))
    };
    let without = |name: &'a str, fits: &dyn Fn(&str) -> bool| match name.rsplit_once('-') {
        Some((rest, suffix)) if fits(suffix) => rest,
        _ => name,
    };
    let is_hash = |part: &str| (6..=10).contains(&part.len()) && is_generated(part);
    let is_pod_suffix = |part: &str| {
        (part.len() == 5 && is_generated(part)) || part.bytes().all(|byte| byte.is_ascii_digit())
    };
    match kind {
        "Pod" => without(without(name, &is_pod_suffix), &is_hash),
        "ReplicaSet" => without(name, &is_hash),
        _ => name,
    }
}

impl<'a> App<'a> {
    pub fn template(&self) -> Option<&'a PodTemplate> {
        let (_, workload) = self.workload.or(self.replica_sets.first().copied())?;
        Some(&workload.template)
    }

    /// Lists the pods that are meant to be running.
    pub fn live_pods(&self) -> impl Iterator<Item = (&'a ClusterObject, &'a Pod)> {
        let pods = self.pods.iter().copied();
        pods.filter(|(object, pod)| !object.is_deleting && !pod.has_ended())
    }

    pub fn ready(&self) -> u32 {
        match self.workload {
            Some((_, workload)) if self.pods.is_empty() => workload.ready,
            _ => self.live_pods().filter(|(_, pod)| pod.is_ready()).count() as u32,
        }
    }

    pub fn desired(&self) -> u32 {
        match self.workload {
            Some((_, workload)) => workload.desired,
            None => self.live_pods().count() as u32,
        }
    }
}

impl<'a> Inventory<'a> {
    pub fn of(cluster: &'a Cluster) -> Inventory<'a> {
        let by_uid = HashMap::from_iter(cluster.objects.iter().map(|it| (it.uid.as_str(), it)));
        let mut apps: BTreeMap<[&str; 3], App> = BTreeMap::new();
        let mut events: HashMap<&str, Vec<&ClusterEvent>> = HashMap::new();
        for object in &cluster.objects {
            if let ObjectState::Event(event) = &object.state {
                events.entry(&event.about.uid).or_default().push(event);
            }
            let (kind, name) = top_owner(object, &by_uid);
            let is_part = matches!(
                object.state,
                ObjectState::Pod(_) | ObjectState::Workload(_) | ObjectState::ReplicaSet(_)
            );
            // A job's pods end by design, and no request waits for them.
            if !is_part || kind == "Job" {
                continue;
            }
            let namespace = object.namespace.as_str();
            let app = apps.entry([namespace, name, kind]).or_insert(App {
                kind,
                namespace,
                name,
                service: String::new(),
                workload: None,
                replica_sets: Vec::new(),
                pods: Vec::new(),
            });
            match &object.state {
                ObjectState::Pod(pod) => app.pods.push((object, pod)),
                ObjectState::Workload(workload) => app.workload = Some((object, workload)),
                ObjectState::ReplicaSet(set) => app.replica_sets.push((object, set)),
                _ => {}
            }
        }
        for list in events.values_mut() {
            list.sort_by_key(|event| std::cmp::Reverse(event.last));
        }
        let mut apps = Vec::from_iter(apps.into_values());
        for app in &mut apps {
            app.pods.sort_by_key(|(object, _)| &object.name);
            app.replica_sets
                .sort_by_key(|(object, set)| std::cmp::Reverse((set.revision, object.created)));
            let template = app.template();
            let of_pod = app.pods.first().map(|(_, pod)| &pod.labels);
            app.service = service_name(
                app.namespace,
                app.name,
                template.and_then(|it| it.service_name.as_deref()),
                (template.map(|it| &it.labels).or(of_pod)).unwrap_or(&Labels::new()),
                &cluster.services,
            );
        }
        qualify_shared_names(&mut apps, &cluster.services);
        Inventory {
            cluster,
            apps,
            events,
        }
    }

    /// Lists the events about an object, the latest first. Those about an earlier one of the same name are not among them.
    pub fn events_of(&self, object: &ClusterObject) -> &[&'a ClusterEvent] {
        self.events_about(&object.uid)
    }

    pub(super) fn events_about(&self, uid: &str) -> &[&'a ClusterEvent] {
        self.events.get(uid).map_or(&[], Vec::as_slice)
    }

    /// Finds the latest warning about an object for which `matches` holds.
    pub(super) fn warning(
        &self,
        object: &ClusterObject,
        matches: impl Fn(&ClusterEvent) -> bool,
    ) -> Option<&'a ClusterEvent> {
        let mut events = self.events_of(object).iter().copied();
        events.find(|event| event.is_warning && matches(event))
    }

    /// Lists all events with their namespaces.
    pub fn events(&self) -> impl Iterator<Item = (&'a str, &'a ClusterEvent)> + use<'a> {
        self.cluster
            .objects
            .iter()
            .filter_map(|object| match &object.state {
                ObjectState::Event(event) => Some((object.namespace.as_str(), event)),
                _ => None,
            })
    }

    pub fn apps_of<'s>(&'s self, service: &'s str) -> impl Iterator<Item = &'s App<'a>> {
        self.apps.iter().filter(move |app| app.service == service)
    }

    /// Lists the events about a service's workloads, ReplicaSets and pods, also those that are gone. The latest is first.
    pub fn history_of(&self, service: &str) -> Vec<&'a ClusterEvent> {
        let apps = Vec::from_iter(self.apps_of(service));
        let is_own = |(namespace, event): &(&str, &ClusterEvent)| {
            let workload = workload_name(&event.about.kind, &event.about.name);
            let mut apps = apps.iter().peekable();
            match apps.peek() {
                Some(_) => apps.any(|app| app.namespace == *namespace && app.name == workload),
                None => workload == service,
            }
        };
        let mut own = Vec::from_iter(self.events().filter(is_own).map(|(_, event)| event));
        own.sort_by_key(|event| std::cmp::Reverse(event.last));
        own
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&'a ClusterObject, &'a ClusterNode)> + use<'a> {
        self.cluster
            .objects
            .iter()
            .filter_map(|object| match &object.state {
                ObjectState::Node(node) => Some((object, node)),
                _ => None,
            })
    }

    pub(super) fn in_namespace<'s>(
        &self,
        namespace: &'s str,
    ) -> impl Iterator<Item = &'a ClusterObject> + use<'a, 's> {
        let objects = self.cluster.objects.iter();
        objects.filter(move |object| object.namespace == namespace)
    }
}

/// Gives `namespace/name` to each service whose name two namespaces have, unless telemetry knows them as one.
fn qualify_shared_names(apps: &mut [App], known: &BTreeSet<String>) {
    let mut namespaces: HashMap<String, BTreeSet<&str>> = HashMap::new();
    for app in apps.iter() {
        let seen = namespaces.entry(app.service.clone()).or_default();
        seen.insert(app.namespace);
    }
    for app in apps {
        if namespaces[&app.service].len() > 1 && !known.contains(&app.service) {
            app.service = format!("{}/{}", app.namespace, app.service);
        }
    }
}

/// Returns the kind and the name of the workload that owns an object, or the object's own.
fn top_owner<'a>(
    mut object: &'a ClusterObject,
    by_uid: &HashMap<&str, &'a ClusterObject>,
) -> (&'a str, &'a str) {
    for _ in 0..MAX_OWNERS {
        let is_workload = matches!(object.state, ObjectState::Workload(_));
        // A static pod is owned by its node.
        let Some(owner) = (object.owner.as_ref()).filter(|it| !is_workload && it.kind != "Node")
        else {
            break;
        };
        match by_uid.get(owner.uid.as_str()) {
            Some(known) => object = known,
            None if owner.kind == "ReplicaSet" => {
                return ("Deployment", workload_name(&owner.kind, &owner.name));
            }
            None => return (&owner.kind, &owner.name),
        }
    }
    (&object.kind, &object.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_generated_suffixes_leave_a_name() {
        for (kind, name, workload) in [
            ("Pod", "cart-api-6b9c55fd97-hxwnf", "cart-api"),
            ("Pod", "node-agent-x7k2p", "node-agent"),
            ("Pod", "mysql-2", "mysql"),
            ("Pod", "redis-cache", "redis-cache"),
            ("ReplicaSet", "cart-d68dfc56", "cart"),
            ("Deployment", "cart-2", "cart-2"),
        ] {
            assert_eq!(workload_name(kind, name), workload);
        }
    }
}
