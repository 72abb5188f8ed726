//! Finds out why one pod does not serve. Its present state decides, and its events only give the reason.

use sitrep_model::format::{self, clip_middle};
use sitrep_model::{
    ClusterEvent, ClusterObject, Container, MINUTE, ObjectState, Pod, StatusCondition, Time,
    TimeDelta, Window,
};

use super::advice::probed_port;
use super::fault::quoted;
use super::inventory::Inventory;

/// How long a healthy pod can wait for a node or for its volumes.
const SCHEDULING_TIME: TimeDelta = TimeDelta::seconds(30);
/// How long a healthy pod can fail its probes, or wait for its container, while it starts.
const STARTING_TIME: TimeDelta = MINUTE;
/// How long even a slow starter can take.
pub(super) const SLOW_STARTING_TIME: TimeDelta = TimeDelta::minutes(5);
/// A container that has run this long since its last crash has left its crash loop.
const STABLE_TIME: TimeDelta = TimeDelta::minutes(2);
/// The kubelet sends an event that keeps recurring once in five minutes.
pub(super) const EVENT_INTERVAL: TimeDelta = TimeDelta::minutes(6);
/// A probe must fail this often, as Kubernetes itself asks by default.
pub(super) const MIN_PROBE_FAILURES: u32 = 3;
const PULL_FAILURES: [&str; 4] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
];
const CREATE_FAILURES: [&str; 3] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];
const SETUP_FAILURES: [&str; 3] = [
    "FailedMount",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
];

/// Why a workload's pods do not serve. The more telling sorts first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    ImagePull(String),
    /// With the limit, if there is one.
    OutOfMemory(Option<String>),
    KilledByProbe,
    CannotStart,
    CrashLoop,
    UnboundClaim(String),
    MissingClaim(String),
    Unschedulable,
    /// No scheduler has looked at the pod.
    Ignored,
    OverQuota,
    NotCreated,
    ZeroReplicas,
    Evicted,
    NotReady,
}

#[derive(Clone)]
pub(super) struct PodFault {
    pub trouble: Trouble,
    pub detail: String,
    pub since: Time,
    /// Whether the pod serves again, or was replaced.
    pub has_passed: bool,
}

/// Returns the one word that `kubectl get pods` shows as a pod's status, or `NotReady` for one that runs and is not ready.
pub fn status_of(object: &ClusterObject, pod: &Pod) -> String {
    let waiting = pod.containers.iter().filter_map(|it| it.waiting.as_ref());
    let reason = waiting
        .map(|it| it.reason.as_str())
        .min_by_key(|reason| *reason == "PodInitializing");
    match reason {
        _ if object.is_deleting => "Terminating",
        _ if !pod.reason.is_empty() => &pod.reason,
        Some(reason) if !reason.is_empty() => reason,
        _ if pod.phase == "Running" && !pod.is_ready() => "NotReady",
        _ => &pod.phase,
    }
    .to_owned()
}

pub(super) struct PodCheck<'a> {
    pub inventory: &'a Inventory<'a>,
    pub object: &'a ClusterObject,
    pub pod: &'a Pod,
    pub window: Window,
}

impl PodCheck<'_> {
    pub fn fault(&self) -> Option<PodFault> {
        let pod = self.pod;
        if pod.reason == "Evicted" {
            return self.evicted();
        }
        if self.object.is_deleting || pod.has_ended() {
            return None;
        }
        if pod.node.is_none() && pod.phase == "Pending" {
            return self.unscheduled();
        }
        let of_containers = pod.containers.iter().filter_map(|container| {
            self.cannot_start(container)
                .or_else(|| self.crashes(container))
        });
        let worst = of_containers.min_by_key(|fault| (fault.has_passed, fault.trouble.clone()));
        match worst {
            Some(fault) if !fault.has_passed => Some(fault),
            passed => self.not_ready().or(passed),
        }
    }

    fn now(&self) -> Time {
        self.inventory.cluster.as_of
    }

    fn warning(&self, matches: impl Fn(&ClusterEvent) -> bool) -> Option<&ClusterEvent> {
        self.inventory.warning(self.object, matches)
    }

    /// Returns when the pod stopped being ready, or was made if it never was ready.
    fn unready_since(&self) -> Time {
        let condition = StatusCondition::find(&self.pod.conditions, "Ready");
        let since = condition.filter(|it| !it.holds()).and_then(|it| it.since);
        since.unwrap_or(self.object.created)
    }

    fn ongoing(&self, trouble: Trouble, detail: String) -> Option<PodFault> {
        Some(PodFault {
            trouble,
            detail,
            since: self.unready_since(),
            has_passed: false,
        })
    }

    fn evicted(&self) -> Option<PodFault> {
        let event = self.warning(|event| event.reason == "Evicted");
        let since = event.map_or(self.unready_since(), |event| event.last);
        (since >= self.window.from).then(|| PodFault {
            trouble: Trouble::Evicted,
            detail: quoted("The kubelet says", &self.pod.message),
            since,
            has_passed: true,
        })
    }

    fn unscheduled(&self) -> Option<PodFault> {
        let age = self.now() - self.object.created;
        if self.pod.is_held || age < SCHEDULING_TIME {
            return None;
        }
        let condition = StatusCondition::find(&self.pod.conditions, "PodScheduled");
        let event = self.warning(|event| event.reason == "FailedScheduling");
        if condition.is_none() && event.is_none() {
            return (age >= STARTING_TIME)
                .then(|| self.ongoing(Trouble::Ignored, String::new()))?;
        }
        let stated = condition.map(|it| &it.message).filter(|it| !it.is_empty());
        let message = stated.or(event.map(|it| &it.message));
        let message = message.map_or("", String::as_str);
        let mut detail = quoted("The scheduler says", message);
        // A claim that waits for its first consumer is pending because the pod is, so the scheduler has to name it.
        if !message.to_lowercase().contains("persistentvolumeclaim") {
            return self.ongoing(Trouble::Unschedulable, detail);
        }
        for name in &self.pod.claims {
            let mut objects = self.inventory.in_namespace(&self.object.namespace);
            let claim = objects.find_map(|object| match &object.state {
                ObjectState::VolumeClaim(claim) if object.name == *name => Some((object, claim)),
                _ => None,
            });
            match claim {
                Some((_, claim)) if claim.phase == "Bound" => {}
                Some((object, _)) => {
                    if let Some(event) = self.inventory.events_of(object).first() {
                        detail = quoted("The claim's last event", &event.message);
                    }
                    return self.ongoing(Trouble::UnboundClaim(name.clone()), detail);
                }
                None if message.contains("not found") => {
                    return self.ongoing(Trouble::MissingClaim(name.clone()), detail);
                }
                None => return self.ongoing(Trouble::UnboundClaim(name.clone()), detail),
            }
        }
        self.ongoing(Trouble::Unschedulable, detail)
    }

    fn cannot_start(&self, container: &Container) -> Option<PodFault> {
        let waiting = container.waiting.as_ref()?;
        if PULL_FAILURES.contains(&waiting.reason.as_str()) {
            let event = self.warning(|event| event.message.starts_with("Failed to pull image"));
            let message = event.map_or(&waiting.message, |event| &event.message);
            let image = clip_middle(&container.image, 100);
            return self.ongoing(Trouble::ImagePull(image), pull_failure(message));
        }
        if CREATE_FAILURES.contains(&waiting.reason.as_str()) && container.last_exit.is_none() {
            let detail = quoted(&waiting.reason, &waiting.message);
            return self.ongoing(Trouble::CannotStart, detail);
        }
        None
    }

    fn crashes(&self, container: &Container) -> Option<PodFault> {
        let exit = container.last_exit.as_ref()?;
        let is_backing_off =
            (container.waiting.as_ref()).is_some_and(|it| it.reason == "CrashLoopBackOff");
        let has_done_its_job = container.is_init && exit.code == 0;
        let exited = exit.time.or(container.running_since).unwrap_or(self.now());
        if has_done_its_job || (!is_backing_off && exited < self.window.from) {
            return None;
        }
        let killer = self.warning(|event| {
            let is_fatal =
                ["Liveness probe", "Startup probe"].map(|it| event.message.starts_with(it));
            // Exit code 1 is the program's own doing. A kill ends it with a signal, or with 0 if it shuts down well.
            is_fatal.contains(&true)
                && event.count >= MIN_PROBE_FAILURES
                && event.last >= exited - EVENT_INTERVAL
                && matches!(exit.code, 0 | 2 | 137 | 143)
        });
        let failed_start = self.warning(|event| event.reason == "Failed");
        let is_out_of_memory = exit.reason == "OOMKilled"
            || failed_start.is_some_and(|event| event.message.contains("OOM-killed"));
        let is_fresh = self.now() - exited < STABLE_TIME;
        let still_fails = killer.is_some_and(|event| event.last > exited);
        // One or two restarts while its dependencies come up are part of a normal start.
        let is_looping = is_backing_off
            || (container.restarts >= 2 && !container.is_ready && !container.is_init)
            || (is_fresh && (container.restarts >= 3 || still_fails || is_out_of_memory));

        let mut detail = format!(
            "Container {} has restarted {}, and last exited with code {} ({}).",
            container.name,
            format::count(container.restarts as usize, "time"),
            exit.code,
            exit.reason
        );
        let trouble = if is_out_of_memory {
            let limit = container.limits.memory;
            Trouble::OutOfMemory(limit.map(|bytes| format::value(bytes, "By")))
        } else if let Some(event) = killer {
            detail = format!("{detail} {}", self.describe_probe(event));
            Trouble::KilledByProbe
        } else {
            Trouble::CrashLoop
        };
        // The pod is ready for a moment in each round, so its condition does not date the loop.
        let backed_off = self.warning(|event| event.reason == "BackOff").or(killer);
        let began = backed_off.map_or(exited, |event| event.first.min(exited));
        let is_from_the_start = began - self.object.created < STABLE_TIME;
        Some(PodFault {
            trouble,
            detail,
            since: if is_from_the_start {
                self.object.created
            } else {
                began
            },
            has_passed: !is_looping,
        })
    }

    /// Quotes a probe's failure, and points out a port that the pod does not declare.
    fn describe_probe(&self, event: &ClusterEvent) -> String {
        let said = quoted("The kubelet says", &event.message);
        let ports = self.pod.containers.iter().flat_map(|it| &it.ports);
        let declared = Vec::from_iter(ports.map(|port| port.number.to_string()));
        match probed_port(&event.message) {
            Some(port) if !declared.is_empty() && !declared.contains(&port.to_string()) => {
                format!(
                    "{said} The probe uses port {port}, and the pod declares {}.",
                    declared.join(", ")
                )
            }
            _ => said,
        }
    }

    fn not_ready(&self) -> Option<PodFault> {
        let is_recent = |event: &ClusterEvent| self.now() - event.last < EVENT_INTERVAL;
        let probe = self.warning(|event| {
            event.message.starts_with("Readiness probe")
                && event.count >= MIN_PROBE_FAILURES
                && is_recent(event)
        });
        if self.pod.is_ready() {
            // A probe that fails now and then takes the pod in and out of service.
            let event = probe.filter(|event| {
                self.now() - event.last < STARTING_TIME
                    && event.first - self.object.created > STARTING_TIME
            })?;
            return Some(PodFault {
                trouble: Trouble::NotReady,
                detail: quoted("The kubelet says", &event.message),
                since: event.first,
                has_passed: true,
            });
        }
        let waited = self.now() - self.unready_since();
        let setup = self
            .warning(|event| SETUP_FAILURES.contains(&event.reason.as_str()))
            .filter(|_| self.pod.phase == "Pending");
        match (setup, probe) {
            (Some(event), _) if waited >= STARTING_TIME => {
                self.ongoing(Trouble::CannotStart, quoted(&event.reason, &event.message))
            }
            (_, Some(event)) if self.now() - event.first >= STARTING_TIME => {
                self.ongoing(Trouble::NotReady, self.describe_probe(event))
            }
            _ if waited >= SLOW_STARTING_TIME => self.ongoing(Trouble::NotReady, String::new()),
            _ => None,
        }
    }
}

/// Keeps the end of a runtime's chain of errors, which is the cause. The start repeats the image's name.
pub(super) fn pull_failure(message: &str) -> String {
    let cause = message.rsplit("\": ").next().unwrap_or(message);
    quoted("The kubelet says", cause)
}
