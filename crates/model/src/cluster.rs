//! What Sitrep keeps of Kubernetes objects. It is part of the stored format, and holds no value of an `env` entry.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Time;

/// The name under which Sitrep writes to a cluster.
pub const FIELD_MANAGER: &str = "sitrep";
/// Sitrep's name under a Flux Kustomization, which cleans up only after managers whose name starts with `kubectl`.
pub const FLUX_FIELD_MANAGER: &str = "kubectl-sitrep";

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterObject {
    /// Its kind, as Kubernetes spells it.
    pub kind: String,
    pub uid: String,
    /// Empty for a node.
    pub namespace: String,
    pub name: String,
    pub created: Time,
    /// When its spec was last written, if it says so.
    pub changed: Option<Time>,
    /// Whether that was Sitrep, for a rollback.
    pub is_changed_by_sitrep: bool,
    /// The controller that owns it.
    pub owner: Option<ObjectRef>,
    pub is_deleting: bool,
    pub state: ObjectState,
}

impl ClusterObject {
    pub fn scope(&self) -> ObjectScope {
        ObjectScope {
            kind: self.kind.clone(),
            namespace: self.namespace.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObjectRef {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ObjectState {
    Pod(Pod),
    /// A Deployment, a StatefulSet or a DaemonSet.
    Workload(Workload),
    ReplicaSet(Workload),
    Service(ClusterService),
    Node(ClusterNode),
    VolumeClaim(VolumeClaim),
    Quota(Vec<QuotaLimit>),
    /// A HorizontalPodAutoscaler, with the workload that it scales.
    Autoscaler(ObjectRef),
    Event(ClusterEvent),
}

/// An amount of CPU in cores and of memory in bytes. Either is absent where it is not set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusCondition {
    pub name: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    pub reason: String,
    pub message: String,
    pub since: Option<Time>,
}

impl StatusCondition {
    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    pub fn find<'a>(all: &'a [StatusCondition], name: &str) -> Option<&'a StatusCondition> {
        all.iter().find(|condition| condition.name == name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub labels: Labels,
    pub node: Option<String>,
    pub phase: String,
    /// Why the pod as a whole ended, such as `Evicted`.
    pub reason: String,
    pub message: String,
    pub conditions: Vec<StatusCondition>,
    pub containers: Vec<Container>,
    /// The names of the volume claims that it mounts.
    pub claims: Vec<String>,
    /// Whether it waits on purpose, for a scheduling gate or a scheduler of its own.
    pub is_held: bool,
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        StatusCondition::find(&self.conditions, "Ready").is_some_and(StatusCondition::holds)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn restarts(&self) -> u32 {
        let counts = self.containers.iter().map(|container| container.restarts);
        counts.fold(0, u32::saturating_add)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub name: String,
    pub image: String,
    /// Whether it runs to its end before the others start. A sidecar among the init containers does not.
    pub is_init: bool,
    pub ports: Vec<ContainerPort>,
    pub requests: Resources,
    pub limits: Resources,
    pub is_ready: bool,
    pub restarts: u32,
    pub waiting: Option<Waiting>,
    pub running_since: Option<Time>,
    /// How it ended, if it is not running again yet, or else how its last run did.
    pub last_exit: Option<Exit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerPort {
    pub name: String,
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub reason: String,
    pub code: i64,
    pub time: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub desired: u32,
    pub ready: u32,
    /// The number of its rollout, for a Deployment and its ReplicaSets.
    pub revision: Option<u64>,
    pub conditions: Vec<StatusCondition>,
    pub template: PodTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodTemplate {
    pub labels: Labels,
    /// The `service.name` that it gives OpenTelemetry.
    pub service_name: Option<String>,
    /// The `deployment.environment.name` that it gives OpenTelemetry.
    pub environment: Option<String>,
    pub version: String,
    pub images: Vec<String>,
    pub ports: Vec<ContainerPort>,
    pub fields: Vec<TemplateField>,
}

/// One value of a pod template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TemplateField {
    /// Such as `containers[app].resources.limits.memory`.
    pub path: String,
    pub value: String,
    /// A hash of a masked value, which shows that it changed. It is never stored, as a short secret could be guessed from it.
    #[serde(skip)]
    pub digest: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterService {
    /// Empty if its endpoints are not chosen by labels.
    pub selector: Labels,
    /// The number or the name of each port that it sends to.
    pub target_ports: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterNode {
    pub conditions: Vec<StatusCondition>,
    pub is_cordoned: bool,
    pub is_control_plane: bool,
    pub allocatable: Resources,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VolumeClaim {
    pub phase: String,
    pub storage_class: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuotaLimit {
    /// Such as `requests.cpu` or `services`.
    pub resource: String,
    pub hard: String,
    pub used: String,
    pub is_used_up: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterEvent {
    pub about: ObjectRef,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub count: u32,
    pub first: Time,
    pub last: Time,
}

/// All objects of one kind in one namespace, or with an empty namespace in the whole cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectScope {
    pub kind: String,
    pub namespace: String,
}

/// What was seen of a cluster at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterUpdate {
    /// Names who saw it, and is empty for a file. A listing says nothing of the objects that another watch or Collector saw.
    pub source: String,
    /// The environment of the objects that name none. It is empty for the default.
    pub environment: String,
    pub time: Time,
    pub objects: Vec<ClusterObject>,
    /// The uids of objects that are gone.
    pub deleted: Vec<String>,
    /// The scopes that `objects` has in full, so that any other object in them is gone.
    pub listed: Vec<ObjectScope>,
}

/// Names the version that a pod template runs: by its version label, or else by its first image's tag or digest.
pub fn template_version<'a>(label: impl Fn(&str) -> Option<&'a str>, image: &'a str) -> String {
    let label = ["app.kubernetes.io/version", "version"]
        .into_iter()
        .find_map(label);
    let (name, digest) = image.split_once("@sha256:").unwrap_or((image, ""));
    // A colon before the last slash introduces a registry's port, not a tag.
    let tag = name
        .rsplit('/')
        .next()
        .and_then(|last| last.split_once(':'))
        .map(|(_, tag)| tag);
    label
        .or(tag)
        .or(digest.get(..12))
        .unwrap_or("latest")
        .to_owned()
}
